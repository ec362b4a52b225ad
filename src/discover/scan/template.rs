//! Handles variables such as `${TAG}` and `{{ .Values.tag }}` in the search for images in Kubernetes
//! manifests.
//!
//! A variable in an image's name is filled in from `--set` or from its own default. A file with such
//! expressions is often not valid YAML. So they can be *masked*, which turns each into one plain word that a
//! parser accepts, and restored afterwards.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::util::yaml::{Node, Value};

/// Masking adds this to each punctuation character of an expression, which moves it into Unicode's private
/// use area.
const MASK: u32 = 0xe000;
/// An opening bracket whose partner is further away is just text.
const MAX_EXPRESSION: usize = 500;

/// `${NAME}`, `${NAME:-default}`, `$(NAME)`, `$NAME` or `{{ name | default("x") }}`.
struct Expression<'a> {
    span: Range<usize>,
    name: &'a str,
    default: Option<&'a str>,
}

fn expressions(text: &str) -> impl Iterator<Item = Expression<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text[from..].find(['$', '{'])?;
            let expression = expression_at(text, start);
            from = expression.as_ref().map_or(start + 1, |found| found.span.end);
            if expression.is_some() {
                return expression;
            }
        }
    })
}

fn expression_at(text: &str, start: usize) -> Option<Expression<'_>> {
    let rest = &text[start..text.floor_char_boundary(start + MAX_EXPRESSION)];
    let between = |open: &str, close: &str| {
        let (inner, _) = rest.strip_prefix(open)?.split_once(close)?;
        (!inner.contains('\n')).then_some((inner, start..start + open.len() + inner.len() + close.len()))
    };
    if let Some((inner, span)) = between("{{", "}}").or_else(|| between("${{", "}}")) {
        let mut stages = inner.trim_matches(['-', ' ']).split('|').map(str::trim);
        let name = stages.next()?;
        let mut default = None;
        for stage in stages.filter(|stage| !matches!(*stage, "quote" | "string" | "toString" | "trim")) {
            let value = stage.strip_prefix("default").map(|value| value.trim_matches(['(', ')', ' ']));
            match value.and_then(|value| value.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])) {
                Some(value) => default = Some(value),
                // What another filter makes of the value is not known.
                None => return Some(Expression { span, name: inner.trim(), default: None }),
            }
        }
        return Some(Expression { span, name, default });
    }
    if let Some((inner, span)) = between("${", "}") {
        let (name, modifier) = inner.split_at(inner.find([':', '-', '=', '?']).unwrap_or(inner.len()));
        let default = modifier.trim_start_matches(':').strip_prefix(['-', '=']);
        return Some(Expression { span, name: name.trim(), default });
    }
    if let Some((name, span)) = between("$(", ")") {
        return Some(Expression { span, name, default: None });
    }
    let name = rest
        .strip_prefix('$')?
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .next()?;
    (!name.is_empty()).then_some(Expression { span: start..start + 1 + name.len(), name, default: None })
}

/// The name of the first variable in `text`, if it has any.
pub fn first_variable(text: &str) -> Option<&str> {
    expressions(text).next().map(|expression| expression.name)
}

/// Replaces each expression for which `value` returns a text.
fn rewrite<'a, 'v>(text: &'a str, value: impl Fn(&Expression<'a>) -> Option<Cow<'v, str>>) -> Cow<'a, str> {
    let mut result = String::new();
    let mut done = 0;
    for expression in expressions(text) {
        if let Some(value) = value(&expression) {
            result.push_str(&text[done..expression.span.start]);
            result.push_str(&value);
            done = expression.span.end;
        }
    }
    if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(result + &text[done..]) }
}

/// Replaces each variable that `value` knows by name.
pub fn replace<'a, 'v>(text: &'a str, value: impl Fn(&str) -> Option<&'v str>) -> Cow<'a, str> {
    rewrite(text, |expression| value(expression.name).map(Cow::Borrowed))
}

/// Fills in the variables that are set or have a default. The others stay as they are.
pub fn fill<'a>(text: &'a str, variables: &BTreeMap<String, String>) -> Cow<'a, str> {
    rewrite(text, |Expression { name, default, .. }| {
        let spellings = [Some(*name), name.strip_prefix('.'), name.strip_prefix(".Values.")];
        let set = spellings.into_iter().flatten().find_map(|name| variables.get(name));
        set.map(String::as_str).or(*default).map(|value| Cow::Owned(value.to_owned()))
    })
}

/// Makes each expression one plain word, which [`unmask`] restores.
pub fn mask_expressions(text: &str) -> Cow<'_, str> {
    let hide = |character: char| match character.is_ascii() && !character.is_ascii_alphanumeric() {
        true => char::from_u32(MASK + u32::from(character)).unwrap_or(character),
        false => character,
    };
    rewrite(text, |expression| Some(Cow::Owned(text[expression.span.clone()].chars().map(hide).collect())))
}

pub fn unmask(text: &str) -> Cow<'_, str> {
    let show = |character: char| match u32::from(character).checked_sub(MASK) {
        Some(ascii @ 0..128) => char::from(ascii as u8),
        _ => character,
    };
    if text.is_ascii() { Cow::Borrowed(text) } else { Cow::Owned(text.chars().map(show).collect()) }
}

pub fn unmask_tree(node: &mut Node) {
    match &mut node.value {
        Value::Null => {}
        Value::Text(text) => *text = unmask(text).into_owned(),
        Value::List(items) => {
            for item in items {
                unmask_tree(item);
            }
        }
        Value::Map(entries) => {
            for (_, child) in entries {
                unmask_tree(child);
            }
        }
    }
}

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "${"].iter().any(|open| text.contains(open))
}

/// Turns a template into YAML with the same line numbers, by masking expressions and blanking statements such
/// as `if`. Also returns the line of the first statement.
pub fn as_yaml(text: &str) -> (String, Option<u32>) {
    let mut yaml = String::with_capacity(text.len());
    let mut first = None;
    for (number, line) in (1..).zip(text.lines()) {
        let said = line.trim();
        let alone = expressions(said).next().is_some_and(|only| only.span == (0..said.len()));
        if alone || said.starts_with("{%") || said.starts_with("{#") || said.starts_with("{{-") {
            first.get_or_insert(number);
        } else {
            yaml.push_str(&mask_expressions(line));
        }
        yaml.push('\n');
    }
    (yaml, first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_variable_is_filled_in() {
        let set = BTreeMap::from([("tag".to_owned(), "v1".to_owned())]);
        for text in
            ["${tag}", "$tag", "$(tag)", "{{tag}}", "{{- .Values.tag | quote }}", "${tag:-v0}", "${x:-v1}"]
        {
            assert_eq!(fill(&format!("app:{text}"), &set), "app:v1", "{text}");
        }
        assert_eq!(fill("app:{{ other | default('v2') }}", &set), "app:v2");
        for unknown in ["app:${other}", "app:{{ tag | upper }}", "app:${tag"] {
            assert_eq!(fill(unknown, &set), unknown);
        }
    }
}
