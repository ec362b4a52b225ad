//! One try of a request: its redirects and its sign-in.

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, DATE, LOCATION, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use tokio::time::Instant;

use super::{Body, Client, Request, Response};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, innermost, is_retryable};
use crate::util::error::Error;
use crate::util::sync::Shared;

const MAX_REDIRECTS: usize = 10;
/// A longer `Retry-After` sends us to the next source.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// How many timeouts a registry may take to answer once it has a whole upload.
const COMMIT_PATIENCE: u32 = 20;

impl Client {
    /// Takes a turn with the host and one of the jobs, which the response keeps.
    pub(super) async fn attempt(&self, request: &Request) -> Result<Response, Fault> {
        let host = self.host(&request.url);
        let turn = host.enter(request.priority).await;
        host.ready().await?;
        let job = self.0.jobs.enter(request.priority).await;
        Ok(self.follow(request).await?.holding([turn, job]))
    }

    /// Follows redirects. Each host gets its own credentials and no other's.
    pub(super) async fn follow(&self, request: &Request) -> Result<Response, Fault> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let own = url.same_origin(&request.url);
            let response = self.signed_in(request, &url, own).await?;
            let status = response.status().as_u16();
            let repeatable =
                matches!(request.method, Method::GET | Method::HEAD) || matches!(status, 307 | 308);
            match response.header(LOCATION) {
                Some(location) if matches!(status, 301..=303 | 307 | 308) && repeatable => {
                    let next = url
                        .join(location)
                        .map_err(|error| Fault::unusable(error.context("a bad redirect")))?;
                    if url.expose().scheme() == "https"
                        && next.expose().scheme() == "http"
                        && !next.is_loopback()
                    {
                        return Err(Fault::said(
                            Cause::Unusable,
                            format!("it redirects from HTTPS to {next}"),
                        ));
                    }
                    url = next;
                    response.discard().await;
                }
                _ if is_retryable(status) => return Err(self.busy(response, &url).await),
                // The signed URL has expired: the next try asks for a new one.
                _ if !own && url.expose().query().is_some() && matches!(status, 400 | 401 | 403 | 410) => {
                    let fault = response.into_fault().await;
                    return Err(Fault::said(
                        Cause::Broken,
                        format!("its storage at {} says {fault}", url.authority()),
                    ));
                }
                _ => return Ok(response),
            }
        }
        Err(Fault::said(
            Cause::Unusable,
            format!("it redirects more than the limit of {MAX_REDIRECTS} times"),
        ))
    }

    /// Makes the whole host wait as it asks.
    async fn busy(&self, response: Response, url: &HttpUrl) -> Fault {
        let host = self.host(url);
        let date = |name| httpdate::parse_http_date(response.header(name)?.trim()).ok();
        // Its own `Date` is the clock that it means, whatever ours says.
        let until = || date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok();
        let seconds = response.header(RETRY_AFTER).and_then(|text| text.trim().parse().ok());
        let wait = seconds.map(Duration::from_secs).or_else(until);
        if let Some(wait) = wait.filter(|wait| *wait <= MAX_WAIT) {
            host.pause(wait);
        }
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            host.slow_down();
        }
        let fault = response.into_fault().await.blame(url);
        let Some(wait) = wait.filter(|wait| *wait > MAX_WAIT) else { return fault };
        let fault = Fault::said(
            Cause::Dead,
            format!("{fault}, and it asks us to wait {} minutes", wait.as_secs() / 60),
        )
        .hint("sign in for a higher rate limit, add a mirror, or run again later");
        self.give_up(&host, &fault);
        fault
    }

    /// Sends to one host, signing in when it asks and again when a token has expired.
    async fn signed_in(&self, request: &Request, url: &HttpUrl, own: bool) -> Result<Response, Fault> {
        let host = self.host(url);
        let Some(scope) = &request.scope else { return self.transmit(request, url, None, own).await };
        let mut proof = host.auth.proof(self, url, scope, None).await?;
        let mut renewals = 0;
        loop {
            let response = self.transmit(request, url, proof.clone(), own).await?;
            if response.status() != StatusCode::UNAUTHORIZED || renewals == 2 {
                return Ok(response);
            }
            let Some(asked) = host.auth.challenged(response.headers()) else { return Ok(response) };
            let fresh = host.auth.proof(self, url, scope, Some((proof.as_ref(), &asked))).await?;
            if fresh.is_none() || fresh == proof {
                return Ok(response);
            }
            response.discard().await;
            (proof, renewals) = (fresh, renewals + 1);
        }
    }

    async fn transmit(
        &self,
        request: &Request,
        url: &HttpUrl,
        proof: Option<HeaderValue>,
        own: bool,
    ) -> Result<Response, Fault> {
        let host = self.host(url);
        host.ready().await?;
        let mut headers = request.headers.clone();
        if !own {
            headers.remove(AUTHORIZATION);
        }
        headers.extend(proof.map(|proof| (AUTHORIZATION, proof)));
        let timeout = self.0.options.timeout;
        let builder = self.inner()?.request(request.method.clone(), url.expose().clone()).headers(headers);
        let deadline = std::sync::Arc::new(Shared::new(Instant::now() + timeout));
        let builder = match &request.body {
            Body::None if matches!(request.method, Method::GET | Method::HEAD) => builder,
            Body::None => builder.header(CONTENT_LENGTH, 0),
            Body::Bytes(bytes) => builder.header(CONTENT_LENGTH, bytes.len()).body(bytes.clone()),
            Body::Blob(blob) => {
                let (deadline, client, length) = (deadline.clone(), self.clone(), blob.size());
                let mut left = length;
                let chunks = futures_util::stream::try_unfold((blob.clone(), 0), |(blob, at)| async move {
                    if at == blob.size() {
                        return Ok::<_, std::io::Error>(None);
                    }
                    let chunk = blob.read_range(at..blob.size(), vec![0; 256 << 10]).await?;
                    let next = at + chunk.len() as u64;
                    Ok(Some((chunk, (blob, next))))
                });
                let chunks = chunks.and_then(move |chunk| {
                    left = left.saturating_sub(chunk.len() as u64);
                    let (deadline, client, last) = (deadline.clone(), client.clone(), left == 0);
                    async move {
                        *deadline.get() = Instant::now() + timeout * COMMIT_PATIENCE;
                        client.pace(chunk.len()).await;
                        *deadline.get() = Instant::now() + timeout * if last { COMMIT_PATIENCE } else { 4 };
                        Ok(chunk)
                    }
                });
                builder.header(CONTENT_LENGTH, length).body(reqwest::Body::wrap_stream(chunks))
            }
        };
        let mut sending = std::pin::pin!(builder.send());
        let sent = loop {
            let until = (*deadline.get()).min(Instant::now() + timeout);
            match tokio::time::timeout_at(until, &mut sending).await {
                Ok(sent) => break sent.map_err(|cause| explain(&cause, &host.name)),
                Err(_) if *deadline.get() > Instant::now() => {}
                Err(_) => {
                    break Err(Fault::said(
                        Cause::Stalled,
                        format!("{} did not answer within {timeout:?}", host.name),
                    ));
                }
            }
        };
        match sent {
            Ok(response) => Ok(Response::new(response, self.clone(), url.clone(), host)),
            Err(fault) => {
                self.count_silence(&host, &fault);
                Err(fault.blame(url))
            }
        }
    }

    pub(super) async fn pace(&self, bytes: usize) {
        if let Some(throttle) = &self.0.throttle {
            throttle.pass(bytes).await;
        }
    }
}

fn explain(cause: &reqwest::Error, host: &str) -> Fault {
    let said = innermost(cause);
    if !cause.is_connect() {
        return Fault::said(Cause::Broken, format!("the connection to {host} broke: {said}"));
    }
    let error = Error::failed(format!("cannot connect to {host}: {said}"));
    if said.contains("certificate") {
        Fault::new(
            Cause::Untrusted,
            error.hint("if a private CA signed its certificate, pass that CA with --ca-file"),
        )
    } else if said.contains("corrupt message") {
        Fault::unusable(
            error.hint(format!(
                "it does not seem to speak TLS; for such a registry, pass --plain-http {host}"
            )),
        )
    } else {
        Fault::new(
            Cause::Unreachable,
            error.hint("check the name and any proxy (HTTPS_PROXY), or add a mirror or an alternate"),
        )
    }
}
