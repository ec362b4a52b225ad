//! Finds the stored builds that a node may take in place of those that an imported need names.
//!
//! A *need* is what a bundle says that its lists require. A *rival* is another build of a needed package, for the
//! same distro and architecture, that is not older. Only the lists could tell whether an install works with it.

use std::collections::HashMap;

use super::Format;
use super::held::{self, NAME, VERSION};
use crate::model::platform::Arch;
use crate::store::{Artifact, View};

/// Each rival on `arch` of one of the `needed` records, with the build that it displaces.
pub fn of<'a>(view: &'a View, needed: &'a [Artifact], arch: Arch) -> Vec<[&'a Artifact; 2]> {
    let package = |record: &'a Artifact| (record.kind, held::split(record).0, record.meta.get(&NAME));
    let mut builds = HashMap::<_, Vec<&Artifact>>::new();
    for record in needed.iter().filter(|record| !record.superseded && record.suits(arch)) {
        builds.entry(package(record)).or_default().push(record);
    }
    let mut rivals = Vec::new();
    for other in view.current().filter(|other| other.suits(arch)) {
        let Some(format) = Format::of(other.kind) else { continue };
        let mut own = builds.get(&package(other)).into_iter().flatten();
        let displaced = own.find(|own| own.name != other.name && !is_older(format, other, own));
        rivals.extend(displaced.map(|displaced| [other, *displaced]));
    }
    rivals
}

fn is_older(format: Format, build: &Artifact, than: &Artifact) -> bool {
    let versions = build.meta.get(&VERSION).zip(than.meta.get(&VERSION));
    versions.is_some_and(|(own, other)| format.compare(&own, &other).is_lt())
}
