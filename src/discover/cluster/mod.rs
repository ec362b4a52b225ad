//! Reads what a running cluster uses, from its API server or from the output of `kubectl get -o json`.
//!
//! `live` and `files` hand each object to a `Collector`, which keeps only what is distinct. `objects` says which
//! kinds are read, and `placement` on which nodes a pod may land. Each deployer in `gitops` reads its own objects.

mod collector;
mod coverage;
mod files;
mod live;
mod objects;
mod placement;
#[cfg(test)]
mod tests;
mod usage;

use std::path::PathBuf;

pub use usage::{FewUsers, How, Usage, UsedImage, UsedSource, is_sandbox_image};

use crate::net::kubernetes::ApiServer;
use crate::util::error::Result;

/// Where a cluster's objects are read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterSource {
    /// The API server of a kubeconfig's context, by default the current one. With no kubeconfig, a pod reads its
    /// own cluster.
    Live { context: Option<String> },
    /// Files that `kubectl get -o json` wrote, which together hold one cluster. `-` is standard input.
    Files(Vec<PathBuf>),
}

/// The result of reading a cluster.
#[derive(Clone, Debug)]
pub struct ClusterReading {
    /// The kubeconfig's context. `None` for files, and inside a pod.
    pub context: Option<String>,
    pub usage: Usage,
}

/// Reads a cluster. It blocks, and may be called on any thread.
///
/// An error means that nothing could be read. What is missing from a partial read is in [`Usage::doubts`].
pub fn read(source: &ClusterSource) -> Result<ClusterReading> {
    match source {
        ClusterSource::Files(paths) => Ok(ClusterReading { context: None, usage: files::read(paths)? }),
        // The client has a runtime of its own, which cannot run on a thread of the caller's runtime.
        ClusterSource::Live { context } => crate::util::sync::join(|| (), || read_live(context.as_deref())).1,
    }
}

fn read_live(context: Option<&str>) -> Result<ClusterReading> {
    let server = ApiServer::find(context)?;
    let usage = live::read(&server)?;
    Ok(ClusterReading { context: server.context.clone(), usage })
}
