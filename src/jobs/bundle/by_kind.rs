//! `export --kind`: keeps only some kinds of record, and says how a node can take a bundle of images.

use std::collections::HashSet;
use std::path::Path;

use crate::kinds;
use crate::store::{Artifact, Kind, Store, reach};
use crate::util::error::{Error, Result};
use crate::util::wording::join;

/// Whether records of this kind only go with others, as signatures and a repository's keys do.
fn accompanies(kind: Kind) -> bool {
    kind.follows_subject() || !kinds::rules(kind).is_listed
}

/// The records of the `wanted` kinds, with their referrers and their distros' keys. Fails if one of the kinds
/// has no record.
pub fn choose(store: &Store, records: Vec<Artifact>, wanted: &[Kind]) -> Result<Vec<Artifact>> {
    if wanted.is_empty() {
        return Ok(records);
    }
    if let Some(kind) = wanted.iter().find(|kind| accompanies(**kind)) {
        let own = join(Kind::ALL.into_iter().filter(|kind| !accompanies(*kind)));
        return Err(Error::invalid(format!("a record of the kind {kind} goes with what it belongs to"))
            .hint(format!("give --kind one of {own}")));
    }
    let (mut chosen, rest): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| wanted.contains(&record.kind));
    if let Some(kind) = wanted.iter().find(|kind| chosen.iter().all(|record| record.kind != **kind)) {
        return Err(Error::failed(format!("there is nothing of the kind {kind} to export"))
            .hint("see `stowage list`, or leave it out of --kind"));
    }
    let companions = rest.into_iter().filter(|record| accompanies(record.kind));
    let (referrers, mut metadata): (Vec<_>, Vec<_>) =
        companions.partition(|record| record.kind.follows_subject());
    let distros = HashSet::<&str>::from_iter(chosen.iter().filter_map(Artifact::distro));
    metadata.retain(|file| file.distro().is_some_and(|name| distros.contains(name)));
    let (referrers, _) = reach::referrers_of(store, &chosen, referrers);
    chosen.extend(metadata.into_iter().chain(referrers));
    Ok(chosen)
}

/// Why k3s and RKE2 would pass over a bundle of images that is written to `output`, if they would.
pub fn why_passed_over(output: &Path, split: Option<u64>) -> Option<&'static str> {
    let is_stream = output == Path::new("-") || output.metadata().is_ok_and(|meta| !meta.is_file());
    if split.is_some() {
        Some("containerd takes no parts: on a node, join them with `cat` into one .tar file")
    } else if is_stream || output.extension().is_some_and(|end| end == "tar") {
        None
    } else {
        Some("k3s and RKE2 pass over a file whose name does not end in .tar")
    }
}
