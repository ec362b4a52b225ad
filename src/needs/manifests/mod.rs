//! Works out the images and sources that manifests and rendered charts need.

pub mod always_kept;
mod derive;
mod doubts;
mod entry;
pub mod fetch;
pub mod gather;
pub mod group;
mod locked;
pub mod read;
pub mod scan;
mod sources;
mod supply;
mod unexamined;
mod unlisted;
