//! The container registry at `/v2/`: the OCI distribution API. This file dispatches requests and serves
//! manifests and blobs; `write` takes pushes.

mod explain;
mod listing;
mod receive;
mod rights;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::access::{Caller, Right};
use super::blobs::Check;
use super::push::record;
use super::respond::{self, DIGEST_HEADER};
use super::snapshot::Snapshot;
use super::state::App;
use super::{urls, witness};
use crate::model::digest::Digest;
use crate::model::endpoint::Endpoint;
use crate::model::manifest::Descriptor;
use crate::model::reference::{is_repository, is_tag};
use crate::routes::{ACCESS_BY_USER, ACCESS_HEADER, ACCESS_WITHHOLDS, Content, JSON, Refusal};
use crate::store::View;
use crate::store::names::{Lookup, Repo};
use crate::util::wording::excerpt;

const VERSION_HEADER: HeaderName = HeaderName::from_static("docker-distribution-api-version");
const VERSION: HeaderValue = HeaderValue::from_static("registry/2.0");

const READ_ONLY: &str = "this registry is read-only; `serve --allow-push` lets it take pushes";

type Reply = Result<Response, Refusal>;

/// One request to read from one repository.
struct RepoRequest<'a> {
    app: &'a Arc<App>,
    request: &'a Parts,
    snapshot: Arc<Snapshot>,
    name: &'a str,
    /// The upstream registry that containerd is using this server as a mirror of.
    ns: Option<Cow<'a, str>>,
}

/// Adds the API version header. Docker looks for it, even on a refusal, to know that this is a registry.
pub fn sign(response: &mut Response) {
    response.headers_mut().insert(VERSION_HEADER, VERSION);
}

/// Answers any request below `/v2/`.
pub async fn handle(app: &Arc<App>, request: &Parts, body: Body) -> Reply {
    let path = urls::path(request);
    let path = path.strip_prefix("/v2/").unwrap_or_default();
    let reads = matches!(request.method, Method::GET | Method::HEAD);
    let caller = Caller::of(request);
    match path {
        "" if reads => return hello(app, caller).await,
        "_catalog" if reads => return listing::catalog(&*app.seen_by(caller).await?, request),
        "" | "_catalog" => return Err(Refusal::unsupported("this can only be read")),
        _ => {}
    }
    let Some((name, endpoint)) = Endpoint::split(path) else {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "UNSUPPORTED", "the registry API has no such path"));
    };
    if !is_repository(name) {
        let message = format!("`{}` is not a repository name; write a port as host_5000", excerpt(name, 200));
        return Err(Refusal::bad_request("NAME_INVALID", message));
    }
    // containerd puts the registry that it wanted into the parameter `ns`. That is this server's own name
    // when `hosts.toml` sends that name to another address, and then it stands for no upstream.
    let ours = |ns: &str| urls::host(request).is_some_and(|host| host.eq_ignore_ascii_case(ns));
    let ns = urls::param(request, "ns").filter(|ns| !ns.is_empty() && !ours(ns));
    let right = rights::needed(endpoint, &request.method);
    if right == Right::Read && caller.lacks_only_login() {
        rights::refuse_withheld(app, caller, (name, ns.as_deref()), endpoint).await?;
    }
    if let Endpoint::Manifest(tag) = endpoint
        && reads
        && witness::is_made_up(tag)
    {
        let is_known = !app.seen_by(caller).await?.names().candidates(name, ns.as_deref()).is_empty();
        app.witness.note(tag, name, is_known);
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "MANIFEST_UNKNOWN",
            "the check has reached the mirror",
        ));
    }
    // Under `stowage record`, the recorder sees each read first, and may answer it from upstream.
    let relayed = match app.relay.as_ref().filter(|_| reads) {
        Some(relay) => relay.pass(&app.live, request, ns.as_deref()).await?,
        None => None,
    };
    // A push must not hold a snapshot, or other pushes would have to copy it instead of changing it in place.
    if let Some(pushes) = app.pushes.as_ref().filter(|_| right != Right::Read) {
        rights::check_change(caller, right, name)?;
        return write::WriteRequest::new(app, request, (name, ns.as_deref()), pushes)?
            .handle(endpoint, body)
            .await;
    }
    let call = RepoRequest { app, request, snapshot: app.seen_by(caller).await?, name, ns };
    if let Some(content) = relayed {
        return call.send(content).await;
    }
    match endpoint {
        Endpoint::Manifest(selector) if reads => call.manifest(selector).await,
        Endpoint::Blob(digest) if reads => call.blob(parse_digest(digest)?).await,
        Endpoint::Referrers(digest) if reads => call.referrers(parse_digest(digest)?).await,
        Endpoint::Tags if reads => call.tags(),
        _ => Err(Refusal::unsupported(READ_ONLY)),
    }
}

/// Answers `/v2/` itself.
async fn hello(app: &App, caller: &Caller) -> Reply {
    let mut response = respond::text(StatusCode::OK, JSON, "{}".into());
    let header = HeaderName::from_static(ACCESS_HEADER);
    if app.access.guards_reads() && app.access.has_file() {
        respond::set(&mut response, header, ACCESS_BY_USER);
    } else if app.sight_of(caller).await?.with_withheld.is_some() {
        respond::set(&mut response, header, ACCESS_WITHHOLDS);
    }
    Ok(response)
}

/// Parses a digest strictly, as the registry API spells it: `sha256:` and 64 digits make 71 characters.
fn parse_digest(text: &str) -> Result<Digest, Refusal> {
    text.parse().ok().filter(|_| text.len() == 71 && !text.contains(char::is_uppercase)).ok_or_else(|| {
        let message = format!("`{}` is not `sha256:` and 64 lower-case hex digits", excerpt(text, 150));
        Refusal::bad_request("DIGEST_INVALID", message)
    })
}

impl RepoRequest<'_> {
    /// The store's repositories that the requested name may stand for.
    fn repos(&self) -> Vec<&Repo> {
        self.snapshot.names().candidates(self.name, self.ns.as_deref())
    }

    /// Serves a manifest. `selector` is a tag or a digest.
    async fn manifest(&self, selector: &str) -> Reply {
        let names = self.snapshot.names();
        let View { artifacts, store, .. } = &**self.snapshot;
        let digest = if selector.contains(':') {
            let digest = parse_digest(selector)?;
            match self.app.digest_cache.find(&self.snapshot, &self.repos(), digest).await? {
                Some(held) if held.is_manifest => {}
                _ => return Err(self.no_digest("MANIFEST_UNKNOWN", digest).await),
            }
            if let Some(pushes) = &self.app.pushes {
                pushes.note_read(&digest);
            }
            digest
        } else if is_tag(selector) {
            match names.tag(artifacts, self.name, self.ns.as_deref(), selector) {
                Lookup::Found(at) => artifacts[at].tagged().digest,
                Lookup::Ambiguous(exact) => return Err(self.ambiguous(selector, &exact)),
                Lookup::Missing => return Err(self.no_tag(selector)),
            }
        } else {
            let message = format!("`{}` is neither a tag nor a digest", excerpt(selector, 150));
            return Err(Refusal::new(StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN", message));
        };
        self.send(self.app.digest_cache.manifest(store, digest).await?).await
    }

    async fn blob(&self, digest: Digest) -> Reply {
        // A blob that was just uploaded is served before any manifest names it. A request with `ns` is for a
        // mirrored image, and cannot mean such a blob.
        let caller = Caller::of(self.request);
        // A client that pushes asks whether its blob has arrived, even if it may not read it.
        let may_ask = |repo: &&str| {
            caller.may(Right::Read, repo)
                || (self.request.method == Method::HEAD && caller.may(Right::Write, repo))
        };
        let pushed =
            || self.app.pushes.as_ref()?.held(record::repository(self.name).ok().filter(may_ask)?, digest);
        let size = match pushed().filter(|_| self.ns.is_none()) {
            Some(size) => Some(size),
            None => {
                self.app.digest_cache.find(&self.snapshot, &self.repos(), digest).await?.map(|held| held.size)
            }
        };
        match size {
            Some(size) => self.send(Content::blob(&Descriptor::new("", digest, size))).await,
            None => Err(self.no_digest("BLOB_UNKNOWN", digest).await),
        }
    }

    async fn send(&self, content: Content) -> Reply {
        let digest = content.tag;
        let mut response = respond::content(&self.app.blobs, self.request, content, Check::Size).await?;
        respond::set(&mut response, DIGEST_HEADER, digest.to_string());
        Ok(response)
    }
}
