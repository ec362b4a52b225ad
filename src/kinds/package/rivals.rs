//! Finds the stored builds that a node may take in place of those that an imported need names.
//!
//! A *need* is what a bundle says that its lists require. A *rival* is another build of a needed package, for the
//! same distro and architecture, that is not older. Only the lists could tell whether an install works with it.

use std::collections::{HashMap, HashSet};

use super::Format;
use super::held::{self, NAME, VERSION};
use crate::check::finding::{Reason, Subject};
use crate::check::report::Report;
use crate::model::platform::Arch;
use crate::store::{Artifact, View};

/// Fails each rival of the need `label` on one of `arches`. `records` are all that the need names, and `checked`
/// those of them that this run is about.
pub fn fail_rivals(
    view: &View,
    label: &str,
    (records, checked): (&[Artifact], &[Artifact]),
    arches: &[Arch],
    report: &mut Report,
) {
    let named = HashSet::<_>::from_iter(records.iter().map(|record| (record.kind, &record.name)));
    let mut needed = HashMap::<_, Vec<&Artifact>>::new();
    for record in checked.iter().filter(|record| !record.superseded && Format::of(record.kind).is_some()) {
        needed.entry((record.kind, held::split(record).0, record.meta.get(&NAME))).or_default().push(record);
    }
    for other in view.current().filter(|other| !named.contains(&(other.kind, &other.name))) {
        let Some(format) = Format::of(other.kind) else { continue };
        let Some(builds) = needed.get(&(other.kind, held::split(other).0, other.meta.get(&NAME))) else {
            continue;
        };
        for &arch in arches.iter().filter(|arch| other.suits(**arch)) {
            let displaced = builds.iter().find(|own| own.suits(arch) && !is_older(format, other, own));
            if let Some(displaced) = displaced {
                fail(other, displaced, label, arch, report);
            }
        }
    }
}

fn is_older(format: Format, build: &Artifact, than: &Artifact) -> bool {
    let versions = build.meta.get(&VERSION).zip(than.meta.get(&VERSION));
    versions.is_some_and(|(own, other)| format.compare(&own, &other).is_lt())
}

fn fail(rival: &Artifact, displaced: &Artifact, label: &str, arch: Arch, report: &mut Report) {
    let subject =
        Subject { kind: "package", name: rival.name.clone(), arch: Some(arch), found_in: Vec::new() };
    let message = format!("nodes may take it in place of {}, which the need `{label}` names", displaced.name);
    let hint = "drop it with `stowage gc --unlisted --imported --all`; if another need names it, export both \
                lists under one label, or check with them (-r) and pass its name to --ignore";
    report.fail(&subject, Reason::NewerInStore.because(message).hint(hint));
}
