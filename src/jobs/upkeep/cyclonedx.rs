//! Renders a listing as a CycloneDX 1.6 bill of materials.
//!
//! Each artifact is one component, and the packages inside an image or a program are components within that one.
//! The document has no time or serial number of its own, so it changes only when the store does.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use packageurl::PackageUrl;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::listing::{ListedArtifact, Listing};
use crate::contents::{Author, Contents, Package};
use crate::kinds;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::history::Imported;
use crate::store::{Artifact, View};
use crate::util::wording::join;

/// The bill of materials, with one component for each distinct artifact.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill<'a> {
    bom_format: &'static str,
    spec_version: &'static str,
    version: u32,
    metadata: Value,
    components: Components<'a>,
}

/// Makes each component as it is written, so that only one artifact's packages are in memory as values.
struct Components<'a> {
    listing: &'a Listing,
    /// The listing's records in the same order, and the view that they are of. `None` for a bundle.
    stored: Option<(&'a [Artifact], &'a View)>,
}

impl<'a> Bill<'a> {
    /// `records` are those of the listing, in the same order.
    pub fn of_store(listing: &'a Listing, records: &'a [Artifact], view: &'a View) -> Self {
        Self::new(Components { listing, stored: Some((records, view)) })
    }

    /// A bundle's layers are not read, so its bill has no packages. `bundle` is the bundle itself as a component.
    pub fn of_bundle(listing: &'a Listing, bundle: Value) -> Self {
        let mut bill = Self::new(Components { listing, stored: None });
        bill.metadata["component"] = bundle;
        bill.metadata["properties"] = json!([property("not-looked-into", "a bundle's layers are not read")]);
        bill
    }

    fn new(components: Components<'a>) -> Self {
        let tool = json!({"type": "application", "name": "stowage", "version": env!("CARGO_PKG_VERSION")});
        let metadata = json!({"tools": {"components": [tool]}});
        Self { bom_format: "CycloneDX", spec_version: "1.6", version: 1, metadata, components }
    }
}

impl Serialize for Components<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut seen = HashSet::new();
        let entries = self.listing.artifacts.iter().enumerate();
        let distinct = entries.filter(|(_, entry)| seen.insert((entry.kind, &entry.name, entry.digest)));
        serializer.collect_seq(distinct.map(|(position, entry)| {
            let mut component = component(entry);
            if let Some((records, view)) = self.stored {
                add_contents(&mut component, &records[position], view);
            }
            component
        }))
    }
}

/// Adds what is known of the packages in a record, and what is not.
fn add_contents(component: &mut Value, record: &Artifact, view: &View) {
    let mut inside = BTreeMap::<Package, BTreeSet<Arch>>::new();
    let mut doubts = Vec::new();
    for subject in kinds::subjects(record) {
        let arches = if subject.arches.is_empty() { "any".into() } else { join(&subject.arches) };
        let doubt = |why: &String| property("not-looked-into", &format!("{arches}: {why}"));
        match subject.contents(view) {
            Contents::NoSoftware => {}
            Contents::NotLookedInto(why) => doubts.push(doubt(&why)),
            Contents::Packages(sbom) => {
                doubts.extend(sbom.unread.iter().map(doubt));
                for package in sbom.packages {
                    match sbom.author {
                        Author::Itself => add_identity(component, &package),
                        Author::Syft(_) | Author::Publisher => {
                            inside.entry(package).or_default().extend(&subject.arches);
                        }
                    }
                }
            }
        }
    }
    if let Some(properties) = component["properties"].as_array_mut() {
        properties.extend(doubts);
    }
    if !inside.is_empty() {
        let parent = component["bom-ref"].as_str().unwrap_or_default().to_owned();
        let inner = inside.iter().enumerate();
        component["components"] = inner
            .map(|(number, (package, arches))| inner_component(format!("{parent}/{number}"), package, arches))
            .collect();
    }
}

fn inner_component(reference: String, package: &Package, arches: &BTreeSet<Arch>) -> Value {
    let mut component = json!({"type": "library", "bom-ref": reference, "name": package.name});
    add_identity(&mut component, package);
    let location = package.location.iter().map(|location| property("location", location));
    component["properties"] =
        arches.iter().map(|arch| property("arch", arch.name())).chain(location).collect();
    component
}

/// Gives a component the package's version and licences, and its purl unless that says less than its own.
fn add_identity(component: &mut Value, package: &Package) {
    if !package.version.is_empty() {
        component["version"] = json!(package.version);
    }
    if let Some(purl) = &package.purl
        && component
            .get("purl")
            .and_then(Value::as_str)
            .is_none_or(|own| !own.starts_with(&format!("{purl}?")))
    {
        component["purl"] = json!(purl);
    }
    // An `id` must be in SPDX's list, and packages state all sorts of names.
    if !package.licences.is_empty() {
        component["licenses"] =
            package.licences.iter().map(|name| json!({"license": {"name": name}})).collect();
    }
}

fn property(name: &str, value: &str) -> Value {
    json!({"name": format!("stowage:{name}"), "value": value})
}

/// The version in an artifact's purl, or else its tag. An image's purl has its digest for a version.
fn version(entry: &ListedArtifact, reference: Option<&Reference>) -> Option<String> {
    let purl = entry.purl.as_ref().and_then(|purl| purl.parse::<PackageUrl<'static>>().ok());
    let in_purl = purl.as_ref().filter(|purl| purl.ty() != "oci").and_then(PackageUrl::version);
    in_purl.map(str::to_owned).or_else(|| reference?.tag.clone())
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
    if let Some(version) = version(entry, reference.as_ref()) {
        component["version"] = json!(version);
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
    let mut add = |name: &str, value: String| properties.push(property(name, &value));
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
