//! A chart as a list writes it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::plan::forms::{HasPaths, PathChange, keys};
use crate::util::error::Result;
use crate::util::yaml::{At, Node, Value};

keys! {
    /// A Helm chart: `repo` and `name`, `ref`, `url`, or `path`.
    Chart {
        /// The URL of a Helm repository.
        repo: Option<String>,
        name: Option<String>,
        /// `oci://registry/path/name`
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// The URL of a chart's archive.
        url: Option<String>,
        /// A chart's folder or archive on disk, from the list's folder.
        path: Option<String>,
        /// A version or a range. Without it, the highest release is pinned.
        version: Option<String>,
        /// Other values of `repo`, `ref` or `url` to try in order.
        alternates: Vec<At<String>>,
        /// The checksum of the chart's archive.
        sha256: Option<String>,
        /// Also fetch the images that `helm template` renders from it. Each key below implies this.
        render: Option<bool>,
        /// Files and inline maps to render it with, in order.
        values: Vec<At<Values>>,
        /// The name of the release. The default is the chart's.
        release: Option<String>,
        /// The namespace of the release.
        namespace: Option<String>,
        /// The version of Kubernetes to render for. The default is that of the lists.
        kube_version: Option<String>,
        /// More API versions that the cluster has.
        api_versions: Vec<At<String>>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

/// A file's path, or the values themselves.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(pub Node);

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_yaml() == other.0.to_yaml()
    }
}

impl JsonSchema for Values {
    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "object"]})
    }
}

impl HasPaths for Chart {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        if let Some(path) = &mut self.path {
            change(path, line)?;
        }
        for values in &mut self.values {
            if let Value::Text(path) = &mut values.value.0.value {
                change(path, values.line)?;
            }
        }
        Ok(())
    }
}
