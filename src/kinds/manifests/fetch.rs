//! Adds the images that manifests use to the plan, so that no one keeps a second list.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::discover::scan::{self, Scan, Scanner};
use crate::kinds::common::job::Job;
use crate::kinds::common::plan::{Location, Plan};
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault};
use crate::store::Kind;
use crate::util::error::{Error, Result};

/// Returns an error for each manifest that cannot be fetched and each image that stays unresolved.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    let listed = std::mem::take(&mut plan.manifests);
    let mut scans: BTreeMap<BTreeSet<String>, Vec<(Scan, Vec<Arch>)>> = BTreeMap::new();
    for wants in listed.chunk_by(|a, b| a.item == b.item) {
        let options = job.options.scan.clone();
        let mut scanner = Scanner::new(&options)?;
        let place = |error: Error| error.at(wants[0].origin.clone());
        match &wants[0].item {
            Location::Path(path) => scanner.path(path).map_err(place)?,
            Location::Url(url) => match fetch(job, url, &wants[0].components).await {
                Ok(bytes) => {
                    scanner.stream(&url.to_string(), &bytes[..]).map_err(place)?;
                    let checksum = Some(Checksum::Sha256(Digest::of(&bytes)));
                    plan.files.extend(wants.iter().filter_map(|want| want.as_file(checksum)));
                }
                Err(failure) => {
                    errors.push(place(Error::from(failure).context(url)));
                    continue;
                }
            },
        }
        let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
        scans
            .entry(wants[0].components.clone())
            .or_default()
            .push((scanner.finish().map_err(place)?, arches));
    }
    let mut scans = Vec::from_iter(scans);
    if !job.options.manifests.is_empty() {
        let scan = scan::paths(&job.options.manifests, &job.options.scan)?;
        scans.push((BTreeSet::new(), vec![(scan, plan.arches.clone())]));
    }
    for (components, scans) in &scans {
        let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
        crate::kinds::image::listed::add_all(plan, &scans, components)?;
        errors.extend(scans.into_iter().flat_map(|(scan, arches)| take_note(job, scan, arches)));
    }
    Ok(errors)
}

/// Passes on a scan's remarks and commands, and returns an error for each unresolved image.
fn take_note(job: &mut Job, scan: &Scan, arches: &[Arch]) -> Vec<Error> {
    scan.remarks().iter().for_each(|remark| job.reporter.warn(remark));
    for used in &scan.uses {
        for &arch in arches.iter().filter(|arch| used.runs_on(**arch)) {
            job.commands.entry((used.image.name(), arch)).or_default().extend(used.commands.iter().cloned());
        }
    }
    scan.unresolved.iter().map(|image| image.error()).collect()
}

async fn fetch(job: &Job, url: &HttpUrl, components: &BTreeSet<String>) -> Result<Bytes, Failure> {
    let updating = job.options.update.covers(Kind::File, components, &[&url.to_string(), &url.basename()]);
    let pin = job.lock.files.get(&url.name()).and_then(|pin| pin.digest.digest()).filter(|_| !updating);
    match pin.map(|pin| job.store.read_blob(&pin, scan::MAX_SIZE)) {
        Some(Ok(held)) => return Ok(held),
        Some(Err(_)) => {}
        None => job.may_pin()?,
    }
    let mut failure = Failure::default();
    for source in job.mirrors.for_url(url) {
        let read =
            job.client.get(&source, scan::MAX_SIZE).await.and_then(|bytes| match (pin, Digest::of(&bytes)) {
                (Some(pin), found) if pin != found => Err(Fault::said(
                    Cause::WrongBytes(None),
                    format!("wrong bytes: {}", Mismatch::new(pin, found)),
                )
                .hint("if the new content is right, run with --update")),
                _ => Ok(bytes),
            });
        match (read, &job.writer) {
            (Ok(bytes), Some(writer)) => {
                let (digest, size) = writer.put(&bytes[..], None)?;
                job.count(digest, size);
                return Ok(bytes);
            }
            (Ok(bytes), None) => return Ok(bytes),
            (Err(fault), _) => failure.push(&source, fault),
        }
    }
    Err(failure)
}
