use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::Site;
use crate::support::Run;

mod from_server;
mod keeping;
mod news;
pub(super) mod tree;

fn site() -> Site {
    let (site, app) = Site::with_app();
    let names = ["docker.io/library/app:1", "registry.k8s.io/pause:3.9", "registry.k8s.io/pause:3.10"];
    site.add_images(&names.map(|name| (name, &app)), "");
    site.run("cert init --state state --san repo.example").ok();
    site
}

fn write(site: &Site, programs: &str) -> Run {
    let flags = "--url https://repo.example:5000/ --state state --username node --password-stdin --root node";
    site.pipe(&format!("node-config {flags} --for {programs}"), "p\"w\r\n")
}

/// `node:p"w`
const BASIC: &str = "bm9kZTpwInc=";

#[test]
fn containerd_gets_the_mirror_as_the_server_of_each_upstream() {
    let site = site();
    write(&site, "containerd").ok().never_says("warning");
    for registry in ["quay.io", "docker.io", "registry.k8s.io", "repo.example:5000"] {
        let path = format!("node/etc/containerd/certs.d/{registry}/hosts.toml");
        let hosts = site.read(&path);
        assert!(
            hosts.contains("\nserver = \"https://repo.example:5000\"\n") && hosts.contains(BASIC),
            "{hosts}"
        );
        assert_eq!(site.path(&path).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(site.read("node/etc/containerd/stowage-ca.crt"), site.read("state/ca.crt"));
    write(&site, "containerd").ok().says("unchanged").never_says("wrote");
}

#[test]
fn settings_that_the_node_had_are_kept() {
    let site = site();
    let daemon = r#"{"log-driver": "local", "registry-mirrors": ["https://theirs.example"]}"#;
    site.write("node/etc/docker/daemon.json", daemon);
    site.write("node/etc/containerd/certs.d/quay.io/hosts.toml", "# theirs");
    site.write(
        "node/root/.config/helm/repositories.yaml",
        "repositories:\n- {name: stowage, url: old}\n- {name: theirs, password: \"123\", insecure_skip_tls_verify: false}\n",
    );
    for _ in 0..2 {
        write(&site, "docker,containerd,helm")
            .ok()
            .says("only docker.io")
            .says("repo.example:5000/quay.io/NAME");
    }
    let read = |path: &str| serde_saphyr::from_str::<Value>(&site.read(&format!("node/{path}"))).unwrap();

    let mirrors = ["https://repo.example:5000", "https://theirs.example"];
    assert_eq!(read("etc/docker/daemon.json"), json!({"log-driver": "local", "registry-mirrors": mirrors}));
    assert_eq!(site.read("node/etc/stowage/backups/etc/docker/daemon.json"), daemon);
    assert_eq!(site.read("node/etc/stowage/backups/etc/containerd/certs.d/quay.io/hosts.toml"), "# theirs");
    let helm = &read("root/.config/helm/repositories.yaml")["repositories"];
    assert_eq!([&helm[0]["url"], &helm[0]["password"]], ["https://repo.example:5000/charts", "p\"w"]);
    assert_eq!(helm[1], json!({"name": "theirs", "password": "123", "insecure_skip_tls_verify": false}));

    site.write("node/etc/docker/daemon.json", "{\n  broken");
    write(&site, "podman,docker").exits(2).says("daemon.json:2").says("nothing was written");
    assert!(!site.path("node/etc/containers").exists());
}

#[test]
fn cluster_installers_get_yaml_that_names_the_server() {
    let site = site();
    write(&site, "k3s,rke2,kubespray,crio").ok();
    let read = |path: &str| serde_saphyr::from_str::<Value>(&site.read(&format!("node/{path}"))).unwrap();

    let k3s = read("etc/rancher/k3s/registries.yaml");
    assert_eq!(k3s["mirrors"]["quay.io"], json!({"endpoint": ["https://repo.example:5000"]}));
    assert_eq!(k3s["configs"]["repo.example:5000"]["auth"]["password"], "p\"w");
    assert_eq!(
        read("etc/rancher/rke2/registries.yaml")["configs"]["repo.example:5000"]["tls"]["ca_file"],
        "/etc/rancher/rke2/stowage-ca.crt"
    );
    assert!(
        site.read("node/etc/crio/crio.conf.d/50-stowage.conf")
            .contains("pause_image = \"registry.k8s.io/pause:3.10\"")
    );
    let kubespray = read("group_vars/all/stowage.yml");
    assert_eq!(kubespray["files_repo"], "https://node:p%22w@repo.example:5000/files");
    assert_eq!(kubespray["quay_image_repo"], "{{ registry_host }}/quay.io");
    assert_eq!(
        kubespray["containerd_registries_mirrors"][0]["mirrors"][0]["header"]["Authorization"],
        format!("Basic {BASIC}")
    );
    assert_eq!(read("etc/crio/auth.json")["auths"]["repo.example:5000"]["auth"], BASIC);
}

#[test]
fn without_a_root_it_only_prints_and_never_a_private_key() {
    let site = site();
    site.write("both.pem", site.read("state/ca.key") + &site.read("state/ca.crt"));
    let printed = site.run("node-config --url https://repo.example --for podman --ca-file both.pem").ok();
    printed
        .says("location = \"repo.example/quay.io\"")
        .says("BEGIN CERTIFICATE")
        .never_says("PRIVATE")
        .never_says("insecure");
    let plain = site.run("node-config --url http://10.0.0.5:5000 --for podman --json").ok().json();
    assert!(plain["files"][0]["content"].as_str().unwrap().contains("insecure = true"));
}

#[test]
fn what_would_not_work_on_the_node_is_said() {
    let site = site();
    let run = |flags: &str| site.run(&format!("node-config {flags}"));
    run("--url https://other.example --for containerd --state state")
        .ok()
        .says("cert renew --san other.example");
    run("--url https://repo.example --for containerd").ok().says("no CA is included");
    run("--url https://repo.example --for apt").exits(1).says("no deb packages");
    run("--url https://repo.example --for podman --state typo").exits(2).says("no folder typo");
    run("--url https://repo.example --for podman --username node").exits(2).says("--password-stdin");
    run("--url https://u:hunter2@repo.example --for podman").exits(2).never_says("hunter2");
    for url in ["repo.example:5000", "https://repo.example/v2", "http://0.0.0.0:5000", "https://a\"b"] {
        run(&format!("--url {url} --for podman")).exits(2).says("--url");
    }
}

#[test]
fn a_host_without_a_dot_gets_its_port_so_that_it_reads_as_a_registry() {
    let site = site();
    site.run("node-config --url https://repo --for podman,containerd")
        .ok()
        .says("location = \"repo:443/quay.io\"")
        .says("server = \"https://repo:443\"");
}

#[test]
fn other_users_can_read_what_is_written_under_a_strict_umask() {
    let (site, _) = Site::with_app();
    site.run_after("umask 077", "node-config --url http://repo.example --for podman --root node").ok();
    let file = site.path("node/etc/containers/registries.conf.d/50-stowage.conf");
    let modes = file.ancestors().take(5).map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o644, 0o755, 0o755, 0o755, 0o700]);
}

#[test]
fn a_new_url_takes_the_place_of_the_old_one() {
    moves_by(write);
}

#[test]
fn a_new_url_with_no_password_or_ca_leaves_none_of_the_old_ones() {
    moves_by(|site, program| {
        site.run(&format!("node-config --url http://new.example --root node --for {program}"))
    });
}

#[test]
fn a_login_stays_when_only_the_scheme_changes() {
    let site = site();
    let login = r#"{"auths": {"repo.example:5000": {"auth": "dXNlcjpvd24="}}}"#;
    site.write("node/root/.docker/config.json", login);
    for scheme in ["http", "https"] {
        site.run(&format!(
            "node-config --url {scheme}://repo.example:5000 --state state --root node --for docker"
        ))
        .ok();
    }
    assert_eq!(site.read("node/root/.docker/config.json"), login);
    assert!(!site.read("node/etc/docker/daemon.json").contains("insecure-registries"));
}

fn moves_by(write_new: fn(&Site, &str) -> Run) {
    let site = site();
    let programs = "containerd,crio,podman,docker,k3s,rke2,helm,pip,curl,git";
    site.write("node/etc/docker/daemon.json", r#"{"registry-mirrors": ["https://theirs.example"]}"#);
    for url in ["http://old.example", "https://old.example:444"] {
        site.pipe(&format!("node-config --url {url} --state state --username a --password-stdin --all-registries --root node --for {programs}"), "b").ok();
    }
    for program in programs.split(',') {
        write_new(&site, program).ok();
    }
    assert!(!site.read("node/etc/rancher/rke2/registries.yaml").contains('*'));
    let mut open = vec![site.path("node")];
    while let Some(path) = open.pop() {
        let name = path.to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let is_record = name.ends_with("stowage/urls");
        assert!(is_record || !format!("{name}{text}").contains("old.example"), "{name}: {text}");
        open.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
    }
    assert!(site.read("node/etc/docker/daemon.json").contains("theirs.example"));
}
