//! Plans the `node-config` files for containerd: a `hosts.toml` for each registry, and the two settings that
//! `config.toml` needs.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table};

use super::runtimes::CA;
use super::{Setup, Site, quoted};
use crate::util::error::{Origin, Result};

const FOLDER: &str = "/etc/containerd/certs.d";
pub const CONFIG: &str = "/etc/containerd/config.toml";
/// Where a whole configuration is written for a node that has none. It is not named `config.toml`, since
/// copying the files to a node would then replace the node's own.
pub const SPARE: &str = "/etc/containerd/stowage.toml";
const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
/// The starting point of that configuration. containerd 2 reads version 2 too. kubeadm's kubelet leaves
/// cgroups to systemd, so runc must as well.
const NEW: &str = "version = 2\n\n[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n\n\
    [plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc.options]\nSystemdCgroup = true\n";

/// Adds containerd's files to `setup`. `sandbox` is the pause image to use, if the store has one.
pub fn plan(site: &Site, sandbox: Option<String>, setup: &mut Setup) {
    setup.trust(format!("{FOLDER}/{CA}"), site.ca.as_ref());
    let url = quoted(&site.url);
    let hosts = |capabilities: &str| {
        let ca = if site.ca.is_some() { format!("ca = \"../{CA}\"\n") } else { String::new() };
        let header = site.basic().map(|basic| format!("\n[header]\nauthorization = \"Basic {basic}\"\n"));
        // Naming the mirror as `server`, and not as one more host, leaves no fallback: a miss fails at once
        // instead of hanging on the way to the internet. containerd 1.x insists on the empty `[host]` table.
        format!(
            "server = {url}\ncapabilities = [{capabilities}]\n{ca}{}\n[host]\n",
            header.unwrap_or_default()
        )
    };
    let secret = site.basic().is_some();
    for registry in site.registries_and("_default") {
        setup.config(format!("{FOLDER}/{registry}/hosts.toml"), &hosts(r#""pull", "resolve""#), secret);
    }
    setup.config(
        format!("{FOLDER}/{}/hosts.toml", site.host),
        &hosts(r#""pull", "resolve", "push""#),
        secret,
    );
    let whole = edit(NEW, Path::new(SPARE), sandbox.as_deref()).unwrap_or_default().0;
    let lines = |version| {
        let lines = settings(version, sandbox.as_deref()).map(|(keys, value)| {
            format!("\n    [plugins.\"{}\"] {} = {}", keys[0], keys[1..].join("."), quoted(value))
        });
        String::from_iter(lines)
    };
    let note = format!(
        "a node with no {CONFIG} takes {SPARE} as that. In any other, set these, and restart containerd:\n  \
         with version = 2:{}\n  with version = 3 or later:{}",
        lines(2),
        lines(3)
    );
    setup.editing(SPARE, &whole, CONFIG, note, move |text, path| edit(text, path, sandbox.as_deref()));
    setup.notes.push(format!("give ctr --hosts-dir {FOLDER}"));
}

/// The settings for a `config.toml` of this version: each one's keys below `plugins`, and its value.
fn settings(version: i64, sandbox: Option<&str>) -> impl Iterator<Item = (Vec<&'static str>, &str)> {
    let (plugin, image) = match version {
        ..=1 => ("cri", &["sandbox_image"][..]),
        2 => (CRI, &["sandbox_image"][..]),
        _ => (IMAGES, &["pinned_images", "sandbox"][..]),
    };
    [(vec![plugin, "registry", "config_path"], FOLDER)]
        .into_iter()
        .chain(sandbox.map(|name| ([&[plugin], image].concat(), name)))
}

/// Applies the settings to the text of a `config.toml`, keeping its comments. Returns the new text, and a
/// note on what is left for the user to do.
fn edit(text: &str, path: &Path, sandbox: Option<&str>) -> Result<(String, String)> {
    let refuse = |line, why: &str| Origin::new(path.display().to_string(), line).invalid(why);
    let mut config: DocumentMut = text.parse().map_err(|cause: toml_edit::TomlError| {
        refuse(cause.span().map_or(0, |span| crate::util::text::line_at(text, span.start)), cause.message())
    })?;
    // containerd reads a file with no `version` as version 1. It is safe to make that 2 only if the file
    // names no plugin, since the names differ. Docker's package has such a file with `disabled_plugins`.
    if config.get("version").is_none()
        && config.get("plugins").is_none()
        && config.get("disabled_plugins").is_none()
    {
        config.insert("version", 2.into());
    }
    let version = config.get("version").and_then(Item::as_integer).unwrap_or(1);
    for (keys, value) in settings(version, sandbox) {
        let mut item = config.as_item_mut();
        for key in ["plugins"].into_iter().chain(keys) {
            let table = item
                .as_table_like_mut()
                .ok_or_else(|| refuse(0, &format!("what `{key}` belongs in is not a table")))?;
            if key == "config_path"
                && table
                    .get("mirrors")
                    .and_then(Item::as_table_like)
                    .is_some_and(|mirrors| !mirrors.is_empty())
            {
                return Err(refuse(
                    0,
                    "it has `registry.mirrors`, and containerd takes no `config_path` beside those",
                ));
            }
            let mut new = Table::new();
            new.set_implicit(true);
            item = table.entry(key).or_insert(new.into());
        }
        // Keep a value that is right already. In containerd 2, `config_path` may be a list that starts with
        // our folder.
        if !item
            .as_str()
            .is_some_and(|old| old == value || (value == FOLDER && old.split(':').next() == Some(FOLDER)))
        {
            *item = value.into();
        }
    }
    let text = config.to_string();
    let note = left_to_do(&config, &text);
    Ok((text, note))
}

/// Describes the changes that are left to the user, because making them could stop the node's containers.
fn left_to_do(config: &DocumentMut, text: &str) -> String {
    let mut disabled = config.get("disabled_plugins").and_then(Item::as_array).into_iter().flatten();
    let is_off = disabled.any(|name| name.as_str().is_some_and(|name| ["cri", CRI].contains(&name)));
    let has_systemd = text.lines().any(|line| line.replace(' ', "").trim().starts_with("SystemdCgroup=true"));
    let steps = [
        (is_off, "take `cri` out of `disabled_plugins`, or no kubelet can use it; "),
        (
            !has_systemd,
            "where systemd runs the kubelet's cgroups, as with kubeadm, set runc's `SystemdCgroup = true`; ",
        ),
    ];
    String::from_iter(steps.into_iter().filter(|(is_due, _)| *is_due).map(|(_, step)| step))
        + "then restart containerd"
}
