//! The `remove` job: drops artifacts from the index by name. Their blobs stay until `gc`.

use crate::needs::patterns::Patterns;
use crate::store::reach;
use crate::store::{Artifact, Cause, Index, Store, Writer};
use crate::util::error::Result;
use crate::util::progress::Reporter;

/// Which artifacts to remove. With no patterns, all match.
pub struct Options {
    pub patterns: Vec<String>,
    /// Remove only superseded records: those whose tag or URL now has other content.
    pub superseded: bool,
    pub dry_run: bool,
}

/// Drops and returns the matching artifacts, with their referrers (such as signatures) unless an artifact
/// that stays shares them.
pub fn remove(store: &Store, options: &Options, reporter: &dyn Reporter) -> Result<Vec<Artifact>> {
    let patterns = Patterns::new(&options.patterns)?;
    let drop_from = |index: &mut Index| {
        let artifacts = std::mem::take(&mut index.artifacts);
        let (matched, mut staying) =
            if options.patterns.is_empty() { (artifacts, Vec::new()) } else { patterns.split(artifacts)? };
        let (mut going, current): (Vec<_>, Vec<_>) =
            matched.into_iter().partition(|artifact| artifact.superseded || !options.superseded);
        staying.extend(current);
        // Take out the referrers of what goes, and put back those that are also about something that stays.
        let (referrers, mut staying) = reach::referrers_of(store, &going, staying);
        let (shared, orphans) = reach::referrers_of(store, &staying, referrers);
        staying.extend(shared);
        going.extend(orphans);
        index.artifacts = staying;
        Ok(going)
    };
    if options.dry_run {
        drop_from(&mut store.index()?)
    } else {
        let writer = Writer::open(store, reporter)?;
        // The disk may be full, so let the commit use the room that the store has set aside.
        writer.release_room();
        writer.edit(&Cause::command("remove"), drop_from)
    }
}
