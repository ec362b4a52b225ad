//! Requirement lists: finding them, reading them, and resolving them into a [`Plan`].

pub mod builtin;
mod components;
pub mod edit;
mod entries;
pub mod formats;
pub mod forms;
mod merge;
mod mirrors;
pub mod model;
pub mod plan;
mod resolve;
mod vars;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Class, Error, IoContext, Origin, Result};
use crate::platform::Arch;

pub use mirrors::Mirrors;
pub use plan::{Plan, Selection, Want};

/// The largest list that is read.
pub const MAX_SIZE: u64 = 16 << 20;

/// One file's content, in whatever format it was written.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its path, for messages; relative paths in it start from its folder.
    pub file: Arc<str>,
    /// The architecture whose folder it is in.
    pub arch: Option<Arch>,
    pub list: model::List,
}

impl Source {
    pub fn at(&self, line: u32) -> Origin {
        Origin::new(self.file.clone(), line)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Lists {
    pub sources: Vec<Source>,
    /// What a reader could not carry over, each with its place.
    pub warnings: Vec<(Origin, String)>,
}

impl Lists {
    /// Reads files and folders of lists.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut lists = Self::default();
        for path in paths {
            if path.is_dir() {
                lists.load_folder(path)?;
            } else if path.exists() {
                lists.load_file(path, crate::fs::parent(path).file_name().and_then(folder_arch))?;
            } else {
                return Err(Error::invalid(format!("there are no lists at {}", path.display()))
                    .hint("name a folder or file with -r, or write the catalogue out with `stowage init`"));
            }
        }
        Ok(lists)
    }

    fn load_folder(&mut self, folder: &Path) -> Result<()> {
        if formats::read_folder(folder, self)? {
            return Ok(());
        }
        let before = self.sources.len();
        let own = folder.file_name().and_then(folder_arch);
        for path in children(folder)? {
            if !path.is_dir() {
                self.load_if_list(&path, own)?;
            } else if let Some(arch) = path.file_name().and_then(folder_arch) {
                let before = self.sources.len();
                for path in children(&path)? {
                    self.load_if_list(&path, Some(arch))?;
                }
                if self.sources.len() == before {
                    // An empty folder still says that its architecture is wanted.
                    let file = path.display().to_string().into();
                    self.sources.push(Source { file, arch: Some(arch), list: model::List::default() });
                }
            }
        }
        if self.sources.len() == before {
            return Err(Error::invalid(format!("there are no lists in {}", folder.display()))
                .hint("a list is a .yml, .yaml, .txt or .list file there, or in amd64/ or arm64/ below it"));
        }
        Ok(())
    }

    fn load_if_list(&mut self, path: &Path, arch: Option<Arch>) -> Result<()> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let prose = path
            .file_stem()
            .is_some_and(|stem| ["readme", "license", "notes"].iter().any(|s| stem.eq_ignore_ascii_case(s)));
        if !path.is_dir() && !prose && ["yml", "yaml", "txt", "list"].iter().any(|known| extension == *known)
        {
            self.load_file(path, arch)?;
        }
        Ok(())
    }

    pub fn load_file(&mut self, path: &Path, arch: Option<Arch>) -> Result<()> {
        let text = crate::text::read(path, MAX_SIZE)?;
        formats::read(&text, &path.display().to_string(), arch, self)
    }
}

/// The architecture that a folder is named for.
pub fn folder_arch(name: &std::ffi::OsStr) -> Option<Arch> {
    name.to_str()?.parse().ok()
}

/// A folder's entries, sorted, without the hidden ones.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.doing("read", folder).map_err(|error| error.with_class(Class::Invalid))?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible.map(std::fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}
