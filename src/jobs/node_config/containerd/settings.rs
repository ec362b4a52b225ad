//! Puts `config_path` and the sandbox image where each version of containerd looks for them, and turns its CRI
//! plugin on.
//!
//! A *section* is the table below `plugins` that has those two settings. containerd's own version is not known
//! here, and may change, so the result must hold for each way to merge the files:
//!
//! - 1.x takes the whole section from the last file that has it.
//! - 2.0 to 2.2 merge key by key. If the last `version` is then 2, that version's `registry` table replaces
//!   version 3's. Otherwise they read only version 3's section, even from a file of version 1.
//! - 2.3 converts each file by its own `version`, and then merges key by key. It converts version 2's section even
//!   in a file of version 3, where that section's `registry` table replaces version 3's.

use toml_edit::Item;

use super::FOLDER;
use super::files::{ConfigFile, key_name};
use crate::util::error::Result;

/// Where one version of the file has the settings for images.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Section {
    pub plugin: &'static str,
    /// The keys of the sandbox image.
    pub sandbox: &'static [&'static str],
}

const SHORT: Section = Section { plugin: "cri", sandbox: &["sandbox_image"] };
pub const CRI: Section = Section { plugin: "io.containerd.grpc.v1.cri", sandbox: &["sandbox_image"] };
pub const IMAGES: Section =
    Section { plugin: "io.containerd.cri.v1.images", sandbox: &["pinned_images", "sandbox"] };
/// The plugins without which there is no CRI.
const NEEDED: [&str; 4] = [SHORT.plugin, CRI.plugin, IMAGES.plugin, "io.containerd.cri.v1.runtime"];

impl Section {
    /// The whole path of `keys` in this section.
    pub fn keys<'a>(self, keys: &[&'a str]) -> Vec<&'a str> {
        [&["plugins", self.plugin], keys].concat()
    }
}

/// The version of the merged configuration.
fn version(files: &[ConfigFile]) -> i64 {
    files.iter().rev().find_map(ConfigFile::version).unwrap_or(1)
}

/// Each section that some containerd reads, with the index of its file. A later one wins.
pub fn sections(files: &[ConfigFile]) -> Vec<(usize, Section)> {
    let merged = version(files);
    let mut found = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let is_second = merged == 2 || file.version() == Some(2);
        for (section, is_read) in [(IMAGES, true), (CRI, is_second), (SHORT, merged == 1)] {
            if is_read && file.get(&section.keys(&[])).is_some() {
                found.push((index, section));
            }
        }
    }
    found
}

/// The folders in the node's `config_path`.
pub fn config_path(files: &[ConfigFile]) -> Vec<String> {
    let value =
        |(index, section): (usize, Section)| files[index].string(&section.keys(&["registry", "config_path"]));
    let list = sections(files).into_iter().rev().find_map(value).unwrap_or_default();
    list.split(':').filter(|folder| !folder.is_empty()).map(Into::into).collect()
}

/// Mends `files`, of which the first is `config.toml`. `others` are the folders that stay in `config_path`.
pub fn mend(files: &mut [ConfigFile], others: &[String], sandbox: Option<&str>) -> Result<()> {
    for file in files.iter_mut() {
        enable(file)?;
    }
    settle_version(files)?;
    let list = [&[FOLDER.to_owned()], others].concat().join(":");
    let deciding = deciding_sections(files);
    for (index, section) in deciding.iter().copied().chain(sections(files)) {
        let decides = deciding.contains(&(index, section));
        let why = if decides && index > 0 {
            ", since containerd 1.x takes the whole section from this import"
        } else {
            ""
        };
        let file = &mut files[index];
        let path = section.keys(&["registry", "config_path"]);
        let replaces_table = section != IMAGES && file.get(&section.keys(&["registry"])).is_some();
        if decides || replaces_table || file.get(&path).is_some() {
            file.set(&path, list.as_str(), why)?;
        }
        let keys = section.keys(section.sandbox);
        if let Some(image) = sandbox.filter(|_| decides || file.get(&keys).is_some()) {
            file.set(&keys, image, why)?;
        }
    }
    mend_leftovers(files, &list, sandbox)?;
    if !others.is_empty() {
        pull_locally(files)?;
    }
    Ok(())
}

/// Deals with each *leftover*: a section of an older version, which some containerd ignores and 2.3 converts.
///
/// Its registries are not moved as others are, since that might turn on mirrors that the node has never used.
fn mend_leftovers(files: &mut [ConfigFile], list: &str, sandbox: Option<&str>) -> Result<()> {
    let read_by_all = sections(files);
    for (index, file) in files.iter_mut().enumerate() {
        for (section, last_version) in [(CRI, 3), (SHORT, 1)] {
            if file.version() > Some(last_version) || read_by_all.contains(&(index, section)) {
                continue;
            }
            let registry = section.keys(&["registry"]);
            let is_harmless = file.string(&section.keys(&["registry", "config_path"])) == Some(list)
                && file.keys(&section.keys(&["registry", "mirrors"])).is_empty();
            if file.get(&registry).is_some() && !is_harmless {
                let why = format!(
                    "{} is of an older `version`, and containerd 2.3 lets it cancel our `config_path`",
                    key_name(&registry)
                );
                let way_out = format!("remove it, or move it to {}", key_name(&IMAGES.keys(&["registry"])));
                return Err(file.refuse(&why, &way_out));
            }
            let keys = section.keys(section.sandbox);
            if let Some(image) = sandbox.filter(|_| file.get(&keys).is_some()) {
                file.set(&keys, image, ", since containerd 2.3 reads it")?;
            }
        }
    }
    Ok(())
}

/// The sections that must have both settings, whether or not they exist yet.
fn deciding_sections(files: &[ConfigFile]) -> Vec<(usize, Section)> {
    let is_for_2 = |file: &ConfigFile| file.version() >= Some(3);
    let merged = version(files);
    if merged >= 3 || is_for_2(&files[0]) {
        return vec![(0, IMAGES)];
    }
    let section = if merged == 1 { SHORT } else { CRI };
    let mut deciding = vec![(0, section)];
    if merged == 1 {
        deciding.push((0, IMAGES));
    }
    let last = files.iter().rposition(|file| file.get(&section.keys(&[])).is_some());
    deciding.extend(last.filter(|index| *index > 0).map(|index| (index, section)));
    deciding
}

/// Takes the CRI out of `disabled_plugins`, where Docker's package has it.
fn enable(file: &mut ConfigFile) -> Result<()> {
    let keys = ["disabled_plugins"];
    let Some(name) = file.strings(&keys)?.into_iter().find(|name| NEEDED.contains(&name.as_str())) else {
        return Ok(());
    };
    if let Some(list) = file.get_mut(&keys).and_then(Item::as_array_mut) {
        list.retain(|name| name.as_str().is_none_or(|name| !NEEDED.contains(&name)));
    }
    file.reasons
        .push(format!("`disabled_plugins` has `{name}`, without which no kubelet can use containerd"));
    Ok(())
}

/// Gives a configuration with no `version` one where that changes nothing, and refuses sections that do not fit
/// the version.
fn settle_version(files: &mut [ConfigFile]) -> Result<()> {
    let mut names_plugins = false;
    for file in files.iter() {
        names_plugins |= !file.keys(&["plugins"]).is_empty()
            || !file.strings(&["disabled_plugins"])?.is_empty()
            || !file.strings(&["required_plugins"])?.is_empty();
    }
    // The names of plugins are all that differs between versions 1 and 2.
    if !names_plugins && files.iter().all(|file| file.version().is_none()) {
        files[0].set(&["version"], 2_i64, "")?;
    }
    let merged = version(files);
    let has_table = |file: &ConfigFile| file.get(&CRI.keys(&["registry"])).is_some();
    let adds_table = merged == 2 && files[0].version() < Some(3) && !files.iter().any(has_table);
    for file in files.iter() {
        if merged == 1 && file.get(&CRI.keys(&[])).is_some() {
            let why = format!("`version` is not 2, so containerd ignores {}", key_name(&CRI.keys(&[])));
            return Err(
                file.refuse(&why, "put `version = 2` first if that section is to apply, or remove it")
            );
        }
        for key in ["configs", "auths", "headers"] {
            let keys = IMAGES.keys(&["registry", key]);
            if adds_table && !file.keys(&keys).is_empty() {
                let why =
                    format!("with `version = 2`, setting `config_path` would cancel {}", key_name(&keys));
                return Err(file.refuse(&why, "convert the file with `containerd config migrate`"));
            }
        }
    }
    Ok(())
}

/// From 2.1 on, the transfer service pulls, and takes a list in `config_path` for the name of one folder.
fn pull_locally(files: &mut [ConfigFile]) -> Result<()> {
    let keys = IMAGES.keys(&["use_local_image_pull"]);
    for (index, file) in files.iter_mut().enumerate() {
        if index == 0 || file.get(&keys).is_some() {
            file.set(&keys, true, ", since the transfer service cannot read a list in `config_path`")?;
        }
    }
    Ok(())
}
