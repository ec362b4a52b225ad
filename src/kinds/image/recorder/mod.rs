//! Answers `/v2/` from upstream, and records the images and OCI artifacts that clients pull.
//!
//! `call` handles each request. `target` finds what a name stands for, `trail` ties later requests for
//! digests to that name, and `entry` writes it into the list and the lock. `completion` then brings
//! the rest of the image into the store.

mod by_name;
mod call;
mod completion;
mod entry;
mod target;
mod trail;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::entry::Image;
use crate::kinds::chart::recorder as charts;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::Failure;
use crate::net::registry::PlatformManifest;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::recording::flights::Flights;
use crate::recording::relay::{Recording, Relayed, Request};
use crate::recording::{Known, Recorder, Session, is_by_hand};
use by_name::listed;
use completion::{Completions, Pulled};
use target::{ResolvedName, held};
use trail::Trail;

/// The images' part of one `stowage record` session.
pub struct ImageRecorder {
    session: Rc<dyn Session>,
    /// What each name stands for. It is resolved once, and keeps that meaning for the whole session.
    targets: Flights<Reference, Rc<ResolvedName>>,
    /// The reads of an index's children that are under way.
    children: Flights<Digest, PlatformManifest>,
    /// The fetches of blobs that are under way.
    blobs: Flights<Digest, ()>,
    /// The writes to the list that are under way: by name, architecture, and whether a referrer was pulled.
    writes: Flights<(Reference, Option<Arch>, bool), ()>,
    completions: Rc<Completions>,
    /// What clients have asked of each repository, by its name and registry as they spell them.
    trails: RefCell<HashMap<(String, Option<String>), Trail>>,
    /// The architectures that each name was pulled for.
    arches: RefCell<HashMap<Reference, BTreeSet<Arch>>>,
    /// The names in the lists that were pulled.
    used: RefCell<HashSet<String>>,
}

impl ImageRecorder {
    pub fn new(session: Rc<dyn Session>) -> Self {
        Self {
            session,
            targets: Flights::default(),
            children: Flights::default(),
            blobs: Flights::default(),
            writes: Flights::default(),
            completions: Rc::default(),
            trails: RefCell::default(),
            arches: RefCell::default(),
            used: RefCell::default(),
        }
    }

    async fn resolve(&self, image: Reference) -> Result<Rc<ResolvedName>, Failure> {
        let session = self.session.clone();
        let key = image.clone();
        let resolve = async move { ResolvedName::resolve(&*session, image).await.map(Rc::new) };
        self.targets.once(self.session.tasks(), key, resolve).await
    }

    /// Records that a client has pulled the manifest `pulled` of a name, or with `None` one of its
    /// referrers.
    ///
    /// Returns once the name is in the list. The rest of that platform is downloaded in the background.
    async fn record(
        self: &Rc<Self>,
        target: Rc<ResolvedName>,
        pulled: Option<&Descriptor>,
    ) -> Result<(), Failure> {
        let recorder = self.clone();
        let own = target.clone();
        let signed = pulled.is_none();
        let tasks = self.session.tasks();
        let arch = pulled.and_then(Descriptor::arch);
        let write = async move {
            let session = &*recorder.session;
            let ResolvedName { image, client, chart, .. } = &*own;
            if let Some(chart) = chart {
                let is_held = held(&session.known().await?.view, image).is_some();
                return charts::pull_from_registry(session, client.clone(), image, chart, is_held).await;
            }
            let names = entry::write(session, &own, arch, signed).await?;
            recorder.used.borrow_mut().extend(names);
            Ok(())
        };
        self.writes.join(tasks, (target.image.clone(), arch, signed), write).await?;

        let known = self.session.last_read().await?;
        let mut all = self.arches.borrow_mut();
        let arches = all.entry(target.image.clone()).or_default();
        // A manifest that suits every processor counts for all of the lists' architectures. An index or a
        // referrer adds none.
        match pulled.filter(|pulled| !pulled.is_index()) {
            Some(pulled) if pulled.is_portable() => arches.extend(&known.needs.plan.arches),
            pulled => arches.extend(pulled.and_then(Descriptor::arch)),
        }
        if target.chart.is_none() && !arches.is_empty() {
            let pulled = Pulled { target: target.clone(), arches: arches.clone(), signed };
            self.completions.add(&self.session, known, pulled);
        }
        Ok(())
    }
}

impl Recorder for ImageRecorder {
    fn root(&self) -> &'static str {
        "v2"
    }

    fn answer(self: Rc<Self>, request: Request) -> LocalBoxFuture<'static, Relayed> {
        Box::pin(async move { call::answer(&self, &request).await })
    }

    fn add_doubtful(
        &self,
        known: &Known,
        recorded: &Plan,
        is_settled: &dyn Fn(String, Arch) -> bool,
        into: &mut Plan,
    ) {
        let is_doubtful = |want: &&Want<Image>| {
            let name = want.reference.name();
            known.needs.lock.images.get(&name).is_none_or(|pins| !pins.covers(want.arch))
                && !is_settled(name, want.arch)
        };
        into.images.extend(recorded.images.iter().filter(is_doubtful).cloned());
    }

    /// Reports the hand-written entries that no client pulled, and the unlisted names that clients only
    /// resolved. Entries for an architecture that no client had are left out, unless no client had any of
    /// the lists' architectures.
    fn remark(&self, known: &Known, recording: &mut Recording) {
        let used = self.used.borrow();
        let seen = BTreeSet::from_iter(self.arches.borrow().values().flatten().copied());
        let Plan { arches, images, .. } = &known.needs.plan;
        let could_be = |arch| seen.contains(&arch) || arches.iter().all(|arch| !seen.contains(arch));
        let names = images
            .iter()
            .filter(|want| is_by_hand(want) && could_be(want.arch))
            .map(|want| want.reference.name());
        recording.never_pulled.extend(BTreeSet::from_iter(names.filter(|name| !used.contains(name))));
        let trails = self.trails.borrow();
        let pulled = self.arches.borrow();
        let resolved = BTreeSet::from_iter(
            trails
                .values()
                .flat_map(Trail::targets)
                .filter(|target| target.subject().is_none())
                .map(|target| &target.image),
        );
        let is_unlisted = |image: &&Reference| {
            listed(known, image, None).is_empty() && charts::listed_at(known, image).is_none()
        };
        let probed = resolved.into_iter().filter(|image| !pulled.contains_key(image)).filter(is_unlisted);
        recording.only_probed.extend(probed.map(ToString::to_string));
    }
}
