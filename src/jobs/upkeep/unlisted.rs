//! What lists no longer need of a store. It asks no source, so where only a source could tell, it keeps.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::reach;
use crate::kinds::chart::helm;
use crate::kinds::common::lock::Lock;
use crate::kinds::common::plan::{ChartSource, Location, Plan, Selection};
use crate::lists::Lists;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::{Artifact, Index, Kind, Store};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

pub fn unlisted(store: &Store, lists: &Lists, lock: &Lock, reporter: &dyn Reporter) -> Result<Vec<Artifact>> {
    let index = store.index()?;
    // `download --arch` may have brought architectures that the lists do not name.
    let mut arches = lists.architectures()?;
    let plan_for = |arches| lists.plan(&Selection { arches, ..Selection::default() });
    let held: BTreeSet<Arch> = index.artifacts.iter().flat_map(|artifact| artifact.arches.clone()).collect();
    let (others, unknown): (BTreeSet<Arch>, _) = held
        .into_iter()
        .filter(|arch| !arches.contains(arch))
        .partition(|arch| plan_for(vec![*arch]).is_ok());
    arches.extend(others);
    let mut plan = plan_for(arches)?;
    let beyond_the_lists =
        |artifact: &Artifact| !artifact.arches.is_empty() && artifact.arches.is_subset(&unknown);
    if plan.is_empty() {
        return Err(Error::invalid("the lists ask for nothing, so everything would go")
            .hint("check -r; to empty a store, use `stowage remove '*'`"));
    }
    let mut needs = Needs::of(store, &index, &mut plan, lock, reporter)?;
    let (mut staying, mut rest): (Vec<_>, Vec<_>) = index
        .artifacts
        .into_iter()
        .partition(|artifact| artifact.pushed || needs.names(artifact) || beyond_the_lists(artifact));
    for artifact in &staying {
        needs.meet(artifact);
    }
    // Of the states that a pinned build has been through, the fullest stays.
    rest.sort_by_key(|artifact| std::cmp::Reverse(artifact.slots.len()));
    staying.extend(rest.extract_if(.., |artifact| needs.meet(artifact)));
    // A signature tag that has moved on is as unlisted as any other old content.
    let (mut going, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(|artifact| artifact.superseded);
    going.extend(reach::referrers_of(store, &staying, rest).1);
    Ok(going)
}

#[derive(Default)]
struct Needs {
    names: HashSet<String>,
    /// What is pinned in each repository or under each URL, which may be superseded by now. An
    /// image's pin is of one architecture, since a tag may have moved on for only some.
    pins: HashMap<String, HashSet<(Digest, Option<Arch>)>>,
    /// Repositories of which any tag may be meant.
    repositories: HashSet<String>,
    /// Components of which any image may be meant.
    components: BTreeSet<String>,
}

impl Needs {
    fn of(
        store: &Store,
        index: &Index,
        plan: &mut Plan,
        lock: &Lock,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let mut needs =
            Self { names: crate::kinds::package::needed(store, index, plan, lock)?, ..Self::default() };
        let keeping = |what: String, why: &str| reporter.warn(&format!("keeping {what}, since {why}"));
        for range in lock.expand_tags(plan)? {
            let repository = range.reference.repo();
            if needs.repositories.insert(repository.clone()) {
                keeping(format!("every tag of {repository}"), "the lock does not say which `tags:` chose");
            }
        }
        for image in &plan.images {
            needs.names.insert(image.reference.name());
            needs
                .pins
                .entry(image.reference.repo())
                .or_default()
                .extend(lock.image_pin(image).map(|pin| (pin.digest, Some(image.arch))));
        }
        for (name, pins) in lock.images.iter().filter(|(_, pins)| pins.scanned) {
            needs.names.insert(name.clone());
            let pinned = Arch::ALL.into_iter().filter_map(|arch| Some((pins.get(arch)?.digest, Some(arch))));
            let repository = name.parse::<Reference>().map(|image| image.repo()).unwrap_or_default();
            needs.pins.entry(repository).or_default().extend(pinned);
        }
        for file in &plan.files {
            needs.names.insert(file.url.name());
            let pin = lock.file_pin(file).and_then(|pin| pin.digest.digest());
            needs.pins.entry(file.url.name()).or_default().extend(pin.map(|pin| (pin, None)));
        }
        for chart in &plan.charts {
            let repository = helm::store_name(&chart.name, "").trim_end_matches(':').to_owned();
            let pin = lock.chart_pin(chart);
            needs
                .pins
                .entry(repository.clone())
                .or_default()
                .extend(pin.map(|pin| pin.digest).or(chart.sha256).map(|pin| (pin, None)));
            let exact = |version: &&String| semver::Version::parse(version.trim_start_matches('v')).is_ok();
            match pin.map(|pin| &pin.version).or(chart.version.as_ref().filter(exact)) {
                Some(version) => {
                    let plain = version.trim_start_matches('v');
                    needs
                        .names
                        .extend([plain, &format!("v{plain}")].map(|v| helm::store_name(&chart.name, v)));
                }
                None if needs.repositories.insert(repository) => {
                    keeping(
                        format!("every version of the chart {}", chart.name),
                        "the lock does not pin one",
                    );
                }
                None => {}
            }
        }
        needs.add_charts_by_source(index, plan, lock);
        for manifests in &plan.manifests {
            keeping(
                format!("every image of {}", crate::util::wording::join(&manifests.components)),
                "`manifests:` may use it",
            );
            needs.components.extend(manifests.components.iter().cloned());
            if let Location::Url(url) = &manifests.item {
                needs.names.insert(url.name());
            }
        }
        Ok(needs)
    }

    /// A chart that is listed by its URL is stored under the name that its `Chart.yaml` gives.
    fn add_charts_by_source(&mut self, index: &Index, plan: &Plan, lock: &Lock) {
        let pinned: HashSet<Digest> = plan
            .charts
            .iter()
            .filter_map(|chart| lock.chart_pin(chart).map(|pin| pin.digest).or(chart.sha256))
            .collect();
        let urls: HashSet<String> = (plan.charts.iter().flat_map(|chart| &chart.sources))
            .filter_map(|source| match source {
                ChartSource::Archive(url) => Some(url.to_string()),
                _ => None,
            })
            .collect();
        let listed = |chart: &&Artifact| {
            chart.kind == Kind::Chart
                && (pinned.contains(&chart.digest())
                    || chart.source.as_ref().is_some_and(|url| urls.contains(url)))
        };
        self.names.extend(index.current().filter(listed).map(|chart| chart.name.clone()));
    }

    fn names(&self, artifact: &Artifact) -> bool {
        let open = self.repositories.contains(&home(artifact))
            || (artifact.kind == Kind::Image && !artifact.components.is_disjoint(&self.components));
        let named = |name: &String| self.names.contains(name);
        let listed = named(&artifact.name) || artifact.aliases.iter().any(named);
        !artifact.superseded && (listed || (open && artifact.kind != Kind::Referrer))
    }

    /// Strikes off the pins that `artifact` meets, and returns whether there were any.
    fn meet(&mut self, artifact: &Artifact) -> bool {
        let Some(pins) = self.pins.get_mut(&home(artifact)) else { return false };
        let platforms = Arch::ALL.into_iter().filter_map(|arch| Some((artifact.slot_for(arch)?, Some(arch))));
        let builds = platforms.flat_map(|(slot, arch)| {
            [slot.origin, slot.manifest.digest, artifact.digest()].map(|digest| (digest, arch))
        });
        builds.chain([(artifact.digest(), None)]).filter(|build| pins.remove(build)).count() > 0
    }
}

fn home(artifact: &Artifact) -> String {
    artifact.reference().map_or_else(|| artifact.name.clone(), |name| name.repo())
}
