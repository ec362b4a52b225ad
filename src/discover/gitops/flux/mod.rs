//! Flux's `Kustomization` and `HelmRelease`.

mod sources;
mod substitute;

use super::attempt::{Attempt, Went, unknown};
use super::release::{Release, Values};
use super::resources::Resource;
use super::{Cause, Problem};
use crate::discover::scan::kustomize::inside;
use crate::util::wording::some_of;
use crate::util::yaml::Node;
use substitute::Variables;

impl Attempt<'_> {
    pub fn flux_kustomization(&mut self, resource: &Resource) -> Went {
        let spec = resource.node.at("spec");
        let (mut variables, unread) = self.variables(resource)?;
        let path = spec.word("path").unwrap_or_default();
        let folder = self
            .flux_tree(spec.at("sourceRef"), &resource.namespace, path)
            .and_then(|tree| self.open(&tree.at(path)))?;
        let keys = ["patches", "images", "components", "namePrefix", "nameSuffix", "patchesJson6902"];
        let mut edits = Node::map(keys.map(|key| (key, spec.at(key).clone())));
        edits.set("namespace", spec.at("targetNamespace").clone());
        edits.append("patches", strategic(spec));
        if inside(&folder).is_none() {
            let found = self.files(&folder, |below| inside(below).is_none())?.into_iter();
            let found = found
                .filter(|(name, path)| path.is_dir() || name.ends_with(".yaml") || name.ends_with(".yml"));
            edits.set("resources", Node::list(found.map(|(name, _)| Node::string(format!("./{name}")))));
        }
        self.kustomize(&folder, &edits, None, &mut |node| variables.fill(node))?;
        let lacking = Vec::from_iter(&variables.lacking);
        for problem in unread.into_iter().filter(|_| !lacking.is_empty()) {
            let message =
                format!("{}, so the value of {} is not known", problem.message, some_of(&lacking, 5));
            self.note(Problem::new(
                Cause::Unknown,
                message,
                "give it with --set; if no image or source depends on it, waive this by name",
            ));
        }
        Ok(())
    }

    /// Those of `postBuild`, and why some of them could not be read.
    fn variables(&mut self, resource: &Resource) -> Went<(Variables, Vec<Problem>)> {
        let settings = resource.node.at("spec.postBuild");
        let mut unread = Vec::new();
        let mut values = self.known.roots.options.variables.clone();
        for from in settings.at("substituteFrom").items() {
            match self.data(handle(from, &resource.namespace), from.is_on("optional")) {
                Err(super::attempt::Stop::Problem(problem)) => unread.push(problem),
                data => values.extend(data?.into_iter().map(|(name, value)| (name, value.replace('\n', "")))),
            }
        }
        let stated = settings.at("substitute").entries().iter();
        values.extend(
            stated.map(|(name, value)| (name.value.clone(), value.text().unwrap_or_default().into())),
        );
        let applies = !settings.is_null()
            && (!values.is_empty()
                || !unread.is_empty()
                || settings.word("substituteStrategy") == Some("Always"));
        Ok((Variables { values, applies, complete: unread.is_empty(), lacking: Default::default() }, unread))
    }

    pub fn flux_release(&mut self, resource: &Resource) -> Went {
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
            self.noting(added)?;
        }
        release.values.extend(Values::of(spec.at("values")));
        for renderer in
            spec.at("postRenderers").items().iter().filter_map(|renderer| renderer.get("kustomize"))
        {
            let mut overlay = Node::NULL;
            for key in ["patches", "patchesJson6902"] {
                overlay.append(
                    "patches",
                    renderer.at(key).items().iter().cloned().map(|mut item| {
                        let patch = item.at("patch");
                        item.set(
                            "patch",
                            patch.text().map_or_else(|| Node::string(patch.to_yaml()), Node::string),
                        );
                        item
                    }),
                );
            }
            overlay.append("patches", strategic(renderer));
            overlay.append("images", renderer.at("images").items().to_vec());
            release.post.extend((!overlay.is_null()).then_some(overlay));
        }
        self.release(&release)
    }

    fn values_from(&mut self, from: &Node, namespace: &str, release: &mut Release) -> Went {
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
        // As `--set` reads it, but in its place among the files.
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

/// The kind, namespace and name in a reference from a resource in `namespace`.
pub fn handle<'a>(reference: &'a Node, namespace: &'a str) -> [&'a str; 3] {
    [
        reference.word("kind").unwrap_or_default(),
        reference.word("namespace").unwrap_or(namespace),
        reference.word("name").unwrap_or_default(),
    ]
}

/// What the older APIs have under `patchesStrategicMerge`, as items of `patches`.
fn strategic(spec: &Node) -> impl Iterator<Item = Node> {
    spec.at("patchesStrategicMerge")
        .items()
        .iter()
        .map(|patch| Node::map([("patch", Node::string(patch.to_yaml()))]))
}
