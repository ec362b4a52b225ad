//! How records and pins are shown: on the page, in a bill of materials, and by `diff`.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::model::reference::is_registry;
use crate::store::Kind;

/// The names of a kind of artifact, for messages, JSON and lists.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    /// In findings and JSON.
    pub noun: &'static str,
    /// In lists and locks.
    pub section: &'static str,
    /// In a sentence that counts them.
    pub thing: &'static str,
}

/// What the page and a bill of materials show of one record.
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

/// A shell command that the page offers for fetching an artifact.
pub struct Command {
    pub text: String,
    /// The program that `node-config --for` must have set up first, if any.
    pub after: Option<&'static str>,
    /// What the client calls the artifact, where that is not its record's name. A search finds it by this.
    pub gets: Option<String>,
}

impl Command {
    pub fn after(program: impl Into<Option<&'static str>>, text: String) -> Self {
        Self { text, after: program.into(), gets: None }
    }

    #[must_use]
    pub fn getting(self, name: String) -> Self {
        Self { gets: Some(name), ..self }
    }
}

/// One pin of a lock, in a form that is the same for every kind.
pub struct Pinned {
    pub kind: Kind,
    pub name: String,
    pub checksum: Option<Checksum>,
    /// The digest for each architecture, where architectures may have different content.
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

    /// The host as it must be written in an image's name. A host such as `repo` gets its port, since clients
    /// would take `repo/app` for an image on docker.io.
    pub fn registry(&self) -> String {
        let port = if self.scheme == "https" { 443 } else { 80 };
        if is_registry(self.host) { self.host.into() } else { format!("{}:{port}", self.host) }
    }

    /// Returns `program` if clients must be set up with the server's CA or a password first.
    pub fn if_guarded(&self, program: &'static str) -> Option<&'static str> {
        (self.scheme == "https" || self.signs_in).then_some(program)
    }

    /// Returns `flag` if the server speaks plain HTTP, and else nothing.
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

/// Escapes `text` for use in a package URL.
pub fn purl_part(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Quotes `text` so that a shell reads it as one word.
pub fn word(text: &str) -> String {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%+-./:=@_".contains(&byte));
    if plain && !text.is_empty() { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
