//! Renders a deployed chart again for each cluster that it can tell from Helm's own.
//!
//! An *add-on* is an API that Kubernetes itself does not serve, such as `cert-manager.io/v1`. Two are *rivals* if
//! the presence of one may hide what the chart deploys for the other.

use std::collections::BTreeSet;

use super::attempt::{Attempt, AttemptResult};
use super::helm_questions::{Questions, without_refusals};
use super::helm_run::{Helm, Output};
use super::{Cause, Problem, tree};
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The most APIs that Helm is told of. Each takes an argument.
const MAX_APIS: usize = 4096;
/// The most add-ons that are tried one by one. Each takes up to two renders.
const MAX_RIVALS: usize = 12;
const HINT: &str = "list what it may need by hand, and waive it by name";

impl Attempt<'_> {
    /// Adds to [`Helm::outputs`], which has the render of an install in a cluster with no add-ons.
    pub(super) fn answer_questions(&mut self, helm: &mut Helm<'_>) -> AttemptResult {
        let mut values = helm.values.clone();
        for (name, path) in self.files(&helm.chart, |_| true)? {
            if name.rsplit('/').next() == Some("values.yaml") {
                values.push(self.read(&path)?);
            }
        }
        let release = helm.release;
        let mut questions =
            Questions::of(&helm.templates, &values, &release.settings, release.api_versions.is_empty());
        if questions.apis.len() > MAX_APIS {
            self.note(past_limit(MAX_APIS));
            questions.apis.clear();
        }
        let all_apis = questions.flags_without(|_| false);
        if all_apis.is_empty() && !questions.about_upgrade {
            return Ok(());
        }

        for template in &mut helm.templates {
            if let Some(text) = without_refusals(&template.text) {
                tree::write(&template.path, &text)?;
                template.text = text;
            }
        }
        let upgrade = Vec::from_iter(questions.about_upgrade.then(|| "--is-upgrade".to_owned()));
        let mut refusal = refusal_in(helm.keep(&[&all_apis[..], &upgrade].concat()))?;
        let mut takes_all_apis = refusal.is_none();
        let mut upgrades = takes_all_apis;
        // Either half may be what the chart refuses, or what hides an image of the other.
        let needs_each_half = refusal.is_some() || questions.upgrade_decides.is_some();
        if questions.about_upgrade && !all_apis.is_empty() && needs_each_half {
            takes_all_apis = refusal_in(helm.keep(&all_apis))?.is_none();
            if questions.upgrade_decides.is_some() || !takes_all_apis {
                let bare_refusal = refusal_in(helm.keep(&upgrade))?;
                upgrades |= bare_refusal.is_none();
                refusal = if takes_all_apis { refusal } else { bare_refusal };
            }
        }
        if let (Some(name), Some(error)) = (&questions.upgrade_decides, &refusal)
            && release.sees_cluster
            && !release.is_trial
        {
            let name = excerpt(name, 200);
            let message =
                format!("its chart does not render as an upgrade, which may need other images in {name}");
            let hint = format!("give the values that an upgrade asks for; or {HINT}");
            self.note(Problem::new(Cause::Unknown, message, &hint).because(error));
        }

        // If the chart refuses one add-on, the cluster may still have any other.
        let rivals = if takes_all_apis { &questions.rivals } else { &questions.add_ons };
        if rivals.len() > MAX_RIVALS {
            self.note(past_limit(MAX_RIVALS));
        }
        let mut clusters = BTreeSet::new();
        for rival in rivals.iter().take(MAX_RIVALS) {
            clusters.insert(questions.flags_without(|other| other != rival && rivals.contains(other)));
            clusters.insert(questions.flags_without(|other| other == rival));
        }
        clusters.retain(|flags| !flags.is_empty() && *flags != all_apis);
        for flags in clusters {
            if upgrades && questions.upgrade_decides.is_some() {
                self.keep_if_new(helm, [&flags[..], &upgrade].concat())?;
            }
            self.keep_if_new(helm, flags)?;
        }
        Ok(())
    }

    /// Renders with more flags, and keeps the output if it has a new image, source or kind of resource.
    fn keep_if_new(&self, helm: &mut Helm<'_>, flags: Vec<String>) -> AttemptResult {
        let text = match helm.run(&flags) {
            Ok(text) => text,
            Err(error) => return refusal_in(Err(error)).map(drop),
        };
        let known = Vec::from_iter(helm.outputs.iter().map(|output| output.text.as_str())).join("\n---\n");
        let has_new_kind = !kinds_in(&text).is_subset(&kinds_in(&known));
        if has_new_kind || !self.needed_only_by(&text, &known, true).is_empty() {
            helm.outputs.push(Output { flags, text });
        }
        Ok(())
    }
}

/// The error with which a chart refused to render. A run that was stopped at a limit is a failure instead.
fn refusal_in(result: Result<()>) -> AttemptResult<Option<Error>> {
    match result {
        Err(error) if error.code.is_some() => {
            Err(Problem::new(Cause::Failed, "its chart does not render", "check its values")
                .because(&error)
                .into())
        }
        result => Ok(result.err()),
    }
}

fn kinds_in(output: &str) -> BTreeSet<&str> {
    output.lines().filter(|line| line.starts_with("kind:") || line.starts_with("apiVersion:")).collect()
}

fn past_limit(limit: usize) -> Problem {
    Problem::new(Cause::Unknown, format!("its chart may ask for more APIs than the limit of {limit}"), HINT)
}
