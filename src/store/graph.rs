//! The walk from manifests down to blobs, which knows no kind of artifact.

use std::collections::HashSet;

use super::Store;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_DEPTH, Manifest};
use crate::util::error::{Error, Result};

/// One blob that a walk has reached.
#[derive(Clone, Debug)]
pub struct Blob {
    pub descriptor: Descriptor,
    /// Set if the walk read the blob as a manifest and went below it. A keeper's layers are leaves, although
    /// some have a manifest's media type.
    pub walked: bool,
}

/// All that a walk from some manifests has reached.
#[derive(Debug, Default)]
pub struct Graph {
    /// Each blob once. A manifest comes after the blobs that it refers to.
    pub blobs: Vec<Blob>,
    /// Manifests that are missing, corrupt or invalid, so that what is below them is unknown.
    pub unreadable: Vec<(Digest, Error)>,
}

impl Graph {
    /// Walks down from `roots`, getting each manifest from `read`. Leaves are not looked at.
    pub fn walk<'a>(
        roots: impl IntoIterator<Item = &'a Descriptor>,
        read: impl FnMut(&Descriptor) -> Result<Manifest>,
    ) -> Self {
        let mut walk = Walk { read, graph: Self::default(), seen: HashSet::new() };
        for root in roots {
            walk.manifest(root, 0);
        }
        let Walk { mut graph, seen, .. } = walk;
        // A blob that was met both as a leaf and as a manifest stays only as the manifest.
        graph.blobs.retain(|blob| blob.walked || !seen.contains(&(blob.descriptor.digest, true)));
        graph
    }

    /// The blobs, or the first reason why they are not all known.
    pub fn whole(self) -> Result<Vec<Blob>> {
        match self.unreadable.into_iter().next() {
            Some((_, error)) => Err(error),
            None => Ok(self.blobs),
        }
    }

    pub fn size(&self) -> u64 {
        self.blobs.iter().fold(0, |sum, blob| sum.saturating_add(blob.descriptor.size))
    }
}

/// The state of one walk.
struct Walk<R> {
    read: R,
    graph: Graph,
    /// Each digest that was met, and whether it was met as a manifest.
    seen: HashSet<(Digest, bool)>,
}

impl<R: FnMut(&Descriptor) -> Result<Manifest>> Walk<R> {
    fn manifest(&mut self, descriptor: &Descriptor, depth: usize) {
        if !self.seen.insert((descriptor.digest, true)) {
            return;
        }
        let mut descriptor = descriptor.clone();
        match (self.read)(&descriptor) {
            // A trimmed index is one level of our own above upstream's.
            Ok(index) if index.is_index() && depth > MAX_DEPTH => {
                self.graph.unreadable.push((descriptor.digest, Manifest::too_deep()));
            }
            Ok(manifest) => {
                descriptor.media_type.clone_from(&manifest.descriptor.media_type);
                for child in &manifest.manifests {
                    // BuildKit's cache indexes list plain blobs as their children.
                    if child.is_manifest() || !child.media_type.starts_with("application/vnd.") {
                        self.manifest(child, depth + 1);
                    } else {
                        self.leaf(child);
                    }
                }
                for blob in manifest.blobs() {
                    self.leaf(blob);
                }
            }
            Err(error) => self.graph.unreadable.push((descriptor.digest, error)),
        }
        self.graph.blobs.push(Blob { descriptor, walked: true });
    }

    fn leaf(&mut self, descriptor: &Descriptor) {
        if self.seen.insert((descriptor.digest, false)) {
            self.graph.blobs.push(Blob { descriptor: descriptor.clone(), walked: false });
        }
    }
}

impl Store {
    /// [`Graph::walk`] over this store's blobs.
    pub fn walk<'a>(&self, roots: impl IntoIterator<Item = &'a Descriptor>) -> Graph {
        Graph::walk(roots, |descriptor| self.manifest(&descriptor.digest))
    }

    /// Whether every blob below `roots` is there with the right size.
    pub fn holds<'a>(&self, roots: impl IntoIterator<Item = &'a Descriptor>) -> bool {
        self.walk(roots)
            .whole()
            .is_ok_and(|blobs| blobs.iter().all(|blob| blob.walked || self.has(&blob.descriptor)))
    }
}
