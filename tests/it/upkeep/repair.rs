//! A repair that cannot bring everything back fails, and stops `gc` until the user accepts the loss.

use crate::bundle::fixture::*;

/// Checks all that must hold once `far/` has lost something, and then accepts the loss.
#[track_caller]
fn holds_on_to_all(site: &Site, cause: &str) {
    let far = |command: &str| site.run(&format!("{command} --store far"));
    far("gc").exits(1);
    for _ in 0..2 {
        far("verify --repair").exits(1).says(cause).never_says("all is well");
    }
    // A copy knows of the loss too.
    copy_visible(site, "far", "copy");
    let before = snapshot(&site.path("far"));
    for command in ["gc --store far", "gc --unlisted --yes --store far", "gc --store copy"] {
        site.run(command).exits(1).says("--accept-loss");
    }
    assert_eq!(snapshot(&site.path("far")), before);

    assert_eq!(far("import 1.tar --json").ok().json()["blobs"], 0);
    far("gc").exits(1);
    far("preflight --imported").exits(1).says("may have lost");
    far("gc --accept-loss").ok();
    for command in ["gc", "verify --repair", "preflight --imported"] {
        far(command).ok();
    }
}

fn imported() -> Site {
    let site = Site::new();
    site.run("export --listed -o 1.tar").ok();
    site.run("import 1.tar --store far").ok();
    site
}

#[test]
fn an_index_with_no_copy() {
    let site = imported();
    std::fs::remove_dir_all(site.path("far/.stowage")).unwrap();
    site.write("far/index.json", &site.read("far/index.json")[..500]);
    holds_on_to_all(&site, "no good copy");
    site.run("history --check --store far").exits(1).says("no good copy");
}

#[test]
fn an_index_whose_copy_is_out_of_date() {
    let site = imported();
    let copy = site.read("far/.stowage/index.last.json");
    site.seed_far().write("far/.stowage/index.last.json", copy).write("far/index.json", "");
    holds_on_to_all(&site, "lacks the last changes");
}

#[test]
fn damaged_needs() {
    let site = imported();
    flip(&site.path(&format!("far/blobs/{}", site.state_parts("far")["needs"].replace(':', "/"))), 40);
    site.run("verify --store far").exits(1).says("needed by the imported needs");
    site.run("preflight --imported --store far").exits(1);
    holds_on_to_all(&site, "the imported needs");
    site.run("history --check --store far").exits(1).says("GAP: a blob of the imported needs");
}

#[test]
fn a_lost_segment_of_the_history() {
    let site = imported();
    let names =
        Vec::from_iter((0..150).map(|n| site.upstream.put(&format!("/{}{n}", "long".repeat(40)), "x")));
    site.write("many/files.txt", names.join("\n")).run("download -r many --store far").ok();
    let is_segment =
        |name: &String| bytes(&site, &format!("far/blobs/{name}")).starts_with(b"{}\n{\"history\"");
    let segment = snapshot(&site.path("far/blobs")).into_keys().find(is_segment).unwrap();
    std::fs::remove_file(site.path(&format!("far/blobs/{segment}"))).unwrap();
    holds_on_to_all(&site, "the history");
    site.run("history --check --store far").exits(1).says("the earlier lines cannot be read");
}
