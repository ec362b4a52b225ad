//! Gathers the inputs of the Flux Operator's `ResourceSet`, which fills in its templates once for each input.
//!
//! stowage does the same to learn what the set deploys. The inputs are the set's own, and those of its
//! *providers*, the `ResourceSetInputProvider`s that it refers to. Only a static provider can be read from
//! the files. Any other is noted as a *problem*, which makes `preflight` fail. An *attempt* is one try at
//! working out what one Kubernetes resource deploys.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::PROVIDER;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::template_uses::TemplateUses;
use crate::discover::gitops::{Problem, go_template, selector};
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// The operator's own limit.
const MAX_PERMUTATIONS: usize = 10_000;
/// The start of what stands for the `id` of a static provider, which comes from the UID that the cluster gives it.
pub const UNKNOWN_ID: &str = "909090909";

/// The inputs that one ResourceSet or provider gives.
struct Provided {
    name: String,
    inputs: Vec<Json>,
}

impl<'a> Attempt<'a> {
    /// The data for each filling of the templates. What a provider reads from elsewhere is noted and left out.
    /// An unknown value that the templates compute with is noted, and its guess is used.
    pub(super) fn inputs_of(&mut self, set: &Resource, uses: &TemplateUses) -> AttemptResult<Vec<Json>> {
        let spec = set.node.at("spec");
        let decides = |path: &[&str], _: &str| path.is_empty() || uses.computes_with(path);
        let own = self.settled_where(spec.at("inputs"), decides);
        let own = own.items().iter().map(go_template::data_of);
        let mut all = vec![provided_by(set, own.collect())?];
        let permutes = spec.word("inputStrategy.name") == Some("Permute");
        let mut problems_before = self.step.problems.len();
        for (index, provider) in self.providers_of(set)?.into_values().enumerate() {
            match provider.node.word("spec.type").unwrap_or_default() {
                "Static" => {
                    let noted = self.step.problems.len();
                    let mut values = self.settled_where(provider.node.at("spec.defaultValues"), decides);
                    // A guess leaves no input out.
                    problems_before += self.step.problems.len() - noted;
                    values.set("id", Node::string(format!("{UNKNOWN_ID}{index}")));
                    all.push(provided_by(provider, vec![go_template::data_of(&values)])?);
                }
                other => {
                    let title = provider.title();
                    let message = format!(
                        "only the cluster knows what {title} gives, whose type is {}",
                        excerpt(other, 80)
                    );
                    self.note(Problem::unknown(message).for_lack_of(title));
                }
            }
        }
        if !permutes {
            return Ok(all.into_iter().flat_map(|provided| provided.inputs).collect());
        }
        if self.step.problems.len() > problems_before {
            return Ok(Vec::new());
        }
        if !spec.is_on("inputStrategy.includeEmptyProviders") {
            all.retain(|provided| !provided.inputs.is_empty());
        }
        permutations(&all)
    }

    /// The providers in `inputsFrom`, by name.
    fn providers_of(&mut self, set: &Resource) -> AttemptResult<BTreeMap<&'a str, &'a Resource>> {
        let mut providers = BTreeMap::new();
        for reference in set.node.at("spec.inputsFrom").items() {
            let found = match (reference.word("name"), reference.get("selector")) {
                (Some(name), _) => {
                    self.require([PROVIDER, &set.namespace, name]).map(|provider| vec![provider])
                }
                (None, Some(selector)) => self.selected_providers(selector, &set.namespace),
                (None, None) => broken("an item of its `inputsFrom` has no `name` and no `selector`"),
            };
            for provider in self.note_failure(found)?.unwrap_or_default() {
                providers.insert(provider.name(), provider);
            }
        }
        Ok(providers)
    }

    fn selected_providers(&mut self, selector: &Node, namespace: &str) -> AttemptResult<Vec<&'a Resource>> {
        // Any other task may still apply a provider that matches.
        self.wait_for_all()?;
        let shared = self.shared;
        let mut selected = Vec::new();
        for candidate in shared.resources.all.iter().filter(|resource| resource.kind() == PROVIDER) {
            let is_near = namespace.is_empty() || [namespace, ""].contains(&&*candidate.namespace);
            if is_near && selector::matches(selector, candidate.node.at("metadata.labels"))? {
                selected.push(self.require([PROVIDER, namespace, candidate.name()])?);
            }
        }
        if selected.is_empty() {
            return Err(Problem::unknown(format!("its selector matches no {PROVIDER} in the files")).into());
        }
        Ok(selected)
    }
}

/// Adds to each input the key `provider`, which says where the input is from.
fn provided_by(resource: &Resource, mut inputs: Vec<Json>) -> AttemptResult<Provided> {
    for input in &mut inputs {
        let Some(entries) = input.as_object_mut() else { return broken("one of its inputs is not a map") };
        let provider = json!({
            "apiVersion": resource.node.word("apiVersion"),
            "kind": resource.kind(),
            "name": resource.name(),
            "namespace": resource.namespace,
        });
        entries.insert("provider".to_owned(), provider);
    }
    Ok(Provided { name: resource.name().to_owned(), inputs })
}

/// Each way to take one input of every provider. An input stands under its provider's name, in snake case.
fn permutations(all: &[Provided]) -> AttemptResult<Vec<Json>> {
    let count = all.iter().fold(1, |count, provided| provided.inputs.len().saturating_mul(count));
    if count > MAX_PERMUTATIONS {
        return broken(format!("its inputs have more permutations than the limit of {MAX_PERMUTATIONS}"));
    }
    let mut permutations = Vec::new();
    for number in (0..count).filter(|_| !all.is_empty()) {
        let mut permutation = json!({});
        let mut choices = Vec::new();
        // The last provider's input changes fastest.
        let mut period = count;
        for Provided { name, inputs } in all {
            period /= inputs.len();
            let index = number / period % inputs.len();
            let words = name.split(|character: char| !character.is_ascii_alphanumeric());
            let key = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_").to_lowercase();
            permutation[&key] = inputs[index].clone();
            choices.push(format!("{key}={index}"));
        }
        permutation["id"] = go_template::adler32(&choices.join("/")).to_string().into();
        permutations.push(permutation);
    }
    Ok(permutations)
}
