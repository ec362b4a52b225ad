//! What no general rule can know: where a custom resource keeps an image, and what an operator starts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Started, Use};
use crate::model::reference::Reference;
use crate::util::error::{Origin, Result};
use crate::util::text;
use crate::util::yaml::{self, At, Duplicates, Node, Value};

const MAX_RULES_SIZE: u64 = 16 << 20;

const BUILT_IN: &str = include_str!("operators.yml");

/// The rules and operators from the user's `--rules` files, followed by the built-in ones.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    rules: Vec<At<PathRule>>,
    operators: Vec<At<Operator>>,
}

/// Says that a field of one kind of resource holds an image, or holds none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PathRule {
    kind: String,
    /// Keys joined by `.`; `*` is any key, and a list stands for each of its items.
    path: String,
    /// The reference, in which `${value}` stands for the field's value.
    #[serde(default)]
    image: Option<String>,
    /// Whether the field is not an image, whatever it looks like.
    #[serde(default)]
    ignore: bool,
}

/// An operator, and the images that it starts by itself.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operator {
    /// The repository of the operator's own image.
    image: String,
    /// Limits this entry to the operator's tags in a range of versions.
    #[serde(default)]
    semver: Option<String>,
    #[serde(skip)]
    range: Option<semver::VersionReq>,
    /// References, in which `${tag}` is the operator's tag and `${version}` comes from `versions`.
    #[serde(default)]
    starts: Vec<String>,
    /// Like `starts`, for the images that it starts unless a manifest names another tag.
    #[serde(default)]
    defaults: Vec<String>,
    #[serde(default)]
    versions: BTreeMap<String, String>,
}

impl Rules {
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut rules = Self::default();
        for path in paths {
            rules.read(&text::read(path, MAX_RULES_SIZE)?, &path.display().to_string())?;
        }
        rules.read(BUILT_IN, "operators.yml")?;
        Ok(rules)
    }

    fn read(&mut self, text: &str, file: &str) -> Result<()> {
        for document in yaml::documents(text, file, Duplicates::Refuse) {
            let mut more: Self = yaml::from_node(&document?, file)?;
            if let Some(rule) =
                more.rules.iter().find(|rule| rule.kind.is_empty() || steps(&rule.path).is_empty())
            {
                return Err(Origin::new(file, rule.line).invalid("a rule needs `kind:` and `path:`"));
            }
            for At { line, value: operator } in &mut more.operators {
                let parse = |text: &str| {
                    text.parse::<Reference>().map_err(|error| error.at(Origin::new(file, *line)))
                };
                operator.image = parse(&operator.image)?.repo();
                let range = operator.semver.as_deref().map(str::parse).transpose();
                operator.range = range.map_err(|cause| {
                    Origin::new(file, *line)
                        .invalid(format!("`semver:` is not a range, such as `<1.4`: {cause}"))
                })?;
                for started in operator.starts.iter().chain(&operator.defaults) {
                    parse(&started.replace("${tag}", "0").replace("${version}", "0"))?;
                }
            }
            self.rules.append(&mut more.rules);
            self.operators.append(&mut more.operators);
        }
        Ok(())
    }

    /// Returns the values in `resource` that a rule matches, each with its image, or with `None` if the rule
    /// ignores it.
    pub fn apply<'n>(&self, kind: &str, resource: &'n Node) -> Vec<(&'n Node, Option<String>)> {
        let mut found = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.kind == "*" || rule.kind.eq_ignore_ascii_case(kind))
        {
            visit(resource, &steps(&rule.path), &mut |node| match node.text().map(str::trim) {
                _ if rule.ignore => found.push((node, None)),
                None | Some("") => {}
                Some(value) => {
                    found.push((
                        node,
                        Some(rule.image.as_deref().unwrap_or("${value}").replace("${value}", value)),
                    ));
                }
            });
        }
        found
    }

    /// Returns the images that `used` starts, if it is a known operator. A user's entry overrides a built-in
    /// one.
    pub fn started_by(&self, used: &Use) -> Vec<Started> {
        let repo = used.image.repo();
        let tag = used.image.tag.as_deref();
        let release = tag.and_then(|tag| tag.trim_start_matches('v').parse::<semver::Version>().ok());
        let fits = |operator: &&At<Operator>| {
            let in_range =
                |range: &semver::VersionReq| release.as_ref().is_some_and(|release| range.matches(release));
            operator.image == repo && operator.range.as_ref().is_none_or(in_range)
        };
        let Some(operator) = self.operators.iter().find(fits) else { return Vec::new() };
        let version = tag.and_then(|tag| operator.versions.get(tag)).map(String::as_str);
        let started = operator.starts.iter().chain(&operator.defaults).filter_map(|text| {
            let is_default = operator.defaults.contains(text);
            let any_tag = (text.contains("${tag}") && tag.is_none())
                || (text.contains("${version}") && version.is_none());
            let text =
                text.replace("${tag}", tag.unwrap_or("0")).replace("${version}", version.unwrap_or("0"));
            Some(Started { operator: used.clone(), image: text.parse().ok()?, any_tag, is_default })
        });
        started.collect()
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
