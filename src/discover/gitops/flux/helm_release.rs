//! Works out what a Flux `HelmRelease` installs: it gathers the chart, the values and the post-renderers as
//! Flux would, and has the chart rendered.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. A *hidden* input is a Secret or ConfigMap whose values cannot be read from the files.

use super::strategic;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Interruption, broken};
use crate::discover::gitops::helm_dependencies::Resolver;
use crate::discover::gitops::release::{PostHooks, Release, Values};
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::unknowns::{HiddenInput, has_word};
use crate::discover::gitops::{Cause, Problem, SourceType, Tree};
use crate::model::digest::Digest;
use crate::util::yaml::Node;

/// The longest name that Helm allows a release.
const MAX_NAME: usize = 53;
const HASH_DIGITS: usize = 12;

impl Attempt<'_> {
    pub(super) fn flux_release(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        let namespace = &*resource.namespace;
        let (chart, defaults) = match (spec.get("chartRef"), spec.at("chart").get("spec")) {
            (Some(reference), _) => self.flux_chart_ref(reference, namespace)?,
            (None, Some(template)) => self.flux_chart(template, namespace)?,
            (None, None) => return broken("it names no chart"),
        };
        let target = spec.word("targetNamespace");
        let name = target
            .map_or_else(|| resource.name().to_owned(), |target| format!("{target}-{}", resource.name()));
        let name = spec.word("releaseName").map_or_else(|| shortened(name), str::to_owned);
        let has_version_suffix = !defaults.is_empty() || self.adds_revision_to_version(resource)?;
        let may_be_tested =
            ["test", "test.enable"].into_iter().filter_map(|path| spec.word(path)).any(has_word);
        let is_packaged = matches!(&chart.tree, Tree::Remote(source) if source.kind != SourceType::Git && chart.path.is_empty());
        let mut release = Release {
            defaults,
            resolver: if is_packaged { Resolver::Helm } else { Resolver::Flux },
            post_hooks: match spec.word("postRenderStrategy") {
                Some("nohooks") => PostHooks::Skipped,
                Some("combined" | "separate") => PostHooks::Changed,
                // The default has been to change hooks only since helm-controller 1.6.
                _ => PostHooks::Either,
            },
            has_version_suffix,
            tested: spec.is_on("test.enable") || may_be_tested,
            ..Release::deployed(chart, &name, target.or(Some(namespace)))
        };
        // Ignore rules may take templates out of the chart, so they belong in the key of its render.
        let rules = self.filter_digest(&release.chart.tree);
        release.values.extend(rules.map(|digest| Values::Text(format!("# {digest}\n"))));
        for renderer in
            spec.at("postRenderers").items().iter().filter_map(|renderer| renderer.get("kustomize"))
        {
            self.doubt_selectors(renderer);
            let mut overlay = Node::NULL;
            for key in ["patches", "patchesJson6902"] {
                overlay.append("patches", renderer.at(key).items().iter().map(with_patch_as_text));
            }
            overlay.append("patches", strategic(renderer));
            overlay.append("images", renderer.at("images").items().to_vec());
            release.post.extend((!overlay.is_null()).then_some(overlay));
        }
        let layers = self.flux_values(resource)?;
        // Flux's manual and its code can disagree about which value wins. Then both releases are rendered.
        let (documented, other) = layers.releases(&release);
        self.release_without(&documented, layers.hidden.first())?;
        if let Some(other) = other {
            self.as_own_step(|attempt| attempt.release_without(&other, layers.hidden.first()))?;
        }
        self.label_applied(spec.at("commonMetadata"));
        Ok(())
    }

    /// Whether Flux ends the version of a release's chart with the commit or the digest of its source.
    fn adds_revision_to_version(&mut self, release: &Resource) -> AttemptResult<bool> {
        let chart = match release.node.at("spec").get("chartRef") {
            Some(reference) if reference.word("kind") == Some("HelmChart") => {
                self.require(handle(reference, &release.namespace))?.node.at("spec")
            }
            Some(_) => return Ok(true),
            None => release.node.at("spec.chart.spec"),
        };
        Ok(chart.word("reconcileStrategy").is_some_and(|strategy| strategy != "ChartVersion")
            && chart.word("sourceRef.kind") != Some("HelmRepository"))
    }

    /// Records what a release deploys. If it fails to render while the values of `hidden` are missing, that
    /// is put down to them.
    fn release_without(&mut self, release: &Release, hidden: Option<&HiddenInput>) -> AttemptResult {
        match (self.release(release), hidden) {
            (Err(Interruption::Problem(failure)), Some(input)) if failure.cause == Cause::Failed => {
                let reason = format!("{}, and the chart does not render without it", input.reason);
                let problem = HiddenInput { reason, ..input.clone() }.problem();
                Err(Problem { detail: failure.detail, ..problem }.into())
            }
            (result, _) => result,
        }
    }
}

/// Flux cuts a release's name that is too long, and ends it with a hash of the whole.
fn shortened(name: String) -> String {
    if name.len() <= MAX_NAME {
        return name;
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME - HASH_DIGITS - 1)];
    format!("{start}-{}", &Digest::of(name.as_bytes()).hex()[..HASH_DIGITS])
}

/// Copies an item of a post-renderer's patches with its `patch` as a string, the only form that Kustomize
/// takes.
fn with_patch_as_text(item: &Node) -> Node {
    let patch = item.at("patch");
    let mut copy = item.clone();
    copy.set("patch", patch.text().map_or_else(|| Node::string(patch.to_yaml()), Node::string));
    copy
}
