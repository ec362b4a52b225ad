//! Deletes objects, one with each request.
//!
//! A service checks a request's deadline when its headers arrive. A request for many objects could have its
//! body arrive at any later time, and not every service has such a request.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use http::{Method, Request, StatusCode};
use object_store::ObjectStoreExt;
use object_store::client::HttpRequestBody;
use object_store::signer::Signer;

use super::address::Connection;
use super::service::Service;
use super::{refusal, signed};
use crate::model::digest::Digest;
use crate::store::backend::{Deadline, Deleted, blob_name};
use crate::util::error::{Error, Result};

/// An object that no store has.
const NO_OBJECT: &str = ".stowage/absent";

/// Deletes an object whose name is never used again, so that the request needs no deadline.
pub async fn delete(service: &Service, name: &str) -> Result<()> {
    let deleted = delete_at_any_time(service, service.for_writing().await?, name).await?;
    service.optional("delete", name, deleted).map(drop)
}

/// Like [`delete`], but it tries briefly, whatever the service's health. Returns whether it succeeded.
pub async fn discard(service: &Service, name: &str) -> bool {
    let Ok(connection) = service.direct() else { return false };
    matches!(delete_at_any_time(service, connection, name).await, Ok(Ok(())))
}

async fn delete_at_any_time(
    service: &Service,
    connection: &Connection,
    name: &str,
) -> Result<object_store::Result<()>> {
    let path = service.path(name)?;
    let mut attempts = service.attempts(connection);
    loop {
        return match connection.s3.delete(&path).await {
            Err(cause) if refusal::is_unanswered(&cause) && attempts.wait_for_next().await => continue,
            Err(cause) if lacks_method(refusal::status(&cause)) => {
                Ok(connection.deleting_by_post.delete(&path).await)
            }
            deleted => Ok(deleted),
        };
    }
}

/// A gateway may not pass on the method DELETE.
fn lacks_method(status: Option<StatusCode>) -> bool {
    matches!(status, Some(StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED))
}

/// Stops after the first refusal, which comes at the latest when the deadline has passed.
pub async fn delete_blobs(service: &Service, blobs: &[Digest], deadline: Deadline) -> Result<Deleted> {
    let delete_blob = async |digest| {
        let name = blob_name(digest);
        let mut outcome = delete_before(service, &name, deadline).await?;
        // The service takes no DELETE, so the blob is deleted without a deadline. `gc` has already refused
        // such a service, so this is a repair. At worst, a late delete removes a blob that was mended, and
        // the store lacks it again.
        if lacks_method(outcome.status) {
            outcome.failure = delete(service, &name).await.err();
        }
        Result::<Outcome>::Ok(outcome)
    };
    let mut deleted = Deleted::default();
    // No request is dropped half way, since its answer says that it is over.
    for batch in blobs.chunks(service.machine.requests_at_once()) {
        for outcome in join_all(batch.iter().map(delete_blob)).await {
            let outcome = outcome?;
            deleted.in_doubt |= outcome.in_doubt;
            deleted.refusal = deleted.refusal.or(outcome.failure);
            // Only the blobs before the first refusal count, since the caller goes on from that position.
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
    let outcome = delete_before(service, NO_OBJECT, Deadline { from: now - 10, until: now - 5 }).await?;
    let (why, hint) = match outcome.failure {
        _ if matches!(outcome.status, Some(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN)) => return Ok(()),
        _ if lacks_method(outcome.status) => {
            ("does not take the method DELETE", "let its gateway pass that on")
        }
        Some(error) => return Err(service.count(error)),
        None => (
            "takes a signed request after its time",
            "turn on its authentication, and let nobody delete without a key",
        ),
    };
    Err(Error::failed(format!(
        "nothing was deleted from {}: its service {why}, so a delete that is held up could hit a blob that has \
         been added since",
        service.address.url("")
    ))
    .hint(hint))
}

/// What came of one delete with a deadline.
struct Outcome {
    /// The status of the last answer, if one came.
    status: Option<StatusCode>,
    failure: Option<Error>,
    /// One of its attempts may still be on its way.
    in_doubt: bool,
}

/// Deletes an object with a signed URL that the service accepts only within `deadline`.
async fn delete_before(service: &Service, name: &str, deadline: Deadline) -> Result<Outcome> {
    let connection = service.for_writing().await?;
    let failed =
        |cause: &(dyn std::error::Error + 'static)| service.failed("sign a request for", name, cause);
    let url = connection.s3.signed_url(Method::DELETE, &service.path(name)?, Duration::from_secs(1)).await;
    let url = url.map_err(|cause| failed(&cause))?;
    // A temporary key may have been renewed meanwhile, and then the service refuses the request.
    let key = connection.s3.credentials().get_credential().await.map_err(|cause| failed(&cause))?;
    let url = signed::with_deadline(&url, &Method::DELETE, &key.secret_key, deadline)
        .ok_or_else(|| Error::failed(format!("cannot sign a request for {}", service.address.url(name))))?;
    let request =
        Request::delete(url.as_str()).body(HttpRequestBody::empty()).map_err(|cause| failed(&cause))?;

    let signed::Sent { answer, in_doubt } = signed::send(service, connection, &request).await;
    let what = format!("delete {} with a presigned URL", service.address.url(name));
    let answer = match answer {
        Ok(answer) => answer,
        Err(cause) => {
            return Ok(Outcome { status: None, failure: Some(refusal::of_error(&what, &cause)), in_doubt });
        }
    };
    if answer.headers().get("x-amz-delete-marker").is_some_and(|is_marker| is_marker == "true") {
        service.keeps_versions.store(true, Relaxed);
    }
    let is_gone = answer.status().is_success() || refusal::texts(answer.body(), "Code") == ["NoSuchKey"];
    let failure = (!is_gone).then(|| refusal::of_answer(&what, answer.status(), answer.body()));
    Ok(Outcome { status: Some(answer.status()), failure, in_doubt })
}
