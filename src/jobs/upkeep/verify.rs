//! Hashes every blob of a store, and sets the bad ones aside.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;

use super::reach;
use crate::model::digest::{Digest, Hasher};
use crate::store::{Index, Store, Writer};
use crate::util::error::{IoContext, Result};
use crate::util::progress::{Meter, Reporter, Silent};
use crate::util::sync;

#[derive(Debug, Serialize)]
pub struct Report {
    pub artifacts: usize,
    pub blobs: usize,
    pub size: u64,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub digest: Digest,
    pub reason: Reason,
    pub detail: String,
    /// The artifacts that need the blob.
    pub artifacts: BTreeSet<String>,
    pub set_aside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Missing,
    /// Its bytes are not the ones that its name stands for.
    Corrupt,
    Unreadable,
    /// Its bytes are right, and not what a manifest says they are.
    Invalid,
}

type Faults = BTreeMap<Digest, (Reason, String)>;

impl Report {
    /// Whether nothing is left to mend.
    pub fn ok(&self) -> bool {
        self.problems.iter().all(|problem| problem.set_aside && problem.artifacts.is_empty())
    }
}

/// Also hashes the blobs that nothing reaches, since a later download would take them on trust.
pub fn verify(store: &Store, reporter: &dyn Reporter) -> Result<Report> {
    let mut blobs: Vec<(Digest, u64)> = reach::on_disk(store, &[].into())?.into_iter().collect();
    // The largest go first, so that no core is left with one at the end.
    blobs.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let size = blobs.iter().map(|(_, size)| size).sum();
    let mut faults = hash_all(store, &blobs, &*reporter.transfer("verifying", Some(size)));

    // What was removed and collected while we looked is not missing.
    let (index, gaps) = loop {
        let (stamp, index) = (store.stamp(), store.index()?);
        let gaps = gaps(store, &index);
        if gaps.is_empty() || store.stamp() == stamp {
            break (index, gaps);
        }
    };
    for (digest, gap) in gaps {
        faults.entry(digest).or_insert(gap);
    }
    let mut users = reach::users(&index, &faults.keys().copied().collect(), |d| store.manifest(&d.digest));
    let problems = faults.into_iter().map(|(digest, (reason, detail))| {
        let artifacts = users.remove(&digest).unwrap_or_default();
        Problem { digest, reason, detail, artifacts, set_aside: false }
    });
    Ok(Report { artifacts: index.artifacts.len(), blobs: blobs.len(), size, problems: problems.collect() })
}

/// What the index needs and the store does not have as stated.
fn gaps(store: &Store, index: &Index) -> Faults {
    let (graph, mut faults) = (store.walk(index.roots()), Faults::new());
    for blob in graph.blobs.iter().map(|blob| &blob.descriptor) {
        let fault = match store.blob_size(&blob.digest) {
            None => (Reason::Missing, "it is missing".to_owned()),
            Some(size) if size == blob.size => continue,
            Some(size) => (Reason::Invalid, format!("it has {size} bytes, and is listed with {}", blob.size)),
        };
        faults.entry(blob.digest).or_insert(fault);
    }
    for (digest, error) in graph.unreadable {
        faults.entry(digest).or_insert((Reason::Invalid, error.message));
    }
    faults
}

/// Moves the bad blobs out of the way, so that a download or import sees them as missing.
pub fn repair(store: &Store, report: &mut Report, reporter: &dyn Reporter) -> Result<()> {
    let bad = |problem: &&mut Problem| matches!(problem.reason, Reason::Corrupt | Reason::Unreadable);
    let problems: Vec<&mut Problem> = report.problems.iter_mut().filter(bad).collect();
    if problems.is_empty() {
        return Ok(());
    }
    let _alone = Writer::exclusive(store.root(), reporter)?;
    let dir = store.damaged_dir();
    std::fs::create_dir_all(&dir).doing("create", &dir)?;
    for problem in problems {
        // The writer that we waited for may have mended it.
        if fault(store, &problem.digest, &Silent).is_some() {
            let path = store.blob_path(&problem.digest);
            std::fs::rename(&path, dir.join(problem.digest.hex())).doing("move", &path)?;
            problem.set_aside = true;
        }
    }
    Ok(())
}

fn hash_all(store: &Store, blobs: &[(Digest, u64)], meter: &dyn Meter) -> Faults {
    let faults = sync::map(blobs, sync::cores(), |(digest, _)| Some((*digest, fault(store, digest, meter)?)));
    faults.into_iter().flatten().collect()
}

/// What is wrong with a blob's file, if it is there.
fn fault(store: &Store, digest: &Digest, meter: &dyn Meter) -> Option<(Reason, String)> {
    match hash_file(&store.blob_path(digest), meter) {
        Ok(found) if found == *digest => None,
        Ok(found) => Some((Reason::Corrupt, format!("it is corrupt: its bytes hash to {found}"))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) => Some((Reason::Unreadable, format!("it cannot be read: {cause}"))),
    }
}

pub fn hash_file(path: &Path, meter: &dyn Meter) -> io::Result<Digest> {
    let meta = std::fs::metadata(path)?;
    if !meta.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (mut file, mut hasher) = (std::fs::File::open(path)?, Hasher::default());
    let mut buffer = vec![0; meta.len().clamp(1, 256 << 10) as usize];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finish()),
            n => {
                hasher.update(&buffer[..n]);
                meter.advance(n as u64);
            }
        }
    }
}
