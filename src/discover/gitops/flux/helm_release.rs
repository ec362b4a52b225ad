//! Flux's `HelmRelease`: its chart, its values and its post-renderers.

use super::strategic;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, unknown};
use crate::discover::gitops::release::{Release, Values};
use crate::discover::gitops::resources::{Resource, handle};
use crate::util::yaml::Node;

impl Attempt<'_> {
    pub(super) fn flux_release(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        let namespace = &*resource.namespace;
        let (chart, defaults) = match (spec.get("chartRef"), spec.at("chart").get("spec")) {
            (Some(reference), _) => self.flux_chart_ref(reference, namespace)?,
            (None, Some(template)) => self.flux_chart(template, namespace)?,
            (None, None) => return unknown("it names no chart"),
        };
        let target = spec.word("targetNamespace");
        let name = target
            .map_or_else(|| resource.name().to_owned(), |target| format!("{target}-{}", resource.name()));
        // Flux shortens a longer name, and puts a hash at its end.
        let name = spec
            .word("releaseName")
            .unwrap_or(name[..name.floor_char_boundary(53)].trim_end_matches(['-', '.']));
        let mut release = Release {
            defaults,
            tested: spec.is_on("test.enable"),
            ..Release::deployed(chart, name, target.or(Some(namespace)))
        };
        for from in spec.at("valuesFrom").items() {
            let added = self.values_from(from, namespace, &mut release);
            self.note_failure(added)?;
        }
        release.values.extend(Values::of(spec.at("values")));
        for renderer in
            spec.at("postRenderers").items().iter().filter_map(|renderer| renderer.get("kustomize"))
        {
            let mut overlay = Node::NULL;
            for key in ["patches", "patchesJson6902"] {
                overlay.append("patches", renderer.at(key).items().iter().map(with_patch_as_text));
            }
            overlay.append("patches", strategic(renderer));
            overlay.append("images", renderer.at("images").items().to_vec());
            release.post.extend((!overlay.is_null()).then_some(overlay));
        }
        self.release(&release)
    }

    /// Adds the values that one item of `valuesFrom` refers to.
    fn values_from(&mut self, from: &Node, namespace: &str, release: &mut Release) -> AttemptResult {
        let handle = handle(from, namespace);
        let optional = from.is_on("optional");
        let key = from.word("valuesKey").unwrap_or("values.yaml");
        let Some((_, value)) = self.data(handle, optional)?.into_iter().rfind(|(name, _)| name == key) else {
            return if optional {
                Ok(())
            } else {
                unknown(format!("the {} {} has no key `{key}`", handle[0], handle[2]))
            };
        };
        let Some(path) = from.word("targetPath") else {
            release.values.push(Values::Text(value));
            return Ok(());
        };
        let unquoted =
            ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        if path.contains('[') || value.starts_with('{') {
            release.set(path, unquoted.unwrap_or(&value), unquoted.is_some());
            return Ok(());
        }
        // Give the value the type that `--set` would, but add it as a file, so that it keeps its order among
        // the files.
        let typed = ["true", "false", "null"].contains(&&*value)
            || value.parse::<i64>().is_ok_and(|number| number.to_string() == value);
        let leaf = Node { quoted: !typed, ..Node::string(unquoted.unwrap_or(&value)) };
        let path = path.replace("\\.", "\0");
        if path.split('.').count() > 100 {
            return unknown("its `targetPath` has more than 100 keys");
        }
        let nested = path.rsplit('.').fold(leaf, |inner, key| Node::map([(&*key.replace('\0', "."), inner)]));
        release.values.push(Values::Text(nested.to_yaml()));
        Ok(())
    }
}

/// Copies an item of a post-renderer's patches with its `patch` as a string, the only form that Kustomize
/// takes.
fn with_patch_as_text(item: &Node) -> Node {
    let patch = item.at("patch");
    let mut copy = item.clone();
    copy.set("patch", patch.text().map_or_else(|| Node::string(patch.to_yaml()), Node::string));
    copy
}
