//! The hook for CRI-O's own files. It reads `crio.conf` and then every file below `crio.conf.d`, whatever its name,
//! and the last value of a key counts. So a backup there would be read too, and this hook edits nothing.
//! A flag or a variable of its service overrides all of those files.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::files::{self, refusal};
use super::units::{Given, Service};
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

const MAIN: &str = "/etc/crio/crio.conf";
const FOLDER: &str = "/etc/crio/crio.conf.d";
const OURS: &str = "/etc/crio/crio.conf.d/50-stowage.conf";
/// How many folders deep the drop-ins are looked for.
const DEPTH: usize = 8;

pub fn register(site: &Site, setup: &mut Setup) {
    let Some(planned) = files::planned(setup, OURS) else { return };
    let ours: Value = toml_edit::de::from_str(&planned).unwrap_or_default();
    let held = BTreeSet::from_iter(site.images().map(|(name, _)| name.to_string()));
    setup.hook(move |root| {
        let service = Service::read(root, "crio")?;
        check_service(root, &service, &ours, &held)?;
        let main = option(&service, &["config", "c"]).map_or(MAIN.into(), |(_, given)| given.value);
        let mut paths = Vec::from_iter(Some(main.clone()).filter(|main| !main.is_empty()));
        paths.extend(drop_ins(root, FOLDER, DEPTH)?);
        paths.retain(|path| path != OURS);
        for key in ["pause_image", "global_auth_file", "pause_image_auth_file"] {
            let Some(wanted) = ours["crio"]["image"][key].as_str() else { continue };
            let Some((path, value)) = last_value(root, &paths, key)? else { continue };
            let is_later = path != main && path.as_str() > OURS;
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

/// The flag with these `names`, or else the variable that stands for it, with the name by which it was given.
fn option(service: &Service, names: &[&str]) -> Option<(String, Given)> {
    if let Some(given) = service.flag("crio", names) {
        return Some((format!("--{}", names[0]), given));
    }
    let variable = format!("CONTAINER_{}", names[0].replace('-', "_").to_uppercase());
    let given = service.environment.get(&variable).filter(|given| !given.value.is_empty())?;
    Some((variable, given.clone()))
}

/// Refuses a service that hides our drop-in, or that overrides a key of it. `held` has the store's images.
fn check_service(root: &Path, service: &Service, ours: &Value, held: &BTreeSet<String>) -> Result<()> {
    if let Some((name, given)) = option(service, &["config-dir", "d"])
        && files::below(root, &given.value) != files::below(root, FOLDER)
    {
        let refused = refusal(root, &given.file, &name, &format!("makes CRI-O ignore {OURS}"));
        return Err(refused.hint(format!("move the files of {} to {FOLDER}, and take it out", given.value)));
    }
    for key in ["pause_image", "global_auth_file", "pause_image_auth_file"] {
        let Some(wanted) = ours["crio"]["image"][key].as_str() else { continue };
        let flag = key.replace('_', "-");
        let Some((name, given)) = option(service, &[flag.as_str()]) else { continue };
        if given.value != wanted && !held.contains(&given.value) {
            let effect = format!("overrides our `{key}` with \"{}\"", given.value);
            let hint = format!("take it out, or make it {wanted}");
            return Err(refusal(root, &given.file, &name, &effect).hint(hint));
        }
    }
    Ok(())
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
