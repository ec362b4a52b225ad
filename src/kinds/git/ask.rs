//! Git's part of `preflight --registry`: checks which commit a client would get from a running server for
//! each listed ref.
//!
//! It must be the ref's *pin*, the commit that the lock file fixes for it.

use std::sync::Arc;

use super::answer::{choose, refuse_stale_namesake, standing, subject};
use super::entry::GitRef;
use super::parts::ask::PartsCheck;
use super::plain_clone::FirstEntries;
use super::record;
use super::remote::Remote;
use crate::check::finding::Reason;
use crate::check::needs::Needs;
use crate::check::remote::{Registry, problem};
use crate::check::report::Report;
use crate::plan::want::Want;
use crate::util::sync::Memo;

/// Checks that the server advertises each listed ref at its pinned commit, and would send that commit. Each
/// repository is asked for its refs only once.
pub async fn check(needs: &Needs, registry: &Registry<'_>, report: &mut Report) {
    if registry.lacks_routes("git", report) {
        return;
    }
    let remotes = Memo::default();
    let probes = Memo::default();
    let parts = PartsCheck::new(registry);
    let first_entries = FirstEntries::of(&needs.plan.git);
    let ask = async |want: &Want<GitRef>| {
        let pin = standing(&needs.lock, want)?;
        let url = registry.url.child(&format!("git/{}", record::path(&want.repo())));
        let connect =
            async { Remote::connect(registry.client, &url, Some(String::new())).await.map(Arc::new) };
        let remote = remotes.once(want.repo(), connect).await.map_err(problem)?;
        let found = choose(&remote.refs, want, pin, Reason::NotServed)?;
        probes.once(want.label(), remote.probe(found.tip())).await.map_err(problem)?;
        parts.check(want, found.commit).await?;
        refuse_stale_namesake(&needs.lock, want, &remote.refs, pin)?;
        first_entries.check(&needs.lock, want, &subject(want), &remote.refs)
    };
    registry.each(&needs.plan.git, report, subject, ask).await;
    if needs.plan.git.iter().any(|want| matches!(standing(&needs.lock, want), Ok(None))) {
        report.not_checked("that the Git refs that no lock pins are the listed ones (--store)");
    }
}
