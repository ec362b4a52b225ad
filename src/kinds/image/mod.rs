//! Container images.

pub mod answer;
pub mod fetch;
pub mod listed;
pub mod pin;
pub mod tarball;
