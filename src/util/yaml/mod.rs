//! All YAML goes through here: a tree that knows its lines, typed reading, and writing.
//!
//! A scalar stays the text that was typed, so a version `3.20` is never the number 3.2.

mod parse;
mod rewrite;
pub mod spans;
mod typed;

use serde::Serialize;

use super::error::{Error, Result};

pub use parse::{Duplicates, documents, each_document, pruned};
pub use typed::{At, from_node};

/// A YAML value, with the line on which it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub line: u32,
    pub value: Value,
    /// Set for a scalar in quotes, in a block or tagged `!!str`. It is a string even if it looks like a
    /// number or a boolean.
    pub quoted: bool,
}

/// The content of a [`Node`]. Every scalar but a null is kept as text.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    /// In the file's order, with aliases and merge keys resolved.
    Map(Vec<(At<String>, Node)>),
}

impl Node {
    pub const NULL: Self = Self::new(0, Value::Null);

    pub const fn new(line: u32, value: Value) -> Self {
        Self { line, value, quoted: false }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items; none for any other value.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// A map's entries; none for any other value.
    pub fn entries(&self) -> &[(At<String>, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn into_entries(self) -> Vec<(At<String>, Node)> {
        match self.value {
            Value::Map(entries) => entries,
            _ => Vec::new(),
        }
    }

    /// The value under `key` in a map. If the key appears twice, the last one counts.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().rev().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    /// The text under `key`.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// The node at a dotted path, such as `spec.template`. Returns a null if there is none.
    pub fn at(&self, path: &str) -> &Self {
        static NULL: Node = Node::NULL;
        path.split('.').try_fold(self, |node, key| node.get(key)).unwrap_or(&NULL)
    }

    /// The trimmed text at a dotted path, unless it is empty.
    pub fn word(&self, path: &str) -> Option<&str> {
        self.at(path).text().map(str::trim).filter(|text| !text.is_empty())
    }

    /// Whether the text at a dotted path is `true`, `yes` or `on`.
    pub fn is_on(&self, path: &str) -> bool {
        self.word(path)
            .is_some_and(|text| ["true", "yes", "on"].iter().any(|on| text.eq_ignore_ascii_case(on)))
    }

    pub fn is_null(&self) -> bool {
        self.value == Value::Null
    }
}

/// The first document of a text, or a null.
pub fn first(text: &str, file: &str) -> Result<Node> {
    documents(text, file, Duplicates::Keep).next().unwrap_or(Ok(Node::NULL))
}

/// Writes block-style YAML, with no text folded over lines.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    serde_saphyr::to_string_with_options(value, options)
        .map_err(|cause| Error::failed(format!("cannot write YAML: {cause}")))
}
