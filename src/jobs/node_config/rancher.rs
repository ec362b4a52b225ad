//! Plans the `node-config` files for Rancher's distributions, k3s and RKE2.

use serde_json::{Map, json};

use super::{Setup, Site};
use crate::util::error::Result;

/// Plans the registry settings of Rancher's distributions. `name` is `k3s` or `rke2`.
pub fn plan(site: &Site, name: &str, setup: &mut Setup) -> Result<()> {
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
