//! Reads and writes `repomd.xml`, which vouches for a repository's other metadata.

use std::collections::BTreeMap;
use std::mem::take;

use bytes::Bytes;

use super::xml::{self, Element, PROLOG};
use crate::model::digest::{Checksum, Digest};
use crate::util::error::{Error, Result};

pub const PATH: &str = "repodata/repomd.xml";
pub const SIGNATURE_PATH: &str = "repodata/repomd.xml.asc";
/// The fixed time of all metadata that we write, since yum ignores metadata whose time went back.
const TIMESTAMP: u32 = 946_684_800;

/// One metadata file that `repomd.xml` names.
#[derive(Clone, Debug, Default)]
pub struct MetadataFile {
    pub path: String,
    pub checksum: Option<Checksum>,
    /// What an old repository states instead of `checksum`. It can reveal damage, but is too weak to vouch
    /// for the file.
    pub sha1: Option<String>,
    pub size: Option<u64>,
}

/// Reads `repomd.xml`. Returns its files by their type, such as `primary`, `filelists` and `modules`.
pub fn parse(text: &str) -> Result<BTreeMap<String, MetadataFile>> {
    let mut all = BTreeMap::new();
    let mut data = MetadataFile::default();
    xml::walk(text, "repomd", |element| match element.name() {
        "location" => data.path = location(element),
        "checksum" => {
            data.checksum = checksum(element);
            data.sha1 = sha1(element);
        }
        "size" => data.size = element.text().parse().ok(),
        "data" => drop(all.insert(element.get("type"), take(&mut data))),
        _ => {}
    })?;
    Ok(all)
}

/// The checksum in an element, if its `type` is SHA-256 or SHA-512.
pub fn checksum(element: &Element<'_, '_>) -> Option<Checksum> {
    match element.get("type").as_str() {
        "sha256" => Digest::from_hex(&element.text()).map(Checksum::Sha256).ok(),
        "sha512" => Checksum::sha512_from_hex(&element.text()).ok(),
        _ => None,
    }
}

/// The hex digits in an element, if its `type` is SHA-1.
pub fn sha1(element: &Element<'_, '_>) -> Option<String> {
    matches!(element.get("type").as_str(), "sha" | "sha1").then(|| element.text().to_ascii_lowercase())
}

/// The error for a repository that has only SHA-1 checksums, and no keys to check its packages with.
pub fn sha1_needs_keys() -> Error {
    Error::failed("its checksums are SHA-1, which counts only beside each package's own signature")
        .hint("list the `keys:` that sign its packages, and take out `trusted:`")
}

/// A path below the repository, or with `xml:base` a whole URL.
pub fn location(element: &Element<'_, '_>) -> String {
    match (element.get("xml:base"), element.get("href")) {
        (base, href) if base.starts_with("http") && !href.contains("://") => {
            format!("{}/{}", base.trim_end_matches('/'), href.trim_start_matches('/'))
        }
        (_, href) => href,
    }
}

/// Writes a repository's metadata. `parts` has each file's type, name and text. Returns the path and bytes
/// of each file, gzipped, and of `repomd.xml`.
pub fn render(parts: &[(&str, &str, String)]) -> Result<Vec<(String, Bytes)>> {
    let mut files = Vec::new();
    let mut text = format!("{PROLOG}<repomd xmlns=\"http://linux.duke.edu/metadata/repo\">\n");
    text += &format!("  <revision>{TIMESTAMP}</revision>\n");
    for (kind, name, open) in parts {
        let packed =
            crate::util::compress::gzip(open.as_bytes()).map_err(|cause| Error::failed(cause.to_string()))?;
        let sum = Digest::of(&packed).hex();
        let open_sum = Digest::of(open.as_bytes()).hex();
        let path = format!("repodata/{sum}-{name}.gz");
        let size = packed.len();
        let open_size = open.len();
        text += &format!(
            r#"  <data type="{kind}">
    <checksum type="sha256">{sum}</checksum>
    <open-checksum type="sha256">{open_sum}</open-checksum>
    <location href="{path}"/>
    <timestamp>{TIMESTAMP}</timestamp>
    <size>{size}</size>
    <open-size>{open_size}</open-size>
  </data>
"#
        );
        files.push((path, packed.into()));
    }
    files.push((PATH.into(), (text + "</repomd>\n").into()));
    Ok(files)
}
