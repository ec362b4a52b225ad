//! Which charts, artifacts and Git refs the deployers' objects use.

use serde_json::{Value, json};

use super::{digest, object, usage_with};
use crate::discover::gitops::lists_in_cluster;

/// A deployer's object. Of two kinds with one name, `group_start` picks one.
fn custom(group_start: &str, kind: &str, name: &str, fields: Value) -> Value {
    let list =
        lists_in_cluster().find(|list| list.kind == kind && list.group.starts_with(group_start)).unwrap();
    object(&format!("{}/v1beta7", list.group), kind, name, fields)
}

/// Each source as one line of its values, without its users.
fn sources_of(objects: &[Value]) -> Vec<String> {
    let usage = usage_with(objects);
    assert!(usage.is_whole(), "{usage:?}");
    let mut lines = Vec::new();
    for source in &usage.sources {
        assert!(!source.users().is_empty());
        let fields = json!(source);
        lines.push(Vec::from_iter(fields.as_object().unwrap().values().filter_map(Value::as_str)).join(" "));
    }
    lines
}

#[test]
fn fluxs_objects_give_what_they_ask_for_and_what_they_have_fetched() {
    let commit = "a".repeat(40);
    let new = digest("new");
    let old = digest("old");
    let repository = json!({"kind": "HelmRepository", "name": "charts"});
    let release = json!({
        "spec": {"chart": {"spec": {"chart": "web", "version": "2.x", "sourceRef": repository}}, "values": {"key": "hunter2"}},
        "status": {"lastAttemptedRevision": "2.1.0", "history": [{"chartName": "web", "chartVersion": "2.0.0"}]},
    });
    let by_artifact = json!({
        "spec": {"chartRef": {"kind": "OCIRepository", "name": "db"}},
        "status": {"history": [{"chartName": "db", "chartVersion": "1.0.0+abc", "ociDigest": old}]},
    });
    let artifact = json!({
        "spec": {"url": "oci://mirror:5000/db", "ref": {"semver": "1.x"}},
        "status": {"artifact": {"revision": format!("1.2.0@{new}")}},
    });
    let fleet = json!({
        "spec": {"url": "ssh://git@git.example/fleet", "ref": {"branch": "site/north"}},
        "status": {"artifact": {"revision": format!("site/north@sha1:{commit}")}},
    });
    let chart = json!({"spec": {"chart": "cache", "version": "*", "sourceRef": repository}, "status": {"artifact": {"revision": "3.0.0"}}});
    let objects = [
        custom("helm", "HelmRelease", "web", release),
        custom("helm", "HelmRelease", "db", by_artifact),
        custom("source", "HelmChart", "cache", chart),
        custom("source", "OCIRepository", "db", artifact),
        custom("source", "GitRepository", "fleet", fleet),
        custom(
            "source",
            "HelmRepository",
            "charts",
            json!({"spec": {"url": "https://me:hunter2@charts.example/a/?key=hunter2"}}),
        ),
    ];
    let expected = [
        "chart https://charts.example/a cache 3.0.0 running".to_owned(),
        "chart https://charts.example/a web 2.0.0 2.0.0 old-revision".to_owned(),
        "chart https://charts.example/a web 2.x 2.1.0 running".to_owned(),
        format!("artifact oci://mirror:5000/db {old} old-revision"),
        format!("artifact oci://mirror:5000/db 1.2.0 1.x {new} running"),
        format!("git https://git.example/fleet refs/heads/site/north {commit} running"),
    ];
    assert_eq!(sources_of(&objects), expected);
    let doubts = usage_with(&objects[..1]).doubts;
    assert!(doubts[0].contains("HelmRepository/kube-system/charts, which was not found"), "{doubts:?}");
}

#[test]
fn argo_cds_objects_give_their_sources_and_history() {
    let new = "b".repeat(40);
    let old = "c".repeat(40);
    let sources = json!([
        {"repoURL": "registry.example/charts", "chart": "web", "targetRevision": "2.*"},
        {"repoURL": "https://me:hunter2@git.example/values.git"},
    ]);
    let application = json!({
        "spec": {"sources": sources},
        "status": {
            "sync": {"comparedTo": {"sources": sources}, "revisions": ["2.1.0", new]},
            "history": [{"source": sources[1], "revision": old}],
        },
    });
    let generator = json!({"git": {"repoURL": "git@git.example:sites", "revision": "main"}});
    let set = json!({"spec": {"generators": [{"matrix": {"generators": [generator]}}]}});
    let objects =
        [custom("argo", "Application", "web", application), custom("argo", "ApplicationSet", "all", set)];
    let expected = [
        "chart oci://registry.example/charts web 2.* 2.1.0 running".to_owned(),
        "git https://git.example/sites main running".to_owned(),
        format!("git https://git.example/values.git HEAD {new} running"),
        format!("git https://git.example/values.git {old} {old} old-revision"),
    ];
    assert_eq!(sources_of(&objects), expected);
}

#[test]
fn a_tag_prefix_and_a_hydrators_second_repository_count() {
    let source =
        json!({"repoURL": "https://git.example/all", "tagPrefix": "web/", "targetRevision": "1.0.0"});
    let hydrator = json!({
        "drySource": {"repoURL": "https://git.example/dry", "targetRevision": "main"},
        "syncSource": {"repoURL": "https://git.example/wet", "targetBranch": "north"},
    });
    let specs = [json!({"source": source}), json!({"sourceHydrator": hydrator})];
    let objects = specs.map(|spec| custom("argo", "Application", "web", json!({"spec": spec})));
    let expected = [
        "git https://git.example/all web/1.0.0 running",
        "git https://git.example/dry main running",
        "git https://git.example/wet north running",
    ];
    assert_eq!(sources_of(&objects), expected);
}

#[test]
fn the_objects_of_k3s_and_the_flux_operator_give_what_they_fetch() {
    let specs = [
        json!({"chart": "web", "repo": "https://charts.example", "version": "1.0.0"}),
        json!({"chart": "oci://mirror:5000/charts/db", "version": "2.0.0"}),
        json!({"chart": "https://files.example/cache.tgz?key=hunter2"}),
        json!({"chart": "https://%{KUBERNETES_API}%/static/charts/traefik.tgz"}),
    ];
    let mut objects = Vec::from(specs.map(|spec| custom("helm", "HelmChart", "a", json!({"spec": spec}))));
    let instance = json!({"spec": {"distribution": {"artifact": "oci://mirror:5000/manifests:v1"}}});
    objects.push(custom("flux", "FluxInstance", "flux", instance));
    let expected = [
        "chart https://charts.example web 1.0.0 running",
        "chart oci://mirror:5000/charts db 2.0.0 running",
        "artifact oci://mirror:5000/manifests v1 running",
        "file https://files.example/cache.tgz running",
    ];
    assert_eq!(sources_of(&objects), expected);
}
