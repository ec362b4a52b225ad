//! Turns what an S3 service answered into an error that names the way out.

use std::error::Error as StdError;

use http::StatusCode;
use object_store::RetryError;
use object_store::client::HttpError;

use super::address::endpoint;
use crate::util::error::{Code, Error};
use crate::util::wording::excerpt;

/// The text of each element of this name in a reply.
pub fn texts(xml: &str, name: &str) -> Vec<String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut texts = Vec::new();
    loop {
        match reader.read_event() {
            Ok(quick_xml::events::Event::Start(start)) if start.local_name().as_ref() == name => {
                let text = reader.read_text(start.name()).ok();
                texts.extend(
                    text.and_then(|text| Some(quick_xml::escape::unescape(&text).ok()?.into_owned())),
                );
            }
            Ok(quick_xml::events::Event::Eof) | Err(_) => return texts,
            Ok(_) => {}
        }
    }
}

fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The status and body of the last answer, if one came.
fn answer<'a>(error: &'a (dyn StdError + 'static)) -> Option<(StatusCode, &'a str)> {
    let last = chain(error).find_map(|error| error.downcast_ref::<RetryError>())?;
    Some((last.status()?, last.body().unwrap_or_default()))
}

/// The status of the last answer, if one came.
pub fn status(error: &object_store::Error) -> Option<StatusCode> {
    answer(error).map(|(status, _)| status)
}

/// Whether the connection failed, so that the service may or may not have done what was asked.
pub fn is_unanswered(error: &(dyn StdError + 'static)) -> bool {
    chain(error).any(|error| error.is::<HttpError>())
}

/// Whether the object is not there, as opposed to its bucket.
pub fn is_absent(error: &object_store::Error) -> bool {
    answer(error).is_some_and(|(status, body)| {
        status == StatusCode::NOT_FOUND
            && (body.is_empty()
                || texts(body, "Code").iter().any(|code| matches!(&**code, "NoSuchKey" | "NoSuchUpload")))
    })
}

/// `what` is such as "read s3://bucket/index.json".
pub fn of_error(what: &str, error: &(dyn StdError + 'static)) -> Error {
    if let Some((status, body)) = answer(error) {
        return of_answer(what, status, body);
    }
    // Amazon redirects a request to the wrong region without a `Location`, and the library then keeps no status.
    if chain(error).any(|error| error.is::<RetryError>()) && !is_unanswered(error) {
        return of_answer(what, StatusCode::MOVED_PERMANENTLY, "");
    }
    let cause = chain(error).last().map(ToString::to_string).unwrap_or_default();
    let hint = match endpoint() {
        Some((name, _)) => format!(
            "check that the service is up, and the scheme, host and port in {name}; AWS_CA_BUNDLE names a private CA"
        ),
        None => "for a service of your own, set AWS_ENDPOINT_URL".into(),
    };
    unavailable(what, &excerpt(&cause, 300)).hint(hint)
}

pub fn of_answer(what: &str, status: StatusCode, body: &str) -> Error {
    let first = |name| texts(body, name).into_iter().next().unwrap_or_default();
    let code = first("Code");
    let message = first("Message");
    let region = first("Region");
    let set_region = format!("the bucket is in another region; set AWS_REGION={}", excerpt(&region, 60));
    let hint = match (code.as_str(), status.as_u16()) {
        ("NoSuchBucket", _) => "check the bucket's name; stowage does not make buckets",
        ("InvalidAccessKeyId" | "InvalidToken" | "ExpiredToken", _) => {
            "check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN"
        }
        ("SignatureDoesNotMatch", _) => "check AWS_SECRET_ACCESS_KEY",
        ("RequestTimeTooSkewed", _) => "set this machine's clock, or the service's",
        ("AuthorizationHeaderMalformed", _) if !region.is_empty() => &set_region,
        ("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" | "InvalidRegion", _)
        | (_, 300..=308) => "the bucket seems to be in another region; check AWS_REGION and AWS_ENDPOINT_URL",
        (_, 401 | 403) => {
            "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what that key may do in the bucket"
        }
        (_, 501) => "the service does not have this part of the S3 API; upgrade it",
        (_, 429 | 500..) => "try again once the service is well",
        _ => "check that AWS_ENDPOINT_URL has the scheme and port of the service's S3 API",
    };
    let said =
        if code.is_empty() { status.to_string() } else { format!("{} {code}: {message}", status.as_u16()) };
    unavailable(what, &format!("it answered {}", excerpt(&said, 300))).hint(hint)
}

fn unavailable(what: &str, cause: &str) -> Error {
    let service = endpoint().map_or_else(|| "Amazon S3".into(), |(_, url)| url);
    Error::failed(format!("cannot {what} at {service}: {cause}")).with_code(Code::Unavailable)
}
