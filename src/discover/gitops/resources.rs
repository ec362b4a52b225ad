//! The Kubernetes resources that were met while working out what some manifests deploy, and the lookup of one
//! by a reference, such as a Flux `sourceRef`.
//!
//! It stands in for the cluster's API. A resource is *applied* once something is known to deploy it, and
//! *unapplied* if it was only seen in a file. One repository may describe several clusters with the same
//! names, so each resource keeps its *lineage*: the file or Kustomization at which the work began (the
//! *entrance*), and the resources that led from there to it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::{DEPLOYERS, Declared, Role, role_of};
use crate::util::yaml::Node;

/// How a resource came to be applied.
#[derive(Clone, Default)]
pub struct Lineage {
    /// The path of the entrance at which following began.
    pub start: PathBuf,
    /// The titles of the resources that led to it, outermost first.
    pub chain: Vec<String>,
    /// Whether it comes from a chart's render, which no patch of the user's files can change.
    pub rendered: bool,
    /// The resource whose template it was generated from, such as an ApplicationSet.
    pub template: Option<Node>,
    /// The values that were read from Secrets on the way to it. They may have been put into it, so they are
    /// hidden in messages.
    pub secrets: BTreeSet<Arc<str>>,
}

/// A resource's file, its line, and its kind and name. They are the same however often it is applied.
pub type ResourceId = (String, u32, String);

/// The kind and name by which one resource refers to another.
pub type Handle = (String, String);

/// A Kubernetes resource, and where it came from.
#[derive(Clone)]
pub struct Resource {
    /// Its content. Null if it is of a kind that deploys nothing and that nothing can refer to.
    pub node: Node,
    pub namespace: String,
    pub file: String,
    pub line: u32,
    /// Its name before a Kustomization gave it a prefix or suffix. A patch finds it by this.
    pub written: Option<String>,
    pub lineage: Arc<Lineage>,
    /// Whether it was only seen in a file before following began, and not applied.
    pub unapplied: bool,
}

impl Resource {
    pub fn kind(&self) -> &str {
        self.node.word("kind").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.node.word("metadata.name").unwrap_or_default()
    }

    pub(super) fn role(&self) -> Option<Role> {
        role_of(&self.node)
    }

    pub fn id(&self) -> ResourceId {
        (self.file.clone(), self.line, format!("{} {}", self.kind(), self.name()))
    }

    /// Its name in findings, such as `HelmRelease apps/web`.
    pub fn title(&self) -> String {
        match (self.kind(), self.name()) {
            ("", _) => self.file.clone(),
            (kind, _) if kind.starts_with("ENC[") => self.file.clone(),
            (kind, name) => title(kind, &self.namespace, name),
        }
    }

    /// The kinds and names that others may refer to it by.
    pub fn handles(&self) -> Vec<Handle> {
        if let Some(generated) = DEPLOYERS.iter().find_map(|deployer| deployer.generated_by(self)) {
            return generated;
        }
        let own = |kind: &str, name: Option<&str>| (kind.to_owned(), name.unwrap_or(self.name()).to_owned());
        match self.kind() {
            "SopsSecret" => {
                let templates = self.node.at("spec.secretTemplates").items();
                templates.iter().map(|template| own("Secret", template.word("name"))).collect()
            }
            "SealedSecret" => vec![own("Secret", None)],
            "ExternalSecret" => vec![own("Secret", self.node.word("spec.target.name"))],
            kind if ["ConfigMap", "Secret"].contains(&kind) || self.role().is_some() => {
                vec![own(kind, None)]
            }
            _ => Vec::new(),
        }
    }

    /// Finds the fields in which it has `url`. `None` if there are none that a patch can change.
    pub fn declares(&self, url: &str) -> Option<Declared> {
        let node = self.lineage.template.as_ref().unwrap_or(&self.node);
        let mut paths = Vec::new();
        pointers(node.at("spec"), "/spec", url, &mut paths);
        let text = |path| node.word(path).unwrap_or_default().to_owned();
        (!paths.is_empty() && !self.lineage.rendered).then(|| Declared {
            api: text("apiVersion"),
            kind: text("kind"),
            namespace: text("metadata.namespace"),
            name: self
                .written
                .clone()
                .filter(|_| self.lineage.template.is_none())
                .unwrap_or_else(|| text("metadata.name")),
            url: crate::util::harmless::redact(url).into(),
            paths,
        })
    }
}

/// The kind, namespace and name in a reference from a resource in `namespace`.
pub fn handle<'a>(reference: &'a Node, namespace: &'a str) -> [&'a str; 3] {
    [
        reference.word("kind").unwrap_or_default(),
        reference.word("namespace").unwrap_or(namespace),
        reference.word("name").unwrap_or_default(),
    ]
}

pub fn title(kind: &str, namespace: &str, name: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    crate::util::wording::excerpt(format!("{kind} {namespace}{slash}{name}").trim(), 300)
}

/// Adds to `found` the JSON pointer of each value below `node` that equals `text`.
fn pointers(node: &Node, path: &str, text: &str, found: &mut Vec<String>) {
    if node.text().is_some_and(|own| own.trim() == text) {
        found.push(path.to_owned());
    }
    for (index, item) in node.items().iter().enumerate() {
        pointers(item, &format!("{path}/{index}"), text, found);
    }
    // The `helm` key is skipped, since a chart's values may hold the same URL for another purpose.
    for (key, child) in node.entries().iter().filter(|(key, _)| key.value != "helm") {
        pointers(child, &format!("{path}/{}", key.replace('~', "~0").replace('/', "~1")), text, found);
    }
}

/// All the resources met so far, indexed by the kinds and names that refer to them.
#[derive(Default)]
pub struct Resources {
    pub all: Vec<Resource>,
    by_handle: HashMap<Handle, Vec<usize>>,
}

impl Resources {
    /// Returns the resource's position in `all`.
    pub fn add(&mut self, resource: Resource) -> usize {
        for handle in resource.handles() {
            self.by_handle.entry(handle).or_default().push(self.all.len());
        }
        self.all.push(resource);
        self.all.len() - 1
    }

    /// Returns the positions of the resources that a reference may mean. A repository may serve several
    /// clusters, so only the resources whose lineage is nearest to `from` count. Copies with the same content
    /// count as one. With `with_unapplied`, resources that nothing has applied are considered too.
    pub fn find(
        &self,
        from: &Lineage,
        [kind, namespace, name]: [&str; 3],
        with_unapplied: bool,
    ) -> Vec<usize> {
        let rank = |index: &usize| {
            let Resource { lineage, unapplied, namespace: own, .. } = &self.all[*index];
            let folders = from
                .start
                .components()
                .zip(lineage.start.components())
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            let steps =
                from.chain.iter().zip(&lineage.chain).take_while(|(ours, theirs)| ours == theirs).count();
            (!unapplied, folders, own == namespace, steps)
        };
        let fits = |index: &usize| {
            let other = &self.all[*index];
            (with_unapplied || !other.unapplied)
                && (namespace.is_empty() || [namespace, ""].contains(&&*other.namespace))
        };
        let named = self.by_handle.get(&(kind.into(), name.into())).into_iter().flatten().copied();
        let mut found = Vec::from_iter(named.filter(fits));
        let best = found.iter().map(rank).max();
        found.retain(|index| Some(rank(index)) == best);
        found.dedup_by_key(|index| {
            ["spec", "data", "stringData"].map(|key| self.all[*index].node.at(key).to_yaml())
        });
        found
    }
}
