//! Plumbing that knows nothing of artifacts.

pub mod compress;
pub mod error;
pub mod fs;
pub mod graph;
pub mod harmless;
pub mod members;
pub mod os;
pub mod paths;
pub mod program;
pub mod progress;
pub mod replace_all;
pub mod runtime;
pub mod sync;
pub mod text;
pub mod unpack;
pub mod wording;
pub mod yaml;
