//! Reports the values that stowage cannot read and that stand for a whole list, map or switch in a Kubernetes
//! resource, as in `containers: ${SIDECARS}`.
//!
//! A value that only the cluster knows, such as one from an encrypted Secret, is carried along as a
//! placeholder *word* like `unknown0a1b2c3d4e`. It is normally reported only if it turns up in the name of an
//! image or a *source*, such as a chart. A word for a whole list never does, although the list may hold
//! images. So these are told by the keys that hold them.
//!
//! A *deploying* resource is one such as a Flux `HelmRelease`. A word's *guess* is the value that stowage
//! goes on with. An *attempt* is one try at working out what one Kubernetes resource deploys.

use std::borrow::Cow;

use super::attempt::Attempt;
use super::resources::Resource;
use super::unknowns::{self, Replacements, guesses, is_word, replace_in_node};
use crate::discover::scan::Found;
use crate::util::yaml::Node;

/// The lists, maps and switches of a deploying resource that decide what it deploys.
const DECIDING_KEYS: &str = "spec images patches patchesStrategicMerge patchesJson6902 postRenderers kustomize \
    postBuild substitute substituteFrom substituteStrategy valuesFrom values valuesObject chart chartRef sourceRef \
    ignoreMissingComponents ignoreMissingValuesFiles optional literal inputs inputsFrom inputStrategy resources \
    resourcesTemplate steps selector matchLabels source sources helm parameters directory recurse generators \
    template templatePatch distribution sync";
/// The keys of a deploying resource below which the user chooses the keys.
const FREE_KEYS: &str = "values valuesObject substitute inputs elements resources set metadata";
/// The keys of any other resource that may hold containers, besides those that end in `containers`.
const POD_KEYS: &str = "spec template jobTemplate podTemplate podSpec sidecars steps volumes";

fn is_among(key: &str, keys: &str) -> bool {
    keys.split(' ').any(|other| other == key)
}

/// Each text at or below `node` that has a word in it, with the keys that lead to it.
pub fn texts_with_words(node: &Node) -> Vec<(Vec<&str>, &str)> {
    let mut found = Vec::new();
    let mut open = vec![(Vec::new(), node)];
    while let Some((path, node)) = open.pop() {
        found.extend(node.text().filter(|text| unknowns::has_word(text)).map(|text| (path.clone(), text)));
        open.extend(node.items().iter().map(|item| (path.clone(), item)));
        for (key, child) in node.entries() {
            open.push(([&path[..], &[key.value.as_str()]].concat(), child));
        }
    }
    found
}

fn may_hold_containers(path: &[&str]) -> bool {
    let Some((key, above)) = path.split_last() else { return true };
    let is_plain_text = above.iter().any(|key| is_among(key, "metadata data stringData"));
    !is_plain_text && (key.to_lowercase().ends_with("containers") || is_among(key, POD_KEYS))
}

impl Attempt<'_> {
    /// Reports the unknown values in those texts of a node that `decides` picks by their path and content.
    /// Returns the node with the guesses for these values.
    pub fn settled_where(&mut self, node: &Node, decides: impl Fn(&[&str], &str) -> bool) -> Node {
        let deciding = texts_with_words(node).into_iter().filter(|(path, text)| decides(path, text));
        let texts = Vec::from_iter(deciding.map(|(_, text)| text));
        replace_in_node(node, &self.report_unknowns(&texts.join(" "))).unwrap_or(Node::NULL)
    }

    /// Reports each unknown value in a text, and returns their guesses.
    pub fn report_unknowns(&mut self, text: &str) -> Replacements {
        let values = self.shared.unknowns.in_text(text);
        for value in values.values() {
            self.note(value.problem());
        }
        guesses(&values)
    }

    /// A deploying resource, with the guess for each unknown value that is a whole part of it, such as its
    /// `postRenderers`. Those values are reported.
    pub fn with_known_shape<'r>(&mut self, resource: &'r Resource) -> Cow<'r, Resource> {
        if self.shared.unknowns.in_node(&resource.node).is_empty() {
            return Cow::Borrowed(resource);
        }
        let decides = |path: &[&str], text: &str| {
            let Some((key, above)) = path.split_last() else { return false };
            is_word(text.trim())
                && is_among(key, DECIDING_KEYS)
                && !above.iter().any(|key| is_among(key, FREE_KEYS))
        };
        Cow::Owned(Resource { node: self.settled_where(&resource.node, decides), ..resource.clone() })
    }

    /// One image for each unknown value that stands where a resource may have containers. Its name is the
    /// value's word.
    pub fn images_of_unknown_containers(&self, node: &Node) -> Vec<Found> {
        if super::role_of(node).is_some() || self.shared.unknowns.in_node(node).is_empty() {
            return Vec::new();
        }
        let mut containers = Vec::new();
        for (path, text) in texts_with_words(node) {
            if is_word(text.trim()) && may_hold_containers(&path) {
                containers
                    .push(Node::map([("image", Node { line: node.line, ..Node::string(text.trim()) })]));
            }
        }
        if containers.is_empty() {
            return Vec::new();
        }
        let spec = Node::map([("containers", Node::list(containers))]);
        let pod =
            Node::map([("apiVersion", Node::string("v1")), ("kind", Node::string("Pod")), ("spec", spec)]);
        self.scanner.found_in(&pod, None).images
    }
}
