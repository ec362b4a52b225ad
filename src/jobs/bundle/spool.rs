//! A file that is written once, from start to end.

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
            // This starts the newest step on its way, and frees the cache of those that have landed.
            crate::util::os::write_behind(&self.file, 0, None);
        }
        Ok(())
    }
}
