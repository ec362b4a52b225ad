//! The keys of the notes that `download` leaves in an image's record, which is its entry in the store's
//! index.
//!
//! The notes say what has been measured or checked, so that a later download or preflight need not do it
//! again. Most are about the OCI manifest of one platform.

use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::Key;

/// The reference as the list spells it, where that is not its name.
pub const TYPED: Key<String> = Key::new("typed");

/// The SHA-1 of the tar that the tool crane writes for one platform, which a list may pin with `sha1:`. The
/// tar contains the reference as it was `typed`, so each spelling has its own.
pub fn sha1(manifest: &Digest, typed: &str) -> Key<String> {
    Key::new("sha1").about(typed).about(manifest.short())
}

/// Set once `download` has found that a manifest's entrypoint is no program for another machine than
/// `arch`. It holds the version of the rules that were applied, and travels in bundles with the record.
pub fn entrypoint_passed(manifest: &Digest, arch: Arch) -> Key<u32> {
    Key::new("starts").about(arch).about(manifest.hex())
}

/// Set once a download has asked for a manifest's referrers (signatures, attestations and SBOMs).
pub fn referrers_asked(manifest: &Digest) -> Key<()> {
    Key::new("referrers").about(manifest.short())
}

/// The digests of the referrers that were found then.
pub fn referrers_found(manifest: &Digest) -> Key<Vec<String>> {
    Key::new("found").about(manifest.short())
}
