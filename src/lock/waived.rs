//! What the lock keeps for a waiver, so that it covers no later trouble with the same resource.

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
