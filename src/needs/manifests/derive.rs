//! Works out, during a download, all that a group of Kubernetes manifests deploys, and notes it in the lock
//! file.
//!
//! A *group* is a set of Kubernetes manifests that are read together, or one render of a listed Helm chart.
//! To *follow* it is to work out what its Kustomizations, charts and Flux or Argo CD resources would deploy.
//! The `Follower` does that, but stops whenever it needs a *source*, such as a chart or a Git repository.
//! This file fetches those and lets it go on, until it waits for nothing.
//!
//! The lock keeps the result as a *deployment*, and the result of each run of Helm as a *render*. While their
//! inputs stay the same, later runs take both from there, with no Helm and no network.

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use super::locked::{LockedWork, OF_CHART, key_of_url};
use super::sources::SourceWant;
use super::supply;
use crate::check::waive::Waivers;
use crate::discover::gitops::{Cause, Followed, Follower, Reach, Renders, Root, Source, Step, has_helm};
use crate::fetch::job::Job;
use crate::lock::pins::{NamedPin, PinKey};
use crate::model::digest::Digest;
use crate::plan::Plan;
use crate::util::error::{Error, Result};
use crate::util::fs::{blocking, parent, real};

/// Follows groups during a download: it fetches the sources that they wait for, and locks the results.
pub struct Deriver<'a> {
    pub job: &'a mut Job,
    pub plan: &'a Plan,
    pub waivers: &'a Waivers,
    /// The sources that this run has fetched, and whose pins it will not move again.
    pub settled: BTreeSet<Source>,
    /// The sources that could not be fetched. Their failures have been reported.
    pub failed: BTreeSet<Source>,
}

impl Deriver<'_> {
    /// Finds all that a group needs, from the lock if that still holds.
    pub async fn follow(&mut self, group: &mut Group) -> Result<()> {
        // What an earlier release has locked is worked out again, unless the lock is not to change.
        let is_locked = self.job.options.locked;
        // A problem that the files themselves cannot answer would only come back. Any other, such as a
        // missing Helm, is worth another try.
        let is_final = |(_, followed): &(&String, &Followed)| {
            (followed.examined || is_locked)
                && followed.problems().all(|problem| problem.cause == Cause::Unknown)
        };
        let known = self.remember(group, |memory| {
            memory.deployment().filter(is_final).map(|(key, followed)| (key.clone(), followed.clone()))
        });
        if let Some((key, followed)) = known {
            keep(self.job, &key, &followed);
            return group.take(followed, &self.job.lock.renders);
        }
        let roots = group.roots.clone();
        let mut follower = blocking(move || Follower::new(roots, Reach::Sources)).await?;
        loop {
            let wanted;
            let mut renders = self.remember(group, |memory| memory.renders());
            renders.retain(|_, rendered| rendered.examined || is_locked || !has_helm());
            (wanted, follower) = blocking(move || Ok((follower.advance(renders)?, follower))).await?;
            if wanted.is_empty() {
                break;
            }
            self.supply(group, &mut follower, wanted).await?;
        }
        let (followed, renders) = blocking(move || Ok(follower.finish())).await?;
        group.take(followed, &renders)?;
        self.lock(group, renders);
        Ok(())
    }

    fn remember<T>(&self, group: &Group, ask: impl FnOnce(&LockedWork<'_>) -> T) -> T {
        let moves = |source: &Source, entry: &SourceWant| {
            entry.is_moved_by(&self.job.options.update) && !self.settled.contains(source)
        };
        ask(&LockedWork { lock: &self.job.lock, plan: self.plan, group, moves: &moves })
    }

    /// Whether a source is left out: a waiver matches it, and the lock has no pin for it.
    pub fn is_waived(&self, entry: &SourceWant) -> bool {
        self.waivers.excuse(&entry.subject()).is_some() && entry.pin(&self.job.lock).is_none()
    }

    /// Gives the follower the content of each source that it waits for, from the store or else by fetching it.
    async fn supply(
        &mut self,
        group: &Group,
        follower: &mut Follower,
        wanted: BTreeMap<Source, Step>,
    ) -> Result<()> {
        let mut lacking = Vec::new();
        let mut entries = Vec::new();
        for (source, step) in wanted {
            let origin = group.roots.origin(&step);
            let each = group.arches.iter().map(|arch| group.entry(&source, self.plan, *arch, origin.clone()));
            let each = match each.collect::<Result<Vec<_>>>() {
                Ok(_) if self.failed.contains(&source) => Err(None),
                Ok(each) if each.iter().all(|entry| self.is_waived(entry)) => {
                    Err(Some(Error::failed("it is waived")))
                }
                each => each.map_err(Some),
            };
            let each = match each {
                Ok(each) => each,
                Err(why) => {
                    follower.supply(source, Err(why));
                    continue;
                }
            };
            let moves = each[0].is_moved_by(&self.job.options.update) && !self.settled.contains(&source);
            let stored = if moves {
                None
            } else {
                supply::unpack(&source, &each[0], &self.job.view, &self.job.lock, follower.folder()?).await
            };
            match stored {
                Some(content) => follower.supply(source, content.map_err(Some)),
                None => {
                    lacking.push(source);
                    entries.extend(each);
                }
            }
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let view = supply::fetch(self.job, entries, &follower.folder()?).await?;
        for source in lacking {
            let content = match group.any_entry(&source, self.plan) {
                Some(entry) => {
                    supply::unpack(&source, &entry, &view, &self.job.lock, follower.folder()?).await
                }
                None => None,
            };
            if content.is_some() { &mut self.settled } else { &mut self.failed }.insert(source.clone());
            follower.supply(source, content.map_or(Err(None), |content| content.map_err(Some)));
        }
        Ok(())
    }

    /// Writes the renders and the deployment of a followed group into the lock.
    fn lock(&mut self, group: &Group, mut renders: Renders) {
        let Some(followed) = &group.followed else { return };
        let job = &mut *self.job;
        let followed = Followed { scanned: group.origin.is_none(), ..followed.for_lock() };
        let key = key(job, group, &followed);
        keep(job, &key, &followed);
        renders.retain(|key, rendered| job.lock.renders.get(key) != Some(rendered));
        if !renders.is_empty() {
            job.repin_now(move |lock| lock.renders.extend(renders.clone()));
        }
        // A deployment that needed no build and no source can be worked out from its files, and is not locked.
        let has_sources =
            followed.needs().any(|need| !need.own) || followed.steps.iter().any(|step| step.render.is_some());
        // A later run may not have the content of a URL.
        let has_url = urls_of(group).next().is_some();
        let before = job.lock.deployments.get(&key);
        let is_for_url = has_url && (before.is_some() || !job.options.locked);
        let suffices = before
            .is_some_and(|before| *before == followed || (job.options.locked && before.agrees(&followed)));
        if !(followed.built || (has_sources && !group.is_chart()) || is_for_url) {
            job.expanded.remove(&PinKey::new("deployments", key, None));
        } else if !suffices {
            job.repin_now(move |lock| drop(lock.deployments.insert(key.clone(), followed.clone())));
        }
    }
}

/// The name and content of each URL that a group has from `manifests:`.
fn urls_of(group: &Group) -> impl Iterator<Item = (&String, &[u8])> {
    group.roots.all.iter().filter_map(|root| match root {
        Root::Text { name, bytes } if group.origin.is_some() => Some((name, &bytes[..])),
        _ => None,
    })
}

/// Locks what a scan sees at each of a group's URLs, so that a run with no store and no network knows it too.
pub fn lock_urls(job: &mut Job, group: &Group) -> Result<()> {
    let options = &group.roots.options;
    for (name, bytes) in urls_of(group) {
        let key = key_of_url(name) + &variant(group, &options.variables);
        let holds = |locked: &Followed| Root::remembered(name, Digest::of(bytes), locked, options).is_some();
        // The file's pin settles what is downloaded, so `--locked` does not insist on this entry.
        if job.options.locked || job.lock.deployments.get(&key).is_some_and(holds) {
            job.expanded.insert(PinKey::new("deployments", key, None));
        } else if let Some(seen) = Root::to_remember(name, bytes, options)? {
            keep(job, &key, &seen);
            job.repin_now(move |lock| drop(lock.deployments.insert(key.clone(), seen.clone())));
        }
    }
    Ok(())
}

/// Keeps the pins of a deployment and its renders when those that nothing asks for are dropped.
pub fn keep(job: &mut Job, key: &str, followed: &Followed) {
    let renders = followed.steps.iter().filter_map(|step| step.render.as_ref());
    job.expanded.extend(renders.map(|render| PinKey::new("renders", render, None)));
    job.expanded.insert(PinKey::new("deployments", key, None));
}

/// The key that a later run on the same manifests replaces: where they are, as seen from the lock.
fn key(job: &Job, group: &Group, followed: &Followed) -> String {
    let from = real(parent(&job.options.lock.main));
    let names = group.roots.all.iter().map(|root| match root {
        Root::Path(path) => crate::util::paths::relative(&from, &real(path)).display().to_string(),
        Root::Text { name, .. } | Root::Remembered { name, .. } => name.clone(),
        Root::Chart(release, _) => format!("{OF_CHART}{} {}", release.name, followed.inputs.short()),
    });
    let names = Vec::from_iter(names);
    let options = &group.roots.options;
    let variant = variant(group, &(&options.kube_version, &options.variables, &options.argocd));
    match &names[..] {
        [only] if group.is_chart() => only.clone(),
        [only] => format!("at {only}{variant}"),
        all => format!("at {} and others {}{variant}", all[0], Digest::of(all.join("\n").as_bytes()).short()),
    }
}

/// The end of a key in the lock, which keeps apart the results of one group under different `settings`. It is
/// not the site's name, since sites with equal settings share a result, which a change to one must not replace.
fn variant(group: &Group, settings: &impl serde::Serialize) -> String {
    if !group.has_variants {
        return String::new();
    }
    format!(" with settings {}", Digest::of(serde_json::json!(settings).to_string().as_bytes()).short())
}
