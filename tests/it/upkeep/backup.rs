//! Losing the VM: the commands of `docs/backup.md`, `export --pushed`, and a state folder that is gone.

use std::process::Command;

use reqwest::Method;

use crate::bundle::fixture::*;
use crate::support::{Image, Run, Server, client, oci_chart, push, send};

const SERVE: &str = "--store vm/store --state vm/state --tls auto";
const REFUSED: &str = "serve --listen 127.0.0.1:0 --store vm/store --state vm/state";

/// Runs the commands below a heading of the guide, with the VM's folders in `vm/`.
fn follow(site: &Site, heading: &str, block: usize) {
    let section = include_str!("../../../docs/backup.md").split_once(&format!("## {heading}\n")).unwrap().1;
    let commands = section.split("```sh\n").nth(block + 1).unwrap().split_once("```").unwrap().0;
    let commands = commands.replace("/var/lib/stowage", "vm/state").replace("/srv/stowage", "vm/store");
    std::fs::create_dir_all(site.path("backup")).unwrap();
    for line in commands.replace("/backup", "backup").lines() {
        let (program, arguments) = line.split_once(' ').unwrap();
        if program == "stowage" {
            site.run(arguments).ok();
        } else {
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).current_dir(site.path(""));
            Run::of(command).ok();
        }
    }
}

/// What a node gets that trusts only `ca`.
fn fetch(server: &Server, ca: &str, path: &str) -> Vec<u8> {
    let node = client().tls_certs_only([reqwest::Certificate::from_pem(ca.as_bytes()).unwrap()]);
    let response = node.build().unwrap().get(format!("{}{path}", server.url)).send().unwrap();
    response.error_for_status().unwrap().bytes().unwrap().to_vec()
}

fn lose(site: &Site, folder: &str) {
    std::fs::remove_dir_all(site.path(folder)).unwrap();
}

/// A VM that has imported the site's bundle.
fn vm() -> Site {
    let site = Site::new();
    site.run("export --listed -o site.tar").ok();
    site.run("import site.tar --store vm/store").ok();
    site
}

#[test]
fn after_the_guides_rebuild_an_unchanged_node_trusts_the_server_and_gets_what_was_pushed() {
    let site = vm();
    let own = image(30, 1000);
    let server = site.serve(SERVE);
    let ca = site.read("vm/state/ca.crt");
    let package_key = fetch(&server, &ca, "/keys/stowage.asc");
    follow(&site, "Back up", 0);
    let pushes = site.serve("--store vm/store --allow-push");
    assert_eq!(push(&pushes, "site/own", "1", &own).status(), 201);
    follow(&site, "Back up", 0);
    drop((server, pushes));
    lose(&site, "vm");

    // With only the store back, neither key is made anew.
    site.run("import backup/store --store vm/store").ok();
    site.run(&format!("{REFUSED} --tls auto")).exits(1).says("lacks the CA").says("cert accept-loss");
    site.run(REFUSED).exits(1).says("lacks the package signing key");
    assert!(!site.path("vm/state").exists());
    lose(&site, "vm");

    follow(&site, "Rebuild", 0);
    let server = site.serve(SERVE);
    assert_eq!(fetch(&server, &ca, "/keys/stowage.asc"), package_key);
    assert_eq!(fetch(&server, &ca, "/v2/site/own/manifests/1"), own.raw());
    assert!(!server.log().contains("warning"), "{}", server.log());
}

#[test]
fn a_new_ca_must_be_asked_for_each_time() {
    let site = vm();
    site.serve(SERVE).stop();
    for is_made_by_hand in [false, true] {
        let old = site.read("vm/state/ca.crt");
        lose(&site, "vm/state");
        if is_made_by_hand {
            site.run("cert init --state vm/state").ok();
        }
        site.run(&format!("{REFUSED} --tls auto")).exits(1).says("lacks the CA").says("restore the folder");
        follow(&site, "If the keys are lost", 0);
        site.serve(SERVE).stop();
        assert_ne!(site.read("vm/state/ca.crt"), old);
        site.serve(SERVE).stop();
    }
    site.run("serve --listen 127.0.0.1:0 --store vm/store --state typo --tls auto")
        .exits(1)
        .says("lacks the CA");
}

#[test]
fn a_replica_and_another_site_start_and_serving_makes_no_commit() {
    let site = vm();
    let index = site.read("vm/store/index.json");
    site.serve(SERVE).stop();
    assert_eq!(site.read("vm/store/index.json"), index);

    copy_visible(&site, "vm/state", "replica");
    site.serve("--store vm/store --state replica --tls auto").stop();

    copy_visible(&site, "vm/store", "copy");
    let other = site.serve("--store copy --state other --tls auto");
    crate::support::wait_until(|| other.log().contains("with other keys"));

    // Another site's VM has the same paths, and another name.
    let mut notes: serde_json::Value =
        serde_json::from_str(&site.read("vm/store/stowage-servers.json")).unwrap();
    notes["servers"][0]["names"] = serde_json::json!(["repo.north.example"]);
    site.write("vm/store/stowage-servers.json", notes.to_string());
    lose(&site, "vm/state");
    site.run(&format!("{REFUSED} --tls auto --san repo.north.example")).exits(1).says("lacks the CA");
    site.serve(SERVE).stop();

    site.write("vm/store/stowage-servers.json", "{").run(REFUSED).exits(1).says("stowage-servers.json");
}

#[test]
fn all_that_was_pushed_comes_back_as_pushes_and_nothing_else() {
    let site = vm();
    site.run("export --pushed --store vm/store -o none.tar").exits(1).says("nothing was pushed");
    let [earlier, own] = [image(30, 100), image(31, 100)];
    let untagged = Image::single("arm64", "untagged");
    let signature = Image::single("unknown", "signature");
    let mut sbom = Image::single("unknown", "sbom");
    sbom.json["subject"] = own.descriptor();
    let pushed = [
        ("site/own", "1".to_owned(), &earlier),
        ("site/own", "1".to_owned(), &own),
        ("site/own", untagged.digest(), &untagged),
        ("site/own", own.digest().replace(':', "-") + ".sig", &signature),
        ("site/own", sbom.digest(), &sbom),
        ("charts/own", "1.0.0".to_owned(), &oci_chart("own", "1.0.0")),
    ];
    let server = site.serve("--store vm/store --allow-push");
    for (repository, selector, content) in &pushed {
        assert_eq!(push(&server, repository, selector, content).status(), 201);
    }
    assert_eq!(send(&server, Method::PUT, "/v2/team/app/manifests/v1", &site.app.raw()).status(), 201);
    follow(&site, "Only what was pushed", 0);
    drop(server);
    lose(&site, "vm");

    site.export_listed("team", &["db:1"], "db.tar").run("import db.tar --store vm/store").ok();
    follow(&site, "Only what was pushed", 1);
    site.run("gc --unlisted --imported --all --yes --store vm/store").ok();
    let server = site.serve("--store vm/store");
    for (repository, _, content) in &pushed {
        assert_eq!(server.body(&format!("/v2/{repository}/manifests/{}", content.digest())), content.raw());
    }
    assert_eq!(server.pull("site/own:1", "arm64"), own.children[1].digest());
    assert_eq!(server.pull("team/app:v1", "arm64"), site.app.children[1].digest());
    let referrers = server.body(&format!("/v2/site/own/referrers/{}", own.digest()));
    assert!(String::from_utf8(referrers).unwrap().contains(&sbom.digest()));
    let held = listed(&site, "vm/store");
    assert_eq!(held.values().filter(|entry| entry["pushed"] != true).count(), 1, "{held:?}");
}
