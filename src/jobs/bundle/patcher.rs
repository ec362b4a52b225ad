//! Makes the patches of a bundle, and checks each by rebuilding its blob.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use super::bases::Candidate;
use super::header::Patched;
use crate::model::digest::{Digest, Hasher};
use crate::model::manifest::Descriptor;
use crate::patch::{self, Effort, Form, Known};
use crate::store::{BlobReader, Store, hashing};
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::Reporter;
use crate::util::sync::Shared;

/// The patches, one after another in a file that has no name.
pub struct Patches {
    pub file: File,
    /// By the digest of the blob that each gives.
    pub made: BTreeMap<Digest, Patched>,
    /// By each one's own digest: where it starts, and its size.
    pub places: HashMap<Digest, (u64, u64)>,
}

/// A patch that gives its blob.
struct Made {
    file: File,
    size: u64,
    bases: Vec<(Digest, u64)>,
}

/// One family's blobs, in turn.
struct Maker<'a> {
    store: &'a Store,
    folder: &'a Path,
    threads: usize,
    reporter: &'a dyn Reporter,
    /// `None`: it cannot be used.
    known: HashMap<(Digest, Form), Option<Known<BlobReader>>>,
}

/// The patches wait in `folder`. A blob whose patch fails or saves little has none.
pub fn make(
    store: &Store,
    families: &[Vec<Candidate>],
    effort: Effort,
    folder: &Path,
    reporter: &dyn Reporter,
) -> Result<Patches> {
    let file = tempfile::tempfile_in(folder).doing("write in", folder)?;
    let patches = Shared::new(Patches { file, made: BTreeMap::new(), places: HashMap::new() });
    let meter = reporter.transfer("patching", Some(families.iter().flatten().map(|one| one.blob.size).sum()));
    let largest = |family: &Vec<Candidate>| family.iter().map(|one| one.blob.size).max().unwrap_or(0);
    let results = patch::each(families, largest, |family, threads| {
        let mut maker = Maker { store, folder, threads, reporter, known: HashMap::new() };
        for candidate in family {
            if let Some(made) = maker.smallest(candidate, effort)? {
                patches.get().add(&candidate.blob, made, folder)?;
            }
            meter.advance(candidate.blob.size);
        }
        Ok(())
    });
    results.into_iter().collect::<Result<()>>().map(|()| patches.into_inner())
}

impl Patches {
    fn add(&mut self, blob: &Descriptor, Made { mut file, size, bases }: Made, folder: &Path) -> Result<()> {
        let start = file.rewind().and_then(|()| self.file.stream_position()).doing("write in", folder)?;
        let patch = hashing(size, |buffer| {
            file.read_exact(buffer).and_then(|()| self.file.write_all(buffer)).doing("write in", folder)
        })?;
        self.places.insert(patch, (start, size));
        self.made.insert(blob.digest, Patched { size: blob.size, patch, bases });
        Ok(())
    }
}

impl Maker<'_> {
    fn smallest(&mut self, candidate: &Candidate, effort: Effort) -> Result<Option<Made>> {
        if self.known.len() > patch::MAX_BASES {
            self.known.retain(|(digest, _), _| candidate.bases.iter().any(|base| base.digest == *digest));
        }
        let ways: &[_] = match (patch::is_gzip(self.store.open_blob(&candidate.blob.digest)?), effort) {
            (false, _) => &[(Form::Plain, effort)],
            (true, Effort::Quick) => &[(Form::Tokens, Effort::Quick)],
            // Tokens win where little has changed, since they need no word on the compressor's choices.
            (true, Effort::Best) => &[(Form::Tokens, Effort::Quick), (Form::Plain, Effort::Best)],
        };
        // A tenth, and what its entries in the bundle take.
        let mut best = None;
        let mut limit = (candidate.blob.size / 10 * 9).saturating_sub(1024);
        for way in ways {
            match self.attempt(candidate, *way, limit) {
                Ok(Some(made)) => (limit, best) = (made.size, Some(made)),
                Err(patch::Failure::Io(cause)) => {
                    let digest = candidate.blob.digest;
                    return Err(Error::io(&format!("make the patch of {digest} in"), self.folder, &cause));
                }
                _ => {}
            }
        }
        Ok(best)
    }

    /// The far side has a base's right bytes, so a corrupt one here would give a patch that works only here.
    fn read(&self, base: &Descriptor, form: Form) -> Option<Known<BlobReader>> {
        let blob = self.store.open_blob(&base.digest).ok()?;
        if blob.clone().hash(drop).ok() != Some(base.digest) {
            self.reporter.warn(&format!(
                "blob {} is corrupt, and no patch rests on it; run `stowage verify --repair`",
                base.digest
            ));
            return None;
        }
        Known::read(blob, base.size, form).ok()
    }

    fn attempt(
        &mut self,
        Candidate { blob, bases }: &Candidate,
        way: (Form, Effort),
        limit: u64,
    ) -> Result<Option<Made>, patch::Failure> {
        let unread =
            Vec::from_iter(bases.iter().filter(|base| !self.known.contains_key(&(base.digest, way.0))));
        let read = crate::util::sync::map(&unread, self.threads, |base| {
            ((base.digest, way.0), self.read(base, way.0))
        });
        self.known.extend(read);
        let usable = bases.iter().filter_map(|base| {
            Some(((base.digest, base.size), self.known.get(&(base.digest, way.0))?.as_ref()?))
        });
        let (bases, known): (Vec<_>, Vec<_>) = usable.unzip();
        let open = |digest: &Digest| self.store.open_blob(digest).map_err(io::Error::other);

        let mut file = tempfile::tempfile_in(self.folder)?;
        let used = patch::make((open(&blob.digest)?, blob.size), &known, way, self.threads, &mut file)?;
        let size = file.stream_position()?;
        let bases = Vec::from_iter(used.into_iter().map(|at| bases[at]));
        if size >= limit {
            return Ok(None);
        }
        file.rewind()?;
        let opened =
            bases.iter().map(|(digest, size)| Ok((open(digest)?, *size))).collect::<io::Result<_>>()?;
        let mut hasher = Hasher::default();
        patch::apply(&file, opened, blob.size, self.threads, |bytes| hasher.write_all(bytes))?;
        Ok((hasher.finish() == blob.digest).then_some(Made { file, size, bases }))
    }
}
