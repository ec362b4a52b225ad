//! Adds the images that operators start to what is needed, and reports the operators whose images are not
//! known.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. It is *settled* once something says which images those are: the built-in table, an entry
//! under `operators:` in a list, or a *rehearsal*, in which `stowage record` has noted what a test cluster
//! pulled. For any other operator, `preflight` fails and prints a draft of its entry.
//!
//! A *group* is a set of Kubernetes manifests that are read together, or one render of a listed Helm chart.
//! Its *scan* has the images that it names.

use super::manifests::group::{self, Group};
use crate::check::finding::{Finding, Reason, Subject};
use crate::discover::scan::operators::{self, Doubt};
use crate::discover::scan::{Options, Scan};
use crate::lock::offers::Offers;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::util::error::Result;
use crate::util::wording::join;

const HINT: &str = "say what the operator starts under `operators:`, as `stowage preflight` prints it, or let it \
                    run in a rehearsal with `stowage record`";

/// The most custom resources that the lines to paste describe.
const MAX_RESOURCES_SHOWN: usize = 10;

/// An operator for which neither the table, the lists nor a rehearsal says what it starts.
pub struct Unsettled {
    doubt: Doubt,
    /// The architectures that its manifests are for.
    arches: Vec<Arch>,
}

/// Adds the images that known operators start to each group's scan, and returns the other operators.
pub fn settle(groups: &mut [Group], plan: &Plan, options: &Options) -> Result<Vec<Unsettled>> {
    let verdicts = operators::judge(&Vec::from_iter(groups.iter().map(|group| &group.scan)), options)?;
    let recorded = group::recorded_images(plan);
    let was_rehearsed = |doubt: &Doubt| recorded.iter().any(|image| image.may_be(&doubt.operator.image));
    let mut unsettled = Vec::new();
    for (group, verdict) in groups.iter_mut().zip(verdicts) {
        let started = verdict.started.iter().map(|started| (&started.image, &started.operator.origin));
        group.scan.add_started(started, group.only.as_ref());
        group.orphans = verdict.orphans;
        for doubt in verdict.doubts.into_iter().filter(|doubt| !was_rehearsed(doubt)) {
            unsettled.push(Unsettled { doubt, arches: group.arches.clone() });
        }
    }
    Ok(unsettled)
}

/// Warnings for `scan`, which prints only the images that manifests name.
pub fn remarks(scan: &Scan, options: &Options) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for verdict in operators::judge(&[scan], options)? {
        for started in verdict.started.chunk_by(|left, right| left.operator == right.operator) {
            let operator = &started[0].operator;
            let is_named = |image: &&Reference| scan.uses.iter().any(|used| used.image == **image);
            let unnamed =
                Vec::from_iter(started.iter().map(|started| &started.image).filter(|image| !is_named(image)));
            if !unnamed.is_empty() {
                let images = join(unnamed);
                lines.push(format!(
                    "{}: {} starts images that no manifest names: {images}",
                    operator.origin, operator.image
                ));
            }
        }
        for Doubt { operator, reason, .. } in verdict.doubts {
            lines.push(format!("{}: operator {}: {reason}", operator.origin, operator.image));
        }
    }
    Ok(lines)
}

impl Unsettled {
    pub fn image(&self) -> &Reference {
        &self.doubt.operator.image
    }

    pub fn finding(&self, arch: Option<Arch>) -> Finding {
        let Doubt { operator, reason, .. } = &self.doubt;
        let subject =
            Subject::new("manifest", format!("operator {}", operator.image), arch, &operator.origin);
        let finding = subject.fails(Reason::Unresolved.because(reason).hint(HINT));
        Finding { cause: Some(reason.clone()), ..finding }
    }

    /// A finding for each architecture, with the lines to paste. `offers` is what the operator's own program
    /// names, if a download has read it.
    pub fn findings(&self, offers: Option<Offers>) -> Vec<Finding> {
        let lines = self.lines(offers);
        let with_lines = |arch: &Arch| Finding { lines: Some(lines.clone()), ..self.finding(Some(*arch)) };
        self.arches.iter().map(with_lines).collect()
    }

    /// An entry for `operators:`.
    ///
    /// Where something is known to be missing from it, it has a `<placeholder>`, which a list refuses. So pasting
    /// it unread cannot turn a known gap green.
    fn lines(&self, offers: Option<Offers>) -> String {
        let Doubt { operator, reason, suggested, open_resources, lacks_images } = &self.doubt;
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let comment = |text: &str| format!("    # {}\n", text.replace(char::is_control, " "));
        let mut lines = format!("  - image: {}\n", quoted(&operator.image.to_string()));
        lines.push_str(&comment(reason));
        for sentence in open_resources.iter().take(MAX_RESOURCES_SHOWN) {
            lines.push_str(&comment(sentence));
        }
        if offers.as_ref().is_none_or(|offers| offers.is_unfinished) {
            lines.push_str(&comment(
                "its program may name more: `stowage download` reads it, and asks the registries",
            ));
        }
        let Offers { images: offered, mut repositories, .. } = offers.unwrap_or_default();
        repositories
            .retain(|repository| !suggested.iter().any(|image| image.starts_with(&format!("{repository}:"))));
        let mut starts = Vec::from_iter(suggested.difference(&offered).map(|image| quoted(image)));
        starts.extend(offered.iter().map(|image| format!("{}  # named in its program", quoted(image))));
        for repository in &repositories {
            starts.push(format!("{}  # named in its program", quoted(&format!("{repository}:<tag>"))));
        }
        if offered.is_empty() && repositories.is_empty() && *lacks_images {
            starts.push(quoted("<image>"));
        }
        if starts.is_empty() {
            lines.push_str("    starts: []  # right only if it starts nothing but what manifests name\n");
        } else {
            lines.push_str("    starts:\n");
            lines.extend(starts.iter().map(|item| format!("      - {item}\n")));
        }
        lines
    }
}
