//! `stowage history`, and where else it shows.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

const LOG: &str = "far/.stowage/history.jsonl";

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
    let (log, index) = (site.read(LOG), site.read("far/index.json"));
    let without = |line: usize| {
        String::from_iter(
            log.split_inclusive('\n').enumerate().filter(|(at, _)| *at != line).map(|(_, text)| text),
        )
    };
    for altered in [
        without(0),
        without(1),
        without(2),
        log.replace("1.tar", "2.tar"),
        log.replacen('{', "", 1),
        String::new(),
    ] {
        site.write(LOG, altered).run("history --check --store far").exits(1).says("GAP");
    }
    site.write(LOG, &log).write("far/index.json", index.replace("own:v1", "own:v2"));
    site.run("remove *own* --store far").ok();
    assert_eq!(column(&history(&site)["gaps"], "after_entry"), json!([3]));
}

#[test]
fn a_change_that_was_stopped_is_told_as_such_and_is_no_gap() {
    let site = Site::new();
    site.run("export -o 1.tar").ok();
    let index = site.seed_far().read("far/index.json");
    site.run("import 1.tar --store far").ok();
    site.write("far/index.json", index).write(LOG, site.read(LOG) + r#"{"history":1,"ti"#);
    assert_eq!(column(&history(&site)["entries"], "undone"), json!([null, true]));
    site.run("import 1.tar --store far").ok();
    site.run("history --check --store far").ok().says("import (stopped, or undone").says("3 changes");
}
