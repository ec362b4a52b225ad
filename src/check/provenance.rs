//! Notes in a stored artifact's record which of the sources in the user's list, such as URLs, have given its
//! bytes.
//!
//! After a user changes an entry's source, the store may have the pinned bytes only from the old one. That
//! does not show that the new source has them. With these notes, `download` and `preflight` can tell the two
//! cases apart. A *record* is what the store's index says of one stored artifact.

use std::collections::BTreeSet;

use crate::model::url::{HttpUrl, is_own_url};
use crate::store::{Artifact, SOURCES, View};

/// Adds `sources` to a record, together with those that the store has noted for the same bytes.
pub fn note(artifact: &mut Artifact, view: &View, sources: impl IntoIterator<Item = String>) {
    let held = view.held(artifact.kind, &artifact.name).filter(|held| held.digest() == artifact.digest());
    let known = held.into_iter().chain([&*artifact]).flat_map(|record| record.meta.items(&SOURCES));
    let all: BTreeSet<String> = known.map(str::to_owned).chain(sources).collect();
    artifact.meta.set_items(&SOURCES, all);
}

/// Whether any of `sources` has given these bytes. `None`: the record does not say.
pub fn came_from(artifact: &Artifact, sources: &[String]) -> Option<bool> {
    let mut noted = artifact.meta.items(&SOURCES);
    artifact.meta.has(&SOURCES).then(|| noted.any(|source| sources.iter().any(|listed| listed == source)))
}

/// Whether `url` has given these bytes. For a record with no list of sources, it is enough that the
/// bytes came from the same path, since a mirror has another host.
pub fn came_from_url(artifact: &Artifact, url: &HttpUrl) -> bool {
    let by_source = || artifact.source.as_ref().is_some_and(|source| source.ends_with(url.expose().path()));
    came_from(artifact, &[url.name()]).unwrap_or_else(by_source)
}

pub fn sources(artifact: &Artifact) -> impl Iterator<Item = &str> {
    artifact.meta.items(&SOURCES)
}

/// Whether a list has named these bytes with `path:`.
pub fn is_own(artifact: &Artifact) -> bool {
    sources(artifact).any(is_own_url)
}
