//! Sequential writing of a bundle's file, for `output`.

use std::fs::File;
use std::io::{self, Write};

const WRITE_BEHIND: u64 = 8 << 20;

/// A file that the kernel is told to write out as it grows, so that the final sync is short.
pub struct Spool {
    pub file: File,
    pub length: u64,
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, length: 0 }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        let before = self.length / WRITE_BEHIND;
        self.length += bytes.len() as u64;
        if self.length / WRITE_BEHIND != before {
            // Start writing the newest bytes to disk, and drop from the page cache those already written.
            crate::util::os::write_behind(&self.file, 0, None);
        }
        Ok(())
    }
}
