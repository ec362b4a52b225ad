//! Reads TOML in bounded memory.
//!
//! The parser builds a tree that takes hundreds of bytes for each value. So a Python lock is cut before each
//! `[[packages]]` into *pieces*, which are parsed one at a time, and a piece with too many tokens is refused.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;

use crate::util::error::{Origin, Result};
use crate::util::text::line_at;

/// The limit on one piece's words, spaces and signs. It allows about 8,000 files of one package.
const MAX_TOKENS: usize = 400_000;

/// Parses each piece of `text` as a document of its own, and gives it to `take`. `file` names the text in errors.
pub fn each_piece<T: DeserializeOwned>(
    text: &str,
    file: &str,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    loop {
        let Some(length) = piece_length(&text[start..]) else {
            return Err(Origin::new(file, line_at(text, start))
                .invalid(
                    "from here to the next `[[packages]]`, it is past the limit of 400,000 words and signs",
                )
                .hint(
                    "give each package a `[[packages]]` table of its own, and remove large `[tool]` tables",
                ));
        };
        let piece = toml_edit::de::from_str(&text[start..start + length]).map_err(|cause| {
            let line = cause.span().map_or(0, |span| line_at(text, start + span.start));
            Origin::new(file, line).invalid(cause.message())
        })?;
        take(piece)?;
        start += length;
        if start == text.len() {
            return Ok(());
        }
    }
}

/// The length of the piece that `text` starts with. `None` if it has too many tokens.
fn piece_length(text: &str) -> Option<usize> {
    static HEADER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^\[\[[ \t]*["']?packages["']?[ \t]*\]\]"#).ok());
    let bytes = text.as_bytes();
    let mut position = 0;
    let mut open_brackets = 0_usize;
    let mut starts_line = false;
    for _ in 0..MAX_TOKENS {
        let Some(&first) = bytes.get(position) else { return Some(text.len()) };
        let may_be_header = first == b'[' && starts_line && open_brackets == 0;
        if may_be_header && HEADER.iter().any(|header| header.is_match(&text[position..])) {
            return Some(position);
        }
        match first {
            b'[' | b'{' => open_brackets += 1,
            b']' | b'}' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        starts_line = first == b'\n' || (starts_line && is_space(first));
        position += token_length(&bytes[position..]);
    }
    None
}

fn is_space(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

/// The length of the string, comment, word, space or sign that `rest` starts with. `rest` is not empty.
fn token_length(rest: &[u8]) -> usize {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:+".contains(&byte);
    let run = |belongs: &dyn Fn(u8) -> bool| rest.iter().take_while(|byte| belongs(**byte)).count();
    match rest[0] {
        b'"' | b'\'' => string_length(rest),
        b'#' => run(&|byte| byte != b'\n' && byte != b'\r'),
        first if is_space(first) => run(&is_space),
        first if is_in_word(first) => run(&is_in_word),
        _ => 1,
    }
}

/// The length of the string that `rest` starts with, with its quotes. A string that is not closed is left
/// for the parser to report.
fn string_length(rest: &[u8]) -> usize {
    let quote = rest[0];
    let is_multiline = rest.starts_with(&[quote; 3]);
    let delimiter = &rest[..if is_multiline { 3 } else { 1 }];
    let mut position = delimiter.len();
    while position < rest.len() {
        if rest[position..].starts_with(delimiter) {
            // A multi-line string may have one or two quotes just before its end.
            let most = if is_multiline { 5 } else { 1 };
            return position + rest[position..].iter().take(most).take_while(|byte| **byte == quote).count();
        }
        match rest[position..] {
            [b'\n', ..] if !is_multiline => return position,
            [b'\\', b'\\' | b'"', ..] if quote == b'"' => position += 2,
            _ => position += 1,
        }
    }
    rest.len()
}
