//! For `outdated`: which of the listed artifacts have vulnerabilities for which a fix is known.
//!
//! An advisory names the version of a package that has the fix. Whether a newer artifact has that version shows only
//! once it is downloaded, in `audit --since`.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::findings::{Audit, Database, Severity, Vulnerability};
use super::verdict::{Extent, Verdict};
use crate::contents::Inside;
use crate::kinds;
use crate::plan::audit_waivers::AuditWaiver;
use crate::store::View;
use crate::util::error::Result;
use crate::versions::{Governed, Upgradable};

/// What is known of the vulnerabilities of all that one upgradable governs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KnownFixes {
    /// The advisories that name a fixed version, and are not waived.
    pub advisories: BTreeSet<String>,
    /// The worst severity among them, if any is rated.
    pub worst: Option<Severity>,
    /// Whether something was not looked into, so that there may be more.
    pub incomplete: bool,
}

/// The known fixes of some upgradables, in their order, and the databases that they are from.
pub struct Marks {
    pub fixes: Vec<KnownFixes>,
    pub databases: Vec<Database>,
}

/// Audits the store's current records of what the upgradables govern.
pub fn mark(view: &View, upgradables: &[&Upgradable], waivers: &[AuditWaiver]) -> Result<Marks> {
    let governed = upgradables.iter().flat_map(|upgradable| &upgradable.governed);
    let labels = HashSet::<&str>::from_iter(governed.map(|one| one.label.as_str()));
    let records = Vec::from_iter(view.current().filter(|record| labels.contains(record.name.as_str())));
    let subjects = Vec::from_iter(records.iter().flat_map(|record| kinds::subjects(record)));
    let mut audit = super::run(view, &subjects)?;
    Verdict::reach(&mut audit, Extent::Listed(&[]), None, waivers);
    let mut seen = HashSet::from_iter(records.iter().map(|record| record.name.as_str()));
    for gap in &audit.not_looked_into {
        seen.remove(gap.subject.name.as_str());
    }
    let fixable = fixable_by_name(&audit);
    let fixes =
        upgradables.iter().map(|upgradable| fixes_of(&upgradable.governed, &fixable, &seen)).collect();
    Ok(Marks { fixes, databases: audit.databases.clone() })
}

fn fixable_by_name(audit: &Audit) -> HashMap<&str, Vec<&Vulnerability>> {
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for found in audit.vulnerabilities.iter().filter(|found| found.fixed.is_some()) {
        by_name.entry(&found.subject.name).or_default().push(found);
    }
    by_name
}

/// `seen` has the names of the records that were fully looked into.
fn fixes_of(
    governed: &[Governed],
    fixable: &HashMap<&str, Vec<&Vulnerability>>,
    seen: &HashSet<&str>,
) -> KnownFixes {
    let mut fixes = KnownFixes::default();
    for one in governed.iter().filter(|one| may_hold_software(one.noun)) {
        fixes.incomplete |= !seen.contains(one.label.as_str());
        for found in fixable.get(one.label.as_str()).into_iter().flatten() {
            let arches = &found.subject.arches;
            if arches.is_empty() || one.arches.is_empty() || !arches.is_disjoint(&one.arches) {
                fixes.advisories.insert(found.id.clone());
                fixes.worst = fixes.worst.max(found.severity);
            }
        }
    }
    fixes
}

fn may_hold_software(noun: &str) -> bool {
    !kinds::ALL
        .into_iter()
        .any(|kind| kind.words().noun == noun && matches!(kind.contents(), Inside::NoSoftware))
}
