//! The commands that set up a node run on the node, and are offered only where they are of use.

use super::search::add_one_of_each_kind;
use super::{Site, plain, section, text};
use crate::support::{Sandbox, Server, client};

/// The commands in some HTML.
fn commands(html: &str) -> Vec<String> {
    let starts = html.split("<div class=\"command\"><code>").skip(1);
    starts.map(|rest| plain(rest.split("</code>").next().unwrap())).collect()
}

fn setup(server: &Server, program: &str) -> String {
    section(server, &format!("for={program}"), "setup")
}

/// Runs the page's `node-config` in the node's own folder, with `node` in place of `/`.
fn run_on(node: &Sandbox, command: &str) {
    let arguments = command.strip_prefix("stowage ").unwrap().strip_suffix(" --root /").unwrap();
    node.run(&format!("{arguments} --root node")).ok();
}

#[test]
fn the_setup_of_a_new_server_runs_elsewhere_and_keeps_what_the_node_has() {
    let (site, _) = Site::with_app();
    let server = site.serve("--tls auto --state st1");
    let ca = reqwest::Certificate::from_pem(site.read("st1/ca.crt").as_bytes()).unwrap();
    let browser = client().tls_certs_only([ca]).build().unwrap();
    let page = browser.get(format!("{}/?for=docker", server.url)).send().unwrap().text().unwrap();
    let [configure, check] = &commands(&page)[..] else { panic!("{page}") };
    assert!(configure.contains(" --ca-sha256 sha256:") && !configure.contains("--st"), "{configure}");
    assert_eq!(check, "stowage node-config --check");

    let node = Sandbox::new();
    node.write("node/etc/docker/daemon.json", r#"{"data-root": "/srv/own"}"#);
    run_on(&node, configure);
    let daemon = node.read("node/etc/docker/daemon.json");
    assert!(daemon.contains("/srv/own") && daemon.contains(&server.url), "{daemon}");
}

#[test]
fn the_setup_of_a_new_recorder_sends_it_every_registry() {
    let site = Site::new();
    let server = site.record(&format!("--allow {}", site.upstream.host()));
    let node = Sandbox::new();
    run_on(&node, &commands(&setup(&server, ""))[0]);
    assert!(node.read("node/etc/containerd/certs.d/_default/hosts.toml").contains(&server.url));
    for program in ["k3s", "rke2"] {
        assert!(commands(&setup(&server, program))[0].contains(" --all-registries "));
    }
    for program in ["crio", "podman", "docker"] {
        assert!(setup(&server, program).contains("Other pulls are recorded only under"));
    }
}

#[test]
fn a_program_that_the_store_has_nothing_for_says_why() {
    let site = Site::new();
    add_one_of_each_kind(&site);
    let server = site.serve("--state state");
    for (program, why) in [
        ("dnf", "no rpm packages"),
        ("kubeadm", "no kube-apiserver image"),
        ("containerd", "no images"),
        ("git", "no Git repositories"),
    ] {
        let setup = setup(&server, program);
        assert!(commands(&setup).is_empty() && plain(&setup).contains(why), "{setup}");
    }
    for program in ["", "apt", "helm", "pip"] {
        run_on(&Sandbox::new(), &commands(&setup(&server, program))[0]);
    }
    let unsigned = setup(&site.serve(""), "apt");
    assert!(commands(&unsigned).is_empty() && unsigned.contains("--state"), "{unsigned}");
}

#[test]
fn helm_pulls_whatever_repositories_the_node_has() {
    let site = Site::new();
    add_one_of_each_kind(&site);
    let commands = commands(&text(&site.serve(""), "/?kind=chart&name=localhost/charts/demo:1.0.0"));
    assert!(commands[0].starts_with("helm pull --repository-config /dev/null --repo "), "{commands:?}");
}
