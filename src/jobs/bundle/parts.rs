//! Split bundles (`export --split`): the table of parts, and how `import` finds the parts again.
//!
//! The first part holds a table with a fingerprint of each later part, so parts are recognised even if
//! renamed. A fingerprint hashes only samples, so that a slow disk is not read twice.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::header;
use super::layout::Layout;
use super::stream::{Input, Piece};
use crate::model::digest::Hasher;
use crate::store::staging::COPY_AGAIN;
use crate::util::error::{Error, IoContext, Result};
use crate::util::wording::{size, some_of};

const MAX_PARTS: u64 = 100_000;
const MAX_TABLE: u64 = 8 << 20;
const SAMPLE: u64 = 2048;
const SAMPLES_IN_A_HALF: u64 = 8;

/// One hash for each half, so that a part with a flipped bit is still known by its other half.
type Fingerprint = [String; 2];

/// The content of `stowage-parts.json`: how a bundle was cut, and how to recognise each part.
#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    /// The size of all parts together.
    pub size: u64,
    part_size: u64,
    /// The fingerprints of the parts after the first, in order.
    fingerprints: Vec<Fingerprint>,
}

/// The path of a numbered part, such as `FILE.007`.
pub fn part_path(base: &Path, number: u64) -> PathBuf {
    let mut name = base.as_os_str().to_owned();
    name.push(format!(".{number:03}"));
    name.into()
}

/// The number that a part's name ends in.
pub fn number(path: &Path) -> Option<u64> {
    path.extension()?.to_str().filter(|digits| digits.len() >= 3)?.parse().ok()
}

/// Fingerprints a part of `length` bytes, by hashing evenly spaced samples of each half.
fn fingerprint(length: u64, read_at: impl Fn(u64, &mut [u8]) -> Result<()>) -> Result<Fingerprint> {
    let half = |start: u64, span: u64| {
        let mut hasher = Hasher::default();
        hasher.update(&length.to_be_bytes());
        let (samples, each) =
            if span <= SAMPLE * SAMPLES_IN_A_HALF { (1, span) } else { (SAMPLES_IN_A_HALF, SAMPLE) };
        let mut buffer = vec![0; each as usize];
        for sample in 0..samples {
            read_at(start + (span - each) * sample / (SAMPLES_IN_A_HALF - 1), &mut buffer)?;
            hasher.update(&buffer);
        }
        Ok::<_, Error>(hasher.finish().short())
    };
    Ok([half(0, length / 2)?, half(length / 2, length - length / 2)?])
}

/// Adds the table to a bundle that is to be cut every `part_size` bytes.
pub fn add_table(layout: &mut Layout, part_size: u64) -> Result<()> {
    let bytes = |table: &Table| serde_json::to_vec(table).map_err(|cause| Error::failed(cause.to_string()));
    let mut table = Table { size: 0, part_size, fingerprints: Vec::new() };
    // The table takes room itself, which may call for another part.
    while table.size != layout.size() {
        table.size = layout.size();
        let count = table.size.div_ceil(part_size);
        let blank = ["0".repeat(12), "0".repeat(12)];
        table.fingerprints = vec![blank; count.min(MAX_PARTS) as usize - 1];
        if layout.set_second(header::PARTS, bytes(&table)?) > part_size || count > MAX_PARTS {
            let part = size(part_size);
            let whole = size(table.size);
            return Err(Error::invalid(format!("parts of {part} are too small for a bundle of {whole}"))
                .hint("give --split a larger size, such as 500MB"));
        }
    }
    for number in 1..table.count() {
        let read = |offset, buffer: &mut [u8]| layout.read_at(number * part_size + offset, buffer);
        table.fingerprints[number as usize - 1] = fingerprint(table.length_of(number), read)?;
    }
    layout.set_second(header::PARTS, bytes(&table)?);
    Ok(())
}

impl Table {
    /// The table in `piece`, if that is the first part of a bundle.
    pub fn of(piece: &Piece) -> Result<Option<Self>> {
        let mut archive = Archive::new(Input::of_pieces(vec![piece.clone()]));
        let mut next_is = |name: &str| archive.next().ok().flatten().filter(|entry| entry.name == name);
        let Some(entry) = next_is(header::LAYOUT).and_then(|_| next_is(header::PARTS)) else {
            return Ok(None);
        };
        let named = |error: Error| error.context(piece.path.display());
        let bytes = if entry.size <= MAX_TABLE { archive.read_all().map_err(named)? } else { Vec::new() };
        let sound =
            |table: &Self| table.part_size > 0 && table.size.div_ceil(table.part_size) == table.count();
        let table = serde_json::from_slice(&bytes).ok().filter(sound);
        table.map(Some).ok_or_else(|| named(header::corrupt(header::PARTS)))
    }

    /// Whether `bytes` are a table as `export` writes it, with nothing added.
    pub fn has_exact_form(bytes: &[u8]) -> bool {
        let Ok(table) = serde_json::from_slice::<Self>(bytes) else { return false };
        let is_hash = |half: &String| half.len() == 12 && half.bytes().all(|byte| byte.is_ascii_hexdigit());
        table.count() <= MAX_PARTS
            && table.fingerprints.iter().flatten().all(is_hash)
            && serde_json::to_vec(&table).is_ok_and(|again| again == bytes)
    }

    /// The number of parts, including the first.
    pub fn count(&self) -> u64 {
        self.fingerprints.len() as u64 + 1
    }

    fn length_of(&self, number: u64) -> u64 {
        self.part_size.min(self.size - number * self.part_size)
    }

    /// Finds the later parts among `loose`, and returns all parts in order. Fails if one is missing or wrong.
    ///
    /// Sets `claimed[i]` if `loose[i]` is one of the parts, a copy of one, or a wrong file under a part's
    /// name.
    pub fn assemble(&self, first: &Piece, loose: &[Loose], claimed: &mut [bool]) -> Result<Vec<Piece>> {
        let mut by_half: HashMap<(usize, &str), Vec<usize>> = HashMap::new();
        let mut by_number: HashMap<u64, Vec<usize>> = HashMap::new();
        for (at, file) in loose.iter().enumerate() {
            for (half, hash) in file.fingerprint.iter().enumerate() {
                by_half.entry((half, hash)).or_default().push(at);
            }
            if let Some(part_number) = number(&file.piece.path) {
                by_number.entry(part_number).or_default().push(at);
            }
        }
        // `found[i]` is the position in `loose` of part `i + 1`.
        let mut found: Vec<Option<usize>> = vec![None; self.fingerprints.len()];
        let mut used = vec![false; loose.len()];
        // Parts can look alike, so match in four rounds: by both halves of the fingerprint, then by one, each
        // time trying the files with the right number first.
        for (named, halves) in [(true, 2), (false, 2), (true, 1), (false, 1)] {
            for (slot, wanted) in self.fingerprints.iter().enumerate().filter(|_| !loose.is_empty()) {
                if found[slot].is_some() {
                    continue;
                }
                let pools = match named {
                    true => [by_number.get(&(slot as u64 + 1)), None],
                    false => [0, 1].map(|half| by_half.get(&(half, wanted[half].as_str()))),
                };
                let fits = |at: &usize| {
                    !used[*at]
                        && wanted
                            .iter()
                            .zip(&loose[*at].fingerprint)
                            .filter(|(wanted, found)| wanted == found)
                            .count()
                            >= halves
                };
                found[slot] = pools.into_iter().flatten().flatten().copied().find(fits);
                if let Some(at) = found[slot] {
                    used[at] = true;
                }
            }
        }
        let known: std::collections::HashSet<&Fingerprint> = self.fingerprints.iter().collect();
        for (at, file) in loose.iter().enumerate() {
            claimed[at] |= used[at] || known.contains(&file.fingerprint);
        }
        let mut pieces = vec![first.clone()];
        let mut problems = Vec::new();
        if first.length != self.length_of(0) {
            problems.push(self.misfit(first, 0));
        }
        for ((number, at), wanted) in (1..).zip(found).zip(&self.fingerprints) {
            // A file that has this part's number and fits no part explains better than "missing" what is
            // wrong.
            let namesake = by_number.get(&number).into_iter().flatten().find(|at| !claimed[**at]).copied();
            match (at, namesake) {
                (Some(at), _) => {
                    pieces
                        .push(Piece { doubted: loose[at].fingerprint != *wanted, ..loose[at].piece.clone() });
                }
                (None, Some(at)) => {
                    claimed[at] = true;
                    problems.push(self.misfit(&loose[at].piece, number));
                }
                (None, None) => problems.push(match self::number(&first.path) {
                    Some(0) => {
                        format!("{} is missing", part_path(&first.path.with_extension(""), number).display())
                    }
                    _ => format!("the part that was written as .{number:03} is missing"),
                }),
            }
        }
        if problems.is_empty() {
            return Ok(pieces);
        }
        let name = first.path.display();
        let count = self.count();
        let error =
            Error::failed(format!("{name} starts a bundle of {count} parts, but {}", some_of(&problems, 10)));
        Err(match pieces.len() {
            1 if count > 2 && !loose.is_empty() => {
                error.hint(format!("no other part fits, so {name} may itself be left from another export"))
            }
            _ => error.hint(COPY_AGAIN),
        })
    }

    /// Explains why `piece` cannot be the part with this number.
    fn misfit(&self, piece: &Piece, number: u64) -> String {
        let name = piece.path.display();
        let has = piece.length;
        let wanted = self.length_of(number);
        if has < wanted {
            format!("{name} is cut short ({has} of {wanted} bytes) or from another export")
        } else {
            format!("{name} is from another export or damaged")
        }
    }
}

/// A file that may be a later part of some bundle.
pub struct Loose {
    pub piece: Piece,
    fingerprint: Fingerprint,
}

impl Loose {
    pub fn new(piece: Piece) -> Result<Self> {
        let file = File::open(&piece.path).doing("read", &piece.path)?;
        let read = |offset, buffer: &mut [u8]| file.read_exact_at(buffer, offset).doing("read", &piece.path);
        Ok(Self { fingerprint: fingerprint(piece.length, read)?, piece })
    }
}
