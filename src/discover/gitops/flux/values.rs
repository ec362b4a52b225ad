//! The values of a `HelmRelease`, from its `valuesFrom` and its own `values`.

use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken};
use crate::discover::gitops::data::{Contents, ENCRYPTED};
use crate::discover::gitops::release::{Release, Values};
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::unknowns::{Guess, HiddenInput, Holder, UnknownValue, is_word};
use crate::util::yaml::{self, Node, Value};

const MAX_KEYS: usize = 100;

/// The layers of values that are gathered for one release.
pub struct Layers {
    /// The resource's own `values`.
    inline: Node,
    /// What `valuesFrom` gives, in its order.
    referenced: Vec<String>,
    /// The values with a `targetPath` that come again after the inline values, and so beat them. Each says
    /// whether Flux is sure to let it win.
    overriding: Vec<(String, bool)>,
    /// The values with a `targetPath` that only Helm's `--set` can place: each path, value, and whether the
    /// value is a string.
    settings: Vec<(String, String, bool)>,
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
            for (path, value, is_string) in &self.settings {
                release.set(path, value, *is_string);
            }
            release
        };
        let disagree = self.overriding.iter().any(|(_, is_sure)| !is_sure);
        (release(false), disagree.then(|| release(true)))
    }

    /// Adds the value of a reference that has a `targetPath`.
    fn place(&mut self, path: &str, value: &str, literal: bool) -> AttemptResult {
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let quoted = if literal { Some(value) } else { quoted };
        let text = quoted.unwrap_or(value);
        let is_first = !std::mem::replace(&mut self.has_target_path, true);
        if path.contains('[') || (value.starts_with('{') && !literal) {
            self.settings.push((path.to_owned(), text.to_owned(), quoted.is_some()));
            return Ok(());
        }
        let keys = Vec::from_iter(path.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")));
        if keys.len() > MAX_KEYS {
            return broken(format!("its `targetPath` has more than {MAX_KEYS} keys"));
        }
        // Give the value the type that `--set` would, but add it as a file, so that it keeps its order among
        // the files.
        let is_typed = ["true", "false", "null"].contains(&&*value.to_lowercase())
            || value.parse::<i64>().is_ok_and(|number| number.to_string() == value);
        let leaf = match quoted {
            None if is_typed => Node::new(0, Value::Text(value.to_lowercase())),
            // An unknown value may turn out to have any type.
            None if is_word(value) => Node::new(0, Value::Text(value.to_owned())),
            _ => Node::string(text),
        };
        let layer = keys.iter().rfold(leaf, |inner, key| Node::map([(key.as_str(), inner)])).to_yaml();

        let earlier = Vec::from_iter(self.referenced.iter().filter_map(|text| yaml::first(text, "").ok()));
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
        Ok(())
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
            settings: Vec::new(),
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
