//! Kubespray's variables for what it does not fetch through its own download settings.

use serde_json::{Value, json};

use super::Site;
use crate::support::{Image, chart};

const COMMAND: &str = "node-config --url http://repo.example:5000 --for kubespray --root inventory";

fn variables(site: &Site) -> Value {
    site.run(COMMAND).ok();
    serde_saphyr::from_str(&site.read("inventory/group_vars/all/stowage.yml")).unwrap()
}

#[test]
fn cilium_gets_the_servers_repository_once_the_store_has_its_chart() {
    let site = Site::new();
    site.add_images(&[("quay.io/cilium/cilium:v1.0.0", &Image::multi(&["amd64", "arm64"], "agent"))], "");
    site.run(COMMAND).ok().says("not its chart");
    assert!(variables(&site)["cilium_install_extra_flags"].is_null());

    let index = json!({"entries": {"cilium": [{"version": "1.0.0", "urls": ["cilium-1.0.0.tgz"]}]}});
    site.add_file("helm.cilium.io/index.yaml", index.to_string().as_bytes());
    let flags = "--repository http://repo.example:5000/files/helm.cilium.io";
    assert_eq!(variables(&site)["cilium_install_extra_flags"], flags);

    site.upstream.put("/files/helm.cilium.io/cilium-1.0.0.tgz", chart("cilium", "1.0.0", &[]));
    site.list("charts", &["{repo: 'https://helm.cilium.io', name: cilium, version: 1.0.0}"]);
    site.download("");
    assert_eq!(variables(&site)["cilium_install_extra_flags"], flags.replace("/files/", "/helm/"));
    assert!(super::text(&site.serve(""), "/helm/helm.cilium.io/index.yaml").contains("cilium-1.0.0.tgz"));
}

#[test]
fn argo_cds_manifest_comes_from_the_server() {
    let (site, _) = Site::with_app();
    assert_eq!(
        variables(&site)["argocd_install_url"],
        "{{ files_repo }}/raw.githubusercontent.com/argoproj/argo-cd/\
         v{{ argocd_version | regex_replace('^v', '') }}/manifests/install.yaml"
    );
}
