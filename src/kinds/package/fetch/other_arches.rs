//! Keeps an architecture that is added later on the versions that the others are pinned to.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::TargetRun;
use super::moves::MovedPins;
use crate::kinds::package::Format;
use crate::kinds::package::pin::DistroPins;
use crate::kinds::package::records::Record;
use crate::util::wording::some_of;

/// What the lock pins for a distro's other architectures, of the packages that this one has no pin of.
pub struct OtherArches<'a> {
    format: Format,
    /// The pinned [`stem`]s, by the package's name.
    stems: HashMap<&'a str, HashSet<&'a str>>,
}

/// A build's file name without its architecture and ending, which leaves the name and version.
fn stem(format: Format, file: &str) -> &str {
    let file = file.rsplit('/').next().unwrap_or(file);
    let cut = match format {
        Format::Deb => file.rsplit_once('_'),
        Format::Rpm => file.trim_end_matches(".rpm").rsplit_once('.'),
    };
    cut.map_or(file, |(stem, _)| stem)
}

impl<'a> OtherArches<'a> {
    /// `own` has this architecture's pins. Pins that `--update` releases are left out.
    pub fn of(run: &TargetRun<'a>, own: &DistroPins) -> Self {
        let job = run.job;
        let format = run.target.format;
        let own: HashSet<&str> = own.builds.keys().map(|file| format.name_of(file)).collect();
        let others = job.lock.packages.all().filter(|(distro, ..)| *distro == run.target.name);
        let mut stems: HashMap<_, HashSet<_>> = HashMap::new();
        for (.., pins) in others {
            let moves = MovedPins::of(run, pins);
            for file in
                pins.builds.keys().filter(|file| moves.stays(file) && !own.contains(format.name_of(file)))
            {
                stems.entry(format.name_of(file)).or_default().insert(stem(format, file));
            }
        }
        Self { format, stems }
    }

    /// Whether another architecture is pinned to this name and version.
    pub fn has(&self, record: &Record) -> bool {
        let pinned = self.stems.get(&*record.name);
        pinned.is_some_and(|stems| stems.contains(stem(self.format, &self.format.file_name(record))))
    }

    /// Warns of the listed packages among `fresh` that could not get the others' version.
    pub fn warn_of_skew(&self, run: &TargetRun<'_>, fresh: &DistroPins) {
        let listed = fresh.listed.values().flat_map(|entry| &entry.builds);
        let differing = listed.filter_map(|file| {
            let own = stem(self.format, file);
            let others = self.stems.get(self.format.name_of(file))?;
            (!others.contains(own)).then_some(own)
        });
        let differing = Vec::from_iter(BTreeSet::from_iter(differing));
        if !differing.is_empty() {
            run.job.warn(run.target.name, format!(
                "{} for {} gets {}, and another architecture is pinned to another version; `--update packages` moves all on",
                run.target.name,
                run.target.arch,
                some_of(&differing, 10)
            ));
        }
    }
}
