//! The functions of a Go template that turn values into JSON, YAML, Base64 and hashes, and back.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. So these must give the same text as Go's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gotmpl::Value;
use ring::digest;
use serde_json::Value as Json;

use super::Numbers;
use super::arguments::Count::Exactly;
use super::arguments::{Arguments, Row, list, map, string};
use super::budget::allow;
use super::yaml::{data_of, to_yaml};
use crate::util::error::{Error, Result};

pub const FUNCTIONS: &[Row] = &[
    ("toJson", Exactly(1), |given| Ok(escape_html(&to_json(given.value(0)).to_string()))),
    ("toPrettyJson", Exactly(1), |given| Ok(escape_html(&format!("{:#}", to_json(given.value(0)))))),
    ("toRawJson", Exactly(1), |given| Ok(string(to_json(given.value(0)).to_string()))),
    ("fromJson", Exactly(1), |given| {
        Ok(serde_json::from_str(given.text(0)?).map_or(Value::Nil, |json| from_json(&json, Numbers::Floats)))
    }),
    ("toYaml", Exactly(1), |given| {
        let text = to_yaml(&to_json(given.value(0)));
        Ok(string(text.strip_suffix('\n').unwrap_or(&text)))
    }),
    ("fromYaml", Exactly(1), |given| from_yaml(given, map([]))),
    ("fromYamlArray", Exactly(1), |given| from_yaml(given, list([]))),
    ("b64enc", Exactly(1), |given| Ok(string(STANDARD.encode(given.text(0)?)))),
    ("b64dec", Exactly(1), |given| {
        let bytes = STANDARD.decode(given.text(0)?.replace(['\r', '\n'], "")).ok();
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        text.map(string).ok_or_else(|| Error::failed("its argument is not text in Base64"))
    }),
    ("sha1sum", Exactly(1), |given| hash(given, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    ("sha256sum", Exactly(1), |given| hash(given, &digest::SHA256)),
    ("adler32sum", Exactly(1), |given| Ok(string(adler32(given.text(0)?).to_string()))),
];

pub fn from_json(json: &Json, numbers: Numbers) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if numbers == Numbers::WholeAsIntegers => Value::Int(whole),
            _ => number.as_f64().map_or(Value::Nil, Value::Float),
        },
        Json::String(text) => string(text.as_str()),
        Json::Array(items) => list(items.iter().map(|item| from_json(item, numbers))),
        Json::Object(entries) => {
            map(entries.iter().map(|(key, child)| (key.as_str().into(), from_json(child, numbers))))
        }
    }
}

/// A whole number becomes an integer, since Go writes it without a fraction.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(truth) => Json::from(*truth),
        Value::Int(number) => Json::from(*number),
        Value::Uint(number) => Json::from(*number),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 9e18 => Json::from(*number as i64),
        Value::Float(number) => Json::from(*number),
        Value::String(text) => Json::from(&**text),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => entries.iter().map(|(key, child)| (&**key, to_json(child))).collect(),
        _ => Json::Null,
    }
}

/// Go's JSON writer escapes these characters unless it is told not to.
fn escape_html(json: &str) -> Value {
    string(json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"))
}

/// Reads YAML that must be of the same type as `empty`, which stands for a text with no content.
fn from_yaml(given: Arguments<'_>, empty: Value) -> Result<Value> {
    allow(given.text(0)?.len(), 8)?;
    match from_json(&data_of(&crate::util::yaml::first(given.text(0)?, "its argument")?), Numbers::Floats) {
        Value::Nil => Ok(empty),
        value if value.type_name() == empty.type_name() => Ok(value),
        _ => Err(Error::failed(format!("its argument is not a {}", empty.type_name()))),
    }
}

fn hash(given: Arguments<'_>, algorithm: &'static digest::Algorithm) -> Result<Value> {
    Ok(string(hex::encode(digest::digest(algorithm, given.text(0)?.as_bytes()))))
}

pub fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65_521;
    let mut low = 1;
    let mut high = 0;
    for byte in text.bytes() {
        low = (low + u32::from(byte)) % MODULUS;
        high = (high + low) % MODULUS;
    }
    (high << 16) | low
}
