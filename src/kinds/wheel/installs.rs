//! What can stop `pip install` although the Python locks are complete: a file in the index that no lock has, and
//! what the lists do not say about the nodes.

use std::collections::{BTreeMap, HashSet};

use super::entry::{File, Wheel};
use super::pylock::version_in;
use super::target;
use crate::check::finding::{Finding, Problem, Reason, Subject};
use crate::check::report::Report;
use crate::plan::want::Want;

/// The names of the files that the Python locks have, to compare served files with.
pub struct Listed<'a>(HashSet<&'a str>);

impl<'a> Listed<'a> {
    pub fn of(wants: &'a [Want<Wheel>]) -> Self {
        Self(wants.iter().filter_map(Want::file).map(|file| &*file.name).collect())
    }

    /// Looks for a `served` file that no lock has and that is newer than `file`. A client that names no version
    /// would take it, and nobody has checked what it needs. A wheel gets a warning, since a client passes over one
    /// whose dependencies it cannot meet. An sdist fails, since a client gives up when a build fails.
    pub fn newer<'b>(
        &self,
        want: &Want<Wheel>,
        file: &File,
        served: impl Iterator<Item = &'b str>,
    ) -> Result<Option<Finding>, Problem> {
        let fits = |name: &str| !name.ends_with(".whl") || file.targets().any(|target| target.takes(name));
        let newest = newer_than(&file.name, &file.project, served.filter(|name| fits(name)));
        let Some(name) = newest.filter(|name| !self.0.contains(name)) else { return Ok(None) };
        let takes = format!("`pip install {}` takes {name}, which no lock has", file.project);
        if !name.ends_with(".whl") {
            let problem = Reason::NewerInStore.because(format!("{takes}, and whose build may fail"));
            return Err(problem.hint("run `stowage gc --unlisted`"));
        }
        let message = format!("{takes}; install by version, or run `gc --unlisted`");
        let subject = Subject::new("wheel", &file.project, want.arch, &want.origin);
        Ok(Some(subject.warning(Reason::NewerInStore.name(), message)))
    }
}

/// The file that pip takes from among `served`, if its version is higher than that of the file `locked`.
pub fn newer_than<'a>(locked: &str, project: &str, served: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let versions = served.filter_map(|name| Some((version_in(name, project)?, name)));
    // pip takes a pre-release only if there is nothing else, and a wheel before the sdist of the same version.
    let ranked = versions.map(|(version, name)| (version.is_stable(), version, name.ends_with(".whl"), name));
    let (_, version, _, name) = ranked.max()?;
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
