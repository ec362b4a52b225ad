//! For `export --patch`: adds bases that are chosen by their content to those that `bases` chose by name.
//!
//! Such a base may be of any artifact and kind. It is a blob of the far side, or a *sibling*: another new blob
//! of the same bundle. The new blobs are put in order, largest first, and each may rest only on those before
//! it, so no circle can form. Content is compared by sketches; see [`Sketch`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::bases::{Candidate, MIN_SIZE};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::patch::{self, MAX_BASES, Sketch, Uncovered};
use crate::store::{Artifact, Store};
use crate::util::progress::Reporter;
use crate::util::sync;

/// The most bases that content adds for one blob. One that has none by name may get one more.
const MAX_ADDED: usize = 2;
/// A base must bring this many thousandths of a blob that its other bases do not have.
const MIN_GAIN: usize = 5;
/// The longest chain of siblings. An import rebuilds the blobs of a chain one after another.
const MAX_CHAIN: usize = 8;
/// Of the blobs that have one hash, only this many at each end of the order count. This keeps the time from
/// growing with the square of their number.
const HOLDERS: usize = 8;
/// How many blobs are compared with a new blob in full.
const SHORTLIST: usize = 24;
/// The most threads that sketch at once.
const MAX_THREADS: usize = 8;

/// A blob that has been read.
struct Sketched {
    blob: Descriptor,
    sketch: Sketch,
    is_gzip: bool,
    is_new: bool,
}

/// All blobs that may serve as bases: the far side's first, and then the new ones in their order.
struct Pool {
    blobs: Vec<Sketched>,
    positions: HashMap<Digest, usize>,
    /// Each hash with the position of a blob that has it, sorted.
    holders: Vec<(u64, usize)>,
    /// For each blob, how many siblings the longest chain below it has.
    chains: Vec<usize>,
}

/// Adds bases to the `candidates`, and drops those that a patch cannot make smaller. The rest are returned
/// largest first.
///
/// `new` is the bundle's artifacts, `held` is every artifact of this store, and `far` every blob of the far
/// side.
pub fn add_bases(
    store: &Store,
    mut candidates: Vec<Candidate>,
    new: &[Artifact],
    held: &[Artifact],
    far: &HashSet<Digest>,
    reporter: &dyn Reporter,
) -> Vec<Candidate> {
    let mut blobs = BTreeMap::new();
    for candidate in &candidates {
        blobs.insert(candidate.blob.digest, candidate.blob.clone());
        blobs.extend(candidate.bases.iter().map(|base| (base.digest, base.clone())));
    }
    let mut room = search_room(&candidates);
    for blob in likeliest_first(store, &candidates, new, held, far) {
        if blob.size <= room && !blobs.contains_key(&blob.digest) && store.has(&blob) {
            room -= blob.size;
            blobs.insert(blob.digest, blob);
        }
    }
    let mut pool = Pool::read(store, &Vec::from_iter(blobs.into_values()), far, reporter);
    candidates.sort_by_key(|candidate| pool.positions[&candidate.blob.digest]);
    candidates.retain_mut(|candidate| pool.complete(candidate));
    candidates
}

/// How many bytes of the far side's blobs are read beyond those that names suggest. It grows with the bundle,
/// and not with the store.
fn search_room(candidates: &[Candidate]) -> u64 {
    let new: u64 = candidates.iter().map(|candidate| candidate.blob.size).sum();
    new.saturating_mul(64).min(new.saturating_add(256 << 20))
}

/// The words in the last segment of an artifact's name, without its version.
fn words(artifact: &Artifact) -> Vec<String> {
    let (_, family) = artifact.family();
    let last_segment = family.rsplit('/').next().unwrap_or_default();
    let words = last_segment.split(|letter: char| !letter.is_alphabetic());
    words.filter(|word| word.len() > 1).map(str::to_lowercase).collect()
}

/// The far side's blobs that this store has too. Those of an artifact that shares a rare word with a new one
/// come first, and then those that are closest in size to a new blob.
fn likeliest_first(
    store: &Store,
    candidates: &[Candidate],
    new: &[Artifact],
    held: &[Artifact],
    far: &HashSet<Digest>,
) -> Vec<Descriptor> {
    if far.is_empty() || candidates.is_empty() {
        return Vec::new();
    }
    let mut sizes = Vec::from_iter(candidates.iter().map(|candidate| candidate.blob.size));
    sizes.sort_unstable();
    let mut uses = HashMap::<String, usize>::from_iter(new.iter().flat_map(words).map(|word| (word, 0)));
    for word in held.iter().flat_map(words) {
        uses.entry(word).and_modify(|count| *count += 1);
    }
    let mut ranked = Vec::new();
    for artifact in held {
        let rarest = words(artifact).iter().filter_map(|word| uses.get(word)).min().copied();
        for blob in store.walk([&artifact.root]).blobs {
            let Descriptor { digest, size, .. } = blob.descriptor;
            if !blob.walked && size >= MIN_SIZE && far.contains(&digest) {
                let rank = (rarest.unwrap_or(usize::MAX), size_ratio(&sizes, size), digest);
                ranked.push((rank, blob.descriptor.bare()));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, blob)| blob).collect()
}

/// The ratio, in hundredths, between `size` and the closest of the sorted `sizes`. None of them is zero.
fn size_ratio(sizes: &[u64], size: u64) -> u64 {
    let at = sizes.partition_point(|other| *other < size);
    let neighbours = &sizes[at.saturating_sub(1)..sizes.len().min(at + 1)];
    let ratio = |other: &u64| size.max(*other).saturating_mul(100) / size.min(*other);
    neighbours.iter().map(ratio).min().unwrap_or(u64::MAX)
}

impl Pool {
    fn read(store: &Store, blobs: &[Descriptor], far: &HashSet<Digest>, reporter: &dyn Reporter) -> Self {
        let meter = reporter.transfer("comparing", Some(blobs.iter().map(|blob| blob.size).sum()));
        let read = |blob: &Descriptor| {
            let reader = store.open_blob(&blob.digest).ok();
            let is_gzip = reader.clone().is_some_and(patch::is_gzip);
            let sketch = reader.map(|reader| Sketch::read(reader, blob.size)).unwrap_or_default();
            meter.advance(blob.size);
            Sketched { blob: blob.clone(), sketch, is_gzip, is_new: !far.contains(&blob.digest) }
        };
        let mut blobs = sync::map(blobs, sync::cores().min(MAX_THREADS), read);
        blobs.sort_by_key(|one| (one.is_new, Reverse(one.sketch.length), one.blob.digest));
        let mut positions = HashMap::new();
        let mut holders = Vec::new();
        for (position, one) in blobs.iter().enumerate() {
            positions.insert(one.blob.digest, position);
            holders.extend(one.sketch.hashes().iter().map(|hash| (*hash, position)));
        }
        holders.sort_unstable();
        Self { chains: vec![0; blobs.len()], blobs, positions, holders }
    }

    /// Gives a candidate its further bases. Returns whether a patch is worth trying.
    fn complete(&mut self, candidate: &mut Candidate) -> bool {
        let position = self.positions[&candidate.blob.digest];
        let own = &self.blobs[position];
        let sketch_of = |base: &Descriptor| &self.blobs[self.positions[&base.digest]].sketch;
        let mut uncovered = Uncovered::all_of(&own.sketch);
        for base in &candidate.bases {
            uncovered.cover_with(sketch_of(base));
        }
        candidate.changed_thousandths = uncovered.thousandths();
        let most = MAX_ADDED + usize::from(candidate.bases.is_empty());
        let added = self.choose(position, uncovered, most);
        if candidate.bases.len() + added.len() > MAX_BASES {
            let whole = Uncovered::all_of(&own.sketch);
            candidate.bases.sort_by_cached_key(|base| whole.gain(sketch_of(base)) == 0);
            candidate.bases.truncate(MAX_BASES - added.len());
        }
        candidate.token_bases = candidate.bases.clone();
        for at in added {
            let Sketched { blob, is_gzip, is_new, .. } = &self.blobs[at];
            candidate.bases.push(blob.clone());
            candidate.token_bases.extend(is_gzip.then(|| blob.clone()));
            if *is_new {
                self.chains[position] = self.chains[position].max(self.chains[at] + 1);
            }
        }
        !candidate.bases.is_empty() || own.sketch.is_compressible
    }

    /// Picks up to `most` bases for the blob at `position`: each time the one that covers most of the rest.
    fn choose(&self, position: usize, mut uncovered: Uncovered<'_>, most: usize) -> Vec<usize> {
        let own = &self.blobs[position];
        // Each base is read in full, here and by the import, whose work is limited by the blob's size.
        let by_content = own.sketch.length.saturating_mul(8);
        let mut room = by_content.min(own.blob.size.saturating_mul(32)).saturating_add(4 << 20);
        let mut chosen = Vec::new();
        while chosen.len() < most {
            let shortlist = self.shortlist(position, &uncovered, room);
            let gains = shortlist.into_iter().map(|at| (uncovered.gain(&self.blobs[at].sketch), Reverse(at)));
            let Some((_, Reverse(best))) = gains.filter(|(gain, _)| *gain >= MIN_GAIN).max() else { break };
            uncovered.cover_with(&self.blobs[best].sketch);
            room -= self.blobs[best].sketch.length;
            chosen.push(best);
        }
        chosen
    }

    /// The blobs before `position` that have the most uncovered hashes, and unpack to `room` bytes at most.
    fn shortlist(&self, position: usize, uncovered: &Uncovered<'_>, room: u64) -> Vec<usize> {
        let mut votes = HashMap::<usize, usize>::new();
        for hash in uncovered.hashes() {
            let start = self.holders.partition_point(|holder| *holder < (*hash, 0));
            let end = self.holders.partition_point(|holder| *holder < (*hash, position));
            let holders = &self.holders[start..end];
            let (first, rest) = holders.split_at(holders.len().min(HOLDERS));
            for (_, at) in first.iter().chain(rest.iter().rev().take(HOLDERS)) {
                *votes.entry(*at).or_default() += 1;
            }
        }
        let mut shortlist = Vec::from_iter(votes.keys().copied());
        shortlist.retain(|at| self.chains[*at] < MAX_CHAIN && self.blobs[*at].sketch.length <= room);
        shortlist.sort_by_key(|at| (Reverse(votes[at]), *at));
        shortlist.truncate(SHORTLIST);
        shortlist
    }
}
