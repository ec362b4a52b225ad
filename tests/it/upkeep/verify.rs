use serde_json::json;

use crate::bundle::fixture::*;
use crate::support::digest;

#[test]
fn a_bad_blob_is_named_with_every_artifact_that_needs_it() {
    let site = Site::new();
    let twin = site.upstream.push("twin:v1", &site.app);
    site.write("requirements/twin.txt", &twin).run("download").ok();
    site.run("verify").ok().says("all is well");
    let layer = site.app.children[0].layer();
    flip(&site.blob(&layer), 100);
    let before = snapshot(&site.path("store"));
    let problems = site.run("verify --json").exits(1).json()["problems"].take();
    assert_eq!(problems.as_array().unwrap().len(), 1);
    assert_eq!((&problems[0]["digest"], &problems[0]["reason"]), (&json!(layer), &json!("corrupt")));
    assert_eq!(problems[0]["artifacts"], json!([site.name("team/app:v1"), twin]));
    assert_eq!(snapshot(&site.path("store")), before);
}

#[test]
fn after_a_repair_a_download_or_an_import_restores_each_kind_of_blob() {
    let site = Site::new();
    site.run("export -o b").ok();
    let whole = snapshot(&site.path("store/blobs"));
    let child = &site.app.children[1];
    for restore in ["download", "import b"] {
        for blob in [child.layer(), child.digest(), site.app.digest(), digest("{}")] {
            flip(&site.blob(&blob), 1);
            site.run("verify --repair").exits(1).says("set aside");
            site.run("verify").exits(1).says("it is missing");
            site.run(restore).ok();
            assert_eq!(snapshot(&site.path("store/blobs")), whole);
        }
    }
}

#[test]
fn a_bad_blob_that_nothing_needs_fails_until_it_is_set_aside() {
    let site = Site::new();
    std::fs::write(site.blob(&digest("right")), "wrong").unwrap();
    site.run("verify").exits(1).says(&digest("right"));
    site.run("verify --repair").ok();
    site.run("verify").ok();
}

#[test]
fn a_bundle_mends_a_bad_manifest_that_nobody_has_noticed() {
    let site = Site::new();
    site.run("export -o b").ok();
    flip(&site.blob(&site.app.digest()), 1);
    site.run("import b").ok().says("1 new blob");
    site.run("verify").ok();
}
