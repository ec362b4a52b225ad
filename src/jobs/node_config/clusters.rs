//! Plans the `node-config` files for cluster installers: k3s, RKE2 and Kubespray.

use serde_json::{Map, json};

use super::{Setup, Site, quoted};
use crate::util::error::Result;

/// Plans the registry settings of Rancher's distributions. `name` is `k3s` or `rke2`.
pub fn rancher(site: &Site, name: &str, setup: &mut Setup) -> Result<()> {
    let ca = format!("/etc/rancher/{name}/stowage-ca.crt");
    // The server needs an entry for its own name only to say that it speaks plain HTTP.
    let own = site.plain_http.then(|| site.host.clone());
    let names = site.registries_and("*").into_iter().chain(own);
    let mirrors: Map<_, _> = names.map(|registry| (registry, json!({"endpoint": [site.url]}))).collect();
    let mut config = Map::new();
    if site.ca.is_some() {
        config.insert("tls".into(), json!({"ca_file": ca}));
    }
    if let Some((user, password)) = &site.options.login {
        config.insert("auth".into(), json!({"username": user, "password": password}));
    }
    let mut settings = json!({"mirrors": mirrors});
    if !config.is_empty() {
        settings["configs"] = json!({&site.host: config});
    }
    setup.settings(&format!("/etc/rancher/{name}/registries.yaml"), settings, site.basic().is_some());
    setup.trust(ca, site.ca.as_ref());
    // Without this, a miss falls back to the upstream registry, and hangs.
    let no_fallback = crate::util::yaml::to_string(&json!({"disable-default-registry-endpoint": true}))?;
    setup.config(format!("/etc/rancher/{name}/config.yaml.d/50-stowage.yaml"), &no_fallback, false);
    setup
        .notes
        .push(format!("then restart {}, or {name}-agent, on each node", name.replace("rke2", "rke2-server")));
    Ok(())
}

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
