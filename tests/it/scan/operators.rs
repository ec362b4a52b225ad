//! Images that no pod spec names, and text that only looks like one.

use super::{deployment, scan, uses};
use crate::support::*;

#[test]
fn what_an_operator_is_told_to_start_is_found() {
    let manifest = "\
kind: ConfigMap
data:
  plugin: quay.io/a/plugin:v1
  AGENT_IMAGE: agent:2
  helper.yaml: |
    kind: Pod
    spec:
      containers:
        - image: busybox:1
  start.sh: |
    # run quay.io/a/old:1
    run --rm quay.io/a/script:1
---
kind: Pod
spec:
  containers:
    - image: a/operator:1
      args: [--reloader=quay.io/a/reloader:1, --engine-image, engine:3, --other-image=$(WORKER_IMAGE)]
      env:
        - {name: WORKER_IMAGE, value: a/worker:4}
        - name: BY_VERSION
          value: |
            1.0=ghcr.io/a/db:1.0
            2.0=ghcr.io/a/db:2.0
---
kind: Database
spec:
  engine: {image: a/engine:5}
  backup: {runner: registry.example.org/a/backup:6}
";
    let expected = [
        "docker.io/a/engine:5 28 field",
        "docker.io/a/operator:1 17 container",
        "docker.io/a/worker:4 20 env",
        "docker.io/library/agent:2 4 config-map",
        "docker.io/library/busybox:1 9 container",
        "docker.io/library/engine:3 18 argument",
        "ghcr.io/a/db:1.0 23 env",
        "ghcr.io/a/db:2.0 24 env",
        "quay.io/a/plugin:v1 3 config-map",
        "quay.io/a/reloader:1 18 argument",
        "quay.io/a/script:1 12 config-map",
        "registry.example.org/a/backup:6 29 field",
    ];
    assert_eq!(uses(manifest, ""), expected);
}

#[test]
fn other_text_is_not_taken_for_an_image() {
    let manifest = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
roleRef: {kind: ClusterRole, name: 'system:auth-delegator'}
---
kind: CustomResourceDefinition
spec:
  versions:
    - schema:
        openAPIV3Schema:
          properties:
            image: {type: string, description: such as quay.io/a/example:v1}
---
kind: ConfigMap
metadata: {name: image-settings}
data:
  cache: redis:6379
  IMAGE_CACHE: redis:6379
  imagePullPolicy: IfNotPresent
  home: https://quay.io/a/page:v1
  logoImage: https://example.org/logo.png
  repository: https://git.example.org/a/b
  tag: v1
---
kind: ClusterPolicy
spec: {pattern: {spec: {containers: [{image: '!*:latest'}]}}}
---
kind: Pod
spec:
  imagePullSecrets: [{name: regcred}]
  containers:
    - image: a/only:1
      args: [--taint=node-role.kubernetes.io/master:NoSchedule, --listen=0.0.0.0:8080, --db=db.prod.svc:5432/app]
      env: [{name: PEER, value: 'kube-system/dns:53'}, {name: OWNER, value: '1000:1000'}]
";
    assert_eq!(uses(manifest, ""), ["docker.io/a/only:1 31 container"]);
}

#[test]
fn an_image_in_parts_is_joined() {
    let pin = digest("pinned");
    let manifest = format!(
        "\
kind: App
spec:
  a: {{image: {{registry: quay.io, repository: org/a, tag: 3.20}}}}
  b: {{repository: nvcr.io/org, image: b, version: v2}}
  c: {{image: {{name: org/c, tag: '1', digest: '{pin}'}}}}
  d: {{dImage: org/d, dImageTag: v4, eImage: org/e:v5, eVersion: '5'}}
  f: {{env: [{{name: F_IMAGE_REPOSITORY, value: org/f}}, {{name: F_IMAGE_TAG, value: v6}}]}}
  g: {{args: [--g-image=org/g, --g-image-tag, v7]}}
  kubeadm: {{imageRepository: registry.example.org/k8s}}
"
    );
    let expected = [
        &format!("docker.io/org/c:1@{pin} 5 parts"),
        "docker.io/org/d:v4 6 parts",
        "docker.io/org/e:v5 6 field",
        "docker.io/org/f:v6 7 parts",
        "docker.io/org/g:v7 8 parts",
        "nvcr.io/org/b:v2 4 parts",
        "quay.io/org/a:3.20 3 parts",
    ];
    assert_eq!(uses(&manifest, ""), expected);
}

#[test]
fn commented_out_defaults_count_only_when_asked_for_and_prose_never() {
    let manifest = deployment("a/live:1")
        + "\
# You could also use quay.io/a/prose:v1
# Example: quay.io/a/example:v1
# CSI_IMAGE: \"quay.io/a/csi:v1\"
# - name: SIDECAR_IMAGE
#   value: sidecar:2 # the default
";
    assert_eq!(uses(&manifest, ""), ["docker.io/a/live:1 8 container"]);
    assert_eq!(
        uses(&manifest, "--comments")[1..],
        ["docker.io/library/sidecar:2 13 comment", "quay.io/a/csi:v1 11 comment"]
    );
}

#[test]
fn users_rules_find_and_ignore_by_kind_and_path() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.yaml",
        "kind: Search\nspec: {version: 8.1.0, pools: [{runs: alpine}], disk: {image: os/disk:1}}\n\
         ---\nkind: Other\nspec: {version: 9.0.0}\n",
    );
    sandbox.write(
        "rules.yml",
        "\
rules:
  - {kind: Search, path: spec.version, image: 'quay.io/a/search:${value}'}
  - {kind: Search, path: 'spec.pools[*].runs'}
  - {kind: Search, path: spec.*.image, ignore: true}
",
    );
    assert_eq!(scan(&sandbox, "m.yaml"), ["docker.io/os/disk:1"]);
    assert_eq!(
        scan(&sandbox, "m.yaml --rules rules.yml"),
        ["docker.io/library/alpine:latest", "quay.io/a/search:8.1.0"]
    );
    sandbox.write("rules.yml", "rules:\n  - kind: Search\n    pth: spec\n");
    sandbox.run("scan m.yaml --rules rules.yml").exits(2).says("rules.yml:3").says("did you mean `path`");
}

#[test]
fn what_an_operator_has_built_in_is_a_warning_and_users_can_add_operators() {
    let sandbox = Sandbox::new();
    let warned = |operator: &str| {
        let run = sandbox.pipe("scan - --rules own.yml", deployment(operator)).ok();
        assert_eq!(run.stdout, format!("{operator}\n"));
        run
    };
    sandbox.write("own.yml", "operators: [{image: quay.io/a/operator, starts: ['quay.io/a/agent:${tag}']}]");
    warned("quay.io/tigera/operator:v1.42.3").says("quay.io/calico/typha:v3.32.1");
    warned("quay.io/tigera/operator:v1.38.0").says("docker.io/calico/typha:v3.30.0");
    warned("quay.io/tigera/operator:v9.0.0").says("this version is not known");
    warned("quay.io/a/operator:v7").says("quay.io/a/agent:v7");
}

#[test]
fn an_argument_is_filled_in_from_its_containers_variables() {
    let manifest = "\
kind: Pod
spec:
  containers:
    - args: ['--agent-image=$(FROM)/agent:1', '--helper=$(FROM)/helper:1']
      env: [{name: HOST, value: quay.io}, {name: FROM, value: $(HOST)/a}]
";
    assert_eq!(uses(manifest, ""), ["quay.io/a/agent:1 4 argument", "quay.io/a/helper:1 4 argument"]);
}

#[test]
fn a_rule_ignores_what_it_names_and_nothing_else() {
    let sandbox = Sandbox::new();
    let pair = |n: u8| {
        format!(
            "  disk{n}: '{{kind: Disk, spec: {{image: a/disk:1}}}}'\n  \
             app{n}: '{{kind: App, spec: {{image: a/app:{n}}}}}'\n"
        )
    };
    let files: String = (1..=5).map(pair).collect();
    sandbox.write("m.yaml", format!("kind: ConfigMap\ndata:\n{files}---\nkind: Job\nargs: [quay.io/a/no:1]"));
    sandbox.write(
        "rules.yml",
        "rules: [{kind: Disk, path: spec.image, ignore: true}, {kind: Job, path: args, ignore: true}]",
    );
    let expected = [1, 2, 3, 4, 5].map(|n| format!("docker.io/a/app:{n}"));
    assert_eq!(scan(&sandbox, "m.yaml --rules rules.yml"), expected);
}

#[test]
fn what_no_node_pulls_is_not_needed() {
    let gateway =
        "{kind: Pod, spec: {containers: [{name: istio-proxy, image: auto}, {name: a, image: 'a/a:1'}]}}";
    let values = r#"{kind: ConfigMap, data: {v: '{"hub": "", "image": "pilot", "volumeMounts": []}'}}"#;
    let banned = "{kind: Set, mirror: {blockedImages: [{name: 'quay.io/a/b:1'}]}}";
    assert_eq!(uses(&[gateway, values, banned].join("\n---\n"), ""), ["docker.io/a/a:1 1 container"]);
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, spec: {values: {image: {repository: quay.io/a/dns}}}}";
    let report = Sandbox::new().write("m.yaml", release).run("scan m.yaml --json").ok().json();
    assert_eq!(report["images"][0]["found_in"][0]["optional"], true);
}

#[test]
fn an_oci_reference_in_a_setting_is_seen_if_it_has_a_tag() {
    let plugin = "{kind: WasmPlugin, spec: {url: 'oci://reg.example/filters/auth:2', charts: 'oci://reg.example/charts'}}";
    assert_eq!(uses(plugin, ""), ["reg.example/filters/auth:2 1 field"]);
}

#[test]
fn an_operators_default_gives_way_only_to_a_setting_in_its_own_file() {
    let sandbox = Sandbox::new();
    let operator = super::deployment("rook/ceph:v1.19.10");
    let setting = "---\n{kind: ConfigMap, data: {CSI_IMAGE: 'quay.io/cephcsi/cephcsi:v3.15.0'}}";
    sandbox
        .write("m/a.yaml", &operator)
        .write("m/b.yaml", super::deployment("quay.io/kubevirt/virt-operator:v1.6.0"))
        .write("m/c.yaml", super::deployment("quay.io/cephcsi/cephcsi:v3.15.0") + setting);
    sandbox
        .run("scan m")
        .ok()
        .says("quay.io/cephcsi/cephcsi:v3.16.2")
        .says("quay.io/kubevirt/virt-launcher:v1.6.0");
    sandbox.write("m/a.yaml", operator + setting).run("scan m").ok().never_says("cephcsi:v3.16.2");
}
