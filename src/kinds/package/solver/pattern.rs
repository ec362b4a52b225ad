//! What a list's entry matches, in apt's spelling or in dnf's.

use std::collections::BTreeMap;

use globset::{Glob, GlobMatcher};

use super::closure::Id;
use super::pool::Pool;
use crate::kinds::package::records::{Expr, Record, Relation};
use crate::kinds::package::{Format, deb, rpm};
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, nearest, some_of};

/// A name or a version in an entry, which is matched as a glob if it has a wildcard.
struct Word<'a> {
    text: &'a str,
    glob: Option<GlobMatcher>,
}

impl<'a> Word<'a> {
    fn new(text: &'a str) -> Self {
        let glob =
            (text.contains(['*', '?', '[']) && text.len() <= 200).then(|| Glob::new(text).ok()).flatten();
        Self { text, glob: glob.map(|glob| glob.compile_matcher()) }
    }

    fn matches(&self, text: &str) -> bool {
        self.glob.as_ref().map_or(self.text == text, |glob| glob.is_match(text))
    }

    /// The builds of all packages whose names match.
    fn builds(&self, pool: &Pool<'_>) -> Vec<Id> {
        match self.glob {
            Some(_) => pool
                .names()
                .filter(|name| self.matches(name))
                .flat_map(|name| pool.named(name))
                .copied()
                .collect(),
            None => pool.named(self.text).to_vec(),
        }
    }
}

/// For each package that `pattern` stands for, the builds that match, best first. If no package has that
/// name, the builds that provide it count as one package.
pub fn matching(pool: &Pool<'_>, pattern: &str) -> Result<Vec<Vec<Id>>> {
    let format = pool.catalogue.format;
    let arch = pool.catalogue.arch;
    let pattern = pattern.trim();
    let (found, wanted) = match format {
        Format::Deb => apt(pool, pattern),
        Format::Rpm => dnf(pool, pattern),
    };
    let by_name = |ids: Vec<Id>| {
        let mut groups: BTreeMap<&str, Vec<Id>> = BTreeMap::new();
        for id in pool.sorted(ids) {
            groups.entry(&pool.record(id).name).or_default().push(id);
        }
        groups
    };
    if !found.is_empty() {
        return Ok(by_name(found).into_values().collect());
    }
    pool.note_if_unowned(&wanted.name);
    let providers = pool.providing(&wanted);
    let names: Vec<&str> = by_name(providers.clone()).into_keys().collect();
    // apt refuses to choose among several providers, whereas dnf takes the best.
    if names.len() > 1 && format == Format::Deb {
        return Err(Error::failed(format!("it is a virtual name, provided by {}", some_of(&names, 8)))
            .hint("list the one that you want"));
    }
    if providers.is_empty() {
        return Err(absent(pool, pattern, arch));
    }
    Ok(vec![pool.sorted(providers)])
}

/// The error for a pattern that matches nothing. It shows the versions that there are, or a similar name.
fn absent(pool: &Pool<'_>, pattern: &str, arch: crate::model::platform::Arch) -> Error {
    let format = pool.catalogue.format;
    // Find the longest start of the pattern that is a package's name. If there is one, the name is right and
    // the version is wrong. A `-` starts a version only for rpm, and only before a digit.
    let ends = pattern.match_indices(['=', '/', ':', ' ', '(', '<', '>', '-']).rev().take(16);
    let mut splits = ends.map(|(position, _)| pattern.split_at(position));
    let versioned = splits.find(|(name, rest)| {
        let dashed =
            rest.strip_prefix('-').map(|rest| rest.starts_with(|character: char| character.is_ascii_digit()));
        !pool.named(name).is_empty() && dashed.is_none_or(|digit| digit && format == Format::Rpm)
    });
    if let Some((name, _)) = versioned {
        let spelling = if format == Format::Deb { format!("{name}=1.2.*") } else { format!("{name}-1.2.*") };
        return Error::failed(format!("only {} for {arch}", some_of(&pool.offers(name), 8)))
            .hint(format!("a pattern matches the whole version, as in `{spelling}`"));
    }
    let error = Error::failed(format!("no such package for {arch}"));
    match nearest(pattern, &pool.names().collect::<Vec<_>>()) {
        _ if pattern.starts_with('@') => {
            error.hint("groups and modules cannot be listed; list their packages")
        }
        Some(near) => error.hint(format!("did you mean `{}`?", excerpt(near, 100))),
        None => error.hint("add the repository that has it, or say with `arch:` where it exists"),
    }
}

/// Those of `ids` whose records are `wanted`.
fn keep(pool: &Pool<'_>, mut ids: Vec<Id>, wanted: impl Fn(&Record) -> bool) -> Vec<Id> {
    ids.retain(|id| wanted(pool.record(*id)));
    ids
}

/// The builds whose own name and version meet `want`, and `want` itself.
fn in_range(pool: &Pool<'_>, want: Relation) -> (Vec<Id>, Relation) {
    let range = want.range.as_ref().map(|(sense, version)| (*sense, version.as_str()));
    let found = keep(pool, Word::new(&want.name).builds(pool), |record| {
        pool.catalogue
            .format
            .meets(Some((crate::kinds::package::records::Sense::EQUAL, &record.version)), range)
    });
    (found, want)
}

/// Matches `name`, `name=version`, `name/suite` or `name (>= version)`. Also returns the relation to look
/// for providers of, in case no build matches.
fn apt(pool: &Pool<'_>, pattern: &str) -> (Vec<Id>, Relation) {
    let relation = |text| deb::control::relation(text, pool.catalogue.arch.deb_name());
    let Some(position) = pattern.find(['=', '/']).filter(|_| !pattern.contains('(')) else {
        return in_range(pool, relation(pattern));
    };
    let (name, rest) = pattern.split_at(position);
    let word = Word::new(rest[1..].trim());
    let found = keep(pool, Word::new(&relation(name).name).builds(pool), |record| {
        // The version may be written with or without its epoch.
        if rest.starts_with('=') {
            return word.matches(&record.version)
                || record.version.split_once(':').is_some_and(|(_, bare)| word.matches(bare));
        }
        // A store does not record which suite a build came from.
        let suites = &pool.catalogue.sections[record.section].suites;
        suites.is_empty() || suites.iter().any(|suite| word.matches(suite))
    });
    (found, Relation::any(pattern))
}

/// Matches `name[-[epoch:]version[-release]][.arch]` or `name >= version`. Also returns the relation to
/// look for providers of, in case no build matches.
fn dnf(pool: &Pool<'_>, pattern: &str) -> (Vec<Id>, Relation) {
    if let Expr::One(want @ Relation { range: Some(_), .. }) = rpm::rich::parse(pattern) {
        return in_range(pool, want);
    }
    let arches = [pool.catalogue.arch.machine(), "noarch"];
    let bare =
        pattern.rsplit_once('.').filter(|(_, arch)| arches.contains(arch)).map_or(pattern, |(bare, _)| bare);
    // A name may itself contain `-`. So try the whole as a name, then as `name-version`, and then as
    // `name-version-release`.
    let mut found = Word::new(bare).builds(pool);
    for (position, _) in bare.rmatch_indices('-').take(2) {
        if found.is_empty() {
            let word = Word::new(&bare[position + 1..]);
            found = keep(pool, Word::new(&bare[..position]).builds(pool), |record| {
                let (epoch, version, release) = rpm::version::split(&record.version);
                // The epoch is compared only if the pattern has one. A build without an epoch has the epoch
                // 0.
                let epoch = if word.text.contains(':') { format!("{epoch:0>1}:") } else { String::new() };
                word.matches(&format!("{epoch}{version}"))
                    || word.matches(&format!("{epoch}{version}-{release}"))
            });
        }
    }
    (found, Relation::any(pattern))
}
