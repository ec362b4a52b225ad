//! What the lists ask for: one want for each artifact and architecture, with variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::list::{DistroType, Tags};
use super::mirrors::Mirrors;
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::util::error::Origin;

/// What the flags choose from the lists. An empty field chooses all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub arches: Vec<Arch>,
    pub components: Vec<String>,
    pub distros: Vec<String>,
}

/// Each list in it is sorted by name and architecture, with equal wants merged.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub arches: Vec<Arch>,
    pub images: Vec<Want<Image>>,
    pub files: Vec<Want<File>>,
    pub charts: Vec<Want<Chart>>,
    pub packages: Vec<Want<Package>>,
    /// Manifests whose images are needed too.
    pub manifests: Vec<Want<Location>>,
    /// The distros that `packages` names, with their repositories for each architecture.
    pub distros: BTreeMap<(String, Arch), Distro>,
    pub mirrors: Mirrors,
    pub waivers: Vec<Waiver>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.images.len() + self.files.len() + self.charts.len() + self.packages.len() + self.manifests.len()
            == 0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Want<T> {
    pub item: T,
    pub arch: Arch,
    /// The components that list it, and those that depend on them.
    pub components: BTreeSet<String>,
    /// Where it is first listed.
    pub origin: Origin,
    /// The architectures that its `arch:` and its component's leave, if either has one.
    pub only: Option<BTreeSet<Arch>>,
}

impl<T> std::ops::Deref for Want<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// A digest in it is in `digest` too. With `tags`, its own tag means nothing.
    pub reference: Reference,
    /// The reference as the list spells it, which crane puts in its tar.
    pub typed: String,
    pub tags: Option<Tags>,
    pub alternates: Vec<Reference>,
    /// Each architecture has an alternate or a pin of its own.
    pub per_arch: bool,
    pub digest: Option<Digest>,
    pub sha1: Option<[u8; 20]>,
    pub legacy_sha1: Option<[u8; 20]>,
    pub allow_mismatch: bool,
    pub keep_digest: bool,
    pub referrers: bool,
    pub verify_key: Option<Location>,
}

impl Image {
    /// An image with nothing said of it but its reference.
    pub fn new(reference: Reference) -> Self {
        Self {
            typed: reference.to_string(),
            tags: None,
            alternates: Vec::new(),
            per_arch: false,
            digest: reference.digest,
            sha1: None,
            legacy_sha1: None,
            allow_mismatch: false,
            keep_digest: reference.digest.is_some(),
            referrers: false,
            verify_key: None,
            reference,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub url: HttpUrl,
    /// Each with its own checksum, where its bytes differ from the original's.
    pub alternates: Vec<(HttpUrl, Option<Digest>)>,
    pub checksum: Option<Checksum>,
    pub checksum_url: Option<HttpUrl>,
    /// The archive's member that the checksum is of.
    pub checksum_of: Option<String>,
    pub allow_mismatch: bool,
    pub epirepo: Option<String>,
}

impl Want<Location> {
    /// A manifest at a URL is wanted as a file too, since it is needed behind the gap.
    pub fn as_file(&self, checksum: Option<Checksum>) -> Option<Want<File>> {
        let Want { item: Location::Url(url), arch, components, origin, only } = self.clone() else {
            return None;
        };
        let (alternates, checksum_url, checksum_of, allow_mismatch, epirepo) = Default::default();
        let item = File { url, alternates, checksum, checksum_url, checksum_of, allow_mismatch, epirepo };
        Some(Want { item, arch, components, origin, only })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    pub name: String,
    /// A version or a range; `None` is the highest release.
    pub version: Option<String>,
    /// The listed source, then its alternates.
    pub sources: Vec<ChartSource>,
    pub sha256: Option<Digest>,
}

impl Chart {
    /// The name of its URL, if it is listed by one.
    pub fn archive(&self) -> Option<String> {
        match self.sources.first()? {
            ChartSource::Archive(url) => Some(url.name()),
            _ => None,
        }
    }

    /// `name:version` as listed, which is its key in the lock.
    pub fn label(&self) -> String {
        match &self.version {
            Some(version) => format!("{}:{version}", self.name),
            None => self.name.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChartSource {
    Repo(HttpUrl),
    /// Its tag means nothing.
    Registry(Reference),
    Archive(HttpUrl),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub distro: String,
    pub spec: PackageSpec,
    pub no_deps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PackageSpec {
    /// A name and version pattern as typed: `containerd.io=1.7.*`, `containerd.io-1.7.*`.
    Named(String),
    Url(HttpUrl, Option<Digest>),
}

impl std::fmt::Display for PackageSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(pattern) => pattern.fmt(f),
            Self::Url(url, _) => url.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Distro {
    pub kind: DistroType,
    pub recommends: bool,
    pub repos: Vec<Repo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    /// The listed URL, then its alternates.
    pub urls: Vec<HttpUrl>,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    pub keys: Vec<Location>,
    pub trusted: bool,
    pub module_hotfixes: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiver {
    pub pattern: String,
    pub reason: String,
    pub only: Option<BTreeSet<Arch>>,
    pub origin: Origin,
}

/// A URL, or a path that has been joined to its list's folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Url(HttpUrl),
    Path(PathBuf),
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}
