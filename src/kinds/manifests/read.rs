//! Reads the manifests that components name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bytes::Bytes;

use crate::discover::scan::{MAX_SIZE, Scan, Scanner};
use crate::kinds::common::check::finding::{Problem, Reason, Subject};
use crate::kinds::common::check::remote::Registry;
use crate::kinds::common::check::report::Report;
use crate::kinds::common::entries::list::Lists;
use crate::kinds::common::entries::mirrors::Mirrors;
use crate::kinds::common::entries::plan::Plan;
use crate::kinds::common::entries::want::{Location, Selection, Want};
use crate::kinds::common::lock::document::Lock;
use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::http::Client;
use crate::store::View;
use crate::util::error::Result;

/// What to work the needs out from.
pub struct Inputs<'a> {
    /// `None`: only the manifests' images are needed.
    pub lists: Option<&'a Lists>,
    pub selection: &'a Selection,
    /// Those of the flags, to try before the lists' own.
    pub mirrors: &'a Mirrors,
    pub manifests: &'a [PathBuf],
    pub scan: &'a crate::discover::scan::Options,
    /// Where a manifest at a URL can be had. `download` stores it as a file, so it crosses the gap too.
    pub upstream: Option<&'a Client>,
    pub view: Option<&'a View>,
    pub registry: Option<&'a Registry<'a>>,
    /// Only work out what is needed: check no list, and take an unreadable manifest for unknown.
    pub needs_only: bool,
}

impl Inputs<'_> {
    /// Takes the manifests out of `plan`, and gives each one's scan with the architectures that list it.
    pub async fn scan_all(
        &self,
        plan: &mut Plan,
        lock: &Lock,
        report: &mut Report,
    ) -> Result<Vec<(Scan, Vec<Arch>)>> {
        let mut scans = Vec::new();
        for wants in std::mem::take(&mut plan.manifests).chunk_by(|a, b| a.item == b.item) {
            plan.files.extend(wants.iter().filter_map(|want| want.as_file(None)));
            let Some(mut scan) = self.scan(&wants[0], &plan.mirrors, lock, report).await? else { continue };
            let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
            // An `arch:` that leaves a manifest out leaves its images out.
            let meant = wants.iter().try_fold(BTreeSet::new(), |all, want| Some(&all | want.only.as_ref()?));
            if let Some(meant) = meant {
                for used in &mut scan.uses {
                    used.arches =
                        Some(used.arches.as_ref().map_or_else(|| meant.clone(), |own| own & &meant));
                }
            }
            scans.push((scan, arches));
        }
        plan.merge_equal()?;
        Ok(scans)
    }

    /// `None`: it cannot be read, and the report says so.
    async fn scan(
        &self,
        want: &Want<Location>,
        mirrors: &Mirrors,
        lock: &Lock,
        report: &mut Report,
    ) -> Result<Option<Scan>> {
        let mut scanner = Scanner::new(self.scan)?;
        let subject = Subject::new("manifest", &want.item, None, &want.origin);
        let read = match &want.item {
            Location::Path(path) => scanner.path(path),
            Location::Url(url) => match self.fetch(url, mirrors, lock).await {
                Ok(Some(bytes)) => scanner.stream(&url.to_string(), &bytes[..]),
                Ok(None) => {
                    report.warn(&subject, "not-checked", format!("not checked: the images that {url} uses"));
                    report.not_checked(format!("the images that {url} uses"));
                    return Ok(None);
                }
                Err(problem) => {
                    report.fail(&subject, problem);
                    return Ok(None);
                }
            },
        };
        match read.and_then(|()| scanner.finish()) {
            Err(error) if self.needs_only => {
                report.fail(&subject, Reason::Unresolved.of(error));
                Ok(None)
            }
            read => read.map(Some).map_err(|error| error.at(want.origin.clone())),
        }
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
