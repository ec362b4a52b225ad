//! Reads what a wheel or an sdist says that it needs.
//!
//! A wheel has that in its `METADATA`. An sdist has it spread over several files, as far as it can be known
//! without running its code.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Seek};
use std::sync::LazyLock;

use pep440_rs::Version;
use regex::Regex;
use serde::Deserialize;

use super::entry::File;
use super::pylock::normalize;
use super::requirement::Requirement;
use super::toml;
use crate::util::compress;
use crate::util::error::{Error, Result};
use crate::util::members::Tar;
use crate::util::wording::excerpt;

const MAX_MEMBER: u64 = 16 << 20;
const MAX_UNPACKED: u64 = 8 << 30;
/// How much of an sdist is unpacked to find its `PKG-INFO` alone.
const MAX_SEARCHED: u64 = 8 << 20;
const MAX_REQUIREMENTS: usize = 10_000;

/// What builds an sdist that names nothing. Before version 24, pip asks for `wheel` too.
const DEFAULT_BUILD: [&str; 2] = ["setuptools>=40.8.0", "wheel"];

/// What one file needs.
#[derive(Debug)]
pub struct Metadata {
    pub requires_python: Option<String>,
    pub requirements: Vec<Requirement>,
    /// Set for an sdist.
    pub build: Option<Build>,
}

/// What a client installs apart from all else, to make a wheel of an sdist.
#[derive(Debug)]
pub struct Build {
    pub requirements: Vec<Requirement>,
    pub uses_setuptools: bool,
    /// Only running its `setup.py` would tell what the package depends on.
    pub hides_dependencies: bool,
}

/// The members of an archive that say what it needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member {
    /// A wheel's `METADATA`, or an sdist's `PKG-INFO`.
    Fields,
    /// A wheel's `WHEEL`, which has the version of its format.
    Format,
    Pyproject,
    SetupPy,
    SetupCfg,
    /// The `PKG-INFO` in the `.egg-info` folder. It shows that setuptools has written that folder.
    EggInfo,
    /// The `requires.txt` there, which setuptools leaves out if there are no dependencies.
    EggRequires,
}

type Members = HashMap<Member, String>;

/// The parts of a `pyproject.toml` that name requirements.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Pyproject {
    build_system: Option<BuildSystem>,
    project: Option<Project>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    requires_python: Option<String>,
    dependencies: Vec<String>,
    optional_dependencies: HashMap<String, Vec<String>>,
    dynamic: Vec<String>,
}

impl Metadata {
    /// Reads the bytes of `file`. Fails where a client would refuse them.
    pub fn read(file: &File, content: impl Read + Seek) -> Result<Self> {
        let is_zip = file.is_wheel() || file.name.ends_with(".zip");
        let members = if is_zip { zip_members(file, content) } else { tar_members(file, content) }?;
        if file.is_wheel() { of_wheel(file, &members) } else { of_sdist(&members) }
    }
}

/// The `METADATA` of the wheel with this file name, or the `PKG-INFO` of such an sdist, if that can be read.
pub fn fields_text(file_name: &str, content: impl Read + Seek) -> Option<String> {
    let is_wheel = file_name.ends_with(".whl");
    let is_wanted = |path: &str| match path.trim_start_matches("./").split_once('/') {
        Some((folder, name)) if is_wheel => folder.ends_with(".dist-info") && name == "METADATA",
        Some((_, name)) => name == "PKG-INFO",
        None => false,
    };
    if is_wheel || file_name.ends_with(".zip") {
        let mut zip = zip::ZipArchive::new(content).ok()?;
        let position = zip.file_names().position(|name| name.is_ok_and(|name| is_wanted(&name)))?;
        return read_member(zip.by_index(position).ok()?).ok();
    }
    let mut tar = Tar::new(compress::limited_reader(content, MAX_SEARCHED).ok()?);
    let mut entries = tar.members().ok()?.map_while(|entry| entry.ok());
    let entry = entries.find(|entry| is_wanted(&String::from_utf8_lossy(&entry.path_bytes())))?;
    read_member(entry).ok()
}

fn of_wheel(file: &File, members: &Members) -> Result<Metadata> {
    let text = members.get(&Member::Fields).ok_or_else(|| Error::failed("it has no METADATA"))?;
    let format = members.get(&Member::Format).and_then(|text| fields(text, "wheel-version").pop());
    if format.as_deref().and_then(|version| version.split('.').next()) != Some("1") {
        return Err(Error::failed("it has no WHEEL with a Wheel-Version of 1.x"));
    }
    let name = fields(text, "name").pop().unwrap_or_default();
    let version = fields(text, "version").pop().unwrap_or_default();
    if normalize(&name) != file.project || version.parse::<Version>().ok() != file.named_version() {
        let stated = excerpt(&format!("{name} {version}"), 200);
        return Err(Error::failed(format!("its METADATA has the name and version `{}`", stated.trim())));
    }
    Ok(Metadata {
        requires_python: fields(text, "requires-python").pop(),
        requirements: parse_all(&fields(text, "requires-dist"))?,
        build: None,
    })
}

fn of_sdist(members: &Members) -> Result<Metadata> {
    let text = |member| members.get(&member).map_or("", String::as_str);
    if !members.contains_key(&Member::Pyproject) && !members.contains_key(&Member::SetupPy) {
        return Err(Error::failed("it has neither a pyproject.toml nor a setup.py"));
    }
    let mut pyproject = None;
    toml::each_piece(text(Member::Pyproject), "its pyproject.toml", |piece: Pyproject| {
        pyproject.get_or_insert(piece);
        Ok(())
    })?;
    let Pyproject { build_system, project } = pyproject.unwrap_or_default();

    let backend = build_system.as_ref().and_then(|system| system.build_backend.as_deref());
    let uses_setuptools = backend.is_none_or(|backend| backend.starts_with("setuptools"));
    let mut for_build =
        build_system.map_or_else(|| Vec::from(DEFAULT_BUILD.map(String::from)), |system| system.requires);
    if uses_setuptools {
        for_build.extend(setup_requires(text(Member::SetupPy), text(Member::SetupCfg)));
    }

    // Since version 2.2, `PKG-INFO` is binding for each field that it does not call dynamic.
    let info = text(Member::Fields);
    let format = fields(info, "metadata-version").pop().and_then(|version| version.parse::<Version>().ok());
    let is_binding = format.is_some_and(|format| format >= Version::new([2_u64, 2]));
    let is_in_project =
        project.as_ref().is_some_and(|project| !project.dynamic.iter().any(|key| key == "dependencies"));
    let project = project.unwrap_or_default();
    let mut dependencies = fields(info, "requires-dist");
    if dependencies.is_empty() {
        dependencies = project_dependencies(&project);
        dependencies.extend(egg_dependencies(text(Member::EggRequires)));
    }
    let is_stated = is_binding || is_in_project || members.contains_key(&Member::EggInfo);
    let hides_dependencies = uses_setuptools && !is_stated && dependencies.is_empty();
    Ok(Metadata {
        requires_python: fields(info, "requires-python").pop().or(project.requires_python),
        requirements: parse_all(&dependencies)?,
        build: Some(Build { requirements: parse_all(&for_build)?, uses_setuptools, hides_dependencies }),
    })
}

fn parse_all(lines: &[String]) -> Result<Vec<Requirement>> {
    if lines.len() > MAX_REQUIREMENTS {
        return Err(Error::failed("it is past the limit of 10,000 requirements"));
    }
    lines.iter().map(|line| line.parse()).collect()
}

/// The values of one field in a text with the form of a mail, where an indented line continues the one before.
pub fn fields(text: &str, name: &str) -> Vec<String> {
    let mut values: Vec<String> = Vec::new();
    let mut is_in_field = false;
    // The fields end at the first empty line, which the package's description follows.
    for line in text.lines().take_while(|line| !line.is_empty()) {
        if !line.starts_with([' ', '\t']) {
            let field = line.split_once(':').filter(|(key, _)| key.eq_ignore_ascii_case(name));
            is_in_field = field.is_some();
            values.extend(field.map(|(_, value)| value.trim().to_owned()));
        } else if is_in_field && let Some(value) = values.last_mut() {
            value.push_str(line);
        }
    }
    values
}

/// A requirement that applies only if all of `conditions` hold too.
fn conditional(requirement: &str, conditions: &[String]) -> String {
    let (wanted, own) = requirement.split_once(';').unwrap_or((requirement, ""));
    let all = conditions.iter().map(String::as_str).chain([own]).filter(|marker| !marker.trim().is_empty());
    let marker = Vec::from_iter(all.map(|marker| format!("({marker})"))).join(" and ");
    if marker.is_empty() { wanted.to_owned() } else { format!("{wanted} ; {marker}") }
}

fn for_extra(extra: &str) -> String {
    if extra.is_empty() { String::new() } else { format!("extra == '{}'", excerpt(extra, 200)) }
}

fn project_dependencies(project: &Project) -> Vec<String> {
    let mut all = project.dependencies.clone();
    for (extra, lines) in &project.optional_dependencies {
        all.extend(lines.iter().map(|line| conditional(line, &[for_extra(extra)])));
    }
    all
}

/// Reads a `requires.txt`, in which a line `[extra:marker]` holds for the lines below it.
fn egg_dependencies(text: &str) -> Vec<String> {
    let mut conditions = Vec::new();
    let mut all = Vec::new();
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    for line in lines.take(2 * MAX_REQUIREMENTS) {
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let (extra, marker) = section.split_once(':').unwrap_or((section, ""));
            conditions = vec![for_extra(extra), excerpt(marker, 2000)];
        } else {
            all.push(conditional(line, &conditions));
        }
    }
    all
}

/// What setuptools asks for once it runs, as far as `setup_requires` is written out in plain text.
fn setup_requires(setup_py: &str, setup_cfg: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Option<Regex>; 3]> = LazyLock::new(|| {
        [
            r#"(?m)^[^#\n]*\bsetup_requires\s*=\s*\[((?:\s|,|"[^"]*"|'[^']*')*)\]\s*[,)]"#,
            r#""[^"]*"|'[^']*'"#,
            r"(?m)^setup_requires[ \t]*[=:](.*(?:\n[ \t]+.*)*)",
        ]
        .map(|pattern| Regex::new(pattern).ok())
    });
    let [Some(in_code), Some(quoted), Some(in_settings)] = &*PATTERNS else { return Vec::new() };
    let mut all = Vec::new();
    if let Some(list) = in_code.captures(setup_py) {
        all.extend(quoted.find_iter(&list[1]).map(|item| item.as_str()[1..item.len() - 1].to_owned()));
    }
    if let Some(list) = in_settings.captures(setup_cfg) {
        // A list on one line has `;` between its items.
        let separator = if list[1].contains('\n') { '\n' } else { ';' };
        let items = list[1].split(separator).filter_map(|item| item.split('#').next()).map(str::trim);
        all.extend(items.filter(|item| !item.is_empty()).map(str::to_owned));
    }
    all
}

/// Which member of `file` has this path, if it is one that matters.
fn member_at(file: &File, path: &str) -> Option<Member> {
    let steps = Vec::from_iter(path.trim_start_matches("./").split('/'));
    if file.is_wheel() {
        return match steps[..] {
            [folder, "METADATA"] if folder.ends_with(".dist-info") => Some(Member::Fields),
            [folder, "WHEEL"] if folder.ends_with(".dist-info") => Some(Member::Format),
            _ => None,
        };
    }
    let is_its_egg = |folder: &str| {
        steps.len() <= 4
            && folder.strip_suffix(".egg-info").is_some_and(|name| normalize(name) == file.project)
    };
    match steps[..] {
        [_, "PKG-INFO"] => Some(Member::Fields),
        [_, "pyproject.toml"] => Some(Member::Pyproject),
        [_, "setup.py"] => Some(Member::SetupPy),
        [_, "setup.cfg"] => Some(Member::SetupCfg),
        [.., folder, "PKG-INFO"] if is_its_egg(folder) => Some(Member::EggInfo),
        [.., folder, "requires.txt"] if is_its_egg(folder) => Some(Member::EggRequires),
        _ => None,
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("it cannot be unpacked: {cause}"))
}

/// Fails unless a wheel with these paths has one `.dist-info` folder, which is its own and has a `RECORD`.
fn check_dist_info(file: &File, paths: impl Iterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut folders = BTreeSet::new();
    let mut has_record = false;
    for path in paths {
        if let Some((folder, inner)) = path.as_ref().split_once('/')
            && folder.ends_with(".dist-info")
        {
            folders.insert(normalize(folder));
            has_record |= inner == "RECORD";
        }
    }
    if folders.len() != 1 || !folders.iter().all(|folder| folder.starts_with(file.project.as_str())) {
        return Err(Error::failed("it does not have exactly one .dist-info folder, with its own name"));
    }
    if has_record { Ok(()) } else { Err(Error::failed("it has no RECORD")) }
}

fn zip_members(file: &File, content: impl Read + Seek) -> Result<Members> {
    let mut zip = zip::ZipArchive::new(content).map_err(unreadable)?;
    if file.is_wheel() {
        check_dist_info(file, zip.file_names().filter_map(|name| name.ok()))?;
    }
    let mut positions = HashMap::new();
    for (position, name) in zip.file_names().enumerate() {
        if let Some(member) = name.ok().and_then(|name| member_at(file, &name)) {
            positions.entry(member).or_insert(position);
        }
    }
    let mut members = Members::new();
    for (member, position) in positions {
        members.insert(member, read_member(zip.by_index(position).map_err(unreadable)?)?);
    }
    Ok(members)
}

fn tar_members(file: &File, content: impl Read) -> Result<Members> {
    let mut tar = Tar::new(compress::limited_reader(content, MAX_UNPACKED).map_err(unreadable)?);
    let mut members = Members::new();
    for entry in tar.members().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let member = member_at(file, &String::from_utf8_lossy(&entry.path_bytes()));
        if let Some(member) = member {
            members.insert(member, read_member(entry)?);
        }
    }
    Ok(members)
}

/// Old packages have authors' names in any encoding, so bytes that are not UTF-8 are replaced.
fn read_member(member: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    member.take(MAX_MEMBER + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_MEMBER {
        return Err(Error::failed("its metadata is past the limit of 16 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
