//! The state of one run of `record`: its lists, lock and store. The kinds' recorders use it through the
//! [`Session`] trait.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Notify};
use tokio_util::task::TaskTracker;

use super::allow::Allowed;
use super::batches::Batches;
use super::loaded::{Loaded, Stamps, without_entries};
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::Outcome;
use crate::jobs::download;
use crate::lists::edit::kept::KeptList;
use crate::lists::edit::recorded::RecordedList;
use crate::lock::document::Lock;
use crate::lock::files::LockFiles;
use crate::lock::kept::KeptLock;
use crate::model::platform::Arch;
use crate::needs::manifests::gather::gather_stored;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::Selection;
use crate::recording::{IMAGES, Known, NewEntry, Session};
use crate::store::{View, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::progress::Reporter;

/// Whether a reading of the lists and the lock has to include the images that the run itself has written.
#[derive(Clone, Copy, PartialEq)]
enum OwnWrites {
    MustHave,
    MayLack,
}

/// What the recorders of one run share.
pub struct RecordSession {
    pub list: RecordedList,
    pub client: Client,
    pub allowed: Allowed,
    /// The latest outcome for each name and architecture.
    pub outcomes: RefCell<HashMap<(String, Arch), Outcome>>,
    /// Notified when an entry is added to the list.
    pub added: Notify,
    pub batches: Batches,
    pub reporter: Arc<dyn Reporter>,
    folder: PathBuf,
    options: Options,
    mirrors: Mirrors,
    writer: Writer,
    tasks: TaskTracker,
    loaded: Mutex<Option<Loaded>>,
}

impl RecordSession {
    /// Opens the store, and creates the recorded list if needed. Fails if that list would not be read with
    /// the folder's others.
    pub async fn start(options: super::Options, client: Client, reporter: Arc<dyn Reporter>) -> Result<Self> {
        let super::Options { folder, store, mirrors, allowed } = options;
        if folder.exists() && !folder.is_dir() {
            return Err(Error::invalid(format!("{} is not a folder", folder.display()))
                .hint("name the folder of lists with -r; recorded.yml is written into it"));
        }
        let list = RecordedList::in_folder(&folder);
        // The folder has to be there for the lock to go into it.
        list.add(&[])?;
        let lock = LockFiles::new(
            std::slice::from_ref(&folder),
            None,
            &Lists::default(),
            &Selection::default(),
            crate::kinds::pin_keys,
        )?;
        let writer = Writer::open(&store, &*reporter)?;
        let options =
            Options { command: Some("record"), is_awaited: true, store, lock, ..Options::default() };
        let run = Self {
            list,
            client,
            allowed,
            outcomes: RefCell::default(),
            added: Notify::new(),
            batches: Batches::default(),
            reporter,
            folder,
            options,
            mirrors,
            writer,
            tasks: TaskTracker::new(),
            loaded: Mutex::default(),
        };
        let loaded = run.load(&Lists::default()).await?;
        if loaded.settings.sources.iter().all(|source| Path::new(&*source.file) != run.list.0) {
            return Err(Error::invalid(format!("{} is not read as one of the lists", run.list.0.display()))
                .hint(
                    "turn the folder into stowage's own lists with `stowage convert`, or record into another",
                ));
        }
        for (origin, warning) in loaded.settings.warnings.iter() {
            run.reporter.warn(&format!("{origin}: {warning}"));
        }
        *run.loaded.lock().await = Some(loaded);
        Ok(run)
    }

    fn stamps(&self, lists: &Lists) -> Stamps {
        Stamps::take(lists, &self.options.lock.main, &self.writer)
    }

    /// Reads the lists, with stamps that were taken before. `likely` are the lists as they last were.
    async fn read_lists(&self, likely: &Lists) -> Result<(Lists, Stamps)> {
        let mut stamps = self.stamps(likely);
        let read = || {
            let paths = [self.folder.clone()];
            blocking(move || Lists::load(&paths))
        };
        let mut lists = read().await?;
        let files = |lists: &Lists| Vec::from_iter(lists.sources.iter().map(|source| source.file.clone()));
        if files(&lists) != files(likely) {
            stamps = self.stamps(&lists);
            lists = read().await?;
        }
        Ok((lists, stamps))
    }

    async fn load(&self, likely: &Lists) -> Result<Loaded> {
        let list = self.list.clone();
        if !list.0.exists() {
            blocking(move || list.add(&[])).await?;
        }
        let (lists, stamps) = self.read_lists(likely).await?;
        let list = self.list.clone();
        let files = self.options.lock.clone();
        let store = self.options.store.fresh();
        let read = move || {
            let lock = files.load()?.merged;
            let kept_lock = KeptLock::read(&files.main, &lock, IMAGES);
            Ok((lock, kept_lock, KeptList::read(&list, IMAGES), View::read(store)?))
        };
        let (lock, kept_lock, kept_list, view) = blocking(read).await?;
        let needs =
            gather_stored(&lists, &Selection::default(), &self.mirrors, &view, lock, &Default::default())
                .await?;
        let size = crate::kinds::pin_keys(&needs.plan).len() / needs.plan.arches.len().max(1);
        let size = size.max(view.artifacts.len());
        Ok(Loaded {
            stamps,
            settings: without_entries(lists),
            known: Rc::new(Known { needs, view, size, added: RefCell::default() }),
            is_behind: false,
            list: kept_list,
            lock: kept_lock,
        })
    }

    /// Locks what was read, after reading it again if it is out of date.
    async fn loaded(&self, own_writes: OwnWrites) -> Result<MappedMutexGuard<'_, Loaded>> {
        let mut slot = self.loaded.lock().await;
        let is_current = |loaded: &Loaded| {
            (own_writes == OwnWrites::MayLack || !loaded.is_behind)
                && loaded.stamps == self.stamps(&loaded.settings)
        };
        if !slot.as_ref().is_some_and(is_current) {
            let likely = slot.as_ref().map(|loaded| loaded.settings.clone()).unwrap_or_default();
            *slot = Some(self.load(&likely).await?);
        }
        MutexGuard::try_map(slot, Option::as_mut).map_err(|_| Error::failed("the lists were not read"))
    }

    /// Adds images to the list as it is kept in memory. Returns false if that cannot be done.
    async fn add_to_kept_list(&self, entries: &[NewEntry]) -> Result<bool> {
        let mut loaded = self.loaded(OwnWrites::MayLack).await?;
        let Some(kept) = &loaded.list else { return Ok(false) };
        let new = Vec::from_iter(entries.iter().filter(|entry| !kept.has(entry)).cloned());
        if new.is_empty() {
            return Ok(true);
        }
        // Try the entries out first: one that makes the lists invalid would stop all recording.
        let mut lists = loaded.settings.clone();
        self.list.draft_alone(&new, &mut lists)?;
        let plan = lists.plan(&Selection::default())?;
        let kept = loaded.list.take();
        let entries = new.clone();
        let write = move || kept.map_or(Ok(None), |kept| kept.add(&entries));
        let Some(kept) = blocking(write).await? else { return Ok(false) };
        loaded.note_own_write(&self.list.0, || kept.is_current());
        loaded.list = Some(kept);
        loaded.known.added.borrow_mut().push(plan);
        self.announce(&new);
        Ok(true)
    }

    /// Adds pins to the lock as it is kept in memory. Returns false if that cannot be done.
    async fn add_to_kept_lock(&self, pins: Lock) -> Result<bool> {
        let mut loaded = self.loaded(OwnWrites::MayLack).await?;
        let lacks_one = |kept: &mut KeptLock| pins.keys().iter().any(|key| !kept.has(key));
        let Some(kept) = loaded.lock.take_if(lacks_one) else { return Ok(loaded.lock.is_some()) };
        let Some(kept) = blocking(move || kept.add(&pins)).await? else { return Ok(false) };
        loaded.note_own_write(&self.options.lock.main, || kept.is_current());
        loaded.lock = Some(kept);
        Ok(true)
    }

    fn announce(&self, entries: &[NewEntry]) {
        for entry in entries {
            self.reporter.note(&format!("recorded {}", entry.value));
        }
        self.added.notify_one();
    }

    /// Runs the download job for `plan`, and remembers the outcomes.
    pub async fn run(&self, plan: Plan, client: Client, mode: Mode) -> Result<Vec<Outcome>> {
        let options = Options { mode, ..self.options.clone() };
        let mut summary = download::run(plan, options, client, self.reporter.clone()).await?;
        let keyed =
            summary.outcomes.iter().map(|outcome| ((outcome.name.clone(), outcome.arch), outcome.clone()));
        self.outcomes.borrow_mut().extend(keyed);
        summary.errors.pop().map_or(Ok(summary.outcomes), Err)
    }
}

impl Session for RecordSession {
    fn writer(&self) -> &Writer {
        &self.writer
    }

    fn tasks(&self) -> &TaskTracker {
        &self.tasks
    }

    fn known(&self) -> LocalBoxFuture<'_, Result<Rc<Known>>> {
        Box::pin(async { Ok(self.loaded(OwnWrites::MustHave).await?.known.clone()) })
    }

    fn last_read(&self) -> LocalBoxFuture<'_, Result<Rc<Known>>> {
        Box::pin(async { Ok(self.loaded(OwnWrites::MayLack).await?.known.clone()) })
    }

    fn next_batch(&self, known: &Known) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.batches.wait(known.size))
    }

    fn client(&self, known: &Known, host: &str, by_hand: bool) -> Client {
        match by_hand {
            true => self.client.clone(),
            false => self.client.guarded(self.allowed.guard(&known.needs.plan.mirrors, host)),
        }
    }

    fn draft(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<Plan>> {
        let list = self.list.clone();
        let folder = self.folder.clone();
        let mirrors = self.mirrors.clone();
        Box::pin(blocking(move || {
            let mut lists = Lists::load(&[folder])?;
            list.draft(&entries, &mut lists)?;
            let mut plan = lists.plan(&Selection::default())?;
            plan.mirrors.prepend(mirrors);
            Ok(plan)
        }))
    }

    fn add(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if entries.is_empty() {
                return Ok(());
            }
            // Try the entries out first: one that makes the lists invalid would stop all recording.
            self.draft(entries.clone()).await?;
            let list = self.list.clone();
            self.announce(&blocking(move || list.add(&entries)).await?);
            Ok(())
        })
    }

    fn add_images(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match self.add_to_kept_list(&entries).await? {
                true => Ok(()),
                false => self.add(entries).await,
            }
        })
    }

    fn pin_images(&self, mut pins: Lock) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if self.add_to_kept_lock(pins.clone()).await? {
                return Ok(());
            }
            let path = self.options.lock.main.clone();
            let add = move |lock: &mut Lock| {
                let pinned = HashSet::<_>::from_iter(lock.keys());
                pins.retain(|key| !pinned.contains(key));
                lock.overlay(pins);
            };
            blocking(move || Lock::edit(&path, add).map(drop)).await
        })
    }

    fn download(&self, plan: Plan, client: Client) -> LocalBoxFuture<'_, Result<Vec<Outcome>>> {
        Box::pin(self.run(plan, client, Mode::Fetch))
    }
}
