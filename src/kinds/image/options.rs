//! The part of `preflight --store` that checks a stored image against the options of its list entry.
//!
//! - `alternates:` are other names, under which the store must answer with the same image.
//! - With `keep_digest`, the tag must answer with upstream's whole OCI index, and not with one that is
//!   trimmed to the stored platforms.
//! - With `referrers` or `verify:`, the store must have the image's signatures, attestations and SBOMs.
//! - Each signature that the entry or a rule demands is verified.

use super::entry::Image;
use super::{demands, signatures};
use crate::check::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::check::stored::not_stored;
use crate::plan::want::Want;
use crate::store::names::Lookup;
use crate::store::signed::Build;
use crate::store::{Artifact, KEEPS_DIGEST, View};

/// Checks one architecture of a stored image against its entry's options. `build` is what a node of that
/// architecture gets.
pub fn check(
    view: &View,
    needs: &Needs,
    want: &Want<Image>,
    image: &Artifact,
    build: Build,
    report: &mut Report,
) -> Result<(), Problem> {
    let Build { origin, manifest } = build;
    let owners = &needs.plan.owners;
    let demands = want.demands(&needs.plan.signature_rules);
    if !demands.is_empty() {
        let choices = image.slots_for(want.arch).filter(|slot| slot.origin == origin).count();
        demands::check_stored(view, &needs.lock, image, &build.signable(choices), &demands)?;
    }
    let keep_digest = want.keep_digest || !demands.is_empty();
    for other in want.aliases(owners) {
        let Some(tag) = &other.tag else { continue };
        let found = match view.names().tag(&view.artifacts, &other.repository, Some(&other.registry), tag) {
            Lookup::Found(position) => &view.artifacts[position],
            _ => return Err(not_stored(format!("it does not answer under its alternate {}", other.name()))),
        };
        report.uses(view, [found]);
        if found.slot_for(want.arch).is_none_or(|slot| slot.manifest.digest != manifest)
            && found.root != image.root
        {
            let message =
                format!("its alternate {} answers with the content of {}", other.name(), found.name);
            return Err(Reason::DigestMismatch.because(message).hint(DOWNLOAD));
        }
    }
    if keep_digest && want.reference.digest.is_none() && image.tagged().digest != origin {
        let message = format!("its tag answers with {}, not with upstream's {origin}", image.tagged().digest);
        let mixed = image.slots.iter().any(|slot| slot.origin != origin);
        if !mixed && !image.meta.has(&KEEPS_DIGEST) {
            return Err(Reason::DigestMismatch.because(message).hint(DOWNLOAD));
        }
        // A plain download cannot mend these two causes.
        let (why, hint) = match mixed {
            true => (
                "its architectures are of several builds",
                "run `stowage download --update` for all its architectures, or waive it if no client compares digests",
            ),
            false => (
                "upstream has lost one of its manifests",
                "list another tag, or waive it if no client compares digests or checks signatures",
            ),
        };
        // The other checks go on, since `gc` keeps what they rely on.
        let subject = Subject::new("image", want.reference.name(), want.arch, &want.origin);
        report.fail(&subject, Reason::DigestNotKept.because(format!("{message}, since {why}")).hint(hint));
    }
    if want.referrers || !demands.is_empty() {
        let referrers = signatures::held(view, image, build, want.aliases(owners))
            .ok_or_else(|| not_stored("its signatures and other referrers are not all in the store"))?;
        report.uses(view, referrers);
    }
    Ok(())
}
