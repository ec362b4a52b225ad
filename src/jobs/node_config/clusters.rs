//! Plans the `node-config` files for the cluster installer Kubespray.

use super::{Setup, Site, quoted};

/// Plans a file of variables for a Kubespray inventory.
pub fn kubespray(site: &Site, setup: &mut Setup) {
    const CA: &str = "files/stowage-ca.crt";
    let host = &site.host;
    let url = quoted(&site.url);
    let files = format!("{}/files", site.url_with_login());
    let mut text = format!("registry_host: {}\nfiles_repo: {}\n\n", quoted(host), quoted(&files));
    for (name, registry) in [
        ("kube", "registry.k8s.io"),
        ("gcr", "gcr.io"),
        ("github", "ghcr.io"),
        ("docker", "docker.io"),
        ("quay", "quay.io"),
    ] {
        text += &format!("{name}_image_repo: \"{{{{ registry_host }}}}/{registry}\"\n");
    }
    for (name, origin) in [
        ("github", "github.com"),
        ("dl_k8s_io", "dl.k8s.io"),
        ("storage_googleapis", "storage.googleapis.com"),
        ("get_helm", "get.helm.sh"),
    ] {
        text += &format!("{name}_url: \"{{{{ files_repo }}}}/{origin}\"\n");
    }
    text += "\ncontainerd_registries_mirrors:\n";
    for prefix in [host.clone()].into_iter().chain(site.registries()) {
        text += &format!(
            "  - prefix: {}\n    server: {url}\n    mirrors:\n      - host: {url}\n",
            quoted(&prefix)
        );
        text += "        capabilities: [pull, resolve]\n";
        if let Some(basic) = site.basic() {
            text += &format!("        header: {{Authorization: \"Basic {basic}\"}}\n");
        }
    }
    setup.config("group_vars/all/stowage.yml", &text, site.basic().is_some());
    setup.trust(CA, site.ca.as_ref());
    if site.ca.is_some() {
        setup.notes.push(format!("add {CA} to each node's system trust store before cluster.yml runs"));
    }
}
