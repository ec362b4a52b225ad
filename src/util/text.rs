//! Reads text that people wrote: any common encoding and line end, comments, and sizes.

use std::borrow::Cow;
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
    let bytes = read_bytes(reader, name, limit)?;
    match borrow(&bytes, name)? {
        // Decoding changed nothing, so the bytes become the string without a copy.
        Cow::Borrowed(text) if text.len() == bytes.len() => Ok(String::from_utf8(bytes).unwrap_or_default()),
        text => Ok(text.into_owned()),
    }
}

fn read_bytes(reader: impl Read, name: &str, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .doing("read", Path::new(name))
        .map_err(|error| error.with_class(Class::Invalid))?;
    if bytes.len() as u64 > limit {
        return Err(too_large(name, limit));
    }
    Ok(bytes)
}

fn too_large(name: &str, limit: u64) -> Error {
    Origin::new(name, 0)
        .invalid(format!("the file is larger than the limit of {}", size(limit)))
        .hint("check that it is the right file, or split it")
}

/// Decodes text by its BOM, else as UTF-8. The result has no BOM, and its lines end in `\n`.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    borrow(bytes, name).map(Cow::into_owned)
}

/// Like [`decode`], but does not copy a text that needs no change.
pub fn borrow<'a>(bytes: &'a [u8], name: &str) -> Result<Cow<'a, str>> {
    // Names and URLs are ASCII, so another code page can only show in a comment.
    let mut text = encoding_rs::UTF_8.decode(bytes).0;
    if text.contains('\0') {
        return Err(Origin::new(name, 0)
            .invalid("this is not a text file")
            .hint("check that it is the right file, and save it as UTF-8"));
    }
    if !text.is_ascii() && text.contains(['\u{feff}', '\u{200b}', '\u{a0}']) {
        // Files joined with `cat` have a BOM in the middle; web pages bring the other two.
        text = text.replace(['\u{feff}', '\u{200b}'], "").replace('\u{a0}', " ").into();
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    // Old DOS tools end a file with Ctrl-Z.
    if text.ends_with('\x1a') {
        text = text.trim_end_matches('\x1a').to_owned().into();
    }
    Ok(text)
}

/// Reads a secret of at most `limit` bytes. Only a BOM and trailing line ends are removed.
pub fn read_secret(reader: impl Read, name: &str, limit: u64) -> Result<String> {
    let bytes = read_bytes(reader, name, limit)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
        _ => Err(Origin::new(name, 0).invalid("this is not UTF-8 text").hint("pass it as UTF-8")),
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

/// Whether the first bytes of a body are those of a web page, such as a proxy's login page.
pub fn looks_like_html(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&start[..start.len().min(512)]).to_ascii_lowercase();
    let start = start.trim_start_matches('\u{feff}').trim_start();
    start.starts_with('<')
        && ["<!doctype html", "<html", "<head", "<body"].iter().any(|tag| start.contains(tag))
}

/// Each line that is neither blank nor a comment, with its number, and without any trailing comment.
pub fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let numbered = (1..).zip(text.lines()).map(|(number, line)| (number, line.trim()));
    let meaningful = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    meaningful.map(|(number, line)| (number, without_comment(line)))
}

fn without_comment(mut line: &str) -> &str {
    for mark in [" #", "\t#"] {
        line = line.split(mark).next().unwrap_or(line);
    }
    line.trim_end()
}

/// The number of the line that a byte is on.
pub fn line_at(text: &str, offset: usize) -> u32 {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32 + 1
}

/// An environment variable without the space around it. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let windows = "\u{feff}a: b\r\n# é\r\n";
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        let saved: [Vec<u8>; 5] = [
            windows.into(),
            wide(windows, u16::to_le_bytes),
            wide(windows, u16::to_be_bytes),
            "a: b\r# é\r".into(),
            "a:\u{a0}b\n# é\n".into(),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes, "list").unwrap(), "a: b\n# é\n");
        }
        assert!(decode(b"a: b\n# caf\xe9\n", "list").unwrap().starts_with("a: b\n# caf"));
        assert!(decode(b"\x1f\x8b\x08\0\0", "list").is_err());
    }

    #[test]
    fn a_secret_is_never_altered() {
        let secret = " a\u{a0}b\u{200b}é\x1a";
        assert_eq!(read_secret(format!("{secret}\r\n").as_bytes(), "stdin", 100).unwrap(), secret);
        assert!(read_secret(&b"caf\xe9"[..], "stdin", 100).is_err());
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
