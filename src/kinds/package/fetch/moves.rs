//! Which of one architecture's package pins `--update` moves on.

use std::collections::HashSet;

use super::Run;
use crate::kinds::package::pin::{Pinned, key};

#[derive(Default)]
pub struct Moves<'a> {
    /// The keys of the entries that it covers or spells out.
    pub entries: HashSet<String>,
    /// The builds that it names, whether they are listed or only needed.
    pub named: HashSet<&'a str>,
    /// The other builds that move with those entries.
    brought: HashSet<&'a str>,
    everything: bool,
}

impl<'a> Moves<'a> {
    pub fn of(run: &Run<'_>, pins: &'a Pinned) -> Self {
        let update = &run.job.options.update;
        let target = run.target;
        let words: HashSet<&str> = update.0.iter().flatten().map(String::as_str).collect();
        let mut moves = Self { everything: true, ..Self::default() };
        let mut whole = Vec::new();
        let files = pins.builds.keys().map(String::as_str);
        moves.named.extend(files.filter(|file| words.contains(target.format.name_of(file))));
        for want in &target.wants {
            let entry = pins.entry(want, target.distro.recommends);
            let covered = update.covers("package", &want.components, &[target.name]);
            if covered || words.contains(&*want.spec.to_string()) {
                moves.entries.insert(key(want));
                moves.brought.extend(entry.iter().flat_map(|entry| &entry.builds).map(String::as_str));
            }
            whole.extend(entry.filter(|_| covered));
            moves.everything &= covered;
        }
        moves.brought.extend(pins.closure(whole).into_keys());
        moves
    }

    /// Whether this build is to stay where it can.
    pub fn spares(&self, file: &str) -> bool {
        !(self.everything || self.named.contains(file) || self.brought.contains(file))
    }
}
