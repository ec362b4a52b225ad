//! Checks that a store has the submodules and the LFS objects of a ref, for `preflight` and `gc`.

use std::collections::HashSet;

use super::note::{Note, Parts, Submodule, kept_pointers};
use super::{scan, urls};
use crate::check::finding::{Problem, Reason};
use crate::check::stored::{self, corrupt, not_stored};
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::git::record::{self, Held, Repositories};
use crate::kinds::git::refs::{Id, Ref};
use crate::model::url::HttpUrl;
use crate::plan::want::Want;
use crate::store::{Artifact, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::count;

pub const WITHOUT_SUBMODULES: &str =
    "to mirror it without its submodules, give the entry `submodules: false`";
pub const WITHOUT_LFS: &str = "to mirror it without its Git LFS objects, give the entry `lfs: false`";

/// The parts of a record's commit. Its trees are read only if the record does not tell.
pub fn parts_of(store: &Store, record: &Artifact) -> Result<Parts> {
    let pointers = kept_pointers(store, record).unwrap_or_default();
    if let Some(note) = Note::of(record).filter(|note| note.lfs_objects == pointers.len()) {
        return Ok(Parts { note, pointers });
    }
    let scanned = scan::parts_of(store, Held::of(record).as_slice())?.pop();
    scanned.unwrap_or_else(|| Err(Error::failed(format!("{} is not a Git ref", record.name))))
}

/// Fails unless the store has all the LFS objects that `note` counts, and keeps them with the record.
pub fn has_lfs_objects(store: &Store, record: &Artifact, note: &Note) -> Result<(), Problem> {
    match &record.keeper {
        _ if note.lfs_objects == 0 => Ok(()),
        Some(keeper) => stored::whole(store, keeper),
        None => Err(not_stored(format!("the store lacks its {}", count(note.lfs_objects, "Git LFS object")))),
    }
}

/// The repository of a submodule of the repository `parent`.
pub fn repository_of(parent: &str, submodule: &Submodule) -> Result<HttpUrl, Problem> {
    let url = parent.parse().and_then(|parent| urls::resolve(&parent, &submodule.url));
    url.map_err(|error| Reason::Unresolved.of(error).hint(WITHOUT_SUBMODULES))
}

/// Says in a problem's message which submodule it is about.
pub fn within(submodule: &str, mut problem: Problem) -> Problem {
    if !submodule.is_empty() {
        problem.error.message = format!("its submodule {submodule}: {}", problem.error.message);
    }
    problem
}

/// The path of a submodule that lies in the submodule at `above`, which is empty for the top repository.
pub fn nested(above: &str, submodule: &Submodule) -> String {
    if above.is_empty() { submodule.path.clone() } else { format!("{above}/{}", submodule.path) }
}

/// The records of a ref's submodules, with the nested ones. Fails if a checkout would miss any part but those
/// that are left out.
pub fn whole<'a>(
    view: &'a View,
    record: &'a Artifact,
    left_out: LeftOut,
) -> Result<Vec<&'a Artifact>, Problem> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut open = vec![(String::new(), record)];
    while let Some((path, record)) = open.pop() {
        let note = own_parts(view, record, left_out).map_err(|problem| within(&path, problem))?;
        for submodule in note.submodules.iter().filter(|_| !left_out.submodules) {
            let path = nested(&path, submodule);
            let held = record_of(view, record, submodule).map_err(|problem| within(&path, problem))?;
            if seen.insert(&held.name) {
                stored::whole(&view.store, &held.root).map_err(|problem| within(&path, problem))?;
                found.push(held);
                open.push((path, held));
            }
        }
    }
    Ok(found)
}

/// Checks a record's own LFS objects, and returns its note.
fn own_parts(view: &View, record: &Artifact, left_out: LeftOut) -> Result<Note, Problem> {
    let note = match Note::of(record) {
        Some(note) => note,
        None if left_out == LeftOut::ALL => Note::default(),
        None => parts_of(&view.store, record).map_err(corrupt)?.note,
    };
    if !left_out.lfs {
        has_lfs_objects(&view.store, record, &note)?;
    }
    Ok(note)
}

/// The record that serves a submodule of `parent`.
fn record_of<'a>(view: &'a View, parent: &Artifact, submodule: &Submodule) -> Result<&'a Artifact, Problem> {
    let parent = Held::of(parent).map(|held| held.repo).unwrap_or_default();
    let url = repository_of(&parent, submodule)?;
    commit_record(view, &url, submodule.commit)
        .ok_or_else(|| not_stored(format!("the store lacks {url} at {}", submodule.commit)))
}

fn commit_record<'a>(view: &'a View, url: &HttpUrl, commit: Id) -> Option<&'a Artifact> {
    let repositories = Repositories::of(view);
    let repository = repositories.0.get(&record::path(&url.to_string()))?;
    Some(&view.artifacts[*repository.records.get(&Ref::of_commit(commit).name)?])
}

/// Those records of the submodules of `records` that the store has, whatever else it lacks. A repository whose
/// `wants` all leave submodules out is passed over.
pub fn stored_submodules<'a>(
    view: &'a View,
    wants: &[Want<GitRef>],
    records: &[&'a Artifact],
) -> Vec<&'a Artifact> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let with_submodules = wants.iter().filter(|want| !want.left_out.submodules);
    let repos = HashSet::<String>::from_iter(with_submodules.map(|want| want.repo()));
    let is_followed = |record: &&Artifact| Held::of(record).is_some_and(|held| repos.contains(&held.repo));
    let mut open = Vec::from_iter(records.iter().copied().filter(is_followed));
    while let Some(record) = open.pop() {
        for submodule in Note::of(record).unwrap_or_default().submodules {
            let held = record_of(view, record, &submodule).ok().filter(|held| seen.insert(&held.name));
            found.extend(held);
            open.extend(held);
        }
    }
    found
}

/// For a record that an imported bundle needs: checks the parts of `held`, the store's record of that name.
///
/// A record with a note has passed preflight where the bundle was made. Its submodules are needed in their own
/// right then, and its LFS objects if it came with them. Of an earlier release's record, all parts are needed.
pub fn imported<'a>(
    view: &'a View,
    needed: &Artifact,
    held: &'a Artifact,
) -> Result<Vec<&'a Artifact>, Problem> {
    let left_out = match Note::of(needed) {
        Some(_) => LeftOut { submodules: true, lfs: needed.keeper.is_none() },
        None => LeftOut::default(),
    };
    whole(view, held, left_out)
}
