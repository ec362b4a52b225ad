//! Decides whether files from `kubectl get` hold a whole cluster.
//!
//! kubectl does not write down what it was asked for, and a kind with no objects leaves no trace. So the files must
//! bear out that they come from [`command`]:
//!
//! - They have namespaces, nodes and pods.
//! - Each namespace has a service account. Every namespace is given one, so `-n` or `-l` shows as a gap.
//! - They have each kind that another object points to: an owner, or the revisions that a controller keeps.
//! - They show each deployer's kind that is installed, by an object or by an empty list of that type.
//! - They have the definitions of custom resources, if a deployer runs.
//!
//! A kind that nothing need point to, and that the files do not show, is *unproven*. That is a doubt only if an
//! earlier read has found that kind.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::objects::{Content, Object, ObjectList, Unread};
use crate::util::wording::some_of;

const ALWAYS_THERE: [&str; 3] = ["namespaces", "nodes", "pods"];
/// The built-in kinds that may have no pod, and so leave no trace in other objects.
const TRACELESS: [&str; 3] = ["CronJob", "PodTemplate", "ReplicationController"];
const DEFINITION: &str = "CustomResourceDefinition";
const DEFINITIONS_PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";
/// What the deployers' own workloads have in that label.
const DEPLOYER_NAMES: [&str; 2] = ["flux", "argocd"];

/// The command whose output is whole for a cluster with no deployer.
pub fn command() -> String {
    let plurals = Vec::from_iter(ObjectList::built_in().map(|list| list.plural)).join(",");
    format!("kubectl get -A -o json {plurals},serviceaccounts,customresourcedefinitions > cluster.json")
}

/// The `apiVersion` and `kind` of an object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TypeName {
    pub api_version: String,
    pub kind: String,
}

/// What the files show, and what they say must exist. Lists go by [`ObjectList::name`].
#[derive(Default)]
pub struct Coverage {
    shown: BTreeSet<String>,
    implied: BTreeSet<String>,
    /// Each deployer's list that is installed, with its path on the API server.
    installed: BTreeMap<String, String>,
    shows_definitions: bool,
    runs_deployer: bool,
    namespaces: BTreeSet<String>,
    namespaces_with_account: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Progress {
    phase: Value,
    observed_generation: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    versions: Vec<DefinedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DefinedVersion {
    name: String,
    served: bool,
}

impl Coverage {
    /// Notes a list of one type, which may be empty.
    pub fn note_list(&mut self, item_type: &TypeName) {
        self.shows_definitions |= item_type.kind == DEFINITION;
        self.shown.extend(ObjectList::find(&item_type.api_version, &item_type.kind).map(|list| list.name()));
    }

    pub fn note_object(&mut self, type_name: &TypeName, json: &str) -> serde_json::Result<()> {
        match (type_name.kind.as_str(), ObjectList::find(&type_name.api_version, &type_name.kind)) {
            (DEFINITION, _) => self.note_definition(&serde_json::from_str(json)?),
            ("ServiceAccount", _) if type_name.api_version == "v1" => {
                let account: Object<Unread, Unread> = serde_json::from_str(json)?;
                self.namespaces_with_account.insert(account.metadata.namespace);
            }
            (_, Some(list)) => self.note_listed(&list, serde_json::from_str(json)?),
            (_, None) => {}
        }
        Ok(())
    }

    fn note_listed(&mut self, list: &ObjectList, object: Object<Unread, Progress>) {
        self.shown.insert(list.name());
        let whole = object.metadata.labels.get(PART_OF_LABEL);
        self.runs_deployer |= whole.is_some_and(|name| DEPLOYER_NAMES.contains(&name.as_str()));
        for owner in &object.metadata.owner_references {
            self.implied.extend(ObjectList::find(&owner.api_version, &owner.kind).map(|list| list.name()));
        }
        // A controller makes the first revision when it first sees a workload.
        let revisions = match list.kind {
            "Deployment" => ObjectList::find("apps/v1", "ReplicaSet"),
            "StatefulSet" | "DaemonSet" => ObjectList::find("apps/v1", "ControllerRevision"),
            _ => None,
        };
        if !object.status.observed_generation.is_null() {
            self.implied.extend(revisions.map(|list| list.name()));
        }
        if matches!(list.content, Content::Namespace) && object.status.phase != "Terminating" {
            self.namespaces.insert(object.metadata.name);
        }
    }

    fn note_definition(&mut self, definition: &Object<Definition, Unread>) {
        self.shows_definitions = true;
        let list = ObjectList::of_deployers().find(|list| list.name() == definition.metadata.name);
        let version = definition.spec.versions.iter().find(|version| version.served);
        if let Some((list, version)) = list.zip(version) {
            self.installed.insert(list.name(), list.path(&version.name));
        }
    }

    /// What the files lack, each with the command that supplies it.
    pub fn doubts(&self) -> Vec<String> {
        let mut lacking = Vec::new();
        for name in ObjectList::built_in().map(|list| list.name()) {
            let must_exist = ALWAYS_THERE.contains(&name.as_str()) || self.implied.contains(&name);
            if must_exist && !self.shown.contains(&name) {
                lacking.push(name);
            }
        }
        if self.runs_deployer && !self.shows_definitions {
            lacking.push("customresourcedefinitions".to_owned());
        }
        let unproven = Vec::from_iter(self.namespaces.difference(&self.namespaces_with_account));
        if !unproven.is_empty() {
            lacking.push(format!("the service accounts of {}", some_of(&unproven, 3)));
        }
        let mut doubts = Vec::new();
        if !lacking.is_empty() {
            let lacking = lacking.join(", ");
            doubts.push(format!(
                "the files are not the whole cluster, since they lack {lacking}: run `{}`",
                command()
            ));
        }
        for (name, path) in self.installed.iter().filter(|(name, _)| !self.shown.contains(*name)) {
            doubts.push(format!("the files lack {name}: run `{}`", append_command(path)));
        }
        doubts
    }

    /// Each unproven kind, with the doubt that arises if an earlier read has found it.
    pub fn unproven_kinds(&self) -> BTreeMap<&'static str, String> {
        let doubt = |name: &str, path: &str| {
            format!("the cluster had {name}, and the files show none: run `{}`", append_command(path))
        };
        let mut unproven = BTreeMap::new();
        for list in ObjectList::built_in().filter(|list| TRACELESS.contains(&list.kind)) {
            if !self.shown.contains(&list.name()) {
                unproven.insert(list.kind, doubt(&list.name(), &list.path("v1")));
            }
        }
        if !self.shows_definitions {
            for list in ObjectList::of_deployers() {
                unproven.insert(list.kind, doubt("custom resources", DEFINITIONS_PATH));
            }
            // Two deployers may have a kind of one name.
            for list in ObjectList::of_deployers().filter(|list| self.shown.contains(&list.name())) {
                unproven.remove(list.kind);
            }
        }
        unproven
    }
}

/// The command that adds one list to the files. Its output names the kind, even if there is no such object.
fn append_command(path: &str) -> String {
    format!("kubectl get --raw {path} >> cluster.json")
}
