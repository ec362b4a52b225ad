//! Plans the `node-config` files for Rancher's distributions, k3s and RKE2.
//!
//! `releases` finds what the store has of each release, and fills in the install script. On a node, `settings`
//! reads the distribution's own settings, `obstacles` refuses those that would cancel ours, and `registries` merges
//! ours into `registries.yaml`.

mod obstacles;
mod registries;
mod releases;
mod settings;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::hook::{Edit, Mending};
use super::{Program, Setup, Site, tools};
use crate::discover::rancher::{DEFAULT_CNI, Distribution};
use crate::model::reference::Reference;
use crate::util::error::Result;
use releases::HeldRelease;
use settings::Settings;

/// Without this, a miss falls back to the upstream registry, and hangs.
const NO_FALLBACK: &str = "disable-default-registry-endpoint";
/// Our file in the folder `config.yaml.d`.
const DROP_IN: &str = "50-stowage.yaml";

/// What a node's own settings are judged by.
struct Mirror {
    distribution: Distribution,
    /// The server's `scheme://host[:port]` and `host[:port]`.
    url: String,
    host: String,
    /// Our part of `registries.yaml`.
    registries: Value,
    has_login: bool,
    /// The names of the mirrored images.
    images: BTreeSet<Reference>,
    /// The release that a new node gets, if `k3s:` or `rke2:` has brought one.
    release: Option<HeldRelease>,
    /// Whether the same run sets up a container runtime, which a node may use in place of the embedded one.
    sets_up_runtime: bool,
}

/// Plans the registry settings, and the install script if the store has a release.
pub fn plan(site: &Site, distribution: Distribution, programs: &[Program], setup: &mut Setup) -> Result<()> {
    let ca = format!("/etc/rancher/{distribution}/stowage-ca.crt");
    let registries = registry_settings(site, &ca);
    let has_login = site.basic().is_some();
    setup.settings(&registries::default_path(distribution), registries.clone(), has_login);
    setup.trust(ca, site.ca.as_ref());
    setup.config(format!("{}.d/{DROP_IN}", settings::default_path(distribution)), &drop_in(), false);
    let release = plan_script(site, distribution, setup)?;
    let server = if distribution == Distribution::Rke2 { "rke2-server" } else { "k3s" };
    setup.notes.push(format!("then restart {server}, or {distribution}-agent, on each node"));

    let mirror = Mirror {
        distribution,
        url: site.url.clone(),
        host: site.host.clone(),
        registries,
        has_login,
        images: site.images().map(|(name, _)| name).collect(),
        release,
        sets_up_runtime: [Program::Containerd, Program::Crio, Program::Docker]
            .iter()
            .any(|runtime| programs.contains(runtime)),
    };
    setup.hook(move |root| mend(&mirror, root));
    Ok(())
}

/// Whether `--kubernetes` names the version of a stored release of k3s or RKE2, and that is one of `programs`.
pub fn has_chosen_version(site: &Site, programs: &[Program]) -> bool {
    let has_it = |(program, distribution)| {
        programs.contains(&program) && releases::chosen(site, &releases::held(site, distribution)).is_some()
    };
    let distributions = [(Program::K3s, Distribution::K3s), (Program::Rke2, Distribution::Rke2)];
    site.options.kubernetes.is_some() && distributions.into_iter().any(has_it)
}

fn drop_in() -> String {
    format!("{NO_FALLBACK}: true\n")
}

fn registry_settings(site: &Site, ca: &str) -> Value {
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
    settings
}

/// Adds the install script, and returns the release that it installs by default.
fn plan_script(site: &Site, distribution: Distribution, setup: &mut Setup) -> Result<Option<HeldRelease>> {
    let held = releases::held(site, distribution);
    if held.is_empty() {
        setup.notes.push(format!(
            "the store has no release from `{distribution}:`, so install {distribution} yourself"
        ));
        return Ok(None);
    }
    let chosen = releases::whole_choice(site, distribution, &held)?;
    let path = format!("/etc/stowage/install-{distribution}.sh");
    setup.config(&path, &releases::script(site, chosen, &held), false);
    tools::curl(site, setup);
    setup
        .notes
        .push(format!("`sh {path}` installs {} from the server, with its own installer", chosen.release));
    if distribution == Distribution::Rke2 && !chosen.has_list(DEFAULT_CNI) {
        setup.notes.push(format!(
            "the store lacks the default CNI, {DEFAULT_CNI}, so set `cni:` in each server's {} before it first starts",
            settings::default_path(distribution)
        ));
    }
    Ok(Some(chosen.clone()))
}

/// Reads the node's settings, refuses those that cancel ours, and puts our files where the node reads them.
fn mend(mirror: &Mirror, root: &Path) -> Result<Mending> {
    let settings = Settings::read(root, mirror.distribution)?;
    let mut mending = Mending::default();
    obstacles::check(mirror, &settings, root, &mut mending.notes)?;
    registries::mend(mirror, &settings, root, &mut mending)?;
    let default_config = settings::default_path(mirror.distribution);
    if settings.config_file != default_config {
        mending.needless_files.push(format!("{default_config}.d/{DROP_IN}"));
        mending.edits.push(Edit {
            path: format!("{}.d/{DROP_IN}", settings.config_file),
            text: drop_in(),
            reason: format!("`config` makes {} read {}", mirror.distribution, settings.config_file),
            secret: false,
        });
    }
    Ok(mending)
}
