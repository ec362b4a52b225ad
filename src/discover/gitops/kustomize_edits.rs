//! Edits a Kustomization before it is built, as Flux or Argo CD would.
//!
//! A Flux `Kustomization` or an Argo CD `Application` can add patches and image overrides to the
//! `kustomization.yaml` in its folder. Those change which images are deployed, so stowage makes the same
//! edits in its copy. The two tools, the *deployers*, merge image overrides in different ways.

use std::collections::BTreeMap;

use super::attempt::{AttemptResult, broken};
use crate::discover::scan::split;
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// In an argument of `kustomize edit set image`, this stands for the value that the Kustomization has.
const KEEP: &str = "*";

/// The older name of `helmCharts`.
const OLD_LIST: &str = "helmChartInflationGenerator";
/// Each key of an item of `helmCharts`, with the name that it has in [`OLD_LIST`].
const OLD_KEYS: [(&str, &str); 7] = [
    ("name", "chartName"),
    ("version", "chartVersion"),
    ("repo", "chartRepoUrl"),
    ("valuesFile", "values"),
    ("valuesInline", "valuesLocal"),
    ("valuesMerge", "valuesMerge"),
    ("releaseName", "releaseName"),
];

/// Moves a Kustomization's charts from [`OLD_LIST`] to `helmCharts`.
pub fn modernize(kustomization: &mut Node) {
    for old in kustomization.at(OLD_LIST).items().to_vec() {
        kustomization
            .append("helmCharts", [Node::map(OLD_KEYS.map(|(key, old_key)| (key, old.at(old_key).clone())))]);
        if let Some(home) = old.get("chartHome") {
            kustomization.set("helmGlobals", Node::map([("chartHome", home.clone())]));
        }
    }
    kustomization.set(OLD_LIST, Node::NULL);
}

/// Merges a deployer's `edits` into a Kustomization. Lists are appended to, maps merge, and text is
/// overwritten. Keys that end up empty are removed.
///
/// An item of `images` that is a map is merged as Flux merges it. An item that is text, such as
/// `web=*:v2`, is an argument of `kustomize edit set image`, which Argo CD runs.
pub fn apply(kustomization: &mut Node, edits: &Node) -> AttemptResult {
    for (key, value) in edits.entries().iter().filter(|(_, value)| !value.is_null()) {
        if key.value == "images" {
            let images = with_overrides(kustomization.at(key).items(), value.items())?;
            kustomization.set(key, Node::list(images));
        } else if value.text().is_some() {
            kustomization.set(key, value.clone());
        } else if !value.entries().is_empty() {
            let mut merged = kustomization.at(key).clone();
            for (name, item) in value.entries() {
                merged.set(name, item.clone());
            }
            kustomization.set(key, merged);
        } else {
            kustomization.append(key, value.items().to_vec());
        }
    }
    let is_empty =
        |value: &Node| value.text().is_none() && value.items().is_empty() && value.entries().is_empty();
    for (key, value) in kustomization.entries().to_vec() {
        if is_empty(&value) {
            kustomization.set(&key, Node::NULL);
        }
    }
    Ok(())
}

fn with_overrides(own: &[Node], overrides: &[Node]) -> AttemptResult<Vec<Node>> {
    let mut images = own.to_vec();
    for fields in overrides.iter().filter(|item| item.text().is_none()) {
        merge_fields(&mut images, fields);
    }
    let arguments = Vec::from_iter(overrides.iter().filter_map(Node::text));
    if arguments.is_empty() { Ok(images) } else { set_images(images, &arguments) }
}

/// Lays one of Flux's overrides on the first item of the same name. The tag and the digest both choose the
/// version, so an override that has either replaces both.
fn merge_fields(images: &mut Vec<Node>, fields: &Node) {
    let Some(image) = images.iter_mut().find(|image| image.word("name") == fields.word("name")) else {
        images.push(fields.clone());
        return;
    };
    let field = |key| fields.word(key).map_or(Node::NULL, Node::string);
    if fields.word("newName").is_some() {
        image.set("newName", field("newName"));
    }
    if fields.word("newTag").or(fields.word("digest")).is_some() {
        image.set("newTag", field("newTag"));
        image.set("digest", field("digest"));
    }
}

/// Does what `kustomize edit set image` does. An argument replaces the whole item of its name, except for the
/// parts that are [`KEEP`]. The items end up sorted by name, which matters since they apply in order.
fn set_images(own: Vec<Node>, arguments: &[&str]) -> AttemptResult<Vec<Node>> {
    let mut before = BTreeMap::new();
    for image in own {
        before.entry(image.word("name").unwrap_or_default().to_owned()).or_insert(image);
    }
    let mut after = before.clone();
    for argument in arguments.iter().map(|argument| argument.trim()) {
        let (old_name, new) = argument.split_once('=').unwrap_or(("", argument));
        let (new_name, tag, digest) = split(new);
        if new_name == argument {
            return broken(format!(
                "its image override `{}` has no `=`, tag or digest",
                excerpt(argument, 200)
            ));
        }
        let name = if old_name.is_empty() { new_name } else { old_name };
        let new_name = (!old_name.is_empty()).then_some(new_name);
        let mut image = Node::map([("name", Node::string(name))]);
        for (key, given) in [("newName", new_name), ("newTag", tag), ("digest", digest)] {
            let value = match given {
                Some(KEEP) => before.get(name).and_then(|image| image.word(key)),
                given => given.filter(|text| !text.is_empty()),
            };
            image.set(key, value.map_or(Node::NULL, Node::string));
        }
        after.insert(name.to_owned(), image);
    }
    Ok(after.into_values().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::util::yaml::first;

    const OWN: &str = "images: [{name: web, newName: a/web, newTag: v1, digest: 'sha256:1'}, {name: db}]";

    fn merged(overrides: &str) -> Option<Value> {
        let mut kustomization = first(OWN, "").unwrap();
        apply(&mut kustomization, &first(&format!("images: [{overrides}]"), "").unwrap()).ok()?;
        Some(json!(kustomization.at("images")))
    }

    #[test]
    fn an_override_of_flux_changes_only_its_own_fields_and_keeps_the_order() {
        for (given, expected) in [
            ("newTag: v2", json!({"name": "web", "newName": "a/web", "newTag": "v2"})),
            ("digest: 'sha256:2'", json!({"name": "web", "newName": "a/web", "digest": "sha256:2"})),
            (
                "newName: b/web",
                json!({"name": "web", "newName": "b/web", "newTag": "v1", "digest": "sha256:1"}),
            ),
        ] {
            assert_eq!(merged(&format!("{{name: web, {given}}}")), Some(json!([expected, {"name": "db"}])));
        }
        assert_eq!(merged("{name: new, newTag: v3}").unwrap()[2], json!({"name": "new", "newTag": "v3"}));
    }

    #[test]
    fn an_argument_of_set_image_keeps_only_what_it_has_a_star_for_and_sorts_the_items() {
        for (given, expected) in [
            ("web=*:v2", json!({"name": "web", "newName": "a/web", "newTag": "v2"})),
            ("web:v2", json!({"name": "web", "newTag": "v2"})),
            ("web=b/web", json!({"name": "web", "newName": "b/web"})),
            ("web=b:5000/web:*", json!({"name": "web", "newName": "b:5000/web", "newTag": "v1"})),
            ("web=*:v2@*", json!({"name": "web", "newName": "a/web", "newTag": "v2", "digest": "sha256:1"})),
        ] {
            assert_eq!(merged(&format!("'{given}'")), Some(json!([{"name": "db"}, expected])), "{given}");
        }
        assert_eq!(merged("'app=*:v2'").unwrap()[0], json!({"name": "app", "newTag": "v2"}));
        assert_eq!(merged("web"), None);
    }
}
