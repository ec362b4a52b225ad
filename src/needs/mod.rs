//! Works out what a store must hold, so that `download` fetches it, `preflight` checks it and `gc` keeps it.
//!
//! The user's lists may say so, together with the Kubernetes manifests that they name. Behind the air gap,
//! the imported bundles may say so instead. Both become a [`demand::Demand`], and [`rule`] decides from those
//! alone what `gc` may drop.

pub mod answering;
pub mod check_imported;
pub mod claim;
pub mod clusters;
pub mod demand;
pub mod expand;
pub mod imported;
pub mod left_out;
pub mod listed;
pub mod manifests;
pub mod operators;
pub mod part;
pub mod patterns;
pub mod rule;
pub mod signatures;
