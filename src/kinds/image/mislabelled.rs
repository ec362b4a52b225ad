//! Handles cross-built images whose config names the wrong architecture.
//!
//! An image states its architecture twice: in the OCI index that lists its platforms, and in each platform's
//! config. A cross-build may leave the builder's architecture in the config. Runtimes go by the index, so
//! such an image runs. But an image that really is for the wrong architecture looks the same, so both are
//! refused until `download --deep` has read the programs inside. That result is noted in the lock file and in
//! the store's record of the image, so that `--deep` is needed only once.

use crate::check::finding::{Finding, Problem, Reason, Subject};
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::digest::Digest;
use crate::model::platform::{Arch, Platform};

pub const HINT: &str = "if it is cross-built, `stowage download --deep` lets its code decide; else leave that architecture out with `arch:`, or add an alternate that is really built for it";

/// The lock's key for those manifests of an image whose code was found to be for `arch`.
pub fn key(name: &str, arch: Arch) -> PinKey {
    PinKey::new("images/code", name, Some(arch))
}

/// Whether the lock says that this manifest's code is for `arch`.
pub fn is_locked(lock: &Lock, name: &str, arch: Arch, manifest: &Digest) -> bool {
    lock.sources.0.get(&key(name, arch)).is_some_and(|checked| checked.contains(&manifest.to_string()))
}

pub fn message(name: &str, arch: Arch, config: &Platform) -> String {
    format!("{name}: its config says {config}, but its index and its code are for {arch}")
}

/// The warning for an image that is accepted in spite of its config.
pub fn warning(subject: &Subject, arch: Arch, config: &Platform) -> Finding {
    Finding {
        names_arch: true,
        ..subject.warning("mislabelled-config", message(&subject.name, arch, config))
    }
}

/// The failure for an image whose config states another architecture, and whose code is not known to be
/// right.
pub fn refusal(config: &Platform) -> Problem {
    Reason::WrongArch.because(format!("its config says {config}")).hint(HINT)
}
