//! Requests that carry their signature in the URL, for what `object_store` cannot send.
//!
//! The library dates a signature by this machine's clock, which may be off by minutes. A deadline has to be by
//! the service's clock, so [`with_deadline`] signs the library's URL again, as Signature Version 4 prescribes.

use std::collections::BTreeMap;

use http::{Method, Response, StatusCode};
use object_store::client::{HttpError, HttpRequest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;
use time::OffsetDateTime;
use time::macros::format_description;
use url::{Position, Url};

use super::address::Connection;
use super::refusal;
use super::service::Service;
use crate::model::digest::Digest;
use crate::store::backend::Deadline;

/// All but the characters that RFC 3986 leaves unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A signed URL that the service takes only within `deadline`. `None`: `signed` is not such a URL.
pub fn with_deadline(signed: &Url, method: &Method, secret_key: &str, deadline: Deadline) -> Option<Url> {
    let layout = format_description!("[year][month][day]T[hour][minute][second]Z");
    let time = OffsetDateTime::from_unix_timestamp(deadline.from).ok()?.format(layout).ok()?;
    let mut query = BTreeMap::from_iter(signed.query_pairs().into_owned());
    query.remove("X-Amz-Signature");
    // It is KEY/DATE/REGION/s3/aws4_request, and the key's id may have slashes of its own.
    let credential = query.remove("X-Amz-Credential")?;
    let [_, _, region, _, key_id] = Vec::from_iter(credential.rsplitn(5, '/'))[..] else { return None };
    let scope = [time.get(..8)?, region, "s3", "aws4_request"];
    query.insert("X-Amz-Credential".into(), format!("{key_id}/{}", scope.join("/")));
    query.insert("X-Amz-Date".into(), time.clone());
    query.insert("X-Amz-Expires".into(), (deadline.until - deadline.from).to_string());
    let pairs = query.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    let query = Vec::from_iter(pairs).join("&");

    let host = &signed[Position::BeforeHost..Position::AfterPort];
    let request = format!("{method}\n{}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD", signed.path());
    let request_hash = Digest::of(request.as_bytes()).hex();
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{request_hash}", scope.join("/"));
    // Each step is signed with the signature of the step before.
    let mut signature = format!("AWS4{secret_key}").into_bytes();
    for step in scope.into_iter().chain([statement.as_str()]) {
        signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signature), step.as_bytes()).as_ref().into();
    }
    let mut url = signed.clone();
    url.set_query(Some(&format!("{query}&X-Amz-Signature={}", hex::encode(signature))));
    Some(url)
}

/// What came of a request and its repetitions.
pub struct Sent {
    /// The last answer.
    pub answer: Result<Response<String>, HttpError>,
    /// One of the attempts may still be on its way.
    pub in_doubt: bool,
}

/// Sends a request that may be repeated, until it gets a final answer or patience runs out.
pub async fn send(service: &Service, connection: &Connection, request: &HttpRequest) -> Sent {
    let mut attempts = service.attempts(connection);
    let mut in_doubt = false;
    loop {
        let answer = send_once(connection, request.clone()).await;
        let status = answer.as_ref().ok().map(Response::status);
        let is_failing =
            status.is_none_or(|status| status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED);
        // Only the service's own refusal ends a request. A proxy may give up while it goes on behind that.
        let is_refused =
            answer.as_ref().is_ok_and(|answer| !refusal::texts(answer.body(), "Code").is_empty());
        in_doubt |= is_failing && !is_refused;
        let is_final = !is_failing && status != Some(StatusCode::TOO_MANY_REQUESTS);
        if is_final || !attempts.wait_for_next().await {
            return Sent { answer, in_doubt };
        }
    }
}

async fn send_once(connection: &Connection, request: HttpRequest) -> Result<Response<String>, HttpError> {
    let (head, body) = connection.http.execute(request).await?.into_parts();
    Ok(Response::from_parts(head, String::from_utf8_lossy(&body.bytes().await?).into_owned()))
}

#[cfg(test)]
mod tests {
    use object_store::signer::{SignedUrlOptions, Signer};

    use super::*;

    #[tokio::test]
    async fn a_url_that_is_signed_again_for_its_own_time_keeps_the_librarys_signature() {
        let settings = object_store::aws::AmazonS3Builder::new()
            .with_endpoint("https://127.0.0.1:9000")
            .with_bucket_name("bucket")
            .with_region("eu-north-1")
            .with_access_key_id("team/key")
            .with_secret_access_key("secret")
            .with_token("a+b/c= d");
        #[allow(deprecated, reason = "it is the provider that the command line installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let s3 = settings.build().unwrap();
        let path = object_store::path::Path::parse("my site/a+b=c@d,e/blob").unwrap();
        let options = SignedUrlOptions::new().with_query([("delete", "")]);
        let lifetime = std::time::Duration::from_secs(15);
        let signed = s3.signed_url_opts(Method::POST, &path, lifetime, &options).await.unwrap();
        let query = |url: &Url| BTreeMap::from_iter(url.query_pairs().into_owned());
        let layout = format_description!("[year][month][day]T[hour][minute][second]Z");
        let time = time::PrimitiveDateTime::parse(&query(&signed)["X-Amz-Date"], layout).unwrap();
        let from = time.assume_utc().unix_timestamp();

        let again =
            |from| with_deadline(&signed, &Method::POST, "secret", Deadline { from, until: from + 15 });
        assert_eq!(query(&again(from).unwrap()), query(&signed));
        assert_ne!(query(&again(from - 1).unwrap())["X-Amz-Signature"], query(&signed)["X-Amz-Signature"]);
    }
}
