use serde_json::json;

use crate::bundle::fixture::*;
use crate::support::{Sandbox, digest, noise};

#[test]
fn each_artifact_is_shown_with_its_architectures_size_and_digest() {
    let site = Site::new();
    let table = site.run("list").ok().says("4 artifacts").stdout;
    let row = table.lines().find(|line| line.contains("team/app")).unwrap();
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert_eq!(cells[..3], ["image", &site.name("team/app:v1"), "amd64,arm64"]);
    assert_eq!(cells[5], &site.app.digest()[7..19]);

    let file = &listed(&site, "store")[&site.upstream.url("/tool.bin")];
    assert_eq!((&file["digest"], &file["size"]), (&json!(digest(noise(9, 10_000))), &json!(10_000)));
}

#[test]
fn flags_and_patterns_choose_a_part() {
    let site = Site::new();
    let names = |flags: &str| site.run(&format!("list --format names {flags}")).ok().stdout.trim().to_owned();
    assert_eq!(names("--component base"), site.pinned_name());
    assert_eq!(names("--kind chart"), "localhost/charts/demo:1.0.0");
    assert_eq!(names("*/team/*"), site.name("team/app:v1"));
    assert_eq!(names(&site.app.digest()), site.name("team/app:v1"));
    assert_eq!(names("--arch s390x"), "");
    site.run("list nothing").exits(1).says("matches `nothing`");
}

#[test]
fn an_artifact_that_lacks_a_blob_is_marked() {
    let site = Site::new();
    std::fs::remove_file(site.blob(&site.app.children[0].layer())).unwrap();
    assert_eq!(site.run("list").ok().stdout.matches("incomplete").count(), 1);
}

#[test]
fn cyclonedx_gives_each_artifact_its_digest_and_source() {
    let site = Site::new();
    let bom = site.run("list --format cyclonedx").ok().json();
    assert_eq!((&bom["bomFormat"], &bom["specVersion"]), (&json!("CycloneDX"), &json!("1.6")));
    let components = bom["components"].as_array().unwrap();
    assert_eq!(components.len(), 4);
    for component in components {
        assert!(component["externalReferences"][0]["url"].as_str().unwrap().contains(&site.upstream.host()));
    }
    let app = components.iter().find(|component| component["version"] == "v1").unwrap();
    assert_eq!(app["hashes"], json!([{"alg": "SHA-256", "content": site.app.digest()[7..]}]));
    assert!(app["purl"].as_str().unwrap().starts_with(&format!("pkg:oci/app@{}?", site.app.digest())));
}

#[test]
fn no_command_takes_a_missing_store_for_an_empty_one() {
    let sandbox = Sandbox::new();
    for command in ["list", "verify", "gc", "remove x", "export -o b", "import --rollback"] {
        let run = sandbox.run(&format!("{command} --json")).exits(1).says("there is no store");
        assert_eq!(run.json()["ok"], false);
    }
    assert!(!sandbox.path("store").exists());
}
