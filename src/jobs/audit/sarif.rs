//! An audit as SARIF 2.1.0, which code scanning tools read. Each advisory is a rule, and so is each sort of doubt.
//!
//! Those tools show a result at a line of a file in the repository. That is the artifact's pin in the lock, since the
//! lock also has the images that no list names.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::{Value, json};

use super::concern::{Concern, Weight};
use super::findings::{Database, Severity};
use super::verdict::Verdict;
use crate::jobs::preflight::formats::sarif::{document, location, message};
use crate::model::digest::Digest;
use crate::plan::list::MAX_SIZE;
use crate::util::error::Origin;
use crate::util::wording::join;

/// The line at which a lock has each name.
pub struct Places {
    file: String,
    lines: HashMap<String, u32>,
}

impl Places {
    /// Reads the keys of `file`. Whatever it lacks, or if it cannot be read, is placed at its first line.
    pub fn in_file(file: &Path) -> Self {
        let text = crate::util::text::read(file, MAX_SIZE).unwrap_or_default();
        let mut lines = HashMap::new();
        for (line, number) in text.lines().zip(1..) {
            let key = line.split_once(": ").map_or(line.trim_end_matches(':'), |(key, _)| key);
            lines.entry(key.trim().trim_matches(['"', '\'']).to_owned()).or_insert(number);
        }
        Self { file: file.display().to_string(), lines }
    }

    fn of(&self, name: &str) -> Origin {
        Origin::new(self.file.as_str(), self.lines.get(name).copied().unwrap_or(1))
    }
}

/// Renders the verdict. A result that fails the gate is an error, and one that is waived is suppressed.
pub fn report(verdict: &Verdict, databases: &[Database], places: &Places) -> String {
    let mut rules = BTreeMap::new();
    let mut results = Vec::new();
    for concern in &verdict.open {
        rules.entry(&concern.id).or_insert_with(|| rule(concern));
        let is_error = match verdict.gate {
            Some(gate) => gate.fails_for(concern),
            None => matches!(concern.weight, Weight::Rated(Severity::High | Severity::Critical)),
        };
        results.push(result(concern, if is_error { "error" } else { "warning" }, places));
    }
    for waived in &verdict.waived {
        rules.entry(&waived.concern.id).or_insert_with(|| rule(&waived.concern));
        let mut result = result(&waived.concern, "note", places);
        let justification = format!("{} (until {}, {})", waived.reason, waived.until, waived.waived_at);
        result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
        results.push(result);
    }
    let invocation = json!({"executionSuccessful": true, "properties": {"databases": databases}});
    document(rules.into_values().collect(), results, &invocation)
}

fn rule(concern: &Concern) -> Value {
    let Some((summary, score)) = &concern.advisory else {
        return json!({"id": concern.id, "shortDescription": message(&concern.id.replace('-', " "))});
    };
    let headline = if summary.is_empty() { &concern.id } else { summary };
    let mut properties = json!({"tags": ["security"], "aliases": concern.aliases});
    // GitHub ranks an alert by this number.
    if let Some(score) = score.iter().copied().chain(lowest_score(concern.weight)).reduce(f64::max) {
        properties["security-severity"] = format!("{score:.1}").into();
    }
    json!({"id": concern.id, "shortDescription": message(headline), "properties": properties})
}

/// The lowest CVSS score of a severity, for an advisory whose word is worse than its score, or that has no score.
fn lowest_score(weight: Weight) -> Option<f64> {
    let Weight::Rated(severity) = weight else { return None };
    Some(match severity {
        Severity::Low => 0.1,
        Severity::Medium => 4.0,
        Severity::High => 7.0,
        Severity::Critical => 9.0,
    })
}

fn result(concern: &Concern, level: &str, places: &Places) -> Value {
    let identity =
        format!("{} {} {} {}", concern.id, concern.name, join(&concern.arches), join(&concern.packages));
    json!({
        "ruleId": concern.id,
        "level": level,
        "message": message(&concern.message),
        "locations": [location(&places.of(&concern.name))],
        "partialFingerprints": {"stowage/v1": Digest::of(identity.as_bytes()).hex()},
        "properties": {"kind": concern.kind, "ref": concern.name, "arches": concern.arches, "packages": concern.packages},
    })
}
