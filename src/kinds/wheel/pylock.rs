//! Reads `pylock.toml` (PEP 751).

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Origin, Result};

const MAX_SIZE: u64 = 16 << 20;
const EXPORT: &str = "write it with `uv export -o pylock.toml` or `pip lock`";

/// The parts of a `pylock.toml` that say which files to fetch.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pylock {
    lock_version: String,
    pub requires_python: Option<String>,
    /// Markers for the platforms that the lock was made for. One of them must hold on the target.
    #[serde(default)]
    pub environments: Vec<String>,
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
    pub requires_python: Option<String>,
    #[serde(default)]
    pub wheels: Vec<LockedFile>,
    pub sdist: Option<LockedFile>,
    /// Set if the package is a local folder, such as the project's own source. There is nothing to fetch
    /// then.
    pub directory: Option<IgnoredAny>,
}

/// A wheel or an sdist, as the lock lists it.
#[derive(Deserialize)]
pub struct LockedFile {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
    pub size: Option<u64>,
    #[serde(default)]
    hashes: HashMap<String, String>,
}

impl Pylock {
    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::util::text::read(path, MAX_SIZE)?;
        let file = path.display().to_string();
        let lock: Self = toml_edit::de::from_str(&text).map_err(|cause| {
            let line = cause.span().map_or(0, |span| crate::util::text::line_at(&text, span.start));
            Origin::new(&*file, line).invalid(cause.message()).hint(EXPORT)
        })?;
        if lock.lock_version.split('.').next() != Some("1") {
            return Err(Origin::new(file, 0)
                .invalid("its `lock-version` is not 1.x")
                .hint("use a newer stowage"));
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

    pub fn url(&self) -> Result<HttpUrl> {
        let lacking = || Error::invalid("it has no `url`").hint("lock it against a package index");
        self.url.as_ref().ok_or_else(lacking)?.parse()
    }

    pub fn sha256(&self) -> Result<Digest> {
        let stated = self.hashes.iter().find(|(name, _)| name.eq_ignore_ascii_case("sha256"));
        Digest::from_hex(stated.ok_or_else(|| Error::invalid("it has no `sha256`").hint(EXPORT))?.1)
    }
}

/// A project's name as an index has it (PEP 503).
pub fn normalize(name: &str) -> String {
    Vec::from_iter(name.split(['-', '_', '.']).filter(|part| !part.is_empty())).join("-").to_ascii_lowercase()
}
