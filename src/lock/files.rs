//! Which locks count for some lists. Each list folder's own does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::document::Lock;
use super::pins::PinKey;
use crate::lock::update::Update;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::Result;

const FILE_NAME: &str = "stowage.lock";

#[derive(Clone, Debug, Default)]
pub struct LockFiles {
    /// It gets the new pins.
    pub main: PathBuf,
    /// Those that lie with the other lists. They only follow the pins that they have.
    others: Vec<PathBuf>,
    /// The pins that the folder of each lock asks for, the main one first. Empty without `others`.
    listed: Vec<HashSet<PinKey>>,
}

#[derive(Default)]
pub struct Locks {
    /// An entry has the pin of the first folder that lists it, or else of the first lock that has one.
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
    pub fn alternatives(&self) -> Vec<(PathBuf, Lock)> {
        let with = |(path, rival): &(PathBuf, Lock)| {
            let mut lock = self.merged.clone();
            lock.overlay(rival.clone());
            (path.clone(), lock)
        };
        self.rivals.iter().map(with).collect()
    }
}

impl LockFiles {
    /// `named` alone, if there is one. Else the main one is in the first of `paths` that is a folder, or in `.`.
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
        let first = paths.iter().find(|path| path.is_dir());
        let main = first.map_or_else(|| FILE_NAME.into(), |folder| folder.join(FILE_NAME));
        let mut seen = HashSet::<PathBuf>::from_iter(main.canonicalize());
        let beside = paths.iter().filter_map(|path| {
            let folder = if path.is_dir() { path } else { crate::util::fs::parent(path) };
            let of_arch = folder.file_name().and_then(|name| name.to_str()?.parse::<Arch>().ok());
            let folders = [folder].into_iter().chain(of_arch.map(|_| crate::util::fs::parent(folder)));
            folders.map(|folder| folder.join(FILE_NAME)).find(|lock| lock.is_file())
        });
        let others: Vec<PathBuf> =
            beside.filter(|lock| lock.canonicalize().is_ok_and(|real| seen.insert(real))).collect();
        let listed = [&main].into_iter().chain(&others).filter(|_| !others.is_empty()).map(|lock| {
            let own = lists.within(lock.parent().unwrap_or(lock)).plan(selection)?;
            Ok(HashSet::from_iter(pin_keys(&own)))
        });
        Ok(Self { listed: listed.collect::<Result<_>>()?, main, others })
    }

    pub fn is_single(&self) -> bool {
        self.others.is_empty()
    }

    pub fn exists(&self) -> bool {
        self.main.exists() || !self.others.is_empty()
    }

    pub fn load(&self) -> Result<Locks> {
        let main = Lock::load(&self.main)?;
        let Some(own) = self.listed.first() else { return Ok(Locks { merged: main, ..Locks::default() }) };
        let pinned = HashSet::<PinKey>::from_iter(main.keys());
        let others = self.others.iter().map(|path| Ok((path, Lock::load(path)?)));
        let all = [Ok((&self.main, main))].into_iter().chain(others).collect::<Result<Vec<_>>>()?;
        let mut merged = Lock::default();
        for (_, lock) in all.iter().rev() {
            merged.overlay(lock.clone());
        }
        for ((_, lock), listed) in all.iter().zip(&self.listed).rev() {
            merged.overlay(lock.only(listed));
        }
        let (inherited, borrowed) =
            merged.keys().into_iter().filter(|key| !pinned.contains(key)).partition(|key| own.contains(key));
        let rival = |((path, lock), listed): (&(&PathBuf, Lock), &HashSet<PinKey>)| {
            // What no folder lists by name comes from `tags:` or manifests.
            let counts =
                |key: &PinKey| listed.contains(key) || self.listed.iter().all(|other| !other.contains(key));
            let keys = HashSet::from_iter(
                lock.keys().into_iter().filter(|key| counts(key) && !merged.agrees(lock, key)),
            );
            (!keys.is_empty()).then(|| ((*path).clone(), lock.only(&keys)))
        };
        Ok(Locks {
            rivals: all.iter().zip(&self.listed).filter_map(rival).collect(),
            merged,
            inherited,
            borrowed,
        })
    }

    /// Moves the other locks' pins where a run has moved them from `before` to `after`, and those that
    /// were at odds if `update` covers their whole section. Returns whether one changed.
    pub fn follow(&self, before: &Lock, after: &Lock, update: &Update) -> Result<bool> {
        let pinned: HashSet<PinKey> =
            if self.others.is_empty() { [].into() } else { after.keys().into_iter().collect() };
        let follow = |lock: &mut Lock| {
            let follows = |key: &PinKey| {
                if lock.agrees(before, key) {
                    !after.equals(before, key)
                } else {
                    update.covers_section(&key.section)
                }
            };
            let keys = lock.keys().into_iter().filter(|key| pinned.contains(key) && follows(key));
            lock.overlay(after.only(&keys.collect()));
        };
        self.others.iter().try_fold(false, |changed, path| Ok(Lock::edit(path, follow)? || changed))
    }
}
