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
    pub commands: Vec<Command>,
    /// The checksum that it was checked against, where that is not its digest.
    pub checked: Option<Checksum>,
}

/// Where `node-config` writes what curl, git and Helm must be told of a server.
pub const CURL_CONFIG: &str = "/etc/stowage/curlrc";
pub const GIT_CONFIG: &str = "/etc/stowage/gitconfig";
pub const HELM_CA: &str = "/etc/helm/stowage-ca.crt";

pub struct Command {
    pub text: String,
    /// The program that `node-config --for` must have set up first, if any.
    pub after: Option<&'static str>,
}

impl Command {
    pub fn after(program: impl Into<Option<&'static str>>, text: String) -> Self {
        Self { text, after: program.into() }
    }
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
    /// Its certificate is from a CA of its own.
    pub own_ca: bool,
    /// Reading takes a password.
    pub signs_in: bool,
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

    /// `program`, if it must be told of the server's CA or password.
    pub fn if_guarded(&self, program: &'static str) -> Option<&'static str> {
        (self.scheme == "https" || self.signs_in).then_some(program)
    }

    /// `flag`, if the server speaks plain HTTP.
    pub fn if_plain(&self, flag: &'static str) -> &'static str {
        if self.scheme == "http" { flag } else { "" }
    }
}

/// Where the server at `server` has the file of this name.
pub fn file_url(server: &str, name: &str) -> Option<String> {
    let (path, query) = crate::store::names::file_path(name)?;
    let query = query.map(|hash| format!("?{hash}")).unwrap_or_default();
    Some(format!("{server}/files/{}{query}", utf8_percent_encode(&path, crate::routes::PATH)))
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
