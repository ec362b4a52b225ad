//! Unpacks an untrusted archive into a folder, within limits.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::members::Tar;
use super::wording::{excerpt, size};

const MAX_FILES: u64 = 500_000;

/// Counts the files and bytes that were unpacked so far, and fails past the limits.
#[derive(Default)]
pub struct Budget {
    files: u64,
    bytes: u64,
}

impl Budget {
    pub const MAX_SIZE: u64 = 2 << 30;

    /// Counts one file or folder.
    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.files > MAX_FILES || self.bytes > Self::MAX_SIZE {
            return Err(Error::failed(format!(
                "it unpacks to more than the limit of {} or {MAX_FILES} files",
                size(Self::MAX_SIZE)
            )));
        }
        Ok(())
    }
}

/// Writes the plain files of a tar, which may be compressed.
pub fn tar(archive: impl Read, folder: &Path) -> Result<()> {
    let unreadable = |cause: std::io::Error| {
        Error::failed(format!("it cannot be unpacked: {}", excerpt(&cause.to_string(), 200)))
    };
    let mut archive =
        Tar::new(super::compress::limited_reader(archive, Budget::MAX_SIZE).map_err(unreadable)?);
    let mut budget = Budget::default();
    std::fs::create_dir_all(folder).map_err(unreadable)?;
    for entry in archive.members().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        budget.spend(entry.size())?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(folder).map_err(unreadable)?;
        }
    }
    Ok(())
}

/// The single top-level folder in `folder`, if that is its only visible entry. Otherwise `folder` itself.
pub fn top(folder: &Path) -> Result<PathBuf> {
    Ok(match &super::fs::children(folder)?[..] {
        [only] if only.is_dir() => only.clone(),
        _ => folder.to_owned(),
    })
}
