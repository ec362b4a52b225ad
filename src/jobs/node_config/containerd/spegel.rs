//! Keeps the server among a node's hosts where Spegel, a mirror between nodes, owns containerd's `hosts.toml`
//! files.
//!
//! Spegel's first start moves all that the folder has into `_backup`. Each start then empties the folder, and
//! writes a *live* file for each registry that Spegel mirrors, or just `_default`. With `prependExisting`, a live
//! file also gets the hosts of the file with the same name in `_backup`. So our files go into `_backup`, and the
//! live ones get the server as a host until Spegel's next start.

use std::path::Path;

use super::super::hook::{self, Edit, Mending};
use super::hosts::{self, Host, Settings};
use super::{DEFAULT, FOLDER, Wanted, refusal, registries_in};
use crate::util::error::Result;

pub const BACKUP: &str = "_backup";

pub fn owns(root: &Path, folder: &str) -> bool {
    hook::below(root, folder).join(BACKUP).is_dir()
}

/// Adds the server to Spegel's live files, in place of the planned ones.
pub fn mend(root: &Path, wanted: &Wanted, mending: &mut Mending) -> Result<()> {
    let live = registries_in(root, FOLDER)?;
    let is_live = |name: &str| live.iter().any(|live| live == name);
    let has_default = is_live(DEFAULT) && wanted.has(DEFAULT);
    for name in &wanted.names {
        mending.needless_files.push(hosts::path(FOLDER, name));
        if is_live(name) {
            mending.edits.extend(add_server(root, wanted, name)?);
        } else if !has_default && name != DEFAULT && *name != wanted.mirror.host {
            let why =
                format!("Spegel owns this folder, and removes the hosts.toml for {name} when it starts");
            let way_out = match is_live(DEFAULT) {
                true => "give --all-registries, since Spegel keeps only `_default`".to_owned(),
                false => format!("add https://{name} to Spegel's `spegel.mirroredRegistries`"),
            };
            return Err(refusal(root, FOLDER, &why, &way_out));
        }
    }
    let note = "Spegel must have `spegel.prependExisting: true`, or its next start drops the server";
    mending.notes.push(note.into());
    Ok(())
}

/// The edit that gives the live file for `name` the server as a host, unless it has that.
fn add_server(root: &Path, wanted: &Wanted, name: &str) -> Result<Option<Edit>> {
    let path = hosts::path(FOLDER, name);
    let text = hook::read(root, &path)?.unwrap_or_default();
    let broken = |why: &str| refusal(root, &path, why, "restart Spegel, which writes it anew");
    let parsed: Settings = toml_edit::de::from_str(&text).map_err(|cause| broken(cause.message()))?;
    let ours = wanted.mirror.host_for(name);
    let listed = hosts::listed(&parsed);
    if listed.contains(&ours) {
        return Ok(None);
    }
    let is_server = |host: &Host| host.is_at(&ours.url);
    if !listed.iter().any(is_server) && backup_lists(root, name, &ours.url)? {
        let why = "Spegel has dropped the server from it, since `spegel.prependExisting` is off";
        return Err(refusal(root, &path, why, "set that to true, and let Spegel start again"));
    }
    let mut document = text.parse::<toml_edit::DocumentMut>().map_err(|cause| broken(cause.message()))?;
    if let Some(table) = document.get_mut("host").and_then(toml_edit::Item::as_table_like_mut) {
        for old in listed.iter().filter(|host| is_server(host)) {
            table.remove(&old.url);
        }
    }
    let reason = format!("Spegel's file needs a `host` for {}, with its CA and login", ours.url);
    let text = format!("{}\n{}", document.to_string().trim_end(), ours.table());
    Ok(Some(Edit { path, text, reason, secret: wanted.mirror.has_login() }))
}

/// Whether Spegel had the host `url` to take from its backup for `name`.
fn backup_lists(root: &Path, name: &str, url: &str) -> Result<bool> {
    let text = hook::read(root, &hosts::path(&format!("{FOLDER}/{BACKUP}"), name))?.unwrap_or_default();
    let parsed: Settings = toml_edit::de::from_str(&text).unwrap_or_default();
    Ok(hosts::listed(&parsed).iter().any(|host| host.is_at(url)))
}
