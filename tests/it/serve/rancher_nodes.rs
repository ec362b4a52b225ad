//! `node-config --for k3s` and `rke2`: the install script, and a node's own settings.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::Site;
use super::node_config::tree::apply_to;
use super::rancher::{K3S, RKE2, k3s_site, list, publish_k3s, publish_rke2};
use crate::support::{Run, digest};

const URL: &str = "http://repo.example:5000";
const CONFIG: &str = "etc/rancher/k3s/config.yaml";
const REGISTRIES: &str = "etc/rancher/k3s/registries.yaml";
const UNIT: &str = "etc/systemd/system/k3s.service";
const TEMPLATE: &str = "var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl";

/// Runs `node-config` on a node that has only these files.
fn configure(site: &Site, programs: &str, files: &[(&str, &str)]) -> Run {
    let _ = std::fs::remove_dir_all(site.path("node"));
    for (path, text) in files {
        site.write(&format!("node/{path}"), text);
    }
    site.run(&format!("node-config --url {URL} --store store --root node --for {programs}"))
}

fn yaml(site: &Site, path: &str) -> Value {
    serde_saphyr::from_str(&site.read(&format!("node/{path}"))).unwrap()
}

fn program(site: &Site, name: &str, script: &str) {
    site.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(site.path(&format!("bin/{name}")), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Runs the install script with its folders in the sandbox. A stand-in for curl copies the blob that the script
/// expects, which it reads from the script, so that no server is needed.
fn install(site: &Site, name: &str, variables: &[(&str, &str)], arguments: &[&str]) -> Run {
    let script = format!("node/etc/stowage/install-{name}.sh");
    let curl = format!(
        r#"while [ "$1" != -o ]; do shift; done
        cp "store/blobs/sha256/$(grep -m 1 -F "fetch $3 " {script} | sed 's/.* //')" "$2""#
    );
    program(site, "curl", &curl);
    let mut command = Command::new("/bin/sh");
    command.arg(script).args(arguments).current_dir(site.path("")).env_clear();
    command.env("PATH", format!("{}:/usr/bin:/bin", site.path("bin").display())).env("TMPDIR", site.path(""));
    command
        .env("INSTALL_K3S_BIN_DIR", site.path("programs"))
        .env("INSTALL_K3S_SYSTEMD_DIR", site.path("units"));
    command.env("ARCH", "aarch64").envs(variables.iter().copied());
    Run::of(command)
}

fn rke2_site(keys: &str) -> Site {
    let site = Site::new();
    publish_rke2(&site);
    list(&site, &format!("rke2: {{version: {RKE2}, {keys}}}"));
    site.download("");
    site
}

#[test]
fn the_script_installs_k3s_and_changes_neither_a_version_nor_a_service_unasked() {
    const NEWER: &str = "v1.35.0+k3s1";
    let site = k3s_site();
    publish_k3s(&site, NEWER, "v2");
    list(&site, &format!("k3s: [{K3S}, {NEWER}]"));
    site.download("");
    configure(&site, "k3s --kubernetes 1.33.0", &[]).exits(1);
    configure(&site, "k3s --kubernetes 1.34.3", &[]).ok().says("installs k3s v1.34.3+k3s1");
    install(&site, "k3s", &[("ARCH", "s390x")], &[])
        .exits(1)
        .says("the server has no k3s v1.34.3+k3s1 for s390x");
    program(&site, "getenforce", "echo Enforcing");
    install(&site, "k3s", &[], &[]).exits(1).says("k3s-selinux");
    program(&site, "getenforce", "echo Disabled");
    install(&site, "k3s", &[], &["agent", "--node-name=a b"])
        .ok()
        .says("installer: agent --node-name=a b")
        .says("INSTALL_K3S_SKIP_DOWNLOAD=true")
        .says("INSTALL_K3S_SKIP_SELINUX_RPM=true");
    assert!(site.read("programs/k3s").ends_with("v1.34.3+k3s1 arm64"));

    site.write("units/k3s-agent.service", "the node's own");
    configure(&site, "k3s", &[]).ok().says("installs k3s v1.35.0+k3s1");
    install(&site, "k3s", &[], &[]).exits(1).says("set INSTALL_K3S_VERSION");
    let upgrade = [("INSTALL_K3S_VERSION", NEWER)];
    let blob = site.blob(&digest(format!("#!/bin/sh\necho k3s version {NEWER} arm64")));
    let bytes = std::fs::read(&blob).unwrap();
    std::fs::remove_file(&blob).unwrap();
    std::fs::write(&blob, "damaged").unwrap();
    install(&site, "k3s", &upgrade, &[]).exits(1).says("does not have the SHA-256");
    assert!(site.read("programs/k3s").ends_with("v1.34.3+k3s1 arm64"));
    std::fs::write(&blob, bytes).unwrap();
    install(&site, "k3s", &upgrade, &[]).ok().says("restart k3s-agent.service").never_says("installer:");
    assert!(site.read("programs/k3s").ends_with("v1.35.0+k3s1 arm64"));
    install(&site, "k3s", &[], &["server"]).ok().says("k3s-agent.service held is kept in");
}

#[test]
fn the_script_gives_rke2s_installer_its_files_and_never_the_rpm_method() {
    let site = rke2_site("cni: cilium");
    configure(&site, "rke2", &[]).ok().says("lacks the default CNI");
    install(&site, "rke2", &[], &[])
        .ok()
        .says("INSTALL_RKE2_METHOD=tar")
        .says("rke2.linux-arm64.tar.gz")
        .says("sha256sum-arm64.txt");
    install(&site, "rke2", &[("INSTALL_RKE2_METHOD", "rpm")], &[]).exits(1).says("rpm.rancher.io");
}

#[test]
fn a_release_that_is_not_whole_is_refused() {
    let site = k3s_site();
    site.download("");
    site.run("remove docker.io/rancher/klipper-helm:v1").ok();
    configure(&site, "k3s", &[]).exits(1).says("klipper-helm:v1 (arm64)");
}

#[test]
fn a_setting_that_cancels_ours_is_refused_by_name() {
    let site = k3s_site();
    site.download("");
    site.run(&format!("node-config --url {URL} --store store --root tree --for k3s")).ok();
    let later = "etc/rancher/k3s/config.yaml.d/90-own.YML";
    let rewrite = "{endpoint: ['https://harbor.example'], rewrite: {'^rancher/(.*)': 'hub/rancher/$1'}}";
    let hosts = "var/lib/rancher/k3s/agent/etc/containerd/certs.d/docker.io/hosts.toml";
    let unit = "[Service]\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--pause-image' \\\n\t'pause:9' \\\n\nUser=root";
    for (path, text, cause) in [
        (
            REGISTRIES,
            &*format!("mirrors:\n  docker.io: {rewrite}"),
            "registries.yaml:2: `mirrors.docker.io.rewrite`",
        ),
        (REGISTRIES, &format!("mirrors: {{'*': {rewrite}}}"), "`mirrors.*.rewrite`"),
        (REGISTRIES, &format!("mirrors: {{index.docker.io: {rewrite}}}"), "hub/rancher/klipper-helm"),
        (
            CONFIG,
            "\u{feff}token: a\r\nsystem-default-registry: harbor.example\r\n",
            ":2: `system-default-registry`",
        ),
        (CONFIG, "pause-image: registry.k8s.io/pause:3.9", "`pause-image`"),
        (CONFIG, "docker: true", "`docker`"),
        (CONFIG, "container-runtime-endpoint: /run/crio.sock", "`container-runtime-endpoint`"),
        (CONFIG, "private-registry: own.yaml", "`private-registry`"),
        (
            later,
            "disable-default-registry-endpoint: false",
            "90-own.YML:1: `disable-default-registry-endpoint`",
        ),
        (UNIT, unit, "k3s.service:2: `pause-image` makes this node pull pause:9,"),
        (UNIT, "Environment=\"K3S_SYSTEM_DEFAULT_REGISTRY=a.example\"", "`system-default-registry`"),
        (UNIT, "ExecStart=/usr/local/bin/k3s server --docker", "`docker`"),
        (TEMPLATE, "version = 2\n# {{ template \"base\" . }}", "no `config_path`"),
        (TEMPLATE, "{{ template \"base\" . }}\n[plugins.cri.registry.mirrors.a]", "`registry.mirrors`"),
        (hosts, "server = 'https://own.example'", "would delete this file"),
    ] {
        configure(&site, "k3s", &[(path, text)]).exits(1).says(cause);
        apply_to(&site, "tree", "node").exits(1).says(path);
        assert_eq!(std::fs::read(site.path(&format!("node/{path}"))).unwrap(), text.as_bytes());
        assert!(!site.path("node/etc/stowage").exists());
    }
    configure(
        &site,
        "k3s",
        &[(CONFIG, "data-dir: /data"), ("data/agent/etc/containerd/config-v3.toml.tmpl", "")],
    )
    .exits(1)
    .says("config-v3.toml.tmpl");
}

#[test]
fn the_check_wants_a_restart_for_a_new_drop_in() {
    let site = k3s_site();
    site.download("");
    // This k3s was started 100 seconds ago.
    let process = format!("1 (k3s-server) S {}90000 0", "0 ".repeat(18));
    configure(&site, "k3s", &[("proc/uptime", "1000.0 0"), ("proc/1/stat", &process)]).ok();
    let registries = std::fs::File::open(site.path(&format!("node/{REGISTRIES}"))).unwrap();
    registries.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    site.run("node-config --check --store store --root node")
        .exits(1)
        .says("k3s: its files are up to date")
        .says("50-stowage.yaml: it has changed since k3s-server was started");
}

#[test]
fn a_setting_that_does_no_harm_stays() {
    let site = k3s_site();
    site.download("");
    for files in [
        &[(CONFIG, "disable-default-registry-endpoint: false\ndocker: false\nembedded-registry: true")][..],
        &[(CONFIG, "system-default-registry: repo.example:5000")],
        &[(CONFIG, "pause-image: rancher/mirrored-pause:3.6")],
        &[(CONFIG, "pause-image: a.example/b"), ("etc/rancher/k3s/config.yaml.d/a.yaml", "pause-image: ''")],
        &[("etc/rancher/k3s/config.yaml.d/a.yaml.old", "docker: true")],
        &[(REGISTRIES, "mirrors: {docker.io: {rewrite: {'^library/(.*)': 'hub/$1'}}}")],
        &[(TEMPLATE, "{{ template \"base\" . }}\n[plugins.own]")],
    ] {
        configure(&site, "k3s", files).ok();
        assert_eq!(yaml(&site, REGISTRIES)["mirrors"]["docker.io"]["endpoint"], json!([URL]));
    }
    configure(&site, "k3s,docker", &[(CONFIG, "docker: true")]).ok();
}

#[test]
fn our_settings_go_where_the_node_reads_them_and_keep_its_wildcard() {
    let site = k3s_site();
    site.download("");
    let files = [
        (UNIT, "ExecStart=/usr/local/bin/k3s server --config=/own/k3s.yaml"),
        ("own/k3s.yaml", "private-registry: /own/mirrors.conf"),
        ("own/mirrors.conf", "mirrors:\n  '*': {endpoint: ['https://harbor.example']}\n  quay.io:\n"),
    ];
    configure(&site, "k3s", &files).ok();
    let mirrors = &yaml(&site, "own/mirrors.conf")["mirrors"];
    assert_eq!(mirrors["docker.io"]["endpoint"], json!([URL, "https://harbor.example"]));
    assert_eq!(mirrors["*"]["endpoint"], json!(["https://harbor.example"]));
    assert_eq!(mirrors.get("quay.io"), Some(&Value::Null));
    assert_eq!(yaml(&site, "own/k3s.yaml.d/50-stowage.yaml")["disable-default-registry-endpoint"], true);
    assert!(!site.path(&format!("node/{REGISTRIES}")).exists());

    let before = site.read("node/own/mirrors.conf");
    site.run(&format!("node-config --url {URL} --store store --root node --for k3s")).ok();
    assert_eq!(site.read("node/own/mirrors.conf"), before);
    site.run("node-config --url http://new.example:5000 --store store --root node --for k3s").ok();
    assert!(!site.read("node/own/mirrors.conf").contains("repo.example"));
}

#[test]
fn rke2s_choices_must_be_in_the_store() {
    let site = rke2_site("cni: [multus, cilium]");
    let config = "etc/rancher/rke2/config.yaml";
    let more = "etc/rancher/rke2/config.yaml.d/more.yaml";
    configure(&site, "rke2", &[(config, "cni: multus"), (more, "cni+: [cilium]")]).ok();
    configure(&site, "rke2", &[(config, "cni: canal"), (more, "cni: none")]).ok();
    configure(&site, "rke2", &[(config, "cni: canal"), (more, "cni+: [cilium]")])
        .exits(1)
        .says("chooses canal");
    for (text, cause) in [
        ("ingress-controller: traefik", "add traefik to `addons:`"),
        ("cloud-provider-name: rancher-vsphere", "add vsphere to `addons:`"),
        ("etcd-image: a.example/etcd:3", "`etcd-image`"),
    ] {
        configure(&site, "rke2", &[(config, text)]).exits(1).says(cause);
    }
}
