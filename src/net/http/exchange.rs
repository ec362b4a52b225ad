//! One try of a request: waiting for permits, following redirects, and backing off from a busy host.

use std::time::{Duration, SystemTime};

use http::header::{DATE, LOCATION, RETRY_AFTER};
use http::{Method, StatusCode};
use tokio::time::Instant;

use super::anonymous::check_not_withheld;
use super::host::Host;
use super::{Client, Hop, Request, Response};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, is_retryable};
use crate::util::wording::duration;

const MAX_REDIRECTS: usize = 10;
/// A longer `Retry-After` sends us to the next source.
const MAX_WAIT: Duration = Duration::from_secs(300);

impl Client {
    /// Sends a request once. It first takes a permit from the host and one of the `--jobs` permits, and the
    /// response holds both until it is dropped.
    pub(super) async fn attempt(&self, request: &Request) -> Result<Response, Fault> {
        check_not_withheld(&request.url)?;
        if request.url.is_own() {
            return Err(Fault::said(
                Cause::Status(404),
                "the host `local` is made up, for what lists name with `path:`",
            ));
        }
        let host = self.host(&request.url);
        let limit = host.limit(request);
        let (sent, permits) = loop {
            let paced = limit.wait(&request.url, request.priority).await?;
            let turn = host.enter(request.priority).await;
            host.ready().await?;
            let job = self.0.jobs.enter(request.priority).await;
            // A 429 may have started the pacing while this request waited for its permits. It then gives them
            // back, and queues for a paced turn.
            if paced.is_some() || !limit.is_paced() {
                break (limit.send(paced), [turn, job]);
            }
        };
        match self.follow(request, None).await {
            Ok(response) => {
                limit.answered(&request.url);
                if request.of_manifest && request.method == Method::GET {
                    *self.0.manifest_requests.get().entry(host.name.clone()).or_default() += 1;
                }
                Ok(response.holding(permits))
            }
            Err(fault) if fault.cause == Cause::Status(429) && !fault.lasting => {
                Err(self.limited(&host, request, sent, fault))
            }
            Err(fault) => Err(fault),
        }
    }

    /// Handles a 429. It slows down requests of this sort, and gives up on them if the host keeps refusing
    /// them all.
    fn limited(&self, host: &Host, request: &Request, sent: Instant, fault: Fault) -> Fault {
        let limit = host.limit(request);
        let options = &self.0.options;
        // A limit on manifests says nothing of how many blobs the host will send at once.
        if !request.of_manifest {
            host.slow_down();
        }
        let (lasted, refusals) = limit.refused(sent);
        // Give up if the host asks for too long a wait, or has refused everything for longer than the timeout
        // and more often than `--retries`. Otherwise the request is tried again, unless only its URL is
        // refused.
        let (why, when) = match fault.retry_after.filter(|wait| *wait > MAX_WAIT) {
            Some(wait) => {
                (format!("it asks us to wait {}", duration(wait)), format!("in {}", duration(wait)))
            }
            None if lasted >= options.timeout * 4 / 3 && refusals > options.retries => {
                let quota = match host.name.ends_with("docker.io") {
                    true => " (Docker Hub's quota takes up to six to come back whole)",
                    false => "",
                };
                (format!("it has taken no request for {}", duration(lasted)), format!("in an hour{quota}"))
            }
            None => {
                let fault =
                    fault.hint("run again in a while, sign in for a higher rate limit, or add a mirror");
                return Fault { lasting: limit.singles_out(&request.url), ..fault };
            }
        };
        let fault = Fault::said(fault.cause, format!("{fault}, and {why}")).hint(format!(
            "run again {when}: what has come is kept. Or sign in for a higher rate limit, or add a mirror"
        ));
        let fault = Fault { lasting: true, ..fault };
        if limit.use_up(&fault) {
            let what = if request.of_manifest { "manifests from " } else { "" };
            self.0.reporter.warn(&format!("giving up on {what}{} for this run: {fault}", host.name));
        }
        fault
    }

    /// Sends a request and follows its redirects. Each host gets only its own credentials.
    ///
    /// `token_for` is set when the request fetches a token for that URL. Such a request carries its own
    /// login.
    pub(super) async fn follow(
        &self,
        request: &Request,
        token_for: Option<&HttpUrl>,
    ) -> Result<Response, Fault> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let hop = Hop { request, url: &url, asked: token_for.unwrap_or(&request.url) };
            let response = if token_for.is_some() {
                self.transmit(&hop, None).await?
            } else {
                self.signed_in(&hop).await?
            };
            let status = response.status().as_u16();
            let repeatable =
                matches!(request.method, Method::GET | Method::HEAD) || matches!(status, 307 | 308);
            match response.header(LOCATION) {
                Some(location) if matches!(status, 301..=303 | 307 | 308) && repeatable => {
                    let next = url
                        .join(location)
                        .map_err(|error| Fault::unusable(error.context("a bad redirect")))?;
                    if !next.same_origin(&request.url) && !(request.follows_away)(response.status(), &next) {
                        return Ok(response);
                    }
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
                _ if status == 407 => return Err(response.into_fault().await),
                // A redirect led to a signed URL on another host, which has most likely expired. `Broken`
                // makes the caller try again, and so get a new one.
                _ if !hop.is_own()
                    && url.expose().query().is_some()
                    && matches!(status, 400 | 401 | 403 | 410) =>
                {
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

    /// Turns a retryable status into a fault, and pauses all requests to the host for its `Retry-After`.
    async fn busy(&self, response: Response, url: &HttpUrl) -> Fault {
        let host = self.host(url);
        let wait = retry_after(&response);
        let status = response.status();
        let fault = Fault { retry_after: wait, ..response.into_fault().await.blame(url) };
        match wait {
            Some(wait) if wait <= MAX_WAIT => host.pause(wait),
            // The wait is too long, so give up on the whole host. For a 429, `limited` gives up only on the
            // sort of request that was refused.
            Some(wait) if status != StatusCode::TOO_MANY_REQUESTS => {
                let fault =
                    Fault::said(fault.cause, format!("{fault}, and it asks us to wait {}", duration(wait)));
                let fault = Fault { lasting: true, ..fault.hint("run again then, or add a mirror") };
                self.give_up(&host, &fault);
                return fault;
            }
            _ => {}
        }
        fault
    }
}

/// `Retry-After`, or else the window of a quota that Docker Hub says is used up.
fn retry_after(response: &Response) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(response.header(name)?.trim()).ok();
    let seconds =
        |text: &str| text.trim().parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    let until = match response.header(RETRY_AFTER).and_then(seconds) {
        // Docker Hub has sent a Unix time here.
        Some(time) if time.as_secs() > 1_000_000_000 => Some(SystemTime::UNIX_EPOCH + time),
        Some(wait) => return Some(wait),
        None => date(RETRY_AFTER),
    };
    // Measure from the server's `Date`, since our clock may differ from its clock.
    let stated =
        until.and_then(|until| until.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok());
    stated.or_else(|| seconds(response.header("ratelimit-remaining")?.strip_prefix("0;w=")?))
}
