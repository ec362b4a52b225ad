//! What an entry under `wheels:` asks for: one want for each file, and for each package that has no wheel
//! or cannot be mirrored.
//!
//! An entry names a Python lock (`pylock.toml`). A wheel is a package that is ready to install, and an sdist
//! is its source code, which a node must build. A target is an architecture with a version of Python.

use std::path::Path;
use std::sync::Arc;

use pep440_rs::Version;

use super::pylock::{self, FileSource, LockedFile, LockedPackage, Pylock};
use super::schema;
use super::target::PythonTarget;
use crate::check::finding::Subject;
use crate::model::digest::Digest;
use crate::plan::forms::Entry;
use crate::plan::scope::{Place, Scope, Wanted};
use crate::plan::want::{Location, Owners, Want, agree, merge};
use crate::store::names::is_file_name;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::excerpt;

pub const RELOCK: &str =
    "lock it with `uv pip compile --universal --python-version V`, where V is the oldest Python of the nodes";

const BUILD_A_WHEEL: &str = "build a wheel of it with `pip wheel` and lock that file; if the nodes get it in another \
                             way, leave it out of the lock or waive it by name";

/// One thing that a Python lock leads to: a file to fetch, or a gap to report.
#[derive(Clone, Debug, PartialEq)]
pub enum Wheel {
    File(Box<File>),
    Gap(Gap),
}

/// A wheel or an sdist to fetch. The Python lock pins its hash, so stowage's own lock does not list it.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// The file's name, which is unique in an index.
    pub name: String,
    pub project: String,
    pub version: String,
    pub requires_python: Option<String>,
    pub source: FileSource,
    /// The URL of the index that its Python lock found it in.
    pub index: Option<String>,
    pub sha256: Digest,
    pub size: Option<u64>,
    pub upload_time: Option<String>,
    pub listings: Vec<Listing>,
}

/// A Python lock that has a file, and where that lock will be installed.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The lock's path.
    pub lock: Arc<str>,
    pub target: PythonTarget,
}

/// A package that has no wheel for a target or cannot be mirrored, or a whole lock that leaves the target out.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// `name==version`
    pub package: String,
    pub why: String,
    pub cause: GapCause,
    pub hint: &'static str,
}

/// Why there is a [`Gap`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GapCause {
    /// The package has an sdist and no wheel for any platform, so it is built wherever it is installed.
    AlwaysBuilt,
    /// It has wheels only for other targets, and an sdist.
    BuiltHere,
    /// It has files only for other targets.
    NoFile,
    /// It is something that an index cannot hold, such as a folder.
    NotMirrorable,
}

impl File {
    pub fn is_wheel(&self) -> bool {
        self.name.ends_with(".whl")
    }

    /// The version that a client reads from the file's name.
    pub fn named_version(&self) -> Option<Version> {
        pylock::version_in(&self.name, &self.project)
    }

    /// `name==version`
    pub fn package(&self) -> String {
        package_name(&self.project, &self.version)
    }

    /// Where it will be installed.
    pub fn targets(&self) -> impl Iterator<Item = &PythonTarget> {
        self.listings.iter().map(|listing| &listing.target)
    }

    /// Whether the file is a wheel for one platform, which may hold compiled code.
    pub fn has_code(&self) -> bool {
        self.is_wheel() && !self.name.ends_with("-any.whl")
    }
}

impl Wheel {
    pub fn name(&self) -> &str {
        match self {
            Self::File(file) => &file.name,
            Self::Gap(gap) => &gap.package,
        }
    }
}

impl Want<Wheel> {
    pub fn subject(&self) -> Subject {
        Subject::new("wheel", self.name(), self.arch, &self.origin)
    }

    pub fn file(&self) -> Option<&File> {
        if let Wheel::File(file) = &self.item { Some(file) } else { None }
    }
}

impl Wanted for Wheel {
    type Written = Vec<Entry<schema::Wheels>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = false;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        let mut entries = Vec::new();
        for entry in written {
            place.add(&mut entries, entry.line(), &entry.arch, || read(&place.scope, entry))?;
        }
        for Want { item, arch, components, origin, only } in entries {
            let want = |item| Want {
                item,
                arch,
                components: components.clone(),
                origin: origin.clone(),
                only: only.clone(),
            };
            wants.extend(item.into_iter().map(want));
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        let key = |wheel: &Self| match wheel {
            Self::File(file) => file.name.clone(),
            Self::Gap(gap) => format!("{} {}", gap.package, gap.why),
        };
        let same = |first: &Self, second: &Self| match (first, second) {
            (Self::File(first), Self::File(second)) => {
                agree("sha256", Some(first.sha256), Some(second.sha256)).map(drop)
            }
            _ => Ok(()),
        };
        merge(wants, key, |kept, other| {
            same(kept, &other)?;
            if let (Self::File(kept), Self::File(other)) = (kept, other) {
                kept.listings.extend(other.listings);
                kept.upload_time = kept.upload_time.take().or(other.upload_time);
            }
            Ok(())
        })?;
        // `merge` joins the wants of one architecture. The index has one file of each name, so the
        // architectures must agree on its hash too.
        wants.windows(2).filter(|pair| pair[0].name() == pair[1].name()).try_for_each(|pair| {
            same(&pair[0], &pair[1]).map_err(|error| error.context(pair[1].name()).at(pair[1].origin.clone()))
        })
    }

    /// A file is served only under its own name, so no two entries compete for a name.
    fn claim_names(_: &[Want<Self>], _: &mut Owners) {}

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

/// Reads an entry's Python lock, and returns what it needs on this architecture for each listed Python.
fn read(scope: &Scope<'_>, entry: &schema::Wheels) -> Result<Vec<Wheel>> {
    let (Location::Path(path), false) = (scope.location(&entry.lock)?, entry.lock.is_empty()) else {
        return Err(Error::invalid("`lock:` must be the path of a pylock.toml")
            .hint("keep that file beside the lists"));
    };
    let lock = Pylock::read(&path)?;
    let origin = Origin::new(path.display().to_string(), 0);
    let pythons = scope.each(&entry.python, |text| scope.text(text).map(Some))?;
    let mut wheels = Vec::new();
    for python in if pythons.is_empty() { vec![None] } else { pythons } {
        let target = PythonTarget::new(scope.vars.arch, python.as_deref())?;
        // The lock applies to a target that meets its `requires-python` and, if it has `environments`, one of
        // those. For any other target, the whole lock is a gap.
        let fits = lock.environments.iter().map(|marker| target.may_have(marker)).collect::<Result<Vec<_>>>();
        let fits = fits.map_err(|error| error.at(origin.clone()))?;
        if !(lock.requires_python.iter().all(|needed| target.meets(needed))
            && (fits.is_empty() || fits.contains(&true)))
        {
            let why =
                format!("its `environments` or `requires-python` leave out this architecture{}", target.on());
            wheels.push(Wheel::Gap(Gap {
                package: origin.file.to_string(),
                why,
                cause: GapCause::NoFile,
                hint: RELOCK,
            }));
            continue;
        }
        let listing = Listing { lock: origin.file.clone(), target };
        for package in &lock.packages {
            let added = choose(package, &listing, path.parent().unwrap_or(&path), &mut wheels);
            added.map_err(|error| error.context(excerpt(&package.name, 100)).at(origin.clone()))?;
        }
    }
    Ok(wheels)
}

fn package_name(project: &str, version: &str) -> String {
    if version.is_empty() { project.to_owned() } else { format!("{project}=={version}") }
}

/// Why an index cannot hold a package, if it cannot.
fn unmirrorable(package: &LockedPackage, project: &str) -> Option<&'static str> {
    let archive = package.archive.as_deref();
    if package.vcs.is_some() {
        Some("it is a commit of a repository, which a package index cannot serve")
    } else if package.directory.is_some() {
        Some("it is a local folder, which a package index cannot serve")
    } else if archive.is_some_and(|archive| archive.subdirectory.is_some()) {
        Some("it is a folder in an archive, which a package index cannot serve")
    } else if archive.is_some_and(|archive| pylock::version_in(&archive.name(), project).is_none()) {
        Some(
            "its archive is not named for its project and version, so a client would not find it in an index",
        )
    } else {
        None
    }
}

/// Adds the wheels of a package that a target takes, or else its sdist. `folder` has the Python lock.
fn choose(package: &LockedPackage, listing: &Listing, folder: &Path, wheels: &mut Vec<Wheel>) -> Result<()> {
    let target = &listing.target;
    if !package.marker.as_ref().map_or(Ok(true), |marker| target.may_have(marker))? {
        return Ok(());
    }
    let project = pylock::normalize(&package.name);
    let version = package.version.clone();
    let gap =
        |why, cause, hint| Wheel::Gap(Gap { package: package_name(&project, &version), why, cause, hint });
    if let Some(why) = unmirrorable(package, &project) {
        wheels.push(gap(why.to_owned(), GapCause::NotMirrorable, BUILD_A_WHEEL));
        return Ok(());
    }
    let mut files: Vec<&LockedFile> = package.wheels.iter().collect();
    let mut sdist = package.sdist.as_deref();
    match package.archive.as_deref() {
        Some(archive) if archive.name().ends_with(".whl") => files.push(archive),
        archive => sdist = sdist.or(archive),
    }
    let has_any_wheel = !files.is_empty();
    files.retain(|file| target.takes(&file.name()));
    if files.is_empty() {
        files.extend(sdist);
        let on = target.on();
        wheels.push(match sdist {
            Some(_) => gap(
                format!("it has no wheel{on}, and its sdist must be built"),
                if has_any_wheel { GapCause::BuiltHere } else { GapCause::AlwaysBuilt },
                "if the nodes have the compilers that its build needs, waive it by name",
            ),
            None => gap(
                format!("it has no wheel{on}, and no sdist"),
                GapCause::NoFile,
                "lock a version that has one, or waive it by name",
            ),
        });
    }
    for file in files {
        let name = file.name();
        // A client passes over a file that is not named for its project.
        if !is_file_name(&name) || !pylock::normalize(&name).starts_with(&format!("{project}-")) {
            return Err(Error::invalid(format!(
                "`{}` is not the name of one of its files",
                excerpt(&name, 200)
            )));
        }
        wheels.push(Wheel::File(Box::new(File {
            project: project.clone(),
            version: version.clone(),
            requires_python: package.requires_python.clone(),
            source: file.source(folder).map_err(|error| error.context(&name))?,
            index: package.index.clone(),
            sha256: file.sha256().map_err(|error| error.context(&name))?,
            size: file.size,
            upload_time: file.upload_time(),
            listings: vec![listing.clone()],
            name,
        })));
    }
    Ok(())
}
