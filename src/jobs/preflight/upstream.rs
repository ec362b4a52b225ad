//! `preflight --upstream`: checks that the registries and servers on the internet still have all that is
//! needed.
//!
//! It runs the download job in a mode that only asks, so it chooses sources and honours the lock file just as
//! a download would. That job's failures and warnings become the report's.

use std::collections::HashMap;
use std::sync::Arc;

use crate::check::finding::{Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::fetch::options::{Mode, Options};
use crate::jobs::download;
use crate::kinds;
use crate::lock::files::LockFiles;
use crate::net::failure::{Cause, Failure};
use crate::net::http::Client;
use crate::util::error::{Code, Origin, Result};
use crate::util::progress::Silent;

/// Adds a failure to `report` for each entry that its sources do not supply, and a warning for each that they
/// have changed.
pub async fn check(needs: &Needs, lock: LockFiles, client: &Client, report: &mut Report) -> Result<()> {
    let options = Options { mode: Mode::Probe, lock, ..Options::default() };
    let probed = download::run(needs.whole_plan()?, options, client.clone(), Arc::new(Silent)).await?;
    // For an image, a failure should name each place that uses it, and the download knows only the first.
    let used = HashMap::<_, _>::from_iter(kinds::ALL.into_iter().flat_map(|kind| kind.places(needs)));
    let mut named: HashMap<&str, (&'static str, &Origin)> = HashMap::new();
    for outcome in &probed.outcomes {
        let kind = kinds::of(outcome.kind).words().noun;
        named.insert(&outcome.name, (kind, &outcome.origin));
        if let Some(failure) = &outcome.failure {
            let own = Subject::new(kind, &outcome.name, outcome.arch, &outcome.origin);
            let subject = used.get(&(outcome.name.clone(), outcome.arch)).copied().unwrap_or(&own);
            report.fail(subject, reason(failure).of(failure.clone()));
        }
    }
    for (name, message) in &probed.warnings {
        let subject = match named.get(name.as_str()) {
            Some((kind, origin)) => Subject::new(kind, name, None, origin),
            None => Subject { kind: "list", name: "upstream".into(), arch: None, found_in: Vec::new() },
        };
        report.warn(&subject, "source-changed", message);
    }
    Ok(())
}

fn reason(failure: &Failure) -> Reason {
    let any = |wanted: fn(Cause) -> bool| failure.causes().any(wanted);
    if failure.headline().code == Some(Code::NotSigned) {
        Reason::NotSigned
    } else if any(|cause| matches!(cause, Cause::WrongArch | Cause::LacksArch)) {
        Reason::WrongArch
    } else if any(|cause| matches!(cause, Cause::WrongBytes(_))) {
        Reason::DigestMismatch
    } else {
        Reason::NotUpstream
    }
}
