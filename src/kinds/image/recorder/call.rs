//! Handles one request to `/v2/` under `stowage record`: answers it from upstream, and decides whether it
//! shows that an image was pulled.
//!
//! Most clients count as pulling a name once they ask for one of its blobs. A container runtime does not
//! ask for blobs that it has from before, and resolves a name only to run it, so for a runtime the request
//! for the manifest counts.

use std::cell::RefMut;
use std::rc::Rc;

use futures_util::future::{Either, select};
use serde_json::json;

use super::ImageRecorder;
use super::by_name::listed;
use super::target::{ResolvedName, signed_digest};
use super::trail::{NamedPlatform, Trail};
use crate::fetch::layers;
use crate::fetch::login::must_prove;
use crate::model::digest::Digest;
use crate::model::endpoint::Endpoint;
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::platform::Arch;
use crate::model::reference::{Reference, is_tag};
use crate::net::failure::{Failure, first_of};
use crate::net::http;
use crate::net::registry::{PlatformManifest, Repository};
use crate::recording::relay::{Asker, Relayed, Request};
use crate::recording::{Known, Session, is_by_hand};
use crate::routes::{BodyPart, Content, JSON, Missed, Refusal};

/// How the `User-Agent` of each container runtime starts.
const RUNTIMES: [&str; 3] = ["containerd/", "docker/", "cri-o/"];

/// Answers a request for a manifest, a blob, tags or referrers. `Ok(None)` leaves it to the ordinary
/// routes.
pub async fn answer(recorder: &Rc<ImageRecorder>, request: &Request) -> Relayed {
    let Some((name, endpoint)) = request.path.strip_prefix("/v2/").and_then(Endpoint::split) else {
        return Ok(None);
    };
    let call = RegistryCall { recorder, request, name };
    match endpoint {
        Endpoint::Manifest(selector) => call.manifest(selector).await,
        Endpoint::Blob(digest) if let Ok(digest) = digest.parse() => call.blob(digest).await,
        Endpoint::Referrers(digest) if let Ok(digest) = digest.parse() => call.listing(Some(digest)).await,
        Endpoint::Tags => call.listing(None).await,
        _ => Ok(None),
    }
}

/// One request, with the recorder that it came to.
struct RegistryCall<'a> {
    recorder: &'a Rc<ImageRecorder>,
    request: &'a Request,
    /// The repository in the request's path.
    name: &'a str,
}

impl RegistryCall<'_> {
    /// What clients have asked of this repository so far.
    fn trail(&self) -> RefMut<'_, Trail> {
        let key = (self.name.to_owned(), self.request.ns.clone());
        RefMut::map(self.recorder.trails.borrow_mut(), |trails| trails.entry(key).or_default())
    }

    fn asker(&self) -> &Asker {
        &self.request.asker
    }

    fn is_runtime(&self) -> bool {
        RUNTIMES.iter().any(|runtime| self.asker().agent.starts_with(runtime))
    }

    /// The upstream image that this repository and a tag or digest stand for. A name without a registry
    /// means the listed image that would answer it, if there is one. `None` if it has no upstream.
    fn upstream(&self, known: &Known, selector: &str) -> Option<Reference> {
        let (image, guessed) =
            known.view.names().upstream(self.name, self.request.ns.as_deref(), selector)?;
        let short = guessed.then(|| listed(known, &image, Some(self.name)).into_iter().next()).flatten();
        Some(short.map_or(image.clone(), |want| Reference {
            tag: image.tag,
            digest: image.digest,
            ..want.item.reference
        }))
    }

    /// Answers a request for a manifest. A digest below a name that this client has resolved continues that
    /// pull. Anything else starts a new one.
    async fn manifest(&self, selector: &str) -> Relayed {
        let recorder = self.recorder;
        let digest = selector.parse::<Digest>().ok();
        // containerd starts each pull with a HEAD, so a runtime's HEAD for a digest is a new pull by
        // digest.
        let continued = digest.filter(|_| !(self.is_runtime() && self.request.is_head));
        let parts = continued.map(|digest| self.trail().leading_to(self.asker(), digest)).unwrap_or_default();
        if let Some(part) = parts.first() {
            let child = self.read(part).await?;
            if self.is_runtime() && !child.manifest.is_index() {
                let parts = parts
                    .iter()
                    .map(|part| NamedPlatform { manifest: child.descriptor.clone(), ..part.clone() });
                self.pulled(parts.collect()).await?;
            }
            return Ok(Some(Content::manifest(child.manifest)));
        }
        let known = recorder.session.last_read().await?;
        let Some(image) = self.upstream(&known, selector).filter(|_| digest.is_some() || is_tag(selector))
        else {
            return Ok(None);
        };
        let target = recorder.resolve(image).await.map_err(|failure| {
            let name = self.name.to_owned();
            let ns = self.request.ns.clone();
            let selector = selector.to_owned();
            // Clients probe for signature tags with every pull, so one that is absent is not noted as a miss.
            match signed_digest(&selector) {
                Some(_) => Refusal::from(failure),
                None => Refusal::from(failure).wanting(Missed::Image { name, ns, selector }),
            }
        })?;
        self.trail().visit(&target, self.asker(), !self.request.is_head);
        if self.is_runtime() {
            self.pulled(vec![NamedPlatform { target: target.clone(), manifest: target.descriptor.clone() }])
                .await?;
        }
        Ok(Some(Content::manifest(target.origin.clone())))
    }

    /// Reads a manifest below a name's index, and adds it to the trail.
    async fn read(&self, part: &NamedPlatform) -> Result<PlatformManifest, Failure> {
        let session = self.recorder.session.clone();
        let NamedPlatform { target, manifest } = part.clone();
        let read = async move { target.child(&*session, &manifest).await };
        let child =
            self.recorder.children.join(self.recorder.session.tasks(), part.manifest.digest, read).await?;
        self.trail().add(child.descriptor.clone(), child.manifest.clone());
        Ok(child)
    }

    /// Answers a request for a blob, and records the name that it belongs to. A blob that the store lacks
    /// is streamed to the client while it is fetched.
    async fn blob(&self, digest: Digest) -> Relayed {
        let session = &self.recorder.session;
        let mut found = self.trail().holding(self.asker(), digest);
        let known = session.last_read().await?;
        // The client may have had the manifest from before. If no known one has the blob, read the other
        // likely platforms of its names until one does.
        let is_likely = |arch| known.needs.plan.arches.contains(&arch) || Arch::DEFAULT.contains(&arch);
        let mut unread =
            if found.is_none() { self.trail().unread(self.asker()) } else { Vec::new() }.into_iter();
        while found.is_none()
            && let Some(part) = unread.find(|part| part.manifest.arch().is_none_or(is_likely))
        {
            // One that cannot be read does not lead to the blob.
            let _ = self.read(&part).await;
            found = self.trail().holding(self.asker(), digest);
        }
        let Some((blob, parts)) = found else { return Ok(None) };
        let with = |part| Ok(Some(Content { parts: vec![part], ..Content::blob(&blob) }));
        if self.request.is_head {
            return with(BodyPart::Unsent(blob.size));
        }
        let target = parts[0].target.clone();
        self.pulled(parts).await?;
        if session.writer().has(&blob) && !must_prove(&target.client, &known.view, &digest) {
            return with(BodyPart::blob(&blob));
        }
        let path = format!("/blobs/{digest}");
        let client = target.client.clone();
        // Answer as soon as the fetch ends, or its first request for this blob has bytes to stream.
        let is_this_blob = |request: &http::Request| {
            request.url.expose().path().ends_with(&path)
                || blob.urls.contains(&request.url.expose().to_string())
        };
        let fetch = self.recorder.blobs.join(
            session.tasks(),
            digest,
            fetch(session.clone(), known.clone(), target, blob.clone()),
        );
        match select(fetch, Box::pin(client.arriving(is_this_blob))).await {
            Either::Left((Err(failure), _)) => Err(match Refusal::from(failure) {
                absent if absent.code == "MANIFEST_UNKNOWN" => Refusal { code: "BLOB_UNKNOWN", ..absent },
                refusal => refusal,
            }),
            Either::Left((Ok(()), _)) => with(BodyPart::blob(&blob)),
            Either::Right((arriving, _)) => with(BodyPart::Arriving(arriving)),
        }
    }

    /// Records each part's name, or for a signature the names that it is about.
    async fn pulled(&self, parts: Vec<NamedPlatform>) -> Result<(), Failure> {
        for NamedPlatform { target, manifest } in parts {
            let Some(subject) = target.subject() else {
                self.recorder.record(target, Some(&manifest)).await?;
                continue;
            };
            let mut signed = Vec::from_iter(
                self.trail().leading_to(self.asker(), subject).into_iter().map(|part| part.target),
            );
            if signed.is_empty() {
                signed.push(self.recorder.resolve(target.image.with_digest(subject)).await?);
            }
            // Nested referrers are recorded with their parent.
            for target in signed.into_iter().filter(|target| target.subject().is_none()) {
                self.recorder.record(target, None).await?;
            }
        }
        Ok(())
    }

    /// Answers with upstream's referrers of `subject`, or without one with its tags. If upstream does not
    /// answer, the ordinary routes do.
    async fn listing(&self, subject: Option<Digest>) -> Relayed {
        let session = &self.recorder.session;
        let known = session.last_read().await?;
        let Some(image) = self.upstream(&known, "latest") else { return Ok(None) };
        let by_hand = known
            .needs
            .plan
            .images
            .iter()
            .any(|want| is_by_hand(want) && want.reference.repo() == image.repo());
        let client = session.client(&known, &image.registry, by_hand);
        let sources = known.needs.plan.mirrors.for_image(&image);
        let list = async |source: &Reference| {
            let repository = Repository::of(&client, source).await?;
            Ok(match subject {
                Some(subject) => {
                    Manifest::index(repository.referrers(&subject).await?).ok().map(Content::manifest)
                }
                None => Some(Content::bytes(
                    JSON,
                    json!({"name": self.name, "tags": repository.tags().await?}).to_string(),
                )),
            })
        };
        Ok(first_of(&sources, list).await.ok().and_then(|(_, content)| content))
    }
}

/// Fetches one blob into the store, from the first of the name's sources that has it.
async fn fetch(
    session: Rc<dyn Session>,
    known: Rc<Known>,
    target: Rc<ResolvedName>,
    blob: Descriptor,
) -> Result<(), Failure> {
    let ResolvedName { client, image, sources, .. } = &*target;
    let prove = must_prove(client, &known.view, &blob.digest);
    let take = async |fetch: http::Fetch| {
        client.fetch(session.writer(), &http::Fetch { prove, ..fetch }).await.map(drop)
    };
    layers::from_each(client, &known.needs.plan.mirrors, &image.name(), &blob, sources, take).await
}
