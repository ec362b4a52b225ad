//! Git's part of `stowage download`: chooses a commit for each listed ref, and fetches the objects that the
//! store lacks.
//!
//! The chosen commit is the ref's *pin*, which the lock file keeps for later runs. A *want* is one listed ref
//! on one architecture, and an *alternate* is another URL of the repository. The work is done one repository
//! at a time, so that its refs can share one pack. `receive` fetches and verifies that pack.

pub mod globs;
mod lfs;
mod parts;
mod receive;
mod together;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::entry::GitRef;
use super::own::Checkout;
use super::refs::Ref;
use super::remote::{self, Remote};
use super::{answer, pin, record};
use crate::fetch::job::{Job, each};
use crate::fetch::login::Sample;
use crate::fetch::options::Mode;
use crate::fetch::outcome::{Outcome, Status};
use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first, first_of};
use crate::plan::want::Want;
use crate::store::git_refs::{DEFAULT_BRANCH, GitRefs};
use crate::store::{Artifact, Kind};
use crate::util::error::Error;
use crate::util::sync::Memo;
use parts::Brought;

/// Handles all listed refs.
pub async fn run(job: &Job, wants: &[Want<GitRef>]) {
    let fetch_repository = async |wants: &[Want<GitRef>]| {
        let checkout = wants[0].checkout.clone();
        RepositoryFetch { job, remotes: Memo::default(), checkout }.fetch(wants).await
    };
    // At most four repositories at a time, since each has its indexes in memory.
    each(wants, job.client.jobs().min(4), GitRef::repo, |wants| Box::pin(fetch_repository(wants))).await;
}

/// The work on one repository.
struct RepositoryFetch<'a> {
    job: &'a Job,
    /// The connection to each source, made once.
    remotes: Memo<HttpUrl, Result<Arc<Remote>, Fault>>,
    /// The repository's only source, if it is listed with `path:`.
    checkout: Option<Checkout>,
}

/// One listed ref, and the pin that was chosen for it.
#[derive(Clone)]
struct PinnedRef<'a> {
    /// The ref, once for each architecture that lists it.
    wants: &'a [Want<GitRef>],
    pin: Ref,
    /// The alternate that a new pin was taken from.
    from: Option<String>,
}

impl<'a> RepositoryFetch<'a> {
    /// Pins the repository's refs, and fetches or probes those that the store lacks.
    async fn fetch(&self, wants: &'a [Want<GitRef>]) {
        let job = self.job;
        let mut lacking = Vec::new();
        let mut records = BTreeMap::new();
        let mut brought = Vec::new();
        let all_chosen = self.refuse_nested(self.choose(wants).await);
        let facts = self.facts(&wants[0], &all_chosen).await;
        for chosen in &all_chosen {
            match (answer::records(&job.view, &chosen.wants[0], &chosen.pin), job.options.mode) {
                (Ok(held), _) => brought.push(Brought {
                    chosen,
                    status: Status::Present,
                    records: held.into_iter().cloned().collect(),
                }),
                (_, Mode::Fetch) => lacking.push(chosen.clone()),
                (_, mode) => match self.probe(chosen, mode).await {
                    Ok(()) => self.succeed(chosen, Status::Resolved, Vec::new(), &mut records),
                    Err(failure) => self.fail(chosen.wants, &failure),
                },
            }
        }
        // One pack for all refs is the smallest. If that fails, each half is tried alone, so that one bad
        // ref does not fail the others.
        let mut batches = Vec::from_iter((!lacking.is_empty()).then_some(&lacking[..]));
        while let Some(batch) = batches.pop() {
            match self.receive(batch).await {
                Ok(made) => {
                    for (chosen, made) in batch.iter().zip(made) {
                        brought.push(Brought { chosen, status: Status::Fetched, records: made });
                    }
                }
                Err(failure) if batch.len() == 1 => self.fail(batch[0].wants, &failure),
                Err(_) => batches.extend(batch.chunks(batch.len().div_ceil(2))),
            }
        }
        self.bring_parts(brought, &mut records).await;
        facts.note_namesakes(&mut records);
        self.describe_sources(&wants[0], &mut records);
        facts.note_default_branch(&mut records);
        job.keep(records.into_values());
    }

    /// Tells the job how to find out whether the repository needs a login: by asking for its refs without one.
    /// The store's other refs of the repository join `records`, since all refs share their objects. Those
    /// that the listed refs displace do not.
    fn describe_sources(&self, want: &GitRef, records: &mut BTreeMap<String, Artifact>) {
        let job = self.job;
        for url in [&want.url].into_iter().chain(&want.alternates) {
            job.note_listed(url);
        }
        // What a stored record says of the default branch may be out of date. A submodule's must not say it again.
        for record in records.values_mut() {
            record.meta.remove(&DEFAULT_BRANCH);
        }
        // A new ref may be made from the stored packs, with no request and no login at hand.
        let repositories = record::Repositories::of(&job.view);
        let held = repositories.0.get(&record::path(&want.repo()));
        let is_marked = held.is_some_and(|held| held.needs_login(&job.view));
        let positions =
            held.filter(|_| !records.is_empty()).into_iter().flat_map(|held| held.records.values());
        let listed = GitRefs::of(records.values());
        for other in positions.map(|position| &job.view.artifacts[*position]) {
            if !listed.displaces(other) {
                records.entry(other.name.clone()).or_insert_with(|| other.clone());
            }
        }
        // With this source, the job knows that there is no server to ask.
        if self.checkout.is_some() {
            let source = self.sources(want).first().map(HttpUrl::to_string);
            for record in records.values_mut() {
                record.source.clone_from(&source);
            }
            return;
        }
        let mut requests = Vec::new();
        for url in self.sources(want) {
            if is_marked {
                job.client.note_secret(&url);
            }
            requests.push(remote::listing(&url.without_secrets(), &None));
        }
        for record in records.values() {
            job.logins.ask_with(record, Sample::Greeting(requests.clone(), remote::greeting()));
        }
    }

    /// Connects to a source and reads its refs, unless that was done before.
    async fn remote(&self, url: &HttpUrl) -> Result<Arc<Remote>, Fault> {
        let connect = async {
            match &self.checkout {
                Some(checkout) => Remote::of_checkout(&self.job.client, url, checkout).await.map(Arc::new),
                None => Remote::connect(&self.job.client, url, None).await.map(Arc::new),
            }
        };
        self.remotes.once(url.clone(), Box::pin(connect)).await
    }

    /// The URLs to try in order: the listed one and its alternates, each by way of its mirrors.
    fn sources(&self, want: &GitRef) -> Vec<HttpUrl> {
        if self.checkout.is_some() {
            return vec![crate::plan::own::url(&format!("git/{}", record::path(&want.repo())))];
        }
        [&want.url]
            .into_iter()
            .chain(&want.alternates)
            .flat_map(|url| self.job.mirrors.for_url(url))
            .collect()
    }

    /// Chooses a pin for each listed ref: the lock's if that holds, else what a source says now. A ref that
    /// cannot be resolved is reported and left out.
    ///
    /// The server has one value for each ref, so entries that mean the same ref, as `HEAD` and `main` may,
    /// get the same pin.
    async fn choose(&self, wants: &'a [Want<GitRef>]) -> Vec<PinnedRef<'a>> {
        let job = self.job;
        let repo = wants[0].repo();
        let updating = wants.iter().any(|want| want.is_moved_by(&job.options.update));
        let standing = |want: &GitRef| answer::standing(&job.lock, want).ok().flatten().filter(|_| !updating);
        let mut by_name = BTreeMap::new();
        let others = job.lock.git.iter().filter(|(key, _)| !updating && key.split(' ').next() == Some(&repo));
        // A run on a part of the lists must also agree with the pins of the entries that it leaves out.
        let labels = HashSet::<String>::from_iter(wants.iter().map(|want| want.label()));
        let unlisted = others.filter(|(key, _)| job.options.listed.is_none() && !labels.contains(*key));
        // A checkout's pins hold only while it has not moved on.
        let unlisted = unlisted.filter(|(_, pin)| {
            self.checkout.as_ref().is_none_or(|checkout| checkout.confirm(&pin.name, pin).is_ok())
        });
        for pin in wants.iter().filter_map(|want| standing(want)).chain(unlisted.map(|(_, pin)| pin)) {
            by_name.entry(pin.name.clone()).or_insert(pin.clone());
        }
        let mut chosen = Vec::new();
        for wants in wants.chunk_by(|left, right| left.asked == right.asked) {
            let found = match standing(&wants[0]) {
                Some(pin) => Ok((pin.clone(), None)),
                None => self.resolve(&wants[0]).await,
            };
            match found {
                Ok((pin, from)) => chosen.push(PinnedRef {
                    wants,
                    pin: by_name.entry(pin.name.clone()).or_insert(pin).clone(),
                    from,
                }),
                Err(failure) => self.fail(wants, &failure),
            }
        }
        chosen
    }

    /// Asks the sources where a ref points now. Also returns the alternate that answered, if the listed URL
    /// did not.
    async fn resolve(&self, want: &GitRef) -> Result<(Ref, Option<String>), Failure> {
        self.job.may_pin()?;
        // A glob is still in the plan only if no refs could be chosen for it. Asking again gives the reason.
        if let Some(glob) = want.glob() {
            self.refs_matching(want, glob).await?;
            return Err(Error::failed("its refs could not be listed at first").hint("run this again").into());
        }
        let ask = async |url: &HttpUrl| self.remote(url).await?.resolve(&want.asked).await;
        if self.checkout.is_some() {
            return first_of(&self.sources(want), &ask).await.map(|(_, pin)| (pin, None));
        }
        first([&want.url].into_iter().chain(&want.alternates), async |listed| {
            let (_, pin) = first_of(&self.job.mirrors.for_url(listed), &ask).await?;
            let alternate = (*listed != want.url).then(|| listed.to_string());
            if alternate.is_some() {
                self.job
                    .warn(&want.label(), format!("{} is taken from an alternate, {listed}", want.label()));
            }
            Ok((pin, alternate))
        })
        .await
    }

    /// Checks that some source still has the pinned commit. `lock` checks only a new pin.
    async fn probe(&self, chosen: &PinnedRef<'_>, mode: Mode) -> Result<(), Failure> {
        let want = &chosen.wants[0];
        let pin = &chosen.pin;
        if mode == Mode::Pin && self.job.lock.git.get(&want.label()) == Some(pin) {
            return Ok(());
        }
        let ask = async |url: &HttpUrl| {
            let remote = self.remote(url).await?;
            if remote.refs.all.get(&pin.name) == Some(pin) {
                Ok(())
            } else {
                remote.probe(pin.tip()).await.map_err(hint_at_rewrite)
            }
        };
        first_of(&self.sources(want), ask).await.map(drop)
    }

    /// Reports a ref as failed on each of its architectures.
    fn fail(&self, wants: &[Want<GitRef>], failure: &Failure) {
        for want in wants.iter() {
            self.job.record(Outcome::failed(Kind::Git, &want.label(), want, failure.clone()));
        }
    }

    /// Reports a ref's success, adds the records in `made` to `records`, and updates the lock if the pin is
    /// new.
    fn succeed(
        &self,
        chosen: &PinnedRef<'_>,
        status: Status,
        made: Vec<Artifact>,
        records: &mut BTreeMap<String, Artifact>,
    ) {
        let job = self.job;
        let PinnedRef { wants, pin, from } = chosen;
        let label = wants[0].label();
        let digest = Some(Digest::of(record::payload(pin).as_bytes()));
        let size = made.last().map(|record| job.view.store.walk([&record.root]).size());
        let source = made.last().and_then(|record| record.source.clone());
        for want in *wants {
            job.record(Outcome {
                digest,
                size,
                source: source.clone(),
                ..Outcome::new(Kind::Git, &label, want, status)
            });
        }
        for record in made {
            let record = records.entry(record.name.clone()).or_insert(record);
            job.explain(record, [wants[0].repo()]);
            record.arches.extend(wants.iter().map(|want| want.arch));
            record.components.extend(wants.iter().flat_map(|want| want.components.clone()));
        }
        if answer::standing(&job.lock, &wants[0]).ok().flatten() != Some(pin) {
            let key = pin::key(&wants[0]);
            let pin = pin.clone();
            let from = from.clone();
            job.repin(move |lock| {
                lock.git.insert(label.clone(), pin.clone());
                lock.sources.0.remove(&key);
                lock.sources.0.extend(from.clone().map(|from| (key.clone(), BTreeSet::from([from]))));
            });
        }
    }
}

/// Adds a hint to a refusal: a server that will not send a pinned commit has most likely had its history
/// rewritten.
fn hint_at_rewrite(fault: Fault) -> Fault {
    match fault.cause {
        Cause::Unusable => fault.hint("if its history was rewritten, run with `--update git`"),
        _ => fault,
    }
}
