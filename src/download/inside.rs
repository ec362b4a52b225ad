//! `--deep`: refuses what holds code for another machine.

use super::Job;
use crate::deep::{self, Verdict};
use crate::digest::Digest;
use crate::error::Result;
use crate::fs::blocking;
use crate::http::{Cause, Fault};
use crate::oci::Part;
use crate::platform::Arch;
use crate::store::Store;

pub async fn check_image(job: &Job, name: &str, part: &Part, arch: Arch) -> Result<(), Fault> {
    if !part.manifest.is_image() {
        return Ok(());
    }
    let commands = job.commands.get(&(name.to_owned(), arch)).cloned().unwrap_or_default();
    let digest = part.manifest.digest();
    check(job, name, arch, move |store| deep::image(store, &digest, arch, &commands)).await
}

pub async fn check_archive(job: &Job, name: &str, digest: Digest, arch: Arch) -> Result<(), Fault> {
    check(job, name, arch, move |store| deep::archive(store, &digest, arch)).await
}

async fn check(
    job: &Job,
    name: &str,
    arch: Arch,
    look: impl FnOnce(&Store) -> Result<Verdict> + Send + 'static,
) -> Result<(), Fault> {
    let Some(writer) = job.writer.clone().filter(|_| job.options.deep) else { return Ok(()) };
    let verdict = {
        let _core = job.cores.acquire().await;
        blocking(move || look(&writer)).await.map_err(Fault::unusable)?
    };
    verdict.warnings.iter().for_each(|warning| job.reporter.warn(&format!("{name} for {arch}: {warning}")));
    if verdict.faults.is_empty() {
        return Ok(());
    }
    Err(Fault::said(Cause::WrongArch, verdict.faults.join("; "))
        .hint(format!("leave {arch} out with `arch:`, or add an alternate that is really built for it")))
}
