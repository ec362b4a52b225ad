//! Whether a cluster runs what `find` has found.

use super::*;

/// Notes the cluster `north`, whose one amd64 node runs a pod of each image with its build.
pub fn sync(site: &Site, pods: &[(&str, &str)]) {
    let labels = json!({"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"});
    let status = json!({"nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"}});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "1"}}),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node", "labels": labels}, "status": status}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-system"}}),
    ];
    for (number, (image, build)) in pods.iter().enumerate() {
        objects.push(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{number}"), "namespace": "apps"},
            "spec": {"nodeName": "node", "containers": [{"name": "main", "image": image}]},
            "status": {"phase": "Running", "containerStatuses": [{"name": "main", "image": image, "imageID": build}]},
        }));
    }
    site.sandbox
        .write("cluster.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    site.sandbox.run("cluster sync --name north --from cluster.json").ok();
}

#[test]
fn a_cluster_runs_the_build_that_its_pods_have_and_may_run_the_one_that_the_tag_has() {
    let site = Site::with_shop();
    let next = Image::index(vec![image_with("amd64", &[NEW_SSL]), image_with("arm64", &[NEW_SSL])]);
    let name = site.upstream.push("team/shop:1", &next);
    site.download_with_sboms("--update");
    sync(&site, &[(&name, &shop().digest()), ("quay.io/else/where:1", &digest("elsewhere"))]);

    let result = site.find("openssl");
    let summary = |holder: &Value| json!([holder["superseded"], holder["arches"][0], holder["clusters"]]);
    let in_north =
        |running: bool| json!([{"cluster": "north", "running": running, "user": "Pod/apps/web-0"}]);
    let expected = [
        json!([false, "amd64", in_north(false)]),
        json!([false, "arm64", []]),
        json!([true, "amd64", in_north(true)]),
        json!([true, "arm64", []]),
    ];
    assert_eq!(Vec::from_iter(items(&result["matches"]).iter().map(summary)), expected);
    assert_eq!(result["not_held"], json!([{"cluster": "north", "image": "quay.io/else/where:1"}]));
    site.sandbox
        .run("find openssl")
        .ok()
        .says("runs in north")
        .says("(superseded")
        .says("quay.io/else/where:1");
}
