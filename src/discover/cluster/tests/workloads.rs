//! Which images pods, templates and nodes use, and on which architectures.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{digest, node, object, pod, pod_spec, usage_with};
use crate::discover::cluster::{How, Usage, UsedImage};
use crate::util::wording::join;

fn image<'a>(usage: &'a Usage, name: &str) -> &'a UsedImage {
    usage.images.iter().find(|image| image.name == name).unwrap_or_else(|| panic!("no {name} in {usage:#?}"))
}

#[test]
fn each_runtimes_image_id_gives_the_build() {
    let forms = ["host:5000/app@sha256:", "docker-pullable://app@sha256:", "docker://sha256:", "sha256:", ""];
    let mut pods = Vec::new();
    for (number, form) in forms.iter().enumerate() {
        let id = format!("{form}{}", digest(form).hex());
        pods.push(pod(&format!("app-{number}"), "app:1"));
        pods[number]["status"] =
            json!({"containerStatuses": [{"name": "main", "image": "other:2", "imageID": id}]});
    }
    let usage = usage_with(&pods);
    assert!(usage.is_whole());
    assert_eq!(image(&usage, "app:1").builds, BTreeSet::from(forms.map(digest)));
    assert_eq!(image(&usage, "app:1").users, [0, 1, 2].map(|number| format!("Pod/kube-system/app-{number}")));
    pods[0]["status"]["containerStatuses"][0]["imageID"] = "app@md5:00".into();
    assert!(usage_with(&pods).doubts[0].contains("app@md5:00"));
}

#[test]
fn all_of_a_pods_images_count_and_failing_pulls_are_named() {
    let mut busy = pod("busy", "main:1");
    busy["spec"]["initContainers"] = json!([{"name": "init", "image": "init:1"}]);
    busy["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "debug:1"}]);
    busy["spec"]["volumes"] =
        json!([{"name": "tmp", "emptyDir": {}}, {"name": "data", "image": {"reference": "data:1"}}]);
    let mount =
        json!({"name": "data", "volumeStatus": {"image": {"imageRef": format!("data@{}", digest("data"))}}});
    busy["status"] = json!({
        "initContainerStatuses": [{"name": "init", "state": {"waiting": {"reason": "ErrImagePull", "message": "hunter2"}}}],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}, "volumeMounts": [mount]}],
    });
    let usage = usage_with(&[busy.clone(), busy]);
    let names = Vec::from_iter(usage.images.iter().map(|image| image.name.as_str()));
    assert_eq!(names, ["data:1", "debug:1", "dns:1", "init:1", "main:1"]);
    assert_eq!(image(&usage, "data:1").builds, BTreeSet::from([digest("data")]));
    let failing =
        json!([{"image": "init:1", "reason": "ErrImagePull", "pods": 1, "users": ["Pod/kube-system/busy"]}]);
    assert_eq!(json!(usage.failing), failing);
}

#[test]
fn every_template_counts_even_with_no_replica() {
    let spec = |image: &str| json!({"replicas": 0, "template": {"spec": pod_spec(image)}});
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
        ("v1", "ReplicationController"),
    ];
    let mut objects =
        Vec::from(kinds.map(|(version, kind)| object(version, kind, "a", json!({"spec": spec(kind)}))));
    let owned = json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment"}]});
    objects.extend([
        object("batch/v1", "CronJob", "a", json!({"spec": {"jobTemplate": {"spec": spec("CronJob")}}})),
        object("v1", "PodTemplate", "a", json!({"template": {"spec": pod_spec("PodTemplate")}})),
        object("apps/v1", "ReplicaSet", "old", json!({"metadata": owned, "spec": spec("old:1")})),
        object("apps/v1", "ControllerRevision", "old", json!({"data": {"spec": spec("old:2")}})),
        object("apps/v1", "ControllerRevision", "foreign", json!({"data": [1]})),
    ]);
    let usage = usage_with(&objects);
    assert!(usage.is_whole(), "{usage:?}");
    for kind in kinds.map(|(_, kind)| kind).into_iter().chain(["CronJob", "PodTemplate"]) {
        assert_eq!(image(&usage, kind).how, How::Template);
    }
    assert_eq!(["old:1", "old:2"].map(|name| image(&usage, name).how), [How::OldRevision; 2]);
}

#[test]
fn a_sandbox_image_is_known_only_where_a_node_shows_all_its_images() {
    let pause =
        json!({"names": [format!("mirror:5000/pause@{}", digest("pause")), "mirror:5000/pause:3.10"]});
    for (others, is_unknown) in [(1, false), (49, true)] {
        let mut objects = super::smallest_cluster();
        objects[2]["status"]["images"] =
            [vec![json!({"names": ["app:1"]}); others], vec![pause.clone()]].concat().into();
        let usage = super::read_files(&[super::list_of(&objects).as_bytes()]).unwrap();
        let sandbox = image(&usage, "mirror:5000/pause:3.10");
        assert_eq!((sandbox.how, &sandbox.builds), (How::Sandbox, &BTreeSet::from([digest("pause")])));
        assert_eq!((usage.images.len(), usage.sandbox_unknown), (2, is_unknown));
    }
    assert!(usage_with(&[]).sandbox_unknown);
}

/// The architectures of a pod with these fields, in a cluster with nodes of four sorts.
fn arches_of(mut spec: Value, owner: Option<&str>) -> String {
    let mut cordoned = node("pi", "arm64");
    cordoned["metadata"]["labels"] = json!({"zone": "edge", "cores": "4"});
    cordoned["spec"] =
        json!({"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]});
    let mut reserved = node("frame", "s390x");
    reserved["spec"] = json!({"taints": [{"key": "team", "value": "bank", "effect": "NoSchedule"}]});
    let mut windows = node("windows", "amd64");
    windows["status"]["nodeInfo"]["operatingSystem"] = "windows".into();
    spec["containers"] = pod_spec("app:1")["containers"].take();
    let owners = Vec::from_iter(owner.map(|kind| json!({"apiVersion": "example.org/v1", "kind": kind})));
    let placed = object("v1", "Pod", "app", json!({"metadata": {"ownerReferences": owners}, "spec": spec}));
    join(&image(&usage_with(&[placed, cordoned, reserved, windows]), "app:1").arches).replace(',', "")
}

#[test]
fn a_pod_lands_on_the_nodes_that_its_spec_allows() {
    let required = |term: Value| {
        let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        json!({"affinity": {"nodeAffinity": terms}})
    };
    let label = |key: &str, operator: &str, values: &[&str]| {
        required(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
    };
    for (spec, arches) in [
        (json!({}), "amd64 arm64"),
        (json!({"tolerations": [{"operator": "Exists"}]}), "amd64 arm64 s390x"),
        (json!({"tolerations": [{"key": "team", "value": "bank"}]}), "amd64 arm64 s390x"),
        (json!({"tolerations": [{"key": "team", "value": "shop"}]}), "amd64 arm64"),
        (json!({"nodeSelector": {"zone": "edge"}}), "arm64"),
        (json!({"nodeSelector": {"zone": "none yet"}}), "amd64 arm64 s390x"),
        (json!({"nodeSelector": {"zone": "none yet", "beta.kubernetes.io/arch": "arm64"}}), "arm64"),
        (json!({"nodeSelector": {"kubernetes.io/os": "windows"}}), ""),
        (json!({"nodeName": "frame"}), "s390x"),
        (json!({"nodeName": "gone"}), "amd64 arm64 s390x"),
        (label("kubernetes.io/arch", "NotIn", &["amd64"]), "arm64"),
        (label("zone", "DoesNotExist", &[]), "amd64"),
        (label("cores", "Gt", &["2"]), "arm64"),
        (label("zone", "Resembles", &["edge"]), "amd64 arm64"),
        (
            required(json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["pi"]}]})),
            "arm64",
        ),
    ] {
        assert_eq!(arches_of(spec.clone(), None), arches, "{spec}");
    }
    assert_eq!(arches_of(json!({"nodeName": "pi"}), Some("Database")), "amd64 arm64");
    assert_eq!(arches_of(json!({"nodeName": "pi"}), Some("Node")), "arm64");
}

#[test]
fn a_template_with_a_runtime_class_may_land_on_a_tainted_node() {
    let mut reserved = node("pi", "arm64");
    reserved["spec"] = json!({"taints": [{"key": "sandboxed", "effect": "NoSchedule"}]});
    for (class, arches) in [(None, 1), (Some("gvisor"), 2)] {
        let mut spec = pod_spec("app:1");
        spec["runtimeClassName"] = json!(class);
        let idle = object("apps/v1", "Deployment", "app", json!({"spec": {"template": {"spec": spec}}}));
        assert_eq!(image(&usage_with(&[idle, reserved.clone()]), "app:1").arches.len(), arches);
    }
}

#[test]
fn an_old_revision_counts_even_if_it_has_the_templates_name() {
    let spec = json!({"template": {"spec": pod_spec("app:1")}});
    let revision = |name| object("apps/v1", "ControllerRevision", name, json!({"data": {"spec": spec}}));
    let objects =
        [object("apps/v1", "DaemonSet", "app", json!({"spec": spec})), revision("new"), revision("old")];
    let has_old_revision =
        |objects| usage_with(objects).images.iter().any(|image| image.how == How::OldRevision);
    assert!(!has_old_revision(&objects[..2]));
    assert!(has_old_revision(&objects[..]));
}
