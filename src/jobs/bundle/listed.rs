//! Chooses the artifacts for `export --listed`: all that the lists need, and only if the store has all of it.

use std::collections::{BTreeSet, HashSet};

use crate::check::finding::{Finding, Reason};
use crate::discover::scan;
use crate::jobs::preflight::{self, Request};
use crate::lock::files::LockFiles;
use crate::model::digest::Digest;
use crate::needs::claim::{Claim, WaivedGap};
use crate::needs::listed;
use crate::plan::list::{List, Lists};
use crate::plan::want::Selection;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

/// Returns the artifacts that the lists need, and the claim that the bundle makes about them.
///
/// The far side trusts that claim to be complete, so this fails unless preflight passes. Where only some of
/// an image's platforms are needed, the reduced index is staged in `store`.
pub async fn choose(
    store: &Store,
    (lists, selection, locks): (Lists, Selection, LockFiles),
    (label, fingerprint): (String, Digest),
    reporter: &dyn Reporter,
) -> Result<(Vec<Artifact>, Claim)> {
    let request = Request {
        lists: Some(lists.clone()),
        selection: selection.clone(),
        lock: Some(locks.clone()),
        scan: scan::Options { is_list: Some(List::fits), ..Default::default() },
        store: Some(store.clone()),
        ..Request::default()
    };
    let report = preflight::run(&request, None).await?;
    if !report.missing.is_empty() {
        return Err(Error::failed(format!("the store lacks some of what the lists need: {}", some_of(&report.missing, 10)))
            .hint("`stowage preflight --store` says why; run `stowage download`, choose with --arch, or add a waiver"));
    }
    let artifacts = listed::needed_part(store, &lists, &selection, &locks, reporter).await?;
    let waived = waived_gaps(&report.waived, &artifacts);
    Ok((artifacts, Claim { waived, ..Claim::new(label, report.checked.architectures, fingerprint) }))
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
