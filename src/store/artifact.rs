//! What the store records of each thing that it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Key, Meta};
use crate::model::digest::{Digest, Mismatch};
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;

/// The type of a record. One kind of artifact may keep several: an image has its referrers.
///
/// The store lies below the kinds, so what it must know of a record is a method of this type. Each
/// rests on a `match` with no wildcard, so the compiler asks about a new variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Named by its fully qualified reference.
    Image,
    /// Named by its URL.
    File,
    /// Named `localhost/charts/<name>:<version>`, or else by its repository's path.
    Chart,
    /// Named `<distro>/<file name>`.
    Deb,
    /// Named `<distro>/<file name>`.
    Rpm,
    /// What a distro's packages need beside them, such as a key: `<distro>/<file name>`.
    Metadata,
    /// A signature, attestation or SBOM, named by its digest or tag in its subject's repository.
    Referrer,
    /// One ref of a repository, named `<URL>@<ref>`.
    Git,
    /// A Python package's wheel or sdist, named by its file's name.
    Wheel,
}

/// The form of a record's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Namespace {
    /// A fully qualified reference.
    Registry,
    Url,
    /// `<distro>/<path>`
    Distro,
    /// A file's name, with no folder.
    Flat,
}

/// What a record consists of, and why it is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// One manifest for each platform, of which any may be held.
    Platforms,
    /// One blob.
    Payload,
    /// One blob, which goes wherever others of its distro go.
    Companion,
    /// A manifest that goes wherever its subject goes.
    Referrer,
}

/// Marks an image whose tag must answer with upstream's digest.
pub const KEEPS_DIGEST: Key<bool> = Key::new("keep_digest");
/// For a manifest whose config names the wrong architecture: the one that its programs are built for.
pub const CODE_IS_FOR: Key<Arch> = Key::new("code");
/// Marks a file whose URL has a query, and which also answers without it, since no other file has its path.
pub const ANSWERS_BARE: Key<bool> = Key::new("bare");

/// A client has pushed this very content while the store held it already, as mirrored or imported.
/// So it stays as any push does.
pub const ALSO_PUSHED: Key<()> = Key::new("also_pushed");
/// It was pushed by digest only so that an index could be, and goes when that index does.
pub const PART_OF_INDEX: Key<()> = Key::new("part_of_index");
/// A client has deleted the tag of this push. It answers by digest until `gc`.
pub const TAG_DELETED: Key<()> = Key::new("tag_deleted");

/// Upstream gave this content only to a client that had a login or a token. A server that listens beyond
/// loopback gives it to a client with no password only under `--anonymous-read`.
pub const NEEDS_LOGIN: Key<()> = Key::new("needs_login");
/// Upstream gave some blobs of the record's keeper only to a login. The record has [`NEEDS_LOGIN`] then,
/// whatever its own source does.
pub const KEPT_NEEDS_LOGIN: Key<()> = Key::new("kept_needs_login");
/// Why a record has [`NEEDS_LOGIN`] or not. It is absent if there was no login or token for the record's source.
pub const WITHOUT_LOGIN: Key<WithoutLogin> = Key::new("without_login");

/// What upstream did when it was asked for a record's content with no login or token. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WithoutLogin {
    Given,
    /// It could not be asked. The next download asks again.
    Unknown,
    Refused,
}

impl fmt::Display for WithoutLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Given => "given",
            Self::Unknown => "unknown",
            Self::Refused => "refused",
        })
    }
}

impl std::str::FromStr for WithoutLogin {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "given" => Self::Given,
            "refused" => Self::Refused,
            _ => Self::Unknown,
        })
    }
}

/// The listed sources that have given its bytes. A record of the first release has none.
pub const SOURCES: Key<Vec<String>> = Key::new("sources");

/// A record's path under `/epirepo`, whose layout has no hosts. A value for one architecture overrides
/// the general one, and is empty if the record has no path on that architecture.
pub const LAYOUT_PATH: Key<String> = Key::new("epirepo");

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Image,
        Self::File,
        Self::Chart,
        Self::Deb,
        Self::Rpm,
        Self::Metadata,
        Self::Referrer,
        Self::Git,
        Self::Wheel,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::File => "file",
            Self::Chart => "chart",
            Self::Deb => "deb",
            Self::Rpm => "rpm",
            Self::Metadata => "metadata",
            Self::Referrer => "referrer",
            Self::Git => "git",
            Self::Wheel => "wheel",
        }
    }

    pub(super) fn namespace(self) -> Namespace {
        match self {
            Self::Image | Self::Chart | Self::Referrer => Namespace::Registry,
            Self::File | Self::Git => Namespace::Url,
            Self::Wheel => Namespace::Flat,
            Self::Deb | Self::Rpm | Self::Metadata => Namespace::Distro,
        }
    }

    pub(super) fn role(self) -> Role {
        match self {
            Self::Image => Role::Platforms,
            Self::File | Self::Chart | Self::Deb | Self::Rpm | Self::Git | Self::Wheel => Role::Payload,
            Self::Metadata => Role::Companion,
            Self::Referrer => Role::Referrer,
        }
    }

    /// Whether such a record is one blob, its payload, wrapped in a manifest.
    pub fn has_payload(self) -> bool {
        match self.role() {
            Role::Payload | Role::Companion => true,
            Role::Platforms | Role::Referrer => false,
        }
    }

    /// Whether such a record is about another manifest, and is kept and copied together with that one.
    pub fn follows_subject(self) -> bool {
        match self.role() {
            Role::Referrer => true,
            Role::Platforms | Role::Payload | Role::Companion => false,
        }
    }

    /// What the names of all versions of one thing have in common: a repository, or a name without its numbers.
    pub fn family(self, name: &str) -> String {
        #[allow(clippy::unwrap_used, reason = "the pattern is constant, and tested")]
        static VERSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\d[[:alnum:]]*([.+~:%-][[:alnum:]]+|_\d+)*").unwrap());
        let reference = self.in_registry().then(|| name.parse::<Reference>().ok()).flatten();
        reference.map_or_else(|| VERSION.replace_all(name, "").into(), |reference| reference.repo())
    }

    /// The first version of the store's format that has it.
    pub fn format(self) -> u32 {
        match self {
            Self::Image
            | Self::File
            | Self::Chart
            | Self::Deb
            | Self::Rpm
            | Self::Metadata
            | Self::Referrer => 1,
            Self::Git | Self::Wheel => 2,
        }
    }

    /// The first segments of the server's paths for such a record, unless it is served under `/v2/`.
    pub fn served_below(self) -> &'static [&'static str] {
        match self {
            Self::Image | Self::Chart | Self::Referrer => &[],
            Self::File => &["files"],
            Self::Git => &["git"],
            Self::Deb => &["deb"],
            Self::Rpm => &["rpm"],
            Self::Metadata => &["deb", "rpm"],
            Self::Wheel => &["pypi"],
        }
    }

    /// The URL of the repository in a Git ref's name, without `.git`. `None` for any other record.
    pub fn git_repository(self, name: &str) -> Option<&str> {
        let (url, _) = name.split_once("@refs/").or(name.rsplit_once('@')).filter(|_| self == Self::Git)?;
        Some(url.strip_suffix(".git").unwrap_or(url))
    }

    /// Whether its name is a reference, served under `/v2/`.
    pub fn in_registry(self) -> bool {
        self.namespace() == Namespace::Registry
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One platform of an image, held whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    /// With its platform; without one, it suits every architecture.
    pub manifest: Descriptor,
    /// The index that it came from, or itself if there was none.
    pub origin: Digest,
    /// It is one of several per-architecture images, so even alone it is served in an index.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_arch: bool,
}

/// One record of a store's index: a name, the manifest that it stands for, and why it is held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub kind: Kind,
    pub name: String,
    /// Its manifest or index. Everything below it is in the store.
    #[serde(skip, default = "unset")]
    pub root: Descriptor,
    /// A manifest whose layers are upstream's index and other blobs that are kept for their
    /// digests, without what they refer to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeper: Option<Descriptor>,
    /// Upstream's index, where the tag answers with it although `root` is trimmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Descriptor>,
    /// An image's platforms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
    /// The bytes of a file, chart or package: `root`'s one layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Descriptor>,
    /// The manifest of each SBOM that `download --sbom` has made, by the digest that it has looked into. No
    /// client sees them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sboms: BTreeMap<Digest, Descriptor>,
    /// The architectures that it is held for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub arches: BTreeSet<Arch>,
    /// Other names of the same form that it answers under.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
    /// The components that ask for it, and those that depend on them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub components: BTreeSet<String>,
    /// Where it was fetched from, without any secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What `allow_mismatch` accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Mismatch>,
    /// The manifest that a referrer is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Digest>,
    /// Its name has moved on to other content; it still answers by digest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// It was pushed to `serve`, and no list speaks for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushed: bool,
    /// Small facts that only its kind reads.
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
}

fn unset() -> Descriptor {
    Descriptor::new("", Digest::ZERO, 0)
}

impl Artifact {
    pub fn new(kind: Kind, name: impl Into<String>, root: Descriptor) -> Self {
        Self {
            kind,
            name: name.into(),
            root: root.bare(),
            keeper: None,
            answer: None,
            slots: Vec::new(),
            payload: None,
            sboms: BTreeMap::new(),
            arches: BTreeSet::new(),
            aliases: BTreeSet::new(),
            components: BTreeSet::new(),
            source: None,
            accepted: Vec::new(),
            subject: None,
            superseded: false,
            pushed: false,
            meta: Meta::default(),
        }
    }

    /// Notes upstream's answer, and marks the record unless upstream gives its content to all.
    pub fn note_without_login(&mut self, answer: WithoutLogin) {
        self.meta.set(&WITHOUT_LOGIN, answer);
        match answer {
            WithoutLogin::Given if !self.meta.has(&KEPT_NEEDS_LOGIN) => self.meta.remove(&NEEDS_LOGIN),
            _ => self.meta.mark(&NEEDS_LOGIN),
        }
    }

    /// Whether a client was told that its push of this content had succeeded.
    pub fn was_pushed(&self) -> bool {
        self.pushed || self.meta.has(&ALSO_PUSHED)
    }

    /// Equal for two records only if they say the same.
    pub fn identity(&self) -> Digest {
        Digest::of(&serde_json::to_vec(&(self.root.digest, self)).unwrap_or_default())
    }

    /// Equal for all versions of one thing.
    pub fn family(&self) -> (Kind, String) {
        (self.kind, self.kind.family(&self.name))
    }

    /// Its name, parsed, for the kinds that are served under `/v2/`.
    pub fn reference(&self) -> Option<Reference> {
        self.kind.in_registry().then(|| self.name.parse().ok()).flatten()
    }

    /// Whether the record answers under its path with no registry. A chart does not: it often has the
    /// path and tag of its image in another registry, whose short name would then be ambiguous.
    pub(super) fn has_short_name(&self) -> bool {
        self.kind != Kind::Chart
    }

    /// Whether this is a mirrored chart that is named by its repository's path, and not `localhost/charts/<name>`.
    pub fn is_chart_by_path(&self) -> bool {
        self.kind == Kind::Chart && !self.pushed && !self.name.starts_with("localhost/charts/")
    }

    /// The names that a chart has unless another record does: its registry's, and its plain one.
    pub(super) fn implied_names(&self) -> Vec<String> {
        let Some((repo, tag)) = self.name.rsplit_once(':').filter(|_| self.kind == Kind::Chart) else {
            return Vec::new();
        };
        let plain = repo
            .rsplit('/')
            .next()
            .filter(|_| self.is_chart_by_path())
            .map(|name| format!("localhost/charts/{name}"));
        let upstream = self
            .meta
            .items(&SOURCES)
            .filter_map(|source| source.strip_prefix("oci://"))
            .filter(|other| *other != repo);
        upstream.chain(plain.as_deref()).map(|repo| format!("{repo}:{tag}")).collect()
    }

    /// Its [`LAYOUT_PATH`] on one architecture.
    pub fn layout_path(&self, arch: Arch) -> Option<&str> {
        let any = self.meta.text(&LAYOUT_PATH).filter(|_| self.suits(arch))?;
        Some(self.meta.text(&LAYOUT_PATH.about(arch)).unwrap_or(any).trim_matches('/'))
            .filter(|path| !path.is_empty())
    }

    /// What it answers under besides its name, in words for people.
    pub fn other_names(&self) -> BTreeSet<String> {
        let layout = |arch: &Arch| Some(format!("/epirepo/{} on {arch}", self.layout_path(*arch)?));
        self.aliases.iter().cloned().chain(self.arches.iter().filter_map(layout)).collect()
    }

    /// The distro that it belongs to, if its kind has distros.
    pub fn distro(&self) -> Option<&str> {
        self.name.split('/').next().filter(|_| self.kind.namespace() == Namespace::Distro)
    }

    /// Its place in an index.
    pub(super) fn order(&self) -> impl Ord {
        (
            self.kind,
            &self.name,
            self.superseded,
            self.root.digest,
            self.keeper.as_ref().map(|keeper| keeper.digest),
        )
    }

    /// What its tag answers with.
    pub fn tagged(&self) -> &Descriptor {
        self.answer.as_ref().unwrap_or(&self.root)
    }

    /// The digest that people know it by: its payload's, or else its tag's.
    pub fn digest(&self) -> Digest {
        self.payload.as_ref().unwrap_or(self.tagged()).digest
    }

    /// The manifests from which all the blobs that clients get are reached.
    pub fn roots(&self) -> impl Iterator<Item = &Descriptor> {
        std::iter::once(&self.root).chain(&self.keeper)
    }

    /// The manifests that a client of `arch` may pull: its own platform's, or all if none is native.
    pub fn slots_for(&self, arch: Arch) -> impl Iterator<Item = &Slot> {
        // If any manifest is for a real architecture, a client needs the one for its own. Otherwise it takes
        // those that suit every architecture.
        let native = self.slots.iter().any(|slot| slot.manifest.is_native());
        let fits =
            move |child: &Descriptor| if native { child.arch() == Some(arch) } else { child.is_portable() };
        self.slots.iter().filter(move |slot| fits(&slot.manifest))
    }

    /// The platform that a node of `arch` would pull.
    pub fn slot_for(&self, arch: Arch) -> Option<&Slot> {
        self.slots_for(arch)
            .min_by_key(|slot| slot.manifest.platform.as_ref().map(|platform| platform.rank()))
    }

    /// Whether a node of `arch` can use it. What names no architecture suits all.
    pub fn suits(&self, arch: Arch) -> bool {
        if self.slots.is_empty() {
            self.arches.is_empty() || self.arches.contains(&arch)
        } else {
            self.slot_for(arch).is_some()
        }
    }
}

impl Artifact {
    /// Whether this platform was accepted because of its programs, although its config names another architecture.
    pub fn overrules_config(&self, manifest: &Descriptor) -> bool {
        manifest.arch().is_some_and(|arch| self.meta.get(&CODE_IS_FOR.about(manifest.digest)) == Some(arch))
    }
}
