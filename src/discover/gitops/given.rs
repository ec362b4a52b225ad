//! Fills the *given* variables, which are those of `--set` and of a site's `set:`, into resources that no
//! deployer applies.
//!
//! The user may name a folder of releases without the Flux `Kustomization` that substitutes in it. The values
//! must then be filled in before a chart is rendered, since one may choose its version or turn on a workload.

use std::collections::BTreeMap;

use crate::util::yaml::{Node, Value};

/// Fills in `${NAME}`, `${NAME:-default}` and `${NAME:=default}` for each given name. All else stays as written.
pub fn fill(resource: &mut Node, given: &BTreeMap<String, String>) {
    if given.is_empty() {
        return;
    }
    resource.each_text(&mut |node| {
        let Some(text) = node.text().filter(|text| text.contains("${")) else { return };
        let filled = fill_text(text, given);
        // Flux drops the quotes around a variable, and Helm would take the text `false` for true.
        node.quoted &= !matches!(filled.as_str(), "true" | "false");
        node.value = Value::Text(filled);
    });
}

fn fill_text(mut rest: &str, given: &BTreeMap<String, String>) -> String {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        filled += before;
        let is_escaped = before.ends_with('$');
        match value_at(after, given).filter(|_| !is_escaped) {
            Some((value, following)) => {
                filled += &value;
                rest = following;
            }
            None => {
                filled += "${";
                rest = after;
            }
        }
    }
    filled + rest
}

/// The value of the expression that `text` starts with, after its `${`, and the text that follows it.
fn value_at<'a>(text: &'a str, given: &BTreeMap<String, String>) -> Option<(String, &'a str)> {
    let (expression, following) = text.split_at(text.find(['{', '}'])?);
    let following = following.strip_prefix('}')?;
    let (name, modifier) = expression.split_once(':').unwrap_or((expression, ""));
    let value = given.get(name)?;
    match modifier.strip_prefix(['-', '=']) {
        Some(default) if value.is_empty() => Some((default.to_owned(), following)),
        Some(_) => Some((value.clone(), following)),
        None => modifier.is_empty().then(|| (value.clone(), following)),
    }
}
