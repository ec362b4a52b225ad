//! Reads a tar or zip archive for syft: first to see what it holds, and then to unpack it.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::sniff::{self, Format, Sort};
use crate::contents::syft::write_file;
use crate::store::BlobReader;
use crate::util::compress;
use crate::util::error::{Error, Result};
use crate::util::members::Tar;
use crate::util::unpack::Budget;
use crate::util::wording::excerpt;

/// What a file holds, as far as that can be seen without syft. Each path starts with `/`.
#[derive(Default)]
pub struct Survey {
    /// The bytes that it unpacks to.
    pub size: u64,
    /// Its programs, inner archives and packages of Node.js.
    pub software: Vec<String>,
    /// Its files of an unknown form.
    pub unknown: Vec<String>,
}

/// Reads the whole archive, and writes nothing. Fails if it is damaged, too large, or one of container images.
pub fn survey(archive: BlobReader, format: Format) -> Result<Survey> {
    let mut survey = Survey::default();
    for_each_file(archive, format, &mut |path, size, content| {
        if path == Path::new("oci-layout") || path == Path::new("repositories") {
            return Err(Error::failed(
                "it is an archive of images, which are looked into only under `images:`",
            ));
        }
        let path = format!("/{}", path.display());
        survey.size += size;
        match Sort::of(&path, &mut *content) {
            Sort::Data if sniff::is_installed_package(&path) => survey.software.push(path),
            Sort::Data => {}
            Sort::Program | Sort::Archive(_) => survey.software.push(path),
            Sort::Unknown => survey.unknown.push(path),
        }
        io::copy(content, &mut io::sink()).map(drop).map_err(unreadable)
    })?;
    Ok(survey)
}

/// Writes the archive's plain files. It makes no links, so syft reads nothing outside `folder`.
pub fn unpack(archive: BlobReader, format: Format, folder: &Path) -> Result<()> {
    for_each_file(archive, format, &mut |path, _, content| write_file(&folder.join(path), content))
}

/// Whether a zip has only documents, as a database of advisories does. Only its table of names is read.
pub fn is_zip_of_data(archive: BlobReader) -> bool {
    let is_data = |name: &str| {
        let is_document = ["json", "txt", "md", "csv"].contains(&&*sniff::extension(name));
        // These two list a program's packages.
        let lists_packages = name.ends_with("lock.json") || name.ends_with("requirements.txt");
        name.ends_with('/') || (is_document && !lists_packages)
    };
    let Ok(zip) = zip::ZipArchive::new(io::BufReader::new(archive)) else { return false };
    zip.file_names().all(|name| name.is_ok_and(|name| is_data(&name)))
}

/// Takes a file's relative path, its size and its bytes.
type Visitor<'a> = dyn FnMut(&Path, u64, &mut dyn Read) -> Result<()> + 'a;

/// Visits each plain file, within the limits of a [`Budget`].
fn for_each_file(archive: BlobReader, format: Format, visit: &mut Visitor<'_>) -> Result<()> {
    let mut budget = Budget::default();
    match format {
        Format::Tar => {
            let mut tar = Tar::new(compress::reader(archive).map_err(unreadable)?);
            for member in tar.members().map_err(unreadable)? {
                let mut member = member.map_err(unreadable)?;
                budget.spend(member.size())?;
                let entry_type = member.header().entry_type();
                if entry_type.is_file() || entry_type.is_contiguous() || entry_type.is_gnu_sparse() {
                    let path = inner_path(&member.path().map_err(unreadable)?)?;
                    visit(&path, member.size(), &mut member)?;
                }
            }
        }
        Format::Zip => {
            let mut zip = zip::ZipArchive::new(io::BufReader::new(archive)).map_err(unreadable)?;
            for position in 0..zip.len() {
                let member = zip.by_index(position).map_err(unreadable)?;
                let size = member.size();
                budget.spend(size)?;
                if member.is_file() {
                    let path = inner_path(Path::new(&*String::from_utf8_lossy(member.name_raw())))?;
                    visit(&path, size, &mut member.take(size))?;
                }
            }
        }
    }
    Ok(())
}

/// A member's path without a leading `/` or `./`. Fails if it would lead out of the folder.
fn inner_path(path: &Path) -> Result<PathBuf> {
    let inner = PathBuf::from_iter(path.components().filter(|step| matches!(step, Component::Normal(_))));
    if inner.as_os_str().is_empty() || path.components().any(|step| step == Component::ParentDir) {
        return Err(unreadable(format!("it has a file at `{}`", path.display())));
    }
    Ok(inner)
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("it cannot be unpacked: {}", excerpt(&cause.to_string(), 200)))
}
