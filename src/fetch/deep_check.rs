//! `download --deep`: refuses an image or an archive whose programs are built for another CPU than it is
//! listed for.
//!
//! `check::programs` reads the programs. This file runs that off the async threads, and turns its result into
//! the download's warnings and failures.

use std::collections::BTreeMap;

use super::job::Job;
use super::options::CodeCheck;
use crate::check::programs::{self, Verdict};
use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::net::failure::{Cause, Fault};
use crate::net::registry::PlatformManifest;
use crate::store::Store;
use crate::util::error::Result;
use crate::util::fs::blocking;

/// Looks at an image's programs, and at the `commands` that manifests run in it.
/// Returns `None` if this run does not look, or if `part` is no image.
pub async fn check_image(
    job: &Job,
    name: &str,
    part: &PlatformManifest,
    arch: Arch,
    commands: &BTreeMap<Arch, Vec<ContainerCommand>>,
) -> Result<Option<Verdict>, Fault> {
    if !part.manifest.is_image() {
        return Ok(None);
    }
    let commands = commands.get(&arch).cloned().unwrap_or_default();
    let digest = part.manifest.digest();
    check(job, name, arch, move |store| programs::image(store, &digest, arch, &commands)).await
}

pub async fn check_archive(job: &Job, name: &str, digest: Digest, arch: Arch) -> Result<(), Fault> {
    check(job, name, arch, move |store| programs::archive(store, &digest, arch)).await.map(drop)
}

async fn check(
    job: &Job,
    name: &str,
    arch: Arch,
    look: impl FnOnce(&Store) -> Result<Verdict> + Send + 'static,
) -> Result<Option<Verdict>, Fault> {
    let Some(writer) = job.writer.clone().filter(|_| job.options.code_check == CodeCheck::Everything) else {
        return Ok(None);
    };
    let verdict = {
        let _core = job.cores.acquire().await;
        blocking(move || look(&writer)).await.map_err(Fault::unusable)?
    };
    for warning in verdict.warnings.iter() {
        job.warn(name, format!("{name} for {arch}: {warning}"));
    }
    if verdict.faults.is_empty() {
        return Ok(Some(verdict));
    }
    Err(Fault::said(Cause::WrongArch, verdict.faults.join("; ")).hint(hint(arch)))
}

pub fn hint(arch: Arch) -> String {
    format!("leave {arch} out with `arch:`, or add an alternate that is really built for it")
}
