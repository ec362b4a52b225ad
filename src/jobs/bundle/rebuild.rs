//! The step of an import that rebuilds blobs from the bundle's patches.
//!
//! A patch is a blob's difference from other blobs, its *bases*, which this store has or the bundle brings.
//! Rebuilt blobs go into staging, where an import keeps its blobs aside until all have proved good.

use std::collections::{BTreeMap, HashMap};

use super::check::{self, BadBlobs, GET_THE_BASE};
use super::header::{Contents, Patched};
use crate::model::digest::Digest;
use crate::patch;
use crate::store::{BlobReader, Staging};
use crate::util::error::{Error, Result};
use crate::util::progress::{Meter, Reporter};
use crate::util::sync;

/// The patched blobs that the import still lacks.
fn wanted<'a>(staging: &Staging, contents: &'a Contents) -> Vec<(&'a Digest, &'a Patched)> {
    let patches = contents.header.iter().flat_map(|header| &header.patches);
    patches.filter(|(digest, patched)| staging.wants(digest, patched.size)).collect()
}

fn open(staging: &Staging, digest: &Digest) -> Result<BlobReader> {
    staging
        .place_of(digest)
        .ok_or_else(|| Error::failed(format!("blob {digest} is missing")))?
        .open_blob(digest)
}

/// Fails if this store lacks a base that the bundle does not bring. The bundle's layers need not be read yet.
pub fn check_bases_early(staging: &Staging, contents: &Contents) -> Result<()> {
    let Some(header) = &contents.header else { return Ok(()) };
    let is_coming = |(digest, size): &(Digest, u64)| header.brings(digest, *size);
    check_bases(staging, contents, &wanted(staging, contents), is_coming, false)
}

/// Fails if a base of a `wanted` patch is missing or has the wrong size, unless it is still to come. With
/// `hash`, also checks each base's digest.
fn check_bases(
    staging: &Staging,
    contents: &Contents,
    wanted: &[(&Digest, &Patched)],
    is_coming: impl Fn(&(Digest, u64)) -> bool,
    hash: bool,
) -> Result<()> {
    let bases = Vec::from_iter(BTreeMap::from_iter(
        wanted.iter().flat_map(|(_, patched)| &patched.bases).copied().filter(|base| !is_coming(base)),
    ));
    let troubles = sync::map(&bases, sync::cores(), |(digest, size)| match open(staging, digest) {
        Err(_) => Some((*digest, "missing")),
        Ok(blob) if blob.size() != *size || (hash && blob.clone().hash(drop).ok() != Some(*digest)) => {
            Some((*digest, "damaged"))
        }
        Ok(_) => None,
    });
    let troubles: HashMap<Digest, &str> = troubles.into_iter().flatten().collect();
    let fault = |(digest, patched): &(&Digest, &Patched)| {
        let bad = patched
            .bases
            .iter()
            .filter_map(|(base, _)| Some(format!("{base}, which is {}", troubles.get(base)?)));
        let bad = Some(Vec::from_iter(bad)).filter(|bad| !bad.is_empty())?;
        Some((**digest, format!("blob {digest} is a patch against {}", bad.join(", and "))))
    };
    let faults: BadBlobs = wanted.iter().filter_map(fault).collect();
    if faults.is_empty() {
        return Ok(());
    }
    let error = check::touched("this store lacks the base of a patch", &faults, &contents.index, |blob| {
        staging.manifest(&blob.digest)
    });
    Err(match troubles.values().any(|trouble| *trouble == "damaged") {
        true => error.hint(format!("run `stowage verify --repair`; then {GET_THE_BASE}")),
        false => error.hint(GET_THE_BASE),
    })
}

/// Applies the patches that the index needs, and stages each rebuilt blob whose digest is right.
pub fn rebuild(staging: &mut Staging, contents: &Contents, reporter: &dyn Reporter) -> Result<()> {
    let Some(header) = &contents.header else { return Ok(()) };
    if wanted(staging, contents).is_empty() {
        return Ok(());
    }
    let needed = check::whole(staging, contents, true)?.into_iter();
    let needed: HashMap<Digest, u64> =
        needed.map(|blob| (blob.descriptor.digest, blob.descriptor.size)).collect();
    let mut wanted = wanted(staging, contents);
    // Skip a patch that no artifact needs at that size, and one whose blob an interrupted import has rebuilt.
    wanted.retain(|(digest, patched)| {
        needed.get(digest) == Some(&patched.size) && !staging.resume(digest, patched.size)
    });
    let coming: HashMap<Digest, &Patched> =
        wanted.iter().map(|(digest, patched)| (**digest, *patched)).collect();
    let is_coming =
        |(digest, size): &(Digest, u64)| coming.get(digest).is_some_and(|patched| patched.size == *size);
    check_bases(staging, contents, &wanted, is_coming, true)?;
    staging.reserve(wanted.iter().map(|(digest, patched)| (**digest, patched.size)))?;
    let meter = reporter.transfer(
        "rebuilding",
        Some(wanted.iter().map(|(_, patched)| patched.size).fold(0, u64::saturating_add)),
    );
    for round in header.rounds()? {
        let round = Vec::from_iter(round.iter().filter_map(|digest| Some((digest, *coming.get(digest)?))));
        let mut faults = BadBlobs::new();
        let mut rest = &round[..];
        while !rest.is_empty() {
            let sizes = rest.iter().map(|(_, patched)| patched.size);
            let (batch, later) = rest.split_at(batch_length(sizes, staging.make_room()?));
            faults.extend(rebuild_batch(staging, batch, &*meter)?);
            rest = later;
        }
        if !faults.is_empty() {
            let error = check::touched("it has a bad patch", &faults, &contents.index, |blob| {
                staging.manifest(&blob.digest)
            });
            return Err(error.hint("copy it again, or export it without --patch; the store is unchanged"));
        }
    }
    Ok(())
}

/// How many blobs of these `sizes` are rebuilt together: those that fit in `room` bytes, and one more.
fn batch_length(sizes: impl Iterator<Item = u64>, room: u64) -> usize {
    let mut length = 0;
    let mut total = 0u64;
    for size in sizes {
        length += 1;
        total = total.saturating_add(size);
        if total > room {
            break;
        }
    }
    length
}

/// Applies patches whose bases are all there. Returns what is wrong with the bad ones.
fn rebuild_batch(
    staging: &mut Staging,
    batch: &[(&Digest, &Patched)],
    meter: &dyn Meter,
) -> Result<BadBlobs> {
    let shared = &*staging;
    let results = patch::each(
        batch,
        |(_, patched)| patched.size,
        |(digest, patched), threads| rebuild_blob(shared, digest, patched, threads, meter),
    );
    let mut faults = BadBlobs::new();
    let mut failed = Ok(());
    // Accept the good blobs even if another failed.
    for ((digest, patched), result) in batch.iter().zip(results) {
        match result {
            Ok(None) => staging.accept(**digest, patched.size),
            Ok(Some(why)) => drop(faults.insert(**digest, format!("the patch of blob {digest}: {why}"))),
            Err(error) => failed = Err(error),
        }
    }
    failed.map(|()| faults)
}

/// Applies one patch. Returns `None` for a good blob, or else what is wrong with the patch.
fn rebuild_blob(
    staging: &Staging,
    digest: &Digest,
    patched: &Patched,
    threads: usize,
    meter: &dyn Meter,
) -> Result<Option<String>> {
    let bytes = open(staging, &patched.patch)?;
    // One base past the limit is enough for `patch::apply` to refuse the patch.
    let bases = patched.bases.iter().take(patch::MAX_BASES + 1);
    let bases = bases.map(|(base, size)| Ok((open(staging, base)?, *size))).collect::<Result<Vec<_>>>()?;
    let blob = staging.start(digest)?;
    let write = |bytes: &[u8]| {
        meter.advance(bytes.len() as u64);
        blob.write_at(blob.length(), &[bytes]).map_err(std::io::Error::other)
    };
    match patch::apply(bytes, bases, patched.size, threads, write) {
        // A failure to read or write is not the patch's fault, and stops the import. An error from `write`
        // above comes back out of the `io::Error` that wraps it.
        Err(patch::Failure::Io(cause)) => Err(cause
            .downcast()
            .unwrap_or_else(|cause| Error::failed(format!("cannot read a base of {digest}: {cause}")))),
        Err(failure) => Ok(Some(failure.to_string())),
        // `park` keeps the blob only if it has the right digest.
        Ok(()) => Ok((!staging.park(blob, digest)?).then(|| "it gives other bytes".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_ends_with_the_first_blob_past_its_room() {
        for (room, length) in [(0, 1), (10, 2), (29, 2), (30, 3), (u64::MAX, 4)] {
            assert_eq!(batch_length([10, 20, 30, 40].into_iter(), room), length);
        }
    }
}
