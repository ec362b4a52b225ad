//! The children of an index that no architecture of the run asked for.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::code;
use super::platform::Taken;
use crate::fetch::job::Job;
use crate::fetch::layers;
use crate::fetch::options::Mode;
use crate::kinds::image::entry::Image;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_DEPTH, Manifest};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::{Failure, Fault, first_of};
use crate::net::registry::{Finder, PlatformManifest};

#[derive(Default)]
pub struct Siblings {
    /// Held with their layers.
    pub whole: Vec<Descriptor>,
    /// Indexes, and manifests and configs that are held without layers.
    pub kept: Vec<Descriptor>,
    /// The store lacked one of the whole ones.
    pub lacked: bool,
    /// See [`code::overruled`].
    pub overruled: Vec<(Digest, Arch)>,
}

/// With `everything`, fetches each of them whole. Otherwise fetches their manifests and configs,
/// so that the tag keeps upstream's digest.
pub async fn bring(
    job: &Job,
    finder: &Finder<'_>,
    image: &Image,
    taken: &Taken,
    wanted: &HashSet<Digest>,
    everything: bool,
) -> Result<Siblings, Failure> {
    let name = image.reference.name();
    let mut siblings = Siblings::default();
    let mut level = Vec::from_iter(taken.selected.indexes.first().cloned());
    let mut seen = wanted.clone();
    for depth in 0..=MAX_DEPTH {
        if depth == MAX_DEPTH && !level.is_empty() {
            return Err(Fault::unusable(Manifest::too_deep()).into());
        }
        siblings.kept.extend(level.iter().map(|index| job.view.store.stage_manifest(index)));
        let children: Vec<&Descriptor> = level
            .iter()
            .flat_map(|index| &index.manifests)
            .filter(|child| seen.insert(child.digest))
            .collect();
        let name = &name;
        let results = join_all(children.iter().map(|&child| async move {
            let whole = everything
                || (image.referrers && child.attests().is_some_and(|digest| wanted.contains(&digest)));
            if job.options.mode == Mode::DryRun && !(whole || child.is_index() || job.view.store.has(child)) {
                job.spare_request(&taken.sources[0].registry);
                return Ok(Child::Unread);
            }
            let part = read(finder, &taken.sources, child).await?;
            if part.manifest.is_index() {
                return Ok(Child::Index(part.manifest));
            }
            if whole {
                let held = code::bring(job, name, name, &part, &taken.sources).await?;
                return Ok(Child::Whole(part, held));
            }
            layers::stage(job, &part);
            Ok::<_, Failure>(Child::Loose(part.manifest))
        }))
        .await;
        let mut next = Vec::new();
        for (child, result) in children.iter().zip(results) {
            let platform =
                child.platform.as_ref().map_or_else(|| child.digest.to_string(), ToString::to_string);
            let attestation = child.platform.as_ref().is_some_and(|platform| platform.os == "unknown");
            match result {
                Ok(Child::Index(index)) => next.push(index),
                Ok(Child::Unread) => {}
                Ok(Child::Whole(part, held)) => {
                    siblings.kept.extend(part.manifest.foreign_layers().cloned());
                    siblings.overruled.extend(code::overruled([&part]));
                    siblings.whole.push(part.descriptor);
                    siblings.lacked |= !held;
                }
                Ok(Child::Loose(manifest)) => siblings
                    .kept
                    .extend(manifest.config.clone().into_iter().chain([manifest.descriptor.clone()])),
                Err(failure) if (attestation || !everything) && is_absent(&failure) => {
                    job.warn(
                        name,
                        format!("{name} cannot keep upstream's digest: its {platform} manifest is gone"),
                    );
                }
                Err(failure) if failure.is_final() => return Err(failure),
                Err(failure) => {
                    let said = failure.headline().context(format!("its {platform} image"));
                    return Err(failure.summed_up(Fault::unusable(said)));
                }
            }
        }
        level = next;
    }
    Ok(siblings)
}

async fn read(
    finder: &Finder<'_>,
    sources: &[Reference],
    child: &Descriptor,
) -> Result<PlatformManifest, Failure> {
    let sources = Vec::from_iter(sources.iter().map(|source| source.with_digest(child.digest)));
    let read = first_of(&sources, async |source| {
        finder.part(source, finder.child(source, child).await?, Some(child)).await
    });
    Ok(read.await?.1)
}

enum Child {
    Index(Manifest),
    /// With whether the store had it before.
    Whole(PlatformManifest, bool),
    Loose(Manifest),
    /// A dry run spends no request on what has no layers to count.
    Unread,
}

/// A source says that it lacks it, and none may only have had a bad moment.
fn is_absent(failure: &Failure) -> bool {
    !failure.is_final()
        && failure.settled().is_ok()
        && failure.attempts.iter().any(|attempt| attempt.fault.is_absent())
}
