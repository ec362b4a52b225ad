//! Reads a node's files of settings in the common formats. Each path is the one on the node, such as `/etc/pip.conf`.

use std::path::Path;

use serde_json::Value;

use crate::jobs::node_config::Setup;
pub use crate::jobs::node_config::hook::{below, read};
use crate::util::error::{Error, Origin, Result};
use crate::util::{fs, text};

/// One `key = value` of an INI file.
pub struct IniSetting {
    pub file: String,
    pub section: String,
    pub key: String,
    pub value: String,
}

/// The error that refuses a node because of `key` in `file`. `effect` goes on from the key, as in "names a proxy".
pub fn refusal(root: &Path, file: &str, key: &str, effect: &str) -> Error {
    origin(root, file, 0).invalid(format!("`{key}` {effect}"))
}

fn origin(root: &Path, file: &str, line: u32) -> Origin {
    Origin::new(below(root, file).display().to_string(), line)
}

/// The text that `setup` has planned for `path`.
pub fn planned(setup: &Setup, path: &str) -> Option<String> {
    setup.files.iter().find(|file| file.path == path).map(|file| file.content.clone())
}

/// The paths of all that is in `folder`, sorted by name. A missing folder is empty.
pub fn entries(root: &Path, folder: &str) -> Result<Vec<String>> {
    let place = below(root, folder);
    let children = if place.is_dir() { fs::all_children(&place)? } else { Vec::new() };
    let names = children.iter().filter_map(|child| child.file_name()?.to_str());
    let mut paths = Vec::from_iter(names.map(|name| format!("{folder}/{name}")));
    paths.sort();
    Ok(paths)
}

/// Like [`entries`], but only the files.
pub fn list(root: &Path, folder: &str) -> Result<Vec<String>> {
    Ok(entries(root, folder)?.into_iter().filter(|path| below(root, path).is_file()).collect())
}

/// The settings of a TOML file. A missing file has none.
pub fn toml(root: &Path, path: &str) -> Result<Value> {
    let content = read(root, path)?.unwrap_or_default();
    toml_edit::de::from_str(&content).map_err(|cause: toml_edit::de::Error| {
        let line = cause.span().map_or(0, |span| text::line_at(&content, span.start));
        origin(root, path, line).invalid(cause.message()).hint("mend the file; nothing was written")
    })
}

/// The settings of a JSON file. A missing or empty file has none.
pub fn json(root: &Path, path: &str) -> Result<Value> {
    let Some(content) = read(root, path)?.filter(|content| !content.trim().is_empty()) else {
        return Ok(Value::Null);
    };
    serde_json::from_str(&content).map_err(|cause| {
        origin(root, path, cause.line() as u32)
            .invalid(cause.to_string())
            .hint("mend the file; nothing was written")
    })
}

/// The settings of an INI file as Python reads it: an indented line goes on with the value before it.
pub fn ini(root: &Path, path: &str) -> Result<Vec<IniSetting>> {
    let content = read(root, path)?.unwrap_or_default();
    let mut settings: Vec<IniSetting> = Vec::new();
    let mut section = "";
    // How far the last key of this section is indented.
    let mut key_indent: Option<usize> = None;
    for line in content.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(last) = settings.last_mut().filter(|_| key_indent.is_some_and(|key| indent > key)) {
            last.value = format!("{} {line}", last.value).trim().to_owned();
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = name;
            key_indent = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_lowercase();
            settings.push(IniSetting {
                file: path.into(),
                section: section.into(),
                key,
                value: value.trim().into(),
            });
            key_indent = Some(indent);
        }
    }
    Ok(settings)
}

/// The items of a list among JSON or TOML settings.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
