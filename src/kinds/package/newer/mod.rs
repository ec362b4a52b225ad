//! What `outdated` and `upgrade` ask of deb and rpm packages.
//!
//! An entry that states a version, as `kubelet=1.34.1-1.1` does, moves as an image's tag does: `stated` answers
//! for it. The version of any other package, listed or only needed, is in the lock alone: `pinned` finds the
//! newer builds, and `trial` asks the solver whether they install.

mod order;
mod pinned;
mod stated;
mod trial;

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::entry::PackageSpec;
use super::{Target, schema, targets};
use crate::lock::document::Lock;
use crate::plan::Plan;
use crate::plan::forms::Entry;
use crate::plan::list::Component;
use crate::versions::{Choice, EntryText, Item, Newer, Part, SingleEntry, Survey, Versions};
use stated::{PackageLookup, StatedVersion};

const NOUN: &str = "package";

/// The [`Versions`] of deb and rpm packages.
pub struct PackageVersions;

impl Versions for PackageVersions {
    fn entries(&self, block: &Component) -> Vec<SingleEntry> {
        let mut singles = Vec::new();
        for (distro, entries) in &block.packages {
            for entry in entries {
                let packages = [(distro.clone(), vec![entry.clone()])].into();
                singles.push(SingleEntry::new(entry.line(), Component { packages, ..Component::default() }));
            }
        }
        singles
    }

    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>)) {
        for entry in entry.packages.values_mut().flatten() {
            let mut package = schema::Package::clone(entry);
            if let Some(text) = &mut package.name {
                visit(EntryText { key: "name", part: Some(Part::Whole), text });
            }
            if let Some(text) = &mut package.url {
                visit(EntryText { key: "url", part: Some(Part::Path), text });
            }
            *entry = Entry::new(entry.line(), package);
        }
    }

    fn items(&self, plan: &Plan, _: &Lock) -> Vec<Item> {
        targets(plan).iter().flat_map(items_of).collect()
    }

    fn newer_pins<'a>(&self, survey: &'a Survey<'a>, plan: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        Box::pin(async move {
            let mut answers = Vec::new();
            // One distro at a time, since the indexes of all its architectures are in memory together.
            for chosen in targets(plan).chunk_by(|left, right| left.name == right.name) {
                let mut whole = targets(survey.whole_plan);
                whole.retain(|target| target.name == chosen[0].name);
                // `--arch` may name an architecture that the lists do not.
                let others = targets(plan).into_iter().filter(|target| target.name == chosen[0].name);
                let others = others.filter(|target| whole.iter().all(|known| known.arch != target.arch));
                let others = Vec::from_iter(others);
                whole.extend(others);
                answers.extend(pinned::newer(survey, chosen, &whole).await);
            }
            answers
        })
    }
}

fn items_of(target: &Target<'_>) -> Vec<Item> {
    let distro = Rc::new(target.distro.clone());
    let mut items = Vec::new();
    for want in &target.wants {
        let stated = StatedVersion::of(target.format, &want.spec);
        let choice = match (&stated, &want.spec) {
            _ if want.own.is_some() => Choice::Own,
            (Some(stated), _) => Choice::Exact(stated.version.clone()),
            (None, PackageSpec::Url(..)) => Choice::Unlisted,
            (None, PackageSpec::Named(_)) => Choice::Follows,
        };
        let label = format!("{}/{}", target.name, want.spec);
        items.push(Item {
            noun: NOUN,
            name: stated
                .as_ref()
                .map_or(label.clone(), |stated| format!("{}/{}", target.name, stated.name())),
            label,
            choice,
            arch: want.arch,
            origin: want.origin.clone(),
            components: want.components.clone(),
            is_kubernetes: stated.is_some_and(|stated| order::is_kubernetes(stated.name())),
            is_listed_elsewhere: false,
            lookup: Rc::new(PackageLookup { want: (*want).clone(), distro: distro.clone() }),
        });
    }
    items
}
