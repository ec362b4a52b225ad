//! `/files/<host>/<path>`: each file under the URLs that its list gave it.

use super::answer::Paths;
use crate::routes::{Answer, Asked, Content, Missed, Refusal, Routes};
use crate::store::View;
use crate::store::names::requested_file_path;
use crate::util::wording::{excerpt, some_of};

/// What follows `/files/` in a request's path.
pub fn below_root(path: &str) -> &str {
    path.strip_prefix("/files/").unwrap_or_default()
}

/// The file that a request's decoded path names, and the hash of its query.
pub fn requested(path: &str, query: Option<&str>) -> (String, Option<String>) {
    requested_file_path(below_root(path), query)
}

/// Serves the store's files. A miss names similar paths that the store has.
pub struct FileRoutes;

impl Routes for FileRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["files"]
    }

    /// The path is only ever looked up, never opened.
    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        let paths = Paths::of(view);
        let (path, hash) = requested(asked.path, asked.query);
        let queries = Vec::from_iter(hash.as_deref().into_iter().chain(asked.query));
        if let Some(payload) = paths.find(view, &path, &queries).and_then(|file| file.payload.as_ref()) {
            return Ok(Content::blob(payload));
        }
        let instead = match paths.near(&path) {
            _ if paths.has(&path) => "; it is held with another query".to_owned(),
            near if near.is_empty() => String::new(),
            near => format!("; the store has {}", some_of(&near, 5)),
        };
        let miss = Refusal::miss(format!("no file {}{instead}", excerpt(&path, 300)));
        Err(if path.ends_with('/') { miss } else { miss.wanting(Missed::file(path, asked.query)) })
    }
}
