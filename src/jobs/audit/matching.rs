//! The audit itself: reads the subjects and the databases, has osv-scanner match them, and makes the findings.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::advisory::Advisory;
use super::database::{Asked, Excerpt};
use super::ecosystem::Query;
use super::findings::{Audit, Blindness, Severity, SubjectName, Vulnerability};
use super::inventory::{Gaps, Inventory, Item};
use super::scanner::{Group, Scanner, unusable};
use crate::contents::Subject;
use crate::model::digest::Digest;
use crate::plan::advisories::ecosystem_of;
use crate::store::View;
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync;
use crate::util::wording::timestamp;

/// How long osv-scanner may take, unless the user says otherwise.
pub const TIME_LIMIT: Duration = Duration::from_secs(600);
/// A release whose last advisory is this much older than its database is no longer looked after.
const ABANDONED_AFTER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The subjects of all a store's records. Superseded ones count, since a node may still run them.
pub fn subjects_of(view: &View) -> Vec<Subject<'_>> {
    view.artifacts.iter().flat_map(crate::kinds::subjects).collect()
}

/// Audits `subjects` with the databases in `view`. Fails if there is none, or if osv-scanner is missing or fails.
pub fn run(view: &View, subjects: &[Subject<'_>]) -> Result<Audit> {
    run_within(view, subjects, TIME_LIMIT)
}

/// Like [`run`], with another time limit for osv-scanner.
pub fn run_within(view: &View, subjects: &[Subject<'_>], time_limit: Duration) -> Result<Audit> {
    let databases = databases_in(view)?;
    let scanner = Scanner::find()?;
    let subjects =
        Vec::from_iter(subjects.iter().filter(|subject| ecosystem_of(&subject.record.name).is_none()));
    let mut inventories = sync::map(&subjects, sync::cores(), |subject| Inventory::of(view, subject));
    let gaps = Vec::from_iter(inventories.iter_mut().map(|inventory| std::mem::take(&mut inventory.gaps)));
    let queries =
        BTreeSet::from_iter(inventories.iter().flat_map(|one| one.items.keys()).map(|item| &item.query));
    let mut asked = Asked::default();
    for query in &queries {
        asked.add(query);
    }

    let work = tempfile::Builder::new().prefix("stowage-audit-").tempdir();
    let work = work.doing("create a folder in", &std::env::temp_dir())?;
    let excerpts = sync::try_map(&databases, sync::cores(), |(name, digest)| {
        Excerpt::read(&view.store, name, *digest, &asked, work.path())
    })?;
    // A package that no advisory names is unaffected in every version.
    let mut suspects = queries.clone();
    suspects.retain(|query| !query.version.is_empty() && is_named(&excerpts, query));
    let matches = scanner.run(&suspects, &excerpts, work.path(), time_limit)?;

    let mut audit = Audit::default();
    for (inventory, gaps) in inventories.iter().zip(gaps) {
        audit.add_subject(inventory, gaps, &excerpts, &matches)?;
    }
    audit.packages = queries.iter().filter(|query| covering(&excerpts, query).is_some()).count();
    for mut excerpt in excerpts {
        excerpt.database.used = !excerpt.coverage.is_empty();
        audit.databases.push(excerpt.database);
    }
    audit.sort();
    Ok(audit)
}

/// The ecosystem and the digest of each database that a store has.
fn databases_in(view: &View) -> Result<Vec<(&'static str, Digest)>> {
    let mut all = Vec::from_iter(
        view.current().filter_map(|record| Some((ecosystem_of(&record.name)?, record.digest()))),
    );
    if all.is_empty() {
        return Err(Error::failed("the store has no database of advisories").hint(
            "name the ecosystems in a list, as in `advisories: [Go, Debian, Alpine]`, and run `stowage download --sbom`",
        ));
    }
    all.sort();
    Ok(all)
}

/// The excerpt that has advisories for a query's ecosystem.
fn covering<'a>(excerpts: &'a [Excerpt], query: &Query) -> Option<&'a Excerpt> {
    excerpts.iter().find(|excerpt| excerpt.coverage.contains_key(&query.ecosystem))
}

/// Whether any advisory names a query's package, in whatever version.
fn is_named(excerpts: &[Excerpt], query: &Query) -> bool {
    covering(excerpts, query)
        .is_some_and(|excerpt| excerpt.coverage[&query.ecosystem].named.contains(&query.name))
}

/// Why the databases may lack advisories for a query's ecosystem.
fn lack_of_coverage(excerpts: &[Excerpt], query: &Query) -> Option<String> {
    let ecosystem = &query.ecosystem;
    let name = ecosystem.database;
    let Some(excerpt) = excerpts.iter().find(|excerpt| excerpt.database.name == name) else {
        return Some(format!("the store has no database for {name}; add `{name}` to `advisories:`"));
    };
    let Some(coverage) = excerpt.coverage.get(ecosystem) else {
        return Some(format!("the database for {name} has no advisory for {ecosystem}"));
    };
    let last = coverage.last_published.filter(|_| ecosystem.release.is_some())?;
    (last + ABANDONED_AFTER < excerpt.database.newest).then(|| {
        format!(
            "{ecosystem} has had no new advisory since {}, so its support may have ended",
            timestamp(last)
        )
    })
}

impl Audit {
    fn add_subject(
        &mut self,
        inventory: &Inventory,
        mut gaps: Gaps,
        excerpts: &[Excerpt],
        matches: &HashMap<&Query, Vec<Group>>,
    ) -> Result<()> {
        let mut is_matched = false;
        for (item, locations) in &inventory.items {
            if let Some(reason) = lack_of_coverage(excerpts, &item.query) {
                gaps.add(Blindness::NoDatabase, reason, Some(&item.name));
            }
            let Some(excerpt) = covering(excerpts, &item.query) else { continue };
            is_matched = true;
            if item.has_vague_version && is_named(excerpts, &item.query) {
                let reason = "there are advisories for these packages, and their versions are not known";
                gaps.add(Blindness::NoVersion, reason, Some(&item.name));
            }
            for group in matches.get(&item.query).into_iter().flatten() {
                self.vulnerabilities.push(vulnerability(
                    &inventory.subject,
                    item,
                    locations,
                    group,
                    excerpt,
                )?);
            }
        }
        self.subjects += usize::from(is_matched);
        self.by_name_only += usize::from(is_matched && inventory.is_by_name_only);
        self.not_looked_into.extend(gaps.of(&inventory.subject));
        self.corrected.extend(inventory.corrected.iter().cloned());
        Ok(())
    }

    fn sort(&mut self) {
        fn order(found: &Vulnerability) -> (Reverse<Option<Severity>>, &str, &str, &str, &SubjectName) {
            (Reverse(found.severity), &found.id, &found.package, &found.version, &found.subject)
        }
        self.vulnerabilities.sort_by(|left, right| order(left).cmp(&order(right)));
        self.not_looked_into.sort();
        self.corrected.sort();
    }
}

/// One finding, from a group of advisories that affect an item.
fn vulnerability(
    subject: &SubjectName,
    item: &Item,
    locations: &BTreeSet<String>,
    group: &Group,
    excerpt: &Excerpt,
) -> Result<Vulnerability> {
    let query = &item.query;
    let advisories: Option<Vec<&Advisory>> = group.ids.iter().map(|id| excerpt.advisories.get(id)).collect();
    let advisories = advisories.filter(|all| !all.is_empty());
    let advisories =
        advisories.ok_or_else(|| unusable(format!("it has an unknown advisory for {}", query.name)))?;
    let first = advisories[0];
    let mut aliases = BTreeSet::from_iter(&group.ids);
    for advisory in &advisories {
        aliases.extend(advisory.other_names(query));
    }
    aliases.remove(&first.id);
    let score = group.max_severity.parse::<f64>().ok().filter(|score| *score >= 0.0);
    let stated = advisories.iter().filter_map(|advisory| advisory.stated_severity(query)).max();
    // The finding goes only once each of its advisories is fixed.
    let fixes: Option<Vec<&str>> = advisories.iter().map(|advisory| advisory.fix_for(query)).collect();
    let fixed = fixes.into_iter().flatten().max_by(|left, right| query.ecosystem.compare(left, right));
    Ok(Vulnerability {
        id: first.id.clone(),
        aliases: aliases.into_iter().cloned().collect(),
        summary: first.summary.clone(),
        severity: score.map(Severity::of_score).max(stated),
        score,
        ecosystem: query.ecosystem.to_string(),
        package: item.name.clone(),
        version: item.version.clone(),
        fixed: fixed.map(str::to_owned),
        locations: locations.iter().cloned().collect(),
        subject: subject.clone(),
    })
}
