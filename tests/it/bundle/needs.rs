//! `export --listed`, and `--imported` on the far side.

use super::fixture::*;
use crate::support::*;

/// A folder with no lists and no lock.
fn far(site: &Site, arguments: &str) -> Run {
    let mut command = site.command(&format!("{arguments} --store ../far"));
    command.current_dir(site.write("elsewhere/.keep", "").path("elsewhere"));
    Run::of(command)
}

fn missing(site: &Site) -> Vec<String> {
    let report = far(site, "preflight --imported --arch arm64 --json").json();
    let names = report["missing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["ref"].as_str().unwrap().to_owned());
    names.collect()
}

#[test]
fn what_the_far_side_has_pruned_does_not_come_back_and_what_it_needs_stays() {
    let site = Site::new();
    site.add_referrers();
    site.run("export --listed -o 1.tar").ok();
    far(&site, "import ../1.tar").ok();
    let before = listed(&site, "far").len();
    site.write(
        "requirements/app.yml",
        site.read("requirements/app.yml").replace("    files:", "    # files:"),
    );
    site.update();
    site.run("export --listed -o 2.tar --since 1.tar").ok();
    far(&site, "import ../2.tar").ok();
    far(&site, "gc --unlisted --imported --yes").ok().says("tool.bin").says("superseded");
    // The file, and the old build's two referrers.
    assert_eq!(listed(&site, "far").len(), before - 3);
    far(&site, "preflight --imported").ok().says("2 images, 1 chart for amd64, arm64");
    site.run("preflight --store far").ok();

    site.write("inventory.json", far(&site, "list --inventory").ok().stdout);
    assert_eq!(site.run("export --listed --dry-run --since inventory.json --json").ok().json()["blobs"], 0);
    assert_ne!(site.run("export --dry-run --since inventory.json --json").ok().json()["blobs"], 0);
}

#[test]
fn whatever_is_lost_or_replaced_fails_by_name() {
    let site = Site::new();
    site.add_referrers();
    site.run("export --listed -o 1.tar").ok();
    for name in listed(&site, "store").keys() {
        far(&site, "import ../1.tar").ok();
        assert_eq!(missing(&site), [""; 0]);
        far(&site, &format!("remove {name}")).ok();
        assert!(missing(&site).contains(name), "{name}");
    }
    far(&site, "import ../1.tar").ok();
    site.upstream.put("/tool.bin", "other");
    site.update();
    site.run("export -o plain.tar").ok();
    far(&site, "import ../plain.tar").ok();
    assert_eq!(missing(&site), [site.name("team/app:v1"), site.upstream.url("/tool.bin")]);
    far(&site, "gc --unlisted --imported --yes").exits(1).says("a need is not met");
    far(&site, "gc --unlisted --imported --all --yes --ignore *").ok();
    assert_eq!(far(&site, "import ../1.tar --allow-older --json").ok().json()["blobs"], 0);
    std::fs::remove_file(
        site.path(&format!("far/blobs/{}", site.pinned.children[1].layer().replace(':', "/"))),
    )
    .unwrap();
    assert_eq!(missing(&site), [site.pinned_name()]);
}

#[test]
fn an_older_bundle_does_not_replace_a_newer_need_but_a_rollback_does() {
    let site = Site::new();
    site.run("export --listed -o 1.tar").ok();
    site.update();
    site.run("export --listed -o 2.tar").ok();
    far(&site, "import ../1.tar").ok();
    far(&site, "import ../2.tar").ok();
    far(&site, "import --rollback").ok();
    assert_eq!(missing(&site), [""; 0]);
    far(&site, "import ../2.tar").ok();
    far(&site, "import ../1.tar --allow-older").ok().says("the need `default` stays that of 2.tar");
    assert_eq!(missing(&site), [site.name("team/app:v1")]);
    far(&site, "remove --label default").ok();
    far(&site, "preflight --imported").exits(2).says("export --listed");
    far(&site, "gc --unlisted --imported --yes").exits(2);
    far(&site, "import ../1.tar").ok().never_says("stays that of");
    far(&site, "preflight --imported").ok();
}

#[test]
fn each_label_keeps_its_own_and_an_architecture_that_none_has_is_not_green() {
    let site = Site::new();
    site.write("other/own.txt", site.upstream.push("own:v1", &image(7, 100))).run("download -r other").ok();
    site.run("export --listed -r other --label team --arch arm64 -o team.tar").ok();
    site.run("export --listed --component base --arch arm64 -o base.tar").ok();
    far(&site, "import ../team.tar ../base.tar").ok();
    far(&site, "gc --unlisted --imported --yes").ok();
    assert_eq!(Vec::from_iter(listed(&site, "far").into_keys()), [site.name("own:v1"), site.pinned_name()]);
    far(&site, "preflight --imported").ok();
    // These layers are no archives.
    far(&site, "preflight --imported --deep").exits(1).says("cannot unpack");
    far(&site, "preflight --imported --arch amd64").exits(1).says("not for amd64");
    let server = site.serve("--store far");
    let empty = site.serve("--store none --wait-for-store");
    far(&site, &format!("preflight --imported --registry {}", server.url)).ok();
    far(&site, &format!("preflight --imported --registry {}", empty.url)).exits(1).says("own:v1");
    far(&site, "preflight --imported -r ../other").exits(2);
}

#[test]
fn a_need_is_whole_signed_free_of_secrets_and_in_the_first_format() {
    let site = Site::new();
    let url = site.upstream.put("/private", "private").replace("://", "://me:hunter2@") + "?token=hunter2";
    site.write("requirements/more.txt", url);
    site.run("export --listed -o 1.tar").exits(1).says("/private").never_says("hunter2");
    site.run("download").ok();
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    site.run("export --listed --label site --sign ours.key -o 1.tar").ok();
    let text = String::from_utf8_lossy(&bytes(&site, "1.tar")).into_owned();
    assert!(text.contains(r#"{"bundle":1,"#) && !text.contains("hunter2"));
    let mut forged = bytes(&site, "1.tar");
    let at = forged.windows(6).position(|window| window == br#"\"site"#).unwrap();
    forged[at + 2] = b'b';
    site.write("forged.tar", forged).seed_far().refuses("forged.tar --verify-key ours.pub", &["index.json"]);
    far(&site, "import ../1.tar --verify-key ../ours.pub").ok();
    far(&site, "preflight --imported").ok();
    site.run("export -r requirements -o 2.tar").exits(2).says("--listed");
}

#[test]
fn a_path_that_another_file_has_taken_fails_and_is_in_the_history() {
    let site = Site::new();
    for version in [1, 2] {
        let url = site.upstream.put(&format!("/tool-{version}"), version.to_string());
        let list = format!("components: {{app: {{files: [{{url: '{url}', epirepo: files/tool}}]}}}}");
        site.write("requirements/app.yml", list).run("download").ok();
        site.run(&format!("export --listed -o {version}.tar")).ok();
        far(&site, &format!("import ../{version}.tar")).ok();
    }
    far(&site, "preflight --imported").ok();
    far(&site, "import ../1.tar").exits(1).says("/epirepo/files/tool on amd64");
    far(&site, "import ../1.tar --allow-older").ok();
    far(&site, "preflight --imported").exits(1).says("/epirepo/files/tool").says("bundle again");
    let last = &far(&site, "history --json").ok().json()["entries"][2]["changed"];
    assert_eq!((&last[0]["also"][0], &last[1]["also"]), (&"/epirepo/files/tool on amd64".into(), &().into()));
}

#[test]
fn an_import_that_only_sets_a_need_says_so_and_is_what_a_rollback_undoes() {
    let site = Site::new();
    site.run("export --listed --dry-run").ok().never_says("digest");
    site.run("export --listed --label site -o 1.tar").ok();
    site.list("images", &[&site.pinned_name()]).run("export --listed --label site -o part.tar").ok();
    far(&site, "import ../1.tar").ok();
    far(&site, "import ../part.tar").ok().says("The need `site` now has 1 artifact; it had 4.");
    far(&site, "import --rollback").ok().says("no name changed");
    far(&site, "preflight --imported").ok().says("2 images");
}

#[test]
fn a_version_that_another_label_brings_is_named_as_not_checked() {
    let site = Site::new();
    for (label, version) in [("a", "1.0.0"), ("b", "2.0.0")] {
        let url = site.upstream.put(&format!("/c-{version}.tgz"), chart("c", version, &[]));
        site.write("requirements/app.yml", format!("components: {{app: {{charts: [{{url: '{url}'}}]}}}}"));
        site.run("download").ok();
        site.run(&format!("export --listed --label {label} -o {label}.tar")).ok();
    }
    far(&site, "import ../a.tar").ok();
    far(&site, "preflight --imported").ok().never_says("clients may take");
    far(&site, "import ../b.tar").ok();
    far(&site, "preflight --imported").ok().says("the need `a` does not name").says("c:2.0.0");
}

#[test]
fn a_needed_file_must_go_on_answering_without_its_token() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool", "first");
    sandbox.list("files", &[&format!("{url}?token=1")]).run("download").ok();
    sandbox.run("export --listed --label site -o first.tar").ok();
    sandbox.run("import first.tar --store far").ok();
    sandbox.run("preflight --imported --store far").ok();

    upstream.put("/tool", "second");
    sandbox.list("files", &[&format!("{url}?token=1"), &format!("{url}?token=2")]).run("download").ok();
    sandbox.run("export -o all.tar").ok();
    sandbox.run("import all.tar --store far").ok();
    sandbox.run("preflight --imported --store far").exits(1).says("no longer answers without its query");
}
