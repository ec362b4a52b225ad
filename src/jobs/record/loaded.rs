//! What `record` has read of its lists, its lock and its store, and how it tells that somebody else has
//! changed them.
//!
//! A *stamp* is what the file system says of a file, and differs once the file has been written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::lists::edit::kept::KeptList;
use crate::lock::kept::KeptLock;
use crate::plan::list::{Component, Lists};
use crate::recording::Known;
use crate::store::{Stamp, Store};
use crate::util::fs;

/// The state of the lists, the lock and the store's index.
#[derive(PartialEq)]
pub struct Stamps {
    files: BTreeMap<PathBuf, Option<[i64; 4]>>,
    /// The names in each folder of lists, so that a list which is added shows too.
    folders: BTreeMap<PathBuf, Option<Vec<PathBuf>>>,
    store: Option<Stamp>,
}

fn stamp(path: &Path) -> Option<[i64; 4]> {
    path.metadata().ok().map(|metadata| fs::stamp(&metadata))
}

impl Stamps {
    pub fn take(lists: &Lists, lock: &Path, store: &Store) -> Self {
        let mut files = BTreeMap::from([(lock.to_owned(), stamp(lock))]);
        let mut folders = BTreeMap::new();
        for source in &lists.sources {
            let file = Path::new(&*source.file);
            let folder = fs::parent(file);
            files.insert(file.to_owned(), stamp(file));
            folders.entry(folder.to_owned()).or_insert_with(|| fs::children(folder).ok());
        }
        Self { files, folders, store: store.stamp().ok().flatten() }
    }
}

/// What was last read from disk.
pub struct Loaded {
    pub stamps: Stamps,
    /// See [`without_entries`].
    pub settings: Lists,
    pub known: Rc<Known>,
    /// Set once the run has written an image or a pin that `known.needs` lacks.
    pub is_behind: bool,
    /// The two files that images are written to. `None` for one that has to be parsed for each write.
    pub list: Option<KeptList>,
    pub lock: Option<KeptLock>,
}

impl Loaded {
    /// Notes that the run itself has written `path`, so that this is no reason to read everything again.
    /// `is_unchanged` says whether the file still has the bytes that were written.
    pub fn note_own_write(&mut self, path: &Path, is_unchanged: impl FnOnce() -> bool) {
        self.is_behind = true;
        // The stamp is taken first, so that an edit shows either in the bytes or in the next stamp.
        let written = stamp(path);
        if is_unchanged() {
            self.stamps.files.insert(path.to_owned(), written);
        }
    }
}

/// The lists with no entries, and with all that gives an entry its meaning, such as variables and architectures.
pub fn without_entries(mut lists: Lists) -> Lists {
    for source in &mut lists.sources {
        for block in source.list.components.values_mut() {
            let Component { depends_on, arch, vars, .. } = std::mem::take(block);
            *block = Component { depends_on, arch, vars, ..Component::default() };
        }
    }
    lists
}
