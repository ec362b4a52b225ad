//! The client for `preflight --registry`, which checks that a running registry serves all that is needed.
//!
//! It asks what a node would ask, without fetching layers, and caches the answers so that no manifest or
//! layer is asked for twice. A manifest here is an OCI manifest or index. The `ns` parameter is how
//! containerd tells a mirror which registry an image is from.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::finding::{Finding, Problem, Reason, Subject};
use super::report::Report;
use super::stored::read_config;
use crate::model::digest::{Digest, Mismatch};
use crate::model::manifest::{MAX_DEPTH, Manifest};
use crate::model::platform::{Arch, Platform};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Client, Request};
use crate::net::registry::Repository;
use crate::routes::{ACCESS_BY_USER, ACCESS_HEADER, ACCESS_WITHHOLDS};
use crate::store::names::Style;
use crate::util::error::{Error, Result};
use crate::util::sync::Memo;
use crate::util::wording::{count, join};

/// A repository's path, and the value of `ns` if it is asked for as a mirror's.
pub type Name = (String, Option<String>);

/// A problem, or a pass that may come with a warning.
pub type Reply = Result<Option<Finding>, Problem>;

/// A running registry that is being checked, with a cache of its answers.
pub struct Registry<'a> {
    pub client: &'a Client,
    pub url: HttpUrl,
    /// What stands before each repository, such as a Harbor project and a `/`.
    pub prefix: String,
    pub style: Style,
    /// Whether it is `stowage serve`, which has more routes than `/v2/`.
    pub ours: bool,
    /// What `stowage serve` has said in its [`ACCESS_HEADER`].
    access: Option<String>,
    manifests: Memo<(Name, String), Result<Arc<Manifest>, Fault>>,
    blobs: Memo<(Name, Digest), Result<(), Fault>>,
}

/// The finding for a request that failed.
pub fn problem(fault: Fault) -> Problem {
    if matches!(fault.cause, Cause::WrongBytes(_)) { Reason::Corrupt } else { Reason::NotServed }.of(fault)
}

/// The registry's root, and the path that the address has below it.
async fn locate(address: &str, client: &Client) -> Result<(HttpUrl, String)> {
    let address = address.trim();
    let typed: HttpUrl =
        if address.contains("://") { address.parse() } else { format!("http://{address}").parse() }
            .map_err(|error: Error| error.context("--registry"))?;
    let root = if address.contains("://") {
        typed.join("/")?
    } else {
        client.registry_url(&typed.authority()).await?
    };
    let steps = typed.expose().path().split('/').filter(|step| !step.is_empty());
    let prefix =
        steps.enumerate().filter(|(at, step)| (*at, *step) != (0, "v2")).map(|(_, step)| format!("{step}/"));
    Ok((root, prefix.collect()))
}

impl<'a> Registry<'a> {
    /// `address` is a host or URL; `style` is how nodes spell names there.
    pub async fn connect(client: &'a Client, address: &str, style: Style) -> Result<Self> {
        let (url, prefix) = locate(address, client).await?;
        let hello = Request { scope: Some(String::new()), ..Request::get(url.child("v2/")) };
        let greeting = client.send(&hello).await.map_err(|fault| {
            let hint = "check the address, and that a proxy is not in the way; for TLS see --ca-file and --plain-http";
            Error::from(fault).context(format!("the registry at {url} does not answer")).hint(hint)
        })?;
        let access = greeting.header(ACCESS_HEADER).map(str::to_owned);
        drop(greeting);
        let ours = client.get(&url.child("healthz"), 16).await.is_ok_and(|body| body == "ok\n");
        Ok(Self {
            client,
            url,
            prefix,
            style,
            ours,
            access,
            manifests: Memo::default(),
            blobs: Memo::default(),
        })
    }

    /// Whether this registry serves only `/v2/`. If so, reports that the kind `noun` was not checked.
    pub fn lacks_routes(&self, noun: &'static str, report: &mut Report) -> bool {
        let counted = report.checked.counts.iter().find(|(words, number)| words.noun == noun && *number > 0);
        if let Some(&(words, number)) = counted.filter(|_| !self.ours) {
            let what = format!(
                "{} at {}, which serves only images and charts",
                count(number, words.thing),
                self.url
            );
            let subject =
                Subject { kind: noun, name: self.url.to_string(), arch: None, found_in: Vec::new() };
            report.warn(&subject, "not-checked", format!("not checked: {what}"));
            report.not_checked(what);
        }
        !self.ours
    }

    /// Says what the server's rights mean for the report. This registry's failures start at `first_failure`.
    pub fn explain_access(&self, report: &mut Report, first_failure: usize) {
        let cause = match self.access.as_deref() {
            Some(ACCESS_BY_USER) => {
                report
                    .not_checked("what other users of the server may read (run this with the nodes' login)");
                "the server gives a user only what `read:` in its access file matches"
            }
            Some(ACCESS_WITHHOLDS) => {
                "the server refuses what upstream gave only to a login, until it has --htpasswd or --anonymous-read"
            }
            _ => return,
        };
        let failures = report.missing.iter_mut().skip(first_failure);
        for finding in failures.filter(|finding| finding.reason == Reason::NotServed.name()) {
            finding.hint = Some(format!("{cause}; if that is not the cause, the store lacks it"));
        }
    }

    /// Asks about many items at once.
    pub async fn each<T>(
        &self,
        items: &[T],
        report: &mut Report,
        subject: impl Fn(&T) -> Subject,
        ask: impl AsyncFn(&T) -> Reply,
    ) {
        let mut replies = stream::iter(items)
            .map(async |item| (item, ask(item).await))
            .buffer_unordered(self.client.jobs() * 2);
        while let Some((item, reply)) = replies.next().await {
            match reply {
                Ok(warning) => report.warnings.extend(warning),
                Err(problem) => report.fail(&subject(item), problem),
            }
        }
    }

    pub fn repository(&self, (path, ns): &Name) -> Repository {
        Repository::at(self.client, &self.url, path, ns.as_deref())
    }

    pub async fn manifest(&self, name: &Name, selector: &str) -> Result<Arc<Manifest>, Fault> {
        let fetch = async { self.repository(name).manifest(selector).await.map(Arc::new) };
        self.manifests.once((name.clone(), selector.to_owned()), Box::pin(fetch)).await
    }

    /// Pulls as a client of `arch` would. Returns the one or more manifests that it may end at, after
    /// checking that the registry has all their blobs.
    /// `excused` says whether a manifest may have a config for another platform than its index claims.
    pub async fn pull(
        &self,
        name: &Name,
        top: &Arc<Manifest>,
        arch: Arch,
        excused: impl Fn(&Digest, &Platform) -> Result<(), Problem>,
    ) -> Result<Vec<Arc<Manifest>>, Problem> {
        // Each item has a manifest, whether it is known to be meant for `arch`, and its depth. For a child
        // whose index states no architecture, only its config can tell.
        let mut open = vec![(top.clone(), true, 0)];
        let mut seen = HashSet::new();
        let mut own = Vec::new();
        let mut portable = Vec::new();
        let mut others = BTreeSet::new();
        while let Some((manifest, stated, depth)) = open.pop() {
            if depth > MAX_DEPTH {
                return Err(Reason::NotServed.of(Manifest::too_deep()));
            }
            others.extend(manifest.platform_names());
            for child in manifest.children_to_visit(arch, &mut seen) {
                open.push((
                    self.manifest(name, &child.digest.to_string()).await.map_err(problem)?,
                    child.is_native(),
                    depth + 1,
                ));
            }
            let platform = match manifest.config.as_ref().filter(|_| manifest.is_image()) {
                _ if manifest.is_index() => continue,
                Some(config) => {
                    let config = self.repository(name).small_blob(config).await.map_err(problem)?;
                    read_config(&config, arch).and_then(|(platform, suits)| match suits {
                        true => Ok(platform),
                        false if stated && depth > 0 => {
                            excused(&manifest.digest(), &platform).map(|()| platform)
                        }
                        false => Err(Reason::WrongArch.because(format!("its config says {platform}"))),
                    })
                }
                None => Ok(Platform::default()),
            };
            match platform {
                Ok(platform) if stated || !platform.is_portable() => own.push(manifest),
                Ok(_) => portable.push(manifest),
                Err(problem) if stated => return Err(problem),
                Err(_) => drop(others.insert("another architecture".into())),
            }
        }
        // A manifest that suits every platform counts only in an image that has no platforms.
        let pulled = if own.is_empty() && others.is_empty() { portable } else { own };
        if pulled.is_empty() {
            return Err(Reason::NotServed.because(format!("the registry has it for {} only", join(others))));
        }
        let blobs = pulled.iter().flat_map(|manifest| {
            manifest.config.iter().filter(|_| !manifest.is_image()).chain(&manifest.layers)
        });
        let probes = blobs.map(|blob| {
            let probe = async {
                self.client.probe_blob(&self.repository(name).blob_request(&blob.digest), blob).await
            };
            self.blobs.once((name.clone(), blob.digest), Box::pin(probe))
        });
        futures_util::future::join_all(probes)
            .await
            .into_iter()
            .collect::<Result<(), Fault>>()
            .map_err(problem)?;
        Ok(pulled)
    }
}

/// The reply for other content than was pinned. `excusable`: the entry has `allow_mismatch` and no lock
/// says what that accepted, so this is only a warning.
pub fn differs(subject: &Subject, pinned: impl ToString, found: Digest, excusable: bool) -> Reply {
    let mismatch = Mismatch { pinned: pinned.to_string(), found: found.to_string() };
    if !excusable {
        return Err(Reason::DigestMismatch.because(format!("{mismatch} in the registry")));
    }
    let message = format!("{}: {mismatch}; accepted because of allow_mismatch", subject.name);
    Ok(Some(subject.warning("accepted-mismatch", message)))
}
