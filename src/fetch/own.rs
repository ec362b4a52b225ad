//! Copies a site's *own things*, which a list names with `path:`, into the store.

use super::job::Job;
use super::outcome::Status;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::plan::own::Own;
use crate::util::error::Result;
use crate::util::fs::blocking;

/// Makes sure that the store has the bytes, in a run that fetches. Other runs only count them.
pub async fn bring(job: &Job, own: &Own) -> Result<Status> {
    let content = own.content()?;
    let digest = content.digest;
    let is_stored = job.view.store.has(&Descriptor::new(OCTET_STREAM, digest, content.size));
    if !is_stored {
        job.count(digest, content.size);
    }
    let Some(writer) = job.writer.clone() else { return Ok(Status::Resolved) };
    if !is_stored {
        let reader = own.open()?;
        let copied = blocking(move || writer.put(reader, Some(digest))).await;
        copied.map_err(|error| error.context(format!("copying {}", own.path.display())))?;
    }
    Ok(Status::Fetched)
}
