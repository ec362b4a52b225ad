//! The functions of numbers and versions from Sprig, the usual library of functions for Go templates.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. Where Go's result cannot be reproduced, a function fails with "is not followed" and does not
//! guess.

use gotmpl::Value;

use super::arguments::Count::{AtLeast, Exactly};
use super::arguments::{Arguments, Row, list, map, string};
use super::budget::{VALUE_SIZE, allow};
use crate::model::versions::{self, Range};
use crate::util::error::{Error, Result};

pub const FUNCTIONS: &[Row] = &[
    ("int", Exactly(1), |given| integer(given.value(0)).map(Value::Int)),
    ("int64", Exactly(1), |given| integer(given.value(0)).map(Value::Int)),
    ("atoi", Exactly(1), |given| Ok(Value::Int(given.text(0)?.parse().unwrap_or(0)))),
    ("float64", Exactly(1), |given| Ok(Value::Float(float(given.value(0))))),
    ("floor", Exactly(1), |given| Ok(Value::Float(float(given.value(0)).floor()))),
    ("ceil", Exactly(1), |given| Ok(Value::Float(float(given.value(0)).ceil()))),
    ("add1", Exactly(1), |given| Ok(Value::Int(integer(given.value(0))?.wrapping_add(1)))),
    ("add", AtLeast(0), |given| fold(given, |left, right| Some(left.wrapping_add(right)))),
    ("sub", Exactly(2), |given| fold(given, |left, right| Some(left.wrapping_sub(right)))),
    ("mul", AtLeast(1), |given| fold(given, |left, right| Some(left.wrapping_mul(right)))),
    ("div", Exactly(2), |given| fold(given, i64::checked_div)),
    ("mod", Exactly(2), |given| fold(given, i64::checked_rem)),
    ("max", AtLeast(1), |given| fold(given, |left, right| Some(left.max(right)))),
    ("min", AtLeast(1), |given| fold(given, |left, right| Some(left.min(right)))),
    ("until", Exactly(1), |given| steps(0, given.integer(0)?, given.integer(0)?.signum())),
    ("untilStep", Exactly(3), |given| steps(given.integer(0)?, given.integer(1)?, given.integer(2)?)),
    ("semver", Exactly(1), semver),
    ("semverCompare", Exactly(2), |given| {
        version(given.text(1)?)?;
        Ok(Value::Bool(Range::parse(given.text(0)?)?.matches(given.text(1)?)))
    }),
];

/// Converts any value to an integer. What is no number gives 0.
fn integer(value: &Value) -> Result<i64> {
    match value {
        Value::Int(number) => Ok(*number),
        Value::Uint(number) => Ok(number.cast_signed()),
        Value::Float(number) => Ok(*number as i64),
        Value::Bool(truth) => Ok(i64::from(*truth)),
        Value::String(text) => {
            let digits = text.trim_start_matches(['+', '-']);
            let is_octal = digits.starts_with('0') && digits.len() > 1;
            match text.parse() {
                Ok(number) if !is_octal => Ok(number),
                _ if !digits.starts_with(|first: char| first.is_ascii_digit() || first == '.') => Ok(0),
                // Releases of Sprig differ over `1.5`, `010` and their like.
                _ => Err(Error::failed("a number that is not a plain integer is not followed")),
            }
        }
        _ => Ok(0),
    }
}

fn float(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0.0),
        Value::Bool(truth) => f64::from(*truth),
        other => other.as_float().unwrap_or(0.0),
    }
}

fn fold(given: Arguments<'_>, combine: fn(i64, i64) -> Option<i64>) -> Result<Value> {
    let mut result = integer(given.value(0))?;
    for value in given.all.iter().skip(1) {
        result = combine(result, integer(value)?).ok_or_else(|| Error::failed("it divides by zero"))?;
    }
    Ok(Value::Int(result))
}

fn steps(start: i64, stop: i64, step: i64) -> Result<Value> {
    let mut numbers = Vec::new();
    let mut number = start;
    while (step > 0 && number < stop) || (step < 0 && number > stop) {
        allow(numbers.len(), VALUE_SIZE)?;
        numbers.push(Value::Int(number));
        number = number.saturating_add(step);
    }
    Ok(list(numbers))
}

fn version(text: &str) -> Result<semver::Version> {
    versions::parse(text).ok_or_else(|| Error::failed("its argument is not a version"))
}

/// The parts of a version, under the names of the methods that Sprig's version has.
fn semver(given: Arguments<'_>) -> Result<Value> {
    let version = version(given.text(0)?)?;
    let parts = [
        ("Major", Value::Uint(version.major)),
        ("Minor", Value::Uint(version.minor)),
        ("Patch", Value::Uint(version.patch)),
        ("Prerelease", string(version.pre.as_str())),
        ("Metadata", string(version.build.as_str())),
        ("Original", string(given.text(0)?)),
        ("String", string(version.to_string())),
    ];
    Ok(map(parts.map(|(name, part)| (name.into(), part))))
}
