//! Bundles that would move a name back to older content.

use super::fixture::*;
use crate::support::{Image, chart, descriptor, digest};

const REFUSAL: &str = "back to older content";

/// Exports `november`, moves the image, the file and the chart on, and exports `december` without the old ones.
fn two_months() -> Site {
    let site = Site::new();
    site.run("export -o november").ok();
    site.upstream.put("/tool.bin", "newer");
    site.upstream.put("/demo-1.0.0.tgz", chart("demo", "1.0.0", &[("values.yaml", "newer: true")]));
    site.update();
    site.run("remove --superseded").ok();
    site.run("export -o december").ok();
    site
}

/// Has upstream's tag name this build, and exports a new store of it, as a CI job would.
fn export_from_new_store(site: &Site, build: u64, name: &str, flags: &str) {
    site.write("ci/images.txt", site.upstream.push("team/ci:stable", &image(build, 100)));
    site.run(&format!("download -r ci --update --store {name}-store")).ok();
    site.run(&format!("export -o {name} --store {name}-store {flags}")).ok();
}

/// An image for both architectures whose configs say that it was made at the start of this year.
fn created_in(year: u32) -> Image {
    let mut children = Image::multi(&["amd64", "arm64"], &year.to_string()).children;
    for child in &mut children {
        let mut config: serde_json::Value = serde_json::from_slice(&child.blobs[0]).unwrap();
        config["created"] = format!("{year}-01-01T00:00:00.5Z").into();
        child.blobs[0] = config.to_string().into();
        child.json["config"] = descriptor("application/vnd.oci.image.config.v1+json", &child.blobs[0]);
    }
    Image::index(children)
}

/// Rewrites the time in a bundle's need, as a wrong clock would have written it.
fn set_time(site: &Site, bundle: &str, made: u64) {
    let mut files = entries(&bytes(site, bundle));
    let position = |name: &str| files.iter().position(|(other, _)| other == name).unwrap();
    let header = position("stowage-bundle.json");
    let index = position("index.json");
    let old = String::from_utf8(files[index].1.clone()).unwrap();
    let time = regex::Regex::new(r#"made\\":\d+"#).unwrap();
    let new = time.replace(&old, format!(r#"made\":{made}"#)).into_owned();
    assert_ne!(old, new);
    let header_text = String::from_utf8(files[header].1.clone()).unwrap();
    files[header].1 = header_text.replace(&digest(&old), &digest(&new)).into();
    files[index].1 = new.into();
    site.write(bundle, pack(&files));
}

#[test]
fn an_older_bundle_is_refused_whether_or_not_the_store_saw_it() {
    let site = two_months();
    let names = [REFUSAL, "3 names", "team/app:v1", "tool.bin", "demo:1.0.0", "--allow-older"];
    site.run("import december --store far").ok();
    site.refuses("november", &names);
    site.run("import december november --store at-once").exits(1).says(REFUSAL);
    for command in ["import november", "import december", "gc --unlisted --yes"] {
        site.run(&format!("{command} --store pruned")).ok();
    }
    site.run("import november --store pruned").exits(1).says(REFUSAL);
}

#[test]
fn allow_older_goes_back_and_the_newer_bundle_stays_newer() {
    let site = two_months();
    site.run("import december --store far").ok();
    let report = site.run("import november --allow-older --json --store far").ok().json();
    assert_eq!(report["older"].as_array().unwrap().len(), 3);
    assert_eq!(listed(&site, "far")[&site.name("team/app:v1")]["digest"], site.app.digest());
    site.run("import november --store far").ok().says("no name changed");
    site.run("import december --store far").ok().says("3 changed");
    site.refuses("november", &[REFUSAL]);
}

#[test]
fn what_moves_nothing_back_needs_no_flag() {
    let site = two_months();
    for sources in
        ["november", "december", "december", "--rollback", "november", "december", "november december"]
    {
        site.run(&format!("import {sources} --store far")).ok().never_says("earlier build");
    }
    site.run("export -o again").ok();
    assert!(bytes(&site, "again") == bytes(&site, "december"));
}

#[test]
fn a_deliberate_downgrade_is_newer() {
    let site = two_months();
    site.run("import november december --store far").ok();
    site.upstream.push("team/app:v1", &site.app);
    site.run("download --update").ok();
    site.run("export -o january").ok();
    site.run("import january --store far").ok().says("1 changed").never_says("earlier build");
    site.refuses("december", &[REFUSAL, "1 name", "team/app:v1"]);
    site.run("import january --store skipped").ok();
    site.run("import december --store skipped").exits(1).says(REFUSAL);
}

#[test]
fn the_order_outlives_the_removal_of_a_name() {
    let site = Site::new();
    site.run("export -o november").ok();
    site.run("remove */team/app").ok();
    site.update();
    site.run("export -o december").ok();
    site.run("import december --store far").ok();
    site.refuses("november", &[REFUSAL]);
    site.run("remove */team/app").ok();
    site.upstream.push("team/app:v1", &site.app);
    for command in ["gc", "download --update", "export -o january", "import january --store far"] {
        site.run(command).ok();
    }
    site.refuses("december", &[REFUSAL]);
}

#[test]
fn each_architecture_has_its_own_order() {
    let site = Site::new();
    site.run("export -o old-arm --arch arm64").ok();
    site.run("export -o old-amd --arch amd64").ok();
    site.update();
    site.run("export -o new-arm --arch arm64").ok();
    site.run("import new-arm --store far").ok();
    site.run("import old-amd --store far").ok();
    site.refuses("old-arm", &[REFUSAL]);
}

#[test]
fn the_far_side_remembers_what_bundles_of_new_stores_do_not_say() {
    let site = Site::new();
    export_from_new_store(&site, 5, "first", "");
    export_from_new_store(&site, 6, "second", "");
    for command in ["import first", "import second", "remove --superseded", "gc --drop-rollback"] {
        site.run(&format!("{command} --store far")).ok();
    }
    site.refuses("first", &[REFUSAL]);
    site.refuses("first-store", &[REFUSAL]);
    site.run("import first --allow-older --store far").ok();
    site.run("import second --store far").ok();
}

#[test]
fn the_times_in_their_configs_order_images_that_nothing_else_does() {
    let site = Site::new();
    let export = |year: u32, store: &str, bundle: &str| {
        site.write("ci/images.txt", site.upstream.push("team/ci:stable", &created_in(year)));
        site.run(&format!("download -r ci --update --store {store}")).ok();
        site.run(&format!("export -o {bundle} --store {store}")).ok();
    };
    export(2024, "first-store", "first");
    export(2025, "second-store", "second");
    site.run("import second first --store at-once").exits(1).says(REFUSAL);
    site.run("import second --store far").ok();
    site.refuses("first", &[REFUSAL, "team/ci:stable"]);
    site.run("import first second --store in-order").ok();

    // An exporter that has seen both builds knows better, and a reproducible build states no real time.
    export(2024, "second-store", "downgrade");
    site.run("import downgrade --store far").ok().says("1 changed");
    export(1980, "third-store", "reproducible");
    site.run("import reproducible --store far").ok().says("1 changed");
}

#[test]
fn the_time_of_a_need_orders_the_bundles_of_new_stores() {
    let site = Site::new();
    for (month, (build, name)) in [(5, "first"), (6, "second"), (5, "downgrade")].into_iter().enumerate() {
        export_from_new_store(&site, build, name, "--listed -r ci");
        set_time(&site, name, month as u64);
    }
    site.run("import second --store far").ok();
    site.refuses("first", &[REFUSAL]);
    for source in ["first", "second", "downgrade", "first"] {
        site.run(&format!("import {source} --store in-order")).ok();
    }
    site.run("import second --store in-order").exits(1).says(REFUSAL);
}

#[test]
fn a_wrong_clock_does_not_overrule_the_order_of_the_contents() {
    let site = Site::new();
    site.run("export --listed -o november").ok();
    site.update();
    site.run("export --listed -o december").ok();
    set_time(&site, "december", 0);
    site.run("import december --store far").ok();
    site.refuses("november", &[REFUSAL]);
    site.run("import november --store in-order").ok();
    site.run("import december --store in-order").ok().says("1 changed");
}
