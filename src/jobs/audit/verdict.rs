//! Decides whether an audit passes the *gate* that `--fail-on` sets. Doubt fails it: an unknown severity, something that
//! was not looked into, and a database that is missing or too old. A waiver can settle each of them.

use std::time::Duration;

use serde::Serialize;
use time::OffsetDateTime;

use super::concern::{Concern, SECONDS_A_DAY, Weight};
use super::findings::{Audit, Severity};
use super::site::AuditedSite;
use super::waivers::{Waived, Waivers};
use crate::check::finding::Finding;
use crate::plan::audit_waivers::AuditWaiver;

/// What an audit must meet.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gate {
    /// The lowest severity that fails.
    pub fail_on: Severity,
    /// The greatest age of a database that passes, in days.
    pub max_age: u64,
}

impl Gate {
    pub fn fails_for(&self, concern: &Concern) -> bool {
        match concern.weight {
            Weight::Rated(severity) => severity >= self.fail_on,
            Weight::Unrated | Weight::NotLookedInto | Weight::OldDatabase => true,
        }
    }
}

/// How many concerns fail a gate, by their cause.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Failures {
    pub severe: usize,
    pub unknown_severity: usize,
    pub not_looked_into: usize,
    pub old_databases: usize,
}

/// An audit's concerns, after the waivers.
#[derive(Debug)]
pub struct Verdict {
    pub gate: Option<Gate>,
    /// Those that no waiver covers.
    pub open: Vec<Concern>,
    pub waived: Vec<Waived>,
    /// About waivers that have ended or match nothing.
    pub warnings: Vec<String>,
}

/// What was audited, as far as a verdict depends on it.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    WholeStore,
    /// What the lists need, but for these, which the store lacks.
    Listed(&'a [Finding]),
    Site(&'a AuditedSite),
}

impl Verdict {
    /// Judges `audit`, and takes out of it what is waived.
    pub fn reach(audit: &mut Audit, extent: Extent<'_>, gate: Option<Gate>, waivers: &[AuditWaiver]) -> Self {
        let mut waivers = Waivers::new(waivers, OffsetDateTime::now_utc().date());
        let mut open = Vec::new();
        let mut stays_open = |concern: Concern| {
            let concern = waivers.unless_waived(concern);
            let is_open = concern.is_some();
            open.extend(concern);
            is_open
        };
        let mut doubts = match extent {
            Extent::WholeStore => Vec::new(),
            Extent::Listed(absent) => absent.iter().map(Concern::of_absent).collect(),
            Extent::Site(site) => Concern::of_site(site),
        };
        if gate.is_some() && audit.packages == 0 && audit.not_looked_into.is_empty() && doubts.is_empty() {
            doubts.push(Concern::of_empty_audit());
        }
        doubts.extend(gate.map(|gate| old_databases(audit, gate.max_age)).unwrap_or_default());
        audit.vulnerabilities.retain(|found| stays_open(Concern::of_vulnerability(found)));
        audit.not_looked_into.retain(|gap| stays_open(Concern::of_gap(gap)));
        for doubt in doubts {
            stays_open(doubt);
        }
        let warnings = waivers.warnings(matches!(extent, Extent::WholeStore));
        Self { gate, open, waived: waivers.waived, warnings }
    }

    /// What was not looked into and is no record, such as an image that only a cluster has.
    pub fn other_doubts(&self) -> impl Iterator<Item = &Concern> {
        self.open.iter().filter(|concern| concern.weight == Weight::NotLookedInto && concern.kind.is_none())
    }

    pub fn failures(&self) -> Failures {
        let mut failures = Failures::default();
        for concern in self.open.iter().filter(|concern| self.fails_for(concern)) {
            match concern.weight {
                Weight::Rated(_) => failures.severe += 1,
                Weight::Unrated => failures.unknown_severity += 1,
                Weight::NotLookedInto => failures.not_looked_into += 1,
                Weight::OldDatabase => failures.old_databases += 1,
            }
        }
        failures
    }

    pub fn fails_for(&self, concern: &Concern) -> bool {
        self.gate.is_some_and(|gate| gate.fails_for(concern))
    }

    pub fn passes(&self) -> bool {
        !self.open.iter().any(|concern| self.fails_for(concern))
    }
}

/// A database that no package was matched against can hide nothing, however old it is.
fn old_databases(audit: &Audit, max_days: u64) -> Vec<Concern> {
    let too_old = Duration::from_secs(max_days.saturating_add(1).saturating_mul(SECONDS_A_DAY));
    let old = audit.databases.iter().filter(|database| database.used && database.age() >= too_old);
    old.map(|database| Concern::of_old_database(database, max_days)).collect()
}
