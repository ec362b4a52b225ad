//! Reads a commit's trees to find its submodules and its Git LFS objects.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::attributes::{Attributes, Macros};
use super::config;
use super::note::{Parts, Pointer, Submodule};
use crate::kinds::git::objects::{Objects, Reader};
use crate::kinds::git::record::Held;
use crate::kinds::git::refs::Id;
use crate::model::digest::Digest;
use crate::store::Store;
use crate::util::error::{Error, Result};

const ATTRIBUTES: &[u8] = b".gitattributes";
/// Git LFS takes no longer file for a pointer.
const MAX_POINTER_SIZE: usize = 1024;
const POINTER_VERSIONS: [&str; 3] =
    ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1", "http://git-media.io/v/2"];
/// How many files and folders are looked at in one commit. A few trees can name each other to no end.
const MAX_ENTRIES: usize = 10_000_000;

/// The parts of the commit of each of `refs`, which are of one repository.
pub fn parts_of(store: &Store, refs: &[Held]) -> Result<Vec<Result<Parts>>> {
    let objects = Objects::open(store, refs)?;
    let mut scanner = Scanner { reader: objects.reader(), may_have_parts: HashMap::new() };
    Ok(refs.iter().map(|held| scanner.commit(held.target.commit.0)).collect())
}

/// Reads the commits of one repository.
struct Scanner<'a> {
    reader: Reader<'a>,
    /// For each tree that was read: whether it, or one below, has a submodule or attributes that may mean LFS.
    /// Refs share most of their trees, so each is read once for this.
    may_have_parts: HashMap<ObjectId, bool>,
}

/// What one tree shows, without a look into its folders.
#[derive(Clone, Default)]
struct Glance {
    /// It has a submodule, or attributes that may mean LFS.
    has_own_parts: bool,
    folders: Vec<ObjectId>,
}

/// A folder that has yet to be read.
struct Folder {
    tree: ObjectId,
    /// Empty, or with a `/` at its end.
    path: String,
    /// The `.gitattributes` of the folders above it, the top one first.
    attributes: Vec<Rc<Attributes>>,
}

impl Scanner<'_> {
    fn commit(&mut self, commit: ObjectId) -> Result<Parts> {
        let top = self.reader.commit(commit, 1)?.tree;
        let mut parts = Parts::default();
        if !self.may_have_parts(top)? {
            return Ok(parts);
        }
        let links = self.walk(top, &mut parts)?;
        parts.note.lfs_objects = parts.pointers.len();
        parts.note.submodules = submodules(&self.settings(top, b".gitmodules")?, links);
        if parts.note.lfs_objects > 0 {
            let mut settings = BTreeMap::from_iter(self.settings(top, b".lfsconfig")?);
            parts.note.lfs_url = settings.remove("lfs.url").or(settings.remove("remote.origin.lfsurl"));
        }
        Ok(parts)
    }

    fn may_have_parts(&mut self, top: ObjectId) -> Result<bool> {
        // A tree is visited twice: first to queue its folders, and then with their answers at hand.
        let mut open: Vec<(ObjectId, Option<Glance>)> = vec![(top, None)];
        while let Some((tree, visited)) = open.pop() {
            match visited {
                _ if self.may_have_parts.contains_key(&tree) => {}
                Some(Glance { has_own_parts, folders }) => {
                    let has_below = folders.iter().any(|id| self.may_have_parts.get(id) == Some(&true));
                    self.may_have_parts.insert(tree, has_own_parts || has_below);
                }
                None => {
                    let glance = self.glance(tree)?;
                    open.push((tree, Some(glance.clone())));
                    open.extend(glance.folders.into_iter().map(|id| (id, None)));
                }
            }
        }
        Ok(self.may_have_parts.get(&top) == Some(&true))
    }

    fn glance(&mut self, tree: ObjectId) -> Result<Glance> {
        let mut glance = Glance::default();
        for (mode, name, id) in self.reader.tree(&tree)? {
            if mode.is_tree() {
                glance.folders.push(id);
            } else if mode.is_commit() || (name == ATTRIBUTES && self.text(id)?.contains("filter=lfs")) {
                glance.has_own_parts = true;
            }
        }
        Ok(glance)
    }

    /// Adds the LFS objects to `parts`, and returns the commit of each submodule by its path.
    fn walk(&mut self, top: ObjectId, parts: &mut Parts) -> Result<BTreeMap<String, ObjectId>> {
        let mut links = BTreeMap::new();
        let mut macros = Macros::new();
        let mut seen = 0;
        let mut open = vec![Folder { tree: top, path: String::new(), attributes: Vec::new() }];
        while let Some(mut folder) = open.pop() {
            let entries = self.reader.tree(&folder.tree)?;
            seen += entries.len();
            if seen > MAX_ENTRIES {
                return Err(Error::failed(format!("it has more files than the limit of {MAX_ENTRIES}")));
            }
            if let Some((.., id)) =
                entries.iter().find(|(mode, name, _)| mode.is_blob() && name == ATTRIBUTES)
            {
                folder.attributes.push(Rc::new(Attributes::read(
                    &self.text(*id)?,
                    &folder.path,
                    &mut macros,
                )));
            }
            // With a macro, a folder can use LFS and never name it.
            let is_near_lfs = !macros.is_empty() || folder.attributes.iter().any(|file| file.uses_lfs());
            for (mode, name, id) in entries {
                let path = format!("{}{}", folder.path, String::from_utf8_lossy(&name));
                if mode.is_commit() {
                    links.insert(path, id);
                } else if mode.is_tree() && (is_near_lfs || self.may_have_parts(id)?) {
                    open.push(Folder { tree: id, path: path + "/", attributes: folder.attributes.clone() });
                } else if mode.is_blob() && is_lfs(&folder.attributes, &path) {
                    parts.pointers.extend(read_pointer(self.reader.expect(&id, Kind::Blob)?));
                }
            }
        }
        Ok(links)
    }

    fn text(&mut self, blob: ObjectId) -> Result<String> {
        Ok(String::from_utf8_lossy(self.reader.expect(&blob, Kind::Blob)?).into_owned())
    }

    /// The settings in a file of the top folder. There are none if there is no such file.
    fn settings(&mut self, top: ObjectId, file: &[u8]) -> Result<Vec<(String, String)>> {
        let entries = self.reader.tree(&top)?;
        match entries.iter().find(|(mode, name, _)| mode.is_blob() && name == file) {
            Some((.., id)) => Ok(config::read(&self.text(*id)?)),
            None => Ok(Vec::new()),
        }
    }
}

/// The nearest `.gitattributes` that matches a file decides.
fn is_lfs(attributes: &[Rc<Attributes>], path: &str) -> bool {
    attributes.iter().rev().find_map(|file| file.is_lfs(path)) == Some(true)
}

/// The submodules that a clone fetches: those that have a commit and a URL, and are not `update = none`.
/// Of two sections with one path, the later counts.
fn submodules(in_order: &[(String, String)], mut links: BTreeMap<String, ObjectId>) -> Vec<Submodule> {
    let mut found = Vec::new();
    let settings = BTreeMap::from_iter(in_order.iter().cloned());
    for (key, path) in in_order.iter().rev().filter(|(key, value)| settings.get(key) == Some(value)) {
        let Some(section) = key.strip_suffix(".path").filter(|key| key.starts_with("submodule.")) else {
            continue;
        };
        let setting = |name: &str| settings.get(&format!("{section}.{name}"));
        let is_skipped = setting("update").is_some_and(|update| update == "none");
        let path = path.trim_end_matches('/');
        if let Some(commit) = links.remove(path)
            && let Some(url) = setting("url").filter(|_| !is_skipped)
        {
            found.push(Submodule { path: path.to_owned(), url: url.clone(), commit: Id(commit) });
        }
    }
    found.sort_by(|one, other| one.path.cmp(&other.path));
    found
}

/// `None` if the file is no pointer, or stands for an empty object. Git LFS fetches nothing for either.
fn read_pointer(file: &[u8]) -> Option<Pointer> {
    let text = std::str::from_utf8(file).ok().filter(|text| text.len() < MAX_POINTER_SIZE)?.trim();
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
    let version = text.lines().next()?.strip_prefix("version ")?;
    let digest = Digest::from_hex(value("oid sha256:")?).ok()?;
    let size = value("size ")?.parse().ok()?;
    (POINTER_VERSIONS.contains(&version) && size > 0).then_some(Pointer { digest, size })
}
