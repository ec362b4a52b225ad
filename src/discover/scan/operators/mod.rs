//! Finds the operators among the workloads, and the images that they start although no manifest names them.

mod facts;
mod rights;

pub use facts::Fact;
