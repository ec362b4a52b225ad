//! How clusters use images and other OCI artifacts: by pulls through the registry API.
//!
//! Images have no paths of their own, so the methods for those find nothing.

use std::collections::BTreeSet;

use futures_util::future::LocalBoxFuture;

use super::{Images, answer, ask};
use crate::check::finding::{Problem, Reason};
use crate::check::in_cluster::fetch::{Fetch, Target, chosen_tag, unlisted};
use crate::check::in_cluster::{InCluster, SourceTaker};
use crate::check::needs::Needs;
use crate::check::pulls::Pull;
use crate::check::remote::{Registry, problem};
use crate::check::report::Report;
use crate::check::stored::not_stored;
use crate::discover::cluster::{UsedSource, is_sandbox_image};
use crate::discover::gitops::Source;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;
use crate::util::wording::some_of;

impl InCluster for Images {
    fn answering(&self, _: &View, _: &Source) -> Vec<usize> {
        Vec::new()
    }

    fn may_mean(&self, _: &View, _: &UsedSource) -> Vec<usize> {
        Vec::new()
    }

    fn fetched_with(&self, _: &View, _: &Artifact) -> Vec<usize> {
        Vec::new()
    }

    fn is_sandbox(&self, record: &Artifact) -> bool {
        record.kind == Kind::Image
            && record.aliases.iter().chain([&record.name]).any(|name| is_sandbox_image(name))
    }

    fn offer_sources(&self, needs: &mut Needs, takes: &mut SourceTaker<'_>) {
        let Needs { plan, lock, unexpanded, .. } = needs;
        for images in [&mut plan.images, &mut unexpanded.images] {
            images.retain(|want| {
                let repository = want.reference.repo();
                let source =
                    match want.tags.as_ref().and_then(|tags| Some((tags.semver.as_ref()?, &tags.regex))) {
                        Some((range, filter)) => Source::range(&repository, range)
                            .map(|source| Source { filter: filter.clone(), ..source }),
                        None => Source::exact_artifact(&repository, &want.reference.selector()),
                    };
                let is_from_lists =
                    want.is_listed || !want.kubeadm.is_empty() || lock.image_pin(want).is_some();
                is_from_lists || !takes(source, want.arch, &want.origin)
            });
        }
    }

    fn has_route(&self, _: &Source, _: &str) -> Result<bool, Problem> {
        Ok(false)
    }

    fn not_checked(&self, _: &Fetch) -> Option<&'static str> {
        None
    }

    fn check_stored(&self, fetches: &[Fetch], view: &View, deep: bool, report: &mut Report) {
        let mut pulls = exact_pulls(fetches);
        for fetch in fetches {
            let Ok(Target::Range { image, written, source }) = &fetch.target else { continue };
            match stored_tag(view, written, source) {
                Ok(tag) => pulls.push(pull(fetch, image.with_tag(&tag), Some(written.clone()))),
                Err(problem) => report.fail(&fetch.subject, problem),
            }
        }
        answer::check(&unlisted(Plan::default(), pulls), view, deep, report);
    }

    fn check_served<'a>(
        &self,
        fetches: &'a [Fetch],
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        Box::pin(check_served(fetches, registry, report))
    }
}

async fn check_served(fetches: &[Fetch], registry: &Registry<'_>, report: &mut Report) {
    let mut pulls = exact_pulls(fetches);
    for fetch in fetches {
        let Ok(Target::Range { image, written, source }) = &fetch.target else { continue };
        match served_tag(registry, written, source).await {
            Ok(tag) => pulls.push(pull(fetch, image.with_tag(&tag), Some(written.clone()))),
            Err(problem) => report.fail(&fetch.subject, problem),
        }
    }
    ask::check(&unlisted(Plan::default(), pulls), registry, report).await;
}

/// The pulls of the fetches that name a tag or a digest.
fn exact_pulls(fetches: &[Fetch]) -> Vec<Pull> {
    let mut pulls = Vec::new();
    for fetch in fetches {
        if let Ok(Target::Manifest { image, written }) = &fetch.target {
            pulls.push(pull(fetch, image.clone(), written.clone()));
        }
    }
    pulls
}

fn pull(fetch: &Fetch, image: Reference, written: Option<String>) -> Pull {
    let subject = fetch.subject.clone();
    Pull {
        subject,
        arch: fetch.arch,
        pin: image.digest,
        image,
        written,
        want: None,
        commands: BTreeSet::new(),
    }
}

/// The tag that a client chooses among those that the store has.
fn stored_tag(view: &View, written: &str, source: &Source) -> Result<String, Problem> {
    let tags = stored_tags(view, written);
    if tags.is_empty() {
        return Err(not_stored("not in the store"));
    }
    let lacking = || not_stored(format!("the store has only {}", some_of(&tags, 3)));
    chosen_tag(source, tags.clone()).ok_or_else(lacking)
}

/// The tags that the server lists for a repository.
fn stored_tags(view: &View, written: &str) -> Vec<String> {
    let names = view.names();
    let is_mirrored = names.is_mirrored(written, None);
    let repositories =
        names.candidates(written, None).into_iter().filter(|repo| repo.is_mirrored == is_mirrored);
    repositories.flat_map(|repo| repo.tags.keys().cloned()).collect()
}

/// The tag that a client chooses among those that the registry lists.
async fn served_tag(registry: &Registry<'_>, written: &str, source: &Source) -> Result<String, Problem> {
    let name = (format!("{}{written}", registry.prefix), None);
    let tags = registry.repository(&name).tags().await.map_err(problem)?;
    let lacking = || Reason::NotServed.because(format!("the registry has only {}", some_of(&tags, 3)));
    chosen_tag(source, tags.clone()).ok_or_else(lacking)
}
