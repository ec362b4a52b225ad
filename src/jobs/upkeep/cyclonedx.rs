//! A listing as a CycloneDX 1.6 bill of materials. It has no time or serial number, so that equal
//! stores give equal documents.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::listing::{Entry, Listing};
use crate::model::reference::Reference;
use crate::store::Kind;

/// What a package URL escapes.
const PURL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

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

fn component(entry: &Entry) -> Value {
    let reference = entry.name.parse::<Reference>().ok().filter(|_| entry.kind.in_registry());
    let mut component = json!({
        "type": match entry.kind {
            Kind::Image => "container",
            Kind::Chart => "application",
            Kind::Deb | Kind::Rpm => "library",
            Kind::File | Kind::Metadata | Kind::Referrer => "file",
        },
        "bom-ref": format!("{}:{}#{}", entry.kind, entry.name, entry.digest.hex()),
        "name": reference.as_ref().map_or_else(|| entry.name.clone(), Reference::repo),
        "hashes": [{"alg": "SHA-256", "content": entry.digest.hex()}],
        "properties": properties(entry),
    });
    if let Some(tag) = reference.as_ref().and_then(|reference| reference.tag.as_ref()) {
        component["version"] = json!(tag);
    }
    if let Some(purl) = purl(entry, reference.as_ref()) {
        component["purl"] = json!(purl);
    }
    if let Some(source) = &entry.source {
        let url = if source.contains("://") { source.clone() } else { format!("oci://{source}") };
        component["externalReferences"] = json!([{"type": "distribution", "url": url}]);
    }
    component
}

fn purl(entry: &Entry, reference: Option<&Reference>) -> Option<String> {
    let escape = |text: &str| utf8_percent_encode(text, PURL).to_string();
    let last = |path: &str| escape(path.rsplit('/').next().unwrap_or(path));
    match (entry.kind, reference) {
        (Kind::Image, Some(image)) => {
            let tag = image.tag.as_ref().map(|tag| format!("&tag={tag}")).unwrap_or_default();
            let (name, repo) = (last(&image.repository), escape(&image.repo()));
            Some(format!("pkg:oci/{name}@{}?repository_url={repo}{tag}", entry.digest))
        }
        (Kind::File, _) => {
            let name = entry.name.parse::<crate::model::url::HttpUrl>().ok()?.basename();
            let (name, url) = (escape(&name), escape(&entry.name));
            (!name.is_empty())
                .then(|| format!("pkg:generic/{name}?checksum={}&download_url={url}", entry.digest))
        }
        _ => None,
    }
}

fn properties(entry: &Entry) -> Vec<Value> {
    let mut properties = Vec::new();
    let mut add = |name: &str, value: String| {
        properties.push(json!({"name": format!("stowage:{name}"), "value": value}));
    };
    add("kind", entry.kind.to_string());
    add("size", entry.size.to_string());
    entry.arches.iter().for_each(|arch| add("arch", arch.to_string()));
    entry.components.iter().for_each(|component| add("component", component.clone()));
    entry.aliases.iter().for_each(|alias| add("alias", alias.clone()));
    entry.subject.iter().for_each(|subject| add("subject", subject.to_string()));
    for platform in &entry.platforms {
        let name = platform.platform.as_deref().unwrap_or("any");
        add(&format!("manifest:{name}"), platform.digest.to_string());
        add(&format!("upstream:{name}"), platform.upstream.to_string());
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
