//! Text as people save and type it.

use std::io::Read;
use std::path::Path;

use super::error::{Class, Error, IoContext, Origin, Result};
use super::wording::size;

/// Reads a text file of at most `limit` bytes; see [`decode`]. Any failure is wrong usage.
pub fn read(path: &Path, limit: u64) -> Result<String> {
    let file =
        std::fs::File::open(path).doing("read", path).map_err(|error| error.with_class(Class::Invalid))?;
    let name = path.display().to_string();
    if file.metadata().is_ok_and(|meta| meta.len() > limit) {
        return Err(too_large(&name, limit));
    }
    read_from(file, &name, limit)
}

/// Like [`read`], for a stream that `name` stands for in messages.
pub fn read_from(reader: impl Read, name: &str, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    reader
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .doing("read", Path::new(name))
        .map_err(|error| error.with_class(Class::Invalid))?;
    if bytes.len() as u64 > limit {
        return Err(too_large(name, limit));
    }
    decode(bytes, name)
}

fn too_large(name: &str, limit: u64) -> Error {
    Origin::new(name, 0)
        .invalid(format!("the file is larger than the limit of {}", size(limit)))
        .hint("check that it is the right file, or split it")
}

/// Decodes UTF-8, UTF-16 or Latin-1 text. The result has no BOM, and its lines end in `\n`.
pub fn decode(bytes: Vec<u8>, name: &str) -> Result<String> {
    let not_text = || {
        Origin::new(name, 0)
            .invalid("this is not a text file")
            .hint("check that it is the right file, and save it as UTF-8")
    };
    let mut text = match utf16_is_little(&bytes) {
        Some(little) => {
            let unit = if little { u16::from_le_bytes } else { u16::from_be_bytes };
            let (pairs, odd) = bytes.as_chunks::<2>();
            if !odd.is_empty() {
                return Err(not_text());
            }
            char::decode_utf16(pairs.iter().copied().map(unit))
                .collect::<Result<String, _>>()
                .map_err(|_| not_text())?
        }
        // Names and URLs are ASCII, so a Windows code page can only show in a comment.
        None => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect()),
    };
    if text.contains('\0') {
        return Err(not_text());
    }
    if !text.is_ascii() {
        // Files joined with `cat` have a BOM in the middle; web pages bring the other two.
        text = text.replace(['\u{feff}', '\u{200b}'], "").replace('\u{a0}', " ");
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Old DOS tools end a file with Ctrl-Z.
    text.truncate(text.trim_end_matches('\x1a').len());
    Ok(text)
}

/// The byte order of UTF-16 text, with or without a BOM. `None`: it is not UTF-16.
pub fn utf16_is_little(bytes: &[u8]) -> Option<bool> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Some(true),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Some(false),
        _ => None,
    }
}

/// Reads `4096`, `20M`, `1.5GB` or `4GiB`. `K`, `M`, `G` and `T` alone are binary, as in `split`.
pub fn parse_size(text: &str) -> Result<u64> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let unit: Option<u64> = match text[digits..].trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        "t" | "ti" | "tib" => Some(1 << 40),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        _ => None,
    };
    match (text[..digits].parse::<f64>(), unit) {
        (Ok(number), Some(unit)) if number * unit as f64 >= 1.0 => Ok((number * unit as f64) as u64),
        _ => Err(Error::invalid(format!("`{text}` is not a size, such as 500MB or 4GiB"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let windows = "\u{feff}a: b\r\n# é\r\n";
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        let saved: [Vec<u8>; 6] = [
            windows.into(),
            wide(windows, u16::to_le_bytes),
            wide(windows, u16::to_be_bytes),
            wide("a: b\n# é\n", u16::to_le_bytes),
            b"a: b\r# \xe9\r".to_vec(),
            "a:\u{a0}b\n# é\n".into(),
        ];
        for bytes in saved {
            assert_eq!(decode(bytes, "list").unwrap(), "a: b\n# é\n");
        }
        assert!(decode(b"\x1f\x8b\x08\0\0".to_vec(), "list").is_err());
    }

    #[test]
    fn a_stream_past_the_limit_is_refused() {
        let error = read_from(std::io::repeat(b'a'), "stdin", 1 << 20).unwrap_err();
        assert_eq!(error.to_string(), "stdin: the file is larger than the limit of 1 MiB");
    }

    #[test]
    fn sizes_read_as_people_type_them() {
        assert_eq!(parse_size("4GiB").unwrap(), 4 << 30);
        assert_eq!(parse_size("1.5 MB").unwrap(), 1_500_000);
        assert_eq!(parse_size("4294967295").unwrap(), 4_294_967_295);
        assert!(parse_size("0").is_err() && parse_size("many").is_err());
    }
}
