//! `node-config` on a node whose runtime has settings outside its usual file: in its service, in a section of an
//! older version, or in the drop-ins of an embedded containerd.

use super::Site;
use crate::support::Run;

const PAUSE: &str = "registry.k8s.io/pause:3.10";
const CONFIG: &str = "etc/containerd/config.toml";
const EMBEDDED: &str = "var/lib/rancher/k3s/agent/etc/containerd";
const CRI: &str = "plugins.'io.containerd.grpc.v1.cri'";
const IMAGES: &str = "plugins.'io.containerd.cri.v1.images'";

fn site() -> Site {
    let (site, app) = Site::with_app();
    site.add_images(&[("docker.io/library/app:1", &app), (PAUSE, &app)], "");
    site
}

/// Runs `node-config` on a node that has only these files.
fn configure(site: &Site, program: &str, files: &[(&str, &str)]) -> Run {
    let _ = std::fs::remove_dir_all(site.path("node"));
    for (path, text) in files {
        site.write(&format!("node/{path}"), text);
    }
    site.run(&format!("node-config --url http://repo.example:5000 --store store --root node --for {program}"))
}

fn with_service(site: &Site, program: &str, lines: &str) -> Run {
    let unit = format!("usr/lib/systemd/system/{program}.service");
    configure(site, program, &[(&unit, &format!("[Service]\n{lines}\n"))])
}

#[test]
fn a_containerd_that_is_started_with_another_file_is_refused() {
    let site = site();
    for lines in [
        "ExecStart=/usr/bin/containerd --config /opt/own.toml",
        "ExecStart=/usr/bin/containerd -c=/opt/own.toml",
        "ExecStart=/bin/sh -c 'exec containerd -config /opt/own.toml'",
        "Environment=FILE=/opt/own.toml\nExecStart=/usr/bin/containerd --config ${FILE}",
        "Environment=TOP=/opt\nExecStart=/usr/bin/containerd --config ${TOP}/own.toml",
    ] {
        let refused = with_service(&site, "containerd", lines).exits(2);
        refused.says("containerd.service").says("`--config`").says("/opt/own.toml");
        assert!(!site.path("node/etc").exists());
    }
    for lines in [
        "ExecStart=/bin/sh -c 'exec /usr/bin/containerd --log-level info'",
        "Environment=FILE=/etc/containerd/config.toml\nExecStart=/usr/bin/containerd --config=${FILE}",
    ] {
        with_service(&site, "containerd", lines).ok();
    }
}

#[test]
fn a_flag_or_variable_that_overrides_crios_drop_in_is_refused() {
    let site = site();
    for (lines, name) in [
        ("ExecStart=/usr/bin/crio --pause-image=registry.k8s.io/pause:3.6", "`--pause-image`"),
        ("Environment=CONTAINER_PAUSE_IMAGE=registry.k8s.io/pause:3.6", "`CONTAINER_PAUSE_IMAGE`"),
        ("Environment=\"OPTIONS=-d /opt/crio\"\nExecStart=/usr/bin/crio $OPTIONS", "`--config-dir`"),
    ] {
        with_service(&site, "crio", lines).exits(2).says("crio.service").says(name);
    }
    let harmless =
        format!("ExecStart=/usr/bin/crio --pause-image {PAUSE} --config-dir /etc/crio/crio.conf.d/");
    with_service(&site, "crio", &harmless).ok();
}

#[test]
fn an_older_section_in_a_file_of_version_3_cannot_cancel_ours() {
    let site = site();
    for leftover in [
        format!("[{CRI}.registry]\nconfig_path = '/opt/hosts'\n"),
        format!("[{CRI}.registry.mirrors.'docker.io']\nendpoint = ['https://old.example']\n"),
    ] {
        let config = format!("version = 3\n{leftover}");
        configure(&site, "containerd", &[(CONFIG, &config)]).exits(2).says("2.3").says("cri\".registry`");
        let main = "version = 3\nimports = ['old.toml']\n";
        let files = [(CONFIG, main), ("etc/containerd/old.toml", leftover.as_str())];
        configure(&site, "containerd", &files).exits(2).says("old.toml");
        configure(&site, "containerd", &[(CONFIG, &format!("version = 4\n{leftover}"))]).ok();
    }
    let config = format!(
        "version = 3\n[{CRI}]\nsandbox_image = 'old/pause:1'\nregistry.config_path = '/etc/containerd/certs.d'\n"
    );
    configure(&site, "containerd", &[(CONFIG, &config)]).ok();
    assert_eq!(site.read(&format!("node/{CONFIG}")).matches(PAUSE).count(), 2);
}

#[test]
fn a_drop_in_or_certificate_of_the_embedded_containerd_is_not_overlooked() {
    let site = site();
    let drop_in = format!("{EMBEDDED}/config-v3.toml.d/99-gpu.toml");
    for (setting, key) in [
        ("config_path = '/etc/containerd/certs.d'", "`registry.config_path`"),
        ("mirrors.'docker.io'.endpoint = ['https://old.example']", "`registry.mirrors`"),
    ] {
        let text = format!("[{IMAGES}.registry]\n{setting}\n");
        configure(&site, "k3s", &[(&drop_in, &text)]).exits(1).says("99-gpu.toml").says(key);
    }
    let text = format!("[{IMAGES}.registry]\nconfig_path = '/{EMBEDDED}/certs.d'\n");
    configure(&site, "k3s", &[(&drop_in, &text)]).ok();
    let certificate = format!("{EMBEDDED}/certs.d/docker.io/ca.crt");
    configure(&site, "k3s", &[(&certificate, "theirs")])
        .exits(1)
        .says("docker.io/ca.crt")
        .says("would delete");
}
