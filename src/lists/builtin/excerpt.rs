//! Cuts what a site gets out of the catalogue's text. It goes line by line, so that the comments stay.
//!
//! It relies on the catalogue's style: a head comment and a blank line, two spaces for each level, and
//! `depends_on` on one line.

use std::collections::BTreeSet;

use super::addition::Addition;
use super::{Cluster, KUBERNETES};
use crate::util::wording::join;

/// One line that stays, with the comments and blank lines above it.
struct KeptLine<'a> {
    /// The keys that lead to it, and its own.
    keys: Vec<&'a str>,
    text: String,
}

/// The part of one of the catalogue's files that `addition` has, unless that is nothing.
pub fn of(file: &str, addition: &Addition<'_>) -> Option<String> {
    let (head, body) = file.split_once("\n\n")?;
    let lines = without_empty_keys(kept_lines(body, addition));
    if !lines.iter().any(|line| line.keys[0] == "components") {
        return None;
    }
    let has_cluster = lines.iter().any(|line| line.keys == ["components", KUBERNETES]);
    if has_cluster && matches!(addition.cluster(), Some(Cluster::Rancher(_))) {
        // The file's head and its settings are about kubeadm.
        let components = lines.iter().filter(|line| line.keys[0] == "components");
        return Some(joined("# The cluster's images, programs and installer.", components));
    }
    Some(joined(head, lines.iter()))
}

fn joined<'a, 'b: 'a>(head: &str, lines: impl Iterator<Item = &'a KeptLine<'b>>) -> String {
    let body = String::from_iter(lines.map(|line| line.text.as_str()));
    // If a key's first child was cut out, the blank line above the next child now follows the key.
    format!("{head}\n\n{}", body.trim_start_matches('\n').replace(":\n\n", ":\n"))
}

fn kept_lines<'a>(body: &'a str, addition: &Addition<'_>) -> Vec<KeptLine<'a>> {
    let mut kept = Vec::new();
    let mut keys = Vec::new();
    let mut comments = String::new();
    for line in body.split_inclusive('\n') {
        let content = line.trim_start();
        // A comment or a blank line goes with what follows it.
        if content.is_empty() || content.starts_with('#') {
            comments += line;
            continue;
        }
        keys.truncate((line.len() - content.len()) / 2);
        keys.push(content.split(':').next().unwrap_or_default());
        let above = std::mem::take(&mut comments);
        if let Some(line) = rewritten(&keys, line, addition) {
            kept.push(KeptLine { keys: keys.clone(), text: above + &line });
        }
    }
    kept
}

/// The line at `keys` as the site gets it, if it does.
fn rewritten(keys: &[&str], line: &str, addition: &Addition<'_>) -> Option<String> {
    let stays = match (keys, addition.cluster()) {
        // These hold for all of a site's lists, so they would change what it has.
        (["architectures" | "mirrors", ..], _) => addition.is_for_new_site(),
        (["distros", distro, ..], _) => addition.adds_distro(distro),
        (["components", name, "packages", distro, ..], _) => addition.packages.contains(&(*name, *distro)),
        (["components", _] | ["components", _, "packages"], _) => true,
        (["components", name, ..], _) if !addition.components.contains(name) => false,
        (["components", name, "depends_on"], _) => return dependencies(name, line, addition),
        (["components", KUBERNETES, "kubeadm"], Some(cluster)) => {
            return Some(format!("    {}: {}\n", cluster.key(), cluster.version()));
        }
        // These images are listed for the catalogue's own Kubernetes version, which is being replaced.
        (["components", KUBERNETES, "images", ..], Some(_)) => false,
        _ => true,
    };
    stays.then(|| line.to_owned())
}

/// The `depends_on` line of the component `user`, with only components that the site will have.
fn dependencies(user: &str, line: &str, addition: &Addition<'_>) -> Option<String> {
    let (_, written) = line.trim_end().trim_end_matches(']').split_once('[')?;
    let names = written.split(", ").filter_map(|name| addition.dependency(name));
    let names = BTreeSet::from_iter(names.filter(|name| *name != user).map(in_brackets));
    (!names.is_empty()).then(|| format!("    depends_on: [{}]\n", join(names)))
}

/// A name as an item in YAML's brackets. One of the site's own may need quotes.
fn in_brackets(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.eq_ignore_ascii_case("null")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_plain { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

/// Drops each key whose children were all cut out.
fn without_empty_keys(lines: Vec<KeptLine<'_>>) -> Vec<KeptLine<'_>> {
    let mut kept: Vec<KeptLine<'_>> = Vec::new();
    for line in lines.into_iter().rev() {
        let has_child = kept.last().is_some_and(|next| next.keys.len() > line.keys.len());
        if has_child || !line.text.ends_with(":\n") {
            kept.push(line);
        }
    }
    kept.reverse();
    kept
}
