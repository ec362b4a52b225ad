//! A file as a list writes it.

use crate::plan::forms::{Entry, HasPaths, PathChange, PerArch, Short, keys};
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// A file, served under its URL. One that has a `path` in place of a URL is served below `local/`.
    File {
        url: String,
        /// A file on disk, from the list's folder.
        path: Option<String>,
        /// With `path`: its path below `/files/local/`. The default is the file's name.
        #[serde(rename = "as")]
        served_as: Option<String>,
        /// Other URLs to try in order.
        alternates: Vec<Entry<Alternate>>,
        sha256: PerArch,
        sha512: PerArch,
        /// A file that has the checksum, alone or as `sha256sum` prints it.
        checksum_url: Option<String>,
        /// The checksum is of this member of the archive, and not of the archive.
        checksum_of: Option<String>,
        /// When no source has the pinned bytes, take what the URL gives now, with a warning.
        allow_mismatch: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Its path under `/epirepo/`, if that is not `files/<basename>`.
        epirepo: Option<String>,
    }
}

keys! {
    /// Another place to get a file.
    Alternate {
        url: String,
        /// For a copy whose bytes differ from the original's.
        sha256: PerArch,
    }
}

impl Short for File {
    fn from_short(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.url
    }
}

impl Short for Alternate {
    fn from_short(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.url
    }
}

impl HasPaths for File {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        self.path.as_mut().map_or(Ok(()), |path| change(path, line))
    }
}
