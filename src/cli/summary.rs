//! Prints the summary at the end of `download` and `lock`: each failure, and what each architecture got.
//!
//! An [`Outcome`] is the result for one entry on one architecture. The run's [`Mode`] is `Fetch` for
//! `download`, `DryRun` for `download --dry-run`, and `Pin` for `lock`.

use std::time::Duration;

use serde_json::json;

use super::console::{Console, table};
use super::lock_preview::LockPreview;
use crate::contents::tally::Tally;
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::{Outcome, Status, Summary};
use crate::kinds::{self, ArtifactKind};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, join, size, some_of, time_and_rate};

/// Prints the failures and the summary. Returns whether the run succeeded.
pub fn show(report: &Summary, options: &Options, console: &Console) -> Result<bool> {
    let (failed, artifacts): (Vec<&Outcome>, Vec<&Outcome>) =
        report.outcomes.iter().partition(|outcome| outcome.failure.is_some());
    let explain = |outcome: &Outcome| Error::from(outcome.failure.clone().unwrap_or_default());
    // An entry that fails in the same way on several architectures gets one error.
    for alike in failed
        .chunk_by(|left, right| left.name == right.name && explain(left).message == explain(right).message)
    {
        let what = format!("{} for {}", alike[0].name, join(alike.iter().map(|outcome| outcome.arch)));
        console.error(&explain(alike[0]).context(what).at(alike[0].origin.clone()));
    }
    for error in report.errors.iter() {
        console.error(error);
    }

    let failures = failed.iter().filter_map(|outcome| {
        let failure = outcome.failure.as_ref()?;
        let error = failure.headline().at(outcome.origin.clone());
        Some(json!({"kind": outcome.kind, "ref": outcome.name, "arch": outcome.arch, "error": error, "sources": failure.attempts}))
    });
    let preview = options.lock.is_held_back().then(|| LockPreview::of(&options.lock)).transpose()?;
    // The document is large, so it is built only if it will be printed.
    let mut document = if console.json() {
        json!({
            "artifacts": artifacts,
            "failures": failures.collect::<Vec<_>>(),
            "errors": report.errors,
            "needs_login": report.needs_login,
            "size": report.bytes,
            "seconds": console.elapsed().as_secs_f64(),
            "manifest_requests": report.manifest_requests,
            "dry_run": options.mode == Mode::DryRun || preview.is_some(),
            "lock": {"path": options.lock.main.display().to_string(), "changed": report.lock_changed},
        })
    } else {
        json!({})
    };
    if let Some(tally) = &report.sboms {
        document["sboms"] = json!(tally);
    }
    if let Some(preview) = preview {
        document["would_change"] = json!(preview);
        let failures = failed.len() + report.errors.len();
        return console.result(report.ok(), &document, || preview.text(failures));
    }
    console.result(report.ok(), &document, || text(report, options, console.elapsed()))
}

/// The summary for people: a table with a row for each architecture, and a line on the store and the lock.
fn text(report: &Summary, options: &Options, time: Duration) -> String {
    let with = |status: Status| report.outcomes.iter().filter(move |outcome| outcome.status == status);
    let mut text = String::new();
    // In a dry run, `Resolved` is an entry that was found and would be fetched.
    if options.mode == Mode::DryRun && with(Status::Resolved).next().is_some() {
        let rows = with(Status::Resolved).map(|outcome| {
            [
                outcome.kind.to_string(),
                outcome.name.clone(),
                outcome.arch.to_string(),
                outcome.size.map_or("?".into(), size),
            ]
        });
        text = table(["KIND", "WOULD FETCH", "ARCH", "SIZE"], rows) + "\n";
    }
    // The first four kinds always get a column, so that those keep their places. The others get one only if
    // they occur.
    let is_shown = |(at, kind): &(usize, &dyn ArtifactKind)| {
        *at < 4 || report.outcomes.iter().any(|outcome| kind.records().contains(&outcome.kind))
    };
    let shown = Vec::from_iter(kinds::ALL.into_iter().enumerate().filter(is_shown).map(|(_, kind)| kind));
    let rows = report.arches.iter().map(|&arch| {
        let (failed, got): (Vec<&Outcome>, Vec<&Outcome>) = report
            .outcomes
            .iter()
            .filter(|outcome| outcome.arch == arch)
            .partition(|outcome| outcome.status == Status::Failed);
        let counts = shown.iter().map(|kind| {
            got.iter().filter(|outcome| kind.records().contains(&outcome.kind)).count().to_string()
        });
        let bytes = got.iter().filter_map(|outcome| outcome.size).fold(0, u64::saturating_add);
        // `lock` fetches no layers or packages, so it shows no size.
        let bytes = if options.mode == Mode::Pin { "-".into() } else { size(bytes) };
        [vec![arch.to_string()], counts.collect(), vec![bytes, failed.len().to_string()]].concat()
    });
    let sections = Vec::from_iter(shown.iter().map(|kind| kind.words().section.to_uppercase()));
    text += &table(
        ["ARCH"].into_iter().chain(sections.iter().map(String::as_str)).chain(["SIZE", "FAILED"]),
        rows,
    );
    let bytes = size(report.bytes);
    let store = &options.store;
    let lock = options.lock.main.display();
    let lock = format!("{lock} {}", if report.lock_changed { "was updated" } else { "is unchanged" });
    text += &match options.mode {
        Mode::Fetch if report.bytes == 0 && with(Status::Fetched).next().is_none() => {
            format!("\nNothing new in {store}; {lock}.\n")
        }
        Mode::Fetch => {
            format!("\nFetched {bytes} into {store} {}; {lock}.\n", time_and_rate(report.bytes, time))
        }
        Mode::Pin => format!("\n{lock}.\n"),
        Mode::DryRun | Mode::Probe => format!("\nWould fetch {bytes} into {store}. Nothing was written.\n"),
    };
    if options.mode == Mode::DryRun && !report.manifest_requests.is_empty() {
        let each = report
            .manifest_requests
            .iter()
            .map(|(registry, number)| format!("{} at {registry}", count(*number, "manifest request")));
        text += &format!("That takes {}, and one for each signature or SBOM.\n", join(each));
    }
    text.extend(report.sboms.as_ref().map(sboms_text));
    if !report.needs_login.is_empty() {
        text += &format!(
            "Marked as needing a login, so that `serve` does not give it to all: {}.\n",
            some_of(&report.needs_login, 5)
        );
    }
    match with(Status::Failed).count() + report.errors.len() {
        0 => text,
        failures => text + &format!("{}; see above.\n", count(failures, "failure")),
    }
}

/// A line on the SBOMs, and one for each image or file that was not looked into.
fn sboms_text(tally: &Tally) -> String {
    let Tally { made, from_publishers, present, not_looked_into } = tally;
    let mut text =
        format!("SBOMs: {made} made, {from_publishers} from publishers, {present} in the store already.\n");
    if !not_looked_into.is_empty() {
        text += "Not looked into:\n";
    }
    for gap in not_looked_into {
        let arches =
            if gap.arches.is_empty() { String::new() } else { format!(" for {}", join(&gap.arches)) };
        text += &format!("  {}{arches}: {}\n", gap.name, gap.why);
    }
    text
}
