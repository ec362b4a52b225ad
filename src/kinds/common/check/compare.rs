//! What one architecture's lists have, the others' must have.

use std::collections::{BTreeSet, HashMap};

use super::finding::{Addition, Finding, Reason, Subject};
use super::report::Report;
use crate::kinds::common::entries::list::Lists;
use crate::model::platform::Arch;
use crate::util::error::Origin;
use crate::util::wording::some_of;

/// Of two that start alike, the longer comes first.
const ARCH_WORDS: [&str; 16] = [
    "amd64", "x86_64", "x86-64", "x64", "arm64v8", "arm64", "aarch64", "armv7hl", "armv7l", "armv7", "armhf",
    "arm", "ppc64le", "ppc64el", "riscv64", "s390x",
];

fn replace_arch_words(text: &str, new: impl Fn(&str) -> &'static str) -> String {
    let (mut replaced, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(next) = rest.chars().next() {
        let starts_with = |word: &&str| {
            let Some((head, tail)) = rest.split_at_checked(word.len()) else { return false };
            // The short words count only where they stand alone: `arm` is also in `alarm`.
            let alone =
                || !replaced.ends_with(char::is_alphanumeric) && !tail.starts_with(char::is_alphanumeric);
            head.eq_ignore_ascii_case(word) && (word.len() > 3 || alone())
        };
        let word = if "axprsAXPRS".contains(next) { ARCH_WORDS.into_iter().find(starts_with) } else { None };
        let (taken, after) = rest.split_at(word.map_or(next.len_utf8(), str::len));
        replaced.push_str(word.map_or(taken, |word| new(word)));
        rest = after;
    }
    replaced
}

/// A name with each word for an architecture made the same.
pub fn fold(text: &str) -> String {
    replace_arch_words(text, |_| "<arch>")
}

/// The name that `arch`'s twin of an artifact most likely has.
fn translate(text: &str, arch: Arch) -> String {
    replace_arch_words(text, |word| {
        if matches!(word, "x86_64" | "aarch64") { arch.machine() } else { arch.go_name() }
    })
}

/// The component that each entry of the lists is written in.
pub struct Homes<'a>(HashMap<Origin, &'a str>);

impl<'a> Homes<'a> {
    pub fn of(lists: &'a Lists) -> Self {
        let mut homes = HashMap::new();
        for source in &lists.sources {
            for (name, component) in &source.list.components {
                homes.extend(component.lines().map(|line| (source.at(line), name.as_str())));
            }
        }
        Self(homes)
    }

    pub fn component(&self, origin: Option<&Origin>) -> String {
        origin.and_then(|origin| self.0.get(origin)).copied().unwrap_or("manifests").to_owned()
    }
}

/// A want, as far as comparing goes.
pub struct Compared<'a> {
    pub subject: Subject,
    pub only: &'a Option<BTreeSet<Arch>>,
    /// Each [folded](fold) name and version that it answers under, its own first.
    pub names: Vec<(String, String)>,
    /// How a list would write it.
    pub keys: Vec<(&'static str, String)>,
}

/// How one kind's entries are written and spoken of.
pub struct Form {
    /// An entry with one key may be written without it.
    pub short: bool,
    /// A version is the hash of a query, which is not to be shown.
    pub by_query: bool,
}

pub fn compare(
    entries: &[Compared<'_>],
    form: &Form,
    arches: &[Arch],
    homes: &Homes<'_>,
    report: &mut Report,
) {
    let mut sides: HashMap<(&str, Option<Arch>), BTreeSet<&str>> = HashMap::new();
    for entry in entries {
        for (repo, tag) in &entry.names {
            sides.entry((repo, entry.subject.arch)).or_default().insert(tag);
        }
    }
    let mut overlaps: HashMap<(&str, Arch, Arch), bool> = HashMap::new();
    for entry in entries {
        let (Some(own), Some((repo, _))) = (entry.subject.arch, entry.names.first()) else { continue };
        for &other in arches.iter().filter(|arch| entry.only.as_ref().is_none_or(|only| only.contains(arch)))
        {
            let theirs = |repo| sides.get(&(repo, Some(other)));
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
                    let overlap = || !tags.is_disjoint(&sides[&(repo.as_str(), Some(own))]);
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
            report
                .missing
                .push(Finding { addition: Some(addition).filter(|a| !a.keys.is_empty()), ..finding });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_for_an_architecture_folds_into_one() {
        let folded =
            ["amd64", "x86_64", "x64", "arm64", "AArch64", "arm"].map(|word| fold(&format!("a_{word}.tgz")));
        assert_eq!(folded, ["a_<arch>.tgz"; 6]);
        assert_eq!(fold("alarm/0x640:arms"), "alarm/0x640:arms");
        assert_eq!(translate("linux-x64/é_x86_64", Arch::Arm64), "linux-arm64/é_aarch64");
    }
}
