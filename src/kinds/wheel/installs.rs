//! What can stop `pip install` although the Python locks are complete: a file in the index that no lock has, and
//! what the lists do not say about the nodes.

use std::collections::{BTreeMap, HashSet};

use pep440_rs::Version;

use super::entry::{File, Wheel};
use super::metadata::Metadata;
use super::pylock::version_in;
use super::target;
use crate::check::finding::{Finding, Problem, Reason, Subject};
use crate::check::report::Report;
use crate::plan::want::Want;
use crate::util::error::Error;

/// The names of the files that the Python locks have, to compare served files with.
pub struct Listed<'a>(HashSet<&'a str>);

impl<'a> Listed<'a> {
    pub fn of(wants: &'a [Want<Wheel>]) -> Self {
        Self(wants.iter().filter_map(Want::file).map(|file| &*file.name).collect())
    }

    /// The *strays* among `served`: files that no lock has, and that a client which names no version tries
    /// before `file`. They are in the client's order, which goes on to the next if it cannot meet a dependency.
    pub fn strays<'b>(&self, file: &File, served: impl Iterator<Item = &'b str>) -> Vec<File> {
        let fits = |name: &str| !name.ends_with(".whl") || file.targets().any(|target| target.takes(name));
        let mut ranked =
            Vec::from_iter(served.filter(|name| fits(name)).filter_map(|name| rank(name, &file.project)));
        ranked.sort();
        ranked.reverse();
        ranked.dedup_by(|later, kept| later.1 == kept.1);
        let locked = file.named_version();
        let mut strays = Vec::new();
        for (_, version, _, name) in ranked {
            if self.0.contains(name) || locked.as_ref().is_none_or(|locked| version <= *locked) {
                break;
            }
            strays.push(File { name: name.to_owned(), ..file.clone() });
        }
        strays
    }
}

/// Fails if a client would give up at a stray. `read` is its metadata, which is `None` for an sdist.
pub fn check_stray(stray: &File, read: Option<Result<Metadata, Error>>) -> Result<(), Problem> {
    let applies = |marker: &str| stray.targets().any(|target| target.needs(marker, ""));
    let why = match read {
        None => "whose build may fail".to_owned(),
        Some(Err(error)) => format!("which it would refuse, since {error}"),
        Some(Ok(metadata)) => {
            let mut by_url = metadata.requirements.iter().filter(|requirement| requirement.is_by_url);
            match by_url.find(|requirement| requirement.marker.as_deref().is_none_or(applies)) {
                Some(requirement) => format!("which needs {} by its URL", requirement.shown),
                None => return Ok(()),
            }
        }
    };
    let problem = Reason::NewerInStore.because(format!("{}, and {why}", taken(stray)));
    Err(problem.hint("run `stowage gc --unlisted`"))
}

/// The warning for a stray that has passed [`check_stray`].
pub fn stray_warning(want: &Want<Wheel>, stray: &File) -> Finding {
    let message = format!("{}; install by version, or run `gc --unlisted`", taken(stray));
    let subject = Subject::new("wheel", &stray.project, want.arch, &want.origin);
    subject.warning(Reason::NewerInStore.name(), message)
}

fn taken(stray: &File) -> String {
    format!("`pip install {}` takes {}, which no lock has", stray.project, stray.name)
}

/// pip takes a pre-release only if there is nothing else, and a wheel before the sdist of the same version.
fn rank<'a>(name: &'a str, project: &str) -> Option<(bool, Version, bool, &'a str)> {
    let version = version_in(name, project)?;
    Some((version.is_stable(), version, name.ends_with(".whl"), name))
}

/// The file that pip takes from among `served`, if its version is higher than that of the file `locked`.
pub fn newer_than<'a>(locked: &str, project: &str, served: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (_, version, _, name) = served.filter_map(|name| rank(name, project)).max()?;
    (version > version_in(locked, project)?).then_some(name)
}

/// Reports what could not be checked because the lists do not say it: the nodes' Python and glibc.
pub fn unknowns(wants: &[Want<Wheel>], report: &mut Report) {
    // For each project and target, the oldest glibc that one of its files runs on. `None`, for a file that
    // states no glibc, is less than any version. The nodes need the highest of these.
    let mut lowest = BTreeMap::new();
    for file in wants.iter().filter_map(Want::file) {
        for target in file.targets() {
            if target.python.is_none() {
                report.not_checked("that the wheels suit the nodes' Python (`python:`)");
            }
            let key = (&file.project, target.arch, &target.python);
            let needed = target::glibc(&file.name);
            let least = lowest.entry(key).or_insert_with(|| needed.clone());
            *least = needed.min(least.take());
        }
    }
    if let Some((Some([major, minor, ..]), project)) =
        lowest.iter().map(|((project, ..), needed)| (needed.as_deref(), project)).max()
    {
        report.not_checked(format!("that the nodes have glibc {major}.{minor}, which {project} needs"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_ranked_as_pip_ranks_them() {
        let wheel = |version: &str| format!("app-{version}-py3-none-any.whl");
        for (locked, other, is_taken) in [
            ("1.9", "1.10", true),
            ("1.0", "1.0.0", false),
            ("1.0", "2.0rc1", false),
            ("1.0", "2.0.dev1", false),
            ("1.0rc1", "1.0", true),
            ("1.0rc1", "1.0rc2", true),
            ("1.0", "1.0.post1", true),
            ("1.0", "1.0+cpu", true),
            ("1.0", "junk", false),
        ] {
            let served = [wheel(locked), wheel(other)];
            let newer = newer_than(&served[0], "app", served.iter().map(String::as_str));
            assert_eq!(newer, is_taken.then_some(&*served[1]), "{locked} and {other}");
        }
    }
}
