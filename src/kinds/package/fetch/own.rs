//! The packages that a list names with `path:`, in a download.
//!
//! Such a package stands in the lock like one that is listed by URL, on the made-up host `local`.

use super::TargetRun;
use crate::kinds::package::pin::{Build, key};
use crate::model::url::is_own_url;
use crate::plan::own::Own;

/// The file that an entry names with `path:`, by the URL that it has in the lock.
pub fn listed<'a>(run: &TargetRun<'a>, url: &str) -> Option<&'a Own> {
    let want = run.target.wants.iter().copied().find(|want| want.own.is_some() && key(want) == url)?;
    want.own.as_ref()
}

/// Whether a pinned build came from a path that now has other bytes, or that the lists no longer name. What
/// depends on such a build must be resolved again, since nothing can supply it.
pub fn is_outdated(run: &TargetRun<'_>, build: &Build) -> bool {
    if !is_own_url(&build.path) {
        return false;
    }
    match listed(run, &build.path) {
        Some(own) => own.digest().is_some_and(|digest| Some(digest) != build.digest.digest()),
        None => run.job.options.listed.is_some(),
    }
}
