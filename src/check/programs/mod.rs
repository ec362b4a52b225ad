//! Looks inside images and archives for programs that are built for another CPU than they are listed for.
//!
//! Such a program passes every checksum, and fails only when a node behind the air gap runs it. `download`
//! and `preflight` call these checks, and each result is cached in the store. Everything streams from the
//! store and blocks; nothing is unpacked to disk.

pub mod archive;
mod entries;
pub mod entrypoint;
pub mod image;
pub mod listing;
mod tracer;
mod tree;

use serde::{Deserialize, Serialize};

use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::platform::{Arch, Elf};
use crate::store::Store;
use crate::util::error::Result;

/// Changes whenever the same bytes could get another verdict.
pub const RULES_VERSION: u32 = 3;

/// What a check has found in one image or archive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// Each program that must run, and is built for another machine.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// There is evidence that an image suits the machine: a program that it starts is built for it, or
    /// its PATH has such programs and none for another machine.
    pub native: bool,
}

/// Checks one platform's manifest: its entrypoint, `commands` (each a program with its arguments),
/// and the other programs on its PATH.
pub fn image(store: &Store, manifest: &Digest, arch: Arch, commands: &[ContainerCommand]) -> Result<Verdict> {
    remembered(store, manifest, &format!("{arch} {commands:?}"), || {
        image::check(store, manifest, arch, commands)
    })
}

/// Checks the programs in a tar archive, or a program that is only compressed. Any other file passes.
pub fn archive(store: &Store, payload: &Digest, arch: Arch) -> Result<Verdict> {
    remembered(store, payload, &format!("{arch} archive"), || archive::check(store, payload, arch))
}

/// Calls `ask`, unless the store has cached the verdict on this blob and question.
fn remembered(
    store: &Store,
    digest: &Digest,
    question: &str,
    ask: impl FnOnce() -> Result<Verdict>,
) -> Result<Verdict> {
    let key = cache_key(digest, question);
    if let Some(verdict) = recall(store, &key) {
        return Ok(verdict);
    }
    let verdict = ask()?;
    remember(store, &key, &verdict);
    Ok(verdict)
}

fn cache_key(digest: &Digest, question: &str) -> String {
    let question = Digest::of(format!("{RULES_VERSION} {question}").as_bytes());
    format!("{}-{}", digest.hex(), question.short())
}

fn recall(store: &Store, key: &str) -> Option<Verdict> {
    serde_json::from_slice(&store.recall("deep", key)?).ok()
}

fn remember(store: &Store, key: &str, verdict: &Verdict) {
    store.remember("deep", key, &serde_json::to_vec(verdict).unwrap_or_default());
}

/// Every amd64 machine runs 386 programs, but not every arm64 one runs 32-bit ARM.
fn runs_on(program: Elf, arch: Arch) -> bool {
    program == Elf::For(arch) || (arch, program) == (Arch::Amd64, Elf::Other(3))
}
