//! The work of `stowage scan`: finds the images that some Kubernetes manifests need, with no list and no lock
//! file.
//!
//! It also finds their *sources*, which are the charts, OCI artifacts, Git repositories and files that their
//! Flux or Argo CD resources deploy from. To *follow* a resource is to work out what it deploys, and a *step*
//! is the result for one resource.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::derive::Deriver;
use super::group::{self, Group};
use crate::check::waive::Waivers;
use crate::discover::gitops::{Reach, Renders, Source, SourceType};
use crate::discover::scan::{Options, Scan, Unresolved};
use crate::fetch::job::Job;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::util::error::{Origin, Result};

/// The result of `stowage scan`.
pub struct Scanned {
    pub scan: Scan,
    pub sources: Sources,
    /// What could not be followed.
    pub unfollowed: Vec<Unresolved>,
    pub warning: Option<String>,
}

/// The sources that the manifests deploy from, by type.
#[derive(Serialize)]
pub struct Sources {
    charts: Vec<NeededSource>,
    artifacts: Vec<NeededSource>,
    git: Vec<NeededSource>,
    files: Vec<NeededSource>,
}

#[derive(Serialize)]
struct NeededSource {
    url: String,
    version: Option<String>,
    found_in: BTreeSet<Origin>,
}

/// Scans manifests. Given a `job` to fetch their sources with, it also renders what they deploy.
pub async fn scan(paths: &[PathBuf], options: &Options, job: Option<&mut Job>) -> Result<Scanned> {
    let mut group = Group::named(paths, &[Arch::Amd64], options)?;
    let warning = group::unused_values(options, [&group].into_iter());
    match job {
        Some(job) => {
            let plan = Plan::default();
            let waivers = Waivers::new(&[], &[], crate::kinds::spellings)?;
            Deriver {
                job,
                plan: &plan,
                waivers: &waivers,
                settled: BTreeSet::new(),
                failed: BTreeSet::new(),
            }
            .follow(&mut group)
            .await?;
        }
        None if group.leads_on() => group.follow_here(Reach::Files, Renders::new())?,
        None => {}
    }
    let unfollowed = Vec::from_iter(group.problems().map(|(step, problem)| {
        let name = group.subject(step, None).name;
        let error = problem.error();
        let message = format!("{name}: {}", error.message);
        let hint = error.hint.unwrap_or_default();
        Unresolved { origin: group.roots.origin(step), text: name, message, hint }
    }));
    // Manifests that name a source need no image of their own.
    if group.steps().iter().all(|step| step.needs.is_empty() && step.problems.is_empty()) {
        group.scan.expect_images()?;
    }
    let needed = |source: &Source| {
        let steps = group.steps().iter().filter(|step| step.needs.iter().any(|need| need.source == *source));
        NeededSource {
            url: source.url.clone(),
            version: source.version.clone(),
            found_in: steps.map(|step| group.roots.origin(step)).collect(),
        }
    };
    let [charts, artifacts, git, files] =
        [SourceType::Chart, SourceType::Artifact, SourceType::Git, SourceType::File].map(|kind| {
            group.sources().into_iter().filter(|source| source.kind == kind).map(needed).collect()
        });
    Ok(Scanned { sources: Sources { charts, artifacts, git, files }, unfollowed, warning, scan: group.scan })
}
