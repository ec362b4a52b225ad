//! One image: its architectures side by side, joined into one artifact and one entry of the lock.

pub mod platform;
mod referrers;
mod siblings;
pub mod tags;

use std::collections::HashSet;

use futures_util::future::join_all;

use super::pin::{Found, ImagePin, Pin};
use crate::jobs::download::Mode;
use crate::kinds::common::job::Job;
use crate::kinds::common::lock::Lock;
use crate::kinds::common::outcome::{Outcome, Status};
use crate::kinds::common::plan::{self, Want};
use crate::model::manifest::Descriptor;
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure};
use crate::net::registry::Finder;
use crate::store::{Artifact, Kind, Slot};
use platform::{ImageFetcher, Taken, sha1_key};

type ImageWant = Want<plan::Image>;

pub struct Source {
    pub reference: Reference,
    pub alternate: bool,
}

/// The mirrors of the image, the image itself, then each alternate likewise.
pub fn sources(job: &Job, image: &plan::Image) -> Vec<Source> {
    let names =
        std::iter::once((&image.reference, false)).chain(image.alternates.iter().map(|name| (name, true)));
    let mut seen = HashSet::new();
    let all = names.flat_map(|(name, alternate)| {
        job.mirrors.for_image(name).into_iter().map(move |reference| Source { reference, alternate })
    });
    all.filter(|source| seen.insert(source.reference.clone())).collect()
}

/// `wants` are one image's, one for each architecture.
pub async fn run(job: &Job, wants: &[ImageWant]) {
    let finder = Finder::new(&job.client, &job.store);
    let name = wants[0].reference.name();
    if wants.iter().any(|want| want.legacy_sha1.is_some()) {
        job.reporter.warn(&format!(
            "{name}: its sha1 is of crane's legacy tar and stays unchecked; it is pinned by digest"
        ));
    }
    let results = join_all(wants.iter().map(|want| Box::pin(take(job, &finder, want)))).await;
    let any = results.iter().any(Result::is_ok);
    let mut taken = Vec::new();
    for (want, result) in wants.iter().zip(results) {
        match result {
            Ok(Some(one)) => taken.push((want, one)),
            Ok(None) => {}
            Err(failure)
                if any
                    && job.options.all_platforms
                    && failure.causes().any(|cause| cause == Cause::LacksArch) => {}
            Err(failure) => job.record(Outcome::failed(Kind::Image, &name, want, failure)),
        }
    }
    if taken.is_empty() {
        return;
    }
    let mut lacked = false;
    match Box::pin(complete(job, &finder, &name, &taken, &mut lacked)).await {
        Ok(artifacts) => job.keep(artifacts),
        Err(failure) => {
            return taken.iter().for_each(|(want, _)| {
                job.record(Outcome::failed(Kind::Image, &name, want, failure.clone()))
            });
        }
    }
    for (want, one) in &taken {
        let status = match (one.held && !lacked, job.options.mode) {
            (true, _) => Status::Present,
            (false, Mode::Fetch) => Status::Fetched,
            (false, _) => Status::Resolved,
        };
        job.record(Outcome {
            digest: Some(one.pin.digest),
            size: Some(one.selected.part.manifest.blobs().fold(0, |sum, blob| blob.size.saturating_add(sum))),
            source: one.pin.source.clone(),
            accepted: one.pin.accepted.clone(),
            ..Outcome::new(Kind::Image, &name, want, status)
        });
    }
    pin(job, name, &taken, job.options.listed.is_some() && taken.len() == wants.len());
}

/// `None`: there was nothing to do but to record the outcome.
async fn take(job: &Job, finder: &Finder<'_>, want: &ImageWant) -> Result<Option<Taken>, Failure> {
    let name = want.reference.name();
    let updating = job.options.update.covers_image(want);
    let pin = if updating { Lock::default().image_pin(want) } else { job.lock.image_pin(want) };
    let locked = job.lock.images.get(&name).filter(|pins| !updating && pins.get(want.arch) == pin);
    match (locked, &pin) {
        (Some(pins), Some(Pin { digest, source, accepted }))
            if job.options.mode == Mode::Pin && pins.covers(want.arch) =>
        {
            let outcome = Outcome::new(Kind::Image, &name, want, Status::Resolved);
            job.record(Outcome {
                digest: Some(*digest),
                source: source.clone(),
                accepted: accepted.clone(),
                ..outcome
            });
            return Ok(None);
        }
        // A pinned image that has no index has no other platform.
        (Some(_), None) if job.options.all_platforms && want.alternates.is_empty() && !want.per_arch => {
            return Ok(None);
        }
        (None, _) => job.may_pin()?,
        _ => {}
    }
    ImageFetcher::new(job, finder, want).take(pin).await.map(Some)
}

/// Fetches what the image needs beyond its architectures, and makes its artifacts.
/// Sets `lacked` if the store did not have all of that.
async fn complete(
    job: &Job,
    finder: &Finder<'_>,
    name: &str,
    taken: &[(&ImageWant, Taken)],
    lacked: &mut bool,
) -> Result<Vec<Artifact>, Failure> {
    let (mut slots, mut kept, mut origins) = (Vec::new(), Vec::<Descriptor>::new(), HashSet::new());
    let wanted: HashSet<_> = taken.iter().map(|(_, one)| one.selected.part.manifest.digest()).collect();
    let keep_digest = taken.iter().any(|(want, _)| want.keep_digest);
    for (want, one) in taken {
        let origin = one.pin.digest;
        let per_arch = want.per_arch && !keep_digest && one.selected.indexes.is_empty();
        slots.push(Slot { manifest: one.selected.part.descriptor.clone(), origin, per_arch });
        if job.writer.is_some() {
            kept.extend(one.selected.indexes.iter().map(|index| job.store.stage_manifest(index)));
        }
        let everything = job.options.all_platforms && want.only.is_none();
        if (everything || keep_digest) && job.options.mode != Mode::Pin && origins.insert(origin) {
            let more = siblings::bring(job, finder, want, one, &wanted, everything).await?;
            slots.extend(more.whole.into_iter().map(|manifest| Slot { manifest, origin, per_arch: false }));
            kept.extend(more.kept);
            *lacked |= more.lacked;
        }
    }
    if job.writer.is_none() {
        return Ok(Vec::new());
    }
    let (first, one) = &taken[0];
    let mut image = Artifact::new(Kind::Image, name, one.selected.origin().descriptor.clone());
    image.source.clone_from(&one.pin.source);
    for (want, one) in taken {
        image.components.extend(want.components.iter().cloned());
        image.aliases.extend(want.alternates.iter().map(Reference::name));
        image.accepted.extend(one.pin.accepted.iter().cloned());
        let key = sha1_key(&one.selected.part.manifest.digest(), &want.typed);
        image.meta.extend(one.sha1.clone().map(|sha1| (key, sha1)));
    }
    image.accepted.dedup();
    image.meta.extend((first.typed != name).then(|| ("typed".into(), first.typed.clone())));
    image.meta.extend(keep_digest.then(|| ("keep_digest".into(), "true".into())));
    let mut image = job.store.compose(image, slots, kept)?;
    let mut artifacts = referrers::bring(job, finder, &mut image, taken).await?;
    artifacts.push(image);
    Ok(artifacts)
}

fn pin(job: &Job, name: String, taken: &[(&ImageWant, Taken)], whole: bool) {
    let found = taken.iter().map(|(want, one)| {
        let children = one.selected.indexes.iter().take(1).flat_map(|index| &index.manifests);
        let arches: std::collections::BTreeSet<_> =
            children.filter_map(Descriptor::arch).chain([want.arch]).collect();
        let shared =
            !one.selected.indexes.is_empty() && !one.beside_index && (!want.per_arch || arches.len() > 1);
        let by_own_tag = want.digest.is_none() && !one.from_alternate;
        Found { arch: want.arch, pin: one.pin.clone(), index_of: shared.then_some(arches), by_own_tag }
    });
    let found: Vec<Found> = found.collect();
    let scanned = taken.iter().all(|(want, _)| want.components.is_empty());
    let before = job.lock.images.get(&name);
    let first_to_pin = before.is_none()
        && taken.iter().all(|(want, _)| want.digest.is_none() && !job.options.update.covers_image(want));
    let record = move |pins: &mut ImagePin| {
        // What a list once asked for is not marked, or --locked would see a change.
        pins.scanned = scanned && (pins.scanned || *pins == ImagePin::default());
        // Another run may have pinned it meanwhile, and the first pin stands.
        let new = found.iter().filter(|one| !(first_to_pin && pins.covers(one.arch)));
        pins.record(&Vec::from_iter(new.cloned()), whole && !first_to_pin);
    };
    let mut after = before.cloned().unwrap_or_default();
    record(&mut after);
    if before != Some(&after) {
        job.repin(move |lock| record(lock.images.entry(name.clone()).or_default()));
    }
}
