//! What no general rule can know: where a custom resource keeps an image, and what an operator starts.

use std::path::PathBuf;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operators::{BUILT_IN, Operator};
use crate::util::error::{Origin, Result};
use crate::util::text;
use crate::util::yaml::{self, At, Duplicates, Node, Value};

const MAX_RULES_SIZE: u64 = 16 << 20;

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

/// Says that a field of one kind of resource holds an image, or holds none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PathRule {
    /// The resource's kind, or `*`.
    kind: String,
    /// Keys joined by `.`; `*` is any key, and a list stands for each of its items.
    path: String,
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
        for rule in self.paths.iter().filter(|rule| rule.kind == "*" || rule.kind.eq_ignore_ascii_case(kind))
        {
            visit(resource, &steps(&rule.path), &mut |node| match node.text().map(str::trim) {
                _ if rule.ignore => found.push((node, None)),
                None | Some("") => {}
                Some(value) => {
                    // A rule that adds a tag leaves alone a value that has one.
                    let has_tag = super::split(value).0 != value;
                    let pattern =
                        rule.image.as_deref().filter(|image| !(has_tag && image.starts_with("${value}:")));
                    found.push((node, Some(pattern.unwrap_or("${value}").replace("${value}", value))));
                }
            });
        }
        found
    }
}

/// Splits a rule's path into keys. JSONPath's spelling is accepted too: `$.spec.nodes[*].image`.
fn steps(path: &str) -> Vec<&str> {
    let keys = path.split('.').map(|key| key.trim_end_matches("[*]").trim_end_matches("[]"));
    keys.filter(|key| !matches!(*key, "" | "$")).collect()
}

/// Calls `found` with each node that the keys in `steps` lead to.
fn visit<'n>(node: &'n Node, steps: &[&str], found: &mut impl FnMut(&'n Node)) {
    match (&node.value, steps) {
        (Value::List(items), _) => {
            for item in items {
                visit(item, steps, found);
            }
        }
        (_, []) => found(node),
        // A key may have dots of its own, as an annotation's has.
        (_, [first, rest @ ..]) => {
            for (key, child) in node.entries() {
                let own = key.split('.').count();
                if *first == "*" {
                    visit(child, rest, found);
                } else if steps.get(..own).is_some_and(|steps| key.split('.').eq(steps.iter().copied())) {
                    visit(child, &steps[own..], found);
                }
            }
        }
    }
}
