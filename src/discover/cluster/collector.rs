//! Turns a cluster's objects, one at a time and in any order, into a [`Usage`].
//!
//! It keeps only what is distinct, so its memory does not grow with the number of healthy pods. An object that is
//! added twice counts once, which lets a reader begin a list again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use serde::Deserialize;

use super::objects::{
    ContainerStatus, Content, NodeImage, NodeSpec, NodeStatus, Object, ObjectList, PodSpec, PodStatus,
    Revision, Unread, Workload,
};
use super::placement::{ARCH_LABEL, ClusterNode, ClusterNodes, OS_LABEL, Placement, all_arches};
use super::usage::{FailingPull, FewUsers, How, Usage, UsedImage, is_sandbox_image};
use crate::discover::gitops::SourcesInUse;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::util::wording::excerpt;

/// The namespace whose UID identifies a cluster.
pub const SYSTEM_NAMESPACE: &str = "kube-system";
/// How many images a kubelet reports of its node, largest first.
const REPORTED_IMAGES: usize = 50;
const MAX_DOUBTS: usize = 50;
/// The reasons for which a container waits when its image cannot be had.
const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "RegistryUnavailable",
    "ImageInspectError",
    "SignatureValidationFailed",
];
/// What Istio's templates have in place of an image. Its webhook puts the real one into each pod.
const INJECTED_IMAGE: &str = "auto";

/// All that has been read of one cluster so far.
#[derive(Default)]
pub struct Collector {
    id: Option<String>,
    nodes: ClusterNodes,
    /// Each distinct placement, with its number. They are matched against the nodes at the end.
    placements: HashMap<Placement, usize>,
    images: BTreeMap<(String, How), ImageFacts>,
    /// The pods that cannot pull, by image and reason.
    failing: BTreeMap<(String, String), BTreeSet<String>>,
    sources: SourcesInUse,
    sandbox_unknown: bool,
    doubts: Vec<String>,
    last_heartbeat: Option<SystemTime>,
}

#[derive(Default)]
struct ImageFacts {
    builds: BTreeSet<Digest>,
    placements: BTreeSet<usize>,
    users: FewUsers,
}

impl Collector {
    /// Notes something that could not be read or understood.
    pub fn doubt(&mut self, text: String) {
        if self.doubts.len() < MAX_DOUBTS && !self.doubts.contains(&text) {
            self.doubts.push(text);
        }
    }

    /// Takes in one object of a list. One that cannot be understood becomes a doubt.
    pub fn add(&mut self, list: &ObjectList, json: &str) {
        if self.try_add(list, json).is_err() {
            // The parser's message may quote a value, and so a secret.
            let object: Object<Unread, Unread> = serde_json::from_str(json).unwrap_or_default();
            self.doubt(format!("{} has a field of an unexpected type", object.metadata.user(list.kind)));
        }
    }

    fn try_add(&mut self, list: &ObjectList, json: &str) -> serde_json::Result<()> {
        match list.content {
            Content::Namespace => self.add_namespace(serde_json::from_str(json)?),
            Content::Node => self.add_node(serde_json::from_str(json)?),
            Content::Pod => self.add_pod(&serde_json::from_str(json)?),
            Content::Workload => self.add_workload(list.kind, &serde_json::from_str(json)?),
            Content::Revision => {
                let revision: Revision = serde_json::from_str(json)?;
                if let Some(spec) = revision.data.pointer("/spec/template/spec") {
                    let user = revision.metadata.user(list.kind);
                    self.add_template(&PodSpec::deserialize(spec)?, How::OldRevision, &user);
                }
            }
            Content::Sources(deployer_list) => self.sources.add(deployer_list, &serde_json::from_str(json)?),
        }
        Ok(())
    }

    fn add_namespace(&mut self, namespace: Object<Unread, Unread>) {
        if namespace.metadata.name != SYSTEM_NAMESPACE {
            return;
        }
        if self.id.is_some() && self.id != namespace.metadata.uid {
            self.doubt("the objects come from more than one cluster".to_owned());
        }
        self.id = self.id.take().or(namespace.metadata.uid);
    }

    fn add_node(&mut self, node: Object<NodeSpec, NodeStatus>) {
        let user = node.metadata.user("Node");
        self.last_heartbeat = self.last_heartbeat.max(node.status.last_heartbeat());
        let info = node.status.node_info;
        let mut labels = node.metadata.labels;
        for (label, reported) in [(ARCH_LABEL, info.architecture), (OS_LABEL, info.operating_system)] {
            if !reported.is_empty() {
                labels.insert(label.to_owned(), reported);
            }
        }
        let mut arch = None;
        if labels.entry(OS_LABEL.to_owned()).or_insert_with(|| "linux".to_owned()).as_str() == "linux" {
            arch = labels.get(ARCH_LABEL).and_then(|name| name.parse::<Arch>().ok());
            if arch.is_none() {
                self.doubt(format!("{user} reports no architecture that stowage knows"));
            }
            self.add_sandbox(&node.status.images, &node.metadata.name, &user);
        }
        self.nodes.insert(node.metadata.name, ClusterNode { arch, labels, taints: node.spec.taints });
    }

    /// No API says which image a runtime starts sandboxes with. So every such image on the node's disk counts.
    fn add_sandbox(&mut self, images: &[NodeImage], node_name: &str, user: &str) {
        let placement = self.number_of(Placement::OnNode(node_name.to_owned()));
        let mut is_shown = false;
        for image in images {
            let names = image.names.iter().filter(|name| is_sandbox_image(name));
            let (by_digest, by_tag): (Vec<&String>, Vec<&String>) =
                names.partition(|name| name.contains('@'));
            let builds = Vec::from_iter(by_digest.iter().filter_map(|name| build_in(name)));
            for name in if by_tag.is_empty() { by_digest } else { by_tag } {
                self.note_image(name, How::Sandbox, user, &[placement], &builds);
                is_shown = true;
            }
        }
        self.sandbox_unknown |= !is_shown || images.len() >= REPORTED_IMAGES;
    }

    fn add_pod(&mut self, pod: &Object<PodSpec, PodStatus>) {
        let user = pod.metadata.user("Pod");
        if pod.spec.container_images().next().is_none() {
            self.doubt(format!("{user} shows no container"));
        }
        let mut placements = vec![self.number_of(Placement::of(&pod.spec))];
        // The next pod of the same owner may land elsewhere, with images that a webhook adds and no template has.
        let owners = &pod.metadata.owner_references;
        if owners.iter().any(|owner| !["Node", "DaemonSet"].contains(&owner.kind.as_str())) {
            placements.push(self.number_of(Placement::scheduled(&pod.spec)));
        }
        for image in pod.spec.images() {
            self.note_image(image, How::Running, &user, &placements, &[]);
        }
        let has_ended = ["Succeeded", "Failed"].contains(&pod.status.phase.as_str());
        for status in pod.status.containers() {
            let written = pod.spec.container_images().find(|(name, _)| *name == status.name);
            let image = written.map_or(status.image.as_str(), |(_, image)| image);
            for (image, id) in volume_ids(&pod.spec, status).chain([(image, status.image_id.as_str())]) {
                match build_in(id) {
                    Some(build) => self.note_image(image, How::Running, &user, &placements, &[build]),
                    None if id.is_empty() => {}
                    None => self.doubt(format!("the image ID `{}` is in no known form", excerpt(id, 200))),
                }
            }
            let reason = status.state["waiting"]["reason"].as_str().unwrap_or_default();
            if PULL_FAILURES.contains(&reason) && !has_ended {
                self.failing.entry((image.to_owned(), reason.to_owned())).or_default().insert(user.clone());
            }
        }
    }

    fn add_workload(&mut self, kind: &str, workload: &Workload) {
        let user = workload.metadata.user(kind);
        let is_owned = !workload.metadata.owner_references.is_empty();
        let is_retired = kind == "ReplicaSet" && is_owned && workload.spec.replicas == Some(0);
        let how = if is_retired { How::OldRevision } else { How::Template };
        match workload.pod_spec() {
            Some(spec) => self.add_template(spec, how, &user),
            None => self.doubt(format!("{user} shows no template")),
        }
    }

    fn add_template(&mut self, spec: &PodSpec, how: How, user: &str) {
        let placement = self.number_of(Placement::of_template(spec));
        for image in spec.images().filter(|image| *image != INJECTED_IMAGE) {
            self.note_image(image, how, user, &[placement], &[]);
        }
    }

    fn number_of(&mut self, placement: Placement) -> usize {
        let next = self.placements.len();
        *self.placements.entry(placement).or_insert(next)
    }

    fn note_image(&mut self, name: &str, how: How, user: &str, placements: &[usize], builds: &[Digest]) {
        // A template may leave its image for a trigger or a webhook to fill in.
        if name.trim().is_empty() {
            return;
        }
        let facts = self.images.entry((name.trim().to_owned(), how)).or_default();
        facts.users.add(user);
        facts.placements.extend(placements);
        facts.builds.extend(builds);
    }

    pub fn finish(mut self) -> Usage {
        if self.doubts.is_empty() && self.id.is_none() {
            self.doubt(format!("the UID of the namespace {SYSTEM_NAMESPACE} was not found"));
        }
        if self.doubts.is_empty() && self.nodes.is_empty() {
            self.doubt("the cluster has no node, so its architectures are not known".to_owned());
        }
        let (sources, source_doubts) = std::mem::take(&mut self.sources).finish();
        for doubt in source_doubts {
            self.doubt(doubt);
        }
        self.doubts.sort();
        Usage {
            images: self.used_images(),
            node_arches: all_arches(&self.nodes),
            sandbox_unknown: self.sandbox_unknown || self.nodes.is_empty(),
            failing: self
                .failing
                .into_iter()
                .map(|((image, reason), pods)| failing(image, reason, &pods))
                .collect(),
            id: self.id,
            sources,
            doubts: self.doubts,
            last_heartbeat: self.last_heartbeat,
            unproven_kinds: BTreeMap::new(),
        }
    }

    fn used_images(&mut self) -> Vec<UsedImage> {
        let mut arches_of = vec![BTreeSet::new(); self.placements.len()];
        for (placement, number) in &self.placements {
            arches_of[*number] = placement.arches(&self.nodes);
        }
        let mut images: Vec<UsedImage> = Vec::new();
        for ((name, how), facts) in std::mem::take(&mut self.images) {
            let arches =
                BTreeSet::from_iter(facts.placements.iter().flat_map(|number| &arches_of[*number]).copied());
            let users = facts.users.into_names();
            let image = UsedImage { name, builds: facts.builds, arches, users, how };
            if !images.last().is_some_and(|last| repeats_template(&image, last)) {
                images.push(image);
            }
        }
        images
    }
}

/// Whether `image` is only the newest revision of the workload that has `template`. Any further revision with the
/// same name may stand for an earlier build of a tag that has moved.
fn repeats_template(image: &UsedImage, template: &UsedImage) -> bool {
    let is_one_revision = matches!(&image.users[..], [user] if user.starts_with("ControllerRevision/"));
    is_one_revision
        && template.how == How::Template
        && template.name == image.name
        && template.arches.is_superset(&image.arches)
}

fn failing(image: String, reason: String, pods: &BTreeSet<String>) -> FailingPull {
    let mut users = FewUsers::default();
    for pod in pods {
        users.add(pod);
    }
    FailingPull { image, reason, pods: pods.len(), users: users.into_names() }
}

/// The image and the image ID of each image volume that a container has mounted.
fn volume_ids<'a>(
    spec: &'a PodSpec,
    status: &'a ContainerStatus,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    status.volume_mounts.iter().filter_map(|mount| {
        let (_, image) = spec.volume_images().find(|(name, _)| mount["name"] == *name)?;
        Some((image, mount["volumeStatus"]["image"]["imageRef"].as_str()?))
    })
}

/// The digest in an image ID. Runtimes write `name@sha256:…`, `sha256:…` or bare hex digits, and Docker puts
/// `docker-pullable://` or `docker://` in front.
fn build_in(image_id: &str) -> Option<Digest> {
    let digest = image_id.rsplit(['@', '/']).next()?;
    Digest::from_hex(digest.strip_prefix("sha256:").unwrap_or(digest)).ok()
}
