//! Merges stowage's text into a `pip.conf` or `uv.toml` that a node has already. The node's other
//! settings stay, and those that would cancel ours go.

use std::path::Path;

use toml_edit::{DocumentMut, Item};

use super::merge::with_comments_of;
use crate::util::error::{Origin, Result};

/// Merges `ours` into `theirs`, the text of the node's `path`, which is at `place`. `None` if such a file is
/// not merged. `former` has the URLs and hosts that the server had in earlier runs.
pub fn join(path: &str, place: &Path, theirs: &str, ours: &str, former: &[&str]) -> Option<Result<String>> {
    match path.rsplit('/').next()? {
        "uv.toml" => Some(uv(place, theirs, ours)),
        "pip.conf" => Some(Ok(pip(theirs, ours, former))),
        _ => None,
    }
}

fn parse(place: &Path, text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let line = cause.span().map_or(0, |span| crate::util::text::line_at(text, span.start));
        Origin::new(place.display().to_string(), line).invalid(cause.message())
    })
}

/// Ours becomes uv's default index. The node's other indexes stay, unless they are PyPI itself.
fn uv(place: &Path, theirs: &str, ours: &str) -> Result<String> {
    const CANCELLING: [&str; 3] = ["index-url", "no-index", "offline"];
    let mut config = parse(place, theirs)?;
    for key in CANCELLING {
        config.remove(key);
        if let Some(pip) = config.get_mut("pip").and_then(Item::as_table_like_mut) {
            pip.remove(key);
        }
    }
    if let Some(Ok(mut indexes)) = config.remove("index").map(Item::into_array_of_tables) {
        indexes.retain(|index| {
            let is_pypi =
                index.get("url").and_then(Item::as_str).is_some_and(|url| url.contains("//pypi.org/"));
            !is_pypi && index.get("default").and_then(Item::as_bool) != Some(true)
        });
        config.insert("index", indexes.into());
    }
    Ok(with_comments_of(theirs, format!("{}\n\n{ours}", config.to_string().trim()).trim_start()))
}

/// A setting of a `pip.conf` with the lines that continue it, or else any other line.
struct PipEntry<'a> {
    /// The key as pip compares it. Empty for a section's head, a comment or an empty line.
    key: String,
    lines: Vec<&'a str>,
}

fn pip_entries(text: &str) -> Vec<PipEntry<'_>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut entries = Vec::<PipEntry>::new();
    for line in text.lines() {
        let is_plain = line.trim().is_empty() || line.trim_start().starts_with(['#', ';']);
        // A value goes on in the lines that are indented further, also after comments and empty lines.
        let latest = entries.iter_mut().rev().find(|entry| !entry.key.is_empty() || entry.is_head());
        let open = latest.filter(|entry| !entry.is_head() && indent(line) > indent(entry.lines[0]));
        if let Some(entry) = open.filter(|_| !is_plain) {
            entry.lines.push(line);
            continue;
        }
        let is_setting = !is_plain && !line.trim_start().starts_with('[');
        let key = line.split(['=', ':']).next().filter(|_| is_setting).unwrap_or_default();
        let key = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
        entries.push(PipEntry { key, lines: vec![line] });
    }
    entries
}

impl PipEntry<'_> {
    fn is_head(&self) -> bool {
        self.lines[0].trim_start().starts_with('[')
    }

    fn words(&self) -> Vec<String> {
        let text = self.lines.join(" ");
        let value = text.split_once(['=', ':']).map_or("", |(_, value)| value);
        value.split_whitespace().map(str::to_owned).collect()
    }
}

/// Our settings go into `[global]`. A command's own section would override them, so they leave every section.
fn pip(theirs: &str, ours: &str, former: &[&str]) -> String {
    const TRUSTED: &str = "trusted-host";
    let our_entries = Vec::from_iter(pip_entries(ours).into_iter().filter(|entry| !entry.key.is_empty()));
    let our_hosts = our_entries.iter().filter(|entry| entry.key == TRUSTED).flat_map(PipEntry::words);
    let our_hosts = Vec::from_iter(our_hosts);
    let our_lines = our_entries.iter().filter(|entry| entry.key != TRUSTED).flat_map(|entry| &entry.lines);
    let mut global = String::from_iter(our_lines.map(|line| format!("{line}\n")));
    let mut global_hosts = our_hosts.clone();
    let mut before = String::new();
    let mut after = None::<String>;
    let mut in_global = false;
    for entry in pip_entries(theirs) {
        // Indented settings would continue the value of ours that comes before them.
        let mut text = format!("{}\n", entry.lines.join("\n").trim_start());
        if entry.is_head() {
            in_global = text.starts_with("[global]");
        } else if entry.key == TRUSTED {
            let mut hosts = entry.words();
            hosts.retain(|host| !former.contains(&host.as_str()) && !our_hosts.contains(host));
            if in_global {
                global_hosts.append(&mut hosts);
            } else {
                hosts.extend(our_hosts.clone());
            }
            text =
                if hosts.is_empty() { String::new() } else { format!("{TRUSTED} = {}\n", hosts.join(" ")) };
        } else if ["pypi-url", "no-index"].contains(&&*entry.key)
            || our_entries.iter().any(|our| our.key == entry.key)
            || (entry.key == "cert" && text.contains("/etc/stowage/"))
        {
            continue;
        }
        after.as_mut().unwrap_or(&mut before).push_str(&text);
        if in_global {
            after.get_or_insert_default();
        }
    }
    if !global_hosts.is_empty() {
        global += &format!("{TRUSTED} = {}\n", global_hosts.join(" "));
    }
    match after {
        Some(after) => format!("{before}{global}{after}"),
        None => format!("{before}\n[global]\n{global}"),
    }
}
