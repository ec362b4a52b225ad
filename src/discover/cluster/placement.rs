//! Works out on which architectures a pod may land, by matching its spec against the cluster's nodes.
//!
//! A *placement* is all that a pod's spec says about its node. Whatever is not understood allows every node.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::objects::{PodSpec, Taint, Toleration, or_empty};
use crate::model::platform::Arch;

pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const OS_LABEL: &str = "kubernetes.io/os";
const REQUIRED_TERMS: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
/// The starts of the taints that say what state a node is in now, and that a new node will lose.
const PASSING_TAINTS: [&str; 5] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
];

/// What decides whether a pod may land on a node.
pub struct ClusterNode {
    /// `None` for a node that stowage does not mirror for.
    pub arch: Option<Arch>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

/// A cluster's nodes, by name.
pub type ClusterNodes = BTreeMap<String, ClusterNode>;

/// Where a pod may land.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Placement {
    OnNode(String),
    Scheduled(Constraints),
}

/// What the scheduler must honour.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Constraints {
    selector: BTreeMap<String, String>,
    /// A node must match one of these, unless there is none.
    terms: Vec<Term>,
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    #[serde(deserialize_with = "or_empty")]
    match_expressions: Vec<Requirement>,
    #[serde(deserialize_with = "or_empty")]
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(deserialize_with = "or_empty")]
    values: Vec<String>,
}

impl Placement {
    pub fn of(spec: &PodSpec) -> Self {
        if spec.node_name.is_empty() { Self::scheduled(spec) } else { Self::OnNode(spec.node_name.clone()) }
    }

    /// Where a template's pods may land. A RuntimeClass, which is not read, may give them any toleration.
    pub fn of_template(spec: &PodSpec) -> Self {
        let mut placement = Self::of(spec);
        if let Self::Scheduled(constraints) = &mut placement
            && spec.runtime_class_name.is_some()
        {
            constraints.tolerations =
                vec![Toleration { operator: "Exists".to_owned(), ..Toleration::default() }];
        }
        placement
    }

    /// Where the scheduler may put a pod like this one, whichever node this one has.
    pub fn scheduled(spec: &PodSpec) -> Self {
        let terms =
            spec.affinity.pointer(REQUIRED_TERMS).and_then(|terms| Vec::<Term>::deserialize(terms).ok());
        Self::Scheduled(Constraints {
            selector: spec.node_selector.clone(),
            terms: terms.unwrap_or_default(),
            tolerations: spec.tolerations.clone(),
        })
    }

    pub fn arches(&self, nodes: &ClusterNodes) -> BTreeSet<Arch> {
        match self {
            Self::OnNode(name) => match nodes.get(name) {
                Some(node) => node.arch.into_iter().collect(),
                None => all_arches(nodes),
            },
            Self::Scheduled(constraints) => constraints.arches(nodes),
        }
    }
}

pub fn all_arches(nodes: &ClusterNodes) -> BTreeSet<Arch> {
    nodes.values().filter_map(|node| node.arch).collect()
}

impl Constraints {
    fn arches(&self, nodes: &ClusterNodes) -> BTreeSet<Arch> {
        let mut fitting = Vec::from_iter(nodes.iter().filter(|(name, node)| self.allow(name, node)));
        if fitting.is_empty() {
            // A label or a taint may change at any time, but a node's platform does not.
            fitting.extend(nodes.iter().filter(|(_, node)| self.allow_labels(node, None, is_platform_label)));
        }
        fitting.into_iter().filter_map(|(_, node)| node.arch).collect()
    }

    fn allow(&self, name: &str, node: &ClusterNode) -> bool {
        self.allow_labels(node, Some(name), |_| true) && node.taints.iter().all(|taint| self.tolerate(taint))
    }

    /// Whether a node has the labels that are asked for, among those that `counts` picks. The node's name counts if
    /// it is given.
    fn allow_labels(&self, node: &ClusterNode, name: Option<&str>, counts: fn(&str) -> bool) -> bool {
        let label = |key: &str| {
            let stable_key = key.strip_prefix("beta.").filter(|_| is_platform_label(key));
            node.labels.get(stable_key.unwrap_or(key)).map(String::as_str)
        };
        let matches_term = |term: &Term| {
            let mut expressions = term.match_expressions.iter().filter(|rule| counts(&rule.key));
            let mut fields = term.match_fields.iter().filter(|_| name.is_some());
            expressions.all(|rule| rule.allows(label(&rule.key))) && fields.all(|rule| rule.allows(name))
        };
        let is_selected =
            self.selector.iter().all(|(key, value)| !counts(key) || label(key) == Some(value.as_str()));
        is_selected && (self.terms.is_empty() || self.terms.iter().any(matches_term))
    }

    fn tolerate(&self, taint: &Taint) -> bool {
        let covers = |toleration: &Toleration| {
            let needs_value = ["", "Equal"].contains(&toleration.operator.as_str());
            (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (!needs_value || toleration.value == taint.value)
        };
        !["NoSchedule", "NoExecute"].contains(&taint.effect.as_str())
            || PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start))
            || self.tolerations.iter().any(covers)
    }
}

fn is_platform_label(key: &str) -> bool {
    [ARCH_LABEL, OS_LABEL].contains(&key.strip_prefix("beta.").unwrap_or(key))
}

impl Requirement {
    fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);
        let number = value.and_then(|value| value.parse::<i64>().ok());
        let bound = self.values.first().and_then(|bound| bound.parse::<i64>().ok());
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => number.zip(bound).is_some_and(|(number, bound)| number > bound),
            "Lt" => number.zip(bound).is_some_and(|(number, bound)| number < bound),
            _ => true,
        }
    }
}
