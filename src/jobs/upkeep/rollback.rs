//! Undoes the last import, and nothing that was added after it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::imported::Imported;
use super::reach;
use crate::model::digest::Digest;
use crate::store::changes::Changes;
use crate::store::history::ROLLBACK;
use crate::store::{Artifact, Cause, Index, Kind, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document {
    /// The format's version.
    rollback: u32,
    /// `index.json` as it was.
    before: Box<RawValue>,
    /// The records that the import left, by their [`identity`].
    after: BTreeSet<Digest>,
    /// The needs as they were, if the import changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    needs: Option<Imported>,
}

pub struct Point {
    pub before: Index,
    after: BTreeSet<Digest>,
    needs: Option<Imported>,
}

/// Equal for two records only if they say the same.
pub fn identity(artifact: &Artifact) -> Digest {
    Digest::of(&serde_json::to_vec(&(artifact.root.digest, artifact)).unwrap_or_default())
}

/// The note of the way back from `after`. An import that changes nothing leaves the earlier one.
pub fn note(before: &Index, after: &Index, needs: Option<Imported>) -> Result<Vec<u8>> {
    let after = after.artifacts.iter().map(identity).collect();
    serde_json::from_slice(&before.to_bytes()?)
        .and_then(|before| serde_json::to_vec(&Document { rollback: FORMAT_VERSION, before, after, needs }))
        .map_err(|cause| Error::failed(cause.to_string()))
}

pub fn point(store: &Store) -> Result<Option<Point>> {
    let Some(bytes) = store.note()? else { return Ok(None) };
    let document = serde_json::from_slice::<Document>(&bytes).ok().filter(|d| d.rollback == FORMAT_VERSION);
    let point = document.and_then(|d| {
        Some(Point { before: Index::parse(d.before.get().as_bytes()).ok()?, after: d.after, needs: d.needs })
    });
    point.map(Some).ok_or_else(|| {
        Error::failed(format!("the rollback note of {store} is damaged, or a newer stowage wrote it"))
            .hint("`stowage gc --drop-rollback` gives the rollback up")
    })
}

/// Gives each name the records that it had, unless a download or push has changed it since.
pub fn roll_back(store: &Store, reporter: &dyn Reporter) -> Result<Changes> {
    let writer = Writer::exclusive(store, reporter)?;
    let Point { before, after, needs } = point(&writer)?.ok_or_else(|| {
        Error::failed("there is no import to roll back")
            .hint("only the last import can be undone, once, and not after `gc --unlisted`")
    })?;
    let (changes, later) =
        writer.edit_to_free(&Cause { always: true, ..Cause::command(ROLLBACK) }, |index| {
            let was = index.clone();
            let (earlier, held): (HashSet<Digest>, HashSet<Digest>) = (
                before.artifacts.iter().map(identity).collect(),
                was.artifacts.iter().map(identity).collect(),
            );
            let key = |artifact: &Artifact| (artifact.kind, artifact.name.clone());
            let new = |artifact: &&Artifact| {
                !after.contains(&identity(artifact)) && !earlier.contains(&identity(artifact))
            };
            let later: BTreeSet<(Kind, String)> = was.artifacts.iter().filter(new).map(key).collect();
            index.artifacts.retain(|artifact| later.contains(&key(artifact)));
            for artifact in before.artifacts.iter().filter(|artifact| !later.contains(&key(artifact))) {
                if !held.contains(&identity(artifact)) && !writer.holds(artifact.roots()) {
                    let name = reach::label(artifact);
                    return Err(Error::failed(format!(
                        "cannot roll back: blobs of {name} are gone from the store"
                    ))
                    .hint("import the bundle that had it instead"));
                }
                index.artifacts.push(artifact.clone());
            }
            Ok((Changes::between(&was, index), later))
        })?;
    needs.map_or(Ok(()), |needs| needs.write(&writer))?;
    writer.drop_note()?;
    if !later.is_empty() {
        let names: Vec<String> = later.into_iter().map(|(_, name)| name).collect();
        reporter.warn(&format!(
            "downloaded or pushed after the import, and left as it is: {}",
            some_of(&names, 20)
        ));
    }
    Ok(changes)
}
