//! The two ways in which Argo CD lays one piece of YAML over another, which stowage repeats to learn what an
//! `Application` deploys.
//!
//! A merge patch is how an `ApplicationSet`'s `templatePatch` and a `.argocd-source.yaml` file are applied.
//! Filling in is how a generator's own template is combined with that of its `ApplicationSet`.

use crate::util::yaml::{Node, Value};

/// Applies a JSON merge patch: maps merge, a null removes its key, and anything else replaces what was there.
pub fn patch(target: &mut Node, changes: &Node) {
    let Value::Map(entries) = &changes.value else {
        target.clone_from(changes);
        return;
    };
    if !matches!(target.value, Value::Map(_)) {
        *target = Node::map([]);
    }
    for (key, change) in entries {
        let mut child = target.get(key).cloned().unwrap_or(Node::NULL);
        patch(&mut child, change);
        target.set(key, child);
    }
}

/// Gives each field of a generator's template that is empty the value that it has in the set's template.
pub fn fill_in(target: &mut Node, defaults: &Node) {
    if is_empty(target) {
        target.clone_from(defaults);
        return;
    }
    if target.entries().is_empty() {
        return;
    }
    for (key, default) in defaults.entries() {
        match target.get_mut(key) {
            // Argo CD does not look inside a chart's values.
            Some(own) if key.value == "valuesObject" && !own.is_null() => {}
            Some(own) => fill_in(own, default),
            None => target.set(key, default.clone()),
        }
    }
}

/// Whether a field says no more than if it were left out.
pub fn is_empty(node: &Node) -> bool {
    match &node.value {
        Value::Null => true,
        Value::Text(text) => text.is_empty() || (text == "false" && !node.quoted),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries
            .iter()
            .all(|(key, child)| if key.value == "valuesObject" { child.is_null() } else { is_empty(child) }),
    }
}
