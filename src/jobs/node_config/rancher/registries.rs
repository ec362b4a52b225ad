//! Fits our mirrors into a node's own `registries.yaml`.
//!
//! That file has an entry under `mirrors` for each registry, with *endpoints* to ask in order, and *rewrite* rules
//! that change a repository's name for all of those endpoints. The *wildcard* entry, `*`, holds for each registry
//! that has no entry of its own.

use std::path::Path;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::Mirror;
use super::settings::{self, Settings, origin, refusal};
use crate::discover::rancher::Distribution;
use crate::jobs::node_config::hook::{self, Edit, Mending};
use crate::jobs::node_config::merge;
use crate::model::reference::canonical_registry;
use crate::util::error::Result;
use crate::util::text;
use crate::util::yaml::Node;

/// RKE2 looks for this entry before `docker.io` when it fetches its runtime image.
const HUB_ALIAS: &str = "index.docker.io";

pub fn default_path(distribution: Distribution) -> String {
    format!("/etc/rancher/{distribution}/registries.yaml")
}

/// Adds an edit to `mending` where merging our settings into the usual file would not do.
pub fn mend(mirror: &Mirror, settings: &Settings, root: &Path, mending: &mut Mending) -> Result<()> {
    let usual_path = default_path(mirror.distribution);
    let path = match settings.get("private-registry") {
        Some(setting) => setting.path()?,
        None => &usual_path,
    };
    let text = hook::read(root, path)?.unwrap_or_default();
    let document = settings::document(root, path, &text)?;
    let theirs = document.at("mirrors");
    let urls = hook::read(root, "/etc/stowage/urls")?.unwrap_or_default();
    let former_urls = Vec::from_iter(text::lines(&urls).map(|(_, url)| url).filter(|url| *url != mirror.url));

    let mut reasons = Vec::new();
    if path != usual_path {
        reasons.push(format!("`private-registry` makes {} read this file", mirror.distribution));
        mending.needless_files.push(usual_path.clone());
    }
    let mut mirrors = mirror.registries["mirrors"].as_object().cloned().unwrap_or_default();
    if theirs.get(HUB_ALIAS).is_some() && mirrors.contains_key("docker.io") {
        mirrors.insert(HUB_ALIAS.into(), json!({"endpoint": [mirror.url]}));
        reasons.push(format!("`mirrors.{HUB_ALIAS}` comes before `mirrors.docker.io`"));
    }
    for (registry, ours) in &mut mirrors {
        let key = if theirs.get(registry).is_some() { registry.as_str() } else { "*" };
        let Some(entry) = theirs.get(key) else { continue };
        if let Some((line, message)) = harmful_rewrite(mirror, registry, entry) {
            let message = format!("`mirrors.{key}.rewrite` {message}");
            let way_out =
                "it holds for every endpoint, so remove it or narrow it to images that the server lacks";
            return Err(refusal(origin(root, path, line), &message, way_out));
        }
        // A registry that gets an entry of its own must not lose what the wildcard gave it.
        if key != registry && *registry != mirror.host {
            let inherited = inheriting(entry, &mirror.url, &former_urls);
            if inherited != *ours {
                *ours = inherited;
                reasons.push(format!("`mirrors.*` sends {registry} elsewhere"));
            }
        }
    }
    if reasons.is_empty() {
        return Ok(());
    }
    let mut ours = mirror.registries.clone();
    ours["mirrors"] = mirrors.into();
    let former_hosts = former_urls.iter().filter_map(|url| url.rsplit('/').next());
    let former = Vec::from_iter(former_urls.iter().copied().chain(former_hosts));
    // The usual path tells `join` that the text is YAML, whatever the file is called.
    let text = merge::join(Path::new(&usual_path), &text, &ours, &former, &mirror.host)?;
    mending.edits.push(Edit {
        path: path.into(),
        text,
        reason: reasons.join(", and "),
        secret: mirror.has_login,
    });
    Ok(())
}

/// The line of the first rewrite rule in `entry` that renames one of the server's images, and what it does.
fn harmful_rewrite(mirror: &Mirror, registry: &str, entry: &Node) -> Option<(u32, String)> {
    let registry = canonical_registry(registry);
    for (pattern, replacement) in entry.at("rewrite").entries() {
        let Ok(rule) = Regex::new(&pattern.value) else {
            return Some((
                pattern.line,
                format!("has `{}`, which is not a regular expression", pattern.value),
            ));
        };
        for image in mirror.images.iter().filter(|image| image.registry == registry) {
            let renamed = rule.replace_all(&image.repository, replacement.text().unwrap_or_default());
            if renamed != image.repository {
                let message = format!("would ask the server for {renamed} in place of {}", image.repository);
                return Some((pattern.line, message));
            }
        }
    }
    None
}

/// An entry that has the server's `url` first, and then the wildcard's endpoints and rules.
fn inheriting(wildcard: &Node, url: &str, former_urls: &[&str]) -> Value {
    let others = wildcard.at("endpoint").items().iter().filter_map(Node::text);
    let others = others.filter(|other| *other != url && !former_urls.contains(other));
    let mut entry = json!({"endpoint": Vec::from_iter([url].into_iter().chain(others))});
    let rules = wildcard.at("rewrite").entries().iter();
    let rules = Map::from_iter(rules.map(|(pattern, node)| (pattern.value.clone(), node.text().into())));
    if !rules.is_empty() {
        entry["rewrite"] = rules.into();
    }
    entry
}
