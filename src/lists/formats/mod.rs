//! One reader for each format of list. The format is told by the content.

pub mod native;
pub mod plain;
#[cfg(test)]
pub mod tests;

use std::path::Path;

use super::{Lists, Source};
use crate::compat::chart_sources::ChartSources;
use crate::compat::epiphany::lists;
use crate::compat::reader::Reader;
use crate::compat::{hauler, skopeo, zarf};
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};
use crate::util::yaml::{self, Duplicates, Node, Value};

pub use plain::{fits as is_plain, is_url};

/// What a YAML document is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Native,
    /// A bare list of images and URLs.
    Sequence,
    Epiphany,
    Hauler,
    Zarf,
    Skopeo,
    EpiphanyCluster,
    Kubernetes,
}

impl Format {
    pub fn of(document: &Node) -> Self {
        let (version, kind) = (document.text_at("apiVersion"), document.text_at("kind").map(str::trim));
        match kind {
            Some(kind) if kind.to_ascii_lowercase().starts_with("zarf") => Self::Zarf,
            Some(_) if version.is_some_and(|version| version.contains(".hauler.cattle.io/")) => Self::Hauler,
            Some(_) if version.is_some() => Self::Kubernetes,
            Some(kind) if kind == "epiphany-cluster" || kind.starts_with("configuration/") => {
                Self::EpiphanyCluster
            }
            _ if matches!(document.value, Value::List(_)) => Self::Sequence,
            _ if lists::fits(document) => Self::Epiphany,
            _ if skopeo::fits(document) => Self::Skopeo,
            _ => Self::Native,
        }
    }
}

/// Reads a folder that has another tool's layout. `false`: it has none.
pub fn read_folder(folder: &Path, into: &mut Lists) -> Result<bool> {
    Ok(lists::read_folder(folder, into)? || zarf::read_folder(folder, into)?)
}

/// Reads one file's text. `arch` is that of the folder that it is in.
pub fn read(text: &str, file: &str, arch: Option<Arch>, into: &mut Lists) -> Result<()> {
    if text.trim().is_empty() {
        into.warnings.push((Origin::new(file, 0), "this list is empty".into()));
    }
    if plain::fits(text) {
        return plain::read(plain::lines(text), file, arch, into);
    }
    let mut charts = ChartSources::default();
    for document in yaml::documents(text, file, Duplicates::Refuse) {
        let document = document?;
        let origin = Origin::new(file, document.line);
        let reader = &mut Reader::new(file, &mut into.warnings);
        let mut list = match Format::of(&document) {
            Format::Native => {
                into.sources.push(native::read(&document, file, arch)?);
                continue;
            }
            Format::Sequence => {
                let items: Vec<yaml::At<String>> = yaml::from_node(&document, file)?;
                plain::read(items.iter().map(|item| (item.line, item.as_str())), file, arch, into)?;
                continue;
            }
            Format::Epiphany => lists::read(&document, reader)?,
            Format::Hauler => hauler::read(&document, reader)?,
            Format::Zarf => zarf::read(&document, reader)?,
            Format::Skopeo => skopeo::read(&document, reader)?,
            Format::EpiphanyCluster => {
                return Err(origin
                    .invalid("this is an Epiphany cluster manifest, not a list")
                    .hint("pass it with --epiphany-manifest, and Epiphany's requirements folder with -r"));
            }
            Format::Kubernetes => {
                return Err(origin.invalid("this is a Kubernetes manifest, not a list").hint(
                    "pass it with --manifests, or make a list of its images with `stowage scan PATH > images.txt`",
                ));
            }
        };
        charts.unify(&mut list, reader);
        into.sources.push(Source { file: file.into(), arch, list });
    }
    Ok(())
}

/// Each YAML document of a file.
pub fn documents(path: &Path) -> Result<Vec<Node>> {
    let text = crate::util::text::read(path, super::MAX_SIZE)?;
    yaml::documents(&text, &path.display().to_string(), Duplicates::Refuse).collect()
}

/// A file's first YAML document, which is null if it has none.
pub fn first_document(path: &Path) -> Result<Node> {
    let text = crate::util::text::read(path, super::MAX_SIZE)?;
    let first = yaml::documents(&text, &path.display().to_string(), Duplicates::Refuse).next();
    first.unwrap_or(Ok(Node { line: 0, value: Value::Null }))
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
