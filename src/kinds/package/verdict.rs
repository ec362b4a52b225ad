//! How the checks of a store and of a server report on packages.

use std::collections::BTreeMap;

use super::entry::Package;
use super::solver::closure::Id;
use super::{Format, Lack, Target};
use crate::check::finding::{DOWNLOAD, Reason, Subject};
use crate::check::report::Report;
use crate::plan::want::Want;

/// How reports name a package or another thing of `want`'s distro: `<distro>/<name>`, at the entry's line.
pub fn subject(want: &Want<Package>, name: impl std::fmt::Display) -> Subject {
    Subject::new("package", format!("{}/{name}", want.distro), want.arch, &want.origin)
}

/// Fails each entry that is not covered, with the reason `absent` if a build is missing. Returns the builds
/// that the other entries need, each with the first entry that needs it.
pub fn judge<'a>(
    target: &Target<'a>,
    covers: &[Result<Vec<Id>, Lack>],
    absent: Reason,
    report: &mut Report,
) -> BTreeMap<Id, &'a Want<Package>> {
    let mut builds = BTreeMap::new();
    // Last to first, so that the first entry that needs a build is the one that stays in `builds`.
    for (want, cover) in target.wants.iter().zip(covers).rev() {
        let (reason, error) = match cover.clone() {
            Ok(ids) => {
                builds.extend(ids.into_iter().map(|id| (id, *want)));
                continue;
            }
            Err(Lack::Missing(error)) => (absent, error),
            Err(Lack::Unresolved(error)) => (Reason::Unresolved, error),
            Err(Lack::OtherBytes(error)) => (Reason::DigestMismatch, error),
        };
        report.fail(&subject(want, &want.spec), reason.of(error.hint(DOWNLOAD)));
    }
    builds
}

/// If dnf on the nodes needs upstream's keys: the entry at which to report that they are missing.
pub fn needs_keys<'a>(target: &Target<'a>) -> Option<&'a Want<Package>> {
    let listed = target.format == Format::Rpm && target.distro.repos.iter().any(|repo| !repo.keys.is_empty());
    target.wants.first().copied().filter(|_| listed)
}
