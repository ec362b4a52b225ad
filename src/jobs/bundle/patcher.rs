//! For `export --patch`: makes a patch for each blob that `bases` chose, and checks it by rebuilding the
//! blob.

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

/// All patches of a bundle, one after another in an unnamed temporary file.
pub struct Patches {
    pub file: File,
    /// How each patched blob is rebuilt, by that blob's digest.
    pub made: BTreeMap<Digest, Patched>,
    /// The offset and size of each patch in `file`, by the patch's own digest.
    pub places: HashMap<Digest, (u64, u64)>,
}

/// A patch that has been applied once, and rebuilt the right blob.
struct VerifiedPatch {
    file: File,
    size: u64,
    bases: Vec<(Digest, u64)>,
}

/// Makes the patches for one family of artifacts, whose blobs tend to share bases.
struct PatchMaker<'a> {
    store: &'a Store,
    folder: &'a Path,
    threads: usize,
    reporter: &'a dyn Reporter,
    /// The bases that have been read so far, in each form. `None` marks a base that cannot be used.
    known: HashMap<(Digest, Form), Option<Known<BlobReader>>>,
}

/// Makes the patches, with temporary files in `folder`. A blob gets no patch if that fails its check or saves
/// little.
pub fn make(
    store: &Store,
    families: &[Vec<Candidate>],
    effort: Effort,
    folder: &Path,
    reporter: &dyn Reporter,
) -> Result<Patches> {
    let file = tempfile::tempfile_in(folder).doing("write in", folder)?;
    let patches = Shared::new(Patches { file, made: BTreeMap::new(), places: HashMap::new() });
    let meter = reporter
        .transfer("patching", Some(families.iter().flatten().map(|candidate| candidate.blob.size).sum()));
    let largest =
        |family: &Vec<Candidate>| family.iter().map(|candidate| candidate.blob.size).max().unwrap_or(0);
    let results = patch::each(families, largest, |family, threads| {
        let mut maker = PatchMaker { store, folder, threads, reporter, known: HashMap::new() };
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
    fn add(
        &mut self,
        blob: &Descriptor,
        VerifiedPatch { mut file, size, bases }: VerifiedPatch,
        folder: &Path,
    ) -> Result<()> {
        let start = file.rewind().and_then(|()| self.file.stream_position()).doing("write in", folder)?;
        let patch = hashing(size, |buffer| {
            file.read_exact(buffer).and_then(|()| self.file.write_all(buffer)).doing("write in", folder)
        })?;
        self.places.insert(patch, (start, size));
        self.made.insert(blob.digest, Patched { size: blob.size, patch, bases });
        Ok(())
    }
}

impl PatchMaker<'_> {
    /// Tries each form of patch that `effort` allows, and returns the smallest that is worth sending.
    fn smallest(&mut self, candidate: &Candidate, effort: Effort) -> Result<Option<VerifiedPatch>> {
        if self.known.len() > patch::MAX_BASES {
            self.known.retain(|(digest, _), _| candidate.bases.iter().any(|base| base.digest == *digest));
        }
        let ways: &[_] = match (patch::is_gzip(self.store.open_blob(&candidate.blob.digest)?), effort) {
            (false, _) => &[(Form::Plain, effort)],
            (true, Effort::Quick) => &[(Form::Tokens, Effort::Quick)],
            // Patching the deflate tokens wins where little has changed, since the patch need not record how
            // to recompress.
            (true, Effort::Best) => &[(Form::Tokens, Effort::Quick), (Form::Plain, Effort::Best)],
        };
        let mut best = None;
        // A patch must save a tenth of the blob, plus what its own entries in the bundle take.
        let mut limit = (candidate.blob.size / 10 * 9).saturating_sub(1024);
        for way in ways {
            match self.attempt(candidate, *way, limit) {
                Ok(Some(made)) => {
                    limit = made.size;
                    best = Some(made);
                }
                Err(patch::Failure::Io(cause)) => {
                    let digest = candidate.blob.digest;
                    return Err(Error::io(&format!("make the patch of {digest} in"), self.folder, &cause));
                }
                _ => {}
            }
        }
        Ok(best)
    }

    /// Reads a base after checking its digest. A patch against a corrupt base would not apply on the far
    /// side.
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

    /// Makes one patch. Returns `None` if it has `limit` bytes or more, or does not rebuild the blob.
    fn attempt(
        &mut self,
        Candidate { blob, bases }: &Candidate,
        way: (Form, Effort),
        limit: u64,
    ) -> Result<Option<VerifiedPatch>, patch::Failure> {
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
        let used =
            patch::make((open(&blob.digest)?, blob.size), &known, way, self.threads, &mut file, &|_| {})?;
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
        Ok((hasher.finish() == blob.digest).then_some(VerifiedPatch { file, size, bases }))
    }
}
