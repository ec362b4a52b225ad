//! Records the charts that clients pull from `/helm/`, or from a registry.
//!
//! Under `stowage record`, a client is shown upstream's whole index. When it asks for an archive, the chart
//! is fetched, pinned and added to the recorded list, and then the ordinary routes answer from the store.
//! The images' recorder calls [`pull_from_registry`] when a manifest turns out to be a chart's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::answer::Mirrored;
use super::entry::{Chart, ChartSource};
use super::pin::{self, ChartPin};
use super::{helm, routes};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault, first_of};
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::recording::flights::Flights;
use crate::recording::relay::{Recording, Relayed, Request};
use crate::recording::{Known, NewEntry, Recorder, Session, any_had, is_by_hand, upstream_url};
use crate::routes::{Content, Missed, Refusal, SEGMENT, YAML};
use crate::store::names::file_path;
use crate::util::error::Result;
use crate::util::fs::blocking;

/// How long a repository's index is given out before it is read again.
const FRESH: Duration = Duration::from_secs(60);

/// The charts' part of one `stowage record` session.
pub struct ChartRecorder {
    session: Rc<dyn Session>,
    /// The indexes that were read lately, by repository.
    indexes: RefCell<HashMap<HttpUrl, Rc<RelayedIndex>>>,
    /// The reads of an index that are under way.
    reads: Flights<HttpUrl, Rc<RelayedIndex>>,
    /// The fetches that are under way, by repository and archive.
    pulls: Flights<(HttpUrl, String), ()>,
}

/// Upstream's index, with every archive at the path that `serve` will have it under.
struct RelayedIndex {
    content: Content,
    /// The chart's name and version for each archive's file name.
    archives: HashMap<String, (String, String)>,
    /// When it was read from upstream.
    read: Instant,
}

impl RelayedIndex {
    fn new(upstream: &[u8]) -> Result<Self> {
        let mut entries = helm::index_as_json(upstream)?;
        let mut archives = HashMap::new();
        for (name, releases) in &mut entries {
            for release in releases {
                let version = release["version"].as_str().unwrap_or_default().to_owned();
                let file = helm::file_name(name, &version);
                // The digest of what lies in a registry may be its manifest's.
                if release["urls"][0].as_str().is_some_and(|url| url.starts_with("oci://")) {
                    release["digest"] = Value::Null;
                }
                release["urls"] = json!([utf8_percent_encode(&file, SEGMENT).to_string()]);
                archives.insert(file, (name.clone(), version));
            }
        }
        let content = Content::bytes(YAML, json!({"apiVersion": "v1", "entries": entries}).to_string());
        Ok(Self { content, archives, read: Instant::now() })
    }
}

impl ChartRecorder {
    pub fn new(session: Rc<dyn Session>) -> Self {
        Self { session, indexes: RefCell::default(), reads: Flights::default(), pulls: Flights::default() }
    }

    /// Handles one request. `Ok(None)` leaves it to the ordinary routes, which answer from the store.
    async fn get(&self, request: &Request) -> Relayed {
        let Some((path, file)) = routes::requested(&request.path) else { return Ok(None) };
        let Some((encoded, _)) = routes::split(request.uri.path()).filter(|_| !file.is_empty()) else {
            return Ok(None);
        };
        let known = self.session.known().await?;
        // Find upstream's repository: a listed one that has this path, or else the URL that the path spells.
        // `max` prefers an entry that a person wrote (`by_hand`) to a recorded one, since only such an entry
        // frees the client from the limits on which addresses it may reach.
        let listed = known
            .needs
            .plan
            .charts
            .iter()
            .flat_map(|want| want.sources.iter().map(move |source| (want, source)));
        let listed = listed.filter_map(|(want, source)| match source {
            ChartSource::Repo(url) if file_path(&source.name())?.0.trim_end_matches('/') == path => {
                Some((is_by_hand(want), url))
            }
            _ => None,
        });
        let (by_hand, repo) = match listed.max() {
            Some((by_hand, url)) => (by_hand, url.clone()),
            None => (false, upstream_url(&*self.session, &known, encoded).await?),
        };
        let client = self.session.client(&known, &repo.authority(), by_hand);
        let mirrored = Mirrored::of(&known.view);
        let offered = mirrored.0.get(&path);
        let refuse = |failure| Refusal::from(failure).wanting(Missed::Path(request.path.clone()));
        // If upstream's index cannot be read, the store's own index of that repository will do, if it has
        // one.
        if file == "index.yaml" {
            let index = self.index(&known, &repo, &client).await;
            return index
                .map(|index| Some(index.content.clone()))
                .or_else(|failure| offered.map(|_| None).ok_or_else(|| refuse(failure)));
        }
        // A `.prov` file is fetched together with its archive.
        let archive = file.strip_suffix(".prov").unwrap_or(file);
        let held = offered.and_then(|offered| offered.archive(&known.view, archive));
        let named = match &held {
            Some(held) => Some((held.name.to_owned(), held.version.to_owned())),
            None if archive.ends_with(".tgz") => {
                self.index(&known, &repo, &client).await.map_err(refuse)?.archives.get(archive).cloned()
            }
            None => None,
        };
        let Some((name, version)) = named else { return Ok(None) };
        let session = self.session.clone();
        let source = ChartSource::Repo(repo.clone());
        let is_held = held.is_some();
        let work = async move {
            // The list's own URL may have a password, which is not to be copied.
            let value = json!({"repo": source.name(), "name": name, "version": version});
            pull(&*session, client, &PulledChart { source, name, version, value, is_held }).await
        };
        self.pulls
            .join(self.session.tasks(), (repo, archive.into()), work)
            .await
            .map(|()| None)
            .map_err(refuse)
    }

    /// A repository's index, which is read from upstream again once it is older than [`FRESH`].
    async fn index(
        &self,
        known: &Known,
        repo: &HttpUrl,
        client: &Client,
    ) -> Result<Rc<RelayedIndex>, Failure> {
        self.indexes.borrow_mut().retain(|_, index| index.read.elapsed() < FRESH);
        if let Some(index) = self.indexes.borrow().get(repo) {
            return Ok(index.clone());
        }
        let client = client.clone();
        let sources = known.needs.plan.mirrors.for_url(repo);
        let read = async move {
            let read = async |repo: &HttpUrl| {
                let bytes = client.get(&repo.child("index.yaml"), helm::MAX_INDEX_SIZE).await?;
                blocking(move || RelayedIndex::new(&bytes)).await.map_err(Fault::unusable)
            };
            Ok(Rc::new(first_of(&sources, read).await?.1))
        };
        let index = self.reads.join(self.session.tasks(), repo.clone(), read).await?;
        self.indexes.borrow_mut().insert(repo.clone(), index.clone());
        Ok(index)
    }
}

/// A chart that a client has asked for.
struct PulledChart {
    source: ChartSource,
    name: String,
    version: String,
    /// The entry to add to the recorded list.
    value: Value,
    /// The store already has it, so it is served and recorded even if no source gives it now.
    is_held: bool,
}

impl PulledChart {
    /// Whether a listed entry means this chart: it has the same name and source, and its pin or its
    /// `version:` is this version.
    fn is_meant_by(&self, known: &Known, want: &Want<Chart>) -> bool {
        let lock = &known.needs.lock;
        let pinned = pin::standing(&lock.charts, &lock.sources, want).map(|pin| &pin.version);
        let is_same = |version: &String| helm::tag(version) == helm::tag(&self.version);
        want.name == self.name
            && want.sources.iter().any(|source| source.name() == self.source.name())
            && pinned.into_iter().chain(&want.version).any(is_same)
    }
}

/// Fetches and pins a chart, and then records it unless the lists have it.
async fn pull(session: &dyn Session, client: Client, chart: &PulledChart) -> Result<(), Failure> {
    let known = session.known().await?;
    let is_listed = known.needs.plan.charts.iter().any(|want| chart.is_meant_by(&known, want));
    let entry = NewEntry::new("charts", chart.value.clone());
    let entries = Vec::from_iter((!is_listed).then_some(entry));
    let draft = if is_listed { None } else { Some(session.draft(entries.clone()).await?) };
    let whole = draft.as_ref().unwrap_or(&known.needs.plan);
    // The new entry may take the short name, `charts/<name>`, from a chart that was recorded earlier. That
    // chart is then held by path, and needs a new pin.
    let is_rival =
        |want: &Want<Chart>| !is_listed && !is_by_hand(want) && want.name == chart.name && want.by_path;
    let wanted = whole.charts.iter().filter(|want| chart.is_meant_by(&known, want) || is_rival(want));
    let mut plan = Plan { charts: wanted.cloned().collect(), ..whole.blank() };
    // Fetch only the charts, without rendering them to find their images.
    for want in plan.charts.iter_mut() {
        want.item.renders.clear();
    }
    let labels = Vec::from_iter(
        plan.charts.iter().filter(|want| chart.is_meant_by(&known, want)).map(|want| want.label()),
    );
    let mut outcomes = session.download(plan, client).await?;
    // Only the chart that the client asked for decides whether its request succeeds.
    outcomes.retain(|outcome| labels.contains(&outcome.name));
    any_had(&outcomes).or_else(|failure| chart.is_held.then_some(()).ok_or(failure))?;
    Ok(session.add(entries).await?)
}

/// The chart that a manifest's config describes, if `serve` would have it under this tag.
pub fn in_registry(image: &Reference, config: &[u8]) -> Option<helm::Metadata> {
    let chart = helm::Metadata::of_config(config).ok()?;
    (image.tag == Some(helm::tag(&chart.version))).then_some(chart)
}

/// Fetches, pins and records a chart that [`in_registry`] has recognized.
pub async fn pull_from_registry(
    session: &dyn Session,
    client: Client,
    image: &Reference,
    chart: &helm::Metadata,
    is_held: bool,
) -> Result<(), Failure> {
    let source = ChartSource::Registry(image.clone());
    let name = chart.name.clone();
    let version = chart.version.clone();
    let mut value = json!({"ref": source.name(), "version": version});
    if image.repository.rsplit('/').next() != Some(&name) {
        value["name"] = name.clone().into();
    }
    pull(session, client, &PulledChart { source, name, version, value, is_held }).await
}

/// The entry that names a chart at this registry and tag, with its pin.
pub fn listed_at<'a>(known: &'a Known, image: &Reference) -> Option<(&'a Want<Chart>, Option<&'a ChartPin>)> {
    let lock = &known.needs.lock;
    let name = ChartSource::Registry(image.clone()).name();
    let there =
        known.needs.plan.charts.iter().filter(|want| want.sources.iter().any(|source| source.name() == name));
    there.map(|want| (want, pin::standing(&lock.charts, &lock.sources, want))).find(|(want, pin)| {
        pin.map(|pin| &pin.version)
            .or(want.version.as_ref())
            .is_some_and(|version| Some(helm::tag(version)) == image.tag)
    })
}

impl Recorder for ChartRecorder {
    fn root(&self) -> &'static str {
        "helm"
    }

    fn answer(self: Rc<Self>, request: Request) -> LocalBoxFuture<'static, Relayed> {
        Box::pin(async move { self.get(&request).await })
    }

    /// No chart is in doubt, since one archive serves every architecture.
    fn add_doubtful(&self, _: &Known, _: &Plan, _: &dyn Fn(String, Arch) -> bool, _: &mut Plan) {}

    fn remark(&self, _: &Known, _: &mut Recording) {}
}
