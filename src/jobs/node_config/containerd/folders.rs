//! Keeps a node's own hosts when a registry is sent to the server. They come from its `hosts.toml` files and
//! certificates in each folder of `config_path`, and from the mirrors that `config.toml` had.

use std::collections::BTreeSet;
use std::path::Path;

use super::super::hook::{self, Edit, Mending};
use super::super::output::MARK;
use super::files::absolute;
use super::hosts::{self, Host};
use super::legacy::Registries;
use super::{DEFAULT, FOLDER, Wanted, names_in, refusal, registries_in, spegel};
use crate::util::error::Result;

/// containerd 2.2 has this in `config_path` by default.
const DOCKER: &str = "/etc/docker/certs.d";

/// The folders of the node's `config_path` that stay in it, after ours.
pub fn others(root: &Path, config_path: &[String]) -> Result<Vec<String>> {
    let mut others = Vec::new();
    for folder in config_path {
        let folder = absolute(Path::new("/"), folder);
        let is_needless = folder == FOLDER || (folder == DOCKER && !has_hosts(root, DOCKER)?);
        if !is_needless && !others.contains(&folder) {
            others.push(folder);
        }
    }
    if let Some(other) = others.iter().find(|other| spegel::owns(root, other)) {
        let why = format!("`config_path` has {other}, which Spegel owns, and {FOLDER} would hide its files");
        return Err(refusal(
            root,
            super::CONFIG,
            &why,
            &format!("move Spegel and `config_path` to {FOLDER}"),
        ));
    }
    Ok(others)
}

fn has_hosts(root: &Path, folder: &str) -> Result<bool> {
    for name in registries_in(root, folder)? {
        if !hosts::read(root, &format!("{folder}/{name}"), &name)?.hosts.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The folder `host_5000_`, which containerd prefers to `host:5000`.
fn portable(name: &str) -> Option<String> {
    name.rsplit_once(':').map(|(host, port)| format!("{host}_{port}_"))
}

/// The registry that the folder `name` is for.
fn registry_of(name: String) -> String {
    match name.strip_suffix('_').and_then(|rest| rest.rsplit_once('_')) {
        Some((host, port)) => format!("{host}:{port}"),
        None => name,
    }
}

/// Where the node has hosts of its own.
struct Sources<'a> {
    root: &'a Path,
    wanted: &'a Wanted,
    /// The folder that our files go in.
    ours: &'a str,
    others: &'a [String],
    registries: &'a Registries,
}

/// Adds the `hosts.toml` files that differ on this node from the planned ones.
pub fn mend(
    root: &Path,
    wanted: &Wanted,
    others: &[String],
    registries: &Registries,
    mending: &mut Mending,
) -> Result<()> {
    let backup = format!("{FOLDER}/{}", spegel::BACKUP);
    let has_spegel = spegel::owns(root, FOLDER);
    let sources =
        Sources { root, wanted, ours: if has_spegel { &backup } else { FOLDER }, others, registries };
    let redirected = sources.redirected()?;
    for name in &redirected {
        sources.redirect(name, mending)?;
    }
    for name in registries.names().difference(&redirected) {
        mending.edits.push(sources.move_out_of_config(name)?);
    }
    if has_spegel {
        spegel::mend(root, wanted, mending)?;
    }
    Ok(())
}

impl Sources<'_> {
    /// The registries whose `hosts.toml` is to name the server.
    fn redirected(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::from_iter(self.wanted.names.iter().cloned());
        // Our `_default` hides the later folders, so what they say must move here.
        let mut hidden = BTreeSet::new();
        for folder in self.others {
            hidden.extend(registries_in(self.root, folder)?.into_iter().map(registry_of));
        }
        let default = format!("{}/{DEFAULT}", self.ours);
        if self.wanted.has(DEFAULT) || hosts::read(self.root, &default, DEFAULT)?.our_server.is_some() {
            names.extend(hidden);
            names.extend(self.registries.names());
        } else if let Some(name) = hidden.iter().find(|name| !names.contains(*name))
            && hook::below(self.root, &default).exists()
        {
            let why = format!("it hides what {} in `config_path` has for {name}", self.others.join(":"));
            return Err(refusal(
                self.root,
                &default,
                &why,
                &format!("move that registry's folder to {FOLDER}"),
            ));
        }
        // An earlier run's file must not go on naming a former server, nor be removed with the node's hosts in it.
        for name in registries_in(self.root, self.ours)? {
            let folder = hosts::read(self.root, &format!("{}/{name}", self.ours), &name)?;
            if folder.our_server.is_some_and(|url| url == self.wanted.mirror.url || !folder.hosts.is_empty())
            {
                names.insert(registry_of(name));
            }
        }
        Ok(names)
    }

    /// The folders of `config_path`, with ours last.
    fn parents(&self) -> impl Iterator<Item = &str> {
        self.others.iter().map(String::as_str).chain([self.ours])
    }

    /// The folder that `parent` has for exactly the registry `name`.
    fn folder_in(&self, parent: &str, name: &str) -> Option<String> {
        let spellings = portable(name).into_iter().chain([name.to_owned()]);
        let mut folders = spellings.map(|spelling| format!("{parent}/{spelling}"));
        folders.find(|folder| hook::below(self.root, folder).is_dir())
    }

    /// The hosts that the node has for the registry `name`, each with the file that names it.
    fn own_hosts(&self, name: &str, notes: &mut Vec<String>) -> Result<Vec<(String, Host)>> {
        let is_server = name == self.wanted.mirror.host;
        let mut own = Vec::new();
        for parent in self.parents() {
            let (folder, owner) = match self.folder_in(parent, name) {
                Some(folder) => (folder, name),
                None if is_server => continue,
                None => (format!("{parent}/{DEFAULT}"), DEFAULT),
            };
            let path = format!("{folder}/hosts.toml");
            let read = hosts::read(self.root, &folder, owner)?;
            if read.is_broken {
                notes.push(format!(
                    "{path} is not TOML, so containerd ignored it, and no host is taken from it"
                ));
            }
            own.extend(read.hosts.into_iter().map(|host| (path.clone(), host)));
        }
        let mirrors = if is_server { Vec::new() } else { self.registries.mirrors(name) };
        for host in mirrors.into_iter().chain(self.registries.upstream(name)) {
            own.push((super::CONFIG.to_owned(), host));
        }
        Ok(own)
    }

    /// Adds the file that sends the registry `name` to the server first, and then to the node's own hosts.
    fn redirect(&self, name: &str, mending: &mut Mending) -> Result<()> {
        let mirror = &self.wanted.mirror;
        let mut kept: Vec<Host> = Vec::new();
        for (path, host) in self.own_hosts(name, &mut mending.notes)? {
            if host.is_at(&mirror.url) {
                self.check_nothing_is_lost(&path, &host)?;
            } else if host.is_at(&hosts::upstream(DEFAULT)) {
                // This stands for each registry itself. It stays in `_default`, unless that file is replaced.
                if name == DEFAULT {
                    self.check_no_default_is_lost(&path, &host)?;
                }
            } else if host.is_bare_upstream(name) {
                mending.notes.push(format!("{} itself is no longer asked, as it was by {path}", host.url));
            } else if !kept.iter().any(|earlier| earlier.is_at(&host.url)) {
                kept.push(host);
            }
        }
        let text = format!("{MARK}{}", mirror.file(name, &kept));
        let secret = mirror.has_login() || kept.iter().any(|host| host.sets("header"));
        let preferred =
            portable(name).filter(|folder| hook::below(self.root, self.ours).join(folder).is_dir());
        for folder in preferred.into_iter().chain([name.to_owned()]) {
            let path = hosts::path(self.ours, &folder);
            let old = hook::read(self.root, &path)?;
            let is_ours = old.as_ref().is_none_or(|old| old.starts_with(MARK));
            if is_ours && kept.is_empty() && self.ours == FOLDER && self.wanted.has(&folder) {
                // The planned file is right.
                continue;
            }
            if !kept.is_empty() && old.as_ref() != Some(&text) {
                let urls = Vec::from_iter(kept.iter().map(|host| host.url.as_str())).join(", ");
                mending.notes.push(format!("{path} keeps the node's own hosts, after the server: {urls}"));
            }
            let reason =
                format!("`server` and the first `host` must be {}, with its CA and login", mirror.url);
            mending.edits.push(Edit { path, text: text.clone(), reason, secret });
        }
        Ok(())
    }

    /// Refuses if the node's own entry for the server has a setting that ours would not make up for.
    fn check_nothing_is_lost(&self, path: &str, host: &Host) -> Result<()> {
        let mirror = &self.wanted.mirror;
        let lacks_ca = mirror.url.starts_with("https:") && !mirror.settings.contains_key("ca");
        let with_ca = "give the server's CA with --ca-sha256 or --ca-file";
        for (key, is_lost, way_out) in [
            ("ca", lacks_ca, with_ca),
            ("skip_verify", lacks_ca, with_ca),
            ("header", !mirror.has_login(), "give the login with --username, or remove it"),
            ("client", true, "remove it, or name an address of the server that asks for no certificate"),
        ] {
            if is_lost && host.sets(key) {
                let why = format!("`{key}` for {} would be lost", host.url);
                return Err(refusal(self.root, path, &why, way_out));
            }
        }
        Ok(())
    }

    /// Refuses if the node's `_default` has settings for every upstream, which no list of hosts can express.
    fn check_no_default_is_lost(&self, path: &str, host: &Host) -> Result<()> {
        let Some(key) = ["ca", "client", "header", "skip_verify"].into_iter().find(|key| host.sets(key))
        else {
            return Ok(());
        };
        let why = format!("its `{key}` for all registries would be lost");
        Err(refusal(
            self.root,
            path,
            &why,
            "move it to the folder of each registry that needs it, or leave out --all-registries",
        ))
    }

    /// The file for a registry that `config.toml` named, and that is not sent to the server.
    fn move_out_of_config(&self, name: &str) -> Result<Edit> {
        let mut text = "# These settings were in containerd's config.toml.\n".to_owned();
        if let Some(upstream) = self.registries.upstream(name) {
            text += &upstream.as_server();
        }
        // containerd 1.x insists on this table, even if it is empty.
        text += "\n[host]\n";
        let mut seen = BTreeSet::new();
        for mut host in self.registries.mirrors(name) {
            host.settings.insert("capabilities".into(), serde_json::json!(["pull", "resolve"]));
            if seen.insert(host.url.clone()) {
                text += &host.table();
            }
        }
        for folder in self.parents().filter_map(|parent| self.folder_in(parent, name)) {
            let is_same = hook::read(self.root, &format!("{folder}/hosts.toml"))?.as_ref() == Some(&text);
            if !is_same && !names_in(self.root, &folder)?.is_empty() {
                let why = format!("`registry.mirrors` or `registry.configs` has {name}, and so has {folder}");
                return Err(refusal(self.root, super::CONFIG, &why, "keep one of the two"));
            }
        }
        let reason = format!("it is to take what `registry.mirrors` and `registry.configs` say of {name}");
        Ok(Edit { path: hosts::path(self.ours, name), text, reason, secret: false })
    }
}
