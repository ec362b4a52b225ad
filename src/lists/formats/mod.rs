//! One reader for each format of list. The format is told by the content.

mod native;
mod plain;

use std::path::Path;

use super::{Lists, Source};
use crate::error::Result;
use crate::platform::Arch;
use crate::yaml::{self, Duplicates};

/// Reads a folder that has another tool's layout. `false`: it has none.
pub fn read_folder(_folder: &Path, _into: &mut Lists) -> Result<bool> {
    Ok(false)
}

/// Reads one file's text. `arch` is that of the folder that it is in.
pub fn read(text: &str, file: &str, arch: Option<Arch>, into: &mut Lists) -> Result<()> {
    if plain::fits(text) {
        into.sources.push(Source { file: file.into(), arch, list: plain::read(text, file)? });
        return Ok(());
    }
    for document in yaml::documents(text, file, Duplicates::Refuse) {
        into.sources.push(Source { file: file.into(), arch, list: native::read(&document?, file)? });
    }
    Ok(())
}

/// The components that an Epiphany cluster manifest turns on.
pub fn epiphany_features(path: &Path, _lists: &Lists) -> Result<Vec<String>> {
    Err(crate::error::Error::invalid(format!("cannot read {}: not built yet", path.display())))
}
