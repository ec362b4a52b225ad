//! Fills in the templates of an ApplicationSet.
//!
//! An Argo CD `ApplicationSet` makes one `Application` from a template for each set of *parameters* that its
//! *generators* give. stowage does the same, to learn which images those Applications deploy. Some parameters
//! describe a cluster that the files say little about. Those hold the placeholder [`ANY_CLUSTER`], and this
//! file makes sure that it shows in each result that depends on one.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value as Json};

use super::functions::FUNCTIONS;
use crate::discover::gitops::attempt::{AttemptResult, broken};
use crate::discover::gitops::go_template::{self, MissingKey, Settings};
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// Stands in a parameter for what is not known about a cluster, and in all that is made from that parameter. It
/// is a valid name, since a release may be called after its cluster.
pub const ANY_CLUSTER: &str = "unlisted-cluster";

/// What one Application is made from.
pub type Parameters = Map<String, Json>;

/// The language of an ApplicationSet's templates, which also decides the shape of its parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// Only `{{name}}` is replaced. Parameters are strings, with dots in their names.
    Plain,
    /// Go's templates, with nested parameters.
    Go(MissingKey),
}

impl Language {
    /// The language that an ApplicationSet's `spec` chooses.
    pub fn of(spec: &Node) -> AttemptResult<Self> {
        if !spec.is_on("goTemplate") {
            return Ok(Self::Plain);
        }
        let mut missing_key = MissingKey::Default;
        for option in spec.at("goTemplateOptions").items().iter().filter_map(Node::text) {
            missing_key = match option.trim() {
                "missingkey=default" | "missingkey=invalid" => MissingKey::Default,
                "missingkey=zero" => MissingKey::Zero,
                "missingkey=error" => MissingKey::Error,
                other => return broken(format!("`{}` is no option of Go's templates", excerpt(other, 100))),
            };
        }
        Ok(Self::Go(missing_key))
    }

    /// Brings nested parameters into the shape that the language takes.
    pub fn shape(self, nested: Parameters) -> Parameters {
        if self == Self::Plain { flatten(&nested) } else { nested }
    }

    /// Fills in one template. The result has [`ANY_CLUSTER`] in it if it depends on what is not known.
    pub fn fill(self, text: &str, parameters: &Parameters) -> Result<String> {
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        let Self::Go(missing_key) = self else { return Ok(fill_plain(text, parameters)) };
        let settings = Settings {
            missing_key,
            functions: FUNCTIONS,
            string_maps: &["metadata.labels", "metadata.annotations", "values"],
            ..Settings::default()
        };
        let data = Json::Object(parameters.clone());
        let mut filled = go_template::render(text, &data, &settings);
        // Whether Go has these parameters as maps of strings depends on the generator that gave them.
        if missing_key == MissingKey::Zero {
            let loosely_typed = Settings { missing_key: MissingKey::Default, ..settings };
            if filled.is_ok() && go_template::render(text, &data, &loosely_typed).ok() != filled.clone().ok()
            {
                filled = Err(Error::failed(
                    "under `missingkey=zero`, a key that is missing gives either nothing or `<no value>`; \
                     add `| default \"\"`",
                ));
            }
        }
        if !reads_unknown(text, &data) {
            return filled;
        }
        // A condition or a function may have swallowed the stand-in.
        Ok(filled
            .ok()
            .filter(|filled| filled.contains(ANY_CLUSTER))
            .unwrap_or_else(|| ANY_CLUSTER.to_owned()))
    }

    /// Fills in every text of a tree, the keys of its maps included.
    pub fn fill_tree(self, tree: &Node, parameters: &Parameters) -> Result<Node> {
        let mut filled = tree.clone();
        let mut failure = None;
        filled.each_text(&mut |node| {
            let Some(text) = node.text().filter(|text| text.contains("{{") && failure.is_none()) else {
                return;
            };
            match self.fill(text, parameters) {
                Ok(text) => *node = Node::string(text),
                Err(error) => failure = Some(error),
            }
        });
        failure.map_or(Ok(filled), Err)
    }
}

/// Replaces each `{{name}}` that is a parameter, and leaves the others as they are.
fn fill_plain(text: &str, parameters: &Parameters) -> String {
    static TAG: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)\{\{(.*?)\}\}").ok());
    let value_of =
        |found: &Captures<'_>| look_up(parameters, found[1].trim()).unwrap_or(&found[0]).to_owned();
    TAG.as_ref().map_or_else(|| text.to_owned(), |tag| tag.replace_all(text, value_of).into_owned())
}

/// A value among flat parameters. Where a cluster's labels or annotations are not known, neither is any one of them.
pub fn look_up<'a>(flat: &'a Parameters, name: &str) -> Option<&'a str> {
    let in_unknown_map = || {
        let map =
            ["metadata.labels", "metadata.annotations"].into_iter().find(|map| name.starts_with(map))?;
        flat.get(map).filter(|value| is_unknown(value))
    };
    flat.get(name).or_else(in_unknown_map)?.as_str()
}

/// Whether a Go template names a parameter that is not wholly known.
fn reads_unknown(text: &str, data: &Json) -> bool {
    static ACTION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?s)\{\{(?:"(?:[^"\\]|\\.)*"|`[^`]*`|.)*?\}\}"#).ok());
    // Strings, variables, numbers and the fields of a result match too, so that their dots are passed over.
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`|(?:\$?\w|\))[\w.]*|([$.][\w.]*)"#).ok());
    let (Some(action), Some(word)) = (&*ACTION, &*WORD) else { return true };
    let is_unknown_at = |path: &str| {
        let mut value = data;
        for key in path.split(['$', '.']).filter(|key| !key.is_empty()) {
            match value.get(key) {
                Some(inner) => value = inner,
                None => return value.is_string() && is_unknown(value),
            }
        }
        is_unknown(value)
    };
    let mut words = action.find_iter(text).flat_map(|action| word.captures_iter(action.as_str()));
    is_unknown(data) && words.any(|word| word.get(1).is_some_and(|path| is_unknown_at(path.as_str())))
}

/// Whether any part of a value stands for what is not known about a cluster.
pub fn is_unknown(value: &Json) -> bool {
    match value {
        Json::String(text) => text.contains(ANY_CLUSTER),
        Json::Array(items) => items.iter().any(is_unknown),
        Json::Object(entries) => entries.values().any(is_unknown),
        Json::Null | Json::Bool(_) | Json::Number(_) => false,
    }
}

/// Turns nested parameters into strings with names such as `cluster.zones.0`.
pub fn flatten(nested: &Parameters) -> Parameters {
    let mut flat = Parameters::new();
    let mut open = Vec::from_iter(nested.iter().map(|(name, value)| (name.clone(), value)));
    while let Some((name, value)) = open.pop() {
        let text = match value {
            Json::Object(entries) => {
                open.extend(entries.iter().map(|(key, inner)| (format!("{name}.{key}"), inner)));
                continue;
            }
            Json::Array(items) => {
                open.extend(
                    items.iter().enumerate().map(|(index, inner)| (format!("{name}.{index}"), inner)),
                );
                continue;
            }
            Json::String(text) => text.clone(),
            Json::Number(number) => number.as_f64().unwrap_or_default().to_string(),
            Json::Bool(switch) => switch.to_string(),
            Json::Null => "<nil>".to_owned(),
        };
        flat.insert(name, text.into());
    }
    flat
}

/// The parameters in a map. Anything else has none.
pub fn parameters_of(node: &Node) -> Parameters {
    node.entries().iter().map(|(key, child)| (key.value.clone(), go_template::data_of(child))).collect()
}

/// Whether an overlay is known to apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Applies {
    Surely,
    /// It depends on a cluster that is not known, and so does every value that it would change.
    Perhaps,
}

/// Lays `overlay` over `base`. Maps merge, and anything else replaces what was there.
pub fn lay_over(base: &mut Parameters, overlay: &Parameters, applies: Applies) {
    for (key, value) in overlay {
        match (base.get_mut(key), value) {
            (Some(Json::Object(inner)), Json::Object(more)) => lay_over(inner, more, applies),
            (Some(same), _) if *same == *value => {}
            _ if applies == Applies::Perhaps => drop(base.insert(key.clone(), ANY_CLUSTER.into())),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
