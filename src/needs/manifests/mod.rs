//! Works out the images and sources (charts, Git repositories, OCI artifacts and files) that Kubernetes
//! manifests and rendered Helm charts need.
//!
//! There are three ways in. `fetch` is for `download`, which may fetch sources and notes the results in the
//! lock file. `gather` is for `preflight` and `gc`, which rely on that lock. `scan` is for `stowage scan`.

pub mod always_kept;
mod derive;
mod doubts;
mod entry;
pub mod fetch;
mod flux_signatures;
pub mod gather;
pub mod group;
mod locked;
pub mod read;
pub mod scan;
mod signed;
mod sources;
mod supply;
mod unexamined;
mod unlisted;
