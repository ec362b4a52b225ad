//! The result of `stowage download`, as it is printed: what became of each artifact on each architecture.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::contents::tally::Tally;
use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::net::failure::Failure;
use crate::plan::want::Want;
use crate::store::Kind;
use crate::util::error::Origin;
use crate::util::harmless::redact;

/// How fetching one artifact ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Fetched,
    /// The store had it already.
    Present,
    /// A source has it, and this run was not to fetch it.
    Resolved,
    Failed,
}

/// What became of one artifact on one architecture.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub kind: Kind,
    #[serde(rename = "ref")]
    pub name: String,
    pub arch: Arch,
    pub status: Status,
    pub digest: Option<Digest>,
    /// All its bytes, where they are known.
    pub size: Option<u64>,
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Mismatch>,
    /// Where it is listed.
    #[serde(skip)]
    pub origin: Origin,
    #[serde(skip)]
    pub failure: Option<Failure>,
}

impl Outcome {
    pub fn new<T>(kind: Kind, name: &str, want: &Want<T>, status: Status) -> Self {
        Self {
            kind,
            name: redact(name).into(),
            arch: want.arch,
            status,
            digest: None,
            size: None,
            source: None,
            accepted: Vec::new(),
            origin: want.origin.clone(),
            failure: None,
        }
    }

    pub fn failed<T>(kind: Kind, name: &str, want: &Want<T>, failure: impl Into<Failure>) -> Self {
        Self { failure: Some(failure.into()), ..Self::new(kind, name, want, Status::Failed) }
    }
}

/// The result of a whole download.
#[derive(Debug)]
pub struct Summary {
    pub arches: Vec<Arch>,
    /// Sorted by kind, name and architecture.
    pub outcomes: Vec<Outcome>,
    /// The size of the distinct blobs that were fetched, or that would be.
    pub bytes: u64,
    /// By registry: the manifest GETs that it took, or would take.
    pub manifest_requests: BTreeMap<String, usize>,
    pub lock_changed: bool,
    /// The names of the records that upstream gives only to a login or a token.
    pub needs_login: Vec<String>,
    /// Set with `--sbom`.
    pub sboms: Option<Tally>,
    /// Failures that are not of one artifact: a manifest's, the store's or the lock's.
    pub errors: Vec<crate::util::error::Error>,
    /// Each warning, after the name of the artifact that it is about.
    pub warnings: Vec<(String, String)>,
}

impl Summary {
    pub fn ok(&self) -> bool {
        self.errors.is_empty() && self.outcomes.iter().all(|outcome| outcome.status != Status::Failed)
    }
}
