//! k3s, kubeadm, Kubespray and Helm.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, json};

use super::{Setup, Site, quoted, runtimes};
use crate::model::reference::host_segment;
use crate::util::error::{Error, Result};

pub fn k3s(site: &Site, setup: &mut Setup) -> Result<()> {
    const CA: &str = "/etc/rancher/k3s/stowage-ca.crt";
    let own = site.plain_http.then(|| site.host.clone());
    let names =
        site.registries().into_iter().chain(own).chain(site.options.all_registries.then(|| "*".into()));
    let mirrors: Map<_, _> = names.map(|registry| (registry, json!({"endpoint": [site.url]}))).collect();
    let mut config = Map::new();
    if site.ca.is_some() {
        config.insert("tls".into(), json!({"ca_file": CA}));
    }
    if let Some((user, password)) = &site.options.login {
        config.insert("auth".into(), json!({"username": user, "password": password}));
    }
    let mut settings = json!({"mirrors": mirrors});
    if !config.is_empty() {
        settings["configs"] = json!({&site.host: config});
    }
    setup.settings("/etc/rancher/k3s/registries.yaml", settings, site.basic().is_some());
    setup.trust(CA, site.ca.as_ref());
    // Else a miss goes on to the internet, and hangs.
    let no_fallback = crate::util::yaml::to_string(&json!({"disable-default-registry-endpoint": true}))?;
    setup.config("/etc/rancher/k3s/config.yaml.d/50-stowage.yaml", &no_fallback, false);
    setup.notes.push("then restart k3s, or k3s-agent, on each node".into());
    Ok(())
}

pub fn kubeadm(site: &Site, setup: &mut Setup) -> Result<()> {
    const PATH: &str = "/etc/kubernetes/stowage-kubeadm.yaml";
    let servers = site.images().filter(|image| image.repository == "kube-apiserver").filter_map(|image| {
        Some((semver::Version::parse(image.tag?.strip_prefix('v')?).ok()?, image.registry))
    });
    let (version, registry) = servers.max().ok_or_else(|| {
        Error::failed("the store has no kube-apiserver image, so kubeadm could not use it")
            .hint("download it first, as with `stowage download --component kubernetes`")
    })?;
    let repository = format!("{}/{}", site.host, host_segment(&registry));
    let config = json!({
        "apiVersion": if version.minor >= 31 { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" },
        "kind": "ClusterConfiguration",
        // Without it, kubeadm asks the internet for the latest.
        "kubernetesVersion": format!("v{version}"),
        "imageRepository": repository,
        "dns": {"imageRepository": format!("{repository}/coredns")},
    });
    setup.config(PATH, &crate::util::yaml::to_string(&config)?, false);
    setup.notes.push(format!(
        "run `kubeadm init --config {PATH}`; the runtime needs its own files too, from --for containerd or crio"
    ));
    Ok(())
}

pub fn kubespray(site: &Site, setup: &mut Setup) {
    const CA: &str = "files/stowage-ca.crt";
    let (host, url) = (&site.host, quoted(&site.url));
    let login = site.options.login.as_ref().map(|(user, password)| {
        let [user, password] =
            [user, password].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string());
        format!("://{user}:{password}@")
    });
    let files = format!("{}/files", site.url.replacen("://", login.as_deref().unwrap_or("://"), 1));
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
    setup.config("group_vars/all/stowage.yml", &text, login.is_some());
    setup.trust(CA, site.ca.as_ref());
    if site.ca.is_some() {
        setup.notes.push(format!("add {CA} to each node's system trust store before cluster.yml runs"));
    }
}

pub fn helm(site: &Site, setup: &mut Setup) {
    const CA: &str = "/etc/helm/stowage-ca.crt";
    let mut entry = json!({"name": "stowage", "url": format!("{}/charts", site.url)});
    if site.ca.is_some() {
        entry["caFile"] = CA.into();
    }
    if let Some((user, password)) = &site.options.login {
        (entry["username"], entry["password"]) = (user.as_str().into(), password.as_str().into());
    }
    setup.settings(
        "/root/.config/helm/repositories.yaml",
        json!({"repositories": [entry]}),
        site.basic().is_some(),
    );
    setup.trust(CA, site.ca.as_ref());
    runtimes::sign_in(site, setup, "/root/.config/helm/registry/config.json");
    let flag = match &site.ca {
        Some(_) => format!(", with --ca-file {CA}"),
        None if site.plain_http => ", with --plain-http".to_owned(),
        None => String::new(),
    };
    setup.notes.push(format!(
        "run `helm repo update stowage`; charts are then stowage/NAME, and also oci://{}/charts/NAME{flag}",
        site.host
    ));
}
