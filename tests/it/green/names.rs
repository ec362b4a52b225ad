//! A name answers with what the lists last meant by it.

use super::*;

/// Downloads, and holds what `get` finds against `sum`: here, on a far side that follows, and on a new one.
#[track_caller]
fn assert_means(site: &Site, flags: &str, sum: &str, get: impl Fn(&Server) -> Option<String>) {
    site.run(&format!("download {flags}")).ok();
    let _ = std::fs::remove_dir_all(site.path("new"));
    site.carry_to("far");
    site.carry_to("new");
    for store in ["store", "far", "new"] {
        assert_eq!(get(&site.serve(&format!("--store {store}"))).as_deref(), Some(sum), "in {store}");
        site.run(&format!("preflight --store {store}")).ok();
    }
    site.both_green("");
    site.assert_settled(flags);
}

#[test]
fn a_name_follows_an_update_there_and_back() {
    each(KINDS, |kind| {
        let item = kind.named("app");
        let (site, _) = Site::holding([item]);
        for content in ["first", "second", "first"] {
            let sum = site.publish(item, content);
            site.run("lock --update").ok();
            assert_means(&site, "", &sum, |server| site.get(server, item));
        }
    });
}

#[test]
fn a_path_follows_its_url_to_another_scheme() {
    let site = Site::new();
    let mirror = |scheme| format!("--mirror {scheme}://files.example={}/{scheme}", site.upstream.url(""));
    let flags = format!("--mirrors-only {} {}", mirror("http"), mirror("https"));
    for scheme in ["http", "https", "http"] {
        site.upstream.put(&format!("/{scheme}/tool"), scheme);
        site.list("files", &[&format!("{scheme}://files.example/tool")]);
        assert_means(&site, &flags, &digest(scheme), |server| {
            fetch(server, "/files/files.example/tool").map(digest)
        });
    }
}

#[test]
fn a_path_without_its_token_answers_with_the_newest() {
    let site = Site::new();
    let item = File.named("agent");
    for token in ["spring", "summer", "autumn"] {
        let sum = site.publish(item, token);
        site.list("files", &[&format!("'{}?token={token}'", site.address(item))]);
        assert_means(&site, "", &sum, |server| site.get(server, item));
    }
}

fn also_named(site: &Site, item: Item, other: Item) -> Entry {
    site.entry(item, json!({"alternates": [site.address(other)]}))
}

#[test]
fn an_alternates_name_follows_the_version_up_and_down() {
    each([Container, File], |kind| {
        let site = Site::new();
        let stable = kind.named("app").in_source("copy").at("stable");
        for version in ["1.0.0", "2.0.0", "1.0.0"] {
            let item = kind.named("app").at(version);
            let sum = site.publish(item, "own");
            site.lists(&[also_named(&site, item, stable)]);
            assert_means(&site, "", &sum, |server| site.get(server, stable));
        }
    });
}

#[test]
fn an_old_name_that_is_now_only_an_alternate_answers_with_the_new_content() {
    each([Container, File], |kind| {
        let site = Site::new();
        let stable = kind.named("app").at("stable");
        let item = kind.named("app");
        let old = site.publish(stable, "old");
        let new = site.publish(item, "new");
        assert_means(site.want(&[stable]), "", &old, |server| site.get(server, stable));
        site.lists(&[also_named(&site, item, stable)]);
        assert_means(&site, "", &new, |server| site.get(server, stable));
    });
}

#[test]
fn an_entrys_own_name_beats_another_entrys_alternate() {
    // The other entry sorts before or after it, and comes with it or a download later.
    each(pairs(&pairs(&[Container, File], &["aaa", "zzz"]), &[false, true]), |((kind, name), later)| {
        let site = Site::new();
        let own = kind.named("own");
        let other = kind.named(name);
        let sum = site.publish(own, "own");
        let others = site.publish(other, "other");
        if later {
            site.want(&[own]).run("download").ok();
        }
        site.lists(&[site.plain(own), also_named(&site, other, own)]);
        assert_means(&site, "", &sum, |server| site.get(server, own));
        assert_eq!(site.served(other), Some(others));
    });
}

#[test]
fn a_former_alternate_does_not_stand_for_an_entry_of_that_name() {
    each([Container, File], |kind| {
        let site = Site::new();
        let own = kind.named("own");
        let other = kind.named("other");
        let sum = site.publish(own, "own");
        let _ = site.publish(other, "other");
        site.lists(&[also_named(&site, other, own)]).run("download").ok();
        assert_all(&site.want(&[own]).red("--store store"), "/reason", "not-stored");
        assert_means(&site, "", &sum, |server| site.get(server, own));
    });
}
