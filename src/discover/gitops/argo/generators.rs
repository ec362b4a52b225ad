//! Runs an ApplicationSet's `list`, `clusters`, `matrix` and `merge` generators as Argo CD would.
//!
//! An Argo CD `ApplicationSet` makes one `Application` from a template for each set of *parameters* that its
//! *generators* give. stowage needs those Applications in order to mirror their images. What the files do not
//! say about a cluster is filled with the placeholder [`ANY_CLUSTER`]. A selector that meets it neither
//! passes nor fails, and the result only [`Applies::Perhaps`].

use serde_json::Value as Json;

use super::clusters::{self, Cluster, LOCAL_SERVER};
use super::generation::{Generated, Generation, not_filled, within_limit};
use super::parameters::{
    ANY_CLUSTER, Applies, Language, Parameters, flatten, is_unknown, lay_over, look_up, parameters_of,
};
use crate::discover::gitops::attempt::{AttemptResult, Interruption, broken, unknown};
use crate::discover::gitops::go_template::MissingKey;
use crate::discover::gitops::selector::{Requirement, requirements};
use crate::util::error::Result;
use crate::util::wording::{excerpt, join};
use crate::util::yaml::{self, Node};

/// How many `matrix` and `merge` generators may be around a generator. Argo CD's schema allows no more.
const MAX_DEPTH: usize = 2;

/// The kind and the settings of each generator in one item of `generators`. There is usually one.
pub fn kinds_in(item: &Node) -> impl Iterator<Item = (&str, &Node)> {
    let entries = item.entries().iter().map(|(key, settings)| (key.value.as_str(), settings));
    entries.filter(|(kind, settings)| *kind != "selector" && !settings.is_null())
}

impl Generation<'_, '_> {
    /// Runs one generator, and keeps what the `selector` beside it lets through.
    pub fn generate(
        &mut self,
        kind: &str,
        settings: &Node,
        selector: &Node,
        depth: usize,
    ) -> AttemptResult<Vec<Generated>> {
        let all = match kind {
            "list" => self.list(settings)?,
            "clusters" => self.clusters(settings)?,
            "git" => self.git(settings)?,
            "matrix" | "merge" if depth == MAX_DEPTH => {
                return broken("its generators are nested deeper than Argo CD allows");
            }
            "matrix" => self.matrix(settings, depth + 1)?,
            "merge" => self.merge(settings, depth + 1)?,
            other => return unknown(format!("its `{}` generator is not followed", excerpt(other, 100))),
        };
        within_limit(all.len())?;
        let requirements = requirements(selector)?;
        let selected = |generated: Generated| {
            let flat = flatten(&generated.parameters);
            let verdict = selects(&requirements, |key| look_up(&flat, key))?;
            Some(generated.only_if(verdict))
        };
        Ok(all.into_iter().filter_map(selected).collect())
    }

    /// Runs one item of the `generators` of a `matrix` or a `merge`.
    fn generate_inner(&mut self, item: &Node, depth: usize) -> AttemptResult<Vec<Generated>> {
        match Vec::from_iter(kinds_in(item))[..] {
            [(kind, settings)] => self.generate(kind, settings, item.at("selector"), depth),
            _ => broken("each item in a `matrix` or a `merge` must have one generator"),
        }
    }

    fn list(&mut self, settings: &Node) -> AttemptResult<Vec<Generated>> {
        let text = settings.text_at("elementsYaml").unwrap_or_default();
        let more = yaml::first(text, "its `elementsYaml`")?;
        if text.contains(ANY_CLUSTER) {
            self.lacks_cluster = true;
        } else if more.text().is_some() || !more.entries().is_empty() {
            return broken("its `elementsYaml` is not a list");
        }
        let elements = settings.at("elements").items().iter().chain(more.items());
        Ok(elements.map(|element| Generated::surely(self.language.shape(parameters_of(element)))).collect())
    }

    fn clusters(&mut self, settings: &Node) -> AttemptResult<Vec<Generated>> {
        // Another resource may still apply a cluster's Secret.
        self.attempt.wait_for_all()?;
        let requirements = requirements(settings.at("selector"))?;
        let mut known = clusters::known(self.attempt.shared);
        // Argo CD's own cluster needs no Secret. Without one it has no labels, and no selector chooses it.
        let may_be_local = |cluster: &Cluster| [LOCAL_SERVER, ANY_CLUSTER].contains(&cluster.server.as_str());
        if requirements.is_empty() && !known.iter().any(may_be_local) {
            known.push(Cluster::local());
        }
        let mut all = Vec::new();
        for cluster in &known {
            let Some(applies) = selects(&requirements, |key| cluster.label(key)) else { continue };
            let parameters = self.with_values(settings, self.language.shape(cluster.parameters()))?;
            all.push(Generated { parameters, applies });
        }
        if settings.is_on("flatList") {
            let item = |generated: Generated| match generated.applies {
                Applies::Surely => Json::Object(generated.parameters),
                Applies::Perhaps => Json::from(ANY_CLUSTER),
            };
            let items = all.into_iter().map(item).collect::<Json>();
            return Ok(vec![Generated::surely(Parameters::from_iter([("clusters".to_owned(), items)]))]);
        }
        Ok(all)
    }

    /// Every pair from two generators. The second may use the parameters of the first, which also win.
    fn matrix(&mut self, settings: &Node, depth: usize) -> AttemptResult<Vec<Generated>> {
        let [first, second] = settings.at("generators").items() else {
            return broken("a `matrix` must have two generators");
        };
        let mut all = Vec::new();
        let mut waits = false;
        for outer in self.generate_inner(first, depth)? {
            let mut filled = self
                .fill_generator(second, &outer.parameters)
                .map_err(|error| not_filled("matrix", &error))?;
            filled.set("selector", second.at("selector").clone());
            let inner_ones = match self.generate_inner(&filled, depth) {
                // Try the rest before waiting, so that all their sources are fetched in one round.
                Err(Interruption::Waits) => {
                    waits = true;
                    continue;
                }
                result => result?,
            };
            for mut inner in inner_ones {
                if self.language == Language::Plain {
                    expect_agreement(&outer.parameters, &inner.parameters)?;
                }
                lay_over(&mut inner.parameters, &outer.parameters, Applies::Surely);
                all.push(inner.only_if(outer.applies));
            }
            within_limit(all.len())?;
        }
        if waits { Err(Interruption::Waits) } else { Ok(all) }
    }

    /// Fills the parameters of a matrix's first generator into an item of `generators`.
    fn fill_generator(&self, item: &Node, parameters: &Parameters) -> Result<Node> {
        let mut filled_item = Node::NULL;
        for (kind, settings) in kinds_in(item) {
            let mut filled = Node::map([]);
            for (key, setting) in settings.entries() {
                match key.value.as_str() {
                    "template" => {}
                    "values" => filled.set(key, self.fill_values_early(setting, parameters)),
                    "generators" => {
                        for inner in setting.items() {
                            filled.append(key, [self.fill_generator(inner, parameters)?]);
                        }
                    }
                    _ => filled.set(key, self.language.fill_tree(setting, parameters)?),
                }
            }
            filled_item.set(kind, filled);
        }
        filled_item.set("selector", self.language.fill_tree(item.at("selector"), parameters)?);
        Ok(filled_item)
    }

    /// Fills in those of a generator's `values` for which `parameters` suffice. The others wait for its own.
    fn fill_values_early(&self, values: &Node, parameters: &Parameters) -> Node {
        let strict = match self.language {
            Language::Plain => Language::Plain,
            Language::Go(_) => Language::Go(MissingKey::Error),
        };
        let filled = |value: &Node| strict.fill_tree(value, parameters).unwrap_or_else(|_| value.clone());
        Node::map(values.entries().iter().map(|(key, value)| (key.value.as_str(), filled(value))))
    }

    /// What the first generator gives, overridden by what the others give for the same `mergeKeys`.
    fn merge(&mut self, settings: &Node, depth: usize) -> AttemptResult<Vec<Generated>> {
        let keys = Vec::from_iter(settings.at("mergeKeys").items().iter().filter_map(Node::text));
        let items = settings.at("generators").items();
        if items.len() < 2 || keys.is_empty() {
            return broken("a `merge` must have `mergeKeys` and at least two generators");
        }
        let mut all = self.generate_inner(&items[0], depth)?;
        let identities = identities_of(&all, &keys)?;
        for item in &items[1..] {
            let overrides = self.generate_inner(item, depth)?;
            for (overlay, identity) in overrides.iter().zip(identities_of(&overrides, &keys)?) {
                for (base, base_identity) in all.iter_mut().zip(&identities) {
                    let Some(same) = are_same(base_identity, &identity) else { continue };
                    let applies = if same == Applies::Surely { overlay.applies } else { same };
                    lay_over(&mut base.parameters, &overlay.parameters, applies);
                }
            }
        }
        Ok(all)
    }
}

/// Whether the labels that `label` looks up meet all the requirements. `None` if they surely do not.
fn selects<'a>(requirements: &[Requirement<'_>], label: impl Fn(&str) -> Option<&'a str>) -> Option<Applies> {
    let mut verdict = Applies::Surely;
    for requirement in requirements {
        let value = label(requirement.key);
        let mut texts = requirement.values.iter().copied().chain(value).chain([requirement.key]);
        if texts.any(|text| text.contains(ANY_CLUSTER)) {
            verdict = Applies::Perhaps;
        } else if !requirement.holds(value) {
            return None;
        }
    }
    Some(verdict)
}

/// Without Go templates, the two generators of a `matrix` may not give one parameter different values.
fn expect_agreement(first: &Parameters, second: &Parameters) -> AttemptResult {
    for (name, value) in first.iter().filter(|(_, value)| !is_unknown(value)) {
        if second.get(name).is_some_and(|other| other != value && !is_unknown(other)) {
            return broken(format!("the generators of its `matrix` disagree about `{}`", excerpt(name, 100)));
        }
    }
    Ok(())
}

/// The values that each set of parameters has for the `mergeKeys`. No two may have the same.
fn identities_of(all: &[Generated], keys: &[&str]) -> AttemptResult<Vec<Vec<Json>>> {
    let mut identities = Vec::new();
    for Generated { parameters, .. } in all {
        let value =
            |key: &&str| parameters.get(*key).cloned().unwrap_or_else(|| look_up(parameters, key).into());
        let identity = Vec::from_iter(keys.iter().map(value));
        if !identity.iter().any(is_unknown) && identities.contains(&identity) {
            return broken(format!(
                "a generator in its `merge` gives the same `{}` twice",
                excerpt(&join(keys), 200)
            ));
        }
        identities.push(identity);
    }
    Ok(identities)
}

/// Whether two sets of parameters have the same `mergeKeys`. `None` if they surely do not.
fn are_same(left: &[Json], right: &[Json]) -> Option<Applies> {
    let mut verdict = Applies::Surely;
    for (left, right) in left.iter().zip(right) {
        // A stand-in that is longer than `ANY_CLUSTER` is that of one cluster, and can be compared with another's.
        if *left == ANY_CLUSTER || *right == ANY_CLUSTER || is_unknown(left) != is_unknown(right) {
            verdict = Applies::Perhaps;
        } else if left != right {
            return None;
        }
    }
    Some(verdict)
}
