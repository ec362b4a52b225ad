//! The answer for one upgradable: which newer versions are complete, which are not, and what is not known.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::step::Step;
use super::upgradable::Upgradable;
use crate::model::platform::Arch;

/// What is newer than one upgradable.
#[derive(Clone, Debug)]
pub struct Newer {
    pub upgradable: Upgradable,
    /// The newest complete version at exactly each step. For Kubernetes, the minor step is the next minor
    /// version, and there is no major step.
    pub complete: BTreeMap<Step, String>,
    /// The versions that are newer than the complete one of their step, the newest first within a step.
    pub passed_over: Vec<PassedOver>,
    /// For Kubernetes: the newest listed version beyond the next minor one. It has not been checked.
    pub later: Option<String>,
    pub moved: Vec<Moved>,
    pub doubts: Vec<Doubt>,
}

impl Newer {
    /// An answer that has found nothing yet.
    pub fn new(upgradable: Upgradable) -> Self {
        Self {
            upgradable,
            complete: BTreeMap::new(),
            passed_over: Vec::new(),
            later: None,
            moved: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// The newest complete version that is at most `limit` away.
    pub fn best(&self, limit: Step) -> Option<&str> {
        self.complete.range(..=limit).next_back().map(|(_, version)| version.as_str())
    }

    /// Whether all was judged, and nothing is newer.
    pub fn is_up_to_date(&self) -> bool {
        self.complete.is_empty()
            && self.passed_over.is_empty()
            && self.later.is_none()
            && self.moved.is_empty()
            && self.doubts.is_empty()
    }

    /// Whether a source did not answer, so that another run may find more.
    pub fn has_failed(&self) -> bool {
        self.doubts.iter().any(|doubt| doubt.is_failure)
    }
}

/// A newer version that is not complete.
#[derive(Clone, Debug, Serialize)]
pub struct PassedOver {
    pub version: String,
    pub step: Step,
    pub lacks: Vec<Gap>,
}

/// One artifact that a version lacks.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub name: String,
    pub arches: BTreeSet<Arch>,
}

/// A tag or a branch that gives other content than is pinned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Moved {
    pub name: String,
    /// A digest or a commit.
    pub pinned: String,
    /// The same, or `nothing` if the name is gone.
    pub now: String,
}

/// Something that could not be judged.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Doubt {
    pub reason: String,
    /// True if a request failed. False if there is nothing to compare, as for the tag `latest`.
    #[serde(rename = "failed")]
    pub is_failure: bool,
}

impl Doubt {
    pub fn failure(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), is_failure: true }
    }

    pub fn lasting(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), is_failure: false }
    }
}
