//! Reads the SBOM that an image's publisher has attached to it, in SPDX or CycloneDX JSON.
//!
//! The SBOM may be wrapped in a *statement* (in-toto), which names the digests that it is about. That may lie in
//! a signed *envelope* (DSSE), and that in a Sigstore bundle. What is in doubt does not count, and is left to syft.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::Value;

use super::package::Package;
use super::sbom::{Author, Sbom};
use crate::model::digest::Digest;

/// The largest document that is read.
pub const MAX_SIZE: u64 = 32 << 20;

/// The types of purl that stand for the image or its source, and not for a package in it.
const NOT_PACKAGES: [&str; 4] = ["oci", "docker", "github", "git"];

/// The image that an SBOM must be of.
pub struct ImageDigests {
    /// One platform's manifest.
    pub manifest: Digest,
    /// Its config and its index, by which a document may name it too.
    pub others: Vec<Digest>,
}

/// Whether a layer of this media type may be an SBOM.
pub fn may_be_sbom(media_type: &str) -> bool {
    ["spdx", "cyclonedx", "in-toto", "dsse", "sigstore.bundle"].iter().any(|word| media_type.contains(word))
}

/// The SBOM in `bytes`, if there is one that is of this very image and lists its packages.
pub fn read(bytes: &[u8], image: &ImageDigests) -> Option<Sbom> {
    let document = unwrap(parse(bytes)?, &image.manifest)?;
    let (described, mut sbom) = if document["spdxVersion"].is_string() {
        of_spdx(&document)
    } else if document["bomFormat"] == "CycloneDX" {
        of_cyclonedx(&document)
    } else {
        return None;
    };
    sbom.packages.retain(|package| !package.purl_type().is_some_and(|name| NOT_PACKAGES.contains(&name)));
    (!is_of_another_image(&described, image) && is_whole_list(&sbom.packages)).then_some(sbom)
}

fn parse(bytes: &[u8]) -> Option<Value> {
    serde_json::from_str(&crate::util::text::borrow(bytes, "an SBOM").ok()?).ok()
}

/// Takes a document out of its bundle, envelope and statement. `None` if the statement is about something else.
fn unwrap(mut value: Value, manifest: &Digest) -> Option<Value> {
    if let Some(envelope) = value.get_mut("dsseEnvelope") {
        value = envelope.take();
    }
    if let Some(payload) = value["payload"].as_str() {
        value = parse(&STANDARD.decode(payload).ok()?)?;
    }
    if value.get("predicate").is_none() {
        return Some(value);
    }
    // One list for several digests is not that of each.
    let is_ours = |subject: &Value| subject["digest"]["sha256"] == manifest.hex();
    let subjects = items(&value["subject"]);
    if subjects.is_empty() || !subjects.iter().all(is_ours) {
        return None;
    }
    match value["predicate"].take() {
        Value::String(text) => parse(text.as_bytes()),
        predicate => Some(predicate),
    }
}

/// What an SPDX document says of the image itself, as text, and its packages.
fn of_spdx(document: &Value) -> (String, Sbom) {
    let mut described = String::new();
    let mut sbom = Sbom::new(Author::Publisher, Vec::new());
    for entry in items(&document["packages"]) {
        let reference = items(&entry["externalRefs"]).iter().find(|one| one["referenceType"] == "purl");
        let licence = text(&entry["licenseDeclared"]).or_else(|| text(&entry["licenseConcluded"]));
        let package = Package {
            name: text(&entry["name"]).unwrap_or_default(),
            version: text(&entry["versionInfo"]).unwrap_or_default(),
            purl: reference.and_then(|reference| text(&reference["referenceLocator"])),
            licences: Vec::from_iter(licence),
            ..Package::default()
        };
        match entry["primaryPackagePurpose"].as_str() {
            Some("CONTAINER") => described += &entry.to_string(),
            Some("OPERATING-SYSTEM" | "OPERATING_SYSTEM") => sbom.distro = Some(distro(&package)),
            Some("FILE" | "SOURCE") if package.purl.is_none() => {}
            _ => sbom.packages.push(package),
        }
    }
    (described, sbom)
}

/// What a CycloneDX document says of the image itself, as text, and its packages.
fn of_cyclonedx(document: &Value) -> (String, Sbom) {
    let mut sbom = Sbom::new(Author::Publisher, Vec::new());
    let mut open = Vec::from_iter(items(&document["components"]));
    while let Some(entry) = open.pop() {
        open.extend(items(&entry["components"]));
        let licence = |one: &Value| {
            [&one["expression"], &one["license"]["id"], &one["license"]["name"]].into_iter().find_map(text)
        };
        let place = items(&entry["properties"]).iter().find(|one| one["name"] == "syft:location:0:path");
        // An npm package's scope is a part of its name, and may be written as its group.
        let scope = text(&entry["group"]).filter(|group| group.starts_with('@')).map(|group| group + "/");
        let package = Package {
            name: scope.unwrap_or_default() + &text(&entry["name"]).unwrap_or_default(),
            version: text(&entry["version"]).unwrap_or_default(),
            purl: text(&entry["purl"]),
            licences: items(&entry["licenses"]).iter().filter_map(licence).collect(),
            location: place.and_then(|place| text(&place["value"])),
            is_main_module: false,
        };
        match entry["type"].as_str() {
            Some("operating-system") => sbom.distro = Some(distro(&package)),
            Some("file" | "container" | "application") if package.purl.is_none() => {}
            _ => sbom.packages.push(package),
        }
    }
    (document["metadata"]["component"].to_string(), sbom)
}

/// Whether the document names digests for the image, and none is this one's. Publishers often attach one
/// platform's SBOM to all platforms.
fn is_of_another_image(described: &str, image: &ImageDigests) -> bool {
    #[allow(clippy::unwrap_used, reason = "the pattern is constant, and tested")]
    static DIGEST: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-f]{64}").unwrap());
    let mut own = image.others.iter().chain([&image.manifest]);
    DIGEST.is_match(described) && !own.any(|digest| described.contains(&digest.hex()))
}

/// Whether these can be the packages of an image. Go modules without Go's own library are a list of a source's
/// dependencies, which says nothing of the compiler or the base image.
fn is_whole_list(packages: &[Package]) -> bool {
    let is_named = |package: &Package| {
        !package.version.is_empty() && package.purl_type().is_some_and(|name| name != "generic")
    };
    let has_go = packages.iter().any(|package| package.purl_type() == Some("golang"));
    let has_go_library = packages.iter().any(|package| package.name == "stdlib");
    packages.iter().any(is_named) && (has_go_library || !has_go)
}

fn distro(system: &Package) -> String {
    format!("{}-{}", system.name, system.version).trim_end_matches('-').to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text, unless it stands for no value.
fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !["", "NOASSERTION", "NONE", "UNKNOWN"].contains(text)).map(str::to_owned)
}
