//! Checks that each Python lock can be installed from the files of all the locks: that every dependency is met, and
//! that every sdist has what builds it. A lock that was made on one machine, or edited, may lack what the nodes
//! need, and only the packages' own metadata reveals that.

use std::collections::{BTreeMap, HashMap, HashSet};

use pep440_rs::Version;

use super::entry::{File, RELOCK, Wheel};
use super::metadata::{Build, Metadata};
use super::requirement::Requirement;
use super::resolve::{Attempt, Candidate, Install, Resolver, Unmet};
use super::target::PythonTarget;
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::report::Report;
use crate::plan::want::Want;
use crate::util::error::Error;
use crate::util::wording::excerpt;

const LOCK_THE_BUILD: &str = "lock what the build needs in a second pylock.toml and list that under `wheels:` too, \
                              or lock a wheel of the package";
const LOCK_WITHOUT_URL: &str = "lock a version that names its dependency without a URL; if the nodes install the \
                                lock itself or use --no-deps, waive it by name";

/// For the name of each file that could be had: what it needs, or why a client would refuse it.
pub type ByFile = HashMap<String, Result<Metadata, Error>>;

/// One target's wants, by the names of their files.
type Wants<'a> = HashMap<&'a str, &'a Want<Wheel>>;

/// Reports all that would stop an install although the files in `read` are there.
pub fn check(wants: &[Want<Wheel>], read: &ByFile, report: &mut Report) {
    let mut by_target = HashMap::<&PythonTarget, Wants<'_>>::new();
    for want in wants {
        let Some(file) = want.file() else { continue };
        for target in file.targets() {
            by_target.entry(target).or_default().insert(file.name.as_str(), want);
        }
        if let Some(Err(error)) = read.get(file.name.as_str()) {
            let why = format!("a client would refuse it, since {error}");
            let hint = "lock another version of it";
            report.fail(&want.subject(), Reason::Corrupt.because(why).hint(hint));
        }
    }
    for (target, of_target) in &by_target {
        let gaps = wants.iter().filter(|want| want.arch == target.arch && want.file().is_none());
        let excused = HashSet::from_iter(gaps.filter_map(|want| want.name().split("==").next()));
        TargetCheck { target, wants: of_target, report: &mut *report }.run(read, &excused);
    }
}

/// The check of one target's files.
struct TargetCheck<'a> {
    target: &'a PythonTarget,
    wants: &'a Wants<'a>,
    report: &'a mut Report,
}

impl<'a> TargetCheck<'a> {
    fn run(&mut self, read: &'a ByFile, excused: &HashSet<&str>) {
        let wheel_package = Vec::from_iter("wheel".parse::<Requirement>());
        let candidates = self.candidates(read);
        let mut resolver = Resolver::new(self.target, &candidates, excused);
        let mut by_lock = BTreeMap::<&str, Install<'_>>::new();
        let mut built_with = BTreeMap::new();
        for candidate in &candidates {
            self.check_python(candidate);
            for listing in candidate.file.listings.iter().filter(|listing| listing.target == *self.target) {
                by_lock.entry(&*listing.lock).or_default().pinned.push(candidate);
            }
            if let Some(build) = candidate.metadata.and_then(|metadata| metadata.build.as_ref()) {
                let attempt = resolve_build(&mut resolver, candidate.file, build, &wheel_package);
                self.report_build(candidate.file, build, &attempt);
                let files = attempt.installed.values().flatten().map(|one| one.file.name.as_str());
                built_with.insert(candidate.file.name.as_str(), Vec::from_iter(files));
            }
        }
        for install in by_lock.values() {
            for unmet in resolver.resolve(install).unmet {
                self.report_unmet(&unmet, &unmet.of.package(), RELOCK);
            }
        }
        for name in built_with.keys().filter(|name| needs_itself(name, &built_with)) {
            let problem = Reason::NotListed.because("what builds it cannot be installed until it is built");
            self.fail(name, name, problem.hint(LOCK_THE_BUILD));
        }
    }

    /// The target's files, in the order of their names. Reports those that a client would not find by the
    /// version that their lock states.
    fn candidates(&mut self, read: &'a ByFile) -> Vec<Candidate<'a>> {
        let wants = self.wants;
        let mut files = Vec::from_iter(wants.values().filter_map(|want| want.file()));
        files.sort_by_key(|file| file.name.clone());
        let mut candidates = Vec::new();
        for file in files {
            let named = file.named_version();
            if named.is_none() || !(file.version.is_empty() || file.version.parse::<Version>().ok() == named)
            {
                let why = format!("its name does not have the version of {}", excerpt(&file.package(), 200));
                self.fail(&file.name, &file.name, Reason::NotListed.because(why).hint(RELOCK));
            }
            let metadata = read.get(file.name.as_str()).and_then(|read| read.as_ref().ok());
            candidates.extend(named.map(|version| Candidate { file, version, metadata }));
        }
        candidates
    }

    /// A client obeys both the file's own `Requires-Python` and the lock's, which the index passes on.
    fn check_python(&mut self, candidate: &Candidate<'_>) {
        let file = candidate.file;
        let own = candidate.metadata.and_then(|metadata| metadata.requires_python.as_ref());
        for needed in own.into_iter().chain(&file.requires_python) {
            let shown = excerpt(needed, 100);
            if !self.target.meets(needed) {
                let why = format!("it needs Python {shown}, and is listed{}", self.target.on());
                self.fail(&file.name, &file.name, Reason::NotListed.because(why).hint(RELOCK));
            } else if self.target.python.is_some() && !self.target.always_meets(needed) {
                let project = &file.project;
                self.report.not_checked(format!("that the nodes' Python is {shown}, which {project} needs"));
            }
        }
    }

    fn report_build(&mut self, sdist: &File, build: &Build, attempt: &Attempt<'_>) {
        let package = sdist.package();
        for unmet in &attempt.unmet {
            let mut who = format!("the build of {package}");
            if unmet.of.name != sdist.name {
                who = format!("{}, for {who},", unmet.of.package());
            }
            self.report_unmet(unmet, &who, LOCK_THE_BUILD);
        }
        if build.hides_dependencies {
            let problem = Reason::Unresolved.because("only its setup.py knows what it depends on");
            let hint = "lock a wheel of it, or try the install and then waive it by name";
            self.fail(&package, &sdist.name, problem.hint(hint));
        }
        self.report.not_checked("what an sdist's build asks for only when it runs, such as a compiler");
    }

    fn report_unmet(&mut self, unmet: &Unmet<'_>, who: &str, hint: &str) {
        let Unmet { requirement, of, why } = unmet;
        let message = format!("{who} needs {}{}, {why}", requirement.shown, self.target.on());
        let hint = if requirement.is_by_url { LOCK_WITHOUT_URL } else { hint };
        self.fail(&requirement.project, &of.name, Reason::NotListed.because(message).hint(hint));
    }

    /// Reports a failure under `name`, at the entry that lists the file `file_name`.
    fn fail(&mut self, name: &str, file_name: &str, problem: Problem) {
        let origin = &self.wants[file_name].origin;
        self.report.fail(&Subject::new("wheel", name, self.target.arch, origin), problem);
    }
}

/// What a client installs to build an sdist. `wheel_package` requires the project `wheel`, which setuptools
/// asks for before its version 70.1.
fn resolve_build<'a>(
    resolver: &mut Resolver<'a>,
    sdist: &'a File,
    build: &'a Build,
    wheel_package: &'a [Requirement],
) -> Attempt<'a> {
    let mut install = Install::default();
    install.requirements.extend(build.requirements.iter().map(|requirement| (requirement, sdist)));
    let attempt = resolver.resolve(&install);
    let first_without_wheel = Version::new([70_u64, 1]);
    let setuptools = attempt.installed.get("setuptools").and_then(|files| files.first());
    if !build.uses_setuptools || setuptools.is_none_or(|one| one.version >= first_without_wheel) {
        return attempt;
    }
    install.requirements.extend(wheel_package.iter().map(|requirement| (requirement, sdist)));
    resolver.resolve(&install)
}

/// Whether building an sdist leads back to it. `built_with` has the files that each sdist's build installs.
fn needs_itself(sdist: &str, built_with: &BTreeMap<&str, Vec<&str>>) -> bool {
    let mut seen = HashSet::new();
    let mut open = vec![sdist];
    while let Some(name) = open.pop() {
        for &needed in built_with.get(name).into_iter().flatten() {
            if seen.insert(needed) {
                open.push(needed);
            }
        }
    }
    seen.contains(sdist)
}
