//! Reads the entries of an untrusted tar one by one, for `import` and `peek`.
//!
//! The `tar` crate parses the headers. Its own reader is not used, because it takes long names of any size
//! into memory and skips damage between the entries.

use std::io::{self, Read};

use super::stream::Input;
use crate::store::staging::COPY_AGAIN;
use crate::util::error::{Error, Result};
use crate::util::paths::resolve;
use crate::util::wording::excerpt;

/// The size of a tar block. A header takes one block, and content is padded to whole blocks.
pub const BLOCK: u64 = 512;
const MAX_EXTENSION: u64 = 64 << 10;
const MAX_NAME: usize = 1024;
const MAX_ENTRIES: u64 = 2_000_000;

/// The number of zero bytes that follow content of `size` bytes, to fill its last block.
pub fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK
}

/// Whether a block has the checksum of a tar header.
pub fn is_header(block: &[u8; BLOCK as usize]) -> bool {
    // The checksum is the sum of the block's bytes, with the checksum's own field counted as spaces.
    let field = 148..156;
    let sum =
        block.iter().enumerate().map(|(at, byte)| u32::from(if field.contains(&at) { b' ' } else { *byte }));
    tar::Header::from_byte_slice(block).cksum().is_ok_and(|stated| stated == sum.sum::<u32>())
}

/// A file or a link in a tar. Its content is read through the [`Archive`].
pub struct TarEntry {
    /// The entry's path: relative, without `.` or `..`. It is a lookup key, and no file is written there.
    pub name: String,
    pub size: u64,
    /// For a link, the name of the entry that it points to.
    pub link: Option<String>,
}

/// A tar that is read once, from start to end.
pub struct Archive {
    pub input: Input,
    /// The name of the entry being read, for messages.
    current: String,
    /// The unread bytes of that entry.
    left: u64,
    /// The zero bytes that follow that entry.
    padding: u64,
    /// How many headers have been read.
    pub headers: u64,
    /// The header of the current entry, as it is in the tar.
    pub last_header: [u8; BLOCK as usize],
    /// Whether the tar was read to its end, and ended with both of its empty blocks.
    pub complete: bool,
}

/// The values by which GNU and PAX extension headers override the next entry's header.
#[derive(Default)]
struct Extended {
    name: Option<String>,
    link: Option<String>,
    size: Option<u64>,
}

impl Archive {
    pub fn new(input: Input) -> Self {
        let last_header = [0; BLOCK as usize];
        Self { input, current: String::new(), left: 0, padding: 0, headers: 0, last_header, complete: false }
    }

    /// Moves to the next file or link, skipping the unread rest of the current one.
    pub fn next(&mut self) -> Result<Option<TarEntry>> {
        use tar::EntryType as Type;
        let mut extended = Extended::default();
        while let Some(block) = self.header()? {
            let header = tar::Header::from_byte_slice(&block);
            let stated = header.entry_size().map_err(|_| self.damaged(BLOCK))?;
            let kind = header.entry_type();
            if matches!(kind, Type::GNULongName | Type::GNULongLink | Type::XHeader | Type::XGlobalHeader) {
                self.extension(kind, stated, &mut extended)?;
                continue;
            }
            let Extended { name, link, size } = std::mem::take(&mut extended);
            let name = name.unwrap_or_else(|| text(&header.path_bytes()));
            let link = link.or_else(|| Some(text(&header.link_name_bytes()?))).unwrap_or_default();
            let refuse = |why: &str| {
                Error::failed(format!("it has an entry named `{}`, {why}", excerpt(&name, 200))).hint(
                    "no tool writes that into an image archive, so do not trust it; the store is unchanged",
                )
            };
            if name.len().max(link.len()) > MAX_NAME {
                return Err(refuse(&format!("whose path is longer than the limit of {MAX_NAME} bytes")));
            }
            let clean =
                resolve("", &name).filter(|_| !name.split(['/', '\\']).any(|segment| segment == ".."));
            let clean = clean.ok_or_else(|| refuse("which points outside the archive"))?;
            let folder = clean.rsplit_once('/').map_or("", |(folder, _)| folder);
            let link = match kind {
                Type::Directory => continue,
                Type::Regular | Type::Continuous => None,
                // A symbolic link's target is relative to its folder, and a hard link's to the archive's top.
                Type::Symlink | Type::Link => Some(
                    resolve(if kind == Type::Symlink { folder } else { "" }, &link)
                        .ok_or_else(|| refuse("which links outside the archive"))?,
                ),
                _ => return Err(refuse("which is neither a file nor a folder")),
            };
            let size = if link.is_some() { 0 } else { size.unwrap_or(stated) };
            self.current = excerpt(&clean, 200);
            self.last_header = block;
            self.left = size;
            self.padding = padding(size);
            return Ok(Some(TarEntry { name: clean, size, link }));
        }
        Ok(None)
    }

    /// Reads the content of an extension header into `extended`.
    fn extension(&mut self, kind: tar::EntryType, size: u64, extended: &mut Extended) -> Result<()> {
        if size > MAX_EXTENSION {
            let limit = crate::util::wording::size(MAX_EXTENSION);
            return Err(Error::failed(format!("it has a tar header larger than the limit of {limit}")));
        }
        self.left = size;
        self.padding = padding(size);
        let bytes = self.read_all()?;
        match kind {
            tar::EntryType::GNULongName => extended.name = Some(text(&bytes)),
            tar::EntryType::GNULongLink => extended.link = Some(text(&bytes)),
            tar::EntryType::XHeader => {
                for field in tar::PaxExtensions::new(&bytes).flatten() {
                    let value = text(field.value_bytes());
                    match field.key_bytes() {
                        b"path" => extended.name = Some(value),
                        b"linkpath" => extended.link = Some(value),
                        b"size" => extended.size = Some(value.parse().map_err(|_| self.damaged(size))?),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The next header, or `None` at the end of the archive.
    fn header(&mut self) -> Result<Option<[u8; BLOCK as usize]>> {
        let mut block = [0; BLOCK as usize];
        let left = std::mem::take(&mut self.left);
        let padding = std::mem::take(&mut self.padding);
        let passed =
            self.input.skip(left).and_then(|()| self.input.read_exact(&mut block[..padding as usize]));
        passed.map_err(|cause| self.unreadable(&cause))?;
        // The padding of the last entry was read into `block`, and must be zeros.
        if block != [0; BLOCK as usize] {
            return Err(self.damaged(padding));
        }
        let mut bytes = Vec::with_capacity(block.len());
        (&mut self.input).take(BLOCK).read_to_end(&mut bytes).map_err(|cause| self.unreadable(&cause))?;
        block[..bytes.len()].copy_from_slice(&bytes);
        self.headers += 1;
        match bytes.len() as u64 {
            _ if self.headers > MAX_ENTRIES => {
                Err(Error::failed(format!("it has more than the limit of {MAX_ENTRIES} entries")))
            }
            BLOCK if is_header(&block) => Ok(Some(block)),
            0 if self.headers == 1 => Err(Error::failed("it is empty").hint(COPY_AGAIN)),
            _ if self.headers == 1 => Err(Error::failed("it is not a tar archive, or its start is damaged")
                .hint("give a bundle with all its parts, a store, an OCI layout or a `docker save` archive")),
            // The tar stops between two entries, without its end blocks, so `complete` stays false.
            0 => Ok(None),
            BLOCK if block == [0; BLOCK as usize] => self.end().map(|()| None),
            BLOCK => Err(self.damaged(BLOCK)),
            _ => Err(self.cut()),
        }
    }

    /// Checks that only zeros follow the tar's end. Otherwise a second, joined archive would be ignored
    /// silently.
    fn end(&mut self) -> Result<()> {
        let start = self.input.position;
        let mut buffer = vec![0; 64 << 10];
        while !self.input.endless {
            match self.input.read(&mut buffer).map_err(|cause| self.unreadable(&cause))? {
                0 => break,
                length if buffer[..length].iter().all(|byte| *byte == 0) => {}
                length => {
                    let whence = self.input.whence(length as u64);
                    return Err(Error::failed(format!("it is damaged{whence}: there is data after its end"))
                        .hint("if several archives were joined, give each as a file of its own"));
                }
            }
        }
        // The caller has read the first of the two empty blocks. The rest of a block device is not read at
        // all.
        self.complete = self.input.endless || self.input.position - start >= BLOCK;
        Ok(())
    }

    /// Fills `buffer` from the current entry.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.left = self.left.checked_sub(buffer.len() as u64).ok_or_else(|| self.cut())?;
        self.input.read_exact(buffer).map_err(|cause| self.unreadable(&cause))
    }

    /// Reads the rest of the current entry into memory. The caller must have checked its size.
    pub fn read_all(&mut self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.left as usize];
        self.read(&mut bytes).map(|()| bytes)
    }

    /// The error for an archive that ends too early.
    pub fn cut(&self) -> Error {
        let length = self.input.size().unwrap_or(self.input.position);
        Error::failed(format!("it is cut short: it ends after {length} bytes, at {}", self.current))
            .hint(COPY_AGAIN)
    }

    /// The error for damage in the last `length` bytes that were read.
    fn damaged(&self, length: u64) -> Error {
        let whence = self.input.whence(length);
        let near = self.input.position;
        Error::failed(format!(
            "it is corrupt{whence}: the tar is damaged near byte {near}, after {}",
            self.current
        ))
        .hint(COPY_AGAIN)
    }

    fn unreadable(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.cut(),
            _ => Error::failed(format!("cannot read on at byte {}: {cause}", self.input.position))
                .hint(COPY_AGAIN),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}
