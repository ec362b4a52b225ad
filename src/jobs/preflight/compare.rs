//! What one architecture's lists have, the others' must have.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::kinds::common::finding::{Addition, Finding, Reason, Subject};
use crate::kinds::common::plan::{ChartSource, Plan, Want};
use crate::kinds::common::report::Report;
use crate::kinds::image::pin::tags_key;
use crate::lists::Lists;
use crate::model::platform::Arch;
use crate::util::error::Origin;
use crate::util::wording::{count, join, some_of};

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
fn fold(text: &str) -> String {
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
                let images = component.images.iter().map(|entry| entry.line());
                let files = component.files.iter().map(|entry| entry.line());
                let lines = images.chain(files).chain(component.charts.iter().map(|entry| entry.line));
                homes.extend(lines.map(|line| (source.at(line), name.as_str())));
            }
        }
        Self(homes)
    }

    pub fn component(&self, origin: Option<&Origin>) -> String {
        origin.and_then(|origin| self.0.get(origin)).copied().unwrap_or("manifests").to_owned()
    }
}

/// A want, as far as comparing goes.
struct Entry<'a> {
    subject: Subject,
    only: &'a Option<BTreeSet<Arch>>,
    /// Each folded repository and tag that it answers under, its own first.
    names: Vec<(String, String)>,
    keys: Vec<(&'static str, String)>,
}

impl<'a> Entry<'a> {
    fn new<T>(
        kind: &'static str,
        name: String,
        want: &'a Want<T>,
        keys: Vec<(&'static str, String)>,
    ) -> Self {
        Self {
            subject: Subject::new(kind, name, want.arch, &want.origin),
            only: &want.only,
            names: Vec::new(),
            keys,
        }
    }
}

pub fn check(plan: &Plan, shown: &[Arch], homes: &Homes<'_>, report: &mut Report) {
    let images = plan.images.iter().map(|want| {
        // Each architecture's manifest has a digest of its own, so digests are all alike here.
        let range = tags_key(want);
        let tag = |own: &Option<String>| fold(range.as_ref().or(own.as_ref()).map_or("@", String::as_str));
        let names = [&want.reference].into_iter().chain(&want.alternates);
        let (name, keys) = match range {
            Some(_) => (want.reference.repo(), Vec::new()),
            None => (want.reference.name(), vec![("ref", want.reference.name())]),
        };
        let names = names.map(|name| (fold(&name.repo()), tag(&name.tag))).collect();
        Entry { names, ..Entry::new("image", name, want, keys) }
    });
    let files = plan.files.iter().map(|want| {
        let urls = [&want.url].into_iter().chain(want.alternates.iter().map(|(url, _)| url));
        let query = |url: &crate::model::url::HttpUrl| url.expose().query().map(fold).unwrap_or_default();
        let names = urls.map(|url| (fold(&url.to_string()), query(url))).collect();
        // A query may hold a token, which is not to be printed.
        let keys = Vec::from_iter(want.url.expose().query().is_none().then(|| ("url", want.url.to_string())));
        Entry { names, ..Entry::new("file", want.url.name(), want, keys) }
    });
    let charts = plan.charts.iter().map(|want| {
        let mut keys = match want.sources.first() {
            Some(ChartSource::Repo(url)) => vec![("repo", url.to_string()), ("name", want.name.clone())],
            Some(ChartSource::Registry(name)) => vec![("ref", format!("oci://{}", name.repo()))],
            Some(ChartSource::Archive(url)) => vec![("url", url.to_string())],
            None => Vec::new(),
        };
        keys.extend(want.version.clone().map(|version| ("version", version)));
        let names = vec![(fold(&want.name), fold(want.version.as_deref().unwrap_or_default()))];
        Entry { names, ..Entry::new("chart", want.label(), want, keys) }
    });
    compare(&Vec::from_iter(images), "images", &plan.arches, homes, report);
    compare(&Vec::from_iter(files), "files", &plan.arches, homes, report);
    compare(&Vec::from_iter(charts), "charts", &plan.arches, homes, report);
    packages(plan, shown, report);
}

fn compare(
    entries: &[Entry<'_>],
    section: &'static str,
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
                        report.warn(
                            &subject,
                            "extra-tag",
                            format!("{} is listed for {own}, and not for {other}", subject.name),
                        );
                        continue;
                    }
                    match section {
                        "files" => format!("listed for {other} with another query"),
                        _ => {
                            format!("{other} has only {}", some_of(&Vec::from_iter(tags.iter().take(20)), 3))
                        }
                    }
                }
            };
            let keys: Vec<_> =
                entry.keys.iter().map(|(key, value)| (*key, translate(value, other))).collect();
            let component = homes.component(subject.found_in.first());
            let addition = Addition { component, section, restricted: keys != entry.keys, keys };
            let hint = format!("list it for {other} too, or say `arch: [{own}]` if that is meant");
            let finding = subject.fails(Reason::OtherArchOnly.because(message).hint(&hint));
            report
                .missing
                .push(Finding { addition: Some(addition).filter(|a| !a.keys.is_empty()), ..finding });
        }
    }
}

/// Distros name and build their packages differently on each architecture, so this only warns.
fn packages(plan: &Plan, shown: &[Arch], report: &mut Report) {
    let key = |want: &Want<crate::kinds::common::plan::Package>| {
        (want.distro.clone(), fold(&want.spec.to_string()))
    };
    let listed: BTreeSet<_> = plan.packages.iter().map(|want| (key(want), want.arch)).collect();
    let mut lacking: BTreeMap<&str, (&Origin, BTreeMap<Arch, BTreeSet<String>>)> = BTreeMap::new();
    for want in &plan.packages {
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
