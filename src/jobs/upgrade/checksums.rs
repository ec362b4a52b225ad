//! Brings up to date the checksums and digests that moved entries state.
//!
//! A checksum is *stale* if what it is the checksum of has another name than before the move. Its kind finds the
//! new one at the entry's sources. That is written where the old one stood: in the entry, or in a variable.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Request;
use crate::fetch::job::Job;
use crate::fetch::options::{CodeCheck, Mode, Options};
use crate::fetch::stated::{Restating, StatedChecksum};
use crate::kinds;
use crate::lists::edit::drafts::Drafts;
use crate::lock::files::Locks;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::Store;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::harmless::redact;
use crate::util::yaml::spans::Scalar;

/// One checksum that was replaced.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Restated {
    #[serde(flatten)]
    pub origin: Origin,
    /// What it is now the checksum of.
    pub name: String,
    pub from: String,
    pub to: String,
}

/// One stated checksum, before and after its entry has moved.
type Stale<'a> = (&'a StatedChecksum<'a>, &'a StatedChecksum<'a>);

/// What must be found out only once, although several entries or architectures may state it.
type Question<'a> = (&'a str, &'a str, Option<Arch>);

fn question<'a>(stated: &'a StatedChecksum<'_>) -> Question<'a> {
    (&stated.subject, &stated.hex, stated.varies_by_arch.then_some(stated.arch))
}

/// Returns the `moved` lists with their new checksums, and those. Fails with an error for each that was not found.
pub async fn restate(
    request: &Request<'_>,
    moved: Lists,
    drafts: &mut Drafts,
) -> Result<(Lists, Vec<Restated>), Vec<Error>> {
    let alone = |error| vec![error];
    let whole = request.lists.whole(&request.selection);
    let shares = request.lists.shares(&whole, &request.options.scan).map_err(alone)?;
    let old_entries = Entries::of(request.lists, &shares).map_err(alone)?;
    let mut new_entries = Entries::of(&moved, &shares).map_err(alone)?;
    (request.add_mirrors)(&mut new_entries.wanted.mirrors).map_err(alone)?;
    let before = old_entries.stated();
    let after = new_entries.stated();
    if before.len() != after.len() {
        return Err(alone(entangled()));
    }
    let stale = Vec::from_iter(before.iter().zip(&after).filter(|(old, new)| old.subject != new.subject));
    if stale.is_empty() {
        return Ok((moved, Vec::new()));
    }

    let answers = look_up(request, &new_entries.wanted, &stale).await?;
    let mut expected = Vec::new();
    let mut restated = Vec::new();
    for (old, new) in before.iter().zip(&after) {
        let answer = answers.get(&question(new)).filter(|_| old.subject != new.subject);
        let hex = answer.unwrap_or(&new.hex);
        if *hex != new.hex {
            write(&moved, new, hex, drafts).map_err(alone)?;
            let name = redact(&new.subject).into();
            restated.push(Restated {
                origin: new.origin.clone(),
                name,
                from: new.hex.clone(),
                to: hex.clone(),
            });
        }
        expected.push(hex.as_str());
    }
    restated.sort();
    restated.dedup();
    let lists = drafts.apply(&moved).map_err(alone)?;
    check(&lists, &shares, &expected).map_err(alone)?;
    Ok((lists, restated))
}

/// A want for each entry and architecture. Equal ones are not merged, since until all checksums are up to date,
/// two entries may disagree.
#[derive(Default)]
struct Entries {
    wanted: Plan,
    /// For the architectures that `--arch` leaves out.
    left_out: Plan,
}

impl Entries {
    fn of(lists: &Lists, shares: &[Selection]) -> Result<Self> {
        let mut entries = Self::default();
        for share in shares {
            let own = lists.unmerged_wants(share)?;
            entries.wanted.extend(&own);
            entries.wanted.mirrors = own.mirrors;
        }
        if let [share] = shares
            && !share.arches.is_empty()
            && !lists.has_sites()
        {
            let mut arches = lists.architectures()?;
            arches.retain(|arch| !share.arches.contains(arch));
            if !arches.is_empty() {
                // The lists need not resolve for an architecture that the run is not for.
                entries.left_out =
                    lists.unmerged_wants(&Selection { arches, ..Selection::default() }).unwrap_or_default();
            }
        }
        Ok(entries)
    }

    /// The checksums of the wanted architectures, and those that are written for another one alone.
    fn stated(&self) -> Vec<StatedChecksum<'_>> {
        let mut stated = stated_in(&self.wanted);
        let known = HashSet::<_>::from_iter(stated.iter().map(|one| (one.origin.clone(), one.hex.clone())));
        let mut others = stated_in(&self.left_out);
        others.retain(|one| !known.contains(&(one.origin.clone(), one.hex.clone())));
        stated.extend(others);
        stated
    }
}

fn stated_in(plan: &Plan) -> Vec<StatedChecksum<'_>> {
    kinds::ALL.into_iter().flat_map(|kind| kind.stated_checksums(plan)).collect()
}

/// Asks the sources for the digits of each stale checksum. One that cannot be computed has no answer.
async fn look_up<'a>(
    request: &Request<'_>,
    entries: &Plan,
    stale: &[Stale<'a>],
) -> Result<HashMap<Question<'a>, String>, Vec<Error>> {
    let alone = |error| vec![error];
    let scratch = tempfile::tempdir().doing("write in", &std::env::temp_dir()).map_err(alone)?;
    let fetching = &scratch_job(request, entries, Mode::Fetch, scratch.path()).map_err(alone)?;
    let resolving = &scratch_job(request, entries, Mode::DryRun, scratch.path()).map_err(alone)?;
    let questions = HashMap::<_, _>::from_iter(stale.iter().map(|pair| (question(pair.1), *pair)));
    let asked = stream::iter(questions.into_values()).map(|(old, new)| async move {
        let with = Restating { resolving, fetching, left_behind: &old.alternates & &new.alternates };
        let answer = new.source.current(&with).await;
        (new, answer)
    });
    let mut answers = HashMap::new();
    let mut errors = Vec::new();
    for (stated, answer) in asked.buffer_unordered(request.client.jobs()).collect::<Vec<_>>().await {
        let StatedChecksum { origin, subject, .. } = stated;
        match answer {
            Ok(Some(hex)) => drop(answers.insert(question(stated), hex)),
            Ok(None) => request.reporter.warn(&format!(
                "{origin}: {subject} keeps a checksum of its old version, which is never checked; remove it"
            )),
            Err(failure) => {
                let error = Error::from(failure).context(format!("the checksum of {subject}"));
                errors.push(error.at(origin.clone()));
            }
        }
    }
    errors.sort_by_key(Error::to_string);
    if errors.is_empty() { Ok(answers) } else { Err(errors) }
}

/// A job with no pins, whose store is in `folder`.
fn scratch_job(request: &Request<'_>, entries: &Plan, mode: Mode, folder: &Path) -> Result<Job> {
    let options =
        Options { mode, store: Store::at(folder), code_check: CodeCheck::Nothing, ..Options::default() };
    Job::start(options, Locks::default(), entries, request.client.clone(), request.reporter.clone())
}

/// Puts `hex` in the place of a stale checksum.
fn write(lists: &Lists, stale: &StatedChecksum<'_>, hex: &str, drafts: &mut Drafts) -> Result<()> {
    let position = |text: &str| text.to_ascii_lowercase().find(&stale.hex);
    let is_for_other_arch = |scalar: &Scalar| scalar.key.parse::<Arch>().is_ok_and(|arch| arch != stale.arch);
    let has_it = |scalar: &Scalar| position(&scalar.text).is_some() && !is_for_other_arch(scalar);
    let mut origins = vec![stale.origin.clone()];
    if drafts.holding(&stale.origin, has_it)?.is_empty() {
        origins = variables(lists, stale.arch, |value| position(value).is_some());
    }
    for origin in &origins {
        for scalar in drafts.holding(origin, has_it)?.into_iter().flatten().filter(has_it) {
            let Some(start) = position(&scalar.text) else { continue };
            let mut text = scalar.text.clone();
            text.replace_range(start..start + stale.hex.len(), hex);
            drafts.change(origin, &scalar, &text)?;
        }
    }
    Ok(())
}

/// Where the variables for `arch` are set whose values are `wanted`.
fn variables(lists: &Lists, arch: Arch, wanted: impl Fn(&str) -> bool) -> Vec<Origin> {
    let mut origins = Vec::new();
    for source in lists.sources.iter().filter(|source| source.arch.is_none_or(|own| own == arch)) {
        let of_components = source.list.components.values().flat_map(|block| block.vars.values());
        let values = source.list.vars.values().chain(of_components);
        origins.extend(values.filter(|value| wanted(value.as_str())).map(|value| source.at(value.line)));
    }
    origins
}

/// Fails unless the edited lists state the `expected` checksums, also for the entries that have not moved.
fn check(lists: &Lists, shares: &[Selection], expected: &[&str]) -> Result<()> {
    let entries = Entries::of(lists, shares)?;
    let found = entries.stated();
    if found.len() != expected.len() {
        return Err(entangled());
    }
    match found.iter().zip(expected).find(|(found, expected)| found.hex != **expected) {
        Some((wrong, _)) => Err(entangled().context(&wrong.subject).at(wrong.origin.clone())),
        None => Ok(()),
    }
}

fn entangled() -> Error {
    Error::invalid(
        "a checksum cannot be changed by itself, since it is shared or put together from variables",
    )
    .hint("write each checksum out in its own entry, and give that a line of its own")
}
