//! Writes the YAML that `stowage preflight` suggests adding to the user's lists, ready to paste.
//!
//! It has an entry for each artifact that is needed and not listed. It also has one under `operators:` for
//! each Kubernetes operator for which it is not known which images it starts.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::finding::Addition;
use crate::check::report::Report;
use crate::util::wording::join;

/// A list with an entry for each unlisted artifact and each unsettled operator. Empty if there is none.
pub fn lines(report: &Report) -> String {
    let mut text = artifacts(report);
    let operators = BTreeSet::from_iter(report.missing.iter().filter_map(|finding| finding.lines.as_deref()));
    if !operators.is_empty() {
        if report.plain_lists {
            text.push_str("# The rest goes into a .yml file beside the lists.\n");
        }
        text.push_str("operators:\n");
        text.extend(operators);
    }
    text
}

fn artifacts(report: &Report) -> String {
    let mut additions: BTreeMap<&Addition, BTreeSet<_>> = BTreeMap::new();
    for finding in &report.missing {
        if let Some(addition) = &finding.addition {
            additions.entry(addition).or_default().extend(finding.arch);
        }
    }
    if report.plain_lists {
        return additions
            .keys()
            .flat_map(|addition| addition.keys.first())
            .map(|(_, name)| format!("{name}\n"))
            .collect();
    }
    let mut text = String::new();
    let mut place = None;
    for (Addition { component, noun, keys, short, restricted }, arches) in additions {
        if place.is_none() {
            text.push_str("components:\n");
        }
        if place.is_none_or(|(last, _)| last != component) {
            text.push_str(&format!("  {}:\n", scalar(component)));
        }
        if place.replace((component, noun)) != Some((component, noun)) {
            text.push_str(&format!("    {noun}s:\n"));
        }
        let mut pairs: Vec<String> =
            keys.iter().map(|(key, value)| format!("{key}: {}", scalar(value))).collect();
        pairs.extend(restricted.then(|| format!("arch: [{}]", join(arches))));
        match &keys[..] {
            [(_, only)] if !restricted && *short => text.push_str(&format!("      - {}\n", scalar(only))),
            _ => text.push_str(&format!("      - {}\n", pairs.join("\n        "))),
        }
    }
    text
}

/// Writes `text` as a YAML scalar, in quotes unless it is plainly safe without them.
fn scalar(text: &str) -> String {
    let plain = text.starts_with(char::is_alphanumeric)
        && !text.ends_with(':')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "/:@._-+~%".contains(character));
    if plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
