//! Builds artifacts: an image from the platforms that are held, and the wrapper of any other blob.
//!
//! An image's record has a *slot* for each platform that the store holds whole. Its *root* is the manifest or
//! index that reaches those platforms. Its *keeper* is a manifest of ours that lists further blobs, such as
//! upstream's full index, so that they count as in use.
//!
//! The manifests made here are staged. They can be read at once, and reach the disk only when a writer
//! flushes, so a reader can compose too.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::signed::TRUSTED_ROOT_TYPE;
use super::{Artifact, Kind, Slot, Store};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::util::error::{Error, Result};

const KEEPER_TYPE: &str = "application/vnd.stowage.keeper.v1";

impl Store {
    /// Holds a small blob in memory until a writer flushes it.
    pub fn stage(&self, media_type: &str, bytes: impl Into<Bytes>) -> Descriptor {
        let bytes = bytes.into();
        self.stage_as(Descriptor::of(media_type, &bytes), &bytes)
    }

    pub fn stage_manifest(&self, manifest: &Manifest) -> Descriptor {
        self.stage_as(manifest.descriptor.clone(), &manifest.raw)
    }

    fn stage_as(&self, blob: Descriptor, bytes: &Bytes) -> Descriptor {
        // The copy on disk is hashed, and not only measured, so that a download mends a damaged one.
        if !self.is_sound(&blob.digest, blob.size) {
            // The bytes are copied, since a slice that came from a socket keeps the socket's whole buffer
            // alive.
            self.staged.get().insert(blob.digest, Bytes::copy_from_slice(bytes));
        }
        blob
    }

    pub fn staged_count(&self) -> usize {
        self.staged.get().len()
    }

    /// An artifact whose manifest has `payload` as its one layer, and `config` or an empty one.
    pub fn wrap(
        &self,
        kind: Kind,
        name: &str,
        payload: Descriptor,
        config: Option<Descriptor>,
    ) -> Result<Artifact> {
        let artifact_type = config.is_none().then(|| format!("application/vnd.stowage.{kind}.v1"));
        let config = config.unwrap_or_else(|| self.stage(EMPTY_JSON, "{}"));
        let manifest = Manifest::artifact(artifact_type.as_deref(), config, vec![payload.clone()])?;
        Ok(Artifact {
            payload: Some(payload.bare()),
            ..Artifact::new(kind, name, self.stage_manifest(&manifest))
        })
    }

    /// Gives `image` these platforms, and the root, keeper and answer that follow from them.
    ///
    /// `kept` is upstream's indexes, the foreign layers, and any manifests and configs that are held without layers.
    pub fn compose(&self, image: Artifact, slots: Vec<Slot>, kept: Vec<Descriptor>) -> Result<Artifact> {
        self.compose_with(image, slots, kept, &[])
    }

    /// [`Store::compose`], where some of the kept `indexes` are at hand.
    pub fn compose_with(
        &self,
        image: Artifact,
        mut slots: Vec<Slot>,
        kept: Vec<Descriptor>,
        indexes: &[Manifest],
    ) -> Result<Artifact> {
        slots.sort_by_cached_key(|slot| {
            let platform = slot.manifest.platform.as_ref();
            // Builds for one platform stay in upstream's order, since a client that cannot tell them apart
            // takes the first.
            let apart = (slot.manifest.arch().is_none() && !slot.manifest.is_portable())
                .then_some(slot.manifest.digest);
            (platform.map(|p| (p.os.clone(), p.architecture.clone(), p.rank())), apart)
        });
        let mut seen = HashSet::new();
        slots.retain(|slot| {
            seen.insert((slot.manifest.digest, slot.manifest.platform.as_deref().map(ToString::to_string)))
        });
        let first = slots.first().ok_or_else(|| Error::failed(format!("{} has no platform", image.name)))?;
        let whole: HashSet<Digest> = slots.iter().map(|slot| slot.manifest.digest).collect();
        let mut kept: BTreeMap<Digest, Descriptor> = kept
            .iter()
            .filter(|blob| !whole.contains(&blob.digest))
            .map(|blob| (blob.digest, blob.bare()))
            .collect();

        // A foreign layer is one that upstream hosts outside its registry. Keep only those that a held
        // platform still uses.
        if kept.values().any(Descriptor::has_foreign_type)
            && let Ok(manifests) =
                whole.iter().map(|digest| self.manifest(digest)).collect::<Result<Vec<_>>>()
        {
            let used: HashSet<Digest> =
                manifests.iter().flat_map(Manifest::foreign_layers).map(|layer| layer.digest).collect();
            kept.retain(|digest, blob| !blob.has_foreign_type() || used.contains(digest));
        }
        let one_origin = slots.iter().all(|slot| slot.origin == first.origin);
        let upstream = kept.get(&first.origin).filter(|_| one_origin).cloned();
        let mut answer = None;
        // The root is upstream's own manifest if the image had no index, and upstream's index if all its
        // platforms are held. Otherwise it is a trimmed index of ours. The tag then still answers with
        // upstream's index if the store has all the manifests in that, even without their layers.
        let root = match upstream {
            _ if one_origin && first.origin == first.manifest.digest && !first.per_arch => {
                first.manifest.bare()
            }
            Some(index) if self.has_children(&index, indexes, &|child| whole.contains(child)) => {
                kept.retain(|_, blob| blob.has_foreign_type() || blob.media_type == TRUSTED_ROOT_TYPE);
                index
            }
            upstream => {
                let held = |child: &Digest| whole.contains(child) || kept.contains_key(child);
                let from = upstream.as_ref().map(|index| index.digest);
                answer = upstream.filter(|index| self.has_children(index, indexes, &held));
                self.stage_manifest(&Manifest::trimmed(
                    slots.iter().map(|slot| slot.manifest.clone()).collect(),
                    from,
                )?)
            }
        };
        let keeper = self.keeper_of(kept)?;
        let arches = slots.iter().filter_map(|slot| slot.manifest.arch()).collect();
        let mut image = Artifact { root, keeper, answer, slots, arches, ..image };
        image.drop_stray_sboms();
        Ok(image)
    }

    /// Stages a keeper of these blobs, unless there are none.
    fn keeper_of(&self, kept: BTreeMap<Digest, Descriptor>) -> Result<Option<Descriptor>> {
        if kept.is_empty() {
            return Ok(None);
        }
        let keeper = Manifest::artifact(
            Some(KEEPER_TYPE),
            self.stage(EMPTY_JSON, "{}"),
            kept.into_values().collect(),
        )?;
        Ok(Some(self.stage_manifest(&keeper)))
    }

    /// Adds a blob to a record's keeper, so that it stays and travels with the record.
    pub fn keep_beside(&self, record: &mut Artifact, blob: Descriptor) -> Result<()> {
        let mut kept = BTreeMap::from([(blob.digest, blob)]);
        if let Some(keeper) = &record.keeper {
            kept.extend(self.manifest(&keeper.digest)?.layers.iter().map(|blob| (blob.digest, blob.clone())));
        }
        record.keeper = self.keeper_of(kept)?;
        Ok(())
    }

    /// What an image holds beside its slots: the `kept` that [`Store::compose`] takes.
    pub fn kept(&self, image: &Artifact) -> Result<Vec<Descriptor>> {
        let keeper = image.keeper.as_ref().map(|keeper| self.manifest(&keeper.digest)).transpose()?;
        let mut kept = keeper.map(|keeper| keeper.layers.clone()).unwrap_or_default();
        // A root that is upstream's own index is not in the keeper. It must move there if the image is
        // trimmed.
        if image.root.is_index() && image.slots.iter().any(|slot| slot.origin == image.root.digest) {
            let blobs = self.walk([&image.root]).whole()?.into_iter();
            kept.extend(blobs.map(|blob| blob.descriptor).filter(Descriptor::is_index));
        }
        Ok(kept)
    }

    /// Whether `held` is true of every manifest below an index.
    fn has_children(&self, index: &Descriptor, at_hand: &[Manifest], held: &dyn Fn(&Digest) -> bool) -> bool {
        let mut open = vec![index.digest];
        let mut seen = HashSet::new();
        while let Some(digest) = open.pop() {
            let known = at_hand.iter().find(|index| index.digest() == digest).cloned();
            let Some(index) = known.or_else(|| self.manifest(&digest).ok()) else { return false };
            for child in index.manifests.iter().filter(|child| seen.insert(child.digest)) {
                if child.is_index() {
                    open.push(child.digest);
                } else if !held(&child.digest) {
                    return false;
                }
            }
        }
        true
    }
}
