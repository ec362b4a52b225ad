//! Helm repositories: `/charts/` has all of the store's charts, and `/helm/<host>/<path>/` those of one upstream.

use std::collections::BTreeMap;

use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value, json};

use super::answer::{Mirrored, Offered};
use super::record::Held;
use crate::routes::{Answer, Asked, Content, Gap, Missed, Refusal, Routes, SEGMENT, YAML};
use crate::store::View;
use crate::store::names::requested_file_path;
use crate::util::error::Result;
use crate::util::sync::{Keyed, Lazy};
use crate::util::wording::{excerpt, some_of};

/// Serves the store's charts as Helm repositories.
pub struct ChartRoutes;

impl Routes for ChartRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["charts", "helm"]
    }

    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        let Some((repository, file)) = requested(asked.path) else {
            return answer(view, asked.path.strip_prefix("/charts/").unwrap_or_default());
        };
        let mirrored = Mirrored::of(view);
        let Some(offered) = mirrored.0.get(&repository) else {
            let miss = Refusal::miss(format!(
                "no chart is from {}; see /charts/index.yaml",
                excerpt(&repository, 200)
            ));
            return Err(miss.wanting(Missed::Path(asked.path.into())));
        };
        in_repository(view, offered, &format!("/helm/{repository}"), file)
    }
}

/// Splits a path below `/helm/` into the repository, as the client spelled it, and the file.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let path = path.strip_prefix("/helm/")?;
    Some(path.rsplit_once('/').unwrap_or((path, "")))
}

/// The repository and the file that a decoded path below `/helm/` names.
pub fn requested(path: &str) -> Option<(String, &str)> {
    let (repository, file) = split(path)?;
    Some((requested_file_path(repository, None).0.trim_end_matches('/').to_owned(), file))
}

/// A repository's `index.yaml`, which is built on the first request and then kept.
struct RepoIndex {
    content: Content,
    /// Says when to build it again, if some chart's config could not be read.
    gap: Gap,
}

/// Answers a request to the repository of all charts. `path` is decoded, and is what follows `/charts/`.
pub fn answer(view: &View, path: &str) -> Answer {
    in_repository(view, &Offered::of(view), "/charts", path)
}

/// Answers with a repository's index, an archive or a `.prov` file. `root` is the repository's own path on
/// the server.
fn in_repository(view: &View, offered: &Offered, root: &str, path: &str) -> Answer {
    if path == "index.yaml" {
        let cell = view.derived(Keyed::<String, Lazy<RepoIndex>>::default).get_or(root.into(), Lazy::default);
        return Ok(cell
            .get_unless(|index| index.gap.is_due(), || view.store.surely(|| index(view, offered)))?
            .content
            .clone());
    }
    if let Some(held) = path.strip_suffix(".prov").and_then(|archive| offered.archive(view, archive)) {
        let unsigned = || Refusal::miss(format!("{} came without a .prov file", held.file_name()));
        return held.provenance(&view.store)?.as_ref().map(Content::blob).ok_or_else(unsigned);
    }
    offered.archive(view, path).map(|held| Content::blob(held.archive)).ok_or_else(|| {
        let name = path.rsplit_once('-').map_or(path, |(name, _)| name);
        let near = Vec::from_iter(
            offered.all(view).map(|held| held.file_name()).filter(|file| file.starts_with(name)),
        );
        let instead = if near.is_empty() { format!("{root}/index.yaml") } else { some_of(&near, 10) };
        let miss = Refusal::miss(format!("no chart archive {}; see {instead}", excerpt(path, 200)));
        if path.ends_with(".tgz") { miss.wanting(Missed::Path(format!("{root}/{path}"))) } else { miss }
    })
}

/// Builds a repository's `index.yaml`, with the newest versions first. A chart whose config cannot be read
/// is listed with only what its record says.
fn index(view: &View, offered: &Offered) -> Result<RepoIndex> {
    let mut charts: Vec<Held<'_>> = offered.all(view).collect();
    charts.sort_by_cached_key(|chart| {
        std::cmp::Reverse(semver::Version::parse(chart.version.trim_start_matches('v')).ok())
    });
    let mut entries = BTreeMap::<&str, Vec<_>>::new();
    let mut lacks = false;
    for chart in charts {
        let config = chart.config(&view.store).inspect_err(|_| lacks = true).unwrap_or_default();
        let mut entry: Map<String, Value> = serde_json::from_slice(&config).unwrap_or_default();
        entry.insert("name".into(), chart.name.into());
        entry.insert("version".into(), chart.version.into());
        entry.insert("digest".into(), chart.archive.digest.hex().into());
        // Relative, so that it holds behind any proxy.
        entry.insert("urls".into(), json!([utf8_percent_encode(&chart.file_name(), SEGMENT).to_string()]));
        entries.entry(chart.name).or_default().push(entry);
    }
    let text = crate::util::yaml::to_string(&json!({"apiVersion": "v1", "entries": entries}))?;
    Ok(RepoIndex { content: Content::bytes(YAML, text), gap: Gap::new(lacks) })
}
