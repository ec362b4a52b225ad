//! Imports an OCI layout that another tool wrote. Each entry of its `index.json` becomes the record of an
//! image, a chart or a referrer (a signature, attestation or SBOM that is about an image, its *subject*).

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, MAX_DEPTH, Manifest};
use crate::model::platform::Platform;
use crate::model::reference::{LOCAL, Reference, is_repository, is_tag};
use crate::store::staging::Staging;
use crate::store::{Artifact, Kind, REF_NAME, Slot};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{excerpt, some_of};

/// Where containerd, Docker and BuildKit put the whole name; they have only the tag in `REF_NAME`.
const IMAGE_NAME: &str = "io.containerd.image.name";

/// Names the images for which an archive states no full name.
pub struct Namer<'a> {
    /// `--name`, as typed.
    pub given: Option<&'a str>,
    pub source: &'a Path,
    pub reporter: &'a dyn Reporter,
}

impl Namer<'_> {
    /// The name to store an image under. `stated` is what the archive calls it: a reference, a tag alone, or
    /// nothing. A whole reference is used as it is. Otherwise the repository comes from `--name` or from the
    /// archive's file name, and a tag in `--name` wins over the archive's.
    pub fn name(&self, stated: Option<&str>, digest: Digest) -> Result<Reference> {
        if let Some(whole) = stated.filter(|name| !is_tag(name)) {
            return whole.parse().map_err(|error: Error| Error::failed(error.message));
        }
        let repository = self.given.map_or_else(|| self.fallback(), str::to_owned);
        let reference: Reference = repository.parse()?;
        let tagged = repository.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let name = match stated {
            _ if tagged => reference,
            Some(tag) => reference.with_tag(tag),
            None => reference.with_digest(digest),
        };
        if self.given.is_none() {
            let source = self.source.display();
            self.reporter
                .warn(&format!("{source} gives an image no name, so it is {name}; choose one with --name"));
        }
        Ok(name)
    }

    /// A repository that is named after the archive's file.
    fn fallback(&self) -> String {
        let file = self.source.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = file.split('.').next().filter(|stem| is_repository(stem));
        format!("{LOCAL}/{}", stem.unwrap_or("imported"))
    }
}

fn stated_name(entry: &Descriptor) -> Option<&str> {
    entry.annotations.get(IMAGE_NAME).or_else(|| entry.annotations.get(REF_NAME)).map(String::as_str)
}

pub fn has_whole_name(entry: &Descriptor) -> bool {
    stated_name(entry).is_some_and(|name| !is_tag(name))
}

/// The records for the `entries` of a layout's `index.json`, whose blobs are in `staging`.
pub fn adopt(staging: &Staging, entries: &[Descriptor], namer: &Namer) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    let mut referrers = Vec::new();
    // `named` maps each stated name to its image, leaving out the signatures that share the image's name.
    let images =
        entries.iter().filter(|entry| hauler_kind(entry).is_none_or(|kind| kind.starts_with("image")));
    let named: HashMap<&str, Digest> =
        images.filter_map(|entry| Some((stated_name(entry)?, entry.digest))).collect();
    for entry in entries {
        let stated = stated_name(entry);
        let label = |error: Error| {
            error.context(stated.map_or_else(|| entry.digest.to_string(), |s| excerpt(s, 200)))
        };
        let manifest = staging.manifest(&entry.digest).map_err(label)?;
        // Such a signature gets the tag under which cosign looks for it, such as `sha256-<image>.sig`.
        let tag = cosign_suffix(entry).zip(stated.and_then(|name| named.get(name)));
        let tag = tag.map(|(suffix, image)| format!("sha256-{}.{suffix}", image.hex()));
        let stated = tag.or(stated.map(str::to_owned));
        let stated = stated.as_deref();
        match subject(&manifest, stated) {
            // Referrers are named below, once the names of all images are known.
            Some(subject) => {
                referrers.push((manifest.descriptor.clone(), subject, stated.map(str::to_owned)))
            }
            None => match crate::kinds::chart::record::of_manifest(&manifest, |config| {
                staging.read(config, MAX_CONFIG_SIZE)
            })
            .map_err(label)?
            {
                Some(chart) => artifacts.push(chart),
                None => {
                    let name = namer.name(stated, entry.digest)?;
                    artifacts.push(image(staging, &name, &manifest, namer.reporter).map_err(label)?);
                }
            },
        }
    }
    // A referrer without a whole name belongs in the repository of its subject. `homes` maps each digest that
    // a subject may be given by, of an index or of one platform, to the image's name.
    let mut homes = std::collections::HashMap::new();
    for image in &artifacts {
        let digests = image.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
        homes.extend(
            digests.chain([image.root.digest]).filter_map(|digest| Some((digest, image.reference()?))),
        );
    }
    for (root, subject, stated) in referrers {
        let stated = stated.as_deref();
        let name = match (homes.get(&subject), stated) {
            (Some(home), None) => home.with_digest(root.digest),
            // A referrer must not take the name of its subject.
            (Some(home), Some(name)) if named.get(name).is_some_and(|other| *other != root.digest) => {
                home.with_digest(root.digest)
            }
            (Some(home), Some(tag)) if is_tag(tag) => home.with_tag(tag),
            _ => namer.name(stated, root.digest)?,
        };
        artifacts
            .push(Artifact { subject: Some(subject), ..Artifact::new(Kind::Referrer, name.name(), root) });
    }
    Ok(artifacts)
}

/// The subject of a referrer: from the manifest's `subject` field, or from a tag such as cosign's
/// `sha256-….sig`.
fn subject(manifest: &Manifest, name: Option<&str>) -> Option<Digest> {
    let by_tag = || {
        let tag = name?.rsplit(':').next()?.strip_prefix("sha256-")?;
        Digest::from_hex(tag.split('.').next()?).ok()
    };
    manifest.subject.as_ref().map(|subject| subject.digest).or_else(by_tag)
}

/// Builds an image from the platforms whose blobs the layout has. Tools often save an index with only some of
/// its children.
pub fn image(
    staging: &Staging,
    name: &Reference,
    top: &Manifest,
    reporter: &dyn Reporter,
) -> Result<Artifact> {
    let mut found = Platforms::new(staging, top.digest());
    found.gather(top, top.descriptor.clone(), 0)?;
    if found.slots.is_empty() {
        return Err(Error::failed(format!(
            "no platform of it is whole: {} is missing",
            some_of(&found.lacking, 5)
        )));
    }
    if !found.absent.is_empty() {
        reporter.warn(&format!("{} comes without {}", name.name(), some_of(&found.absent, 10)));
    }
    let image = Artifact::new(Kind::Image, name.name(), top.descriptor.clone());
    staging.writer.compose(image, found.slots, found.kept)
}

/// What a walk through one image's indexes has found so far.
struct Platforms<'a> {
    staging: &'a Staging,
    /// The digest of the image's top manifest or index.
    origin: Digest,
    /// One slot for each platform whose blobs are all there.
    slots: Vec<Slot>,
    /// What is stored beside the slots: indexes, foreign layers, and manifests and configs without their
    /// layers.
    kept: Vec<Descriptor>,
    /// The platforms that are left out, for the warning.
    absent: Vec<String>,
    /// The blobs that are missing, for the error if no platform is whole.
    lacking: Vec<String>,
    /// The indexes that were visited.
    indexes: HashSet<Digest>,
}

impl<'a> Platforms<'a> {
    fn new(staging: &'a Staging, origin: Digest) -> Self {
        Self {
            staging,
            origin,
            slots: Default::default(),
            kept: Default::default(),
            absent: Default::default(),
            lacking: Default::default(),
            indexes: Default::default(),
        }
    }

    /// Visits `manifest`, which its parent describes as `entry`.
    fn gather(&mut self, manifest: &Manifest, mut entry: Descriptor, depth: usize) -> Result<()> {
        if manifest.is_index() {
            return self.gather_children(manifest, depth);
        }
        entry.media_type.clone_from(&manifest.descriptor.media_type);
        let there = |blob: &Descriptor| self.staging.can_get(&blob.digest, blob.size);
        if let Some(blob) = manifest.blobs().find(|blob| !there(blob)) {
            // A layer is missing, so the platform cannot be pulled. Its manifest and config are still kept.
            if let Some(config) = manifest.config.as_ref().filter(|config| there(config)) {
                self.kept.extend([entry.bare(), config.bare()]);
            }
            self.leave_out(&entry, blob.digest);
            return Ok(());
        }
        // No index has stated this image's platform, so read it from the config.
        if let Some(config) =
            manifest.config.as_ref().filter(|_| entry.platform.is_none() && manifest.is_image())
        {
            let platform = Platform::of_config(&self.staging.read(&config.digest, MAX_CONFIG_SIZE)?).ok();
            entry.platform = platform.filter(|platform| !platform.architecture.is_empty()).map(Box::new);
        }
        // A foreign layer is one that clients fetch from a URL of its own. A layout need not have it.
        self.kept.extend(manifest.foreign_layers().filter(|layer| there(layer)).cloned());
        self.slots.push(Slot { manifest: entry, origin: self.origin, per_arch: false });
        Ok(())
    }

    fn gather_children(&mut self, index: &Manifest, depth: usize) -> Result<()> {
        if depth >= MAX_DEPTH {
            return Err(Manifest::too_deep());
        }
        if !self.indexes.insert(index.digest()) {
            return Ok(());
        }
        // `compose` reads indexes through the store, which does not have this one yet, so stage it there.
        self.kept.push(self.staging.writer.stage_manifest(index));
        for child in &index.manifests {
            if self.staging.place_of(&child.digest).is_some() {
                self.gather(&self.staging.manifest(&child.digest)?, child.clone(), depth + 1)?;
            } else {
                self.leave_out(child, child.digest);
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, entry: &Descriptor, lacking: Digest) {
        self.lacking.push(format!("blob {lacking}"));
        // BuildKit's attestations have the platform `unknown/unknown`, and are not worth a warning.
        let platform = entry.platform.as_ref().filter(|platform| platform.os != "unknown");
        self.absent.extend(platform.map(ToString::to_string));
    }
}

/// Hauler, like `cosign save`, gives an image and its signatures one name, and tells them apart by the
/// annotation `kind`. This is its value without the prefix, such as `image` or `sigs`.
fn hauler_kind(entry: &Descriptor) -> Option<&str> {
    let kind = entry.annotations.get("kind")?;
    kind.strip_prefix("dev.hauler/").or_else(|| kind.strip_prefix("dev.cosignproject.cosign/"))
}

/// The ending of the tag under which cosign looks for such an entry, such as `sig`.
fn cosign_suffix(entry: &Descriptor) -> Option<&'static str> {
    let kind = hauler_kind(entry)?;
    [("sigs", "sig"), ("atts", "att"), ("sboms", "sbom")]
        .into_iter()
        .find_map(|(name, suffix)| (name == kind).then_some(suffix))
}
