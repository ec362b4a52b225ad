//! The paths of the OCI distribution API.

/// The part of an API path that follows the repository's name.
#[derive(Clone, Copy)]
pub enum Endpoint<'a> {
    Manifest(&'a str),
    Blob(&'a str),
    Upload(&'a str),
    Referrers(&'a str),
    Tags,
}

impl<'a> Endpoint<'a> {
    /// Splits a path into the repository's name and the endpoint. It reads from the right, since a
    /// repository may be called `blobs` or `manifests`.
    pub fn split(path: &'a str) -> Option<(&'a str, Self)> {
        let (rest, last) = path.rsplit_once('/')?;
        Some(match (rest.rsplit_once('/')?, last) {
            ((name, "manifests"), _) => (name, Self::Manifest(last)),
            ((name, "blobs"), "uploads") => (name, Self::Upload("")),
            ((name, "blobs"), _) => (name, Self::Blob(last)),
            ((name, "uploads"), _) => (name.strip_suffix("/blobs")?, Self::Upload(last)),
            ((name, "referrers"), _) => (name, Self::Referrers(last)),
            ((name, "tags"), "list") => (name, Self::Tags),
            _ => return None,
        })
    }
}

/// Whether a whole, decoded path belongs to an upload. Only users who may push may read such a path.
pub fn is_upload(path: &str) -> bool {
    matches!(path.strip_prefix("/v2/").and_then(Endpoint::split), Some((_, Endpoint::Upload(_))))
}
