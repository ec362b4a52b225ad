//! Decides what moves to which version, and changes those versions in the drafts of the lists.
//!
//! An *upgradable* is one thing that has a version, such as an entry or a variable. All that is newer and does
//! not move, or that cannot be judged, is *left* with its reason.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::lists::edit::drafts::Drafts;
use crate::util::error::{Origin, Result};
use crate::util::fs;
use crate::util::wording::{join, some_of};
use crate::util::yaml::spans::Scalar;
use crate::versions::{Newer, Setting, Step, Upgradable, Written};

/// One upgradable that goes to another version.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    pub kind: &'static str,
    pub name: String,
    pub from: String,
    pub to: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// The words for `--update`, if only the lock has its version.
    #[serde(skip)]
    pub update_words: Vec<String>,
}

/// One reason why an upgradable is not known to be at its newest version.
#[derive(Clone, Debug, Serialize)]
pub struct Left {
    pub kind: &'static str,
    pub name: String,
    pub current: String,
    pub reason: String,
    #[serde(flatten)]
    pub origin: Origin,
}

/// One scalar of a list that has an upgradable's version in it.
struct VersionText<'a> {
    written: &'a Written,
    scalar: Scalar,
}

/// Chooses the moves, and notes their changes in `drafts`.
pub fn choose(found: &[Newer], limit: Step, drafts: &mut Drafts) -> Result<(Vec<Move>, Vec<Left>)> {
    let mut texts = Vec::new();
    for newer in found {
        texts.push(match locate(&newer.upgradable, drafts) {
            Err(_) if newer.best(limit).is_none() => Vec::new(),
            located => located?,
        });
    }
    let tied = tied_by_anchors(found, &texts, limit);
    let mut moves = Vec::new();
    let mut left = Vec::new();
    for (position, (newer, texts)) in found.iter().zip(&texts).enumerate() {
        let upgradable = &newer.upgradable;
        let mut reasons = Vec::new();
        if let Some(version) = newer.best(limit) {
            if let Some(obstacle) = obstacle(upgradable, tied.contains(&position)) {
                reasons.push(format!("{version} is newer, but {obstacle}"));
            } else {
                for VersionText { written, scalar } in texts {
                    drafts.change(&written.origin, scalar, &upgradable.rewritten(written, version))?;
                }
                moves.push(Move::new(upgradable, version));
            }
        }
        reasons.extend(remarks(newer, limit));
        left.extend(reasons.into_iter().map(|reason| Left::new(upgradable, reason)));
    }
    Ok((moves, left))
}

/// Why an upgradable does not move to its best version.
fn obstacle(upgradable: &Upgradable, is_tied: bool) -> Option<String> {
    match &upgradable.setting {
        Setting::Fixed(why) => Some(why.to_string()),
        Setting::Written(_) => is_tied.then(|| {
            "a YAML anchor ties it to an entry that cannot go there; use a variable, or write each version out".into()
        }),
        Setting::Pinned(_) => None,
    }
}

/// What else there is to know of an upgradable, whether or not it moves.
fn remarks(newer: &Newer, limit: Step) -> Vec<String> {
    let best = newer.complete.range(..=limit).next_back();
    let mut remarks = Vec::new();
    let is_beyond_best = |step: Step| step <= limit && best.is_none_or(|(best_step, _)| step >= *best_step);
    for passed in newer.passed_over.iter().filter(|passed| is_beyond_best(passed.step)) {
        let gaps =
            Vec::from_iter(passed.lacks.iter().map(|gap| format!("{} for {}", gap.name, join(&gap.arches))));
        remarks.push(format!("{} lacks {}", passed.version, some_of(&gaps, 3)));
    }
    if let Some(later) = newer.later.as_ref().filter(|_| limit > Step::Patch) {
        let is_kubernetes = newer.upgradable.is_kubernetes;
        let why = if is_kubernetes {
            "a cluster cannot skip a minor version"
        } else {
            "its entry does not allow it"
        };
        remarks.push(format!("{later} is newer, but {why}"));
    }
    for moved in newer.moved.iter().filter(|_| best.is_none()) {
        remarks.push(format!(
            "{} has moved to {}, and stays pinned; `stowage lock --update` moves a pin that the list does not state",
            moved.name, moved.now
        ));
    }
    remarks.extend(newer.doubts.iter().map(|doubt| format!("not judged: {}", doubt.reason)));
    remarks
}

/// The positions of the upgradables that share a scalar with one that would leave another text there.
fn tied_by_anchors(found: &[Newer], texts: &[Vec<VersionText<'_>>], limit: Step) -> HashSet<usize> {
    let mut users = HashMap::<(PathBuf, usize), Vec<(usize, String)>>::new();
    for (position, (newer, texts)) in found.iter().zip(texts).enumerate() {
        for VersionText { written, scalar } in texts {
            let rewritten = newer.best(limit).map(|version| newer.upgradable.rewritten(written, version));
            let place = (fs::real(Path::new(&*written.origin.file)), scalar.range.start);
            users
                .entry(place)
                .or_default()
                .push((position, rewritten.unwrap_or_else(|| written.text.clone())));
        }
    }
    let mut tied = HashSet::new();
    loop {
        let count = tied.len();
        for users in users.values() {
            if users.iter().any(|(position, text)| *text != users[0].1 || tied.contains(position)) {
                tied.extend(users.iter().map(|(position, _)| *position));
            }
        }
        if tied.len() == count {
            return tied;
        }
    }
}

/// The scalars that have an upgradable's version.
fn locate<'a>(upgradable: &'a Upgradable, drafts: &mut Drafts) -> Result<Vec<VersionText<'a>>> {
    let Setting::Written(all) = &upgradable.setting else { return Ok(Vec::new()) };
    let mut texts = Vec::new();
    for written in all {
        let scalars = scalars_of(upgradable, written, drafts)?;
        texts.extend(scalars.into_iter().map(|scalar| VersionText { written, scalar }));
    }
    Ok(texts)
}

fn scalars_of(upgradable: &Upgradable, written: &Written, drafts: &mut Drafts) -> Result<Vec<Scalar>> {
    let has_text = |scalar: &Scalar| scalar.text == written.text;
    let has_key = |scalar: &Scalar| has_text(scalar) && scalar.key == written.key;
    let mut wanted: &dyn Fn(&Scalar) -> bool = &has_key;
    let mut holders = drafts.holding(&written.origin, wanted)?;
    // An entry in its short form has no key of its own.
    if holders.is_empty() {
        wanted = &has_text;
        holders = drafts.holding(&written.origin, wanted)?;
    }
    // Several entries may share a line and a version. Only their names then tell them apart.
    if holders.len() > 1 && written.text == upgradable.current {
        let is_named = |scalars: &Vec<Scalar>| scalars.iter().any(|scalar| names(&scalar.text, upgradable));
        if holders.iter().any(is_named) {
            holders.retain(is_named);
        } else if holders.iter().any(|scalars| scalars.len() > 1) {
            holders.clear();
        }
    }
    if holders.is_empty() {
        return Err(written
            .origin
            .invalid(format!("the version of {} cannot be changed in place", upgradable.name))
            .hint("give the entry a line of its own"));
    }
    Ok(holders.into_iter().flatten().filter(wanted).collect())
}

/// Whether a text, such as a chart's `name:` or a repository's URL, ends in the name of an upgradable.
fn names(text: &str, upgradable: &Upgradable) -> bool {
    fn last_part(name: &str) -> Option<&str> {
        name.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next()
    }
    last_part(text) == last_part(&upgradable.name)
}

impl Move {
    fn new(upgradable: &Upgradable, version: &str) -> Self {
        let update_words = match &upgradable.setting {
            Setting::Pinned(words) => words.clone(),
            Setting::Written(_) | Setting::Fixed(_) => Vec::new(),
        };
        Self {
            kind: upgradable.noun,
            name: upgradable.name.clone(),
            from: upgradable.current.clone(),
            to: version.to_owned(),
            origin: upgradable.origin.clone(),
            update_words,
        }
    }
}

impl Left {
    fn new(upgradable: &Upgradable, reason: String) -> Self {
        Self {
            kind: upgradable.noun,
            name: upgradable.name.clone(),
            current: upgradable.current.clone(),
            reason,
            origin: upgradable.origin.clone(),
        }
    }
}
