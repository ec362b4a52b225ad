//! `node-config` on a node that has no store, and asks the server.

use super::*;
use crate::packages::apt::deb;
use crate::support::{Reply, Sandbox, Server, Upstream};

const TLS: &str = "--tls auto --state state";

fn hash(site: &Site) -> String {
    site.run("cert show --state state --json").ok().json()["ca"]["sha256"].as_str().unwrap().into()
}

/// Runs `node-config` with a password on standard input.
fn signed_in(node: &Sandbox, flags: &str, password: &str) -> Run {
    node.pipe(&format!("node-config --root node --username node --password-stdin {flags}"), password)
}

fn podman_file(node: &Sandbox) -> String {
    node.read("node/etc/containers/registries.conf.d/50-stowage.conf")
}

fn add_deb(site: &Site) {
    let url = site.upstream.put("/tool.deb", deb("tool 1 all"));
    let list = json!({
        "architectures": ["amd64"],
        "distros": {"os": {"type": "deb"}},
        "components": {"tools": {"packages": {"os": [{"url": url}]}}},
    });
    site.write("debs/debs.yml", list.to_string());
    site.run("download -r debs").ok();
}

#[test]
fn a_node_trusts_the_server_by_its_hash_and_later_by_its_note() {
    let site = site();
    site.add_users(&[("node", "s3cret")]);
    let server = site.serve(&format!("{TLS} --htpasswd users"));
    let hash = hash(&site);
    site.run("cert show --state state").ok().says(&hash);
    crate::support::wait_until(|| server.log().contains(&format!("--ca-sha256 {hash}")));
    let node = Sandbox::new();
    let flags = format!("--url {} --for podman,curl", server.url);

    signed_in(&node, &flags, "s3cret").exits(1).says("add --ca-sha256");
    node.run(&format!("node-config {flags} --ca-sha256 {hash} --root node")).exits(1).says("--username");
    signed_in(&node, &format!("{flags} --ca-sha256 {hash}"), "wrong").exits(1).says("wrong user name");
    assert!(!node.path("node").exists());

    signed_in(&node, &format!("{flags} --ca-sha256 {}", hash[7..].to_uppercase()), "s3cret").ok();
    assert!(podman_file(&node).contains(&format!("{}/quay.io", server.host())));
    assert_eq!(node.read("node/etc/stowage/ca.crt"), site.read("state/ca.crt"));
    assert!(!node.read("node/etc/stowage/node.json").contains("s3cret"));

    node.run("node-config --root node").exits(2).says("node needs a password");
    node.pipe("node-config --root node --password-stdin", "s3cret").ok().never_says("wrote");
    site.add_images(&[("ghcr.io/org/new:1", &crate::support::Image::multi(&["amd64", "arm64"], "new"))], "");
    crate::support::wait_until(|| {
        node.pipe("node-config --root node --password-stdin", "s3cret").ok();
        podman_file(&node).contains("ghcr.io")
    });
}

#[test]
fn a_server_that_is_not_proven_gets_no_login() {
    let site = site();
    let hash = hash(&site);
    site.run("cert init --state other").ok();
    site.write("chain.pem", site.read("other/tls.crt") + &site.read("state/ca.crt"));
    let refuses = |server: Server, why: &str| {
        let node = Sandbox::new();
        // The system's roots must not count beside the hash.
        let setup =
            format!("export STOWAGE_PASSWORD=s3cret SSL_CERT_FILE={}", site.path("other/ca.crt").display());
        let flags =
            format!("--url {} --ca-sha256 {hash} --for podman --username node --root node", server.url);
        node.run_after(&setup, &format!("node-config {flags}")).exits(1).says(why).says("no login was sent");
        assert!(!node.path("node").exists());
        crate::support::wait_until(|| server.log().contains("/ca.crt"));
        assert!(!server.log().contains("node.json"), "{}", server.log());
    };
    refuses(site.serve("--tls auto --state other"), "does not have the hash");
    // This one hands out the right CA, which is public, and has no certificate of it.
    refuses(site.serve("--tls-cert chain.pem --tls-key other/tls.key"), "invalid peer certificate");
}

#[test]
fn the_certificate_must_be_for_the_address_that_was_given() {
    let site = site();
    let server = site.serve(&format!("{TLS} --listen 127.0.0.2:0"));
    let flags = format!("--url {} --ca-sha256 {} --for podman --root node", server.url, hash(&site));
    site.run(&format!("node-config {flags}")).exits(1).says("cert renew --san");
    assert!(!site.path("node").exists());
}

#[test]
fn a_server_may_be_named_by_its_ipv6_address() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return;
    }
    let site = site();
    let server = site.serve(&format!("{TLS} --san ::1 --listen [::1]:0"));
    let node = Sandbox::new();
    node.run(&format!(
        "node-config --url {} --ca-sha256 {} --for podman --root node",
        server.url,
        hash(&site)
    ))
    .ok();
    assert!(podman_file(&node).contains(&format!("\"{}/quay.io\"", server.host())));
}

#[test]
fn a_certificate_from_elsewhere_is_trusted_by_a_file_by_the_system_or_by_its_chain() {
    let site = site();
    let node = Sandbox::new();
    node.write("ca.crt", site.read("state/ca.crt"));
    let by_hash = format!("--ca-sha256 {}", hash(&site));
    let command =
        |server: &Server, flags: &str| format!("node-config --url {} --for podman {flags}", server.url);
    let server = site.serve("--tls-cert state/tls.crt --tls-key state/tls.key");
    node.run(&command(&server, &by_hash)).exits(1).says("--ca-file");
    node.run(&command(&server, "--ca-file ca.crt")).ok().says("BEGIN CERTIFICATE");
    node.run_after("export SSL_CERT_FILE=ca.crt", &command(&server, "")).ok().never_says("BEGIN CERTIFICATE");

    site.write("chain.pem", site.read("state/tls.crt") + &site.read("state/ca.crt"));
    let server = site.serve("--tls-cert chain.pem --tls-key state/tls.key");
    node.run(&command(&server, &by_hash)).ok().says("BEGIN CERTIFICATE");
}

#[test]
fn a_user_learns_only_of_the_registries_that_they_may_read() {
    let site = site();
    site.add_users(&[("node", "pw")]);
    site.write("access.yml", "users:\n  node: {read: [\"quay.io/*\"]}\n");
    let server = site.serve("--htpasswd users --access access.yml");
    let node = Sandbox::new();
    signed_in(&node, &format!("--url {} --for podman", server.url), "pw").ok();
    let file = podman_file(&node);
    assert!(file.contains("quay.io") && !file.contains("registry.k8s.io"), "{file}");
}

#[test]
fn apt_trusts_an_unsigned_index_only_when_asked() {
    let site = site();
    add_deb(&site);
    let node = Sandbox::new();
    let sources = || node.read("node/etc/apt/sources.list.d/stowage.list");
    let unsigned = site.serve("");
    let command = format!("node-config --url {} --for apt --root node", unsigned.url);
    site.run(&command).exits(1).says("--state").says("--allow-unsigned");
    node.run(&command).exits(1).says("--state").says("--allow-unsigned");
    assert!(!node.path("node").exists() && !site.path("node").exists());
    node.run(&format!("{command} --allow-unsigned")).ok();
    assert!(sources().contains("[trusted=yes]"));

    let signed = site.serve("--state state");
    node.run(&format!("node-config --url {} --for apt --root node", signed.url)).ok();
    assert!(sources().contains("[signed-by="));
    assert_eq!(node.read("node/etc/apt/keyrings/stowage.asc").as_bytes(), signed.body("/keys/stowage.asc"));
}

#[test]
fn apt_finds_its_login_for_an_ipv6_address() {
    let site = site();
    add_deb(&site);
    signed_in(&site, "--url http://[2001:db8::1]:5000 --store store --allow-unsigned --for apt", "pw").ok();
    assert!(site.read("node/etc/apt/auth.conf.d/stowage.conf").contains("machine http://2001:db8::1:5000\n"));
}

#[test]
fn apt_keeps_no_login_for_a_former_url() {
    let site = site();
    add_deb(&site);
    let flags = "--store store --allow-unsigned --for apt";
    let login = site.path("node/etc/apt/auth.conf.d/stowage.conf");
    for url in ["http://first.example", "http://[2001:db8::1]:5000"] {
        signed_in(&site, &format!("--url {url} {flags}"), "pw").ok();
        assert!(login.exists());
    }
    site.run(&format!("node-config --url http://new.example --root node {flags}")).ok();
    assert!(!login.exists());
}

#[test]
fn dnf_trusts_an_unsigned_index_only_when_asked() {
    let site = site();
    let rpm = site.upstream.put("/tool.rpm", crate::packages::dnf::Rpm::new("tool 1-1 x86_64").bytes(None));
    let components = json!({"tools": {"packages": {"el": [{"url": rpm}]}}});
    let list =
        json!({"architectures": ["amd64"], "distros": {"el": {"type": "rpm"}}, "components": components});
    site.write("rpms/rpms.yml", list.to_string());
    site.run("download -r rpms").ok();
    let command = "node-config --url http://repo.example --for dnf --root node";
    site.run(command).exits(1).says("--allow-unsigned");
    assert!(!site.path("node").exists());
    site.run(&format!("{command} --allow-unsigned")).ok();
    assert!(site.read("node/etc/yum.repos.d/stowage.repo").contains("repo_gpgcheck=0"));
}

#[test]
fn every_registry_goes_to_a_recorder() {
    let site = Site::new();
    let recorder = site.record("--allow 127.0.0.1");
    let node = Sandbox::new();
    node.run(&format!("node-config --url {} --for containerd --root node", recorder.url)).ok();
    assert!(node.read("node/etc/containerd/certs.d/_default/hosts.toml").contains(&recorder.url));
}

#[test]
fn an_answer_that_is_of_no_use_is_refused_with_its_cause() {
    let other = Upstream::start();
    let node = Sandbox::new();
    let command = format!("node-config --url {} --for git --root node", other.url(""));
    let injection = json!({"format": 1, "is_recorder": false, "withheld_git_hosts": [],
        "facts": {"git_rewrites": {"https://a/\"\n[core]": "a/"}}});
    for (reply, cause) in [
        (Reply::new(404, "no such route"), "0.3.0 or later"),
        (Reply::new(200, "<html>"), "not what stowage answers"),
        (Reply::new(200, r#"{"format": 2}"#), "upgrade stowage on this node"),
        (Reply::new(200, injection.to_string()), "not fit to be a URL"),
        (Reply::redirect(&other.url("/elsewhere")), "the server's own address"),
    ] {
        other.answer("/node.json", reply);
        node.run(&command).exits(1).says(cause);
    }
    node.run(&format!("{command} --ca-sha256 {}", "0".repeat(64))).exits(2).says("https://");
    node.run(&format!("{command} --ca-sha256 abc")).exits(2).says("--ca-sha256");
    node.run("node-config --root node").exits(2).says("--url and --for");
    let empty = Sandbox::new();
    let server = empty.serve("--wait-for-store");
    node.run(&format!("node-config --url {} --for git --root node", server.url))
        .exits(1)
        .says("no store yet");
    assert!(!node.path("node").exists());
}
