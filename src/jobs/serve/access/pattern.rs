//! The patterns of names in an access file. `*` stands for any text, slashes included, `?` for one
//! character, and `[0-9]` for one of a set.
//!
//! A pattern that could never match is refused, since whoever wrote it believes that it holds.

use std::sync::LazyLock;

use globset::{Glob, GlobSet, GlobSetBuilder};
use regex::Regex;

use crate::model::reference::{LOCAL, Reference, is_repository, is_tag};
use crate::store::Kind;
use crate::store::names::file_path;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::excerpt;
use crate::util::yaml::At;

/// What a list of patterns is matched against.
#[derive(Clone, Copy)]
pub enum Matched {
    /// The name of any artifact.
    Artifacts,
    /// The name of a repository that takes pushes.
    PushedRepositories,
    /// `repository:tag` in such a repository.
    PushedTags,
}

/// A list of patterns. The default matches nothing.
#[derive(Clone, Default)]
pub struct Patterns {
    /// Sorted, so that two lists with the same patterns are equal.
    texts: Vec<String>,
    globs: GlobSet,
}

impl Patterns {
    pub fn new(written: &[At<String>], matched: Matched, file: &str) -> Result<Self> {
        let mut texts = Vec::new();
        let mut globs = GlobSetBuilder::new();
        for pattern in written {
            let text = pattern.strip_prefix('/').unwrap_or(pattern);
            let placed = |error: Error| error.at(Origin::new(file, pattern.line));
            let glob = Glob::new(text).map_err(|cause| placed(never(text, &cause.kind().to_string())))?;
            check(text, matched).map_err(placed)?;
            globs.add(glob);
            texts.push(text.to_owned());
        }
        texts.sort();
        texts.dedup();
        let globs = globs.build().map_err(|cause| Origin::new(file, 0).invalid(cause.to_string()))?;
        Ok(Self { texts, globs })
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn matches_everything(&self) -> bool {
        self.texts.iter().any(|text| text.chars().all(|character| character == '*'))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.globs.is_match(name)
    }

    /// Whether a name that was pushed matches, as clients write it or as the store does.
    pub fn matches_pushed(&self, name: &str) -> bool {
        self.matches(name) || self.matches(&format!("{LOCAL}/{name}"))
    }
}

/// The spellings of a record's name that a `read` pattern is matched against: as the store has it, and as a
/// path on the server. They have no tag, digest or Git ref.
pub fn spellings(kind: Kind, name: &str) -> Vec<String> {
    if kind.in_registry() {
        let Ok(reference) = name.parse::<Reference>() else { return Vec::new() };
        let path =
            if reference.registry == LOCAL { reference.repository.clone() } else { reference.exact_path() };
        return vec![reference.repo(), path];
    }
    let names = match kind.git_repository(name) {
        Some(url) => vec![url.to_owned(), format!("{url}.git")],
        None => vec![name.to_owned()],
    };
    let mut spellings = names.clone();
    for name in names {
        let path = file_path(&name).map_or(name, |(path, _)| path);
        spellings.extend(kind.served_below().iter().map(|root| format!("{root}/{path}")));
    }
    spellings
}

fn never(pattern: &str, why: &str) -> Error {
    Error::invalid(format!("the pattern `{}` can never match: {why}", excerpt(pattern, 100)))
}

fn check(pattern: &str, matched: Matched) -> Result<()> {
    if pattern.starts_with('!') {
        return Err(never(pattern, "there is no `!` for exceptions").hint("list only what is meant"));
    }
    if pattern.is_empty() || pattern.starts_with('^') || pattern.contains(['{', '}', '|', '\\', '$']) {
        return Err(never(pattern, "only `*`, `?` and `[…]` are special")
            .hint("write each pattern as an item of its own, such as [\"team-a/*\", \"team-b/*\"]"));
    }
    let example = example_of(pattern);
    match matched {
        Matched::Artifacts => check_artifact(pattern, &example),
        Matched::PushedRepositories => check_pushed(pattern, &example),
        Matched::PushedTags => {
            let Some((repository, _)) = example.rsplit_once(':').filter(|(_, tag)| is_tag(tag)) else {
                return Err(never(pattern, "it is not REPOSITORY:TAG").hint(
                    "write \"team-a/*:*\" for all of a team's tags, or \"*:v*\" for those that start with v",
                ));
            };
            check_pushed(pattern, repository)
        }
    }
}

/// A name of the pattern's shape, with a letter in the place of each wildcard.
fn example_of(pattern: &str) -> String {
    #[allow(clippy::unwrap_used, reason = "the pattern is constant, and tested")]
    static WILDCARD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[*?]|\[[^\]]+\]").unwrap());
    WILDCARD.replace_all(pattern, "a").into_owned()
}

fn has_version(pattern: &str) -> Error {
    never(pattern, "rights go by repository, not by tag, digest or ref").hint("leave that part out")
}

fn check_artifact(pattern: &str, example: &str) -> Result<()> {
    let is_file = ["http://", "https://", "files/"].iter().any(|start| example.starts_with(start));
    let last = example.rsplit('/').next().unwrap_or_default();
    if example.contains("@refs/") || (!is_file && last.contains([':', '@'])) {
        return Err(has_version(pattern));
    }
    if example.ends_with('/') {
        return Err(never(pattern, "no name ends in a slash").hint("add `*` for all that is below it"));
    }
    if !is_file && (example.contains([' ', ',']) || example.contains("://")) {
        return Err(never(pattern, "no name has this form")
            .hint("write each pattern as an item of its own, such as [\"quay.io/team/*\", \"charts/*\"]"));
    }
    Ok(())
}

fn check_pushed(pattern: &str, example: &str) -> Result<()> {
    if example.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':'])) {
        return Err(never(pattern, "the name of what is pushed does not start with a host")
            .hint("write what follows the server's address, such as \"team-a/*\""));
    }
    if example.contains([':', '@']) {
        return Err(has_version(pattern));
    }
    if !is_repository(example) {
        return Err(never(pattern, "no repository has such a name")
            .hint("names are in lower case, such as \"team-a/*\""));
    }
    Ok(())
}
