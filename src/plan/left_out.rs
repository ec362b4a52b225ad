//! What another tool's list needs and stowage cannot fetch, as a list writes it under `left_out:`.
//!
//! The readers of other tools' lists make these entries, and `stowage convert` writes them out, so that the
//! converted list fails `preflight` just as the original does.

use super::forms::keys;
use crate::util::yaml::At;

keys! {
    /// Something that is needed and that no entry fetches. Preflight fails until it is waived or deleted.
    LeftOut {
        /// What it is. A waiver matches this.
        name: String,
        /// Why no entry fetches it, and what to do.
        reason: String,
        /// Only this component needs it.
        component: Option<String>,
        /// Only this distro needs it.
        distro: Option<String>,
        /// Only these architectures need it.
        arch: Vec<At<String>>,
        /// It is listed for an unusual architecture, so `--arch` or `architectures:` settles it too.
        until_arch_is_chosen: bool,
    }
}
