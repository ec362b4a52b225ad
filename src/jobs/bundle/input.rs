//! Turns the paths given to `import` into sources: stores, archives in one or more files, and streams.
//!
//! The parts of a split bundle may come in any order, and are put together here with the table in `parts`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::archive::{self, BLOCK};
use super::parts::{self, Loose, Table};
use super::stream::{Input, Piece};
use crate::store::Store;
use crate::util::error::{Error, IoContext, Result};
use crate::util::wording::some_of;

/// One thing to import from.
pub enum ImportSource {
    /// A folder or a bucket.
    Store(PathBuf, Store),
    /// An archive in regular files: one file, or the parts of a split bundle in order.
    Pieces(Vec<Piece>),
    /// A pipe or a device, or `-`.
    Stream(PathBuf),
}

impl ImportSource {
    /// Classifies one path. If `FILE` does not exist and its first part `FILE.000` does, that part is meant.
    pub fn at(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stream(path.into()));
        }
        if Store::is_meant(path) {
            return Ok(Self::Store(path.into(), Store::named(path)?));
        }
        let first = parts::part_path(path, 0);
        let path = if !path.exists() && first.exists() { first } else { path.into() };
        let meta = std::fs::metadata(&path).doing("read", &path)?;
        Ok(match meta.file_type() {
            kind if kind.is_file() => Self::Pieces(vec![Piece { path, length: meta.len(), doubted: false }]),
            _ => Self::Stream(path),
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Store(path, _) | Self::Stream(path) => path,
            Self::Pieces(pieces) => pieces.first().map_or(Path::new(""), |piece| &piece.path),
        }
    }

    /// The source's name in messages.
    pub fn name(&self) -> String {
        match self {
            Self::Stream(path) if path == Path::new("-") => "standard input".into(),
            Self::Pieces(pieces) if pieces.len() > 1 => {
                format!("{} ({} parts)", self.path().display(), pieces.len())
            }
            _ => self.path().display().to_string(),
        }
    }

    /// Opens the source's bytes, decompressing them if needed.
    pub fn open(&self) -> Result<Input> {
        let path = self.path();
        let stream: Box<dyn Read> = match self {
            // A plain tar is read in place, which allows skipping. A compressed one can only be read as a
            // stream.
            Self::Pieces(pieces) if starts_as_tar(path)? => return Ok(Input::of_pieces(pieces.clone())),
            _ if path != Path::new("-") => Box::new(File::open(path).doing("read", path)?),
            _ if io::stdin().is_terminal() => {
                return Err(Error::invalid("it is a terminal").hint("pipe a bundle in, or name its file"));
            }
            _ => Box::new(io::stdin()),
        };
        // A block device goes on past the end of the archive that was written to it.
        let endless = std::fs::metadata(path).is_ok_and(|meta| meta.file_type().is_block_device());
        Ok(Input::of_stream(crate::util::compress::reader(stream).doing("read", path)?, endless))
    }
}

fn starts_as_tar(path: &Path) -> Result<bool> {
    let mut block = [0; BLOCK as usize];
    Ok(File::open(path).doing("read", path)?.read_exact(&mut block).is_ok() && archive::is_header(&block))
}

/// Whether a file can be an archive of its own: a tar, compressed or not.
pub fn is_archive(path: &Path) -> bool {
    let mut block = [0; BLOCK as usize];
    let read = File::open(path)
        .and_then(crate::util::compress::reader)
        .and_then(|mut reader| reader.read_exact(&mut block));
    read.is_ok() && archive::is_header(&block)
}

/// Groups `paths` into sources, in the order given. Fails if a split bundle lacks a part, or a file belongs
/// to no source.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<ImportSource>> {
    if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
        return Err(Error::invalid("`-` can be given only once"));
    }
    // First set apart the first parts of split bundles, and the files that may be later parts. `place` is a
    // path's position among the arguments, by which the sources are sorted at the end.
    let mut sources = Vec::new();
    let mut firsts = Vec::<(usize, Piece, Table)>::new();
    let mut files = Vec::new();
    let mut joined = false;
    for (place, path) in paths.iter().enumerate() {
        match ImportSource::at(path)? {
            ImportSource::Pieces(mut pieces) => {
                let piece = pieces.remove(0);
                match Table::of(&piece)? {
                    // There is only one part, or the parts have been joined again.
                    Some(table) if piece.length >= table.size => {
                        joined = true;
                        sources.push((place, ImportSource::Pieces(vec![piece])))
                    }
                    // The same first part was named twice.
                    Some(_) if firsts.iter().any(|(_, first, _)| first.path == piece.path) => {}
                    Some(table) => firsts.push((place, piece, table)),
                    None => files.push((place, piece)),
                }
            }
            other => sources.push((place, other)),
        }
    }
    files.sort_by_cached_key(|(_, piece)| (parts::number(&piece.path), piece.path.clone()));
    // Whether a file is an archive of its own. One with a later part's number is not, even if it happens to
    // start at a tar header.
    let whole = |piece: &Piece| {
        parts::number(&piece.path).is_none_or(|number| number == 0) && is_archive(&piece.path)
    };
    // If no later part was named, look for the later parts beside each first part.
    let discover = files.iter().all(|(_, piece)| whole(piece));
    let mut loose: Vec<Loose> = Vec::new();
    for (_, piece) in &files {
        loose.push(Loose::new(piece.clone())?);
    }
    for (_, first, table) in
        firsts.iter().filter(|(_, first, _)| discover && parts::number(&first.path) == Some(0))
    {
        for number in 1..table.count() {
            let path = parts::part_path(&first.path.with_extension(""), number);
            if let Ok(meta) = std::fs::metadata(&path) {
                loose.push(Loose::new(Piece { path, length: meta.len(), doubted: false })?);
            }
        }
    }
    // Give each split bundle its parts. A file that none claims is an archive of its own, or a stray.
    let mut claimed = vec![false; loose.len()];
    let assembled: Vec<_> = firsts
        .iter()
        .map(|(place, first, table)| (*place, table.assemble(first, &loose, &mut claimed)))
        .collect();
    let mut strays = Vec::new();
    for ((place, piece), _) in files.into_iter().zip(claimed).filter(|(_, claimed)| !claimed) {
        // An unrecognised file that came alone goes to the tar reader, which gives the most exact error.
        if whole(&piece)
            || starts_a_layout(&piece)
            || (paths.len() == 1 && parts::number(&piece.path).is_none())
        {
            sources.push((place, ImportSource::Pieces(vec![piece])));
        } else {
            strays.push(piece.path);
        }
    }
    let names: Vec<_> = strays.iter().map(|path| path.display()).collect();
    for (place, pieces) in assembled {
        let pieces = pieces.map_err(|mut error| {
            if !names.is_empty() {
                error.message += &format!("; what does not fit in it: {}", some_of(&names, 10));
            }
            error
        })?;
        sources.push((place, ImportSource::Pieces(pieces)));
    }
    if !strays.is_empty() {
        return Err(stray(&strays, joined || !firsts.is_empty()));
    }
    sources.sort_by_key(|(place, _)| *place);
    Ok(sources.into_iter().map(|(_, source)| source).collect())
}

/// Whether the file's first tar entry is `oci-layout`, as in every bundle.
fn starts_a_layout(piece: &Piece) -> bool {
    let first = archive::Archive::new(Input::of_pieces(vec![piece.clone()])).next();
    first.ok().flatten().is_some_and(|entry| entry.name == super::header::LAYOUT)
}

/// The error for files that are neither archives nor parts of a bundle that was given.
fn stray(paths: &[PathBuf], beside_a_whole_bundle: bool) -> Error {
    let names: Vec<_> = paths.iter().map(|path| path.display()).collect();
    let names = some_of(&names, 10);
    if beside_a_whole_bundle {
        return Error::failed(format!(
            "{names}: not part of the bundle, so perhaps left from another export"
        ))
        .hint("leave that out and run again; the store is unchanged");
    }
    let numbered = paths.iter().find(|path| parts::number(path).is_some());
    let first =
        numbered.map(|path| format!(", {},", parts::part_path(&path.with_extension(""), 0).display()));
    Error::failed(format!(
        "{names}: not an archive, and the first part of a bundle{} is missing or damaged",
        first.unwrap_or_default()
    ))
    .hint("give all the parts; pieces that another tool cut go through `cat PIECE… | stowage import -`")
}
