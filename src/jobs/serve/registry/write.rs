//! The write side of the registry API: blob uploads and mounts, manifest pushes, and deletes. What lasts
//! between requests is in `serve::push`.

use std::time::Instant;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderName, Method, StatusCode, header};

use super::receive::LimitedBody;
use super::{Reply, parse_digest};
use crate::jobs::serve::access::Caller;
use crate::jobs::serve::push::borrow::Borrower;
use crate::jobs::serve::push::record::{self, Change};
use crate::jobs::serve::push::{LockedUpload, Pushes, UploadKey};
use crate::jobs::serve::respond::{self, DIGEST_HEADER};
use crate::jobs::serve::state::App;
use crate::jobs::serve::urls;
use crate::model::digest::Digest;
use crate::model::endpoint::Endpoint;
use crate::model::manifest::{self, Manifest};
use crate::model::reference::{Reference, is_tag};
use crate::routes::Refusal;
use crate::store::history::{Action, Request};
use crate::store::names::Lookup;
use crate::store::{Index, Store};
use crate::util::fs::blocking;
use crate::util::wording::{excerpt, size};

const MIRRORED: &str = "only what was pushed can be deleted here; `stowage remove` takes the rest";

/// One request that writes to one repository.
pub struct WriteRequest<'a> {
    app: &'a App,
    request: &'a Parts,
    caller: &'a Caller,
    /// The repository's name as the client wrote it.
    name: &'a str,
    pushes: &'a Pushes,
    /// The repository's name in the store.
    repo: &'a str,
}

impl<'a> WriteRequest<'a> {
    /// Refuses a write that containerd sends to us as a mirror, and one to a name kept for mirrored images.
    pub fn new(
        app: &'a App,
        request: &'a Parts,
        (name, ns): (&'a str, Option<&str>),
        pushes: &'a Pushes,
    ) -> Result<Self, Refusal> {
        if let Some(ns) = ns {
            let message = format!("this is a mirror of {}; push to the server's own name", excerpt(ns, 100));
            return Err(Refusal::new(StatusCode::FORBIDDEN, "DENIED", message));
        }
        Ok(Self { app, request, caller: Caller::of(request), name, pushes, repo: record::repository(name)? })
    }

    pub(super) async fn handle(&self, endpoint: Endpoint<'_>, body: Body) -> Reply {
        match (endpoint, &self.request.method) {
            (Endpoint::Upload(""), &Method::POST) => self.begin(body).await,
            (Endpoint::Upload(id), &Method::GET | &Method::HEAD) => {
                Ok(self.progress(StatusCode::NO_CONTENT, id, &self.pushes.upload(&self.key(id)).await?))
            }
            (Endpoint::Upload(id), &Method::PATCH) => {
                Ok(self.progress(StatusCode::ACCEPTED, id, &self.append(&self.key(id), body).await?))
            }
            (Endpoint::Upload(id), &Method::PUT) => {
                self.finish(&self.key(id), self.digest_param()?, body).await
            }
            (Endpoint::Upload(id), &Method::DELETE) => {
                let key = self.key(id);
                self.pushes.close(&key, Some(&mut self.pushes.upload(&key).await?));
                Ok(respond::empty(StatusCode::NO_CONTENT))
            }
            (Endpoint::Manifest(selector), &Method::PUT) => self.put_manifest(selector, body).await,
            (Endpoint::Manifest(selector), &Method::DELETE) => self.delete_manifest(selector).await,
            (Endpoint::Blob(digest), &Method::DELETE) => self.delete_blob(parse_digest(digest)?).await,
            _ => Err(Refusal::unsupported("the registry API has no such method for this path")),
        }
    }

    /// The key of this caller's upload with this id.
    fn key(&self, id: &str) -> UploadKey {
        UploadKey { repo: self.repo.into(), user: self.caller.name().map(str::to_owned), id: id.into() }
    }

    fn borrower(&self) -> Borrower<'a> {
        Borrower { app: self.app, pushes: self.pushes, caller: self.caller, repo: self.repo }
    }

    /// What the history is to say of this request, if its client has signed in.
    fn for_history(&self, action: Action, name: &Reference, digest: Option<Digest>) -> Option<Request> {
        Some(Request { user: self.caller.name()?.into(), action, name: name.name(), digest })
    }

    fn digest_param(&self) -> Result<Digest, Refusal> {
        parse_digest(&urls::param(self.request, "digest").unwrap_or_default())
    }

    fn created(&self, kind: &str, digest: Digest) -> Response {
        let mut response = respond::empty(StatusCode::CREATED);
        respond::set(&mut response, header::LOCATION, format!("/v2/{}/{kind}/{digest}", self.name));
        respond::set(&mut response, DIGEST_HEADER, digest.to_string());
        response
    }

    /// The response that tells a client how much of its upload has arrived.
    fn progress(&self, status: StatusCode, id: &str, upload: &LockedUpload) -> Response {
        let mut response = respond::empty(status);
        respond::set(&mut response, header::LOCATION, format!("/v2/{}/blobs/uploads/{id}", self.name));
        respond::set(&mut response, header::RANGE, format!("0-{}", upload.ingest.length().saturating_sub(1)));
        respond::set(&mut response, HeaderName::from_static("docker-upload-uuid"), id);
        response
    }

    /// Answers a POST, which mounts a blob, uploads one whole, or starts an upload.
    async fn begin(&self, body: Body) -> Reply {
        // A blob that is not mounted gets an upload, whether the store lacks it or the caller may not have it.
        let from = urls::param(self.request, "from");
        if let Some(digest) = urls::param(self.request, "mount").and_then(|text| parse_digest(&text).ok())
            && self.borrower().may_mount(digest, from.as_deref()).await
        {
            let writer = self.pushes.writer().await?;
            let store = Store::clone(&writer);
            if let Some(size) = blocking(move || Ok(store.blob_size(&digest))).await? {
                self.pushes.hold(self.repo, digest, size, writer);
                return Ok(self.created("blobs", digest));
            }
        }
        let whole = urls::param(self.request, "digest").map(|_| self.digest_param()).transpose()?;
        let key = self.pushes.begin(self.repo, self.caller.name()).await?;
        match whole {
            Some(digest) => {
                self.finish(&key, digest, body).await.inspect_err(|_| self.pushes.close(&key, None))
            }
            None => Ok(self.progress(StatusCode::ACCEPTED, &key.id, &self.pushes.upload(&key).await?)),
        }
    }

    /// Adds a body to an upload. The upload ends if that fails for good.
    async fn append(&self, key: &UploadKey, body: Body) -> Result<LockedUpload, Refusal> {
        let appended = self.receive(self.pushes.upload(key).await?, body).await;
        // After any other refusal, the client can ask how far it got and go on.
        appended.inspect_err(|refusal| {
            if refusal.status.is_server_error() || refusal.status == StatusCode::PAYLOAD_TOO_LARGE {
                self.pushes.close(key, None);
            }
        })
    }

    /// Writes a body to the end of an upload, unless its range does not fit or the disk lacks the room.
    async fn receive(&self, mut upload: LockedUpload, body: Body) -> Result<LockedUpload, Refusal> {
        let start = upload.ingest.length();
        let mut body = LimitedBody::new(body, start, self.pushes.max_upload, self.pushes.patience)?;
        if let Some(range) = respond::header(&self.request.headers, &header::CONTENT_RANGE)
            && !continues(range, start, body.announced())
        {
            let message = format!("the next chunk starts at {start}, and its range must fit its length");
            return Err(Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, "BLOB_UPLOAD_INVALID", message));
        }
        if let Some((needed, (_, free))) = body.announced().zip(self.app.store.free_space())
            && needed > free
        {
            let message =
                format!("the blob needs {}, and the store's disk has {} free", size(needed), size(free));
            return Err(Refusal::new(StatusCode::INSUFFICIENT_STORAGE, "SIZE_INVALID", message));
        }
        loop {
            let batch = body.batch().await?;
            upload.touched = Instant::now();
            if batch.is_empty() {
                return Ok(upload);
            }
            upload =
                blocking(move || upload.ingest.write_at(upload.ingest.length(), &[&batch]).map(|()| upload))
                    .await?;
        }
    }

    /// Adds the last body to an upload, checks its digest, and puts the blob into the store.
    async fn finish(&self, key: &UploadKey, digest: Digest, body: Body) -> Reply {
        let mut upload = self.append(key, body).await?;
        self.pushes.close(key, Some(&mut upload));
        let found = upload.ingest.digest();
        if found != digest {
            return Err(Refusal::bad_request(
                "DIGEST_INVALID",
                format!("the bytes hash to {found}, not {digest}"),
            ));
        }
        self.pushes.commit(self.repo, upload).await?;
        Ok(self.created("blobs", digest))
    }

    /// The store's name for the manifest that `selector`, a tag or a digest, names in this repository.
    fn name(&self, selector: &str) -> Result<Reference, Refusal> {
        match selector {
            tag if is_tag(tag) => Ok(record::name(self.repo, Some(tag), None)),
            digest if digest.contains(':') => Ok(record::name(self.repo, None, Some(parse_digest(digest)?))),
            _ => Err(Refusal::bad_request(
                "MANIFEST_INVALID",
                format!("`{}` is not a tag", excerpt(selector, 150)),
            )),
        }
    }

    /// Whether this repository serves a digest to the caller.
    async fn answers(&self, digest: Digest) -> Result<bool, Refusal> {
        let snapshot = self.app.seen_by(self.caller).await?;
        let repos = snapshot.names().candidates(self.name, None);
        Ok(self.app.digest_cache.find(&snapshot, &repos, digest).await?.is_some())
    }

    async fn put_manifest(&self, selector: &str, body: Body) -> Reply {
        let name = self.name(selector)?;
        let raw = LimitedBody::new(body, 0, manifest::MAX_SIZE, self.pushes.patience)?.whole().await?;
        let manifest =
            Manifest::parse(raw).map_err(|error| Refusal::bad_request("MANIFEST_INVALID", error.message))?;
        let digest = manifest.digest();
        let subject = manifest.subject.as_ref().map(|subject| subject.digest);
        if name.digest.is_some_and(|named| named != digest) {
            return Err(Refusal::bad_request("DIGEST_INVALID", format!("the manifest hashes to {digest}")));
        }
        self.borrower().check_manifest(&manifest).await?;
        let named: Vec<Digest> =
            manifest.blobs().chain(&manifest.manifests).map(|blob| blob.digest).collect();
        let touched = record::touched(&name, &manifest);
        // The children that were pushed by digest and never pulled. They count as parts of this index.
        let unread = Vec::from_iter(named.iter().copied().filter(|child| self.pushes.is_unread(child)));
        let request = self.for_history(Action::Push, &name, name.tag.is_some().then_some(digest));
        let caller = self.caller.clone();
        let add = move |store: &Store, index: &mut Index| {
            record::keep_immutable_tags(index, &name, Change::Push(digest), &caller)?;
            let new = crate::kinds::image::pushed::describe(store, &name, &manifest)?;
            record::add(store, index, &name, new, (&manifest, &unread))
        };
        if self.pushes.edit(&self.app.live, Some(touched), request, add).await? {
            self.pushes.note_unread(digest);
        }
        // The index now reaches these blobs, so the server need no longer hold them for this push.
        for blob in named {
            self.pushes.release(self.repo, blob);
        }
        let mut response = self.created("manifests", digest);
        if let Some(subject) = subject {
            respond::set(&mut response, HeaderName::from_static("oci-subject"), subject.to_string());
        }
        Ok(response)
    }

    async fn delete_manifest(&self, selector: &str) -> Reply {
        let name = self.name(selector)?;
        let digest = name.digest;
        let request = self.for_history(Action::Delete, &name, None);
        let caller = self.caller.clone();
        let delete = move |_: &Store, index: &mut Index| {
            record::keep_immutable_tags(index, &name, Change::Delete, &caller)?;
            record::delete(index, &name)
        };
        if self.pushes.edit(&self.app.live, None, request, delete).await? {
            return Ok(respond::empty(StatusCode::ACCEPTED));
        }
        // Nothing that was pushed has this name. Tell a mirrored manifest from one that does not exist.
        let answers = match digest {
            Some(digest) => self.answers(digest).await?,
            None => {
                let snapshot = self.app.seen_by(self.caller).await?;
                snapshot.names().tag(&snapshot.artifacts, self.name, None, selector) != Lookup::Missing
            }
        };
        Err(match answers {
            true => Refusal::unsupported(MIRRORED),
            false => Refusal::new(StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN", "no such manifest was pushed"),
        })
    }

    /// Only forgets a blob that was uploaded and that no manifest names. Its bytes stay until `gc`, since
    /// other repositories may share them.
    async fn delete_blob(&self, digest: Digest) -> Reply {
        if self.answers(digest).await? {
            return Err(Refusal::unsupported(
                "a manifest in this repository needs the blob; delete that first",
            ));
        }
        let may_know = self.borrower().may_use(digest).await?;
        self.pushes.release(self.repo, digest);
        let store = self.app.store.clone();
        match blocking(move || Ok(store.blob_size(&digest))).await?.filter(|_| may_know) {
            Some(_) => Ok(respond::empty(StatusCode::ACCEPTED)),
            None => Err(Refusal::new(StatusCode::NOT_FOUND, "BLOB_UNKNOWN", format!("no blob {digest}"))),
        }
    }
}

/// Whether a chunk's `Content-Range` starts at `start`, and agrees with its length.
fn continues(range: &str, start: u64, length: Option<u64>) -> bool {
    let range = range.trim_start_matches("bytes").trim_start_matches([' ', '=']);
    let ends = range.split('/').next().and_then(|range| range.split_once('-'));
    let Some((Ok(first), Ok(last))) = ends.map(|(first, last)| (first.parse::<u64>(), last.parse::<i128>()))
    else {
        return false;
    };
    first == start
        && length.is_none_or(|length| length == 0 || last == i128::from(first) + i128::from(length) - 1)
}
