//! `/epirepo`: Epiphany's layout, for one distro and architecture.

use super::content::{Answer, Refusal};
use super::snapshot::Snapshot;
use crate::error::Result;

/// What is derived from one snapshot, at `snapshot.epirepo`.
#[derive(Default)]
pub struct Cache {}

/// Runs before the server listens; `choice` is `--epirepo DISTRO/ARCH`.
pub fn check(_snapshot: &Snapshot, _choice: Option<&str>) -> Result<()> {
    Ok(())
}

/// `path` is decoded and lacks `/epirepo`: it is empty, or starts with `/`. It may block.
pub fn answer(_snapshot: &Snapshot, _choice: Option<&str>, _path: &str, _query: Option<&str>) -> Answer {
    Err(Refusal::miss("the store has nothing for Epiphany"))
}
