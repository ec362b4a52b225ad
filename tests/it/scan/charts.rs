//! Charts that are read without being rendered.

use super::scan;
use crate::support::*;

const ABOUT: &str = "\
name: app
version: 1.0.0
appVersion: v1.2
dependencies:
  - {name: db, alias: store, condition: store.enabled}
  - {name: absent}
annotations:
  artifacthub.io/images: |
    - {name: app, image: 'quay.io/a/app:v1.2'}
    - {name: tool, image: 'quay.io/a/tool:7'}
";
const VALUES: &str = "\
image: {repository: quay.io/a/app, tag: ''}
metrics:
  enabled: false
  image: {registry: ghcr.io, repository: a/metrics, tag: 3}
store:
  image: {tag: '16'}
absent:
  image: {repository: a/of-unknown-tag}
";

fn files() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("app/Chart.yaml", ABOUT.into()),
        ("app/values.yaml", VALUES.into()),
        ("app/templates/job.yaml", "{{- if x }}\nimage: {{ .Values.image }}\n- image: busybox:1\n".into()),
        (
            "app/charts/db-1.0.0.tgz",
            chart("db", "1.0.0", &[("values.yaml", "image: {repository: postgres, tag: '15'}")]),
        ),
    ]
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let files = files();
    for (path, content) in &files {
        sandbox.write(path, content);
    }
    sandbox.write(
        "app.tgz",
        gzip(&tar(&Vec::from_iter(files.iter().map(|(path, content)| (*path, &content[..]))))),
    );
    sandbox
}

#[test]
fn values_subcharts_and_annotations_are_read_from_a_folder_or_an_archive() {
    let sandbox = sandbox();
    let expected = [
        "docker.io/library/busybox:1",
        "docker.io/library/postgres:16",
        "ghcr.io/a/metrics:3",
        "quay.io/a/app:v1.2",
        "quay.io/a/tool:7",
    ];
    assert_eq!(scan(&sandbox, "app"), expected);
    assert_eq!(scan(&sandbox, "app.tgz"), expected);
    let report = sandbox.run("scan app --json").says("not a full render").says("subchart `absent`").json();
    let metrics =
        serde_json::json!({"file": "app/values.yaml", "line": 4, "rule": "chart-values", "optional": true});
    assert_eq!(report["images"][2]["found_in"][0], metrics);
}

#[test]
fn values_files_win_in_order_and_over_the_annotations() {
    let sandbox = sandbox();
    sandbox.write("one.yaml", "image: {tag: v2}\nstore: {enabled: false}");
    sandbox.write("two.yaml", "image: {tag: v3}\nglobal: {imageRegistry: r.example}");
    let found = scan(&sandbox, "app --values one.yaml --values two.yaml");
    assert_eq!(
        found[1..],
        ["quay.io/a/app:v3", "quay.io/a/tool:7", "r.example/a/metrics:3", "r.example/postgres:16"]
    );
    let report = sandbox.run("scan app --values one.yaml --json").json();
    assert_eq!(report["images"][1]["found_in"][0]["optional"], true);
}

#[test]
fn a_bare_name_takes_the_charts_default_registry_repository_and_tag() {
    let values = "defaultImageRegistry: quay.io\ndefaultImageRepository: org\ndefaultImageTag: 1.2.0\n\
                  image: {registry: '', repository: '', name: operator, tag: ''}";
    let run = Sandbox::new().pipe("scan -", chart("app", "1.0.0", &[("values.yaml", values)])).ok();
    assert_eq!(run.stdout, "quay.io/org/operator:1.2.0\n");
}

#[test]
fn an_archive_that_is_cut_short_is_an_error() {
    let whole = chart("app", "1.0.0", &[("values.yaml", "image: a/a:1")]);
    Sandbox::new().write("app.tgz", &whole[..whole.len() / 2]).run("scan app.tgz").exits(2).says("app.tgz");
}

#[test]
fn a_default_tag_has_the_v_that_the_templates_give_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("c/Chart.yaml", "name: c\nappVersion: 2.3.4")
        .write("c/values.yaml", "image: {repository: a/c, tag: ''}");
    sandbox
        .write("c/templates/_a.tpl", r#"{{ .Values.image.tag | default (printf "v%s" .Chart.AppVersion) }}"#);
    assert_eq!(scan(&sandbox, "c"), ["docker.io/a/c:v2.3.4"]);
}
