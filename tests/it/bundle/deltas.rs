//! `export --since`

use super::fixture::*;
use crate::support::{Sandbox, Upstream};

#[test]
fn a_delta_has_little_but_the_new_blobs_of_the_one_image_that_changed() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let images = (0..20).map(|n| upstream.push(&format!("app{n}:v1"), &image(n, 20_000)));
    let files = (0..200).map(|n| upstream.put(&format!("/file{n}"), format!("file {n}")));
    sandbox
        .write("requirements/all.txt", images.chain(files).collect::<Vec<_>>().join("\n"))
        .run("download")
        .ok();
    sandbox.run("export -o full --split 1M").ok();
    sandbox.run("import full --store far").ok();
    sandbox.write("inventory.json", sandbox.run("list --inventory --store far").ok().stdout);

    upstream.push("app7:v1", &image(99, 20_000));
    sandbox.run("download --update image").ok();
    sandbox.run("export -o delta --since inventory.json").ok();
    let size = bytes(&sandbox, "delta").len();
    assert!((40_000..40_000 + 100_000).contains(&size), "{size}");
    for base in ["full.000", "full", "far"] {
        sandbox.run(&format!("export -o same --since {base}")).ok();
        assert!(bytes(&sandbox, "same") == bytes(&sandbox, "delta"), "{base}");
    }
    sandbox.run("import delta --store far").ok().says("1 changed");
    assert_eq!(sandbox.entries("far"), sandbox.entries("store"));
}

#[test]
fn a_delta_without_its_base_is_refused_with_what_is_lacking() {
    let site = Site::new();
    site.seed_far().run("export -o full").ok();
    site.update();
    site.run("export -o delta --since full").ok();
    site.refuses(
        "delta",
        &["it is a delta", &site.pinned_name(), "tool.bin", &site.app.digest(), "--inventory"],
    );
    site.run("import full delta --store far").ok();
}

#[test]
fn a_delta_can_follow_a_delta() {
    let site = Site::new();
    site.run("export -o first").ok();
    site.update();
    site.run("export -o second --since first").ok();
    // Back to the first build: a change with no new blob.
    site.upstream.push("team/app:v1", &site.app);
    site.run("download --update").ok();
    assert_eq!(site.run("export -o third --since second --json").ok().json()["blobs"], 0);
    for bundle in ["first", "second", "third"] {
        site.run(&format!("import {bundle} --store far")).ok();
    }
    assert_eq!(listed(&site, "far")[&site.name("team/app:v1")]["digest"], site.app.digest());
}

#[test]
fn an_inventory_brings_back_what_repair_set_aside() {
    let site = Site::new();
    site.run("import store --store far").ok();
    flip(&site.path(&format!("far/blobs/{}", site.app.children[0].layer().replace(':', "/"))), 5);
    site.run("verify --repair --store far").exits(1);
    // As PowerShell's `>` saves it.
    let inventory = site.run("list --inventory --store far").ok().stdout.replace('\n', "\r\n");
    site.write(
        "inventory",
        Vec::from_iter(format!("\u{feff}{inventory}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    assert_eq!(site.run("export -o delta --since inventory --json").ok().json()["blobs"], 1);
    site.run("import delta --store far").ok();
    site.run("verify --store far").ok();
}

#[test]
fn what_is_no_inventory_is_refused() {
    let site = Site::new();
    site.write("other.json", "{\n\"artifacts\": []}").write("newer.json", r#"{"inventory": 2}"#);
    site.run("export -o b --since other.json").exits(2).says("other.json:2").says("list --inventory");
    site.run("export -o b --since newer.json").exits(2).says("newer stowage");
    assert!(!site.path("b").exists());
}

#[test]
fn a_delta_never_overwrites_its_base() {
    let site = Site::new();
    for output in ["-o b", "-o c --split 100K"] {
        site.run(&format!("export {output}")).ok();
        site.run(&format!("export {output} --since ./{}", &output[3..4])).exits(2).says("would overwrite");
    }
    site.run("import b c --store far").ok();
}
