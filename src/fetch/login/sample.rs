//! Asks a record's sources for a little of its content, with no login, certificate or token.
//!
//! A *sample* is such a request, with the answer that it must get. A mere 200 proves nothing, since a sign-in
//! page has that status too.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};

use crate::model::digest::Digest;
use crate::model::manifest::{DOCKER_LIST, DOCKER_MANIFEST, Descriptor, OCI_INDEX, OCI_MANIFEST};
use crate::model::reference::Reference;
use crate::model::url::{HttpUrl, is_url};
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Client, Request};
use crate::net::registry::Repository;
use crate::plan::mirrors::Mirrors;
use crate::store::{Artifact, SOURCES, Store, WithoutLogin};

/// How much of a file is compared.
const COMPARED: u64 = 4 << 10;

/// One part of a record, and the places of which one must give it to all.
#[derive(Clone)]
pub enum Sample {
    /// A blob of the store, at any of these URLs.
    Payload(Vec<HttpUrl>, Descriptor),
    /// An answer that starts with these bytes, to any of these requests.
    Greeting(Vec<Request>, Bytes),
    /// A manifest or index, in any of these repositories.
    Manifest {
        repositories: Vec<Reference>,
        digest: Digest,
        /// A manifest that is this one or lies below it. Some registries guard only the layers.
        with_layers: Digest,
    },
}

/// The samples of a record. It has none if it does not say where it came from. `listed` has the listed URLs with
/// what is harmless of their queries, by their names.
pub fn of(record: &Artifact, mirrors: &Mirrors, listed: &HashMap<String, HttpUrl>) -> Vec<Sample> {
    let source = record.source.as_deref().unwrap_or_default();
    if !is_url(source) {
        return in_registries(record, mirrors);
    }
    let (Ok(url), Some(payload)) = (source.parse::<HttpUrl>(), &record.payload) else { return Vec::new() };
    // The source is noted without its query, which may choose the content.
    let names = [&record.name].into_iter().chain(&record.aliases).map(String::as_str);
    let as_listed = names
        .chain(record.meta.items(&SOURCES))
        .filter_map(|name| listed.get(name))
        .find(|listed| listed.basename() == url.basename());
    let url = url.with_query(as_listed.and_then(|listed| listed.expose().query()));
    vec![Sample::Payload(mirrors.around(&url), payload.clone())]
}

/// One sample for each of upstream's manifests or indexes that the record was made from.
fn in_registries(record: &Artifact, mirrors: &Mirrors) -> Vec<Sample> {
    if !record.kind.in_registry() {
        return Vec::new();
    }
    let parse = |name: &str| name.trim_start_matches("oci://").parse::<Reference>().ok();
    // A record with a payload is named by the store, and notes the names that the lists have for it.
    let names: Vec<&str> = match record.payload {
        Some(_) => record.meta.items(&SOURCES).filter(|name| name.starts_with("oci://")).collect(),
        None => [&record.name].into_iter().chain(&record.aliases).map(String::as_str).collect(),
    };
    let mut repositories = Vec::new();
    for name in names.into_iter().filter_map(parse) {
        repositories.extend(mirrors.for_image(&name));
    }
    let source =
        record.source.as_deref().and_then(parse).filter(|_| !mirrors.only || repositories.is_empty());
    if let Some(source) =
        source.filter(|source| repositories.iter().all(|known| known.repo() != source.repo()))
    {
        repositories.push(source);
    }
    let mut origins =
        BTreeMap::from_iter(record.slots.iter().rev().map(|slot| (slot.origin, slot.manifest.digest)));
    if origins.is_empty() {
        origins.insert(record.root.digest, record.root.digest);
    }
    let sample =
        |(digest, with_layers)| Sample::Manifest { repositories: repositories.clone(), digest, with_layers };
    origins.into_iter().map(sample).collect()
}

/// Asks for each sample of one record, and returns the worst answer.
pub async fn ask_all(client: &Client, store: &Store, samples: &[Sample]) -> WithoutLogin {
    let mut worst = WithoutLogin::Given;
    for sample in samples {
        worst = worst.max(sample.ask(client, store).await);
    }
    worst
}

impl Sample {
    /// Whether the operator has a secret for any of its places.
    pub fn has_secret(&self, client: &Client) -> bool {
        match self {
            Self::Payload(urls, _) => urls.iter().any(|url| client.has_secret_for(url)),
            Self::Greeting(requests, _) => requests.iter().any(|request| client.has_secret_for(&request.url)),
            Self::Manifest { repositories, .. } => repositories
                .iter()
                .filter_map(|repository| format!("https://{}/", repository.registry).parse().ok())
                .any(|url| client.has_secret_for(&url)),
        }
    }

    fn places(&self) -> usize {
        match self {
            Self::Payload(urls, _) => urls.len(),
            Self::Greeting(requests, _) => requests.len(),
            Self::Manifest { repositories, .. } => repositories.len(),
        }
    }

    /// Asks each place in turn, until one gives the content.
    async fn ask(&self, client: &Client, store: &Store) -> WithoutLogin {
        let mut answer = WithoutLogin::Unknown;
        for place in 0..self.places() {
            match self.is_given_at(place, client, store).await {
                Ok(true) => return WithoutLogin::Given,
                Err(fault) if !fault.is_absent() && fault.cause != Cause::Untrusted => {
                    tracing::debug!("it is not known whether a login is needed: {fault}");
                }
                _ => answer = WithoutLogin::Refused,
            }
        }
        answer
    }

    async fn is_given_at(&self, place: usize, client: &Client, store: &Store) -> Result<bool, Fault> {
        match self {
            Self::Payload(urls, payload) => {
                let request = Request::get(urls[place].without_secrets());
                client.answers_with(&request, &start_of(store, payload).await?, Some(payload.size)).await
            }
            Self::Greeting(requests, start) => client.answers_with(&requests[place], start, None).await,
            Self::Manifest { repositories, digest, with_layers } => {
                let repository = Repository::of(client, &repositories[place]).await?;
                if !has_manifest(client, &repository, digest).await? {
                    return Ok(false);
                }
                let manifest = store.manifest(with_layers).map_err(Fault::local)?;
                if let Some(layer) = manifest.layers.iter().rfind(|layer| !layer.is_foreign()) {
                    client.probe(&repository.blob_request(&layer.digest)).await?;
                }
                Ok(true)
            }
        }
    }
}

/// Asks for a manifest with a HEAD, which Docker Hub does not count as a pull.
async fn has_manifest(client: &Client, repository: &Repository, digest: &Digest) -> Result<bool, Fault> {
    let accept = [OCI_INDEX, DOCKER_LIST, OCI_MANIFEST, DOCKER_MANIFEST].join(", ");
    let request = repository.request(Method::HEAD, &format!("manifests/{digest}")).header(ACCEPT, &accept);
    let answer = client.send(&Request { of_manifest: true, ..request }).await?.success().await?;
    Ok(answer.header(CONTENT_TYPE).is_none_or(|media_type| !media_type.contains("html")))
}

/// The first bytes of a stored blob, to compare an answer with.
pub async fn start_of(store: &Store, blob: &Descriptor) -> Result<Bytes, Fault> {
    let length = blob.size.min(COMPARED);
    if length == 0 {
        return Ok(Bytes::new());
    }
    let reader = store.open_blob(&blob.digest).map_err(Fault::local)?;
    let start = reader.read_range(0..length, || vec![0; length as usize]).await;
    start.map_err(|cause| Fault::local(store.unreadable(&blob.digest, cause)))
}
