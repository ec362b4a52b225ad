//! The images' part of `stowage download`: fetches each listed image into the store, and pins its digest in
//! the lock file.
//!
//! A *want* is what one entry of the user's lists asks for on one architecture. An image's architectures are
//! fetched side by side (`platform`). Then the other platforms of its OCI index (`siblings`) and its
//! signatures (`signed`) are added where they are asked for. All is joined into one record of the store
//! and one entry of the lock (`pins`).

mod code;
mod entrypoint;
mod pins;
mod platform;
pub mod referrers;
mod siblings;
pub mod signed;
pub mod sources;
pub mod stated;
pub mod tags;

use std::collections::HashSet;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::entry::Image;
use super::pin::ArchPin;
use super::record;
use crate::check::programs::RULES_VERSION;
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::fetch::outcome::{Outcome, Status};
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure};
use crate::net::registry::Finder;
use crate::plan::want::Want;
use crate::store::signed::Build;
use crate::store::{Artifact, CODE_IS_FOR, KEEPS_DIGEST, Kind, Slot};
use pins::{note_alternate, pin, warn_of_old_digest};
use platform::{FetchedPlatform, ImageFetcher};
use referrers::Subject;
use signed::SignedBuild;

type ImageWant = Want<Image>;

/// Handles all listed images. Several threads may run this at once: a shared counter gives each image to
/// one of them.
pub async fn run(job: &Job, wants: &[ImageWant]) {
    let mut images = wants.chunk_by(|left, right| left.reference.same_name(&right.reference));
    let mut passed = 0;
    let next = || {
        let position = job.take_turn(Kind::Image);
        images.nth(position - std::mem::replace(&mut passed, position + 1))
    };
    stream::iter(std::iter::from_fn(next))
        .for_each_concurrent(job.client.jobs() * 8, |wants| run_one(job, wants))
        .await;
}

/// Handles one image. `wants` has it once for each architecture that lists it.
async fn run_one(job: &Job, wants: &[ImageWant]) {
    let name = wants[0].reference.name();
    let finder = job.finder(job.view.held(Kind::Image, &name).is_some());
    if wants.iter().any(|want| want.legacy_sha1.is_some()) {
        job.warn(
            &name,
            format!("{name}: its sha1 is of crane's legacy tar and stays unchecked; it is pinned by digest"),
        );
    }
    let results = join_all(wants.iter().map(|want| Box::pin(take(job, &finder, want)))).await;
    let any = results.iter().any(Result::is_ok);
    let mut taken = Vec::new();
    for (want, result) in wants.iter().zip(results) {
        match result {
            Ok(Some(platform)) => taken.push((want, platform)),
            Ok(None) => {}
            // `--arch all` asks for the platforms that an image has, so it may lack some.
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
    let mut overruled = code::overruled(taken.iter().flat_map(|(_, platform)| platform.selected.parts()));
    match Box::pin(complete(job, &finder, &name, &taken, &mut lacked, &mut overruled)).await {
        Ok(artifacts) => job.keep(artifacts),
        Err(failure) => {
            for (want, _) in &taken {
                job.record(Outcome::failed(Kind::Image, &name, want, failure.clone()));
            }
            return;
        }
    }
    for (want, platform) in &taken {
        let status = match (platform.held && !lacked, job.options.mode) {
            (true, _) => Status::Present,
            (false, Mode::Fetch) => Status::Fetched,
            (false, _) => Status::Resolved,
        };
        job.record(Outcome {
            digest: Some(platform.pin.digest),
            size: Some(
                platform
                    .selected
                    .parts()
                    .flat_map(|part| part.manifest.blobs().chain(part.manifest.foreign_layers()))
                    .fold(0, |sum, blob| blob.size.saturating_add(sum)),
            ),
            source: platform.pin.source.clone(),
            accepted: platform.pin.accepted.clone(),
            ..Outcome::new(Kind::Image, &name, want, status)
        });
    }
    warn_of_old_digest(job, &finder, &name, &taken).await;
    pin(job, name.clone(), &taken, job.options.listed.is_some() && taken.len() == wants.len());
    code::pin(job, &name, &overruled);
}

/// Gets one architecture of an image under the pin that holds. `None` if there is nothing to fetch: the run
/// only writes the lock, which has the pin already, or the pinned image has no such platform.
async fn take(job: &Job, finder: &Finder<'_>, want: &ImageWant) -> Result<Option<FetchedPlatform>, Failure> {
    let name = want.reference.name();
    let updating = want.is_moved_by(&job.options.update);
    let pin = if updating { Lock::default().image_pin(want) } else { job.lock.image_pin(want) };
    let locked = job.lock.images.get(&name).filter(|pins| !updating && pins.get(want.arch) == pin);
    match (locked, &pin) {
        (Some(pins), Some(ArchPin { digest, source, accepted }))
            if job.options.mode == Mode::Pin && pins.covers(want.arch) =>
        {
            note_alternate(job, want, source.as_ref(), false);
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

/// One architecture of an image, if its referrers are wanted or it must be signed.
fn signed_build<'a>(
    job: &'a Job,
    want: &'a ImageWant,
    platform: &'a FetchedPlatform,
) -> Option<SignedBuild<'a>> {
    let demands = want.demands(&job.signature_rules);
    if demands.is_empty() && !want.referrers {
        return None;
    }
    let build = Build { origin: platform.pin.digest, manifest: platform.selected.part.manifest.digest() };
    let subject = Subject {
        name: &want.reference,
        aliases: want.aliases(&job.owners).collect(),
        sources: &platform.sources,
        build,
        is_updated: want.is_moved_by(&job.options.update),
    };
    // `--arch all` also stores platforms that no want stands for, and only the index's signature covers those.
    let signable = match job.options.all_platforms && want.only.is_none() {
        true => [build.origin].into(),
        false => build.signable(platform.selected.parts().count()),
    };
    Some(SignedBuild { subject, signable, demands })
}

/// Fetches what the image needs beyond its architectures, and returns the artifacts of the image and its
/// referrers.
///
/// Sets `lacked` if the store did not have all of that before, and adds any further manifests whose code
/// overruled their config to `overruled`.
async fn complete(
    job: &Job,
    finder: &Finder<'_>,
    name: &str,
    taken: &[(&ImageWant, FetchedPlatform)],
    lacked: &mut bool,
    overruled: &mut Vec<(Digest, Arch)>,
) -> Result<Vec<Artifact>, Failure> {
    let mut slots = Vec::new();
    let mut kept = Vec::<Descriptor>::new();
    let mut origins = HashSet::new();
    let wanted: HashSet<_> = taken
        .iter()
        .flat_map(|(_, platform)| platform.selected.parts())
        .map(|part| part.manifest.digest())
        .collect();
    let signed =
        Vec::from_iter(taken.iter().filter_map(|(want, platform)| signed_build(job, want, platform)));
    // A signature is of upstream's digest, so the tag must keep that.
    let keep_digest = !signed.is_empty() || taken.iter().any(|(want, _)| want.keep_digest);
    for (want, platform) in taken {
        let origin = platform.pin.digest;
        let per_arch = want.per_arch && !keep_digest && platform.selected.indexes.is_empty();
        for part in platform.selected.parts() {
            slots.push(Slot { manifest: part.descriptor.clone(), origin, per_arch });
            kept.extend(part.manifest.foreign_layers().cloned());
        }
        if job.writer.is_some() {
            kept.extend(platform.selected.indexes.iter().map(|index| job.view.store.stage_manifest(index)));
        }
        let everything = job.options.all_platforms && want.only.is_none();
        if (everything || keep_digest) && job.options.mode != Mode::Pin && origins.insert(origin) {
            let more = Box::pin(siblings::bring(job, finder, want, platform, &wanted, everything)).await?;
            slots.extend(more.whole.into_iter().map(|manifest| Slot { manifest, origin, per_arch: false }));
            kept.extend(more.kept);
            *lacked |= more.lacked;
            overruled.extend(more.overruled);
        }
    }
    if job.writer.is_none() {
        Box::pin(signed::probe(job, &signed)).await?;
        return Ok(Vec::new());
    }
    let (first, platform) = &taken[0];
    let mut image = Artifact::new(Kind::Image, name, platform.selected.origin().descriptor.clone());
    image.source.clone_from(&platform.pin.source);
    for (want, platform) in taken {
        image.components.extend(want.components.iter().cloned());
        image.aliases.extend(want.aliases(&job.owners).map(Reference::name));
        image.accepted.extend(platform.pin.accepted.iter().cloned());
        for manifest in &platform.passed {
            image.meta.set(&record::entrypoint_passed(manifest, want.arch), RULES_VERSION);
        }
        image.meta.set_some(
            &record::sha1(&platform.selected.part.manifest.digest(), &want.typed),
            platform.sha1.clone(),
        );
    }
    image.accepted.dedup();
    job.explain(&mut image, [name, &first.reference.repo()]);
    for (manifest, arch) in overruled.iter() {
        image.meta.set(&CODE_IS_FOR.about(manifest), *arch);
    }
    image.meta.set_some(&record::TYPED, (first.typed != name).then(|| first.typed.clone()));
    image.meta.set_some(&KEEPS_DIGEST, keep_digest.then_some(true));
    let mut image = job.view.store.compose_with(image, slots, kept, &platform.selected.indexes)?;
    let mut artifacts = Vec::new();
    if !signed.is_empty() {
        artifacts = Box::pin(signed::bring(job, finder, &mut image, &signed)).await?;
    }
    artifacts.push(image);
    Ok(artifacts)
}
