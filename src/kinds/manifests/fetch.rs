//! Adds the images that manifests use to the plan, so that no one keeps a second list.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::discover::scan::{self, Scan, Scanner};
use crate::kinds::common::download::job::Job;
use crate::kinds::common::entries::plan::Plan;
use crate::kinds::common::entries::want::Location;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first_of};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;

/// Returns an error for each manifest that cannot be fetched and each image that stays unresolved.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    let listed = std::mem::take(&mut plan.manifests);
    let mut scans: BTreeMap<BTreeSet<String>, Vec<(Scan, Vec<Arch>)>> = BTreeMap::new();
    for wants in listed.chunk_by(|a, b| a.item == b.item) {
        let place = |error: Error| error.at(wants[0].origin.clone());
        let content = match &wants[0].item {
            Location::Path(_) => Bytes::new(),
            Location::Url(url) => match fetch(job, url, &wants[0].components).await {
                Ok((digest, bytes)) => {
                    let checksum = Some(Checksum::Sha256(digest));
                    job.proven.insert((url.name(), digest));
                    plan.files.extend(wants.iter().filter_map(|want| want.as_file(checksum)));
                    bytes
                }
                Err(failure) => {
                    errors.push(place(Error::from(failure).context(url)));
                    continue;
                }
            },
        };
        let (location, options) = (wants[0].item.clone(), job.options.scan.clone());
        let scan = blocking(move || {
            let mut scanner = Scanner::new(&options)?;
            match location {
                Location::Path(path) => scanner.path(&path)?,
                Location::Url(url) => scanner.stream(&url.to_string(), &content[..])?,
            }
            scanner.finish()
        });
        let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
        scans.entry(wants[0].components.clone()).or_default().push((scan.await.map_err(place)?, arches));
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

async fn fetch(job: &Job, url: &HttpUrl, components: &BTreeSet<String>) -> Result<(Digest, Bytes), Failure> {
    let updating = job.options.update.covers("file", components, &[&url.to_string(), &url.basename()]);
    let pin = job.lock.files.get(&url.name()).and_then(|pin| pin.digest.digest()).filter(|_| !updating);
    match pin {
        Some(pin) if let Ok(held) = job.read(move |store| store.read_blob(&pin, scan::MAX_SIZE)).await => {
            return Ok((pin, held));
        }
        Some(_) => {}
        None => job.may_pin()?,
    }
    let get = async |source: &HttpUrl| {
        let bytes = job.client.get(source, scan::MAX_SIZE).await?;
        match (pin, blocking(move || Ok((Digest::of(&bytes), bytes))).await.map_err(Fault::local)?) {
            (Some(pin), (found, _)) if pin != found => Err(Fault::said(
                Cause::WrongBytes(None),
                format!("wrong bytes: {}", Mismatch::new(pin, found)),
            )
            .hint("if the new content is right, run with --update")),
            (_, read) => Ok(read),
        }
    };
    let (_, (digest, bytes)) = first_of(&job.mirrors.for_url(url), get).await?;
    if let Some(writer) = job.writer.clone() {
        let content = bytes.clone();
        job.count(digest, blocking(move || writer.put(&content[..], None)).await?.1);
    }
    Ok((digest, bytes))
}
