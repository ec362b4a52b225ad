//! The state of one run of `record`: its lists, lock and store. The kinds' recorders use it through the
//! [`Session`] trait.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::{Mutex, Notify};
use tokio_util::task::TaskTracker;

use super::allow::Allowed;
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::Outcome;
use crate::jobs::download;
use crate::lists::edit::recorded::RecordedList;
use crate::lock::files::LockFiles;
use crate::model::platform::Arch;
use crate::needs::manifests::gather::gather_stored;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::Selection;
use crate::recording::{Known, NewEntry, Session};
use crate::store::{Stamp, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::{self, blocking};
use crate::util::progress::Reporter;

/// Stamps of the lists, the lock and the store's index. They differ once any of those has changed.
#[derive(PartialEq)]
struct Stamps(Vec<Option<[i64; 4]>>, Option<Stamp>);

/// What was last read from disk, and the stamps that tell when to read it again.
struct Loaded {
    stamps: Stamps,
    lists: Lists,
    known: Rc<Known>,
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
            reporter,
            folder,
            options,
            mirrors,
            writer,
            tasks: TaskTracker::new(),
            loaded: Mutex::default(),
        };
        let loaded = run.load().await?;
        if loaded.lists.sources.iter().all(|source| Path::new(&*source.file) != run.list.0) {
            return Err(Error::invalid(format!("{} is not read as one of the lists", run.list.0.display()))
                .hint(
                    "turn the folder into stowage's own lists with `stowage convert`, or record into another",
                ));
        }
        for (origin, warning) in loaded.lists.warnings.iter() {
            run.reporter.warn(&format!("{origin}: {warning}"));
        }
        *run.loaded.lock().await = Some(loaded);
        Ok(run)
    }

    /// Takes the stamps. Each list's folder is included, so that a list which is added or deleted shows too.
    fn stamps(&self, lists: &Lists) -> Stamps {
        let files = lists.sources.iter().map(|source| Path::new(&*source.file));
        let paths = files.flat_map(|file| [file, fs::parent(file)]).chain([self.lock()]);
        let stamp = |path: &Path| path.metadata().ok().map(|meta| fs::stamp(&meta));
        Stamps(paths.map(stamp).collect(), self.writer.stamp().ok().flatten())
    }

    async fn load(&self) -> Result<Loaded> {
        let paths = [self.folder.clone()];
        let list = self.list.clone();
        if !list.0.exists() {
            blocking(move || list.add(&[])).await?;
        }
        let read = || {
            let paths = paths.clone();
            blocking(move || Lists::load(&paths))
        };
        // Read twice: the first reading finds the files, whose stamps must be taken before the reading that
        // is kept.
        let stamps = self.stamps(&read().await?);
        let lists = read().await?;
        let lock = self.options.lock.clone();
        let store = self.options.store.fresh();
        let (lock, view) = blocking(move || Ok((lock.load()?.merged, View::read(store)?))).await?;
        let needs = gather_stored(&lists, &Selection::default(), &self.mirrors, &view, lock).await?;
        Ok(Loaded { stamps, lists, known: Rc::new(Known { needs, view }) })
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

    fn lock(&self) -> &Path {
        &self.options.lock.main
    }

    fn tasks(&self) -> &TaskTracker {
        &self.tasks
    }

    fn known(&self) -> LocalBoxFuture<'_, Result<Rc<Known>>> {
        Box::pin(async {
            let mut loaded = self.loaded.lock().await;
            match loaded.as_ref().filter(|loaded| loaded.stamps == self.stamps(&loaded.lists)) {
                Some(loaded) => Ok(loaded.known.clone()),
                None => Ok(loaded.insert(self.load().await?).known.clone()),
            }
        })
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
            for entry in blocking(move || list.add(&entries)).await? {
                self.reporter.note(&format!("recorded {}", entry.value));
            }
            self.added.notify_one();
            Ok(())
        })
    }

    fn download(&self, plan: Plan, client: Client) -> LocalBoxFuture<'_, Result<Vec<Outcome>>> {
        Box::pin(self.run(plan, client, Mode::Fetch))
    }
}
