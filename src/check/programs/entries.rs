//! Streams a tar archive, keeping of each member only what it is.

use std::io::{self, Read};

use crate::model::platform::Elf;
use crate::util::members::Tar;

/// The most members that may be kept of an archive, or of all of an image's layers, and the bytes of their paths.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_TEXT: usize = 192 << 20;
/// Linux reads this much of a script's first line.
const START: u64 = 256;
const MAX_PATH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder,
    Symlink(String),
    Hardlink(String),
    /// An ELF file, and whether it may be executed.
    Program(Elf, bool),
    /// What follows its `#!`.
    Script(String),
    Other,
}

/// How much is being kept.
#[derive(Default)]
pub struct Kept {
    entries: usize,
    text: usize,
}

impl Kept {
    pub fn add(&mut self, path: &str, entry: &Entry) -> io::Result<()> {
        (self.entries, self.text) = (self.entries + 1, self.text + text_size(path, entry));
        if self.entries > MAX_ENTRIES || self.text > MAX_TEXT { Err(too_many()) } else { Ok(()) }
    }

    pub fn remove(&mut self, path: &str, entry: &Entry) {
        (self.entries, self.text) = (self.entries - 1, self.text - text_size(path, entry));
    }
}

fn text_size(path: &str, entry: &Entry) -> usize {
    match entry {
        Entry::Symlink(text) | Entry::Hardlink(text) | Entry::Script(text) => path.len() + text.len(),
        Entry::Folder | Entry::Program(..) | Entry::Other => path.len(),
    }
}

/// Each `wanted` member in order, under its path without `./`, `..` or a leading or trailing `/`.
pub fn read(tar: impl Read, wanted: impl Fn(&Entry) -> bool) -> io::Result<Vec<(String, Entry)>> {
    let mut entries = Vec::new();
    let mut kept = Kept::default();
    let mut start = Vec::new();
    for member in Tar::new(tar).members()? {
        let mut member = member?;
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&member.link_name_bytes().unwrap_or_default()).into_owned();
        if path.len().max(target.len()) > MAX_PATH {
            return Err(too_many());
        }
        let kind = member.header().entry_type();
        let entry = if kind.is_dir() || path.ends_with('/') {
            Entry::Folder
        } else if kind.is_symlink() {
            Entry::Symlink(target)
        } else if kind.is_hard_link() {
            Entry::Hardlink(clean(&target))
        } else {
            let executable = member.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
            start.clear();
            member.by_ref().take(START).read_to_end(&mut start)?;
            match (Elf::sniff(&start), start.strip_prefix(b"#!")) {
                (Some(machine), _) => Entry::Program(machine, executable),
                (_, Some(line)) => {
                    Entry::Script(String::from_utf8_lossy(line).lines().next().unwrap_or("").into())
                }
                _ => Entry::Other,
            }
        };
        if wanted(&entry) {
            kept.add(&path, &entry)?;
            entries.push((clean(&path), entry));
        }
    }
    Ok(entries)
}

fn too_many() -> io::Error {
    let all = crate::util::wording::size(MAX_TEXT as u64);
    io::Error::other(format!(
        "it is past the limit of {MAX_ENTRIES} files, {MAX_PATH} bytes in a path, or {all} in all paths"
    ))
}

fn clean(path: &str) -> String {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            step => steps.push(step),
        }
    }
    steps.join("/")
}

/// A path's folder and its last step.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether a file is loaded by a program, which picks the one that suits it, rather than run.
pub fn is_library(path: &str) -> bool {
    let (_, name) = split(path);
    name.contains(".so.") || [".so", ".node", ".o", ".ko", ".debug"].iter().any(|end| name.ends_with(end))
}
