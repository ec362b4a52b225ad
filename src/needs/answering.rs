//! Finds the records with which the server may answer a name, as a pod or a deployer's source writes it.
//!
//! A name may be upstream's own, or may have the mirror's host in front. A store does not know that host, so here
//! any host may be the mirror. That suits a job that decides what to keep, and `preflight` is stricter.
//!
//! The lookups are those of the server: this file has the registry API's, and each kind has those of its own paths.
//! Each function returns positions in the view's records.

use std::collections::{BTreeSet, HashSet};

use crate::check::in_cluster::fetch::chosen_tag;
use crate::discover::gitops::{Source, SourceType};
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::store::View;
use crate::store::names::{Lookup, Repo};
use crate::util::sync::Keyed;

/// The records that a pull of `written` may get now, by its tag and by its digest.
pub fn image(view: &View, written: &str) -> BTreeSet<usize> {
    let Ok(image) = written.parse::<Reference>() else { return BTreeSet::new() };
    let mut found = BTreeSet::new();
    if let Some(tag) = &image.tag {
        found.extend(tagged(view, &image, tag));
    }
    if let Some(digest) = image.digest {
        found.extend(build(view, written, digest));
    }
    found
}

/// The records in the repository of `written` that hold the index, manifest or config `digest`. Superseded ones
/// count, and so does one that cannot be read.
pub fn build(view: &View, written: &str, digest: Digest) -> BTreeSet<usize> {
    let Ok(image) = written.parse::<Reference>() else { return BTreeSet::new() };
    let members = repositories(view, &image).into_iter().flat_map(|repo| repo.members.iter().copied());
    members.filter(|position| may_hold(view, *position, digest)).collect()
}

/// The records that a deployer may get for a chart, an OCI artifact, a Git revision or a file.
pub fn source(view: &View, source: &Source) -> BTreeSet<usize> {
    match source.kind {
        SourceType::Artifact if source.version.is_none() => image(view, &source.url),
        SourceType::Artifact => in_range(view, source),
        SourceType::Chart if source.url.starts_with("oci://") => in_range(view, source),
        _ => kinds::in_clusters().flat_map(|kind| kind.answering(view, source)).collect(),
    }
}

/// The values of `ns` with which a pull may arrive: its registry if the node was sent to the mirror in place of
/// that, and none if that registry is the mirror.
fn namespaces(image: &Reference) -> [Option<&str>; 2] {
    [Some(&image.registry), None]
}

/// The repositories that the server may take an image's name for.
pub fn repositories<'a>(view: &'a View, image: &Reference) -> Vec<&'a Repo> {
    namespaces(image).into_iter().flat_map(|ns| view.names().candidates(&image.repository, ns)).collect()
}

/// The records that a tag gives. A short name that is ambiguous gives all that it may mean.
fn tagged(view: &View, image: &Reference, tag: &str) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for ns in namespaces(image) {
        match view.names().tag(&view.artifacts, &image.repository, ns, tag) {
            Lookup::Found(position) => found.extend([position]),
            Lookup::Ambiguous(_) => {
                let repos = view.names().candidates(&image.repository, ns);
                found.extend(repos.iter().filter_map(|repo| repo.tags.get(tag).copied()));
            }
            Lookup::Missing => {}
        }
    }
    found
}

/// The digests that one record reaches, or `None` if some of its manifests cannot be read.
struct Reached(Option<HashSet<Digest>>);

/// Whether a record reaches the index, manifest or config `digest`, or cannot be read.
pub fn may_hold(view: &View, position: usize, digest: Digest) -> bool {
    let walk = || {
        let record = &view.artifacts[position];
        let graph = view.store.walk(record.roots().chain(&record.answer));
        let blobs = graph.blobs.iter().map(|blob| blob.descriptor.digest);
        let origins = record.slots.iter().map(|slot| slot.origin);
        Reached(graph.unreadable.is_empty().then(|| blobs.chain(origins).collect()))
    };
    let walks = view.derived(Keyed::<usize, std::sync::OnceLock<Reached>>::default);
    let cell = walks.get_or(position, std::sync::OnceLock::new);
    cell.get_or_init(walk).0.as_ref().is_none_or(|digests| digests.contains(&digest))
}

/// The records of the version that a client chooses among a repository's tags.
fn in_range(view: &View, source: &Source) -> BTreeSet<usize> {
    let Ok(image) = source.url.parse::<Reference>() else { return BTreeSet::new() };
    let chosen = repositories(view, &image)
        .into_iter()
        .filter_map(|repo| chosen_tag(source, repo.tags.keys().cloned().collect()));
    chosen.flat_map(|tag| tagged(view, &image, &tag)).collect()
}
