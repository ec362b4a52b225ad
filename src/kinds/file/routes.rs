//! `/files/<host>/<path>`: each file under the URLs that its list gave it.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::jobs::serve::snapshot::Snapshot;
use crate::kinds::common::content::{Answer, Content, Refusal, Wanted};
use crate::store::Kind;
use crate::store::names::{file_path, requested_file_path};
use crate::util::wording::{excerpt, some_of};

/// For each path, the hash of each query that it is held with, and that artifact's position.
pub struct Paths(BTreeMap<String, Vec<(Option<String>, usize)>>);

impl Paths {
    fn of(snapshot: &Snapshot) -> &Self {
        snapshot.files.get_or_init(|| {
            let all = snapshot.artifacts.iter().enumerate();
            let files = all.filter(|(_, file)| file.kind == Kind::File && !file.superseded);
            // Own names come first, so that no alias hides a file that is really there.
            let own = files.clone().map(|(at, file)| (at, &file.name));
            let aliases = files.flat_map(|(at, file)| file.aliases.iter().map(move |alias| (at, alias)));
            let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (at, name) in own.chain(aliases) {
                if let Some((path, query)) = file_path(name) {
                    paths.entry(path).or_default().push((query, at));
                }
            }
            Self(paths)
        })
    }

    /// The names beside `path` in its folder, or else whatever shares the most folders with it.
    fn near(&self, path: &str) -> Vec<&str> {
        let mut folders = path.rmatch_indices('/').take(20).map(|(at, _)| &path[..=at]);
        let below = |folder: &str| {
            let from = self.0.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
            let held = from.map(|(held, _)| held.as_str()).take_while(|held| held.starts_with(folder));
            Some(held.take(100).collect::<Vec<_>>()).filter(|held| !held.is_empty())
        };
        folders.find_map(below).unwrap_or_default()
    }
}

/// `path` is decoded, and lacks `/files/`. It is only ever looked up, never opened.
pub fn answer(snapshot: &Snapshot, path: &str, query: Option<&str>) -> Answer {
    let paths = Paths::of(snapshot);
    let (path, hash) = requested_file_path(path, query);
    let held = paths.0.get(&path).map_or(&[][..], Vec::as_slice);
    let with = |wanted: Option<&str>| held.iter().find(|(hash, _)| hash.as_deref() == wanted);
    // A query is often a token that nodes lack, so a path that names one file is enough.
    let only = held.first().filter(|(_, first)| query.is_none() && held.iter().all(|(_, at)| at == first));
    let found = with(hash.as_deref()).or_else(|| with(query)).or_else(|| with(None)).or(only);
    if let Some(payload) = found.and_then(|(_, at)| snapshot.artifacts[*at].payload.as_ref()) {
        return Ok(Content::blob(payload));
    }
    let instead = match paths.near(&path) {
        _ if !held.is_empty() => "; it is held with another query".to_owned(),
        near if near.is_empty() => String::new(),
        near => format!("; the store has {}", some_of(&near, 5)),
    };
    let miss = Refusal::miss(format!("no file {}{instead}", excerpt(&path, 300)));
    Err(if path.ends_with('/') { miss } else { miss.wanting(Wanted::File(path)) })
}
