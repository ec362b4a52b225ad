//! Finds what a name that a client asks for stands for. A pin in the lists or the lock decides, or else
//! what the store has, or else upstream.

use std::collections::BTreeSet;

use super::by_name::listed;
use crate::fetch::login::is_open_to_all;
use crate::kinds::chart::helm::{self, Metadata};
use crate::kinds::chart::recorder as charts;
use crate::kinds::image::demands::check_stored;
use crate::kinds::image::entry::Image;
use crate::kinds::image::fetch::signed::refusal;
use crate::kinds::image::fetch::sources::sources;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest, OCTET_STREAM};
use crate::model::reference::Reference;
use crate::net::failure::{Failure, first_of};
use crate::net::http::{Client, Guard};
use crate::net::registry::{Finder, PlatformManifest};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::recording::{Known, Session, any_had, is_by_hand, wants};
use crate::store::names::Lookup;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::Error;
use crate::util::fs::blocking;

/// An image name that a client asked for, with the manifest that it stands for and where to get the rest.
pub struct ResolvedName {
    /// The name, which has a tag or a digest but never both.
    pub image: Reference,
    /// What the name stands for. An index is kept whole, so that a node of any architecture finds its own
    /// manifest.
    pub origin: Manifest,
    /// The descriptor of `origin`, with the platform that its config states.
    pub descriptor: Descriptor,
    /// The source that gave `origin`, and then the others.
    pub sources: Vec<Reference>,
    pub client: Client,
    pub reach: Reach,
    /// The source to note in a new pin. `None` if an alternate answered, in which case pinning is left to
    /// `download`.
    pub pin_from: Option<String>,
    /// Set if the manifest is a Helm chart's.
    pub chart: Option<Metadata>,
    /// Set if the image must be signed: its entry, for one of the architectures.
    demanding: Option<Want<Image>>,
}

/// Which addresses a name's client may reach. Two names of one registry with the same reach can share a client.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Any, since a person has listed the name.
    Any,
    /// Those that `--allow` and the mirrors permit.
    Allowed,
    /// None, since the name has no source.
    Nothing,
}

/// The store's record that answers for this name and tag.
pub fn held<'a>(view: &'a View, image: &Reference) -> Option<&'a Artifact> {
    match view.names().tag(&view.artifacts, &image.exact_path(), None, image.tag.as_deref()?) {
        Lookup::Found(position) => Some(&view.artifacts[position]),
        _ => None,
    }
}

impl ResolvedName {
    /// Finds out which manifest a name stands for, and reads it.
    pub async fn resolve(session: &dyn Session, image: Reference) -> Result<Self, Failure> {
        let known = session.last_read().await?;
        let Plan { arches, mirrors, .. } = &known.needs.plan;
        let lock = &known.needs.lock;
        let listed = listed(&known, &image, None);
        let chart = charts::listed_at(&known, &image);
        let by_hand = listed.iter().any(is_by_hand) || chart.is_some_and(|(want, _)| is_by_hand(want));
        let mut client = session.client(&known, &image.registry, by_hand);
        let mut reach = if by_hand { Reach::Any } else { Reach::Allowed };
        let wants = if listed.is_empty() {
            wants(&Image::new(image.clone()), arches.iter().copied())
        } else {
            listed
        };
        let all = sources(mirrors, &wants[0]);
        let pins = wants.iter().filter_map(|want| Some(lock.image_pin(want)?.digest));
        let pins = BTreeSet::from_iter(pins.chain(chart.and_then(|(_, pin)| pin?.manifest)));
        let stored = held(&known.view, &image);
        // With these options, the right manifest is known only once the whole image is downloaded and
        // checked. The same holds where the architectures have different pins or images, since the store then
        // makes the index.
        let is_checked = |want: &Want<Image>| want.sha1.is_some() || want.allow_mismatch;
        let mut digest = None;
        let demanding = wants.iter().find(|want| !want.demands(&known.needs.plan.signature_rules).is_empty());
        // A signature's own tag needs no signature.
        let demanding = demanding.filter(|_| image.tag.as_deref().and_then(signed_digest).is_none()).cloned();
        if demanding.is_some() {
            let likely = image.digest.or(pins.first().copied()).or(stored.map(origin_of));
            digest = Some(Box::pin(verified(session, &client, &image, &wants, likely)).await?);
        } else if pins.len() > 1 || wants.iter().any(|want| want.per_arch || is_checked(want)) {
            let plan = Plan { images: wants.clone(), ..known.needs.plan.blank() };
            download_images(session, plan, client.clone()).await?;
            digest = held(&session.known().await?.view, &wants[0].reference).map(|held| held.tagged().digest);
        }
        let digest = image.digest.or(digest).or(pins.first().copied()).or(stored.map(origin_of));
        let mut sources = Vec::from_iter(all.iter().map(|source| source.reference.clone()));
        if sources.is_empty() {
            // With --mirrors-only it may have no source, and the store may still have it.
            client = client.guarded(Guard::Closed(image.registry.clone()));
            reach = Reach::Nothing;
            sources = vec![image.clone()];
        }
        let (position, part) = read(session, &client, &sources, digest, None).await?;
        let PlatformManifest { descriptor, manifest: origin, config } = part;
        // A new pin names the source that the store got the image from, or else the one that just answered.
        let pin_from = match (stored.and_then(|held| held.source.clone()), all.get(position)) {
            (_, Some(source)) if source.alternate => None,
            (held, source) => held.or(source.map(|source| source.reference.name())),
        };
        // Move the source that answered to the front.
        sources[..=position].rotate_right(1);
        let chart = chart_in(&image, &origin, &config);
        Ok(Self { image, origin, descriptor, sources, client, reach, pin_from, chart, demanding })
    }

    /// Reads the manifest `listed`, which is below this name's index.
    pub async fn child(
        &self,
        session: &dyn Session,
        listed: &Descriptor,
    ) -> Result<PlatformManifest, Failure> {
        // An index cannot be run, and each manifest below it is checked in its turn.
        if let Some(want) = self.demanding.as_ref().filter(|_| !listed.is_index()) {
            Box::pin(self.verify_child(session, want, listed)).await?;
        }
        Ok(read(session, &self.client, &self.sources, Some(listed.digest), Some(listed)).await?.1)
    }

    /// Fails unless the manifest `listed` is signed as `want` demands. That the name has passed is not enough,
    /// since a publisher may have signed only some of an index's manifests.
    async fn verify_child(
        &self,
        session: &dyn Session,
        want: &Want<Image>,
        listed: &Descriptor,
    ) -> Result<(), Failure> {
        let known = session.known().await?;
        let Err(failure) = self.check_stored_signatures(&known, want, listed.digest) else { return Ok(()) };
        // It may have a signature of its own, which a download for its architecture brings.
        let Some(arch) = listed.arch() else { return Err(failure) };
        let plan = Plan { images: vec![Want { arch, ..want.clone() }], ..known.needs.plan.blank() };
        download_images(session, plan, self.client.clone()).await?;
        self.check_stored_signatures(&*session.known().await?, want, listed.digest)
    }

    /// Fails unless the store has the demanded signatures of `manifest`, or of an index that it came from.
    fn check_stored_signatures(
        &self,
        known: &Known,
        want: &Want<Image>,
        manifest: Digest,
    ) -> Result<(), Failure> {
        let record = known.view.held(Kind::Image, &want.reference.name());
        let record = record.or_else(|| held(&known.view, &self.image));
        let record =
            record.ok_or_else(|| Error::failed(format!("the store does not answer for {}", self.image)))?;
        let slots = record.slots.iter().filter(|slot| slot.manifest.digest == manifest);
        let mut subjects = BTreeSet::from([self.origin.digest(), manifest]);
        subjects.extend(slots.map(|slot| slot.origin));
        let demands = want.demands(&known.needs.plan.signature_rules);
        check_stored(&known.view, &known.needs.lock, record, &subjects, &demands)
            .map_err(|problem| refusal(*problem.error))
    }

    /// The manifest that this is a signature or other referrer of.
    pub fn subject(&self) -> Option<Digest> {
        match &self.image.tag {
            Some(tag) => signed_digest(tag),
            None => self.origin.subject.as_ref().map(|subject| subject.digest),
        }
    }
}

/// Downloads what must be signed before a client gets any of it, and returns the digest that has passed.
/// `likely` is the digest that the name is pinned to or stored with.
async fn verified(
    session: &dyn Session,
    client: &Client,
    image: &Reference,
    wants: &[Want<Image>],
    likely: Option<Digest>,
) -> Result<Digest, Failure> {
    let known = session.known().await?;
    let all = sources(&known.needs.plan.mirrors, &wants[0]);
    let all = Vec::from_iter(all.into_iter().map(|source| source.reference));
    // If the manifest cannot be read, the download says why.
    let part = read(session, client, &all, likely, None).await.ok().map(|(_, part)| part);
    if let Some(PlatformManifest { manifest, .. }) = &part
        && image.tag.is_none()
        && manifest.subject.is_some()
        && !(manifest.is_image() || manifest.is_index())
    {
        // It is a signature or another referrer, which no node can run.
        return Ok(manifest.digest());
    }
    match part.and_then(|part| chart_in(image, &part.manifest, &part.config)) {
        Some(chart) if wants.iter().all(|want| !want.is_listed) => {
            charts::pull_from_registry(session, client.clone(), image, &chart, false).await?;
        }
        _ => {
            let plan = Plan { images: wants.to_vec(), ..known.needs.plan.blank() };
            download_images(session, plan, client.clone()).await?;
        }
    }
    let known = session.known().await?;
    let stored = held(&known.view, &wants[0].reference).map(|held| held.tagged().digest);
    Ok(image
        .digest
        .or(stored)
        .ok_or_else(|| Error::failed(format!("the store does not answer for {image}")))?)
}

/// Downloads a plan of one image. Fails unless some architecture of it was had.
pub async fn download_images(session: &dyn Session, plan: Plan, client: Client) -> Result<(), Failure> {
    let mut outcomes = session.download(plan, client).await?;
    // The download may bring a trusted root too, whose success says nothing of the image.
    outcomes.retain(|outcome| outcome.kind == Kind::Image);
    any_had(&outcomes)
}

/// The chart that a manifest is, if `serve` would have it under this name.
fn chart_in(image: &Reference, manifest: &Manifest, config: &[u8]) -> Option<Metadata> {
    let is_chart = manifest.config.as_ref().is_some_and(|config| config.media_type == helm::CONFIG_TYPE);
    is_chart.then(|| charts::in_registry(image, config)).flatten()
}

/// The digest in a tag such as `sha256-….sig`.
pub fn signed_digest(tag: &str) -> Option<Digest> {
    Digest::from_hex(tag.strip_prefix("sha256-")?.split('.').next()?).ok()
}

/// The digest of upstream's index if all of a record's platforms came from one, and else the digest that
/// its tag answers with.
fn origin_of(held: &Artifact) -> Digest {
    let origins = BTreeSet::from_iter(held.slots.iter().map(|slot| slot.origin));
    origins.first().filter(|_| origins.len() == 1).copied().unwrap_or(held.tagged().digest)
}

/// Brings a manifest and its config into the store, where `download` then finds them.
/// Also gives the position of its source.
async fn read(
    session: &dyn Session,
    client: &Client,
    sources: &[Reference],
    digest: Option<Digest>,
    listed: Option<&Descriptor>,
) -> Result<(usize, PlatformManifest), Failure> {
    let writer = session.writer().clone();
    // The store may have a manifest from a client that could use the operator's logins. A client that cannot gets
    // it from there only if a record says that it needs none.
    let known = session.last_read().await?;
    let is_open = |digest: Digest| is_open_to_all(&known.view, &digest) == Some(true);
    let nothing = Store::empty();
    let store: &Store =
        if !client.is_anonymous() || digest.is_some_and(is_open) { &writer } else { &nothing };
    let finder = Finder::new(client, store);
    let asked = sources
        .iter()
        .map(|source| digest.map_or_else(|| source.clone(), |digest| source.with_digest(digest)));
    let (position, part) = first_of(&Vec::from_iter(asked), async |source| {
        let manifest = match listed {
            Some(child) => finder.child(source, child).await?,
            None => finder.origin(source).await?,
        };
        finder.part(source, manifest, listed).await
    })
    .await?;
    writer.stage_manifest(&part.manifest);
    if part.manifest.config.is_some() {
        writer.stage(OCTET_STREAM, part.config.clone());
    }
    drop(finder);
    blocking(move || writer.flush()).await?;
    Ok((position, part))
}
