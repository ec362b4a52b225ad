//! Cross-built images, whose config says another architecture than their index and their code.
//!
//! Runtimes go by the index, so such an image runs. But a wrong image looks just the same until
//! its code has been read. That it has been is noted in the lock and in the record.

use crate::check::finding::{Finding, Problem, Reason, Subject};
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::digest::Digest;
use crate::model::platform::{Arch, Platform};

pub const HINT: &str = "if it is cross-built, `stowage download --deep` lets its code decide; else leave that architecture out with `arch:`, or add an alternate that is really built for it";

/// Under which the lock has the manifests of an image whose code was found to be for `arch`.
pub fn key(name: &str, arch: Arch) -> PinKey {
    PinKey::new("images/code", name, Some(arch))
}

pub fn is_locked(lock: &Lock, name: &str, arch: Arch, manifest: &Digest) -> bool {
    lock.sources.0.get(&key(name, arch)).is_some_and(|checked| checked.contains(&manifest.to_string()))
}

pub fn message(name: &str, arch: Arch, config: &Platform) -> String {
    format!("{name}: its config says {config}, but its index and its code are for {arch}")
}

pub fn warning(subject: &Subject, arch: Arch, config: &Platform) -> Finding {
    Finding {
        names_arch: true,
        ..subject.warning("mislabelled-config", message(&subject.name, arch, config))
    }
}

pub fn refusal(config: &Platform) -> Problem {
    Reason::WrongArch.because(format!("its config says {config}")).hint(HINT)
}
