//! The `rules:` and `operators:` that tell the search for images in Kubernetes manifests what it cannot
//! guess.
//!
//! A rule says that a field of some custom resource holds an image, or holds none. An operator's entry says
//! which images that operator, a workload that creates pods by itself, will start. Both come from the user's
//! lists, from `--rules` files and from a built-in table.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operators::{BUILT_IN, Fact, Operator};
use super::settings;
use crate::util::error::{Origin, Result};
use crate::util::text;
use crate::util::yaml::{self, At, Duplicates, Node, Value};

const MAX_RULES_SIZE: u64 = 16 << 20;
/// A longer value is no part of an image's name.
const MAX_SETTING_LENGTH: usize = 300;

/// Rules and operators that have been checked, in the order in which they count.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub paths: Vec<PathRule>,
    pub operators: Vec<Operator>,
}

/// One document of a `--rules` file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RulesFile {
    rules: Vec<At<PathRule>>,
    operators: Vec<At<Operator>>,
}

/// Says that a field of one kind of resource holds an image, a part of one, or none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PathRule {
    /// The resource's kind, or `*`.
    kind: String,
    /// Only for the resources whose names start with this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name_prefix: Option<String>,
    /// Keys joined by `.`; `*` is any key, a first `**` is any depth, and a list stands for each of its items.
    /// It goes on into a value that is itself YAML or JSON.
    path: String,
    /// Only if the field at this path is absent or empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unless: Option<String>,
    /// Only for values that match this regular expression. If it has a group, that is the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    matches: Option<String>,
    /// `NAME.FIELD`: the value is no image, but `spec.FIELD` of the resource `Settings` of that name, for `operators:`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    setting: Option<String>,
    /// The reference, in which `${value}` stands for the field's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    /// Whether the field is not an image, whatever it looks like.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignore: bool,
}

impl Rules {
    /// Reads `--rules` files.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut rules = Self::default();
        for path in paths {
            rules.read(&text::read(path, MAX_RULES_SIZE)?, &path.display().to_string())?;
        }
        Ok(rules)
    }

    /// The table of known operators.
    pub fn built_in() -> Result<&'static Self> {
        static TABLE: LazyLock<Result<Rules>> = LazyLock::new(|| {
            let mut rules = Rules::default();
            for (file, text) in BUILT_IN {
                rules.read(text, file)?;
            }
            Ok(rules)
        });
        TABLE.as_ref().map_err(Clone::clone)
    }

    fn read(&mut self, text: &str, file: &str) -> Result<()> {
        for document in yaml::documents(text, file, Duplicates::Refuse) {
            let RulesFile { rules, operators } = yaml::from_node(&document?, file)?;
            self.add(file, &rules, &operators)?;
        }
        Ok(())
    }

    /// Checks the `rules:` and `operators:` of a file, and adds them.
    pub fn add(&mut self, file: &str, rules: &[At<PathRule>], operators: &[At<Operator>]) -> Result<()> {
        for rule in rules {
            if rule.kind.is_empty() || steps(&rule.path).is_empty() {
                return Err(Origin::new(file, rule.line).invalid("a rule needs `kind:` and `path:`"));
            }
            if rule.matches.as_deref().is_some_and(|pattern| Regex::new(pattern).is_err()) {
                return Err(Origin::new(file, rule.line).invalid("`matches:` is no regular expression"));
            }
            let is_alone = rule.image.is_none() && !rule.ignore;
            if rule.setting.as_ref().is_some_and(|setting| !setting.contains('.') || !is_alone) {
                let message = "`setting:` is written NAME.FIELD, and takes neither `image:` nor `ignore:`";
                return Err(Origin::new(file, rule.line).invalid(message));
            }
            self.paths.push(rule.value.clone());
        }
        for operator in operators {
            operator.check().map_err(|error| error.at(Origin::new(file, operator.line)))?;
            self.operators.push(operator.value.clone());
        }
        Ok(())
    }

    /// Returns the values in `resource` that a rule matches, each with its image, or with `None` if the rule
    /// ignores it.
    pub fn apply<'n>(&self, kind: &str, resource: &'n Node) -> Vec<(&'n Node, Option<String>)> {
        let mut found = Vec::new();
        for rule in self.paths.iter().filter(|rule| rule.setting.is_none() && rule.is_for(kind, resource)) {
            visit_path(resource, &rule.path, &mut |field, holder| {
                if rule.ignore {
                    let is_meant = rule.matches.is_none() || rule.value_of(field).is_some();
                    found.extend((is_meant && std::ptr::eq(field, holder)).then_some((holder, None)));
                } else if let Some(value) = rule.value_of(field) {
                    // A rule that adds a tag leaves alone a value that has one.
                    let has_tag = super::split(value).0 != value;
                    let pattern =
                        rule.image.as_deref().filter(|image| !(has_tag && image.starts_with("${value}:")));
                    let image = pattern.unwrap_or("${value}").replace("${value}", value);
                    // The rest of an embedded file is still to be scanned, so the resource's kind stands in for it.
                    let place = if std::ptr::eq(field, holder) { holder } else { resource.at("kind") };
                    found.push((place, Some(image)));
                }
            });
        }
        found
    }

    /// The [`settings`] that `resource` has. `fill` fills in the variables of a value.
    pub fn settings(&self, resource: &Node, fill: impl Fn(&str) -> String) -> Vec<Fact> {
        let kind = resource.word("kind").unwrap_or_default();
        let mut facts = Vec::new();
        for rule in &self.paths {
            let setting = rule.setting.as_deref().and_then(|setting| setting.split_once('.'));
            let Some((name, key)) = setting.filter(|_| rule.is_for(kind, resource)) else { continue };
            visit_path(resource, &rule.path, &mut |field, _| {
                let value = rule.value_of(field).filter(|value| value.len() < MAX_SETTING_LENGTH);
                facts.extend(value.map(|value| settings::fact(name, key, fill(value))));
            });
        }
        facts
    }
}

impl PathRule {
    fn is_for(&self, kind: &str, resource: &Node) -> bool {
        let has_name =
            |prefix: &String| resource.word("metadata.name").is_some_and(|name| name.starts_with(prefix));
        let is_unset = |path: &String| {
            let mut is_set = false;
            visit_path(resource, path, &mut |field, _| {
                is_set |= field.text().is_some_and(|text| !text.is_empty())
            });
            !is_set
        };
        (self.kind == "*" || self.kind.eq_ignore_ascii_case(kind))
            && self.name_prefix.as_ref().is_none_or(has_name)
            && self.unless.as_ref().is_none_or(is_unset)
    }

    /// The part of a field that the rule takes, unless that is empty.
    fn value_of<'f>(&self, field: &'f Node) -> Option<&'f str> {
        let mut value = field.text()?.trim();
        if let Some(pattern) = &self.matches {
            let groups = Regex::new(pattern).ok()?.captures(value)?;
            if groups.len() > 1 {
                value = groups.get(1)?.as_str();
            }
        }
        Some(value).filter(|value| !value.is_empty())
    }
}

/// Splits a rule's path into keys. JSONPath's spelling is accepted too: `$.spec.nodes[*].image`.
fn steps(path: &str) -> Vec<&str> {
    let keys = path.split('.').map(|key| key.trim_end_matches("[*]").trim_end_matches("[]"));
    keys.filter(|key| !matches!(*key, "" | "$")).collect()
}

/// Calls `found` with each field at `path`, and with the node of `resource` that holds it. That is the field
/// itself, unless it is in a file that is embedded in a value.
fn visit_path<'n>(resource: &'n Node, path: &str, found: &mut impl FnMut(&Node, &'n Node)) {
    let mut go_on = |node: &'n Node, rest: &[&str]| match node.text() {
        _ if rest.is_empty() => found(node, node),
        Some(text) if text.contains(':') => {
            let file = yaml::first(text, "").unwrap_or(Node::NULL);
            visit(&file, rest, &mut |field, rest| {
                if rest.is_empty() {
                    found(field, node);
                }
            });
        }
        _ => {}
    };
    match &steps(path)[..] {
        ["**", rest @ ..] => visit_at_any_depth(resource, rest, &mut go_on),
        steps => visit(resource, steps, &mut go_on),
    }
}

fn visit_at_any_depth<'n>(node: &'n Node, steps: &[&str], found: &mut impl FnMut(&'n Node, &[&str])) {
    if !node.entries().is_empty() {
        visit(node, steps, found);
    }
    for child in node.items().iter().chain(node.entries().iter().map(|(_, child)| child)) {
        visit_at_any_depth(child, steps, found);
    }
}

/// Calls `found` with each node that the keys in `steps` lead to, and with each text on the way. It is also
/// given the steps that are left.
fn visit<'n>(node: &'n Node, steps: &[&str], found: &mut impl FnMut(&'n Node, &[&str])) {
    match (&node.value, steps) {
        (Value::List(items), _) => {
            for item in items {
                visit(item, steps, found);
            }
        }
        (Value::Text(_), _) | (_, []) => found(node, steps),
        // A key may have dots of its own, as an annotation's has.
        (_, [first, rest @ ..]) => {
            for (key, child) in node.entries() {
                if *first == "*" {
                    visit(child, rest, found);
                } else if key.starts_with(first) {
                    let own = key.split('.').count();
                    if steps.get(..own).is_some_and(|steps| key.split('.').eq(steps.iter().copied())) {
                        visit(child, &steps[own..], found);
                    }
                }
            }
        }
    }
}
