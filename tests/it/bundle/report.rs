//! `report`, and `export --since` with it.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

/// Writes the report of `far/` as `far.json`, and parses it.
fn report(site: &Site, arguments: &str) -> Value {
    site.run(&format!("report --store far -o far.json {arguments}")).ok();
    serde_json::from_str(&site.read("far.json")).unwrap()
}

/// One field of each item.
fn column(items: &Value, key: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap_or("-").to_owned()).collect()
}

fn far_blob(site: &Site, digest: &str) -> std::path::PathBuf {
    site.path(&format!("far/blobs/{}", digest.replace(':', "/")))
}

/// A site whose `far/` has imported all that the lists need.
fn supplied(flags: &str) -> Site {
    let site = Site::new();
    site.run(&format!("export --listed -o 1.tar {flags}")).ok();
    site.run("import 1.tar --store far").ok();
    site
}

/// Lets a server on `far/` miss each path, and waits until it has saved the last.
fn miss(site: &Site, paths: &[&str]) {
    let server = site.serve("--store far --state state");
    for path in paths.iter().chain(&["/files/dl.example/last"]) {
        assert_eq!(server.get(path).status(), 404, "{path}");
    }
    wait_until(|| {
        std::fs::read_to_string(site.path("state/misses.json")).is_ok_and(|text| text.contains("/last"))
    });
}

/// Notes a cluster of one amd64 node that runs these images.
fn sync(site: &Site, images: &[&str]) {
    let containers = Vec::from_iter(images.iter().map(|image| json!({"name": "c", "image": image})));
    let node = json!({"nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"}});
    let items = json!([
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "u1"}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-system"}},
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": node},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "kube-system"},
         "spec": {"containers": containers}},
    ]);
    site.write("cluster.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    site.run("cluster sync --store far --name prod --from cluster.json").ok();
}

#[test]
fn a_report_names_artifacts_and_no_layers_and_says_what_is_unknown() {
    let site = supplied("--arch arm64 --label north");
    let before = snapshot(&site.path("far"));
    site.run("report --store far -o far.json").ok().says("clusters unknown, misses unknown").says("--state");
    let report = report(&site, "");
    assert_eq!(snapshot(&site.path("far")), before);
    assert_eq!(column(&report["needs"], "label"), ["north"]);
    assert!(report["misses"].is_null() && report["clusters"].is_null());
    let text = site.read("far.json");
    assert_eq!(text.lines().filter(|line| line.contains("\"kind\"")).count(), 4);
    assert!(text.contains(&site.app.children[1].digest()) && !text.contains(&site.app.children[1].layer()));

    let again =
        site.run("export --listed --arch arm64 --label north --since far.json --dry-run --json").ok().json();
    assert_eq!(again["blobs"], 0);
    assert_eq!(again["reports"][0]["misses_known"], false);
    site.run("export --listed --label south --since far.json --dry-run").ok().says("none called `south`");
    site.run("report --store far -o far/index.json").exits(2);
    site.run("report --store far -o x.json --state nowhere").exits(2);
}

#[test]
fn what_is_missing_or_damaged_at_the_site_is_sent_again() {
    let site = supplied("");
    flip(&far_blob(&site, &site.app.children[0].layer()), 5);
    // The layer below a damaged manifest is gone too, which the site cannot know.
    flip(&far_blob(&site, &site.app.children[1].digest()), 5);
    std::fs::remove_file(far_blob(&site, &site.app.children[1].layer())).unwrap();
    std::fs::remove_file(far_blob(&site, &site.pinned.children[0].layer())).unwrap();
    assert_eq!(report(&site, "")["damaged"].as_array().unwrap().len(), 3);
    site.run("export --listed --since far.json -o 2.tar").ok().says("verify --repair");
    site.run("verify --repair --store far").exits(1);
    site.run("import 2.tar --store far").ok();
    site.run("verify --store far").ok();
}

#[test]
fn the_site_may_prune_between_its_report_and_the_import() {
    let site = supplied("");
    let list = site.read("requirements/app.yml");
    site.write("requirements/app.yml", list.replace("    files:", "    # files:"));
    site.run("export --listed -o 2.tar").ok();
    site.run("import 2.tar --store far").ok();
    assert!(column(&report(&site, "")["artifacts"], "name").contains(&site.upstream.url("/tool.bin")));
    site.run("gc --unlisted --imported --yes --store far").ok().says("tool.bin");
    site.write("requirements/app.yml", list).run("download").ok();
    site.run("export --listed --since far.json --patch -o 3.tar").ok();
    site.run("import 3.tar --store far").ok();
    site.run("preflight --store far").ok();
}

#[test]
fn a_connected_store_that_has_pruned_only_sends_more() {
    let site = supplied("--arch arm64");
    report(&site, "");
    site.update();
    site.run("gc --unlisted --yes").ok();
    site.run("export --listed --arch arm64 --since far.json --patch -o 2.tar").ok();
    site.run("import 2.tar --store far").ok();
    site.run("preflight --store far --arch arm64").ok();
}

#[test]
fn a_rebuilt_layer_is_patched_against_what_a_report_has() {
    let site = supplied("--arch arm64");
    report(&site, "");
    let rebuilt =
        |arch, seed| Image::of_layers(arch, vec![[noise(seed, 150_000), b"more".to_vec()].concat()]);
    site.upstream.push("team/app:v1", &Image::index(vec![rebuilt("amd64", 2), rebuilt("arm64", 3)]));
    site.run("download --update").ok();
    let sent = site.run("export --listed --arch arm64 --since far.json --patch -o 2.tar --json").ok().json();
    assert_eq!(sent["patched"], 1);
    site.run("import 2.tar --store far").ok();
    site.run("preflight --store far --arch arm64").ok();
}

#[test]
fn misses_leave_the_site_without_secrets_and_become_lines_of_a_list() {
    let site = supplied("");
    let late = site.upstream.push("late:v1", &image(7, 100));
    let forgotten = site.upstream.push("forgotten:v1", &image(8, 100));
    let host = site.upstream.host();
    miss(
        &site,
        &[
            &format!("/v2/late/manifests/v1?ns={host}"),
            &format!("/v2/forgotten/manifests/v1?ns={host}"),
            "/files/dl.example/get?v=hunter1&key=hunter2",
            "/files/dl.example/the%20code%20is%20hunter3",
            "/git/me:hunter4@git.example/fleet/info/refs?service=git-upload-pack",
        ],
    );
    let report = report(&site, "--state state");
    assert_eq!(report["misses"].as_array().unwrap().len(), 4);
    assert_eq!(report["withheld"], 2);
    let text = site.read("far.json");
    assert!(!text.contains("hunter") && !text.contains("\"127.0.0.1\""), "{text}");

    site.write("requirements/late.txt", &late).run("download").ok();
    let export = "export --listed --since far.json --dry-run";
    let lacking = site.run(&format!("{export} --json")).ok().json()["reports"][0]["lacking"].take();
    assert_eq!(column(&lacking, "name"), [forgotten.as_str(), "dl.example/get", "https://dl.example/last"]);
    assert_eq!(column(&lacking, "section"), ["images", "-", "files"]);
    let shown = site.run(export).ok().stdout;
    let lines = shown
        .lines()
        .filter(|line| line.starts_with("    ") && !line.contains("files:") && !line.contains("/last"));
    site.write(
        "requirements/more.yml",
        format!("components:\n  more:\n{}", Vec::from_iter(lines).join("\n")),
    );
    site.run("download").ok();
    site.run(export).ok().never_says(&forgotten);
}

#[test]
fn a_server_that_has_missed_nothing_says_so() {
    let site = supplied("");
    site.write("state/.keep", "");
    assert!(report(&site, "--state state")["misses"].is_null());
    let _server = site.serve("--store far --state state");
    wait_until(|| site.path("state/misses.json").exists());
    assert_eq!(report(&site, "--state state")["misses"], json!([]));
}

#[test]
fn running_images_that_the_lists_lack_are_named() {
    let site = supplied("");
    let app = site.name("team/app:v1");
    let by_mirror = format!("mirror.example:5000/{}", app.replacen(':', "_", 1));
    let unlisted = "mirror.example:5000/quay.io/team/debug:3";
    sync(&site, &[&by_mirror, unlisted, "team/app:v1", "me:hunter2@quay.io/a b"]);
    let report = report(&site, "");
    assert_eq!(column(&report["clusters"], "name"), ["prod"]);
    assert!(column(&report["running"], "name").contains(&app));
    assert!(!site.read("far.json").contains("hunter"));
    let lacking = |flags: &str| {
        let export =
            site.run(&format!("export --listed --since far.json --dry-run --json {flags}")).ok().json();
        column(&export["reports"][0]["lacking"], "entry")
    };
    let absent = ["\"docker.io/team/app:v1\"", "\"quay.io/team/debug:3\""];
    assert_eq!(lacking(""), absent);
    assert_eq!(
        lacking("--arch arm64"),
        [&format!("{{ref: \"{app}\", arch: [amd64]}}"), absent[0], absent[1]]
    );
}

#[test]
fn each_site_gets_a_bundle_against_its_own_report() {
    let site = Site::new();
    let sites =
        "sites:\n  north: {components: [app], arch: [amd64]}\n  south: {components: [app], arch: [arm64]}\n";
    site.write("requirements/sites.yml", sites).write("reports/.keep", "").run("download").ok();
    site.run("export --listed --since reports -o one/").ok().says("its bundle is whole");
    for name in ["north", "south"] {
        site.run(&format!("import one/{name}.tar --store {name}")).ok();
        site.run(&format!("report --store {name} -o reports/{name}.json")).ok();
    }
    site.update();
    for (since, folder) in [("reports", "two/"), ("one", "three/")] {
        let sent = site.run(&format!("export --listed --since {since} -o {folder} --json")).ok().json();
        assert_eq!(column(&sent["bundles"], "label"), ["north", "south"]);
        assert!(sent["bundles"].as_array().unwrap().iter().all(|bundle| bundle["left_out_size"] != 0));
    }
    for (name, arch) in [("north", "amd64"), ("south", "arm64")] {
        site.run(&format!("import two/{name}.tar --store {name}")).ok();
        site.run(&format!("preflight --imported --arch {arch} --store {name}")).ok();
    }

    site.run("export --site north --since reports/south.json -o x.tar").exits(2).says("of the site `south`");
    site.run("export --site north --since one/south.tar -o x.tar").exits(2).says("of the site `south`");
    site.run("export --site north --site south -o x.tar").exits(2).says("folder");
    site.write("inventory.json", site.run("list --inventory --store north").ok().stdout);
    site.run("export --listed --since inventory.json -o four/").exits(2).says("names no site");
    assert!(!site.path("x.tar").exists() && !site.path("four").exists());
}

#[test]
fn a_report_that_is_cut_short_or_newer_is_refused() {
    let site = supplied("");
    report(&site, "");
    let text = site.read("far.json");
    site.write("windows.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(site.run("export --listed --dry-run --since windows.json --json").ok().json()["blobs"], 0);
    for (broken, word) in [
        (text[..text.len() / 2].to_owned(), "bad.json:"),
        (text.replace("\"report\": 1", "\"report\": 2"), "newer stowage"),
        (text.replace("  \"damaged\": [],\n", ""), "damaged"),
    ] {
        site.write("bad.json", broken).run("export --listed -o 2.tar --since bad.json").exits(2).says(word);
    }
}
