//! An entry that names another source is resolved again.

use super::*;

/// The list has just been edited, so that `item` now means `sum`.
fn assert_resolved_again(site: &Site, item: Item, sum: String) {
    let lock = site.read(LOCK);
    let missing = site.red("--store store");
    assert_all(&missing, "/reason", "unresolved");
    assert_all(&missing, "/kind", item.kind.word());
    site.run("download --locked").exits(1);
    assert_eq!(site.read(LOCK), lock);

    site.run("download").ok();
    assert_eq!(site.served(item), Some(sum));
    site.both_green("");
    site.assert_settled("--locked");
}

/// An entry for `app` that only `source` can satisfy, and the digest that it leads to.
fn sourced(site: &Site, kind: Kind, source: &'static str) -> (Entry, String) {
    let item = kind.named("app");
    let there = kind.named("app").in_source(source);
    match kind {
        Container => {
            (site.entry(item, json!({"alternates": [site.address(there)]})), site.publish(there, source))
        }
        File => {
            let sum = site.publish(item, source);
            let url = site.upstream.put(&format!("/{source}/app.sha256"), hex(&sum).to_owned());
            (site.entry(item, json!({"checksum_url": url})), sum)
        }
        _ => (site.plain(there), site.publish(there, source)),
    }
}

#[test]
fn an_entry_whose_source_is_edited_is_resolved_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (before, old) = sourced(&site, kind, "east");
        site.lists(&[before]).run("download").ok();
        assert_eq!(site.served(kind.named("app")), Some(old));
        site.both_green("");

        let (after, new) = sourced(&site, kind, "west");
        assert_resolved_again(site.lists(&[after]), kind.named("app"), new);
    });
}

#[test]
fn a_checksum_url_that_is_added_is_read() {
    let (site, _) = Site::holding([File.named("app")]);
    let (entry, sum) = sourced(&site, File, "sums");
    assert_resolved_again(site.lists(&[entry]), File.named("app"), sum);
}

#[test]
fn the_next_releases_repository_brings_its_version() {
    each([Chart, Deb], |kind| {
        let site = Site::new();
        let old = kind.named("app").in_source("v1");
        let new = old.in_source("v2").at("2.0.0");
        site.publish(old, "old");
        let sum = site.publish(new, "new");
        site.lists(&[site.newest(old)]).run("download").ok();
        assert_resolved_again(site.lists(&[site.newest(new)]), new, sum);
    });
}

#[test]
fn a_further_package_repository_moves_no_pin() {
    let site = Site::new();
    let app = Deb.named("app");
    let tool = Deb.named("tool").in_source("extra");
    let sum = site.publish(app, "old");
    site.lists(&[site.newest(app)]).run("download").ok();
    let newer = [app.at("2.0.0"), app.at("3.0.0").in_source("extra")];
    for item in [newer[0], newer[1], tool] {
        site.publish(item, "new");
    }
    site.lists(&[site.newest(app), site.newest(tool)]).run("download").ok();
    assert_eq!([app, newer[0], newer[1]].map(|item| site.served(item)), [Some(sum), None, None]);
    site.both_green("");
}

/// What a tool may do to a YAML file without changing its data.
#[derive(Clone, Copy, Debug)]
enum Rewrite {
    StripComments,
    IndentTwiceWithCrlf,
    FlowStyle,
    ReverseKeys,
}

impl Rewrite {
    const ALL: [Self; 4] =
        [Self::StripComments, Self::IndentTwiceWithCrlf, Self::FlowStyle, Self::ReverseKeys];

    fn apply(self, lock: &str) -> String {
        let data: Value = serde_saphyr::from_str(lock).unwrap();
        let lines = lock.lines().filter(|line| !line.starts_with('#'));
        let indent = |line: &str| " ".repeat(line.len() - line.trim_start().len());
        let rewritten = match self {
            Self::StripComments => lines.map(|line| format!("{line}\n")).collect(),
            Self::IndentTwiceWithCrlf => {
                format!(
                    "---\r\n{}",
                    String::from_iter(lines.map(|line| format!("{}{line}\r\n", indent(line))))
                )
            }
            Self::FlowStyle => data.to_string(),
            Self::ReverseKeys => with_keys_reversed(&data, 0),
        };
        assert_ne!(rewritten, lock);
        assert_eq!(serde_saphyr::from_str::<Value>(&rewritten).unwrap(), data);
        rewritten
    }
}

fn with_keys_reversed(data: &Value, depth: usize) -> String {
    let Some(map) = data.as_object().filter(|map| !map.is_empty()) else { return format!(" {data}") };
    let indent = "  ".repeat(depth);
    let entry = |(key, value)| format!("\n{indent}'{key}':{}", with_keys_reversed(value, depth + 1));
    map.iter().rev().map(entry).collect()
}

#[test]
fn a_lock_that_a_formatter_has_rewritten_still_notices_an_edited_source() {
    each(pairs(&KINDS, &Rewrite::ALL), |(kind, rewrite)| {
        let site = Site::new();
        site.lists(&[sourced(&site, kind, "east").0]).run("download").ok();
        site.write(LOCK, rewrite.apply(&site.read(LOCK)));
        site.assert_settled("--locked");
        site.assert_settled("");
        site.both_green("");

        let (after, new) = sourced(&site, kind, "west");
        assert_resolved_again(site.lists(&[after]), kind.named("app"), new);
    });
}

#[test]
fn a_lock_of_the_first_release_still_holds_and_gains_its_sources() {
    each(KINDS, |kind| {
        let site = Site::new();
        site.lists(&[sourced(&site, kind, "east").0]).run("download").ok();
        let lock = site.read(LOCK);
        let (pins, _) = lock.split_once("\nsources:").unwrap();
        site.write(LOCK, pins.replace("\nversion: 3\n", "\nversion: 1\n"));
        site.assert_settled("--locked");
        site.both_green("");

        site.run("download").ok();
        assert_eq!(site.read(LOCK), lock);
    });
}

#[test]
fn a_repository_that_is_pointed_back_fails_while_the_newer_build_is_served() {
    let site = Site::new();
    let old = Deb.named("app").in_source("v1");
    let new = old.in_source("v2").at("2.0.0");
    let sum = site.publish(old, "old");
    site.publish(new, "new");
    for item in [new, old] {
        site.lists(&[site.newest(item)]).run("download").ok();
    }
    assert_all(&site.red("--store store"), "/reason", "newer-in-store");

    site.run("gc --unlisted --yes").ok();
    assert_eq!([old, new].map(|item| site.served(item)), [Some(sum), None]);
    site.both_green("");
}

#[test]
fn a_version_that_only_the_former_repository_had_is_missing() {
    let site = Site::new();
    let old = Deb.named("app").in_source("v1");
    let new = old.in_source("v2").at("2.0.0");
    for item in [old, new] {
        site.publish(item, "build");
        site.lists(&[site.newest(item)]).run("download").ok();
    }
    site.want(&[old.at("2.0.0")]).run("download").exits(1);
    assert_all(&site.red("--store store"), "/reason", "not-stored");
}
