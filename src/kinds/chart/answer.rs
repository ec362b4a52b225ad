//! Which chart Helm gets from a store, and whether that is what the entry asks for.
//!
//! The server has each chart in two kinds of repository: `/charts/` has all of them ([`Offered::of`]), and
//! `/helm/<host>/<path>/` those from one upstream ([`Mirrored`]). [`check`] is the charts' part of
//! `preflight --store`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::entry::{Chart, ChartSource};
use super::helm;
use super::pin::{self, ChartPin};
use super::record::Held;
use super::{by_path, demands};
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::provenance;
use crate::check::report::Report;
use crate::check::stored::{self, corrupt, differs, not_stored};
use crate::kinds::image;
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::plan::want::Want;
use crate::store::names::file_path;
use crate::store::signed::Build;
use crate::store::{Artifact, View};
use crate::util::wording::some_of;

/// The charts that a server offers in one Helm repository: the position of each record in the view, by its
/// archive's file name.
#[derive(Default)]
pub struct Offered(BTreeMap<String, usize>);

/// The repositories below `/helm/`, by their paths there.
pub struct Mirrored(pub HashMap<String, Offered>);

impl Mirrored {
    /// Builds the table once for each view of the store. A chart is in the repository of each source that
    /// has given it.
    pub fn of(view: &View) -> Arc<Self> {
        view.derived(|| {
            let mut all = held(view);
            let mut repositories = HashMap::<_, Offered>::new();
            // A later insert replaces an earlier one, so the copy that is held under the repository's own
            // path wins over one that is held under its plain name.
            all.sort_by_key(|(_, held)| held.is_by_path());
            for (position, held) in all {
                for path in self::repositories(held.artifact) {
                    repositories.entry(path).or_default().0.insert(held.file_name(), position);
                }
            }
            Self(repositories)
        })
    }
}

/// The path below `/helm/` of each repository that has this chart.
pub fn repositories(chart: &Artifact) -> impl Iterator<Item = String> {
    provenance::sources(chart).filter_map(file_path).map(|(path, _)| path.trim_end_matches('/').to_owned())
}

/// Each current chart in the store, with its position in the view.
fn held(view: &View) -> Vec<(usize, Held<'_>)> {
    view.positions().filter_map(|(position, artifact)| Some((position, Held::of(artifact)?))).collect()
}

impl Offered {
    /// The repository at `/charts/`.
    pub fn of(view: &View) -> Arc<Self> {
        view.derived(|| {
            let mut all = held(view);
            // A pushed version beside mirrored ones would change which version a range takes.
            let mirrored = view.artifacts.iter().filter(|record| !record.pushed).filter_map(Held::of);
            let mirrored = BTreeSet::from_iter(mirrored.map(|held| held.name.to_ascii_lowercase()));
            // The table of names also knows of the mirrored charts that this client may not read.
            let is_mirrored = |held: &Held<'_>| {
                let name = held.name.to_ascii_lowercase();
                mirrored.contains(&name) || view.names().is_mirrored(&format!("charts/{name}"), None)
            };
            all.retain(|(_, held)| !held.artifact.pushed || !is_mirrored(held));
            // Of charts with the same file name, the last in this order wins: a listed chart beats those that
            // are held by path, which beat a pushed one. Among those by path, the first in the store wins.
            all.sort_by_key(|(position, held)| match held.is_by_path() {
                true => (1, usize::MAX - position),
                false if held.artifact.pushed => (0, *position),
                false => (2, *position),
            });
            Self(all.into_iter().map(|(position, held)| (held.file_name(), position)).collect())
        })
    }

    /// The chart whose archive has this file name.
    pub fn archive<'a>(&self, view: &'a View, file: &str) -> Option<Held<'a>> {
        Held::of(&view.artifacts[*self.0.get(file)?])
    }

    pub fn all<'a>(&self, view: &'a View) -> impl Iterator<Item = Held<'a>> {
        self.0.values().filter_map(|position| Held::of(&view.artifacts[*position]))
    }
}

/// The positions of all charts, under each key that an entry may know a chart by: its name in lower case,
/// its digest, each of its sources, and its file's name at the source.
struct ChartsByKey(HashMap<String, Vec<usize>>);

/// The stored charts that an entry may mean, by its name, its URL or `digest`. Superseded ones are
/// included.
pub fn candidates<'a>(view: &'a View, chart: &Chart, digest: Option<Digest>) -> Vec<Held<'a>> {
    let file = |url: &str| url.rsplit('/').next().unwrap_or_default().to_owned();
    let by_key = view.derived(|| {
        let mut all = HashMap::<_, Vec<_>>::new();
        for (position, held) in
            view.artifacts.iter().enumerate().filter_map(|(position, held)| Some((position, Held::of(held)?)))
        {
            let urls = provenance::sources(held.artifact)
                .map(str::to_owned)
                .chain(held.artifact.source.as_deref().map(file));
            for key in urls.chain([held.name.to_ascii_lowercase(), held.archive.digest.to_string()]) {
                all.entry(key).or_default().push(position);
            }
        }
        ChartsByKey(all)
    });
    // An entry with only a `url:` does not know its chart's name, so it is looked up by that URL and by the
    // URL's file name.
    let known = match chart.sources.first() {
        Some(ChartSource::Archive(url)) if !chart.named => vec![url.name(), file(&url.to_string())],
        _ => vec![chart.name.to_ascii_lowercase()],
    };
    let known = known.into_iter().chain(digest.map(|digest| digest.to_string()));
    let found: BTreeSet<&usize> = known.filter_map(|key| by_key.0.get(&key)).flatten().collect();
    found.into_iter().filter_map(|position| Held::of(&view.artifacts[*position])).collect()
}

/// The stored chart that a client gets for an entry. Fails if there is none, or if it has the wrong digest
/// or source. `pin` is the lock's pin, if that still holds.
pub fn find<'a>(view: &'a View, chart: &Chart, pin: Option<&ChartPin>) -> Result<Held<'a>, Problem> {
    if chart.by_path {
        return by_path::find(view, chart, pin, candidates(view, chart, None));
    }
    let digest = pin.map(|pin| pin.digest).or(chart.sha256);
    // Whether a stored chart can be the one that the entry means, whatever its version.
    let may_be = |held: &Held<'_>| match chart.sources.first() {
        _ if held.is_by_path() => false,
        _ if chart.named && !held.name.eq_ignore_ascii_case(&chart.name) => false,
        Some(ChartSource::Archive(_)) if chart.named && chart.version.is_some() => true,
        // Only the URL says which chart this is, so the URL must have given these bytes. For a record that
        // has no list of sources, the pinned digest is enough.
        Some(ChartSource::Archive(url)) => {
            provenance::came_from_url(held.artifact, url)
                || (pin.is_some()
                    && digest == Some(held.archive.digest)
                    && provenance::came_from(held.artifact, &[]).is_none())
        }
        _ => true,
    };
    // A client gets only the charts that `/charts/` offers, which is one for each name and version.
    let offered = Offered::of(view);
    let is_offered = |held: &Held<'_>| {
        offered
            .archive(view, &held.file_name())
            .is_some_and(|offered| std::ptr::eq(offered.artifact, held.artifact))
    };
    let mut named =
        Vec::from_iter(candidates(view, chart, digest).into_iter().filter(may_be).filter(is_offered));
    let versions = Vec::from_iter(named.iter().map(|held| held.version.to_owned()));
    if named.is_empty() {
        return Err(not_stored("not in the store"));
    }
    named.retain(|held| chart.check_identity(held.name, held.version).is_ok());
    let asked = pin.map(|pin| pin.version.as_str()).or(chart.version.as_deref());
    // The chart with the expected digest is taken if there is one, and else the version that Helm would
    // choose. An entry with only a `url:` takes the first chart if Helm would choose none.
    let by_version = || {
        let version = helm::choose(named.iter().map(|held| held.version.to_owned()).collect(), asked).ok();
        named
            .iter()
            .position(|held| version.as_deref().map_or(!chart.named, |version| held.version == version))
    };
    let position = named.iter().position(|held| Some(held.archive.digest) == digest).or_else(by_version);
    let held = named.swap_remove(
        position.ok_or_else(|| not_stored(format!("the store has only {}", some_of(&versions, 3))))?,
    );
    let sources = Vec::from_iter(chart.sources.iter().map(ChartSource::name));
    match digest {
        Some(digest) if digest != held.archive.digest => Err(differs(digest, held.archive.digest)),
        // A `sha256:` in the list does not show that the listed repository has these bytes, so the record's
        // sources must.
        _ if (pin.is_none() || chart.sha256.is_some())
            && provenance::came_from(held.artifact, &sources) == Some(false) =>
        {
            Err(not_stored("the store has it from another repository"))
        }
        _ => Ok(held),
    }
}

/// The record of a pin, if the store has all of it. A client need not choose it: it may prefer a newer
/// version.
pub fn pinned<'a>(view: &'a View, chart: &Chart, pin: &ChartPin) -> Option<Held<'a>> {
    let found = if chart.by_path { by_path::pinned(view, chart, pin) } else { find(view, chart, Some(pin)) };
    // A push of the same bytes is not enough, since only a mirrored record keeps later pushes from its name.
    found.ok().filter(|held| !held.artifact.pushed && whole(view, held).is_ok())
}

/// Checks that the store has all of a chart's blobs, and that its config can be read.
pub fn whole(view: &View, held: &Held<'_>) -> Result<(), Problem> {
    stored::whole(&view.store, &held.artifact.root)?;
    held.config(&view.store).map(drop).map_err(corrupt)
}

/// How reports name this entry.
pub fn subject(want: &Want<Chart>) -> Subject {
    Subject::new("chart", want.label(), want.arch, &want.origin)
}

/// The pin that holds for an entry, or `None` if it has none. Fails if the entry has changed since it was
/// pinned.
pub fn standing<'a>(lock: &'a Lock, chart: &Chart) -> Result<Option<&'a ChartPin>, Problem> {
    stored::readable(chart.own.as_ref())?;
    match pin::change(&lock.sources, chart) {
        Some(change) => Err(Reason::Unresolved.of(change)),
        None => Ok(pin::standing(&lock.charts, &lock.sources, chart)),
    }
}

/// Checks that the store has each listed chart, complete, as pinned, and with the demanded signatures.
pub fn check(needs: &Needs, view: &View, report: &mut Report) {
    stored::each(&needs.plan.charts, report, subject, |want, report| {
        let pin = standing(&needs.lock, want)?;
        let held = find(view, want, pin)?;
        report.uses(view, [held.artifact]);
        whole(view, &held)?;
        let repositories = demands::repositories(want, pin, Some(held.artifact));
        let demands = demands::of(&needs.plan.signature_rules, &repositories, held.version);
        if demands.is_empty() {
            return Ok(());
        }
        let subjects = Build::alone(held.artifact.root.digest).subjects();
        image::demands::check_stored(view, &needs.lock, held.artifact, &subjects, &demands)
    });
}
