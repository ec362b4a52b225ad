//! What a cluster uses, in the form that a store's note and a report keep.
//!
//! A *user* is an object that names an image or a source, written as `Kind/namespace/name`. A *build* is the digest
//! that a node's runtime reports for what it runs. A *doubt* is something that could not be read or understood, and
//! a [`Usage`] with none is *whole*. Nothing here holds a secret, and all of it is sorted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::platform::Arch;

/// All that one cluster uses. Its size grows with the distinct images and sources, and not with the pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The UID of the namespace `kube-system`, which tells one cluster from another.
    pub id: Option<String>,
    /// The architectures of the Linux nodes.
    pub node_arches: BTreeSet<Arch>,
    /// One entry for each name and way of using it.
    pub images: Vec<UsedImage>,
    pub sources: Vec<UsedSource>,
    pub failing: Vec<FailingPull>,
    /// Set when some node does not show its sandbox image. Then any image for which [`is_sandbox_image`] holds
    /// may be in use. It is no doubt, since a kubelet reports only its 50 largest images.
    pub sandbox_unknown: bool,
    pub doubts: Vec<String>,
    /// When a kubelet last reported on its node. It is not stored.
    #[serde(skip)]
    pub last_heartbeat: Option<SystemTime>,
    /// The kinds that files may have left out unnoticed, each with the doubt that arises if the cluster is known to
    /// have had one. It is not stored.
    #[serde(skip)]
    pub unproven_kinds: BTreeMap<&'static str, String>,
}

impl Usage {
    pub fn is_whole(&self) -> bool {
        self.doubts.is_empty()
    }

    /// Doubts each unproven kind that an earlier read of the same cluster has found.
    pub fn doubt_vanished_kinds(&mut self, earlier: Option<&Self>) {
        let unproven = std::mem::take(&mut self.unproven_kinds);
        let Some(earlier) = earlier else { return };
        let of_images = earlier.images.iter().flat_map(|image| &image.users);
        let users = of_images.chain(earlier.sources.iter().flat_map(UsedSource::users));
        let kinds = users.filter_map(|user| user.split('/').next());
        let doubts = BTreeSet::from_iter(kinds.filter_map(|kind| unproven.get(kind)));
        self.doubts.extend(doubts.into_iter().cloned());
    }
}

/// The way in which a cluster uses an image or a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    /// A pod has the image, or a deployer follows the source.
    Running,
    /// A workload would start pods with it.
    Template,
    /// A rollback would return to it.
    OldRevision,
    /// A node's runtime starts each pod with it.
    Sandbox,
}

/// An image that a cluster uses in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsedImage {
    /// The name as the object writes it. It may start with the mirror's host, and need not be a valid reference.
    pub name: String,
    /// Each is the digest of an index, a manifest or a config.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub builds: BTreeSet<Digest>,
    /// The architectures of the nodes that it may land on. Empty if it asks for a system or an
    /// architecture that no Linux node has.
    pub arches: BTreeSet<Arch>,
    /// The first few users.
    pub users: Vec<String>,
    pub how: How,
}

/// Something other than an image that a deployer fetches. No URL has a login or a query.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum UsedSource {
    Chart {
        /// Starts with `http://`, `https://` or `oci://`. The chart's name is not part of it.
        repository: String,
        name: String,
        /// A version or a range. `None` asks for the newest.
        version: Option<String>,
        /// The version that the object's status shows.
        resolved: Option<String>,
        /// Whether the deployer refuses it without a cosign signature.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        signed: bool,
        how: How,
        users: Vec<String>,
    },
    Artifact {
        /// `oci://host/repository`, with no tag.
        url: String,
        /// The tag that is asked for, or that a range has led to.
        tag: Option<String>,
        /// The range of versions that is asked for.
        range: Option<String>,
        /// A regular expression that the tags in the range must match.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        filter: Option<String>,
        /// The digest that is asked for, or else the one that the object's status shows.
        digest: Option<Digest>,
        /// Whether the deployer refuses it without a cosign signature.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        signed: bool,
        how: How,
        users: Vec<String>,
    },
    Git {
        /// An SSH URL has been turned into an HTTPS one.
        url: String,
        /// `HEAD`, a branch or tag (short, or starting with `refs/`), a commit, or a range of versions.
        /// Flux's ranges start with `versions::RANGE_MARK`.
        reference: String,
        /// The commit that the object's status shows.
        commit: Option<String>,
        how: How,
        users: Vec<String>,
    },
    /// A chart's archive that is named by its URL.
    File { url: String, how: How, users: Vec<String> },
}

impl UsedSource {
    /// The first few users.
    pub fn users(&self) -> &[String] {
        let (Self::Chart { users, .. }
        | Self::Artifact { users, .. }
        | Self::Git { users, .. }
        | Self::File { users, .. }) = self;
        users
    }

    pub fn users_mut(&mut self) -> &mut Vec<String> {
        let (Self::Chart { users, .. }
        | Self::Artifact { users, .. }
        | Self::Git { users, .. }
        | Self::File { users, .. }) = self;
        users
    }

    pub fn how(&self) -> How {
        let (Self::Chart { how, .. }
        | Self::Artifact { how, .. }
        | Self::Git { how, .. }
        | Self::File { how, .. }) = self;
        *how
    }
}

/// Keeps the first few users by name, so that the order in which they are read does not matter.
#[derive(Default)]
pub struct FewUsers(BTreeSet<String>);

impl FewUsers {
    const MOST: usize = 3;

    pub fn add(&mut self, user: &str) {
        self.0.insert(user.to_owned());
        if self.0.len() > Self::MOST {
            self.0.pop_last();
        }
    }

    pub fn into_names(self) -> Vec<String> {
        self.0.into_iter().collect()
    }
}

/// An image that pods cannot pull now. The kubelet's message is left out, since it may hold a signed URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailingPull {
    pub image: String,
    /// The kubelet's word for it, such as `ImagePullBackOff`.
    pub reason: String,
    /// How many pods wait for it.
    pub pods: usize,
    /// The first few of those pods.
    pub users: Vec<String>,
}

/// Whether an image's name, with or without a tag or digest, is one that runtimes use for a pod's sandbox.
pub fn is_sandbox_image(name: &str) -> bool {
    let last_segment = name.rsplit('/').next().unwrap_or(name);
    let repository = last_segment.split([':', '@']).next().unwrap_or(last_segment);
    repository.split('-').any(|word| word == "pause")
        || ["pod-infrastructure", "ose-pod"].contains(&repository)
}
