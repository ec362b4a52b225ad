//! Streams a tar archive, keeping of each member only what it is.

use std::cell::Cell;
use std::io::{self, Read};

use crate::model::platform::Elf;

/// The most members that an archive, or all of an image's layers, may have.
pub const MAX_ENTRIES: usize = 2_000_000;
/// Linux reads this much of a script's first line.
const START: u64 = 256;
const MAX_PATH: usize = 4096;
/// The headers of one member, with its long names and attributes.
const MAX_HEADERS: u64 = 4 << 20;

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

/// Fails once more is read than is allowed. The tar reader holds a member's headers in memory.
struct Allowance<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Allowance<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(n as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("a member's headers are past the limit of 4 MiB"))?);
        Ok(n)
    }
}

/// Each member in order, under its path without `./`, `..` or a leading or trailing `/`.
pub fn read(tar: impl Read) -> io::Result<Vec<(String, Entry)>> {
    let allowed = Cell::new(MAX_HEADERS);
    let mut archive = tar::Archive::new(Allowance(tar, &allowed));
    let (mut entries, mut start) = (Vec::new(), Vec::new());
    for member in archive.entries()? {
        let mut member = member?;
        allowed.set(member.size().saturating_add(MAX_HEADERS));
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&member.link_name_bytes().unwrap_or_default()).into_owned();
        if entries.len() == MAX_ENTRIES || path.len().max(target.len()) > MAX_PATH {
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
        entries.push((clean(&path), entry));
    }
    Ok(entries)
}

pub fn too_many() -> io::Error {
    io::Error::other(format!("it is past the limit of {MAX_ENTRIES} files, or {MAX_PATH} bytes in a path"))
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
