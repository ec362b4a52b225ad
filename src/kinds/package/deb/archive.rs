//! Reads the control file out of a `.deb`.
//!
//! A `.deb` is an `ar` archive. Its member `control.tar`, which may be compressed, holds the file
//! `control`, which is one stanza like those in a `Packages` index.

use std::io::{self, Read};

use crate::kinds::package::records::{MAX_RECORD, lossy};
use crate::util::compress;
use crate::util::error::{Error, Result};
use crate::util::members::Tar;

/// The control archive also holds scripts and a checksum of every file.
const MAX_CONTROL_ARCHIVE: u64 = 256 << 20;

/// The text of a package's control file. The stream is read no further than that.
pub fn control(deb: impl Read) -> Result<String> {
    find_control(deb).map_err(|cause| Error::failed(format!("it is not a deb package: {cause}")))
}

fn find_control(mut deb: impl Read) -> io::Result<String> {
    let mut magic = [0; 8];
    let mut header = [0; 60];
    deb.read_exact(&mut magic)?;
    if magic != *b"!<arch>\n" {
        return Err(io::Error::other("it does not start as an ar archive"));
    }
    let size = loop {
        // Each member has a header of 60 bytes, with its size in decimal, and is padded to an even length.
        deb.read_exact(&mut header)?;
        let size: u64 = String::from_utf8_lossy(&header[48..58]).trim().parse().map_err(io::Error::other)?;
        if header.starts_with(b"control.tar") {
            break size;
        }
        io::copy(&mut deb.by_ref().take(size + size % 2), &mut io::sink())?;
    };
    let mut archive = Tar::new(compress::limited_reader(deb.take(size), MAX_CONTROL_ARCHIVE)?);
    for entry in archive.members()? {
        let mut entry = entry?;
        if matches!(&*entry.path_bytes(), b"control" | b"./control") && entry.size() <= MAX_RECORD {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            return Ok(lossy(bytes));
        }
    }
    Err(io::Error::other("it has no control file"))
}
