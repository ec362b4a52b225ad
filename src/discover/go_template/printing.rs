//! The functions of a Go template that print values, such as `print` and `printf`.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. The *engine*, the `gotmpl` crate, prints a float with all its digits, and Go prints 20260101 as
//! `2.0260101e+07`. An image's tag can be such a number, so every value is turned into text here.

use gotmpl::Value;

use super::arguments::Count::{AtLeast, Exactly};
use super::arguments::{Arguments, Row, list, map, string};
use super::budget::{allow, size_of};
use crate::util::error::{Error, Result};

/// The function through which each action's value goes before it is written.
pub const FOR_OUTPUT: &str = "forOutput";

pub const FUNCTIONS: &[Row] = &[
    (FOR_OUTPUT, Exactly(1), |given| Ok(with_exponents(given.value(0)))),
    ("print", AtLeast(0), |given| Ok(string(print(given.all)))),
    ("println", AtLeast(0), |given| Ok(string(Vec::from_iter(given.all.iter().map(shown)).join(" ") + "\n"))),
    ("printf", AtLeast(1), printf),
    ("html", AtLeast(0), |given| Ok(string(gotmpl::html_escape(&print(given.all))))),
    ("js", AtLeast(0), |given| Ok(string(gotmpl::js_escape(&print(given.all))))),
    ("urlquery", AtLeast(0), |given| Ok(string(gotmpl::url_encode(&print(given.all))))),
];

/// A value as Go's `%v` prints it.
pub fn shown(value: &Value) -> String {
    with_exponents(value).to_string()
}

/// Replaces each float that Go prints with an exponent by that text.
fn with_exponents(value: &Value) -> Value {
    match value {
        Value::Float(number) if *number != 0.0 && !(1e-4..1e6).contains(&number.abs()) => {
            let text = format!("{number:e}");
            let Some((digits, exponent)) = text.split_once('e') else { return value.clone() };
            string(format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()))
        }
        Value::List(items) => list(items.iter().map(with_exponents)),
        Value::Map(entries) => map(entries.iter().map(|(key, child)| (key.clone(), with_exponents(child)))),
        other => other.clone(),
    }
}

/// Puts a space between two values if neither is a string.
fn print(values: &[Value]) -> String {
    let mut text = String::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && value.as_str().is_none() && values[index - 1].as_str().is_none() {
            text.push(' ');
        }
        text += &shown(value);
    }
    text
}

fn printf(given: Arguments<'_>) -> Result<Value> {
    let format = given.text(0)?;
    let mut values = given.all[1..].to_vec();
    let without_signs = format.replace("%%", "");
    let verbs = Vec::from_iter(without_signs.split('%').skip(1));
    // Each verb may print any argument, with its padding.
    allow(verbs.len(), size_of(&values)? + 1000)?;
    for (index, verb) in verbs.into_iter().enumerate() {
        let (flags, rest) = verb.split_at(verb.find(char::is_alphabetic).unwrap_or(verb.len()));
        let mut numbers = flags.split(|character: char| !character.is_ascii_digit());
        if flags.contains('*') || numbers.any(|digits| digits.len() > 3) {
            return Err(Error::failed("a width that is `*` or above 999 is not followed"));
        }
        if flags.contains('[') && values.iter().any(|value| with_exponents(value) != *value) {
            return Err(Error::failed("a numbered argument is not followed beside a large float"));
        }
        if let Some(value) = values.get_mut(index).filter(|_| rest.starts_with('v')) {
            *value = with_exponents(value);
        }
    }
    formatted(format, values).map(string)
}

/// Calls the engine's own `printf`, which only a template can reach.
pub fn formatted(format: &str, values: Vec<Value>) -> Result<String> {
    let arguments = String::from_iter((0..=values.len()).map(|index| format!(" (index . {index})")));
    let data = list([string(format)].into_iter().chain(values));
    let text = gotmpl::execute(&format!("{{{{printf{arguments}}}}}"), &data);
    text.map_err(|cause| Error::failed(cause.to_string()))
}
