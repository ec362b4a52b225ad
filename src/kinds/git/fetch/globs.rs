//! Chooses the refs for each glob under `refs:`, and notes the choice in the lock file.
//!
//! This happens before a download fetches anything. A glob for which no choice can be made stays in the
//! plan, and the fetch then reports it like any other ref that cannot be resolved.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::join_all;

use super::RepositoryFetch;
use crate::fetch::job::Job;
use crate::kinds::git::entry::GitRef;
use crate::kinds::git::{globs, pin};
use crate::lock::pins::PinKey;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first_of};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::util::error::Result;
use crate::util::sync::Memo;

/// The refs that each glob stands for, by its key in the lock.
type Choices = BTreeMap<String, Vec<String>>;

/// Replaces each glob with the refs that it stands for. Returns the lock's keys of all the plan's globs.
pub async fn expand(job: &Job, plan: &mut Plan) -> Result<HashSet<PinKey>> {
    let keys = HashSet::from_iter(plan.git.iter().filter_map(|want| pin::glob_key(want)));
    let repositories = plan.git.chunk_by(|left, right| left.repo() == right.repo());
    let choices: Choices =
        join_all(repositories.map(|wants| choose(job, wants))).await.into_iter().flatten().collect();
    globs::expand(plan, |want| choices.get(&want.glob_key()?))?;
    if choices.iter().any(|(key, names)| job.lock.git_globs.get(key) != Some(names)) {
        job.repin(move |lock| lock.git_globs.extend(choices.clone()));
    }
    Ok(keys)
}

/// The choices for one repository's globs. The lock's hold, unless `--update` moves the repository's pins.
async fn choose(job: &Job, wants: &[Want<GitRef>]) -> Choices {
    let fetch = RepositoryFetch { job, remotes: Memo::default(), checkout: wants[0].checkout.clone() };
    let is_updating = wants.iter().any(|want| want.is_moved_by(&job.options.update));
    let mut choices = Choices::new();
    for want in wants {
        let Some((key, glob)) = want.glob_key().zip(want.glob()) else { continue };
        let names = match globs::locked(&job.lock, want).filter(|_| !is_updating) {
            Some(names) => Some(names.clone()),
            None => fetch.refs_matching(want, glob).await.ok(),
        };
        choices.extend(names.map(|names| (key, names)));
    }
    choices
}

impl RepositoryFetch<'_> {
    /// The names of the refs that match a glob now, at the first source that has any.
    pub(super) async fn refs_matching(&self, want: &GitRef, glob: &str) -> Result<Vec<String>, Failure> {
        self.job.may_pin()?;
        let ask = async |url: &HttpUrl| {
            let remote = self.remote(url).await?;
            globs::matching(&remote.refs, glob).map_err(|error| Fault::new(Cause::Status(404), error))
        };
        first_of(&self.sources(want), ask).await.map(|(_, names)| names)
    }
}
