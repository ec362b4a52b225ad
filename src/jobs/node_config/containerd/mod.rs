//! Plans the `node-config` files for containerd: a `hosts.toml` for each registry, and the two settings that
//! `config.toml` needs.
//!
//! On a node, `files` reads `config.toml` with its imports, and `settings` mends them. `legacy` takes out the
//! mirrors that are set there, and `folders` keeps those and the node's other hosts in our `hosts.toml` files,
//! whose format is in `hosts`. `spegel` takes over on a node where Spegel owns those files.

pub(super) mod files;
mod folders;
mod hosts;
mod legacy;
mod settings;
mod spegel;

use std::path::Path;

use self::files::ConfigFile;
use self::hosts::Mirror;
use super::hook::{self, Mending};
use super::{Setup, Site, quoted};
use crate::util::error::{Error, Origin, Result};

const FOLDER: &str = "/etc/containerd/certs.d";
/// The folder in [`FOLDER`] for each registry that has none of its own.
const DEFAULT: &str = "_default";
/// It is outside [`FOLDER`], since Spegel empties that.
const CA: &str = "/etc/containerd/stowage-ca.crt";
pub const CONFIG: &str = "/etc/containerd/config.toml";
/// Where a whole configuration is written for a node that has none. It is not named `config.toml`, since
/// copying the files to a node would then replace the node's own.
pub const SPARE: &str = "/etc/containerd/stowage.toml";

/// What containerd is to be told.
struct Wanted {
    mirror: Mirror,
    /// The folders in [`FOLDER`] that lead to the server: each registry, the server's host, and perhaps
    /// [`DEFAULT`].
    names: Vec<String>,
    sandbox: Option<String>,
}

impl Wanted {
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|wanted| wanted == name)
    }
}

/// Adds containerd's files to `setup`. `sandbox` is the pause image to use, if the store has one.
pub fn plan(site: &Site, sandbox: Option<String>, setup: &mut Setup) {
    let mut names = site.registries_and(DEFAULT);
    names.push(site.host.clone());
    let wanted = Wanted { mirror: Mirror::of(site), names, sandbox };
    setup.trust(CA, site.ca.as_ref());
    for name in &wanted.names {
        let text = wanted.mirror.file(name, &[]);
        setup.config(hosts::path(FOLDER, name), &text, wanted.mirror.has_login());
    }

    let spare = whole_configuration(wanted.sandbox.as_deref());
    setup.config(SPARE, &spare, false);
    let by_hand = by_hand(wanted.sandbox.as_deref());
    setup.notes.push(by_hand.clone());
    setup.notes.push(format!("give ctr --hosts-dir {FOLDER}"));
    setup.hook(move |root| mend(root, &wanted, &spare, &by_hand));
}

/// The configuration for a node that has none. containerd 2 reads version 2 too. kubeadm's kubelet leaves
/// cgroups to systemd, so runc must as well.
fn whole_configuration(sandbox: Option<&str>) -> String {
    let section = format!("plugins.{}", quoted(settings::CRI.plugin));
    let sandbox = sandbox.map(|image| format!("sandbox_image = {}\n", quoted(image))).unwrap_or_default();
    format!(
        "version = 2\n\n[{section}]\n{sandbox}\n\
         [{section}.containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n\n\
         [{section}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n\n\
         [{section}.registry]\nconfig_path = \"{FOLDER}\"\n"
    )
}

/// The note for a tree that has no `config.toml`.
fn by_hand(sandbox: Option<&str>) -> String {
    let mut note = format!(
        "a node with no {CONFIG} takes {SPARE} as that. Any other needs these, and a restart of containerd:"
    );
    for (versions, section) in [("2", settings::CRI), ("3 or later", settings::IMAGES)] {
        let plugin = format!("\n    [plugins.\"{}\"]", section.plugin);
        note += &format!("\n  with version = {versions}:{plugin} registry.config_path = {}", quoted(FOLDER));
        if let Some(image) = sandbox {
            note += &format!("{plugin} {} = {}", section.sandbox.join("."), quoted(image));
        }
    }
    note
}

/// Works out how the node below `root` must change. `spare` and `by_hand` are for a node with no `config.toml`.
fn mend(root: &Path, wanted: &Wanted, spare: &str, by_hand: &str) -> Result<Mending> {
    let mut mending = Mending::default();
    let mut files = files::load(root)?;
    if files.is_empty() {
        folders::mend(root, wanted, &[], &legacy::Registries::default(), &mut mending)?;
        if root != Path::new("/") && !hook::below(root, CONFIG).exists() {
            return Ok(mending);
        }
        let reason = "nothing sets `registry.config_path`".into();
        mending.edits.push(hook::Edit { path: CONFIG.into(), text: spare.into(), reason, secret: false });
        if hook::read(root, CONFIG)?.is_none_or(|text| text != spare) {
            mending.notes.push("then restart containerd".into());
        }
    } else {
        let others = folders::others(root, &settings::config_path(&files))?;
        let registries = legacy::take(&mut files)?;
        settings::mend(&mut files, &others, wanted.sandbox.as_deref())?;
        // The hosts come first, so that a run that is cut short has not lost the mirrors of `config.toml`.
        folders::mend(root, wanted, &others, &registries, &mut mending)?;
        mending.notes.extend(legacy::unused_logins(&files, wanted));
        add_edits(&files, &mut mending);
    }
    mending.needless_files.push(SPARE.into());
    mending.needless_notes.push(by_hand.into());
    Ok(mending)
}

/// Adds the mended configuration to `mending`, with a note for each change and for what is left to the user.
fn add_edits(files: &[ConfigFile], mending: &mut Mending) {
    for file in files.iter().filter(|file| file.path == CONFIG || !file.reasons.is_empty()) {
        for reason in &file.reasons {
            mending.notes.push(format!("mended {}: {reason}", file.path));
        }
        let reason = file.reasons.join("; ");
        mending.edits.push(hook::Edit { path: file.path.clone(), text: file.text(), reason, secret: false });
    }
    // Changing this would stop the node's containers.
    let sets_systemd = |line: &str| !line.trim().starts_with('#') && line.contains("SystemdCgroup=true");
    if !files.iter().any(|file| file.text().replace(' ', "").lines().any(sets_systemd)) {
        let note =
            "where systemd runs the kubelet's cgroups, as with kubeadm, set runc's `SystemdCgroup = true`";
        mending.notes.push(note.into());
    }
    if files.iter().any(|file| !file.reasons.is_empty()) {
        mending.notes.push("then restart containerd".into());
    }
}

/// The error for the node's file at `path`, which cannot be mended.
fn refusal(root: &Path, path: &str, why: &str, way_out: &str) -> Error {
    let origin = Origin::new(hook::below(root, path).display().to_string(), 0);
    origin.invalid(why).hint(format!("{way_out}; nothing was written"))
}

/// The names in the node's `folder`, sorted. There are none if it is no folder.
fn names_in(root: &Path, folder: &str) -> Result<Vec<String>> {
    let folder = hook::below(root, folder);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let children = crate::util::fs::all_children(&folder)?;
    Ok(children.iter().filter_map(|child| Some(child.file_name()?.to_str()?.to_owned())).collect())
}

/// The names of the registries' folders in `folder`.
fn registries_in(root: &Path, folder: &str) -> Result<Vec<String>> {
    let mut names = names_in(root, folder)?;
    names.retain(|name| name != spegel::BACKUP && hook::below(root, folder).join(name).is_dir());
    Ok(names)
}
