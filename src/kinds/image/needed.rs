//! Turns the record of a stored image back into the list entries that would have fetched it.
//!
//! A site behind the air gap may have no lists, only the records that an imported bundle says are needed.
//! Once those are *wants* again (one entry on one architecture), `preflight --imported` and `gc` can use the
//! same checks as for lists.

use super::entry::Image;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::{Artifact, KEEPS_DIGEST};
use crate::util::error::Origin;

/// Adds a want for each of the plan's architectures that `record` has a build for, pinned to that build.
pub fn add(record: &Artifact, origin: &Origin, plan: &mut Plan) {
    let Some(name) = record.reference() else { return };
    for &arch in plan.arches.iter().filter(|arch| record.suits(**arch)) {
        // A slot is one platform's OCI manifest, and its origin is what the tag stood for upstream.
        let digest = record.slot_for(arch).map_or(record.root.digest, |slot| slot.origin);
        // A superseded image has lost its tag to a newer build, and answers only by its digest.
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
