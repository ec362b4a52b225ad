//! Plans the `node-config` files for the cluster installer Kubespray.

use super::{Setup, Site, quoted};

/// The start of each `…_image_repo` variable, and the registry that is its default.
const IMAGE_REPOS: [(&str, &str); 5] = [
    ("kube", "registry.k8s.io"),
    ("gcr", "gcr.io"),
    ("github", "ghcr.io"),
    ("docker", "docker.io"),
    ("quay", "quay.io"),
];
const CILIUM_CHARTS: &str = "helm.cilium.io";
const CSR_APPROVER_CHARTS: &str = "postfinance.github.io/kubelet-csr-approver";

/// Plans a file of variables for a Kubespray inventory.
pub fn kubespray(site: &Site, setup: &mut Setup) {
    const CA: &str = "files/stowage-ca.crt";
    let host = &site.host;
    let url = quoted(&site.url);
    let files = format!("{}/files", site.url_with_login());
    let mut text = format!("registry_host: {}\nfiles_repo: {}\n\n", quoted(host), quoted(&files));
    // Kubespray's templates and older runtimes cannot take an image's name that starts with a bracket. The
    // mirrors below send upstream's names to the server.
    if !site.has_ipv6_address() {
        for (name, registry) in IMAGE_REPOS {
            text += &format!("{name}_image_repo: \"{{{{ registry_host }}}}/{registry}\"\n");
        }
    }
    for (name, origin) in [
        ("github", "github.com"),
        ("dl_k8s_io", "dl.k8s.io"),
        ("storage_googleapis", "storage.googleapis.com"),
        ("get_helm", "get.helm.sh"),
    ] {
        text += &format!("{name}_url: \"{{{{ files_repo }}}}/{origin}\"\n");
    }
    // This URL has no variable for its host. Older releases of Kubespray write the version with its `v`.
    text += "argocd_install_url: \"{{ files_repo }}/raw.githubusercontent.com/argoproj/argo-cd/\
        v{{ argocd_version | regex_replace('^v', '') }}/manifests/install.yaml\"\n";
    text += &chart_variables(site, &mut setup.notes);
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

/// The variables for the charts that Kubespray installs. Each is set only if the store has the repository,
/// since Cilium's program has some charts built in, and uses those only while it is given no repository.
fn chart_variables(site: &Site, notes: &mut Vec<String>) -> String {
    let mut text = String::new();
    if let Some(url) = chart_repository(site, CILIUM_CHARTS) {
        text += &format!("cilium_install_extra_flags: {}\n", quoted(&format!("--repository {url}")));
        notes.push(
            "if the inventory sets cilium_install_extra_flags too, add this file's --repository there".into(),
        );
    } else if site.images().any(|(name, _)| name.repository == "cilium/cilium") {
        notes.push(format!(
            "the store has Cilium's images and not its chart, so `cilium install` may ask the internet: list the \
             chart cilium of https://{CILIUM_CHARTS}, and this file will set cilium_install_extra_flags"
        ));
    }
    if let Some(url) = chart_repository(site, CSR_APPROVER_CHARTS) {
        text += &format!("kubelet_csr_approver_repository_url: {}\n", quoted(&url));
    }
    text
}

/// The URL at which the server has the Helm repository `path`: from its charts, or else from its index and
/// archives that were listed as files.
fn chart_repository(site: &Site, path: &str) -> Option<String> {
    let index = format!("https://{path}/index.yaml");
    let route = if site.facts.chart_repositories.contains(path) {
        "helm"
    } else if site.facts.files.iter().any(|file| file.name == index) {
        "files"
    } else {
        return None;
    };
    Some(format!("{}/{route}/{path}", site.url_with_login()))
}
