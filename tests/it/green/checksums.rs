//! A checksum that stayed behind, and bytes that are not what their name says.

use super::*;

/// Downloads 1.0.0 under its checksum, and then lists 2.0.0 under the same one.
fn bumped(site: &Site, kind: Kind, remove: bool) -> Item {
    let old = kind.named("app");
    let new = kind.named("app").at("2.0.0");
    let sum = site.publish(old, "old");
    site.publish(new, "new");
    let pin = if kind == Container { json!({"digest": sum}) } else { json!({"sha256": hex(&sum)}) };
    let first = site.lists(&[site.entry(old, pin.clone())]).run("download --json").ok().json();
    assert_eq!(first["warnings"], json!([]));
    assert_eq!(site.served(old), Some(sum));
    if remove {
        site.run("remove *").ok();
    }
    site.lists(&[site.entry(new, pin)]);
    new
}

fn assert_refused(site: &Site, item: Item) {
    let failures = site.run("download --json").exits(1).json()["failures"].take();
    assert_eq!(site.served(item), None);
    for missing in site.both_red("") {
        assert_all(&missing, "/kind", item.kind.word());
    }
    let hints = column(&failures, "/error/hint");
    let helps = |hint: &String| {
        (hint.contains("checksum") || hint.contains("sha256")) && !hint.contains("allow_mismatch")
    };
    assert!(!hints.is_empty() && hints.iter().all(helps), "{failures:#}");
}

#[test]
fn a_checksum_that_was_not_raised_with_the_version_is_refused() {
    each(pairs(&[File, Chart, ChartByUrl, DebByUrl], &[false, true]), |(kind, remove)| {
        let site = Site::new();
        assert_refused(&site, bumped(&site, kind, remove));
    });
}

#[test]
fn a_charts_old_checksum_is_refused_also_where_the_index_states_none() {
    each([false, true], |remove| {
        let site = Site::new();
        site.upstream.spoil("index.yaml", |_, reply| {
            Reply::new(200, String::from_utf8_lossy(&reply.body).replace("\"digest\"", "\"description\""))
        });
        assert_refused(&site, bumped(&site, Chart, remove));
    });
}

#[test]
fn an_old_digest_under_a_new_tag_is_a_warning() {
    each([false, true], |remove| {
        let site = Site::new();
        bumped(&site, Container, remove);
        let report = site.run("download --json").ok().json();
        assert!(!report["warnings"].as_array().unwrap().is_empty(), "{report:#}");
    });
}

#[test]
fn a_checksum_that_is_raised_with_the_version_brings_the_new_bytes() {
    each([Container, File, Chart, ChartByUrl, DebByUrl], |kind| {
        let site = Site::new();
        let new = bumped(&site, kind, false);
        let sum = site.publish(new, "new");
        let pin = if kind == Container { json!({"digest": sum}) } else { json!({"sha256": hex(&sum)}) };
        let report = site.lists(&[site.entry(new, pin)]).run("download --json").ok().json();
        assert_eq!((&report["warnings"], site.served(new)), (&json!([]), Some(sum)));
        site.both_green("");
    });
}

/// The name and version inside something that is offered as `app` 1.0.0.
const IMPOSTORS: [(&str, &str); 2] = [("other", "1.0.0"), ("app", "0.9.0")];

fn assert_nothing_is_taken(site: &Site) {
    let report = site.run("download --json").exits(1).json();
    assert!(!report["failures"].as_array().unwrap().is_empty(), "{report:#}");
    assert_eq!(site.run("list --format names").stdout.trim(), "");
}

#[test]
fn a_chart_or_package_that_is_not_the_one_asked_for_is_refused() {
    each(pairs(&[Chart, ChartInRegistry, Deb], &IMPOSTORS), |(kind, (name, version))| {
        let site = Site::new();
        let item = kind.named("app");
        site.publish_as(item, kind.named(name).at(version), "inside");
        assert_nothing_is_taken(site.want(&[item]));

        let sum = site.publish(item, "inside");
        site.run("download --update").ok();
        assert_eq!(site.served(item), Some(sum));
    });
}

#[test]
fn an_alternate_that_has_another_chart_is_refused() {
    each(pairs(&[Chart, ChartInRegistry], &IMPOSTORS), |(kind, (name, version))| {
        let site = Site::new();
        let item = kind.named("app");
        let copy = ChartByUrl.named("app").in_source("copy");
        site.publish_as(copy, ChartByUrl.named(name).at(version), "inside");
        assert_nothing_is_taken(site.lists(&[site.entry(item, json!({"alternates": [site.address(copy)]}))]));

        let sum = site.publish(copy, "inside");
        site.run("download --update").ok();
        assert_eq!(site.served(item), Some(sum));
    });
}
