//! As much of S3 as stowage uses, on an [`Upstream`] whose answers a test can spoil.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use time::format_description::well_known::Rfc3339;

use super::{Reply, Request, Upstream, digest};

pub const KEY_ID: &str = "test-key";
/// Small, so that listings have several pages.
const PAGE: usize = 50;

#[derive(Default)]
pub struct Objects {
    /// With when each was written.
    pub files: BTreeMap<String, (Bytes, SystemTime)>,
    /// By id: the key, and the parts so far.
    pub uploads: BTreeMap<String, (String, BTreeMap<usize, Bytes>)>,
    pub conditions: Conditions,
    /// Requests whose method and path have this in them get a 500, and change nothing.
    pub failing: Option<String>,
    /// How far the service's clock is ahead of this machine's.
    pub clock_ahead: Duration,
    /// It takes a signed URL at any time, as a service without authentication does.
    pub ignores_deadlines: bool,
    /// It says that it keeps the versions of its objects.
    pub has_versioning: bool,
    /// It lists unfinished uploads as MinIO does, for which a prefix is one whole key.
    pub lists_uploads_by_key: bool,
    /// Requests with this method get a 501.
    pub lacking_method: Option<&'static str>,
    before: Option<Hook>,
}

type Hook = Arc<dyn Fn(&Request, &mut Objects) + Send + Sync>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Conditions {
    #[default]
    Obeyed,
    Ignored,
    /// As some versions of Ceph do.
    Unquoted,
    NotImplemented,
}

/// It has one bucket, named `bucket`.
pub struct Bucket {
    pub upstream: Upstream,
    objects: Arc<Mutex<Objects>>,
}

impl Bucket {
    pub fn start() -> Self {
        let bucket = Self { upstream: Upstream::start(), objects: Arc::default() };
        let objects = bucket.objects.clone();
        bucket.upstream.handle(move |request| objects.lock().unwrap().answer(request));
        bucket
    }

    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap()
    }

    /// Lets another writer act just before each request.
    pub fn before(&self, hook: impl Fn(&Request, &mut Objects) + Send + Sync + 'static) {
        self.objects().before = Some(Arc::new(hook));
    }

    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        self.objects().files.insert(key.into(), (bytes.into(), SystemTime::now()));
    }

    /// By their keys without the prefix.
    pub fn below(&self, prefix: &str) -> BTreeMap<String, Bytes> {
        let objects = self.objects();
        let files = objects.files.iter();
        files
            .filter_map(|(key, (bytes, _))| Some((key.strip_prefix(prefix)?.into(), bytes.clone())))
            .collect()
    }
}

fn refusal(status: u16, code: &str) -> Reply {
    Reply::new(status, format!("<Error><Code>{code}</Code><Message>no</Message></Error>"))
}

/// When a signed URL expires, if the query is that of one.
fn deadline(query: &BTreeMap<&str, &str>) -> Option<SystemTime> {
    let layout = time::macros::format_description!("[year][month][day]T[hour][minute][second]Z");
    let signed = time::PrimitiveDateTime::parse(query.get("X-Amz-Date")?, layout).unwrap().assume_utc();
    Some(SystemTime::from(signed) + Duration::from_secs(query["X-Amz-Expires"].parse().unwrap()))
}

fn etag(bytes: &[u8]) -> String {
    format!("\"{}\"", &digest(bytes)[7..39])
}

fn xml(root: &str, content: String) -> Reply {
    Reply::new(200, format!("<{root}>{content}</{root}>"))
}

impl Objects {
    fn now(&self) -> SystemTime {
        SystemTime::now() + self.clock_ahead
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        self.before.clone().inspect(|hook| hook(request, self));
        let query: BTreeMap<&str, &str> =
            request.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        let Some(key) =
            request.path.strip_prefix("/bucket").filter(|key| key.is_empty() || key.starts_with('/'))
        else {
            return refusal(404, "NoSuchBucket");
        };
        if !format!("{}{}", request.header("authorization"), request.query)
            .contains(&format!("Credential={KEY_ID}/"))
        {
            return refusal(403, "InvalidAccessKeyId");
        }
        if self
            .failing
            .as_ref()
            .is_some_and(|part| format!("{} {}", request.method, request.path).contains(part))
        {
            return refusal(500, "InternalError");
        }
        if self.lacking_method == Some(&request.method) {
            return refusal(501, "NotImplemented");
        }
        if deadline(&query).is_some_and(|deadline| deadline < self.now()) && !self.ignores_deadlines {
            return refusal(403, "AccessDenied");
        }
        let key = key.trim_start_matches('/');
        let prefix = query.get("prefix").copied().unwrap_or_default();
        match (request.method.as_str(), query.get("uploadId"), query.contains_key("uploads")) {
            (_, Some(id), _) => self.go_on_uploading(id, request, &query),
            ("POST", _, true) => {
                let id = fastrand::u64(..).to_string();
                self.uploads.insert(id.clone(), (key.into(), BTreeMap::new()));
                xml("InitiateMultipartUploadResult", format!("<UploadId>{id}</UploadId>"))
            }
            ("GET", _, true) => {
                let is_listed = |key: &str| match self.lists_uploads_by_key {
                    true => prefix.is_empty() || key == prefix,
                    false => key.starts_with(prefix),
                };
                let uploads = self.uploads.iter().filter(|(_, (key, _))| is_listed(key));
                let upload = |(id, (key, _)): (_, &(_, _))| {
                    format!("<Upload><Key>{key}</Key><UploadId>{id}</UploadId></Upload>")
                };
                xml("ListMultipartUploadsResult", uploads.map(upload).collect())
            }
            ("GET", ..) if key.is_empty() => {
                self.list(prefix, query.get("continuation-token").unwrap_or(&""))
            }
            ("GET" | "HEAD", ..) => self.files.get(key).map_or(refusal(404, "NoSuchKey"), |(bytes, time)| {
                let whole = Reply::new(200, bytes.clone()).with("etag", &etag(bytes));
                let whole = if self.has_versioning { whole.with("x-amz-version-id", "1") } else { whole };
                whole.with("last-modified", &httpdate::fmt_http_date(*time)).ranged(request)
            }),
            ("PUT", ..) => self.put(key, request),
            ("DELETE", ..) => {
                self.files.remove(key);
                Reply::new(204, "")
            }
            ("POST", ..) if query.contains_key("delete") => {
                let body = String::from_utf8_lossy(&request.body);
                let keys = body.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0);
                let deleted = keys.inspect(|key| drop(self.files.remove(*key)));
                xml(
                    "DeleteResult",
                    deleted.map(|key| format!("<Deleted><Key>{key}</Key></Deleted>")).collect(),
                )
            }
            _ => refusal(501, "NotImplemented"),
        }
    }

    fn store(&mut self, key: &str, bytes: Bytes) -> Reply {
        let tag = etag(&bytes);
        self.files.insert(key.into(), (bytes, self.now()));
        xml("Result", format!("<ETag>{tag}</ETag>")).with("etag", &tag)
    }

    fn put(&mut self, key: &str, request: &Request) -> Reply {
        let now = self.files.get(key).map(|(bytes, _)| etag(bytes));
        let now =
            now.map(|tag| if self.conditions == Conditions::Unquoted { tag.replace('"', "") } else { tag });
        let holds = (request.header("if-none-match").is_empty() || now.is_none())
            && request.headers.get("if-match").is_none_or(|tag| Some(tag) == now.as_ref());
        let has_condition =
            ["if-match", "if-none-match"].iter().any(|name| request.headers.contains_key(*name));
        if has_condition && self.conditions == Conditions::NotImplemented {
            return refusal(501, "NotImplemented");
        }
        if !holds && self.conditions != Conditions::Ignored {
            return refusal(412, "PreconditionFailed");
        }
        match request
            .header("x-amz-copy-source")
            .strip_prefix("bucket/")
            .map(|from| self.files.get(from).cloned())
        {
            None => self.store(key, request.body.clone().into()),
            Some(Some((bytes, _))) => self.store(key, bytes),
            Some(None) => refusal(404, "NoSuchKey"),
        }
    }

    fn list(&self, prefix: &str, after: &str) -> Reply {
        let files = self.files.iter().filter(|(key, _)| key.starts_with(prefix) && key.as_str() > after);
        let page = Vec::from_iter(files.take(PAGE));
        let mut content = String::new();
        for (key, (bytes, time)) in &page {
            let size = bytes.len();
            let time = time::OffsetDateTime::from(*time).format(&Rfc3339).unwrap();
            content += &format!(
                "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>{time}</LastModified></Contents>"
            );
        }
        let next = page
            .get(PAGE - 1)
            .map(|(key, _)| format!("<NextContinuationToken>{key}</NextContinuationToken>"));
        xml("ListBucketResult", content + &next.unwrap_or_default())
    }

    fn go_on_uploading(&mut self, id: &str, request: &Request, query: &BTreeMap<&str, &str>) -> Reply {
        let Some((_, parts)) = self.uploads.get_mut(id) else { return refusal(404, "NoSuchUpload") };
        match request.method.as_str() {
            "PUT" => {
                parts.insert(query["partNumber"].parse().unwrap(), request.body.clone().into());
                Reply::new(200, "").with("etag", "\"part\"")
            }
            "GET" => xml(
                "ListPartsResult",
                parts.values().map(|part| format!("<Part><Size>{}</Size></Part>", part.len())).collect(),
            ),
            method => {
                let (key, parts) = self.uploads.remove(id).unwrap();
                let whole = Vec::from_iter(parts.into_values()).concat();
                if method == "POST" { self.store(&key, whole.into()) } else { Reply::new(200, "") }
            }
        }
    }
}
