//! What `outdated` says of Python packages: the newer releases that their index has for every target.
//!
//! A *target* is an architecture with a version of Python. The versions are set by a `pylock.toml`, which
//! `upgrade` leaves to the program that wrote it, since only that can tell whether they go together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use pep440_rs::Version;
use regex::Regex;

use super::entry::{File, GapCause, Wheel};
use super::pylock::{self, FileSource};
use super::target::PythonTarget;
use crate::lock::document::Lock;
use crate::model::url::HttpUrl;
use crate::net::failure::{Fault, first_of};
use crate::net::http::Request;
use crate::plan::Plan;
use crate::plan::list::Component;
use crate::plan::want::Want;
use crate::util::error::{Error, Result};
use crate::versions::{
    Doubt, EntryText, Fixed, Gap, Governed, Item, Newer, PassedOver, Setting, SingleEntry, Step, Survey,
    Upgradable, Versions,
};

const NOUN: &str = "wheel";
const MAX_PAGE: u64 = 64 << 20;
/// The host of PyPI's files, and its index, for a lock that names none.
const PYPI_FILES: &str = "files.pythonhosted.org";
const PYPI: &str = "https://pypi.org/simple";

/// A link of an index's page: its attributes, and its text.
static LINK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i)<a\s((?:"[^"]*"|'[^']*'|[^>"'])*)>([^<]*)"#).ok());
static REQUIRES_PYTHON: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"data-requires-python=["']([^"']*)"#).ok());

/// The [`Versions`] of Python packages.
pub struct WheelVersions;

/// One version of one project, with its files in the plan.
struct Project<'a> {
    files: Vec<&'a File>,
    answer: Newer,
}

/// A file that an index lists, and that is not yanked.
struct OfferedFile {
    name: String,
    requires_python: Option<String>,
}

impl Versions for WheelVersions {
    /// An entry names a Python lock, and no version.
    fn entries(&self, _: &Component) -> Vec<SingleEntry> {
        Vec::new()
    }

    fn each_text(&self, _: &mut Component, _: &mut dyn FnMut(EntryText<'_>)) {}

    fn items(&self, _: &Plan, _: &Lock) -> Vec<Item> {
        Vec::new()
    }

    fn newer_pins<'a>(&self, survey: &'a Survey<'a>, plan: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        let wanted =
            projects(plan).into_iter().filter(|project| survey.is_wanted(&project.answer.upgradable));
        let answers = stream::iter(Vec::from_iter(wanted)).map(move |project| project.judge(survey));
        Box::pin(answers.buffered(survey.job.client.jobs()).collect())
    }
}

/// Groups the plan's files by project and version. A package with no file to fetch has none in its group.
fn projects(plan: &Plan) -> Vec<Project<'_>> {
    let mut projects = BTreeMap::new();
    for want in &plan.wheels {
        let package = match &want.item {
            Wheel::File(file) => file.package(),
            Wheel::Gap(gap) if matches!(gap.cause, GapCause::NoFile | GapCause::NotMirrorable) => {
                gap.package.clone()
            }
            Wheel::Gap(_) => continue,
        };
        let project = projects.entry(package.clone()).or_insert_with(|| Project::new(&package, want));
        let about = &mut project.answer.upgradable;
        about.components.extend(want.components.iter().cloned());
        if let Some(file) = want.file() {
            let name = about.name.clone();
            about.governed.push(Governed {
                noun: NOUN,
                name,
                label: file.name.clone(),
                arches: [want.arch].into(),
            });
            project.files.push(file);
        }
    }
    projects.into_values().collect()
}

impl Project<'_> {
    /// `package` is `name==version`.
    fn new(package: &str, want: &Want<Wheel>) -> Self {
        let (name, version) = package.split_once("==").unwrap_or((package, ""));
        let upgradable = Upgradable {
            noun: NOUN,
            name: name.into(),
            current: version.into(),
            origin: want.origin.clone(),
            setting: Setting::Fixed(Fixed::PythonLock),
            is_kubernetes: false,
            components: BTreeSet::new(),
            governed: Vec::new(),
        };
        Self { files: Vec::new(), answer: Newer::new(upgradable) }
    }

    async fn judge(mut self, survey: &Survey<'_>) -> Newer {
        let page = self.files.iter().find_map(|file| page_of(file));
        let current = self.files.iter().find_map(|file| file.named_version());
        let (Some(page), Some(current)) = (page, current) else {
            self.answer.doubts.push(Doubt::lasting("its Python lock names no index for it"));
            return self.answer;
        };
        match read_page(survey, &page, &self.answer.upgradable.name).await {
            Ok(releases) => self.compare(&current, &releases, survey.limit),
            Err(error) => {
                self.answer.doubts.push(Doubt::failure(error.context("its versions cannot be listed")))
            }
        }
        self.answer
    }

    fn compare(&mut self, current: &Version, releases: &BTreeMap<Version, Vec<OfferedFile>>, limit: Step) {
        let newer =
            releases.iter().rev().filter(|(version, _)| *version > current && !version.any_prerelease());
        for (version, offered) in newer {
            let step = step(current, version);
            if step > limit || self.answer.complete.contains_key(&step) {
                continue;
            }
            let lacks = self.gaps(offered);
            if lacks.is_empty() {
                self.answer.complete.insert(step, version.to_string());
            } else {
                self.answer.passed_over.push(PassedOver { version: version.to_string(), step, lacks });
            }
        }
    }

    /// The targets that a release has no file for. An sdist will do only where one is built today.
    fn gaps(&self, offered: &[OfferedFile]) -> Vec<Gap> {
        let mut lacking: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
        for file in &self.files {
            for target in file.targets() {
                if !offered.iter().any(|other| other.suits(target, !file.is_wheel())) {
                    lacking.entry(format!("a wheel{}", target.on())).or_default().insert(target.arch);
                }
            }
        }
        lacking.into_iter().map(|(name, arches)| Gap { name, arches }).collect()
    }
}

impl OfferedFile {
    fn suits(&self, target: &PythonTarget, takes_sdist: bool) -> bool {
        let is_taken = if self.name.ends_with(".whl") { target.takes(&self.name) } else { takes_sdist };
        is_taken && self.requires_python.iter().all(|needed| target.meets(needed))
    }
}

fn step(from: &Version, to: &Version) -> Step {
    let differs = |at: usize| from.release().get(at).unwrap_or(&0) != to.release().get(at).unwrap_or(&0);
    if from.epoch() != to.epoch() || differs(0) {
        Step::Major
    } else if differs(1) {
        Step::Minor
    } else {
        Step::Patch
    }
}

/// The page of a file's project in the index that the file came from.
fn page_of(file: &File) -> Option<HttpUrl> {
    let is_from_pypi = matches!(&file.source, FileSource::Url(url) if url.authority() == PYPI_FILES);
    let index = file.index.as_deref().or(is_from_pypi.then_some(PYPI))?;
    format!("{}/{}/", index.trim_end_matches('/'), file.project).parse().ok()
}

/// Reads a project's page in the form that every index has (PEP 503), and groups its files by version.
async fn read_page(
    survey: &Survey<'_>,
    page: &HttpUrl,
    project: &str,
) -> Result<BTreeMap<Version, Vec<OfferedFile>>> {
    let read = async |url: &HttpUrl| {
        let request = Request::get(url.clone()).header(http::header::ACCEPT, "text/html");
        let (_, body) = survey.job.client.read(&request, MAX_PAGE).await?;
        let releases = releases_in(&String::from_utf8_lossy(&body), project);
        if releases.is_empty() {
            return Err(Fault::unusable(Error::failed("the page lists no file of this project")));
        }
        Ok(releases)
    };
    Ok(first_of(&survey.job.mirrors.for_url(page), read).await?.1)
}

fn releases_in(page: &str, project: &str) -> BTreeMap<Version, Vec<OfferedFile>> {
    let mut releases: BTreeMap<Version, Vec<OfferedFile>> = BTreeMap::new();
    for link in LINK.iter().flat_map(|link| link.captures_iter(page)) {
        let (_, [attributes, name]) = link.extract();
        let name = name.trim();
        let Some(version) = pylock::version_in(name, project) else { continue };
        if attributes.contains("data-yanked") {
            continue;
        }
        let needed = REQUIRES_PYTHON.as_ref().and_then(|pattern| pattern.captures(attributes));
        let requires_python = needed.map(|needed| needed[1].replace("&gt;", ">").replace("&lt;", "<"));
        releases.entry(version).or_default().push(OfferedFile { name: name.into(), requires_python });
    }
    releases
}
