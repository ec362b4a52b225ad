//! Pins and stores a file that a list names with `path:`.

use super::Taken;
use crate::fetch::job::Job;
use crate::fetch::outcome::Status;
use crate::fetch::own;
use crate::kinds::file::answer;
use crate::kinds::file::entry::File;
use crate::kinds::file::pin::FilePin;
use crate::model::digest::Checksum;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::plan::own::Own;
use crate::util::error::Result;

/// Takes what the path has now, whatever the lock says.
pub async fn take(job: &Job, file: &File, on_disk: &Own) -> Result<Taken> {
    let name = file.url.name();
    let content = on_disk.content()?;
    let pin = FilePin { digest: Checksum::Sha256(content.digest), source: None, accepted: None };
    if job.lock.files.get(&name) != Some(&pin) {
        job.may_pin().map_err(|error| error.context(on_disk.path.display()))?;
    }
    let blob = Descriptor::new(OCTET_STREAM, content.digest, content.size);
    let is_held = answer::lookup(&job.view, &name).is_some_and(|held| held.digest() == content.digest);
    let status = match is_held && job.view.store.has(&blob) {
        true => Status::Present,
        false => own::bring(job, on_disk).await?,
    };
    let blob = job.writer.is_some().then_some(blob);
    Ok(Taken { pin: Some(pin), status, blob, size: Some(content.size), source: Some(name) })
}
