//! The clusters that are registered with Argo CD, as far as stowage can know them.
//!
//! An `ApplicationSet` with a `clusters` generator makes an `Application` for each, so their names and labels
//! may decide which images are deployed. They are read from Argo CD's cluster Secrets among the Kubernetes
//! manifests, and from `argocd: {clusters: …}` in the user's lists. What is not known is filled with the
//! placeholder [`ANY_CLUSTER`], and is reported only if it affects what is deployed.

use std::collections::BTreeMap;

use serde_json::json;

use super::cluster_hint;
use super::functions::normalized;
use super::parameters::{ANY_CLUSTER, Parameters};
use crate::discover::argo_settings::ArgoCluster;
use crate::discover::gitops::attempt::decode;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::unknowns::has_word;
use crate::discover::gitops::{Cause, Problem, SharedState};
use crate::util::yaml::Node;

/// The label that makes a Secret a cluster's, and its value.
pub const SECRET_TYPE: (&str, &str) = ("argocd.argoproj.io/secret-type", "cluster");
/// The name and the address of the cluster that Argo CD itself runs in.
const LOCAL_NAME: &str = "in-cluster";
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";

/// A cluster as a `clusters` generator sees it. A field that is not known has [`ANY_CLUSTER`] in it.
#[derive(Clone, Default, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub server: String,
    project: String,
    /// `None` if they are not known, here and for the annotations.
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

impl Cluster {
    /// Stands for all clusters where none is known.
    fn any() -> Self {
        let unknown = || ANY_CLUSTER.to_owned();
        Self { name: unknown(), server: unknown(), project: unknown(), ..Self::default() }
    }

    /// The cluster that Argo CD runs in, as it is when it has no Secret.
    pub fn local() -> Self {
        Self {
            name: LOCAL_NAME.into(),
            server: LOCAL_SERVER.into(),
            project: String::new(),
            labels: Some(BTreeMap::new()),
            annotations: Some(BTreeMap::new()),
        }
    }

    fn listed(listed: &ArgoCluster) -> Self {
        let server = match &listed.server {
            Some(server) => server.trim().to_owned(),
            None if listed.name == LOCAL_NAME => LOCAL_SERVER.to_owned(),
            None => format!("{ANY_CLUSTER}-{}", normalized(&listed.name)),
        };
        let mut labels = listed.labels.clone();
        if let Some(labels) = &mut labels {
            labels.insert(SECRET_TYPE.0.into(), SECRET_TYPE.1.into());
        }
        let annotations = listed.annotations.clone();
        Self { name: listed.name.clone(), server, project: String::new(), labels, annotations }
    }

    /// The cluster that a Secret registers, or that the Secret made from a sealed or external one will.
    pub fn registered_by(resource: &Resource) -> Option<Self> {
        let node = &resource.node;
        let (metadata, data) = match resource.kind() {
            "Secret" => (node.at("metadata"), node.at("stringData")),
            "SealedSecret" => (node.at("spec.template.metadata"), node.at("spec.template.data")),
            "ExternalSecret" if node.at("spec.target.template").is_null() => {
                (node.at("metadata"), node.at("spec.target.template"))
            }
            "ExternalSecret" => {
                (node.at("spec.target.template.metadata"), node.at("spec.target.template.data"))
            }
            _ => return None,
        };
        if metadata.at("labels").text_at(SECRET_TYPE.0)?.trim() != SECRET_TYPE.1 {
            return None;
        }
        let unknown = format!("{ANY_CLUSTER}-{}", resource.name());
        let readable = |text: &str| {
            let is_hidden = text.starts_with("ENC[") || text.contains("{{") || text.contains("${");
            if is_hidden || has_word(text) { unknown.clone() } else { text.trim().to_owned() }
        };
        let field = |key: &str| match (data.text_at(key), node.at("data").text_at(key)) {
            (Some(text), _) => readable(text),
            (None, Some(encoded)) => decode(encoded)
                .map_or_else(|_| unknown.clone(), |bytes| readable(&String::from_utf8_lossy(&bytes))),
            (None, None) if resource.kind() == "Secret" => String::new(),
            (None, None) => unknown.clone(),
        };
        let texts = |map: &Node| -> BTreeMap<String, String> {
            map.entries()
                .iter()
                .map(|(key, value)| (key.value.clone(), readable(value.text().unwrap_or_default())))
                .collect()
        };
        Some(Self {
            name: field("name"),
            server: field("server"),
            project: field("project"),
            labels: Some(texts(metadata.at("labels"))),
            annotations: Some(texts(metadata.at("annotations"))),
        })
    }

    /// Whether this cluster of the lists takes the place of one from a Secret. If the Secret's cluster has no
    /// readable name, its readable labels decide.
    fn stands_for(&self, other: &Self) -> bool {
        if !other.name.contains(ANY_CLUSTER) {
            return self.name == other.name;
        }
        let has =
            |(key, value): (&String, &String)| value.contains(ANY_CLUSTER) || self.label(key) == Some(value);
        other.labels.iter().flatten().all(has)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        match &self.labels {
            Some(labels) => labels.get(key).map(String::as_str),
            None if key == SECRET_TYPE.0 => Some(SECRET_TYPE.1),
            None => Some(ANY_CLUSTER),
        }
    }

    /// What a `clusters` generator gives for it, nested.
    pub fn parameters(&self) -> Parameters {
        let mut parameters = Parameters::new();
        parameters.insert("name".into(), json!(self.name));
        parameters.insert("nameNormalized".into(), json!(normalized(&self.name)));
        parameters.insert("server".into(), json!(self.server));
        parameters.insert("project".into(), json!(self.project));
        let mut metadata = Parameters::new();
        for (key, map) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            match map {
                Some(map) if map.is_empty() => {}
                Some(map) => drop(metadata.insert(key.into(), json!(map))),
                None => drop(metadata.insert(key.into(), ANY_CLUSTER.into())),
            }
        }
        if *self != Self::local() {
            parameters.insert("metadata".into(), metadata.into());
        }
        parameters
    }
}

/// The clusters that are known. If none is, one that stands for any.
pub fn known(shared: &SharedState) -> Vec<Cluster> {
    let mut clusters = Vec::from_iter(shared.roots.options.argocd.clusters.iter().map(Cluster::listed));
    let listed = clusters.len();
    let resources = shared.resources.all.iter();
    let secrets =
        Vec::from_iter(resources.filter_map(|secret| Some((secret, Cluster::registered_by(secret)?))));
    for (secret, cluster) in &secrets {
        let is_its_applied_form = |other: &Resource| !other.unapplied && other.name() == secret.name();
        let is_outdated = secret.unapplied && secrets.iter().any(|(other, _)| is_its_applied_form(other));
        let is_listed = clusters[..listed].iter().any(|own| own.stands_for(cluster));
        if !is_outdated && !is_listed && !clusters.contains(cluster) {
            clusters.push(cluster.clone());
        }
    }
    if clusters.is_empty() {
        clusters.push(Cluster::any());
    }
    clusters
}

/// Whether `cluster` says nothing that [`known`] does not.
pub fn is_known(shared: &SharedState, cluster: &Cluster) -> bool {
    let mut listed = shared.roots.options.argocd.clusters.iter().map(Cluster::listed);
    listed.any(|own| own.stands_for(cluster)) || known(shared).contains(cluster)
}

/// The problem of every ApplicationSet that needs to know more about its clusters.
pub fn not_known(shared: &SharedState) -> Problem {
    let message = if shared.roots.options.argocd.clusters.is_empty() {
        "what is deployed depends on Argo CD's clusters, which the files do not describe"
    } else {
        "what is deployed depends on more of Argo CD's clusters than the lists and the files describe"
    };
    Problem::new(Cause::Unknown, message, &cluster_hint::of(shared)).for_lack_of("Argo CD clusters")
}
