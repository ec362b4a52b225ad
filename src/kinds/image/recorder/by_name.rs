//! Finds the listed entry that answers a pull, in a time that does not depend on the length of the lists.
//!
//! A *want* is what an entry asks for on one architecture. A *selector* is a tag or a digest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::kinds::image::entry::Image;
use crate::kinds::image::listed::Listed;
use crate::model::reference::Reference;
use crate::plan::scope::Wanted;
use crate::plan::want::Want;
use crate::recording::Known;
use crate::util::sync::Shared;

/// The names of the entries that answer in one repository, by selector.
type Selectors = BTreeMap<String, BTreeSet<String>>;

/// The images of one [`Known`], with those that were added since.
#[derive(Default)]
struct ImagesByName {
    wants: HashMap<String, Vec<Want<Image>>>,
    /// Each repository, under the [`last_word`] of its path.
    repositories: HashMap<String, BTreeMap<String, Selectors>>,
    /// How many plans of [`Known::added`] are in here.
    additions: usize,
}

/// The part of a repository's path that all its spellings have, whether short, flat or behind a prefix.
fn last_word(path: &str) -> &str {
    path.rsplit(['/', '-']).next().unwrap_or_default()
}

impl ImagesByName {
    fn of(wants: &[Want<Image>]) -> Self {
        let mut images = Self::default();
        for want in wants {
            images.insert(want);
        }
        images
    }

    /// Returns all wants of the same name.
    fn insert(&mut self, want: &Want<Image>) -> &mut Vec<Want<Image>> {
        let own = want.reference.name();
        for name in want.alternates.iter().chain([&want.reference]) {
            let alike = self.repositories.entry(last_word(&name.repository).to_owned()).or_default();
            let selectors = alike.entry(name.repo()).or_default();
            for selector in name.tag.clone().into_iter().chain(want.digest.map(|digest| digest.to_string())) {
                selectors.entry(selector).or_default().insert(own.clone());
            }
        }
        let wants = self.wants.entry(own).or_default();
        wants.push(want.clone());
        wants
    }

    fn take_in_additions(&mut self, known: &Known) {
        let added = known.added.borrow();
        for want in added[self.additions..].iter().flat_map(|plan| &plan.images) {
            let wants = self.insert(want);
            // A recorded entry has no option that could disagree with another entry's.
            let mut merged = wants.clone();
            if Image::merge(&mut merged).is_ok() {
                *wants = merged;
            }
        }
        self.additions = added.len();
    }

    fn named(&self, name: &str) -> Vec<Want<Image>> {
        self.wants.get(name).cloned().unwrap_or_default()
    }

    /// The wants that bear on a pull from `path`: those with its selector in any repository that it could mean.
    /// A repository without that selector gives one other entry, since its presence may hide another repository.
    fn near(&self, path: &str, image: &Reference) -> Vec<Want<Image>> {
        let selector =
            image.digest.map(|digest| digest.to_string()).or(image.tag.clone()).unwrap_or_default();
        let mut names = BTreeSet::new();
        for selectors in self.repositories.get(last_word(path)).into_iter().flat_map(BTreeMap::values) {
            names.extend(selectors.get(&selector).or(selectors.values().next()).into_iter().flatten());
        }
        names.into_iter().flat_map(|name| self.named(name)).collect()
    }
}

/// What the lists ask for, on each architecture, in the entry that answers a pull of `image`. Empty if no
/// entry does. `written` is the repository as the client wrote it, if it gave no registry.
pub fn listed(known: &Known, image: &Reference, written: Option<&str>) -> Vec<Want<Image>> {
    let plan = &known.needs.plan;
    // Each `Known` has a view of its own, whose cache therefore lasts as long as its plan.
    let shared = known.view.derived(|| Shared::new(ImagesByName::of(&plan.images)));
    let mut images = shared.get();
    images.take_in_additions(known);
    let own = images.named(&image.name());
    if !own.is_empty() && written.is_none() {
        return own;
    }
    let near = images.near(written.unwrap_or(&image.repository), image);
    let find = |arch| Listed::new(&near, arch, |want| Vec::from_iter(want.digest)).find(image, written).ok();
    let found = plan.arches.iter().copied().find_map(find);
    found.map(|want| images.named(&want.reference.name())).unwrap_or_default()
}
