//! The images that `gc --unlisted` keeps as a precaution, beyond those that a checked pull uses.

use std::collections::BTreeMap;

use crate::check::needs::Needs;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::{Artifact, Kind, View};
use crate::util::progress::Reporter;
use crate::util::wording::join;

/// Each listed or scanned image, with the build that its pin names. Where it is not known what the lists
/// need, every image that they might need is kept, with a warning.
pub fn of<'a>(needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
    let keeping = |what: String, why: &str| reporter.warn(&format!("keeping {what}, since {why}"));
    let images = || view.current().filter(|held| held.kind == Kind::Image);
    let members = |name: &Reference| {
        let repo = view.names().repos().get(&name.exact_path());
        repo.into_iter()
            .flat_map(|repo| &repo.members)
            .map(|position| &view.artifacts[*position])
            .filter(|held| held.kind == Kind::Image)
    };
    let mut kept = Vec::new();
    for repo in BTreeMap::from_iter(
        needs.unexpanded.images.iter().map(|want| (want.reference.repo(), &want.reference)),
    )
    .into_values()
    {
        keeping(format!("every tag of {}", repo.repo()), "the lock does not say which `tags:` chose");
        kept.extend(members(repo).filter(|held| !held.superseded));
    }
    // `manifests:` may use other images under other flags. The lock has those, if it has any images.
    if !needs.deployed_known {
        keeping("every image".into(), "not all that `manifests:` uses can be told");
        kept.extend(images());
    } else if !needs.deployed.is_empty() && needs.lock.images.is_empty() {
        keeping(format!("every image of {}", join(&needs.deployed)), "`manifests:` may use it");
        kept.extend(images().filter(|held| !held.components.is_disjoint(&needs.deployed)));
    }

    let listed =
        needs.plan.images.iter().map(|want| (want.reference.clone(), want.arch, needs.lock.image_pin(want)));
    let scanned = needs.lock.images.iter().filter(|(_, pins)| pins.scanned || !needs.deployed.is_empty());
    let scanned = scanned.filter_map(|(name, pins)| Some((name.parse::<Reference>().ok()?, pins)));
    let scanned = scanned.flat_map(|(name, pins)| Arch::ALL.map(|arch| (name.clone(), arch, pins.get(arch))));
    for (name, arch, pin) in listed.chain(scanned) {
        let own = view.held(Kind::Image, &name.name());
        kept.extend(own);
        // The tag may have moved on from its pin. Of the records that have the pinned build, keep the one
        // with the most platforms.
        let meets = |held: &&Artifact| {
            let builds = held.slot_for(arch).map(|slot| [slot.origin, slot.manifest.digest, held.digest()]);
            builds.zip(pin.as_ref()).is_some_and(|(builds, pin)| builds.contains(&pin.digest))
        };
        if pin.is_some() && own.filter(meets).is_none() {
            kept.extend(members(&name).filter(meets).max_by_key(|held| held.slots.len()));
        }
    }
    kept
}
