//! Holds what is needed against the lists, the sources, a store and a running registry.

pub mod compare;
pub mod formats;
pub mod registry;
pub mod store;
mod upstream;
mod waive;

use std::path::PathBuf;

use crate::discover::scan;
use crate::kinds::common::finding::Finding;
use crate::kinds::common::mirrors::Mirrors;
use crate::kinds::common::needs::Needs;
use crate::kinds::common::plan::Selection;
use crate::kinds::common::report::Report;
use crate::kinds::manifests::{read, unlisted};
use crate::lists::Lists;
use crate::net::http::Client;
use crate::store::Store;
use crate::store::names::Style;
use crate::util::error::{Error, Result};

pub struct Request {
    /// `None`: only the manifests' images are needed.
    pub lists: Option<Lists>,
    pub selection: Selection,
    /// Those of the flags, to try before the lists' own.
    pub mirrors: Mirrors,
    pub lock: Option<PathBuf>,
    pub manifests: Vec<PathBuf>,
    pub scan: scan::Options,
    pub upstream: bool,
    pub store: Option<PathBuf>,
    pub deep: bool,
    /// A host or URL, and how nodes spell names there.
    pub registry: Option<(String, Style)>,
    /// Globs of findings to let pass.
    pub ignore: Vec<String>,
}

pub async fn run(request: &Request, client: &Client) -> Result<Report> {
    let mut report = Report::default();
    let store = request.store.as_deref().map(Store::open).transpose()?;
    let index = store.as_ref().map(Store::index).transpose()?;
    let held = store.as_ref().zip(index.as_ref());
    let needs = Needs::gather(&read::Sources { request, client, held }, &mut report).await?;
    let waivers = waive::Waivers::new(&needs.plan.waivers, &request.ignore)?;
    unlisted::charts(&needs, held, &request.scan, &mut report);
    needs.describe(&mut report);
    let shown = |finding: &Finding| finding.arch.is_none_or(|arch| needs.plan.arches.contains(&arch));
    if report.subjects.is_empty() && needs.plan.packages.is_empty() && !report.missing.iter().any(shown) {
        let arches = crate::util::wording::join(&needs.plan.arches);
        return Err(Error::invalid(format!("there is nothing to check for {arches}"))
            .hint("check -r, --manifests, --arch, --component and --distro"));
    }
    if request.upstream {
        report.checked.against.push("upstream");
        upstream::check(&needs, request.lock.as_deref(), client, &mut report).await?;
    } else {
        report.not_checked("that the sources still have it (--upstream)");
    }
    if let Some((store, index)) = held {
        report.checked.against.push("store");
        store::check(&needs, store, index, request.deep, &mut report)?;
    } else {
        report.not_checked("that a store holds it (--store)");
    }
    if let Some((address, style)) = &request.registry {
        report.checked.against.push("registry");
        registry::check(&needs, address, *style, client, &mut report).await?;
    } else {
        report.not_checked("that a registry serves it (--registry)");
    }
    if needs.plan.images.iter().any(|want| want.referrers || want.verify_key.is_some()) {
        report.not_checked("that the images' signatures and other referrers are mirrored");
    }
    if !request.deep {
        report.not_checked("the code inside images and archives (--store with --deep)");
    }
    report.settle();
    let whole = request.selection.components.is_empty() && request.selection.distros.is_empty();
    waivers.apply(&mut report, &needs.plan.arches, whole);
    Ok(report)
}
