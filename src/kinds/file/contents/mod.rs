//! What is inside a file: syft looks into programs, and into archives of them.

mod archive;
mod sniff;

use std::collections::BTreeSet;
use std::io::Read;

use super::Files;
use crate::contents::syft::{Form, Syft, Workspace, open_verified, write_file};
use crate::contents::{Author, Contents, Sbom, Scanned, Subject};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::store::{Artifact, BlobReader, Store, View};
use crate::util::compress;
use crate::util::error::Result;
use crate::util::unpack::Budget;
use crate::util::wording::{excerpt, some_of};
use archive::Survey;
use sniff::{Format, Sort};

impl Scanned for Files {
    fn parts(&self, record: &Artifact) -> Vec<(Digest, BTreeSet<Arch>)> {
        vec![(record.digest(), record.arches.clone())]
    }

    fn without_syft(&self, view: &View, subject: &Subject<'_>) -> Result<Option<Contents>> {
        let blob = view.store.open_blob(&subject.digest)?;
        Ok(match Sort::of(&file_name(subject.record), blob.clone()) {
            Sort::Data => Some(Contents::NoSoftware),
            Sort::Archive(Format::Zip) if archive::is_zip_of_data(blob) => Some(Contents::NoSoftware),
            Sort::Unknown => Some(Contents::NotLookedInto("it is neither a program nor a tar or zip".into())),
            Sort::Program | Sort::Archive(_) => None,
        })
    }

    fn scan(&self, store: &Store, subject: &Subject<'_>, syft: &Syft) -> Result<Sbom> {
        let blob = open_verified(store, &subject.digest)?;
        let name = file_name(subject.record);
        let sort = Sort::of(&name, blob.clone());
        let survey = match sort {
            Sort::Archive(format) => archive::survey(blob.clone(), format),
            _ => survey_program(&name, blob.clone()),
        };
        // The bytes are verified, so a failure here is theirs, and another run would meet it again.
        let survey = match survey {
            Ok(survey) => survey,
            Err(error) => {
                return Ok(Sbom { unread: vec![error.message], ..Sbom::new(Author::Itself, Vec::new()) });
            }
        };
        let workspace = Workspace::with_room(survey.size)?;
        match sort {
            Sort::Archive(format) => archive::unpack(blob, format, &workspace.input())?,
            _ => write_file(
                &workspace.input().join(&name),
                compress::reader(blob).map_err(archive::unreadable)?,
            )?,
        }
        let mut sbom = syft.scan(&workspace, Form::Files)?;
        sbom.unread.extend(passed_over(&survey, &sbom));
        Ok(sbom)
    }
}

/// The name that syft is to see, since it knows some programs only by theirs.
fn file_name(record: &Artifact) -> String {
    let name = record.name.parse::<HttpUrl>().map(|url| url.basename()).unwrap_or_default();
    let name = sniff::without_compression(&name);
    let is_plain = !name.contains(['/', '\0']) && !name.trim_matches('.').is_empty() && name.len() < 256;
    if is_plain { name.to_owned() } else { "program".to_owned() }
}

/// The survey of one program, which may be compressed.
fn survey_program(name: &str, blob: BlobReader) -> Result<Survey> {
    let mut content = compress::reader(blob).map_err(archive::unreadable)?.take(Budget::MAX_SIZE + 1);
    let size = std::io::copy(&mut content, &mut std::io::sink()).map_err(archive::unreadable)?;
    Budget::default().spend(size)?;
    Ok(Survey { size, software: vec![format!("/{name}")], unknown: Vec::new() })
}

/// Names the programs and inner archives in which syft has found no package.
fn passed_over(survey: &Survey, sbom: &Sbom) -> Option<String> {
    let seen = BTreeSet::from_iter(sbom.packages.iter().filter_map(|package| package.location.as_ref()));
    // Beside programs, files of unknown form are their data. Alone, they may be anything, such as a disk image.
    let suspects = if survey.software.is_empty() { &survey.unknown } else { &survey.software };
    let paths = suspects.iter().filter(|path| !seen.contains(path));
    let paths = Vec::from_iter(paths.map(|path| excerpt(path, 200)));
    (!paths.is_empty()).then(|| format!("syft knows no package in {}", some_of(&paths, 10)))
}
