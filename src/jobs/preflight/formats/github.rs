//! A preflight report for GitHub Actions: workflow commands that annotate lines, and a step summary.
//!
//! Each *finding* is one failure or warning. It is annotated at the first line of a list or Kubernetes
//! manifest that it comes from.

use crate::check::report::Report;
use crate::util::error::{Error, Origin};
use crate::util::harmless::printable;
use crate::util::wording::some_of;

/// Keeps the table well within GitHub's limit of 1 MiB for a step's summary.
const MAX_ROWS: usize = 500;

/// One `::error` or `::warning` command for each finding.
pub fn annotations(report: &Report) -> String {
    let failures = report.missing.iter().map(|finding| (finding, "error", super::failure(finding)));
    let warnings = report.warnings.iter().map(|finding| (finding, "warning", super::warning(finding)));
    let all = failures.chain(warnings);
    all.map(|(finding, level, text)| command(level, finding.found_in.first(), finding.reason, &text))
        .collect()
}

/// The annotation for a run that could not check anything.
pub fn error(error: &Error) -> String {
    command("error", error.origin.as_ref(), "preflight", &error.to_string())
}

fn command(level: &str, origin: Option<&Origin>, title: &str, text: &str) -> String {
    let data = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let place = origin.and_then(|origin| {
        let file = data(&super::relative(&origin.file)?).replace(':', "%3A").replace(',', "%2C");
        Some(format!("file={file},line={},", origin.line.max(1)))
    });
    format!("::{level} {}title=stowage {title}::{}\n", place.unwrap_or_default(), data(text))
}

/// The step summary, in Markdown.
pub fn summary(report: &Report, ok: bool) -> String {
    let mut text = format!("### stowage\n\n{}\n\n", cell(&super::headline(report, ok)));
    let groups = [("missing", &report.missing), ("warning", &report.warnings), ("waived", &report.waived)];
    let rows: Vec<_> =
        groups.iter().flat_map(|(level, all)| all.iter().map(move |finding| (level, finding))).collect();
    if !rows.is_empty() {
        text.push_str("| | arch | name | reason | why | where |\n|---|---|---|---|---|---|\n");
    }
    for (level, finding) in rows.iter().take(MAX_ROWS) {
        let why = finding.waived_by.as_ref().unwrap_or(&finding.message);
        let cells =
            [&finding.name, finding.reason, why, &some_of(&finding.found_in, 3)].map(cell).join(" | ");
        text.push_str(&format!("| {level} | {} | {cells} |\n", finding.arch.map_or("", |arch| arch.name())));
    }
    if rows.len() > MAX_ROWS {
        text.push_str(&format!("\nThe log has {} more.\n", rows.len() - MAX_ROWS));
    }
    let lines = super::additions::lines(report);
    if !lines.is_empty() && rows.len() <= MAX_ROWS {
        text.push_str("\nTo add to the lists:\n\n");
        text.extend(lines.lines().map(|line| format!("    {line}\n")));
    }
    text.push_str("\nNot checked:\n\n");
    text.extend(report.not_checked.iter().map(|what| format!("- {}\n", cell(what))));
    text
}

/// Shortens `text` to one line, and escapes what Markdown would interpret.
fn cell(text: &str) -> String {
    let mut plain = String::new();
    for character in crate::util::wording::excerpt(text, 300).chars() {
        plain.extend("\\`*_[]<>|&~$".contains(character).then_some('\\').into_iter().chain([character]));
    }
    plain
}
