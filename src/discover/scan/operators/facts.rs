//! Reduces a Kubernetes resource to a *fact*: the little of it that is needed in order to find operators.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. Workloads, roles and bindings show who may create pods. Custom resources and their
//! definitions show what an operator is asked to start.
//!
//! The lock file keeps these facts with the result of each Helm render. So the operators are judged without
//! Helm, and a new entry under `operators:` needs no new render. Facts hold names and versions, and never a
//! secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::fields::{self, Fields, MAX_DEPTH, may_choose_an_image};
use super::pod_makers::{is_built_in, makes_pods};
use crate::util::yaml::Node;

/// One resource, reduced to what matters for finding operators and their images.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Fact {
    Workload(Workload),
    Role(Role),
    Binding(Binding),
    Definition(Definition),
    Resource(CustomResource),
}

/// A resource that runs pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub kind: String,
    /// Empty if the manifests do not say. The same holds for each namespace below.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The name of its service account.
    pub account: String,
    /// The images of its containers as they are written, without those of init containers.
    pub images: Vec<String>,
    /// The names of its variables and flags that may change the name of an image, such as `AGENT_VERSION`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub settings: BTreeSet<String>,
}

/// A `Role` or a `ClusterRole`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// What it may create, each as `group/resource`. Either part may be `*`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub creates: BTreeSet<String>,
    /// The API groups of the custom resources that it may watch. `*` stands for all.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub watches: BTreeSet<String>,
    /// The labels by which another `ClusterRole` may take in its rights.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// It takes in the rights of each `ClusterRole` that has all the labels of one of these sets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aggregates: Vec<BTreeMap<String, String>>,
}

/// A `RoleBinding` or a `ClusterRoleBinding`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Binding {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub role_kind: String,
    pub role: String,
    /// The service accounts that it is for, each as `namespace/name`. The name `*` stands for all. An empty
    /// namespace is that of the binding, and the namespace `*` stands for all.
    pub accounts: BTreeSet<String>,
}

/// A `CustomResourceDefinition` whose schema has a field for an image.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// The paths of those fields, such as `spec.image`. Fields inside a list are left out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub image_fields: BTreeSet<String>,
}

/// A resource of an API group that is not Kubernetes' own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CustomResource {
    pub group: String,
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: Fields,
}

impl CustomResource {
    pub fn values(&self, path: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.fields.get(path).into_iter().flatten()
    }

    /// Whether the field at `path`, or one below it, is among [`CustomResource::fields`].
    pub fn has(&self, path: &str) -> bool {
        let below = format!("{path}.");
        let next = self.fields.range(below.clone()..).next();
        self.fields.contains_key(path) || next.is_some_and(|(other, _)| other.starts_with(&below))
    }
}

impl Fact {
    /// The fact that a resource states, if it states one. `fill` fills in the variables of an image, and
    /// `deploys` says whether a resource deploys others.
    pub fn of(resource: &Node, fill: impl Fn(&str) -> String, deploys: fn(&Node) -> bool) -> Option<Self> {
        let api_version = resource.word("apiVersion")?;
        let group = api_version.split_once('/').map_or("", |(group, _version)| group);
        match (group, resource.word("kind")?) {
            ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => {
                Some(Self::Role(role(resource, deploys)))
            }
            ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => {
                binding(resource).map(Self::Binding)
            }
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                definition(resource).map(Self::Definition)
            }
            _ if let Some(workload) = workload(resource, &fill) => Some(Self::Workload(workload)),
            _ if is_built_in(group) => None,
            _ => Some(Self::Resource(custom_resource(resource, group, &fill))),
        }
    }

    /// Makes a binding count for its accounts in `namespace` too. Kustomize moves a binding's subjects along
    /// with their service accounts.
    pub fn move_subjects_to(&mut self, namespace: &str) {
        if let Self::Binding(Binding { accounts, .. }) = self {
            let names =
                accounts.iter().filter_map(|both| Some(both.split_once('/')?.1)).filter(|name| *name != "*");
            let moved = Vec::from_iter(names.map(|name| format!("{namespace}/{name}")));
            accounts.extend(moved);
        }
    }

    /// Whether a variable stands where it could decide if a workload is an operator, or what that starts.
    pub fn has_variable(&self) -> bool {
        match self {
            Self::Workload(workload) => is_variable(&workload.account),
            Self::Binding(binding) => {
                binding.accounts.iter().chain([&binding.role]).any(|text| is_variable(text))
            }
            Self::Resource(resource) => resource.fields.values().flatten().any(|text| is_variable(text)),
            Self::Role(_) | Self::Definition(_) => false,
        }
    }

    /// Puts the resource into the namespace that it is applied in.
    pub fn move_to(&mut self, applied_in: &str) {
        match self {
            Self::Role(Role { kind, .. }) if kind == "ClusterRole" => {}
            Self::Workload(Workload { namespace, .. })
            | Self::Role(Role { namespace, .. })
            | Self::Binding(Binding { namespace, .. }) => applied_in.clone_into(namespace),
            Self::Definition(_) | Self::Resource(_) => {}
        }
    }
}

/// Whether a text has a variable in it, and so may stand for anything.
pub fn is_variable(text: &str) -> bool {
    text.contains(['$', '{'])
}

fn text(node: &Node, path: &str) -> String {
    node.word(path).unwrap_or_default().to_owned()
}

fn words<'a>(node: &'a Node, key: &str) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
    node.at(key).items().iter().map(|item| item.text().unwrap_or_default().trim())
}

fn labels(map: &Node) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for (key, value) in map.entries() {
        labels.insert(key.value.clone(), value.text().unwrap_or_default().to_owned());
    }
    labels
}

fn workload(resource: &Node, fill: &impl Fn(&str) -> String) -> Option<Workload> {
    let path = match resource.word("kind")? {
        "Pod" => "spec",
        "CronJob" => "spec.jobTemplate.spec.template.spec",
        "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "ReplicaSet"
        | "ReplicationController"
        | "Job"
        | "Rollout"
        | "DeploymentConfig"
        | "Service"
        | "CloneSet" => "spec.template.spec",
        _ => return None,
    };
    let pod = resource.at(path);
    let containers = pod.at("containers").items();
    let images = Vec::from_iter(containers.iter().filter_map(|container| container.word("image")).map(fill));
    if images.is_empty() {
        return None;
    }
    let account = pod.word("serviceAccountName").or(pod.word("serviceAccount")).unwrap_or("default");
    let name = resource.word("metadata.name").or(resource.word("metadata.generateName"));
    Some(Workload {
        kind: text(resource, "kind"),
        namespace: text(resource, "metadata.namespace"),
        name: name.unwrap_or_default().to_owned(),
        account: account.to_owned(),
        images,
        settings: containers.iter().flat_map(settings).collect(),
    })
}

/// See [`Workload::settings`].
fn settings(container: &Node) -> Vec<String> {
    let mut named = Vec::new();
    for variable in container.at("env").items() {
        let value = variable.word("value").or(variable.get("valueFrom").map(|_| ""));
        named.extend(variable.word("name").zip(value));
    }
    for flag in
        words(container, "command").chain(words(container, "args")).filter(|word| word.starts_with('-'))
    {
        named.push(flag.split_once('=').unwrap_or((flag, "")));
    }
    // A scan finds a whole image by itself.
    let is_whole_image = |value: &str| value.contains('/') && crate::discover::scan::split(value).0 != value;
    named.retain(|(name, value)| {
        !name.contains(char::is_whitespace) && may_choose_an_image(name) && !is_whole_image(value)
    });
    named.into_iter().map(|(name, _)| name.to_owned()).collect()
}

fn role(resource: &Node, deploys: fn(&Node) -> bool) -> Role {
    let mut creates = BTreeSet::new();
    let mut watches = BTreeSet::new();
    for rule in resource.at("rules").items() {
        if words(rule, "verbs").any(|verb| verb == "watch" || verb == "*") {
            let groups = words(rule, "apiGroups").filter(|group| *group == "*" || !is_built_in(group));
            watches.extend(groups.map(str::to_owned));
        }
        if !words(rule, "verbs").any(|verb| verb == "create" || verb == "*") {
            continue;
        }
        for group in words(rule, "apiGroups") {
            // A subresource, such as `pods/exec`, starts no pod.
            for name in words(rule, "resources").filter(|name| !name.contains('/')) {
                if name == "*" {
                    creates
                        .extend(deploying_resource(group, deploys).map(|plural| format!("{group}/{plural}")));
                }
                if group == "*" || !is_built_in(group) || makes_pods(group, name) {
                    creates.insert(format!("{group}/{name}"));
                }
            }
        }
    }
    let kind = text(resource, "kind");
    let is_cluster_role = kind == "ClusterRole";
    // `matchExpressions` is not read, so a selector that has it takes in too much and never too little.
    let selectors = resource.at("aggregationRule.clusterRoleSelectors").items();
    let aggregates = Vec::from_iter(selectors.iter().map(|selector| labels(selector.at("matchLabels"))));
    let has_rights_to_give = is_cluster_role && !(creates.is_empty() && aggregates.is_empty());
    Role {
        kind,
        namespace: if is_cluster_role { String::new() } else { text(resource, "metadata.namespace") },
        name: text(resource, "metadata.name"),
        labels: if has_rights_to_give { labels(resource.at("metadata.labels")) } else { BTreeMap::new() },
        creates,
        watches,
        aggregates,
    }
}

/// The plural of a resource in `group` that deploys others, if a deployer has one there.
fn deploying_resource(group: &str, deploys: fn(&Node) -> bool) -> Option<String> {
    let is_in_group = |kind: &&str| {
        deploys(&Node::map([
            ("apiVersion", Node::string(format!("{group}/v1"))),
            ("kind", Node::string(*kind)),
        ]))
    };
    let kind = ["Application", "HelmChart", "HelmRelease", "Kustomization"].into_iter().find(is_in_group)?;
    Some(format!("{}s", kind.to_lowercase()))
}

/// `None` for a binding that is for no service account.
fn binding(resource: &Node) -> Option<Binding> {
    let accounts = BTreeSet::from_iter(resource.at("subjects").items().iter().filter_map(account));
    (!accounts.is_empty()).then(|| Binding {
        namespace: text(resource, "metadata.namespace"),
        role_kind: text(resource, "roleRef.kind"),
        role: text(resource, "roleRef.name"),
        accounts,
    })
}

/// A binding's subject in the form of [`Binding::accounts`].
fn account(subject: &Node) -> Option<String> {
    let name = subject.word("name")?;
    match (subject.word("kind")?, name) {
        ("ServiceAccount", _) => Some(format!("{}/{name}", text(subject, "namespace"))),
        ("User", _) => Some(name.strip_prefix("system:serviceaccount:")?.replacen(':', "/", 1)),
        ("Group", "system:serviceaccounts" | "system:authenticated") => Some("*/*".to_owned()),
        ("Group", _) => Some(format!("{}/*", name.strip_prefix("system:serviceaccounts:")?)),
        _ => None,
    }
}

fn definition(resource: &Node) -> Option<Definition> {
    let mut image_fields = BTreeSet::new();
    let mut has_image = false;
    for version in resource.at("spec.versions").items() {
        let spec = version.at("schema.openAPIV3Schema.properties.spec");
        has_image |= find_image_fields(spec, Some("spec"), 0, &mut image_fields);
    }
    has_image.then(|| Definition {
        group: text(resource, "spec.group"),
        kind: text(resource, "spec.names.kind"),
        plural: text(resource, "spec.names.plural"),
        image_fields,
    })
}

/// Returns whether a schema has a field for an image. Adds the path of each to `found`, unless `path` is
/// `None`, which means that the schema is inside a list.
fn find_image_fields(schema: &Node, path: Option<&str>, depth: usize, found: &mut BTreeSet<String>) -> bool {
    if depth > MAX_DEPTH || schema.is_null() {
        return false;
    }
    let mut has_image = find_image_fields(schema.at("items"), None, depth + 1, found);
    for (key, property) in schema.at("properties").entries() {
        let below = path.map(|path| format!("{path}.{}", key.value));
        let name = key.to_ascii_lowercase();
        if name.ends_with("image") || name == "imagename" {
            found.extend(below);
            has_image = true;
        } else {
            has_image |= find_image_fields(property, below.as_deref(), depth + 1, found);
        }
    }
    has_image
}

fn custom_resource(resource: &Node, group: &str, fill: &impl Fn(&str) -> String) -> CustomResource {
    CustomResource {
        group: group.to_owned(),
        kind: text(resource, "kind"),
        name: text(resource, "metadata.name"),
        fields: fields::of(resource, fill),
    }
}
