//! Runs `install.sh` below `DESTDIR`. A script stands in for curl, and gives each file its path as content, as
//! upstream does here. `scripts/interop` has the real curl and the real programs.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{Site, kubeadm};
use crate::support::Run;

const UNIT: &str = "node/etc/systemd/system/kubelet.service";

/// If the file `redirect` exists, the server sends each request on to a bucket. Each call goes into `curl.log`.
const CURL: &str = r#"#!/bin/sh
echo "$*" >>curl.log
for url; do [ "${last:-}" != -o ] || output=$url; last=$url; done
path=/files/${url#*/files/}
case $url in
  http://repo*) if [ -e redirect ]; then : >"$output"; printf %s "http://bucket$path"; exit; fi ;;
esac
case $url in
  *.service | *.conf) printf %s "${url#*/latest/}" ;;
  */kubelet) cat spoilt 2>/dev/null || printf %s "$path" ;;
  *) printf %s "$path" ;;
esac >"$output"
"#;

/// A store with v1.34.0 and v1.34.3, and an empty node.
fn site() -> Site {
    let site = kubeadm::site("v1.34.0", ["3.10.1", "v1.12.1", "3.6.4-0"]);
    site.download("");
    kubeadm::publish(&site, "v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    program(&site, "bin/curl", CURL);
    program(&site, "bin/uname", "#!/bin/sh\necho aarch64\n");
    site
}

fn program(site: &Site, path: &str, script: &str) {
    site.write(path, script);
    std::fs::set_permissions(site.path(path), std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Writes the script for `version`, and runs it with `step`.
fn install(site: &Site, version: &str, step: &str) -> Run {
    site.run(&format!(
        "node-config --url http://repo.example --for kubeadm --kubernetes {version} --root node"
    ))
    .ok();
    let mut command = Command::new("/bin/sh");
    command.arg("node/etc/stowage/install.sh").args(step.split_whitespace()).current_dir(site.path(""));
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", site.path("bin").display()));
    command.env("DESTDIR", site.path("node")).env("TMPDIR", site.path(""));
    Run::of(command)
}

/// The versions of the node's kubeadm, kubelet and kubectl.
fn versions(site: &Site) -> [String; 3] {
    ["kubeadm", "kubelet", "kubectl"]
        .map(|name| site.read(&format!("node/usr/bin/{name}")).split('/').nth(4).unwrap().to_owned())
}

#[test]
fn each_step_replaces_only_its_own_programs() {
    const API_SERVER: &str = "node/etc/kubernetes/manifests/kube-apiserver.yaml";
    let site = site();
    install(&site, "v1.34.0", "").ok();
    install(&site, "v1.34.0", "").ok().never_says("installed");
    install(&site, "v1.34.3", "").exits(1).says("one step at a time");
    install(&site, "v1.34.3", "kubelt").exits(2).says("usage");
    install(&site, "v1.34.3", "containerd").exits(1).says("the server has no containerd");
    assert_eq!(versions(&site), ["v1.34.0"; 3]);

    install(&site, "v1.34.3", "kubeadm").ok();
    site.write(API_SERVER, "    image: repo:5000/kube-apiserver:v1.34.0\n");
    install(&site, "v1.34.3", "kubelet").exits(1).says("too early");
    site.write(API_SERVER, "    image: repo:5000/kube-apiserver:v1.34.3\n").write("spoilt", "x");
    install(&site, "v1.34.3", "kubelet").exits(1).says("SHA-256");
    assert_eq!(versions(&site), ["v1.34.3", "v1.34.0", "v1.34.0"]);

    std::fs::remove_file(site.path("spoilt")).unwrap();
    site.write(UNIT, "edited");
    install(&site, "v1.34.3", "kubelet").ok().says("kept /etc/systemd/system/kubelet.service");
    assert_eq!(versions(&site), ["v1.34.3"; 3]);
    assert_eq!(site.read(UNIT), "edited");
}

#[test]
fn a_nodes_own_programs_and_units_are_neither_replaced_nor_hidden() {
    const OWN: &str = "#!/bin/sh\necho Kubernetes v1.34.0\n";
    let site = site();
    program(&site, "node/usr/bin/kubelet", OWN);
    program(&site, "node/usr/local/bin/kubeadm", "#!/bin/sh\necho v1.34.0\n");
    site.write("node/usr/lib/systemd/system/kubelet.service", "theirs");
    install(&site, "v1.34.3", "").exits(1).says("/usr/local/bin/kubeadm v1.34.0");
    assert!(!site.path("node/usr/bin/kubectl").exists());
    install(&site, "v1.34.0", "").ok().says("kept /usr/bin/kubelet");
    assert!(!site.path(UNIT).exists() && !site.path("node/usr/bin/kubeadm").exists());

    install(&site, "v1.34.3", "kubeadm --adopt").exits(1).says("/usr/local/bin/kubeadm is the node's own");
    install(&site, "v1.34.3", "kubelet").exits(1).says("--adopt");
    program(&site, "bin/dpkg-query", "#!/bin/sh\n");
    install(&site, "v1.34.3", "kubelet --adopt").exits(1).says("apt or dnf");
    assert_eq!(site.read("node/usr/bin/kubelet"), OWN);
    assert!(site.read("node/usr/bin/kubectl").contains("v1.34.0"));

    program(&site, "bin/dpkg-query", "#!/bin/sh\nexit 1\n");
    install(&site, "v1.34.3", "kubelet --adopt").ok();
    assert!(site.read("node/usr/bin/kubelet").contains("v1.34.3"));
    assert_eq!(site.read("node/usr/bin/kubelet.before-stowage"), OWN);
}

#[test]
fn a_node_with_a_runtime_is_not_given_a_second_one() {
    let site = site();
    for name in ["containerd-2.0.0-linux-arm64.tar.gz", "containerd.service"] {
        site.add_file(&format!("runtime.example/v2.0.0/{name}"), b"containerd");
    }
    site.write("node/usr/bin/containerd", "theirs");
    install(&site, "v1.34.3", "").ok().says("installed /usr/bin/kubelet");
    assert!(site.read("node/etc/stowage/install.sh").contains("unpack /usr/local http"));
    assert!(!site.read("curl.log").contains("containerd"));
}

#[test]
fn a_redirect_is_followed_without_the_login() {
    let site = site();
    site.write("redirect", "");
    install(&site, "v1.34.3", "").ok();
    assert_eq!(versions(&site), ["v1.34.3"; 3]);
    for call in site.read("curl.log").lines() {
        assert_eq!(call.contains("curlrc"), !call.contains("http://bucket"), "{call}");
    }
}
