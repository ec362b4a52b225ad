//! Checks that the programs in a downloaded tar archive are built for the architecture that it is listed for.
//!
//! A list may name a release's amd64 archive for arm64 by mistake, and no checksum would show that. So
//! `download --deep` and `preflight --deep` read the ELF header of each program in it.

use std::io::Read;

use super::entries::{self, FileType, is_library, split};
use super::{Verdict, runs_on};
use crate::model::digest::Digest;
use crate::model::platform::{Arch, Elf};
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

pub fn check(store: &Store, payload: &Digest, arch: Arch) -> Result<Verdict> {
    let unreadable = |cause: std::io::Error| {
        Error::failed(format!("cannot unpack the archive: {}", excerpt(&cause.to_string(), 100)))
            .hint("run `stowage verify` to see whether the store's copy is damaged")
    };
    let mut content = crate::util::compress::reader(store.open_blob(payload)?).map_err(unreadable)?;
    let mut start = Vec::new();
    content.by_ref().take(512).read_to_end(&mut start).map_err(unreadable)?;
    let mut verdict = Verdict::default();
    if let Some(machine) = Elf::sniff(&start).filter(|machine| !runs_on(*machine, arch)) {
        verdict.faults.push(format!("it is a program built for {machine}"));
    }
    // Only a tar has members to look at, and it has this mark in its first header.
    if start.get(257..262) != Some(b"ustar") {
        return Ok(verdict);
    }
    let members =
        entries::read(start.as_slice().chain(content), |entry| matches!(entry, FileType::Program(..)))
            .map_err(unreadable)?;
    let programs = members.iter().filter_map(|(path, entry)| match entry {
        FileType::Program(machine, executable)
            if (*executable || is_prominent(path)) && !is_library(path) =>
        {
            Some((path, *machine))
        }
        _ => None,
    });
    let (native, foreign): (Vec<_>, Vec<_>) = programs.partition(|(_, machine)| runs_on(*machine, arch));
    // If some programs do run, one for another machine is harmless when it lies deep in the archive
    // or has that machine in its name.
    let needed = foreign
        .iter()
        .filter(|(path, _)| native.is_empty() || (is_prominent(path) && !names_other(path, arch)));
    let needed: Vec<String> =
        needed.map(|(path, machine)| format!("{} ({machine})", excerpt(path, 200))).collect();
    if !needed.is_empty() {
        verdict.faults.push(format!("it holds programs for another machine: {}", some_of(&needed, 5)));
    }
    Ok(verdict)
}

/// Whether a file is at the top of the archive, in a top folder, or in a `bin` or `sbin`.
fn is_prominent(path: &str) -> bool {
    let (folder, _) = split(path);
    !folder.contains('/') || matches!(split(folder).1, "bin" | "sbin")
}

/// Whether a path names an architecture other than `arch`.
fn names_other(path: &str, arch: Arch) -> bool {
    let path = path.replace("x86_64", "amd64");
    path.split(|letter: char| !letter.is_ascii_alphanumeric())
        .any(|word| word.parse::<Arch>().is_ok_and(|named| named != arch))
}
