//! The state that all tasks of one `stowage download` share, and the services that each kind of artifact
//! fetches with.
//!
//! For each artifact, a kind hands the job three things. The *record* is its entry for the store's index. The
//! *pin* is the digest or commit that the lock file is to fix for its name. The *outcome* says how fetching
//! it ended, for the summary. A *want* is what one entry of the user's lists asks for on one architecture.

mod saving;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::login::{self, LoginCheck};
use super::options::{Mode, Options};
use super::outcome::{Outcome, Status};
use crate::check::programs::listing::Listings;
use crate::lock::document::Lock;
use crate::lock::files::Locks;
use crate::lock::pins::PinKey;
use crate::model::url::HttpUrl;
use crate::net::failure::Failure;
use crate::net::http::{Client, Fetch, Fetched};
use crate::net::registry::Finder;
use crate::plan::Plan;
use crate::plan::mirrors::Mirrors;
use crate::plan::reasons::Reasons;
use crate::plan::signatures::SignatureRules;
use crate::plan::want::{Location, Owners, Want};
use crate::store::claims::Claims;
use crate::store::git_refs::GitRefs;
use crate::store::{Artifact, Kind, Store, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::progress::Reporter;
use crate::util::sync::{self, Memo, Shared};

const MAX_KEY_SIZE: u64 = 16 << 20;

/// A change to the lock. It is kept as a function, so that it can be applied to the file as it is when saved.
type Repin = Arc<dyn Fn(&mut Lock) + Send + Sync>;

/// One run of `download`, in any [`Mode`]. Kinds read the store and the lock through it, and hand it
/// their records, pins and outcomes, which it saves.
pub struct Job {
    pub options: Options,
    pub client: Client,
    pub reporter: Arc<dyn Reporter>,
    pub mirrors: Mirrors,
    /// The store and the lock, as they were at the start, or after [`Job::take_in`].
    pub view: View,
    pub lock: Lock,
    pub owners: Owners,
    pub signature_rules: SignatureRules,
    /// Only in [`Mode::Fetch`].
    pub writer: Option<Writer>,

    /// The keys of pins that must be kept although the plan has no want for them, such as the key of a
    /// `tags:` that has been replaced by its tags.
    pub expanded: HashSet<PinKey>,
    /// Why each artifact that manifests or `kubeadm:` lead to is needed, by its label. See [`Job::explain`].
    pub reasons: HashMap<String, Reasons>,
    /// Bounds the layers that are being unpacked at once.
    pub cores: tokio::sync::Semaphore,
    /// The files of the layers that were searched for an entrypoint.
    pub listings: Arc<Listings>,
    /// Finds out which records need a login. See [`Job::note_listed`].
    pub logins: LoginCheck,
    /// See [`Job::take_turn`].
    turns: Shared<HashMap<Kind, usize>>,
    /// The lock as it was at the start. Set when [`Job::repin_now`] first changes `lock`.
    first_lock: Option<Lock>,
    /// The artifacts that a side job has fetched into the store. See [`Job::beside`].
    fetched_early: HashSet<(Kind, String)>,
    is_side_job: bool,
    /// See [`Locks::borrowed`].
    borrowed: Arc<HashSet<PinKey>>,
    /// The names that more than one record in the store claims.
    contested: std::sync::OnceLock<HashSet<String>>,
    small_files: Memo<String, Result<bytes::Bytes>>,
    results: Shared<Results>,
    /// Saves happen one at a time, so that the last one ends after all others.
    saving: Arc<tokio::sync::Mutex<()>>,
    unsaved: Arc<Shared<Unsaved>>,
}

/// What the summary is made from.
#[derive(Default)]
struct Results {
    outcomes: Vec<Outcome>,
    warnings: Vec<(String, String)>,
    /// The size of each blob that was fetched, or would be.
    moved: HashMap<String, u64>,
    manifest_requests: BTreeMap<String, usize>,
}

/// The records and pins that wait for the next save.
#[derive(Default)]
struct Unsaved {
    artifacts: Vec<Artifact>,
    pins: Vec<Repin>,
    /// How many of `pins` have been written to the lock.
    written: usize,
    lock_changed: bool,
}

impl Job {
    pub fn start(
        options: Options,
        locks: Locks,
        plan: &Plan,
        client: Client,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let writer =
            (options.mode == Mode::Fetch).then(|| Writer::open(&options.store, &*reporter)).transpose()?;
        let store = match (&writer, options.mode) {
            (Some(writer), _) => Store::clone(writer),
            (None, Mode::Probe) => Store::empty(),
            (None, _) => options.store.fresh(),
        };
        Self::over(options, locks, plan, client, reporter, writer, store)
    }

    fn over(
        options: Options,
        locks: Locks,
        plan: &Plan,
        client: Client,
        reporter: Arc<dyn Reporter>,
        writer: Option<Writer>,
        store: Store,
    ) -> Result<Self> {
        let view = View::read(store)?;
        let Locks { merged: lock, borrowed, inherited, .. } = locks;
        let job = Self {
            options,
            client,
            reporter,
            mirrors: plan.mirrors.clone(),
            view,
            lock,
            owners: plan.owners.clone(),
            signature_rules: plan.signature_rules.clone(),
            writer,
            expanded: HashSet::new(),
            reasons: HashMap::new(),
            cores: tokio::sync::Semaphore::new(sync::cores()),
            listings: Arc::default(),
            logins: LoginCheck::default(),
            turns: Shared::default(),
            first_lock: None,
            fetched_early: HashSet::new(),
            is_side_job: false,
            borrowed: Arc::new(borrowed),
            contested: std::sync::OnceLock::new(),
            small_files: Memo::default(),
            results: Shared::default(),
            saving: Arc::default(),
            unsaved: Arc::default(),
        };
        if !inherited.is_empty() {
            let pins = job.lock.only(&inherited);
            job.repin(move |lock| lock.overlay(pins.clone()));
        }
        Ok(job)
    }

    /// Starts a side job, which fetches what this job must read before it can go on, such as a chart to
    /// render. The side job fills this job's store, or one in `scratch` if this job fills none.
    pub fn beside(&self, plan: &Plan, scratch: &Path) -> Result<Self> {
        let writer =
            self.writer.clone().map_or_else(|| Writer::open(&Store::at(scratch), &*self.reporter), Ok)?;
        let options = Options { mode: Mode::Fetch, listed: None, ..self.options.clone() };
        let locks = Locks { merged: self.lock.clone(), ..Locks::default() };
        let store = Store::clone(&writer);
        let job = Self::over(
            options,
            locks,
            plan,
            self.client.clone(),
            self.reporter.clone(),
            Some(writer),
            store,
        )?;
        Ok(Self {
            is_side_job: true,
            signature_rules: self.signature_rules.clone(),
            mirrors: self.mirrors.clone(),
            owners: self.owners.clone(),
            ..job
        })
    }

    /// Takes over the pins, warnings and failures of a side job. Returns the store that the side job filled.
    pub async fn take_in(&mut self, side: Self) -> Result<View> {
        let Unsaved { artifacts, pins, .. } = std::mem::take(&mut *side.unsaved.get());
        let Results { outcomes, moved, warnings, .. } = std::mem::take(&mut *side.results.get());
        if self.options.counts_new_pins {
            self.count_unpinned(&outcomes);
        }
        for pin in pins {
            self.repin_now(move |lock| pin(lock));
        }
        self.results.get().warnings.extend(warnings);
        for outcome in outcomes {
            match outcome.status {
                Status::Failed => self.record(outcome),
                Status::Fetched if self.writer.is_some() => {
                    _ = self.fetched_early.insert((outcome.kind, outcome.name))
                }
                _ => {}
            }
        }
        side.unsaved.get().artifacts = artifacts;
        side.save().await?;
        let view = side.read(|store| View::read(store.clone())).await?;
        if self.writer.is_some() {
            self.results.get().moved.extend(moved);
            self.view = View::new(view.store.clone(), view.artifacts.clone());
        }
        Ok(view)
    }

    /// Counts those artifacts of a side job that the lock does not name yet.
    fn count_unpinned(&self, outcomes: &[Outcome]) {
        let pinned = HashSet::<String>::from_iter(self.lock.keys().into_iter().map(|key| key.name));
        for outcome in outcomes.iter().filter(|outcome| !pinned.contains(&outcome.name)) {
            if let Some((digest, size)) = outcome.digest.zip(outcome.size)
                && self.view.store.blob_size(&digest).is_none()
            {
                self.count(digest, size);
            }
        }
    }

    /// Notes in a record why it is needed, if manifests lead to any of `labels`.
    pub fn explain(&self, record: &mut Artifact, labels: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut known = labels.into_iter().filter_map(|label| self.reasons.get(label.as_ref()).cloned());
        let Some(mut reasons) = known.next() else { return };
        for more in known {
            reasons.extend(more);
        }
        // A run on a part of the lists does not know the reasons of the rest.
        let held = self.view.held(record.kind, &record.name).filter(|_| self.options.listed.is_none());
        reasons.inherit(held.and_then(Reasons::of).unwrap_or_default());
        reasons.note(record);
    }

    /// Prints a warning, and keeps it for the summary under the name of the artifact that it is about.
    pub fn warn(&self, name: &str, message: String) {
        self.reporter.warn(&message);
        self.results.get().warnings.push((name.to_owned(), message));
    }

    /// Looks manifests up in registries. `known` says that the store probably has what a tag stands for.
    pub fn finder(&self, known: bool) -> Finder<'_> {
        Finder::new(&self.client, &self.view.store).keeping(self.writer.is_some()).known(known)
    }

    /// Counts a manifest that a dry run does not ask for, and a real one would.
    pub fn spare_request(&self, registry: &str) {
        *self.results.get().manifest_requests.entry(registry.to_owned()).or_default() += 1;
    }

    /// Reads the store off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.view.store.clone();
        blocking(move || read(&store)).await
    }

    /// Writes into the lock the listed sources that a pin was taken from. It does so for a `fresh` pin, and
    /// for an older pin that has no sources yet, unless the run is a dry one or `--locked`.
    pub fn pin_sources(&self, key: PinKey, sources: BTreeSet<String>, fresh: bool) {
        let noted = self.lock.sources.0.get(&key);
        let may_gain = !self.options.locked && self.options.mode != Mode::DryRun;
        if noted.map_or(fresh || may_gain, |noted| fresh && *noted != sources) {
            self.repin(move |lock| drop(lock.sources.0.insert(key.clone(), sources.clone())));
        }
    }

    /// Fails under `--locked`. Call it before making a new pin.
    pub fn may_pin(&self) -> Result<()> {
        if !self.options.locked {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} would have to change, and --locked forbids that",
            self.options.lock.main.display()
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
        let key = location.name();
        let read = async {
            match location {
                Location::Url(url) => {
                    let found = self.client.get_first(&self.mirrors.for_url(url), MAX_KEY_SIZE).await;
                    found.map_err(|failure| Error::from(failure).context(url))
                }
                Location::Path(path) => crate::util::fs::read(path, MAX_KEY_SIZE).map(Into::into),
            }
        };
        self.small_files.once(key, Box::pin(read)).await
    }

    /// Divides one kind's entries among threads: returns 0 to the first caller, 1 to the next, and so on.
    pub fn take_turn(&self, kind: Kind) -> usize {
        let mut turns = self.turns.get();
        let taken = turns.entry(kind).or_default();
        *taken += 1;
        *taken - 1
    }

    /// Adds an outcome to the summary, and tells the user at once if it was fetched or has failed.
    pub fn record(&self, mut outcome: Outcome) {
        self.credit_side_job(&mut outcome);
        match outcome.status {
            _ if self.is_side_job => {}
            Status::Present | Status::Resolved => {}
            Status::Fetched => self.reporter.note(&format!("fetched {} for {}", outcome.name, outcome.arch)),
            Status::Failed if self.options.mode == Mode::Probe => {}
            Status::Failed => self.reporter.note(&format!("failed {} for {}", outcome.name, outcome.arch)),
        }
        self.results.get().outcomes.push(outcome);
    }

    /// Like [`Job::record`], but prints nothing: for a kind that has too many artifacts to name each.
    pub fn record_quietly(&self, mut outcome: Outcome) {
        self.credit_side_job(&mut outcome);
        self.results.get().outcomes.push(outcome);
    }

    /// An artifact that is present because a side job has just fetched it counts as fetched.
    fn credit_side_job(&self, outcome: &mut Outcome) {
        if outcome.status == Status::Present
            && self.fetched_early.contains(&(outcome.kind, outcome.name.clone()))
        {
            outcome.status = Status::Fetched;
        }
    }

    pub fn failed(&self) -> bool {
        self.results.get().outcomes.iter().any(|outcome| outcome.status == Status::Failed)
    }

    /// Tells the job of a listed URL that records may have come from, since it may have a password or a token.
    /// Call it before [`Job::keep`].
    pub fn note_listed(&self, url: &HttpUrl) {
        self.logins.note_listed(self.login_context(), url);
    }

    fn login_context(&self) -> login::Context<'_> {
        let asks_again = self.options.update.0.is_some();
        login::Context { client: &self.client, mirrors: &self.mirrors, view: &self.view, asks_again }
    }

    /// Queues records for the next save, which commits them together. All their blobs must be stored or staged.
    pub fn keep(&self, artifacts: impl IntoIterator<Item = Artifact>) {
        if self.writer.is_some() {
            let mut artifacts = Vec::from_iter(artifacts);
            self.logins.prepare(self.login_context(), &mut artifacts);
            let contested = self.contested.get_or_init(|| Claims::of(&self.view.artifacts).contested());
            let git_refs = self.view.derived(|| GitRefs::of(&self.view.artifacts));
            // A record that the store has already is left out. The exception is one whose name others claim
            // too, since saving it decides again who answers under that name.
            let changed = artifacts.into_iter().filter(|artifact| {
                self.view.held(artifact.kind, &artifact.name) != Some(artifact)
                    || contested.contains(&artifact.name)
                    || git_refs.has_rival_of(artifact)
                    || self.logins.is_open(artifact)
            });
            self.unsaved.get().artifacts.extend(changed);
        }
    }

    /// Queues a change to the lock. The next save applies it to the file as it is then.
    pub fn repin(&self, change: impl Fn(&mut Lock) + Send + Sync + 'static) {
        self.unsaved.get().pins.push(Arc::new(change));
    }

    /// Like [`Job::repin`], for a change that the rest of the run is to see.
    pub fn repin_now(&mut self, change: impl Fn(&mut Lock) + Send + Sync + 'static) {
        self.first_lock.get_or_insert_with(|| self.lock.clone());
        change(&mut self.lock);
        self.repin(change);
    }
}

/// Runs `work` on each artifact's wants, which lie side by side in a plan.
pub async fn each<'a, T, F: Future<Output = ()>>(
    wants: &'a [Want<T>],
    at_once: usize,
    name: impl Fn(&T) -> String,
    work: impl Fn(&'a [Want<T>]) -> F,
) {
    let groups = wants.chunk_by(|left, right| name(left) == name(right));
    stream::iter(groups).for_each_concurrent(at_once, work).await;
}
