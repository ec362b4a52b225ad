//! Several list folders share a store, each with its own lock; and `gc --unlisted` keeps green.

use super::*;

/// The folders `a` and `b`, each downloaded by itself, and the item that `b` lists.
fn two_folders(kind: Kind) -> (Site, Item) {
    let site = Site::new();
    let items = [kind.named("left"), kind.named("right")];
    for (folder, item) in ["a", "b"].into_iter().zip(items) {
        site.publish(item, "first");
        site.lists_in(folder, &[site.plain(item)]).run(&format!("download -r {folder}")).ok();
    }
    (site, items[1])
}

#[test]
fn preflight_reads_the_lock_beside_each_list() {
    each(pairs(&KINDS, &["-r b", "-r a -r b", "-r b/app.yml"]), |(kind, lists)| {
        let (site, item) = two_folders(kind);
        site.both_green(lists);
        site.publish(item, "second");
        site.run("lock -r b --update").ok();
        for missing in site.both_red(lists) {
            assert_all(&missing, "/kind", kind.word());
            assert!(column(&missing, "/ref").iter().all(|name| name.contains("right")), "{missing:#}");
        }
    });
}

#[test]
fn an_update_of_two_folders_moves_the_pins_of_both() {
    each(KINDS, |kind| {
        let (site, item) = two_folders(kind);
        let sum = site.publish(item, "second");
        site.run("download -r a -r b --update").ok();
        assert!(site.read("b/stowage.lock").contains(hex(&sum)), "{}", site.read("b/stowage.lock"));
        assert_eq!(site.served(item), Some(sum));
        for lists in ["-r a", "-r b", "-r a -r b"] {
            site.both_green(lists);
            site.run(&format!("download --locked {lists}")).ok();
        }
    });
}

#[test]
fn gc_keeps_what_the_second_folders_lock_chose() {
    each(KINDS, |kind| {
        let site = Site::new();
        let old = kind.named("app");
        let spare = kind.named("spare");
        let new = old.at("2.0.0");
        let sum = site.publish(old, "old");
        site.lists_in("b", &[site.newest(old)]).run("download -r b").ok();
        let newer = site.publish(new, "new");
        site.publish(spare, "spare");
        site.lists_in("a", &[site.plain(new), site.plain(spare)]).run("download -r a").ok();
        site.lists_in("a", &[site.plain(new)]).both_green("-r b");

        site.run("gc --unlisted --yes -r a -r b").ok().says("which a lock pins");
        assert!(site.served(spare).is_some());
        site.run("lock -r a").ok();
        site.run("gc --unlisted --yes -r a -r b").ok();
        assert_eq!([old, new, spare].map(|item| site.served(item)), [Some(sum), Some(newer), None]);
        for lists in ["-r a", "-r b", "-r a -r b"] {
            site.both_green(lists);
        }
    });
}

#[test]
fn gc_keeps_what_the_manifests_of_a_renamed_component_use() {
    each([false, true], |by_url| {
        let site = Site::new();
        let item = Container.named("shop");
        let sum = site.publish(item, "shop");
        let pod = json!({"apiVersion": "v1", "kind": "Pod",
                         "spec": {"containers": [{"name": "shop", "image": site.address(item)}]}});
        site.write("deploy/pod.yaml", pod.to_string());
        let url = site.upstream.put("/pod.yaml", pod.to_string());
        let manifests = if by_url { &url } else { "../deploy" };
        let named = |name: &str| {
            site.write(
                "requirements/app.yml",
                json!({"components": {name: {"manifests": [manifests]}}}).to_string(),
            )
        };
        named("before").run("download").ok();
        named("after");
        site.both_green("");

        site.run("gc --unlisted --yes").ok();
        assert_eq!(site.served(item), Some(sum));
        site.both_green("");
    });
}

/// The folders `a` and `b` list one item, and their locks pin two builds of it. The store has `b`'s.
fn at_odds(kind: Kind) -> (Site, Item) {
    let site = Site::new();
    let item = kind.named("app");
    for folder in ["a", "b"] {
        site.publish(item, folder);
        site.lists_in(folder, &[site.plain(item)]).run(&format!("download -r {folder} --update")).ok();
    }
    (site, item)
}

#[test]
fn locks_that_are_at_odds_fail_in_either_order_until_an_update() {
    each(pairs(&KINDS, &["-r a -r b", "-r b -r a"]), |(kind, lists)| {
        let (site, _) = at_odds(kind);
        assert_all(&site.red(&format!("--store store {lists}")), "/kind", kind.word());
        site.run(&format!("download --update {lists}")).ok();
        site.both_green(lists);
    });
}

#[test]
fn an_update_of_one_name_leaves_another_folders_other_pins() {
    each(KINDS, |kind| {
        let (site, item) = at_odds(kind);
        let other = File.named("other");
        site.publish(other, "other");
        site.lists_in("a", &[site.plain(item), site.plain(other)]).run("lock -r a").ok();
        let before = site.read("b/stowage.lock");
        site.run("lock -r a -r b --update *other*");
        assert_eq!(site.read("b/stowage.lock"), before);
    });
}
