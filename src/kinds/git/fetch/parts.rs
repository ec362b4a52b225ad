//! The last step in a download of a Git repository: brings the *parts* of its refs, which are their
//! submodules and their Git LFS objects. A ref succeeds only once it has them all.
//!
//! Submodules are fetched one level of nesting at a time, so that all commits of one repository on that level
//! share a pack. They have no pins, since the commit above them fixes theirs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::lfs::OwnObjects;
use super::{PinnedRef, RepositoryFetch};
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds::git::answer;
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::git::parts::check::{self, WITHOUT_LFS, WITHOUT_SUBMODULES};
use crate::kinds::git::parts::note::{Note, Parts, Submodule};
use crate::kinds::git::parts::{MAX_DEPTH, MAX_SUBMODULES, scan, urls};
use crate::kinds::git::record::{self, Held};
use crate::kinds::git::refs::Ref;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault};
use crate::plan::want::Want;
use crate::store::Artifact;
use crate::util::error::{Error, Result};

/// A listed ref whose own objects are in the store.
pub(super) struct Brought<'a> {
    pub chosen: &'a PinnedRef<'a>,
    pub status: Status,
    pub records: Vec<Artifact>,
}

/// One commit whose parts are to be brought: that of a listed ref, or of a submodule.
struct Checkout {
    want: Want<GitRef>,
    pin: Ref,
    /// Its path in the checkout that first led to it. It is empty for a listed ref.
    path: String,
    records: Vec<Artifact>,
    /// The positions of its submodules among all checkouts.
    submodules: Vec<usize>,
    /// Whether anything was fetched for it.
    is_fetched: bool,
    error: Option<Error>,
}

impl Checkout {
    fn new(want: Want<GitRef>, pin: Ref, path: String, records: Vec<Artifact>) -> Self {
        Self { want, pin, path, records, submodules: Vec::new(), is_fetched: false, error: None }
    }

    fn note(&self) -> Option<Note> {
        Note::of(self.records.last()?)
    }

    /// Notes why it failed, and adds `way_out` to the hint.
    fn fail(&mut self, error: impl Into<Error>, way_out: &str) {
        let mut error = error.into();
        if !self.path.is_empty() {
            error = error.context(format!("its submodule {} ({})", self.path, self.want.repo()));
        }
        let hint =
            error.hint.take().map_or_else(|| way_out.to_owned(), |hint| format!("{hint}. Or, {way_out}"));
        self.error = Some(error.hint(hint));
    }
}

/// The position of each submodule's checkout, by its repository, its commit and whether LFS is left out.
type Positions = HashMap<(String, String, bool), usize>;

impl RepositoryFetch<'_> {
    /// Brings the parts of these refs, reports each ref, and adds its records to `records`.
    pub(super) async fn bring_parts(&self, refs: Vec<Brought<'_>>, records: &mut BTreeMap<String, Artifact>) {
        if self.job.options.mode != Mode::Fetch {
            return self.report_without_fetching(refs, records);
        }
        let mut all = Vec::new();
        for Brought { chosen, records, .. } in &refs {
            all.push(Checkout::new(
                chosen.wants[0].clone(),
                chosen.pin.clone(),
                String::new(),
                records.clone(),
            ));
        }
        Box::pin(self.bring_levels(&mut all)).await;
        let mut needed = BTreeSet::new();
        for (position, Brought { chosen, status, .. }) in refs.into_iter().enumerate() {
            let below = with_nested(&all, position);
            if let Some(error) = first_error(&all, &below) {
                self.fail(chosen.wants, &Failure::from(Fault::unusable(error)));
                continue;
            }
            let is_fetched = below.iter().any(|at| all[*at].is_fetched);
            let status = if is_fetched { Status::Fetched } else { status };
            self.succeed(chosen, status, all[position].records.clone(), records);
            for at in below.into_iter().filter(|at| *at != position) {
                needed.insert(at);
                for record in &mut all[at].records {
                    record.arches.extend(chosen.wants.iter().map(|want| want.arch));
                    record.components.extend(chosen.wants.iter().flat_map(|want| want.components.clone()));
                }
            }
        }
        self.keep_submodules(needed.into_iter().map(|at| &all[at]));
    }

    /// In a run that fetches nothing, a stored ref that lacks a part is not yet present.
    fn report_without_fetching(&self, refs: Vec<Brought<'_>>, records: &mut BTreeMap<String, Artifact>) {
        for brought in refs {
            let left_out = brought.chosen.wants[0].left_out;
            let is_whole = |record| check::whole(&self.job.view, record, left_out).is_ok();
            let status =
                if brought.records.last().is_none_or(is_whole) { brought.status } else { Status::Resolved };
            self.succeed(brought.chosen, status, brought.records, records);
        }
    }

    /// Brings the parts of the listed refs in `all`, and adds a checkout for each submodule.
    async fn bring_levels(&self, all: &mut Vec<Checkout>) {
        let mut positions = Positions::new();
        let mut start = 0;
        for depth in 0..=MAX_DEPTH {
            let end = all.len();
            let mut by_repository = BTreeMap::<String, Vec<&mut Checkout>>::new();
            for checkout in &mut all[start..] {
                by_repository.entry(checkout.want.repo()).or_default().push(checkout);
            }
            for mut checkouts in by_repository.into_values() {
                if depth > 0 {
                    self.bring_commits(&mut checkouts).await;
                }
                checkouts.retain(|checkout| checkout.error.is_none());
                self.bring_own_parts(checkouts).await;
            }
            for position in start..end {
                if let Err(error) = self.add_submodules(all, position, depth, &mut positions) {
                    all[position].fail(error, WITHOUT_SUBMODULES);
                }
            }
            start = end;
        }
    }

    /// Gives its record to each of these submodules, which are of one repository.
    async fn bring_commits(&self, checkouts: &mut [&mut Checkout]) {
        let mut lacking = Vec::new();
        for checkout in checkouts {
            match answer::records(&self.job.view, &checkout.want, &checkout.pin) {
                Ok(held) => checkout.records = held.into_iter().cloned().collect(),
                Err(_) => lacking.push(&mut **checkout),
            }
        }
        // As for listed refs, one pack for all is tried first.
        if lacking.len() > 1 && self.receive_commits(&mut lacking).await.is_ok() {
            return;
        }
        for alone in lacking.chunks_mut(1) {
            if let Err(failure) = self.receive_commits(alone).await {
                alone[0].fail(failure, WITHOUT_SUBMODULES);
            }
        }
    }

    async fn receive_commits(&self, checkouts: &mut [&mut Checkout]) -> Result<(), Failure> {
        let mut batch = Vec::new();
        for checkout in checkouts.iter() {
            batch.push(PinnedRef {
                wants: std::slice::from_ref(&checkout.want),
                pin: checkout.pin.clone(),
                from: None,
            });
        }
        let made = Box::pin(self.receive(&batch)).await?;
        drop(batch);
        for (checkout, records) in checkouts.iter_mut().zip(made) {
            checkout.records = records;
            checkout.is_fetched = true;
        }
        Ok(())
    }

    /// Notes in the records of these checkouts, which are of one repository, which parts they have, and fetches
    /// their LFS objects.
    async fn bring_own_parts(&self, mut checkouts: Vec<&mut Checkout>) {
        checkouts.retain(|checkout| !self.is_settled(checkout));
        let Some(first) = checkouts.first() else { return };
        let mut own = OwnObjects::of(&self.job.view, &first.want.repo());
        let held = Vec::from_iter(checkouts.iter().filter_map(|checkout| Held::of(checkout.records.last()?)));
        let scanned = self.job.read(move |store| scan::parts_of(store, &held)).await;
        let scanned = scanned.unwrap_or_else(|error| vec![Err(error); checkouts.len()]);
        for (checkout, parts) in checkouts.into_iter().zip(scanned) {
            let noted = parts.and_then(|parts: Parts| {
                checkout.records.iter_mut().try_for_each(|record| parts.note.write(record)).map(|()| parts)
            });
            match noted {
                Ok(parts) if parts.pointers.is_empty() || checkout.want.left_out.lfs => {}
                Ok(parts) => match self
                    .bring_lfs_objects(&checkout.want, &parts, &mut own, &mut checkout.records)
                    .await
                {
                    Ok(()) => checkout.is_fetched = true,
                    Err(failure) => {
                        checkout.fail(Error::from(failure).context("its Git LFS objects"), WITHOUT_LFS)
                    }
                },
                Err(error) => checkout.error = Some(error),
            }
        }
    }

    /// Whether a checkout's records have their notes, and all the LFS objects that are wanted.
    fn is_settled(&self, checkout: &Checkout) -> bool {
        checkout.records.iter().all(|record| {
            let has_objects = |note| check::has_lfs_objects(&self.job.view.store, record, &note).is_ok();
            Note::of(record).is_some_and(|note| checkout.want.left_out.lfs || has_objects(note))
        })
    }

    /// Links the checkout at `position` to those of its submodules, and adds the new ones to `all`.
    fn add_submodules(
        &self,
        all: &mut Vec<Checkout>,
        position: usize,
        depth: usize,
        positions: &mut Positions,
    ) -> Result<()> {
        let parent = &all[position];
        if parent.error.is_some() || parent.want.left_out.submodules {
            return Ok(());
        }
        let submodules = parent.note().unwrap_or_default().submodules;
        if depth == MAX_DEPTH && !submodules.is_empty() {
            return Err(Error::failed(format!("submodules are nested deeper than the limit of {MAX_DEPTH}")));
        }
        if submodules.len() > MAX_SUBMODULES {
            return Err(too_many());
        }
        for submodule in &submodules {
            let checkout = self.submodule_checkout(&all[position], submodule)?;
            let want = &checkout.want;
            let key = (record::path(&want.repo()), want.asked.clone(), want.left_out.lfs);
            let at = *positions.entry(key).or_insert(all.len());
            if at == all.len() {
                all.push(checkout);
            }
            all[position].submodules.push(at);
        }
        Ok(())
    }

    fn submodule_checkout(&self, parent: &Checkout, submodule: &Submodule) -> Result<Checkout> {
        let url = urls::resolve(&parent.want.url, &submodule.url)
            .map_err(|error| error.context(format!("its submodule {}", submodule.path)))?;
        let mut item = GitRef::new(&url.to_string(), &submodule.commit.to_string())?;
        item.url = self.without_downgrade(&parent.want.url, url)?;
        item.left_out = LeftOut { submodules: false, ..parent.want.left_out };
        // A relative URL is relative to an alternate too.
        if submodule.url.starts_with('.') {
            let alternates = parent.want.alternates.iter();
            item.alternates.extend(alternates.filter_map(|other| urls::resolve(other, &submodule.url).ok()));
        }
        let want = Want { item, ..parent.want.clone() };
        let path = check::nested(&parent.path, submodule);
        Ok(Checkout::new(want, Ref::of_commit(submodule.commit), path, Vec::new()))
    }

    /// A URL that the repository at `parent` names, with HTTPS in place of HTTP if a stored login would else be
    /// sent in the clear.
    pub(super) fn without_downgrade(&self, parent: &HttpUrl, url: HttpUrl) -> Result<HttpUrl> {
        let is_exposed = url.expose().scheme() == "http" && !url.same_origin(parent) && !url.is_loopback();
        if is_exposed && self.job.client.has_secret_for(&url) {
            return url.to_string().replacen("http", "https", 1).parse();
        }
        Ok(url)
    }

    /// Hands the job the records of these submodules.
    fn keep_submodules<'a>(&self, checkouts: impl Iterator<Item = &'a Checkout>) {
        let mut by_repository = BTreeMap::<String, (&GitRef, BTreeMap<String, Artifact>)>::new();
        for checkout in checkouts {
            let (_, records) =
                by_repository.entry(checkout.want.repo()).or_insert((&checkout.want.item, BTreeMap::new()));
            for record in &checkout.records {
                // Two entries may share a submodule, and only one of them leave LFS out.
                let kept = records.entry(record.name.clone()).or_insert_with(|| record.clone());
                kept.keeper = kept.keeper.take().or(record.keeper.clone());
                kept.meta.inherit(&record.meta);
                kept.arches.extend(&record.arches);
                kept.components.extend(record.components.iter().cloned());
            }
        }
        for (want, mut records) in by_repository.into_values() {
            let own = BTreeSet::from_iter(records.keys().cloned());
            self.describe_sources(want, &mut records);
            // The repository's other refs are left alone, since this run may be moving them.
            self.job.keep(records.into_values().filter(|record| own.contains(&record.name)));
        }
    }
}

/// The position of a checkout, and those of all submodules below it.
fn with_nested(all: &[Checkout], position: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut open = vec![position];
    while let Some(at) = open.pop() {
        if found.insert(at) {
            open.extend(&all[at].submodules);
        }
    }
    found
}

/// Why a ref with these checkouts has failed, if it has.
fn first_error(all: &[Checkout], positions: &BTreeSet<usize>) -> Option<Error> {
    let excess = (positions.len() > MAX_SUBMODULES).then(|| too_many().hint(WITHOUT_SUBMODULES));
    positions.iter().find_map(|at| all[*at].error.clone()).or(excess)
}

fn too_many() -> Error {
    Error::failed(format!("it has more submodules than the limit of {MAX_SUBMODULES}"))
}
