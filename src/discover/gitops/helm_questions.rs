//! Finds what a chart asks about its cluster, so that it can be rendered with each answer.
//!
//! An *add-on* is an API that Kubernetes itself does not serve, such as `cert-manager.io/v1`. Two are *rivals* if
//! the presence of one may hide what the chart deploys for the other.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::helm_run::Template;
use super::names_a_deployer;
use crate::util::yaml::{self, Node};

/// An API's group and version, with or without a kind, or a kind of the core group.
const API: &str = r"[a-z][a-z0-9.-]*/v[0-9][a-z0-9]*(?:/[A-Za-z0-9]+)?|v1/[A-Z][A-Za-z0-9]*";
/// The groups with a dot in their name that Kubernetes itself serves, without the ending `.k8s.io`.
const OWN_GROUPS: [&str; 13] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "scheduling",
    "storage",
];

type Pattern = LazyLock<Option<Regex>>;

static ANY_API: Pattern = LazyLock::new(|| Regex::new(&format!(r#"(?m)(?:^|[\s"'`=])({API})"#)).ok());
static QUOTED_API: Pattern = LazyLock::new(|| Regex::new(&format!(r#"["`]({API})["`]"#)).ok());
/// A kind that `printf` appends to an API.
static APPENDED_KIND: Pattern = LazyLock::new(|| Regex::new(r#""%[sv]/([A-Z][A-Za-z0-9]*)""#).ok());
/// A question about upgrades. A revision that is only printed, as in a Job's name, is none.
static UPGRADE: Pattern = LazyLock::new(|| {
    Regex::new(r"\.Is(?:Upgrade|Install)\b|(?:\b(?:eq|ne|lt|le|gt|ge) |= )[^}\n]*Release\.Revision|Release\.Revision[^}\n]*\| *(?:eq|ne|lt|le|gt|ge) ")
        .ok()
});
static REVISION: Pattern = LazyLock::new(|| Regex::new(r"([\s({=])([\w$.]*\.Release)\.Revision\b").ok());
/// A question about upgrades, with all up to the next `end`.
static UPGRADE_BRANCH: Pattern =
    LazyLock::new(|| Regex::new(r"(?s)\.Is(?:Upgrade|Install)\b.*?\{\{-?\s*end\b").ok());
static FAIL: Pattern = LazyLock::new(|| Regex::new(r"([\s(|{])fail([\s)}])").ok());
static IMAGE_KEY: Pattern = LazyLock::new(|| Regex::new(r#"(?i)(?:image|containers)"?: *[^`]"#).ok());
static DEFINE: Pattern = LazyLock::new(|| Regex::new(r"\{\{-?\s*define\s+").ok());

/// What the templates and values of one release ask about the cluster.
#[derive(Default)]
pub struct Questions {
    /// Whether the chart tells an upgrade from an install.
    pub about_upgrade: bool,
    /// The name of a template in which that may decide an image or a source.
    pub upgrade_decides: Option<String>,
    /// Every API that the chart may ask for. OpenShift's are left out, since they would add images that only
    /// OpenShift can pull.
    pub apis: BTreeSet<String>,
    /// The group and version of each add-on that the chart seems to ask for.
    pub add_ons: BTreeSet<String>,
    /// Those add-ons of which one may hide what another deploys, as in `if A … else if B`.
    pub rivals: BTreeSet<String>,
}

impl Questions {
    /// `values` are the texts of files of values, and `settings` are Helm's `--set` flags.
    pub fn of(templates: &[Template], values: &[String], settings: &[String], about_apis: bool) -> Self {
        let texts = Vec::from_iter(templates.iter().map(|template| &template.text).chain(values));
        let mut questions = Self {
            about_upgrade: texts.iter().any(|text| has(&UPGRADE, text)),
            upgrade_decides: where_upgrade_decides(templates),
            ..Self::default()
        };
        if !about_apis || !texts.iter().any(|text| text.contains("APIVersions")) {
            return questions;
        }
        let mut in_values = BTreeSet::from_iter(settings.iter().flat_map(|text| found(&ANY_API, text)));
        for text in values {
            yaml::first(text, "").unwrap_or(Node::NULL).each_text(&mut |value| {
                in_values.extend(found(&ANY_API, value.text().unwrap_or_default()));
            });
        }
        let in_templates = templates.iter().flat_map(|template| found(&ANY_API, &template.text));
        let kinds = BTreeSet::from_iter(texts.iter().flat_map(|text| found(&APPENDED_KIND, text)));
        for api in in_templates.chain(in_values.iter().cloned()) {
            if let Some(version) = group_and_version(&api) {
                questions.apis.extend(kinds.iter().map(|kind| format!("{version}/{kind}")));
                questions.apis.insert(version.to_owned());
            }
            questions.apis.insert(api);
        }
        questions.find_rivals(templates, &in_values);
        questions
    }

    /// Two add-ons are rivals if one template can learn of both: by itself, or through a named template.
    fn find_rivals(&mut self, templates: &[Template], in_values: &BTreeSet<String>) {
        let lines = || templates.iter().flat_map(|template| template.text.lines());
        let is_indirect = lines().any(|line| line.contains("APIVersions") && !has(&QUOTED_API, line));
        let asked_in = |template: &Template| {
            let only_prints = |line: &str| line.contains("print \"") || line.contains("apiVersion:");
            let may_ask = |line: &&str| {
                line.contains("APIVersions") || (is_indirect && line.contains("{{") && !only_prints(line))
            };
            add_ons_among(template.text.lines().filter(may_ask).flat_map(|line| found(&QUOTED_API, line)))
        };
        let (helpers, others): (Vec<_>, Vec<_>) =
            templates.iter().partition(|template| has(&DEFINE, &template.text));
        let mut shared = BTreeSet::from_iter(helpers.into_iter().flat_map(asked_in));
        if is_indirect {
            shared.extend(add_ons_among(in_values.iter().cloned()));
        }
        let mut groups = vec![shared.clone()];
        for template in others {
            let mut group = asked_in(template);
            if deploys(&template.text) {
                group.extend(shared.iter().cloned());
            }
            groups.push(group);
        }
        self.add_ons = groups.iter().flatten().cloned().collect();
        self.rivals = groups.into_iter().filter(|group| group.len() > 1).flatten().collect();
    }

    /// Helm's flags for a cluster that has all of [`Questions::apis`] but those of some add-ons.
    pub fn flags_without(&self, is_absent: impl Fn(&str) -> bool) -> Vec<String> {
        let present = self.apis.iter().filter(|api| !group_and_version(api).is_some_and(&is_absent));
        present.map(|api| format!("--api-versions={api}")).collect()
    }
}

/// Whether a file that is no template by its place may still ask about the cluster, through `tpl`.
pub fn may_ask(text: &str) -> bool {
    let words = ["lookup ", "KubeVersion", "APIVersions"];
    text.contains("{{") && (words.iter().any(|word| text.contains(word)) || has(&UPGRADE, text))
}

/// Rewrites a template so that an upgrade is the second revision. For `helm template` it is the first.
pub fn with_second_revision(text: &str) -> Option<String> {
    let revision = REVISION.as_ref().filter(|_| text.contains("Release.Revision") && has(&UPGRADE, text))?;
    let rewrite = |parts: &Captures<'_>| format!("{}(ternary 2 1 {}.IsUpgrade)", &parts[1], &parts[2]);
    Some(revision.replace_all(text, rewrite).into_owned())
}

/// Rewrites a template so that a `fail` right under a question about upgrades prints nothing. Many charts refuse
/// an upgrade in that way when they cannot read their Secrets.
pub fn without_refusals(text: &str) -> Option<String> {
    let fail = FAIL.as_ref()?;
    let rewrite = |branch: &Captures<'_>| fail.replace_all(&branch[0], "${1}and (print)${2}").into_owned();
    let rewritten = UPGRADE_BRANCH.as_ref()?.replace_all(text, rewrite);
    (rewritten != text).then(|| rewritten.into_owned())
}

/// Finds a template that has an image or a source, and that asks about upgrades or calls one that does.
fn where_upgrade_decides(templates: &[Template]) -> Option<String> {
    let define = DEFINE.as_ref()?;
    let parts = Vec::from_iter(
        templates.iter().flat_map(|template| define.split(&template.text).map(move |part| (template, part))),
    );
    // A named template that can fail is there to check a password, and does not answer its caller.
    let answers = |part: &&str| has(&UPGRADE, part) && !part.contains("fail") && !part.contains("required");
    let answering = parts.iter().map(|(_, part)| *part).filter(answers);
    let names = answering.filter_map(|part| part.strip_prefix('"')?.split('"').next());
    let names = Vec::from_iter(names.map(|name| format!("\"{name}\"")));
    let asks = |part: &str| has(&UPGRADE, part) || names.iter().any(|name| part.contains(name));
    let (template, _) = parts.iter().find(|(_, part)| asks(part) && deploys(part))?;
    Some(template.name.clone())
}

fn deploys(text: &str) -> bool {
    has(&IMAGE_KEY, text) || names_a_deployer(text)
}

fn has(pattern: &Pattern, text: &str) -> bool {
    pattern.iter().any(|pattern| pattern.is_match(text))
}

/// The first group of each match, except for what is OpenShift's.
fn found(pattern: &Pattern, text: &str) -> Vec<String> {
    let matches = pattern.iter().flat_map(|pattern| pattern.captures_iter(text));
    matches.map(|parts| parts[1].to_owned()).filter(|api| !api.contains("openshift")).collect()
}

/// An API without its kind. `None` for one of the core group.
fn group_and_version(api: &str) -> Option<&str> {
    let end = api.match_indices('/').nth(1).map_or(api.len(), |(index, _)| index);
    (!api.starts_with("v1/")).then(|| &api[..end])
}

/// The group and version of each of these APIs that Kubernetes itself does not serve.
fn add_ons_among(apis: impl Iterator<Item = String>) -> BTreeSet<String> {
    let is_add_on = |version: &&str| {
        let group = version.split('/').next().unwrap_or_default();
        group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| OWN_GROUPS.contains(&name))
    };
    apis.filter_map(|api| group_and_version(&api).filter(is_add_on).map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn questions(texts: &[&str], values: &str) -> Questions {
        let template = |text: &&str| Template { name: "t".into(), path: "t".into(), text: (*text).into() };
        Questions::of(&Vec::from_iter(texts.iter().map(template)), &[values.into()], &[], true)
    }

    #[test]
    fn an_api_is_offered_however_it_is_asked_for() {
        for (text, values) in [
            (r#"{{ if .Capabilities.APIVersions.Has "a-b.io/v1/C" }}"#, ""),
            (r#"{{ if has "a-b.io/v1/C" .Capabilities.APIVersions }}"#, ""),
            ("{{ if .Capabilities.APIVersions.Has .Values.api }}", "api: a-b.io/v1/C"),
            (r#"{{ if .Capabilities.APIVersions.Has (printf "%s/C" .Values.api) }}"#, "api: a-b.io/v1"),
        ] {
            assert_eq!(
                Vec::from_iter(questions(&[text], values).apis),
                ["a-b.io/v1", "a-b.io/v1/C"],
                "{text}"
            );
        }
        assert!(questions(&["apiVersion: a.io/v1"], "api: b.io/v1").apis.is_empty());
    }

    #[test]
    fn add_ons_are_rivals_only_if_one_template_learns_of_both() {
        let [a, b, own] = ["a.io/v1", "b.io/v1", "networking.k8s.io/v1"]
            .map(|api| format!("{{{{ if .Capabilities.APIVersions.Has \"{api}\" }}}}\n"));
        assert!(questions(&[&a, &format!("{b}{own}")], "").rivals.is_empty());
        assert_eq!(questions(&[&format!("{a}{b}")], "").rivals.len(), 2);
        let helper = format!("{{{{ define \"a\" }}}}{a}");
        assert_eq!(questions(&[&helper, &format!("{b}image: x")], "").rivals.len(), 2);
    }

    #[test]
    fn a_revision_is_a_question_only_if_it_is_compared() {
        assert!(questions(&["{{ if not .Release.IsInstall }}"], "").about_upgrade);
        assert!(!questions(&["name: job-{{ .Release.Revision }}"], "").about_upgrade);
        assert_eq!(
            with_second_revision("{{ if gt $.Release.Revision 1 }}").as_deref(),
            Some("{{ if gt (ternary 2 1 $.Release.IsUpgrade) 1 }}")
        );
    }

    #[test]
    fn only_a_fail_under_a_question_about_upgrades_is_taken_out() {
        assert_eq!(
            without_refusals("{{ if .Release.IsUpgrade }}{{ $a | fail }}{{ end }}{{ fail $b }}").as_deref(),
            Some("{{ if .Release.IsUpgrade }}{{ $a | and (print) }}{{ end }}{{ fail $b }}")
        );
    }

    #[test]
    fn an_upgrade_decides_through_a_named_template_that_checks_no_password() {
        let caller = "{{ if include \"up\" . }}\nimage: x";
        let decides = |helper| questions(&[helper, caller], "").upgrade_decides.is_some();
        assert!(decides("{{ define \"up\" }}{{ if .Release.IsUpgrade }}yes"));
        assert!(!decides(
            "{{ define \"up\" }}{{ if .Release.IsUpgrade }}{{ fail 1 }}{{ define \"b\" }}image: x"
        ));
    }
}
