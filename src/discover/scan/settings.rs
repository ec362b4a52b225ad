//! Settings from which an operator puts an image together, although they stand in several resources.
//!
//! A rule with `setting: mesh.tag` notes a field's value as a fact. All those of `mesh` are then gathered into
//! one resource, `Settings` named `mesh` with `spec.tag`, which an entry under `operators:` can use like any other.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. An entry under `operators:` says which images those are, so that they are mirrored too. A
//! *rule* is an item of `rules:`, which names a field of some kind of resource. A *fact* is the short summary
//! that stowage keeps of a resource in order to work out what operators start.

use std::collections::BTreeMap;

use super::operators::{CustomResource, Fact};

/// An API group that no cluster can have.
const GROUP: &str = "(rules)";
/// The kind of the fact for one value.
const SINGLE: &str = "Setting";
const GATHERED: &str = "Settings";

/// The fact that the setting `name.field` has this value.
pub fn fact(name: &str, field: &str, value: String) -> Fact {
    let mut single = resource(SINGLE, name);
    single.fields.entry(format!("spec.{field}")).or_default().insert(value);
    Fact::Resource(single)
}

/// One resource for each name among the settings in `facts`.
pub fn gather<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> Vec<Fact> {
    let mut by_name = BTreeMap::new();
    for fact in facts {
        if let Fact::Resource(single) = fact
            && single.group == GROUP
        {
            let gathered = by_name.entry(&single.name).or_insert_with(|| resource(GATHERED, &single.name));
            for (path, values) in &single.fields {
                gathered.fields.entry(path.clone()).or_default().extend(values.iter().cloned());
            }
        }
    }
    by_name.into_values().map(Fact::Resource).collect()
}

fn resource(kind: &str, name: &str) -> CustomResource {
    CustomResource {
        group: GROUP.to_owned(),
        kind: kind.to_owned(),
        name: name.to_owned(),
        ..CustomResource::default()
    }
}
