//! What `node-config --check` found, and how that reads as text.

use std::fmt;

use serde::Serialize;

use crate::util::harmless::redacted;

/// The outcome of one question. Only `Ok` is green.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    /// The program was asked, and did not get it from the mirror.
    Failed,
    /// A setting of the node's own cancels one of ours.
    InTheWay,
    /// `node-config` would change a file.
    OutOfDate,
    /// The program still runs with its earlier settings.
    NotRestarted,
    /// The question could not be put, so nothing is known.
    NotAsked,
}

impl Status {
    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::InTheWay => "in the way",
            Self::OutOfDate => "out of date",
            Self::NotRestarted => "not restarted",
            Self::NotAsked => "not asked",
        }
    }
}

/// One thing that was found about one program.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The program's name as `--for` has it. [`Report::add`] fills it in.
    pub program: &'static str,
    pub status: Status,
    pub message: String,
    /// The file that has the setting.
    pub file: Option<String>,
    /// The setting's key in that file, or the name of an environment variable.
    pub key: Option<String>,
    pub hint: Option<String>,
}

impl Finding {
    /// `message` may quote a program, so any password in a URL is taken out of it.
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { program: "", status, message: redacted(message.into()), file: None, key: None, hint: None }
    }

    /// Names the setting that the finding is about. An empty `file` or `key` is left out.
    pub fn at(mut self, file: impl Into<String>, key: impl Into<String>) -> Self {
        self.file = Some(file.into()).filter(|file| !file.is_empty());
        self.key = Some(redacted(key.into())).filter(|key| !key.is_empty());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

/// All findings of one run.
#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn add(&mut self, program: &'static str, findings: Vec<Finding>) {
        for finding in findings {
            self.findings.push(Finding { program, ..finding });
        }
    }

    pub fn is_ok(&self) -> bool {
        !self.findings.is_empty() && self.findings.iter().all(|finding| finding.status == Status::Ok)
    }
}

/// One line for each finding, one for each hint, and the verdict.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let key = finding.key.iter().filter(|key| !finding.message.contains(&format!("`{key}`")));
            let place = String::from_iter(finding.file.iter().chain(key).map(|part| format!("{part}: ")));
            writeln!(f, "{:<13}  {}: {place}{}", finding.status.label(), finding.program, finding.message)?;
            if let Some(hint) = &finding.hint {
                writeln!(f, "{:<13}  hint: {hint}", "")?;
            }
        }
        let open = self.findings.iter().filter(|finding| finding.status != Status::Ok).count();
        match self.is_ok() {
            true => writeln!(f, "All {} checks passed.", self.findings.len()),
            false => writeln!(f, "{open} of {} checks did not pass.", self.findings.len()),
        }
    }
}
