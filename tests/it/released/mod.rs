//! What a release wrote opens, whole, in every later one.
//!
//! `format-1.tar.gz` holds lists with their lock, the store that they filled, and its bundle, all
//! in format 1. They have every kind of artifact, a trimmed index, a kept digest and a moved tag.
//! Never write it again: a new format gets a new file beside it.

use serde_json::Value;

use crate::support::*;

#[test]
fn a_store_a_lock_and_a_bundle_of_format_1_still_work() {
    let sandbox = Sandbox::new();
    let archive = flate2::read::GzDecoder::new(&include_bytes!("format-1.tar.gz")[..]);
    tar::Archive::new(archive).unpack(sandbox.path("")).unwrap();
    let index: Value = serde_json::from_str(&sandbox.read("store/index.json")).unwrap();
    let records = index["manifests"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|entry| entry["annotations"]["io.stowage.artifact"].as_str());
    let moved_from = records
        .map(|record| serde_json::from_str::<Value>(record).unwrap())
        .find(|record| record["superseded"] == true);
    let moved_from = moved_from.unwrap()["slots"][0]["origin"].as_str().unwrap().to_owned();

    sandbox.run("import bundle.tar --store imported").ok();
    sandbox
        .run(&format!("download --locked --mirrors-only --mirror *={DEAD_HOST} --retries 0"))
        .ok()
        .says("Nothing new");
    for store in ["store", "imported"] {
        for command in ["gc", "verify", "preflight"] {
            sandbox.run(&format!("{command} --store {store}")).ok();
        }
        let server = sandbox.serve(&format!("--store {store}"));
        assert_ne!(server.pull("app:1", "arm64"), server.pull(&format!("app@{moved_from}"), "arm64"));
        server.pull("kept:1", "arm64");
        let kept = digest(server.body("/v2/kept/manifests/1"));
        for (path, words) in [
            (format!("/v2/kept/referrers/{kept}").as_str(), "application/spdx+json"),
            ("/files/files.example/tool", "tool"),
            ("/charts/index.yaml", "c-1.0.0.tgz"),
            ("/deb/debian/dists/debian/main/binary-arm64/Packages", "Package: tool"),
            ("/rpm/alma/aarch64/repodata/repomd.xml", "primary"),
        ] {
            assert!(String::from_utf8(server.body(path)).unwrap().contains(words), "{path}");
        }
    }
}
