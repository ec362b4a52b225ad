//! What a wheel or an sdist is, as a [`Package`]: the project that its record names, with the licences that it states.
//!
//! Libraries that a wheel has copied into itself are not looked for.

use std::io::BufReader;

use super::answer::{PROJECT, VERSION};
use super::metadata::{self, fields};
use crate::contents::{Author, Package, Sbom};
use crate::routes::description::purl_part;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};

/// A longer `License` field is the licence's text, and not its name.
const MAX_LICENCE_LENGTH: usize = 100;

/// The one package that a record is.
pub fn packages(store: &Store, record: &Artifact) -> Result<Sbom> {
    let name = record.meta.text(&PROJECT).ok_or_else(|| Error::failed("its record names no project"))?;
    let version = record.meta.text(&VERSION).unwrap_or_default();
    let at_version = if version.is_empty() { String::new() } else { format!("@{}", purl_part(version)) };
    // The name and version hold whether or not the file can be read.
    let content = store.open_blob(&record.digest()).ok();
    let text = content.and_then(|content| metadata::fields_text(&record.name, BufReader::new(content)));
    let package = Package {
        name: name.to_owned(),
        version: version.to_owned(),
        purl: Some(format!("pkg:pypi/{}{at_version}", purl_part(name))),
        licences: licences(&text.unwrap_or_default()),
        ..Package::default()
    };
    Ok(Sbom::new(Author::Itself, vec![package]))
}

/// The licences in a `METADATA` or a `PKG-INFO`, from the most exact field that has any.
fn licences(text: &str) -> Vec<String> {
    let named = fields(text, "license");
    let classifiers = fields(text, "classifier");
    let classified =
        classifiers.iter().filter_map(|line| line.strip_prefix("License :: ")?.rsplit(" :: ").next());
    let classified = Vec::from_iter(classified.map(str::to_owned));
    for mut licences in [fields(text, "license-expression"), named, classified] {
        licences.retain(|name| (1..=MAX_LICENCE_LENGTH).contains(&name.len()) && name != "UNKNOWN");
        if !licences.is_empty() {
            return licences;
        }
    }
    Vec::new()
}
