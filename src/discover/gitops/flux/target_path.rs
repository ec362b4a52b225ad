//! Reads an item of a Flux `HelmRelease`'s `valuesFrom` that has a `targetPath`, which puts one value from a
//! ConfigMap or Secret at that path in the chart's values.
//!
//! Flux joins the path and the value with `=`, and reads that as Helm reads a `--set`. stowage must read it
//! alike, since the values decide which images the chart deploys. A value that only the cluster knows, such
//! as one from an encrypted Secret, is carried along as a placeholder *word* like `unknown0a1b2c3d4e`.

use std::iter::Peekable;
use std::str::Chars;

use crate::discover::gitops::attempt::{AttemptResult, broken};
use crate::discover::gitops::unknowns::is_word;
use crate::util::yaml::{Node, Value};

/// The most steps in one path, and the most paths that one value may set.
const MAX_STEPS: usize = 100;
/// The most that the indexes in one path may add up to.
const MAX_INDEXES: usize = 1000;

/// One step of a path such as `containers[0].tag`.
pub enum PathStep {
    Key(String),
    Index(usize),
}

/// One value, and where it goes in a chart's values.
pub struct Assignment {
    pub path: Vec<PathStep>,
    pub value: Node,
}

impl Assignment {
    /// The keys of the path, up to its first index.
    pub fn keys(&self) -> Vec<String> {
        let keys = self.path.iter().map_while(|step| match step {
            PathStep::Key(key) => Some(key.clone()),
            PathStep::Index(_) => None,
        });
        keys.collect()
    }

    /// What stands at [`Assignment::keys`] afterwards, if `before` stood there.
    pub fn applied_to(&self, before: &Node) -> Node {
        put(before, &self.path[self.keys().len()..], &self.value)
    }
}

fn put(node: &Node, path: &[PathStep], value: &Node) -> Node {
    match path {
        [] => value.clone(),
        [PathStep::Key(key), rest @ ..] => {
            let mut map = node.clone();
            map.set(key, put(node.get(key).unwrap_or(&Node::NULL), rest, value));
            map
        }
        [PathStep::Index(index), rest @ ..] => {
            let mut items = node.items().to_vec();
            items.resize(items.len().max(index + 1), Node::NULL);
            items[*index] = put(&items[*index], rest, value);
            Node::list(items)
        }
    }
}

/// What one item of `valuesFrom` sets. Unless it is `literal`, a comma in its value starts another assignment.
pub fn assignments(path: &str, value: &str, literal: bool) -> AttemptResult<Vec<Assignment>> {
    const QUOTES: [char; 2] = ['"', '\''];
    let is_quoted = QUOTES.iter().any(|quote| value.starts_with(*quote) && value.ends_with(*quote));
    let text = match (literal, is_quoted) {
        (true, _) => format!("{path}="),
        (false, true) => format!("{path}={}", value.trim_matches(QUOTES)),
        (false, false) => format!("{path}={value}"),
    };
    let mut reader = Reader { rest: text.chars().peekable(), only_strings: is_quoted };
    let mut all = Vec::new();
    while reader.rest.peek().is_some() {
        let Some(assignment) = reader.assignment().filter(|_| all.len() < MAX_STEPS) else {
            return broken(
                "a `targetPath` of its `valuesFrom` and its value are malformed or too large for a `--set`; \
                 a value with commas or braces needs `literal: true`",
            );
        };
        all.push(if literal { Assignment { value: Node::string(value), ..assignment } } else { assignment });
    }
    Ok(all)
}

/// Reads assignments from a text. Its methods return `None` where the text is malformed.
struct Reader<'t> {
    rest: Peekable<Chars<'t>>,
    only_strings: bool,
}

impl Reader<'_> {
    /// Reads up to the first of `ends` that no backslash escapes. Returns the text, and the end that it met.
    fn until(&mut self, ends: &str) -> (String, Option<char>) {
        let mut text = String::new();
        while let Some(character) = self.rest.next() {
            match character {
                '\\' => text.extend(self.rest.next()),
                _ if ends.contains(character) => return (text, Some(character)),
                _ => text.push(character),
            }
        }
        (text, None)
    }

    fn assignment(&mut self) -> Option<Assignment> {
        let mut path = Vec::new();
        let mut indexes = 0_usize;
        let mut sign = '.';
        while sign != '=' {
            if sign == '[' {
                let index = self.until("]").0.parse().ok()?;
                indexes = indexes.saturating_add(index);
                path.push(PathStep::Index(index));
                sign = self.rest.next()?;
            } else {
                let (key, end) = self.until("=[,.");
                path.push(PathStep::Key(key));
                sign = end?;
            }
            if !"=[.".contains(sign) || path.len() > MAX_STEPS || indexes > MAX_INDEXES {
                return None;
            }
        }
        Some(Assignment { path, value: self.value()? })
    }

    fn value(&mut self) -> Option<Node> {
        if self.rest.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(",");
            return Some(self.typed(text));
        }
        let mut items = Vec::new();
        loop {
            let (text, end) = self.until(",}");
            items.push(self.typed(text));
            if end? == '}' {
                self.rest.next_if_eq(&',');
                return Some(Node::list(items));
            }
        }
    }

    /// Gives a text the type that `--set` would. An unknown value may turn out to have any type.
    fn typed(&self, text: String) -> Node {
        let lower = text.to_lowercase();
        let is_typed = ["true", "false", "null"].contains(&&*lower)
            || text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
            || is_word(&text);
        if is_typed && !self.only_strings { Node::new(0, Value::Text(lower)) } else { Node::string(text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(path: &str, value: &str, literal: bool) -> Option<String> {
        let mut values = Node::NULL;
        for assignment in assignments(path, value, literal).ok()? {
            values = put(&values, &assignment.path, &assignment.value);
        }
        Some(values.to_yaml().replace(['"', ' ', '\n'], "").replace(",}", "}").replace(",]", "]"))
    }

    #[test]
    fn a_value_is_read_as_part_of_a_set_flag_unless_it_is_literal() {
        for (path, value, expected) in [
            ("a", "x,b.c=2", Some("a:xb:{c:2}")),
            ("a", r"x\,y", Some("a:x,y")),
            ("a", "{x,y},b=", Some("a:[x,y]b:")),
            (r"a\.b[1].c", "x", Some("a.b:[null,{c:x}]")),
            ("a", "x,y", None),
            ("a", "{x", None),
            ("a[99999999]", "x", None),
        ] {
            assert_eq!(values(path, value, false).as_deref(), expected, "{path}={value}");
        }
        assert_eq!(values("a", "{x,b=2", true).as_deref(), Some("a:{x,b=2"));
    }
}
