//! Writes what `init` adds to a site into new files, all of them or none.

use std::path::{Path, PathBuf};

use super::addition::Addition;
use super::site::Site;
use super::{CATALOGUE, Choice, excerpt};
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

/// What `init` has done.
pub struct Outcome {
    /// The new files.
    pub files: Vec<PathBuf>,
    /// The chosen components that the site has already.
    pub kept: Vec<String>,
}

/// Adds the chosen part of the catalogue to the lists in `folder`. A site that has lists gets the whole
/// catalogue only with `force`.
pub fn write(folder: &Path, choice: &Choice, force: bool) -> Result<Outcome> {
    let catalogue = super::load()?;
    let site = Site::read(folder)?;
    let addition = Addition::new(&catalogue, &site, choice)?;
    let mut texts = Vec::new();
    for file in CATALOGUE.files() {
        let text = excerpt::of(file.contents_utf8().unwrap_or_default(), &addition);
        texts.extend(text.map(|text| (free_path(folder, file.path()), text)));
    }
    if choice.is_whole() && !site.is_new() && !texts.is_empty() && !force {
        return Err(Error::invalid(format!("{} has lists already", folder.display())).hint(
            "say what to add with --component or --distro, or pass --force to add all that they lack",
        ));
    }
    std::fs::create_dir_all(folder).doing("create", folder)?;
    let mut files = Vec::new();
    if let Err(error) = create(&texts, &mut files).and_then(|()| check(folder, &site, &files)) {
        for path in &files {
            std::fs::remove_file(path).doing("remove", path)?;
        }
        return Err(error.context("nothing was added"));
    }
    Ok(Outcome { files, kept: addition.kept.iter().map(|name| (*name).to_owned()).collect() })
}

/// `name` in `folder`, or if that is taken, a numbered name such as `addons-2.yml`.
fn free_path(folder: &Path, name: &Path) -> PathBuf {
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    let mut path = folder.join(name);
    let mut number = 1;
    while path.symlink_metadata().is_ok() {
        number += 1;
        path = folder.join(format!("{stem}-{number}.yml"));
    }
    path
}

/// Writes each text to its path, and notes in `created` the files that it has made.
fn create(texts: &[(PathBuf, String)], created: &mut Vec<PathBuf>) -> Result<()> {
    for (path, text) in texts {
        // This fails if somebody else has taken the name meanwhile.
        std::fs::File::create_new(path).doing("create", path)?;
        created.push(path.clone());
        fs::replace(path, text.as_bytes())?;
    }
    Ok(())
}

/// Fails unless the new `files` are read with the site's lists, and those still resolve if they did `before`.
fn check(folder: &Path, before: &Site, files: &[PathBuf]) -> Result<()> {
    let after = Site::read(folder)?;
    let is_read =
        |path: &PathBuf| after.lists.sources.iter().any(|source| *source.file == *path.to_string_lossy());
    if !files.iter().all(is_read) {
        return Err(Error::invalid(format!(
            "{} is another tool's folder, in which new lists are not read",
            folder.display()
        ))
        .hint("name another folder, and pass both with -r"));
    }
    match after.kubernetes {
        Err(error) if before.kubernetes.is_ok() => Err(error),
        _ => Ok(()),
    }
}
