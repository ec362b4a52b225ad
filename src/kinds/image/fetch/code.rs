//! Fetches the layers of one platform of an image, if it is really built for that platform.
//!
//! An image states its architecture both in its OCI index and in the platform's config. Where the two
//! disagree, the image is either cross-built and only mislabelled, or really for another CPU. The machine
//! code of the programs in its layers decides which, and is then said to *overrule* the config.

use crate::fetch::job::Job;
use crate::fetch::options::CodeCheck;
use crate::fetch::{deep_check, layers};
use crate::kinds::image::entry::Commands;
use crate::kinds::image::mislabelled;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::registry::PlatformManifest;
use crate::store::Kind;

/// Does [`layers::bring_and_tell`] for the image `name`, and returns whether the store had it all before.
///
/// A config that contradicts the index is refused, unless `--deep`, now or in an earlier run, has found
/// that the programs agree with the index.
pub async fn bring(
    job: &Job,
    name: &str,
    label: &str,
    part: &PlatformManifest,
    sources: &[Reference],
    commands: &Commands,
    arrived: &dyn Fn(Digest),
) -> Result<bool, Failure> {
    let refuse = |fault| Failure::of(&sources[0], fault);
    let Some((arch, config)) = part.mislabelled().map_err(refuse)? else {
        return layers::bring_and_tell(job, label, part, sources, arrived).await;
    };
    let digest = part.manifest.digest();
    let claim = format!("its index claims {arch}, but its config says {config}");
    let known = mislabelled::is_locked(&job.lock, name, arch, &digest)
        || job.view.held(Kind::Image, name).is_some_and(|held| held.overrules_config(&part.descriptor));
    if !(known || job.options.code_check == CodeCheck::Everything) {
        return Err(refuse(Fault::said(Cause::WrongArch, claim).hint(mislabelled::HINT)));
    }
    let held = layers::bring_and_tell(job, label, part, sources, arrived).await?;
    if !known {
        match deep_check::check_image(job, name, part, arch, commands).await.map_err(refuse)? {
            Some(verdict) if verdict.native => {}
            Some(_) => {
                let fault = Fault::said(
                    Cause::WrongArch,
                    format!("{claim}, and it has no program that shows which is right"),
                );
                return Err(refuse(fault.hint(deep_check::hint(arch))));
            }
            // This run fetches no layers, as in a dry run, so it has no programs to read.
            None => {
                job.warn(name, format!("{name}: {claim}; its code will decide"));
                return Ok(held);
            }
        }
    }
    job.warn(name, mislabelled::message(name, arch, &config));
    Ok(held)
}

/// Those of `parts` whose config contradicts the index, each with the index's architecture. Once [`bring`]
/// has accepted them, these are the manifests whose code overruled their config.
pub fn overruled<'a>(parts: impl IntoIterator<Item = &'a PlatformManifest>) -> Vec<(Digest, Arch)> {
    parts.into_iter().filter_map(|part| Some((part.manifest.digest(), part.mislabelled().ok()??.0))).collect()
}

/// Notes the [`overruled`] manifests in the lock, so that later runs need no `--deep`.
pub fn pin(job: &Job, name: &str, overruled: &[(Digest, Arch)]) {
    for &(digest, arch) in overruled {
        if !job.options.locked && !mislabelled::is_locked(&job.lock, name, arch, &digest) {
            let key = mislabelled::key(name, arch);
            job.repin(move |lock| {
                _ = lock.sources.0.entry(key.clone()).or_default().insert(digest.to_string())
            });
        }
    }
}
