//! The transfer in a download of a Git repository: fetches the objects that some refs need as one pack, and
//! checks that none is missing before anything is stored.
//!
//! It returns a *record* for each ref, which is the entry in the store's index that names the ref's commit
//! and packs. A *pin* is the commit that was chosen for a ref. `wants` and `haves` are the Git protocol's
//! words for the objects that are asked for and the commits that the store has already.

use std::collections::BTreeSet;
use std::sync::Arc;

use gix_hash::ObjectId;

use super::{PinnedRef, RepositoryFetch, hint_at_rewrite};
use crate::kinds::git::objects::{Ids, Objects};
use crate::kinds::git::record::{self, Held, Repositories};
use crate::kinds::git::refs::Ref;
use crate::model::manifest::Descriptor;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault, first_of};
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;

/// The result of walking from some refs to all their objects.
struct VerifiedPacks {
    /// The packs that the refs need, each followed by its index.
    layers: Vec<Descriptor>,
}

impl RepositoryFetch<'_> {
    /// Returns the records of each ref in `batch`. No source is asked if the stored packs already have
    /// every object.
    pub(super) async fn receive(&self, batch: &[PinnedRef<'_>]) -> Result<Vec<Vec<Artifact>>, Failure> {
        let job = self.job;
        let want = &batch[0].wants[0];
        let repo = want.repo();
        let all = Repositories::of(&job.view);
        let held: Vec<Held> =
            all.0.get(&record::path(&repo)).map(|held| held.held.clone()).unwrap_or_default();
        let haves = Vec::from_iter(BTreeSet::from_iter(held.iter().map(|held| held.target.commit.0)));
        // Damaged packs are fetched again.
        let objects = job.read(move |store| Ok(open_sound(store, &held).unwrap_or_default())).await?;
        let haves = Vec::from_iter(haves.into_iter().filter(|id| objects.place(id).is_ok()));
        let pins = Vec::from_iter(batch.iter().map(|chosen| chosen.pin.clone()));
        let wants = Vec::from_iter(BTreeSet::from_iter(pins.iter().map(Ref::tip)));

        let own_objects = objects.clone();
        let own_pins = pins.clone();
        let (source, whole) = match blocking(move || verify_complete(&own_objects, &own_pins)).await {
            Ok(whole) => (None, whole),
            Err(_) => {
                let sources = self.sources(want);
                let take =
                    async |url: &HttpUrl| self.take(url, &wants, &haves, objects.clone(), pins.clone()).await;
                first_of(&sources, take)
                    .await
                    .map(|(position, whole)| (Some(sources[position].to_string()), whole))?
            }
        };
        let records = |chosen: &PinnedRef<'_>| {
            let new_record = |name| record::new(&job.view.store, &repo, name, &chosen.pin, &whole.layers);
            let made = record::served_as(&chosen.wants[0].asked, &chosen.pin).map(new_record);
            made.map(|record| Ok(Artifact { source: source.clone(), ..record? })).collect::<Result<Vec<_>>>()
        };
        Ok(batch.iter().map(records).collect::<Result<_>>()?)
    }

    /// Gets a pack from one source. It is stored only if it and `objects` together have everything that
    /// `pins` need.
    async fn take(
        &self,
        url: &HttpUrl,
        wants: &[ObjectId],
        haves: &[ObjectId],
        objects: Objects,
        pins: Vec<Ref>,
    ) -> Result<VerifiedPacks, Fault> {
        let writer =
            self.job.writer.clone().ok_or_else(|| Fault::local(Error::failed("this run does not fetch")))?;
        let spool =
            self.remote(url).await?.pack(wants, haves, Some(&writer)).await.map_err(hint_at_rewrite)?;
        let verify = move || {
            let pack = Arc::new(spool.verify()?);
            Ok((verify_complete(&objects.with(pack.clone()), &pins)?, spool, pack))
        };
        let (whole, spool, pack) = blocking(verify).await.map_err(Fault::unusable)?;
        let layer = pack.layers[0].clone();
        blocking(move || spool.store(&pack, &writer)).await.map_err(Fault::local)?;
        self.job.count(layer.digest, layer.size);
        Ok(whole)
    }
}

/// Opens the stored packs of `held`, and fails if any of them is damaged.
fn open_sound(store: &Store, held: &[Held]) -> Result<Objects> {
    let objects = Objects::open(store, held)?;
    for pack in objects.packs() {
        pack.check_digest()?;
    }
    Ok(objects)
}

/// Walks from each ref to every object in its history, and fails if one is missing.
fn verify_complete(objects: &Objects, refs: &[Ref]) -> Result<VerifiedPacks> {
    let mut reader = objects.reader();
    for target in refs {
        if reader.peel(target.tip(), &mut Ids::new())? != target.commit.0 {
            return Err(Error::failed(format!(
                "{} does not lead to the commit {}",
                target.name, target.commit
            )));
        }
    }
    let found = reader.reached_from(refs.iter().map(Ref::tip))?;
    let used = BTreeSet::from_iter(found.numbers().map(|number| objects.place_of(number).pack));
    Ok(VerifiedPacks {
        layers: used.into_iter().flat_map(|position| objects.packs()[position].layers.clone()).collect(),
    })
}
