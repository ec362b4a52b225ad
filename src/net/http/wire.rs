//! One request on the wire: its connection, its body, and how long it may take.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderValue, Method};
use tokio::time::Instant;

use super::guard::{self, NotPublic, PublicResolver};
use super::hints::{TIMEOUT_HINT, explain};
use super::proxy::{Proxies, Proxy, through};
use super::{Body, Client, Hop, Response};
use crate::crypto::tls::trust;
use crate::model::url::HttpUrl;
use crate::net::credentials::TlsFiles;
use crate::net::failure::{Cause, Fault, innermost};
use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

/// How many timeouts a host that has answered before may take to start an answer. A caching proxy
/// may fetch a whole blob first, and a registry checks an upload before it answers.
const PATIENCE: u32 = 20;
/// The smallest and the largest piece in which a request's body is sent.
const MIN_PIECE: u64 = 4 << 10;
const MAX_PIECE: u64 = 256 << 10;

impl Client {
    fn proxies(&self) -> &Arc<Proxies> {
        self.0.proxies.get_or_init(|| Arc::new(Proxies::from_environment(&*self.0.reporter)))
    }

    pub(super) fn proxy(&self, url: &HttpUrl) -> Option<&Proxy> {
        self.proxies().of(url.expose())
    }

    /// Fails if the guard forbids the URL. Returns `true` if the connection must use [`PublicResolver`].
    async fn check_guard(&self, url: &HttpUrl) -> Result<bool, Fault> {
        let unresolved = self.1.as_ref().map_or(Ok(false), |guard| guard.check(url))?;
        if !unresolved || self.proxy(url).is_none() {
            return Ok(unresolved);
        }
        // Where only the proxy can resolve names, it is for the proxy to refuse them.
        match guard::resolve(url.expose().host_str().unwrap_or_default()).await {
            Err(cause) if cause.is::<NotPublic>() => Err(guard::not_public(&url.authority())),
            _ => Ok(false),
        }
    }

    /// The HTTP client with the right certificates for this URL. Each is built once, and keeps its
    /// connections.
    fn connector(&self, hop: &Hop<'_>, public_only: bool) -> Result<reqwest::Client, Fault> {
        let secure = hop.url.expose().scheme() == "https";
        let files = if secure { self.0.credentials.tls(hop.url, hop.asked) } else { TlsFiles::default() };
        if files.identity.is_some() {
            self.note_secret(hop.asked);
        }
        let built =
            self.0.connectors.get_or((files.clone(), public_only), || self.build(&files, public_only));
        Result::clone(&built).map_err(Fault::unusable)
    }

    fn build(&self, files: &TlsFiles, public_only: bool) -> Result<reqwest::Client> {
        for file in files.roots.iter().chain(files.identity.iter().map(|identity| &identity.certificate)) {
            tracing::debug!("using {} for TLS", file.display());
        }
        let roots = [self.0.extra_roots.clone(), trust::read(&files.roots)?].concat();
        let proxies = self.proxies().clone();
        let timeout = self.0.options.timeout;
        let builder = reqwest::Client::builder()
            .use_preconfigured_tls(trust::config(roots, files.identity.as_ref())?)
            // HTTP/2 would put all ranges of a blob on one connection, which is what limits a far link.
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .proxy(reqwest::Proxy::custom(move |url| proxies.of(url).map(|proxy| proxy.url.clone())))
            .connect_timeout(timeout)
            .pool_max_idle_per_host(self.jobs())
            .user_agent(concat!("stowage/", env!("CARGO_PKG_VERSION")));
        let builder = if public_only { builder.dns_resolver(PublicResolver) } else { builder };
        // Only the kernel knows whether what was sent is being taken.
        #[cfg(target_os = "linux")]
        let builder = builder.tcp_user_timeout((timeout * 4).max(Duration::from_secs(30)));
        builder.build().map_err(|cause| Error::failed(format!("cannot set up HTTP: {}", innermost(&cause))))
    }

    /// Sends one request to one URL, with `proof` as its `Authorization`, and waits for the headers of the
    /// answer.
    pub(super) async fn transmit(
        &self,
        hop: &Hop<'_>,
        proof: Option<HeaderValue>,
    ) -> Result<Response, Fault> {
        let Hop { request, url, .. } = *hop;
        let host = self.host(hop.url);
        let public_only = self.check_guard(url).await?;
        host.ready().await?;
        let mut headers = request.headers.clone();
        // A redirect must not carry the caller's credentials to another host.
        if !hop.is_own() {
            headers.remove(AUTHORIZATION);
        }
        headers.extend(proof.map(|proof| (AUTHORIZATION, proof)));
        let timeout = self.0.options.timeout;
        let start = Instant::now();
        let wait = if host.has_answered() { timeout * PATIENCE } else { timeout };
        let deadline = Arc::new(Shared::new(start + wait));
        // The HTTP library would send the URL's own login.
        let sent_url = if self.is_anonymous() { url.without_login() } else { url.clone() };
        let builder = self
            .connector(hop, public_only)?
            .request(request.method.clone(), sent_url.expose().clone())
            .headers(headers);
        let builder = match &request.body {
            Body::None if matches!(request.method, Method::GET | Method::HEAD) => builder,
            Body::None => builder.header(CONTENT_LENGTH, 0),
            Body::Bytes(bytes) if bytes.len() as u64 <= MIN_PIECE => {
                builder.header(CONTENT_LENGTH, bytes.len()).body(bytes.clone())
            }
            body => builder
                .header(CONTENT_LENGTH, body.size())
                .body(reqwest::Body::wrap_stream(self.pieces(body.clone(), deadline.clone()))),
        };
        let mut sending = std::pin::pin!(builder.send());
        let fault = loop {
            let until = *deadline.get();
            match tokio::time::timeout_at(until, &mut sending).await {
                Ok(Ok(response)) => return Ok(Response::new(response, self.clone(), hop, host, start)),
                Ok(Err(cause)) => break explain(&cause, &host.name, self.proxy(url)),
                // The request's body is still being sent, which has moved the deadline on.
                Err(_) if *deadline.get() > Instant::now() => {}
                Err(_) => {
                    let said =
                        format!("{}{} did not answer within {wait:?}", host.name, through(self.proxy(url)));
                    // After the long wait, a retry would cost minutes again, so there is none.
                    break Fault {
                        lasting: wait > timeout,
                        ..Fault::said(Cause::Stalled, said).hint(TIMEOUT_HINT)
                    };
                }
            }
        };
        tracing::info!("{} {url}: {fault}, after {:.1?}", request.method, start.elapsed());
        self.count_silence(&host, &fault);
        Err(fault.blame(url))
    }

    /// Streams a request's body, and extends the deadline with each piece. Pieces start small, so that
    /// buffered data never takes longer to send than the transfer has taken so far.
    fn pieces(
        &self,
        body: Body,
        deadline: Arc<Shared<Instant>>,
    ) -> impl Stream<Item = std::io::Result<Bytes>> + use<> {
        let client = self.clone();
        let start = Instant::now();
        futures_util::stream::try_unfold(0, move |done: u64| {
            let client = client.clone();
            let body = body.clone();
            let deadline = deadline.clone();
            async move {
                let length = (done / 32).clamp(MIN_PIECE, MAX_PIECE).min(body.size() - done);
                let piece = match body {
                    Body::Bytes(bytes) if length > 0 => bytes.slice(done as usize..(done + length) as usize),
                    Body::Blob(blob, part) if length > 0 => {
                        blob.read_range(part.start + done..part.end, || vec![0; length as usize]).await?
                    }
                    _ => return Ok(None),
                };
                // Extend both before and after the wait for `--limit-rate`, since that wait is not the host's
                // fault.
                let extend = || {
                    *deadline.get() = Instant::now() + client.0.options.timeout * PATIENCE + start.elapsed()
                };
                extend();
                client.moved(piece.len()).await;
                extend();
                let done = done + piece.len() as u64;
                Ok(Some((piece, done)))
            }
        })
    }

    /// Counts bytes of a body, and holds them to `--limit-rate`.
    pub(super) async fn moved(&self, bytes: usize) {
        self.0.reporter.moved(bytes as u64);
        if let Some(throttle) = &self.0.throttle {
            throttle.pass(bytes).await;
        }
    }
}
