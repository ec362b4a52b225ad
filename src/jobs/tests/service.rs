//! An S3 service in memory, with a simulated clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use http::{Request, Response};
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime, PrimitiveDateTime};

use super::files::{Files, sha256};
use super::scheduler::Time;

/// Years behind any machine's clock, so that a deadline which is taken from that one never passes.
const START: OffsetDateTime = time::macros::datetime!(2020-01-01 0:00 UTC);

struct Object {
    bytes: Vec<u8>,
    etag: String,
    written: OffsetDateTime,
}

/// The objects of the simulated bucket, by their keys.
#[derive(Default)]
pub struct Service(BTreeMap<String, Object>);

impl Files for Service {
    fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.0.get(name).map(|object| object.bytes.clone())
    }

    fn names(&self, folder: &str) -> BTreeSet<String> {
        self.0.keys().filter_map(|key| Some(key.strip_prefix(folder)?.strip_prefix('/')?.into())).collect()
    }
}

fn reply(status: u16, body: impl Into<Vec<u8>>) -> Response<Vec<u8>> {
    Response::builder().status(status).body(body.into()).unwrap()
}

fn refusal(status: u16, code: &str) -> Response<Vec<u8>> {
    reply(status, format!("<Error><Code>{code}</Code></Error>"))
}

impl Service {
    /// Answers a request that arrives at `time`.
    pub fn answer(&mut self, request: &Request<Vec<u8>>, time: Time) -> Response<Vec<u8>> {
        let now = START + Duration::milliseconds(time as i64);
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let query = BTreeMap::from_iter(url::form_urlencoded::parse(query).into_owned());
        if let Some(signed) = query.get("X-Amz-Date") {
            let layout = time::macros::format_description!("[year][month][day]T[hour][minute][second]Z");
            let signed = PrimitiveDateTime::parse(signed, layout).unwrap().assume_utc();
            if now > signed + Duration::seconds(query["X-Amz-Expires"].parse().unwrap()) {
                return refusal(403, "AccessDenied");
            }
        }
        let key = request.uri().path().strip_prefix("/bucket").unwrap().trim_start_matches('/');
        match request.method().as_str() {
            "GET" if query.contains_key("uploads") => reply(200, "<ListMultipartUploadsResult/>"),
            "GET" if key.is_empty() => self.list(&query["prefix"]),
            "GET" | "HEAD" => {
                self.0.get(key).map_or(refusal(404, "NoSuchKey"), |object| object.send(request))
            }
            "PUT" => self.put(key, request, now),
            "DELETE" => {
                self.0.remove(key);
                reply(204, "")
            }
            _ => refusal(501, "NotImplemented"),
        }
    }

    fn list(&self, prefix: &str) -> Response<Vec<u8>> {
        let mut rows = String::new();
        for (key, object) in self.0.iter().filter(|(key, _)| key.starts_with(prefix)) {
            let size = object.bytes.len();
            let time = object.written.format(&Rfc3339).unwrap();
            rows += &format!(
                "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>{time}</LastModified></Contents>"
            );
        }
        reply(200, format!("<ListBucketResult>{rows}</ListBucketResult>"))
    }

    fn put(&mut self, key: &str, request: &Request<Vec<u8>>, now: OffsetDateTime) -> Response<Vec<u8>> {
        let held = self.0.get(key).map(|object| object.etag.as_bytes());
        let is_taken = request.headers().contains_key("if-none-match") && held.is_some();
        let is_another = request.headers().get("if-match").is_some_and(|etag| Some(etag.as_bytes()) != held);
        if is_taken || is_another {
            return refusal(412, "PreconditionFailed");
        }
        let etag = format!("\"{}\"", &sha256(request.body())[7..39]);
        let answer = Response::builder().header("etag", &etag).body(Vec::new()).unwrap();
        self.0.insert(key.into(), Object { bytes: request.body().clone(), etag, written: now });
        answer
    }
}

impl Object {
    fn send(&self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let modified = httpdate::fmt_http_date(SystemTime::from(self.written));
        let mut answer = Response::builder().header("etag", &self.etag).header("last-modified", modified);
        let mut body = &self.bytes[..];
        if let Some(range) = request.headers().get("range") {
            let (first, last) = range.to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
            body = &body[first.parse().unwrap()..=last.parse().unwrap()];
            answer = answer
                .status(206)
                .header("content-range", format!("bytes {first}-{last}/{}", self.bytes.len()));
        }
        answer.header("content-length", body.len()).body(body.into()).unwrap()
    }
}
