//! Reads made-up clusters, from files and from a mock API server.

mod files;
mod live;
mod sources;
mod workloads;

use serde_json::{Value, json};

use super::{ClusterSource, Usage, read};
use crate::model::digest::Digest;
use crate::util::error::Result;

/// An object in the namespace `kube-system`, with these further fields.
fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.into();
    if !["Node", "Namespace"].contains(&kind) {
        fields["metadata"]["namespace"] = "kube-system".into();
    }
    fields
}

fn node(name: &str, arch: &str) -> Value {
    object(
        "v1",
        "Node",
        name,
        json!({"status": {"nodeInfo": {"architecture": arch, "operatingSystem": "linux"}}}),
    )
}

fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image, "env": [{"name": "KEY", "value": "hunter2"}]}]})
}

fn pod(name: &str, image: &str) -> Value {
    object("v1", "Pod", name, json!({"spec": pod_spec(image)}))
}

/// The least that makes a whole cluster.
fn smallest_cluster() -> Vec<Value> {
    vec![
        object("v1", "Namespace", "kube-system", json!({"metadata": {"uid": "first"}})),
        object("v1", "ServiceAccount", "default", json!({})),
        node("intel", "amd64"),
        pod("dns", "dns:1"),
    ]
}

fn digest(text: &str) -> Digest {
    Digest::of(text.as_bytes())
}

fn list_of(items: &[Value]) -> String {
    serde_json::to_string_pretty(&json!({"apiVersion": "v1", "items": items, "kind": "List"})).unwrap()
}

fn read_files(contents: &[&[u8]]) -> Result<Usage> {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (number, content) in contents.iter().enumerate() {
        paths.push(folder.path().join(format!("{number}.json")));
        std::fs::write(&paths[number], content).unwrap();
    }
    Ok(read(&ClusterSource::Files(paths))?.usage)
}

/// Reads the smallest cluster with these objects before it.
fn usage_with(objects: &[Value]) -> Usage {
    let usage = read_files(&[list_of(&[objects, &smallest_cluster()[..]].concat()).as_bytes()]).unwrap();
    assert!(!serde_json::to_string(&usage).unwrap().contains("hunter2"), "{usage:#?}");
    usage
}
