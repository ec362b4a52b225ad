//! Finds the versions that the user's own manifests name, as in a GitOps repository. They are only reported.

use std::collections::BTreeSet;

use super::entries::items_of;
use super::subjects::Subjects;
use crate::check::finding::Finding;
use crate::fetch::job::Job;
use crate::needs::manifests::gather::named_by_manifests;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::{Origin, Result};
use crate::versions::{Doubt, Fixed, Newer, Setting, Upgradable};

/// Adds what each share's manifests name to `subjects`. Returns an answer for each resource that hides what it
/// deploys.
pub async fn add(
    lists: &Lists,
    shares: &[Selection],
    job: &Job,
    subjects: &mut Subjects,
) -> Result<Vec<Newer>> {
    let mut unknown = Vec::new();
    let mut seen = BTreeSet::new();
    for share in shares {
        let (plan, findings) = named_by_manifests(lists, share, &job.lock, &job.options.scan).await?;
        for item in items_of(&plan, &job.lock) {
            subjects.add_deployed(item);
        }
        for (finding, components) in findings {
            if seen.insert((finding.name.clone(), finding.message.clone())) {
                unknown.push(not_followed(finding, components));
            }
        }
    }
    Ok(unknown)
}

fn not_followed(finding: Finding, components: BTreeSet<String>) -> Newer {
    let mut newer = Newer::new(Upgradable {
        noun: "manifest",
        origin: finding.found_in.first().cloned().unwrap_or_else(|| Origin::new(&*finding.name, 0)),
        name: finding.name,
        current: String::new(),
        setting: Setting::Fixed(Fixed::GitOps),
        is_kubernetes: false,
        components,
        governed: Vec::new(),
    });
    newer.doubts.push(Doubt::lasting(format!("what it deploys is not known: {}", finding.message)));
    newer
}
