//! Works out what a deployment uses.

pub mod gitops;
mod render;
pub mod scan;
