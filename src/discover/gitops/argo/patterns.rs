//! Finds the files and folders that a pattern in an Argo CD resource chooses, since those decide what is
//! deployed.
//!
//! Argo CD reads a pattern in a different way in each place that takes one. For example, `*` crosses folders
//! in some places and not in others. Each place has its function here. An *attempt* is one try at working out
//! what one Kubernetes resource deploys.

use globset::GlobSet;

use crate::discover::gitops::attempt::{Attempt, AttemptResult};
use crate::discover::gitops::listing::{Listed, Listing, Star, matcher};
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::util::error::Result;

/// The characters that are not themselves in a pattern.
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

impl Attempt<'_> {
    /// The paths that match `pattern`, which like them is relative to `base`.
    pub(super) fn matching(
        &mut self,
        base: &TreePath,
        pattern: &str,
        listed: Listed,
    ) -> AttemptResult<Vec<String>> {
        let (start, rest) = split(pattern);
        // A listing rests on the names in a folder, and not on all that its files hold.
        let earlier_reads = std::mem::take(&mut self.output.reads);
        let folder = self.locate(&base.join(start));
        let own_reads = std::mem::replace(&mut self.output.reads, earlier_reads);
        let Some(folder) = folder?.filter(|folder| folder.is_dir()) else {
            self.output.reads.extend(own_reads);
            return Ok(Vec::new());
        };
        let listing = Listing { folder, listed, pattern: rest.to_owned() };
        if matches!(base.tree, Tree::Local(_)) {
            self.output.reads.insert(listing.to_path());
        }
        Ok(listing.names()?.into_iter().map(|name| format!("{start}{name}")).collect())
    }
}

/// Splits a pattern after the folders that it spells out. The first part is empty or ends in a slash.
pub fn split(pattern: &str) -> (&str, &str) {
    let plain = pattern.split(SPECIAL).next().unwrap_or_default();
    pattern.split_at(plain.rfind('/').map_or(0, |slash| slash + 1))
}

/// Turns each run of stars into one star, for the places in which `**` means no more than `*`.
fn with_single_stars(pattern: &str) -> String {
    let mut characters = Vec::from_iter(pattern.chars());
    characters.dedup_by(|next, previous| *next == '*' && *previous == '*');
    String::from_iter(characters)
}

/// Escapes the braces in a pattern, for the places that have no `{a,b}`.
fn with_plain_braces(pattern: &str) -> String {
    pattern.replace('{', "\\{").replace('}', "\\}")
}

/// A `directory`'s `include` or `exclude`.
pub fn of_directory(pattern: &str) -> Result<GlobSet> {
    matcher(&with_single_stars(pattern), Star::AcrossFolders)
}

/// One of a `git` generator's `directories`, as a [`Listing`] takes it.
pub fn of_generated_folders(pattern: &str) -> String {
    with_plain_braces(&with_single_stars(pattern))
}

/// One of a `git` generator's `files` as `git ls-files` reads it, which is Argo CD's default. It may name a file
/// or a folder.
pub fn of_git(pattern: &str) -> Result<GlobSet> {
    let pattern = of_generated_folders(pattern);
    if pattern.contains(['*', '?', '[']) {
        return matcher(&pattern, Star::AcrossFolders);
    }
    match pattern.trim_end_matches('/') {
        "" | "." => matcher("*", Star::AcrossFolders),
        path => matcher(&format!("{path}{{,/*}}"), Star::AcrossFolders),
    }
}

/// Patterns for a [`Listing`] that together find at least what [`of_git`] matches.
pub fn covering_git(pattern: &str) -> Vec<String> {
    if pattern.contains(SPECIAL) {
        let (start, _) = split(pattern);
        let end = pattern.rsplit(['*', '?', ']', '}', '{', '\\', '/']).next().unwrap_or_default();
        return vec![format!("{start}**/*{end}")];
    }
    match pattern.trim_end_matches('/') {
        "" | "." => vec!["**/*".to_owned()],
        path => vec![path.to_owned(), format!("{path}/**/*")],
    }
}
