//! The hook for CRI-O's own files. It reads `crio.conf` and then every file below `crio.conf.d`, whatever its name,
//! and the last value of a key counts. So a backup there would be read too, and this hook edits nothing.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::files::{self, refusal};
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

const MAIN: &str = "/etc/crio/crio.conf";
const OURS: &str = "/etc/crio/crio.conf.d/50-stowage.conf";
/// How many folders deep the drop-ins are looked for.
const DEPTH: usize = 8;

pub fn register(site: &Site, setup: &mut Setup) {
    let Some(planned) = files::planned(setup, OURS) else { return };
    let ours: Value = toml_edit::de::from_str(&planned).unwrap_or_default();
    let held = BTreeSet::from_iter(site.images().map(|(name, _)| name.to_string()));
    setup.hook(move |root| {
        let mut paths = vec![MAIN.to_owned()];
        paths.extend(drop_ins(root, "/etc/crio/crio.conf.d", DEPTH)?);
        paths.retain(|path| path != OURS);
        for key in ["pause_image", "global_auth_file", "pause_image_auth_file"] {
            let Some(wanted) = ours["crio"]["image"][key].as_str() else { continue };
            let Some((path, value)) = last_value(root, &paths, key)? else { continue };
            let is_later = path != MAIN && path.as_str() > OURS;
            if value == wanted {
                continue;
            }
            if key == "pause_image" && is_later && !held.contains(&value) {
                let effect = format!("overrides ours with \"{value}\", which the store lacks");
                return Err(
                    refusal(root, &path, key, &effect).hint(format!("take it out, or make it {wanted}"))
                );
            }
            // An earlier file of logins would be overridden by ours, and its logins lost.
            if key != "pause_image" && (is_later || !value.is_empty()) {
                let effect = format!("names \"{value}\", and CRI-O reads only one file of logins");
                return Err(refusal(root, &path, key, &effect)
                    .hint(format!("move its logins to {wanted}, and take the key out")));
            }
        }
        Ok(Mending::default())
    });
}

fn drop_ins(root: &Path, folder: &str, depth: usize) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for path in files::entries(root, folder)? {
        if !files::below(root, &path).is_dir() {
            paths.push(path);
        } else if depth > 0 {
            paths.extend(drop_ins(root, &path, depth - 1)?);
        }
    }
    Ok(paths)
}

/// The last of `paths` that sets `key` of `[crio.image]`, with the value.
fn last_value(root: &Path, paths: &[String], key: &str) -> Result<Option<(String, String)>> {
    for path in paths.iter().rev() {
        if let Some(value) = files::toml(root, path)?["crio"]["image"][key].as_str() {
            return Ok(Some((path.clone(), value.into())));
        }
    }
    Ok(None)
}
