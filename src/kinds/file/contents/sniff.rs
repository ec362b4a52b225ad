//! Tells programs and archives from data, by a file's first bytes and its name.

use std::io::Read;

/// How much of a file is read.
const START: u64 = 64 << 10;
/// How much more of a script is read, since an installer has its payload after its text.
const MORE_OF_SCRIPT: u64 = 4 << 20;

/// How ELF, Mach-O, Debian and RPM files start. syft reads the last two as packages.
const PROGRAM_STARTS: [&[u8]; 5] =
    [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\ndebian-binary", b"\xed\xab\xee\xdb"];

/// The zip files that syft opens itself, and would not recognise once unpacked.
const JAVA_EXTENSIONS: [&str; 5] = ["jar", "war", "ear", "hpi", "jpi"];

/// The extensions of data that is not text: keys, signatures and pictures.
const DATA_EXTENSIONS: [&str; 13] =
    ["gpg", "pgp", "sig", "der", "cer", "crt", "crl", "p12", "p7b", "png", "jpg", "ico", "pdf"];

/// What a file is, once it is decompressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// Text, a key or a picture.
    Data,
    /// One file that syft reads as it is.
    Program,
    Archive(Format),
    Unknown,
}

/// The format of an archive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Tar,
    Zip,
}

impl Sort {
    pub fn of(name: &str, content: impl Read) -> Self {
        let Ok(start) = start_of(content) else { return Self::Unknown };
        let extension = extension(name);
        let is_text = !start.contains(&0);
        let is_for_windows = start.starts_with(b"MZ") && !is_text;
        if is_for_windows || PROGRAM_STARTS.iter().any(|magic| start.starts_with(magic)) {
            Self::Program
        } else if start.starts_with(b"PK\x03\x04") {
            if JAVA_EXTENSIONS.contains(&&*extension) { Self::Program } else { Self::Archive(Format::Zip) }
        } else if !is_text && start.get(257..262) == Some(b"ustar") {
            Self::Archive(Format::Tar)
        } else if is_text || DATA_EXTENSIONS.contains(&&*extension) {
            Self::Data
        } else {
            Self::Unknown
        }
    }
}

/// A file's first bytes, decompressed.
fn start_of(content: impl Read) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    let mut reader = crate::util::compress::reader(content)?.take(START);
    reader.read_to_end(&mut start)?;
    if start.starts_with(b"#!") {
        reader.set_limit(MORE_OF_SCRIPT);
        reader.read_to_end(&mut start)?;
    }
    Ok(start)
}

/// Whether the file at `path` describes an installed package of Node.js, which may have nothing but text.
pub fn is_installed_package(path: &str) -> bool {
    let Some(folder) = path.strip_suffix("/package.json") else { return false };
    let Some((_, name)) = folder.rsplit_once("/node_modules/") else { return folder == "/package" };
    name.matches('/').count() == usize::from(name.starts_with('@'))
}

/// What follows a name's last dot, in lower case.
pub fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

/// `tool` for `tool.gz`.
pub fn without_compression(name: &str) -> &str {
    [".gz", ".zst", ".xz", ".bz2"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}
