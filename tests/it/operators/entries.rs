//! What settles an operator: an entry under `operators:`, or a rehearsal.

use super::*;

const ENTRIES: &str = "requirements/operators.yml";

fn lines_to_paste(site: &Site) -> String {
    format!("operators:\n{}", site.missing()[0]["lines"].as_str().unwrap())
}

#[test]
fn the_printed_lines_settle_that_version_and_no_other() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1"));
    site.run("download").ok().says("Deployment ops/store may create statefulsets");
    site.run("preflight --store store").exits(1).says("operators:\n  - image:");
    site.put(ENTRIES, &lines_to_paste(&site));
    site.run("preflight --store store --fail-on warning").ok();
    site.put("fleet/all.yaml", &operator("v2"));
    assert_eq!(site.red(), ["operator HOST/operator:v2".to_owned()].into());
}

#[test]
fn lines_with_a_known_gap_are_refused_until_it_is_filled_in() {
    let site = Site::new();
    let stores = store("orders", "version: '9'") + &store("whole", "image: 'HOST/db:v1'");
    site.put("fleet/all.yaml", &(operator("v1") + DEFINITION + &stores));
    let lines = lines_to_paste(&site);
    assert!(lines.contains("Store orders has no whole image in spec.image; spec.version is 9"), "{lines}");
    assert!(!lines.contains("Store whole"), "{lines}");
    site.put(ENTRIES, &lines).run("preflight").exits(2).says("operators.yml:2").says("replace each");
    site.put(ENTRIES, &lines.replace("<image>", "HOST/db:9"));
    assert_eq!(site.downloaded(), ["db:9", "db:v1", "operator:v1"]);
    site.run("preflight --store store").ok();
}

#[test]
fn what_an_entry_starts_is_fetched_checked_and_kept_like_any_image() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1")).run("download").ok();
    site.put(ENTRIES, "operators: [{image: HOST/operator, semver: '^1', starts: ['HOST/agent:${tag}']}]");
    site.run("preflight --store store").exits(1).says("agent:v1").says("not-stored");
    assert_eq!(site.downloaded(), ["agent:v1", "operator:v1"]);
    site.run("gc --unlisted --yes").ok();
    site.run("export --listed -o site.tar").ok();
    site.run("import site.tar --store far").ok();
    site.run("preflight --store far").ok().says("2 images");
}

#[test]
fn an_entry_may_depend_on_the_custom_resources() {
    let entry = "operators:
  - image: HOST/operator
    versions: {v1: {database: '9'}}
    resources:
      - {kind: Store.db.example, unless: [spec.image], starts: ['HOST/db:${spec.version|database}']}
      - {kind: store, when: [spec.backup.enabled], starts: ['HOST/agent:${tag}']}
      - {kind: Store, when: [spec.mode=plugin], doubt: it downloads a plugin}
      - {kind: Store.other.example, starts: ['HOST/agent:9']}
";
    for (tag, spec, images, doubt) in [
        ("v1", "size: 1", "db:9", None),
        ("v1", "image: ''", "db:9", None),
        ("v1", "version: v2, backup: {enabled: false}", "db:v2", None),
        ("v1", "image: 'HOST/db:v1', backup: {enabled: true}", "agent:v1 db:v1", None),
        ("v1", "mode: plugin", "db:9", Some("for Store a, it downloads a plugin")),
        ("v2", "backup: {enabled: true}", "agent:v2", Some("db:<database>")),
    ] {
        let site = Site::new();
        site.put(ENTRIES, entry).put("fleet/all.yaml", &(operator(tag) + &store("a", spec)));
        assert_eq!(site.downloaded().join(" "), format!("{images} operator:{tag}"), "{spec}");
        let missing = site.missing();
        assert_eq!(missing.len(), usize::from(doubt.is_some()), "{missing:?}");
        assert!(
            doubt.is_none_or(|words| missing[0]["message"].as_str().unwrap().contains(words)),
            "{missing:?}"
        );
    }
}

#[test]
fn a_rehearsal_settles_an_operator_that_a_node_has_pulled() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1"));
    let host = site.upstream.host();
    let server = site.record(&format!("--allow {host} --retries 0"));
    server.pull(&format!("{host}/db:9"), "amd64");
    assert_eq!(site.red().len(), 1);
    server.pull(&format!("{host}/operator:v1"), "amd64");
    server.stop();
    assert_eq!(site.downloaded(), ["db:9", "operator:v1"]);
    site.run("preflight --store store").ok();
    site.put("fleet/all.yaml", &operator("v2"));
    assert_eq!(site.red(), ["operator HOST/operator:v2".to_owned()].into());
}

#[test]
fn gc_keeps_every_image_while_an_operator_is_in_doubt() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1"))
        .put("requirements/more.yml", "components: {more: {images: ['HOST/agent:v1']}}");
    site.downloaded();
    site.write("requirements/more.yml", "components: {}").run("download").ok();
    site.run("gc --unlisted --yes").ok().says("keeping every image");
    assert_eq!(site.downloaded(), ["agent:v1", "operator:v1"]);
    site.put(ENTRIES, "operators: [{image: HOST/operator, starts: []}]").run("gc --unlisted --yes").ok();
    assert_eq!(site.downloaded(), ["operator:v1"]);
}

#[test]
fn the_lists_may_have_rules() {
    let site = Site::new();
    site.put("fleet/all.yaml", &(workload("v1") + &store("a", "version: '9'")))
        .put(ENTRIES, "rules: [{kind: Store, path: spec.version, image: 'HOST/db:${value}'}]");
    assert_eq!(site.downloaded(), ["db:9", "operator:v1"]);
}

#[test]
fn a_setting_that_changes_the_images_leaves_the_operator_in_doubt() {
    let site = Site::new();
    site.put(
        ENTRIES,
        "operators: [{image: HOST/operator, starts: [], doubt_if_set: [DB_VERSION, --registry]}]",
    );
    for (settings, is_red) in [
        ("env: [{name: DB_VERSION, value: '9'}]", true),
        ("args: [--registry=other.example]", true),
        ("env: [{name: DB_VERSION, value: ''}, {name: OWN_VERSION, value: '1'}]", false),
    ] {
        site.put("fleet/all.yaml", &operator("v1").replace("[{image:", &format!("[{{{settings}, image:")));
        assert_eq!(!site.red().is_empty(), is_red, "{settings}");
    }
}

const FOR_EACH_STORE: &str =
    "operators: [{image: HOST/operator, resources: [{kind: Store, starts: ['HOST/db:9']}]}]";

#[test]
fn a_resource_may_stand_apart_from_its_operator_but_not_without_it() {
    let site = Site::new();
    site.put(ENTRIES, FOR_EACH_STORE)
        .put("fleet/all.yaml", &operator("v1"))
        .put("apps/a.yaml", &store("a", "size: 1"));
    site.write("requirements/apps.yml", "components: {apps: {manifests: [../apps]}}");
    assert_eq!(site.downloaded(), ["db:9", "operator:v1"]);
    site.put("fleet/all.yaml", &workload("v1").replace("operator:", "agent:"));
    assert_eq!(site.red(), ["Store a".to_owned()].into());
    site.put("apps/b.yaml", &store("b", "size: 1"));
    assert_eq!(site.red(), ["operator HOST/operator".to_owned()].into());
}

#[test]
fn every_entry_that_fits_counts() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1")).put(
        ENTRIES,
        "operators: [{image: HOST/operator, starts: []}, {image: 'HOST/operator:v1', starts: ['HOST/db:9']}]",
    );
    assert_eq!(site.downloaded(), ["db:9", "operator:v1"]);
}

#[test]
fn an_entry_that_could_not_work_is_refused() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1"));
    for (keys, words) in [
        ("resources: [{kind: Store., doubt: x}]", "`Store.` is not a kind"),
        ("starts: null", "does not say what the operator starts"),
        (
            "resources: [{kind: Store, when: [spec.engine=pg], doubt: x}]",
            "`spec.engine=pg` reads a field that is not kept",
        ),
        ("resources: [{kind: Store, starts: ['a/b:${spec.engine|tag}']}]", "`spec.engine` reads a field"),
    ] {
        site.put(ENTRIES, &format!("operators: [{{image: HOST/operator, {keys}}}]"));
        site.run("preflight").exits(2).says("operators.yml:1").says(words);
    }
}

#[test]
fn a_lock_has_no_secret_of_a_custom_resource() {
    let site = Site::new();
    let spec =
        "version: '9', repository: 'https://a.example/b?token=hidden', passwordDigest: hidden, login: hidden";
    let manifest = (operator("v1") + &store("a", spec))
        .replace("HOST", &site.upstream.host())
        .replace("}\n{", "}\n---\n{");
    site.list("manifests", &[&site.upstream.put("/all.yaml", manifest)]).run("download").ok();
    let lock = site.read("requirements/stowage.lock");
    assert!(lock.contains("spec.version") && !lock.contains("hidden"), "{lock}");
}
