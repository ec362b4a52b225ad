//! The kinds of artifact.

pub mod chart;
pub mod common;
pub mod file;
pub mod image;
pub mod manifests;
pub mod package;
