//! Pod specs, wherever they stand.

use super::{deployment, scan, uses};
use crate::support::*;

#[test]
fn every_kind_of_container_in_every_kind_of_workload_is_found() {
    let manifest = "\
kind: CronJob
metadata: {annotations: {helm.sh/hook: pre-install}}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          initContainers: [{image: a/init:1}]
          containers: [{image: a/job:1}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    spec:
      ephemeralContainers: [{image: busybox:1.36}]
      volumes:
        - name: model
          image: {reference: quay.io/a/model:2, pullPolicy: Always}
    status:
      containerStatuses: [{image: a/gone:1}]
";
    let expected = [
        "docker.io/a/init:1 8 container",
        "docker.io/a/job:1 9 container",
        "docker.io/library/busybox:1.36 17 container",
        "quay.io/a/model:2 20 image-volume",
    ];
    assert_eq!(uses(manifest, ""), expected);
}

#[test]
fn json_is_read_alone_in_an_array_and_in_a_stream() {
    let pod = |name: &str| {
        format!("{{\"kind\":\"Pod\",\n\t\"spec\":{{\"containers\":[{{\"image\":\"a\\/{name}:1\"}}]}}}}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write("m/1.json", pod("one")).write("m/2.json", format!("[{}]", pod("two")));
    sandbox.write("m/3.json", pod("x") + &pod("y"));
    assert_eq!(scan(&sandbox, "m"), ["one", "two", "x", "y"].map(|name| format!("docker.io/a/{name}:1")));
}

#[test]
fn output_is_qualified_sorted_and_without_repeats() {
    let all = ["quay.io/z/z:1", "index.docker.io/library/redis:7", "redis:7"].map(deployment).join("---\n");
    let run = Sandbox::new().pipe("scan -", all).ok();
    assert_eq!(run.stdout, "docker.io/library/redis:7\nquay.io/z/z:1\n");
}

#[test]
fn latest_or_no_tag_is_a_warning() {
    for image in ["nginx", "nginx:latest"] {
        Sandbox::new()
            .pipe("scan -", deployment(image))
            .ok()
            .says("warning: <stdin>:8: docker.io/library/nginx:latest");
    }
    Sandbox::new()
        .pipe("scan -", deployment(&format!("nginx:latest@{}", digest("x"))))
        .ok()
        .never_says("warning");
}

#[test]
fn variables_are_filled_in_and_what_stays_unresolved_is_reported() {
    let all = ["a/plain:1", "${REGISTRY}/a/one:${TAG:-3}", "{{ registry }}/a/two:{{ two.version }}"];
    let sandbox = Sandbox::new();
    sandbox.write("m.yaml", all.map(deployment).join("---\n"));
    let report = sandbox.run("scan m.yaml --json").exits(1).says("m.yaml:17").says("--set REGISTRY=").json();
    assert_eq!(report["images"][0]["ref"], "docker.io/a/plain:1");
    assert_eq!(report["unresolved"][1]["text"], all[2]);
    assert_eq!(
        scan(&sandbox, "m.yaml --set REGISTRY=quay.io --set registry=ghcr.io --set two.version=v2"),
        ["docker.io/a/plain:1", "ghcr.io/a/two:v2", "quay.io/a/one:3"]
    );
}

#[test]
fn a_mirror_is_taken_off_only_as_whole_segments() {
    let all = ["vm:5000/calico/cni:v3", "vm:5000/quay.io/a/b:1", "vm:5000/host_443/c:1", "vm:50001/d:1"];
    let sandbox = Sandbox::new();
    sandbox.write("m.yaml", all.map(deployment).join("---\n"));
    assert_eq!(
        scan(&sandbox, "m.yaml --strip-prefix vm:5000"),
        ["docker.io/calico/cni:v3", "host:443/c:1", "quay.io/a/b:1", "vm:50001/d:1"]
    );
}

#[test]
fn a_selector_or_required_affinity_binds_a_pod_and_not_what_it_starts() {
    let arches = |rule: &str| {
        let pod = format!(
            "kind: Pod\nspec:\n  {rule}\n  containers: [{{image: a/a:1, env: [{{name: B_IMAGE, value: a/b:1}}]}}]\n"
        );
        let report = Sandbox::new().pipe("scan - --json", pod).ok().json();
        assert!(report["images"][1]["found_in"][0]["arch"].is_null());
        report["images"][0]["found_in"][0]["arch"].to_string()
    };
    let affinity = |when: &str, terms: &[(&str, &str, &str)]| {
        let term = |(key, operator, values): &(&str, &str, &str)| {
            format!("{{matchExpressions: [{{key: {key}, operator: {operator}, values: [{values}]}}]}}")
        };
        let terms = Vec::from_iter(terms.iter().map(term)).join(",");
        arches(&format!(
            "affinity: {{nodeAffinity: {{{when}DuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
        ))
    };
    let arm = ("kubernetes.io/arch", "In", "arm64");
    assert_eq!(arches("nodeSelector: {beta.kubernetes.io/arch: arm64, disk: ssd}"), r#"["arm64"]"#);
    assert_eq!(arches("nodeSelector: {kubernetes.io/os: linux}"), "null");
    assert_eq!(arches("nodeSelector: {kubernetes.io/os: windows}"), "[]");
    for unknown in ["''", "__ARCH__", "'${ARCH}'"] {
        assert_eq!(arches(&format!("nodeSelector: {{kubernetes.io/arch: {unknown}}}")), "null", "{unknown}");
    }
    assert_eq!(affinity("required", &[arm, ("kubernetes.io/arch", "In", "s390x")]), r#"["arm64","s390x"]"#);
    assert_eq!(affinity("required", &[arm, ("zone", "In", "a")]), "null");
    assert_eq!(affinity("preferred", &[arm]), "null");
    let others = affinity("required", &[("kubernetes.io/arch", "NotIn", "amd64")]);
    assert!(others.contains("arm64") && !others.contains("amd64"), "{others}");
}

#[test]
fn a_selector_does_not_bind_another_parts_image_beside_it() {
    let resource = "kind: App\nspec: {nodeSelector: {kubernetes.io/arch: amd64}, image: a/own, tag: v1,\n  \
                    agentImage: a/agent, agentImageTag: v1}";
    let report = Sandbox::new().pipe("scan - --json", resource).ok().json();
    let arches = [0, 1].map(|at| report["images"][at]["found_in"][0]["arch"].to_string());
    assert_eq!(arches, ["null", r#"["amd64"]"#]);
}

#[test]
fn an_image_that_was_rendered_empty_is_reported() {
    let all = ["a/a:1", "''", "'a/b:'"].map(deployment).join("---\n");
    Sandbox::new()
        .pipe("scan -", all)
        .exits(1)
        .says("<stdin>:17: this container's image is empty")
        .says("<stdin>:26");
}
