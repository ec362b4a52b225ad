//! Which name a request for a digest belongs to. A registry is told only digests after the first request.

use std::collections::HashMap;
use std::rc::Rc;

use super::target::Target;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::model::reference::Reference;
use crate::recording::relay::Asker;

/// What clients have resolved in one repository, the latest last.
#[derive(Default)]
pub struct Trail {
    visits: Vec<Visit>,
    /// All that were ever resolved.
    targets: HashMap<Reference, Rc<Target>>,
    /// The manifests that were read, each as its index lists it.
    read: HashMap<Digest, (Descriptor, Manifest)>,
}

struct Visit {
    target: Rc<Target>,
    asker: Asker,
    /// It asked for the name's manifest itself, and not only for its digest.
    by_get: bool,
}

/// One platform of one name.
#[derive(Clone)]
pub struct Part {
    pub target: Rc<Target>,
    pub manifest: Descriptor,
}

impl Trail {
    pub fn visit(&mut self, target: &Rc<Target>, asker: &Asker, by_get: bool) {
        // Of a client's names for one digest that it only asked about, the latest is the one that it goes on with.
        let is_replaced = |visit: &Visit| {
            visit.target.image == target.image
                || (!visit.by_get && visit.target.origin.digest() == target.origin.digest())
        };
        self.visits.retain(|visit| visit.asker != *asker || !is_replaced(visit));
        self.visits.push(Visit { target: target.clone(), asker: asker.clone(), by_get });
        self.targets.insert(target.image.clone(), target.clone());
        self.add(target.descriptor.clone(), target.origin.clone());
    }

    pub fn targets(&self) -> impl Iterator<Item = &Rc<Target>> {
        self.targets.values()
    }

    pub fn add(&mut self, listed: Descriptor, manifest: Manifest) {
        self.read.insert(listed.digest, (listed, manifest));
    }

    /// A name's own manifest, and all that the indexes below it list.
    fn below<'a>(&'a self, target: &'a Target) -> Vec<&'a Descriptor> {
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

    /// The client's own visits, the latest first. Behind a balancer it may have none, and then all count.
    fn of<'a>(&'a self, asker: &'a Asker) -> impl Iterator<Item = &'a Visit> {
        let has_any = self.visits.iter().any(|visit| visit.asker == *asker);
        let counts = move |visit: &&Visit| {
            if has_any { visit.asker == *asker } else { visit.asker.agent == asker.agent }
        };
        self.visits.iter().rev().filter(counts)
    }

    /// The client's names that lead to a manifest, the latest first.
    pub fn leading_to(&self, asker: &Asker, digest: Digest) -> Vec<Part> {
        let part = |visit: &Visit| {
            let listed = self.below(&visit.target).into_iter().find(|listed| listed.digest == digest)?;
            Some(Part { target: visit.target.clone(), manifest: listed.clone() })
        };
        self.of(asker).filter_map(part).collect()
    }

    /// The platforms of the client's names that it has not asked for here, and so may have from before.
    pub fn unread(&self, asker: &Asker) -> Vec<Part> {
        let parts = self.of(asker).flat_map(|visit| {
            let unread = self
                .below(&visit.target)
                .into_iter()
                .filter(|listed| !self.read.contains_key(&listed.digest));
            unread.map(|listed| Part { target: visit.target.clone(), manifest: listed.clone() })
        });
        parts.collect()
    }

    /// A blob, and what the client pulls by asking for it. A config is one image's. A layer may be
    /// that of many, and counts for the latest.
    pub fn holding(&self, asker: &Asker, digest: Digest) -> Option<(Descriptor, Vec<Part>)> {
        let mut found: Option<(Descriptor, Vec<Part>)> = None;
        for visit in self.of(asker) {
            for (listed, manifest) in
                self.below(&visit.target).iter().filter_map(|listed| self.read.get(&listed.digest))
            {
                let Some(blob) =
                    manifest.blobs().chain(manifest.foreign_layers()).find(|blob| blob.digest == digest)
                else {
                    continue;
                };
                let part = Part { target: visit.target.clone(), manifest: listed.clone() };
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
