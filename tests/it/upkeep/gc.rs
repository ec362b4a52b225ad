//! `remove` and `gc`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Mutex, mpsc};

use crate::bundle::fixture::*;
use crate::support::{Image, wait_until};

#[test]
fn remove_drops_names_and_gc_frees_only_what_nothing_else_needs() {
    let site = Site::new();
    let twin = site.upstream.push("twin:v1", &site.app.children[1]);
    site.write("requirements/arm64/twin.txt", &twin).run("download").ok();
    let before = snapshot(&site.path("store"));
    site.run("remove */team/* --dry-run").ok().says("Would remove 1 artifact");
    site.run("remove */team/* nothing:v1").exits(1).says("matches `nothing:v1`");
    assert_eq!(snapshot(&site.path("store")), before);

    site.run(&format!("remove {}", site.name("team/app:v1"))).ok();
    let before = snapshot(&site.path("store"));
    let promised = site.run("gc --dry-run --json").ok().json();
    assert_eq!(snapshot(&site.path("store")), before);
    let freed = site.run("gc --json").ok().json();
    assert_eq!((&freed["blobs"], &freed["size"]), (&4.into(), &promised["size"]));
    assert!(!site.blob(&site.app.children[0].layer()).exists());
    assert_eq!(site.serve("").pull(&twin, "arm64"), site.app.children[1].digest());
}

#[test]
fn remove_takes_short_names_and_a_wildcard_never_meets_a_digest() {
    let site = Site::new();
    for tag in ["v1", "v2"] {
        site.upstream.push(&format!("library/nginx:{tag}"), &Image::multi(&["amd64", "arm64"], tag));
    }
    site.list("images", &["nginx:v1", "nginx:v2"]);
    site.run(&format!("download --mirrors-only --mirror docker.io={}", site.upstream.host())).ok();
    for (pattern, count) in
        [("nginx:v1", 1), ("docker.io/nginx:v1", 1), ("nginx", 2), ("nginx:v*", 2), ("*", 6)]
    {
        let removed = site.run(&format!("remove {pattern} --dry-run --json")).ok().json()["removed"].take();
        assert_eq!(removed.as_array().unwrap().len(), count, "{pattern}");
    }
    site.run(&format!("remove *{}*", &site.app.digest()[7..15])).exits(1);
}

#[test]
fn referrers_stay_and_go_with_their_image() {
    let site = Site::new();
    site.add_referrers();
    site.run("gc --unlisted --yes").ok().says("Freed 0 B");
    site.run(&format!("remove {}", site.name("team/app:v1"))).ok().says("Removed 3 artifacts");
}

#[test]
fn a_moved_tag_keeps_its_old_content_until_that_is_dropped() {
    let site = Site::new();
    site.write("old.lock", site.read("requirements/stowage.lock")).run("import store --store far").ok();
    let next = site.update();
    site.run("gc").ok().says("Freed 0 B");
    site.run("gc --unlisted --yes --lock old.lock").ok().says("Freed 0 B");
    site.run("remove --superseded --dry-run").ok().says("Would remove 1 artifact");
    site.run("gc --unlisted --yes").ok().says("Dropped 1 artifact");
    assert!(!site.blob(&site.app.digest()).exists());
    assert_eq!(site.names()[&site.name("team/app:v1")], next.digest());
}

#[test]
fn gc_unlisted_shows_what_would_go_and_asks() {
    let site = Site::new();
    site.list("images", &[&site.name("team/app:v1")]).run("lock").ok();
    let before = snapshot(&site.path("store"));
    site.run("gc --unlisted").exits(2).says("tool.bin").says("--yes");
    site.pipe("gc --unlisted", "n\n").exits(1).says("Would drop 3 artifacts");
    site.run("gc --unlisted --dry-run").ok().says("charts/demo");
    site.run("gc --unlisted --yes --arch arm64").exits(2).says("refuses --arch");
    site.run("gc --unlisted --yes --component app").exits(2).says("--component");
    site.run("gc --unlisted --yes -r absent").exits(2);
    site.write("empty.yml", "components: {}")
        .run("gc --unlisted --yes -r empty.yml")
        .exits(2)
        .says("ask for nothing");
    assert_eq!(snapshot(&site.path("store")), before);

    site.pipe("gc --unlisted", "y\n").ok().says("Dropped 3 artifacts");
    assert_eq!(Vec::from_iter(listed(&site, "store").into_keys()), [site.name("team/app:v1")]);
    site.run("verify").ok();
}

#[test]
fn gc_unlisted_keeps_what_tags_and_manifests_need_with_or_without_the_lock() {
    let site = Site::new();
    site.upstream.push("team/app:v2", &image(5, 100));
    let operator = site.upstream.push("operator:v1", &image(6, 100));
    let pod = site.upstream.put(
        "/pod.yaml",
        format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: {operator}\n"),
    );
    let list = format!(
        "components:\n  a:\n    images: [{{ref: \"{}\", tags: {{regex: v2}}}}]\n  b:\n    manifests: [\"{pod}\"]\n",
        site.name("team/app")
    );
    site.write("requirements/app.yml", list).run("download").ok();
    site.write("empty.lock", "").run("gc --unlisted --yes --lock empty.lock").exits(1).says("not met");
    site.run("gc --unlisted --yes --lock empty.lock --ignore *").ok().says("keeping every tag");
    assert_eq!(listed(&site, "store").len(), 4);
    site.run("gc --unlisted --yes").ok();
    assert_eq!(Vec::from_iter(listed(&site, "store").into_keys()), [operator, site.name("team/app:v2"), pod]);
}

#[test]
fn gc_deletes_nothing_while_a_manifest_is_unreadable() {
    let site = Site::new();
    site.run("remove *tool.bin").ok();
    flip(&site.blob(&site.app.children[0].digest()), 3);
    let before = snapshot(&site.path("store"));
    site.run("gc").exits(1).says("nothing was deleted").says("team/app:v1");
    assert_eq!(snapshot(&site.path("store")), before);
}

#[test]
fn gc_waits_for_a_download_whose_blobs_nothing_reaches_yet() {
    let site = Site::new();
    let late = image(8, 5000);
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    site.upstream.spoil(&late.children[1].layer(), move |_, reply| {
        let _ = held.lock().unwrap().recv();
        reply
    });
    site.list("images", &[&site.upstream.push("late:v1", &late)]);
    let mut download = site.command("download -q").stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| site.blob(&late.children[0].layer()).exists());
    let mut gc = site.command("gc").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(gc.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("waiting"), "{said}");
    drop(release);
    assert!(download.wait().unwrap().success() && gc.wait().unwrap().success());
    site.run("verify").ok().says("5 artifacts");
}

#[test]
fn what_was_pushed_is_never_unlisted_and_crosses_the_gap() {
    let site = Site::new();
    let server = site.seed_far().serve("--allow-push");
    site.run(&format!("push {} --store far --name-style short", server.host())).ok();
    drop(server);
    for command in ["gc --unlisted --yes", "export -o b", "import b --store beyond"] {
        site.run(command).ok();
    }
    assert_eq!(listed(&site, "beyond")["localhost/own:v1"]["pushed"], true);
}

#[test]
fn remove_takes_the_digests_and_urls_that_users_see() {
    let site = Site::new();
    let url = format!("{}?token=1", site.upstream.url("/tool.bin"));
    site.write("requirements/more.txt", &url).run("download --arch arm64 --store arm").ok();
    let shown = listed(&site, "arm")[&site.name("team/app:v1")]["digest"].as_str().unwrap()[7..19].to_owned();
    for pattern in [site.app.digest(), shown, url] {
        site.run(&format!("remove {pattern} --store arm --dry-run")).ok().says("Would remove 1 artifact.");
    }
}

#[test]
fn gc_unlisted_keeps_what_the_manifests_flag_fetched_for_as_long_as_the_lock_pins_it() {
    let site = Site::new();
    let operator = site.upstream.push("operator:v1", &image(6, 100));
    let pod = |image: &str| format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: {image}\n");
    for (used, stays) in [(&operator, true), (&site.name("team/app:v1"), false)] {
        site.write("pod.yaml", pod(used)).run("download --manifests pod.yaml").ok();
        site.run("gc --unlisted --yes").ok();
        assert_eq!(listed(&site, "store").contains_key(&operator), stays);
    }
}

#[test]
fn gc_unlisted_keeps_a_pinned_build_that_only_one_architecture_has_moved_on_from() {
    let site = Site::new();
    site.write("old.lock", site.read("requirements/stowage.lock"));
    site.upstream.push("team/app:v1", &image(3, 100));
    site.run("download --update --arch arm64").ok();
    site.run("gc --unlisted --yes --lock old.lock --ignore */team/app").ok();
    let pinned = site.name(&format!("team/app@{}", site.app.digest()));
    assert_eq!(site.serve("").pull(&pinned, "arm64"), site.app.children[1].digest());
}
