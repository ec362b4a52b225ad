//! Which locks count for some lists. Each list folder's own does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::document::Lock;
use super::pins::PinKey;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};

const FILE_NAME: &str = "stowage.lock";

#[derive(Clone, Debug, Default)]
pub struct LockFiles {
    /// It gets the new pins.
    pub main: PathBuf,
    /// Those that lie with the other lists. They only follow the pins that they have.
    others: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Locks {
    /// An entry has the pin of the folder that first lists it, or else of the first lock that has one.
    pub merged: Lock,
    /// The pins that a folder's lock has otherwise.
    pub rivals: Vec<(PathBuf, Lock)>,
    /// The pins that only other locks have. The main one is to get those that its own folder lists.
    pub inherited: HashSet<PinKey>,
    /// The rest of them, which it is to stay without.
    pub borrowed: HashSet<PinKey>,
}

impl Locks {
    /// The merged lock as each rival would have it. What is needed must be there under each.
    pub fn alternatives(&self) -> Vec<Lock> {
        let with = |(_, rival): &(PathBuf, Lock)| {
            let mut lock = self.merged.clone();
            lock.overlay(rival.clone());
            lock
        };
        self.rivals.iter().map(with).collect()
    }
}

impl LockFiles {
    /// `named` alone, if there is one. Else the main one is in the first of `lists` that is a folder, or in `.`.
    pub fn new(lists: &[PathBuf], named: Option<&Path>) -> Self {
        if let Some(named) = named {
            return Self { main: named.into(), others: Vec::new() };
        }
        let first = lists.iter().find(|path| path.is_dir());
        let main = first.map_or_else(|| FILE_NAME.into(), |folder| folder.join(FILE_NAME));
        let mut seen = HashSet::<PathBuf>::from_iter(main.canonicalize());
        let beside = lists.iter().filter_map(|path| {
            let folder = if path.is_dir() { path } else { crate::util::fs::parent(path) };
            let of_arch = folder.file_name().and_then(|name| name.to_str()?.parse::<Arch>().ok());
            let folders = [folder].into_iter().chain(of_arch.map(|_| crate::util::fs::parent(folder)));
            folders.map(|folder| folder.join(FILE_NAME)).find(|lock| lock.is_file())
        });
        let others = beside.filter(|lock| lock.canonicalize().is_ok_and(|real| seen.insert(real))).collect();
        Self { main, others }
    }

    pub fn exists(&self) -> bool {
        self.main.exists() || !self.others.is_empty()
    }

    /// `listed` gives each pin that the lists ask for, with the place of its entry.
    pub fn load(&self, listed: impl FnOnce() -> Result<Vec<(PinKey, Origin)>>) -> Result<Locks> {
        let main = Lock::load(&self.main)?;
        if self.others.is_empty() {
            return Ok(Locks { merged: main, ..Locks::default() });
        }
        let others = self.others.iter().map(|path| Ok((path.clone(), Lock::load(path)?)));
        let (others, listed) = (others.collect::<Result<Vec<_>>>()?, listed()?);
        let mut merged = Lock::default();
        others.iter().rev().for_each(|(_, lock)| merged.overlay(lock.clone()));
        let listed_with = |lock: &Path| -> HashSet<PinKey> {
            let own = listed.iter().filter(|(_, origin)| {
                lock.parent().is_some_and(|folder| Path::new(&*origin.file).starts_with(folder))
            });
            own.map(|(key, _)| key.clone()).collect()
        };
        let (pinned, own) = (HashSet::<PinKey>::from_iter(main.keys()), listed_with(&self.main));
        let (inherited, borrowed) =
            merged.keys().into_iter().filter(|key| !pinned.contains(key)).partition(|key| own.contains(key));
        merged.overlay(main);
        others.iter().rev().for_each(|(path, lock)| merged.overlay(lock.only(&listed_with(path))));
        let rival = |(path, lock): (PathBuf, Lock)| {
            let keys = HashSet::from_iter(lock.keys().into_iter().filter(|key| !merged.agrees(&lock, key)));
            (!keys.is_empty()).then(|| (path, lock.only(&keys)))
        };
        Ok(Locks { rivals: others.into_iter().filter_map(rival).collect(), merged, inherited, borrowed })
    }

    /// Moves the other locks' pins where a run has moved them from `before` to `after`; with `all`,
    /// also those that were at odds. Returns whether one changed.
    pub fn follow(&self, before: &Lock, after: &Lock, all: bool) -> Result<bool> {
        let pinned: HashSet<PinKey> =
            if self.others.is_empty() { [].into() } else { after.keys().into_iter().collect() };
        let follow = |lock: &mut Lock| {
            let follows =
                |key: &PinKey| if lock.agrees(before, key) { !after.equals(before, key) } else { all };
            let keys = lock.keys().into_iter().filter(|key| pinned.contains(key) && follows(key));
            lock.overlay(after.only(&keys.collect()));
        };
        self.others.iter().try_fold(false, |changed, path| Ok(Lock::edit(path, follow)? || changed))
    }
}
