//! The download job: fetches everything in a plan concurrently, and pins it in the lock.
//!
//! Each artifact kind does its own fetching; this file sets the order and saves progress. `lock`, `download
//! --dry-run` and `preflight --upstream` run the same job in another [`Mode`].

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};

use super::sboms;
use crate::fetch::job::Job;
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::Summary;
use crate::kinds;
use crate::lock::pins::PinKey;
use crate::model::platform::Arch;
use crate::needs::expand::expand;
use crate::needs::manifests::fetch::{LeftOpen, note_offers};
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::want::Selection;
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::progress::Reporter;
use crate::util::sync;
use crate::util::wording::some_of;

/// How often finished work is saved to the index and the lock, so that a kill loses little.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// Small blobs are written sooner than that, once this many wait in memory.
const FLUSH_FROM: usize = 2000;
/// From this many stored artifacts on, extra threads help to check what the store has already.
const HELP_FROM: usize = 200;

/// Runs the job. An entry that fails does not stop the rest: it becomes an outcome in the summary.
pub async fn run(
    mut plan: Plan,
    options: Options,
    client: Client,
    reporter: Arc<dyn Reporter>,
) -> Result<Summary> {
    if options.locked && !options.lock.exists() {
        return Err(Error::failed(format!(
            "--locked, but there is no lock at {}",
            options.lock.main.display()
        ))
        .hint("write it with `stowage lock`, or name it with --lock"));
    }
    let is_read = options.mode != Mode::Probe && !options.store.is_remote();
    let (locks, ()) = sync::join(
        || options.lock.load(),
        || {
            if is_read {
                options.store.read_ahead()
            }
        },
    );
    let locks = locks?;
    for (path, pins) in &locks.rivals {
        let keys = Vec::from_iter(
            pins.keys().into_iter().filter(|key| !options.update.covers_section(&key.section)),
        );
        if !keys.is_empty() {
            let path = path.display();
            let names = some_of(&keys, 10);
            reporter.warn(&format!(
                "{path} pins other content for {names}; a plain `--update` makes the locks agree"
            ));
        }
    }
    let mut job = Job::start(options, locks, &plan, client, reporter)?;
    let LeftOpen { errors, operators } = expand(&mut job, &mut plan).await?;
    check_update(&job, &plan)?;
    let (job, mut plan) = fetch(job, plan).await?;
    note_offers(&job, &plan, &operators).await;
    if errors.is_empty() && !job.failed() {
        drop_unlisted(&job, &plan);
    }
    let arches = std::mem::take(&mut plan.arches);
    sync::drop_aside(plan);
    finish(job, &arches, errors).await
}

/// Saves the job's results, and then brings the store's SBOMs up to date.
async fn finish(job: Job, arches: &[Arch], errors: Vec<Error>) -> Result<Summary> {
    let syft = job.options.syft.clone();
    let again = job.options.sbom_again;
    let has_sboms = job.view.artifacts.iter().any(|record| !record.sboms.is_empty());
    let writer = job.writer.clone().filter(|_| has_sboms || syft.is_some());
    let reporter = job.reporter.clone();
    let mut summary = job.finish(arches, errors).await?;
    let Some(writer) = writer else { return Ok(summary) };
    let update = move || {
        let completed = syft.map(|syft| sboms::complete(&writer, &syft, again, &*reporter)).transpose()?;
        sboms::forget_lost(&writer, &*reporter)?;
        Ok(completed)
    };
    match blocking(update).await {
        Ok(Some((tally, failures))) => {
            summary.sboms = Some(tally);
            summary.errors.extend(failures);
        }
        Ok(None) => {}
        Err(error) => summary.errors.push(error),
    }
    Ok(summary)
}

/// Lets every kind fetch its part of the plan, and hands the job and the plan back when all have finished.
async fn fetch(job: Job, plan: Plan) -> Result<(Job, Plan)> {
    let helpers = if job.view.artifacts.len() < HELP_FROM { 0 } else { job.view.store.readers() - 1 };
    let shared = Arc::new((job, plan));
    let help = |_| {
        let shared = shared.clone();
        let runtime = tokio::runtime::Handle::current();
        tokio::task::spawn_blocking(move || {
            let (job, plan) = &*shared;
            runtime.block_on(join_all(kinds::ALL.map(|kind| kind.help_fetch(job, plan))));
        })
    };
    let (job, plan) = &*shared;
    let work = join(join_all((0..helpers).map(help)), join_all(kinds::ALL.map(|kind| kind.fetch(job, plan))));
    let helped = tokio::select! {
        (helped, _) = work => helped,
        never = keep_saving(job) => match never {},
    };
    let whole = Arc::into_inner(shared).filter(|_| helped.iter().all(Result::is_ok));
    whole.ok_or_else(|| Error::failed("a background task stopped"))
}

/// Saves progress until it is dropped. Failures are ignored here: the final save meets them again, and
/// reports them.
async fn keep_saving(job: &Job) -> Infallible {
    loop {
        let due = Instant::now() + SAVE_EVERY;
        while Instant::now() < due {
            tokio::time::sleep(Duration::from_millis(100)).await;
            if let Some(writer) = job.writer.clone().filter(|writer| writer.staged_count() >= FLUSH_FROM) {
                let _ = blocking(move || writer.flush()).await;
            }
        }
        let _ = job.save().await;
    }
}

/// Refuses a value of `--update` that names nothing, since the run would seem to have updated it.
fn check_update(job: &Job, plan: &Plan) -> Result<()> {
    let words = job.options.update.words();
    if words.is_empty() {
        return Ok(());
    }
    let mut known = BTreeSet::from(["all".to_owned()]);
    for kind in kinds::ALL {
        known.insert(kind.words().section.to_owned());
        known.extend(kind.update_words(plan, &job.lock, words));
    }
    match words
        .iter()
        .find(|word| !known.contains(*word) && kinds::ALL.iter().all(|kind| kind.words().noun != *word))
    {
        Some(word) => Err(Error::unknown("kind, component or name", word, known.iter().map(String::as_str))
            .context("--update")),
        None => Ok(()),
    }
}

/// Drops the pins of what the lists no longer name for any architecture.
fn drop_unlisted(job: &Job, plan: &Plan) {
    let Some(lists) = &job.options.listed else { return };
    let mut stale: HashSet<PinKey> =
        job.lock.keys().into_iter().filter(|key| !job.expanded.contains(key)).collect();
    let keep_pins_of = |stale: &mut HashSet<PinKey>, plan: &Plan| {
        for key in kinds::pin_keys(plan).iter() {
            stale.remove(key);
        }
    };
    keep_pins_of(&mut stale, plan);
    for arch in Arch::ALL.into_iter().filter(|arch| !plan.arches.contains(arch)) {
        if stale.is_empty() {
            return;
        }
        match lists.plan(&Selection { arches: vec![arch], ..Selection::default() }) {
            Ok(mut other) => {
                keep_pins_of(&mut stale, &other);
                if job.lock.expand_globs_except(&mut other, &job.expanded).is_err()
                    || job.lock.expand_image_lists(&mut other, &job.expanded).is_err()
                {
                    return;
                }
                keep_pins_of(&mut stale, &other);
            }
            Err(_) => stale.retain(|key| key.arch != Some(arch)),
        }
    }
    if !stale.is_empty() {
        let names = Vec::from_iter(BTreeSet::from_iter(&stale));
        job.reporter.note(&format!("pinned, and no longer listed: {}", some_of(&names, 10)));
        job.repin(move |lock| lock.retain(|key| !stale.contains(key)));
    }
}
