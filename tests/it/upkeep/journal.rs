//! The journal of pushes counts only for the index that it extends, and its damage is never passed over.

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};

use crate::bundle::fixture::*;
use crate::support::{Image, push, send};

const JOURNAL: &str = "store/stowage-pushes.jsonl";

/// A large store whose server was killed with at least three pushes in its journal. Gives the last one's tag.
fn killed_in_a_burst(image: &Image) -> (Site, usize) {
    let site = Site::new();
    let server = site.serve("--allow-push");
    let signal = |signal| kill_process(Pid::from_child(&server.child), signal).unwrap();
    let lines = || std::fs::read_to_string(site.path(JOURNAL)).map_or(0, |text| text.lines().count());
    assert_eq!(push(&server, "site/app", "0", image).status(), 201);
    for tag in 1..1000 {
        let put = send(&server, Method::PUT, &format!("/v2/site/app/manifests/{tag}"), &image.raw());
        assert_eq!(put.status(), 201);
        // The server is stopped before the look, since it would soon fold the journal in.
        signal(Signal::STOP);
        let is_unfolded = || !site.names().contains_key(&format!("localhost/site/app:{tag}"));
        if lines() >= 3 && is_unfolded() {
            drop(server);
            return (site, tag);
        }
        signal(Signal::CONT);
    }
    panic!("no push was journalled");
}

#[test]
fn a_journal_that_a_refreshed_copy_still_has_brings_nothing_back() {
    let (site, tag) = killed_in_a_burst(&Image::single("arm64", "bad"));
    let name = format!("localhost/site/app:{tag}");
    copy_visible(&site, "store", "replica");
    assert!(site.held("replica").contains(&name));

    site.run(&format!("remove {name}")).ok();
    copy_visible(&site, "store", "replica");
    assert!(site.path("replica/stowage-pushes.jsonl").exists());
    for command in ["verify", "history --check", "gc", "history --check"] {
        site.run(&format!("{command} --store replica")).ok();
        assert_eq!(site.held("replica"), site.held("store"));
    }
}

#[test]
fn a_line_that_is_damaged_or_missing_is_reported_and_a_repair_keeps_the_others() {
    let (site, _) = killed_in_a_burst(&Image::single("arm64", "own"));
    let held = site.held("store").len();
    let text = site.read(JOURNAL);
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    for (number, damaged) in [
        text.replacen("site/app", "site/abb", 1),
        [&lines[..1], &lines[2..]].concat().concat(),
        format!("{} ", text.trim_end()),
        lines[..lines.len() - 1].concat(),
    ]
    .into_iter()
    .enumerate()
    {
        let store = format!("copy{number}");
        copy_visible(&site, "store", &store);
        site.write(&format!("{store}/stowage-pushes.jsonl"), damaged);
        let run = |command: &str| site.run(&format!("{command} --store {store}"));
        for command in ["list", "gc", "history --check", "download", "export -o out.tar", "verify"] {
            run(command).exits(1).says("is damaged");
        }
        site.run(&format!("import {store} --store far")).exits(1).says("is damaged");
        run("verify --repair").exits(1).says("the journal of pushes");
        assert_eq!(site.held(&store).len(), held - 1);
        run("gc").exits(1).says("--accept-loss");
    }
    // A push that a crash has cut into was never confirmed.
    site.write(JOURNAL, format!("{text}{}", &lines[0][..100]));
    site.run("gc").ok();
    assert_eq!(site.held("store").len(), held);
}

#[test]
fn a_journal_that_is_zeroed_or_gone_is_reported() {
    let (site, _) = killed_in_a_burst(&Image::single("arm64", "own"));
    site.write(JOURNAL, vec![0; site.read(JOURNAL).len()]).run("gc").exits(1).says("damaged or gone");
    std::fs::remove_file(site.path(JOURNAL)).unwrap();
    for command in ["gc", "verify", "history --check", "verify --repair"] {
        site.run(command).exits(1).says("damaged or gone");
    }
    site.run("gc --accept-loss").ok();
    site.run("verify").ok();
}

#[test]
fn a_journal_of_another_index_is_neither_applied_nor_passed_over() {
    let (site, _) = killed_in_a_burst(&Image::single("arm64", "pushed"));
    site.seed_far().write("far/stowage-pushes.jsonl", site.read(JOURNAL));
    for command in ["list", "history --check", "verify --repair"] {
        site.run(&format!("{command} --store far")).exits(1).says("another index");
    }
    assert_eq!(site.held("far"), ["own:v1"]);
}
