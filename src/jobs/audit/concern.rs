//! A *concern* is anything that an audit may fail for: a vulnerability, or a *doubt*, which is a reason why there may be
//! one that the audit cannot show. Waivers, the verdict and SARIF treat all of them in this one form.

use std::collections::BTreeSet;

use serde::Serialize;

use super::findings::{Database, NotLookedInto, Severity, Vulnerability};
use super::site::{AuditedSite, UnknownImage};
use crate::check::finding::Finding;
use crate::model::platform::Arch;
use crate::store::Kind;
use crate::util::wording::{count, some_of};

/// The `id` of a doubt about an artifact or some of its packages.
pub const NOT_LOOKED_INTO: &str = "not-looked-into";
/// The `id` of the doubt about a database that is too old.
pub const OLD_DATABASE: &str = "old-database";
/// The word by which a waiver names every vulnerability that no advisory rates.
pub const UNKNOWN_SEVERITY: &str = "unknown-severity";

pub const SECONDS_A_DAY: u64 = 24 * 60 * 60;

/// Whether an advisory's name is that of a CVE, which stands for one flaw in every database.
pub fn is_cve(name: &str) -> bool {
    name.starts_with("CVE-")
}

/// How a concern weighs in a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Rated(Severity),
    Unrated,
    NotLookedInto,
    OldDatabase,
}

/// A vulnerability or a doubt.
#[derive(Clone, Debug, Serialize)]
pub struct Concern {
    /// An advisory's id, or the word for a doubt.
    pub id: String,
    pub aliases: Vec<String>,
    /// Set if `name` is that of a record.
    pub kind: Option<Kind>,
    /// The name of an artifact, a database or a cluster.
    pub name: String,
    pub arches: BTreeSet<Arch>,
    /// Empty if it is about no package, or they are not known.
    pub packages: Vec<String>,
    /// All of it as one sentence.
    pub message: String,
    #[serde(skip)]
    pub weight: Weight,
    /// The advisory's own headline and CVSS score.
    #[serde(skip)]
    pub advisory: Option<(String, Option<f64>)>,
}

impl Concern {
    fn doubt(name: &str, message: String) -> Self {
        Self {
            id: NOT_LOOKED_INTO.into(),
            aliases: Vec::new(),
            kind: None,
            name: name.into(),
            arches: BTreeSet::new(),
            packages: Vec::new(),
            message,
            weight: Weight::NotLookedInto,
            advisory: None,
        }
    }

    pub fn of_vulnerability(found: &Vulnerability) -> Self {
        let severity = found.severity.map_or("severity unknown".into(), |severity| severity.to_string());
        let fix = found.fixed.as_ref().map_or("no fix is known".into(), |fixed| format!("fixed in {fixed}"));
        let Vulnerability { id, package, version, subject, .. } = found;
        Self {
            id: id.clone(),
            aliases: found.aliases.clone(),
            kind: Some(subject.kind),
            name: subject.name.clone(),
            arches: subject.arches.clone(),
            packages: vec![package.clone()],
            message: format!("{id} ({severity}) in {package} {version} of {subject}; {fix}"),
            weight: found.severity.map_or(Weight::Unrated, Weight::Rated),
            advisory: Some((found.summary.clone(), found.score)),
        }
    }

    pub fn of_gap(gap: &NotLookedInto) -> Self {
        let mut message = format!("{} was not looked into: {}", gap.subject, gap.reason);
        if !gap.packages.is_empty() {
            message.push_str(&format!(" ({})", some_of(&gap.packages, 5)));
        }
        Self {
            kind: Some(gap.subject.kind),
            arches: gap.subject.arches.clone(),
            packages: gap.packages.clone(),
            ..Self::doubt(&gap.subject.name, message)
        }
    }

    pub fn of_old_database(database: &Database, max_days: u64) -> Self {
        let days = count((database.age().as_secs() / SECONDS_A_DAY) as usize, "day");
        let message = format!("the database {} is {days} old, and --max-age is {max_days}", database.name);
        Self { id: OLD_DATABASE.into(), weight: Weight::OldDatabase, ..Self::doubt(&database.name, message) }
    }

    /// The doubt about something that the lists need, and that preflight has let pass under a waiver.
    pub fn of_absent(finding: &Finding) -> Self {
        let message =
            format!("{finding} was not looked into: the store lacks it, and only preflight has waived that");
        Self { arches: finding.arch.into_iter().collect(), ..Self::doubt(&finding.name, message) }
    }

    /// The doubt about an audit that has met no package, as when it was given the wrong store.
    pub fn of_empty_audit() -> Self {
        Self::doubt(
            "everything",
            "nothing was looked into: what was audited has no image, program or package".into(),
        )
    }

    /// The doubts about what a site's clusters run.
    pub fn of_site(site: &AuditedSite) -> Vec<Self> {
        let mut doubts = Vec::new();
        for UnknownImage { name, cluster, arches } in &site.unknown_images {
            let message = format!(
                "{name} was not looked into: the cluster {cluster} uses a build that this store does not have"
            );
            doubts.push(Self { arches: arches.clone(), ..Self::doubt(name, message) });
        }
        for cluster in &site.partly_read {
            let message = format!("the cluster {cluster} was read only in part, so it may run other images");
            doubts.push(Self::doubt(&format!("cluster {cluster}"), message));
        }
        doubts
    }
}
