//! The full text of each record. The texts of a large index wait in a temporary file, since few of them are
//! ever needed.

use std::borrow::Cow;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use tempfile::SpooledTempFile;

use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

/// A temporary file that stays in memory up to 64 MiB, which is enough for a usual index.
pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(64 << 20)
}

/// The error for a temporary file that cannot be written or read.
pub fn spool_failed(cause: io::Error) -> Error {
    Error::io("keep a large package index in", &std::env::temp_dir(), &cause)
        .hint("set TMPDIR to a folder with room for the unpacked index")
}

/// The texts of one index, end to end in one temporary file.
#[derive(Clone, Debug)]
pub struct Texts {
    file: Arc<Shared<BufWriter<SpooledTempFile>>>,
    /// Where the next text goes. In the copy that a [`Text`] holds, that is where its text starts.
    offset: u64,
}

impl Texts {
    pub fn new() -> Self {
        Self { file: Arc::new(Shared::new(BufWriter::with_capacity(256 << 10, spool()))), offset: 0 }
    }

    /// Appends a text. All texts must be added before any is read, since reading moves the file's position.
    pub fn add(&mut self, text: &str) -> Result<Text> {
        self.file.get().write_all(text.as_bytes()).map_err(spool_failed)?;
        let added = Text::Spooled(self.clone(), text.len());
        self.offset += text.len() as u64;
        Ok(added)
    }
}

/// The full text of one record.
#[derive(Clone, Debug)]
pub enum Text {
    /// In memory.
    Own(Box<str>),
    /// In an index's temporary file, with its length.
    Spooled(Texts, usize),
}

impl Default for Text {
    fn default() -> Self {
        Self::Own(Box::default())
    }
}

impl Text {
    pub fn get(&self) -> Result<Cow<'_, str>> {
        match self {
            Self::Own(text) => Ok(Cow::Borrowed(text)),
            Self::Spooled(Texts { file, offset: start }, length) => {
                let mut file = file.get();
                let mut bytes = vec![0; *length];
                let read =
                    file.seek(SeekFrom::Start(*start)).and_then(|_| file.get_mut().read_exact(&mut bytes));
                read.map(|()| lossy(bytes).into()).map_err(spool_failed)
            }
        }
    }

    /// A copy in memory, which does not keep the index's temporary file alive.
    #[must_use]
    pub fn detached(&self) -> Self {
        self.get().map_or_else(|_| self.clone(), |text| Self::Own(text.into()))
    }
}

/// Decodes UTF-8 and replaces what is invalid, since old packages have Latin-1 in their maintainers' names.
pub fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
