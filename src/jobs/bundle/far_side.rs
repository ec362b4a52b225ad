//! For `export --since`: works out which blobs the *far side*, the store that will import a bundle, has already.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::peek::{self, Peek};
use crate::jobs::report::document::{ReportedArtifact, SiteReport};
use crate::jobs::upkeep::inventory::Inventory;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::store::{Graph, Store};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{count, join};

/// The topic under which a store remembers the manifests that an export has cut down.
pub const CUT_MANIFESTS: &str = "cut-manifests";
/// The limit for a report or an inventory.
const MAX_SIZE: u64 = 256 << 20;

/// One argument of `--since`.
pub enum Since {
    Store(Store),
    Bundle(Box<Peek>),
    Inventory(Inventory),
    Report(Box<SiteReport>),
}

impl Since {
    pub fn read(path: &Path) -> Result<Self> {
        if Store::is_meant(path) {
            return Store::open(path).map(Self::Store);
        }
        if peek::is_bundle(path) {
            return Ok(Self::Bundle(Box::new(peek::peek(path, false)?)));
        }
        let text = crate::util::text::read(path, MAX_SIZE)?;
        match SiteReport::parse(&text, path)? {
            Some(report) => Ok(Self::Report(Box::new(report))),
            None => Inventory::parse(&text, path).map(Self::Inventory),
        }
    }
}

/// What is known of the far side.
pub struct FarSide {
    /// The blobs that it is taken to have when the bundle arrives.
    pub blobs: HashSet<Digest>,
    pub reports: Vec<(PathBuf, SiteReport)>,
}

impl FarSide {
    /// Reads the arguments of `--since`. `label` is that of the new bundle, if it has one.
    pub fn read(
        store: &Store,
        since: &[PathBuf],
        label: Option<&str>,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let mut blobs = HashSet::new();
        let mut reports = Vec::new();
        for path in since {
            match Since::read(path)? {
                Since::Store(other) => blobs.extend(other.surely(|| Inventory::of(&other))?.blobs),
                Since::Inventory(inventory) => blobs.extend(inventory.blobs),
                Since::Bundle(earlier) => {
                    let graph =
                        Graph::walk(earlier.index.roots(), |root| exported_manifest(store, root.digest));
                    blobs.extend(graph.blobs.iter().map(|blob| blob.descriptor.digest));
                    blobs.extend(earlier.carried);
                }
                Since::Report(report) => {
                    warn_of(path, &report, label, reporter);
                    reports.push((path.clone(), *report));
                }
            }
        }
        // Two reports are of two stores, or of one at two times. The bundle must suit either.
        if reports.len() > 1 {
            let files = join(reports.iter().map(|(path, _)| path.display()));
            reporter.warn(&format!("the bundle leaves out only what each of these reports has: {files}"));
        }
        let of_each = reports.iter().map(|(_, report)| reported_blobs(store, report, label));
        blobs.extend(of_each.reduce(|common, next| &common & &next).unwrap_or_default());
        for digest in reports.iter().flat_map(|(_, report)| &report.damaged) {
            blobs.remove(digest);
        }
        Ok(Self { blobs, reports })
    }
}

fn warn_of(path: &Path, report: &SiteReport, label: Option<&str>, reporter: &dyn Reporter) {
    let path = path.display();
    let labels = report.labels();
    if let Some(label) = label.filter(|label| !labels.is_empty() && !labels.contains(*label)) {
        reporter.warn(&format!(
            "{path} is from a store with the needs `{}`, and none called `{label}`; only that store can import this bundle",
            join(&labels)
        ));
    }
    if !report.damaged.is_empty() {
        reporter.warn(&format!(
            "the store of {path} has {}; run `stowage verify --repair` there before the import",
            count(report.damaged.len(), "missing or damaged blob")
        ));
    }
}

/// The blobs that a report's site has and will keep, as far as this store can work them out.
///
/// The site may run `gc` before the bundle arrives, so only what its needs keep counts. If it has a need with the
/// bundle's label, only that one counts: any other may be replaced first.
fn reported_blobs(store: &Store, report: &SiteReport, label: Option<&str>) -> HashSet<Digest> {
    let own_label = label.filter(|label| report.labels().contains(*label));
    let stays = |artifact: &&ReportedArtifact| match own_label {
        Some(label) => artifact.needed_by.contains(label),
        None if report.needs.is_empty() => !artifact.superseded && !artifact.pushed,
        None => !artifact.needed_by.is_empty(),
    };
    let manifests = report.artifacts.iter().filter(stays).flat_map(ReportedArtifact::manifests);
    let roots = Vec::from_iter(manifests.map(|digest| Descriptor::new("", digest, 0)));
    // Nothing is assumed below a manifest that this store no longer has, or that the site could not read.
    let graph = Graph::walk(&roots, |manifest| match report.damaged.contains(&manifest.digest) {
        true => Err(Error::failed("it is damaged at the site")),
        false => exported_manifest(store, manifest.digest),
    });
    graph.blobs.iter().map(|blob| blob.descriptor.digest).collect()
}

/// A manifest that an earlier bundle names: one of the store's, or one that was cut down for that bundle.
fn exported_manifest(store: &Store, digest: Digest) -> Result<Manifest> {
    store.manifest(&digest).or_else(|error| {
        let remembered = store.recall(CUT_MANIFESTS, &digest.hex()).filter(|raw| Digest::of(raw) == digest);
        Manifest::parse_verified(digest, remembered.ok_or(error)?.into())
    })
}
