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

/// Applies the tree in the folder `tree` to the node in the folder `root`, which has no `stowage`.
pub fn apply_to(site: &Site, tree: &str, root: &str) -> Run {
    let mut command = Command::new("/bin/sh");
    command.arg(format!("{tree}/etc/stowage/apply.sh")).arg(root).current_dir(site.path(""));
    command.env_clear().env("PATH", "/usr/bin:/bin");
    Run::of(command)
}

#[test]
fn a_tree_for_other_programs_leaves_the_earlier_ones_in_the_note() {
    let site = site();
    site.write("machine/etc/hostname", "node");
    let note = || serde_json::from_str::<Value>(&site.read("machine/etc/stowage/node.json")).unwrap();
    write(&site, "containerd --all-registries --advertise-address 192.0.2.1,2001:db8::1").ok();
    apply_to(&site, "node", "machine").ok();
    let mut expected = note();

    site.run("node-config --url https://repo.example:5000 --state state --for pip --distro os --root pip")
        .ok();
    apply_to(&site, "pip", "machine").ok();
    expected["programs"] = json!(["containerd", "pip"]);
    expected["choices"]["distro"] = "os".into();
    assert_eq!(note(), expected);
    apply_to(&site, "pip", "machine").ok().never_says("wrote");

    site.run("node-config --url http://new.example --for pip --root moved").ok();
    apply_to(&site, "moved", "machine").ok();
    assert_eq!(note()["choices"].get("username"), None);
    site.run("node-config --check --store store --root machine")
        .exits(1)
        .says("containerd: /etc/containerd/certs.d");
}

#[test]
fn a_file_is_not_taken_for_stowages_by_the_servers_name() {
    let site = site();
    site.run("node-config --url http://stowage.example --for containerd --root node").ok();
    let path = "/etc/containerd/certs.d/stowage.example/hosts.toml";
    site.write(&format!("machine{path}"), "# the node's own");
    apply(&site, "").exits(1).says(path);
}

#[test]
fn a_service_is_read_with_its_environment_files_and_a_usual_one_is_no_obstacle() {
    let unit = "[Service]\nEnvironmentFile=-/etc/sysconfig/%N\nExecStartPre=/bin/sh -c true\nExecStart=/bin/it server\n";
    let services = [
        ("containerd", "containerd"),
        ("crio", "crio"),
        ("docker", "docker"),
        ("k3s", "k3s"),
        ("rke2", "rke2-agent"),
    ];
    for (program, service) in services {
        let site = site();
        write(&site, program).ok();
        site.write(&format!("machine/usr/lib/systemd/system/{service}.service"), unit);
        apply(&site, "").ok();
        let variables = format!("/etc/sysconfig/{service}");
        site.write(&format!("machine{variables}"), "HTTPS_PROXY=http://proxy.example:3128\n");
        apply(&site, "").exits(1).says(&variables);
    }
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
