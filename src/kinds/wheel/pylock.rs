//! Reads `pylock.toml` (PEP 751).

use std::path::{Path, PathBuf};

use pep440_rs::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;
use time::format_description::well_known::Rfc3339;
use time::{OffsetDateTime, UtcOffset};

use super::toml;
use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Origin, Result};

const MAX_SIZE: u64 = 16 << 20;
/// The limit on the packages and files of one lock, together.
const MAX_ENTRIES: usize = 200_000;
const SDIST_ENDINGS: [&str; 6] = [".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar.xz", ".tar"];
const EXPORT: &str = "write it with `uv export -o pylock.toml` or `pip lock`";

/// The parts of a `pylock.toml` that say which files to fetch.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pylock {
    lock_version: Option<String>,
    pub requires_python: Option<String>,
    /// Markers for the platforms that the lock was made for. One of them must hold on the target.
    #[serde(default)]
    pub environments: Vec<String>,
    #[serde(default)]
    pub packages: Vec<LockedPackage>,
}

/// One entry of `[[packages]]`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LockedPackage {
    pub name: String,
    #[serde(default)]
    pub version: String,
    pub marker: Option<String>,
    /// The URL of the index that it was found in.
    pub index: Option<String>,
    pub requires_python: Option<String>,
    #[serde(default)]
    pub wheels: Vec<LockedFile>,
    pub sdist: Option<Box<LockedFile>>,
    /// A wheel or source code that was asked for by its URL or path, and not from an index.
    pub archive: Option<Box<LockedFile>>,
    /// Set if the package is a commit of a repository.
    pub vcs: Option<IgnoredAny>,
    /// Set if the package is a local folder, such as the project's own source.
    pub directory: Option<IgnoredAny>,
}

/// A wheel, an sdist or an archive, as the lock lists it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LockedFile {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
    pub size: Option<u64>,
    upload_time: Option<Time>,
    /// The folder of an archive that has the package, if that is not its top.
    pub subdirectory: Option<String>,
    #[serde(default)]
    hashes: Hashes,
}

/// The standard asks for TOML's own type of time. Text is read too.
#[derive(Deserialize)]
#[serde(untagged)]
enum Time {
    Text(String),
    Typed(toml_edit::Datetime),
}

#[derive(Default, Deserialize)]
struct Hashes {
    #[serde(alias = "SHA256", alias = "Sha256")]
    sha256: Option<String>,
}

/// Where a file's bytes are.
#[derive(Clone, Debug, PartialEq)]
pub enum FileSource {
    Url(HttpUrl),
    Disk(PathBuf),
}

impl Pylock {
    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::util::text::read(path, MAX_SIZE)?;
        let origin = Origin::new(path.display().to_string(), 0);
        let mut whole: Option<Self> = None;
        let mut entries = 0;
        let read = toml::each_piece(&text, &origin.file, |mut piece: Self| {
            entries += piece.packages.iter().map(|package| 1 + package.wheels.len()).sum::<usize>();
            if entries > MAX_ENTRIES {
                return Err(origin
                    .invalid("it is past the limit of 200,000 packages and wheels")
                    .hint("split it"));
            }
            // The keys of the lock itself stand before any table, and so in the first piece.
            match &mut whole {
                Some(whole) => whole.packages.append(&mut piece.packages),
                None => whole = Some(piece),
            }
            Ok(())
        });
        read.map_err(|error| if error.hint.is_some() { error } else { error.hint(EXPORT) })?;
        let lock = whole.filter(|lock| lock.lock_version.is_some());
        let lock = lock.ok_or_else(|| origin.invalid("it has no `lock-version`").hint(EXPORT))?;
        if lock.lock_version.as_deref().and_then(|version| version.split('.').next()) != Some("1") {
            return Err(origin.invalid("its `lock-version` is not 1.x").hint("use a newer stowage"));
        }
        Ok(lock)
    }
}

impl LockedFile {
    pub fn name(&self) -> String {
        let place = self
            .url
            .as_ref()
            .or(self.path.as_ref())
            .and_then(|place| place.split(['?', '#']).next()?.rsplit('/').next());
        let last =
            || percent_encoding::percent_decode_str(place.unwrap_or_default()).decode_utf8_lossy().into();
        self.name.clone().unwrap_or_else(last)
    }

    /// `folder` has the lock, and is where a relative path starts. The URL is preferred, since mirrors apply to it.
    pub fn source(&self, folder: &Path) -> Result<FileSource> {
        match (&self.url, &self.path) {
            (Some(url), _) if !url.starts_with("file:") => url.parse().map(FileSource::Url),
            (_, Some(path)) => Ok(FileSource::Disk(folder.join(path))),
            (Some(url), None) => {
                let path = url::Url::parse(url).ok().and_then(|url| url.to_file_path().ok());
                path.map(FileSource::Disk)
                    .ok_or_else(|| Error::invalid("its `url` is no path on this machine"))
            }
            (None, None) => Err(Error::invalid("it has no `url` and no `path`").hint(EXPORT)),
        }
    }

    pub fn sha256(&self) -> Result<Digest> {
        let stated = self.hashes.sha256.as_ref();
        Digest::from_hex(stated.ok_or_else(|| Error::invalid("it has no `sha256`").hint(EXPORT))?)
    }

    /// When the file was published, as an index states it (PEP 700): in UTC, and no finer than microseconds.
    pub fn upload_time(&self) -> Option<String> {
        let text = match self.upload_time.as_ref()? {
            Time::Text(text) => text.clone(),
            Time::Typed(time) => time.to_string(),
        };
        let parse = |text: &str| OffsetDateTime::parse(text, &Rfc3339).ok();
        let time = parse(&text).or_else(|| parse(&format!("{text}Z")))?.checked_to_offset(UtcOffset::UTC)?;
        time.replace_microsecond(time.microsecond()).ok()?.format(&Rfc3339).ok()
    }
}

/// The version in the name of a project's wheel or sdist. `None` if a client would not take the file for one
/// of that project.
pub fn version_in(file: &str, project: &str) -> Option<Version> {
    let sdist = || SDIST_ENDINGS.iter().find_map(|ending| file.strip_suffix(ending));
    let wheel = file.strip_suffix(".whl");
    let stem = wheel.or_else(sdist)?;
    let (dash, _) = stem.match_indices('-').find(|(dash, _)| normalize(&stem[..*dash]) == project)?;
    let rest = &stem[dash + 1..];
    let version = if wheel.is_some() { rest.split('-').next()? } else { rest };
    version.parse().ok()
}

/// A project's name as an index has it (PEP 503).
pub fn normalize(name: &str) -> String {
    Vec::from_iter(name.split(['-', '_', '.']).filter(|part| !part.is_empty())).join("-").to_ascii_lowercase()
}
