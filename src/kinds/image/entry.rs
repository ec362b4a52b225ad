//! What an entry under `images:` in a user's list asks for.
//!
//! `schema.rs` has the entry as it is written. Here it becomes a *want*: the entry on one architecture, with
//! its variables filled in. Wants with the same name are merged, so that each image is fetched and checked
//! once.

use std::collections::{BTreeMap, HashMap};

use super::schema::{self, Tags};
use crate::lock::update::Update;
use crate::model::command::ContainerCommand;
use crate::model::digest::{Digest, parse_hex};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::forms::{Entry, PerArch};
use crate::plan::scope::{Place, Scope, Wanted};
use crate::plan::signatures::SignatureDemand;
use crate::plan::want::{Owners, Want, agree, extend_new, merge};
use crate::util::error::{Error, Result};

/// One listed image, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// Its name. If that has a digest, `digest` has it too. If `tags` is set, only the repository counts.
    pub reference: Reference,
    /// The reference as the list spells it, which crane puts in its tar.
    pub typed: String,
    /// Chooses several of the repository's tags. Such an entry is later replaced by one for each tag.
    pub tags: Option<Tags>,
    /// Other names to try in order. The image is also served under them.
    pub alternates: Vec<Reference>,
    /// Each architecture has an alternate or a pin of its own.
    pub per_arch: bool,
    /// The pin that the list states: the digest of the index or of a manifest.
    pub digest: Option<Digest>,
    /// The SHA-1 of the tar that the tool crane writes for the image, which is another way to pin it.
    pub sha1: Option<[u8; 20]>,
    /// The SHA-1 of crane's legacy tar, which cannot be checked.
    pub legacy_sha1: Option<[u8; 20]>,
    /// If no source has the pinned bytes, take what the tag gives now, with a warning.
    pub allow_mismatch: bool,
    /// Also keep the other platforms' manifests, so that the tag keeps upstream's digest.
    pub keep_digest: bool,
    /// Also fetch signatures, attestations and SBOMs.
    pub referrers: bool,
    /// What its own `verify:` demands. `Want::demands` adds what the lists' rules do.
    pub verify: Vec<SignatureDemand>,
    /// A list names it, as opposed to a manifest, a chart or `kubeadm:`.
    pub is_listed: bool,
    /// The Kubernetes versions under `kubeadm:` that need it. If `tags` is set, its tag is to be read from
    /// the source of that version of kubeadm.
    pub kubeadm: Vec<semver::Version>,
    /// The commands that Kubernetes manifests run in it, whose programs must suit the architecture. A
    /// download sets this last, when no more wants will be merged.
    pub commands: Commands,
}

/// The commands that manifests run in one image, on each architecture.
pub type Commands = BTreeMap<Arch, Vec<ContainerCommand>>;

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
            verify: Vec::new(),
            is_listed: false,
            kubeadm: Vec::new(),
            commands: Commands::new(),
            reference,
        }
    }
}

impl Wanted for Image {
    type Written = Vec<Entry<schema::Image>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = false;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        for entry in written {
            place.add(wants, entry.line(), &entry.arch, || read_entry(&place.scope, entry, entry.line()))?;
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        set_builds_apart(wants);
        let sha1 = |first: Option<[u8; 20]>, second: Option<[u8; 20]>| {
            agree("sha1", first.map(hex::encode), second.map(hex::encode)).map(|_| first.or(second))
        };
        let image_key = |image: &Image| {
            format!(
                "{}{}",
                image.reference.name(),
                image.tags.as_ref().map(|tags| format!(" {tags:?} {:?}", image.kubeadm)).unwrap_or_default()
            )
        };
        merge(wants, image_key, |kept, other| {
            kept.digest = agree("digest", kept.digest, other.digest)?;
            // crane's tar holds the reference as typed, so a SHA-1 goes with its spelling.
            if kept.typed == other.typed {
                kept.sha1 = sha1(kept.sha1, other.sha1)?;
            } else if kept.sha1.is_none() && other.sha1.is_some() {
                kept.sha1 = other.sha1;
                kept.typed = other.typed;
            }
            kept.legacy_sha1 = kept.legacy_sha1.or(other.legacy_sha1);
            extend_new(&mut kept.verify, other.verify);
            kept.is_listed |= other.is_listed;
            extend_new(&mut kept.alternates, other.alternates);
            extend_new(&mut kept.kubeadm, other.kubeadm);
            kept.per_arch |= other.per_arch;
            kept.allow_mismatch |= other.allow_mismatch;
            kept.keep_digest |= other.keep_digest;
            kept.referrers |= other.referrers;
            Ok(())
        })
    }

    /// Decides which entry answers under each name. An entry's own name wins over another's alternate.
    fn claim_names(wants: &[Want<Self>], owners: &mut Owners) {
        if wants.iter().any(|want| !want.alternates.is_empty()) {
            let single = || wants.iter().filter(|want| want.tags.is_none());
            for want in single() {
                owners.claim(want.reference.name(), want.reference.name());
            }
            for want in single() {
                for other in want.alternates.iter() {
                    owners.claim(other.name(), want.reference.name());
                }
            }
        }
    }

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

/// Reads one entry and fills in its variables.
fn read_entry(scope: &Scope<'_>, entry: &schema::Image, line: u32) -> Result<Image> {
    if entry.reference.is_empty() {
        return Err(Error::invalid("this image has no `ref:`"));
    }
    let typed = scope.text(&entry.reference)?;
    let reference: Reference = typed.parse()?;
    let digest = agree("digest", reference.digest, scope.pin(&entry.digest, Digest::from_hex)?)?;
    let mut alternates = scope.each(&entry.alternates, |text| scope.parse::<Reference>(text))?;
    alternates.retain(|alternate| *alternate != reference);
    let tagged = typed.rsplit('/').next().is_some_and(|last| last.contains(':'));
    if entry.tags.is_some() && (tagged || digest.is_some()) {
        return Err(Error::invalid("with `tags:`, `ref:` is a repository without a tag or digest"));
    }

    let tags = entry.tags.as_ref().map(|tags| -> Result<_> {
        Ok(schema::Tags {
            semver: scope.fill(&tags.semver)?,
            regex: scope.fill(&tags.regex)?,
            latest: tags.latest,
        })
    });
    let verify = entry.verify.as_ref().map(|verify| verify.read(scope, line)).transpose()?;
    Ok(Image {
        commands: Commands::new(),
        kubeadm: Vec::new(),
        typed: typed.trim_start_matches("docker://").to_owned(),
        tags: tags.transpose()?,
        alternates,
        per_arch: entry.alternates.iter().any(|alternate| scope.vars.names_arch(alternate))
            || matches!(entry.digest, PerArch::Each(_)),
        digest,
        sha1: scope.pin(&entry.sha1, |text| parse_hex("sha1", text))?,
        legacy_sha1: scope.pin(&entry.legacy_sha1, |text| parse_hex("sha1", text))?,
        allow_mismatch: entry.allow_mismatch,
        // Signatures and a pull by digest both rely on upstream's digest, so they imply `keep_digest`.
        keep_digest: entry.keep_digest
            || entry.referrers
            || entry.verify.is_some()
            || reference.digest.is_some(),
        referrers: entry.referrers,
        verify: Vec::from_iter(verify),
        is_listed: true,
        reference,
    })
}

impl Image {
    /// The alternates whose names the server is to answer with this image: those that no other entry owns.
    pub fn aliases<'a>(&'a self, owners: &'a Owners) -> impl Iterator<Item = &'a Reference> {
        self.alternates.iter().filter(|other| owners.owns(&other.name(), &self.reference.name()))
    }
}

/// Handles a tag that is listed with several digests, which is valid, since a node pulls `name:tag@digest`
/// by the digest. The first entry keeps the tag, and the others are wanted by digest alone.
fn set_builds_apart(wants: &mut [Want<Image>]) {
    let mut tagged = HashMap::new();
    for want in wants {
        let Some(digest) = want.reference.digest else { continue };
        if *tagged.entry((want.reference.name(), want.arch)).or_insert(digest) != digest {
            want.item.reference = want.reference.with_digest(digest);
            want.item.alternates = want.alternates.iter().map(|other| other.with_digest(digest)).collect();
        }
    }
}

impl Want<Image> {
    /// Whether `--update` moves its pin on.
    pub fn is_moved_by(&self, update: &Update) -> bool {
        update.covers("image", &self.components, &[])
            || update.words().iter().any(|word| names_image(word, &self.reference))
    }
}

/// Whether a word after `--update` names this image. A word with no tag names every tag of its repository.
pub fn names_image(word: &str, image: &Reference) -> bool {
    word.parse::<Reference>().is_ok_and(|named| {
        let tagged = word.rsplit('/').next().is_some_and(|last| last.contains(':'));
        if tagged { named.name() == image.name() } else { named.repo() == image.repo() }
    })
}
