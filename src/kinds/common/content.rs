//! What a route answers with. [`crate::jobs::serve::respond`] turns it into HTTP, the same way for every route.

use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::util::error::Error;

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const HTML: &str = "text/html; charset=utf-8";
pub const JSON: &str = "application/json";
pub const YAML: &str = "application/yaml";

pub type Answer = Result<Content, Refusal>;

/// A body of known length. It is cheap to clone, so it can be cached.
#[derive(Clone, Debug)]
pub struct Content {
    pub media_type: Cow<'static, str>,
    /// The ETag: it differs whenever the bytes do.
    pub tag: Digest,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Bytes(Bytes),
    /// A whole blob of the store, read as it is sent.
    Blob {
        digest: Digest,
        size: u64,
    },
}

impl Part {
    pub fn blob(blob: &Descriptor) -> Self {
        Self::Blob { digest: blob.digest, size: blob.size }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Blob { size, .. } => *size,
        }
    }
}

impl Content {
    pub fn bytes(media_type: &'static str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { media_type: media_type.into(), tag: Digest::of(&bytes), parts: vec![Part::Bytes(bytes)] }
    }

    /// A blob, typed so that no browser runs it.
    pub fn blob(blob: &Descriptor) -> Self {
        Self { media_type: OCTET_STREAM.into(), tag: blob.digest, parts: vec![Part::blob(blob)] }
    }

    /// The parts, one after another.
    pub fn parts(media_type: &'static str, parts: Vec<Part>) -> Self {
        let digests = parts.iter().map(|part| match part {
            Part::Bytes(bytes) => Digest::of(bytes).hex(),
            Part::Blob { digest, .. } => digest.hex(),
        });
        let tag = Digest::of(digests.collect::<String>().as_bytes());
        Self { media_type: media_type.into(), tag, parts }
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(Part::size).fold(0, u64::saturating_add)
    }
}

/// Why a request gets no content. An [`Error`] converts into a 500.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// The distribution spec's error code, which only `/v2/` shows.
    pub code: &'static str,
    pub message: String,
    /// What to show among the recent misses.
    pub wanted: Option<Box<Wanted>>,
}

/// What a client asked for and did not get.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wanted {
    /// As the client named it; `selector` is a tag or a digest.
    Image { name: String, ns: Option<String>, selector: String },
    /// A platform of an image that is held for others.
    Platform { image: String, arch: crate::model::platform::Arch },
    /// The decoded path below `/files/`.
    File(String),
    /// What no list can name: a request's path, or a package's `<distro>/<folder>/<file>`.
    Path(String),
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), wanted: None }
    }

    /// A 404. The message says what is there instead.
    pub fn miss(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NAME_UNKNOWN", message)
    }

    pub fn bad_request(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "UNSUPPORTED", message)
    }

    /// Shows it among the recent misses: not for what clients only probe for.
    #[must_use]
    pub fn wanting(self, wanted: Wanted) -> Self {
        Self { wanted: Some(Box::new(wanted)), ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "UNKNOWN", format!("{error}{hint}"))
    }
}
