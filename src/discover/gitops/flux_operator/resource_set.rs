//! Works out what the Flux Operator's `ResourceSet` deploys, by filling in its Go templates once for each of
//! its inputs.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. To *apply* the results is only to record that the cluster would get them. A *provider* is
//! another resource that gives the set inputs.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::GROUP;
use super::inputs::UNKNOWN_ID;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Document, Namespace, broken};
use crate::discover::gitops::go_template::{self, MissingKey, Numbers, Settings};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::template_uses::TemplateUses;
use crate::discover::gitops::unknowns::replace_in_text;
use crate::discover::gitops::{Problem, group_and_kind};
use crate::util::error::{Error, Result};
use crate::util::yaml::Node;

/// The most times that templates are filled in, and the most text that they may make, for one ResourceSet.
const MAX_FILLINGS: usize = 20_000;
const MAX_TEXT: usize = 64 << 20;
const MAX_SLUG: usize = 63;
/// Kinds that have no image, and that nothing takes an image or a source from.
const HARMLESS_KINDS: [&str; 7] =
    ["Namespace", "Service", "Ingress", "HTTPRoute", "NetworkPolicy", "ResourceQuota", "LimitRange"];

const SETTINGS: Settings<'static> = Settings {
    delimiters: ("<<", ">>"),
    missing_key: MissingKey::Error,
    numbers: Numbers::WholeAsIntegers,
    functions: &[("slugify", slugify), ("toYaml", to_yaml), ("mustToYaml", to_yaml)],
    data_function: Some("inputs"),
    string_maps: &[],
};

impl Attempt<'_> {
    pub(super) fn resource_set(&mut self, set: &Resource) -> AttemptResult {
        let applied = self.apply_templates(set);
        self.note_failure(applied)?;
        self.label_applied(set.node.at("spec.commonMetadata"));
        self.output.used.push(set.id());
        if !self.step.problems.is_empty() {
            // Some inputs are missing, but an image that depends on none is needed whatever they are.
            let mut images = self.scanner.found_in(&set.node, None).images;
            images.retain(|found| !found.text.contains(SETTINGS.delimiters.0));
            self.step.images.extend(images);
        }
        Ok(())
    }

    fn apply_templates(&mut self, set: &Resource) -> AttemptResult {
        let spec = set.node.at("spec");
        let mut templates = templates_in(spec);
        let mut uses = TemplateUses::default();
        for template in templates.iter().filter(|template| !is_harmless(template)) {
            uses.add(template, SETTINGS.delimiters, "inputs");
        }
        let in_actions = self.report_unknowns(&uses.actions_with_words());
        for template in &mut templates {
            *template = replace_in_text(template, &in_actions);
        }
        let mut inputs = self.inputs_of(set, &uses)?;
        if inputs.is_empty() && spec.at("inputsFrom").items().is_empty() {
            inputs.push(Json::Object(Default::default()));
        }
        if templates.len() * inputs.len() > MAX_FILLINGS {
            return broken(format!(
                "its templates times its inputs are more than the limit of {MAX_FILLINGS}"
            ));
        }
        let mut documents = Vec::new();
        let mut seen = HashSet::new();
        let mut size = 0;
        for template in &templates {
            for input in &inputs {
                let text = go_template::render(template, input, &SETTINGS)
                    .map_err(|error| Problem::unknown("its templates cannot be filled in").because(&error))?;
                size += text.len();
                if size > MAX_TEXT {
                    return broken("its templates make more text than the limit of 64 MiB");
                }
                for mut document in Document::all_in(&text, None)? {
                    // Of several resources with one name, the first counts.
                    let is_enabled = annotation(&document.node, "reconcile") != Some("disabled");
                    if is_enabled
                        && seen.insert(identity(&document.node))
                        && self.copy_data(&mut document.node)?
                    {
                        documents.push(document);
                    }
                }
            }
        }
        if documents.iter().any(|document| depends_on_id(&document.node)) {
            self.note(Problem::unknown(
                "it uses a static provider's `id`, which only the cluster knows, in more than names",
            ));
        }
        self.apply(documents, None, Namespace::Default(None));
        Ok(())
    }

    /// Fills in a ConfigMap or Secret that has the `copyFrom` annotation. Returns `false` if the files do not have
    /// its original. The copy is then left out, so that whatever reads it reports that it is missing.
    fn copy_data(&mut self, copy: &mut Node) -> AttemptResult<bool> {
        let kind = copy.word("kind").filter(|kind| ["ConfigMap", "Secret"].contains(kind));
        let original = annotation(copy, "copyFrom").and_then(|original| original.split_once('/'));
        let (Some(kind), Some((namespace, name))) = (kind, original) else { return Ok(true) };
        let Some(original) = self.find([kind, namespace, name])?.filter(|found| found.kind() == kind) else {
            return Ok(false);
        };
        for key in ["data", "stringData"] {
            copy.set(key, original.node.at(key).clone());
        }
        Ok(true)
    }
}

/// The text of each template, in the order in which the operator fills them in.
fn templates_in(spec: &Node) -> Vec<String> {
    let mut templates = Vec::new();
    for step in [spec].into_iter().chain(spec.at("steps").items()) {
        // The cluster keeps a resource as JSON, so the quotes that it was written with are lost.
        let resources = step.at("resources").items().iter();
        templates.extend(resources.map(|resource| go_template::to_yaml(&go_template::data_of(resource))));
        templates.extend(step.at("resourcesTemplate").text().map(str::to_owned));
    }
    templates
}

/// Whether a template makes only resources of [`HARMLESS_KINDS`].
fn is_harmless(template: &str) -> bool {
    let mut kinds = template.split("kind:").skip(1).map(|rest| rest.split_whitespace().next()).peekable();
    kinds.peek().is_some() && kinds.all(|kind| kind.is_some_and(|kind| HARMLESS_KINDS.contains(&kind)))
}

/// The value of one of the operator's annotations.
fn annotation<'n>(resource: &'n Node, name: &str) -> Option<&'n str> {
    resource.at("metadata.annotations").text_at(&format!("{GROUP}/{name}"))
}

fn identity(resource: &Node) -> [String; 4] {
    let group = group_and_kind(resource).map(|(group, _)| group);
    let parts =
        [group, resource.word("kind"), resource.word("metadata.namespace"), resource.word("metadata.name")];
    parts.map(|part| part.unwrap_or_default().to_owned())
}

/// Whether the stand-in for a provider's `id` has got anywhere but into metadata and the names of resources.
fn depends_on_id(node: &Node) -> bool {
    const NAMING: [&str; 9] = [
        "metadata",
        "commonMetadata",
        "matchLabels",
        "namespace",
        "targetNamespace",
        "sourceRef",
        "chartRef",
        "dependsOn",
        "serviceAccountName",
    ];
    node.text().is_some_and(|text| text.contains(UNKNOWN_ID))
        || node.items().iter().any(depends_on_id)
        || node.entries().iter().any(|(key, child)| !NAMING.contains(&key.as_str()) && depends_on_id(child))
}

/// Unlike Helm's and Argo CD's, the operator's `toYaml` keeps the end of the last line.
fn to_yaml(arguments: &[Json]) -> Result<Json> {
    match arguments {
        [value] => Ok(go_template::to_yaml(value).into()),
        _ => Err(Error::failed("it takes one argument")),
    }
}

/// Makes a label's value of a text. A text that is too long is cut between words.
fn slugify(arguments: &[Json]) -> Result<Json> {
    let text = match arguments {
        [Json::String(text)] if text.is_ascii() => text.to_lowercase(),
        _ => return Err(Error::failed("it is followed only for one string in ASCII")),
    };
    let spelled = text.replace('&', "and").replace('@', "at").replace(['"', '\''], "");
    let words = spelled.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let joined = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let slug = joined.trim_matches(['-', '_']);
    if slug.len() <= MAX_SLUG {
        return Ok(slug.into());
    }
    Ok(slug[..slug[..=MAX_SLUG].rfind('-').unwrap_or(MAX_SLUG)].into())
}
