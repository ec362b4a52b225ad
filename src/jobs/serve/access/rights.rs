//! Reads the *access file* of `serve --access`, which says what each user may read, write and delete, and
//! which pushed tags are immutable.
//!
//! A file with a mistake grants no more than its sound parts do. The server does not start with one, and a
//! running server goes on with those parts.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::pattern::{Matched, Patterns};
use crate::model::digest::Digest;
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::{self, At, Duplicates, Node, Value};

const EXAMPLE: &str = "write a user as `node: {read: [\"*\"]}`, indented below `users:`";

/// One user's entry as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenRights {
    read: Vec<At<String>>,
    write: Vec<At<String>>,
    delete: Vec<At<String>>,
}

/// What one user may do. The default is nothing.
#[derive(Default)]
pub struct Rights {
    pub read: Patterns,
    pub write: Patterns,
    pub delete: Patterns,
    /// A hash of `read`. Users who have the same one share a view of the store.
    pub audience: String,
}

/// Who may read without a password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// With `--anonymous-read`.
    Anyone,
    SignedIn,
}

/// One version of the access file.
#[derive(Default)]
pub struct AccessFile {
    pub users: HashMap<String, Arc<Rights>>,
    pub immutable: Patterns,
    /// Set if it cannot be told which tags are immutable. Nobody may write or delete then.
    pub is_damaged: bool,
    pub mistakes: Vec<Error>,
}

impl AccessFile {
    /// Stands for a file that cannot be read, and grants nothing.
    pub fn unreadable(error: Error) -> Self {
        Self { is_damaged: true, mistakes: vec![error], ..Self::default() }
    }

    pub fn parse(text: &str, file: &str, readers: Readers) -> Self {
        let top = match only_document(text, file) {
            Ok(top) => top,
            Err(error) => return Self::salvage(text, file, readers, error),
        };
        let mut parsed = Self::default();
        for (key, node) in top.entries() {
            let outcome = match key.as_str() {
                "users" => parsed.add_users(node, file, readers),
                "immutable" => yaml::from_node::<Vec<At<String>>>(node, file)
                    .and_then(|written| Patterns::new(&written, Matched::PushedTags, file))
                    .map(|patterns| parsed.immutable = patterns),
                other => {
                    Err(Error::unknown("key", other, ["users", "immutable"]).at(Origin::new(file, key.line)))
                }
            };
            if let Err(error) = outcome {
                parsed.is_damaged = true;
                parsed.mistakes.push(error);
            }
        }
        parsed
    }

    /// Adds the entries below `users:`. A user whose entry has a mistake gets no rights.
    fn add_users(&mut self, users: &Node, file: &str, readers: Readers) -> Result<()> {
        if !matches!(users.value, Value::Map(_) | Value::Null) {
            return Err(Origin::new(file, users.line).invalid("`users` is not a map of names").hint(EXAMPLE));
        }
        for (name, entry) in users.entries() {
            match Rights::parse(entry, file, readers) {
                Ok(rights) => drop(self.users.insert(name.trim().to_owned(), Arc::new(rights))),
                Err(error) => {
                    // The entry may be an `immutable:` that is indented too far.
                    self.is_damaged = true;
                    self.mistakes.push(error);
                }
            }
        }
        Ok(())
    }

    /// Reads each user's lines on their own from a file that is not YAML as a whole, so that one slip does
    /// not stop every node's pulls.
    fn salvage(text: &str, file: &str, readers: Readers, error: Error) -> Self {
        let mut salvaged = Self::unreadable(error);
        let entries = user_entries(text);
        let mut times_named = HashMap::<&str, usize>::new();
        for entry in &entries {
            *times_named.entry(first_word(entry)).or_default() += 1;
        }
        for entry in entries.iter().filter(|entry| times_named[first_word(entry)] == 1) {
            if let Ok(users) = only_document(entry, file) {
                // `only_document` gives a map, which is all that this can fail on.
                let _ = salvaged.add_users(&users, file, readers);
            }
        }
        salvaged
    }
}

impl Rights {
    fn parse(entry: &Node, file: &str, readers: Readers) -> Result<Self> {
        let written: WrittenRights = yaml::from_node(entry, file)?;
        let read = Patterns::new(&written.read, Matched::Artifacts, file)?;
        if readers == Readers::Anyone && !read.is_empty() && !read.matches_everything() {
            return Err(Origin::new(file, entry.line)
                .invalid("this `read` would keep nothing from the user, since --anonymous-read lets anyone read all")
                .hint("leave --anonymous-read out, or write `read: [\"*\"]`"));
        }
        Ok(Self {
            audience: Digest::of(read.texts().join("\n").as_bytes()).hex(),
            read,
            write: Patterns::new(&written.write, Matched::PushedRepositories, file)?,
            delete: Patterns::new(&written.delete, Matched::PushedRepositories, file)?,
        })
    }
}

/// The one YAML document of a text, which must be a map.
fn only_document(text: &str, file: &str) -> Result<Node> {
    let mut documents = yaml::documents(text, file, Duplicates::Refuse).collect::<Result<Vec<_>>>()?;
    documents.retain(|document| !document.is_null());
    if let Some(second) = documents.get(1) {
        let error = Origin::new(file, second.line).invalid("the file has a second document");
        return Err(error.hint("take the `---` out"));
    }
    let top = documents.pop().filter(|top| matches!(top.value, Value::Map(_)));
    top.ok_or_else(|| Origin::new(file, 0).invalid("the file has no `users:`").hint(EXAMPLE))
}

/// The text of each entry below `users:`, told apart by indentation alone.
fn user_entries(text: &str) -> Vec<String> {
    let starts_users = |line: &str| line.split('#').next().unwrap_or_default().trim_end() == "users:";
    if text.lines().filter(|line| starts_users(line)).count() != 1 {
        return Vec::new();
    }
    let below = text.lines().skip_while(|line| !starts_users(line)).skip(1);
    let written = below.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let mut entries: Vec<String> = Vec::new();
    let mut entry_indent = None;
    for line in written.take_while(|line| line.starts_with([' ', '\t'])) {
        let indent = line.len() - line.trim_start().len();
        let entry_indent = *entry_indent.get_or_insert(indent);
        match entries.last_mut() {
            Some(entry) if indent > entry_indent => entry.push_str(&format!("{line}\n")),
            _ => entries.push(format!("{line}\n")),
        }
    }
    entries
}

/// The user whom an entry's text is about.
fn first_word(entry: &str) -> &str {
    entry.split(':').next().unwrap_or_default().trim().trim_matches(['"', '\''])
}
