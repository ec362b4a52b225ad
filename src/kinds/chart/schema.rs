//! A chart as a list writes it.

use crate::kinds::common::entries::forms::keys;
use crate::util::yaml::At;

keys! {
    /// A Helm chart: `repo` and `name`, `ref`, or `url`.
    Chart {
        /// The URL of a Helm repository.
        repo: Option<String>,
        name: Option<String>,
        /// `oci://registry/path/name`
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// The URL of a chart's archive.
        url: Option<String>,
        /// A version or a range. Without it, the highest release is pinned.
        version: Option<String>,
        /// Other values of `repo`, `ref` or `url` to try in order.
        alternates: Vec<At<String>>,
        /// The checksum of the chart's archive.
        sha256: Option<String>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}
