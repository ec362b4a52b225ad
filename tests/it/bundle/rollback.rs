//! `import --rollback`

use super::fixture::*;

/// The far side has had two imports, and the second moved a tag. Gives its entries after the first.
fn imported_twice() -> (Site, serde_json::Value) {
    let site = Site::new();
    site.run("import store --store far").ok();
    let first = site.entries("far");
    site.update();
    site.run("import store --store far").ok();
    (site, first)
}

#[test]
fn the_state_before_the_last_import_that_changed_something_comes_back_once() {
    let (site, first) = imported_twice();
    site.run("import store --store far").ok().says("no name changed");
    site.run("import --rollback --store far").ok().says("1 changed");
    assert_eq!(site.entries("far"), first);
    site.run("import --rollback --store far").exits(1).says("no import to roll back");
}

#[test]
fn gc_keeps_what_a_rollback_needs() {
    let (site, first) = imported_twice();
    site.run("remove */team/app --store far").ok();
    let report = site.run("gc --store far --json").ok().json();
    // The second build's seven blobs, and the first import's rollback note.
    assert!(report["kept_for_rollback"].as_u64().unwrap() > 300_000 && report["blobs"] == 8, "{report}");
    site.run("import --rollback --store far").ok();
    assert_eq!(site.entries("far"), first);
    site.run("verify --store far").ok();
}

#[test]
fn what_was_downloaded_after_the_import_stays_and_is_named() {
    let (site, _) = imported_twice();
    site.seed_far().run("import --rollback --store far").ok().says("after the import").says("own:v1");
    let far = listed(&site, "far");
    assert_eq!(far[&site.name("team/app:v1")]["digest"], site.app.digest());
    assert!(far.contains_key(&site.name("own:v1")));
}

#[test]
fn gc_unlisted_takes_the_rollback_with_it() {
    let (site, _) = imported_twice();
    site.run("gc --unlisted --yes --store far").ok().says("and the rollback");
    site.run("import --rollback --store far").exits(1).says("no import to roll back");
}

#[test]
fn an_import_that_cannot_write_the_index_leaves_the_earlier_rollback() {
    let (site, first) = imported_twice();
    let names = Vec::from_iter((0..60).map(|n| site.upstream.push(&format!("many:{n}"), &image(4, 10))));
    site.write("many.txt", names.join("\n")).run("download -r many.txt --lock many.lock --store many").ok();
    // Room for the note of the way back, and not for the new index.
    let run = site.run_after("trap '' XFSZ; ulimit -f 40", "import many --store far");
    run.exits(1).says("cannot write far/");
    site.run("gc --store far").ok();
    site.run("import --rollback --store far").ok().says("1 changed");
    assert_eq!(site.entries("far"), first);
}
