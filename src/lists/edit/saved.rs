//! A text file exactly as it was saved, so that an edit changes nothing else.

use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::util::error::{IoContext, Result};
use crate::util::fs;

/// The text of a file, with all that is needed to write the same bytes back.
pub struct Saved {
    /// The text, with its BOM and its original line ends.
    pub text: String,
    encoding: &'static Encoding,
    /// The bytes behind each U+FFFD in `text`, in order, such as those of a Latin-1 comment.
    replaced: Vec<Vec<u8>>,
}

impl Saved {
    /// Decodes `bytes`, which [`crate::util::text::decode`] must accept.
    pub fn new(bytes: &[u8]) -> Self {
        let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
        // The decoded text has a U+FFFD for each run of invalid bytes, and for each U+FFFD that the file
        // really holds. Note the bytes of both, so that `bytes` can restore them by their order.
        let replaced = bytes.utf8_chunks().flat_map(|chunk| {
            let written = chunk.valid().matches(char::REPLACEMENT_CHARACTER).map(str::as_bytes);
            written.chain([chunk.invalid()]).filter(|bytes| !bytes.is_empty()).map(Vec::from)
        });
        Self {
            text: encoding.decode_without_bom_handling(bytes).0.into_owned(),
            encoding,
            replaced: replaced.collect(),
        }
    }

    /// The text in the file's own encoding, with the bytes that did not decode put back.
    pub fn bytes(&self) -> Vec<u8> {
        if self.encoding != UTF_8 {
            let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return self.text.encode_utf16().flat_map(unit).collect();
        }
        let between = self.replaced.iter().map(Vec::as_slice).chain([&[][..]]);
        let pieces = self.text.splitn(self.replaced.len() + 1, char::REPLACEMENT_CHARACTER);
        pieces.zip(between).flat_map(|(text, bytes)| [text.as_bytes(), bytes].concat()).collect()
    }

    /// Writes the file. A symbolic link stays a link, and the file keeps its mode.
    pub fn save(&self, path: &Path) -> Result<()> {
        let real = fs::real(path);
        let Ok(permissions) = real.metadata().map(|metadata| metadata.permissions()) else {
            return fs::replace(&real, &self.bytes());
        };
        // The new file is private until it gets the old file's mode, which may be private too.
        fs::replace_secret(&real, &self.bytes())?;
        std::fs::set_permissions(&real, permissions).doing("set the mode of", &real)
    }

    /// Each line without its end, and the place where it starts.
    pub fn lines(&self) -> Vec<(usize, &str)> {
        let mut lines = Vec::new();
        let mut start = 0;
        for (end, mark) in self.text.match_indices(['\r', '\n']) {
            // The `\n` of a `\r\n` ends no second line.
            if mark == "\r" || !self.text[..end].ends_with('\r') {
                lines.push((start, &self.text[start..end]));
            }
            start = end + 1;
        }
        // Some DOS tools end a file with Ctrl-Z.
        lines.push((start, self.text[start..].trim_end_matches('\x1a')));
        lines
    }

    /// Replaces parts of the text. The ranges are in order, and count the bytes of the text as
    /// [`crate::util::text::decode`] gives it.
    pub fn replace_decoded(&mut self, changes: &[(Range<usize>, &str)]) {
        let mut changes = changes.iter().peekable();
        let mut changed = String::with_capacity(self.text.len());
        let mut decoded = 0;
        let mut replaced_until = 0;
        for (at, character) in self.text.char_indices() {
            let length = match character {
                '\u{feff}' | '\u{200b}' => 0,
                '\n' if self.text[..at].ends_with('\r') => 0,
                '\u{a0}' => 1,
                other => other.len_utf8(),
            };
            if let Some((range, new)) = changes.next_if(|(range, _)| length > 0 && range.start == decoded) {
                changed.push_str(new);
                replaced_until = range.end;
            }
            if decoded >= replaced_until || length == 0 {
                changed.push(character);
            }
            decoded += length;
        }
        self.text = changed;
    }

    fn line_end(&self) -> &'static str {
        ["\r\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n")
    }

    /// Puts whole lines in at the end of a line, with the line ends that the file has.
    pub fn insert_lines(&mut self, at: usize, lines: &[String]) {
        let end = self.line_end();
        self.text.insert_str(at, &format!("{end}{}", lines.join(end)));
    }

    /// Adds lines at the end of the file, ahead of any Ctrl-Z. A last line that has no line end gets one
    /// first.
    pub fn append_lines(&mut self, lines: &[String]) {
        let end = self.line_end();
        let body = self.text.trim_end_matches('\x1a');
        let open = !body.trim_start_matches('\u{feff}').is_empty() && !body.ends_with(['\r', '\n']);
        self.text.insert_str(body.len(), &format!("{}{}{end}", if open { end } else { "" }, lines.join(end)));
    }
}
