//! Finds images in what cannot be parsed as YAML, by reading it line by line: text files with one image a
//! line, commented-out settings, and templates.
//!
//! Each text that seems to be an image becomes a *mention* in the scanner. This file also maps line numbers
//! back to their files, so that a report can say where each image is named.

use std::cell::OnceCell;
use std::sync::Arc;

use super::words::{self, ImageHint};
use super::{Mention, Rule, Scanner, template};
use crate::model::reference::Reference;
use crate::model::url::is_url;
use crate::util::error::{Origin, Result};
use crate::util::text;

/// Turns a node's line number into a file and a line. A chart's values are merged from several files, so each
/// file's lines are numbered on from those of the file before.
#[derive(Default)]
pub struct LineOrigins<'a> {
    /// Each file, with the number of lines before it.
    files: Vec<(u32, Arc<str>)>,
    total: u32,
    text: &'a str,
    /// Where each line of `text` starts.
    starts: OnceCell<Vec<usize>>,
}

impl<'a> LineOrigins<'a> {
    pub fn of(file: &str, text: &'a str) -> Self {
        Self { files: vec![(0, file.into())], text, ..Self::default() }
    }

    /// Adds a file, and gives the number to add to its lines.
    pub fn append(&mut self, file: &str, text: &str) -> u32 {
        let before = self.total;
        self.files.push((before, file.into()));
        self.total = before.saturating_add(text.lines().count() as u32 + 1);
        before
    }

    pub fn origin(&self, line: u32) -> Origin {
        match self.files.get(self.files.partition_point(|(before, _)| *before < line).saturating_sub(1)) {
            Some((before, file)) => Origin::new(file.clone(), line - before),
            None => Origin::new("", line),
        }
    }

    /// Whether the value at `line` is written out line for line, as a `|` block is.
    pub fn has_block(&self, line: u32, value: &str) -> bool {
        let after_breaks = || self.text.match_indices('\n').map(|(index, _)| index + 1);
        let starts = self.starts.get_or_init(|| [0].into_iter().chain(after_breaks()).collect());
        let first = value.lines().next().unwrap_or_default().trim();
        let start = starts.get((line as usize).saturating_sub(1));
        start.is_some_and(|start| self.text[*start..].trim_start_matches(' ').starts_with(first))
    }
}

/// Whether this is text with one image or URL a line.
pub fn is_list(text: &str) -> bool {
    text::lines(text).next().is_some_and(|(_, line)| {
        let word = template::mask_expressions(line);
        !word.starts_with(['{', '[', '-', '%'])
            && !word.ends_with(':')
            && !word.contains(' ')
            && !line.starts_with("{{")
    })
}

/// The key and value of `key: value`, `- key: value` or `- --key=value`, where the value is one word.
fn setting(line: &str) -> Option<(&str, &str)> {
    let line = text::lines(line).next()?.1.trim_start_matches(['-', ' ', '"', '\'']);
    let (key, value) = line.split_once(": ").or_else(|| line.split_once('='))?;
    let value = value.trim_matches(['"', '\'', ' ', ',']);
    let one_word = !template::mask_expressions(value).contains(char::is_whitespace);
    (one_word && !key.contains(' ')).then_some((key.trim_end_matches(['"', '\'']), value))
}

impl Scanner<'_> {
    /// Reads a text with one image a line, and skips its URLs.
    pub(super) fn list(&mut self, file: &str, text: &str) -> Result<()> {
        let file: Arc<str> = file.into();
        for (number, line) in text::lines(text).filter(|(_, line)| !is_url(line)) {
            let origin = Origin::new(file.clone(), number);
            let image = template::fill(line, &self.options.variables);
            if template::first_variable(&image).is_none() {
                image.parse::<Reference>().map_err(|error| error.at(origin.clone()))?;
            }
            self.mentions.push(Mention::new(image, origin, Rule::List));
        }
        self.manifests += 1;
        Ok(())
    }

    /// Reads commented-out settings whose value is an image with a tag. Prose does not have that form.
    pub(super) fn comments(&mut self, file: &str, text: &str) {
        let file: Arc<str> = file.into();
        let mut variable = "";
        for (number, line) in (1..).zip(text.lines()) {
            let Some(comment) = line.trim_start().strip_prefix('#') else { continue };
            let Some((key, value)) = setting(comment.trim_start_matches(['#', ' '])) else { continue };
            let hint = ImageHint::of_key(if key == "value" { variable } else { key });
            variable = if key == "name" { value } else { "" };
            let value = template::fill(value, &self.options.variables);
            let prose = ["example", "eg", "see", "ref", "note", "todo"].contains(&words::fold(key).as_str());
            let complete = value.contains(':') && template::first_variable(&value).is_none();
            if !prose && complete && words::is_image(&value, hint) {
                self.mentions.push(Mention::new(value, Origin::new(file.clone(), number), Rule::Comment));
            }
        }
    }

    /// Reads the lines of a template that set an image. With `literal`, only values that are valid references
    /// count.
    pub(super) fn image_lines(&mut self, file: &str, text: &str, literal: bool) {
        let file: Arc<str> = file.into();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| words::speaks_of_images(line)) {
            let Some((key, value)) = setting(line) else { continue };
            let value = template::fill(value, &self.options.variables);
            let hint = if key == "image" { ImageHint::Certain } else { ImageHint::of_key(key) };
            if words::is_image(&value, hint) && !(literal && value.parse::<Reference>().is_err()) {
                self.mentions.push(Mention::new(value, Origin::new(file.clone(), number), Rule::Template));
            }
        }
    }
}
