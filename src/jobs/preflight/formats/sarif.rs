//! A preflight report as SARIF 2.1.0, which code scanning tools read.
//!
//! Each *finding*, which is one failure or warning, becomes a result. One that the user's lists *waive*, or
//! let pass, is marked as suppressed.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::model::digest::Digest;
use crate::util::error::{Error, Origin};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub shows no more places than this for one result.
const MAX_PLACES: usize = 100;

/// Renders the report, with a rule for each reason and a result for each finding.
pub fn report(report: &Report) -> String {
    let failures = report.missing.iter().map(|finding| (finding, "error", super::failure(finding)));
    let warnings = report.warnings.iter().map(|finding| (finding, "warning", super::warning(finding)));
    let waived = report.waived.iter().map(|finding| (finding, "note", super::failure(finding)));
    let all: Vec<_> = failures.chain(warnings).chain(waived).collect();
    let reasons: BTreeSet<&str> = all.iter().map(|(finding, ..)| finding.reason).collect();
    let rules =
        reasons.iter().map(|id| json!({"id": id, "shortDescription": {"text": id.replace('-', " ")}}));
    let results = all.iter().map(|(finding, level, text)| result(finding, level, text));
    document(rules.collect(), results.collect(), &json!({"executionSuccessful": true}))
}

/// The document for a run that could not check anything.
pub fn error(error: &Error) -> String {
    let notes = [json!({"level": "error", "message": message(&error.to_string())})];
    document(
        Vec::new(),
        Vec::new(),
        &json!({"executionSuccessful": false, "toolExecutionNotifications": notes}),
    )
}

/// The whole file, with one run.
pub fn document(rules: Vec<Value>, results: Vec<Value>, invocation: &Value) -> String {
    let driver = json!({"name": "stowage", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    let run = json!({"tool": {"driver": driver}, "invocations": [invocation], "results": results});
    format!("{:#}\n", json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}

fn result(finding: &Finding, level: &str, text: &str) -> Value {
    // GitHub refuses a whole file if one result has no place.
    let nowhere = Origin::new("<flags>", 0);
    let first = finding.found_in.first().unwrap_or(&nowhere);
    let identity = Digest::of(format!("{} {finding} {}", finding.kind, finding.reason).as_bytes());
    let mut result = json!({
        "ruleId": finding.reason,
        "level": level,
        "message": message(text),
        "locations": [location(first)],
        "relatedLocations": Vec::from_iter(finding.found_in.iter().skip(1).take(MAX_PLACES).map(location)),
        "partialFingerprints": {"stowage/v1": identity.hex()},
        "properties": {"kind": finding.kind, "ref": finding.name, "arch": finding.arch},
    });
    if let Some(why) = &finding.waived_by {
        result["suppressions"] = json!([{"kind": "external", "justification": why}]);
    }
    result
}

/// A SARIF message. Braces are doubled, since a single one would start a placeholder.
pub fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

/// A line of a file, as a path from the current folder.
pub fn location(origin: &Origin) -> Value {
    let path = super::relative(&origin.file).unwrap_or_else(|| origin.file.to_string());
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&path, PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": origin.line.max(1)}}})
}
