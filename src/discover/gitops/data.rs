//! Reads a ConfigMap or a Secret from the user's Kubernetes manifests, for a resource that takes Helm values
//! or variables from it.
//!
//! Those values may decide which images are deployed. If the Secret is encrypted, sealed or external, only
//! the cluster can read them, and they are *hidden*. Its keys may still show, which tells what it does not
//! set. An *attempt* is one try at working out what one Kubernetes resource deploys.

use super::attempt::{Attempt, AttemptResult, decode};
use super::resources::{Resource, title};
use super::unknowns::HiddenInput;
use crate::util::yaml::Node;

/// How a value that SOPS has encrypted starts.
pub const ENCRYPTED: &str = "ENC[";

/// The content of a ConfigMap or a Secret, as far as it is known.
pub struct Contents {
    /// Each key with its value, or with `None` if the value is hidden. Of two equal keys, the last counts.
    pub entries: Vec<(String, Option<String>)>,
    /// Whether it may have keys that are not in `entries`.
    pub has_other_keys: bool,
    /// Says why values or keys are hidden, if any are.
    pub input: HiddenInput,
}

impl Attempt<'_> {
    /// Reads a ConfigMap or a Secret. One that is in none of the files may have any key.
    pub fn contents(&mut self, handle: [&str; 3]) -> AttemptResult<Contents> {
        let [kind, namespace, name] = handle;
        let title = self.shared.unknowns.shown(&title(kind, namespace, name));
        let input = |reason: String| HiddenInput { title: title.clone(), reason };
        let Some(resource) = self.find(handle)? else {
            let input = input(format!("{title} is in none of the files"));
            return Ok(Contents { entries: Vec::new(), has_other_keys: true, input });
        };
        if resource.kind() != kind {
            let keys = generated_keys(resource, name);
            let reason = format!("only the cluster can read what {} holds", resource.title());
            return Ok(Contents {
                has_other_keys: keys.is_empty(),
                entries: keys.into_iter().map(|key| (key, None)).collect(),
                input: input(self.shared.unknowns.shown(&reason)),
            });
        }
        let mut entries = Vec::new();
        for section in ["data", "stringData"] {
            for (key, value) in resource.node.at(section).entries() {
                let mut text = value.text().unwrap_or_default().to_owned();
                let is_readable =
                    !text.starts_with(ENCRYPTED) && self.shared.unknowns.in_text(&text).is_empty();
                if section == "data" && kind == "Secret" && is_readable {
                    text = crate::util::text::decode(&decode(&text)?, key)?;
                }
                entries.push((key.value.clone(), Some(text).filter(|text| !text.starts_with(ENCRYPTED))));
            }
        }
        if kind == "Secret" {
            self.lineage
                .secrets
                .extend(entries.iter().filter_map(|(_, text)| text.as_deref().map(Into::into)));
        }
        Ok(Contents { entries, has_other_keys: false, input: input(format!("{title} is encrypted")) })
    }

    /// The keys and values of a ConfigMap or a Secret. It is a problem if any of them is hidden. With
    /// `optional`, that problem does not stop the attempt.
    pub fn data(&mut self, handle: [&str; 3], optional: bool) -> AttemptResult<Vec<(String, String)>> {
        let Contents { entries, has_other_keys, input } = self.contents(handle)?;
        if has_other_keys || entries.iter().any(|(_, value)| value.is_none()) {
            if !optional {
                return Err(input.problem().into());
            }
            self.note(input.problem());
        }
        Ok(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

/// All the keys that the Secret `name` can have, which a controller makes from `resource`. Empty if the
/// resource does not tell them all.
fn generated_keys(resource: &Resource, name: &str) -> Vec<String> {
    let keys = |map: &Node| Vec::from_iter(map.entries().iter().map(|(key, _)| key.value.clone()));
    let spec = resource.node.at("spec");
    match resource.kind() {
        "SealedSecret" if spec.get("encryptedData").is_some() => {
            [keys(spec.at("encryptedData")), keys(spec.at("template.data"))].concat()
        }
        "SopsSecret" => {
            let templates = spec.at("secretTemplates").items().iter();
            let named = templates.filter(|template| template.word("name") == Some(name));
            named
                .flat_map(|template| [keys(template.at("data")), keys(template.at("stringData"))].concat())
                .collect()
        }
        "ExternalSecret" => {
            let template = spec.at("target.template");
            let templated = keys(template.at("data"));
            let adds_to_another = spec.word("target.creationPolicy") == Some("Merge");
            if adds_to_another || !template.at("templateFrom").items().is_empty() {
                return Vec::new();
            }
            if !templated.is_empty() && template.word("mergePolicy") != Some("Merge") {
                return templated;
            }
            if !spec.at("dataFrom").items().is_empty() {
                return Vec::new();
            }
            let fetched = spec.at("data").items().iter().filter_map(|item| item.word("secretKey"));
            fetched.map(str::to_owned).chain(templated).collect()
        }
        _ => Vec::new(),
    }
}
