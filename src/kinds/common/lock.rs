//! The lock: what each name was first found to be. It is sorted, so that it reads well in a review.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::plan;
use crate::kinds::image::pin::ImagePin;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::yaml::{self, Duplicates};

const FORMAT_VERSION: u32 = 1;
const FILE_NAME: &str = "stowage.lock";
const HEADER: &str = "# Written by stowage. Commit it; `stowage lock --update` moves its pins on.\n";
const MAX_SIZE: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// The tags that each `tags:` chose, by [`tags_key`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, Vec<String>>,
    /// By fully qualified name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImagePin>,
    /// By URL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, FilePin>,
    /// By name and version as listed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub charts: BTreeMap<String, ChartPin>,
    #[serde(skip_serializing_if = "crate::kinds::package::pin::Pins::is_empty")]
    pub packages: crate::kinds::package::pin::Pins,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilePin {
    pub digest: Checksum,
    /// Where the pin was taken from, if not from the list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Mismatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartPin {
    pub version: String,
    /// Of the chart's archive.
    pub digest: Digest,
    /// Of its manifest, if it came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// The archive that the list names, if it names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub source: String,
}

impl Default for Lock {
    fn default() -> Self {
        let (tags, images, files, charts, packages) = Default::default();
        Self { version: FORMAT_VERSION, tags, images, files, charts, packages }
    }
}

impl Lock {
    /// `stowage.lock` in the first of these lists that is a folder, else in `.`.
    pub fn default_path(lists: &[PathBuf]) -> PathBuf {
        lists
            .iter()
            .find(|path| path.is_dir())
            .map_or_else(|| FILE_NAME.into(), |folder| folder.join(FILE_NAME))
    }

    /// A file that does not exist is an empty lock.
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::parse(&crate::util::text::read(path, MAX_SIZE)?, &path.display().to_string())
    }

    pub fn parse(text: &str, file: &str) -> Result<Self> {
        if let Some(before) = text.find("\n<<<<<<< ").map(|at| &text[..=at]) {
            return Err(Origin::new(file, before.lines().count() as u32 + 1)
                .invalid("the lock has a merge conflict")
                .hint("keep either side, then run `stowage lock`"));
        }
        let Some(document) = yaml::documents(text, file, Duplicates::Refuse).next().transpose()? else {
            return Ok(Self::default());
        };
        match document.text_at("version").map(|version| version.trim().parse::<u32>()) {
            Some(Ok(FORMAT_VERSION)) => {
                let mut lock: Self = yaml::from_node(&document, file)?;
                lock.packages.mark_incomplete();
                Ok(lock)
            }
            Some(Ok(version)) if version > FORMAT_VERSION => Err(Origin::new(file, 0)
                .invalid(format!(
                    "the lock has format {version}, and this stowage reads up to {FORMAT_VERSION}"
                ))
                .hint("use a newer stowage")),
            _ => Err(Origin::new(file, 0)
                .invalid("this is not a lock: it has no `version: 1`")
                .hint("check --lock")),
        }
    }

    /// Changes the file in one step, on top of whatever another run has written meanwhile.
    /// Returns whether it changed.
    pub fn edit(path: &Path, change: impl FnOnce(&mut Self)) -> Result<bool> {
        let folder = crate::util::fs::parent(path);
        std::fs::create_dir_all(folder).doing("create", folder)?;
        let alone = std::fs::File::open(folder).doing("read", folder)?;
        // NFS cannot lock a folder; there, two runs at once may cost one of them its new pins.
        let _ = alone.lock();
        let before = Self::load(path)?;
        let mut lock = before.clone();
        change(&mut lock);
        if lock == before && path.exists() {
            return Ok(false);
        }
        crate::util::fs::replace(path, format!("{HEADER}{}", yaml::to_string(&lock)?).as_bytes())
            .map_err(|error: Error| error.hint("name a writable place with --lock, or pass --locked"))?;
        Ok(true)
    }

    /// The pin that holds for a file: what `allow_mismatch` accepted, else the list's, else the lock's.
    pub fn file_pin(&self, file: &plan::File) -> Option<FilePin> {
        let locked = self.files.get(&file.url.name());
        let Some(listed) = file.checksum else { return locked.cloned() };
        let stands = |pin: &&FilePin| match &pin.accepted {
            Some(accepted) => file.allow_mismatch && accepted.pinned == listed.to_string(),
            None => pin.digest == listed,
        };
        Some(locked.filter(stands).cloned().unwrap_or(FilePin {
            digest: listed,
            source: None,
            accepted: None,
        }))
    }

    /// The lock's pin for a chart, unless the list has since named other content.
    pub fn chart_pin(&self, chart: &plan::Chart) -> Option<&ChartPin> {
        let manifest = match chart.sources.first() {
            Some(plan::ChartSource::Registry(reference)) => reference.digest,
            _ => None,
        };
        self.charts.get(&chart.label()).filter(|pin| {
            chart.sha256.is_none_or(|listed| listed == pin.digest)
                && manifest.is_none_or(|listed| Some(listed) == pin.manifest)
                && pin.url == chart.archive()
        })
    }
}
