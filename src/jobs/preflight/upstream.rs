//! Holds what is needed against its sources, by a download that only asks.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::jobs::download::{self, Options};
use crate::kinds::common::finding::{Reason, Subject};
use crate::kinds::common::needs::Needs;
use crate::kinds::common::report::Report;
use crate::net::failure::{Cause, Failure};
use crate::net::http::Client;
use crate::store::Kind;
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::util::sync::Shared;

#[derive(Default)]
struct Warnings(Shared<Vec<String>>);

impl Reporter for Warnings {
    fn warn(&self, message: &str) {
        self.0.get().push(message.to_owned());
    }
}

pub async fn check(needs: &Needs, lock: Option<&Path>, client: &Client, report: &mut Report) -> Result<()> {
    let mut plan = needs.plan.clone();
    plan.images.extend(needs.ranges.iter().cloned());

    plan.merge_equal()?;
    let warnings = Arc::new(Warnings::default());
    let options = Options::probe(lock.map(Path::to_owned).unwrap_or_default());
    let probed = download::run(plan, options, client.clone(), warnings.clone()).await?;

    let used: HashMap<_, _> =
        needs.images.iter().map(|pull| ((pull.image.name(), pull.arch), &pull.subject)).collect();
    let mut named: HashMap<&str, (&'static str, &Origin)> = HashMap::new();
    for outcome in &probed.outcomes {
        let kind =
            if matches!(outcome.kind, Kind::Deb | Kind::Rpm) { "package" } else { outcome.kind.name() };
        named.insert(&outcome.name, (kind, &outcome.origin));
        if let Some(failure) = &outcome.failure {
            let own = Subject::new(kind, &outcome.name, outcome.arch, &outcome.origin);
            let subject = used.get(&(outcome.name.clone(), outcome.arch)).copied().unwrap_or(&own);
            report.fail(subject, reason(failure).of(failure.clone()));
        }
    }
    for message in warnings.0.get().iter() {
        let mut words = message.split(' ').map(|word| word.trim_end_matches([':', ',', ';']));
        let subject = match words.find_map(|word| named.get_key_value(word)) {
            Some((name, (kind, origin))) => Subject::new(kind, name, None, origin),
            None => Subject { kind: "list", name: "upstream".into(), arch: None, found_in: Vec::new() },
        };
        report.warn(&subject, "source-changed", message);
    }
    Ok(())
}

fn reason(failure: &Failure) -> Reason {
    let any = |wanted: fn(Cause) -> bool| failure.causes().any(wanted);
    if any(|cause| matches!(cause, Cause::WrongArch | Cause::LacksArch)) {
        Reason::WrongArch
    } else if any(|cause| matches!(cause, Cause::WrongBytes(_))) {
        Reason::DigestMismatch
    } else {
        Reason::NotUpstream
    }
}
