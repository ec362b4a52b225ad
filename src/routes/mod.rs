//! The interface between the server and a kind's paths. A kind implements [`Routes`] and returns an
//! [`Answer`]. The server turns that into HTTP, in the same way for every route.

pub mod description;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest, OCTET_STREAM};
use crate::model::query;
use crate::model::url::query_hash;
use crate::store::{Arriving, View};
use crate::util::error::{Code, Error};

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const HTML: &str = "text/html; charset=utf-8";
pub const JSON: &str = "application/json";
pub const YAML: &str = "application/yaml";

/// A header of the answer to `/v2/`. It tells `preflight` that some clients do not get all that the store has.
pub const ACCESS_HEADER: &str = "stowage-access";
/// Its value if what a client may read depends on its user.
pub const ACCESS_BY_USER: &str = "by-user";
/// Its value if the store has artifacts that need a login, and the server asks for none.
pub const ACCESS_WITHHOLDS: &str = "withholds";

/// The largest body of a POST that only reads, such as Git's list of wanted commits.
pub const MAX_QUERY_SIZE: usize = 16 << 20;

/// What a route returns for one request.
pub type Answer = Result<Content, Refusal>;

/// A body. It is cheap to clone, so it can be cached.
#[derive(Clone, Debug)]
pub struct Content {
    pub media_type: Cow<'static, str>,
    /// The ETag: it differs whenever the bytes do.
    pub tag: Digest,
    pub parts: Vec<BodyPart>,
}

/// One piece of a response body.
#[derive(Clone, Debug)]
pub enum BodyPart {
    Bytes(Bytes),
    /// A whole blob of the store, read as it is sent.
    Blob {
        digest: Digest,
        size: u64,
    },
    /// A blob that is still being fetched. Its last bytes wait until it has proved right.
    Arriving(Arriving),
    /// Stands for this many bytes in an answer to `HEAD`, where only the length is sent.
    Unsent(u64),
    /// A whole body whose length is not known ahead. See [`Content::generated`].
    Generated(Generator),
}

/// The pieces of a body. Making the next one may block, and an error breaks the response off.
pub type Pieces = Box<dyn Iterator<Item = Result<Bytes, Error>> + Send>;

/// Starts to make a body.
#[derive(Clone)]
pub struct Generator(pub Arc<dyn Fn() -> Pieces + Send + Sync>);

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Generator")
    }
}

impl BodyPart {
    pub fn blob(blob: &Descriptor) -> Self {
        Self::Blob { digest: blob.digest, size: blob.size }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Blob { size, .. } | Self::Unsent(size) => *size,
            Self::Arriving(blob) => blob.size(),
            Self::Generated(_) => 0,
        }
    }
}

impl Content {
    pub fn bytes(media_type: &'static str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { media_type: media_type.into(), tag: Digest::of(&bytes), parts: vec![BodyPart::Bytes(bytes)] }
    }

    /// A blob as `application/octet-stream`, so that no browser runs it.
    pub fn blob(blob: &Descriptor) -> Self {
        Self { media_type: OCTET_STREAM.into(), tag: blob.digest, parts: vec![BodyPart::blob(blob)] }
    }

    pub fn manifest(manifest: Manifest) -> Self {
        let tag = manifest.digest();
        Self {
            media_type: manifest.descriptor.media_type.clone().into(),
            tag,
            parts: vec![BodyPart::Bytes(manifest.raw.clone())],
        }
    }

    /// A body that is made piece by piece, only as fast as the client takes it. It is sent with no length and
    /// no ETag, and never in part.
    pub fn generated(media_type: &'static str, start: impl Fn() -> Pieces + Send + Sync + 'static) -> Self {
        Self::parts(media_type, vec![BodyPart::Generated(Generator(Arc::new(start)))])
    }

    /// A body that consists of `parts`, one after another.
    pub fn parts(media_type: &'static str, parts: Vec<BodyPart>) -> Self {
        let digests = parts.iter().map(|part| match part {
            BodyPart::Bytes(bytes) => Digest::of(bytes).hex(),
            BodyPart::Blob { digest, .. } => digest.hex(),
            // Nothing is known of the bytes, so the tag matches no other.
            BodyPart::Arriving(_) | BodyPart::Unsent(_) | BodyPart::Generated(_) => {
                fastrand::u128(..).to_string()
            }
        });
        let tag = Digest::of(digests.collect::<String>().as_bytes());
        Self { media_type: media_type.into(), tag, parts }
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(BodyPart::size).fold(0, u64::saturating_add)
    }
}

/// Why a request gets no content. An [`Error`] converts into a 500, or a 503 if the store's bucket failed.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// The distribution spec's error code, which only `/v2/` shows.
    pub code: &'static str,
    pub message: String,
    /// What to show among the recent misses.
    pub wanted: Option<Box<Missed>>,
}

/// What a client asked for and did not get.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    /// As the client named it; `selector` is a tag or a digest.
    Image { name: String, ns: Option<String>, selector: String },
    /// A platform of an image that is held for others.
    Platform { image: String, arch: crate::model::platform::Arch },
    /// The decoded path below `/files/`.
    File(String),
    /// A file whose URL has a query. Only the harmless parameters are `shown`, and `hash` stands for all of them.
    Query { path: String, shown: String, has_token: bool, hash: String },
    /// What no list can name: a request's path, or a package's `<distro>/<folder>/<file>`.
    Path(String),
}

impl Missed {
    /// The miss of a file, by its decoded path below `/files/` and the query as it was sent.
    pub fn file(path: String, sent: Option<&str>) -> Self {
        let Some(sent) = sent.filter(|sent| !sent.is_empty()) else { return Self::File(path) };
        let shown = query::harmless_part(sent).unwrap_or_default();
        // The server's own links have the hash in place of the query.
        let is_hash = sent.strip_prefix("q=").is_some_and(query::is_hash);
        let hash = if is_hash { sent.to_owned() } else { query_hash(sent) };
        Self::Query { path, shown, has_token: query::has_token(sent), hash }
    }
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), wanted: None }
    }

    /// A 404. The message should say what the store has instead.
    pub fn miss(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NAME_UNKNOWN", message)
    }

    pub fn bad_request(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "UNSUPPORTED", message)
    }

    /// Lists the request among the server's recent misses. Do not use it for paths that clients only probe
    /// for.
    #[must_use]
    pub fn wanting(self, wanted: Missed) -> Self {
        Self { wanted: Some(Box::new(wanted)), ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        let (status, code) = match error.code {
            Some(Code::Unavailable) => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "UNKNOWN"),
        };
        Self::new(status, code, format!("{error}{hint}"))
    }
}

/// The characters that are escaped in one segment of a path. The result is safe in a shell too.
pub const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The characters that are escaped in a whole path.
pub const PATH: &AsciiSet = &SEGMENT.remove(b'/');

/// The parts of a reading request that a route may use.
pub struct Asked<'a> {
    /// The whole path, with its percent escapes decoded.
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub peer: std::net::IpAddr,
    /// `scheme://host[:port]`, as the client has reached the server.
    pub origin: &'a str,
    /// The `Accept` header, or nothing.
    pub accept: &'a str,
    /// The body of a POST that only reads; see [`Routes::is_query`].
    pub body: &'a [u8],
    /// The view holds only what the client may read, and this word differs whenever those rights do. What a
    /// route keeps from one view to the next, it must keep apart by this.
    pub audience: &'a str,
}

/// The paths that one kind serves. They answer from a store, and have no way to reach any source.
pub trait Routes: Send + Sync {
    /// The first segment of each path that these routes answer, such as `files`.
    fn roots(&self) -> &'static [&'static str];

    /// Whether a POST to this path only reads, with its question in a body of up to [`MAX_QUERY_SIZE`].
    fn is_query(&self, _path: &str) -> bool {
        false
    }

    /// Answers one request. It may block.
    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer;
}

/// Notes that a cached package or chart index leaves out a damaged artifact, and since when. A repair may
/// mend the artifact without changing `index.json`, so the server builds such an index again from time to
/// time.
#[derive(Clone, Copy, Default)]
pub struct Gap(Option<std::time::Instant>);

impl Gap {
    pub fn new(lacks: bool) -> Self {
        Self(lacks.then(std::time::Instant::now))
    }

    pub fn is_open(self) -> bool {
        self.0.is_some()
    }

    /// Whether the cached index should be built again now.
    pub fn is_due(self) -> bool {
        self.0.is_some_and(|made| made.elapsed().as_secs() >= 2)
    }
}
