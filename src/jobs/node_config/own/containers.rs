//! The hook for `registries.conf`, which Podman, CRI-O, Buildah and skopeo share.
//!
//! They read the main file and then the drop-ins. An entry replaces an earlier one with the same prefix, and the
//! longest prefix that matches an image counts. A user who has a main file of their own gets no system drop-ins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::files::{self, items, refusal};
use crate::jobs::node_config::hook::{Edit, Mending};
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

const SYSTEM: &str = "/etc/containers/registries.conf";
/// Below a home folder.
const PERSONAL: &str = ".config/containers/registries.conf";
const OUR_NAME: &str = "50-stowage.conf";

/// One `[[registry]]`.
#[derive(Clone)]
struct RegistryEntry {
    file: String,
    location: String,
    /// The key that blocks it, if one does.
    blocked_by: Option<&'static str>,
    /// The locations of its mirrors, which are asked first.
    mirrors: Vec<String>,
}

/// Entries by their prefix.
type Entries = BTreeMap<String, RegistryEntry>;

/// What `node-config` wants of these programs.
struct Wanted {
    /// The text of our drop-in.
    text: String,
    /// The stored images, and the server's own host.
    names: BTreeSet<String>,
    host: String,
    has_login: bool,
}

pub fn register(site: &Site, setup: &mut Setup) {
    let Some(text) = files::planned(setup, &format!("{SYSTEM}.d/{OUR_NAME}")) else { return };
    let names = site.images().map(|(name, _)| name.to_string()).chain([site.host.clone()]).collect();
    let wanted = Wanted { text, names, host: site.host.clone(), has_login: site.basic().is_some() };
    setup.hook(move |root| review(root, &wanted));
}

fn review(root: &Path, wanted: &Wanted) -> Result<Mending> {
    let mut mending = Mending::default();
    let personal = format!("/root/{PERSONAL}");
    let has_personal = files::below(root, &personal).exists();
    let mut paths = vec![if has_personal { personal.clone() } else { SYSTEM.to_owned() }];
    if !has_personal {
        paths.extend(drop_ins(root, SYSTEM, true)?);
    }
    let copy = format!("{personal}.d/{OUR_NAME}");
    let needs_copy = has_personal || files::below(root, &copy).exists();
    paths.extend(drop_ins(root, &personal, needs_copy)?);
    if needs_copy {
        let reason = format!("root's own {personal} hides {SYSTEM}.d, so root needs a copy of our drop-in");
        mending.edits.push(Edit { path: copy, text: wanted.text.clone(), reason, secret: false });
    }
    mending.notes = check_entries(root, &paths, wanted)?;
    for home in files::entries(root, "/home").unwrap_or_default() {
        let path = format!("{home}/{PERSONAL}");
        if files::below(root, &path).exists() && !files::below(root, &format!("{path}.d/{OUR_NAME}")).exists()
        {
            mending.notes.push(format!(
                "{path} hides the mirror from that user; link {SYSTEM}.d/{OUR_NAME} into {path}.d"
            ));
        }
    }
    Ok(mending)
}

/// The drop-ins beside the file `main`, in order. `with_ours` adds ours, which may not be written yet.
fn drop_ins(root: &Path, main: &str, with_ours: bool) -> Result<BTreeSet<String>> {
    let paths = files::list(root, &format!("{main}.d"))?.into_iter().filter(|path| path.ends_with(".conf"));
    Ok(paths.chain(with_ours.then(|| format!("{main}.d/{OUR_NAME}"))).collect())
}

fn is_ours(path: &str) -> bool {
    path.ends_with(&format!("/{OUR_NAME}"))
}

/// Refuses if the files at `paths` keep a stored image from the server. Returns a note for each entry that ours replace.
fn check_entries(root: &Path, paths: &[String], wanted: &Wanted) -> Result<Vec<String>> {
    let mut without_ours = Entries::new();
    let mut with_ours = Entries::new();
    let mut helpers = None;
    for path in paths {
        let settings: Value = match is_ours(path) {
            true => toml_edit::de::from_str(&wanted.text).unwrap_or_default(),
            false => files::toml(root, path)?,
        };
        let entries = entries(root, path, &settings)?;
        if !is_ours(path) {
            without_ours.extend(entries.clone());
        }
        with_ours.extend(entries);
        if let Some(list) = settings["credential-helpers"].as_array().filter(|list| !list.is_empty()) {
            helpers = Some((path, list.iter().any(|helper| helper == "containers-auth.json")));
        }
    }
    if let Some((path, false)) = helpers.filter(|_| wanted.has_login) {
        let refused = refusal(root, path, "credential-helpers", "leaves out the file that has our login");
        return Err(refused.hint("add \"containers-auth.json\" to it"));
    }
    let is_server = |location: &String| location.split('/').next() == Some(wanted.host.as_str());
    let mut notes = BTreeSet::new();
    for name in &wanted.names {
        let Some((prefix, theirs)) = longest_match(&without_ours, name) else { continue };
        // Even where our entry would win, it must not lift a block unasked.
        if let Some(key) = theirs.blocked_by {
            let refused = refusal(root, &theirs.file, key, &format!("forbids {prefix}, and so {name}"));
            return Err(refused.hint("take it out; our entry sends such pulls to the server alone"));
        }
        if longest_match(&with_ours, name).is_some_and(|(_, entry)| is_ours(&entry.file)) {
            notes.insert(format!(
                "for the stored images, {OUR_NAME} overrides the entry for {prefix} in {}",
                theirs.file
            ));
        } else if !is_server(&theirs.location) || !theirs.mirrors.iter().all(is_server) {
            let effect =
                format!("\"{prefix}\" overrides our entry, so {name} would not come from the server");
            return Err(refusal(root, &theirs.file, "prefix", &effect).hint("take that [[registry]] out"));
        }
    }
    Ok(Vec::from_iter(notes))
}

/// The entries of one file, in either format. The first with a prefix counts.
fn entries(root: &Path, path: &str, settings: &Value) -> Result<Entries> {
    let text = |value: &Value| value.as_str().unwrap_or_default().trim_end_matches('/').to_owned();
    let old_list = |name: &str| &settings["registries"][name]["registries"];
    if let Some(table) = ["search", "insecure", "block"].into_iter().find(|name| old_list(name).is_array()) {
        let is_mixed = settings.as_object().is_some_and(|keys| keys.len() > 1);
        if is_mixed || !path.ends_with("/registries.conf") {
            let effect = "is of version 1, which is read only in a main file that has nothing else";
            let refused = refusal(root, path, &format!("registries.{table}"), effect);
            return Err(refused.hint("rewrite it with unqualified-search-registries and [[registry]]"));
        }
    }
    let mut entries = Entries::new();
    for location in items(old_list("block")).iter().map(text) {
        let blocked_by = Some("registries.block");
        entries.insert(
            location.clone(),
            RegistryEntry { file: path.into(), location, blocked_by, mirrors: Vec::new() },
        );
    }
    for table in items(&settings["registry"]) {
        let location = text(&table["location"]);
        let prefix =
            Some(text(&table["prefix"])).filter(|prefix| !prefix.is_empty()).unwrap_or(location.clone());
        let blocked_by = (table["blocked"] == true).then_some("blocked");
        let mirrors = items(&table["mirror"]).iter().map(|mirror| text(&mirror["location"])).collect();
        entries.entry(prefix).or_insert(RegistryEntry { file: path.into(), location, blocked_by, mirrors });
    }
    Ok(entries)
}

fn longest_match<'a>(entries: &'a Entries, image: &str) -> Option<(&'a String, &'a RegistryEntry)> {
    // Of two that are as long, the first counts.
    entries.iter().rev().filter(|(prefix, _)| matches(prefix, image)).max_by_key(|(prefix, _)| prefix.len())
}

fn matches(prefix: &str, image: &str) -> bool {
    match prefix.strip_prefix('*') {
        Some(domain) => image.split(['/', ':']).next().is_some_and(|host| host.ends_with(domain)),
        None => image
            .strip_prefix(prefix)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/', '@'])),
    }
}
