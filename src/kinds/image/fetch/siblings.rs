//! Fetches the platforms of an image that no architecture of the run asked for.
//!
//! A multi-platform image is an OCI index whose children are the platforms' manifests. A download normally
//! takes only the children for its own architectures, and the *siblings* are the rest. `--arch all` wants
//! them whole. An entry with `keep_digest` needs only their manifests and configs, so that upstream's index
//! can be served unchanged and the tag keeps its digest.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::code;
use super::platform::FetchedPlatform;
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

/// What [`bring`] adds to an image.
#[derive(Default)]
pub struct Siblings {
    /// The manifests that were fetched with their layers.
    pub whole: Vec<Descriptor>,
    /// Indexes, and manifests and configs that are held without layers.
    pub kept: Vec<Descriptor>,
    /// The store did not have all of `whole` before.
    pub lacked: bool,
    /// See [`code::overruled`].
    pub overruled: Vec<(Digest, Arch)>,
}

/// Fetches the children of the image's index, except those in `wanted`. With `everything`, each is fetched
/// whole. Otherwise only manifests and configs are, and the attestations of wanted platforms if the entry
/// has `referrers`.
pub async fn bring(
    job: &Job,
    finder: &Finder<'_>,
    image: &Image,
    taken: &FetchedPlatform,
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
                let held =
                    code::bring(job, name, name, &part, &taken.sources, &image.commands, &|_| ()).await?;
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
                // No platform that was asked for is lost here, so this is only a warning.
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

/// Reads one child's manifest and config from the first source that has them.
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

/// What became of one child of an index.
enum Child {
    /// It is an index itself, whose children are next.
    Index(Manifest),
    /// It was fetched with its layers. The flag says whether the store had it before.
    Whole(PlatformManifest, bool),
    /// Only its manifest and config were fetched.
    Loose(Manifest),
    /// A dry run spends no request on what has no layers to count.
    Unread,
}

/// Whether a manifest is really gone: some source says that it lacks it, and none failed in a way that may
/// pass.
fn is_absent(failure: &Failure) -> bool {
    !failure.is_final()
        && failure.settled().is_ok()
        && failure.attempts.iter().any(|attempt| attempt.fault.is_absent())
}
