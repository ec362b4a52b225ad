//! `stowage audit`: chooses what is audited, compares it with an earlier state, judges it, and prints the result.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::console::Console;
use super::flags::{ChoiceFlags, ListFlags, StoreFlag};
use super::scan::ScanFlags;
use super::{audit_gate_text, audit_text};
use crate::check::finding::Finding;
use crate::jobs::audit::concern::Concern;
use crate::jobs::audit::sarif::{self, Places};
use crate::jobs::audit::since::{self, Earlier, Update};
use crate::jobs::audit::site::{self, AuditedSite};
use crate::jobs::audit::verdict::{Extent, Failures, Gate, Verdict};
use crate::jobs::audit::waivers::Waived;
use crate::jobs::audit::{self, Audit, Severity};
use crate::jobs::bundle::listed::{self, ListedRequest};
use crate::jobs::preflight::formats;
use crate::kinds;
use crate::needs::claim::DEFAULT_LABEL;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::View;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::count;

#[derive(clap::Args)]
#[command(mut_arg("site", |arg| arg.help("Only what this site needs now; implies --listed")))]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// Audit the site that wrote this report, in place of the store
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Only what the lists need now, and not the older versions that the store still has
    #[arg(long, conflicts_with = "report")]
    listed: bool,

    /// Say what is fixed and brought in since this report, bundle, store or lock; with lists, implies --listed
    #[arg(long, value_name = "X")]
    since: Option<PathBuf>,

    /// Exit with 1 for a vulnerability of this severity or worse, and for any doubt
    #[arg(long, value_name = "SEVERITY", ignore_case = true)]
    fail_on: Option<Severity>,

    /// With --fail-on, a database that is older than this fails too
    #[arg(long, value_name = "DAYS", default_value_t = 14, requires = "fail_on")]
    max_age: u64,

    /// Also write a SARIF report
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,

    /// How long osv-scanner may take
    #[arg(long, value_name = "SECONDS", env = "STOWAGE_AUDIT_TIMEOUT", default_value_t = audit::TIME_LIMIT.as_secs())]
    audit_timeout: u64,

    #[command(flatten)]
    lists: ListFlags,

    /// With --listed, use only this lock
    #[arg(long, value_name = "FILE", env = "STOWAGE_LOCK")]
    lock: Option<PathBuf>,

    #[command(flatten)]
    choice: ChoiceFlags,

    #[command(flatten)]
    scan: ScanFlags,
}

/// All that one run has found.
struct Outcome {
    /// Without what is waived.
    audit: Audit,
    site: Option<AuditedSite>,
    update: Option<Update>,
    verdict: Verdict,
}

/// The command's JSON document.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    audit: &'a Audit,
    doubts: Vec<&'a Concern>,
    waived: &'a [Waived],
    report: &'a Option<AuditedSite>,
    update: &'a Option<Update>,
    gate: Option<GateDocument>,
}

#[derive(Serialize)]
struct GateDocument {
    #[serde(flatten)]
    gate: Gate,
    failures: Failures,
}

impl Args {
    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.audit_timeout)
    }

    fn audit(&self, console: &Console) -> Result<Outcome> {
        let wants_lists = self.listed || (self.report.is_none() && !self.lists.site.is_empty());
        let lists = (wants_lists || self.lists.available()).then(|| self.lists.load(console)).transpose()?;
        let waivers = lists.as_ref().map(Lists::audit_waivers).transpose()?.unwrap_or_default();
        let earlier = self.since.as_deref().map(Earlier::read).transpose()?;
        let view = View::read(self.store.store.existing()?)?;
        // A file of waivers alone says nothing of what is needed.
        let has_entries =
            |lists: &Lists| lists.sources.iter().any(|source| !source.list.components.is_empty());
        let needing = lists.filter(|lists| wants_lists || (earlier.is_some() && has_entries(lists)));
        let mut site = None;
        let mut absent = Vec::new();
        let mut audit = match (&self.report, &needing) {
            (Some(path), _) => {
                let (audit, audited) = self.audit_site(&view, path, console)?;
                site = Some(audited);
                audit
            }
            (None, Some(lists)) => {
                let (audit, lacking) = self.audit_listed(&view, lists, earlier.as_ref(), console)?;
                absent = lacking;
                audit
            }
            (None, None) => {
                self.warn_of_choice(console)?;
                audit::run_within(&view, &audit::subjects_of(&view), self.time_limit())?
            }
        };
        let compare = |(earlier, path): (&Earlier, &Path)| {
            since::compare(&view, earlier, path, &audit, self.time_limit())
        };
        let update = earlier.as_ref().zip(self.since.as_deref()).map(compare).transpose()?;
        let extent = match (&site, &needing) {
            (Some(site), _) => Extent::Site(site),
            (None, Some(_)) => Extent::Listed(&absent),
            (None, None) => Extent::WholeStore,
        };
        let gate = self.fail_on.map(|fail_on| Gate { fail_on, max_age: self.max_age });
        let verdict = Verdict::reach(&mut audit, extent, gate, &waivers);
        Ok(Outcome { audit, site, update, verdict })
    }

    /// Says so if flags choose a part of the lists, and the audit is not of the lists. They may come from variables that
    /// are set for other commands, and a wider audit hides nothing.
    fn warn_of_choice(&self, console: &Console) -> Result<()> {
        if !self.choice.arches()?.is_empty()
            || !self.choice.component.is_empty()
            || !self.choice.distro.is_empty()
        {
            console
                .warn("--arch, --component and --distro count only with --listed, so everything is audited");
        }
        Ok(())
    }

    fn audit_site(&self, view: &View, path: &Path, console: &Console) -> Result<(Audit, AuditedSite)> {
        self.warn_of_choice(console)?;
        let report = site::read_report(path)?;
        if let Some(other) = self.lists.site.iter().find(|name| !report.labels().contains(*name)) {
            return Err(Error::invalid(format!("{} is not a report of the site `{other}`", path.display()))
                .hint("give that site's report, or leave out --site, also as STOWAGE_SITE"));
        }
        if report.clusters.is_none() {
            console.warn("the report does not say what clusters run, so only the site's store is audited");
        }
        if report.withheld > 0 {
            let names = count(report.withheld, "ill-formed name");
            console.warn(&format!("the report leaves out {names}, which may be of images that run"));
        }
        site::audit(view, &report, path, self.time_limit())
    }

    /// Audits what `export --listed` would send. Like that, it fails if the store lacks any of it: what has not been
    /// downloaded would look like a fix. Also returns what the store lacks under a waiver for preflight.
    fn audit_listed(
        &self,
        view: &View,
        lists: &Lists,
        earlier: Option<&Earlier>,
        console: &Console,
    ) -> Result<(Audit, Vec<Finding>)> {
        let mut selection = self.lists.selection(&self.choice, lists)?;
        if selection.sites.is_empty() {
            let reported = earlier.map(Earlier::sites).unwrap_or_default();
            selection.sites =
                self.lists.site_names(lists)?.into_iter().filter(|name| reported.contains(name)).collect();
        }
        let request = ListedRequest {
            locks: self.lists.locks(self.lock.as_deref(), lists, &selection)?,
            lists: lists.clone(),
            selection,
            scan: self.scan.options(),
            label: DEFAULT_LABEL.into(),
            paths: self.lists.paths(),
            builtin: self.lists.builtin,
        };
        let chosen = super::block_on(listed::choose(&view.store, request, console))?;
        let needed = chosen.artifacts.iter().flat_map(kinds::subjects);
        let needed =
            HashSet::<_>::from_iter(needed.map(|subject| (subject.record.name.as_str(), subject.digest)));
        let mut subjects = audit::subjects_of(view);
        subjects.retain(|subject| needed.contains(&(subject.record.name.as_str(), subject.digest)));
        Ok((audit::run_within(view, &subjects, self.time_limit())?, chosen.absent))
    }

    /// The file at which SARIF places its results: the report that was audited, or else the lock.
    fn place(&self) -> PathBuf {
        let lock = || self.lists.locks(self.lock.as_deref(), &Lists::default(), &Selection::default());
        self.report.clone().unwrap_or_else(|| lock().map(|locks| locks.main).unwrap_or_default())
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let outcome = args.audit(console).and_then(|outcome| console.unless_store_failed().map(|()| outcome));
    // A failed run writes its file too, so that CI never shows that of an earlier one.
    if let Some(path) = &args.sarif {
        let text = match &outcome {
            Ok(found) => {
                sarif::report(&found.verdict, &found.audit.databases, &Places::in_file(&args.place()))
            }
            Err(error) => formats::sarif::error(error),
        };
        super::preflight::write(path, &text)?;
    }
    let outcome = outcome?;
    let Outcome { audit, site, update, verdict } = &outcome;
    for warning in &verdict.warnings {
        console.warn(warning);
    }
    let gate = verdict.gate.map(|gate| GateDocument { gate, failures: verdict.failures() });
    let doubts = verdict.other_doubts().collect();
    let document = Document { audit, doubts, waived: &verdict.waived, report: site, update, gate };
    console.result(verdict.passes(), &document, || {
        let parts = [
            audit_text::findings(audit),
            site.as_ref().map(audit_gate_text::site).unwrap_or_default(),
            audit_gate_text::doubts(verdict),
            audit_gate_text::waived(&verdict.waived),
            audit_text::summary(audit) + &audit_gate_text::beside_totals(verdict),
            update.as_ref().map(audit_gate_text::update).unwrap_or_default(),
            verdict.gate.map(|gate| audit_gate_text::gate(gate, verdict)).unwrap_or_default(),
        ];
        Vec::from_iter(parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty())).join("\n\n")
    })
}
