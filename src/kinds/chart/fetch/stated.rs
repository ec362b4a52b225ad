//! The `sha256:` and the digests that entries under `charts:` state, and how `upgrade` finds those of a new version.

use std::collections::HashMap;

use futures_util::future::LocalBoxFuture;

use super::ChartFetch;
use crate::fetch::stated::{ChecksumSource, Restating, StatedChecksum};
use crate::kinds::chart::entry::{Chart, ChartSource};
use crate::net::failure::Failure;
use crate::plan::want::Want;
use crate::util::sync::Memo;

/// A part of a chart whose digest a list may state.
enum ChartPart<'a> {
    Archive(&'a Want<Chart>),
    /// Its manifest in the registry at this position of its sources.
    Manifest(&'a Want<Chart>, usize),
}

pub fn checksums(wants: &[Want<Chart>]) -> Vec<StatedChecksum<'_>> {
    let mut stated = Vec::new();
    for want in wants.iter().filter(|want| want.own.is_none()) {
        let subject =
            |place: String| want.version.iter().fold(place, |place, version| format!("{place} {version}"));
        if let Some(digest) = want.sha256 {
            stated.push(StatedChecksum::new(
                want,
                subject(want.path()),
                digest.hex(),
                ChartPart::Archive(want),
            ));
        }
        for (position, source) in want.sources.iter().enumerate() {
            if let ChartSource::Registry(reference) = source
                && let Some(digest) = reference.digest
            {
                let part = ChartPart::Manifest(want, position);
                stated.push(StatedChecksum::new(want, subject(source.name()), digest.hex(), part));
            }
        }
    }
    stated
}

impl ChecksumSource for ChartPart<'_> {
    fn current<'a>(&'a self, with: &'a Restating<'a>) -> LocalBoxFuture<'a, Result<Option<String>, Failure>> {
        Box::pin(async move {
            let (Self::Archive(want) | Self::Manifest(want, _)) = self;
            let mut unpinned = Want::clone(want);
            unpinned.item.sha256 = None;
            if let Self::Manifest(_, position) = self {
                unpinned.item.sources = vec![want.sources[*position].clone()];
            }
            for source in &mut unpinned.item.sources {
                if let ChartSource::Registry(reference) = source {
                    reference.digest = None;
                }
            }
            let charts =
                ChartFetch { job: with.resolving, indexes: Memo::default(), by_path: HashMap::new() };
            let (taken, ..) = charts.take(&unpinned).await?;
            let digest = match self {
                Self::Archive(_) => Some(taken.pin.digest),
                Self::Manifest(..) => taken.pin.manifest,
            };
            Ok(digest.map(|digest| digest.hex()))
        })
    }
}
