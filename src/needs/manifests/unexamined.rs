//! Keeps `preflight` from passing on a lock file that was written before stowage looked for operators.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. The lock keeps the result of each *render* of a Helm chart. One from an earlier release
//! has the chart's images, but does not say whether the chart installs an operator or asks one to start
//! something. Such a render is *unexamined*, and must be made again.
//!
//! The first takes a role, and the second a custom resource. So a stored chart that has neither is let
//! through.

use std::io::Read;

use super::group::Group;
use super::supply;
use crate::check::finding::{Finding, Reason};
use crate::check::report::Report;
use crate::discover::gitops::{Need, Rendered};
use crate::discover::scan::MAX_SIZE;
use crate::lock::document::Lock;
use crate::plan::Plan;
use crate::store::View;
use crate::util::compress;

const MESSAGE: &str = "an earlier release locked its render, and did not look for operators";
const HINT: &str = "run `stowage lock` with Helm on PATH, and commit the lock";

/// A finding for each such render of a group, unless its stored chart has nothing to do with operators. Without a
/// store there is nothing to tell that by, and `report` gets a warning.
pub fn findings(
    group: &Group,
    plan: &Plan,
    lock: &Lock,
    view: Option<&View>,
    report: &mut Report,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for step in group.steps() {
        let rendered = step.render.as_ref().and_then(|key| lock.renders.get(key));
        let Some(Rendered { needs, examined: false, .. }) = rendered else { continue };
        let subject = group.render_subject(step, None);
        let Some(view) = view else {
            report.warn(&subject, "not-checked", format!("{}: {MESSAGE}; {HINT}", subject.name));
            continue;
        };
        let is_harmless = |need: &Need| {
            let entry = group.any_entry(&need.source, plan);
            let archive = entry.and_then(|entry| supply::chart_archive(&entry, view, lock));
            let content = archive.and_then(|digest| view.store.open_blob(&digest).ok());
            content.is_some_and(|content| has_only_plain_resources(content).unwrap_or(false))
        };
        // A local chart has no need of its own, so only a render from one archive can be cleared.
        if !matches!(&needs[..], [only] if is_harmless(only)) {
            findings.push(subject.fails(Reason::Unresolved.because(MESSAGE).hint(HINT)));
        }
    }
    findings
}

/// Whether a chart's archive has neither a role nor a custom resource. A packed subchart may have both.
fn has_only_plain_resources(archive: impl Read) -> std::io::Result<bool> {
    let mut unpacked = Vec::new();
    compress::limited_reader(archive, MAX_SIZE)?.read_to_end(&mut unpacked)?;
    let text = String::from_utf8_lossy(&unpacked);
    // Kubernetes' oldest API groups, such as `apps` and `batch`, are the only ones without a dot.
    let versions = text.split("apiVersion").skip(1).filter_map(|rest| rest.split(['\n', ',']).next());
    let has_other_group =
        versions.filter_map(|line| line.split_once('/')).any(|(group, _)| group.contains('.'));
    Ok(!has_other_group && !text.contains("RoleBinding") && !text.contains(".tgz\0"))
}
