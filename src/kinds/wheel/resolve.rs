//! Works out what a client installs on one target, given only the files that the Python locks name.
//!
//! A project is *pinned* if the lock that is being installed has it: only that lock's version will do. Any other
//! project, and all that builds an sdist, comes from the index, where the client may choose among the versions
//! of all locks. An *attempt* is one pass over the requirements, with one such choice for each project.

use std::collections::{HashMap, HashSet, VecDeque};

use pep440_rs::Version;

use super::entry::File;
use super::metadata::Metadata;
use super::requirement::Requirement;
use super::target::PythonTarget;
use crate::util::wording::some_of;

/// After this many attempts, the best one's unmet requirements are reported.
const MAX_ATTEMPTS: usize = 1000;

/// A file that a client may install.
pub struct Candidate<'a> {
    pub file: &'a File,
    pub version: Version,
    /// `None` if the file is missing or unreadable, which is a finding of its own.
    pub metadata: Option<&'a Metadata>,
}

/// For each project, some of its files.
pub type ByProject<'a> = HashMap<&'a str, Vec<&'a Candidate<'a>>>;

/// A requirement that a client cannot meet.
pub struct Unmet<'a> {
    pub requirement: &'a Requirement,
    /// The file that has the requirement.
    pub of: &'a File,
    /// The end of a sentence that starts with what is needed.
    pub why: String,
}

/// What an attempt has come to.
#[derive(Default)]
pub struct Attempt<'a> {
    pub installed: ByProject<'a>,
    pub unmet: Vec<Unmet<'a>>,
    /// For each choice, in the order in which they were made: how many versions there were to choose from.
    option_counts: Vec<usize>,
    waiting: VecDeque<(&'a Requirement, &'a File)>,
    /// Each file's name with the extras whose requirements were added. The empty extra stands for the file itself.
    expanded: HashSet<(&'a str, &'a str)>,
}

/// What is to be installed together.
#[derive(Default)]
pub struct Install<'a> {
    /// The files of one lock.
    pub pinned: Vec<&'a Candidate<'a>>,
    /// More requirements, each with the file that has it.
    pub requirements: Vec<(&'a Requirement, &'a File)>,
}

/// Meets requirements on one target.
pub struct Resolver<'a> {
    target: &'a PythonTarget,
    /// One file for each version, in the order in which a client tries them.
    index: ByProject<'a>,
    /// Projects that have a finding of their own, since they have no file here.
    excused: &'a HashSet<&'a str>,
    /// Whether a marker holds with an extra.
    markers: HashMap<(&'a str, &'a str), bool>,
}

impl<'a> Resolver<'a> {
    pub fn new(target: &'a PythonTarget, all: &'a [Candidate<'a>], excused: &'a HashSet<&'a str>) -> Self {
        let mut index = ByProject::new();
        for candidate in all {
            index.entry(candidate.file.project.as_str()).or_default().push(candidate);
        }
        for files in index.values_mut() {
            files.sort_by_key(|one| (one.version.is_stable(), one.version.clone(), one.file.is_wheel()));
            files.reverse();
            files.dedup_by(|later, kept| later.version == kept.version);
        }
        Self { target, index, excused, markers: HashMap::new() }
    }

    /// The first attempt that meets all requirements, or else the one that leaves the fewest unmet.
    pub fn resolve(&mut self, install: &Install<'a>) -> Attempt<'a> {
        let mut choices = Vec::new();
        let mut best = self.attempt(install, &choices);
        let mut option_counts = best.option_counts.clone();
        for _ in 1..MAX_ATTEMPTS {
            if best.unmet.is_empty() || !advance(&mut choices, &option_counts) {
                break;
            }
            let attempt = self.attempt(install, &choices);
            option_counts.clone_from(&attempt.option_counts);
            if attempt.unmet.len() < best.unmet.len() {
                best = attempt;
            }
        }
        best
    }

    /// `choices` says which option to take at each choice. Past its end, the first is taken.
    fn attempt(&mut self, install: &Install<'a>, choices: &[usize]) -> Attempt<'a> {
        let mut attempt = Attempt::default();
        for &candidate in &install.pinned {
            attempt.installed.entry(candidate.file.project.as_str()).or_default().push(candidate);
            self.expand(candidate, "", &mut attempt);
        }
        for &(requirement, of) in &install.requirements {
            if self.applies(requirement, "") {
                attempt.waiting.push_back((requirement, of));
            }
        }
        while let Some((requirement, of)) = attempt.waiting.pop_front() {
            match self.meet(requirement, choices, &mut attempt) {
                Err(why) => attempt.unmet.push(Unmet { requirement, of, why }),
                Ok(files) => {
                    for candidate in files {
                        self.expand(candidate, "", &mut attempt);
                        for extra in &requirement.extras {
                            self.expand(candidate, extra, &mut attempt);
                        }
                    }
                }
            }
        }
        attempt
    }

    /// The files that meet a requirement, or why there are none. A lock may have several, such as one for
    /// each glibc.
    fn meet(
        &self,
        requirement: &'a Requirement,
        choices: &[usize],
        attempt: &mut Attempt<'a>,
    ) -> Result<Vec<&'a Candidate<'a>>, String> {
        let project = requirement.project.as_str();
        if requirement.is_by_url {
            return Err("by its URL, which a client asks in place of the index".into());
        }
        if let Some(installed) = attempt.installed.get(project) {
            let fitting =
                Vec::from_iter(installed.iter().copied().filter(|one| requirement.admits(&one.version)));
            if fitting.is_empty() {
                return Err(format!("but is installed with {project} {}", versions(installed)));
            }
            return Ok(fitting);
        }
        let listed = self.index.get(project).map_or(&[][..], Vec::as_slice);
        let is_option = |one: &&Candidate<'_>| {
            requirement.admits(&one.version) && (one.version.is_stable() || requirement.takes_pre_releases())
        };
        let options = Vec::from_iter(listed.iter().copied().filter(is_option));
        let mut choice = 0;
        if options.len() > 1 {
            choice = choices.get(attempt.option_counts.len()).copied().unwrap_or(0);
            attempt.option_counts.push(options.len());
        }
        match options.get(choice) {
            Some(&chosen) => {
                attempt.installed.insert(project, vec![chosen]);
                Ok(vec![chosen])
            }
            None if !listed.is_empty() => Err(format!("and the locks have only {}", versions(listed))),
            None if self.excused.contains(project) => Ok(Vec::new()),
            None => Err("and no lock has it".into()),
        }
    }

    /// Queues the requirements that a file has with an extra, unless that was done before.
    fn expand(&mut self, candidate: &'a Candidate<'a>, extra: &'a str, attempt: &mut Attempt<'a>) {
        let Some(metadata) = candidate.metadata else { return };
        if !attempt.expanded.insert((candidate.file.name.as_str(), extra)) {
            return;
        }
        for requirement in &metadata.requirements {
            let is_queued = !extra.is_empty() && self.applies(requirement, "");
            if !is_queued && self.applies(requirement, extra) {
                attempt.waiting.push_back((requirement, candidate.file));
            }
        }
    }

    fn applies(&mut self, requirement: &'a Requirement, extra: &'a str) -> bool {
        let Some(marker) = requirement.marker.as_deref() else { return true };
        let target = self.target;
        *self.markers.entry((marker, extra)).or_insert_with(|| target.needs(marker, extra))
    }
}

/// Moves the last choice that has options left on to its next one, and forgets the later choices. Returns
/// false if all were tried.
fn advance(choices: &mut Vec<usize>, option_counts: &[usize]) -> bool {
    choices.resize(option_counts.len(), 0);
    while let Some(choice) = choices.pop() {
        if choice + 1 < option_counts[choices.len()] {
            choices.push(choice + 1);
            return true;
        }
    }
    false
}

fn versions(files: &[&Candidate<'_>]) -> String {
    let mut versions = Vec::from_iter(files.iter().map(|one| &one.version));
    versions.dedup();
    some_of(&versions, 5)
}
