//! Renders a preflight report for people and for CI systems. This file has the wording that the formats
//! share.

pub mod additions;
pub mod github;
pub mod junit;
pub mod sarif;

use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::util::wording::{count, join};

/// One line that says how the run went.
pub fn headline(report: &Report, ok: bool) -> String {
    let checked = &report.checked;

    let what = join(
        checked
            .counts
            .iter()
            .filter(|(_, total)| *total > 0)
            .map(|(words, total)| count(*total, words.thing)),
    );
    let mut line =
        format!("preflight {}: {} missing", if ok { "passed" } else { "failed" }, report.missing.len());
    if !report.warnings.is_empty() {
        line.push_str(&format!(", {}", count(report.warnings.len(), "warning")));
    }
    if !report.waived.is_empty() {
        line.push_str(&format!(", {} waived", report.waived.len()));
    }
    let what = if what.is_empty() { "the lists".to_owned() } else { what };
    format!("{line}; checked {what} for {} against {}", join(&checked.architectures), join(&checked.against))
}

/// A failure in one sentence, with its hint.
fn failure(finding: &Finding) -> String {
    let hint = finding.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    format!("{finding}: {}{hint}", finding.message)
}

/// A warning in one sentence.
pub fn warning(finding: &Finding) -> String {
    match finding.arch {
        Some(arch) if !finding.names_arch => format!("{} ({arch})", finding.message),
        _ => finding.message.clone(),
    }
}

/// A finding's file as a path from the current folder, which CI takes to be the repository's root. `None` if
/// it is a URL or a placeholder such as `<flags>`.
fn relative(file: &str) -> Option<String> {
    if file.starts_with('<') || file.contains("://") {
        return None;
    }
    let root = std::env::current_dir().unwrap_or_default();
    let path = std::path::Path::new(file);
    Some(path.strip_prefix(&root).or_else(|_| path.strip_prefix(".")).unwrap_or(path).display().to_string())
}
