//! The reports that CI systems read.

use serde_json::{Value, json};

use crate::scan::deployment;
use crate::support::*;

/// One image that is listed, one that is not, one that is waived, and one warning.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let images = ["a/listed:latest", "a/missing:1", "a/waived:1"].map(deployment).join("---\n");
    sandbox.list("images", &["a/listed"]).write("m/a <b>,c.yaml", images);
    sandbox.write("requirements/w.yml", "waivers: [{match: a/waived, reason: 'R&D | <only>'}]");
    sandbox
}

const CHECK: &str = "preflight --arch arm64 --manifests ./m";

#[test]
fn junit_has_a_case_for_each_artifact() {
    let sandbox = project();
    sandbox.run(&format!("{CHECK} --junit out/junit.xml")).exits(1);
    insta::assert_snapshot!(sandbox.read("out/junit.xml"), @r#"
    <?xml version="1.0" encoding="UTF-8"?>
    <testsuites name="stowage" tests="4" failures="1" errors="0">
      <testsuite name="preflight all" tests="1" failures="0" errors="0" skipped="0" time="0">
        <testcase classname="all.image" name="docker.io/a/listed:latest" time="0"><system-out>docker.io/a/listed:latest has no fixed tag, so its meaning can change
    at ./m/a &lt;b&gt;,c.yaml:8</system-out></testcase>
      </testsuite>
      <testsuite name="preflight arm64" tests="3" failures="1" errors="0" skipped="1" time="0">
        <testcase classname="arm64.image" name="docker.io/a/listed:latest" time="0"></testcase>
        <testcase classname="arm64.image" name="docker.io/a/missing:1" time="0"><failure type="not-listed" message="in no list">docker.io/a/missing:1 for arm64: in no list
    at ./m/a &lt;b&gt;,c.yaml:17</failure></testcase>
        <testcase classname="arm64.image" name="docker.io/a/waived:1" time="0"><skipped message="waived: R&amp;D | &lt;only&gt; (requirements/w.yml:1)"/><system-out>docker.io/a/waived:1 for arm64: in no list
    at ./m/a &lt;b&gt;,c.yaml:26</system-out></testcase>
      </testsuite>
    </testsuites>
    "#);
    sandbox.run(&format!("{CHECK} --junit out/junit.xml --fail-on warning")).exits(1);
    assert!(sandbox.read("out/junit.xml").contains(r#"tests="4" failures="2""#));
}

#[test]
fn sarif_points_at_lines_and_keeps_waivers_as_suppressions() {
    let sandbox = project();
    sandbox.run(&format!("{CHECK} --sarif out.sarif")).exits(1);
    let log: Value = serde_json::from_str(&sandbox.read("out.sarif")).unwrap();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let seen: Vec<Value> =
        results.iter().map(|r| json!([r["ruleId"], r["level"], r["suppressions"].is_array()])).collect();
    let expected = json!([
        ["not-listed", "error", false],
        ["latest-tag", "warning", false],
        ["not-listed", "note", true]
    ]);
    assert_eq!(Value::from(seen), expected);
    let place = json!({"artifactLocation": {"uri": "m/a%20%3Cb%3E%2Cc.yaml"}, "region": {"startLine": 17}});
    assert_eq!(results[0]["locations"][0]["physicalLocation"], place);
}

#[test]
fn braces_in_a_sarif_message_are_no_placeholder() {
    let sandbox = project();
    sandbox.write("m/more.yaml", deployment("a/b:${0}")).run(&format!("{CHECK} --sarif out.sarif")).exits(1);
    assert!(sandbox.read("out.sarif").contains("the image `a/b:${{0}}` is unresolved"));
}

#[test]
fn a_run_that_cannot_check_replaces_the_reports_of_an_earlier_one() {
    let sandbox = project();
    sandbox.run("preflight --junit j.xml --sarif s.json").ok();
    sandbox.run("preflight --junit j.xml --sarif s.json --manifests nowhere").exits(2);
    assert!(sandbox.read("j.xml").contains("<error message=\"cannot read nowhere"));
    assert!(sandbox.read("s.json").contains("\"executionSuccessful\": false"));
}

#[test]
fn github_gets_annotations_and_a_summary_while_stdout_stays_json() {
    let sandbox = project();
    sandbox.write("summary.md", "earlier\n").run(CHECK).never_says("::error");
    let mut command = sandbox.command(&format!("{CHECK} --json"));
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md");
    let error = "::error file=m/a <b>%2Cc.yaml,line=17,title=stowage not-listed::docker.io/a/missing:1 for arm64: in no list\n";
    assert_eq!(Run::of(command).exits(1).says(error).says("::warning file=").json()["ok"], false);
    let summary = sandbox.read("summary.md");
    assert!(
        summary.starts_with("earlier\n### stowage") && summary.contains(r"R\&D \| \<only\>"),
        "{summary}"
    );
    assert!(summary.contains("| missing | arm64 | docker.io/a/missing:1 | not-listed |"), "{summary}");
}
