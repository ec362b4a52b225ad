//! The `find` job: which of a store's artifacts have a package, on which architectures, and in which clusters.
//!
//! It reads what `contents` knows of each subject, one subject at a time, and keeps only the matches. A subject that
//! was not looked into may have any package, so the result names each of those.

mod name;
mod version;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::contents::{Author, Contents, Package, Sbom, Subject};
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::needs::clusters::runs::{ClusterUse, Runs};
use crate::store::{Kind, View, reach};
use crate::util::error::{Error, Result};
use crate::util::sync;
use crate::util::wording::{count, join};
use name::NamePattern;
use version::{Fit, VersionFilter};

/// The packages that a user looks for.
pub struct Query {
    name: NamePattern,
    versions: Option<VersionFilter>,
}

/// The result of a search. Its fields, and those of the types below, are the keys in `--json` output.
#[derive(Default, Serialize)]
pub struct Found {
    pub matches: Vec<Holder>,
    /// How many subjects' packages were searched.
    pub looked_into: usize,
    /// How many of those are debs, rpms and wheels, of which only their own name was searched.
    pub by_name_only: usize,
    pub not_looked_into: Vec<Unseen>,
}

/// One subject, as output names it.
#[derive(Clone, Serialize)]
pub struct Place {
    pub kind: Kind,
    pub name: String,
    /// The digest of a platform's manifest, or of a file's bytes.
    pub digest: Digest,
    /// Empty if it suits every architecture.
    pub arches: BTreeSet<Arch>,
    pub superseded: bool,
    /// `None` if no cluster could tell: the store knows of none, or nodes install it.
    pub clusters: Option<Vec<ClusterUse>>,
    /// The name for people, which tells a superseded record from the current one.
    #[serde(skip)]
    pub label: String,
}

/// A subject that has some of the packages.
#[derive(Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub place: Place,
    pub packages: Vec<Match>,
}

/// One package that a query has found.
#[derive(Serialize)]
pub struct Match {
    #[serde(flatten)]
    pub package: Package,
    /// A version was asked for, and the package does not tell its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub version_unknown: bool,
}

/// A subject, or a part of one, that was not looked into.
#[derive(Serialize)]
pub struct Unseen {
    #[serde(flatten)]
    pub place: Place,
    pub why: String,
}

impl Query {
    /// `typed` is a name or a purl. It may end in a version, as in `openssl@3.0`, `openssl=3.0` or `openssl<3.0.16`.
    pub fn parse(typed: &str, version: Option<&str>) -> Result<Self> {
        let (name, attached) = split_version(typed.trim());
        let (name, in_purl) = NamePattern::parse(name)?;
        let attached = attached.or(in_purl.as_deref());
        if attached.is_some() && version.is_some() {
            return Err(
                Error::invalid("the version is given twice").hint("leave it out of the package's name")
            );
        }
        Ok(Self { name, versions: version.or(attached).map(VersionFilter::parse).transpose()? })
    }

    fn matching(&self, package: Package) -> Option<Match> {
        if !self.name.matches(&package) {
            return None;
        }
        let fit = self.versions.as_ref().map_or(Fit::Yes, |versions| versions.fit(&package));
        (fit != Fit::No).then_some(Match { package, version_unknown: fit == Fit::Unknown })
    }
}

/// Splits a version off a typed name. A purl stays whole, and the `@` of an npm scope is part of the name.
fn split_version(typed: &str) -> (&str, Option<&str>) {
    let mut signs = typed.match_indices(['@', '=', '<', '>', '!']).map(|(position, _)| position);
    match signs.find(|position| *position > 0).filter(|_| !typed.starts_with("pkg:")) {
        Some(position) => (typed[..position].trim_end(), Some(typed[position..].trim_start_matches('@'))),
        None => (typed, None),
    }
}

/// Searches those of the view's subjects that are `chosen`. The results are sorted by kind and name.
pub fn find(view: &View, runs: &Runs<'_>, query: &Query, chosen: impl Fn(&Subject<'_>) -> bool) -> Found {
    let mut subjects = Vec::new();
    for (position, record) in view.artifacts.iter().enumerate() {
        subjects
            .extend(kinds::subjects(record).into_iter().filter(&chosen).map(|subject| (position, subject)));
    }
    subjects.sort_by_key(|(_, subject)| {
        let record = subject.record;
        (record.kind, &record.name, record.superseded)
    });
    let results = sync::map(&subjects, view.store.readers(), |(position, subject)| {
        search(subject.contents(view), query, || Place::of(subject, *position, runs))
    });
    let mut found = Found::default();
    for result in results {
        found.matches.extend(result.matches);
        found.looked_into += result.looked_into;
        found.by_name_only += result.by_name_only;
        found.not_looked_into.extend(result.not_looked_into);
    }
    found
}

/// The result for one subject.
fn search(contents: Contents, query: &Query, place: impl Fn() -> Place) -> Found {
    let mut found = Found::default();
    match contents {
        Contents::NoSoftware => {}
        Contents::NotLookedInto(why) => found.not_looked_into.push(Unseen { place: place(), why }),
        Contents::Packages(sbom) => {
            found.looked_into = 1;
            found.by_name_only = usize::from(sbom.author == Author::Itself);
            found.not_looked_into.extend(sbom.unread.into_iter().map(|why| Unseen { place: place(), why }));
            // Collecting in place would keep the room for all of the subject's packages.
            let mut packages = Vec::new();
            packages.extend(sbom.packages.into_iter().filter_map(|package| query.matching(package)));
            if !packages.is_empty() {
                found.matches.push(Holder { place: place(), packages });
            }
        }
    }
    found
}

impl Place {
    /// `position` is that of the subject's record in the view.
    fn of(subject: &Subject<'_>, position: usize, runs: &Runs<'_>) -> Self {
        let record = subject.record;
        let can_tell = runs.knows_a_cluster() && record.kind.in_registry();
        Self {
            kind: record.kind,
            name: record.name.clone(),
            digest: subject.digest,
            arches: subject.arches.clone(),
            superseded: record.superseded,
            clusters: can_tell.then(|| runs.of(position, &subject.arches)),
            label: reach::label(record),
        }
    }

    /// `amd64, arm64` or `any`
    pub fn arches_text(&self) -> String {
        if self.arches.is_empty() { "any".into() } else { join(&self.arches) }
    }

    /// `runs in north, may run in south`, `none`, or `?` if no cluster could tell.
    pub fn clusters_text(&self) -> String {
        match self.clusters.as_deref() {
            None => "?".into(),
            Some([]) => "none".into(),
            Some(uses) => join(uses),
        }
    }
}

impl Match {
    pub fn version_text(&self) -> String {
        let version = if self.package.version.is_empty() { "?" } else { &self.package.version };
        if self.version_unknown { format!("{version} (may be any)") } else { version.to_owned() }
    }
}

impl Found {
    /// Says that there is no such package only of what was looked into.
    pub fn summary(&self) -> String {
        let searched = count(self.looked_into, "build");
        let result = match self.matches.len() {
            0 if self.not_looked_into.is_empty() => format!("Not found in {searched}."),
            0 => format!("Not found in {searched}, but it may be in what was not looked into."),
            holders => format!("Found in {holders} of {searched}."),
        };
        match Sbom::by_name_only_note(self.by_name_only) {
            Some(note) => format!("{result} {note}"),
            None => result,
        }
    }
}
