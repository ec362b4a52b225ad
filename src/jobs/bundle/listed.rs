//! Chooses the artifacts for `export --listed`: all that the lists need, and only if the store has all of it.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use crate::check::finding::{Finding, Reason};
use crate::discover::scan;
use crate::jobs::preflight::{self, Request};
use crate::lock::files::LockFiles;
use crate::needs::claim::{Claim, WaivedGap, lists_fingerprint};
use crate::needs::listed;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

/// What a bundle of `export --listed` is to cover.
pub struct ListedRequest {
    pub lists: Lists,
    /// It names at most one site.
    pub selection: Selection,
    pub scan: scan::Options,
    pub locks: LockFiles,
    pub label: String,
    /// Where the lists are, which tells them from another team's.
    pub paths: Vec<PathBuf>,
    pub builtin: bool,
}

/// What the lists need of a store.
pub struct Chosen {
    pub artifacts: Vec<Artifact>,
    /// What a bundle claims about them.
    pub claim: Claim,
    /// What the store lacks, and a waiver lets pass.
    pub absent: Vec<Finding>,
}

/// Chooses the artifacts that the lists need.
///
/// The far side trusts the claim to be complete, so this fails unless preflight passes. Where only some of
/// an image's platforms are needed, the reduced index is staged in `store`.
pub async fn choose(store: &Store, wanted: ListedRequest, reporter: &dyn Reporter) -> Result<Chosen> {
    let ListedRequest { lists, selection, scan, locks, label, paths, builtin } = wanted;
    let mut fingerprint = lists_fingerprint(&paths, builtin, &selection);
    let mut site_in = None;
    if !selection.sites.is_empty() {
        for share in lists.shares(&selection, &scan)? {
            lists.require_whole_site(&share)?;
            // A site has the fingerprint of the flags that it stands for, so its need follows one made with those.
            fingerprint = lists_fingerprint(&paths, builtin, &share);
        }
        site_in = Some(lists_fingerprint(&paths, builtin, &Selection::default()));
    }
    let request = Request {
        lists: Some(lists.clone()),
        selection: selection.clone(),
        lock: Some(locks.clone()),
        scan: scan.clone(),
        store: Some(store.clone()),
        ..Request::default()
    };
    let report = preflight::sites::run(request, None).await?;
    if !report.missing.is_empty() {
        return Err(Error::failed(format!("the store lacks some of what the lists need: {}", some_of(&report.missing, 10)))
            .hint("`stowage preflight --store` says why; run `stowage download`, choose with --arch, or add a waiver"));
    }
    let artifacts = listed::needed_part(store, &lists, &selection, &scan, &locks, reporter).await?;
    let waived = waived_gaps(&report.waived, &artifacts);
    let absent = absent(report.waived, &artifacts);
    let claim = Claim { waived, site_in, ..Claim::new(label, report.checked.architectures, fingerprint) };
    Ok(Chosen { artifacts, claim, absent })
}

/// The waived findings that mean that a build is not among `artifacts`. An architecture for which upstream has no
/// build of one of those artifacts is not such a finding.
fn absent(mut waived: Vec<Finding>, artifacts: &[Artifact]) -> Vec<Finding> {
    let names = HashSet::<&str>::from_iter(artifacts.iter().map(|record| record.name.as_str()));
    let lacks =
        [Reason::NotListed, Reason::NotStored, Reason::Unresolved, Reason::DigestMismatch].map(Reason::name);
    waived.retain(|finding| {
        let is_not_upstream = finding.reason == Reason::NotUpstream.name();
        lacks.contains(&finding.reason) || (is_not_upstream && !names.contains(finding.name.as_str()))
    });
    waived
}

/// The gaps that waivers have let pass, so that the far side does not take them for what the lists leave out.
fn waived_gaps(waived: &[Finding], artifacts: &[Artifact]) -> BTreeSet<WaivedGap> {
    let names = HashSet::<&str>::from_iter(artifacts.iter().map(|record| record.name.as_str()));
    let mut gaps = BTreeSet::new();
    // What is listed only for another architecture is indeed left out.
    for finding in waived.iter().filter(|finding| finding.reason != Reason::OtherArchOnly.name()) {
        let name = names.contains(finding.name.as_str()).then(|| finding.name.clone());
        gaps.extend(finding.arch.map(|arch| WaivedGap { kind: finding.kind.into(), arch, name }));
    }
    gaps
}
