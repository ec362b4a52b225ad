//! How bytes move. Retries, redirects, sign-in, limits and resume all live here.

mod anonymous;
mod arrivals;
mod auth;
mod challenge;
mod exchange;
pub mod fetch;
mod gate;
mod guard;
mod hints;
mod host;
mod limit;
mod proxy;
mod pull;
mod response;
mod retry;
mod sign_in;
mod wire;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::credentials::{Credentials, TlsFiles};
use super::failure::{Cause, Failure, Fault, first_of};
use crate::crypto::tls::{Identity, trust};
use crate::model::digest::Checksum;
use crate::model::reference::{DOCKER_HUB, canonical_registry};
use crate::model::url::HttpUrl;
use crate::store::BlobReader;
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::sync::{Keyed, Memo, Shared};
use gate::{Gate, Throttle};
use host::Host;
use retry::Retry;

#[cfg(any(fuzzing, test))]
pub use challenge::parse as parse_challenge;
pub use fetch::{Fetch, Fetched};
pub use guard::{Guard, NamedHosts};
pub use hints::tls_error;
pub use response::Response;

/// The network settings of a [`Client`], which come from the command line.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many requests may be open at once.
    pub jobs: usize,
    pub retries: u32,
    /// How long a server may send nothing, or next to nothing.
    pub timeout: Duration,
    /// Bytes a second, over all transfers.
    pub limit_rate: Option<u64>,
    pub ca_files: Vec<PathBuf>,
    /// For every host that has no client certificate of its own.
    pub identity: Option<Identity>,
    /// Registries that speak plain HTTP.
    pub plain_http: Vec<String>,
}

/// What a request sends. It can be sent again for a retry.
#[derive(Clone, Default)]
pub enum Body {
    #[default]
    None,
    Bytes(Bytes),
    /// This part of a blob.
    Blob(BlobReader, Range<u64>),
}

impl Body {
    pub fn size(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Blob(_, part) => part.end - part.start,
        }
    }
}

/// An HTTP request that can be repeated, with what the client needs to sign in and to queue it.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: HttpUrl,
    pub headers: HeaderMap,
    pub body: Body,
    /// For a registry: the scopes to sign in for, with spaces between them.
    pub scope: Option<String>,
    /// Requests with a higher priority go first. Small requests, which others wait for, have the highest.
    pub priority: u64,
    /// Set if the request reads a manifest. Registries count and limit those separately.
    pub of_manifest: bool,
    /// Whether to follow a redirect with this status to this URL on another origin. If not, the redirect
    /// itself is the answer.
    pub follows_away: fn(StatusCode, &HttpUrl) -> bool,
}

/// One step of a request: its first URL, or one that a redirect led to.
#[derive(Clone, Copy)]
struct Hop<'a> {
    request: &'a Request,
    url: &'a HttpUrl,
    /// The URL that the caller asked for.
    asked: &'a HttpUrl,
}

impl Hop<'_> {
    /// Whether it is still on the request's own origin.
    fn is_own(&self) -> bool {
        self.url.same_origin(&self.request.url)
    }
}

impl Request {
    pub fn new(method: Method, url: HttpUrl) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Body::None,
            scope: None,
            priority: u64::MAX,
            of_manifest: false,
            follows_away: |_, _| true,
        }
    }

    pub fn get(url: HttpUrl) -> Self {
        Self::new(Method::GET, url)
    }

    /// Adds a header. A value that is not valid in a header is left out.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: &str) -> Self {
        self.headers.extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
        self
    }
}

/// The HTTP client for everything upstream. Its clones share connections, logins and limits.
#[derive(Clone)]
pub struct Client(Arc<ClientState>, Option<Guard>);

struct ClientState {
    options: Options,
    reporter: Arc<dyn Reporter>,
    extra_roots: trust::Roots,
    credentials: Credentials,
    proxies: OnceLock<Arc<proxy::Proxies>>,
    /// One for each set of certificates, and for whether it connects only to public addresses.
    connectors: Keyed<(TlsFiles, bool), Result<reqwest::Client>>,
    /// How many manifest GETs each host has answered.
    manifest_requests: Shared<BTreeMap<String, usize>>,
    jobs: Gate,
    /// Bounds the unfinished blobs that are open.
    transfers: Gate,
    throttle: Option<Arc<Throttle>>,
    hosts: Keyed<url::Origin, Host>,
    /// For each registry on loopback, whether it speaks TLS.
    loopback_tls: Memo<String, bool>,
    /// A lock for each blob that has been asked for, so that only one task fetches it.
    fetching: Keyed<Checksum, tokio::sync::Mutex<()>>,
    arrivals: arrivals::Arrivals,
    /// See [`Client::anonymous`].
    anonymous: OnceLock<Arc<ClientState>>,
    /// See [`Client::note_secret`].
    hosts_with_secrets: Shared<HashSet<String>>,
    /// For each origin, whether the operator's files have a login or a certificate for it.
    stored_secrets: Keyed<url::Origin, bool>,
}

impl ClientState {
    fn new(
        options: Options,
        reporter: Arc<dyn Reporter>,
        extra_roots: trust::Roots,
        credentials: Credentials,
    ) -> Self {
        Self {
            extra_roots,
            credentials,
            proxies: OnceLock::new(),
            connectors: Keyed::default(),
            manifest_requests: Shared::default(),
            jobs: Gate::new(options.jobs),
            transfers: Gate::new(options.jobs * 3),
            throttle: options.limit_rate.map(|rate| Arc::new(Throttle::new(rate))),
            hosts: Keyed::default(),
            loopback_tls: Memo::default(),
            fetching: Keyed::default(),
            arrivals: Default::default(),
            anonymous: OnceLock::new(),
            hosts_with_secrets: Shared::default(),
            stored_secrets: Keyed::default(),
            options,
            reporter,
        }
    }
}

impl Client {
    pub fn new(mut options: Options, reporter: Arc<dyn Reporter>) -> Result<Self> {
        // Each job needs descriptors for its socket, for an idle socket or two, and for unfinished blobs.
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let room = descriptors.map_or(usize::MAX, |limit| (limit as usize).saturating_sub(24) / 10);
        options.jobs = options.jobs.min(room).max(1);
        if let Some(identity) = &options.identity {
            trust::config(Vec::new(), Some(identity))?;
        }
        let extra_roots = trust::read(&options.ca_files)?;
        let credentials = Credentials::new(options.identity.clone(), reporter.clone());
        let state = ClientState::new(options, reporter, extra_roots, credentials);
        Ok(Self(Arc::new(state), None))
    }

    /// The same client, but with a guard on where it may connect. Use it for hosts that someone other than
    /// the operator chose.
    #[must_use]
    pub fn guarded(&self, guard: Guard) -> Self {
        Self(self.0.clone(), Some(guard))
    }

    /// Forgets which hosts were given up on, so that a long-running server tries them again.
    pub fn revive(&self) {
        for state in [&self.0].into_iter().chain(self.0.anonymous.get()) {
            if state.hosts.retain(|host| !host.is_given_up()) {
                // A server that was down has not shown whether it speaks TLS.
                state.loopback_tls.retain(|_| false);
            }
        }
    }

    pub fn jobs(&self) -> usize {
        self.0.options.jobs
    }

    /// Uses `identity` as the client certificate for every URL below `base`.
    pub fn present(&self, base: &HttpUrl, identity: &Identity) {
        self.0.credentials.present(base, identity);
    }

    /// How many manifest GETs each host has answered.
    pub fn manifest_requests(&self) -> BTreeMap<String, usize> {
        self.0.manifest_requests.get().clone()
    }

    fn host(&self, url: &HttpUrl) -> Arc<Host> {
        self.0.hosts.get_or(url.expose().origin(), || Host::new(url.authority(), self.jobs()))
    }

    /// Sends a request until it gets an answer that is worth reading: any status but 408, 429 and 5xx.
    pub async fn send(&self, request: &Request) -> Result<Response, Fault> {
        let mut retry = Retry::new(self);
        loop {
            match self.attempt(request).await {
                Ok(response) => return Ok(response),
                Err(fault) => retry.after(fault).await?,
            }
        }
    }

    /// The headers and body of a 2xx answer. A body of more than `limit` bytes is refused.
    pub async fn read(&self, request: &Request, limit: u64) -> Result<(HeaderMap, Bytes), Fault> {
        self.read_with(request, limit, |response| response.headers().clone()).await
    }

    /// [`Client::read`], with the URL that its redirects ended at.
    pub async fn read_following(&self, request: &Request, limit: u64) -> Result<(HttpUrl, Bytes), Fault> {
        self.read_with(request, limit, |response| response.url().clone()).await
    }

    async fn read_with<T>(
        &self,
        request: &Request,
        limit: u64,
        take: fn(&Response) -> T,
    ) -> Result<(T, Bytes), Fault> {
        let mut retry = Retry::new(self);
        loop {
            let read = async {
                let mut response = self.attempt(request).await?.success().await?;
                Ok((take(&response), response.bytes(limit).await?))
            };
            match read.await {
                Ok(answer) => return Ok(answer),
                Err(fault) => retry.after(fault).await?,
            }
        }
    }

    /// [`Client::read`], for a body that may be too large for memory. Each try writes to a new `sink`.
    pub async fn read_into<W: std::io::Write>(
        &self,
        request: &Request,
        limit: u64,
        sink: fn() -> W,
        unwritable: fn(std::io::Error) -> crate::util::error::Error,
    ) -> Result<W, Fault> {
        let write = |body: &mut W, chunk: &[u8]| {
            body.write_all(chunk).map_err(|cause| Fault::local(unwritable(cause)))
        };
        self.read_chunks(request, limit, || Ok(sink()), write).await
    }

    /// Gives each piece of a body to `take`, with a sink that `start` makes anew for each try.
    pub async fn read_chunks<S>(
        &self,
        request: &Request,
        limit: u64,
        start: impl Fn() -> Result<S, Fault>,
        take: impl Fn(&mut S, &[u8]) -> Result<(), Fault>,
    ) -> Result<S, Fault> {
        let mut retry = Retry::new(self);
        loop {
            let read = async {
                let mut response = self.attempt(request).await?.success().await?;
                let mut sink = start()?;
                response.each_chunk(limit, |chunk: &[u8]| take(&mut sink, chunk)).await.map(|()| sink)
            };
            match read.await {
                Ok(body) => return Ok(body),
                Err(fault) => retry.after(fault).await?,
            }
        }
    }

    /// The body at `url`; see [`Client::read`]. [`Fault::is_absent`] tells a 404.
    pub async fn get(&self, url: &HttpUrl, limit: u64) -> Result<Bytes, Fault> {
        Ok(self.read(&Request::get(url.clone()), limit).await?.1)
    }

    /// [`Client::get`] from the first of `urls` that answers.
    pub async fn get_first(&self, urls: &[HttpUrl], limit: u64) -> Result<Bytes, Failure> {
        Ok(first_of(urls, async |url| self.get(url, limit).await).await?.1)
    }

    /// Checks that `request` would be answered, without fetching the body. Gives its size if known.
    pub async fn probe(&self, request: &Request) -> Result<Option<u64>, Fault> {
        let head = self.send(&Request { method: Method::HEAD, ..request.clone() }).await?;
        if head.status().is_success() {
            return Ok(head.length());
        }
        drop(head);
        // Ask again with a GET: a HEAD has no body to explain the error, and a URL signed for GET refuses it.
        let start = self.send(&request.clone().header(http::header::RANGE, "bytes=0-0")).await?;
        if start.status() == http::StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(Some(0));
        }
        let start = start.success().await?;
        Ok(start.range().map_or(start.length(), |range| range.total))
    }

    /// The base URL of a registry. It is HTTPS, unless `--plain-http` names the registry, or it is on
    /// loopback and has no TLS.
    pub async fn registry_url(&self, registry: &str) -> Result<HttpUrl> {
        let host = if registry == DOCKER_HUB { "registry-1.docker.io" } else { registry };
        let plain: HttpUrl = format!("http://{host}/").parse()?;
        let named = |name: &String| {
            canonical_registry(name) == registry || Some(name.as_str()) == plain.expose().host_str()
        };
        // A loopback registry is asked whether it speaks TLS, unless the guard (`self.1`) forbids that
        // request. It then gets HTTPS, and the guard refuses the real request.
        let tls = !self.0.options.plain_http.iter().any(named)
            && (!plain.is_loopback()
                || self.1.as_ref().is_some_and(|guard| guard.check(&plain).is_err())
                || self.0.loopback_tls.once(host.to_owned(), self.speaks_tls(&plain)).await);
        if tls { format!("https://{host}/").parse() } else { Ok(plain) }
    }

    /// Whether a loopback server uses TLS. It is asked in plain text first, since a plain server may never
    /// answer a TLS greeting.
    async fn speaks_tls(&self, plain: &HttpUrl) -> bool {
        match self.attempt(&Request::get(plain.child("v2/"))).await {
            // Go and nginx both answer 400, and name HTTPS.
            Ok(mut response) => {
                let status = response.status();
                let body = response.bytes(4096).await.unwrap_or_default();
                status == http::StatusCode::BAD_REQUEST && String::from_utf8_lossy(&body).contains("HTTPS")
            }
            // Other TLS servers hang up on plain text. So ask again with TLS.
            Err(fault) if fault.cause == Cause::Broken => {
                let Ok(secure) = format!("https://{}/v2/", plain.authority()).parse() else { return false };
                let answer = self.attempt(&Request::get(secure)).await;
                // A connection can break only after its handshake.
                let after_greeting =
                    |cause| matches!(cause, Cause::Untrusted | Cause::Broken | Cause::Status(_));
                answer.map_or_else(|fault| after_greeting(fault.cause), |_| true)
            }
            // The name has no port and nothing listens on 80, so the server may be on 443.
            Err(fault) => fault.cause == Cause::Unreachable && plain.expose().port().is_none(),
        }
    }
}
