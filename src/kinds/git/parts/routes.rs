//! The paths below `/git/` for a commit's parts: the batch API and the downloads of Git LFS, which only
//! read, and the list of a commit's parts that `preflight --registry` asks for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use http::StatusCode;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::note::{Note, Pointer, kept_pointers};
use super::urls::{LFS_SUFFIX, configured_lfs_path};
use super::{LFS_MEDIA_TYPE, PARTS_ROUTE, check};
use crate::kinds::git::record::{self, Held, Repositories};
use crate::kinds::git::refs::Id;
use crate::model::digest::Digest;
use crate::routes::{Answer, Asked, Content, JSON, PATH, Refusal};
use crate::store::View;
use crate::store::names::requested_file_path;
use crate::util::error::{Error, Result};
use crate::util::sync::{Keyed, Shared};
use crate::util::wording::excerpt;

const BATCH: &str = "/objects/batch";
const OBJECTS: &str = "/objects/";
const NOT_MIRRORED: &str = "the mirror has only the LFS objects of the commits that its refs point at";

/// The size of each object of one LFS server.
type Sizes = HashMap<Digest, u64>;

#[derive(Deserialize)]
struct BatchRequest {
    operation: String,
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    size: u64,
}

/// Whether a path is that of the batch API, to which clients post.
pub fn is_batch(path: &str) -> bool {
    path.ends_with(BATCH)
}

/// Answers a request for one of these paths. `None` if it is for another.
pub fn answer(view: &View, asked: &Asked<'_>) -> Option<Answer> {
    let path = requested_file_path(asked.path.strip_prefix("/git/")?, None).0;
    if let Some(server) = path.strip_suffix(BATCH) {
        return Some(batch(view, server, asked));
    }
    if let Some((repository, commit)) = path.rsplit_once(PARTS_ROUTE) {
        return Some(list_parts(view, repository, commit.parse().ok()?));
    }
    let (server, oid) = path.rsplit_once(OBJECTS)?;
    Some(download(view, server, Digest::from_hex(oid).ok()?))
}

fn batch(view: &View, server: &str, asked: &Asked<'_>) -> Answer {
    let sizes = sizes(view, server)?;
    let request: BatchRequest = serde_json::from_slice(asked.body)
        .map_err(|cause| Refusal::bad_request("UNSUPPORTED", format!("not a Git LFS request: {cause}")))?;
    if request.operation != "download" {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "DENIED", "LFS objects can only be downloaded"));
    }
    let start = format!("{}/git/{}{OBJECTS}", asked.origin, utf8_percent_encode(server, PATH));
    let offer = |BatchObject { oid, size }: &BatchObject| -> Value {
        match Digest::from_hex(oid).ok().filter(|digest| sizes.get(digest) == Some(size)) {
            Some(digest) => {
                let href = format!("{start}{}", digest.hex());
                json!({"oid": oid, "size": size, "actions": {"download": {"href": href}}})
            }
            None => json!({"oid": oid, "size": size, "error": {"code": 404, "message": NOT_MIRRORED}}),
        }
    };
    let objects = Vec::from_iter(request.objects.iter().map(offer));
    Ok(Content::bytes(LFS_MEDIA_TYPE, json!({"transfer": "basic", "objects": objects}).to_string()))
}

fn download(view: &View, server: &str, digest: Digest) -> Answer {
    let size = *sizes(view, server)?.get(&digest).ok_or_else(|| Refusal::miss(NOT_MIRRORED))?;
    Ok(Content::blob(&Pointer { digest, size }.blob()))
}

fn list_parts(view: &View, repository: &str, commit: Id) -> Answer {
    let repositories = Repositories::of(view);
    let positions =
        repositories.0.get(record::bare(repository)).into_iter().flat_map(|held| held.records.values());
    let records = positions.map(|position| &view.artifacts[*position]);
    let mut at_commit =
        records.filter(|record| Held::of(record).is_some_and(|held| held.target.commit == commit));
    let record = at_commit.next().ok_or_else(|| Refusal::miss(format!("no ref points at {commit}")))?;
    let parts = check::parts_of(&view.store, record)?;
    let body = serde_json::to_vec(&parts).map_err(|cause| Error::failed(cause.to_string()))?;
    Ok(Content::bytes(JSON, body))
}

/// The same for all spellings of one LFS server's path.
fn server_key(path: &str) -> &str {
    record::bare(path.strip_suffix(LFS_SUFFIX).unwrap_or(path))
}

/// For each LFS server: the positions of the records whose objects it has. A record belongs to the server of
/// its repository, and to the one that its `.lfsconfig` names.
struct Servers(HashMap<String, Vec<usize>>);

impl Servers {
    fn of(view: &View) -> Self {
        let mut all = HashMap::<String, Vec<usize>>::new();
        for (position, record) in view.positions() {
            let Some(held) = Held::of(record) else { continue };
            let configured = Note::of(record).and_then(|note| configured_lfs_path(&note.lfs_url?));
            for path in [record::path(&held.repo)].into_iter().chain(configured) {
                all.entry(server_key(&path).to_owned()).or_default().push(position);
            }
        }
        Self(all)
    }
}

/// The objects of an LFS server, which are read once for each view.
fn sizes(view: &View, server: &str) -> Result<Arc<Sizes>, Refusal> {
    let key = server_key(server);
    let servers = view.derived(|| Servers::of(view));
    let positions = servers
        .0
        .get(key)
        .ok_or_else(|| Refusal::miss(format!("no Git repository {}", excerpt(key, 300))))?;
    let cache = view.derived(Keyed::<String, Shared<Option<Arc<Sizes>>>>::default);
    let cell = cache.get_or(key.to_owned(), Shared::default);
    let mut cell = cell.get();
    if let Some(sizes) = &*cell {
        return Ok(sizes.clone());
    }
    let mut sizes = Sizes::new();
    let mut keepers = HashSet::new();
    for record in positions.iter().map(|position| &view.artifacts[*position]) {
        if record.keeper.as_ref().is_some_and(|keeper| keepers.insert(keeper.digest)) {
            sizes.extend(kept_pointers(&view.store, record)?.iter().map(|one| (one.digest, one.size)));
        }
    }
    Ok(cell.insert(sizes.into()).clone())
}
