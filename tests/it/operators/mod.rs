//! Operators, which start images that no manifest names, and the waivers that settle a doubt.

mod entries;
mod offers;
mod rights;
mod settings;
mod waivers;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

const RBAC: &str = "apiVersion: rbac.authorization.k8s.io/v1";

/// A site whose lists name the folder `fleet`. Upstream has `operator:v1`, `operator:v2`, and `agent` and `db`
/// with the tags `v1`, `v2` and `9`.
struct Site {
    upstream: Upstream,
    sandbox: Sandbox,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    fn new() -> Self {
        let site = Self { upstream: Upstream::start(), sandbox: Sandbox::new() };
        for name in ["operator", "agent", "db"] {
            for tag in ["v1", "v2", "9"] {
                let name = format!("{name}:{tag}");
                site.upstream.push(&name, &Image::multi(&["amd64", "arm64"], &name));
            }
        }
        site.list("manifests", &["../fleet"]);
        site
    }

    /// Writes a file in which `HOST` stands for upstream's. Each line that starts with `{` is a document.
    fn put(&self, path: &str, text: &str) -> &Self {
        self.write(path, text.replace("HOST", &self.upstream.host()).replace("}\n{", "}\n---\n{"));
        self
    }

    /// The names in the store after a download, without the host.
    #[track_caller]
    fn downloaded(&self) -> Vec<String> {
        self.run("download").ok();
        let host = format!("{}/", self.upstream.host());
        self.names().keys().map(|name| name.replace(&host, "")).collect()
    }

    /// What preflight fails on for arm64, with `HOST` for upstream's.
    #[track_caller]
    fn missing(&self) -> Vec<Value> {
        let run = self.run("preflight --json --arch arm64");
        let report: Value = serde_json::from_str(&run.stdout.replace(&self.upstream.host(), "HOST")).unwrap();
        let missing = report["missing"].as_array().unwrap().clone();
        run.exits(i32::from(!missing.is_empty()));
        missing
    }

    /// The names of those findings.
    #[track_caller]
    fn red(&self) -> BTreeSet<String> {
        self.missing().iter().map(|finding| finding["ref"].as_str().unwrap().to_owned()).collect()
    }
}

/// The Deployment `ops/store`, which runs as the service account `store`.
fn workload(tag: &str) -> String {
    let pod = format!("{{serviceAccountName: store, containers: [{{image: 'HOST/operator:{tag}'}}]}}");
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: store, namespace: ops}}, spec: {{template: {{spec: {pod}}}}}}}\n"
    )
}

fn cluster_role(name: &str, body: &str) -> String {
    format!("{{{RBAC}, kind: ClusterRole, metadata: {{name: {name}, labels: {{of: {name}}}}}, {body}}}\n")
}

fn binding(role: &str, subject: &str) -> String {
    format!(
        "{{{RBAC}, kind: ClusterRoleBinding, roleRef: {{kind: ClusterRole, name: '{role}'}}, subjects: [{subject}]}}\n"
    )
}

const ACCOUNT: &str = "{kind: ServiceAccount, name: store, namespace: ops}";

/// A workload that may create StatefulSets and watch the resources of `db.example`.
fn operator(tag: &str) -> String {
    let rules = "rules: [{apiGroups: [apps], resources: [statefulsets], verbs: [create]}, \
                 {apiGroups: [db.example], resources: [stores], verbs: [watch]}]";
    workload(tag) + &cluster_role("store", rules) + &binding("store", ACCOUNT)
}

/// The definition of a `Store`, which has the field `spec.image`.
const DEFINITION: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: db.example, \
    names: {kind: Store, plural: stores}, versions: [{schema: {openAPIV3Schema: {properties: {spec: {properties: {image: {}}}}}}}]}}\n";

fn store(name: &str, spec: &str) -> String {
    format!("{{apiVersion: db.example/v1, kind: Store, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}
