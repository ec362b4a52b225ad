//! Checks that a commit is in the history of some ref that the server has.
//!
//! That is enough for a client that fetches all refs and then checks the commit out, as Argo CD does for a rollback.

use super::entry::GitRef;
use super::record::{self, Repositories};
use super::refs::Id;
use super::remote::Remote;
use super::served::ServedRepository;
use crate::check::finding::Problem;
use crate::check::remote::{Registry, problem};
use crate::check::stored::{self, corrupt, not_stored};
use crate::store::View;

/// Fails unless a server on this store would send `commit` of the repository of `want`.
pub fn check_stored(view: &View, want: &GitRef, commit: Id) -> Result<(), Problem> {
    let path = record::path(&want.repo());
    let all = Repositories::of(view);
    let repository = all.0.get(&path).ok_or_else(|| not_stored("not in the store"))?;
    for held in &repository.held {
        stored::whole(&view.store, &held.root)?;
    }
    let served = ServedRepository::of(view, &path, repository).map_err(corrupt)?;
    if served.offers(&commit.0).map_err(corrupt)? {
        return Ok(());
    }
    Err(not_stored("no ref in the store leads to this commit"))
}

/// Fails unless a running server would send `commit` of the repository of `want`.
pub async fn check_served(registry: &Registry<'_>, want: &GitRef, commit: Id) -> Result<(), Problem> {
    let url = registry.url.child(&format!("git/{}", record::path(&want.repo())));
    let remote = Remote::connect(registry.client, &url, Some(String::new())).await.map_err(problem)?;
    remote.probe(commit.0).await.map(drop).map_err(problem)
}
