//! The paths `/git/<host>/<path>` of `stowage serve`, at which clients can clone and fetch each mirrored
//! repository over smart HTTP. Nothing can be pushed.
//!
//! A client first gets the refs from `info/refs`, and then posts to `git-upload-pack` for a pack, which
//! `upload.rs` builds.

use std::collections::BTreeMap;
use std::io::Read;

use http::StatusCode;

use super::record::{self, Repositories, Repository};
use super::refs::{Ref, Refs, SERVICE};
use super::served::ServedRepository;
use super::upload::{CAPABILITIES, Request};
use crate::model::digest::Digest;
use crate::routes::{Answer, Asked, Content, MAX_QUERY_SIZE, Missed, Refusal, Routes};
use crate::store::View;
use crate::store::names::requested_file_path;
use crate::util::error::Result;
use crate::util::wording::{excerpt, some_of};

/// Serves the store's Git repositories.
pub struct GitRoutes;

impl Routes for GitRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["git"]
    }

    fn is_query(&self, path: &str) -> bool {
        path.rsplit('/').next() == Some(SERVICE) || super::parts::routes::is_batch(path)
    }

    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        if let Some(answer) = super::parts::routes::answer(view, asked) {
            return answer;
        }
        let (named, rest) = split(asked.path);
        let listing = Some(rest).filter(|rest| *rest == LISTING);
        let path = requested_file_path(named, None).0;
        let all = Repositories::of(view);
        let path = record::bare(&path);
        let Some(repository) = all.0.get(path) else {
            let mut held = Vec::from_iter(all.0.keys());
            held.sort();
            let instead = if held.is_empty() {
                String::new()
            } else {
                format!("; the store has {}", some_of(&held, 5))
            };
            let miss = Refusal::miss(format!("no Git repository {}{instead}", excerpt(path, 300)));
            return Err(if listing.is_some() {
                miss.wanting(Missed::Path(format!("/git/{path}/info/refs")))
            } else {
                miss
            });
        };
        if self.is_query(asked.path) {
            return upload(view, path, repository, asked.body);
        }
        if !asks_for_refs(asked.path, asked.query) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "DENIED",
                "this repository can only be cloned and fetched",
            ));
        }
        Ok(advertise(repository.refs.all.clone()))
    }
}

/// What a client appends to a repository's URL to get its refs.
pub const LISTING: &str = "/info/refs";

/// Splits a request's path into the repository and the rest, which is [`LISTING`], [`SERVICE`] or empty.
pub fn split(path: &str) -> (&str, &str) {
    let whole = path.strip_prefix("/git/").unwrap_or_default();
    whole.split_at(whole.strip_suffix(LISTING).or(whole.strip_suffix(SERVICE)).unwrap_or(whole).len())
}

/// Whether a request asks for the refs that can be fetched.
pub fn asks_for_refs(path: &str, query: Option<&str>) -> bool {
    split(path).1 == LISTING && query.is_none_or(|query| query.contains(&format!("service={SERVICE}")))
}

/// The answer to `info/refs` for these refs.
pub fn advertise(all: BTreeMap<String, Ref>) -> Content {
    let refs = Refs { all, capabilities: CAPABILITIES.map(str::to_owned).into() };
    Content::bytes("application/x-git-upload-pack-advertisement", refs.to_bytes())
}

/// Reads the body of a request for a pack.
pub fn read_request(body: &[u8]) -> Result<Request, Refusal> {
    let bad = |cause: &dyn std::fmt::Display| {
        Refusal::bad_request("UNSUPPORTED", format!("not a request for a pack: {cause}"))
    };
    // Git compresses a long request.
    let mut plain = Vec::new();
    crate::util::compress::limited_reader(body, MAX_QUERY_SIZE as u64)
        .and_then(|mut reader| reader.read_to_end(&mut plain))
        .map_err(|cause| bad(&cause))?;
    Request::parse(&plain).map_err(|error| bad(&error))
}

/// Answers a request for a pack.
fn upload(view: &View, path: &str, repository: &Repository, body: &[u8]) -> Answer {
    let request = read_request(body)?;
    let response = request.answer(ServedRepository::of(view, path, repository)?, Digest::of(body))?;
    Ok(Content::generated("application/x-git-upload-pack-result", move || response.clone().pieces()))
}
