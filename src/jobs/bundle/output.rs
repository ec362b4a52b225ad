//! Writes an exported bundle's bytes to a stream, a file, or numbered parts.
//!
//! Files are written under temporary names, and renamed only when the whole bundle is written.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::parts::part_path;
use super::spool::Spool;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;
use crate::util::wording::size;

/// The destination of one export. Dropping it before [`Output::finish`] deletes its temporary files.
pub struct Output {
    path: PathBuf,
    part_size: Option<u64>,
    total: u64,
    /// Whether the destination is a pipe, a device or standard output.
    stream: bool,
    /// The file or part that is being written.
    open: Option<Spool>,
    /// Each file's name while it is written, and its final one.
    files: Vec<(PathBuf, PathBuf)>,
    /// A handle that holds the lock on the first file until the end, which keeps other exports away from all
    /// parts.
    lock: Option<File>,
}

impl Output {
    /// Opens the destination `path`, where `-` is standard output. `total` is the size of the bundle.
    pub fn new(path: &Path, part_size: Option<u64>, total: u64) -> Result<Self> {
        let stream = match std::fs::metadata(path) {
            _ if path == Path::new("-") => Some(io::stdout().as_fd().try_clone_to_owned().map(File::from)),
            Ok(meta) if meta.is_dir() => {
                return Err(Error::invalid(format!("{} is a folder", path.display()))
                    .hint(format!("name a file, such as {}", path.join("bundle.tar").display())));
            }
            Ok(meta) if !meta.is_file() => Some(File::options().write(true).open(path)),
            _ => None,
        };
        let stream = stream.transpose().doing("write", path)?;
        match &stream {
            Some(_) if part_size.is_some() => return Err(Error::invalid("--split needs a file name for -o")),
            Some(file) if file.is_terminal() => {
                return Err(
                    Error::invalid("a bundle is not for a terminal").hint("pipe it on, or use -o FILE")
                );
            }
            Some(_) => {}
            None => fs::need_space(fs::parent(path), total)?,
        }
        // Write to a symlink's target, so that the final rename does not replace the link.
        let linked = std::fs::canonicalize(path).ok().filter(|_| part_size.is_none() && path.is_symlink());
        let path = linked.unwrap_or_else(|| path.into());
        Ok(Self {
            path,
            part_size,
            total,
            stream: stream.is_some(),
            open: stream.map(Spool::new),
            files: Vec::new(),
            lock: None,
        })
    }

    /// Appends bytes, starting a new part whenever the current one is full.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let limit = self.part_size.unwrap_or(u64::MAX);
        while !bytes.is_empty() {
            if self.open.as_ref().is_none_or(|spool| spool.length == limit) {
                self.close()?;
                self.open = Some(self.start()?);
            }
            let Some(spool) = &mut self.open else { break };
            let (now, later) = bytes.split_at((limit - spool.length).min(bytes.len() as u64) as usize);
            spool.append(now).map_err(|cause| self.unwritable(&cause))?;
            bytes = later;
        }
        Ok(())
    }

    /// Opens the next file. Its temporary name is fixed, so that a new run reuses what a killed run left.
    fn start(&mut self) -> Result<Spool> {
        let number = self.files.len() as u64;
        let path = if self.part_size.is_some() { part_path(&self.path, number) } else { self.path.clone() };
        let working =
            path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()));
        let file =
            File::options().write(true).create(true).truncate(false).open(&working).doing("write", &path)?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(Error::failed(format!("another export is writing {}", path.display())));
        }
        file.set_len(0).doing("write", &path)?;
        if self.lock.is_none() {
            self.lock = Some(file.try_clone().doing("write", &path)?);
        }
        self.files.push((working, path));
        Ok(Spool::new(file))
    }

    fn close(&mut self) -> Result<()> {
        match self.open.take().map(|spool| spool.file.sync_data()) {
            // A pipe cannot be synced.
            Some(Err(cause)) if !self.stream || cause.kind() != io::ErrorKind::InvalidInput => {
                Err(self.unwritable(&cause))
            }
            _ => Ok(()),
        }
    }

    fn unwritable(&self, cause: &io::Error) -> Error {
        let error = Error::io("write", self.files.last().map_or(&self.path, |(_, path)| path), cause);
        match cause.kind() {
            io::ErrorKind::FileTooLarge => error.hint("FAT32 takes files below 4 GiB: add --split 4095MiB"),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.hint(format!("the bundle needs {}; free some space and run again", size(self.total)))
            }
            _ => error,
        }
    }

    /// Gives the files their final names, and returns those.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.close()?;
        // The first part goes last, so that whoever watches for it finds the rest.
        for (working, path) in self.files.iter().rev() {
            std::fs::rename(working, path).doing("write", path)?;
        }
        if !self.stream {
            fs::sync_dir(fs::parent(&self.path))?;
        }
        Ok(self.files.drain(..).map(|(_, path)| path).collect())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        for (working, _) in &self.files {
            let _ = std::fs::remove_file(working);
        }
    }
}
