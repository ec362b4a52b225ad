//! The upgrade job: moves the lists and the lock to newer versions, all or nothing.
//!
//! 1. `jobs::outdated` says what is newer, and `moves` changes the versions in the lists.
//! 2. `checksums` brings the checksums and digests of the moved entries up to date.
//! 3. The download job renders and pins the changed lists, as `stowage lock` does.
//!
//! All of that happens in memory. Only then are the files replaced, together.

mod checksums;
mod moves;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use checksums::Restated;
pub use moves::{Left, Move};

use super::download;
use super::outdated::{self, Inquiry};
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::{Status, Summary};
use crate::kinds;
use crate::lists::edit::drafts::Drafts;
use crate::lock::document::Lock;
use crate::lock::files::{HeldLock, LockFiles};
use crate::lock::pins::PinKey;
use crate::lock::update::Update;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::Selection;
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::progress::Reporter;
use crate::util::replace_all::{Replacement, present, replace_all};
use crate::versions::{Newer, Setting, Step, Upgradable};

/// What the user asks of one upgrade.
pub struct Request<'a> {
    pub lists: &'a Lists,
    /// The files and folders that the lists were read from.
    pub paths: Vec<PathBuf>,
    /// The lock that `--lock` names.
    pub lock: Option<PathBuf>,
    /// Chooses what moves. The whole lists are locked, since sites and components may share an entry.
    pub selection: Selection,
    /// Only what one of these words names is moved. With none, everything is.
    pub words: &'a [String],
    pub limit: Step,
    pub is_dry_run: bool,
    /// The store, and how to read manifests.
    pub options: Options,
    /// Adds the flags' mirrors to those of the lists.
    pub add_mirrors: &'a dyn Fn(&mut Mirrors) -> Result<()>,
    pub client: Client,
    pub reporter: Arc<dyn Reporter>,
}

/// What an upgrade did, or in a dry run would do. If it has errors, nothing was written.
#[derive(Default)]
pub struct Upgrade {
    pub moves: Vec<Move>,
    pub checksums: Vec<Restated>,
    pub left: Vec<Left>,
    /// The lists and locks that change.
    pub files: Vec<PathBuf>,
    /// The bytes behind the new pins that the store lacks.
    pub bytes: u64,
    /// The new pins whose size no source tells, so that `bytes` leaves them out.
    pub unknown_sizes: BTreeSet<String>,
    pub errors: Vec<Error>,
}

pub async fn run(request: &Request<'_>) -> Result<Upgrade> {
    let found = request.find_newer().await?;
    let mut drafts = Drafts::default();
    let mut upgrade = Upgrade::default();
    (upgrade.moves, upgrade.left) = moves::choose(&found, request.limit, &mut drafts)?;
    upgrade.errors = unanswered(&found);
    if upgrade.moves.is_empty() || !upgrade.errors.is_empty() {
        return Ok(upgrade);
    }

    let moved = drafts.apply(request.lists)?;
    let lists = match checksums::restate(request, moved, &mut drafts).await {
        Ok((lists, checksums)) => {
            upgrade.checksums = checksums;
            lists
        }
        Err(errors) => return Ok(Upgrade { errors, ..upgrade }),
    };

    let (summary, locks) = request.lock(lists, &upgrade.moves).await?;
    upgrade.errors = failures(&summary);
    if !upgrade.errors.is_empty() {
        return Ok(upgrade);
    }
    upgrade.bytes = summary.bytes;
    upgrade.unknown_sizes = unknown_sizes(&summary, &locks);

    let mut replacements = drafts.into_replacements();
    for lock in &locks {
        replacements.push(lock_replacement(lock)?);
    }
    upgrade.files = replacements.iter().map(|file| file.path.clone()).collect();
    if !request.is_dry_run {
        request.options.store.outage().map_or(Ok(()), Err)?;
        replace_all(&replacements).map_err(|error| error.context("nothing was upgraded"))?;
    }
    Ok(upgrade)
}

impl Request<'_> {
    /// The plan and the options for a run on the `selection` of some lists, which writes no lock.
    fn prepare(&self, lists: &Lists, selection: &Selection) -> Result<(Plan, Options)> {
        let mut plan = lists.plan_shares(&lists.shares(selection, &self.options.scan)?)?;
        (self.add_mirrors)(&mut plan.mirrors)?;
        let mut lock = LockFiles::new(&self.paths, self.lock.as_deref(), lists, selection, kinds::pin_keys)?;
        lock.hold_back();
        Ok((plan, Options { mode: Mode::Pin, lock, ..self.options.clone() }))
    }

    /// What is newer among all that the words name. Fails for a word that names nothing.
    async fn find_newer(&self) -> Result<Vec<Newer>> {
        let known = RefCell::new(BTreeSet::new());
        let unmatched = RefCell::new(BTreeSet::from_iter(self.words));
        let wanted = |upgradable: &Upgradable| {
            known.borrow_mut().extend(upgradable.components.iter().chain([&upgradable.name]).cloned());
            unmatched.borrow_mut().retain(|word| !upgradable.is_named(word));
            self.words.is_empty() || self.words.iter().any(|word| upgradable.is_named(word))
        };
        let (plan, options) = self.prepare(self.lists, &self.selection)?;
        let inquiry = Inquiry {
            lists: self.lists,
            selection: &self.selection,
            plan,
            options,
            limit: self.limit,
            wanted: &wanted,
        };
        let found = outdated::run(inquiry, self.client.clone(), self.reporter.clone()).await?;
        if let Some(word) = unmatched.take().first() {
            let known = known.take();
            return Err(Error::unknown("kind, component or name", word, known.iter().map(String::as_str)));
        }
        Ok(found)
    }

    /// Renders and pins the changed lists. Returns the locks as they are to be.
    async fn lock(&self, lists: Lists, moves: &[Move]) -> Result<(Summary, Vec<HeldLock>)> {
        let whole = lists.whole(&self.selection);
        let (plan, options) = self.prepare(&lists, &whole)?;
        let words = Vec::from_iter(moves.iter().flat_map(|one| &one.update_words).cloned());
        // Only a run that sees all that the lock is for may drop pins from it.
        let owns_lock = self.lock.is_none()
            && whole.arches.is_empty()
            && matches!(&self.paths[..], [folder] if folder.is_dir());
        let files = options.lock.clone();
        let mut outgrown = self.outgrown_pins(&plan, &whole)?;
        let options = Options {
            update: Update((!words.is_empty()).then_some(words)),
            listed: owns_lock.then(|| Arc::new(lists)),
            counts_new_pins: true,
            ..options
        };
        let summary = download::run(plan, options, self.client.clone(), self.reporter.clone()).await?;
        files.hand_new_pins_to_their_folders()?;
        // Manifests may still need what an entry has moved away from.
        let needed = HashSet::<&String>::from_iter(summary.outcomes.iter().map(|outcome| &outcome.name));
        outgrown.retain(|key| !needed.contains(&key.name));
        files.drop_pins(&outgrown)?;
        Ok((summary, files.held_back()))
    }

    /// The pins of the versions that the lists have moved away from. None if other lists may share a lock.
    fn outgrown_pins(&self, new_plan: &Plan, whole: &Selection) -> Result<HashSet<PinKey>> {
        if self.lock.is_some() || !self.paths.iter().all(|path| path.is_dir()) {
            return Ok(HashSet::new());
        }
        let old_plan = self.lists.plan_shares(&self.lists.shares(whole, &self.options.scan)?)?;
        let old = HashSet::<PinKey>::from_iter(kinds::pin_keys(&old_plan));
        Ok(&old - &HashSet::from_iter(kinds::pin_keys(new_plan)))
    }
}

/// One error for each thing that `upgrade` could move, and of which a source has not said what is newer.
fn unanswered(found: &[Newer]) -> Vec<Error> {
    let mut errors = Vec::new();
    for newer in found.iter().filter(|newer| !matches!(newer.upgradable.setting, Setting::Fixed(_))) {
        for doubt in newer.doubts.iter().filter(|doubt| doubt.is_failure) {
            let error = Error::failed(&doubt.reason).context(&newer.upgradable.name);
            errors.push(
                error.at(newer.upgradable.origin.clone()).hint("run again, or name only what is to move"),
            );
        }
    }
    errors
}

/// All that a run could not pin. An entry that fails alike on several architectures has one error.
fn failures(summary: &Summary) -> Vec<Error> {
    let mut errors = Vec::new();
    for outcome in &summary.outcomes {
        if let Some(failure) = &outcome.failure {
            errors.push(Error::from(failure.clone()).context(&outcome.name).at(outcome.origin.clone()));
        }
    }
    errors.dedup_by(|left, right| left.message == right.message);
    errors.extend(summary.errors.iter().cloned());
    errors
}

/// The names that are pinned anew, are not in the store, and have no known size.
fn unknown_sizes(summary: &Summary, locks: &[HeldLock]) -> BTreeSet<String> {
    let mut new_names = HashSet::new();
    for HeldLock { before, after, .. } in locks {
        let keys = after.keys().into_iter();
        let new = keys.filter(|key| before.as_ref().is_none_or(|before| !before.agrees(after, key)));
        new_names.extend(new.map(|key| key.name));
    }
    let sizeless = summary.outcomes.iter().filter(|one| one.status == Status::Resolved && one.size.is_none());
    sizeless.map(|outcome| outcome.name.clone()).filter(|name| new_names.contains(name)).collect()
}

/// Fails if another run has changed the lock since this one read it.
fn lock_replacement(lock: &HeldLock) -> Result<Replacement> {
    let path = fs::real(&lock.path);
    let before = present(&path)?;
    if before.as_ref().map(|_| Lock::load(&path)).transpose()? != lock.before {
        return Err(Error::failed(format!("nothing was upgraded: {} was changed meanwhile", path.display()))
            .hint("run again"));
    }
    Ok(Replacement { path, before, after: lock.after.to_text()?.into_bytes() })
}
