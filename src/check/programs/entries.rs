//! Streams a tar archive, such as an image's layer, and keeps only the path and the type of each member.
//!
//! That is all that it takes to find the program that an image starts, and to see which CPU that is built
//! for. The type is told from a member's first bytes, so nothing is unpacked to disk.

use std::io::{self, Read};
use std::ops::ControlFlow;

use crate::model::platform::Elf;
use crate::util::members::Tar;

/// Limits on what is held of one archive, or of all of an image's layers: members, and bytes of paths.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_TEXT: usize = 192 << 20;
/// Linux reads this much of a script's first line.
const START: u64 = 256;
const MAX_PATH: usize = 4096;

/// What a member of an archive is, as far as finding programs needs to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileType {
    Folder,
    Symlink(String),
    Hardlink(String),
    /// An ELF file, and whether it may be executed.
    Program(Elf, bool),
    /// A script, with the rest of its `#!` line.
    Script(String),
    Other,
}

impl FileType {
    pub fn is_executable(&self) -> bool {
        matches!(self, Self::Program(_, true) | Self::Script(_))
    }
}

/// A member of an archive, under its path without `./`, `..` or a leading or trailing `/`.
pub type Member = (String, FileType);

/// Counts the members that are held in memory, so that a huge archive cannot exhaust it.
#[derive(Default)]
pub struct MemoryBudget {
    entries: usize,
    text: usize,
}

impl MemoryBudget {
    pub fn add(&mut self, path: &str, entry: &FileType) -> io::Result<()> {
        self.entries += 1;
        self.text += text_size(path, entry);
        if self.entries > MAX_ENTRIES || self.text > MAX_TEXT { Err(too_many()) } else { Ok(()) }
    }

    pub fn remove(&mut self, path: &str, entry: &FileType) {
        self.entries -= 1;
        self.text -= text_size(path, entry);
    }
}

fn text_size(path: &str, entry: &FileType) -> usize {
    match entry {
        FileType::Symlink(text) | FileType::Hardlink(text) | FileType::Script(text) => {
            path.len() + text.len()
        }
        FileType::Folder | FileType::Program(..) | FileType::Other => path.len(),
    }
}

/// Each `wanted` member in order.
pub fn read(tar: impl Read, wanted: impl Fn(&FileType) -> bool) -> io::Result<Vec<Member>> {
    let mut entries = Vec::new();
    let mut budget = MemoryBudget::default();
    let keep = |(path, entry): Member| {
        if wanted(&entry) {
            budget.add(&path, &entry)?;
            entries.push((path, entry));
        }
        Ok(ControlFlow::Continue(()))
    };
    visit(tar, keep).map(|_| entries)
}

/// Hands each member to `take` as soon as its first bytes are read, until `take` says to stop.
pub fn visit(
    tar: impl Read,
    mut take: impl FnMut(Member) -> io::Result<ControlFlow<()>>,
) -> io::Result<ControlFlow<()>> {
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
            FileType::Folder
        } else if kind.is_symlink() {
            FileType::Symlink(target)
        } else if kind.is_hard_link() {
            FileType::Hardlink(clean(&target))
        } else {
            let executable = member.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
            start.clear();
            member.by_ref().take(START).read_to_end(&mut start)?;
            match (Elf::sniff(&start), start.strip_prefix(b"#!")) {
                (Some(machine), _) => FileType::Program(machine, executable),
                (_, Some(line)) => {
                    FileType::Script(String::from_utf8_lossy(line).lines().next().unwrap_or("").into())
                }
                _ => FileType::Other,
            }
        };
        if take((clean(&path), entry))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn too_many() -> io::Error {
    let all = crate::util::wording::size(MAX_TEXT as u64);
    let message = format!(
        "it is past the limit of {MAX_ENTRIES} files, {MAX_PATH} bytes in a path, or {all} in all paths"
    );
    io::Error::new(io::ErrorKind::OutOfMemory, message)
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
