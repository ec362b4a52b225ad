//! The files and folders that lists lie in.

use std::path::Path;

use crate::model::platform::Arch;
use crate::plan::list::MAX_SIZE;
use crate::util::error::Result;
use crate::util::yaml::{self, Duplicates, Node};

/// Each YAML document of a file.
pub fn documents(path: &Path) -> Result<Vec<Node>> {
    let text = crate::util::text::read(path, MAX_SIZE)?;
    yaml::documents(&text, &path.display().to_string(), Duplicates::Refuse).collect()
}

/// A file's first YAML document, which is null if it has none.
pub fn first_document(path: &Path) -> Result<Node> {
    let text = crate::util::text::read(path, MAX_SIZE)?;
    let first = yaml::documents(&text, &path.display().to_string(), Duplicates::Refuse).next();
    first.unwrap_or(Ok(Node::NULL))
}

/// A list's name without its folder and extension, which names the component of a list that has none.
pub fn stem(file: &str) -> String {
    let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
    let known = |extension: &str| {
        ["yml", "yaml", "json", "txt", "list"].iter().any(|e| extension.eq_ignore_ascii_case(e))
    };
    match name.rsplit_once('.') {
        Some((stem, extension)) if !stem.is_empty() && known(extension) => stem.to_owned(),
        _ => name.into_owned(),
    }
}

/// The architecture that a folder is named for.
pub fn folder_arch(name: &std::ffi::OsStr) -> Option<Arch> {
    name.to_str()?.parse().ok()
}
