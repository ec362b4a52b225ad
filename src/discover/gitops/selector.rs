//! Kubernetes' label selectors.

use super::attempt::{AttemptResult, broken};
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// Whether a map of labels meets a selector's `matchLabels` and `matchExpressions`. An empty selector matches all.
pub fn matches(selector: &Node, labels: &Node) -> AttemptResult<bool> {
    let label = |key: &str| labels.get(key).map(|value| value.text().unwrap_or_default());
    let mut wanted = selector.at("matchLabels").entries().iter();
    let mut all_hold = wanted.all(|(key, value)| label(key) == Some(value.text().unwrap_or_default()));
    for expression in selector.at("matchExpressions").items() {
        let own = label(expression.word("key").unwrap_or_default());
        let is_listed =
            own.is_some() && expression.at("values").items().iter().any(|value| value.text() == own);
        all_hold &= match expression.word("operator").unwrap_or_default() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => own.is_some(),
            "DoesNotExist" => own.is_none(),
            other => {
                return broken(format!("its selector has the unknown operator `{}`", excerpt(other, 80)));
            }
        };
    }
    Ok(all_hold)
}
