//! Argo CD's `ApplicationSet`, which makes an `Application` of each element of a list generator.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::discover::gitops::Problem;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Document, Namespace};
use crate::discover::gitops::resources::Resource;
use crate::util::wording::join;
use crate::util::yaml::Node;

impl Attempt<'_> {
    pub(super) fn application_set(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        if spec.word("templatePatch").is_some() {
            self.note(Problem::unknown("its `templatePatch` is not followed"));
        }
        self.lineage.template = Some(resource.node.clone());
        for generator in spec.at("generators").items() {
            let keys =
                generator.entries().iter().chain(generator.at("list").entries()).map(|(key, _)| key.as_str());
            let others = Vec::from_iter(keys.filter(|key| !["list", "elements", "selector"].contains(key)));
            if !others.is_empty() {
                self.note(Problem::unknown(format!(
                    "its generator has `{}`, and only a plain `list` is followed",
                    join(others)
                )));
            }
            for element in generator.at("list.elements").items() {
                let mut node = spec.at("template").clone();
                node.each_text(&mut |text| fill(text, element));
                if spec.is_on("goTemplate")
                    && ["spec.source", "spec.sources"]
                        .iter()
                        .any(|path| node.at(path).to_yaml().contains("{{"))
                {
                    self.note(Problem::unknown("its template does more than name an element's values"));
                    continue;
                }
                node.set("apiVersion", resource.node.at("apiVersion").clone());
                node.set("kind", Node::string("Application"));
                self.apply(
                    vec![Document { node, place: None, written: None }],
                    None,
                    Namespace::Default(Some(&resource.namespace)),
                );
            }
        }
        Ok(())
    }
}

/// Replaces `{{key}}` and `{{.key}}` with the values in one element of a list generator.
fn fill(text: &mut Node, element: &Node) {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{\{\s*\.?([\w.-]+)\s*\}\}").ok());
    let (Some(name), Some(written)) = (&*NAME, text.text().filter(|text| text.contains("{{"))) else {
        return;
    };
    let value = |found: &Captures<'_>| {
        element.text_at(&found[1]).or(element.at(&found[1]).text()).unwrap_or(&found[0]).to_owned()
    };
    *text = Node::string(name.replace_all(written, value));
}
