//! What a release wrote opens, whole, in every later one.
//!
//! `format-1.tar.gz` holds lists with their lock, the store that they filled, and its bundle, all
//! in format 1. They have every kind of artifact, a trimmed index, a kept digest and a moved tag.
//!
//! `format-2.tar.gz` has the same three in format 2: a rendered chart, a Flux release, a Git ref
//! in two packs, a wheel, and an image whose code overrules its config.
//!
//! `format-3.tar.gz` has a store with a history and a need, and two bundles of format 3 that patch its
//! files. Between them they use both forms, and every search of the plain one.
//!
//! `format-4.tar.gz` has a store of small programs for amd64 and arm64, and two bundles with patches of version 2.
//! Between them they use near matches, both codings of literals, both followed searches, block headers that are left
//! out, a sibling as a base, and no base.
//!
//! `store-2-with-journal.tar.gz` has a store whose state is in files beside its index: two needs, one of them
//! in its second edition, a file that no need names, a rollback, and 98 pushes, the last two in the journal.
//!
//! `store-3.tar.gz` has the visible files of such a store in format 3, with a sealed segment of its history.
//!
//! `lock-3.tar.gz` has lists, their store, and a lock of version 3 with every section. Its sources are a
//! `checksum_url`, an image's alternate, a chart repository and a package repository.
//!
//! `store-3-with-trust.tar.gz` has the visible files of a store that trusts a key. It took December's bundle,
//! with two lineages and an image that cosign signed without a key, and then a user's push. Beside it are
//! November's bundle and December's, both signed, and an unsigned one.
//!
//! `lock-3-with-waivers.tar.gz` has lists, their store, and a lock of version 3 with a waiver's causes, a
//! trusted root, and an examined render with the facts of an operator. A keyless rule holds for its images.
//!
//! `site.rs` describes the files that it opens.
//!
//! Never write any of them again: a new format gets a new file beside them.

mod site;

use serde_json::Value;

use crate::bundle::fixture::{bytes, listed, snapshot};
use crate::support::*;

const LOCK: &str = "requirements/stowage.lock";

fn thawed(archive: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(sandbox.path("")).unwrap();
    sandbox
}

/// Runs `download` with no source to ask.
fn download_offline(sandbox: &Sandbox, flags: &str) -> Run {
    sandbox.run(&format!("download {flags} --mirrors-only --mirror *={DEAD_HOST} --retries 0"))
}

/// The wheel in `format-2.tar.gz` is a word and no zip, so no client could install it.
const BUT_THE_WHEEL: &str = "--ignore tool-1.0-py3-none-any.whl";

/// `--locked` and preflight pass, and leave the lock as it is.
#[track_caller]
fn assert_lock_holds(sandbox: &Sandbox) {
    let lock = sandbox.read(LOCK);
    download_offline(sandbox, "--locked").ok().says("Nothing new");
    sandbox.run(&format!("preflight --store store {BUT_THE_WHEEL}")).ok();
    assert_eq!(sandbox.read(LOCK), lock);
}

/// While `list` has `edited` in place of `source`, preflight fails for a pin that was taken from that source.
#[track_caller]
fn assert_edit_is_noticed(sandbox: &Sandbox, list: &str, source: &str, edited: &str) {
    let original = sandbox.read(list);
    sandbox.write(list, original.replace(source, edited));
    sandbox.run("preflight --store store").exits(1).says("which it no longer lists");
    sandbox.write(list, original);
}

/// Checks the lock, the store and what the bundle gives, and serves those two.
fn whole(sandbox: &Sandbox) -> [Server; 2] {
    sandbox.run("import bundle.tar --store imported").ok();
    assert_lock_holds(sandbox);
    ["store", "imported"].map(|store| {
        for command in ["gc", "verify", &format!("preflight {BUT_THE_WHEEL}")] {
            sandbox.run(&format!("{command} --store {store}")).ok();
        }
        sandbox.serve(&format!("--store {store}"))
    })
}

#[test]
fn a_store_a_lock_and_a_bundle_of_format_1_still_work() {
    let sandbox = thawed(include_bytes!("format-1.tar.gz"));
    let index: Value = serde_json::from_str(&sandbox.read("store/index.json")).unwrap();
    let records = index["manifests"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|entry| entry["annotations"]["io.stowage.artifact"].as_str());
    let moved_from = records
        .map(|record| serde_json::from_str::<Value>(record).unwrap())
        .find(|record| record["superseded"] == true);
    let moved_from = moved_from.unwrap()["slots"][0]["origin"].as_str().unwrap().to_owned();

    for server in whole(&sandbox) {
        assert_ne!(server.pull("app:1", "arm64"), server.pull(&format!("app@{moved_from}"), "arm64"));
        server.pull("kept:1", "arm64");
        let kept = digest(server.body("/v2/kept/manifests/1"));
        for (path, words) in [
            (format!("/v2/kept/referrers/{kept}").as_str(), "application/spdx+json"),
            ("/files/files.example/tool", "tool"),
            ("/charts/index.yaml", "c-1.0.0.tgz"),
            ("/deb/debian/dists/debian/main/binary-arm64/Packages", "Package: tool"),
            ("/rpm/alma/aarch64/repodata/repomd.xml", "primary"),
        ] {
            assert!(String::from_utf8(server.body(path)).unwrap().contains(words), "{path}");
        }
    }
}

#[test]
fn a_store_a_lock_and_a_bundle_of_format_2_still_work() {
    let sandbox = thawed(include_bytes!("format-2.tar.gz"));
    // `--ignore` hides only this: the wheel is found, and has its hash.
    let report = sandbox.run("preflight --store store --json").json();
    for finding in report["missing"].as_array().unwrap() {
        assert!(finding.to_string().contains("it cannot be unpacked"), "{finding}");
    }
    for server in whole(&sandbox) {
        for image in ["web:2", "web:3"] {
            server.pull(image, "arm64");
        }
        assert_eq!(server.get("/v2/cross/manifests/1").status(), 200);
        assert_eq!(server.body("/pypi/files/tool-1.0-py3-none-any.whl"), b"wheel");
        let clone = server.git_clone("http://127.0.0.1:36437/org/app", "refs/heads/main", None).unwrap();
        assert_eq!(clone.files["file"], b"second");
    }
}

#[test]
fn a_lock_of_version_3_still_works() {
    let sandbox = thawed(include_bytes!("lock-3.tar.gz"));
    assert_lock_holds(&sandbox);
    assert_edit_is_noticed(&sandbox, "requirements/app.yml", "/stable", "/other");
    for source in ["sums.example", "alternate.example", "debs.example"] {
        assert_edit_is_noticed(&sandbox, "requirements/more.yml", source, "other.example");
    }
}

#[test]
fn a_lock_with_waivers_facts_and_a_trusted_root_still_works() {
    let sandbox = thawed(include_bytes!("lock-3-with-waivers.tar.gz"));
    assert_lock_holds(&sandbox);
    sandbox.run("preflight --fail-on warning").ok().says("2 waived");
    let preflight_with = |file: &str, old: &str, new: &str| {
        let original = sandbox.read(file);
        let run = sandbox.write(file, original.replace(old, new)).run("preflight --store store");
        sandbox.write(file, original);
        run.exits(1)
    };
    preflight_with("fleet/all.yaml", "bucket.example", "other.example").says("1 missing, 1 waived");
    preflight_with("requirements/operators.yml", "team/operator:1", "team/other:1")
        .says("may create statefulsets");
    preflight_with("trust/root.json", "2020-01-01", "2020-01-02").says("trust/root.json");
    // The rule holds for the chart's image, and for the one that the operator starts.
    preflight_with("requirements/app.yml", "release@", "stranger@")
        .says("not-signed")
        .says("team/operator:1")
        .says("team/agent:1");
}

#[test]
fn an_old_lock_becomes_version_3_when_it_is_first_written_and_keeps_its_pins() {
    let data = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    for archive in [&include_bytes!("format-1.tar.gz")[..], include_bytes!("format-2.tar.gz")] {
        let sandbox = thawed(archive);
        let old = sandbox.read(LOCK);
        // A pin that no list asks for gives the run something to change.
        let stale = format!("\nimages:\n  stale.example/app:1: {{digest: '{}'}}\n", digest("stale"));
        sandbox.write(LOCK, old.replacen("\nimages:\n", &stale, 1));
        download_offline(&sandbox, "").ok();

        let new = sandbox.read(LOCK);
        assert!(!new.contains("#:"), "{new}");
        let mut expected = data(&old);
        expected["version"] = 3.into();
        expected["sources"] = data(&new)["sources"].take();
        assert_eq!(data(&new), expected);
        for comment in old.lines().filter_map(|line| line.strip_prefix("#: ")) {
            let noted = data(comment);
            let of_name =
                &expected["sources"][noted["in"].as_str().unwrap()][noted["name"].as_str().unwrap()];
            let from = noted["arch"].as_str().map_or(&of_name["from"], |arch| &of_name["arch"][arch]);
            assert_eq!(*from, noted["from"]);
        }
        assert_lock_holds(&sandbox);
    }
}

#[test]
fn the_comments_of_a_lock_of_version_2_are_read() {
    let sandbox = thawed(include_bytes!("format-2.tar.gz"));
    assert_edit_is_noticed(&sandbox, "requirements/app.yml", "/stable", "/other");
}

#[test]
fn such_comments_count_too_when_a_merge_has_left_them_in_a_lock_of_version_3() {
    let sandbox = thawed(include_bytes!("format-2.tar.gz"));
    sandbox.write(LOCK, sandbox.read(LOCK).replacen("version: 2\n", "version: 3\n", 1));
    assert_edit_is_noticed(&sandbox, "requirements/app.yml", "/stable", "/other");
}

#[test]
fn a_misspelt_section_of_the_sources_is_refused() {
    let sandbox = thawed(include_bytes!("lock-3.tar.gz"));
    sandbox.write(LOCK, sandbox.read(LOCK).replacen("\n  files:\n", "\n  file:\n", 1));
    sandbox.run("preflight --store store").exits(2).says("`sources` has `file`");
}

#[test]
fn an_old_lock_that_has_lost_its_comments_is_refused_until_the_user_vouches_for_it() {
    let first = &include_bytes!("format-1.tar.gz")[..];
    let second = &include_bytes!("format-2.tar.gz")[..];
    for (archive, version, dropped) in [(first, 1, "#"), (second, 2, "#"), (second, 2, "#:")] {
        let sandbox = thawed(archive);
        let whole = sandbox.read(LOCK);
        let stripped: String =
            whole.split_inclusive('\n').filter(|line| !line.starts_with(dropped)).collect();
        sandbox.write("whole.lock", &whole).write(LOCK, &stripped);
        for command in ["preflight --store store", "gc --unlisted --yes"] {
            sandbox.run(command).exits(2).says("has lost its comments");
        }
        for flags in ["--locked", ""] {
            download_offline(&sandbox, flags).exits(2).says("set `version: 3`");
        }
        assert_eq!(sandbox.read(LOCK), stripped);
        sandbox.run(&format!("diff whole.lock {LOCK} --exit-code")).ok();

        sandbox.write(LOCK, stripped.replacen(&format!("version: {version}\n"), "version: 3\n", 1));
        download_offline(&sandbox, "").ok();
        assert!(sandbox.read(LOCK).contains("\nsources:\n"));
        assert_lock_holds(&sandbox);
    }
}

#[test]
fn the_patches_the_history_and_the_needs_of_format_3_still_work() {
    for bundle in ["quick.tar", "best.tar"] {
        let sandbox = thawed(include_bytes!("format-3.tar.gz"));
        sandbox.run("preflight --imported").ok().says("6 files");
        sandbox.run(&format!("import {bundle}")).ok().says("6 added").says("it had 6");
        sandbox.run("gc --unlisted --imported --yes").ok().says("v1.1.0/go.gz").never_says("v1.2.0");
        sandbox.run("verify").ok();
        sandbox.run("preflight --imported").ok();
        sandbox.run("history --check").ok().says("bundle.tar").says("3 changes");
    }
}

#[test]
fn the_patches_of_version_2_still_work() {
    for bundle in ["quick.tar", "best.tar"] {
        let sandbox = thawed(include_bytes!("format-4.tar.gz"));
        sandbox.run(&format!("import {bundle}")).ok().says("6 added");
        sandbox.run("gc --unlisted --imported --yes").ok().says("v1.0.0/go.tar.gz").never_says("v1.1.0");
        sandbox.run("verify").ok();
        sandbox.run("preflight --imported").ok().says("6 files");
    }
}

/// The last line's digest, as the release that wrote the history printed it.
const NOTED: &str = "sha256:1c09d8c48d8c6059e98138d406e7330791e351543b6fedd1a70a05d0d9f5c59a";

#[test]
fn a_store_whose_state_is_beside_its_index_migrates_with_all_of_it() {
    let archive = include_bytes!("store-2-with-journal.tar.gz");
    for (store, first) in [
        ("store", "remove localhost/site/app:1"),
        ("s3://bucket/site", "gc"),
        ("restored", "import store"),
        ("unpacked", "import store.tar.gz"),
    ] {
        let sandbox = thawed(archive);
        sandbox.write("store.tar.gz", archive);
        for name in snapshot(&sandbox.path("store")).keys() {
            sandbox.bucket().put(&format!("site/{name}"), bytes(&sandbox, &format!("store/{name}")));
        }
        sandbox.run("history --check").ok().says(NOTED);
        let run = |command: &str| sandbox.run(&format!("{command} --store {store}")).ok();
        run(first);
        run("gc");
        run("preflight --imported").says("2 files");
        assert!(listed(&sandbox, store).contains_key("localhost/site/app:98"), "{store}");
        run("import --rollback").says("removed  https://files.example/south-1");
        run("gc --unlisted --imported --yes").says("Dropped 1 artifact").says("north-1");
        assert!(listed(&sandbox, store).contains_key("https://files.example/hotfix"), "{store}");
        run("verify");
        run(&format!("history --check --noted {NOTED}")).says("north-1.tar");
        assert_eq!(sandbox.path("store/.stowage/needs.json").exists(), store != "store");
    }
}

#[test]
fn a_rollback_note_of_version_1_is_the_way_back_of_its_label_even_after_another_import() {
    let sandbox = thawed(include_bytes!("store-3.tar.gz"));
    let site = crate::bundle::fixture::Site::new();
    site.run(&format!("export --listed --label west -o {}", sandbox.path("west.tar").display())).ok();
    let history = sandbox.run("history --json").ok().json();
    let mut labels = history["entries"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|entry| entry["sources"][0]["label"].as_str());
    let label = labels.next_back().unwrap();
    sandbox.run("import west.tar").ok();
    sandbox
        .run(&format!("import --rollback --label {label}"))
        .ok()
        .says("removed  https://files.example/south-1");
    assert!(listed(&sandbox, "store").contains_key("localhost/site/app:98"));
    sandbox.run("preflight --imported").ok().says("2 images");
}

#[test]
fn a_store_of_format_3_still_works() {
    let noted = "sha256:99876c78e4baf9df56738adc1ceea3126d7ad11106c61ef9525c3bdebc2f47bc";
    let sandbox = thawed(include_bytes!("store-3.tar.gz"));
    sandbox.run("history --check").ok().says(noted);
    assert!(listed(&sandbox, "store").contains_key("localhost/site/app:98"));
    sandbox.run("preflight --imported").ok().says("2 files");
    sandbox.run("import --rollback").ok().says("removed  https://files.example/south-1");
    sandbox.run("gc --unlisted --imported --yes").ok().says("Dropped 1 artifact").says("north-1");
    assert_eq!(listed(&sandbox, "store").len(), 2 + 98);
    sandbox.run("verify").ok();
    sandbox.run(&format!("history --check --noted {noted}")).ok().says("north-1.tar");
}

#[test]
fn a_store_with_trusted_keys_lineages_a_signer_and_a_user_still_works() {
    let noted = "sha256:bfb7513b3b0b25ff934489ce507535aac129ca95139dbd3ad0513189606aec53";
    for store in ["store", "s3://bucket/site"] {
        let sandbox = thawed(include_bytes!("store-3-with-trust.tar.gz"));
        for name in snapshot(&sandbox.path("store")).keys() {
            sandbox.bucket().put(&format!("site/{name}"), bytes(&sandbox, &format!("store/{name}")));
        }
        let run = |command: &str| sandbox.run(&format!("{command} --store {store}"));
        run("history --check").ok().says(noted).says("signed by bundle.pub").says("alice pushed");
        run("gc --unlisted --imported --yes").ok();
        run("trust list").ok().says("bundle.pub");
        run("list").ok().says("signed by release@team.example").says("localhost/site/own:1");
        run("verify").ok().says("signatures of 1 artifact");
        run("preflight --imported").ok();
        run("import unsigned.tar").exits(1).says("it is not signed");
        run("import november.tar").exits(1).says("2 names back to older content");
        run("import november.tar --allow-older").ok().says("signed by bundle.pub");
        run("import december.tar").ok().says("2 changed");
        run("trust remove bundle.pub").ok();
        run("import december.tar").exits(1).says("trusts no key");
        run(&format!("history --check --noted {noted}")).ok();
    }
}

#[test]
fn a_rollback_note_that_a_killed_import_left_waiting_counts_only_if_its_index_was_written() {
    for is_written in [true, false] {
        let sandbox = thawed(include_bytes!("store-2-with-journal.tar.gz"));
        let [note, pending] = ["json", "pending.json"].map(|end| format!("store/.stowage/rollback.{end}"));
        std::fs::rename(sandbox.path(&note), sandbox.path(&pending)).unwrap();
        let awaited = digest(if is_written { sandbox.read("store/index.json") } else { "another".into() });
        sandbox.write("store/.stowage/index.pending.json", format!("\"{awaited}\""));
        sandbox.run("import --rollback").exits(if is_written { 0 } else { 1 });
        assert_eq!(listed(&sandbox, "store").contains_key("https://files.example/south-1"), !is_written);
        assert!(!sandbox.path(&pending).exists());
    }
}

#[test]
fn damage_to_a_journal_of_version_1_is_reported() {
    let sandbox = thawed(include_bytes!("store-2-with-journal.tar.gz"));
    let journal = "store/.stowage/pushes.jsonl";
    sandbox.write(journal, sandbox.read(journal).replacen('{', "", 1));
    sandbox.run("gc").exits(1).says("line 1 is damaged");
    sandbox.run("verify --repair").exits(1);
    assert_eq!(listed(&sandbox, "store").len(), 4 + 97);
}

#[test]
fn an_older_index_of_format_1_is_told_from_a_change_that_was_stopped() {
    for was_stopped in [true, false] {
        let sandbox = thawed(include_bytes!("format-3.tar.gz"));
        let history = "store/.stowage/history.jsonl";
        let last = sandbox.read(history).lines().last().unwrap().to_owned();
        let mut next: Value = serde_json::from_str(&last).unwrap();
        next["before"] = next["after"].take();
        next["after"] = digest("a later index").into();
        next["previous"] = digest(&last).into();
        sandbox.write(history, format!("{}{next}\n", sandbox.read(history)));
        if !was_stopped {
            std::fs::remove_file(sandbox.path("store/.stowage/index.last.json")).unwrap();
        }
        for command in ["history --check", "gc", "import quick.tar", "history --check"] {
            let fails = !was_stopped && !command.starts_with("import");
            sandbox.run(command).exits(fails.into());
        }
    }
}

#[test]
fn damaged_needs_of_version_1_are_given_up_by_a_repair() {
    let sandbox = thawed(include_bytes!("format-3.tar.gz"));
    sandbox.write("store/.stowage/needs.json", "{").run("gc").exits(1).says("verify --repair");
    sandbox.run("verify --repair").exits(1).says("the imported needs");
    sandbox.run("import quick.tar").ok();
    sandbox.run("gc --accept-loss").ok();
    sandbox.run("preflight --imported").ok();
}
