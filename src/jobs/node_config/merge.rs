//! Merges stowage's settings into a JSON or YAML file that a node has already, keeping the node's other
//! settings.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use crate::util::error::{Origin, Result};
use crate::util::yaml::{self, Duplicates, Node};

/// Merges `ours` into `text`, the file at `path`, and returns the new text. Settings that name one of the
/// server's `former` URLs or hosts are removed. `host` is its host now.
pub fn join(path: &Path, text: &str, ours: &Value, former: &[&str], host: &str) -> Result<String> {
    let theirs = parse(path, text)?;
    let mut kept = theirs.clone();
    forget(&mut kept, former, host);
    let joined = merge(kept, ours.clone());
    // If no setting changes, the file keeps its text, with its comments and layout.
    Ok(if joined == theirs {
        text.into()
    } else {
        with_comments_of(text, &render(&path.to_string_lossy(), &joined))
    })
}

/// Puts the lines of `old` that are `#` comments, and that `new` lacks, ahead of `new`.
pub fn with_comments_of(old: &str, new: &str) -> String {
    let kept = HashSet::<&str>::from_iter(new.lines().map(str::trim));
    let lost = old.lines().map(str::trim).filter(|line| line.starts_with('#') && !kept.contains(line));
    String::from_iter(lost.map(|line| format!("{line}\n"))) + new
}

/// Removes the keys and list items that are in `former`. Returns whether that emptied `settings`, so that its
/// parent can drop it.
///
/// `host` is in `former` if only the scheme has changed. What stands under it as a key, such as a login, is still
/// in use. In a list, such as that of insecure registries, it was there for the former scheme.
fn forget(settings: &mut Value, former: &[&str], host: &str) -> bool {
    match settings {
        Value::Object(entries) if !entries.is_empty() => {
            entries.retain(|key, value| {
                key == host || (!former.contains(&&**key) && !forget(value, former, host))
            });
            entries.is_empty()
        }
        Value::Array(items) if !items.is_empty() => {
            items.retain(|item| item.as_str().is_none_or(|text| !former.contains(&text)));
            items.is_empty()
        }
        _ => false,
    }
}

/// Writes settings as YAML if `path` ends in `.yaml`, and otherwise as JSON.
pub fn render(path: &str, settings: &Value) -> String {
    // JSON is YAML too, should the YAML writer refuse.
    let as_yaml = path.ends_with(".yaml").then(|| yaml::to_string(settings).ok()).flatten();
    as_yaml.unwrap_or_else(|| format!("{settings:#}\n"))
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    let name = path.display().to_string();
    let settings = if name.ends_with(".yaml") {
        let first = yaml::documents(text, &name, Duplicates::Keep).next().transpose()?;
        first
            .filter(|node| !node.is_null())
            .map_or_else(|| serde_json::json!({}), |node| from_yaml("", &node))
    } else {
        let at =
            |cause: serde_json::Error| Origin::new(&*name, cause.line() as u32).invalid(cause.to_string());
        serde_json::from_str(text).map_err(at)?
    };
    if settings.is_object() {
        Ok(settings)
    } else {
        Err(Origin::new(name, 0).invalid("it holds no settings"))
    }
}

/// Converts YAML to JSON. Every scalar in Helm's and k3s's files is a string, except for three boolean keys.
fn from_yaml(key: &str, node: &Node) -> Value {
    let switch = matches!(key, "insecure_skip_tls_verify" | "pass_credentials_all" | "insecure_skip_verify");
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Text(text) if switch => ["true", "yes", "on"].contains(&&*text.to_lowercase()).into(),
        yaml::Value::Text(text) => text.as_str().into(),
        yaml::Value::List(items) => items.iter().map(|item| from_yaml(key, item)).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, node)| (key.value.clone(), from_yaml(&key.value, node))).collect()
        }
    }
}

/// Merges two values, and ours wins a conflict. In a list our items come first, and replace those with the
/// same `name`.
fn merge(theirs: Value, ours: Value) -> Value {
    match (theirs, ours) {
        (Value::Object(mut theirs), Value::Object(ours)) => {
            for (key, value) in ours {
                let slot = theirs.entry(key).or_insert(Value::Null);
                *slot = merge(slot.take(), value);
            }
            theirs.into()
        }
        (Value::Array(mut theirs), Value::Array(ours)) => {
            let same = |left: &Value, right: &Value| {
                left == right || left.get("name").is_some_and(|name| right.get("name") == Some(name))
            };
            theirs.retain(|item| !ours.iter().any(|our| same(our, item)));
            ours.into_iter().chain(theirs).collect()
        }
        (_, ours) => ours,
    }
}
