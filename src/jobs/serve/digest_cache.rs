//! The caches behind registry requests by digest: which digests belong to each repository, and recently
//! served manifests.
//!
//! A repository's digests are found by walking its artifacts, on the first request that needs them.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use arc_swap::ArcSwapOption;

use super::snapshot::Snapshot;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::routes::{BodyPart, Content};
use crate::store::names::Repo;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::sync::{self, Keyed, Shared};

const MANIFEST_MEMORY: usize = 16 << 20;
const REMEMBERED_WALKS: usize = 100_000;

/// What the registry needs to know about a blob to serve it.
#[derive(Clone, Copy)]
pub struct BlobInfo {
    pub size: u64,
    pub is_manifest: bool,
}

/// One repository's digests in one snapshot, gathered by one request while the others wait.
#[derive(Default)]
pub struct RepoDigests {
    found: ArcSwapOption<GatheredDigests>,
    walking: tokio::sync::Mutex<()>,
}

/// The digests that a repository's artifacts reach.
#[derive(Default)]
struct GatheredDigests {
    digests: HashMap<Digest, BlobInfo>,
    /// Set if a manifest was unreadable, so that digests may be lacking. The next miss then gathers them
    /// again.
    trouble: Option<Error>,
}

/// All the blobs that one root manifest reaches.
type Walk = Arc<[(Digest, BlobInfo)]>;

/// Facts that depend only on a digest, and so stay true from one snapshot to the next.
#[derive(Default)]
pub struct DigestCache {
    /// The cached manifests, and the total bytes that they take.
    manifests: RwLock<(HashMap<Digest, Content>, usize)>,
    walks: Shared<HashMap<Digest, Walk>>,
}

impl DigestCache {
    /// A manifest from the cache, or else read from the store and verified.
    pub async fn manifest(&self, store: &Store, digest: Digest) -> Result<Content> {
        if let Some(content) = self.manifests.read().ok().and_then(|held| held.0.get(&digest).cloned()) {
            return Ok(content);
        }
        let store = store.clone();
        let manifest = blocking(move || store.manifest(&digest)).await?;
        let size = manifest.raw.len() + size_of::<(Digest, Content, BodyPart)>();
        let content = Content::manifest(manifest);
        if let Ok(mut held) = self.manifests.write() {
            if held.1 + size > MANIFEST_MEMORY {
                *held = Default::default();
            }
            held.0.insert(digest, content.clone());
            held.1 += size;
        }
        Ok(content)
    }

    /// Looks for a digest in `repos`, the repositories that a client's name may stand for. Fails if the
    /// digest is not found and one of them could not be read in full.
    pub async fn find(
        self: &Arc<Self>,
        snapshot: &Arc<Snapshot>,
        repos: &[&Repo],
        digest: Digest,
    ) -> Result<Option<BlobInfo>> {
        let mut trouble = None;
        for repo in repos {
            let digests = snapshot
                .derived(Keyed::<String, RepoDigests>::default)
                .get_or(repo.name.exact_path(), RepoDigests::default);
            // The digests gathered before, if they answer the question: they are complete, or have this
            // digest.
            let settled = || {
                let found = digests.found.load_full();
                found.filter(|found| found.trouble.is_none() || found.digests.contains_key(&digest))
            };
            let found = match settled() {
                Some(found) => found,
                None => {
                    let _alone = digests.walking.lock().await;
                    // Another request may have gathered them while this one waited for the lock.
                    let found = match settled() {
                        Some(found) => found,
                        None => {
                            let digest_cache = self.clone();
                            let snapshot = snapshot.clone();
                            let members = repo.members.clone();
                            blocking(move || Ok(Arc::new(digest_cache.gather(&snapshot, &members)))).await?
                        }
                    };
                    digests.found.store(Some(found.clone()));
                    found
                }
            };
            if let Some(held) = found.digests.get(&digest) {
                return Ok(Some(*held));
            }
            trouble = trouble.or_else(|| found.trouble.clone());
        }
        trouble.map_or(Ok(None), Err)
    }

    /// Walks the snapshot's artifacts at the positions `members`.
    fn gather(&self, snapshot: &Snapshot, members: &[usize]) -> GatheredDigests {
        let mut found = GatheredDigests::default();
        let roots =
            Vec::from_iter(members.iter().map(|at| &snapshot.artifacts[*at]).flat_map(Artifact::roots));
        // A local disk is too quick for threads to help.
        let threads = if snapshot.store.is_remote() { snapshot.store.readers() } else { 1 };
        for (walk, trouble) in sync::map(&roots, threads, |root| self.walk(&snapshot.store, root)) {
            found.trouble = found.trouble.or(trouble);
            for (digest, held) in walk.iter() {
                found.digests.entry(*digest).or_insert(*held).is_manifest |= held.is_manifest;
            }
        }
        found
    }

    /// The blobs below `root`, and the first error in reading them. Only a walk with no error is cached.
    fn walk(&self, store: &Store, root: &Descriptor) -> (Walk, Option<Error>) {
        if let Some(walk) = self.walks.get().get(&root.digest) {
            return (walk.clone(), None);
        }
        let graph = store.walk([root]);
        let blobs = graph.blobs.iter().map(|blob| {
            // The walk does not enter a keeper's layers, but one of them is upstream's index, which is served
            // as a manifest.
            let is_manifest = blob.walked || blob.descriptor.is_manifest();
            (blob.descriptor.digest, BlobInfo { size: blob.descriptor.size, is_manifest })
        });
        let walk: Walk = blobs.collect();
        let trouble = graph.unreadable.into_iter().next().map(|(_, error)| error);
        if trouble.is_none() {
            let mut walks = self.walks.get();
            if walks.len() >= REMEMBERED_WALKS {
                walks.clear();
            }
            walks.insert(root.digest, walk.clone());
        }
        (walk, trouble)
    }
}
