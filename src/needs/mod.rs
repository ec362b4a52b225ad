//! What is needed of a store, whether lists say so or the bundles that were imported.
//!
//! Both become a [`demand::Demand`], and [`rule`] decides from those alone what may go.

pub mod check_imported;
pub mod claim;
pub mod demand;
pub mod expand;
pub mod imported;
pub mod listed;
pub mod manifests;
pub mod operators;
pub mod part;
pub mod patterns;
pub mod rule;
