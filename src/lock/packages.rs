//! The pins of deb and rpm packages.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {}

impl Pins {
    pub fn is_empty(&self) -> bool {
        true
    }
}
