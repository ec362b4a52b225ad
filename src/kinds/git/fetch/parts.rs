//! The last step in a download of a Git repository: brings the *parts* of its refs, which are their
//! submodules and their Git LFS objects. A ref succeeds only once it has them all.
//!
//! Submodules are fetched one level of nesting at a time, so that all commits of one repository on that level
//! share a pack. They have no pins, since the commit above them fixes theirs. A *member* is the commit of a
//! listed ref, or of a submodule below one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::lfs::OwnObjects;
use super::{PinnedRef, RepositoryFetch};
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds::git::answer;
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::git::own::Checkout;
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
use crate::util::sync::Memo;

/// A listed ref whose own objects are in the store.
pub(super) struct Brought<'a> {
    pub chosen: &'a PinnedRef<'a>,
    pub status: Status,
    pub records: Vec<Artifact>,
}

/// One commit whose parts are to be brought: that of a listed ref, or of a submodule.
struct Member {
    want: Want<GitRef>,
    pin: Ref,
    /// Its path in the listed ref that first led to it. It is empty for a listed ref.
    path: String,
    records: Vec<Artifact>,
    /// The positions of its submodules among all members.
    submodules: Vec<usize>,
    /// Whether anything was fetched for it.
    is_fetched: bool,
    error: Option<Error>,
}

impl Member {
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

/// The position of each submodule's member, by its repository, its commit and whether LFS is left out.
type Positions = HashMap<(String, String, bool), usize>;

impl RepositoryFetch<'_> {
    /// Brings the parts of these refs, reports each ref, and adds its records to `records`.
    pub(super) async fn bring_parts(&self, refs: Vec<Brought<'_>>, records: &mut BTreeMap<String, Artifact>) {
        if self.job.options.mode != Mode::Fetch {
            return self.report_without_fetching(refs, records);
        }
        let mut all = Vec::new();
        for Brought { chosen, records, .. } in &refs {
            all.push(Member::new(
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

    /// Brings the parts of the listed refs in `all`, and adds a member for each submodule.
    async fn bring_levels(&self, all: &mut Vec<Member>) {
        let mut positions = Positions::new();
        let mut start = 0;
        for depth in 0..=MAX_DEPTH {
            let end = all.len();
            let mut by_repository = BTreeMap::<(String, Option<PathBuf>), Vec<&mut Member>>::new();
            for member in &mut all[start..] {
                let folder = member.want.checkout.as_ref().map(|checkout| checkout.path().to_owned());
                by_repository.entry((member.want.repo(), folder)).or_default().push(member);
            }
            for mut members in by_repository.into_values() {
                let fetch = self.for_repository(&members[0].want);
                if depth > 0 {
                    fetch.bring_commits(&mut members).await;
                }
                members.retain(|member| member.error.is_none());
                fetch.bring_own_parts(members).await;
            }
            for position in start..end {
                if let Err(error) = self.add_submodules(all, position, depth, &mut positions) {
                    all[position].fail(error, WITHOUT_SUBMODULES);
                }
            }
            start = end;
        }
    }

    /// The work on the repository of `want`, which need not be the listed one.
    fn for_repository(&self, want: &GitRef) -> RepositoryFetch<'_> {
        RepositoryFetch { job: self.job, remotes: Memo::default(), checkout: want.checkout.clone() }
    }

    /// Gives its record to each of these submodules, which are of one repository.
    async fn bring_commits(&self, members: &mut [&mut Member]) {
        let mut lacking = Vec::new();
        for member in members {
            match answer::records(&self.job.view, &member.want, &member.pin) {
                Ok(held) => member.records = held.into_iter().cloned().collect(),
                Err(_) => lacking.push(&mut **member),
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

    async fn receive_commits(&self, members: &mut [&mut Member]) -> Result<(), Failure> {
        let mut batch = Vec::new();
        for member in members.iter() {
            batch.push(PinnedRef {
                wants: std::slice::from_ref(&member.want),
                pin: member.pin.clone(),
                from: None,
            });
        }
        let made = Box::pin(self.receive(&batch)).await?;
        drop(batch);
        for (member, records) in members.iter_mut().zip(made) {
            member.records = records;
            member.is_fetched = true;
        }
        Ok(())
    }

    /// Notes in the records of these members, which are of one repository, which parts they have, and fetches
    /// their LFS objects.
    async fn bring_own_parts(&self, mut members: Vec<&mut Member>) {
        members.retain(|member| !self.is_settled(member));
        let Some(first) = members.first() else { return };
        let mut own = OwnObjects::of(&self.job.view, &first.want.repo());
        let held = Vec::from_iter(members.iter().filter_map(|member| Held::of(member.records.last()?)));
        let scanned = self.job.read(move |store| scan::parts_of(store, &held)).await;
        let scanned = scanned.unwrap_or_else(|error| vec![Err(error); members.len()]);
        for (member, parts) in members.into_iter().zip(scanned) {
            let noted = parts.and_then(|parts: Parts| {
                member.records.iter_mut().try_for_each(|record| parts.note.write(record)).map(|()| parts)
            });
            match noted {
                Ok(parts) if parts.pointers.is_empty() || member.want.left_out.lfs => {}
                Ok(parts) => {
                    match self.bring_lfs_objects(&member.want, &parts, &mut own, &mut member.records).await {
                        Ok(()) => member.is_fetched = true,
                        Err(failure) => {
                            member.fail(Error::from(failure).context("its Git LFS objects"), WITHOUT_LFS)
                        }
                    }
                }
                Err(error) => member.error = Some(error),
            }
        }
    }

    /// Whether a member's records have their notes, and all the LFS objects that are wanted.
    fn is_settled(&self, member: &Member) -> bool {
        member.records.iter().all(|record| {
            let has_objects = |note| check::has_lfs_objects(&self.job.view.store, record, &note).is_ok();
            Note::of(record).is_some_and(|note| member.want.left_out.lfs || has_objects(note))
        })
    }

    /// Links the member at `position` to those of its submodules, and adds the new ones to `all`.
    fn add_submodules(
        &self,
        all: &mut Vec<Member>,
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
            let member = self.submodule_member(&all[position], submodule)?;
            let want = &member.want;
            let key = (record::path(&want.repo()), want.asked.clone(), want.left_out.lfs);
            let at = *positions.entry(key).or_insert(all.len());
            if at == all.len() {
                all.push(member);
            }
            all[position].submodules.push(at);
        }
        Ok(())
    }

    fn submodule_member(&self, parent: &Member, submodule: &Submodule) -> Result<Member> {
        let url = urls::resolve(&parent.want.url, &submodule.url)
            .map_err(|error| error.context(format!("its submodule {}", submodule.path)))?;
        let mut item = GitRef::new(&url.to_string(), &submodule.commit.to_string())?;
        item.url = self.without_downgrade(&parent.want.url, url)?;
        item.left_out = LeftOut { submodules: false, ..parent.want.left_out };
        // Of a checkout on disk, a submodule is read there too, if it has been initialized.
        let folder = parent.want.checkout.as_ref().map(|checkout| checkout.path().join(&submodule.path));
        item.checkout = folder.filter(|folder| folder.join(".git").exists()).map(Checkout::at);
        // A relative URL is relative to an alternate too.
        if submodule.url.starts_with('.') {
            let alternates = parent.want.alternates.iter();
            item.alternates.extend(alternates.filter_map(|other| urls::resolve(other, &submodule.url).ok()));
        }
        let want = Want { item, ..parent.want.clone() };
        let path = check::nested(&parent.path, submodule);
        Ok(Member::new(want, Ref::of_commit(submodule.commit), path, Vec::new()))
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
    fn keep_submodules<'a>(&self, members: impl Iterator<Item = &'a Member>) {
        let mut by_repository = BTreeMap::<String, (&GitRef, BTreeMap<String, Artifact>)>::new();
        for member in members {
            let (_, records) =
                by_repository.entry(member.want.repo()).or_insert((&member.want.item, BTreeMap::new()));
            for record in &member.records {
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
            self.for_repository(want).describe_sources(want, &mut records);
            // The repository's other refs are left alone, since this run may be moving them.
            self.job.keep(records.into_values().filter(|record| own.contains(&record.name)));
        }
    }
}

/// The position of a member, and those of all submodules below it.
fn with_nested(all: &[Member], position: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut open = vec![position];
    while let Some(at) = open.pop() {
        if found.insert(at) {
            open.extend(&all[at].submodules);
        }
    }
    found
}

/// Why a ref with these members has failed, if it has.
fn first_error(all: &[Member], positions: &BTreeSet<usize>) -> Option<Error> {
    let excess = (positions.len() > MAX_SUBMODULES).then(|| too_many().hint(WITHOUT_SUBMODULES));
    positions.iter().find_map(|at| all[*at].error.clone()).or(excess)
}

fn too_many() -> Error {
    Error::failed(format!("it has more submodules than the limit of {MAX_SUBMODULES}"))
}
