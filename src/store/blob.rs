//! An open blob: read by range without blocking, or as a stream on a thread that may block.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::model::digest::{Digest, Hasher};
use crate::util::error::Result;

/// Identifies one state of a file. It changes whenever the file is replaced or written to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    File([i64; 4]),
    ETag(Arc<str>),
}

/// An open blob. Each clone has a position of its own. Reading does not check the digest again.
#[derive(Clone)]
pub struct BlobReader {
    content: Content,
    size: u64,
    version: Version,
    position: u64,
}

/// Where an open blob's bytes come from.
#[derive(Clone)]
enum Content {
    File(Arc<File>),
    /// A small blob that is still in memory, and has not been written yet.
    Staged(Bytes),
    Remote(Box<dyn Remote>),
}

/// A file that comes over a network. Each read gives at least one byte, and may give more than was asked for.
pub(super) trait Remote: Send + Sync {
    /// The same file, over a request of its own.
    fn another(&self) -> Box<dyn Remote>;

    /// Reads some bytes from `start` on. It blocks.
    fn read_from(&self, start: u64) -> Result<Bytes>;

    fn read_range(&self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>>;
}

impl Clone for Box<dyn Remote> {
    fn clone(&self) -> Self {
        self.another()
    }
}

impl BlobReader {
    /// Opens a file on this machine.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for its writer.
        let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?);
        let meta = file.metadata()?;
        if !meta.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let version = Version::File(crate::util::fs::stamp(&meta));
        Ok(Self { content: Content::File(Arc::new(file)), size: meta.len(), version, position: 0 })
    }

    pub(super) fn of_bytes(bytes: Bytes) -> Self {
        let size = bytes.len() as u64;
        Self { content: Content::Staged(bytes), size, version: Version::File([0; 4]), position: 0 }
    }

    pub(super) fn of_remote(file: Box<dyn Remote>, size: u64, version: Version) -> Self {
        Self { content: Content::Remote(file), size, version, position: 0 }
    }

    /// Sets the size that a file will have, while it is still being written.
    pub(super) fn growing_to(self, size: u64) -> Self {
        Self { size, ..self }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn version(&self) -> &Version {
        &self.version
    }

    /// Reads the first bytes of `range`. A file is read into `buffer`, on this thread if the page cache has
    /// the bytes.
    pub async fn read_range<B>(&self, range: Range<u64>, buffer: impl FnOnce() -> B) -> io::Result<Bytes>
    where
        B: AsMut<[u8]> + AsRef<[u8]> + Send + 'static,
    {
        if let Content::Remote(file) = &self.content {
            let chunk = file.read_range(range.clone()).await.map_err(io::Error::other)?;
            return Ok(chunk.slice(..(range.end - range.start).min(chunk.len() as u64) as usize));
        }
        let mut buffer = buffer();
        let wanted = (range.end - range.start).min(buffer.as_ref().len() as u64) as usize;
        if let Some(read) = self.read_cached(&mut buffer.as_mut()[..wanted], range.start) {
            return Ok(Bytes::from_owner(buffer).slice(..read));
        }
        let mut reader = Self { position: range.start, ..self.clone() };
        let read = move || {
            reader.read_exact(&mut buffer.as_mut()[..wanted])?;
            Ok(Bytes::from_owner(buffer).slice(..wanted))
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Reads what the page cache has, without waiting for the disk. `None` if that gives nothing.
    fn read_cached(&self, buffer: &mut [u8], at: u64) -> Option<usize> {
        let Content::File(file) = &self.content else { return None };
        crate::util::os::read_cached(file, buffer, at)
    }

    /// The digest of the bytes from here to the end. `advance` is called with the size of each piece.
    pub fn hash(mut self, advance: impl Fn(u64)) -> io::Result<Digest> {
        let mut hasher = Hasher::default();
        let mut buffer = vec![0; self.size.clamp(1, 256 << 10) as usize];
        loop {
            match self.read(&mut buffer)? {
                0 => return Ok(hasher.finish()),
                read => {
                    hasher.update(&buffer[..read]);
                    advance(read as u64);
                }
            }
        }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = match &self.content {
            _ if self.position >= self.size => 0,
            Content::File(file) => file.read_at(buffer, self.position)?,
            Content::Staged(bytes) => (&bytes[self.position as usize..]).read(buffer)?,
            Content::Remote(file) => {
                (&file.read_from(self.position).map_err(io::Error::other)?[..]).read(buffer)?
            }
        };
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
