//! A copy of a store's visible files, and an import of a store, carry all of its state.

use crate::bundle::fixture::*;

/// `vm/` has two teams' needs, an edition to prune, and an import to roll back. Gives its history's last digest.
fn with_state() -> (Site, String) {
    let site = Site::new();
    site.export_listed("north", &["north:1"], "north1.tar").export_listed("south", &["south:1"], "south.tar");
    site.export_listed("north", &["north:2"], "north2.tar");
    for bundle in ["north1.tar", "south.tar", "north2.tar"] {
        site.run(&format!("import {bundle} --store vm")).ok();
    }
    let head = site.run("history --json --store vm").ok().json()["head"].as_str().unwrap().to_owned();
    (site, head)
}

#[test]
fn a_restored_store_has_the_needs_the_history_and_the_rollback() {
    let (site, head) = with_state();
    site.bucket();
    // Only the rollback has this now.
    site.run("remove */north:1 --store vm").ok();
    copy_visible(&site, "vm", "copy");
    let files = snapshot(&site.path("vm")).into_keys();
    site.write(
        "vm.tar",
        pack(&Vec::from_iter(files.map(|name| (format!("vm/{name}"), bytes(&site, &format!("vm/{name}")))))),
    );
    for (source, store) in
        [("vm", "new"), ("vm.tar", "unpacked"), ("vm", "s3://bucket/site"), ("s3://bucket/site", "back")]
    {
        site.run(&format!("import {source} --store {store}")).ok();
    }
    for store in ["copy", "new", "unpacked", "s3://bucket/site", "back"] {
        let run = |command: &str| site.run(&format!("{command} --store {store}")).ok();
        assert_eq!(listed(&site, store)[&site.name("south:1")]["imported"]["bundle"], "south.tar");
        run("gc");
        run("import --rollback");
        assert_eq!(site.held(store), ["north:1", "south:1"]);
        run("preflight --imported").says("2 images");
        run("import north2.tar");
        run("gc --unlisted --imported --all --yes");
        assert_eq!(site.held(store), ["north:2", "south:1"]);
        run(&format!("history --check --noted {head}")).says("south.tar");
        run("verify");
    }
}

#[test]
fn a_store_that_is_imported_into_another_adds_its_needs_and_keeps_its_history_provable() {
    let (site, head) = with_state();
    site.export_listed("west", &["west:1"], "west.tar");
    let far = |command: &str| site.run(&format!("{command} --store far")).ok();
    far("import west.tar");
    far("import vm");
    let index = site.read("far/index.json");
    far("import vm");
    assert_eq!(site.read("far/index.json"), index);
    far("gc --unlisted --imported --yes");
    assert_eq!(site.held("far"), ["north:2", "south:1", "west:1"]);
    far("preflight --imported").says("3 images");
    far(&format!("history --check --noted {head}")).says("3 changes");
}

#[test]
fn a_copy_that_lacks_its_needs_is_refused() {
    let (site, _) = with_state();
    let needs = site.state_parts("vm")["needs"].replace(':', "/");
    std::fs::remove_file(site.path(&format!("vm/blobs/{needs}"))).unwrap();
    site.seed_far().refuses("vm", &["the imported needs", "copy it again"]);
}
