//! Evaluates Kubernetes' label selectors.
//!
//! Some resources choose others by their labels, as an Argo CD `ApplicationSet` chooses clusters. stowage
//! makes the same choice to learn what is deployed.

use super::attempt::{AttemptResult, broken};
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// What a [`Requirement`] asks of a label.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One condition of a selector.
pub struct Requirement<'a> {
    pub key: &'a str,
    pub operator: Operator,
    pub values: Vec<&'a str>,
}

impl Requirement<'_> {
    /// Whether it holds for the label's value, which is `None` if there is no such label.
    pub fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(&value));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

/// The conditions in a selector's `matchLabels` and `matchExpressions`.
pub fn requirements(selector: &Node) -> AttemptResult<Vec<Requirement<'_>>> {
    let mut all = Vec::new();
    for (key, value) in selector.at("matchLabels").entries() {
        all.push(Requirement {
            key: &key.value,
            operator: Operator::In,
            values: vec![value.text().unwrap_or_default()],
        });
    }
    for expression in selector.at("matchExpressions").items() {
        let operator = match expression.word("operator").unwrap_or_default() {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            other => {
                return broken(format!("its selector has the unknown operator `{}`", excerpt(other, 80)));
            }
        };
        let values = expression.at("values").items().iter().filter_map(Node::text).collect();
        all.push(Requirement { key: expression.word("key").unwrap_or_default(), operator, values });
    }
    Ok(all)
}

/// Whether a map of labels meets a selector's `matchLabels` and `matchExpressions`. An empty selector matches all.
pub fn matches(selector: &Node, labels: &Node) -> AttemptResult<bool> {
    let label = |key: &str| labels.get(key).map(|value| value.text().unwrap_or_default());
    Ok(requirements(selector)?.iter().all(|requirement| requirement.holds(label(requirement.key))))
}
