//! How records and pins are shown: on the page, in a bill of materials, and by `diff`.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::model::reference::is_registry;
use crate::store::Kind;

/// What a kind is called.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    /// In findings and JSON.
    pub noun: &'static str,
    /// In lists and locks.
    pub section: &'static str,
    /// In a sentence that counts them.
    pub thing: &'static str,
}

pub struct Description {
    /// Its type in CycloneDX.
    pub class: &'static str,
    pub purl: Option<String>,
    /// Shell commands that fetch it from the server.
    pub commands: Vec<String>,
    /// The checksum that it was checked against, where that is not its digest.
    pub checked: Option<Checksum>,
}

/// What a lock says of one name.
pub struct Pinned {
    pub kind: Kind,
    pub name: String,
    pub checksum: Option<Checksum>,
    /// Where architectures may differ.
    pub by_arch: BTreeMap<Arch, Digest>,
    pub arches: BTreeSet<Arch>,
}

impl Pinned {
    pub fn new(kind: Kind, name: String, checksum: Checksum) -> Self {
        Self { kind, name, checksum: Some(checksum), by_arch: BTreeMap::new(), arches: BTreeSet::new() }
    }
}

/// The server as the visitor reaches it, for the commands that the page offers.
#[derive(Default)]
pub struct Address<'a> {
    pub scheme: &'static str,
    pub host: &'a str,
}

impl Address<'_> {
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.host)
    }

    /// As it stands in an image's name, where a bare `repo` would be a user of docker.io.
    pub fn registry(&self) -> String {
        let port = if self.scheme == "https" { 443 } else { 80 };
        if is_registry(self.host) { self.host.into() } else { format!("{}:{port}", self.host) }
    }

    /// `flag`, if the server speaks plain HTTP.
    pub fn if_plain(&self, flag: &'static str) -> &'static str {
        if self.scheme == "http" { flag } else { "" }
    }
}

/// `text` as a part of a package URL.
pub fn purl_part(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `text` as one word of a shell command.
pub fn word(text: &str) -> String {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%+-./:=@_".contains(&byte));
    if plain && !text.is_empty() { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
