//! Pins and stores a file that is a trusted root, with the same bytes that the run checks signatures against.

use super::Taken;
use crate::fetch::job::Job;
use crate::fetch::outcome::Status;
use crate::kinds::file::entry::File;
use crate::kinds::file::pin::FilePin;
use crate::kinds::file::{answer, trusted_root};
use crate::model::digest::Checksum;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::plan::trusted_root::RootContent;
use crate::util::error::Result;
use crate::util::fs::blocking;

pub async fn take(job: &Job, file: &File) -> Result<Taken> {
    let name = file.url.name();
    let root = trusted_root::content(job, file).await?;
    let digest = root.digest();
    let size = root.bytes().len() as u64;
    let source = (file.trusted_root == Some(RootContent::AtUrl)).then(|| file.url.to_string());
    let pin = FilePin {
        digest: trusted_root::standing_pin(job, file).unwrap_or(Checksum::Sha256(digest)),
        source: source.clone(),
        accepted: None,
    };
    if job.lock.files.get(&name) != Some(&pin) {
        job.may_pin()?;
    }
    let blob = Descriptor::new(OCTET_STREAM, digest, size);
    let is_held = answer::lookup(&job.view, &name).is_some_and(|held| held.digest() == digest);
    let status = match job.writer.clone() {
        _ if is_held && job.view.store.has(&blob) => Status::Present,
        Some(writer) => {
            blocking(move || writer.put(root.bytes(), Some(digest))).await?;
            Status::Fetched
        }
        None => Status::Resolved,
    };
    let blob = job.writer.is_some().then_some(blob);
    Ok(Taken { pin: Some(pin), status, blob, size: Some(size), source })
}
