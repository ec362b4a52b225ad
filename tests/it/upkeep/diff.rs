use serde_json::{Value, json};

use crate::bundle::fixture::*;

fn names(diff: &Value, group: &str) -> Vec<String> {
    diff[group].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn stores_bundles_and_locks_tell_the_same_story() {
    let site = Site::new();
    site.run("import store --store old").ok();
    site.run("export -o old.tar --split 100K").ok();
    site.write("old.lock", site.read("requirements/stowage.lock"));
    let gone = site.upstream.url("/tool.bin");
    let added = site.upstream.put("/new.bin", "new");
    site.write("requirements/app.yml", site.read("requirements/app.yml").replace(&gone, &added));
    let next = site.update();
    site.run("gc --unlisted --yes").ok();
    site.run("export -o delta.tar --since old.tar").ok();

    for before in ["old", "old.tar", "old.lock"] {
        for after in ["store", "delta.tar", "requirements/stowage.lock"] {
            let diff = site.run(&format!("diff {before} {after} --json")).ok().json();
            let found = ["added", "removed", "changed"].map(|group| names(&diff, group).join(" "));
            assert_eq!(found, [added.clone(), gone.clone(), site.name("team/app:v1")], "{before} {after}");
            assert_eq!(diff["changed"][0]["from"]["digest"], site.app.digest());
            assert_eq!(diff["changed"][0]["to"]["digest"], next.digest());
        }
    }
    let diff = site.run("diff old.tar delta.tar --json").ok().json();
    assert_eq!((&diff["added"][0]["size"], &diff["removed"][0]["size"]), (&json!(3), &json!(10_000)));
    assert!((40_000..45_000).contains(&diff["new_size"].as_u64().unwrap()));
    site.run("diff old store --exit-code").exits(1).says("1 added, 1 changed, 1 removed, 2 the same");
    site.run("diff old old.tar --exit-code").ok();
}

#[test]
fn a_store_of_one_architecture_agrees_with_its_lock_and_not_with_a_store_of_two() {
    let site = Site::new();
    site.run("download --arch arm64 --store arm").ok();
    site.run("diff arm requirements/stowage.lock --exit-code").ok();
    site.run("diff arm store").ok().says("arm64 -> amd64,arm64");
    site.run("diff arm absent").exits(2).says("absent");
    site.run("diff arm requirements/app.yml").exits(2).says("stores, bundles and locks");
}
