//! Turns one subject's SBOM into what an audit asks about it, and notes what cannot be asked.

use std::collections::{BTreeMap, BTreeSet};

use super::correction;
use super::ecosystem::{Query, query_for};
use super::findings::{Blindness, Correction, NotLookedInto, SubjectName};
use crate::contents::{Author, Contents, Package, Sbom, Subject};
use crate::store::View;

/// Packages that hold no code: the kernel's headers, which have the kernel as their source, and rpm's keys.
const WITHOUT_CODE: [&str; 3] = ["linux-libc-dev", "kernel-headers", "gpg-pubkey"];

/// The packages of one subject.
pub struct Inventory {
    pub subject: SubjectName,
    /// Each package, with the files that show it.
    pub items: BTreeMap<Item, BTreeSet<String>>,
    /// The subject is itself a package, and the files in it were not looked into.
    pub is_by_name_only: bool,
    pub gaps: Gaps,
    pub corrected: BTreeSet<Correction>,
}

/// One package of a subject.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    /// As the SBOM has it. The query may name its source package.
    pub name: String,
    pub version: String,
    pub query: Query,
    /// Its version is unknown, or does not tell which releases came before it.
    pub has_vague_version: bool,
}

/// What was not looked into in one subject: the names of packages, by cause and reason.
#[derive(Default)]
pub struct Gaps(BTreeMap<(Blindness, String), BTreeSet<String>>);

impl Gaps {
    pub fn add(&mut self, cause: Blindness, reason: impl Into<String>, package: Option<&str>) {
        self.0.entry((cause, reason.into())).or_default().extend(package.map(str::to_owned));
    }

    pub fn of(self, subject: &SubjectName) -> impl Iterator<Item = NotLookedInto> {
        self.0.into_iter().map(|((cause, reason), names)| NotLookedInto {
            subject: subject.clone(),
            cause,
            reason,
            packages: Vec::from_iter(names),
        })
    }
}

impl Inventory {
    pub fn of(view: &View, subject: &Subject<'_>) -> Self {
        let mut inventory = Self {
            subject: SubjectName::of(subject),
            items: BTreeMap::new(),
            is_by_name_only: false,
            gaps: Gaps::default(),
            corrected: BTreeSet::new(),
        };
        match subject.contents(view) {
            Contents::NoSoftware => {}
            Contents::NotLookedInto(reason) => inventory.gaps.add(Blindness::NoSbom, reason, None),
            Contents::Packages(sbom) => inventory.add_sbom(subject, sbom),
        }
        inventory
    }

    fn add_sbom(&mut self, subject: &Subject<'_>, sbom: Sbom) {
        self.is_by_name_only = sbom.author == Author::Itself;
        for reason in sbom.unread {
            self.gaps.add(Blindness::PartUnread, reason, None);
        }
        let mut corrections = correction::corrections(subject.record, &sbom.packages);
        for (position, mut package) in sbom.packages.into_iter().enumerate() {
            if let Some(to) = corrections.remove(&position) {
                let from = std::mem::replace(&mut package.version, to.clone());
                self.corrected.insert(Correction {
                    subject: self.subject.clone(),
                    package: package.name.clone(),
                    from,
                    to,
                });
            }
            self.add_package(package, sbom.distro.as_deref());
        }
    }

    fn add_package(&mut self, package: Package, distro: Option<&str>) {
        let is_of_distro = package.purl_type().is_some_and(|word| ["deb", "rpm", "apk"].contains(&word));
        if is_of_distro && WITHOUT_CODE.contains(&package.name.as_str()) {
            return;
        }
        let Some(query) = query_for(&package, distro) else {
            let reason = if is_of_distro {
                "no database is known for the distro and release of these packages"
            } else {
                "no database is known for these packages"
            };
            return self.gaps.add(Blindness::NoEcosystem, reason, Some(&package.name));
        };
        let has_vague_version = query.version.is_empty() || correction::is_before_all_releases(&package);
        let item = Item { name: package.name, version: package.version, query, has_vague_version };
        self.items.entry(item).or_default().extend(package.location);
    }
}
