//! Works out which Kubernetes workloads may create pods, from the roles that their service accounts are bound
//! to.
//!
//! Such a workload is an *operator*: it can start images that no manifest names, which a mirror would then
//! lack. Where the manifests do not settle it, as with a role that is in none of them, the workload is taken
//! to have the right. The input is *facts*, each a short summary of one resource.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::facts::{Binding, Definition, Fact, Role, Workload, is_variable};
use super::pod_makers::makes_pods;

/// The roles of every cluster that may create pods. Each other role whose name starts with `system:` may not.
const POWERFUL_ROLES: [&str; 7] = [
    "cluster-admin",
    "admin",
    "edit",
    "system:aggregate-to-edit",
    "system:node",
    "system:kube-controller-manager",
    "system:controller:*",
];
/// The other roles of every cluster that only read.
const HARMLESS_ROLES: [&str; 2] = ["view", "extension-apiserver-authentication-reader"];

/// What a workload's service account may do.
#[derive(Default)]
pub struct Powers<'a> {
    /// Why it may start pods, worded to follow its name. `None` if it may not.
    pub starts_pods: Option<String>,
    /// The API groups of the custom resources that it may watch. `*` stands for all.
    pub watches: BTreeSet<&'a str>,
}

/// The roles and bindings of all manifests.
#[derive(Default)]
pub struct Rights<'a> {
    /// By the name of a service account, or `*`: each binding for it, with the account's namespace.
    bindings: HashMap<&'a str, Vec<(&'a str, &'a Binding)>>,
    /// By kind and name.
    roles: HashMap<(&'a str, &'a str), Vec<&'a Role>>,
    cluster_roles: Vec<&'a Role>,
    /// The custom resources that have a field for an image, by API group.
    with_images: HashMap<&'a str, Vec<&'a Definition>>,
}

impl<'a> Rights<'a> {
    pub fn new(facts: impl IntoIterator<Item = &'a Fact>) -> Self {
        let mut rights = Self::default();
        for fact in facts {
            match fact {
                Fact::Binding(binding) => {
                    for (namespace, name) in binding.accounts.iter().filter_map(|both| both.split_once('/')) {
                        let namespace = if namespace.is_empty() { &binding.namespace } else { namespace };
                        let name = if is_variable(name) { "*" } else { name };
                        rights.bindings.entry(name).or_default().push((namespace, binding));
                    }
                }
                Fact::Role(role) => {
                    rights.roles.entry((&role.kind, &role.name)).or_default().push(role);
                    if role.kind == "ClusterRole" {
                        rights.cluster_roles.push(role);
                    }
                }
                Fact::Definition(definition) => {
                    rights.with_images.entry(&definition.group).or_default().push(definition);
                }
                Fact::Workload(_) | Fact::Resource(_) => {}
            }
        }
        rights
    }

    pub fn of(&self, workload: &Workload) -> Powers<'a> {
        let mut watches = BTreeSet::new();
        let mut creates = BTreeSet::new();
        let mut by_role_name = BTreeSet::new();
        let for_account = [workload.account.as_str(), "*"].map(|name| self.bindings.get(name));
        let mut for_account = Vec::from_iter(for_account.into_iter().flatten());
        if is_variable(&workload.account) {
            for_account.extend(self.bindings.values());
        }
        for (namespace, binding) in for_account.into_iter().flatten() {
            if !may_be_same(namespace, &workload.namespace) {
                continue;
            }
            let roles = self.roles_of(binding);
            by_role_name.extend(doubt_of_role_name(binding, roles.is_empty()));
            for role in roles {
                creates.extend(aggregates_edit(role).then_some("pods"));
                watches.extend(role.watches.iter().map(String::as_str));
                creates.extend(role.creates.iter().filter_map(|right| self.pod_maker(right)));
            }
        }
        let starts_pods = match creates.is_empty() {
            true => by_role_name.pop_first(),
            false => {
                Some(format!("may create {}", crate::util::wording::some_of(&Vec::from_iter(creates), 3)))
            }
        };
        Powers { starts_pods, watches }
    }

    /// The roles that a binding may mean, with all that they aggregate.
    fn roles_of(&self, binding: &Binding) -> Vec<&'a Role> {
        let named = self.roles.get(&(binding.role_kind.as_str(), binding.role.as_str()));
        let named = named.into_iter().flatten().copied();
        let mut roles = Vec::from_iter(named.filter(|role| may_be_same(&role.namespace, &binding.namespace)));
        let mut seen = HashSet::<&str>::from_iter(roles.iter().map(|role| role.name.as_str()));
        let mut next = 0;
        while let Some(role) = roles.get(next).copied() {
            next += 1;
            for selector in &role.aggregates {
                let is_selected =
                    |other: &Role| selector.iter().all(|(key, value)| other.labels.get(key) == Some(value));
                for other in self.cluster_roles.iter().copied().filter(|other| is_selected(other)) {
                    if seen.insert(&other.name) {
                        roles.push(other);
                    }
                }
            }
        }
        roles
    }

    /// What a right to create `group/resource` covers that makes pods, if anything.
    fn pod_maker(&self, right: &'a str) -> Option<&'a str> {
        let (group, resource) = right.split_once('/')?;
        if makes_pods(group, resource) {
            return Some(if resource == "*" { "workloads" } else { resource });
        }
        let in_group = self.with_images.iter().filter(|(own, _)| group == "*" || **own == group);
        let definitions = in_group.flat_map(|(_, definitions)| definitions).copied();
        let covered = definitions.filter(|definition| resource == "*" || definition.plural == resource);
        covered.map(|definition| definition.plural.as_str()).min()
    }
}

/// Whether a role takes in the rights of the built-in `edit` or `admin`, which are in no manifest.
fn aggregates_edit(role: &Role) -> bool {
    let is_built_in_label = |label: &String| {
        let ending = label.strip_prefix("rbac.authorization.k8s.io/aggregate-to-");
        matches!(ending, Some("edit" | "admin")) || label == "kubernetes.io/bootstrapping"
    };
    role.aggregates.iter().any(|selector| selector.keys().all(is_built_in_label))
}

/// Why a binding may let its accounts create pods, going only by its role's name.
fn doubt_of_role_name(binding: &Binding, is_missing: bool) -> Option<String> {
    let Binding { role_kind, role, .. } = binding;
    let is_it = |known: &&str| known.strip_suffix('*').map_or(known == role, |start| role.starts_with(start));
    if role_kind == "ClusterRole" && POWERFUL_ROLES.iter().any(is_it) {
        return Some(format!("has the ClusterRole {role}"));
    }
    let is_harmless = role.starts_with("system:") || HARMLESS_ROLES.contains(&role.as_str());
    (is_missing && !is_harmless)
        .then(|| format!("has the {role_kind} {role}, which is in none of the manifests"))
}

/// Whether two namespaces may be the same. One that is empty is not known, and neither is a variable.
fn may_be_same(first: &str, second: &str) -> bool {
    let is_open = |namespace: &str| namespace.is_empty() || namespace == "*" || is_variable(namespace);
    first == second || is_open(first) || is_open(second)
}
