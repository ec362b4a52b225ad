//! Works out the `Application`s that an Argo CD `ApplicationSet` makes: one from its template for each set of
//! parameters that its generators give.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. It *applies* the Applications, which records that the cluster would get them, and they are then
//! followed in turn.
//!
//! This file also notes where each repository's URL is written in the set, so that `stowage node-config` can
//! make a *patch* that points it at the mirror.

use std::collections::{BTreeMap, BTreeSet};

use super::application::sources_in;
use super::cluster_hint::cluster_generators;
use super::clusters::{self, Cluster};
use super::generation::{Generation, not_filled, within_limit};
use super::generators::kinds_in;
use super::merge;
use super::parameters::{ANY_CLUSTER, Applies, Language, Parameters};
use crate::discover::gitops::attempt::{
    Attempt, AttemptResult, Document, Interruption, Namespace, broken, unknown,
};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::template_uses::TemplateUses;
use crate::discover::gitops::unknowns::replace_in_node;
use crate::discover::gitops::{Cause, Problem};
use crate::util::yaml::{self, Node};

/// The fields of an Application that say what it deploys.
const SOURCE_FIELDS: [&str; 3] = ["spec.source", "spec.sources", "spec.sourceHydrator"];
/// The other fields that following reads, each with the variable by which a source may use it.
const NAME_FIELDS: [(&str, &str); 3] = [
    ("metadata.name", "ARGOCD_APP_NAME"),
    ("spec.destination.namespace", "ARGOCD_APP_NAMESPACE"),
    ("spec.project", "ARGOCD_APP_PROJECT_NAME"),
];

/// Generated Applications, grouped by those of their URLs that no patch of the ApplicationSet can change.
type Applications = BTreeMap<BTreeSet<String>, Vec<Node>>;

impl Attempt<'_> {
    /// Applies the Applications of an ApplicationSet. A generator that fails does not stop the others.
    pub(super) fn application_set(&mut self, set: &Resource) -> AttemptResult {
        let set = &Resource { node: self.settled_for_generators(&set.node), ..set.clone() };
        let spec = set.node.at("spec");
        let language = Language::of(spec)?;
        let mut generation = Generation { attempt: self, set, language, lacks_cluster: false };
        let mut applications = Applications::new();
        let mut waits = false;
        for item in spec.at("generators").items() {
            let result = generation.add_applications(item, &mut applications);
            waits |= generation.attempt.note_failure(result).is_err();
        }
        if waits {
            return Err(Interruption::Waits);
        }
        if generation.lacks_cluster {
            self.note(clusters::not_known(self.shared));
        }
        // What a scan takes for images in the templates is replaced by the Applications, even if there are none.
        self.output.used.push(set.id());
        self.lineage.rendered = set.lineage.rendered;
        for (fixed_urls, nodes) in applications {
            self.lineage.template = Some(patch_target(set, &fixed_urls));
            let documents = nodes.into_iter().map(|node| Document { node, place: None, written: None });
            self.apply(documents.collect(), None, Namespace::Default(Some(&set.namespace)));
        }
        Ok(())
    }

    /// Reports the unknown values that a set's generators choose by, or that its templates compute with. Returns
    /// the set with their guesses.
    fn settled_for_generators(&mut self, set: &Node) -> Node {
        if self.shared.unknowns.in_node(set).is_empty() {
            return set.clone();
        }
        let mut uses = TemplateUses::default();
        let sources = SOURCE_FIELDS.map(|field| set.at("spec.template").at(field));
        for part in sources.into_iter().chain([set.at("spec.templatePatch"), set.at("spec.generators")]) {
            part.clone().each_text(&mut |node| uses.add(node.text().unwrap_or_default(), ("{{", "}}"), "."));
        }
        add_selectors(set.at("spec.generators"), &mut uses);
        let decides = |path: &[&str], _: &str| {
            if !path.starts_with(&["spec", "generators"]) {
                return false;
            }
            match path.iter().position(|key| ["elements", "values", "template", "selector"].contains(key)) {
                Some(at) if path[at] == "template" => false,
                Some(at) if path[at] != "selector" && at + 1 < path.len() => {
                    uses.computes_with(&path[at + 1..])
                }
                _ => true,
            }
        };
        let set = self.settled_where(set, decides);
        replace_in_node(&set, &self.report_unknowns(&uses.actions_with_words())).unwrap_or(Node::NULL)
    }

    /// Reports each cluster that this attempt has registered too late for a `clusters` generator to see it.
    pub(super) fn report_late_clusters(&mut self) {
        let applied = self.output.applied_resources.iter().map(|(resource, _)| resource);
        let is_new = |secret: &&Resource| {
            Cluster::registered_by(secret).is_some_and(|cluster| !clusters::is_known(self.shared, &cluster))
        };
        let titles = Vec::from_iter(applied.filter(is_new).map(Resource::title));
        let mut sets =
            self.shared.resources.all.iter().filter_map(|resource| resource.lineage.template.as_ref());
        if titles.is_empty() || !sets.any(|set| !cluster_generators(set.at("spec")).is_empty()) {
            return;
        }
        for title in titles {
            let message =
                format!("its {title} registers a cluster that earlier ApplicationSets have not seen");
            let hint = "name that Secret's file under `manifests:` too, or add the cluster to `argocd: {clusters: [...]}`";
            self.note(Problem::new(Cause::Unknown, message, hint));
        }
    }
}

impl Generation<'_, '_> {
    /// Adds the Applications of one item of the set's `generators`.
    fn add_applications(&mut self, item: &Node, applications: &mut Applications) -> AttemptResult {
        if kinds_in(item).next().is_none() {
            return broken("an item of its `generators` has no generator");
        }
        for (kind, settings) in kinds_in(item) {
            let mut template = settings.at("template").clone();
            merge::fill_in(&mut template, self.set.node.at("spec.template"));
            let mut movable_urls = BTreeSet::new();
            texts_given_by(item, &mut movable_urls);
            for generated in self.generate(kind, settings, item.at("selector"), 0)? {
                self.lacks_cluster |= generated.applies == Applies::Perhaps;
                let application = self.application(&template, &generated.parameters);
                let Some(Some(application)) = self.attempt.note_failure(application)? else { continue };
                let written_sources = sources_in(template.at("spec"));
                let mut fixed_urls = BTreeSet::new();
                for (index, source) in sources_in(application.at("spec")).iter().enumerate() {
                    let url = source.word("repoURL").unwrap_or_default();
                    let written = written_sources.get(index).and_then(|source| source.word("repoURL"));
                    if written != Some(url) && !movable_urls.contains(url) {
                        fixed_urls.insert(url.to_owned());
                    }
                }
                applications.entry(fixed_urls).or_default().push(application);
            }
            within_limit(applications.values().map(Vec::len).sum())?;
        }
        Ok(())
    }

    /// Makes one Application, with only the fields that following reads. `None` if its sources depend on what is
    /// not known about a cluster.
    fn application(&mut self, template: &Node, parameters: &Parameters) -> AttemptResult<Option<Node>> {
        let mut application = Node::map([
            ("apiVersion", self.set.node.at("apiVersion").clone()),
            ("kind", Node::string("Application")),
        ]);
        for field in NAME_FIELDS.map(|(field, _)| field).into_iter().chain(SOURCE_FIELDS) {
            let filled = self.language.fill_tree(template.at(field), parameters);
            put(&mut application, field, filled.map_err(|error| not_filled(field, &error))?);
        }
        let patch =
            self.language.fill(self.set.node.word("spec.templatePatch").unwrap_or_default(), parameters);
        let patch = patch.map_err(|error| not_filled("templatePatch", &error))?;
        if !patch.contains(ANY_CLUSTER) {
            apply_patch(&mut application, &patch)?;
        }
        if patch.contains(ANY_CLUSTER) || self.depends_on_unknown(&application) {
            self.lacks_cluster = true;
            return Ok(None);
        }
        Ok(Some(application))
    }

    /// Whether an Application's sources use something of a cluster that is not known.
    fn depends_on_unknown(&self, application: &Node) -> bool {
        let sources = SOURCE_FIELDS.map(|field| application.at(field).to_yaml()).concat();
        let uses_unknown_name = |(field, variable): &(&str, &str)| {
            let is_used = sources.replace(&format!("{variable}SPACE"), "").contains(variable);
            is_used && application.word(field).is_some_and(|name| name.contains(ANY_CLUSTER))
        };
        // The lists may say less about a cluster than its Secret does, so what they lack is not taken as absent.
        let has_gap = match self.language {
            Language::Plain => {
                let unspaced = sources.replace(' ', "");
                unspaced.contains("{{metadata.") || unspaced.contains("{{values.")
            }
            Language::Go(_) => sources.contains("<no value>"),
        };
        let sees_listed_clusters = !self.attempt.shared.roots.options.argocd.clusters.is_empty()
            && !cluster_generators(self.set.node.at("spec")).is_empty();
        sources.contains(ANY_CLUSTER)
            || NAME_FIELDS.iter().any(uses_unknown_name)
            || (has_gap && sees_listed_clusters)
    }
}

/// Adds the parameters by which some generators, and those inside them, select or merge.
fn add_selectors(generators: &Node, uses: &mut TemplateUses) {
    for item in generators.items() {
        uses.add_action(&format!("select {}", item.at("selector").to_yaml()), ".");
        for (_, settings) in kinds_in(item) {
            uses.add_action(&format!("merge {}", settings.at("mergeKeys").to_yaml()), ".");
            add_selectors(settings.at("generators"), uses);
        }
    }
}

/// Applies a `templatePatch` that has been filled in. It cannot change the project or the namespace.
fn apply_patch(application: &mut Node, text: &str) -> AttemptResult {
    let patch = yaml::first(text, "its `templatePatch`")?;
    if patch.text().is_some() || !patch.items().is_empty() {
        return broken("its `templatePatch` is not a map");
    }
    if let Some(directive) = directive_in(&patch) {
        return unknown(format!("its `templatePatch` has `{directive}`, which is not followed"));
    }
    let project = application.at("spec.project").clone();
    if let Some(spec) = patch.get("spec") {
        merge::patch(application, &Node::map([("spec", spec.clone())]));
    }
    if let Some(name) = patch.word("metadata.name") {
        put(application, "metadata.name", Node::string(name));
    }
    put(application, "spec.project", project);
    Ok(())
}

/// The first key in a patch by which a strategic merge differs from a plain one.
fn directive_in(patch: &Node) -> Option<&'static str> {
    const DIRECTIVES: [&str; 4] = ["$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"];
    let in_entries = patch.entries().iter().find_map(|(key, child)| {
        DIRECTIVES.into_iter().find(|directive| key.starts_with(directive)).or_else(|| directive_in(child))
    });
    in_entries.or_else(|| patch.items().iter().find_map(directive_in))
}

/// Sets the value at a dotted path.
fn put(node: &mut Node, path: &str, value: Node) {
    let Some((key, rest)) = path.split_once('.') else { return node.set(path, value) };
    let mut child = node.at(key).clone();
    put(&mut child, rest, value);
    node.set(key, child);
}

/// Collects the texts that a generator hands to the template as they are written: its elements and `values`.
fn texts_given_by(item: &Node, texts: &mut BTreeSet<String>) {
    for (_, settings) in kinds_in(item) {
        for key in ["elements", "values"] {
            settings
                .at(key)
                .clone()
                .each_text(&mut |node| texts.extend(node.text().map(|text| text.trim().to_owned())));
        }
        for inner in settings.at("generators").items() {
            texts_given_by(inner, texts);
        }
    }
}

/// The ApplicationSet as a patch finds it. `fixed_urls` come from elsewhere, so they are blanked out of it:
/// changing them in the set would not change them in the Application.
fn patch_target(set: &Resource, fixed_urls: &BTreeSet<String>) -> Node {
    let mut target = set.node.clone();
    if let Some(name) = &set.written {
        put(&mut target, "metadata.name", Node::string(name));
    }
    target.each_text(&mut |node| {
        if node.text().is_some_and(|text| fixed_urls.contains(text.trim())) {
            *node = Node::NULL;
        }
    });
    target
}
