//! Flux's `Kustomization`, which builds a folder of a source and fills in variables.

use super::strategic;
use super::substitute::Variables;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Interruption};
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::{Cause, Problem};
use crate::discover::scan::kustomize::inside;
use crate::util::wording::some_of;
use crate::util::yaml::Node;

impl Attempt<'_> {
    pub(super) fn flux_kustomization(&mut self, resource: &Resource) -> AttemptResult {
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

    /// Returns the variables of `postBuild`, and a problem for each ConfigMap or Secret that could not be
    /// read.
    fn variables(&mut self, resource: &Resource) -> AttemptResult<(Variables, Vec<Problem>)> {
        let settings = resource.node.at("spec.postBuild");
        let mut unread = Vec::new();
        let mut values = self.shared.roots.options.variables.clone();
        for from in settings.at("substituteFrom").items() {
            match self.data(handle(from, &resource.namespace), from.is_on("optional")) {
                Err(Interruption::Problem(problem)) => unread.push(problem),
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
}
