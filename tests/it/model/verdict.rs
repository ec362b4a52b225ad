//! What one run of `preflight` said.

use serde_json::Value;

use crate::support::Run;

/// The exit status and the report of one `preflight --json`.
pub struct Verdict {
    /// The exit status was 0. Nothing else decides whether clients are tried.
    pub is_green: bool,
    /// Null if the lists are invalid.
    report: Value,
}

impl Verdict {
    pub fn of(run: &Run) -> Self {
        if run.code == Some(2) {
            return Self { is_green: false, report: Value::Null };
        }
        let verdict = Self { is_green: run.code == Some(0), report: run.json() };
        assert_eq!(verdict.report["ok"], verdict.is_green, "{run:?}");
        assert_eq!(verdict.missing().is_empty(), verdict.is_green, "{run:?}");
        verdict
    }

    /// The findings that make it red.
    pub fn missing(&self) -> &[Value] {
        self.array("missing")
    }

    /// Whether the report names exactly this among the things that it did not check.
    pub fn did_not_check(&self, what: &str) -> bool {
        self.array("not_checked").iter().any(|remark| remark == what)
    }

    /// The warnings that have this reason and are about this kind.
    pub fn warnings(&self, reason: &str, kind: &str) -> impl Iterator<Item = &Value> {
        let all = self.array("warnings").iter();
        all.filter(move |warning| warning["reason"] == reason && warning["kind"] == kind)
    }

    fn array(&self, key: &str) -> &[Value] {
        self.report[key].as_array().map_or(&[], Vec::as_slice)
    }
}
