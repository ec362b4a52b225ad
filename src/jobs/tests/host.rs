//! Carries out commands with the product's own jobs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::content::{self, CONFIG, Content, LAYERS};
use super::disk::Disk;
use super::files::{BLOBS, INDEX, JOURNAL, Note, OnDisk, Record, Snapshot, sha256};
use super::link::Link;
use super::oracle::Command;
use super::world::{Process, World};
use crate::discover::cluster::{How, Usage, UsedImage};
use crate::fetch::options::Options as DownloadOptions;
use crate::jobs::bundle::import;
use crate::jobs::download;
use crate::jobs::serve::push_record;
use crate::jobs::upkeep::prune::Scope;
use crate::jobs::upkeep::{clusters, gc, remove, rollback};
use crate::lock::files::LockFiles;
use crate::model::digest::Digest;
use crate::model::manifest::Manifest;
use crate::model::platform::Arch;
use crate::needs::clusters::ClusterNote;
use crate::needs::clusters::update::Naming;
use crate::net::http::{self, Client};
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::history::PUSH;
use crate::store::tests::{store_behind, store_in_bucket};
use crate::store::{Cause, Index, Store, View, Writer};
use crate::util::error::{Code, Error, Result};
use crate::util::progress::Silent;

/// One simulated machine, which runs one command after another.
pub struct Host<'a> {
    world: &'a Arc<World>,
    content: &'a Content,
    number: usize,
    /// A server that takes pushes lives on for as long as they follow each other.
    server: Option<(Arc<Process>, Writer)>,
}

impl<'a> Host<'a> {
    pub fn new(world: &'a Arc<World>, content: &'a Content, number: usize) -> Self {
        Self { world, content, number, server: None }
    }

    pub fn store(&self, process: &Arc<Process>) -> Store {
        let process = process.clone();
        match self.world.bucket {
            Some(_) => store_in_bucket(Arc::new(Link::new(process))),
            None => {
                store_behind(&self.world.folder.join("store"), |folder| Arc::new(Disk { process, folder }))
            }
        }
    }

    /// Runs a command as a new process, and tells the oracle what it reported.
    pub fn run(&mut self, command: &Command) -> Result<()> {
        if !matches!(command, Command::Push(_) | Command::Delete(_)) {
            self.server = None;
        }
        let server = self.server.as_ref().map(|(process, _)| process.clone());
        let process = server.unwrap_or_else(|| Process::start(self.world, self.number));
        let run = self.world.oracle().begin(command);
        process.run.store(run, Relaxed);
        let store = self.store(&process);
        let mut result = self.carry_out(command, &process, &store);
        if process.is_killed.load(Relaxed) {
            result = Err(Error::failed("killed").with_code(Code::Unavailable));
        }
        // As the command line does.
        let result = store.outage().map_or(result, Err);
        let error =
            result.as_ref().err().map(|error| (&*error.message, error.code == Some(Code::Unavailable)));
        self.world.oracle().end(run, error);
        match &result {
            Ok(()) => self.world.count(command.name()),
            Err(_) => self.server = None,
        }
        result
    }

    fn carry_out(&mut self, command: &Command, process: &Arc<Process>, store: &Store) -> Result<()> {
        let run = process.run.load(Relaxed);
        match command {
            Command::Import(bundle) => {
                let path = self.content.folder.join(&bundle.file);
                import::import(store, &[path], &content::no_keys(), &Silent).map(drop)
            }
            Command::Download(file) => {
                download_file(process, store, file, &self.world.folder.join(format!("run-{run}")))
            }
            Command::Push(image) => self.push(process, store, image),
            Command::Delete(digest) => {
                let name = push_record::name("site/app", None, Some(digest.parse()?));
                let delete = |index: &mut Index| Ok(push_record::delete(index, &name).unwrap());
                self.writer(process, store)?.edit(&Cause::command(PUSH), delete).map(drop)
            }
            Command::Remove(name) => {
                let consent = remove::Consent::Only(Default::default());
                let options = remove::Options {
                    patterns: vec![name.clone()],
                    superseded: false,
                    consent,
                    dry_run: false,
                };
                remove::remove(store, &options, &Silent).map(drop)
            }
            Command::Sync { cluster, read, is_whole } => {
                clusters::note(store, cluster, Naming::Given, &note_of(read, *is_whole), &Silent).map(drop)
            }
            Command::Forget(cluster) => clusters::forget(store, cluster, &Silent),
            Command::Rollback => rollback::roll_back(store, &Silent).map(drop),
            Command::Gc { drop_rollback } => {
                collect(self.world, store, command, Scope::DeletedPushes, *drop_rollback)
            }
            Command::Prune { all: true } => collect(self.world, store, command, Scope::Unneeded, true),
            Command::Prune { all: false } => collect(self.world, store, command, Scope::FormerlyNeeded, true),
            Command::Copy => {
                let replica = self.world.folder.join("replica");
                self.copy_visible_files(&replica);
                self.restore(run, &replica)
            }
            // A bucket is named by variables, which the threads of a test share. So that is copied first.
            Command::Restore if store.is_remote() => self.carry_out(&Command::Copy, process, store),
            Command::Restore => {
                let new = self.world.folder.join(format!("run-{run}"));
                import::import_store(&Store::at(&new), store, &content::no_keys(), &Silent)?;
                self.check_restored(run, &new);
                Ok(())
            }
        }
    }

    fn writer(&mut self, process: &Arc<Process>, store: &Store) -> Result<Writer> {
        if self.server.is_none() {
            self.server = Some((process.clone(), Writer::open(store, &Silent)?));
        }
        Ok(self.server.as_ref().unwrap().1.clone())
    }

    /// As a client does, it sends only the blobs that the store says that it lacks.
    fn push(&mut self, process: &Arc<Process>, store: &Store, (name, digest): &Record) -> Result<()> {
        let number = (0..LAYERS).find(|number| sha256(&content::manifest(*number)) == *digest).unwrap();
        let writer = self.writer(process, store)?;
        for blob in [CONFIG, &content::layer(number)] {
            if writer.blob_size(&Digest::of(blob)).is_none() {
                writer.put(blob, None)?;
            }
        }
        let manifest = Manifest::parse(content::manifest(number))?;
        let name = push_record::name("site/app", name.rsplit(':').next(), None);
        let add = |index: &mut Index| {
            let record = crate::kinds::image::pushed::describe(&writer, &name, &manifest);
            let added =
                record.and_then(|record| push_record::add(&writer, index, &name, record, (&manifest, &[])));
            added.map(drop).map_err(|refusal| Error::failed(refusal.message))
        };
        let stamp = writer.stamp()?.unwrap();
        let view = View::read(Store::clone(&writer))?;
        match writer.amend((&view, &stamp), &push_record::touched(&name, &manifest), None, add)? {
            Some(_) => self.world.count("pushes to the journal"),
            None => writer.edit(&Cause::command(PUSH), add)?,
        }
        Ok(())
    }

    /// As `rsync -a store/* replica` does from a snapshot of the disk.
    fn copy_visible_files(&self, replica: &Path) {
        self.world.with_files(|files| {
            let mut names = Vec::from([INDEX, JOURNAL, "oci-layout"].map(String::from));
            for folder in [BLOBS, "stowage-head"] {
                std::fs::create_dir_all(replica.join(folder)).unwrap();
                names.extend(files.names(folder).iter().map(|name| format!("{folder}/{name}")));
            }
            if replica.join(JOURNAL).exists() && files.read(JOURNAL).is_none() {
                self.world.count("copies with a stale journal");
            }
            for name in names {
                if let Some(bytes) = files.read(&name) {
                    std::fs::write(replica.join(name), bytes).unwrap();
                }
            }
        });
    }

    /// Has the product read a copy, which meets no fault, by restoring a new store from it.
    fn restore(&self, run: usize, replica: &Path) -> Result<()> {
        let new = self.world.folder.join(format!("run-{run}"));
        let restored = import::import(&Store::at(&new), &[replica.into()], &content::no_keys(), &Silent);
        self.world.oracle().require(restored.is_ok(), || format!("a copy does not open: {restored:?}"));
        self.check_restored(run, &new);
        Ok(())
    }

    fn check_restored(&self, run: usize, new: &Path) {
        let copy = Snapshot::read(&OnDisk(new.into()));
        let gaps = Store::at(new).history().unwrap().gaps;
        let mut oracle = self.world.oracle();
        oracle.check_copy(run, &copy);
        let Ok(Snapshot { history, holdings, .. }) = copy else { return };
        let is_empty = holdings == Default::default();
        let goes_on = history.len() > 1 && oracle.now.history.starts_with(&history[..history.len() - 1]);
        oracle.require(gaps.is_empty() && (goes_on || is_empty), || {
            format!("a copy's history is amiss: {gaps:?}")
        });
    }
}

fn note_of(read: &Note, is_whole: bool) -> ClusterNote {
    let image = |(name, build): &Record| UsedImage {
        name: name.clone(),
        builds: [build.parse().unwrap()].into(),
        arches: [Arch::Arm64].into(),
        users: vec!["Pod/default/app".into()],
        how: How::Running,
    };
    let usage = Usage {
        images: read.running.iter().map(image).collect(),
        doubts: Vec::from_iter((!is_whole).then(|| "the pods of one namespace are forbidden".into())),
        ..Usage::default()
    };
    ClusterNote::new(usage, SystemTime::UNIX_EPOCH + Duration::from_millis(read.time))
}

fn collect(
    world: &World,
    store: &Store,
    command: &Command,
    scope: Scope<'_>,
    drop_rollback: bool,
) -> Result<()> {
    let options = gc::Options {
        scope,
        command: command.name().into(),
        agreed: None,
        ignore: &[],
        drop_rollback,
        accept_loss: false,
        dry_run: false,
    };
    let report = gc::collect(store, &options, &Silent)?;
    if !report.kept_for_clusters.is_empty() {
        world.count("prunes that kept what a cluster runs");
    }
    Ok(())
}

fn download_file(process: &Process, store: &Store, (url, digest): &Record, folder: &Path) -> Result<()> {
    std::fs::create_dir(folder).unwrap();
    let list = format!("components: {{app: {{files: [{{url: '{url}', sha256: '{}'}}]}}}}", &digest[7..]);
    std::fs::write(folder.join("app.yml"), list).unwrap();
    let paths = [folder.to_owned()];
    let lists = Lists::load(&paths)?;
    let selection = Selection { arches: vec![Arch::Arm64], ..Selection::default() };
    let lock = LockFiles::new(&paths, None, &lists, &selection, crate::kinds::pin_keys)?;
    let options = DownloadOptions { store: store.clone(), lock, ..DownloadOptions::default() };
    let network = http::Options {
        jobs: 1,
        retries: 0,
        timeout: Duration::from_secs(60),
        limit_rate: None,
        ca_files: Vec::new(),
        identity: None,
        plain_http: Vec::new(),
    };
    let client = Client::new(network, Arc::new(Silent))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let download = download::run(lists.plan(&selection)?, options, client, Arc::new(Silent));
    // A killed process lets no other host run, so it must not go on waiting for a blob that another is writing.
    let until_killed = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if process.is_killed.load(Relaxed) {
                return Err(Error::failed("killed"));
            }
        }
    };
    let summary = runtime.block_on(async {
        tokio::select! {
            summary = download => summary,
            killed = until_killed => killed,
        }
    })?;
    let failures = summary.outcomes.into_iter().filter_map(|outcome| outcome.failure).map(Error::from);
    summary.errors.into_iter().chain(failures).next().map_or(Ok(()), Err)
}
