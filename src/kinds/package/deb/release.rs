//! Reads and writes `Release` files, which vouch for a suite's indexes.

use std::collections::BTreeMap;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use super::control::{field, stanza};
use crate::model::digest::{Checksum, Digest};
use crate::util::error::{Error, Result};

/// The fixed date of every `Release` that we write. apt ignores an index whose date went back, and refuses
/// one from its own future.
const DATE: &str = "Sat, 01 Jan 2000 00:00:00 UTC";

/// What an upstream `Release` or `InRelease` file says of its suite.
#[derive(Debug, Default)]
pub struct Release {
    /// Its `Suite` and `Codename`.
    pub names: Vec<String>,
    pub architectures: Vec<String>,
    pub components: Vec<String>,
    /// Each index can also be fetched by its checksum; see [`by_hash`].
    pub by_hash: bool,
    /// Its packages are taken only when nothing else will do, as with backports.
    pub not_automatic: bool,
    /// Packages of `Architecture: all` are in an index of their own, `binary-all`.
    pub separate_all: bool,
    /// Empty if it never expires.
    valid_until: String,
    /// Each index's checksum and size, by its path.
    pub files: BTreeMap<String, (Checksum, u64)>,
}

impl Release {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.replace('\r', "");
        let stanza = stanza(&text).map_err(|error| error.context("it is not a Release file"))?;
        let get = |name| field(&stanza, name);
        let words = |name| get(name).split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let mut files = BTreeMap::new();
        // SHA-256 is read last, so that it wins where an index has both checksums.
        for line in ["SHA512", "SHA256"].iter().flat_map(|name| stanza.get(name).unwrap_or_default()) {
            if let [checksum, size, path] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let (Ok(checksum), Ok(size)) = (checksum.parse(), size.parse())
            {
                files.insert(path.trim_start_matches("./").to_owned(), (checksum, size));
            }
        }
        let architectures = words("Architectures");
        Ok(Self {
            names: [words("Suite"), words("Codename")].concat(),
            components: words("Components"),
            by_hash: get("Acquire-By-Hash") == "yes",
            not_automatic: get("NotAutomatic") == "yes",
            separate_all: architectures.iter().any(|arch| arch == "all")
                && get("No-Support-for-Architecture-all") != "Packages",
            valid_until: get("Valid-Until"),
            architectures,
            files,
        })
    }

    /// Fails once its `Valid-Until` has passed.
    pub fn check_date(&self) -> Result<()> {
        if self.valid_until.is_empty() {
            return Ok(());
        }
        // apt also reads `UTC` and an hour of one digit, which RFC 2822 does not allow.
        let words = self.valid_until.split_whitespace().map(|word| match word {
            "UTC" => "GMT".into(),
            time if time.find(':') == Some(1) => format!("0{time}"),
            other => other.to_owned(),
        });
        let end = OffsetDateTime::parse(&words.collect::<Vec<_>>().join(" "), &Rfc2822).map_err(|_| {
            Error::failed("its `Valid-Until` is not a date").hint("with `trusted: true`, it is not read")
        })?;
        if end < OffsetDateTime::now_utc() {
            return Err(Error::failed(format!("it expired on {}", end.date())).hint(
            "the mirror is stale, or this machine's clock is wrong; an archived suite needs `trusted: true`",
        ));
        }
        Ok(())
    }
}

/// The path at which the index at `path` can be fetched by its checksum.
pub fn by_hash(path: &str, checksum: &Checksum) -> String {
    let folder = path.trim_end_matches(|character| character != '/');
    let checksum = checksum.to_string();
    let (algorithm, digits) = checksum.split_once(':').unwrap_or_default();
    format!("{folder}by-hash/{}/{digits}", algorithm.to_uppercase())
}

/// Writes a `Release` that never expires, for `files`, which are each index's path and bytes. `fields` are
/// further lines, each with its newline.
pub fn render<'a>(fields: &str, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> String {
    let mut text = format!("Origin: stowage\nLabel: stowage\nDate: {DATE}\n{fields}SHA256:\n");
    for (path, bytes) in files {
        text += &format!(" {} {} {path}\n", Digest::of(bytes).hex(), bytes.len());
    }
    text
}
