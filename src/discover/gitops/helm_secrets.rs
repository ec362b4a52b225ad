//! Finds the images that a Helm chart passes from its values to a program through a Secret.
//!
//! That program may start such an image, so it must be mirrored although no pod in the chart's output names
//! it. The ordinary search for images never reads a Secret, since its results go into the lock file, which
//! must not hold a password. So only text that the chart's values give as an image is taken from one.

use std::collections::{BTreeSet, HashSet};

use super::attempt::{Attempt, AttemptResult, Document, decode};
use super::helm_run::{Helm, document_texts, image_values};
use crate::discover::scan::{Found, Rule, split};
use crate::model::reference::Reference;
use crate::util::yaml::Node;

impl Attempt<'_> {
    /// The images that the values give, that a Secret of the render holds, and that nothing else in it names.
    pub(super) fn images_in_secrets(&mut self, helm: &Helm<'_>) -> AttemptResult<Vec<Found>> {
        let texts = Vec::from_iter(helm.outputs.iter().flat_map(|output| document_texts(&output.text)));
        let parse = |text: &&str| Document::all_in(text, None).unwrap_or_default();
        let mut held = BTreeSet::new();
        for Document { node, .. } in texts.iter().filter(|text| text.contains("Secret")).flat_map(parse) {
            if node.word("kind") == Some("Secret") {
                let images = self.scanner.found_in(&as_config_map(&node), None).images;
                held.extend(images.iter().filter(|found| is_whole(found)).map(Found::without_commands));
            }
        }
        if held.is_empty() {
            return Ok(Vec::new());
        }

        let mut given = helm.given_image_values();
        for (name, path) in self.files(&helm.chart, |_| true)? {
            if name.rsplit('/').next() == Some("values.yaml") {
                given.extend(image_values(&self.read(&path)?));
            }
        }
        let mut named = HashSet::new();
        for Document { node, .. } in texts.iter().flat_map(parse) {
            let images = self.scanner.found_in(&node, None).images.into_iter();
            named.extend(images.filter(|found| !found.is_optional()).map(|found| found.text));
        }
        let mut images = Vec::new();
        for mut found in held {
            if given.iter().any(|value| gives(value, &found.text)) && named.insert(found.text.clone()) {
                found.rule = Rule::Secret;
                images.push(found);
            }
        }
        Ok(images)
    }
}

/// A ConfigMap with a Secret's name and decoded content, which a scan does read.
fn as_config_map(secret: &Node) -> Node {
    let mut data = Node::NULL;
    for (key, value) in secret.at("data").entries() {
        let bytes = decode(value.text().unwrap_or_default()).unwrap_or_default();
        data.set(key, Node::string(String::from_utf8_lossy(&bytes)));
    }
    for (key, value) in secret.at("stringData").entries() {
        data.set(key, value.clone());
    }
    Node::map([
        ("kind", Node::string("ConfigMap")),
        ("metadata", secret.at("metadata").clone()),
        ("data", data),
    ])
}

/// Whether an image is in use, and says its tag or digest.
fn is_whole(found: &Found) -> bool {
    !found.is_optional() && split(&found.text).0 != found.text && found.text.parse::<Reference>().is_ok()
}

/// Whether a value is an image's name, or the end of that name, with or without a tag.
fn gives(value: &str, image: &str) -> bool {
    let start = split(image).0.strip_suffix(split(value).0);
    start.is_some_and(|start| start.is_empty() || start.ends_with('/'))
}
