//! The `remove` job: drops artifacts from the index by name. Their blobs stay until `gc`. What a cluster
//! uses is dropped only with the user's consent.

use std::collections::HashSet;

use super::clusters::ArtifactInUse;
use crate::model::digest::Digest;
use crate::needs::clusters::Clusters;
use crate::needs::patterns::Patterns;
use crate::store::reach;
use crate::store::{Artifact, Cause, Committed, Store, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

/// Which artifacts to remove. With no patterns, all match.
pub struct Options {
    pub patterns: Vec<String>,
    /// Remove only superseded records: those whose tag or URL now has other content.
    pub superseded: bool,
    pub consent: Consent,
    pub dry_run: bool,
}

/// Which of the records that clusters use may be dropped.
pub enum Consent {
    /// Those with these identities, which the user has seen.
    Only(HashSet<Digest>),
    All,
}

/// What `remove` dropped, or would in a dry run.
pub struct Removal {
    pub removed: Vec<Artifact>,
    /// Those of them that clusters use.
    pub in_use: Vec<ArtifactInUse>,
}

/// Drops and returns the matching artifacts, with their referrers (such as signatures) unless an artifact
/// that stays shares them.
pub fn remove(store: &Store, options: &Options, reporter: &dyn Reporter) -> Result<Removal> {
    let patterns = Patterns::new(&options.patterns)?;
    let drop_from = |next: &mut Committed, store: &Store| {
        let clusters = Clusters::read(next, store)?;
        let view = View::new(store.clone(), std::mem::take(&mut next.index.artifacts));
        let mut in_use = Vec::from_iter(clusters.kept(&view).iter().map(ArtifactInUse::of));
        let artifacts = view.artifacts;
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
        next.index.artifacts = staying;
        let identities = HashSet::<Digest>::from_iter(going.iter().map(Artifact::identity));
        in_use.retain(|used| identities.contains(&used.identity));
        Result::<_>::Ok(Removal { removed: going, in_use })
    };
    if options.dry_run {
        drop_from(&mut store.committed()?, store)
    } else {
        let writer = Writer::open(store, reporter)?;
        // The disk may be full, so let the commit use the room that the store has set aside.
        writer.release_room();
        let (removal, _) = writer.edit_all(&mut Cause::command("remove"), |_, next, _| {
            let removal = drop_from(next, &writer)?;
            require_consent(&removal.in_use, &options.consent)?;
            Ok(removal)
        })?;
        Ok(removal)
    }
}

fn require_consent(in_use: &[ArtifactInUse], consent: &Consent) -> Result<()> {
    let Consent::Only(agreed) = consent else { return Ok(()) };
    let others = in_use.iter().filter(|used| !agreed.contains(&used.identity));
    let names = Vec::from_iter(others.map(|used| format!("{} (in `{}`)", used.label, used.cluster)));
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::failed(format!("nothing was dropped, because a cluster uses {}", some_of(&names, 5)))
        .hint("run it again to be asked, or pass --yes"))
}
