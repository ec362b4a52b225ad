//! Fetches an image's referrers, which are its signatures, attestations and SBOMs.
//!
//! They are found through the registry's referrers API, and through cosign's tags such as
//! `sha256-<digest>.sig`.
//!
//! `download` does this for `referrers: true` and for `verify:`, so that a cluster behind the
//! air gap can still verify the image. A referrer's *subject* is the OCI manifest that it is about.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::try_join_all;

use crate::fetch::job::Job;
use crate::fetch::layers;
use crate::kinds::image::{record, signatures};
use crate::model::digest::Digest;
use crate::model::manifest::{self, MAX_DEPTH, Manifest};
use crate::model::reference::Reference;
use crate::net::failure::{Failure, Fault};
use crate::net::registry::{Finder, Repository};
use crate::store::signed::Build;
use crate::store::{Artifact, Kind};
use crate::util::error::{Error, Result};

/// The endings of cosign's tags.
const COSIGN_TAGS: [&str; 3] = ["sig", "att", "sbom"];
const MAX_REFERRERS: usize = 10_000;

/// One build of an image or an OCI chart, and where its referrers are.
pub struct Subject<'a> {
    /// The referrers are named in the repository of this.
    pub name: &'a Reference,
    /// The image's other names, in whose repositories the referrers are served too.
    pub aliases: Vec<&'a Reference>,
    pub sources: &'a [Reference],
    pub build: Build,
    /// `--update` names it, so its referrers are asked for again.
    pub is_updated: bool,
}

/// Fetches the referrers of one record's builds. An index that they share is asked about once.
pub struct ReferrerFetch<'a> {
    job: &'a Job,
    finder: &'a Finder<'a>,
    asked: HashSet<Digest>,
    found: Vec<Artifact>,
}

impl<'a> ReferrerFetch<'a> {
    pub fn new(job: &'a Job, finder: &'a Finder<'a>) -> Self {
        Self { job, finder, asked: HashSet::new(), found: Vec::new() }
    }

    /// Whether an earlier download has asked for the subject's referrers, the store still has all that it
    /// found, and `--update` does not name the subject.
    pub fn has_all(&self, image: &Artifact, subject: &Subject<'_>) -> bool {
        let view = &self.job.view;
        let held = view.held(image.kind, &image.name).filter(|held| held.root == image.root);
        let is_whole =
            |held| signatures::held(view, held, subject.build, subject.aliases.iter().copied()).is_some();
        !subject.is_updated && held.is_some_and(is_whole)
    }

    /// Brings the subject's referrers into the store, notes them in `image`, and returns them. Their own
    /// referrers are brought too.
    pub async fn bring(
        &mut self,
        image: &mut Artifact,
        subject: &Subject<'_>,
    ) -> Result<Vec<&Artifact>, Failure> {
        let digests = subject.build.subjects();
        let mut open = Vec::from_iter(digests.iter().map(|digest| (*digest, 0)));
        while let Some((digest, depth)) = open.pop() {
            if !self.asked.insert(digest) {
                continue;
            }
            let found = referrers_of(self.job, self.finder, image, subject, digest, depth == 0).await?;
            // An SBOM may be signed in turn.
            if depth < MAX_DEPTH {
                open.extend(found.iter().map(|referrer| (referrer.root.digest, depth + 1)));
            }
            self.found.extend(found);
            if self.found.len() > MAX_REFERRERS {
                let message = format!("it has more than the limit of {MAX_REFERRERS} referrers");
                return Err(Error::failed(message).into());
            }
        }
        let is_direct = |referrer: &&Artifact| referrer.subject.is_some_and(|of| digests.contains(&of));
        let direct = Vec::from_iter(self.found.iter().filter(is_direct));
        let manifest = &subject.build.manifest;
        image.meta.mark(&record::referrers_asked(manifest));
        let found = BTreeSet::from_iter(direct.iter().map(|referrer| referrer.root.digest));
        image.meta.set_items(&record::referrers_found(manifest), found);
        Ok(direct)
    }

    /// The records of all that was brought.
    pub fn into_records(self) -> Vec<Artifact> {
        self.found
    }
}

/// Fetches the referrers of the manifest `subject` from the first source that has any. With `tags`,
/// cosign's tags are tried too.
///
/// Among several sources, an empty answer is believed only from one that has the manifest itself.
async fn referrers_of(
    job: &Job,
    finder: &Finder<'_>,
    image: &Artifact,
    taken: &Subject<'_>,
    subject: Digest,
    tags: bool,
) -> Result<Vec<Artifact>, Failure> {
    let name = taken.name;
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
