//! Holds what is needed against a store, down to each blob's presence and size.

use std::collections::HashMap;

use crate::kinds::chart::answer::Charts;
use crate::kinds::common::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::kinds::common::needs::{Needs, accepted, chart_subject, file_subject};
use crate::kinds::common::plan::{self, Want};
use crate::kinds::common::programs;
use crate::kinds::common::report::Report;
use crate::kinds::file::inspect;
use crate::model::digest::{Checksum, Mismatch};
use crate::model::manifest::Descriptor;
use crate::store::names::Names;
use crate::store::{Artifact, Index, Kind, REPAIR_HINT, Store};
use crate::util::error::{IoContext, Result};
use crate::util::sync;

pub struct Check<'a> {
    pub needs: &'a Needs,
    pub store: &'a Store,
    pub artifacts: &'a [Artifact],
    pub names: Names,
    pub holders: crate::kinds::image::answer::Holders<'a>,
    /// Under their own names, and under their alternates'.
    pub files: HashMap<&'a str, &'a Artifact>,
    pub deep: bool,
}

pub fn check(needs: &Needs, store: &Store, index: &Index, deep: bool, report: &mut Report) -> Result<()> {
    let held = || index.current().filter(|artifact| artifact.kind == Kind::File);
    let aliases = held().flat_map(|file| file.aliases.iter().map(move |alias| (alias.as_str(), file)));
    let files = aliases.chain(held().map(|file| (file.name.as_str(), file))).collect();
    let (artifacts, names) = (&index.artifacts[..], Names::new(&index.artifacts));
    let check = Check {
        needs,
        store,
        artifacts,
        holders: crate::kinds::image::answer::holders(&names, artifacts),
        names,
        files,
        deep,
    };
    side_by_side(&needs.images, report, |pull, report| {
        check.image(pull, report).unwrap_or_else(|problem| report.fail(&pull.subject, problem));
    });
    side_by_side(&needs.plan.files, report, |want, report| {
        check.file(want, report).unwrap_or_else(|problem| report.fail(&file_subject(want), problem));
    });
    let charts = Charts::of(index);
    for want in &needs.plan.charts {
        if let Err(problem) = charts.find(want, &needs.lock).and_then(|chart| check.whole(&chart.root)) {
            report.fail(&chart_subject(want), problem);
        }
    }
    needs.fail_ranges(Reason::NotStored, report);
    report.not_checked("the bytes of each stored blob (`stowage verify`)");
    crate::kinds::package::answer::in_store(needs, store, index, report)
}

/// Checks `items` on every core.
fn side_by_side<T: Sync>(items: &[T], report: &mut Report, check: impl Fn(&T, &mut Report) + Sync) {
    let findings = sync::map(items, sync::cores().min(16), |item| {
        let mut own = Report::default();
        check(item, &mut own);
        (own.missing, own.warnings)
    });
    for (missing, warnings) in findings {
        report.missing.extend(missing);
        report.warnings.extend(warnings);
    }
}

pub fn not_stored(message: impl Into<String>) -> Problem {
    Reason::NotStored.because(message).hint(DOWNLOAD)
}

pub fn differs(pinned: impl ToString, found: impl ToString) -> Problem {
    let mismatch = Mismatch { pinned: pinned.to_string(), found: found.to_string() };
    Reason::DigestMismatch.because(format!("{mismatch} in the store")).hint(DOWNLOAD)
}

impl Check<'_> {
    pub fn whole(&self, root: &Descriptor) -> Result<(), Problem> {
        let blobs =
            self.store.walk([root]).whole().map_err(|error| Reason::Corrupt.of(error).hint(REPAIR_HINT))?;
        for Descriptor { digest, size, .. } in
            blobs.iter().filter(|blob| !blob.walked).map(|blob| &blob.descriptor)
        {
            let message = match self.store.blob_size(digest) {
                Some(found) if found == *size => continue,
                Some(found) => format!("blob {digest} has {found} bytes, not {size}"),
                None => format!("the store lacks blob {digest}"),
            };
            return Err(Reason::Corrupt.because(message).hint(REPAIR_HINT));
        }
        Ok(())
    }

    fn file(&self, want: &Want<plan::File>, report: &mut Report) -> Result<(), Problem> {
        let file = self.files.get(want.url.name().as_str()).ok_or_else(|| not_stored("not in the store"))?;
        self.whole(&file.root)?;
        let (digest, subject) = (file.digest(), file_subject(want));
        let open = || self.store.open_blob(&digest).map_err(|error| Reason::Corrupt.of(error));
        let of_alternate = want.alternates.iter().any(|(_, own)| *own == Some(digest));
        if let Some(pin) =
            self.needs.lock.file_pin(want).filter(|pin| !of_alternate && !inspect::meets(file, pin.digest))
        {
            let found = match pin.digest {
                Checksum::Sha256(_) => Checksum::Sha256(digest),
                other => other
                    .measure(open()?)
                    .doing("read", &self.store.blob_path(&digest))
                    .map_err(|e| Reason::Corrupt.of(e))?,
            };
            if found != pin.digest {
                let excuse =
                    file.accepted.iter().find(|m| want.allow_mismatch && m.pinned == pin.digest.to_string());
                accepted(&subject, excuse.ok_or_else(|| differs(pin.digest, found))?, report);
            }
        }
        let start = inspect::start(open()?).map_err(|error| Reason::Corrupt.of(error))?;
        inspect::check_machine(&start, want.arch).map_err(|error| Reason::WrongArch.of(error))?;
        if self.deep {
            judge(programs::archive(self.store, &digest, want.arch), &subject, report)?;
        }
        Ok(())
    }
}

pub fn judge(
    verdict: Result<programs::Verdict>,
    subject: &Subject,
    report: &mut Report,
) -> Result<(), Problem> {
    let verdict = verdict.map_err(|error| Reason::Corrupt.of(error))?;
    for warning in verdict.warnings {
        report.warn(subject, "suspect-code", format!("{}: {warning}", subject.name));
    }
    if verdict.faults.is_empty() { Ok(()) } else { Err(Reason::WrongArch.because(verdict.faults.join("; "))) }
}
