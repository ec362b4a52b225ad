//! The image names in an operator's own program.

use serde_json::json;

use crate::support::*;

const CHECK: &str = "preflight --arch amd64 --store store";
const LOCK: &str = "requirements/stowage.lock";
const MANIFESTS: &str = "\
{apiVersion: v1, kind: Pod, metadata: {name: op}, spec: {containers: [{name: c, image: 'quay.io/acme/operator:v2.1.0'MORE}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: op},
 roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: default}]}
";

/// A site with one operator, whose only source is a mirror of every registry.
struct Mirrored {
    mirror: Upstream,
    sandbox: Sandbox,
}

impl Mirrored {
    fn new(strings: &str) -> Self {
        let site = Self { mirror: Upstream::start(), sandbox: Sandbox::new() };
        site.publish(strings);
        site.sandbox.write("fleet/all.yaml", MANIFESTS.replace("MORE", ""));
        site.sandbox.write("requirements/site.yml", "components: {site: {manifests: [../fleet]}}");
        site
    }

    /// Publishes the operator with these strings in the program that is its entrypoint.
    fn publish(&self, strings: &str) {
        let program = [elf("amd64"), strings.into()].concat();
        let other = [elf("amd64"), b"quay.io/acme/other:1.0 ".to_vec()].concat();
        let layer = gzip(&tar(&[("bin/other", &other), ("bin/manager", &program)]));
        let image = Image::configured("amd64", json!({"Entrypoint": ["manager"]}), vec![layer]);
        self.mirror.push("quay.io/acme/operator:v2.1.0", &Image::index(vec![image]));
    }

    fn has(&self, repository: &str, tags: &[&str]) {
        self.mirror.put(&format!("/v2/{repository}/tags/list"), json!({"tags": tags}).to_string());
    }

    fn download(&self, flags: &str) -> Run {
        let mirror = self.mirror.host();
        self.mirror.forget_requests();
        self.sandbox.run(&format!("download --arch amd64 --mirrors-only --mirror *={mirror} {flags}")).ok()
    }

    fn lines(&self) -> String {
        let report = self.sandbox.run(&format!("{CHECK} --json")).exits(1).json();
        report["missing"].as_array().unwrap().iter().find_map(|found| found["lines"].as_str()).unwrap().into()
    }

    fn offered(&self) -> Vec<String> {
        let lines = self.lines();
        let named = lines.lines().filter(|line| line.ends_with("# named in its program"));
        named.map(|line| line.split('"').nth(1).unwrap().to_owned()).collect()
    }
}

#[test]
fn the_registry_settles_where_a_name_starts_and_ends() {
    let site = Mirrored::new(
        "of nil Typeregistry.k8s.io/pause:3.10releasep: no such filebusybox:1.37.0light failedprom/exporter:v0.9.1Use \
         ghcr.io/acme/gone:1.25.3-slim ghcr.io/acme/absent:1.0 ",
    );
    site.has("registry.k8s.io/pause", &["3", "3.1", "3.10", "3.10.1", "latest"]);
    site.has("docker.io/library/busybox", &["1", "1.37", "1.37.0"]);
    site.has("docker.io/prom/exporter", &["v0.9", "v0.9.1"]);
    site.has("ghcr.io/acme/gone", &["1.2", "1.25", "1.25.3"]);
    site.has("quay.io/acme/other", &["1.0"]);
    site.download("");
    let expected = [
        "docker.io/library/busybox:1.37.0",
        "docker.io/prom/exporter:v0.9.1",
        "registry.k8s.io/pause:3.10",
        "ghcr.io/acme/gone:<tag>",
    ];
    assert_eq!(site.offered(), expected);
    assert_eq!(site.sandbox.names().len(), 1);
}

#[test]
fn a_repository_with_no_tag_gets_the_operators_or_one_that_stands_in_the_program() {
    let site = Mirrored::new(
        "errorquay.io/acme/agentfailed to acme/sidecarNext ghcr.io/db/serverunable to use16.4.2then \
         ghcr.io/db/poolerOr 1.2.3 or 1.2.4 \ndep\tgithub.com/a/b\tv15.0.1\t",
    );
    site.has("quay.io/acme/agent", &["v2.0.0", "v2.1.0"]);
    site.has("quay.io/acme/age", &["v2.1.0"]);
    site.has("quay.io/acme/sidecar", &["2.1.0"]);
    site.has("ghcr.io/db/server", &["16.4.2", "16.4.3", "v15.0.1"]);
    site.has("ghcr.io/db/pooler", &["1.2.3", "1.2.4"]);
    site.download("");
    let expected = [
        "ghcr.io/db/server:16.4.2",
        "quay.io/acme/agent:v2.1.0",
        "quay.io/acme/sidecar:2.1.0",
        "ghcr.io/db/pooler:<tag>",
    ];
    assert_eq!(site.offered(), expected);
    site.sandbox.write("requirements/operators.yml", format!("operators:\n{}", site.lines()));
    site.sandbox.run(CHECK).exits(2).says("replace each");
}

#[test]
fn a_containers_command_a_digest_and_a_source_with_no_tag_list_are_followed() {
    let image = Image::single("amd64", "agent");
    let site = Mirrored::new(&format!("quay.io/acme/agent@{}0123", image.digest()));
    site.mirror.push_untagged("quay.io/acme/agent", &image);
    site.mirror.push("quay.io/acme/other:1.0", &image);
    site.mirror.answer("/v2/quay.io/acme/other/tags/list", Reply::new(405, ""));
    site.sandbox.write("fleet/all.yaml", MANIFESTS.replace("MORE", ", command: [/bin/other]"));
    site.download("");
    assert_eq!(
        site.offered(),
        [format!("quay.io/acme/agent@{}", image.digest()), "quay.io/acme/other:1.0".into()]
    );
}

#[test]
fn a_program_is_read_once_for_each_digest_and_again_after_an_outage() {
    let site = Mirrored::new("quay.io/acme/agent:1.0 ");
    site.has("quay.io/acme/agent", &["1.0", "2.0"]);
    site.mirror.spoil("/tags/list", |_, _| Reply::new(503, ""));
    site.download("--retries 0");
    assert!(site.lines().contains("its program may name more"));
    site.mirror.mend();
    let lock = site.sandbox.read(LOCK);
    site.download("--locked");
    assert!(site.mirror.requests("/").is_empty() && site.sandbox.read(LOCK) == lock);
    site.download("");
    assert_eq!(site.offered(), ["quay.io/acme/agent:1.0"]);
    assert!(!site.lines().contains("may name more"));
    site.download("");
    assert!(site.mirror.requests("/").is_empty());

    site.publish("quay.io/acme/agent:2.0 ");
    site.sandbox
        .run(&format!("lock --arch amd64 --mirrors-only --mirror *={} --update", site.mirror.host()))
        .ok();
    assert_eq!(site.offered(), [""; 0]);
    site.download("");
    assert_eq!(site.offered(), ["quay.io/acme/agent:2.0"]);
}

#[test]
fn import_paths_and_unknown_hosts_cost_no_request_and_the_rest_is_bounded() {
    let stranger = Upstream::start();
    let imports =
        String::from_iter((0..500).map(|n| format!("github.com/acme/lib{n}/api.Run k8s.io/api/v{n} ")));
    let site =
        Mirrored::new(&format!("{imports} {}/team/agent:1.0 other.example/team/agent:1.0 ", stranger.host()));
    site.download("");
    assert!(site.mirror.requests("/tags/list").is_empty() && stranger.requests("/").is_empty());

    let site = Mirrored::new(&String::from_iter((0..1000).map(|n| format!("quay.io/many/app{n}:1.0 "))));
    site.download("");
    assert_eq!(site.mirror.requests("/many/").len(), 400);
}

#[test]
fn a_registry_cannot_send_the_question_on_to_a_private_address() {
    let stranger = Upstream::start();
    let site = Mirrored::new("quay.io/acme/agent:1.0 ");
    let list = stranger.put("/list", json!({"tags": ["1.0"]}).to_string());
    site.mirror.answer("/v2/quay.io/acme/agent/tags/list", Reply::redirect(&list));
    site.download("");
    assert_eq!(site.mirror.requests("/tags/list").len(), 1);
    assert!(stranger.requests("/").is_empty() && site.offered().is_empty());
}
