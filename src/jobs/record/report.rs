//! Reports what `record` has written into its list, and which entries lack a build for one of the
//! architectures.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::session::RecordSession;
use crate::check::needs::Needs;
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds;
use crate::net::failure::{Cause, Failure};
use crate::recording::guess::Guess;
use crate::recording::relay::{Recorded, Recording};
use crate::recording::{COMPONENT, Recorder, Session};
use crate::util::error::{Error, Result};

/// Asks the sources about the recorded entries that are not yet known to exist, such as a URL guessed for
/// another architecture. The session keeps the outcomes.
pub async fn check(run: &RecordSession, recorders: &[Rc<dyn Recorder>]) -> Result<()> {
    let known = run.known().await?;
    let plan = known.needs.plan.of_component(COMPONENT);
    // A name that this run has already fetched or asked about for an architecture is not asked about again.
    let is_settled = |name, arch| run.outcomes.borrow().contains_key(&(name, arch));
    let mut doubtful = plan.blank();
    for recorder in recorders.iter() {
        recorder.add_doubtful(&known, &plan, &is_settled, &mut doubtful);
    }
    let client = run.client.guarded(run.allowed.opened().guard(&plan.mirrors, ""));
    run.run(doubtful, client, Mode::DryRun).await.map(drop)
}

/// Builds the report from the recorded list and the outcomes so far.
pub async fn make(run: &RecordSession, recorders: &[Rc<dyn Recorder>]) -> Result<Recording> {
    let known = run.known().await?;
    let needs = Needs::of(known.needs.plan.of_component(COMPONENT));
    let mut rows = BTreeMap::new();
    let outcomes = run.outcomes.borrow();
    for (at, kind) in kinds::ALL.into_iter().enumerate() {
        for (name, arch) in kind.subjects(&needs) {
            let outcome = outcomes.get(&(name.clone(), arch));
            let row = rows.entry((at, name.clone())).or_insert_with(|| Recorded {
                kind: kind.words().noun,
                name,
                arches: Vec::new(),
                guess: false,
                no_build: BTreeMap::new(),
                unchecked: BTreeMap::new(),
            });
            row.arches.push(arch);
            // A guess is a name that was made by swapping the architecture in one that a client pulled. Its
            // outcome is `Resolved`, since `check` found it and nothing fetched it.
            row.guess |= outcome.is_some_and(|outcome| outcome.status == Status::Resolved)
                && Guess::of(&row.name, &needs.plan.arches).is_some();
            match outcome.and_then(|outcome| outcome.failure.as_ref()) {
                Some(failure) if is_lacking(failure) => row.no_build.insert(arch, why(failure)),
                Some(failure) => row.unchecked.insert(arch, why(failure)),
                None => None,
            };
        }
    }
    let file = run.list.0.clone();
    let recorded = rows.into_values().collect();
    let mut recording = Recording { file, recorded, never_pulled: Vec::new(), only_probed: Vec::new() };
    for recorder in recorders.iter() {
        recorder.remark(&known, &mut recording);
    }
    Ok(recording)
}

/// Whether a failure shows that there is no such build, rather than that a source could not be asked. One
/// source must have said so, and none may have failed in a way that could be temporary.
fn is_lacking(failure: &Failure) -> bool {
    let lacks = |cause| matches!(cause, Cause::LacksArch | Cause::WrongArch | Cause::Status(403 | 404 | 410));
    failure.causes().any(lacks) && failure.settled().is_ok()
}

/// The sources' answers as one message, without repeats.
fn why(failure: &Failure) -> String {
    let mut said = Vec::from_iter(failure.attempts.iter().map(|attempt| attempt.fault.to_string()));
    said.dedup();
    if said.is_empty() { Error::from(failure.clone()).to_string() } else { said.join("; ") }
}
