//! Notices when the htpasswd file or the access file has changed, and has been written to its end.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::util::error::Result;
use crate::util::sync::Shared;

const MAX_FILE: u64 = 16 << 20;

/// A file that is read again and again.
pub struct Watched {
    path: PathBuf,
    /// How long a new version must stay the same before it counts. Programs empty a file before they write
    /// it, and the first half of a file may say something else than the whole.
    settling: Duration,
    versions: Shared<Versions>,
}

/// What was read of a file. A text is `None` if the file could not be read.
struct Versions {
    in_use: Option<String>,
    /// The file's [`fingerprint`] when it could last be read.
    fingerprint: Option<Fingerprint>,
    /// A text that differs from the one in use, and when it was first seen.
    new: Option<(Option<String>, Instant)>,
}

/// A file's inode, and the seconds and nanoseconds of its last change.
type Fingerprint = (u64, i64, i64);

fn fingerprint(path: &Path) -> Option<Fingerprint> {
    std::fs::metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

impl Watched {
    /// Starts to watch a file, and returns its text too.
    pub fn open(path: &Path, settling: Duration) -> Result<(Self, String)> {
        let fingerprint = fingerprint(path);
        let text = crate::util::text::read(path, MAX_FILE)?;
        let versions = Shared::new(Versions { in_use: Some(text.clone()), fingerprint, new: None });
        Ok((Self { path: path.into(), settling, versions }, text))
    }

    /// The file's name, for messages.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// The file's new text, or why it can no longer be read. Each change is returned once, when it has
    /// settled.
    pub fn change(&self) -> Option<Result<String>> {
        let mut versions = self.versions.get();
        let fingerprint = fingerprint(&self.path);
        let read = crate::util::text::read(&self.path, MAX_FILE);
        if read.is_ok() {
            versions.fingerprint = fingerprint;
        } else if fingerprint.is_some() && fingerprint == versions.fingerprint {
            // The file is as it was, so the trouble is the server's, such as too many open files.
            return None;
        }
        let text = read.as_ref().ok().cloned();
        let earlier = versions.new.take();
        if text == versions.in_use {
            return None;
        }
        let since = earlier.filter(|(seen, _)| *seen == text).map_or_else(Instant::now, |(_, since)| since);
        if since.elapsed() < self.settling {
            versions.new = Some((text, since));
            return None;
        }
        versions.in_use = text;
        Some(read)
    }
}
