//! Works out which name a request for a digest belongs to.
//!
//! A client names a tag only in its first request, and then asks for manifests and blobs by digest. So the
//! names that each client has resolved are remembered, with the manifests below them.

use std::collections::HashMap;
use std::rc::Rc;

use super::target::ResolvedName;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::model::reference::Reference;
use crate::recording::relay::Asker;

/// What clients have resolved in one repository.
#[derive(Default)]
pub struct Trail {
    /// The names that clients may still be pulling, the latest last.
    visits: Vec<Visit>,
    /// Every image name that this run has resolved upstream.
    targets: HashMap<Reference, Rc<ResolvedName>>,
    /// The manifests that were read, each as its index lists it.
    read: HashMap<Digest, (Descriptor, Manifest)>,
}

/// One client's request for one name.
struct Visit {
    target: Rc<ResolvedName>,
    asker: Asker,
    /// The client fetched the manifest with `GET`, and did not only ask for its digest with `HEAD`.
    by_get: bool,
}

/// One platform of one name.
#[derive(Clone)]
pub struct NamedPlatform {
    pub target: Rc<ResolvedName>,
    pub manifest: Descriptor,
}

impl Trail {
    /// Notes that a client has resolved a name.
    pub fn visit(&mut self, target: &Rc<ResolvedName>, asker: &Asker, by_get: bool) {
        // If a client only asked about several names with one digest, it goes on with the latest, so the
        // others are dropped.
        let is_replaced = |visit: &Visit| {
            visit.target.image == target.image
                || (!visit.by_get && visit.target.origin.digest() == target.origin.digest())
        };
        self.visits.retain(|visit| visit.asker != *asker || !is_replaced(visit));
        self.visits.push(Visit { target: target.clone(), asker: asker.clone(), by_get });
        self.targets.insert(target.image.clone(), target.clone());
        self.add(target.descriptor.clone(), target.origin.clone());
    }

    pub fn targets(&self) -> impl Iterator<Item = &Rc<ResolvedName>> {
        self.targets.values()
    }

    /// Notes a manifest that was read, with its descriptor in its index.
    pub fn add(&mut self, listed: Descriptor, manifest: Manifest) {
        self.read.insert(listed.digest, (listed, manifest));
    }

    /// A name's own manifest, and all that the indexes below it list.
    fn below<'a>(&'a self, target: &'a ResolvedName) -> Vec<&'a Descriptor> {
        let mut all = vec![&target.descriptor];
        let mut next = 0;
        while let Some(listed) = all.get(next) {
            for child in self.read.get(&listed.digest).into_iter().flat_map(|(_, index)| &index.manifests) {
                if all.iter().all(|other| other.digest != child.digest) {
                    all.push(child);
                }
            }
            next += 1;
        }
        all
    }

    /// The client's own visits, the latest first. Behind a load balancer its address may change, so if it
    /// has none, those of all clients with the same `User-Agent` count.
    fn of<'a>(&'a self, asker: &'a Asker) -> impl Iterator<Item = &'a Visit> {
        let has_any = self.visits.iter().any(|visit| visit.asker == *asker);
        let counts = move |visit: &&Visit| {
            if has_any { visit.asker == *asker } else { visit.asker.agent == asker.agent }
        };
        self.visits.iter().rev().filter(counts)
    }

    /// The client's names that lead to a manifest, the latest first.
    pub fn leading_to(&self, asker: &Asker, digest: Digest) -> Vec<NamedPlatform> {
        let part = |visit: &Visit| {
            let listed = self.below(&visit.target).into_iter().find(|listed| listed.digest == digest)?;
            Some(NamedPlatform { target: visit.target.clone(), manifest: listed.clone() })
        };
        self.of(asker).filter_map(part).collect()
    }

    /// The manifests below the client's names that have not been read here. The client may have them from
    /// before.
    pub fn unread(&self, asker: &Asker) -> Vec<NamedPlatform> {
        let parts = self.of(asker).flat_map(|visit| {
            let unread = self
                .below(&visit.target)
                .into_iter()
                .filter(|listed| !self.read.contains_key(&listed.digest));
            unread.map(|listed| NamedPlatform { target: visit.target.clone(), manifest: listed.clone() })
        });
        parts.collect()
    }

    /// Finds a blob in the manifests below the client's names. Returns it, with the names that count as
    /// pulled by asking for it.
    ///
    /// A config identifies one image, so every name with that config counts. A layer may be in many images,
    /// so only the latest name does.
    pub fn holding(&self, asker: &Asker, digest: Digest) -> Option<(Descriptor, Vec<NamedPlatform>)> {
        let mut found: Option<(Descriptor, Vec<NamedPlatform>)> = None;
        for visit in self.of(asker) {
            for (listed, manifest) in
                self.below(&visit.target).iter().filter_map(|listed| self.read.get(&listed.digest))
            {
                let Some(blob) =
                    manifest.blobs().chain(manifest.foreign_layers()).find(|blob| blob.digest == digest)
                else {
                    continue;
                };
                let part = NamedPlatform { target: visit.target.clone(), manifest: listed.clone() };
                match &mut found {
                    None => found = Some((blob.clone(), vec![part])),
                    Some((_, parts))
                        if manifest.config.as_ref() == Some(blob)
                            && blob.media_type != EMPTY_JSON
                            && manifest.is_image() =>
                    {
                        parts.push(part)
                    }
                    Some(_) => {}
                }
            }
        }
        found
    }
}
