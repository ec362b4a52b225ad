//! The part of `preflight --store` that checks a stored image against the options of its list entry.
//!
//! - `alternates:` are other names, under which the store must answer with the same image.
//! - With `keep_digest`, the tag must answer with upstream's whole OCI index, and not with one that is
//!   trimmed to the stored platforms.
//! - With `referrers` or `verify:`, the store must have the image's signatures, attestations and SBOMs.

use super::entry::Image;
use super::{record, signatures};
use crate::check::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::check::report::Report;
use crate::check::stored::not_stored;
use crate::crypto::cosign::PublicKey;
use crate::model::digest::Digest;
use crate::plan::want::{Location, Owners, Want};
use crate::store::names::Lookup;
use crate::store::{Artifact, KEEPS_DIGEST, View};

/// Checks one architecture of a stored image against its entry's options. `origin` is what the tag stood
/// for upstream, and `manifest` what a node of that architecture gets.
pub fn check(
    view: &View,
    owners: &Owners,
    want: &Want<Image>,
    image: &Artifact,
    (origin, manifest): (Digest, Digest),
    report: &mut Report,
) -> Result<(), Problem> {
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
    if want.keep_digest && want.reference.digest.is_none() && image.tagged().digest != origin {
        let message = format!("its tag answers with {}, not with upstream's {origin}", image.tagged().digest);
        let mixed = image.slots.iter().any(|slot| slot.origin != origin);
        if !mixed && !image.meta.has(&KEEPS_DIGEST) {
            return Err(Reason::DigestMismatch.because(message).hint(DOWNLOAD));
        }
        // No download can mend these two causes, so they are only warnings.
        let why = if mixed {
            "its architectures are of several builds"
        } else {
            "upstream has lost one of its manifests"
        };
        let subject = Subject::new("image", want.reference.name(), want.arch, &want.origin);
        report.warn(&subject, "digest-not-kept", format!("{}: {message}, since {why}", subject.name));
    }
    if want.referrers || want.verify_key.is_some() {
        let referrers = signatures::held(
            view,
            image,
            &manifest,
            &signatures::subjects(origin, manifest),
            want.aliases(owners),
        );
        let referrers = referrers
            .ok_or_else(|| not_stored("its signatures and other referrers are not all in the store"))?;
        report.uses(view, referrers.iter().copied());
        if let Some(key) =
            want.verify_key.as_ref().filter(|key| !is_signed(view, image, &manifest, key, &referrers))
        {
            return Err(not_stored(format!(
                "the store has no signature of it that was checked against {key}"
            )));
        }
    }
    Ok(())
}

/// Whether `key` has signed the image. If the key is a file that can be read, the signatures are verified
/// again. Otherwise this relies on what the download noted.
fn is_signed(
    view: &View,
    image: &Artifact,
    manifest: &Digest,
    key: &Location,
    referrers: &[&Artifact],
) -> bool {
    if let Location::Path(path) = key
        && let Ok(key) = crate::util::text::read(path, 1 << 20).and_then(|pem| PublicKey::from_pem(&pem))
    {
        return referrers
            .iter()
            .any(|referrer| signatures::signed(&view.store, &key, referrer).unwrap_or(false));
    }
    let checked = image.meta.get(&record::referrer_check(manifest)) != Some(record::ReferrerCheck::Listed);
    let same_key = matches!(key, Location::Path(_))
        || image.meta.text(&record::signer(manifest)).is_none_or(|noted| noted == key.name());
    checked && same_key && !referrers.is_empty()
}
