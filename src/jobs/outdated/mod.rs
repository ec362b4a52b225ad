//! The outdated job: finds what is newer than each thing that the lists name. `upgrade` acts on its answer.
//!
//! `entries` takes the lists apart, `subjects` groups their entries by the upgradable that governs them, `deployed`
//! adds what manifests name, and `judge` asks the sources. See [`crate::versions`] for the words.

mod deployed;
mod entries;
mod judge;
mod subjects;

use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use crate::fetch::job::Job;
use crate::fetch::options::{Mode, Options};
use crate::kinds;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::versions::{Newer, Step, Survey, Upgradable};
use entries::Entries;
use subjects::Subjects;

/// What to look for newer versions of.
pub struct Inquiry<'a> {
    pub lists: &'a Lists,
    /// What the flags choose. It only chooses upgradables: each is judged for all that it governs.
    pub selection: &'a Selection,
    /// The plan of that selection, with the mirrors that flags name.
    pub plan: Plan,
    /// Its locks and its settings for manifests count.
    pub options: Options,
    /// The largest step to look for.
    pub limit: Step,
    /// No source is asked about an upgradable that this refuses.
    pub wanted: &'a dyn Fn(&Upgradable) -> bool,
}

/// One answer for each wanted upgradable, in the order of the lists. It writes nothing.
pub async fn run(inquiry: Inquiry<'_>, client: Client, reporter: Arc<dyn Reporter>) -> Result<Vec<Newer>> {
    let Inquiry { lists, selection, plan, options, limit, wanted } = inquiry;
    let locks = options.lock.load()?;
    let shares = lists.shares(selection, &options.scan)?;
    let job = Job::start(Options { mode: Mode::Probe, ..options }, locks, &plan, client, reporter)?;
    let entries = Entries::of(lists, selection, &shares)?;
    let mut subjects = Subjects::of(&entries, &job.lock)?;
    let mut all = deployed::add(lists, &shares, &job, &mut subjects).await?;
    all.retain(|newer| wanted(&newer.upgradable));

    let whole_plan = lists.plan_shares(&lists.shares(&lists.whole(selection), &job.options.scan)?)?;
    let survey = Survey::new(&job, &whole_plan, limit, wanted);
    let subjects = subjects.finish();
    let judged = subjects.iter().filter(|subject| wanted(&subject.upgradable));
    let judged = stream::iter(judged).map(|subject| Box::pin(judge::newer(&survey, &entries, subject)));
    all.extend(judged.buffer_unordered(job.client.jobs() * 4).collect::<Vec<_>>().await);
    let of_kinds = kinds::ALL.into_iter().filter_map(|kind| kind.versions());
    all.extend(join_all(of_kinds.map(|kind| kind.newer_pins(&survey, &plan))).await.into_iter().flatten());
    all.sort_by_cached_key(|Newer { upgradable, .. }| {
        (upgradable.origin.clone(), upgradable.name.clone(), upgradable.current.clone())
    });
    Ok(all)
}
