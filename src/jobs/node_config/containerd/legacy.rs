//! Takes `registry.mirrors` and `registry.configs.*.tls` out of containerd's configuration, as hosts for
//! `hosts.toml`. containerd does not load its CRI plugin if either stands beside `config_path`.
//!
//! The logins in `registry.configs` and `registry.auths` stay, since they work beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::json;

use super::files::{ConfigFile, absolute, key_name};
use super::hosts::{self, Host, Settings};
use super::settings::{self, IMAGES, Section};
use super::{DEFAULT, FOLDER, Wanted};
use crate::util::error::Result;

/// What the configuration said about registries.
#[derive(Default)]
pub struct Registries {
    /// The endpoints of each registry, or of [`DEFAULT`].
    mirrors: BTreeMap<String, Vec<String>>,
    /// The TLS settings of each host, with the keys of `hosts.toml`.
    tls: BTreeMap<String, Settings>,
}

impl Registries {
    /// The names that need a `hosts.toml`.
    pub fn names(&self) -> BTreeSet<String> {
        self.mirrors.keys().chain(self.tls.keys()).cloned().collect()
    }

    /// The mirrors that containerd tried for the registry `name`.
    pub fn mirrors(&self, name: &str) -> Vec<Host> {
        let endpoints = self.mirrors.get(name).or_else(|| self.mirrors.get(DEFAULT));
        endpoints.into_iter().flatten().map(|endpoint| self.host(endpoint)).collect()
    }

    /// The registry `name` itself, if it had TLS settings.
    pub fn upstream(&self, name: &str) -> Option<Host> {
        Some(self.host(&hosts::upstream(name))).filter(|host| !host.settings.is_empty())
    }

    fn host(&self, url: &str) -> Host {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut settings = self.tls.get(authority).cloned().unwrap_or_default();
        // An endpoint's path was used as it stood, while `hosts.toml` adds `/v2` to it.
        if !path.is_empty() {
            settings.insert("override_path".into(), true.into());
        }
        Host { url: url.into(), settings }
    }
}

/// Removes the mirrors and the TLS settings from `files`, and returns them.
pub fn take(files: &mut [ConfigFile]) -> Result<Registries> {
    let mut registries = Registries::default();
    for (index, section) in settings::sections(files) {
        take_mirrors(&mut files[index], section, &mut registries)?;
        // containerd 2 has no `tls` there, and ignores it.
        if section != IMAGES {
            take_tls(&mut files[index], section, &mut registries)?;
        }
    }
    Ok(registries)
}

fn take_mirrors(file: &mut ConfigFile, section: Section, registries: &mut Registries) -> Result<()> {
    let table = section.keys(&["registry", "mirrors"]);
    let names = file.keys(&table);
    for name in &names {
        let entry = section.keys(&["registry", "mirrors", name.as_str()]);
        check_entry(file, &entry, &["endpoint"])?;
        let folder = if name == "*" { DEFAULT } else { host_name(file, &entry, name)? };
        let endpoints = file.strings(&[&entry[..], &["endpoint"]].concat())?;
        let known = registries.mirrors.entry(folder.into()).or_default();
        // A later file wins, so its endpoints come first.
        known.splice(0..0, endpoints.iter().map(|endpoint| with_scheme(endpoint)));
    }
    if !names.is_empty() {
        file.remove(&section.keys(&["registry"]), "mirrors");
        file.reasons.push(moved(&table));
    }
    Ok(())
}

fn take_tls(file: &mut ConfigFile, section: Section, registries: &mut Registries) -> Result<()> {
    let table = section.keys(&["registry", "configs"]);
    for name in file.keys(&table) {
        let entry = section.keys(&["registry", "configs", name.as_str()]);
        let tls = [&entry[..], &["tls"]].concat();
        if file.get(&tls).is_none() {
            continue;
        }
        check_entry(file, &tls, &["ca_file", "cert_file", "key_file", "insecure_skip_verify"])?;
        let settings = tls_settings(file, &tls);
        if !settings.is_empty() {
            registries.tls.insert(host_name(file, &tls, &name)?.into(), settings);
        }
        file.remove(&entry, "tls");
        if file.keys(&entry).is_empty() {
            file.remove(&table, &name);
        }
        file.reasons.push(moved(&tls));
    }
    Ok(())
}

/// The table at `tls`, with the keys of `hosts.toml`.
fn tls_settings(file: &ConfigFile, tls: &[&str]) -> Settings {
    let item = |key: &str| file.get(tls)?.get(key);
    let path = |key: &str| {
        let path = item(key)?.as_str().filter(|path| !path.is_empty())?;
        Some(absolute(Path::new("/"), path))
    };
    let mut settings = Settings::new();
    if let Some(ca) = path("ca_file") {
        settings.insert("ca".into(), ca.into());
    }
    if let Some(certificate) = path("cert_file") {
        settings.insert("client".into(), json!([[certificate, path("key_file").unwrap_or_default()]]));
    }
    if item("insecure_skip_verify").and_then(toml_edit::Item::as_bool) == Some(true) {
        settings.insert("skip_verify".into(), true.into());
    }
    settings
}

/// Refuses the table at `entry` if it has more than the `known` keys, since the rest would be lost.
fn check_entry(file: &ConfigFile, entry: &[&str], known: &[&str]) -> Result<()> {
    if file.get(entry).is_some_and(|item| !item.is_table_like()) {
        return Err(file.refuse(&format!("{} is not a table", key_name(entry)), "mend it or remove it"));
    }
    let Some(key) = file.keys(entry).into_iter().find(|key| !known.contains(&key.as_str())) else {
        return Ok(());
    };
    let why = format!("{} cannot stand beside `config_path`, and hosts.toml has no `{key}`", key_name(entry));
    Err(file.refuse(&why, &format!("remove `{key}`")))
}

/// `name`, which is to become the name of a folder.
fn host_name<'a>(file: &ConfigFile, entry: &[&str], name: &'a str) -> Result<&'a str> {
    if crate::model::reference::is_host(name) {
        return Ok(name);
    }
    let why = format!("{} cannot stand beside `config_path`, and names no host", key_name(entry));
    Err(file.refuse(&why, "write it as host or host:port, or remove it"))
}

/// An endpoint with the scheme that containerd assumes.
fn with_scheme(endpoint: &str) -> String {
    if endpoint.contains("://") {
        return endpoint.into();
    }
    let host = endpoint.split([':', '/']).next().unwrap_or_default();
    let is_local = matches!(host, "localhost" | "127.0.0.1") || endpoint.starts_with("[::1]");
    format!("{}://{endpoint}", if is_local { "http" } else { "https" })
}

fn moved(keys: &[&str]) -> String {
    format!("{} cannot stand beside `config_path`, and belongs in {FOLDER}", key_name(keys))
}

/// A note for each login that is for a registry whose pulls now go to the server.
pub fn unused_logins(files: &[ConfigFile], wanted: &Wanted) -> Vec<String> {
    let mut notes = Vec::new();
    for (index, section) in settings::sections(files) {
        let file = &files[index];
        for table in ["configs", "auths"] {
            for name in file.keys(&section.keys(&["registry", table])) {
                let host = name.rsplit("://").next().unwrap_or_default().trim_end_matches('/');
                let registry = if host == "registry-1.docker.io" { "docker.io" } else { host };
                if registry != wanted.mirror.host && (wanted.has(registry) || wanted.has(DEFAULT)) {
                    let key = key_name(&section.keys(&["registry", table, name.as_str()]));
                    notes.push(format!(
                        "{} keeps the login {key}, but pulls from {registry} go to the server",
                        file.path
                    ));
                }
            }
        }
    }
    notes
}
