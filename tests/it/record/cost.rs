//! A pull costs no more when much has been recorded: it is written down at once, and committed with others.

use super::{LIST, Rehearsal};
use crate::support::Image;

const LOCK: &str = "requirements/stowage.lock";

/// A rehearsal with 320 images in its list, lock and store, so that a batch has 20 pieces of work.
fn long_rehearsal() -> Rehearsal {
    let it = Rehearsal::new();
    let image = Image::multi(&["amd64", "arm64"], "held");
    let mut list = "components:\n  recorded:\n    images:\n".to_owned();
    for number in 100..420 {
        list += &format!("      - {}\n", it.upstream.push(&format!("m{number}:1"), &image));
    }
    it.site.write(LIST, list);
    it.site.run("download").ok();
    it
}

fn push(it: &Rehearsal, name: &str) -> String {
    it.upstream.push(&format!("{name}:1"), &Image::multi(&["amd64", "arm64"], name))
}

#[test]
fn pulls_share_one_commit_and_a_kill_before_it_loses_no_entry_or_pin() {
    let it = long_rehearsal();
    let index = it.site.read("store/index.json");
    let names = ["z", "a", "m200x", "zz", "b"].map(|name| push(&it, name));
    let server = it.record();
    for name in &names {
        server.pull(name, "amd64");
    }
    drop(server);
    assert!(it.site.read("store/index.json") == index, "a pull has rewritten the index");
    assert_eq!(it.entries().len(), 325);
    assert!(it.entries().is_sorted());

    // The lock is the one that is written from nothing.
    let lock = it.site.read(LOCK);
    it.site.run("lock --lock fresh.lock").ok();
    assert_eq!(lock, it.site.read("fresh.lock"));

    let server = it.record();
    for name in &names {
        server.pull(name, "amd64");
    }
    server.stop();
    it.site.run("preflight --store store --arch amd64").ok();
    assert_eq!(it.site.run("history").ok().stdout.matches("record").count(), 1);
}

#[test]
fn edits_between_the_pulls_of_one_batch_are_honoured() {
    let it = long_rehearsal();
    let [first, second, third, by_hand] = ["a", "b", "c", "d"].map(|name| push(&it, name));
    let server = it.record();
    server.pull(&first, "amd64");
    it.site.write(LIST, it.site.read(LIST).replace(&first, &format!("{first}  # ours")));
    server.pull(&second, "amd64");
    it.site.write("requirements/app.yml", format!("components: {{app: {{images: ['{by_hand}']}}}}"));
    server.pull(&by_hand, "amd64");
    server.pull(&third, "amd64");
    // A short name means the image that has just been recorded.
    server.body("/v2/c/manifests/1");
    assert_eq!(it.entries()[..4], ["HOST/a:1  # ours", "HOST/b:1", "HOST/c:1", "HOST/m100:1"]);

    it.site.write(LIST, it.site.read(LIST).replace(&format!("      - {third}\n"), ""));
    server.pull(&third, "amd64");
    assert_eq!(it.entries()[2], "HOST/c:1");
}

#[test]
fn a_file_at_the_root_of_a_host_needs_no_slash() {
    let it = Rehearsal::new();
    it.upstream.put("/", "installer");
    let server = it.record();
    for query in ["", "?v=1"] {
        assert_eq!(server.body(&format!("/files/{}{query}", it.segment())), b"installer");
    }
    assert_eq!(it.entries(), ["http://HOST/", "http://HOST/?v=1"]);
}
