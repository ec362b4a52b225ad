//! Runs `preflight` once for each site of the lists, and joins the reports.
//!
//! A *share* is the part of the lists that one site runs, or that no site names. Each is checked by itself,
//! so that what one site lists does not hide a gap of another.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Request;
use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::check::waive::UNUSED_WAIVER;
use crate::needs::signatures::is_of_idle_rule;
use crate::net::http::Client;
use crate::plan::shares::require_one;
use crate::util::error::Result;
use crate::util::wording::join;

/// How findings name the share that is no site's.
const NO_SITE: &str = "no site";

/// Like [`super::run`], for every share that the request's selection covers.
pub async fn run(mut request: Request, client: Option<&Client>) -> Result<Report> {
    let Some(lists) = &request.lists else { return super::run(&request, client).await };
    let shares = lists.shares(&request.selection, &request.scan)?;
    if !request.manifests.is_empty() {
        require_one(&shares, "--manifests")?;
    }
    let mut reports = Vec::new();
    for share in shares {
        let site = share.site.as_ref().map(|site| site.name.clone());
        request.selection = share;
        let report = super::run(&request, client).await.map_err(|error| match &site {
            Some(name) => error.context(format!("for {name}")),
            None => error,
        })?;
        reports.push((site.unwrap_or_else(|| NO_SITE.into()), report));
    }
    Ok(if reports.len() == 1 { reports.remove(0).1 } else { merge(reports) })
}

/// Makes one report of those of several shares. Each failure says which sites it is for.
fn merge(reports: Vec<(String, Report)>) -> Report {
    let total = reports.len();
    let mut sites = HashMap::<_, BTreeSet<String>>::new();
    let mut arches = BTreeSet::new();
    let mut merged = Report::default();
    for (site, mut report) in reports {
        for finding in report.missing.iter().chain(&report.warnings).chain(&report.waived) {
            sites.entry(identity(finding)).or_default().insert(site.clone());
        }
        arches.extend(report.checked.architectures.iter().copied());
        merged.checked = std::mem::take(&mut report.checked);
        merged.plain_lists = report.plain_lists;
        merged.subjects.append(&mut report.subjects);
        merged.waived.append(&mut report.waived);
        merged.absorb(report);
    }
    merged.checked.architectures = Vec::from_iter(arches);
    for (words, count) in &mut merged.checked.counts {
        let of_kind = merged.subjects.iter().filter(|(noun, ..)| *noun == words.noun);
        *count = HashSet::<&String>::from_iter(of_kind.map(|(_, name, _)| name)).len();
    }
    // A waiver or a `verify:` rule matches nothing only if it does so in every share.
    let holds = |finding: &Finding| {
        let is_about_all = finding.reason == UNUSED_WAIVER || is_of_idle_rule(finding);
        !is_about_all || sites[&identity(finding)].len() == total
    };
    merged.missing.retain(holds);
    merged.warnings.retain(holds);
    let mut seen = HashSet::new();
    merged.waived.retain(|finding| holds(finding) && seen.insert(identity(finding)));
    for finding in &mut merged.missing {
        finding.message = format!("for {}: {}", join(&sites[&identity(finding)]), finding.message);
    }
    merged.settle();
    merged
}

/// What is equal in the findings of two shares that have the same trouble.
fn identity(finding: &Finding) -> impl Eq + std::hash::Hash + use<> {
    (finding.kind, finding.name.clone(), finding.arch, finding.reason, finding.message.clone())
}
