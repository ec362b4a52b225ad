//! Reads and writes containerd's `hosts.toml`.
//!
//! The file lists *hosts*, which containerd tries in order, and then its `server`. With no `server`, the last to
//! be tried is the *upstream*: the registry itself.

use std::path::Path;

use serde_json::{Value, json};

use super::super::output::MARK;
use super::super::{Site, hook, quoted};
use super::files::absolute;
use super::names_in;
use crate::util::error::Result;

/// The keys of one host, such as `ca` and `header`.
pub type Settings = serde_json::Map<String, Value>;

/// One place to pull from.
#[derive(Clone, PartialEq)]
pub struct Host {
    pub url: String,
    pub settings: Settings,
}

/// The stowage server, as a host.
pub struct Mirror {
    pub url: String,
    /// `host[:port]`
    pub host: String,
    /// Its `ca` and `header`.
    pub settings: Settings,
}

/// What a registry's folder says.
#[derive(Default)]
pub struct Folder {
    /// The hosts in containerd's order. They include the `server`, unless stowage wrote that.
    pub hosts: Vec<Host>,
    /// The `server`, if stowage wrote the file.
    pub our_server: Option<String>,
    /// There is a `hosts.toml`, and it is not TOML.
    pub is_broken: bool,
}

pub fn path(folder: &str, name: &str) -> String {
    format!("{folder}/{name}/hosts.toml")
}

/// The URL of the registry `name` itself.
pub fn upstream(name: &str) -> String {
    format!("https://{}", if name == "docker.io" { "registry-1.docker.io" } else { name })
}

impl Host {
    /// Whether this is the host at `url`, however the two are spelled.
    pub fn is_at(&self, url: &str) -> bool {
        let plain = |url: &str| {
            let url = url.trim_start_matches("https://").trim_end_matches('/');
            url.trim_end_matches("/v2").trim_end_matches(":443").to_lowercase()
        };
        plain(&self.url) == plain(url)
    }

    /// Whether this is the registry `name` itself, with nothing to show that the node really reaches it.
    pub fn is_bare_upstream(&self, name: &str) -> bool {
        let is_upstream = self.is_at(&upstream(name)) || self.is_at(name);
        is_upstream && !["ca", "client", "header", "skip_verify"].iter().any(|key| self.sets(key))
    }

    pub fn sets(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(|value| ![json!(false), json!({}), json!([])].contains(value))
    }

    /// The `[host.…]` table.
    pub fn table(&self) -> String {
        let name = format!("host.{}", quoted(&self.url));
        format!("\n[{name}]\n{}", lines(&self.settings, &format!("{name}.")))
    }

    /// The top of a file that has this host as its `server`.
    pub fn as_server(&self) -> String {
        format!("server = {}\n{}", quoted(&self.url), lines(&self.settings, ""))
    }
}

/// `settings` as TOML. `prefix` starts the header of each table in them.
fn lines(settings: &Settings, prefix: &str) -> String {
    let key_of = |key: &str| toml_edit::Key::new(key).to_string();
    let mut text = String::new();
    // TOML reads JSON's strings, booleans and lists.
    for (key, value) in settings.iter().filter(|(_, value)| !value.is_object()) {
        text += &format!("{} = {value}\n", key_of(key));
    }
    for (key, value) in settings {
        if let Value::Object(table) = value {
            let name = format!("{prefix}{}", key_of(key));
            text += &format!("\n[{name}]\n{}", lines(table, &format!("{name}.")));
        }
    }
    text
}

impl Mirror {
    pub fn of(site: &Site) -> Self {
        let mut settings = Settings::new();
        if site.ca.is_some() {
            // It is relative, so that `ctr --hosts-dir` can use a tree where it is.
            settings.insert("ca".into(), "../../stowage-ca.crt".into());
        }
        if let Some(basic) = site.basic() {
            settings.insert("header".into(), json!({"authorization": format!("Basic {basic}")}));
        }
        Self { url: site.url.clone(), host: site.host.clone(), settings }
    }

    pub fn has_login(&self) -> bool {
        self.settings.contains_key("header")
    }

    /// The server as a host of the registry `name`.
    pub fn host_for(&self, name: &str) -> Host {
        self.able_to(if name == self.host { &["pull", "resolve", "push"] } else { &["pull", "resolve"] })
    }

    fn able_to(&self, capabilities: &[&str]) -> Host {
        let mut settings = Settings::from_iter([("capabilities".to_owned(), json!(capabilities))]);
        settings.extend(self.settings.clone());
        Host { url: self.url.clone(), settings }
    }

    /// The `hosts.toml` for the registry `name`, with the node's `own` hosts after the server.
    ///
    /// The server is the first host, since Spegel keeps only hosts. It is the `server` too, so that a miss fails
    /// at once instead of hanging on the way to the internet. There it cannot resolve, or each missing tag would
    /// be asked for twice.
    pub fn file(&self, name: &str, own: &[Host]) -> String {
        let own = String::from_iter(own.iter().map(Host::table));
        format!("{}{}{own}", self.able_to(&["pull"]).as_server(), self.host_for(name).table())
    }
}

/// Reads the node's `folder`, which is for the registry `name`. The paths in the result are absolute.
pub fn read(root: &Path, folder: &str, name: &str) -> Result<Folder> {
    let text = hook::read(root, &format!("{folder}/hosts.toml"))?.unwrap_or_default();
    let parsed = toml_edit::de::from_str::<Settings>(&text);
    let is_broken = parsed.is_err();
    let Some(mut top) = parsed.ok().filter(|_| !text.is_empty()) else {
        let hosts = Vec::from_iter(from_certificates(root, folder, name)?);
        return Ok(Folder { hosts, our_server: None, is_broken });
    };
    let mut hosts = listed(&top);
    top.shift_remove("host");
    let server = top.shift_remove("server");
    let server = server.as_ref().and_then(Value::as_str).filter(|url| !url.is_empty());
    let our_server = server.filter(|_| text.starts_with(MARK)).map(str::to_owned);
    match &our_server {
        Some(url) => hosts.retain(|host| !host.is_at(url)),
        None => hosts.push(Host { url: server.map_or_else(|| upstream(name), Into::into), settings: top }),
    }
    for host in &mut hosts {
        for key in ["ca", "client"] {
            if let Some(paths) = host.settings.get_mut(key) {
                make_absolute(paths, folder);
            }
        }
    }
    Ok(Folder { hosts, our_server, is_broken })
}

/// The `[host.…]` tables of a parsed file.
pub fn listed(file: &Settings) -> Vec<Host> {
    let tables = file.get("host").and_then(Value::as_object).into_iter().flatten();
    let host = |(url, settings): (&String, &Value)| Host {
        url: url.clone(),
        settings: settings.as_object().cloned().unwrap_or_default(),
    };
    tables.map(host).collect()
}

fn make_absolute(paths: &mut Value, folder: &str) {
    match paths {
        Value::String(path) if !path.is_empty() => *path = absolute(Path::new(folder), path),
        Value::Array(items) => {
            for item in items {
                make_absolute(item, folder);
            }
        }
        _ => {}
    }
}

/// The upstream with the certificates in `folder`, which containerd uses only where there is no `hosts.toml`.
fn from_certificates(root: &Path, folder: &str, name: &str) -> Result<Option<Host>> {
    let files = names_in(root, folder)?;
    let mut authorities = Vec::new();
    let mut clients = Vec::new();
    for file in &files {
        if file.ends_with(".crt") && file != super::super::runtimes::CA {
            authorities.push(json!(format!("{folder}/{file}")));
        } else if let Some(stem) = file.strip_suffix(".cert") {
            let key = format!("{stem}.key");
            let key = if files.contains(&key) { format!("{folder}/{key}") } else { String::new() };
            clients.push(json!([format!("{folder}/{file}"), key]));
        }
    }
    let lists = [("ca", authorities), ("client", clients)].into_iter().filter(|(_, list)| !list.is_empty());
    let settings = Settings::from_iter(lists.map(|(key, list)| (key.to_owned(), Value::from(list))));
    Ok((!settings.is_empty()).then(|| Host { url: upstream(name), settings }))
}
