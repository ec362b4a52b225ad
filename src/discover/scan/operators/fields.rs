//! Picks out the fields of a custom resource that may decide which images its operator starts, such as
//! `spec.version`.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. These fields are kept in the lock file, so that those images can be worked out later
//! without Helm. The other values are dropped, since a lock must hold no secret.

use std::collections::{BTreeMap, BTreeSet};

use crate::util::yaml::{Node, Value};

/// How deep below `spec` a custom resource and its schema are read.
pub const MAX_DEPTH: usize = 8;
/// Down to this depth below `spec`, each key is kept, if only without its value.
const DEPTH_OF_ALL_KEYS: usize = 2;
/// A longer value is no part of an image's name.
const MAX_VALUE_LENGTH: usize = 300;
/// Stands for a value that could be no part of an image's name, and might hold a secret.
const WITHHELD: &str = "<withheld>";

/// Values by their paths, such as `spec.image.tag`. A list stands for its items, so a path may have several.
pub type Fields = BTreeMap<String, BTreeSet<String>>;

/// The names, versions and switches of a resource. `fill` fills in variables.
pub fn of(resource: &Node, fill: &impl Fn(&str) -> String) -> Fields {
    let mut fields = Fields::new();
    collect(resource.at("spec"), "spec", 0, fill, &mut fields);
    fields
}

fn collect(node: &Node, path: &str, depth: usize, fill: &impl Fn(&str) -> String, fields: &mut Fields) {
    // Operators take an empty text for no value, as they do a null.
    let is_blank = node.is_null() || node.text().is_some_and(|text| text.trim().is_empty());
    if is_blank || depth > MAX_DEPTH {
        return;
    }
    if (1..=DEPTH_OF_ALL_KEYS).contains(&depth) {
        fields.entry(path.to_owned()).or_default();
    }
    match &node.value {
        Value::Null => {}
        Value::Text(text) => {
            if let Some(value) = kept_value(path, &fill(text.trim())) {
                fields.entry(path.to_owned()).or_default().insert(value);
            }
        }
        Value::List(items) => {
            for item in items {
                collect(item, path, depth, fill, fields);
            }
        }
        Value::Map(entries) => {
            for (key, child) in entries {
                collect(child, &format!("{path}.{}", key.value), depth + 1, fill, fields);
            }
        }
    }
}

fn kept_value(path: &str, text: &str) -> Option<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-:/@+=,${}".contains(character);
    let is_plain = text.len() <= MAX_VALUE_LENGTH && text.chars().all(is_plain);
    // A variable may turn out to be a switch.
    let is_only_a_variable =
        is_plain && text.starts_with("${") && text.ends_with('}') && !text.contains(['=', ':']);
    if is_switch(text) || is_only_a_variable {
        return Some(text.to_owned());
    }
    may_choose_an_image(path).then(|| if is_plain { text } else { WITHHELD }.to_owned())
}

fn is_switch(text: &str) -> bool {
    matches!(text, "true" | "false" | "Enabled" | "Disabled")
}

/// Whether a field's path, or the name of a variable or flag, suggests a part of an image's name or a choice
/// between images.
pub fn may_choose_an_image(path: &str) -> bool {
    const ENDINGS: [&str; 17] = [
        "image",
        "image.name",
        "imagename",
        "imagepath",
        "imageprefix",
        "imagecatalogref.name",
        "version",
        "tag",
        "repository",
        "registry",
        "digest",
        "sha",
        "mode",
        "variant",
        "featuregates",
        "package",
        "dataplane",
    ];
    let path = path.to_ascii_lowercase();
    let key = path.rsplit('.').next().unwrap_or_default();
    let is_secret = ["password", "secret", "token"].iter().any(|word| key.contains(word));
    let is_ordinary = key == "apiversion" || key == "defaultmode";
    let is_telling = path == "spec.type" || ENDINGS.iter().any(|ending| path.ends_with(ending));
    is_telling && !is_secret && !is_ordinary
}

/// Whether the fields that are kept can answer a condition: `path`, or `path=value`.
pub fn can_answer(condition: &str) -> bool {
    match condition.split_once('=') {
        Some((path, value)) => may_choose_an_image(path.trim()) || is_switch(value.trim()),
        None => {
            let is_shallow = condition.matches('.').count() <= DEPTH_OF_ALL_KEYS;
            is_shallow || may_choose_an_image(condition) || condition.to_ascii_lowercase().contains("enable")
        }
    }
}
