//! An inventory lists the blobs that a store has. `list --inventory` writes one behind the air gap, and
//! `export --since` leaves those blobs out of the next bundle.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::store::Store;
use crate::util::error::{Origin, Result};

const FORMAT_VERSION: u32 = 1;

/// The content of an inventory file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// The format's version.
    inventory: u32,
    pub blobs: BTreeSet<Digest>,
}

impl Inventory {
    /// Lists the blobs that the store has and an artifact uses. `gc` may delete the others before the bundle
    /// arrives.
    pub fn of(store: &Store) -> Result<Self> {
        let graph = store.walk(store.index()?.roots());
        let mut blobs: BTreeSet<Digest> = (graph.blobs.iter().map(|blob| &blob.descriptor))
            .filter(|blob| store.has(blob))
            .map(|blob| blob.digest)
            .collect();
        for (digest, _) in &graph.unreadable {
            blobs.remove(digest);
        }
        Ok(Self { inventory: FORMAT_VERSION, blobs })
    }

    /// Parses `text`, which is the content of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            inventory: u32,
        }
        let at = |line: usize| Origin::new(path.display().to_string(), line as u32);
        let bad = |cause: serde_json::Error| {
            at(cause.line()).invalid(format!("neither a bundle, a report nor an inventory: {cause}")).hint(
                "make one on the far side with `stowage report -o FILE` or `stowage list --inventory > FILE`",
            )
        };
        match serde_json::from_str::<Version>(text).map_err(bad)?.inventory {
            FORMAT_VERSION => serde_json::from_str(text).map_err(bad),
            other => Err(at(0)
                .invalid(format!("it has format {other}, and this stowage reads up to {FORMAT_VERSION}"))
                .hint("use a newer stowage")),
        }
    }
}
