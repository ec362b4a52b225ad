//! For `export --patch`: makes a patch for each blob that `bases` chose, and checks it by rebuilding the
//! blob.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::bases::Candidate;
use super::header::Patched;
use crate::model::digest::{Digest, Hasher};
use crate::model::manifest::Descriptor;
use crate::patch::{self, Effort, Form, Known};
use crate::store::{BlobReader, Store, hashing};
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::{Meter, Reporter};
use crate::util::sync::Shared;

/// A larger blob is patched by all threads together.
const LARGE: u64 = 8 << 20;
/// A base that has been read is kept if one of this many blobs, from the current one on, needs it.
const LOOK_AHEAD: usize = 4;
/// Where at most this many thousandths of a blob have changed, the token form does well, and may beat the plain one.
const LITTLE_CHANGED: usize = 200;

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

/// Makes the patches for one group of blobs, which tend to share bases.
struct PatchMaker<'a> {
    store: &'a Store,
    folder: &'a Path,
    threads: usize,
    reporter: &'a dyn Reporter,
    meter: &'a dyn Meter,
    /// The bases that have been read so far, in each form. `None` marks a base that cannot be used.
    known: HashMap<(Digest, Form), Option<Known<BlobReader>>>,
}

/// A patch's file, which takes no more bytes once the patch is too large to be of use.
struct LimitedFile {
    file: File,
    size: u64,
    limit: u64,
}

impl Write for LimitedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        if self.size >= self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Makes the patches, with temporary files in `folder`. A blob gets no patch if that fails its check or saves
/// little.
pub fn make(
    store: &Store,
    candidates: &[Candidate],
    effort: Effort,
    folder: &Path,
    reporter: &dyn Reporter,
) -> Result<Patches> {
    let file = tempfile::tempfile_in(folder).doing("write in", folder)?;
    let patches = Shared::new(Patches { file, made: BTreeMap::new(), places: HashMap::new() });
    let meter =
        reporter.transfer("patching", Some(candidates.iter().map(|candidate| candidate.blob.size).sum()));
    // The small blobs are grouped by family. The large ones take turns anyway, so they are one group.
    let mut groups = BTreeMap::<Option<usize>, Vec<&Candidate>>::new();
    for candidate in candidates {
        groups.entry((candidate.blob.size <= LARGE).then_some(candidate.family)).or_default().push(candidate);
    }
    let groups = Vec::from_iter(groups.into_values());
    let largest =
        |group: &Vec<&Candidate>| group.iter().map(|candidate| candidate.blob.size).max().unwrap_or(0);
    let results = patch::each(&groups, largest, |group, threads| {
        let mut maker =
            PatchMaker { store, folder, threads, reporter, meter: &*meter, known: HashMap::new() };
        for (position, candidate) in group.iter().enumerate() {
            maker.forget_bases(&group[position..]);
            if let Some(made) = maker.smallest(candidate, effort)? {
                patches.get().add(&candidate.blob, made, folder)?;
            }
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
    /// Frees the bases that none of the next few `upcoming` blobs needs, once there are many.
    fn forget_bases(&mut self, upcoming: &[&Candidate]) {
        for count in [LOOK_AHEAD, 1] {
            if self.known.len() > patch::MAX_BASES {
                let needed = || upcoming.iter().take(count).flat_map(|candidate| &candidate.bases);
                self.known.retain(|(digest, _), _| needed().any(|base| base.digest == *digest));
            }
        }
    }

    /// The ways to patch a blob that are worth trying, the likeliest first.
    fn ways(&self, candidate: &Candidate, effort: Effort) -> Result<Vec<(Form, Effort)>> {
        let plain = (Form::Plain, effort);
        // Patching the deflate tokens wins where little has changed, since the patch need not record how to
        // recompress.
        let tokens = (Form::Tokens, Effort::Quick);
        let blob = self.store.open_blob(&candidate.blob.digest)?;
        if !patch::is_gzip(blob.clone()) {
            return Ok(vec![plain]);
        }
        let has_changed_much = candidate.changed_thousandths > LITTLE_CHANGED;
        Ok(match patch::is_followed(blob, candidate.blob.size) {
            true if has_changed_much => vec![plain],
            true => vec![plain, tokens],
            // The choices of any other compressor take long to code.
            false if has_changed_much || effort == Effort::Best => vec![tokens, plain],
            false => vec![tokens],
        })
    }

    /// Tries each way that `effort` allows, and returns the smallest patch that is worth sending.
    fn smallest(&mut self, candidate: &Candidate, effort: Effort) -> Result<Option<VerifiedPatch>> {
        let ways = self.ways(candidate, effort)?;
        // Each way moves the meter by an equal share of the blob.
        let meter = self.meter;
        let shown = AtomicU64::new(0);
        let progress = |bytes: u64| {
            let share = bytes / ways.len() as u64;
            shown.fetch_add(share, Relaxed);
            meter.advance(share);
        };
        let mut best = None;
        // A patch must save a tenth of the blob, plus what its own entries in the bundle take.
        let mut limit = (candidate.blob.size / 10 * 9).saturating_sub(1024);
        for way in &ways {
            match self.attempt(candidate, *way, limit, &progress) {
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
        meter.advance(candidate.blob.size.saturating_sub(shown.load(Relaxed)));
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
        candidate: &Candidate,
        way: (Form, Effort),
        limit: u64,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Option<VerifiedPatch>, patch::Failure> {
        let blob = &candidate.blob;
        let bases = if way.0 == Form::Tokens { &candidate.token_bases } else { &candidate.bases };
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

        let mut out = LimitedFile { file: tempfile::tempfile_in(self.folder)?, size: 0, limit };
        let used =
            patch::make((open(&blob.digest)?, blob.size), &known, way, self.threads, &mut out, progress);
        let LimitedFile { mut file, size, .. } = out;
        if size >= limit {
            return Ok(None);
        }
        let bases = Vec::from_iter(used?.into_iter().map(|at| bases[at]));
        file.rewind()?;
        let opened =
            bases.iter().map(|(digest, size)| Ok((open(digest)?, *size))).collect::<io::Result<_>>()?;
        let mut hasher = Hasher::default();
        patch::rehearse(&file, opened, blob.size, self.threads, |bytes| hasher.write_all(bytes))?;
        Ok((hasher.finish() == blob.digest).then_some(VerifiedPatch { file, size, bases }))
    }
}
