//! The catalogue that is embedded in the binary.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::formats;
use crate::kinds::common::entries::list::Lists;
use crate::util::error::{Error, IoContext, Result};

static CATALOGUE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/requirements");

pub fn load() -> Result<Lists> {
    let mut lists = Lists::default();
    for file in CATALOGUE.files() {
        let name = format!("builtin/{}", file.path().display());
        formats::read(&crate::util::text::decode(file.contents(), &name)?, &name, None, &mut lists)?;
    }
    Ok(lists)
}

/// Writes the catalogue into `folder`. Without `force`, a file with other content stops it first.
pub fn write(folder: &Path, force: bool) -> Result<Vec<PathBuf>> {
    let files: Vec<_> = CATALOGUE.files().map(|file| (folder.join(file.path()), file.contents())).collect();
    let edited = files.iter().find(|(path, ours)| std::fs::read(path).is_ok_and(|theirs| theirs != *ours));
    if let (Some((path, _)), false) = (edited, force) {
        return Err(Error::invalid(format!("{} exists, with other content", path.display()))
            .hint("name another folder, or pass --force to overwrite it"));
    }
    std::fs::create_dir_all(folder).doing("create", folder)?;
    files
        .into_iter()
        .map(|(path, contents)| crate::util::fs::replace(&path, contents).map(|()| path))
        .collect()
}
