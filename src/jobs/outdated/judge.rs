//! Asks the sources what is newer than one upgradable.
//!
//! The *candidates* are the newer versions that the sources list in the current one's shape. At each step they are
//! tried from the newest down, until one is complete, so most upgradables cost one trial for each step.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use futures_util::future::join_all;

use super::entries::{Entries, Trial};
use super::subjects::{Member, Subject, is_lead};
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::versions::shape::Shaped;
use crate::versions::{Choice, Doubt, Gap, Item, Lookup, Newer, PassedOver, Shortfall, Step, Survey};

/// How many versions of one step are tried at most.
const MAX_TRIALS: usize = 30;
/// After this many versions of one step that could not be judged, its older ones are left alone.
const MAX_FAILURES: usize = 3;

/// What a trial of one version has shown.
enum Verdict {
    Complete,
    Lacks(Vec<Gap>),
    Unknown(Error),
}

/// The work on one subject.
struct Judge<'a> {
    survey: &'a Survey<'a>,
    entries: &'a Entries<'a>,
    subject: &'a Subject,
    newer: Newer,
}

pub async fn newer<'a>(survey: &'a Survey<'a>, entries: &'a Entries<'a>, subject: &'a Subject) -> Newer {
    let mut judge = Judge { survey, entries, subject, newer: Newer::new(subject.upgradable.clone()) };
    judge.find_moved().await;
    match Shaped::parse(&subject.upgradable.current) {
        Some(current) => judge.find_newer(&current).await,
        None => judge.doubt(Doubt::lasting(why_no_version(subject))),
    }
    judge.newer
}

fn why_no_version(subject: &Subject) -> String {
    match subject.items().next().map(|item| &item.choice) {
        Some(Choice::Range(None)) => "the lock pins no one version for it".into(),
        Some(Choice::Content) => "it is named by its content, and has no version".into(),
        Some(Choice::Unlisted) => "no source lists its versions".into(),
        _ => format!("`{}` is not a version", subject.upgradable.current),
    }
}

impl Judge<'_> {
    fn doubt(&mut self, doubt: Doubt) {
        if !self.newer.doubts.contains(&doubt) {
            self.newer.doubts.push(doubt);
        }
    }

    async fn find_moved(&mut self) {
        let survey = self.survey;
        let mut all = BTreeSet::new();
        for moved in join_all(self.subject.items().map(|item| item.lookup.moved(survey))).await {
            match moved {
                Ok(moved) => all.extend(moved),
                Err(error) => self.doubt(Doubt::failure(error)),
            }
        }
        self.newer.moved = Vec::from_iter(all);
    }

    async fn find_newer(&mut self, current: &Shaped) {
        let mut candidates = self.candidates(current).await;
        candidates.sort_by(|left, right| right.compare(left));
        candidates.dedup();
        if self.subject.upgradable.is_kubernetes {
            let skips_a_minor = |other: &mut Shaped| match (&current.numbers[..], &other.numbers[..]) {
                ([major, minor, ..], [other_major, other_minor, ..]) => {
                    other_major != major || other_minor.saturating_sub(*minor) > 1
                }
                _ => true,
            };
            let later = Vec::from_iter(candidates.extract_if(.., skips_a_minor));
            self.newer.later = later.first().map(Shaped::to_string);
        }
        let limit = self.survey.limit;
        for step in Step::ALL.into_iter().filter(|step| *step <= limit) {
            let of_step = candidates.iter().filter(|other| current.step_to(other) == Some(step));
            self.try_in_turn(step, &Vec::from_iter(of_step)).await;
        }
    }

    /// The newer versions that any lead's sources list, written as `current` is.
    ///
    /// A complete version is in the list of every lead, so one whole list is enough to miss none.
    async fn candidates(&mut self, current: &Shaped) -> Vec<Shaped> {
        let mut leads = self.subject.leads();
        leads.sort_by_key(|lead| lead.is_listed_elsewhere);
        let mut seen = HashSet::new();
        leads.retain(|lead| seen.insert(&lead.label));
        let mut candidates = Vec::new();
        let mut doubts = Vec::new();
        let mut has_whole_list = false;
        for lead in &leads {
            let Some(own) = lead.version().and_then(Shaped::parse) else { continue };
            if has_whole_list && lead.is_listed_elsewhere {
                break;
            }
            let offered = lead.lookup.offered(self.survey).await;
            let (alike, others): (Vec<Shaped>, Vec<Shaped>) = offered
                .versions
                .iter()
                .filter_map(|text| Shaped::parse(text))
                .partition(|other| own.has_shape_of(other));
            let beyond = [
                newer_in_another_shape(&own, &alike, &others),
                newer_in_another_spelling(&own, &alike, &others),
                newer_beyond_variable(current, &own, &alike),
            ];
            for doubt in beyond.into_iter().flatten() {
                self.doubt(doubt);
            }
            let is_listed = !alike.is_empty() || others.contains(&own);
            let unlike =
                || Doubt::lasting(format!("{} lists no version that is written like `{own}`", lead.name));
            match offered.doubt.or_else(|| (!is_listed).then(unlike)) {
                Some(doubt) => doubts.push(doubt),
                None => has_whole_list = true,
            }
            candidates.extend(alike.iter().map(|other| current.with_numbers_of(other)));
        }
        if leads.is_empty() {
            doubts.push(Doubt::lasting("no source lists the versions of what it governs"));
        }
        for doubt in doubts.into_iter().filter(|_| !has_whole_list) {
            self.doubt(doubt);
        }
        candidates.retain(|other| current.step_to(other).is_some());
        candidates
    }

    /// Tries the candidates of one step, the newest first, until one is complete.
    async fn try_in_turn(&mut self, step: Step, candidates: &[&Shaped]) {
        let mut failures = 0;
        for (position, candidate) in candidates.iter().enumerate() {
            let version = candidate.to_string();
            if position == MAX_TRIALS || failures == MAX_FAILURES {
                let left = candidates.len() - position;
                self.doubt(Doubt::lasting(format!(
                    "{left} {step} versions, from {version} down, were not tried"
                )));
                return;
            }
            match self.try_version(candidate).await {
                Verdict::Complete => {
                    self.newer.complete.insert(step, version);
                    return;
                }
                Verdict::Lacks(lacks) => self.newer.passed_over.push(PassedOver { version, step, lacks }),
                Verdict::Unknown(error) => {
                    failures += 1;
                    self.doubt(Doubt::failure(error.context(format!("{version} could not be checked"))));
                }
            }
        }
    }

    async fn try_version(&self, candidate: &Shaped) -> Verdict {
        let mut lookups = Vec::new();
        for member in &self.subject.members {
            match self.changes_of(member, candidate) {
                Ok(changed) => lookups.extend(changed),
                Err(error) => return Verdict::Unknown(error),
            }
        }
        let answers =
            join_all(lookups.iter().map(|(_, lookup)| lookup.shortfalls(self.survey, &candidate.digits)))
                .await;
        let mut lacks = BTreeMap::<String, BTreeSet<Arch>>::new();
        let mut unknown = None;
        for ((arch, _), shortfalls) in lookups.iter().zip(answers) {
            for shortfall in shortfalls {
                match shortfall {
                    Shortfall::Lacks(name) => _ = lacks.entry(name).or_default().insert(*arch),
                    Shortfall::Unknown(error) => unknown = unknown.or(Some(error)),
                }
            }
        }
        if lacks.is_empty() {
            return unknown.map_or(Verdict::Complete, Verdict::Unknown);
        }
        Verdict::Lacks(lacks.into_iter().map(|(name, arches)| Gap { name, arches }).collect())
    }

    /// What a member would ask for at another version, and does not ask for now.
    fn changes_of(&self, member: &Member, candidate: &Shaped) -> Result<Vec<(Arch, Rc<dyn Lookup>)>> {
        let unmoved = |item: &Item| Error::failed(format!("{} does not change with it", item.label));
        let Some(position) = member.entry else {
            let moved = |item: &Item| {
                let version = Shaped::parse(item.version()?)?.with_numbers_of(candidate);
                Some((item.arch, item.lookup.at(&version.to_string())?))
            };
            return member.items.iter().map(|item| moved(item).ok_or_else(|| unmoved(item))).collect();
        };
        let old = &self.subject.upgradable.current;
        let trial = Trial { old, new: &candidate.to_string(), variable: self.subject.variable.as_ref() };
        let mut items =
            self.entries.items(&self.entries.all[position], Some(&trial), &self.survey.job.lock)?;
        // What comes from a path keeps its name, although the path may change.
        let is_same = |item: &Item| {
            item.choice != Choice::Own && member.items.iter().any(|now| now.label == item.label)
        };
        items.retain(|item| !is_same(item));
        let lead = Shaped::parse(old).and_then(|old| member.items.iter().find(|item| is_lead(item, &old)));
        match lead {
            Some(lead) if items.is_empty() && trial.variable.is_none() => Err(unmoved(lead)),
            _ => Ok(items.into_iter().map(|item| (item.arch, item.lookup)).collect()),
        }
    }
}

/// Notes that the newest versions have another suffix, as when `-alpine3.19` has given way to `-alpine3.21`.
fn newer_in_another_shape(own: &Shaped, alike: &[Shaped], others: &[Shaped]) -> Option<Doubt> {
    let newest =
        others.iter().filter(|other| own.is_akin_to(other)).max_by_key(|other| other.rank_with_suffix())?;
    let is_ahead =
        alike.iter().chain([own]).all(|other| other.rank_with_suffix() < newest.rank_with_suffix());
    is_ahead.then(|| Doubt::lasting(format!("{newest} is newer than {own}, but has another suffix")))
}

/// Notes that the only newer versions are spelled otherwise, as when `v1.10.0` has followed `1.9.0`.
fn newer_in_another_spelling(own: &Shaped, alike: &[Shaped], others: &[Shaped]) -> Option<Doubt> {
    if alike.iter().any(|other| own.step_to(other).is_some()) {
        return None;
    }
    // Those that are akin are noted as having another suffix.
    let respelled = others.iter().filter(|other| own.is_respelled_as(other) && !own.is_akin_to(other));
    let newest = respelled.max_by(|left, right| left.compare(right))?;
    let is_ahead = own.numbers < newest.numbers;
    is_ahead.then(|| Doubt::lasting(format!("{newest} is newer than {own}, but is written otherwise")))
}

/// Notes that no value of a variable gives a lead its newest version, as none makes `1.0.0-r4` of `${version}-r3`.
fn newer_beyond_variable(current: &Shaped, own: &Shaped, alike: &[Shaped]) -> Option<Doubt> {
    let newer = alike.iter().filter(|other| own.step_to(other).is_some());
    let newest = newer.max_by(|left, right| left.compare(right))?;
    let value = current.with_numbers_of(newest);
    let is_reached = current.step_to(&value).is_some() && own.with_numbers_of(&value) == *newest;
    (!is_reached).then(|| {
        Doubt::lasting(format!("{newest} is newer than {own}, but differs in a part that the variable lacks"))
    })
}
