//! The images' part of `preflight --registry`: checks that a node would get each needed image from a running
//! registry, which may be a stowage or any other.
//!
//! A *pull* is one name of an image on one architecture. For each, this file makes the requests that a node
//! would make, without fetching layers. It compares the answer with the *pin*, the digest that the lock file
//! or the list fixes. A *trimmed* index is an OCI index that stowage has cut down to the platforms that it
//! holds, so its digest differs from the pin although the image is right.

use std::cell::OnceCell;

use super::demands::{self, StoreWas};
use super::entry::Image;
use super::{answer, mislabelled};
use crate::check::finding::{DOWNLOAD, Problem, Reason};
use crate::check::needs::Needs;
use crate::check::pulls::Pull;
use crate::check::remote::{Name, Registry, Reply, differs, problem};
use crate::check::report::Report;
use crate::model::digest::Digest;
use crate::model::manifest::{Manifest, TRIMMED_FROM};
use crate::model::platform::{Arch, Platform};
use crate::model::reference::Reference;
use crate::plan::want::Want;
use crate::store::names::Style;
use crate::store::signed::Build;
use crate::util::wording::excerpt;

/// Checks that the registry answers each needed pull as pinned.
pub async fn check(needs: &Needs, registry: &Registry<'_>, report: &mut Report) {
    let store = StoreWas::in_run_of(report);
    registry
        .each(
            super::pulls::of(needs),
            report,
            |pull| pull.subject.clone(),
            async |pull| check_pull(needs, registry, pull, store).await,
        )
        .await;
    answer::fail_ranges(needs, Reason::NotServed, report);
    if needs.has_lists && super::pulls::of(needs).iter().any(|pull| pull.pin.is_none()) {
        report.not_checked(
            "that the images that no lock pins are their own builds, and no alternates (--store)",
        );
    }
}

/// The repository and `ns` parameter to ask this registry for. `written` is the repository as a workload
/// spells it, if that is not the image's own.
fn spell(registry: &Registry<'_>, image: &Reference, written: Option<&String>) -> Name {
    let (path, ns) = written.map_or_else(|| registry.style.spell(image), |written| (written.clone(), None));
    (format!("{}{path}", registry.prefix), ns.map(str::to_owned))
}

/// Decides whether a manifest whose config states another architecture is acceptable. A registry's layers
/// are not read here, so only the lock can say that its code was checked.
fn excused(
    needs: &Needs,
    image: &Reference,
    arch: Arch,
) -> impl Fn(&Digest, &Platform) -> Result<(), Problem> {
    move |manifest, config| match mislabelled::is_locked(&needs.lock, &image.name(), arch, manifest) {
        true => Ok(()),
        false => Err(mislabelled::refusal(config)),
    }
}

/// Checks one pull: its manifests and blobs, its pin, its signatures, and its entry's options.
async fn check_pull(needs: &Needs, registry: &Registry<'_>, pull: &Pull, store: StoreWas) -> Reply {
    let want = answer::entry(needs, pull)?;
    let name = spell(registry, &pull.image, pull.written.as_ref());
    let top = registry.manifest(&name, &pull.image.selector()).await.map_err(problem)?;
    let overruled = OnceCell::new();
    let excused = |manifest: &Digest, config: &Platform| {
        excused(needs, &pull.image, pull.arch)(manifest, config)
            .inspect(|()| _ = overruled.set(mislabelled::warning(&pull.subject, pull.arch, config)))
    };
    let pulled = registry.pull(&name, &top, pull.arch, excused).await?;
    let manifest = pulled[0].digest();
    let warning = check_pin(needs, registry, pull, &name, &top, manifest).await?.or(overruled.into_inner());
    let demands = want.map(|want| want.demands(&needs.plan.signature_rules)).unwrap_or_default();
    if !demands.is_empty() {
        let mut signable = Build { origin: top.digest(), manifest }.signable(pulled.len());
        signable.extend(pinned_index(registry, pull, &name, manifest).await);
        Box::pin(demands::check_served(registry, &needs.lock, &name, &signable, &demands, store)).await?;
    }
    let Some(want) = want.filter(|_| pull.image.digest.is_none()) else { return Ok(warning) };
    match check_options(needs, registry, want, &top, manifest).await {
        // Another registry is not filled by our rules, so this is only a warning there.
        Err(problem) if !registry.ours => Ok(warning.or(Some(
            pull.subject.warning(problem.reason.name(), format!("{}: {}", pull.image, problem.error.message)),
        ))),
        checked => checked.map(|()| warning),
    }
}

/// The pull's pin, if the registry has that as an index which leads to `manifest`. The tag answers with
/// another index where the architectures are of several builds.
async fn pinned_index(registry: &Registry<'_>, pull: &Pull, name: &Name, manifest: Digest) -> Option<Digest> {
    let index = registry.manifest(name, &pull.pin?.to_string()).await.ok()?;
    pull.pin.filter(|_| index.child_for(pull.arch).is_some_and(|child| child.digest == manifest))
}

/// Checks a pull against its pin. `top` is what the name answered with, and `manifest` what this
/// architecture gets from that. It passes if the pin is one of them, or an index that leads to the same
/// manifest.
async fn check_pin(
    needs: &Needs,
    registry: &Registry<'_>,
    pull: &Pull,
    name: &Name,
    top: &Manifest,
    manifest: Digest,
) -> Reply {
    let Some(pin) = pull.pin.filter(|pin| *pin != top.digest() && *pin != manifest) else { return Ok(None) };
    let is_trimmed =
        |from| Manifest::trimmed(top.manifests.clone(), from).is_ok_and(|trimmed| trimmed.raw == top.raw);
    match registry.manifest(name, &pin.to_string()).await {
        Ok(index) if index.child_for(pull.arch).is_some_and(|child| child.digest == manifest) => {
            return Ok(None);
        }
        Ok(index)
            if registry
                .pull(name, &index, pull.arch, excused(needs, &pull.image, pull.arch))
                .await
                .is_ok_and(|own| own[0].digest() == manifest) =>
        {
            return Ok(None);
        }
        // Only stowage keeps an index without all of its children, so `push` left the pinned one behind.
        Err(_) if !registry.ours && [Some(pin), None].into_iter().any(is_trimmed) => {
            let message = format!(
                "{} is served in a trimmed index, which cannot be checked against its pin",
                pull.image
            );
            return Ok(Some(pull.subject.warning("not-checked", message)));
        }
        _ => {}
    }
    let want = pull.want.map(|position| &needs.plan.images[position]);
    let excusable = want
        .is_some_and(|want| want.allow_mismatch && !needs.lock.images.contains_key(&want.reference.name()));
    differs(&pull.subject, pin, top.digest(), excusable)
}

/// Checks that the image also answers under its alternates' names, and that with `keep_digest` its tag does
/// not give a trimmed index.
async fn check_options(
    needs: &Needs,
    registry: &Registry<'_>,
    want: &Want<Image>,
    top: &Manifest,
    manifest: Digest,
) -> Result<(), Problem> {
    // A registry that has only short names cannot tell an image from its alternates.
    for other in
        want.aliases(&needs.plan.owners).filter(|other| other.tag.is_some() && registry.style != Style::Short)
    {
        let name = spell(registry, other, None);
        let pulled = async {
            let top =
                registry.manifest(&name, other.tag.as_deref().unwrap_or_default()).await.map_err(problem)?;
            registry.pull(&name, &top, want.arch, excused(needs, &want.reference, want.arch)).await
        };
        let pulled = pulled.await.map_err(|problem| {
            problem.reason.of(problem.error.context(format!("its alternate {}", other.name())))
        })?;
        if pulled[0].digest() != manifest {
            return Err(Reason::DigestMismatch
                .because(format!("its alternate {} answers with other content", other.name()))
                .hint(DOWNLOAD));
        }
    }
    match top.annotations.get(TRIMMED_FROM).filter(|_| want.keep_digest && want.reference.digest.is_none()) {
        Some(origin) => {
            let message =
                format!("its tag answers with {}, not with upstream's {}", top.digest(), excerpt(origin, 80));
            Err(Reason::DigestMismatch
                .because(message)
                .hint("download and import it again; if upstream has lost one of its manifests, waive this"))
        }
        None => Ok(()),
    }
}
