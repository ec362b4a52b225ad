//! What one resource says about operators: who runs, with which rights, and on which custom resources.
//!
//! A lock keeps these facts with each render. So the operators are judged without Helm, and a new entry under
//! `operators:` needs no new render. Facts hold names and versions, and never a secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pod_makers::{is_built_in, makes_pods};
use crate::util::yaml::{Node, Value};

/// How deep below `spec` a custom resource and its schema are read.
const MAX_DEPTH: usize = 8;
/// A longer value is no part of an image's name.
const MAX_VALUE_LENGTH: usize = 300;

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
    /// Its fields that may choose an image, by their paths: names, versions and switches. A list stands for
    /// its items, so a path may have several values. Any other key directly under `spec`, or a map directly
    /// under that, has no value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, BTreeSet<String>>,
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
    /// The fact that a resource states, if it states one. `fill` fills in the variables of an image.
    pub fn of(resource: &Node, fill: impl Fn(&str) -> String) -> Option<Self> {
        let api_version = resource.word("apiVersion")?;
        let group = api_version.split_once('/').map_or("", |(group, _version)| group);
        match (group, resource.word("kind")?) {
            ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => Some(Self::Role(role(resource))),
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

fn role(resource: &Node) -> Role {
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
                if !is_built_in(group) || makes_pods(group, name) {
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
    let mut fields = BTreeMap::new();
    for (key, child) in resource.at("spec").entries().iter().filter(|(_, child)| !child.is_null()) {
        let path = format!("spec.{}", key.value);
        find_fields(child, &path, 1, fill, &mut fields);
        fields.entry(path).or_default();
    }
    CustomResource {
        group: group.to_owned(),
        kind: text(resource, "kind"),
        name: text(resource, "metadata.name"),
        fields,
    }
}

fn find_fields(
    node: &Node,
    path: &str,
    depth: usize,
    fill: &impl Fn(&str) -> String,
    fields: &mut BTreeMap<String, BTreeSet<String>>,
) {
    match &node.value {
        _ if depth > MAX_DEPTH => {}
        Value::Null => {}
        Value::Text(text) => {
            let text = text.trim();
            let is_switch = matches!(text, "true" | "false" | "Enabled" | "Disabled");
            let is_word = (1..MAX_VALUE_LENGTH).contains(&text.len()) && !text.contains('\n');
            if is_switch || (is_word && may_choose_an_image(path)) {
                fields.entry(path.to_owned()).or_default().insert(fill(text));
            }
        }
        Value::List(items) => {
            for item in items {
                find_fields(item, path, depth + 1, fill, fields);
            }
        }
        Value::Map(entries) => {
            if depth == 2 {
                fields.entry(path.to_owned()).or_default();
            }
            for (key, child) in entries {
                find_fields(child, &format!("{path}.{}", key.value), depth + 1, fill, fields);
            }
        }
    }
}

/// Whether a field's path suggests a part of an image's name, or a choice between images.
fn may_choose_an_image(path: &str) -> bool {
    const ENDINGS: [&str; 15] = [
        "image",
        "imagename",
        "imagepath",
        "imageprefix",
        "version",
        "tag",
        "repository",
        "registry",
        "digest",
        "mode",
        "variant",
        "sha",
        "featuregates",
        "package",
        "dataplane",
    ];
    let path = path.to_ascii_lowercase();
    let is_chosen =
        path.ends_with("image.name") || path.ends_with("imagecatalogref.name") || path == "spec.type";
    let is_ordinary = path.ends_with("apiversion") || path.ends_with("defaultmode");
    is_chosen || (!is_ordinary && ENDINGS.iter().any(|ending| path.ends_with(ending)))
}
