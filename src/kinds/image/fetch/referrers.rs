//! Fetches an image's referrers, which are its signatures, attestations and SBOMs, and checks its
//! signature.
//!
//! They are found through the registry's referrers API, and through cosign's tags such as
//! `sha256-<digest>.sig`.
//!
//! `download` does this for a list entry with `referrers: true` or `verify:`, so that a cluster behind the
//! air gap can still verify the image. A referrer's *subject* is the OCI manifest that it is about.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::try_join_all;

use super::platform::FetchedPlatform;
use crate::crypto::cosign::PublicKey;
use crate::fetch::job::Job;
use crate::fetch::layers;
use crate::kinds::image::entry::Image;
use crate::kinds::image::record::{self, ReferrerCheck};
use crate::kinds::image::signatures;
use crate::model::digest::Digest;
use crate::model::manifest::{self, MAX_DEPTH, Manifest};
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::registry::{Finder, Repository};
use crate::plan::want::Want;
use crate::store::{Artifact, Kind};
use crate::util::error::{Error, Result};

/// The endings of cosign's tags.
const COSIGN_TAGS: [&str; 3] = ["sig", "att", "sbom"];
const MAX_REFERRERS: usize = 10_000;

/// Brings the referrers of `image` into the store, and returns their artifacts. Fails if the list names a
/// key that has not signed the image.
///
/// The image's `meta` notes whose referrers were asked for, so they are asked for only once, and again at
/// each `--update`.
pub async fn bring(
    job: &Job,
    finder: &Finder<'_>,
    image: &mut Artifact,
    taken: &[(&Want<Image>, FetchedPlatform)],
) -> Result<Vec<Artifact>, Failure> {
    let mut referrers = Vec::new();
    let mut asked = HashSet::new();
    for (want, platform) in taken.iter().filter(|(want, _)| want.referrers || want.verify_key.is_some()) {
        let manifest = platform.selected.part.manifest.digest();
        let subjects = signatures::subjects(platform.pin.digest, manifest);
        let mut check = ReferrerCheck::Listed;
        let key = match &want.verify_key {
            Some(location) => {
                let pem = crate::util::text::decode(&job.small_file(location).await?, &location.to_string())?;
                check = ReferrerCheck::SignedBy(Digest::of(pem.as_bytes()).short());
                image.meta.set(&record::signer(&manifest), location.name());
                Some((PublicKey::from_pem(&pem).map_err(|error| error.context(location))?, location))
            }
            None => None,
        };
        let mark = record::referrer_check(&manifest);
        let held = job.view.held(Kind::Image, &image.name).filter(|held| held.root == image.root);
        let checked =
            held.and_then(|held| held.meta.get(&mark)).filter(|earlier| *earlier == check || key.is_none());
        let whole = held.is_some_and(|held| {
            signatures::held(&job.view, held, &manifest, &subjects, want.aliases(&job.owners)).is_some()
        });
        // Nothing is asked again if an earlier download made this check, the store still has all that it
        // found, and `--update` does not name the image.
        let done = checked.is_some() && whole && !want.is_moved_by(&job.options.update);
        image.meta.set(&mark, checked.unwrap_or(check));
        if done {
            continue;
        }
        let mut open: Vec<(Digest, usize)> = subjects.iter().map(|subject| (*subject, 0)).collect();
        while let Some((subject, depth)) = open.pop() {
            if !asked.insert(subject) {
                continue;
            }
            let found =
                referrers_of(job, finder, image, &want.reference, platform, subject, depth == 0).await?;
            // An SBOM may be signed in turn.
            open.extend(
                found.iter().filter(|_| depth < MAX_DEPTH).map(|referrer| (referrer.root.digest, depth + 1)),
            );
            referrers.extend(found);
            if referrers.len() > MAX_REFERRERS {
                return Err(Error::failed(format!(
                    "it has more than the limit of {MAX_REFERRERS} referrers"
                ))
                .into());
            }
        }
        let about = Vec::from_iter(
            referrers
                .iter()
                .filter(|referrer| referrer.subject.is_some_and(|subject| subjects.contains(&subject))),
        );
        image.meta.set_items(
            &record::referrers_found(&manifest),
            BTreeSet::from_iter(about.iter().map(|referrer| referrer.root.digest)),
        );
        if let Some((key, location)) = key
            && !about
                .iter()
                .any(|referrer| signatures::signed(&job.view.store, &key, referrer).unwrap_or(false))
        {
            let said = if about.is_empty() {
                "it has no signature".to_owned()
            } else {
                format!("it is not signed by {location}")
            };
            return Err(Fault::said(Cause::Unusable, said)
                .hint("check the key under `verify:`, and that the image is the publisher's")
                .into());
        }
    }
    Ok(referrers)
}

/// Fetches the referrers of the manifest `subject` from the first source that has any. With `tags`,
/// cosign's tags are tried too.
///
/// Among several sources, an empty answer is believed only from one that has the manifest itself.
async fn referrers_of(
    job: &Job,
    finder: &Finder<'_>,
    image: &Artifact,
    name: &Reference,
    taken: &FetchedPlatform,
    subject: Digest,
    tags: bool,
) -> Result<Vec<Artifact>, Failure> {
    let mut failure = Failure::default();
    let mut none = false;
    let found = failure.try_each(taken.sources.iter().enumerate(), async |(position, source)| {
        let listed = async {
            let found = list(job, finder, source, subject, tags).await?;
            // This request fails if the source lacks the manifest, so that its empty list is not believed.
            if found.is_empty() && !none && taken.sources.len() > 1 {
                Repository::of(&job.client, source).await?.digest(&subject.to_string()).await?;
            }
            Ok(found)
        };
        let found = match listed.await {
            Ok(found) if found.is_empty() => {
                // An empty failure moves on to the next source, which may have some.
                none = true;
                return Err(Failure::default());
            }
            Ok(found) => found,
            Err(fault) => {
                return Err(Failure::of(format!("the referrers of {}@{subject}", source.repo()), fault));
            }
        };
        let sources = &taken.sources[position..];
        try_join_all(found.iter().map(|(_, manifest)| bring_whole(job, finder, sources, manifest.clone())))
            .await?;
        let artifact = |(tag, manifest): (Option<String>, Manifest)| {
            let within = |repo: &Reference| {
                tag.as_ref()
                    .map_or_else(|| repo.with_digest(manifest.digest()), |tag| repo.with_tag(tag))
                    .name()
            };
            Artifact {
                subject: Some(subject),
                components: image.components.clone(),
                aliases: image
                    .aliases
                    .iter()
                    .filter_map(|alias| alias.parse().ok())
                    .map(|alias| within(&alias))
                    .filter(|alias| *alias != within(name))
                    .collect(),
                source: Some(within(source)),
                ..Artifact::new(Kind::Referrer, within(name), manifest.descriptor.clone())
            }
        };
        Ok(found.into_iter().map(artifact).collect())
    });
    found.await?.or(none.then(Vec::new)).ok_or(failure)
}

/// Asks one source for the referrers of `subject`. Returns each one's manifest, with its tag if it is one
/// of cosign's.
async fn list(
    job: &Job,
    finder: &Finder<'_>,
    source: &Reference,
    subject: Digest,
    tags: bool,
) -> Result<Vec<(Option<String>, Manifest)>, Fault> {
    let mut found = Vec::new();
    for listed in
        Repository::of(&job.client, source).await?.referrers(&subject).await?.iter().take(MAX_REFERRERS + 1)
    {
        match finder.manifest(&source.with_digest(listed.digest)).await {
            Ok(manifest) if manifest.subject.as_ref().is_some_and(|own| own.digest == subject) => {
                found.push((None, manifest))
            }
            Err(fault) if !fault.is_absent() => return Err(fault),
            // The fallback tag is kept by clients, and may list what has been deleted.
            _ => {}
        }
    }
    for tag in COSIGN_TAGS.iter().filter(|_| tags).map(|suffix| format!("sha256-{}.{suffix}", subject.hex()))
    {
        found.extend(finder.optional(&source.with_tag(&tag)).await?.map(|manifest| (Some(tag), manifest)));
    }
    Ok(found)
}

/// Brings a manifest into the store with all that is below it.
async fn bring_whole(
    job: &Job,
    finder: &Finder<'_>,
    sources: &[Reference],
    root: Manifest,
) -> Result<(), Failure> {
    let mut open = vec![(root, 0)];
    let mut seen = HashSet::new();
    while let Some((manifest, depth)) = open.pop() {
        if !manifest.is_index() {
            // A signature's config may call itself an image's, and have no platform.
            let listed =
                manifest::Descriptor { platform: Some(Box::default()), ..manifest.descriptor.clone() };
            let part = finder.part(&sources[0], manifest, Some(&listed)).await?;
            layers::bring(job, &sources[0].repo(), &part, sources).await?;
            continue;
        }
        if depth == MAX_DEPTH {
            return Err(Fault::unusable(Manifest::too_deep()).into());
        }
        for child in manifest.manifests.iter().filter(|child| seen.insert(child.digest)) {
            open.push((finder.child(&sources[0], child).await?, depth + 1));
        }
        job.view.store.stage_manifest(&manifest);
    }
    Ok(())
}
