//! `apply.sh`, which puts a tree on a node.

use std::path::Path;
use std::process::Command;

use super::*;

/// Applies a copy of the tree `node/` to the root `machine/`, as the manual's command does.
fn apply(site: &Site, more_path: &str) -> Run {
    let script = r#"mkdir -p machine tmp; tar -C node -c . |
        { tree=$(mktemp -d "$TMPDIR/tmp.XXXXXX") && tar -C "$tree" -x && sh "$tree/etc/stowage/apply.sh" machine; }"#;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(site.path("")).env_clear();
    command.env("PATH", format!("{more_path}/usr/bin:/bin")).env("TMPDIR", site.path("tmp"));
    let run = Run::of(command);
    assert_eq!(site.path("tmp").read_dir().unwrap().count(), 0, "the unpacked logins are left");
    run
}

#[test]
fn a_new_node_gets_the_files_and_later_trees_replace_only_those() {
    let site = site();
    write(&site, "containerd,docker").ok().says("apply.sh");
    apply(&site, "").ok();
    assert_eq!(
        site.read("machine/etc/containerd/config.toml"),
        site.read("node/etc/containerd/stowage.toml")
    );
    let mode = |path: &str| site.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode("machine/root/.docker/config.json"), mode("machine/etc/docker/daemon.json")],
        [0o600, 0o644]
    );
    assert!(!site.path("machine/etc/stowage/password").exists());
    apply(&site, "").ok().never_says("wrote");

    site.run("node-config --url http://new.example --root node --for containerd,docker").ok();
    apply(&site, "").ok().never_says("is kept");
    assert!(site.read("machine/etc/containerd/certs.d/quay.io/hosts.toml").contains("new.example"));
    assert!(!site.path("machine/etc/containerd/certs.d/repo.example:5000/hosts.toml").exists());

    site.write("machine/etc/docker/daemon.json", "{}");
    apply(&site, "").exits(1).says("/etc/docker/daemon.json");
    assert_eq!(site.read("machine/etc/docker/daemon.json"), "{}");
}

#[test]
fn a_node_with_settings_of_its_own_is_left_as_it_is() {
    for (programs, path, text) in [
        ("docker", "/root/.docker/config.json", "{}"),
        ("containerd", "/etc/containerd/config.toml", "version = 2"),
        ("containerd", "/etc/containerd/certs.d/quay.io/ca.crt", "theirs"),
        ("podman", "/etc/containers/registries.conf.d/99-own.conf", "[[registry]]"),
        ("k3s", "/etc/rancher/k3s/config.yaml", "private-registry: /other.yaml"),
    ] {
        let site = site();
        write(&site, programs).ok();
        site.write(&format!("machine{path}"), text);
        apply(&site, "").exits(1).says(path).says("nothing was installed");
        assert_eq!(site.read(&format!("machine{path}")), text);
        assert!(!site.path("machine/etc/stowage").exists());
    }
}

#[test]
fn the_stowage_of_a_node_merges_its_own_settings() {
    let site = site();
    site.add_users(&[("node", "p w")]);
    let server = site.serve("--tls auto --state state --htpasswd users");
    let flags = format!("--url {} --state state --username node --password-stdin", server.url);
    site.pipe(&format!("node-config {flags} --for docker --root node"), "p w").ok();
    site.write("machine/root/.docker/config.json", r#"{"auths": {"own.example": {"auth": "b3du"}}}"#);
    let folder = Path::new(env!("CARGO_BIN_EXE_stowage")).parent().unwrap();
    apply(&site, &format!("{}:", folder.display())).ok();
    let logins = site.read("machine/root/.docker/config.json");
    assert!(logins.contains("own.example") && logins.contains(server.host()), "{logins}");
}
