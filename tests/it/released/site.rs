//! One small site at both ends of the gap, as 0.3.0 wrote it.
//!
//! `lock-3-with-globs.tar.gz` has lists, the site's own file and chart, their store, and a lock of version 3 with
//! `git_defaults`, `git_globs`, `image_lists` and the pins of `path:` entries.
//!
//! `store-3-with-sboms.tar.gz` has the visible files of the far store: a submodule, an LFS object, SBOMs, a cluster's
//! note, a rollback note of version 2 and `stowage-servers.json`. The cluster runs `shop:1`, and the last import
//! brought `shop:2`. Beside it are that import's bundle, of version 4, and a report with a miss of `shop:3`.
//!
//! `node.tar.gz` has the `/etc` of a node that `node-config` set up for that store. It had a `pip.conf` of its own.

use serde_json::{Value, json};

use super::{LOCK, assert_lock_holds, download_offline, thawed};
use crate::bundle::fixture::{listed, snapshot};
use crate::support::*;

const NEAR: &[u8] = include_bytes!("lock-3-with-globs.tar.gz");
const FAR: &[u8] = include_bytes!("store-3-with-sboms.tar.gz");
const NODE: &[u8] = include_bytes!("node.tar.gz");
const TOP: &str = "https://git.example/team/top";
const SUBMODULE_COMMIT: &str = "493d03359b04dc8b0ed53f8c488d6b9a9071fdf3";

/// A client gets the default branch, the tags that the glob matched, the submodule and the LFS object.
fn assert_git_is_served(server: &Server) {
    let listing = server.body("/git/git.example/team/top/info/refs?service=git-upload-pack");
    assert!(String::from_utf8(listing).unwrap().contains("symref=HEAD:refs/heads/trunk"));
    for name in ["refs/heads/trunk", "refs/tags/v1.0", "refs/tags/v1.1"] {
        assert!(server.git_clone(TOP, name, None).unwrap().files.contains_key("data.bin"), "{name}");
    }
    let submodule = server.git_clone("https://git.example/team/lib", SUBMODULE_COMMIT, None).unwrap();
    assert_eq!(submodule.files["file"], b"library");

    let content = "large data";
    let asked =
        json!({"operation": "download", "objects": [{"oid": digest(content)[7..], "size": content.len()}]});
    let batch = server.request(reqwest::Method::POST, "/git/git.example/team/top.git/info/lfs/objects/batch");
    let answer: Value = batch.json(&asked).send().unwrap().json().unwrap();
    let href = answer["objects"][0]["actions"]["download"]["href"].as_str().unwrap();
    assert_eq!(server.body(href.strip_prefix(&server.url).unwrap()), content.as_bytes());
}

fn assert_is_whole(sandbox: &Sandbox, store: &str) {
    for command in ["gc --unlisted --imported --yes", "verify", "preflight --imported"] {
        sandbox.run(&format!("{command} --store {store}")).ok();
    }
    sandbox.run(&format!("find openssl --store {store}")).ok().says("3.0.2");
    let server = sandbox.serve(&format!("--store {store}"));
    server.pull("registry.example/shop:2", "amd64");
    assert_eq!(server.body("/files/local/motd"), b"welcome\n");
    assert_git_is_served(&server);
}

#[test]
fn a_lock_with_globs_default_branches_image_lists_and_own_files_still_works() {
    let sandbox = thawed(NEAR);
    assert_lock_holds(&sandbox);
    let lock = sandbox.read(LOCK);
    download_offline(&sandbox, "").ok();
    assert_eq!(sandbox.read(LOCK), lock);

    sandbox.run("gc --unlisted --yes").ok().says("Dropped 1 artifact").says("shop:1");
    sandbox.run("list --why mirrored-pause:3.6").ok().says("k3s v1.34.3+k3s1");
    assert_git_is_served(&sandbox.serve(""));
    sandbox.write("own/motd", "edited").write("own/web/templates/a.yaml", "a: 2\n");
    sandbox.run("preflight --store store").exits(1).says("https://local/motd").says("web:1.0.0");
}

#[test]
fn a_store_with_submodules_lfs_sboms_and_a_clusters_note_still_works() {
    let noted = "sha256:e6986cc79cdbbbd200d858c42e9adb7bb6a421cd03051953889805b554f79c6f";
    let sandbox = thawed(FAR);
    sandbox.run("history --check").ok().says(noted);
    assert_is_whole(&sandbox, "store");
    // Only the cluster's note has kept this image from the prune.
    sandbox.run("find openssl").ok().says("3.0.1").says("runs in prod");
    sandbox.serve("").pull("registry.example/shop:1", "amd64");
    sandbox.run(&format!("history --check --noted {noted}")).ok();
}

#[test]
fn a_rollback_note_of_version_2_still_leads_back() {
    for command in ["import --rollback", "import --rollback --label north"] {
        let sandbox = thawed(FAR);
        sandbox.run(command).ok().says("removed  registry.example/shop:2");
        assert_eq!(listed(&sandbox, "store").len(), 12);
        sandbox.run("preflight --imported").ok().says("2 images");
    }
}

#[test]
fn the_keys_that_a_store_was_served_with_are_still_known() {
    let sandbox = thawed(FAR);
    let server = sandbox.serve("--state state --tls auto --san repo.example");
    wait_until(|| server.log().contains("was served as mirror, repo.example with other keys"));
}

#[test]
fn a_bundle_of_version_4_still_brings_its_sboms() {
    let sandbox = thawed(FAR);
    sandbox.run("import bundle.tar --store imported").ok().says("12 added");
    assert_is_whole(&sandbox, "imported");
}

#[test]
fn a_report_of_version_1_still_says_what_a_site_has_and_lacks() {
    let sandbox = thawed(FAR);
    sandbox.run("import bundle.tar --store near").ok();
    let delta = sandbox.run("export --store near --since report.json --dry-run --json").ok().json();
    assert_eq!(delta["blobs"], 0);
    let report = &delta["reports"][0];
    assert_eq!(report["clusters_known"], true);
    let lacking = report["lacking"].as_array().unwrap();
    let reason = |name: &str| {
        let found = lacking.iter().find(|image| image["name"] == name).unwrap();
        json!([found["running"], found["missed"]])
    };
    assert_eq!(reason("registry.example/shop:1"), json!([true, false]));
    assert_eq!(reason("registry.example/shop:3"), json!([false, true]));
}

#[test]
fn a_nodes_note_and_ledger_still_say_what_stowage_wrote_there() {
    let sandbox = thawed(FAR);
    tar::Archive::new(flate2::read::GzDecoder::new(NODE)).unpack(sandbox.path("")).unwrap();
    let backups = snapshot(&sandbox.path("node/etc/stowage/backups"));

    // The note has the URL, the programs and `--all-registries`.
    let fallback = "node/etc/containerd/certs.d/_default/hosts.toml";
    let noted = [fallback, "node/etc/stowage/gitconfig", "node/etc/uv/uv.toml"];
    for path in noted {
        std::fs::remove_file(sandbox.path(path)).unwrap();
    }
    sandbox.run("node-config --root node --store store --ca-file node/etc/stowage/ca.crt").ok();
    for path in noted {
        assert!(sandbox.read(path).contains("https://repo.example:5000"), "{path}");
    }

    // By the ledger, no file is the node's own any more. The old URL is known, and so is taken out.
    sandbox.run("node-config --root node --store store --url http://new.example --for containerd,pip").ok();
    assert_eq!(snapshot(&sandbox.path("node/etc/stowage/backups")), backups);
    assert!(!sandbox.path("node/etc/containerd/certs.d/repo.example:5000/hosts.toml").exists());
    let pip = sandbox.read("node/etc/pip.conf");
    assert!(pip.contains("timeout = 90") && !pip.contains("repo.example"), "{pip}");
}
