//! `stowage init` on a site that has lists, and with k3s and RKE2.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::bundle::fixture::snapshot;
use crate::support::*;

fn files(site: &Sandbox) -> BTreeMap<String, String> {
    snapshot(&site.path("requirements"))
}

/// Runs `init`, which must leave each file as it is. Returns the text of the new files.
#[track_caller]
fn add(site: &Sandbox, flags: &str) -> String {
    let before = files(site);
    site.run(&format!("init {flags}")).ok();
    let mut after = files(site);
    for (name, sum) in before {
        assert_eq!(after.remove(&name), Some(sum), "{name}");
    }
    after.keys().map(|name| site.read(&format!("requirements/{name}"))).collect()
}

#[track_caller]
fn refused(site: &Sandbox, flags: &str) -> Run {
    let before = files(site);
    let run = site.run(&format!("init {flags}")).exits(2);
    assert_eq!(files(site), before);
    run
}

fn checked(site: &Sandbox, flags: &str) -> Value {
    site.run(&format!("preflight --json {flags}")).json()["checked"].take()
}

#[test]
fn additions_in_any_order_give_what_one_init_gives() {
    let steps =
        ["--component rook,cilium", "--distro debian-13", "--component flux,canal", "--distro rocky-10"];
    for steps in [steps.to_vec(), steps.into_iter().rev().collect()] {
        let site = Sandbox::new();
        add(&site, "--kubernetes v1.34.3");
        for step in &steps {
            assert!(!add(&site, step).contains("kubeadm:"));
            assert_eq!(add(&site, step), "");
        }
        site.run(&format!("init once --kubernetes v1.34.3 {}", steps.join(" "))).ok();
        site.run("preflight").ok();
        assert_eq!(checked(&site, ""), checked(&site, "-r once"));
    }
}

#[test]
fn edits_versions_and_architectures_stay_whatever_the_flags() {
    let site = Sandbox::new();
    site.write(
        "requirements/addons.yml",
        "\u{feff}# Ours.\r\narchitectures: [arm64]\r\nvars: {v: 1.34.3}\r\ncomponents:\r\n  our base:\r\n    \
         kubeadm: v${v}\r\n  metallb: {images: ['mine:1']}",
    );
    let added = add(&site, "--component cert-manager,metallb,nerdctl,rook --force");
    assert!(added.contains("cert-manager:") && added.contains("depends_on: [\"our base\"]"), "{added}");
    for word in ["metallb", "kubeadm", "  containerd:", "architectures", "distros"] {
        assert!(!added.contains(word), "{word} in {added}");
    }
    assert_eq!(checked(&site, "")["architectures"], serde_json::json!(["arm64"]));
    assert_eq!(add(&site, "--kubernetes 1.34.3"), "");
    refused(&site, "--kubernetes v1.35.0 --component flux --force").says("addons.yml:6");
    refused(&site, "--k3s v1.34.3+k3s1").says("addons.yml:6");
    refused(&site, "--component node").says("--distro");
    refused(&site, "--component flux,calcio").says("calico");
    refused(&site, "--json").says("has lists already");
    let rest = add(&site, "--force");
    assert!(rest.contains("argocd:") && !rest.contains("kubeadm:") && !rest.contains("metallb"), "{rest}");
}

#[test]
fn an_add_on_brings_no_kubeadm_to_another_cluster() {
    for (key, version) in [("k3s", "v1.34.3+k3s1"), ("rke2", "v1.34.3+rke2r1")] {
        let site = Sandbox::new();
        let flag = format!("--{key} {version}");
        let all = add(&site, &format!("{flag} --component calico,flux")) + &add(&site, "--force");
        assert!(all.contains(&format!("{key}: {version}")) && all.contains("rook:"), "{all}");
        assert!(!all.contains("kubeadm:") && !all.contains("  containerd:"), "{all}");
        assert_eq!(add(&site, &format!("{flag} --component kubernetes")), "");
        refused(&site, "--kubernetes v1.34.3").says("kubernetes.yml:5");
        refused(&site, &format!("{flag} --kubernetes v1.34.3")).says("cannot be used with");
    }
    let site = Sandbox::new();
    site.write("requirements/images.txt", "registry.k8s.io/kube-apiserver:v1.33.1\n");
    assert!(!add(&site, "--component kubernetes,argocd").contains("kubeadm:"));
    refused(&site, "--kubernetes v1.34.3").says("v1.33.1");
}

#[test]
fn nothing_is_added_to_lists_that_cannot_take_it() {
    let site = Sandbox::new();
    let url = "https://github.com/cilium/cilium-cli/releases/download/v0.19.7/cilium-linux-amd64.tar.gz";
    let other_build = format!("{{url: '{url}', sha256: '{}'}}", "ab".repeat(32));
    site.list("files", &[&other_build]);
    refused(&site, "--component flux,cilium").says("nothing was added");
    site.write("requirements/app.yml", "components:\n  app: [\n");
    refused(&site, "--component flux").says("app.yml");
}

#[test]
fn the_whole_catalogue_is_written_as_it_is() {
    let site = Sandbox::new();
    site.run("init").ok();
    let catalogue = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("requirements");
    assert_eq!(files(&site), snapshot(&catalogue));
    site.run("init").ok().never_says("wrote");
}
