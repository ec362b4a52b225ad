//! Turns an image's record back into wants, for when a store's needs must be worked out without lists.

use super::entry::Image;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::{Artifact, KEEPS_DIGEST};
use crate::util::error::Origin;

/// Adds a want for each of the plan's architectures that `record` has a build for, pinned to that build.
pub fn add(record: &Artifact, origin: &Origin, plan: &mut Plan) {
    let Some(name) = record.reference() else { return };
    for &arch in plan.arches.iter().filter(|arch| record.suits(**arch)) {
        let digest = record.slot_for(arch).map_or(record.root.digest, |slot| slot.origin);
        let mut item = Image::new(if record.superseded { name.with_digest(digest) } else { name.clone() });
        if item.digest.is_none() {
            item.digest = Some(digest);
            item.keep_digest = record.meta.has(&KEEPS_DIGEST);
            item.alternates = record.aliases.iter().filter_map(|alias| alias.parse().ok()).collect();
        }
        plan.images.push(Want {
            item,
            arch,
            components: record.components.clone(),
            origin: origin.clone(),
            only: None,
        });
    }
}
