//! Cuts repository metadata into its `<package>` elements, with only one of them in memory.

use std::io::{self, BufRead, Read};

use quick_xml::events::Event;

use crate::kinds::package::records::unreadable;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, size};

/// A reader that keeps a copy of what is read through it, so that an element's text can be recovered after
/// the XML parser has passed it.
struct CopyingReader<R> {
    input: R,
    /// What was read since the last `forget`.
    read: Vec<u8>,
    /// The most bytes that `read` may hold.
    limit: u64,
    /// How many lines were forgotten, for messages.
    lines: usize,
}

impl<R> CopyingReader<R> {
    /// The line in the document of an offset in `read`.
    fn line_at(&self, offset: usize) -> usize {
        self.lines + 1 + self.read[..offset].iter().filter(|byte| **byte == b'\n').count()
    }

    /// Drops the first `length` bytes of the copy.
    fn forget(&mut self, length: usize) {
        self.lines = self.line_at(length) - 1;
        self.read.drain(..length);
    }
}

impl<R: BufRead> Read for CopyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|read| self.consume(*read))
    }
}

impl<R: BufRead> BufRead for CopyingReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.read.len() as u64 > self.limit {
            return Err(io::Error::other(format!(
                "a record is larger than the limit of {}",
                size(self.limit)
            )));
        }
        self.input.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        if let Ok(filled) = self.input.fill_buf() {
            self.read.extend_from_slice(&filled[..length]);
        }
        self.input.consume(length);
    }
}

/// Calls `visit` with the text of each `<package>` directly inside the element `root`. A package may be up
/// to `limit` bytes long.
pub fn packages(
    input: impl BufRead,
    root: &str,
    limit: u64,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut reader =
        quick_xml::Reader::from_reader(CopyingReader { input, read: Vec::new(), limit, lines: 0 });
    let mut buffer = Vec::new();
    let mut depth = 0_usize;
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        let copy = reader.get_mut();
        let broken = |cause: &str| {
            Error::failed(format!("line {}: {}", copy.line_at(copy.read.len()), excerpt(cause, 120)))
        };
        let (name, opens, closes) = match &event {
            Ok(Event::Start(tag)) => (tag.local_name().into_inner(), true, false),
            Ok(Event::Empty(tag)) => (tag.local_name().into_inner(), true, true),
            Ok(Event::End(tag)) => (tag.local_name().into_inner(), false, true),
            Ok(Event::Eof) => return Err(broken(&format!("it ends before `</{root}>`"))),
            Ok(_) => continue,
            Err(quick_xml::Error::Io(cause)) => return Err(unreadable(io::Error::other(cause.clone()))),
            Err(cause) => return Err(broken(&cause.to_string())),
        };
        if depth == 0 && name != root {
            return Err(broken(&format!("it holds `<{name}>`, and not `<{root}>`")));
        }
        depth += usize::from(opens);
        // A child of the root has begun. Keep the copy only from the `<` of its start tag on.
        if opens && depth == 2 {
            copy.forget(copy.read.iter().rposition(|byte| *byte == b'<').unwrap_or(0));
        }
        depth = depth.saturating_sub(usize::from(closes));
        if depth == 0 {
            return Ok(());
        }
        if closes && depth == 1 && name == "package" {
            let visited = visit(&String::from_utf8_lossy(&copy.read));
            visited.map_err(|error| error.context(format!("the package at line {}", copy.lines + 1)))?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, chunk: usize) -> Result<Vec<String>> {
        let input = io::BufReader::with_capacity(chunk, text.as_bytes());
        let mut all = Vec::new();
        packages(input, "m", 100, |text| Ok(text).map(|text| all.push(text.to_owned()))).map(|()| all)
    }

    #[test]
    fn packages_come_whole_wherever_a_read_ends() {
        let each =
            ["<package a='>'>é<![CDATA[</package>]]><b/></package>", "<package/>", "<package></package >"];
        let text = format!("<?xml version='1.0'?>\n<m>\n<x/>{}</m>", each.join(" <!-- <package> -->"));
        for chunk in 1..text.len() {
            assert_eq!(cut(&text, chunk).unwrap(), each);
        }
    }

    #[test]
    fn what_is_cut_short_too_long_or_something_else_is_refused() {
        let long = format!("<m><package>{}</package></m>", "<a/>".repeat(50));
        for (text, says) in [
            ("<m>\n<package/>\n<package>", "line 3: it ends before `</m>`"),
            ("<html></html>", "it holds `<html>`"),
            (&long, "larger than the limit"),
        ] {
            assert!(cut(text, 8).unwrap_err().message.contains(says), "{text}");
        }
    }
}
