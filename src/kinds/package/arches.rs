//! Warns of packages that are listed for one architecture and not for another.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Package;
use crate::check::finding::{Reason, Subject};
use crate::check::report::Report;
use crate::model::arch_words::fold;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::util::error::Origin;
use crate::util::wording::{count, join, some_of};

/// Gives one warning for each distro whose entries differ between the `shown` architectures. It is not a
/// failure, since distros name and build their packages differently on each.
pub fn compare(plan: &Plan, shown: &[Arch], report: &mut Report) {
    // `fold` hides the spellings of architectures, so that two URLs that differ only in those count as one
    // entry.
    let key = |want: &Want<Package>| (want.distro.clone(), fold(&want.spec.to_string()));
    let listed: BTreeSet<_> = plan.packages.iter().map(|want| (key(want), want.arch)).collect();
    // For each distro: the place in the lists to warn at, and the entries that each architecture lacks.
    let mut lacking: BTreeMap<&str, (&Origin, BTreeMap<Arch, BTreeSet<String>>)> = BTreeMap::new();
    for want in &plan.packages {
        // An entry with `arch:` says where it is meant, so it is expected only on those architectures.
        for &other in shown.iter().filter(|arch| want.only.as_ref().is_none_or(|only| only.contains(arch))) {
            if !listed.contains(&(key(want), other)) {
                let (_, by_arch) = lacking.entry(&want.distro).or_insert((&want.origin, BTreeMap::new()));
                by_arch.entry(other).or_default().insert(want.spec.to_string());
            }
        }
    }
    for (distro, (origin, by_arch)) in lacking {
        let sides = by_arch.iter().map(|(arch, names)| {
            match plan.distros.contains_key(&(distro.to_owned(), *arch)) {
                true => format!(
                    "{arch} lacks {} ({})",
                    count(names.len(), "package"),
                    some_of(&Vec::from_iter(names), 5)
                ),
                false => format!("{arch} has no packages"),
            }
        });
        let message = format!("{distro} differs between architectures: {}", join(sides));
        report.warn(&Subject::new("package", distro, None, origin), Reason::OtherArchOnly.name(), message);
    }
}
