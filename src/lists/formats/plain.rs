//! Text with one image or URL a line. It is one component, named after the file.

use std::path::Path;

use crate::error::Result;
use crate::lists::forms::{Entry, Short};
use crate::lists::model::{Component, List};

/// Each line that says something, with its number and without its comment.
fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let numbered = (1..).zip(text.lines()).map(|(number, line)| (number, line.trim()));
    let said = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    said.map(|(number, line)| (number, line.split(" #").next().unwrap_or(line).trim_end()))
}

pub fn fits(text: &str) -> bool {
    lines(text).next().is_none_or(|(_, line)| {
        !line.starts_with(['{', '[', '-', '%']) && !line.ends_with(':') && !line.contains(": ")
    })
}

pub fn read(text: &str, file: &str) -> Result<List> {
    let mut component = Component::default();
    for (number, line) in lines(text) {
        if line.starts_with("http://") || line.starts_with("https://") {
            component.files.push(Entry::new(number, Short::from_short(line)));
        } else {
            component.images.push(Entry::new(number, Short::from_short(line)));
        }
    }
    let name = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(List { components: [(name, component)].into(), ..List::default() })
}
