//! For `audit --since`: which vulnerabilities an update fixes, and which it brings in.
//!
//! Both sides are audited with today's databases, so a new advisory is not taken for the update's doing. They are
//! compared by *family*, which is what all versions of one artifact have in common, such as an image's repository.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::concern::is_cve;
use super::findings::{Audit, NotLookedInto, SubjectName, Vulnerability};
use super::site::{GONE, Holdings, may_hold_software};
use crate::contents::Subject;
use crate::jobs::bundle::far_side::Since;
use crate::jobs::bundle::peek;
use crate::jobs::report::document::SiteReport;
use crate::kinds;
use crate::lock::document::Lock;
use crate::routes::description::Pinned;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::{Error, Result};

const TAKES: &str = "--since takes a report, a bundle, a store or a lock";
/// The limit for a report.
const MAX_SIZE: u64 = 256 << 20;

/// The state before an update.
pub enum Earlier {
    Report(Box<SiteReport>),
    /// Those of a store or of a bundle.
    Records(Vec<Artifact>),
    Pins(Vec<Pinned>),
}

impl Earlier {
    pub fn read(path: &Path) -> Result<Self> {
        let is_json =
            || crate::util::text::read(path, MAX_SIZE).map(|text| text.trim_start().starts_with('{'));
        if !Store::is_meant(path)
            && !peek::is_bundle(path)
            && !is_json().map_err(|error| error.hint(TAKES))?
        {
            let lock = Lock::load_to_show(path).map_err(|error| error.hint(TAKES))?;
            return Ok(Self::Pins(kinds::ALL.into_iter().flat_map(|kind| kind.pinned(&lock)).collect()));
        }
        match Since::read(path).map_err(|error| error.hint(TAKES))? {
            Since::Report(report) => Ok(Self::Report(report)),
            Since::Store(store) => Ok(Self::Records(store.index()?.artifacts)),
            Since::Bundle(bundle) => Ok(Self::Records(bundle.index.artifacts)),
            Since::Inventory(_) => {
                Err(Error::invalid(format!("{} is an inventory, which names no artifacts", path.display()))
                    .hint(TAKES))
            }
        }
    }

    /// The names of the sites that it is of, as far as it says.
    pub fn sites(&self) -> BTreeSet<String> {
        match self {
            Self::Report(report) => report.labels(),
            Self::Records(_) | Self::Pins(_) => BTreeSet::new(),
        }
    }

    /// Its vulnerabilities, and the names of what could not be fully looked into.
    fn audit(&self, view: &View, time_limit: Duration) -> Result<(Audit, BTreeSet<String>)> {
        let mut holdings = Holdings::new(view);
        let mut unseen = BTreeSet::new();
        match self {
            Self::Report(report) => {
                unseen.extend(holdings.add_report(report).into_iter().map(|image| image.name))
            }
            Self::Records(records) => holdings.add_records(records),
            Self::Pins(pins) => unseen.extend(add_pins(&mut holdings, view, pins)),
        }
        let audit = holdings.audit(time_limit)?;
        unseen.extend(audit.not_looked_into.iter().map(|gap| gap.subject.name.clone()));
        Ok((audit, unseen))
    }
}

/// Adds what a lock pins. Returns the names of the pins whose content the store does not have.
fn add_pins(holdings: &mut Holdings<'_>, view: &View, pins: &[Pinned]) -> Vec<String> {
    let mut absent = Vec::new();
    let mut by_name = HashMap::<(Kind, &str), Vec<&Artifact>>::new();
    for record in &view.artifacts {
        by_name.entry((record.kind, &record.name)).or_default().push(record);
    }
    for pin in pins {
        let records = by_name.get(&(pin.kind, pin.name.as_str())).into_iter().flatten();
        let subjects = records.flat_map(|record| kinds::subjects(record));
        let pinned = Vec::from_iter(subjects.filter(|subject| is_pinned(subject, pin)));
        for subject in &pinned {
            holdings.add(SubjectName { superseded: false, ..SubjectName::of(subject) }, GONE);
        }
        if pinned.is_empty() && may_hold_software(pin.kind) {
            absent.push(pin.name.clone());
        }
    }
    absent
}

/// Whether `pin` names the subject's bytes, its manifest, or the index that the manifest came from.
fn is_pinned(subject: &Subject<'_>, pin: &Pinned) -> bool {
    let slots = subject.record.slots.iter().filter(|slot| slot.manifest.digest == subject.digest);
    let mut digests = slots.flat_map(|slot| [slot.origin, slot.manifest.digest]);
    kinds::has_pinned_payload(subject.record, pin)
        || digests.any(|digest| pin.by_arch.values().any(|pinned| *pinned == digest))
}

/// What an update changes.
#[derive(Debug, Serialize)]
pub struct Update {
    pub since: String,
    /// The earlier state's vulnerabilities that no artifact of the same family has now.
    pub fixes: Vec<Vulnerability>,
    /// Today's vulnerabilities that no artifact of the same family was known to have.
    pub brings: Vec<Vulnerability>,
    /// The earlier state's vulnerabilities that may remain, since their family could not be looked into now.
    pub unknown: Vec<Vulnerability>,
    /// How many of today's vulnerabilities the earlier state had too.
    pub remaining: usize,
    /// What could not be looked into in the earlier state, so that it may have had some of `brings`.
    pub not_compared: BTreeSet<String>,
}

type Family = (Kind, String);

fn family(subject: &SubjectName) -> Family {
    (subject.kind, subject.kind.family(&subject.name))
}

/// The vulnerabilities of one side, for asking whether it has one of the other side's.
struct Known<'a>(HashSet<(Family, &'a str, &'a str)>);

impl<'a> Known<'a> {
    fn of(audit: &'a Audit) -> Self {
        Self(audit.vulnerabilities.iter().flat_map(Self::keys).collect())
    }

    /// One key for each name of the advisory, since another release of a distro has its own advisory for a CVE.
    fn keys(found: &'a Vulnerability) -> Vec<(Family, &'a str, &'a str)> {
        let family = family(&found.subject);
        let ids = [&found.id].into_iter().chain(&found.aliases);
        ids.map(|id| (family.clone(), found.package.as_str(), id.as_str())).collect()
    }

    /// Whether this side has the vulnerability under any of its names.
    fn has_some_of(&self, found: &'a Vulnerability) -> bool {
        Self::keys(found).iter().any(|key| self.0.contains(key))
    }

    /// Whether this side has each CVE too, of which a distro's advisory may have several.
    fn has_all_of(&self, found: &'a Vulnerability) -> bool {
        self.has_some_of(found) && Self::keys(found).iter().all(|key| !is_cve(key.2) || self.0.contains(key))
    }
}

/// Compares today's audit with one of `earlier`, which was read from `path`.
pub fn compare(
    view: &View,
    earlier: &Earlier,
    path: &Path,
    now: &Audit,
    time_limit: Duration,
) -> Result<Update> {
    let (before, not_compared) = earlier.audit(view, time_limit)?;
    let known_before = Known::of(&before);
    let known_now = Known::of(now);
    let mut blind = BTreeMap::<Family, Vec<&NotLookedInto>>::new();
    for gap in &now.not_looked_into {
        blind.entry(family(&gap.subject)).or_default().push(gap);
    }
    let may_remain = |found: &Vulnerability| {
        blind.get(&family(&found.subject)).into_iter().flatten().any(|gap| may_hide(gap, &found.package))
    };
    let gone = before.vulnerabilities.iter().filter(|found| !known_now.has_some_of(found));
    let (unknown, fixes) = gone.cloned().partition(may_remain);
    let brings =
        Vec::from_iter(now.vulnerabilities.iter().filter(|found| !known_before.has_all_of(found)).cloned());
    Ok(Update {
        since: path.display().to_string(),
        remaining: now.vulnerabilities.len() - brings.len(),
        fixes,
        brings,
        unknown,
        not_compared,
    })
}

/// Whether `package` may be among what was not looked into.
fn may_hide(gap: &NotLookedInto, package: &str) -> bool {
    gap.packages.is_empty() || gap.packages.iter().any(|named| named == package)
}
