//! `/deb/`, `/rpm/` and `/keys/`: the store's packages as repositories.

use std::net::IpAddr;
use std::path::Path;

use super::content::{Answer, Refusal};
use super::log::Log;
use super::snapshot::Snapshot;
use crate::error::Result;

/// What is derived from one snapshot, at `snapshot.packages`.
#[derive(Default)]
pub struct Cache {}

/// What outlives snapshots.
pub struct Packages {}

impl Packages {
    /// Runs before the server listens; `state` is `--state`.
    pub fn start(_snapshot: &Snapshot, _state: Option<&Path>, _log: &Log) -> Result<Self> {
        Ok(Self {})
    }

    /// `path` is whole and decoded, such as `/deb/debian-12/dists/…`. It may block.
    pub fn answer(&self, _snapshot: &Snapshot, _peer: IpAddr, _path: &str) -> Answer {
        Err(Refusal::miss("the store has no packages"))
    }
}
