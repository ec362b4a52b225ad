//! Reads from the lock file what holds for an image entry: its pin, and the tags that a `tags:` filter stands
//! for.
//!
//! A *pin* is the digest that an image's name is fixed to, either by `digest:` in the list or by the lock. An
//! *alternate* is another name that the entry gives for the same image. `download` and `preflight` both ask
//! here, so they agree on which build is meant.

use super::entry::Image;
use super::pin::{ArchPin, sources_key, tags_key};
use crate::lock::document::Lock;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::util::error::Error;

impl Lock {
    /// Why the lock's pin no longer holds, if it was taken from an alternate that has been changed.
    pub fn image_change(&self, want: &Want<Image>) -> Option<Error> {
        let listed = || Vec::from_iter(want.alternates.iter().map(ToString::to_string));
        (want.digest.is_none() && !self.sources.0.is_empty())
            .then(|| self.sources.change(&sources_key(want), &listed(), None))?
    }

    /// The pin that holds for an image: what `allow_mismatch` accepted, else the list's, else the lock's.
    pub fn image_pin(&self, want: &Want<Image>) -> Option<ArchPin> {
        let locked = self.images.get(&want.reference.name()).and_then(|pins| pins.get(want.arch));
        let Some(listed) = want.digest else { return locked.filter(|_| self.image_change(want).is_none()) };
        let excused = |pin: &ArchPin| {
            want.allow_mismatch && pin.accepted.iter().any(|accepted| accepted.pinned == listed.to_string())
        };
        let standing = locked.filter(|pin| pin.digest == listed || excused(pin));
        Some(standing.unwrap_or(ArchPin { digest: listed, source: None, accepted: Vec::new() }))
    }

    /// Replaces each image that has `tags:` with one for each tag that the lock chose for it.
    /// Those that the lock does not know are taken out of the plan and returned.
    pub fn expand_tags(&self, plan: &mut Plan) -> crate::util::error::Result<Vec<Want<Image>>> {
        let ranges = Vec::from_iter(plan.images.extract_if(.., |want| want.tags.is_some()));
        if ranges.is_empty() {
            return Ok(ranges);
        }
        let mut unknown = Vec::new();
        for want in ranges {
            let Some(tags) = tags_key(&want).and_then(|key| self.tags.get(&key)) else {
                unknown.push(want);
                continue;
            };
            plan.images.extend(tags.iter().map(|tag| {
                let mut tagged = want.clone();
                tagged.item.tags = None;
                tagged.item.typed = format!("{}:{tag}", want.typed);
                tagged.item.reference = want.reference.with_tag(tag);
                tagged.item.alternates =
                    want.alternates.iter().map(|alternate| alternate.with_tag(tag)).collect();
                tagged
            }));
        }
        plan.merge_equal()?;
        Ok(unknown)
    }
}
