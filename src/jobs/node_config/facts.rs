//! The *facts*: all that a node's files depend on among what a store holds.
//!
//! `node-config` works them out from a store, or gets them from the server as JSON. Facts from a server are
//! input like any other, so they must stay text in the paths, scripts and settings that are made of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::kinds::chart;
use crate::kinds::file::answer::NAMED_IMAGES;
use crate::kinds::git::parts::urls::rewrites;
use crate::kinds::package::{distros, held};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::{LOCAL, Reference};
use crate::plan::reasons::Reasons;
use crate::plan::trusted_root;
use crate::store::{Artifact, Kind, Store};
use crate::util::error::{Error, Result};
use crate::util::text;
use crate::util::wording::excerpt;

/// The server's route for its [`Offer`].
pub const FACTS_PATH: &str = "/node.json";
/// The version of an [`Offer`]. It rises only if an older node would misread a newer one.
const FORMAT: u32 = 1;

/// What the server tells a node. It has no secret.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    format: u32,
    /// The server is that of `stowage record`, which fetches from any registry.
    pub is_recorder: bool,
    /// The hosts whose Git rewrites were left out, since their URLs have a login in them.
    pub withheld_git_hosts: BTreeSet<String>,
    pub facts: Facts,
}

impl Offer {
    pub fn new(mut facts: Facts, is_recorder: bool) -> Self {
        let withheld = facts.git_rewrites.iter().filter(|(start, _)| has_login(start));
        let withheld_git_hosts =
            withheld.filter_map(|(_, path)| Some(path.split('/').next()?.to_owned())).collect();
        facts.git_rewrites.retain(|start, _| !has_login(start));
        Self { format: FORMAT, is_recorder, withheld_git_hosts, facts }
    }

    /// Reads a server's answer.
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let unreadable = |cause: serde_json::Error| {
            Error::failed(format!("this is not what stowage answers: {cause}"))
                .hint("check --url, and any proxy")
        };
        if serde_json::from_slice::<Head>(json).map_err(unreadable)?.format > FORMAT {
            return Err(
                Error::failed("the server is newer than this stowage").hint("upgrade stowage on this node")
            );
        }
        let offer: Self = serde_json::from_slice(json).map_err(unreadable)?;
        // These stand between quotes in Git's configuration.
        let is_unfit = |text: &&String| text.contains(['"', '\\']) || text.contains(char::is_control);
        let unfit = offer.facts.git_rewrites.iter().flat_map(|(start, path)| [start, path]).find(is_unfit);
        if let Some(text) = unfit {
            return Err(Error::failed(format!("{:?} is not fit to be a URL", excerpt(text, 80))));
        }
        Ok(offer)
    }
}

/// Whether the start of a Git URL has a password or a token in it. The user of an SSH address is neither.
pub(super) fn has_login(start: &str) -> bool {
    let (scheme, rest) = start.split_once("://").unwrap_or(("ssh", start));
    rest.split_once('@').is_some_and(|(login, _)| login.contains(':') || !scheme.ends_with("ssh"))
}

/// What a store holds, as far as nodes' files depend on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The images that were not pushed.
    pub images: Vec<Stored>,
    /// The current files, each named by its upstream URL.
    pub files: Vec<Stored>,
    pub distros: Vec<Distro>,
    pub samples: Samples,
    /// The path below `/helm/` of each upstream repository that a current chart came from.
    pub chart_repositories: BTreeSet<String>,
    /// For each start of a URL that stored repositories name for a submodule or an LFS server: the path below
    /// `/git/` that takes its place.
    pub git_rewrites: BTreeMap<String, String>,
    /// What `download` has noted about the resources of Flux and Argo CD that name the current records.
    pub reasons: Reasons,
    /// The text of each of Sigstore's trusted roots that `reasons` names, by its name in the store.
    pub trusted_roots: BTreeMap<String, String>,
}

/// One current artifact of each sort, for `node-config --check` to ask for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// The upstream URL of the largest file.
    pub file: Option<String>,
    /// The file name of the smallest wheel, one for any platform if possible.
    pub wheel: Option<String>,
    /// A Git repository's path below `/git/`.
    pub repository: Option<String>,
}

impl Samples {
    fn of(records: &[Artifact]) -> Self {
        let current =
            |kind: Kind| records.iter().filter(move |record| record.kind == kind && !record.superseded);
        let size = |record: &Artifact| record.payload.as_ref().map_or(0, |payload| payload.size);
        let file = current(Kind::File).max_by_key(|file| size(file));
        let wheels = current(Kind::Wheel).filter(|wheel| wheel.name.ends_with(".whl"));
        let wheel = wheels.min_by_key(|wheel| (!wheel.name.ends_with("-any.whl"), size(wheel)));
        let repository = current(Kind::Git).find_map(|record| record.kind.git_repository(&record.name));
        Self {
            file: file.map(|file| file.name.clone()),
            wheel: wheel.map(|wheel| wheel.name.clone()),
            repository: repository.map(crate::kinds::git::record::path),
        }
    }
}

/// An image or a file in the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
    pub digest: Digest,
    /// The architectures that it is held for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub arches: BTreeSet<Arch>,
    /// The architectures that it does not run on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unsuited: BTreeSet<Arch>,
    /// Its name has moved on to other content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// Each chain of reasons that led `download` to it, as in [`Reasons::chains`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub chains: BTreeSet<Vec<String>>,
    /// For an image list of k3s or RKE2: the images that it names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub named_images: Vec<String>,
}

/// A distro that the store has packages of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distro {
    pub name: String,
    /// The kind of its packages.
    pub kind: Kind,
    /// The public keys that upstream signs its rpms with. Empty if the store has none.
    pub keys: String,
    /// Whether it has rpms that lists name with `path:`, which no distro has signed.
    pub has_own_rpms: bool,
}

impl Facts {
    /// Works out the facts of these records of `store`.
    pub fn of(store: &Store, records: &[Artifact]) -> Result<Self> {
        let mut facts = Self { git_rewrites: rewrites(records), ..Self::default() };
        for record in records {
            if record.kind == Kind::Image && !record.pushed {
                facts.images.push(Stored::of(record));
            }
            if record.superseded {
                continue;
            }
            if record.kind == Kind::File {
                facts.files.push(Stored::of(record));
            }
            if record.kind == Kind::Chart {
                facts.chart_repositories.extend(chart::answer::repositories(record));
            }
            facts.reasons.extend(Reasons::of(record).unwrap_or_default());
        }
        facts.samples = Samples::of(records);
        facts.reasons.chains.clear();
        for distro in distros(records) {
            let keys = held::metadata(records, &distro.name, held::KEY_FOLDER);
            let keys = if distro.kind == Kind::Rpm { held::texts(store, keys)? } else { String::new() };
            let has_own_rpms = held::own_rpms(records, &distro.name).next().is_some();
            facts.distros.push(Distro { name: distro.name.clone(), kind: distro.kind, keys, has_own_rpms });
        }
        for name in BTreeSet::from_iter(facts.reasons.roots.iter().map(|used| &used.root)) {
            if let Some(root) = records.iter().find(|record| !record.superseded && record.name == *name) {
                let bytes = store.read_blob(&root.digest(), trusted_root::MAX_SIZE)?;
                facts.trusted_roots.insert(name.clone(), text::decode(&bytes, name)?);
            }
        }
        Ok(facts)
    }

    /// Each mirrored image, under its name and under each alias.
    pub fn named_images(&self) -> impl Iterator<Item = (Reference, &Stored)> {
        let images = self.images.iter();
        let names =
            images.flat_map(|image| image.aliases.iter().chain([&image.name]).map(move |name| (name, image)));
        names
            .filter_map(|(name, image)| Some((name.parse::<Reference>().ok()?, image)))
            .filter(|(name, _)| name.registry != LOCAL)
    }
}

impl Stored {
    fn of(record: &Artifact) -> Self {
        Self {
            name: record.name.clone(),
            aliases: record.aliases.clone(),
            digest: record.digest(),
            arches: record.arches.clone(),
            unsuited: Arch::ALL.into_iter().filter(|arch| !record.suits(*arch)).collect(),
            superseded: record.superseded,
            chains: Reasons::of(record).unwrap_or_default().chains,
            named_images: record.meta.items(&NAMED_IMAGES).map(str::to_owned).collect(),
        }
    }

    pub fn suits(&self, arch: Arch) -> bool {
        !self.unsuited.contains(&arch)
    }
}
