//! YAML as Kubernetes' Go library reads and writes it, for the data of Go templates and for their `toYaml`.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. A template pastes text together, so it matters which strings get quotes and how far each line is
//! indented.

use serde_json::Value as Json;

use crate::util::yaml::{Node, Value};

/// The data in a YAML tree. A plain scalar gets its type by the rules of YAML 1.1, so `on` is a boolean.
pub fn data_of(node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) if node.quoted => Json::from(text.as_str()),
        Value::Text(text) => typed(text).unwrap_or_else(|| Json::from(text.as_str())),
        Value::List(items) => items.iter().map(data_of).collect(),
        Value::Map(entries) => entries.iter().map(|(key, child)| (key.as_str(), data_of(child))).collect(),
    }
}

/// What a plain scalar stands for, unless it is a string.
fn typed(text: &str) -> Option<Json> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            number(&text.replace('_', ""))
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if !digits.starts_with(['+', '-'])
        && let Ok(whole) = i64::from_str_radix(digits, radix)
    {
        return Some(Json::from(if text.starts_with('-') { -whole } else { whole }));
    }
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Json::from)
}

/// Writes a document in block style, with sorted keys. Unlike Go, it folds no long line.
pub fn to_yaml(data: &Json) -> String {
    let mut out = String::new();
    write(data, 0, &mut out);
    out
}

/// Appends a value and the end of its last line. Its first line has been started, and its others get `indent`.
fn write(data: &Json, indent: usize, out: &mut String) {
    let margin = " ".repeat(indent);
    match data {
        Json::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str("- ");
                write(item, indent + 2, out);
            }
        }
        Json::Object(entries) if !entries.is_empty() => {
            let mut sorted = Vec::from_iter(entries);
            sorted.sort_by_key(|(key, _)| *key);
            for (index, (key, child)) in sorted.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str(&on_one_line(key));
                let (gap, child_indent) = match child {
                    Json::Array(items) if !items.is_empty() => (format!(":\n{margin}"), indent),
                    Json::Object(entries) if !entries.is_empty() => (format!(":\n{margin}  "), indent + 2),
                    _ => (": ".to_owned(), indent + 2),
                };
                out.push_str(&gap);
                write(child, child_indent, out);
            }
        }
        Json::String(text) if fits_a_block(text) => write_block(text, indent.max(2), out),
        Json::String(text) => *out += &format!("{}\n", on_one_line(text)),
        other => *out += &format!("{other}\n"),
    }
}

fn fits_a_block(text: &str) -> bool {
    let is_special = |character: char| character.is_control() && character != '\n';
    text.contains('\n') && !text.contains(" \n") && !text.ends_with(' ') && !text.contains(is_special)
}

fn write_block(text: &str, indent: usize, out: &mut String) {
    let indentation = if text.starts_with([' ', '\n']) { "2" } else { "" };
    let ending = match text.strip_suffix('\n') {
        None => "-",
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
        Some(_) => "",
    };
    *out += &format!("|{indentation}{ending}\n");
    for line in text.split_terminator('\n') {
        let margin = " ".repeat(if line.is_empty() { 0 } else { indent });
        *out += &format!("{margin}{line}\n");
    }
}

/// A string as a plain scalar, or in quotes if it would be read as something else.
fn on_one_line(text: &str) -> String {
    if typed(text).is_some() || is_date_or_time(text) || text.contains(char::is_control) {
        return Json::from(text).to_string();
    }
    let has_indicator = text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || ["-", "?"].contains(&text)
        || text.contains(": ")
        || text.contains(" #")
        || text.ends_with([':', ' ']);
    if has_indicator { format!("'{}'", text.replace('\'', "''")) } else { text.to_owned() }
}

/// Whether YAML 1.1 reads a text as a date, such as `2026-01-31`, or as a number in base 60, such as `1:30`.
fn is_date_or_time(text: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let day = Vec::from_iter(text.split('T').next().unwrap_or_default().split('-'));
    let is_date = day.len() == 3 && day[0].len() == 4 && day.iter().all(|part| is_number(part));
    let is_sixtieth = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok_and(|number| number < 60);
    is_date
        || text
            .split_once(':')
            .is_some_and(|(first, rest)| is_number(first) && rest.split(':').all(is_sixtieth))
}
