//! Deletes objects, one with each request.
//!
//! A service checks a request's deadline when its headers arrive. A request for many objects could have the rest
//! of its body arrive at any later time, and not every service has such a request.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base64::Engine;
use futures_util::future::join_all;
use http::{Method, Request, StatusCode};
use md5::Digest as _;
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use url::Url;

use super::address::Connection;
use super::service::Service;
use super::{refusal, signed};
use crate::model::digest::Digest;
use crate::store::backend::{Deadline, Deleted, blob_name};
use crate::util::error::{Error, Result};

/// For a delete that may take effect at any time.
const LIFETIME: Duration = Duration::from_secs(3600);
/// An object that no store has.
const NO_OBJECT: &str = ".stowage/absent";

/// What came of one delete.
struct Outcome {
    /// The status of the last answer, if one came.
    status: Option<StatusCode>,
    failure: Option<Error>,
    /// One of its attempts may still be on its way.
    in_doubt: bool,
}

pub async fn delete(service: &Service, name: &str) -> Result<()> {
    let outcome = send(service, service.for_writing().await?, name, None).await?;
    outcome.failure.map_or(Ok(()), |error| Err(service.count(error)))
}

/// Tries briefly, whatever the service's health. Returns whether the object is gone.
pub async fn discard(service: &Service, name: &str) -> bool {
    let Ok(connection) = service.direct() else { return false };
    send(service, connection, name, None).await.is_ok_and(|outcome| outcome.failure.is_none())
}

/// Stops after the first refusal, which comes at the latest when the deadline has passed.
pub async fn delete_blobs(service: &Service, blobs: &[Digest], deadline: Deadline) -> Result<Deleted> {
    let connection = service.for_writing().await?;
    let delete = async |digest| send(service, connection, &blob_name(digest), Some(deadline)).await;
    let mut deleted = Deleted::default();
    // No request is dropped half way, since its answer says that it is over.
    for batch in blobs.chunks(service.machine.requests_at_once()) {
        for outcome in join_all(batch.iter().map(delete)).await {
            let outcome = outcome?;
            deleted.in_doubt |= outcome.in_doubt;
            deleted.refusal = deleted.refusal.or(outcome.failure);
            deleted.count += usize::from(deleted.refusal.is_none());
        }
        if deleted.refusal.is_some() {
            break;
        }
    }
    Ok(deleted)
}

/// Tries with an object that is not there whether the service refuses a delete that is a few seconds late.
pub async fn check_deadlines(service: &Service, now: i64) -> Result<()> {
    let passed = Deadline { from: now - 10, until: now - 5 };
    let outcome = send(service, service.for_writing().await?, NO_OBJECT, Some(passed)).await?;
    match outcome.failure {
        Some(_) if outcome.status.is_some_and(|status| status.is_client_error()) => Ok(()),
        Some(error) => Err(service.count(error)),
        None => Err(Error::failed(format!(
            "nothing was deleted from {}: its service takes a signed request after its time, so a delete that \
             is held up could hit a blob that has been added since",
            service.address.url("")
        ))
        .hint("turn on its authentication, and let nobody delete without a key")),
    }
}

async fn send(
    service: &Service,
    connection: &Connection,
    name: &str,
    deadline: Option<Deadline>,
) -> Result<Outcome> {
    let path = service.path(name)?;
    let failed = |cause: http::Error| service.failed("delete", name, &cause);
    let url = sign(service, connection, Method::DELETE, &path, SignedUrlOptions::new(), deadline).await?;
    let request = Request::delete(url.as_str()).body(HttpRequestBody::empty()).map_err(failed)?;
    let outcome = exchange(service, connection, name, &request).await;
    if !matches!(outcome.status, Some(StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED)) {
        return Ok(outcome);
    }
    // A gateway may not pass on the method DELETE. This body is short enough to travel with its headers.
    let key = quick_xml::escape::escape(path.as_ref());
    let body = format!("<Delete><Object><Key>{key}</Key></Object></Delete>");
    let options = SignedUrlOptions::new().with_query([("delete", "")]);
    let url = sign(service, connection, Method::POST, &Path::default(), options, deadline).await?;
    let checksum = base64::prelude::BASE64_STANDARD.encode(md5::Md5::digest(&body));
    let request =
        Request::post(url.as_str()).header("content-md5", checksum).body(body.into()).map_err(failed)?;
    let second = exchange(service, connection, name, &request).await;
    Ok(Outcome { in_doubt: outcome.in_doubt || second.in_doubt, ..second })
}

async fn sign(
    service: &Service,
    connection: &Connection,
    method: Method,
    path: &Path,
    options: SignedUrlOptions,
    deadline: Option<Deadline>,
) -> Result<Url> {
    let failed = |cause: object_store::Error| service.failed("sign a request for", "", &cause);
    let cannot_sign = || Error::failed(format!("cannot sign a request for {}", service.address.url("")));
    // A temporary key may be renewed between the two calls, and then the service refuses the request.
    let url =
        connection.s3.signed_url_opts(method.clone(), path, LIFETIME, &options).await.map_err(failed)?;
    let Some(deadline) = deadline else { return Ok(url) };
    let key = connection.s3.credentials().get_credential().await.map_err(failed)?;
    signed::with_deadline(&url, &method, &key.secret_key, deadline).ok_or_else(cannot_sign)
}

async fn exchange(service: &Service, connection: &Connection, name: &str, request: &HttpRequest) -> Outcome {
    let signed::Sent { answer, in_doubt } = signed::send(service, connection, request).await;
    let what = format!("delete {}", service.address.url(name));
    let answer = match answer {
        Ok(answer) => answer,
        Err(cause) => {
            return Outcome { status: None, failure: Some(refusal::of_error(&what, &cause)), in_doubt };
        }
    };
    if answer.headers().get("x-amz-delete-marker").is_some_and(|is_marker| is_marker == "true") {
        service.keeps_versions.store(true, Relaxed);
    }
    // The answer to a POST has its refusal in its body, under the status 200.
    let codes = refusal::texts(answer.body(), "Code");
    let is_gone = (answer.status().is_success() && codes.is_empty()) || codes == ["NoSuchKey"];
    let failure = (!is_gone).then(|| refusal::of_answer(&what, answer.status(), answer.body()));
    Outcome { status: Some(answer.status()), failure, in_doubt }
}
