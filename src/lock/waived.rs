//! What the lock file keeps for a *waiver*, which is a line in a list that lets a failure of `preflight`
//! pass.
//!
//! A waiver names a Kubernetes resource, and is written with one cause of failure in mind. The lock notes
//! that cause, so that the waiver does not hide a different failure of the same resource later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pins::NamedPin;

/// By the name of each resource that a waiver has met: the causes that the resource's findings had then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WaivedCauses(pub BTreeMap<String, BTreeSet<String>>);

impl NamedPin for WaivedCauses {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}
