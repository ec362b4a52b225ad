//! Gathers the Helm values of a Flux `HelmRelease` from its `valuesFrom` and its own `values`, in the order
//! in which Flux lays them over each other.
//!
//! The chart is then rendered with them to learn its images. A value that only the cluster knows, such as one
//! from an encrypted Secret, is carried along as a placeholder *word* like `unknown0a1b2c3d4e`. A *hidden*
//! input is a Secret or ConfigMap that cannot be read from the files. An *attempt* is one try at working out
//! what one Kubernetes resource deploys.

use super::target_path::{Assignment, assignments};
use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken};
use crate::discover::gitops::data::{Contents, ENCRYPTED};
use crate::discover::gitops::release::{Release, Values};
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::unknowns::{Guess, HiddenInput, Holder, UnknownValue};
use crate::util::yaml::{self, Node, Value};

/// The layers of values that are gathered for one release.
pub struct Layers {
    /// The resource's own `values`.
    inline: Node,
    /// What `valuesFrom` gives, in its order.
    referenced: Vec<String>,
    /// The values with a `targetPath` that come again after the inline values, and so beat them. Each says
    /// whether Flux is sure to let it win.
    overriding: Vec<(String, bool)>,
    has_target_path: bool,
    /// The inputs that may hold any value at all.
    pub hidden: Vec<HiddenInput>,
}

impl Layers {
    /// The release with these values. There is a second one if Flux's manual and its code disagree.
    ///
    /// The manual says that a `targetPath` beats the inline values. The code merges the inline values last, so
    /// that holds only where it has written the value into one of their own maps.
    pub fn releases(&self, bare: &Release) -> (Release, Option<Release>) {
        let release = |only_sure: bool| {
            let mut release = bare.clone();
            release.values.extend(self.referenced.iter().cloned().map(Values::Text));
            release.values.extend(Values::of(&self.inline));
            let overriding = self.overriding.iter().filter(|(_, is_sure)| *is_sure || !only_sure);
            release.values.extend(overriding.map(|(text, _)| Values::Text(text.clone())));
            release
        };
        let disagree = self.overriding.iter().any(|(_, is_sure)| !is_sure);
        (release(false), disagree.then(|| release(true)))
    }

    /// Adds the value of a reference that has a `targetPath`.
    fn place(&mut self, path: &str, value: &str, literal: bool) -> AttemptResult {
        let is_first = !std::mem::replace(&mut self.has_target_path, true);
        for assignment in assignments(path, value, literal)? {
            self.assign(&assignment, is_first);
        }
        Ok(())
    }

    /// Adds one value as a file, so that it keeps its order among the files.
    fn assign(&mut self, assignment: &Assignment, is_first: bool) {
        let keys = assignment.keys();
        let parse = |text: &String| yaml::first(text, "").ok();
        let earlier = Vec::from_iter(self.referenced.iter().filter_map(parse));
        let overriding = Vec::from_iter(self.overriding.iter().filter_map(|(text, _)| parse(text)));
        // A file replaces a list whole, so one that sets an item must have the other items too.
        let mut layers = earlier.iter().chain([&self.inline]).chain(&overriding).rev();
        let leaf =
            assignment.applied_to(layers.find_map(|values| below(values, &keys)).unwrap_or(&Node::NULL));
        let layer = keys.iter().rfold(leaf, |inner, key| Node::map([(key.as_str(), inner)])).to_yaml();

        let has_map = |values: &Node, length: usize| {
            below(values, &keys[..length]).is_some_and(|node| matches!(node.value, Value::Map(_)))
        };
        let is_only_inline = |length: usize| {
            has_map(&self.inline, length) && !earlier.iter().any(|values| has_map(values, length))
        };
        let is_written_into_inline = is_first && (1..keys.len()).any(is_only_inline);
        if is_written_into_inline || below(&self.inline, &keys).is_some() {
            self.overriding.push((layer.clone(), is_written_into_inline));
        }
        self.referenced.push(layer);
    }
}

fn below<'n>(node: &'n Node, keys: &[String]) -> Option<&'n Node> {
    keys.iter().try_fold(node, |node, key| node.get(key))
}

impl Attempt<'_> {
    /// Gathers the values of a `HelmRelease`. What cannot be read is reported, and left out.
    pub(super) fn flux_values(&mut self, resource: &Resource) -> AttemptResult<Layers> {
        let spec = resource.node.at("spec");
        let title = self.shared.unknowns.shown(&resource.title());
        let input = HiddenInput { reason: format!("some values of {title} are encrypted"), title };
        let mut inline = spec.at("values").clone();
        self.replace_encrypted(&mut inline, "", &input);
        let mut layers = Layers {
            inline,
            referenced: Vec::new(),
            overriding: Vec::new(),
            has_target_path: false,
            hidden: Vec::new(),
        };
        for from in spec.at("valuesFrom").items() {
            let added = self.values_from(from, &resource.namespace, &mut layers);
            self.note_failure(added)?;
        }
        Ok(layers)
    }

    /// Adds the values that one item of `valuesFrom` refers to.
    fn values_from(&mut self, from: &Node, namespace: &str, layers: &mut Layers) -> AttemptResult {
        let from = &self.with_settled(from, &["valuesKey", "targetPath"])?;
        let optional = from.is_on("optional");
        let key = from.word("valuesKey").unwrap_or("values.yaml");
        let Contents { entries, has_other_keys, input } = self.contents(handle(from, namespace))?;
        let entry = entries.into_iter().rfind(|(name, _)| name == key);
        let guess = match &entry {
            None if !has_other_keys && optional => return Ok(()),
            None if !has_other_keys => return broken(format!("{} has no key `{key}`", input.title)),
            None if optional => Guess::Unset,
            _ => Guess::None,
        };
        let value = entry.and_then(|(_, value)| value);
        if let Some(path) = from.word("targetPath") {
            let unknown = UnknownValue { holder: Holder::Value(path.to_owned()), input, guess };
            let value = value.unwrap_or_else(|| self.shared.unknowns.word_for(unknown));
            return layers.place(path, &value, from.is_on("literal"));
        }
        match value.and_then(|text| self.readable_values(text, &input)) {
            Some(text) => layers.referenced.push(text),
            None => {
                self.note(input.problem());
                layers.hidden.push(input);
            }
        }
        Ok(())
    }

    /// A file of values, with a word for each value that SOPS has encrypted. `None` if its keys are hidden too.
    fn readable_values(&mut self, text: String, input: &HiddenInput) -> Option<String> {
        let Ok(mut values) = yaml::first(&text, "") else { return Some(text) };
        if let Some(whole) = values.text() {
            let unknown = self.shared.unknowns.in_text(whole);
            for value in unknown.values() {
                self.note(value.problem());
            }
            return Some(if unknown.is_empty() { text } else { String::new() });
        }
        if values.get("sops").is_none() {
            return Some(text);
        }
        values.set("sops", Node::NULL);
        // SOPS puts a file that it does not parse into one value.
        if matches!(values.entries(), [(key, whole)] if key.value == "data" && whole.text().is_some()) {
            return None;
        }
        self.replace_encrypted(&mut values, "", input);
        Some(values.to_yaml())
    }

    /// Replaces each encrypted value in a node by a word. `path` is the node's own path.
    fn replace_encrypted(&self, node: &mut Node, path: &str, input: &HiddenInput) {
        match &mut node.value {
            Value::Text(text) if text.starts_with(ENCRYPTED) => {
                let holder = Holder::Value(path.trim_start_matches('.').to_owned());
                *text = self.shared.unknowns.word_for(UnknownValue {
                    holder,
                    input: input.clone(),
                    guess: Guess::None,
                });
                node.quoted = false;
            }
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.replace_encrypted(item, &format!("{path}[{index}]"), input);
                }
            }
            Value::Map(entries) => {
                for (key, child) in entries {
                    self.replace_encrypted(child, &format!("{path}.{}", key.value), input);
                }
            }
            Value::Text(_) | Value::Null => {}
        }
    }
}
