//! Renders a store's listing as a CycloneDX 1.6 bill of materials.
//!
//! The document has no time or serial number of its own, so it changes only when the store does.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::listing::{ListedArtifact, Listing};
use crate::model::reference::Reference;
use crate::store::history::Imported;

/// The bill of materials, with one component for each distinct artifact.
pub fn document(listing: &Listing) -> Value {
    let mut seen = HashSet::new();
    let distinct =
        listing.artifacts.iter().filter(|entry| seen.insert((entry.kind, &entry.name, entry.digest)));
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [
            {"type": "application", "name": "stowage", "version": env!("CARGO_PKG_VERSION")},
        ]}},
        "components": distinct.map(component).collect::<Vec<_>>(),
    })
}

fn component(entry: &ListedArtifact) -> Value {
    let reference = entry.name.parse::<Reference>().ok().filter(|_| entry.kind.in_registry());
    let mut component = json!({
        "type": entry.class,
        "bom-ref": format!("{}:{}#{}", entry.kind, entry.name, entry.digest.hex()),
        "name": reference.as_ref().map_or_else(|| entry.name.clone(), Reference::repo),
        "hashes": [{"alg": "SHA-256", "content": entry.digest.hex()}],
        "properties": properties(entry),
    });
    if let Some(tag) = reference.as_ref().and_then(|reference| reference.tag.as_ref()) {
        component["version"] = json!(tag);
    }
    if let Some(purl) = &entry.purl {
        component["purl"] = json!(purl);
    }
    if let Some(source) = &entry.source {
        let url = if source.contains("://") { source.clone() } else { format!("oci://{source}") };
        component["externalReferences"] = json!([{"type": "distribution", "url": url}]);
    }
    component
}

/// The facts that CycloneDX has no field for, as `stowage:` properties.
fn properties(entry: &ListedArtifact) -> Vec<Value> {
    let mut properties = Vec::new();
    let mut add = |name: &str, value: String| {
        properties.push(json!({"name": format!("stowage:{name}"), "value": value}));
    };
    add("kind", entry.kind.to_string());
    add("size", entry.size.to_string());
    for arch in entry.arches.iter() {
        add("arch", arch.to_string());
    }
    for component in entry.components.iter() {
        add("component", component.clone());
    }
    for alias in entry.aliases.iter() {
        add("alias", alias.clone());
    }
    if let Some(subject) = &entry.subject {
        add("subject", subject.to_string());
    }
    for platform in &entry.platforms {
        let name = platform.platform.as_deref().unwrap_or("any");
        add(&format!("manifest:{name}"), platform.digest.to_string());
        add(&format!("upstream:{name}"), platform.upstream.to_string());
    }
    if let Some(Imported { time, source }) = &entry.imported {
        add("imported:time", time.clone());
        add("imported:bundle", source.bundle.clone());
        add("imported:digest", source.digest.to_string());
        if let Some(signer) = &source.signer {
            add("imported:signer", signer.fingerprint.to_string());
        }
    }
    for signer in &entry.signed_by {
        add("signed-by", signer.to_string());
    }
    for mismatch in &entry.accepted {
        add("accepted-mismatch", format!("pinned {}, found {}", mismatch.pinned, mismatch.found));
    }
    for (name, _) in [("superseded", entry.superseded), ("pushed", entry.pushed)].iter().filter(|(_, on)| *on)
    {
        add(name, "true".into());
    }
    properties
}
