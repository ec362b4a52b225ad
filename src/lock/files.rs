//! Finds the lock file of each folder of lists that a run reads, and merges them.
//!
//! A lock holds *pins*, each of which fixes the content that a listed name stands for. With `-r team-a -r
//! team-b`, each folder may have its own `stowage.lock`. The first folder's is the *main* lock. Where two
//! locks pin one entry differently, one wins, and the other is a *rival*. A run that is not to write
//! yet *holds back* its changes: they stay in memory, where later runs with the same [`LockFiles`] see them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::Lock;
use super::pins::PinKey;
use super::update::Update;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::Result;
use crate::util::sync::Shared;

const FILE_NAME: &str = "stowage.lock";

/// Where the locks of a run are.
#[derive(Clone, Debug, Default)]
pub struct LockFiles {
    /// The lock that gets the new pins.
    pub main: PathBuf,
    /// The locks of the other list folders. They gain no pins, but those that they have are kept up to date.
    others: Vec<PathBuf>,
    /// For each lock, the main one first, the pins that its folder's lists ask for. Empty without `others`.
    listed: Vec<HashSet<PinKey>>,
    /// Set by [`LockFiles::hold_back`].
    held: Option<HeldLocks>,
}

/// A change to one lock file that was held back.
#[derive(Clone, Debug)]
pub struct HeldLock {
    pub path: PathBuf,
    /// `None` if there is no such file yet.
    pub before: Option<Lock>,
    pub after: Lock,
}

/// The changes that were held back, by the lock's path. Clones share them.
#[derive(Clone, Default)]
struct HeldLocks(Arc<Shared<BTreeMap<PathBuf, HeldLock>>>);

impl std::fmt::Debug for HeldLocks {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.0.get().keys()).finish()
    }
}

/// What the locks of a run say, taken together.
#[derive(Default)]
pub struct Locks {
    /// An entry has the pin of the first folder that lists it, or else of the first lock that has one.
    pub merged: Lock,
    /// Each lock that disagrees with `merged`, with only the pins on which it does.
    pub rivals: Vec<(PathBuf, Lock)>,
    /// The pins that the main lock lacks although its folder lists them. They are copied into it.
    pub inherited: HashSet<PinKey>,
    /// The other pins that the main lock lacks. The run uses them, but keeps them out of that lock.
    pub borrowed: HashSet<PinKey>,
}

impl Locks {
    /// For each rival, the merged lock with that rival's pins. A store must satisfy each of them too.
    pub fn alternatives(&self) -> Vec<(PathBuf, Lock)> {
        let merged_with = |(path, rival): &(PathBuf, Lock)| {
            let mut lock = self.merged.clone();
            lock.overlay(rival.clone());
            (path.clone(), lock)
        };
        self.rivals.iter().map(merged_with).collect()
    }
}

/// The lock that exists in the folder of a list. For a folder such as `arm64`, that of its parent counts too.
fn lock_beside(list: &Path) -> Option<PathBuf> {
    let folder = if list.is_dir() { list } else { crate::util::fs::parent(list) };
    let arch = folder.file_name().and_then(|name| name.to_str()?.parse::<Arch>().ok());
    let parent = arch.map(|_| crate::util::fs::parent(folder));
    [folder].into_iter().chain(parent).map(|folder| folder.join(FILE_NAME)).find(|lock| lock.is_file())
}

impl LockFiles {
    /// Finds the locks for the lists at `paths`. The main one is in the first path that is a folder, or in `.`.
    /// If `--lock` has `named` one, no other counts.
    ///
    /// `pin_keys` gives the keys of the pins that a plan asks for.
    pub fn new(
        paths: &[PathBuf],
        named: Option<&Path>,
        lists: &Lists,
        selection: &Selection,
        pin_keys: fn(&Plan) -> Vec<PinKey>,
    ) -> Result<Self> {
        if let Some(named) = named {
            return Ok(Self { main: named.into(), ..Self::default() });
        }
        let first_folder = paths.iter().find(|path| path.is_dir());
        let main = first_folder.map_or_else(|| FILE_NAME.into(), |folder| folder.join(FILE_NAME));
        let mut seen = HashSet::<PathBuf>::from_iter(main.canonicalize());
        let others: Vec<PathBuf> = paths
            .iter()
            .filter_map(|path| lock_beside(path))
            .filter(|lock| lock.canonicalize().is_ok_and(|real| seen.insert(real)))
            .collect();
        let mut listed = Vec::new();
        if !others.is_empty() {
            for lock in [&main].into_iter().chain(&others) {
                let plan = lists.within(lock.parent().unwrap_or(lock)).plan(selection)?;
                listed.push(HashSet::from_iter(pin_keys(&plan)));
            }
        }
        Ok(Self { main, others, listed, held: None })
    }

    /// From now on no lock file is written, through this value or its later clones.
    pub fn hold_back(&mut self) {
        self.held.get_or_insert_default();
    }

    pub fn is_held_back(&self) -> bool {
        self.held.is_some()
    }

    /// The locks that would have been made or changed since [`LockFiles::hold_back`].
    pub fn held_back(&self) -> Vec<HeldLock> {
        let Some(HeldLocks(held)) = &self.held else { return Vec::new() };
        held.get().values().filter(|lock| lock.before.as_ref() != Some(&lock.after)).cloned().collect()
    }

    /// Reads one lock, with the changes that were held back.
    fn read(&self, path: &Path) -> Result<Lock> {
        let held = self.held.as_ref().and_then(|held| Some(held.0.get().get(path)?.after.clone()));
        held.map_or_else(|| Lock::load(path), Ok)
    }

    /// Changes one lock, on disk or held back. Returns whether it changed.
    pub fn edit(&self, path: &Path, change: impl FnOnce(&mut Lock)) -> Result<bool> {
        let Some(HeldLocks(held)) = &self.held else { return Lock::edit(path, change) };
        let current = self.read(path)?;
        let mut after = current.clone();
        change(&mut after);
        after.drop_sources_without_pin();
        let mut held = held.get();
        let earlier = held.remove(path);
        let is_changed = after != current || (earlier.is_none() && !path.exists());
        let before = earlier.map_or_else(|| path.exists().then_some(current), |earlier| earlier.before);
        held.insert(path.into(), HeldLock { path: path.into(), before, after });
        Ok(is_changed)
    }

    /// Copies each pin that was held back for the main lock into the other locks whose folders list its entry, and
    /// takes it out of the main lock unless that one's folder lists it too.
    pub fn hand_new_pins_to_their_folders(&self) -> Result<()> {
        let Some(main) = self.held_back().into_iter().find(|held| held.path == self.main) else {
            return Ok(());
        };
        let old = HashSet::<PinKey>::from_iter(main.before.iter().flat_map(Lock::keys));
        let new = &HashSet::from_iter(main.after.keys()) - &old;
        for (path, listed) in self.others.iter().zip(self.listed.iter().skip(1)) {
            let handed = &new & listed;
            self.edit(path, |lock| lock.overlay(main.after.only(&handed)))?;
            let foreign = &handed - &self.listed[0];
            self.edit(&self.main, |lock| lock.retain(|key| !foreign.contains(key)))?;
        }
        Ok(())
    }

    /// Takes these pins out of every lock.
    pub fn drop_pins(&self, keys: &HashSet<PinKey>) -> Result<()> {
        for path in [&self.main].into_iter().chain(&self.others).filter(|_| !keys.is_empty()) {
            self.edit(path, |lock| lock.retain(|key| !keys.contains(key)))?;
        }
        Ok(())
    }

    /// Whether the main lock is the only one.
    pub fn is_single(&self) -> bool {
        self.others.is_empty()
    }

    /// Whether there is any lock on disk.
    pub fn exists(&self) -> bool {
        self.main.exists() || !self.others.is_empty()
    }

    pub fn load(&self) -> Result<Locks> {
        let main = self.read(&self.main)?;
        let Some(listed_by_main) = self.listed.first() else {
            return Ok(Locks { merged: main, ..Locks::default() });
        };
        let pinned_by_main = HashSet::<PinKey>::from_iter(main.keys());
        let mut locks = vec![(&self.main, main)];
        for path in &self.others {
            locks.push((path, self.read(path)?));
        }

        // The last overlay wins, so the locks are laid on in reverse order. The second loop then puts each
        // pin whose own folder lists the entry above those that other locks merely have.
        let mut merged = Lock::default();
        for (_, lock) in locks.iter().rev() {
            merged.overlay(lock.clone());
        }
        for ((_, lock), listed) in locks.iter().zip(&self.listed).rev() {
            merged.overlay(lock.only(listed));
        }

        let (inherited, borrowed) = merged
            .keys()
            .into_iter()
            .filter(|key| !pinned_by_main.contains(key))
            .partition(|key| listed_by_main.contains(key));

        // A lock is a rival only for an entry that its own folder lists. The exception is a pin that no
        // folder lists by name: it comes from `tags:` or manifests, and counts in every lock.
        let is_derived = |key: &PinKey| self.listed.iter().all(|listed| !listed.contains(key));
        let mut rivals = Vec::new();
        for ((path, lock), listed) in locks.iter().zip(&self.listed) {
            let disputed: HashSet<PinKey> = lock
                .keys()
                .into_iter()
                .filter(|key| (listed.contains(key) || is_derived(key)) && !merged.agrees(lock, key))
                .collect();
            if !disputed.is_empty() {
                rivals.push((path.to_path_buf(), lock.only(&disputed)));
            }
        }
        Ok(Locks { merged, rivals, inherited, borrowed })
    }

    /// Updates the other locks after a run that changed the merged lock from `before` to `after`.
    /// Returns whether any of them changed.
    ///
    /// A pin that agreed with `before` moves with the run. One that disagreed moves only if `update`
    /// covers its whole section.
    pub fn follow(&self, before: &Lock, after: &Lock, update: &Update) -> Result<bool> {
        if self.others.is_empty() {
            return Ok(false);
        }
        let still_pinned = HashSet::<PinKey>::from_iter(after.keys());
        let move_pins = |lock: &mut Lock| {
            let moves = |key: &PinKey| {
                if lock.agrees(before, key) {
                    !after.equals(before, key)
                } else {
                    update.covers_section(&key.section)
                }
            };
            let keys = lock.keys().into_iter().filter(|key| still_pinned.contains(key) && moves(key));
            lock.overlay(after.only(&keys.collect()));
        };
        let mut changed = false;
        for path in &self.others {
            changed |= self.edit(path, move_pins)?;
        }
        Ok(changed)
    }
}
