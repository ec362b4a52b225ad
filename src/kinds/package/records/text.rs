//! A record's own words. Those of a large index wait in a temporary file, since few of them are ever needed.

use std::borrow::Cow;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use tempfile::SpooledTempFile;

use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

/// In memory while it is as small as a distribution's usual index.
pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(64 << 20)
}

pub fn spool_failed(cause: io::Error) -> Error {
    Error::io("keep a large package index in", &std::env::temp_dir(), &cause)
        .hint("set TMPDIR to a folder with room for the unpacked index")
}

/// The texts of one index, end to end.
#[derive(Clone, Debug)]
pub struct Texts(Arc<Shared<BufWriter<SpooledTempFile>>>, u64);

impl Texts {
    pub fn new() -> Self {
        Self(Arc::new(Shared::new(BufWriter::with_capacity(256 << 10, spool()))), 0)
    }

    /// No text may be read before the last is added.
    pub fn add(&mut self, text: &str) -> Result<Text> {
        self.0.get().write_all(text.as_bytes()).map_err(spool_failed)?;
        let added = Text::Spooled(self.clone(), text.len());
        self.1 += text.len() as u64;
        Ok(added)
    }
}

#[derive(Clone, Debug)]
pub enum Text {
    Own(Box<str>),
    /// With its length.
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
            Self::Spooled(Texts(file, start), length) => {
                let mut file = file.get();
                let mut bytes = vec![0; *length];
                let read =
                    file.seek(SeekFrom::Start(*start)).and_then(|_| file.get_mut().read_exact(&mut bytes));
                read.map(|()| lossy(bytes).into()).map_err(spool_failed)
            }
        }
    }

    /// A copy that lets the index go.
    #[must_use]
    pub fn detached(&self) -> Self {
        self.get().map_or_else(|_| self.clone(), |text| Self::Own(text.into()))
    }
}

/// Old packages have Latin-1 in their maintainers' names.
pub fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
