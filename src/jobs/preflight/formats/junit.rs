//! A preflight report as JUnit XML: a test suite for each architecture, and a test case for each artifact.
//!
//! A *finding* is one failure or warning about an artifact. An artifact with none is a passed case, and one
//! whose failures the user's lists *waive*, or let pass, is a skipped case.

use std::collections::BTreeMap;

use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::model::platform::Arch;
use crate::util::error::Error;

/// The findings about one artifact on one architecture.
#[derive(Default)]
struct Case<'a> {
    failures: Vec<(&'a Finding, String)>,
    notes: Vec<String>,
    waived: Option<&'a str>,
}

/// Renders the report. With `strict`, a warning counts as a failure.
pub fn report(report: &Report, strict: bool) -> String {
    let mut suites: BTreeMap<Option<Arch>, BTreeMap<(&str, &str), Case<'_>>> = BTreeMap::new();
    for (kind, name, arch) in &report.subjects {
        suites.entry(Some(*arch)).or_default().entry((kind, name)).or_default();
    }
    let failures = report.missing.iter().map(|finding| (finding, true, super::failure(finding)));
    let warnings = report.warnings.iter().map(|finding| (finding, strict, super::warning(finding)));
    let waived = report.waived.iter().map(|finding| (finding, false, super::failure(finding)));
    for (finding, fails, mut text) in failures.chain(warnings).chain(waived) {
        let case = suites.entry(finding.arch).or_default().entry((finding.kind, &finding.name)).or_default();
        text.extend(finding.found_in.iter().map(|origin| format!("\nat {origin}")));
        case.waived = case.waived.or(finding.waived_by.as_deref());
        if fails { case.failures.push((finding, text)) } else { case.notes.push(text) }
    }
    let mut xml = String::new();
    let mut tests = 0;
    let mut failed = 0;
    for (arch, cases) in &suites {
        let name = arch.map_or("all", Arch::name);
        let failures = cases.values().filter(|case| !case.failures.is_empty()).count();
        let skipped = cases.values().filter(|case| case.failures.is_empty() && case.waived.is_some()).count();
        xml.push_str(&format!(
            "  <testsuite name=\"preflight {name}\" tests=\"{}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\" time=\"0\">\n",
            cases.len()
        ));
        xml.extend(
            cases.iter().map(|((kind, subject), case)| case.to_xml(&format!("{name}.{kind}"), subject)),
        );
        xml.push_str("  </testsuite>\n");
        tests += cases.len();
        failed += failures;
    }
    document(&format!("tests=\"{tests}\" failures=\"{failed}\" errors=\"0\""), &xml)
}

/// The document for a run that could not check anything.
pub fn error(error: &Error) -> String {
    let counts = "tests=\"1\" failures=\"0\" errors=\"1\"";
    let case = format!(
        "<testcase classname=\"all\" name=\"preflight\" time=\"0\"><error message=\"{}\" type=\"error\"/></testcase>",
        escape(&error.to_string())
    );
    document(
        counts,
        &format!("  <testsuite name=\"preflight\" {counts} skipped=\"0\" time=\"0\">{case}</testsuite>\n"),
    )
}

fn document(counts: &str, suites: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"stowage\" {counts}>\n{suites}</testsuites>\n"
    )
}

impl Case<'_> {
    fn to_xml(&self, class: &str, name: &str) -> String {
        let mut body = match (self.failures.first(), self.waived) {
            (Some((first, _)), _) => {
                let all: Vec<&str> = self.failures.iter().map(|(_, text)| text.as_str()).collect();
                let message = escape(first.message.lines().next().unwrap_or_default());
                format!(
                    "<failure type=\"{}\" message=\"{message}\">{}</failure>",
                    first.reason,
                    escape(&all.join("\n\n"))
                )
            }
            (None, Some(why)) => format!("<skipped message=\"waived: {}\"/>", escape(why)),
            (None, None) => String::new(),
        };
        if !self.notes.is_empty() {
            body.push_str(&format!("<system-out>{}</system-out>", escape(&self.notes.join("\n\n"))));
        }
        format!(
            "    <testcase classname=\"{class}\" name=\"{}\" time=\"0\">{body}</testcase>\n",
            escape(name)
        )
    }
}

/// Escapes text for XML, with secrets redacted. Control characters become spaces, since XML cannot hold most
/// of them.
fn escape(text: &str) -> String {
    let allowed = crate::util::harmless::redact(text).replace(
        |character: char| {
            (character.is_control() && character != '\n') || matches!(character, '\u{fffe}' | '\u{ffff}')
        },
        " ",
    );
    quick_xml::escape::escape(allowed).into_owned()
}
