//! The objects in the stored packs of a mirrored Git repository, and walks over its commits and trees.
//!
//! `download` walks them to check that it has fetched everything, and the server to choose what to send to a
//! client.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use gix_hash::{ObjectId, oid};
use gix_object::tree::EntryMode;
use gix_object::{CommitRefIter, Kind, TagRefIter, TreeRefIter};

use super::decoder::{Decoder, Place};
use super::pack::{Pack, SHA1, damaged};
use super::record::Held;
use crate::store::{REPAIR_HINT, Store};
use crate::util::error::{Error, Result};

/// The memory that one reader has for the objects that it has read last.
const CACHE_SIZE: usize = 16 << 20;

/// A set of object ids.
pub type Ids = HashSet<ObjectId>;

/// A set of objects of one [`Objects`], with a bit for each *number*.
#[derive(Clone, Default)]
pub struct ObjectSet(Vec<u64>);

impl ObjectSet {
    pub fn contains(&self, number: usize) -> bool {
        self.0.get(number / 64).is_some_and(|bits| bits & (1 << (number % 64)) != 0)
    }

    /// Returns whether the object is new in the set.
    pub fn insert(&mut self, number: usize) -> bool {
        let is_new = !self.contains(number);
        self.0.resize(self.0.len().max(number / 64 + 1), 0);
        self.0[number / 64] |= 1 << (number % 64);
        is_new
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }

    /// The numbers in the set, lowest first.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 64).filter(|number| self.contains(*number))
    }
}

/// The packs of one repository, with their indexes in memory. It is cheap to clone.
///
/// The rows of all indexes are counted through, which gives each object a *number*. An object that several
/// packs have is read from the first.
#[derive(Clone, Default)]
pub struct Objects {
    packs: Vec<Arc<Pack>>,
    /// The number of each pack's first row.
    starts: Vec<usize>,
    numbers: Arc<HashMap<ObjectId, u32>>,
}

impl Objects {
    pub fn of(packs: Vec<Arc<Pack>>) -> Self {
        let mut starts = Vec::new();
        let mut numbers = HashMap::with_capacity(packs.iter().map(|pack| pack.rows.len()).sum());
        let mut next = 0;
        for pack in &packs {
            starts.push(next);
            for row in &pack.rows {
                numbers.entry(row.id).or_insert(next as u32);
                next += 1;
            }
        }
        Self { packs, starts, numbers: numbers.into() }
    }

    /// Opens the stored packs of these refs, each once.
    pub fn open(store: &Store, refs: &[Held]) -> Result<Self> {
        let mut packs = Vec::new();
        let mut seen = HashSet::new();
        for held in refs {
            for layers in held.packs(store)?.into_iter().filter(|layers| seen.insert(layers[0].digest)) {
                packs.push(Arc::new(Pack::open(store, layers)?));
            }
        }
        Ok(Self::of(packs))
    }

    /// These packs and one more.
    pub fn with(&self, pack: Arc<Pack>) -> Self {
        Self::of(self.packs.iter().cloned().chain([pack]).collect())
    }

    pub fn packs(&self) -> &[Arc<Pack>] {
        &self.packs
    }

    /// How many numbers there are.
    pub fn count(&self) -> usize {
        self.packs.iter().map(|pack| pack.rows.len()).sum()
    }

    /// An object's number. Fails if no pack has the object.
    pub fn place(&self, id: &oid) -> Result<usize> {
        let number =
            self.numbers.get(id).ok_or_else(|| Error::failed(format!("it lacks the object {id}")))?;
        Ok(*number as usize)
    }

    /// The positions of an object's pack, and of its row there.
    fn row_of(&self, number: usize) -> (usize, usize) {
        let pack = self.starts.partition_point(|start| *start <= number) - 1;
        (pack, number - self.starts[pack])
    }

    pub fn place_of(&self, number: usize) -> Place {
        let (pack, row) = self.row_of(number);
        Place { pack, offset: self.packs[pack].rows[row].offset }
    }

    pub fn id(&self, number: usize) -> ObjectId {
        let (pack, row) = self.row_of(number);
        self.packs[pack].rows[row].id
    }

    pub fn decoder(&self, cache_size: usize) -> Decoder {
        Decoder::new(self.packs.iter().map(|pack| pack.file.clone()).collect(), cache_size)
    }

    /// An object's kind and content. Fails unless they hash to its id.
    pub fn decode(&self, number: usize, decoder: &mut Decoder) -> Result<(Kind, Bytes)> {
        let find = |id: &oid| self.place(id).ok().map(|base| self.place_of(base));
        let (kind, content) = decoder.object(self.place_of(number), find)?;
        let id = self.id(number);
        if gix_object::compute_hash(SHA1, kind, &content).map_err(damaged)? != id {
            return Err(damaged(format!("the object {id} has other content")).hint(REPAIR_HINT));
        }
        Ok((kind, content))
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { objects: self, decoder: self.decoder(CACHE_SIZE), content: Bytes::new() }
    }
}

/// Reads objects, and keeps its caches from one read to the next.
pub struct Reader<'a> {
    pub objects: &'a Objects,
    decoder: Decoder,
    /// The content of the object that was read last.
    content: Bytes,
}

/// What a walk over the history needs to know of a commit.
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// The distance from the start of the walk, where the first commit has depth 1.
    pub depth: u32,
}

impl Reader<'_> {
    /// An object's kind and content. The content is valid until the next read.
    pub fn read(&mut self, id: &oid) -> Result<(Kind, &[u8])> {
        let (kind, content) = self.objects.decode(self.objects.place(id)?, &mut self.decoder)?;
        self.content = content;
        Ok((kind, &self.content[..]))
    }

    /// Like `read`, but fails if the object is of another kind.
    pub fn expect(&mut self, id: &oid, wanted: Kind) -> Result<&[u8]> {
        match self.read(id)? {
            (kind, data) if kind == wanted => Ok(data),
            (kind, _) => Err(Error::failed(format!("{id} is a {kind}, not a {wanted}"))),
        }
    }

    /// Follows annotated tags from `id` to the first object that is not a tag. The tag objects on the way
    /// are added to `tags`.
    pub fn peel(&mut self, mut id: ObjectId, tags: &mut Ids) -> Result<ObjectId> {
        let mut chain = Ids::new();
        while let (Kind::Tag, data) = self.read(&id)?
            && chain.insert(id)
        {
            id = TagRefIter::from_bytes(data, SHA1).target_id().map_err(damaged)?;
        }
        tags.extend(chain);
        Ok(id)
    }

    /// Reads a commit, and notes `depth` in the result.
    pub fn commit(&mut self, id: ObjectId, depth: u32) -> Result<Commit> {
        let data = self.expect(&id, Kind::Commit)?;
        let tree = CommitRefIter::from_bytes(data, SHA1).tree_id().map_err(damaged)?;
        Ok(Commit { id, tree, parents: CommitRefIter::from_bytes(data, SHA1).parent_ids().collect(), depth })
    }

    /// The commits in `tips` and their ancestors, nearest first. The walk does not go on to the parents of
    /// a commit for which `is_last` is true.
    pub fn history(&mut self, tips: &[ObjectId], is_last: impl Fn(&Commit) -> bool) -> Result<Vec<Commit>> {
        let mut seen = Ids::new();
        let mut commits = Vec::new();
        let mut next = VecDeque::from_iter(tips.iter().map(|id| (*id, 1)));
        while let Some((id, depth)) = next.pop_front() {
            if seen.insert(id) {
                let commit = self.commit(id, depth)?;
                if !is_last(&commit) {
                    next.extend(commit.parents.iter().map(|parent| (*parent, depth + 1)));
                }
                commits.push(commit);
            }
        }
        Ok(commits)
    }

    /// The mode, name and id of each entry of a tree.
    pub fn tree(&mut self, id: &oid) -> Result<Vec<(EntryMode, Vec<u8>, ObjectId)>> {
        let entries = TreeRefIter::from_bytes(self.expect(id, Kind::Tree)?, SHA1);
        entries
            .map(|entry| {
                entry.map(|item| (item.mode, item.filename.to_vec(), item.oid.to_owned())).map_err(damaged)
            })
            .collect()
    }

    /// Adds a tree and all below it to `found`, except for what `known` has. Fails if an object is missing.
    pub fn add_tree(&mut self, root: ObjectId, known: &ObjectSet, found: &mut ObjectSet) -> Result<()> {
        let objects = self.objects;
        let mut is_new =
            |id: &oid| objects.place(id).map(|number| !known.contains(number) && found.insert(number));
        let mut trees = Vec::from_iter(is_new(&root)?.then_some(root));
        while let Some(tree) = trees.pop() {
            for entry in TreeRefIter::from_bytes(self.expect(&tree, Kind::Tree)?, SHA1) {
                let entry = entry.map_err(damaged)?;
                // A submodule's commit is in another repository.
                if !entry.mode.is_commit() && is_new(entry.oid)? && entry.mode.is_tree() {
                    trees.push(entry.oid.to_owned());
                }
            }
        }
        Ok(())
    }

    /// Every object that these commits and annotated tags lead to. Fails if one is missing.
    pub fn reached_from(&mut self, tips: impl IntoIterator<Item = ObjectId>) -> Result<ObjectSet> {
        let mut tags = Ids::new();
        let commits = tips.into_iter().map(|tip| self.peel(tip, &mut tags)).collect::<Result<Vec<_>>>()?;
        let mut found = ObjectSet::default();
        for tag in tags {
            found.insert(self.objects.place(&tag)?);
        }
        for commit in self.history(&commits, |_| false)? {
            found.insert(self.objects.place(&commit.id)?);
            self.add_tree(commit.tree, &ObjectSet::default(), &mut found)?;
        }
        Ok(found)
    }
}
