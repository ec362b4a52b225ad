//! Decides which of the results that the lock file has for Kubernetes manifests can still be used.
//!
//! A *render* is what one run of Helm found. A *deployment* is all that one *group* of manifests, which are
//! read together, was found to deploy. Each lists its *needs*: the sources, such as charts and Git
//! repositories, with the digest or commit (the *pin*) at which they were read. A result holds while those
//! pins and the user's own files are unchanged, and then neither Helm nor the network is needed.

use super::group::Group;
use super::sources::SourceWant;
use crate::discover::gitops::{Followed, Need, Rendered, Renders, Source};
use crate::lock::document::Lock;
use crate::lock::pins::NamedPin;
use crate::plan::Plan;

/// What the key of a listed chart's deployment starts with.
pub const OF_CHART: &str = "chart ";

/// The key under `deployments` of what a scan saw at a URL of `manifests:`.
pub fn key_of_url(url: &str) -> String {
    format!("content of {url}")
}

impl NamedPin for Rendered {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

impl NamedPin for Followed {
    /// They need the same, whatever files and lines say so.
    fn agrees(&self, other: &Self) -> bool {
        let gist = |followed: &Self| {
            let steps = followed.steps.iter();
            let images = steps.clone().flat_map(|step| &step.images).map(|found| found.text.clone());
            let needs = followed.needs().map(|need| format!("{} {:?}", need.source, need.pin));
            let problems = followed.problems().map(|problem| problem.message.to_string());
            std::collections::BTreeSet::from_iter(
                images.chain(needs).chain(problems).chain(steps.filter_map(|step| step.render.clone())),
            )
        };
        gist(self) == gist(other)
    }
}

/// The renders and deployments in a lock, from which one group takes those that still hold.
pub struct LockedWork<'a> {
    pub lock: &'a Lock,
    pub plan: &'a Plan,
    pub group: &'a Group,
    /// Whether this run may yet move a source's pin.
    pub moves: &'a dyn Fn(&Source, &SourceWant) -> bool,
}

impl<'a> LockedWork<'a> {
    /// Whether a source still has the pin that it had when it was followed.
    fn holds(&self, need: &Need) -> bool {
        let stands =
            |entry: SourceWant| !(self.moves)(&need.source, &entry) && entry.pin(self.lock) == need.pin;
        // A source with no pin here was never read, so the result does not depend on its content.
        need.pin.is_none() || self.group.any_entry(&need.source, self.plan).is_some_and(stands)
    }

    /// The locked renders whose sources have not changed.
    pub fn renders(&self) -> Renders {
        let standing = self
            .lock
            .renders
            .iter()
            .filter(|(_, rendered)| rendered.needs.iter().all(|need| self.holds(need)));
        standing.map(|(key, rendered)| (key.clone(), rendered.clone())).collect()
    }

    /// What the group's files led to, with its key, if neither they nor their sources have changed since.
    pub fn deployment(&self) -> Option<(&'a String, &'a Followed)> {
        let mut alike = self
            .lock
            .deployments
            .iter()
            .filter(|(key, _)| key.starts_with(OF_CHART) == self.group.is_chart());
        alike.find(|(_, followed)| {
            let mut renders = followed.steps.iter().filter_map(|step| step.render.as_ref());
            !followed.lacks_verifications()
                && followed.needs().all(|need| self.holds(need))
                && renders.all(|key| {
                    self.lock
                        .renders
                        .get(key)
                        .is_some_and(|rendered| rendered.needs.iter().all(|need| self.holds(need)))
                })
                && self.group.roots.gave(followed)
        })
    }
}
