//! Builds HTTP responses from a route's content or refusal. It handles `HEAD`, ETags and ranges as RFC 9110
//! says.

use std::ops::Range;

use axum::body::Body;
use axum::response::Response;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};

use super::blobs::{Blobs, Check};
use crate::routes::{BodyPart, Content, JSON, Pieces, Refusal, TEXT};
use crate::util::fs::blocking;

pub const DIGEST_HEADER: HeaderName = HeaderName::from_static("docker-content-digest");

/// A header's value, if it is present and is text.
pub fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Sets a header. A value that is not valid in a header is skipped.
pub fn set(response: &mut Response, name: HeaderName, value: impl TryInto<HeaderValue>) {
    if let Ok(value) = value.try_into() {
        response.headers_mut().insert(name, value);
    }
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

pub fn text(status: StatusCode, media_type: &'static str, text: String) -> Response {
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = status;
    set(&mut response, header::CONTENT_TYPE, media_type);
    response
}

/// An error response: JSON for the registry, and plain text elsewhere. The refusal is attached to the
/// response, for the log and the list of misses.
pub fn refusal(path: &str, refusal: Refusal) -> Response {
    let mut response = if path == "/v2" || path.starts_with("/v2/") {
        let errors = serde_json::json!({"errors": [{"code": refusal.code, "message": refusal.message}]});
        text(refusal.status, JSON, errors.to_string())
    } else {
        text(refusal.status, TEXT, format!("{}\n", refusal.message))
    };
    if refusal.status == StatusCode::METHOD_NOT_ALLOWED {
        set(&mut response, header::ALLOW, "GET, HEAD");
    }
    set(&mut response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    response.extensions_mut().insert(refusal);
    response
}

/// Answers with `content`, or with the range, redirect or status that the request's headers call for.
pub async fn content(
    blobs: &Blobs,
    request: &Parts,
    content: Content,
    check: Check,
) -> Result<Response, Refusal> {
    if let [BodyPart::Generated(generator)] = &content.parts[..] {
        let is_head = request.method == Method::HEAD;
        let mut response = Response::new(if is_head { Body::empty() } else { stream((generator.0)()) });
        set(&mut response, header::CONTENT_TYPE, &*content.media_type);
        set(&mut response, header::CACHE_CONTROL, "no-cache");
        set(&mut response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        return Ok(response);
    }
    let size = content.size();
    let etag = format!("\"{}\"", content.tag);
    let asked = |name| header(&request.headers, &name);
    // Whether a header's list of ETags has ours. `If-None-Match` also takes a weak one, which starts with
    // `W/`.
    let lists_ours = |tags: &str, weak: &str| {
        tags.split(',').map(str::trim).any(|tag| tag == "*" || tag.strip_prefix(weak).unwrap_or(tag) == etag)
    };
    // With `If-Range`, the range counts only if the content is still what the client has a part of.
    let range = asked(header::RANGE)
        .filter(|_| request.method == Method::GET && asked(header::IF_RANGE).is_none_or(|tag| tag == etag))
        .and_then(|range| byte_range(range, size));

    let mut response;
    if asked(header::IF_MATCH).is_some_and(|tags| !lists_ours(tags, "")) {
        response = empty(StatusCode::PRECONDITION_FAILED);
    } else if asked(header::IF_NONE_MATCH).is_some_and(|tags| lists_ours(tags, "W/")) {
        response = empty(StatusCode::NOT_MODIFIED);
    } else if range.as_ref().is_some_and(Range::is_empty) {
        response = empty(StatusCode::RANGE_NOT_SATISFIABLE);
        set(&mut response, header::CONTENT_RANGE, format!("bytes */{size}"));
    } else if request.method == Method::GET
        && let Some(url) = blobs.redirect(&content.parts, check).await?
    {
        response = empty(StatusCode::TEMPORARY_REDIRECT);
        set(&mut response, header::LOCATION, url);
        set(&mut response, header::CACHE_CONTROL, "no-store");
        return Ok(response);
    } else {
        let sent = range.clone().unwrap_or(0..size);
        response = Response::new(match &content.parts[..] {
            [BodyPart::Bytes(bytes)] => bytes.slice(sent.start as usize..sent.end as usize).into(),
            // An empty range sends nothing, but still fails if a blob is missing or known to be corrupt.
            _ if request.method == Method::HEAD => blobs.body(content.parts, 0..0, check).await?,
            _ => blobs.body(content.parts, sent.clone(), check).await?,
        });
        response.headers_mut().reserve(8);
        set(&mut response, header::CONTENT_TYPE, &*content.media_type);
        set(&mut response, header::CONTENT_LENGTH, sent.end - sent.start);
        set(&mut response, header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        set(&mut response, header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if range.is_some() {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            set(
                &mut response,
                header::CONTENT_RANGE,
                format!("bytes {}-{}/{size}", sent.start, sent.end - 1),
            );
        }
    }
    set(&mut response, header::ETAG, etag);
    Ok(response)
}

/// A body that makes its next piece when the connection has room for it. A slow client holds no thread.
fn stream(pieces: Pieces) -> Body {
    let next =
        |mut pieces: Pieces| blocking(move || Ok(pieces.next().transpose()?.map(|piece| (piece, pieces))));
    Body::from_stream(futures_util::stream::try_unfold(pieces, next))
}

/// Parses a `Range` header. The result is empty if the range cannot be met.
///
/// `None` means to send everything, which a server may do for several ranges, and must for a unit or form
/// that it does not know.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (unit, range) = header.split_once('=')?;
    let (first, last) = range.trim().split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let number = |digits: &str| {
        let plain = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        plain.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match (first, last) {
        // `-N` asks for the last N bytes, and `N-` for all from N on.
        ("", _) if size == 0 => None,
        ("", length) => Some(size.saturating_sub(number(length)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => Some(number(first)?..size.min(number(last)?.saturating_add(1))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_range_never_leaves_the_content(range in "bytes=[0-9]{0,22}-[0-9, -]{0,22}", size in 0..2000u64) {
            prop_assert!(super::byte_range(&range, size).is_none_or(|range| range.end <= size));
        }
    }
}
