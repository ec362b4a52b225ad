//! What a download hands to each kind's `fetch`.

pub mod deep_check;
pub mod job;
pub mod layers;
pub mod mismatch;
pub mod options;
pub mod outcome;
