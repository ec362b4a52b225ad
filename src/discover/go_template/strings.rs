//! The functions of strings, paths and regular expressions from Sprig, the usual library of functions for Go
//! templates.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. Where Go's result cannot be reproduced, a function fails with "is not followed" and does not
//! guess.

use gotmpl::Value;
use regex::{Regex, RegexBuilder};

use super::arguments::Count::{AtLeast, Exactly};
use super::arguments::{Arguments, Row, list, map, string};
use super::budget::{VALUE_SIZE, allow};
use super::printing::{formatted, shown};
use crate::util::error::{Error, Result};

pub const FUNCTIONS: &[Row] = &[
    ("upper", Exactly(1), |given| Ok(string(given.text(0)?.to_uppercase()))),
    ("lower", Exactly(1), |given| Ok(string(given.text(0)?.to_lowercase()))),
    ("title", Exactly(1), |given| Ok(string(title(given.text(0)?)))),
    ("trim", Exactly(1), |given| Ok(string(given.text(0)?.trim()))),
    ("trimAll", Exactly(2), |given| {
        let unwanted = given.text(0)?;
        Ok(string(given.text(1)?.trim_matches(|character| unwanted.contains(character))))
    }),
    ("trimPrefix", Exactly(2), |given| {
        let text = given.text(1)?;
        Ok(string(text.strip_prefix(given.text(0)?).unwrap_or(text)))
    }),
    ("trimSuffix", Exactly(2), |given| {
        let text = given.text(1)?;
        Ok(string(text.strip_suffix(given.text(0)?).unwrap_or(text)))
    }),
    ("nospace", Exactly(1), |given| Ok(string(String::from_iter(given.text(0)?.split_whitespace())))),
    ("contains", Exactly(2), |given| Ok(Value::Bool(given.text(1)?.contains(given.text(0)?)))),
    ("hasPrefix", Exactly(2), |given| Ok(Value::Bool(given.text(1)?.starts_with(given.text(0)?)))),
    ("hasSuffix", Exactly(2), |given| Ok(Value::Bool(given.text(1)?.ends_with(given.text(0)?)))),
    ("replace", Exactly(3), |given| replace(given.text(2)?, given.text(0)?, given.text(1)?).map(string)),
    ("repeat", Exactly(2), |given| {
        allow(given.count(0)?, given.text(1)?.len())?;
        Ok(string(given.text(1)?.repeat(given.count(0)?)))
    }),
    ("substr", Exactly(3), |given| {
        let text = given.text(2)?;
        let end = given.count(1).unwrap_or(text.len()).min(text.len());
        given.integer(1)?;
        bytes_of(text, usize::try_from(given.integer(0)?).unwrap_or(0), end)
    }),
    ("trunc", Exactly(2), truncate),
    ("quote", AtLeast(0), |given| {
        let quoted = present(given.all).map(|text| formatted("%q", vec![string(text)]).map(string));
        join(" ", &quoted.collect::<Result<Vec<_>>>()?)
    }),
    ("squote", AtLeast(0), |given| {
        join(" ", &Vec::from_iter(present(given.all).map(|text| string(format!("'{text}'")))))
    }),
    ("cat", AtLeast(0), |given| join(" ", given.all)),
    ("indent", Exactly(2), |given| indent(given).map(string)),
    ("nindent", Exactly(2), |given| Ok(string(format!("\n{}", indent(given)?)))),
    ("toString", Exactly(1), |given| Ok(string(shown(given.value(0))))),
    ("toStrings", Exactly(1), |given| Ok(list(present(as_list(given.value(0))).map(string)))),
    ("join", Exactly(2), |given| join(given.text(0)?, as_list(given.value(1)))),
    ("sortAlpha", Exactly(1), |given| {
        let mut texts = Vec::from_iter(present(given.list(0)?));
        texts.sort();
        Ok(list(texts.into_iter().map(string)))
    }),
    ("splitList", Exactly(2), |given| split(given.text(1)?, given.text(0)?, usize::MAX).map(list)),
    ("split", Exactly(2), |given| split(given.text(1)?, given.text(0)?, usize::MAX).map(numbered)),
    ("splitn", Exactly(3), |given| split(given.text(2)?, given.text(0)?, limit(given, 1)?).map(numbered)),
    ("base", Exactly(1), |given| Ok(string(base(given.text(0)?)))),
    ("dir", Exactly(1), |given| {
        let path = given.text(0)?;
        Ok(string(clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)])))
    }),
    ("ext", Exactly(1), |given| {
        let name = given.text(0)?.rsplit('/').next().unwrap_or_default();
        Ok(string(name.rfind('.').map_or("", |dot| &name[dot..])))
    }),
    ("clean", Exactly(1), |given| Ok(string(clean(given.text(0)?)))),
    ("isAbs", Exactly(1), |given| Ok(Value::Bool(given.text(0)?.starts_with('/')))),
    ("regexMatch", Exactly(2), |given| Ok(Value::Bool(pattern(given)?.is_match(given.text(1)?)))),
    ("regexFind", Exactly(2), |given| {
        Ok(string(pattern(given)?.find(given.text(1)?).map_or("", |found| found.as_str())))
    }),
    ("regexFindAll", Exactly(3), |given| {
        let pattern = pattern(given)?;
        let matches = pattern.find_iter(given.text(1)?).take(limit(given, 2)?);
        Ok(list(matches.map(|found| string(found.as_str()))))
    }),
    ("regexReplaceAll", Exactly(3), |given| replace_matches(given, given.text(2)?)),
    ("regexReplaceAllLiteral", Exactly(3), |given| {
        replace_matches(given, &given.text(2)?.replace('$', "$$"))
    }),
    ("regexSplit", Exactly(3), |given| {
        let pattern = pattern(given)?;
        if pattern.is_match("") {
            return Err(Error::failed("a pattern that matches the empty string is not followed"));
        }
        Ok(list(pattern.splitn(given.text(1)?, limit(given, 2)?).map(string)))
    }),
];

/// The values as Go prints them, without those that are nil.
fn present(values: &[Value]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| !matches!(value, Value::Nil)).map(shown)
}

/// A list's items. Any other value is the only item.
fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::List(items) => items,
        other => std::slice::from_ref(other),
    }
}

fn join(separator: &str, values: &[Value]) -> Result<Value> {
    allow(values.len(), separator.len())?;
    Ok(string(Vec::from_iter(present(values)).join(separator)))
}

/// Puts the first letter of each word in upper case.
pub fn title(text: &str) -> String {
    let mut titled = String::new();
    let mut starts_word = true;
    for character in text.chars() {
        if starts_word {
            titled.extend(character.to_uppercase());
        } else {
            titled.push(character);
        }
        let in_word = character.is_alphanumeric() || character == '_';
        starts_word = character.is_whitespace() || (character.is_ascii() && !in_word);
    }
    titled
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    allow(text.matches(old).count(), new.len())?;
    Ok(text.replace(old, new))
}

fn indent(given: Arguments<'_>) -> Result<String> {
    allow(given.count(0)?, 1)?;
    let padding = " ".repeat(given.count(0)?);
    Ok(format!("{padding}{}", replace(given.text(1)?, "\n", &format!("\n{padding}"))?))
}

fn bytes_of(text: &str, start: usize, end: usize) -> Result<Value> {
    let part = text.get(start..end).map(string);
    part.ok_or_else(|| Error::failed("it cuts outside the string, or inside a character"))
}

/// Keeps the first bytes of a string, or the last for a negative count.
fn truncate(given: Arguments<'_>) -> Result<Value> {
    let count = given.integer(0)?;
    let text = given.text(1)?;
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    if count < 0 { bytes_of(text, text.len() - kept, text.len()) } else { bytes_of(text, 0, kept) }
}

/// The most results that an argument allows. A negative number allows all.
fn limit(given: Arguments<'_>, index: usize) -> Result<usize> {
    Ok(usize::try_from(given.integer(index)?).unwrap_or(usize::MAX))
}

fn split(text: &str, separator: &str, most: usize) -> Result<Vec<Value>> {
    allow(text.matches(separator).count(), VALUE_SIZE)?;
    match (separator, most) {
        ("", usize::MAX) => Ok(text.chars().map(|character| string(character.to_string())).collect()),
        ("", _) => Err(Error::failed("an empty separator is not followed")),
        _ => Ok(text.splitn(most, separator).map(string).collect()),
    }
}

/// A map with the keys `_0`, `_1` and so on.
fn numbered(values: Vec<Value>) -> Value {
    map(values.into_iter().enumerate().map(|(index, value)| (format!("_{index}").into(), value)))
}

fn base(path: &str) -> &str {
    match path.split('/').rfind(|name| !name.is_empty()) {
        Some(name) => name,
        None if path.is_empty() => ".",
        None => "/",
    }
}

/// The shortest path that means the same, as Go's `path.Clean` gives it.
fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if rooted || names.last().is_some_and(|last| *last != "..") => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    match (rooted, names.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".to_owned(),
        (false, joined) => joined,
    }
}

/// Compiles the first argument, which is to be matched against the second.
fn pattern(given: Arguments<'_>) -> Result<Regex> {
    let pattern = given.text(0)?;
    let text = given.text(1)?;
    allow(text.len(), VALUE_SIZE)?;
    // Go's classes, such as `\w`, hold only ASCII, and those of the `regex` crate hold more.
    if !text.is_ascii() && pattern.contains('\\') {
        return Err(Error::failed("a pattern with `\\` is followed only on ASCII text"));
    }
    let compiled = RegexBuilder::new(pattern).size_limit(1 << 20).build();
    compiled.map_err(|_| Error::failed("its pattern is invalid or too large"))
}

fn replace_matches(given: Arguments<'_>, replacement: &str) -> Result<Value> {
    let pattern = pattern(given)?;
    let text = given.text(1)?;
    allow(pattern.find_iter(text).count(), replacement.len())?;
    allow(replacement.matches('$').count(), text.len())?;
    Ok(string(pattern.replace_all(text, replacement)))
}
