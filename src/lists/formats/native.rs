//! stowage's own YAML lists, and their JSON Schema.

use crate::compat::reader::ANCHORS;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::{List, Source};
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::{self, Node, Value};

/// The key that limits a document to one architecture, as if it were in that architecture's folder.
const APPLIES_TO: &str = "applies_to";

/// Reads one document. `folder` is the architecture that the file's folder is named for, if any.
pub fn read(document: &Node, file: &str, folder: Option<Arch>) -> Result<Source> {
    let misplaced = document.entries().iter().find(|(key, _)| Plan::SECTIONS.contains(&key.as_str()));
    if let Some((key, _)) = misplaced {
        return Err(Origin::new(file, key.line)
            .invalid(format!("unknown key `{}` at the top of a list", key.value))
            .hint(format!("put it in a component: `components: {{NAME: {{{}: […]}}}}`", key.value)));
    }
    // `List` has no field for `applies_to:`, or for the `x-` keys that hold YAML anchors, so those are taken
    // out before the rest is read.
    let ours = |key: &str| key == APPLIES_TO || key.starts_with(ANCHORS);
    let list = if document.entries().iter().any(|(key, _)| ours(key)) {
        let rest = document.entries().iter().filter(|(key, _)| !ours(key)).cloned().collect();
        yaml::from_node(&Node::new(document.line, Value::Map(rest)), file)?
    } else {
        yaml::from_node(document, file)?
    };
    let Some(stated) = document.get(APPLIES_TO) else {
        return Ok(Source { file: file.into(), arch: folder, list });
    };
    let origin = Origin::new(file, stated.line);
    let arch: Arch =
        yaml::from_node::<String>(stated, file)?.parse().map_err(|error: Error| error.at(origin.clone()))?;
    if let Some(folder) = folder.filter(|folder| *folder != arch) {
        return Err(origin
            .invalid(format!("this list applies to {arch}, but lies in the folder of {folder}"))
            .hint("move the file up one folder"));
    }
    Ok(Source { file: file.into(), arch: Some(arch), list })
}

/// The JSON Schema of a document, in the draft that editors know best.
pub fn schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<List>().to_value();
    schema["properties"][APPLIES_TO] = serde_json::json!({
        "description": "Makes this document count as if it lay in that architecture's folder.",
        "type": "string",
        "examples": Arch::ALL,
    });
    schema["patternProperties"] = serde_json::json!({format!("^{ANCHORS}"): {}});
    loosen(&mut schema);
    schema
}

/// Widens the schema to what the reader accepts beyond the Rust types: a number in place of text, and a key
/// with no value.
fn loosen(schema: &mut serde_json::Value) {
    use serde_json::Value::{Array, Object};
    match schema {
        Array(items) => {
            for item in items {
                loosen(item);
            }
        }
        Object(keys) => {
            let wider: &[&str] = match keys.get("type").map(ToString::to_string).as_deref() {
                _ if keys.contains_key("enum") => &[],
                Some(r#""string""#) => &["string", "number"],
                Some(r#"["string","null"]"#) => &["string", "number", "null"],
                // One value stands for a list of one.
                Some(r#""array""#) => &["array", "string", "null"],
                Some(r#""object""#) => &["object", "null"],
                _ => &[],
            };
            if !wider.is_empty() {
                keys.insert("type".into(), wider.into());
            }
            for value in keys.values_mut() {
                loosen(value);
            }
        }
        _ => {}
    }
}
