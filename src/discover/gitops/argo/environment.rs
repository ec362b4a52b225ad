//! Argo CD's build environment: the variables, such as `$ARGOCD_APP_NAME`, that it replaces in some fields of
//! an `Application`'s source.
//!
//! Those fields include Helm parameters and image overrides, so stowage must fill in the same values to learn
//! which images are deployed. The commit that a branch is at is known only if the user gives it with `--set`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::instance_name::InstanceName;
use crate::discover::gitops::attempt::AttemptResult;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::{Cause, Problem};
use crate::discover::scan::Options;
use crate::util::yaml::Node;

const REVISION: &str = "ARGOCD_APP_REVISION";

/// The variables of one source.
pub struct Environment {
    /// `None` for a variable whose value only Argo CD knows.
    values: BTreeMap<&'static str, Option<String>>,
}

impl Environment {
    /// The variables of `--set` in `options` may say what commit a branch is at.
    pub fn of(application: &Resource, source: &Node, options: &Options) -> Self {
        let given = &options.variables;
        let instance = InstanceName::of(application, &options.argocd);
        let written = [
            ("ARGOCD_APP_NAME", Some(instance.assumed.as_str())),
            ("ARGOCD_APP_NAMESPACE", application.node.word("spec.destination.namespace")),
            ("ARGOCD_APP_PROJECT_NAME", application.node.word("spec.project")),
            ("ARGOCD_APP_SOURCE_PATH", source.word("path")),
            ("ARGOCD_APP_SOURCE_REPO_URL", source.word("repoURL")),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", source.word("targetRevision")),
        ];
        let mut values = BTreeMap::from_iter(
            written.map(|(name, value)| (name, Some(value.unwrap_or_default().to_owned()))),
        );
        let is_commit = |text: &&str| text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let revision =
            source.word("targetRevision").filter(is_commit).or(given.get(REVISION).map(String::as_str));
        for (name, length) in
            [(REVISION, usize::MAX), ("ARGOCD_APP_REVISION_SHORT", 7), ("ARGOCD_APP_REVISION_SHORT_8", 8)]
        {
            let derived = revision.map(|revision| revision.chars().take(length).collect::<String>());
            values.insert(name, given.get(name).cloned().or(derived));
        }
        Self { values }
    }

    /// Replaces the variables in `text`. One that is not known is a problem.
    pub fn fill(&self, text: &str) -> AttemptResult<String> {
        let (filled, unknown_name) = self.expand(text);
        let Some(name) = unknown_name else { return Ok(filled) };
        let hint = format!("give the commit with `--set {REVISION}=...`");
        let problem = Problem::new(Cause::Unknown, format!("the value of ${name} is not known"), &hint);
        Err(problem.for_lack_of(format!("variable {REVISION}")).into())
    }

    /// Replaces the variables in `text`, and returns the name of one that is not known. That one stays, as
    /// `${NAME}`. A name that is not in the environment stands for nothing, and `$$` for a dollar sign.
    pub fn expand(&self, text: &str) -> (String, Option<&'static str>) {
        static VARIABLE: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([*#$@!?0-9-]|[A-Za-z_][A-Za-z0-9_]*))").ok());
        let Some(variable) = &*VARIABLE else { return (text.to_owned(), None) };
        let mut unknown_name = None;
        let value_of = |found: &Captures<'_>| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            match self.values.get_key_value(name) {
                Some((_, Some(value))) => value.clone(),
                Some((name, None)) => {
                    unknown_name = Some(*name);
                    format!("${{{name}}}")
                }
                None if name == "$" => name.to_owned(),
                None => String::new(),
            }
        };
        let filled = variable.replace_all(text, value_of).into_owned();
        (filled, unknown_name)
    }
}
