//! Which of one architecture's package pins `--update` moves on.
//!
//! A *replacement* is a word `DISTRO/OLD=NEW` with the file names of two builds. It moves one pin to one build,
//! where any other word moves pins to the newest.

use std::collections::{BTreeMap, HashSet};

use super::TargetRun;
use crate::kinds::package::pin::{DistroPins, key};

/// Reads a replacement as its distro, its old file and its new file.
pub fn replacement(word: &str) -> Option<(&str, &str, &str)> {
    let (distro, files) = word.split_once('/')?;
    let (old, new) = files.split_once('=')?;
    Some((distro, old, new))
}

/// The pins that `--update` releases. The solver is free to choose other builds for them.
#[derive(Default)]
pub struct MovedPins<'a> {
    /// The keys of the entries that `--update` covers, or names as they are listed.
    pub entries: HashSet<String>,
    /// The file names of the builds whose package `--update` names, whether it is listed or only needed.
    pub named: HashSet<&'a str>,
    /// The file of the build that is to replace each of some pinned ones.
    pub replaced: BTreeMap<&'a str, String>,
    /// The builds of `entries`. Where `--update` covers an entry, such as by its distro or its component,
    /// this also has the entry's dependencies. Where it only names the entry, the dependencies stay pinned.
    brought: HashSet<&'a str>,
    /// `--update` covers every entry.
    everything: bool,
}

impl<'a> MovedPins<'a> {
    pub fn of(run: &TargetRun<'_>, pins: &'a DistroPins) -> Self {
        let update = &run.job.options.update;
        let target = run.target;
        let words: HashSet<&str> = update.0.iter().flatten().map(String::as_str).collect();
        let mut moves = Self { everything: true, ..Self::default() };
        let mut covered_entries = Vec::new();
        let files = pins.builds.keys().map(String::as_str);
        moves.named.extend(files.filter(|file| words.contains(target.format.name_of(file))));
        for (distro, old, new) in words.iter().filter_map(|word| replacement(word)) {
            if let Some((old, _)) = pins.builds.get_key_value(old).filter(|_| distro == target.name) {
                moves.replaced.insert(old, new.into());
            }
        }
        for want in &target.wants {
            let entry = pins.entry(want, target.distro.recommends);
            let covered = update.covers("package", &want.components, &[target.name]);
            if covered || words.contains(&*want.spec.to_string()) {
                moves.entries.insert(key(want));
                moves.brought.extend(entry.iter().flat_map(|entry| &entry.builds).map(String::as_str));
            }
            covered_entries.extend(entry.filter(|_| covered));
            moves.everything &= covered;
        }
        moves.brought.extend(pins.closure(covered_entries).into_keys());
        moves
    }

    /// Whether `--update` leaves this build alone, so that the solver is to prefer it.
    pub fn stays(&self, file: &str) -> bool {
        !(self.everything || self.named.contains(file) || self.brought.contains(file))
    }
}
