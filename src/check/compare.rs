//! The check in `stowage preflight` that an entry which is listed for one architecture is not forgotten for
//! another.
//!
//! Entries often spell their architecture, as in `tool-amd64.tar.gz`. So names are compared *folded*, with
//! the words for architectures made alike. An entry whose `arch:` leaves an architecture out on purpose is
//! not reported for it.

use std::collections::{BTreeSet, HashMap};

use super::finding::{Addition, Finding, Reason, Subject};
use super::report::Report;
use crate::model::arch_words::translate;
use crate::model::platform::Arch;
use crate::plan::list::Lists;
use crate::util::error::Origin;
use crate::util::wording::some_of;

/// The component that each entry of the lists is written in.
pub struct Homes<'a>(HashMap<Origin, &'a str>);

impl<'a> Homes<'a> {
    pub fn of(lists: &'a Lists) -> Self {
        let mut homes = HashMap::new();
        for source in &lists.sources {
            for (name, component) in &source.list.components {
                homes.extend(component.lines().into_iter().map(|line| (source.at(line), name.as_str())));
            }
        }
        Self(homes)
    }

    /// The component that has the entry at `origin`, or `manifests` if no list has an entry there.
    pub fn component(&self, origin: Option<&Origin>) -> String {
        origin.and_then(|origin| self.0.get(origin)).copied().unwrap_or("manifests").to_owned()
    }
}

/// The facts about one want that are needed to compare it with those of other architectures.
pub struct Compared<'a> {
    pub subject: Subject,
    pub only: &'a Option<BTreeSet<Arch>>,
    /// Each [folded](crate::model::arch_words::fold) name and version that it answers under, its own first.
    pub names: Vec<(String, String)>,
    /// The keys and values of its entry, from which an entry for another architecture is suggested.
    pub keys: Vec<(&'static str, String)>,
}

/// How one kind's entries are written and spoken of.
pub struct Form {
    /// An entry with one key may be written without it.
    pub short: bool,
    /// A version is the hash of a query, which is not to be shown.
    pub by_query: bool,
}

/// Fails each entry that another of `arches` lacks. If that architecture shares another version of the
/// same name with the entry's own, this is only a warning.
pub fn compare(
    entries: &[Compared<'_>],
    form: &Form,
    arches: &[Arch],
    homes: &Homes<'_>,
    report: &mut Report,
) {
    let mut versions: HashMap<(&str, Option<Arch>), BTreeSet<&str>> = HashMap::new();
    for entry in entries {
        for (repo, tag) in &entry.names {
            versions.entry((repo, entry.subject.arch)).or_default().insert(tag);
        }
    }
    let mut overlaps: HashMap<(&str, Arch, Arch), bool> = HashMap::new();
    for entry in entries {
        let (Some(own), Some((repo, _))) = (entry.subject.arch, entry.names.first()) else { continue };
        for &other in arches.iter().filter(|arch| entry.only.as_ref().is_none_or(|only| only.contains(arch)))
        {
            let theirs = |repo| versions.get(&(repo, Some(other)));
            if entry
                .names
                .iter()
                .any(|(repo, tag)| theirs(repo.as_str()).is_some_and(|tags| tags.contains(&**tag)))
            {
                continue;
            }
            let subject = Subject { arch: Some(other), ..entry.subject.clone() };
            let message = match theirs(repo.as_str()) {
                None => format!("listed for {own} only"),
                Some(tags) => {
                    // If both architectures have some version in common, this is one more version, and no
                    // sign that one of them was left behind.
                    let overlap = || !tags.is_disjoint(&versions[&(repo.as_str(), Some(own))]);
                    if *overlaps.entry((repo, own, other)).or_insert_with(overlap) {
                        let message = format!("{} is listed for {own}, and not for {other}", subject.name);
                        report
                            .warnings
                            .push(Finding { names_arch: true, ..subject.warning("extra-tag", message) });
                        continue;
                    }
                    match form.by_query {
                        true => format!("listed for {other} with another query"),
                        false => {
                            format!("{other} has only {}", some_of(&Vec::from_iter(tags.iter().take(20)), 3))
                        }
                    }
                }
            };
            let keys: Vec<_> =
                entry.keys.iter().map(|(key, value)| (*key, translate(value, other))).collect();
            let component = homes.component(subject.found_in.first());
            let addition = Addition {
                component,
                noun: subject.kind,
                short: form.short,
                restricted: keys != entry.keys,
                keys,
            };
            let hint = format!("list it for {other} too, or say `arch: [{own}]` if that is meant");
            let finding = subject.fails(Reason::OtherArchOnly.because(message).hint(&hint));
            report.missing.push(Finding {
                addition: Some(addition).filter(|addition| !addition.keys.is_empty()),
                ..finding
            });
        }
    }
}
