//! The files and folders that lists lie in.

use std::collections::BTreeSet;
use std::path::Path;

use crate::model::platform::Arch;
use crate::model::url::is_url;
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

/// Every scalar below `node`, for a format in which any of them may name a file.
pub fn scalars(node: &Node) -> Vec<&str> {
    let mut texts = Vec::new();
    let mut open = vec![node];
    while let Some(node) = open.pop() {
        texts.extend(node.text());
        open.extend(node.items());
        open.extend(node.entries().iter().map(|(_, value)| value));
    }
    texts
}

/// The one architecture that a URL's path or a file's path names, as in `…/amd64/kubeadm`.
pub fn named_arch(place: &str) -> Option<Arch> {
    // A URL's path follows the third slash.
    let path = if is_url(place) { place.split('?').next()?.splitn(4, '/').nth(3)? } else { place };
    // `x86_64` is replaced since its `_` would split it into two words.
    let path = path.to_ascii_lowercase().replace("x86_64", "amd64");
    let words = path.split(|c: char| !c.is_ascii_alphanumeric());
    // A bare `arm` is as often a vendor or a product.
    let mut named: BTreeSet<Arch> =
        words.filter(|word| *word != "arm").filter_map(|word| word.parse().ok()).collect();
    // A place that names two architectures, or has a variable, is not limited to one.
    named.pop_first().filter(|_| named.is_empty() && !place.contains("${"))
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
