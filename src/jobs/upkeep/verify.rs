//! The `verify` job: hashes every blob of a store, checks that none is missing, and verifies again each
//! signature that a record speaks of. `--repair` then sets the bad blobs aside.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::check::signatures::noted;
use crate::model::digest::Digest;
use crate::needs::imported::Imported;
use crate::store::reach;
use crate::store::{BlobReader, Committed, Link, Part, Store, View, Writer};
use crate::util::error::Result;
use crate::util::progress::{Meter, Reporter, Silent};
use crate::util::sync;

/// How much `verify` checked, and what it found wrong.
#[derive(Debug, Serialize)]
pub struct Report {
    pub artifacts: usize,
    pub blobs: usize,
    pub size: u64,
    pub problems: Vec<Problem>,
    /// How many artifacts have signatures that were verified again.
    #[serde(skip_serializing_if = "is_zero")]
    pub signed: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_signed: Vec<NotSigned>,
    /// Why the store may lack something that it was given, until `gc --accept-loss`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<String>,
    /// The blobs of the store's own state and history that are among the problems.
    #[serde(skip)]
    damaged_state: Vec<Digest>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// An artifact whose record names a signer that the store's signatures do not bear out.
#[derive(Debug, Serialize)]
pub struct NotSigned {
    pub artifact: String,
    pub detail: String,
}

/// One blob that is missing or bad.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub digest: Digest,
    pub reason: Reason,
    pub detail: String,
    /// The artifacts that need the blob.
    pub artifacts: BTreeSet<String>,
    pub set_aside: bool,
}

/// What is wrong with a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Missing,
    /// Its bytes do not hash to its digest.
    Corrupt,
    Unreadable,
    /// Its size or content is not what the manifest or state that names it expects.
    Invalid,
}

type Damage = BTreeMap<Digest, (Reason, String)>;

impl Report {
    /// Whether nothing is left to mend: each bad blob has been set aside, and nothing needs it. Each
    /// signature must hold too.
    pub fn ok(&self) -> bool {
        self.not_signed.is_empty()
            && self.problems.iter().all(|problem| problem.set_aside && problem.artifacts.is_empty())
    }
}

/// Checks the whole store. It hashes unused blobs too, since a later download would reuse them unchecked.
pub fn verify(store: &Store, reporter: &dyn Reporter) -> Result<Report> {
    let mut blobs: Vec<(Digest, u64)> = store.list_blobs(&[].into())?.into_iter().collect();
    // The largest go first, so that no core is left with one at the end.
    blobs.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let size = blobs.iter().map(|(_, size)| size).sum();
    let mut damage = hash_all(store, &blobs, &*reporter.transfer("verifying", Some(size)));

    // A blob that a concurrent `gc` deleted is not missing, so look again if the store changed during the
    // check.
    let (committed, linked, gaps) = loop {
        let stamp = store.stamp()?;
        let committed = store.committed()?;
        let linked = committed.linked_blobs(store).all;
        let gaps = gaps(store, &committed, &linked);
        if gaps.is_empty() || store.stamp()? == stamp {
            break (committed, linked, gaps);
        }
    };
    for (digest, gap) in gaps {
        damage.entry(digest).or_insert(gap);
    }
    let Committed { index, state, .. } = committed;
    let mut users =
        reach::users(&index, &damage.keys().copied().collect(), |blob| store.manifest(&blob.digest));
    let mut damaged_state = Vec::new();
    for (link, what) in linked.iter().filter(|(link, _)| damage.contains_key(&link.digest)) {
        users.entry(link.digest).or_default().insert((*what).into());
        damaged_state.push(link.digest);
    }
    let problems = damage.into_iter().map(|(digest, (reason, detail))| {
        let artifacts = users.remove(&digest).unwrap_or_default();
        Problem { digest, reason, detail, artifacts, set_aside: false }
    });
    let view = View::new(store.clone(), index.artifacts);
    let (signed, not_signed) = verify_signatures(&view);
    Ok(Report {
        artifacts: view.artifacts.len(),
        signed,
        not_signed,
        blobs: blobs.len(),
        size,
        problems: problems.collect(),
        loss: state.loss,
        damaged_state,
    })
}

/// Verifies the signatures that the records speak of. Returns how many artifacts passed, and those that failed.
fn verify_signatures(view: &View) -> (usize, Vec<NotSigned>) {
    let results = sync::map(&view.artifacts, sync::cores(), |record| noted::verify_again(view, record, None));
    let mut signed = 0;
    let mut not_signed = Vec::new();
    for (record, result) in view.artifacts.iter().zip(results) {
        match result {
            Ok(signatures) => signed += usize::from(signatures > 0),
            Err(error) => {
                not_signed.push(NotSigned { artifact: reach::label(record), detail: error.message })
            }
        }
    }
    (signed, not_signed)
}

/// The blobs that the index or the state needs, and that are missing, of the wrong size or unparsable.
fn gaps(store: &Store, committed: &Committed, linked: &[(Link, &str)]) -> Damage {
    let graph = store.walk(committed.index.roots());
    let of_artifacts = graph.blobs.iter().map(|blob| (blob.descriptor.digest, blob.descriptor.size));
    let mut damage = Damage::new();
    for (digest, stated) in of_artifacts.chain(linked.iter().map(|(link, _)| (link.digest, link.size))) {
        let fault = match store.blob_size(&digest) {
            None => (Reason::Missing, "it is missing".to_owned()),
            Some(size) if size == stated => continue,
            Some(size) => (Reason::Invalid, format!("it has {size} bytes, and is listed with {stated}")),
        };
        damage.entry(digest).or_insert(fault);
    }
    // An older format's needs were a plain file, whose damage no digest shows.
    if let Some((link, Err(error))) =
        committed.state.parts.get(&Part::Needs).map(|link| (link, Imported::read(committed, store)))
    {
        damage.entry(link.digest).or_insert((Reason::Invalid, error.message));
    }
    for (digest, error) in graph.unreadable {
        damage.entry(digest).or_insert((Reason::Invalid, error.message));
    }
    damage
}

/// Moves the bad blobs out of the way, so that a download or import sees them as missing. Damaged parts of
/// the store's own state are given up.
pub fn repair(store: &Store, report: &mut Report, reporter: &dyn Reporter) -> Result<()> {
    let bad = |problem: &&mut Problem| matches!(problem.reason, Reason::Corrupt | Reason::Unreadable);
    let mut problems: Vec<&mut Problem> = report.problems.iter_mut().filter(bad).collect();
    if problems.is_empty() && report.damaged_state.is_empty() {
        return Ok(());
    }
    let writer = Writer::exclusive(store, reporter)?;
    // Another writer may have mended these blobs while we waited for the lock.
    store.surely(|| {
        problems.retain(|problem| examine(store, &problem.digest, &Silent).is_some());
        Result::<()>::Ok(())
    })?;
    writer.set_aside(&Vec::from_iter(problems.iter().map(|problem| problem.digest)))?;
    for problem in problems {
        problem.set_aside = true;
    }
    if !report.damaged_state.is_empty() {
        let now = store.fresh();
        let committed = now.committed()?;
        let still_damaged =
            now.surely(|| Result::<_>::Ok(gaps(&now, &committed, &committed.linked_blobs(&now).all)))?;
        report.damaged_state.retain(|digest| still_damaged.contains_key(digest));
        writer.give_up_state(&report.damaged_state)?;
        report.loss = store.committed()?.state.loss;
    }
    Ok(())
}

fn hash_all(store: &Store, blobs: &[(Digest, u64)], meter: &dyn Meter) -> Damage {
    let damage =
        sync::map(blobs, store.readers(), |(digest, _)| Some((*digest, examine(store, digest, meter)?)));
    damage.into_iter().flatten().collect()
}

/// Hashes one blob and says what is wrong with it. `None` if it is good or absent.
fn examine(store: &Store, digest: &Digest, meter: &dyn Meter) -> Option<(Reason, String)> {
    let hash = |blob: BlobReader| {
        blob.hash(|step| meter.advance(step)).map_err(|cause| store.unreadable(digest, cause))
    };
    match store.open_blob(digest).and_then(hash) {
        Ok(found) if found == *digest => None,
        Ok(found) => Some((Reason::Corrupt, format!("it is corrupt: its bytes hash to {found}"))),
        Err(error) => store.blob_size(digest).map(|_| (Reason::Unreadable, error.message)),
    }
}
