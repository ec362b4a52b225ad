//! A store that has lost its index, and a store's permissions.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::bundle::fixture::snapshot;

#[derive(Clone, Copy, Debug)]
enum Index {
    Deleted,
    Garbled,
}

const LOSSES: [Index; 2] = [Index::Deleted, Index::Garbled];
const WRITES: [&str; 2] = ["download -r more", "import more.tar"];

fn lose(site: &Site, how: Index) {
    let text = site.read("store/index.json");
    std::fs::remove_file(site.path("store/index.json")).unwrap();
    if let Index::Garbled = how {
        site.write("store/index.json", &text[..text.len() / 2]);
    }
}

/// A store of every kind, from two downloads so that its last index is not its first.
fn stocked() -> (Site, [String; 4]) {
    let site = Site::new();
    let items = KINDS.map(|kind| kind.named("app"));
    let sums = items.map(|item| site.publish(item, "first"));
    site.want(&items[..2]).run("download").ok();
    site.want(&items).run("download").ok();
    (site, sums)
}

/// Makes ready what [`WRITES`] bring: another of every kind.
fn prepare_more(site: &Site) {
    let entries = KINDS.map(|kind| {
        site.publish(kind.named("more"), "more");
        site.plain(kind.named("more"))
    });
    site.lists_in("more", &entries).run("download -r more --store other").ok();
    site.run("export --store other -o more.tar").ok();
}

#[test]
fn blobs_without_an_index_are_damage_and_none_is_deleted() {
    let commands =
        ["preflight --store store", "gc", "gc --unlisted --yes", "export -o out.tar", "list", "verify"];
    each(pairs(&LOSSES, &commands), |(how, command)| {
        let (site, _) = stocked();
        let blobs = snapshot(&site.path("store/blobs"));
        lose(&site, how);
        site.run(command).exits(1).says("index.json");
        assert_eq!(snapshot(&site.path("store/blobs")), blobs);
    });
}

#[test]
fn a_repair_brings_back_the_last_index() {
    each(LOSSES, |how| {
        let (site, _) = stocked();
        let before = site.run("list --json").ok().json();
        lose(&site, how);
        site.run("verify --repair");
        assert_eq!(site.run("list --json").ok().json(), before);
        site.run("verify").ok();
        site.both_green("");
    });
}

#[test]
fn a_write_does_not_take_a_store_without_its_index_for_an_empty_one() {
    each(pairs(&LOSSES, &WRITES), |(how, write)| {
        let (site, sums) = stocked();
        prepare_more(&site);
        lose(&site, how);
        let run = site.run(&format!("{write} --json"));
        let warned = || run.json()["warnings"].as_array().is_some_and(|all| !all.is_empty());
        assert!(run.code == Some(1) || run.code == Some(0) && warned(), "{run:?}");

        site.run("gc");
        site.run("verify --repair");
        site.both_green("");
        assert_eq!(KINDS.map(|kind| site.served(kind.named("app"))), sums.map(Some));
    });
}

/// The modes of the index and of every blob, once a store made under one umask is written under another.
fn modes(made: &str, written: &str, write: &str) -> Vec<(PathBuf, u32)> {
    let site = Site::new();
    let first = File.named("app");
    site.publish(first, "first");
    site.want(&[first]).run_after(&format!("umask {made}"), "download").ok();
    prepare_more(&site);
    site.run_after(&format!("umask {written}"), write).ok();
    site.run("preflight -r more --store store").ok();
    let blobs = std::fs::read_dir(site.path("store/blobs/sha256")).unwrap().map(|blob| blob.unwrap().path());
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    blobs.chain([site.path("store/index.json")]).map(|path| (path.clone(), mode(&path))).collect()
}

#[test]
fn a_store_that_all_can_read_stays_so_under_a_strict_umask() {
    each(WRITES, |write| {
        for (path, mode) in modes("022", "077", write) {
            assert_eq!(mode & 0o044, 0o044, "{} is {mode:o}", path.display());
        }
    });
}

#[test]
fn a_private_store_stays_so_under_a_loose_umask() {
    each(WRITES, |write| {
        for (path, mode) in modes("077", "022", write) {
            assert_eq!(mode & 0o077, 0, "{} is {mode:o}", path.display());
        }
    });
}
