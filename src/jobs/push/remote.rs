//! The requests that `push` makes to one repository of the other registry. Blob uploads are in `upload`.

use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;

use crate::model::digest::Digest;
use crate::model::manifest::{MAX_SIZE, Manifest};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Body, Client, Request};
use crate::net::registry::Repository;

use crate::util::error::Error;

/// One repository of the registry that is pushed to.
pub struct Remote<'a> {
    pub client: &'a Client,
    pub path: &'a str,
    pub repository: Repository,
}

/// Whether the registry rejected the content itself, rather than the login or the connection.
pub fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.cause, Cause::Status(400 | 404 | 405 | 409 | 412 | 415 | 422))
}

impl<'a> Remote<'a> {
    pub fn new(client: &'a Client, registry: &HttpUrl, path: &'a str) -> Self {
        Self { client, path, repository: Repository::at(client, registry, path, None) }
    }

    /// A request for `tail`, below the repository's URL, with a token scope that allows pushing.
    pub fn request(&self, method: Method, tail: &str) -> Request {
        let scope = Some(format!("repository:{}:pull,push", self.path));
        Request { scope, ..self.repository.request(method, tail) }
    }

    /// Whether the repository has a blob. A 401 or 403 counts as no, since a repository that does not exist
    /// yet may answer so; a real denial shows in the upload.
    pub async fn has_blob(&self, digest: &Digest) -> Result<bool, Fault> {
        let response = self.client.send(&self.request(Method::HEAD, &format!("blobs/{digest}"))).await?;
        Ok(response.status().is_success())
    }

    /// The digest of the manifest under a tag or digest, or `None` if the repository has none.
    pub async fn digest(&self, selector: &str) -> Result<Option<Digest>, Fault> {
        match self.repository.digest(selector).await {
            Err(fault) if fault.is_absent() => Ok(None),
            digest => digest.map(Some),
        }
    }

    /// Sends a request, and fails unless the answer is a success.
    pub async fn expect_success(&self, request: &Request) -> Result<(), Fault> {
        let response = self.client.send(request).await?;
        if response.status().is_success() { Ok(()) } else { Err(response.into_fault().await) }
    }

    /// Puts a manifest under `tag`, or else under its digest. Returns whether it was not there yet.
    pub async fn send_manifest(&self, manifest: &Manifest, tag: Option<&str>) -> Result<bool, Fault> {
        let selector = tag.map_or_else(|| manifest.digest().to_string(), str::to_owned);
        if self.digest(&selector).await? == Some(manifest.digest()) {
            return Ok(false);
        }
        let put = Request {
            body: Body::Bytes(Bytes::clone(&manifest.raw)),
            ..self.request(Method::PUT, &format!("manifests/{selector}"))
        };
        let put = put.header(CONTENT_TYPE, &manifest.descriptor.media_type);
        let sent = self.client.read(&put, MAX_SIZE).await;
        sent.map(|_| true).map_err(|fault| {
let fault = explain(fault, &format!("manifest {}", manifest.digest().short()));
match is_refusal(&fault) {
true => fault.hint("the registry refuses this manifest: see which media types it takes, and whether the tag is immutable"),
false => fault,
}
})
    }
}

/// Adds context and a hint to a failed upload. `what` is the blob or manifest that was being sent.
pub fn explain(fault: Fault, what: &str) -> Fault {
    let cause = fault.cause;
    let fault = Fault::new(cause, Error::from(fault).context(what));
    match cause {
        Cause::Status(401 | 403) => {
            let sign_in = fault.error.hint.clone().unwrap_or_default();
            fault.hint(format!(
                "{sign_in}. Some registries also need the prefix's project to exist, or --name-style flat"
            ))
        }
        Cause::Status(413) => fault.hint("raise the limit on request bodies in the registry's proxy"),
        _ => fault,
    }
}
