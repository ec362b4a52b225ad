//! Suggests which images an operator starts, by reading their names from its own executable.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. `stowage preflight` fails for an operator until it is known which images those are. An
//! *offer* is a suggestion for the user's `operators:` entry: a name that stands in the operator's program,
//! and that a registry has confirmed.
//!
//! `mentions` finds the text that may be a name, and `confirm` asks the registries. `download` notes the
//! result in the lock file, so that a preflight with no network can print it. An offered image is not
//! fetched, and does not make preflight pass.

mod confirm;
mod mentions;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::check::programs::entrypoint::Search;
use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::lock::offers::Offers;
use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::manifest::MAX_CONFIG_SIZE;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::http::{Guard, NamedHosts};
use crate::plan::Plan;
use crate::store::{Kind, Slot, Store, View};
use crate::util::error::Result;
use mentions::Mentions;

/// The registries that a program may make us ask, beside those that the plan uses.
const PUBLIC_REGISTRIES: [&str; 20] = [
    "docker.io",
    "index.docker.io",
    "registry-1.docker.io",
    "quay.io",
    "ghcr.io",
    "registry.k8s.io",
    "k8s.gcr.io",
    "gcr.io",
    "mirror.gcr.io",
    "us.gcr.io",
    "eu.gcr.io",
    "asia.gcr.io",
    "us-docker.pkg.dev",
    "public.ecr.aws",
    "mcr.microsoft.com",
    "nvcr.io",
    "registry.gitlab.com",
    "registry.access.redhat.com",
    "registry.suse.com",
    "docker.elastic.co",
];

/// What the lock says that an operator's program names. `None` if no download has read the image that is pinned.
pub fn noted(lock: &Lock, operator: &Reference) -> Option<Offers> {
    let note = lock.sources.0.get(&Offers::key(operator))?;
    let pins = lock.images.get(&operator.name())?;
    Arch::ALL.into_iter().find_map(|arch| Offers::from_note(note, &pins.get(arch)?.digest))
}

/// Works out the offers for each of `operators`, whose images the job has fetched, and notes them in the
/// lock. It never fails, since offers are only a help: preflight reports the operator with or without them.
pub async fn look(job: &Job, plan: &Plan, operators: &[Reference]) {
    if operators.is_empty() || job.writer.is_none() || job.options.locked {
        return;
    }
    // The job's own view is from before the fetch. The last save meets any failure again, and reports it.
    let Ok(()) = job.save().await else { return };
    let Ok(view) = job.read(|store| View::read(store.clone())).await else { return };
    for operator in BTreeSet::from_iter(operators) {
        if let Err(error) = look_at(job, plan, &view, operator).await {
            tracing::debug!("cannot read the names in {operator}: {error}");
        }
    }
}

/// Works out and notes the offers for one operator, unless the lock has finished ones for this build of it.
async fn look_at(job: &Job, plan: &Plan, view: &View, operator: &Reference) -> Result<()> {
    let Some(held) = view.held(Kind::Image, &operator.name()) else { return Ok(()) };
    let key = Offers::key(operator);
    let noted = job.lock.sources.0.get(&key);
    let wants = plan.images.iter().filter(|want| want.reference.same_name(operator));
    let builds = Vec::from_iter(wants.filter_map(|want| Some((want, held.slot_for(want.arch)?))));
    let earlier = |slot: &Slot| Offers::from_note(noted?, &slot.origin);
    let was_read = |slot: &Slot| earlier(slot).is_some_and(|offers| !offers.is_unfinished);
    // Every architecture is built from the same source, so one is enough.
    let Some(&(want, slot)) = builds.first().filter(|_| !builds.iter().any(|(_, slot)| was_read(slot)))
    else {
        return Ok(());
    };

    let used = BTreeSet::from_iter(plan.images.iter().map(|want| want.reference.registry.clone()));
    let registries = used.iter().map(String::as_str).chain(PUBLIC_REGISTRIES);
    let mut mentions = Mentions::new(registries, operator)?;
    let commands = want.commands.get(&want.arch).cloned().unwrap_or_default();
    let manifest = slot.manifest.digest;
    let arch = want.arch;
    let listings = job.listings.clone();
    let read = move |store: &Store| {
        if let Some(search) = search(store, &manifest, arch, &commands)? {
            search.read_started(store, &listings, |program| mentions.read(program))?;
        }
        Ok(mentions)
    };
    let mentions = job.read(read).await?;

    // A redirect or a sign-in may not lead to a private address either, unless the lists name it.
    let named =
        NamedHosts { exact: used.into_iter().chain(job.mirrors.hosts()).collect(), hosts: Vec::new() };
    let client = job.client.guarded(Guard::Public(Arc::new(named)));
    let mut offers = confirm::ask(&client, &job.mirrors, operator, &mentions).await;
    // An outage takes nothing away from what an earlier run has confirmed.
    if let Some(earlier) = earlier(slot).filter(|_| offers.is_unfinished) {
        offers.images.extend(earlier.images);
        offers.repositories.extend(earlier.repositories);
    }
    let note = offers.to_note(&slot.origin);
    if noted != Some(&note) {
        job.repin(move |lock| drop(lock.sources.0.insert(key.clone(), note.clone())));
    }
    Ok(())
}

fn search(
    store: &Store,
    manifest: &Digest,
    arch: Arch,
    commands: &[ContainerCommand],
) -> Result<Option<Search>> {
    let manifest = store.manifest(manifest)?;
    let Some(config) = &manifest.config else { return Ok(None) };
    Ok(Search::new(&manifest, &store.read_blob(&config.digest, MAX_CONFIG_SIZE)?, arch, commands))
}
