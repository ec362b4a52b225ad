//! The kinds of object that are read from a cluster, and the few fields that are read of each.
//!
//! A *list* is all the objects of one kind. The structs leave out all that may hold a secret, such as variables and
//! annotations.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Deserializer};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::discover::gitops::{self, DeployerList};

/// One kind of object that is read.
#[derive(Clone, Copy)]
pub struct ObjectList {
    /// Empty for the core group.
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub content: Content,
}

/// What a kind of object says about a cluster.
#[derive(Clone, Copy)]
pub enum Content {
    Namespace,
    Node,
    Pod,
    /// It holds a pod's template.
    Workload,
    /// It holds an earlier template of a StatefulSet or a DaemonSet.
    Revision,
    Sources(&'static DeployerList),
}

/// The kinds that every cluster serves, each in version `v1`.
const BUILT_IN: [(&str, &str, &str, Content); 12] = [
    ("", "Namespace", "namespaces", Content::Namespace),
    ("", "Node", "nodes", Content::Node),
    ("", "Pod", "pods", Content::Pod),
    ("", "PodTemplate", "podtemplates", Content::Workload),
    ("", "ReplicationController", "replicationcontrollers", Content::Workload),
    ("apps", "Deployment", "deployments", Content::Workload),
    ("apps", "ReplicaSet", "replicasets", Content::Workload),
    ("apps", "StatefulSet", "statefulsets", Content::Workload),
    ("apps", "DaemonSet", "daemonsets", Content::Workload),
    ("apps", "ControllerRevision", "controllerrevisions", Content::Revision),
    ("batch", "Job", "jobs", Content::Workload),
    ("batch", "CronJob", "cronjobs", Content::Workload),
];

impl ObjectList {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.into_iter().map(|(group, kind, plural, content)| Self { group, kind, plural, content })
    }

    pub fn of_deployers() -> impl Iterator<Item = Self> {
        gitops::lists_in_cluster().map(|list| Self {
            group: list.group,
            kind: list.kind,
            plural: list.plural,
            content: Content::Sources(list),
        })
    }

    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::built_in().chain(Self::of_deployers()).find(|list| list.group == group && list.kind == kind)
    }

    /// The name that `kubectl get` takes, such as `deployments.apps`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').to_owned()
    }

    /// Where an API server has this list for all namespaces.
    pub fn path(&self, version: &str) -> String {
        match self.group {
            "" => format!("/api/{version}/{}", self.plural),
            group => format!("/apis/{group}/{version}/{}", self.plural),
        }
    }
}

/// Reads `null` as the empty value. Go writes it for an empty list.
pub fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(reader: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

/// Any object, with the parts of its spec and status that the caller wants.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default, Status: Default> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Stands for a spec or a status of which nothing is read.
pub type Unread = serde::de::IgnoredAny;

/// The `metadata` of an object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_empty")]
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    /// `Kind/namespace/name`, or `Kind/name` for an object of no namespace.
    pub fn user(&self, kind: &str) -> String {
        match self.namespace.as_str() {
            "" => format!("{kind}/{}", self.name),
            namespace => format!("{kind}/{namespace}/{}", self.name),
        }
    }
}

/// The kind of an object that has made another.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
}

/// The spec of a pod or of a pod's template.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "or_empty")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_empty")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_empty")]
    ephemeral_containers: Vec<Container>,
    #[serde(deserialize_with = "or_empty")]
    volumes: Vec<Volume>,
    pub node_name: String,
    pub runtime_class_name: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub node_selector: BTreeMap<String, String>,
    pub affinity: serde_json::Value,
    #[serde(deserialize_with = "or_empty")]
    pub tolerations: Vec<Toleration>,
}

impl PodSpec {
    /// Each container's name and image.
    pub fn container_images(&self) -> impl Iterator<Item = (&str, &str)> {
        let containers =
            self.containers.iter().chain(&self.init_containers).chain(&self.ephemeral_containers);
        containers.map(|container| (container.name.as_str(), container.image.as_str()))
    }

    /// Each image volume's name and image.
    pub fn volume_images(&self) -> impl Iterator<Item = (&str, &str)> {
        self.volumes.iter().filter_map(|volume| Some((&*volume.name, &*volume.image.as_ref()?.reference)))
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.container_images().chain(self.volume_images()).map(|(_, image)| image)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Volume {
    name: String,
    image: Option<VolumeImage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeImage {
    reference: String,
}

/// A pod's leave to run on nodes with some taint.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

/// What a kubelet reports of a pod.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    #[serde(deserialize_with = "or_empty")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_empty")]
    init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_empty")]
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

impl PodStatus {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses
            .iter()
            .chain(&self.init_container_statuses)
            .chain(&self.ephemeral_container_statuses)
    }
}

/// What a kubelet reports of a container.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    pub state: serde_json::Value,
    #[serde(deserialize_with = "or_empty")]
    pub volume_mounts: Vec<serde_json::Value>,
}

/// An object that holds a pod's template, in any of the three places where one may be.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
    template: Option<Template>,
}

impl Workload {
    pub fn pod_spec(&self) -> Option<&PodSpec> {
        let of_job = self.spec.job_template.as_ref().and_then(|job| job.pod_spec());
        let template = self.spec.template.as_ref().or(self.template.as_ref());
        template.map(|template| &template.spec).or(of_job)
    }
}

/// The spec of a [`Workload`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: Option<i64>,
    template: Option<Template>,
    job_template: Option<Box<Workload>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

/// A `ControllerRevision`. Any controller may keep data of any shape in one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub metadata: Metadata,
    pub data: serde_json::Value,
}

/// The spec of a node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(deserialize_with = "or_empty")]
    pub taints: Vec<Taint>,
}

/// A node's mark, which keeps off the pods that do not tolerate it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// What a kubelet reports of its node.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub node_info: NodeInfo,
    #[serde(deserialize_with = "or_empty")]
    pub images: Vec<NodeImage>,
    #[serde(deserialize_with = "or_empty")]
    conditions: Vec<serde_json::Value>,
}

impl NodeStatus {
    /// When the kubelet last reported this status.
    pub fn last_heartbeat(&self) -> Option<SystemTime> {
        let times = self.conditions.iter().filter_map(|condition| condition["lastHeartbeatTime"].as_str());
        times.filter_map(|time| OffsetDateTime::parse(time, &Rfc3339).ok()).max().map(SystemTime::from)
    }
}

/// A node's platform.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    pub architecture: String,
    pub operating_system: String,
}

/// An image on a node's disk, with its names by tag and by digest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeImage {
    #[serde(deserialize_with = "or_empty")]
    pub names: Vec<String>,
}
