//! What the tasks of one run share, and how their results reach the store and the lock.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::lock::Lock;
use super::mirrors::Mirrors;
use super::outcome::{Outcome, Report, Status};
use super::plan::Location;
use crate::jobs::download::{Mode, Options};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::net::failure::Failure;
use crate::net::http::{Client, Fetch, Fetched};
use crate::store::{Artifact, Index, Kind, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::progress::Reporter;
use crate::util::sync::{Memo, Shared};

const MAX_KEY_SIZE: u64 = 16 << 20;

type Repin = Arc<dyn Fn(&mut Lock) + Send + Sync>;

pub struct Job {
    pub options: Options,
    pub client: Client,
    pub reporter: Arc<dyn Reporter>,
    pub mirrors: Mirrors,
    pub store: Store,
    /// Only in [`Mode::Fetch`].
    pub writer: Option<Writer>,
    /// The store's index and the lock, as they were at the start.
    pub index: Index,
    pub lock: Lock,
    /// What manifests run in each image, for `--deep`.
    pub commands: HashMap<(String, Arch), Vec<Vec<String>>>,
    /// The files that are held or listed with each digest.
    pub claims: HashMap<Digest, BTreeSet<String>>,
    /// Bounds the layers that are being unpacked at once.
    pub cores: tokio::sync::Semaphore,
    by_name: HashMap<(Kind, String), usize>,
    by_subject: HashMap<Digest, Vec<usize>>,
    small_files: Memo<String, Result<bytes::Bytes>>,
    results: Shared<Results>,
    /// Saves happen one at a time, so that the last one ends after all others.
    saving: Arc<tokio::sync::Mutex<()>>,
    unsaved: Arc<Shared<Unsaved>>,
}

#[derive(Default)]
struct Results {
    outcomes: Vec<Outcome>,
    moved: HashMap<String, u64>,
}

#[derive(Default)]
struct Unsaved {
    artifacts: Vec<Artifact>,
    pins: Vec<Repin>,
    lock_changed: bool,
}

impl Job {
    pub fn start(
        options: Options,
        lock: Lock,
        mirrors: Mirrors,
        client: Client,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let writer =
            (options.mode == Mode::Fetch).then(|| Writer::open(&options.store, &*reporter)).transpose()?;
        let store = match (&writer, options.mode) {
            (Some(writer), _) => Store::clone(writer),
            (None, Mode::Probe) => Store::empty(),
            (None, _) => Store::at(&options.store),
        };
        let index = store.index()?;
        let (mut by_name, mut by_subject) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (at, artifact) in index.artifacts.iter().enumerate().filter(|(_, artifact)| !artifact.superseded)
        {
            by_name.insert((artifact.kind, artifact.name.clone()), at);
            if let Some(subject) = artifact.subject {
                by_subject.entry(subject).or_default().push(at);
            }
        }
        let cores = tokio::sync::Semaphore::new(crate::util::sync::cores());
        let (commands, claims, small_files, results, saving, unsaved) = Default::default();
        Ok(Self {
            options,
            client,
            reporter,
            mirrors,
            store,
            writer,
            index,
            lock,
            commands,
            claims,
            cores,
            by_name,
            by_subject,
            small_files,
            results,
            saving,
            unsaved,
        })
    }

    /// What the name stood for in the store at the start.
    pub fn held(&self, kind: Kind, name: &str) -> Option<&Artifact> {
        self.by_name.get(&(kind, name.to_owned())).map(|at| &self.index.artifacts[*at])
    }

    /// The referrers that a manifest had in the store at the start.
    pub fn held_about(&self, subject: &Digest) -> impl Iterator<Item = &Artifact> {
        self.by_subject.get(subject).into_iter().flatten().map(|at| &self.index.artifacts[*at])
    }

    /// The error for anything that would need a new pin under `--locked`.
    pub fn may_pin(&self) -> Result<()> {
        if !self.options.locked {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} would have to change, and --locked forbids that",
            self.options.lock.display()
        ))
        .hint("run once without --locked, and commit the lock"))
    }

    /// Fetches a blob into the store and counts it. Only for [`Mode::Fetch`].
    pub async fn fetch(&self, fetch: &Fetch) -> Result<Fetched, Failure> {
        let writer = self.writer.as_ref().ok_or_else(|| Error::failed("this run does not fetch"))?;
        let fetched = Box::pin(self.client.fetch(writer, fetch)).await?;
        if fetched.source.is_some() {
            self.count(fetched.digest, fetched.size);
        }
        Ok(fetched)
    }

    /// Adds to the bytes that the run moved, or would move, once for each `key`.
    pub fn count(&self, key: impl ToString, size: u64) {
        self.results.get().moved.insert(key.to_string(), size);
    }

    /// A key or a checksum file, read once in a run, through the mirrors.
    pub async fn small_file(&self, location: &Location) -> Result<bytes::Bytes> {
        let key = match location {
            Location::Url(url) => url.name(),
            Location::Path(path) => path.display().to_string(),
        };
        let read = async {
            match location {
                Location::Url(url) => {
                    let found = self.client.get_first(&self.mirrors.for_url(url), MAX_KEY_SIZE).await;
                    Ok(found.map_err(|failure| Error::from(failure).context(url))?.1)
                }
                Location::Path(path) => crate::util::fs::read(path, MAX_KEY_SIZE).map(Into::into),
            }
        };
        self.small_files.once(key, Box::pin(read)).await
    }

    pub fn record(&self, outcome: Outcome) {
        match (outcome.status, outcome.kind) {
            (_, Kind::Deb | Kind::Rpm) | (Status::Present | Status::Resolved, _) => {}
            (Status::Fetched, _) => {
                self.reporter.note(&format!("fetched {} for {}", outcome.name, outcome.arch))
            }
            (Status::Failed, _) if self.options.mode == Mode::Probe => {}
            (Status::Failed, _) => {
                self.reporter.note(&format!("failed {} for {}", outcome.name, outcome.arch))
            }
        }
        self.results.get().outcomes.push(outcome);
    }

    pub fn failed(&self) -> bool {
        self.results.get().outcomes.iter().any(|outcome| outcome.status == Status::Failed)
    }

    /// Hands over artifacts whose blobs are all in the store or staged. They land in one step.
    pub fn keep(&self, artifacts: impl IntoIterator<Item = Artifact>) {
        if self.writer.is_some() {
            let changed = artifacts
                .into_iter()
                .filter(|artifact| self.held(artifact.kind, &artifact.name) != Some(artifact));
            self.unsaved.get().artifacts.extend(changed);
        }
    }

    /// Hands over a change to the lock. It is applied to the file as that is then.
    pub fn repin(&self, change: impl Fn(&mut Lock) + Send + Sync + 'static) {
        self.unsaved.get().pins.push(Arc::new(change));
    }

    /// Brings the store's index and the lock up to date. What cannot be saved stays for the next try.
    pub async fn save(&self) -> Result<()> {
        let alone = self.saving.clone().lock_owned().await;
        let (unsaved, writer, reporter) = (self.unsaved.clone(), self.writer.clone(), self.reporter.clone());
        let writes_lock = matches!(self.options.mode, Mode::Fetch | Mode::Pin) && !self.options.locked;
        let lock = writes_lock.then(|| self.options.lock.clone());
        blocking(move || {
            let _alone = alone;
            let (artifacts, pins) = {
                let unsaved = unsaved.get();
                (unsaved.artifacts.clone(), unsaved.pins.clone())
            };
            match (writer, artifacts.len()) {
                (None, _) => {}
                (Some(writer), 0) => writer.flush()?,
                (Some(writer), count) => {
                    writer.add(artifacts)?.iter().for_each(|warning| reporter.warn(warning));
                    unsaved.get().artifacts.drain(..count);
                }
            }
            if let Some(lock) = lock.filter(|_| !pins.is_empty()) {
                let changed = Lock::edit(&lock, |lock| pins.iter().for_each(|repin| repin(lock)))?;
                let mut unsaved = unsaved.get();
                unsaved.pins.drain(..pins.len());
                unsaved.lock_changed |= changed;
            }
            Ok(())
        })
        .await
    }

    pub async fn finish(self, arches: &[Arch], mut errors: Vec<Error>) -> Result<Report> {
        errors.extend(self.save().await.err());
        let unsaved = std::mem::take(&mut *self.unsaved.get());
        let mut lock_changed = unsaved.lock_changed;
        if !unsaved.pins.is_empty() {
            let mut lock = self.lock.clone();
            unsaved.pins.iter().for_each(|repin| repin(&mut lock));
            if lock != self.lock {
                lock_changed |= self.options.mode == Mode::DryRun;
                errors.extend(self.may_pin().err());
            }
        }
        let Results { mut outcomes, moved } = std::mem::take(&mut *self.results.get());
        outcomes.sort_by(|a, b| (a.kind, &a.name, a.arch).cmp(&(b.kind, &b.name, b.arch)));
        let bytes = moved.into_values().fold(0, u64::saturating_add);
        Ok(Report { arches: arches.to_vec(), outcomes, bytes, lock_changed, errors })
    }
}
