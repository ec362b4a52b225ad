//! Requirement lists: finding them, reading them, and resolving them into a [`Plan`].

pub mod builtin;
pub mod edit;
pub mod formats;

use std::path::{Path, PathBuf};

use crate::compat::Loader;
use crate::compat::files::folder_arch;
use crate::model::platform::Arch;
use crate::plan::list::{self, Lists, MAX_SIZE, Source};
use crate::util::error::{Error, Origin, Result};
use crate::util::fs::children;

impl Lists {
    /// Reads files and folders of lists.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut lists = Self::default();
        for path in paths {
            if path.is_dir() {
                lists.load_folder(path)?;
            } else if path.exists() {
                lists.load_file(path, crate::util::fs::parent(path).file_name().and_then(folder_arch))?;
            } else {
                return Err(Error::invalid(format!("there are no lists at {}", path.display()))
                    .hint("name a folder or file with -r, or write the catalogue out with `stowage init`"));
            }
        }
        Ok(lists)
    }

    /// Reads the lists in a subfolder that is named for an architecture. Any other subfolder is skipped, with
    /// a warning if it has lists and its name looks like a misspelt architecture.
    fn load_below(&mut self, folder: &Path) -> Result<()> {
        let name = folder.file_name().unwrap_or_default();
        let file = folder.display().to_string();
        let lists = || children(folder).map(|paths| paths.into_iter().filter(|path| is_list(path)));
        if let Some(arch) = folder_arch(name) {
            let before = self.sources.len();
            lists()?.try_for_each(|path| self.load_file(&path, Some(arch)))?;
            if self.sources.len() == before {
                // An empty folder still says that its architecture is wanted.
                self.sources.push(Source {
                    file: file.into(),
                    arch: Some(arch),
                    list: list::List::default(),
                });
            }
        } else if let Some(meant) = misspelt_arch(&name.to_string_lossy())
            && lists().is_ok_and(|mut lists| lists.next().is_some())
        {
            let warning = format!("the lists in this folder are not read; did you mean `{meant}`?");
            self.warnings.push((Origin::new(file, 0), warning));
        }
        Ok(())
    }
}

/// Whether a file that is found in a folder of lists is read as a list, judged by its name.
fn is_list(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    [".yml", ".yaml", ".txt", ".list"].iter().any(|end| name.ends_with(end))
        && !["readme.txt", "license.txt", "notes.txt"].contains(&name.as_str())
        && !path.is_dir()
}

/// The architecture that a folder such as `arm46` or `linux-arm64` is most likely meant for.
fn misspelt_arch(name: &str) -> Option<&'static str> {
    let name = name.trim_start_matches("linux").trim_start_matches(['-', '_']);
    crate::util::wording::nearest(name, &["amd64", "arm64", "x86_64", "aarch64"])
}

impl Loader for Lists {
    fn lists(&mut self) -> &mut Lists {
        self
    }

    fn load_folder(&mut self, folder: &Path) -> Result<()> {
        if crate::compat::read_folder(folder, self)? {
            return Ok(());
        }
        let before = self.sources.len();
        self.load_children(folder, |_| false)?;
        if self.sources.len() == before {
            return Err(Error::invalid(format!("there are no lists in {}", folder.display()))
                .hint("a list is a .yml, .yaml, .txt or .list file there, or in amd64/ or arm64/ below it"));
        }
        Ok(())
    }

    fn load_children(&mut self, folder: &Path, skip: impl Fn(&Path) -> bool) -> Result<()> {
        for path in children(folder)?.iter().filter(|path| !skip(path)) {
            if is_list(path) {
                self.load_file(path, folder.file_name().and_then(folder_arch))?;
            } else if path.is_dir() {
                self.load_below(path)?;
            }
        }
        Ok(())
    }

    fn load_file(&mut self, path: &Path, arch: Option<Arch>) -> Result<()> {
        let text = crate::util::text::read(path, MAX_SIZE)?;
        formats::read(&text, &path.display().to_string(), arch, self)
    }
}
