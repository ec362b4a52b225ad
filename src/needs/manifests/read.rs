//! Reads the Kubernetes manifests that the lists name under `manifests:`, for commands such as `preflight`
//! and `gc`, which download nothing into the store.
//!
//! A *group* is a set of Kubernetes manifests that are read together, or one render of a listed Helm chart.
//! To *follow* it is to work out what its Kustomizations, charts and Flux or Argo CD resources would deploy.
//! That may take *sources*, such as charts and Git repositories, which these commands do not fetch. So they
//! use what `download` has noted in the lock file, and otherwise only the user's own files.

use std::path::PathBuf;

use bytes::Bytes;

use super::group::{self, Group};
use super::locked::{LockedWork, key_of_url};
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::gitops::{Reach, Root};
use crate::discover::scan::{MAX_SIZE, Options};
use crate::lock::document::Lock;
use crate::model::digest::{Digest, Mismatch};
use crate::model::url::HttpUrl;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::{Location, Selection, Want};
use crate::store::View;
use crate::util::error::Result;

/// What to work the needs out from.
pub struct Inputs<'a> {
    /// `None`: only the manifests' images are needed.
    pub lists: Option<&'a Lists>,
    pub selection: &'a Selection,
    /// The mirrors that flags name, to try before those of the lists.
    pub mirrors: &'a Mirrors,
    pub manifests: &'a [PathBuf],
    pub scan: &'a Options,
    /// Where a manifest at a URL can be had. `download` stores it as a file, so it crosses the gap too.
    pub upstream: Option<&'a Client>,
    pub view: Option<&'a View>,
    pub registry: Option<&'a Registry<'a>>,
    /// Only work out what is needed: check no list, and take an unreadable manifest for unknown.
    pub needs_only: bool,
}

impl Inputs<'_> {
    /// Takes the manifests out of `plan`, and puts their sources in. Also says whether each could be read.
    pub async fn read_all(
        &self,
        plan: &mut Plan,
        lock: &Lock,
        report: &mut Report,
    ) -> Result<(Vec<Group>, bool)> {
        let mut manifests = Vec::new();
        let entries = group::take_entries(plan);
        let options = group::options_for(plan, self.scan);
        for wants in &entries {
            plan.files.extend(wants.iter().filter_map(|want| want.as_file(None)));
            if let Some(root) = self.root(&wants[0], &plan.mirrors, lock, &options, report).await {
                manifests.extend(self.unless_unreadable(Group::listed(
                    root,
                    &Vec::from_iter(wants),
                    &options,
                ))?);
            }
        }
        let mut whole = manifests.len() == entries.len();
        let mut groups = group::arrange(manifests, plan, self.scan)?;
        let has_company = groups.len() > 1;
        for group in &mut groups {
            whole &= self.unless_unreadable(group.expect_content(has_company))?.is_some();
            recall(group, plan, lock)?;
            // An `arch:` that leaves a manifest out leaves its images out.
            for (used, meant) in group.scan.uses.iter_mut().zip(group.only.iter().cycle()) {
                used.arches = Some(used.arches.as_ref().map_or_else(|| meant.clone(), |own| own & meant));
            }
            add_sources(group, plan)?;
        }
        plan.merge_equal()?;
        Ok((groups, whole))
    }

    fn unless_unreadable<T>(&self, read: Result<T>) -> Result<Option<T>> {
        if self.needs_only { Ok(read.ok()) } else { read.map(Some) }
    }

    /// Finds the content of one manifest. `None`: it cannot be had, and the report says so.
    async fn root(
        &self,
        want: &Want<Location>,
        mirrors: &Mirrors,
        lock: &Lock,
        options: &Options,
        report: &mut Report,
    ) -> Option<Root> {
        let subject = Subject::new("manifest", &want.item, None, &want.origin);
        let url = match &want.item {
            Location::Path(path) => return Some(Root::Path(path.clone())),
            Location::Url(url) => url,
        };
        match self.fetch(url, mirrors, lock).await {
            Ok(Some(bytes)) => return Some(Root::Text { name: url.to_string(), bytes }),
            Ok(None) if let Some(root) = remembered(url, lock, options) => return Some(root),
            Ok(None) => {
                report.warn(&subject, "not-checked", format!("not checked: the images that {url} uses"));
                report.not_checked(format!("the images that {url} uses"));
            }
            Err(problem) => report.fail(&subject, problem),
        }
        None
    }

    /// Asks only a place that the run checks anyway. The file's own check says if a mirror lacks it.
    async fn fetch(&self, url: &HttpUrl, mirrors: &Mirrors, lock: &Lock) -> Result<Option<Bytes>, Problem> {
        let name = url.name();
        if let Some(client) = self.upstream {
            let found = client.get_first(&mirrors.for_url(url), MAX_SIZE).await;
            let bytes = found.map_err(|failure| Reason::NotUpstream.of(failure))?;
            return match (lock.files.get(&name).and_then(|pin| pin.digest.digest()), Digest::of(&bytes)) {
                (Some(pin), found) if pin != found => {
                    let problem = Reason::DigestMismatch.because(Mismatch::new(pin, found).to_string());
                    Err(problem.hint("if the new content is right, run `stowage lock --update`"))
                }
                _ => Ok(Some(bytes)),
            };
        }
        let stored = self.view.and_then(|view| {
            view.store.read_blob(&crate::kinds::file::answer::lookup(view, &name)?.digest(), MAX_SIZE).ok()
        });
        Ok(match (stored, self.registry) {
            (None, Some(registry)) => crate::kinds::file::ask::read(registry, url, MAX_SIZE).await,
            (stored, _) => stored,
        })
    }
}

/// What the lock says of the content that it pins for a URL.
fn remembered(url: &HttpUrl, lock: &Lock, options: &Options) -> Option<Root> {
    let digest = lock.files.get(&url.name())?.digest.digest()?;
    let name = url.to_string();
    // Each site's variables give an entry of their own, whose key starts like the plain one.
    let key = key_of_url(&name);
    let mut variants = lock.deployments.range(key.clone()..).take_while(|(other, _)| other.starts_with(&key));
    variants.find_map(|(_, locked)| Root::remembered(&name, digest, locked, options))
}

/// Works out what a group leads to from the lock and its own files. It fetches nothing, so it builds and
/// renders only what those files hold.
pub fn recall(group: &mut Group, plan: &Plan, lock: &Lock) -> Result<()> {
    if !group.leads_on() {
        return Ok(());
    }
    let memory = LockedWork { lock, plan, group, moves: &|_, _| false };
    match memory.deployment().filter(|(_, followed)| followed.examined) {
        Some((_, followed)) => group.take(followed.clone(), &lock.renders),
        None => group.follow_here(Reach::Local, memory.renders()),
    }
}

/// Adds a group's sources to the plan, except for the repository that the group itself is in.
pub fn add_sources(group: &Group, plan: &mut Plan) -> Result<()> {
    let entries = group.entries(plan)?.into_iter().filter(|(_, need, _)| !need.own);
    for (.., entry) in entries {
        entry.add_to(plan);
    }
    group.add_trusted_root(plan);
    Ok(())
}
