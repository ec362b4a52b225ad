//! Reads what a running cluster uses, from its API server or from the output of `kubectl get -o json`.

mod usage;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use usage::{FailingPull, How, Usage, UsedImage, UsedSource, is_sandbox_image};

use crate::util::error::{Error, Result};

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
    let ClusterSource::Files(paths) = source else {
        return Err(Error::failed("only the output of `kubectl get -o json` can be read so far"));
    };
    let mut usage = Usage::default();
    for path in paths {
        let text = crate::util::text::read(path, 1 << 28)?;
        let list: serde_json::Value = serde_json::from_str(&text)
            .map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))?;
        for pod in list["items"].as_array().into_iter().flatten() {
            let word = |key: &str| pod["metadata"][key].as_str().unwrap_or_default();
            let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
            usage.images.extend(containers.filter_map(|container| container["image"].as_str()).map(|name| {
                UsedImage {
                    name: name.to_owned(),
                    builds: BTreeSet::new(),
                    arches: BTreeSet::new(),
                    users: vec![format!("Pod/{}/{}", word("namespace"), word("name"))],
                    how: How::Running,
                }
            }));
        }
    }
    usage.doubts.push("only the containers of pods were read".to_owned());
    Ok(ClusterReading { context: None, usage })
}
