//! The write side of the OCI distribution API, for one repository.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{Method, StatusCode};

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_SIZE, Manifest, OCTET_STREAM};
use crate::model::platform::Platform;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Body, Client, Request};
use crate::net::registry::Repository;
use crate::store::Store;
use crate::util::error::Error;

pub struct Remote<'a> {
    client: &'a Client,
    pub path: &'a str,
    pub repository: Repository,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Uploaded,
    Mounted,
}

/// Whether a registry turned down the content, and not the sender.
pub fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.cause, Cause::Status(400 | 404 | 409 | 412 | 415 | 422))
}

impl<'a> Remote<'a> {
    pub fn new(client: &'a Client, registry: &HttpUrl, path: &'a str) -> Self {
        Self { client, path, repository: Repository::at(client, registry, path, None) }
    }

    fn request(&self, method: Method, tail: &str) -> Request {
        let scope = Some(format!("repository:{}:pull,push", self.path));
        Request { scope, ..self.repository.request(method, tail) }
    }

    /// A repository that does not exist yet may answer 401 or 403; if that is meant, the upload says so.
    pub async fn has_blob(&self, digest: &Digest) -> Result<bool, Fault> {
        let response = self.client.send(&self.request(Method::HEAD, &format!("blobs/{digest}"))).await?;
        Ok(response.status().is_success())
    }

    /// The digest that a tag or digest has there, if it is there.
    pub async fn digest(&self, selector: &str) -> Result<Option<Digest>, Fault> {
        match self.repository.digest(selector).await {
            Err(fault) if fault.is_absent() => Ok(None),
            digest => digest.map(Some),
        }
    }

    /// The platforms that a tag has there, unless it is one of `ours`. What cannot be read has none.
    pub async fn platforms(&self, tag: &str, ours: &[Digest]) -> Result<Vec<Descriptor>, Fault> {
        let Some(live) = self.digest(tag).await?.filter(|live| !ours.contains(live)) else {
            return Ok(Vec::new());
        };
        let read = async {
            let manifest = self.repository.manifest(&live.to_string()).await?;
            let Some(config) = &manifest.config else { return Ok::<_, Fault>(manifest.manifests) };
            let platform = Platform::of_config(&self.repository.small_blob(config).await?).ok().map(Box::new);
            Ok(vec![Descriptor { platform, ..manifest.descriptor }])
        };
        match read.await {
            Err(fault)
                if fault.is_absent() || matches!(fault.cause, Cause::Unusable | Cause::WrongBytes(_)) =>
            {
                Ok(Vec::new())
            }
            platforms => platforms,
        }
    }

    /// Mounts the blob `from` another repository if the registry will, and else uploads it.
    pub async fn send_blob(
        &self,
        store: &Store,
        blob: &Descriptor,
        from: Option<&str>,
    ) -> Result<Sent, Fault> {
        let body = match blob.size {
            0..=MAX_SIZE => Body::Bytes(store.read_blob(&blob.digest, blob.size).map_err(Fault::local)?),
            _ => Body::Blob(store.open_blob(&blob.digest).map_err(Fault::local)?),
        };
        let sent = match self.upload(blob, body.clone(), from).await {
            // A broken upload spoils its session, and some registries refuse a mount that they will not do.
            Err(fault) if fault.is_absent() || fault.cause == Cause::Status(416) => {
                self.upload(blob, body, None).await
            }
            sent => sent,
        };
        sent.map_err(|fault| explain(fault, &format!("blob {}", blob.digest.short())))
    }

    async fn upload(&self, blob: &Descriptor, body: Body, from: Option<&str>) -> Result<Sent, Fault> {
        let mut start = self.request(Method::POST, "blobs/uploads/");
        if let Some(from) = from {
            start.url = with_query(&start.url, &[("mount", &blob.digest.to_string()), ("from", from)])?;
            start.scope = start.scope.map(|scope| format!("{scope} repository:{from}:pull"));
        }
        let location = {
            let started = self.client.send(&start).await?.success().await?;
            if from.is_some() && started.status() == StatusCode::CREATED {
                return Ok(Sent::Mounted);
            }
            let nowhere = || Fault::said(Cause::Unusable, "the registry names no place to upload to");
            start.url.join(started.header(LOCATION).ok_or_else(nowhere)?).map_err(Fault::unusable)?
        };
        let url = with_query(&location, &[("digest", &blob.digest.to_string())])?;
        let put = Request { url, body, priority: blob.size, ..self.request(Method::PUT, "") };
        self.client.read(&put.header(CONTENT_TYPE, OCTET_STREAM), MAX_SIZE).await?;
        Ok(Sent::Uploaded)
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
        sent.map(|_| true).map_err(|fault| explain(fault, &format!("manifest {}", manifest.digest().short())))
    }
}

fn with_query(url: &HttpUrl, pairs: &[(&str, &str)]) -> Result<HttpUrl, Fault> {
    let mut url = url.expose().clone();
    url.query_pairs_mut().extend_pairs(pairs);
    url.as_str().parse().map_err(Fault::unusable)
}

fn explain(fault: Fault, what: &str) -> Fault {
    let cause = fault.cause;
    let fault = Fault::new(cause, Error::from(fault).context(what));
    match cause {
        Cause::Status(401 | 403) => fault.hint(
            "sign in with `docker login` or `podman login`; some registries also need the prefix's project to exist",
        ),
        Cause::Status(405) => fault.hint("the registry is read-only; `stowage serve` takes pushes with --allow-push"),
        Cause::Status(413) => fault.hint("raise the limit on request bodies in the registry's proxy"),
        _ => fault,
    }
}
