//! Charts that are held "by path": under their repository's URL as well as their name.
//!
//! Most charts are served as `charts/<name>`. A chart is held by path if a cluster asks for it under
//! upstream's own URL, or if a chart from another repository already has its name and version.

use super::entry::Chart;
use super::helm;
use super::pin::ChartPin;
use super::record::Held;
use crate::check::finding::{Problem, Reason};
use crate::check::provenance;
use crate::check::stored::{differs, not_stored};
use crate::model::digest::Digest;
use crate::model::reference::{LOCAL, is_repository};
use crate::store::names::file_path;
use crate::store::{Kind, View};
use crate::util::wording::some_of;

/// The name of the record for one `version` of a chart. `path` is its [`Chart::path`], and `asked` is the
/// version or range in its entry.
pub fn record_name(path: &str, asked: Option<&str>, version: &str) -> String {
    if let Some(repo) = path.strip_prefix("oci://") {
        // A registry is asked for an exact version as a tag, which may have a `v` that the chart's own lacks.
        let exact = asked.filter(|asked| semver::Version::parse(asked.trim_start_matches('v')).is_ok());
        return format!("{repo}:{}", helm::tag(exact.unwrap_or(version)));
    }
    let (served, _) = file_path(path).unwrap_or_default();
    let name = served.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    // A URL may have characters that an OCI repository's name cannot. A hash then stands for the path.
    let hashed = || format!("{}/{name}", Digest::of(served.as_bytes()).short());
    format!(
        "{LOCAL}/helm/{}:{}",
        if is_repository(&served) { served.clone() } else { hashed() },
        helm::tag(version)
    )
}

/// The record that a pin stands for.
pub fn pinned<'a>(view: &'a View, chart: &Chart, pin: &ChartPin) -> Result<Held<'a>, Problem> {
    let held = view.held(Kind::Chart, &record_name(&chart.path(), chart.version.as_deref(), &pin.version));
    match held.and_then(Held::of) {
        Some(held) if held.archive.digest == pin.digest => Ok(held),
        Some(held) => Err(differs(pin.digest, held.archive.digest)),
        None => Err(not_stored("not in the store")),
    }
}

/// The chart that a client gets from the mirror of the entry's own repository. Fails if that is not the
/// pinned one, as when the store has a newer version in the range. `candidates` are the stored charts of
/// this name.
pub fn find<'a>(
    view: &'a View,
    chart: &Chart,
    pin: Option<&ChartPin>,
    mut candidates: Vec<Held<'a>>,
) -> Result<Held<'a>, Problem> {
    let pinned = pin.map(|pin| pinned(view, chart, pin)).transpose()?;
    let source = [chart.sources[0].name()];

    candidates.retain(|held| {
        !held.artifact.superseded && provenance::came_from(held.artifact, &source) == Some(true)
    });
    // Of two copies of one version, the mirror serves the one that is held by path.
    candidates.sort_by_key(|held| !held.is_by_path());
    let versions = Vec::from_iter(candidates.iter().map(|held| held.version.to_owned()));
    let chosen = helm::choose(versions.clone(), chart.version.as_deref()).ok();
    match (pinned, candidates.into_iter().find(|held| Some(held.version) == chosen.as_deref())) {
        (Some(pinned), Some(taken)) if taken.archive.digest != pinned.archive.digest => {
            let message =
                format!("pinned at {}, and a client takes the store's {}", pinned.version, taken.version);
            Err(Reason::NewerInStore
                .because(message)
                .hint("run `stowage download --update charts`, or `stowage gc --unlisted`"))
        }
        (Some(held), _) | (_, Some(held)) => {
            match chart.sha256.filter(|listed| *listed != held.archive.digest) {
                Some(listed) => Err(differs(listed, held.archive.digest)),
                None => Ok(held),
            }
        }
        _ if versions.is_empty() => Err(not_stored("not in the store")),
        _ => Err(not_stored(format!("the store has only {}", some_of(&versions, 3)))),
    }
}
