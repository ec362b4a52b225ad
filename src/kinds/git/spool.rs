//! Takes the pack out of a server's answer as that arrives, and writes it to disk.
//!
//! The answer starts with pkt-lines. The pack is either inside those, on the side band's data channel, or
//! follows them with no framing.

use std::io::Write;

use tempfile::NamedTempFile;

use super::indexer;
use super::lines::{self, Line};
use super::pack::{self, INDEX_TYPE, PACK_TYPE, Pack, PackFile};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::net::failure::Fault;
use crate::store::{BlobReader, Ingest, Writer};
use crate::util::error::{IoContext, Result};

/// Where a pack is written.
enum Target {
    /// An unfinished blob, for a pack that is to be stored.
    Store(Box<Ingest>),
    /// A file in the system's temporary folder, for a pack that is only looked at.
    Temporary(NamedTempFile),
}

/// A pack on its way to disk. Its file is deleted when this is dropped, unless it was stored.
pub struct Spool {
    target: Target,
    /// The start of a pkt-line whose end has not arrived yet.
    partial_line: Vec<u8>,
    /// All that still arrives belongs to the pack.
    is_unframed: bool,
}

impl Spool {
    /// Only a spool with a `writer` can be stored.
    pub fn new(writer: Option<&Writer>) -> Result<Self, Fault> {
        let target = match writer {
            Some(writer) => writer.ingest().map(|ingest| Target::Store(ingest.into())),
            None => NamedTempFile::new().doing("write in", &std::env::temp_dir()).map(Target::Temporary),
        };
        Ok(Self { target: target.map_err(Fault::local)?, partial_line: Vec::new(), is_unframed: false })
    }

    /// Takes the next bytes of the answer.
    pub fn take(&mut self, chunk: &[u8]) -> Result<(), Fault> {
        if self.is_unframed {
            return self.write(chunk).map_err(Fault::local);
        }
        self.partial_line.extend_from_slice(chunk);
        let complete = lines::complete_length(&self.partial_line);
        let mut data = Vec::with_capacity(complete);
        for line in lines::read(&self.partial_line[..complete]) {
            match line.map_err(Fault::unusable)? {
                Line::Data([1, part @ ..]) => data.extend_from_slice(part),
                Line::Pack(part) => {
                    self.is_unframed = true;
                    data.extend_from_slice(part);
                }
                _ => {}
            }
        }
        self.partial_line.drain(..complete);
        self.write(&data).map_err(Fault::local)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.target {
            Target::Store(ingest) => ingest.write_at(ingest.length(), &[bytes]),
            Target::Temporary(file) => file.write_all(bytes).doing("write", file.path()),
        }
    }

    /// Checks the pack that has arrived, and makes its index. This blocks.
    pub fn verify(&self) -> Result<Pack> {
        let (blob, digest) = match &self.target {
            Target::Store(ingest) => (ingest.reader()?, ingest.digest()),
            // No record will name this pack, so it needs no digest.
            Target::Temporary(file) => {
                (BlobReader::open(file.path()).doing("read", file.path())?, Digest::ZERO)
            }
        };
        let layer = Descriptor::new(PACK_TYPE, digest, blob.size());
        let file = PackFile::local(blob);
        let rows = indexer::index(&file)?;
        Ok(Pack { layers: [layer, Descriptor::of(INDEX_TYPE, &pack::index_bytes(&rows))], file, rows })
    }

    /// Stores the pack that [`Spool::verify`] has returned, and its index. This blocks.
    pub fn store(self, pack: &Pack, writer: &Writer) -> Result<()> {
        writer.put(&pack::index_bytes(&pack.rows)[..], None)?;
        match self.target {
            Target::Store(ingest) => ingest.commit().map(drop),
            Target::Temporary(_) => Err(crate::util::error::Error::failed("this run does not fetch")),
        }
    }
}
