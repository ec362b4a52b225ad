//! The `push` job: copies a store's images, charts and referrers (such as signatures) into another registry.
//!
//! `target` gives each artifact its names there, `blobs` sends the blobs, and `manifests` then sets the tags.

mod blobs;
mod carry_over;
mod live;
mod manifests;
mod platforms;
mod remote;
mod target;
mod upload;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::url::HttpUrl;
use crate::needs::part;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Client, Request};
use crate::plan::want::Selection;
use crate::store::names::Style;
use crate::store::{Blob, Kind, Store};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use blobs::{BlobCounts, BlobDestinations};
use remote::Remote;
use target::Place;
use upload::{BodyLimit, Sent, Upload};

pub use target::PushTarget;

/// What to push, and where to.
pub struct Options {
    pub target: PushTarget,
    /// How an upstream name is spelled in the other registry.
    pub style: Style,
    pub patterns: Vec<String>,
    pub selection: Selection,
    pub dry_run: bool,
}

/// What a push did, or would do in a dry run.
#[derive(Debug, Serialize)]
pub struct Report {
    pub pushed: Vec<Pushed>,
    pub failures: Vec<Failed>,
    pub blobs: BlobCounts,
    /// The repositories that the user must create first, since the registry does not create them on a push.
    pub missing_repositories: BTreeSet<String>,
    pub dry_run: bool,
}

/// One name that the registry now has.
#[derive(Debug, Serialize)]
pub struct Pushed {
    pub kind: Kind,
    pub name: String,
    /// The reference to pull it by.
    pub target: String,
    pub digest: Digest,
    /// Upstream's digest, where the registry got a trimmed index.
    pub trimmed_from: Option<Digest>,
    /// The registry did not have it under this name yet.
    pub changed: bool,
    /// The platforms for which the tag keeps the build that it had, since this push does not bring them.
    pub older_platforms: BTreeSet<String>,
}

/// One name that could not be pushed.
#[derive(Debug, Serialize)]
pub struct Failed {
    pub name: String,
    pub error: Error,
}

/// One push in progress. `blobs` and `manifests` add its methods.
struct Pusher<'a> {
    store: &'a Store,
    client: &'a Client,
    registry: HttpUrl,
    reporter: &'a dyn Reporter,
    dry_run: bool,
    body_limit: BodyLimit,
}

/// Pushes the chosen artifacts. One that fails goes into the report, and does not stop the rest.
pub async fn push(
    store: &Store,
    client: &Client,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    let mut artifacts = part::choose(store, store.index()?.artifacts, &options.patterns, &options.selection)?;
    artifacts.retain(|artifact| artifact.kind.in_registry() && !artifact.superseded);
    if artifacts.is_empty() {
        return Err(Error::failed("there is no image or chart to push").hint("see `stowage list`"));
    }
    let host = &options.target.host;
    let registry = options.target.url(client).await?;
    // Fail once, and early, if the registry cannot be reached.
    client.send(&Request::get(registry.child("v2/"))).await.map_err(|fault| match fault.cause {
        Cause::Unreachable => {
            fault.hint("check the registry's name and port, and set HTTPS_PROXY if it needs one")
        }
        _ => fault,
    })?;
    let pusher = Pusher {
        store,
        client,
        registry,
        reporter,
        dry_run: options.dry_run,
        body_limit: BodyLimit::default(),
    };

    let places = options.target.places(&artifacts, options.style);
    let graphs: Vec<Result<Vec<Blob>>> = places.iter().map(|place| blobs_of(store, place)).collect();
    let mut needs = BlobDestinations::new();
    for (place, blobs) in places.iter().zip(&graphs) {
        for Blob { descriptor, .. } in blobs.iter().flatten().filter(|blob| !blob.walked) {
            let (_, paths) =
                needs.entry(descriptor.digest).or_insert_with(|| (descriptor.clone(), [].into()));
            paths.insert(&place.repository);
        }
    }
    let (counts, faults) = pusher.send_blobs(&needs).await;

    let finish = async |place: &Place<'_>, blobs: Result<Vec<Blob>>| {
        let blobs = blobs?;
        match blobs.iter().find_map(|blob| faults.get(&(place.repository.as_str(), blob.descriptor.digest))) {
            Some(fault) => Err(fault.clone().into()),
            None => pusher.send_manifests(place, &blobs).await,
        }
    };
    let finishing = stream::iter(places.iter().zip(graphs)).map(|(place, blobs)| finish(place, blobs));
    let results: Vec<_> = finishing.buffered(client.jobs()).collect().await;

    let missing = faults.iter().filter(|(_, fault)| fault.cause == Cause::NoRepository);
    let missing_repositories = missing.map(|((path, _), _)| (*path).to_owned()).collect();
    let mut report = Report {
        pushed: Vec::new(),
        failures: Vec::new(),
        missing_repositories,
        blobs: counts,
        dry_run: options.dry_run,
    };
    let mut sent = Vec::new();
    for (place, result) in places.iter().zip(results) {
        let kind = place.artifact.kind;
        let name = place.artifact.name.clone();
        match result {
            Err(error) => report.failures.push(Failed { name, error }),
            Ok(manifests::Placed { digest, trimmed_from, changed, older_platforms }) => {
                let selector =
                    place.tag.as_ref().map_or_else(|| format!("@{digest}"), |tag| format!(":{tag}"));
                let target = format!("{host}/{}{selector}", place.repository);
                if !older_platforms.is_empty() {
                    reporter.warn(&format!(
                        "{target} keeps its old build for {}, which this push does not bring",
                        crate::util::wording::join(&older_platforms)
                    ));
                }
                if let Some(upstream) = trimmed_from {
                    reporter.warn(&format!(
                        "{target} is a trimmed index, {digest}, and not upstream's {upstream}, whose other platforms the registry lacks"
                    ));
                }
                report.pushed.push(Pushed {
                    kind,
                    name,
                    target,
                    digest,
                    trimmed_from,
                    changed,
                    older_platforms,
                });
                sent.push(place);
            }
        }
    }
    if !options.dry_run {
        report.failures.extend(pusher.announce(&sent).await?);
    }
    Ok(report)
}

/// The blobs and manifests to send for a place. Fails if another artifact has taken its name.
fn blobs_of(store: &Store, place: &Place) -> Result<Vec<Blob>> {
    match place.taken_by {
        Some(other) => Err(Error::failed(format!("{other} has other content and would get the same name"))
            .hint("push with --name-style exact, which keeps the upstream host in the name")),
        None => {
            // Foreign layers, such as Windows base layers, are not reached from the root. The store keeps
            // those that it has beside the image, and they are sent too.
            let kept = place.artifact.keeper.as_ref().and_then(|_| store.kept(place.artifact).ok());
            let foreign = kept.into_iter().flatten().filter(Descriptor::has_foreign_type);
            let foreign = foreign.map(|descriptor| Blob { descriptor, walked: false });
            Ok(foreign.chain(store.walk([&place.artifact.root]).whole()?).collect())
        }
    }
}

impl Pusher<'_> {
    fn remote<'a>(&'a self, path: &'a str) -> Remote<'a> {
        Remote::new(self.client, &self.registry, path)
    }

    async fn send_blob(
        &self,
        remote: &Remote<'_>,
        blob: &Descriptor,
        from: Option<&str>,
    ) -> Result<Sent, Fault> {
        Box::pin(Upload { remote, store: self.store, limit: &self.body_limit, blob }.send(from)).await
    }

    /// Makes sure that the registry lists each referrer among `sent` under its subject.
    async fn announce(&self, sent: &[&Place<'_>]) -> Result<Vec<Failed>> {
        let mut subjects: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for place in sent.iter().filter(|place| place.artifact.kind.follows_subject()) {
            let manifest = self.store.manifest(&place.artifact.root.digest)?;
            if let Some(subject) = manifest.subject.as_ref().map(|subject| subject.digest) {
                subjects.entry((place.repository.as_str(), subject)).or_default().push(manifest);
            }
        }
        let listing = stream::iter(&subjects).map(async |((path, subject), referrers)| {
            let error = self.list_referrers(path, *subject, referrers).await.err()?;
            Some(Failed { name: format!("the referrers of {path}@{subject}"), error })
        });
        Ok(listing.buffered(self.client.jobs()).collect::<Vec<_>>().await.into_iter().flatten().collect())
    }
}
