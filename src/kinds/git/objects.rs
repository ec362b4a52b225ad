//! The objects in the stored packs of a mirrored Git repository, and walks over its commits and trees.
//!
//! `download` walks them to check that it has fetched everything, and the server to choose what to send to a
//! client.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use gix_hash::{ObjectId, oid};
use gix_object::tree::EntryMode;
use gix_object::{CommitRefIter, Kind, TagRefIter, TreeRefIter};

use super::pack::{self, Decoder, Pack, SHA1, damaged};
use super::record::Held;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::wording::size;

/// A set of object ids.
pub type Ids = HashSet<ObjectId>;

/// The packs of one repository, in memory. An object that several packs have is read from the first.
#[derive(Clone, Default)]
pub struct Objects(pub Vec<Arc<Pack>>);

impl Objects {
    /// Loads the packs of these refs from the store, each once.
    pub fn open(store: &Store, refs: &[Held]) -> Result<Self> {
        let mut objects = Self::default();
        let mut seen = HashSet::new();
        for held in refs {
            for layers in held.packs(store)?.into_iter().filter(|layers| seen.insert(layers[0].digest)) {
                objects.has_room(layers[0].size)?;
                objects.0.push(Arc::new(Pack::open(store, layers)?));
            }
        }
        Ok(objects)
    }

    /// Fails if `more` bytes would take the packs over the size limit for a repository.
    pub fn has_room(&self, more: u64) -> Result<()> {
        if self.0.iter().map(|pack| pack.layers[0].size).fold(more, u64::saturating_add) <= pack::MAX_SIZE {
            return Ok(());
        }
        Err(Error::failed(format!("the repository is larger than the limit of {}", size(pack::MAX_SIZE)))
            .hint("list fewer of its refs, or an archive of the one that you need under `files:`"))
    }

    /// The position of an object's pack, and its offset there.
    pub fn place(&self, id: &oid) -> Result<(usize, u64)> {
        let found = self.0.iter().enumerate().find_map(|(at, pack)| Some((at, pack.find(id)?)));
        found.ok_or_else(|| Error::failed(format!("it lacks the object {id}")))
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { objects: self, decoder: Decoder::default() }
    }
}

/// Reads objects, and keeps its buffers and its cache of delta bases from one read to the next.
pub struct Reader<'a> {
    pub objects: &'a Objects,
    decoder: Decoder,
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
        let (pack, offset) = self.objects.place(id)?;
        let kind = self.objects.0[pack].decode(offset, &mut self.decoder)?;
        Ok((kind, &self.decoder.data))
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

    /// Adds a tree and all below it to `found`, except for what `known` has.
    pub fn add_tree(&mut self, root: ObjectId, known: &Ids, found: &mut Ids) -> Result<()> {
        let mut trees = vec![root];
        while let Some(tree) = trees.pop() {
            if known.contains(&tree) || !found.insert(tree) {
                continue;
            }
            // A submodule's commit is in another repository.
            for (mode, _, id) in self.tree(&tree)?.into_iter().filter(|(mode, ..)| !mode.is_commit()) {
                if mode.is_tree() {
                    trees.push(id);
                } else if !known.contains(&id) {
                    found.insert(id);
                }
            }
        }
        Ok(())
    }
}
