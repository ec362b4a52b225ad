//! `stowage history`, and where else it shows.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

fn history(site: &Site) -> Value {
    site.run("history --store far --json").ok().json()
}

fn column(all: &Value, key: &str) -> Value {
    all.as_array().unwrap().iter().map(|one| one[key].clone()).collect()
}

#[test]
fn each_change_is_told_with_its_bundle_and_signer() {
    let site = Site::new();
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    let first = site.run("export -o 1.tar --sign ours.key --json").ok().json()["digest"].clone();
    site.update();
    let second = site.run("export -o 2.tar --since 1.tar --json").ok().json()["digest"].clone();
    let app = site.name("team/app:v1");
    site.seed_far();
    for command in [
        "import 1.tar --verify-key ours.pub",
        "import 1.tar",
        "import 2.tar",
        "import --rollback",
        "import 2.tar",
        "remove --superseded",
    ] {
        site.run(&format!("{command} --store far")).ok();
    }
    let entries = &history(&site)["entries"];
    assert_eq!(
        column(entries, "command"),
        json!(["download", "import", "import", "import --rollback", "import", "remove"])
    );
    let source = &entries[1]["sources"][0];
    assert_eq!(
        (&source["bundle"], &source["digest"], &source["signer"]["key"]),
        (&json!("1.tar"), &first, &json!("ours.pub"))
    );
    let der = rcgen::PublicKeyData::subject_public_key_info(
        &rcgen::KeyPair::from_pem(&site.read("ours.key")).unwrap(),
    );
    assert_eq!(source["signer"]["fingerprint"], digest(der));
    assert_eq!(
        (entries[1]["added"].as_array().unwrap().len(), &entries[2]["sources"][0]["signer"]),
        (4, &Value::Null)
    );
    assert_eq!(
        [column(&entries[2]["changed"], "name"), column(&entries[5]["removed"], "name")],
        [json!([app]), json!([app])]
    );
    site.run("history --check --store far").ok().says("signed by ours.pub").says("6 changes, with no gap");

    let listed = listed(&site, "far");
    let brought = [site.name("own:v1"), site.pinned_name(), app.clone()]
        .map(|name| listed[&name]["imported"]["digest"].clone());
    assert_eq!(brought, [Value::Null, first, second.clone()]);
    let second = second.as_str().unwrap();
    site.run(&format!("list --store far --format cyclonedx {app}")).ok().says(second);
    assert!(
        site.serve("--store far").get(&format!("/?kind=image&name={app}")).text().unwrap().contains(second)
    );
}

#[test]
fn several_sources_of_one_import_each_get_their_own_and_hidden_content_is_told() {
    let site = Site::new();
    site.run("export -o 1.tar").ok();
    site.update();
    site.run("export -o 2.tar --since 1.tar").ok();
    site.run("import 1.tar 2.tar --store far").ok();
    let listed = listed(&site, "far");
    assert_eq!(
        [site.pinned_name(), site.name("team/app:v1")]
            .map(|name| listed[&name]["imported"]["bundle"].clone()),
        ["1.tar", "2.tar"]
    );
    assert!(
        column(&history(&site)["entries"][0]["added"], "superseded")
            .as_array()
            .unwrap()
            .contains(&true.into())
    );
}

#[test]
fn a_change_that_left_no_line_and_a_line_that_was_altered_are_gaps() {
    let site = Site::new();
    site.run("export -o 1.tar").ok();
    site.seed_far().run("import 1.tar --store far").ok();
    site.run("remove *tool.bin --store far").ok();
    let original = site.read("far/index.json");
    let index: Value = serde_json::from_str(&original).unwrap();
    let segment = &index["annotations"]["io.stowage.history"];
    let text = segment.as_str().unwrap();
    // The first line is the segment's header.
    let without = |line: usize| {
        let lines = text.split_inclusive('\n').enumerate();
        String::from_iter(lines.filter(|(at, _)| *at != line).map(|(_, text)| text))
    };
    for altered in [
        without(1),
        without(2),
        without(3),
        text.replace("1.tar", "2.tar"),
        text.replace(r#""command":"remove""#, r#""command":"import""#),
        text.replacen("\n{", "\n", 1),
        "{}\n".into(),
    ] {
        site.write("far/index.json", original.replace(&segment.to_string(), &json!(altered).to_string()));
        site.run("history --check --store far").exits(1).says("GAP");
    }
    site.write("far/index.json", original.replacen("own:v1", "own:v2", 1));
    site.run("remove *own* --store far").ok();
    assert_eq!(column(&history(&site)["gaps"], "after_entry"), json!([3]));
}

#[test]
fn a_need_that_is_changed_by_hand_is_a_gap() {
    let site = Site::new();
    site.run("export --listed -o 1.tar").ok();
    site.run("export --listed --label other -o 2.tar").ok();
    site.run("import 1.tar --store far").ok();
    site.run("import 2.tar --store far").ok();
    let parts = site.state_parts("far");
    site.write("far/index.json", site.read("far/index.json").replace(&parts["needs"], &parts["rollback"]));
    site.run("history --check --store far").exits(1).says("changed with no record");

    // Of two annotations with one name, the later counts.
    site.run("import 1.tar --store other").ok();
    let index = site.read("other/index.json");
    site.write("other/index.json", format!(r#"{},"io.stowage.state":"{{}}"}}}}"#, &index[..index.len() - 2]));
    site.run("history --check --store other").exits(1).says("changed with no record");
}

#[test]
fn an_older_index_that_is_put_back_is_a_gap_for_good_and_stops_gc() {
    let site = Site::new();
    site.run("export -o 1.tar").ok();
    let older = site.seed_far().read("far/index.json");
    site.run("import 1.tar --store far").ok();
    // Only what a copy of the visible files has is there to tell.
    std::fs::remove_dir_all(site.path("far/.stowage")).unwrap();
    site.write("far/index.json", older);
    let blobs = snapshot(&site.path("far/blobs"));
    site.run("history --check --store far").exits(1).says("an older index.json");
    site.run("gc --store far").exits(1).says("--accept-loss");
    site.run("remove *own* --store far").ok();
    site.run("gc --store far").exits(1).says("an older index.json");
    assert_eq!(snapshot(&site.path("far/blobs")), blobs);

    site.run("gc --accept-loss --store far").ok();
    site.run("gc --store far").ok();
    assert_eq!(column(&history(&site)["gaps"], "after_entry"), json!([1]));
}

#[test]
fn older_visible_files_that_are_put_back_together_are_a_gap() {
    let site = Site::new();
    site.run("export -o 1.tar").ok();
    copy_visible(site.seed_far(), "far", "backup");
    site.run("import 1.tar --store far").ok();
    std::fs::remove_dir_all(site.path("far/stowage-head")).unwrap();
    copy_visible(&site, "backup", "far");
    site.run("history --check --store far").exits(1).says("an older index.json");
    site.run("gc --store far").exits(1);
}

#[test]
fn a_noted_digest_stays_provable_however_long_the_history_gets() {
    let site = Site::new();
    let names =
        Vec::from_iter((0..60).map(|n| site.upstream.put(&format!("/{}{n}", "long".repeat(40)), "x")));
    site.write("many/files.txt", names.join("\n")).run("download -r many --store many").ok();
    site.run("export --store many -o many.tar").ok();
    site.run("import many.tar --store far").ok();
    let noted = history(&site)["head"].as_str().unwrap().to_owned();
    let mut sizes = Vec::new();
    for _ in 0..8 {
        site.run("remove * --store far").ok();
        sizes.push(site.read("far/index.json").len());
        site.run("import many.tar --store far").ok();
    }
    assert!(sizes.iter().all(|size| *size < 48 << 10), "the index grows with the history: {sizes:?}");
    site.run("gc --drop-rollback --store far").ok();
    site.run(&format!("history --check --noted {noted} --store far")).ok().says("18 changes");
    site.run(&format!("history --noted {} --store far", digest("another"))).exits(1).says("no line");
    site.run("history --noted yesterday --store far").exits(2).says("--noted");
    let lines = site.run("history --lines --store far").ok().stdout;
    assert_eq!(digest(lines.lines().next().unwrap()), noted);
    assert_eq!(lines.lines().count(), 18);
}
