//! What can stop `pip install` although every file of a Python lock is there.

use std::collections::{BTreeMap, HashSet};

use pep440_rs::Version;

use super::entry::{File, RELOCK, Wheel};
use super::pylock::normalize;
use super::target::{self, PythonTarget};
use crate::check::finding::{Finding, Reason, Subject};
use crate::check::report::Report;
use crate::plan::want::Want;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::text;
use crate::util::wording::excerpt;

const MAX_METADATA: u64 = 16 << 20;

/// The projects and files that the Python locks name, to compare dependencies and served files with.
pub struct Listed<'a> {
    projects: HashSet<(&'a str, &'a PythonTarget)>,
    files: HashSet<&'a str>,
    /// Projects that have a finding of their own.
    gaps: HashSet<&'a str>,
}

impl<'a> Listed<'a> {
    pub fn of(wants: &'a [Want<Wheel>]) -> Self {
        let files = wants.iter().filter_map(Want::file);
        let gaps = wants.iter().filter(|want| want.file().is_none());
        Self {
            projects: files
                .clone()
                .flat_map(|file| file.targets.iter().map(|target| (&*file.project, target)))
                .collect(),
            files: files.map(|file| &*file.name).collect(),
            gaps: gaps.filter_map(|want| want.name().split("==").next()).collect(),
        }
    }

    /// Reports the dependencies in a wheel's `METADATA` that no lock has, and a `Requires-Python` that a
    /// target does not meet.
    ///
    /// A lock that was made on one machine may lack what other machines need, and only the wheels reveal
    /// that.
    pub fn check_metadata(&self, want: &Want<Wheel>, file: &File, store: &Store, report: &mut Report) {
        if !file.name.ends_with(".whl") {
            return;
        }
        let text = match metadata(store, file) {
            Ok(text) => text,
            Err(error) => {
                return report.warn(
                    &want.subject(),
                    "not-checked",
                    format!("what {} depends on is not known: {error}", file.name),
                );
            }
        };
        // The fields end at the first empty line, which the package's description follows.
        let fields = text.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
        for ((key, value), target) in
            fields.flat_map(|field| file.targets.iter().map(move |target| (field, target)))
        {
            let value = value.trim();
            let on = target.on();
            if key.eq_ignore_ascii_case("requires-python") && !target.meets(value) {
                let why = format!("it needs Python {}, and is listed{on}", excerpt(value, 100));
                report.fail(&want.subject(), Reason::NotListed.because(why).hint(RELOCK));
            } else if key.eq_ignore_ascii_case("requires-dist") {
                // A dependency is written `name[extras] >=1.0; marker`, where the marker says when it
                // applies.
                let name = value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next();
                let project = normalize(name.unwrap_or_default());
                let is_listed = self.projects.contains(&(&project, target)) || self.gaps.contains(&*project);
                if !is_listed && value.split_once(';').is_none_or(|(_, marker)| target.needs(marker)) {
                    let why = format!("{} needs it{on}, and no lock has it", file.project);
                    let subject = Subject::new("wheel", project, want.arch, &want.origin);
                    report.fail(&subject, Reason::NotListed.because(why).hint(RELOCK));
                }
            }
        }
    }

    /// Warns if a `served` file that no lock has is newer than `file`. A client that names no version would
    /// take it, and nobody has checked its dependencies.
    pub fn newer<'b>(
        &self,
        want: &Want<Wheel>,
        file: &File,
        served: impl Iterator<Item = &'b str>,
    ) -> Option<Finding> {
        let fits =
            |name: &str| !name.ends_with(".whl") || file.targets.iter().any(|target| target.takes(name));
        let name = newer_than(&file.name, &file.project, served.filter(|name| fits(name)))?;
        let is_stray = !self.files.contains(name);
        let message = format!(
            "`pip install {}` takes {name}, which no lock has; install by version, or run `gc --unlisted`",
            file.project
        );
        is_stray.then(|| {
            Subject::new("wheel", &file.project, want.arch, &want.origin)
                .warning(Reason::NewerInStore.name(), message)
        })
    }
}

/// The file that pip takes from among `served`, if its version is higher than that of the file `locked`.
fn newer_than<'a>(locked: &str, project: &str, served: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let versions = served.filter_map(|name| Some((version_in(name, project)?, name)));
    // pip takes a pre-release only if there is nothing else.
    let (_, version, name) = versions.map(|(version, name)| (version.is_stable(), version, name)).max()?;
    (version > version_in(locked, project)?).then_some(name)
}

/// The version in the name of a project's wheel or sdist.
fn version_in(file: &str, project: &str) -> Option<Version> {
    let version = file.get(project.len() + 1..)?.split('-').next()?;
    version.trim_end_matches(".tar.gz").trim_end_matches(".zip").parse().ok()
}

/// Reads a stored wheel's own `METADATA`, which is in the `.dist-info` folder at the top of its zip.
fn metadata(store: &Store, file: &File) -> Result<String> {
    let unreadable = |cause: zip::result::ZipError| Error::failed(cause.to_string());
    let mut zip = zip::ZipArchive::new(store.open_blob(&file.sha256)?).map_err(unreadable)?;
    let is_its =
        |name: &str| name.strip_suffix(".dist-info/METADATA").is_some_and(|folder| !folder.contains('/'));
    let at = zip.file_names().position(|name| name.is_ok_and(|name| is_its(&name)));
    let member = zip.by_index(at.ok_or_else(|| Error::failed("it has no METADATA"))?).map_err(unreadable)?;
    text::read_from(member, "its METADATA", MAX_METADATA)
}

/// Reports what could not be checked because the lists do not say it: the nodes' Python and glibc.
pub fn unknowns(wants: &[Want<Wheel>], report: &mut Report) {
    // For each project and target, the oldest glibc that one of its files runs on. `None`, for a file that
    // states no glibc, is less than any version. The nodes need the highest of these.
    let mut lowest = BTreeMap::new();
    for file in wants.iter().filter_map(Want::file) {
        for target in &file.targets {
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
