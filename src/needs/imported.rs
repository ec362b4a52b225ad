//! The needs that bundles have brought, as the store keeps them: the latest under each label.
//!
//! A need is a bundle's statement that its artifacts are all that some lists require, and its label is the
//! name that `export --label` gave it. A later bundle from the same lists is a new *edition*, and replaces
//! the need. What a replaced need named is remembered, so that `gc` can tell it from what no need has ever
//! named.
//!
//! A site behind the air gap has no lists, so `preflight --imported` and `gc --unlisted --imported` go by
//! these needs. A need consists of its *claim* (its label, time and architectures, and which lists it is
//! from) and its *records*, which are its artifacts' entries in the store's index.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::claim::{Claim, DEFAULT_LABEL};
use crate::model::digest::Digest;
use crate::store::{Artifact, Cause, Committed, Index, Kind, Part, StateBlobs, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{join, some_of};

const FORMAT_VERSION: u32 = 2;

/// The records of one bundle of `export --listed`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Need {
    pub claim: Claim,
    /// The name of the bundle that said so.
    pub bundle: String,
    /// The records as an OCI index, which is parsed only when they are asked for.
    index: Box<RawValue>,
}

impl Need {
    pub fn new(claim: Claim, bundle: String, mut artifacts: Vec<Artifact>) -> Result<Self> {
        // No client needs an SBOM.
        for record in &mut artifacts {
            record.sboms.clear();
        }
        let index = serde_json::from_slice(&Index { artifacts, foreign: Vec::new() }.to_bytes()?);
        Ok(Self { claim, bundle, index: index.map_err(|cause| Error::failed(cause.to_string()))? })
    }

    pub fn artifacts(&self) -> Result<Vec<Artifact>> {
        Ok(Index::parse(self.index.get().as_bytes())?.artifacts)
    }
}

/// A need that an import has set, with how many artifacts it has and had.
#[derive(Debug, Serialize)]
pub struct Taken {
    pub label: String,
    pub artifacts: usize,
    pub before: Option<usize>,
}

/// The content that needs have named: by kind and name, the digests of the artifacts and of their platforms.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NamedContent(BTreeMap<Kind, BTreeMap<String, BTreeSet<Digest>>>);

impl NamedContent {
    fn digests_of(&mut self, kind: Kind, name: &str) -> &mut BTreeSet<Digest> {
        self.0.entry(kind).or_default().entry(name.into()).or_default()
    }

    fn add(&mut self, record: &Artifact) {
        let platforms = record.slots.iter().map(|slot| slot.manifest.digest);
        self.digests_of(record.kind, &record.name).extend(platforms.chain([record.digest()]));
    }

    /// Whether all of a record's content was named. Another build under a known name was not.
    pub fn covers(&self, held: &Artifact) -> bool {
        let Some(digests) = self.0.get(&held.kind).and_then(|names| names.get(&held.name)) else {
            return false;
        };
        let has_each_platform = held.slots.iter().all(|slot| digests.contains(&slot.manifest.digest));
        digests.contains(&held.digest()) || (!held.slots.is_empty() && has_each_platform)
    }

    /// Forgets the names that the store no longer has.
    fn narrow_to(&mut self, index: &Index) {
        let held =
            HashSet::<_>::from_iter(index.artifacts.iter().map(|held| (held.kind, held.name.as_str())));
        for (kind, names) in &mut self.0 {
            names.retain(|name, _| held.contains(&(*kind, name.as_str())));
        }
        self.0.retain(|_, names| !names.is_empty());
    }
}

/// All the needs that bundles have brought into one store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Imported {
    /// The format's version.
    needs: u32,
    pub labels: BTreeMap<String, Need>,
    /// What the needs that were replaced or forgotten have named.
    #[serde(default)]
    former: NamedContent,
}

impl Imported {
    pub fn read(committed: &Committed, blobs: &dyn StateBlobs) -> Result<Self> {
        let Some(bytes) = committed.state.read(Part::Needs, blobs)? else {
            return Ok(Self {
                needs: FORMAT_VERSION,
                labels: BTreeMap::new(),
                former: NamedContent::default(),
            });
        };
        let read = serde_json::from_slice::<Self>(&bytes).ok().filter(|read| read.needs <= FORMAT_VERSION);
        let mut imported = read.ok_or_else(|| {
            Error::failed("the imported needs are damaged").hint("run `stowage verify --repair`")
        })?;
        if imported.needs == 1 {
            imported.take_former_from_history(committed, blobs)?;
        }
        Ok(imported)
    }

    /// Version 1 does not have what earlier needs named, but the history knows what their bundles brought.
    fn take_former_from_history(&mut self, committed: &Committed, blobs: &dyn StateBlobs) -> Result<()> {
        self.needs = FORMAT_VERSION;
        // In a later line, a source with a need may be a whole store, which has more than its needs name.
        let entries = committed.read_history(blobs)?.entries;
        for entry in entries.iter().filter(|entry| entry.is_of_version_1() && !entry.undone) {
            for named in entry.changes.added.iter().chain(&entry.changes.changed) {
                let source = named.source.and_then(|at| entry.cause.sources.get(at));
                if source.is_some_and(|source| source.label.is_some()) {
                    self.former.digests_of(named.kind, &named.name).insert(named.digest);
                }
            }
        }
        Ok(())
    }

    /// Fails if no bundle has brought a need.
    pub fn require_some(&self, store: &Store) -> Result<()> {
        if self.labels.is_empty() {
            return Err(Error::invalid(format!("no bundle has told {store} what is needed"))
                .hint("import one that `stowage export --listed` made, or name the lists with -r"));
        }
        Ok(())
    }

    /// Makes these the needs of the next commit, whose artifacts are settled already.
    pub fn write(mut self, next: &mut Committed, blobs: &dyn StateBlobs) -> Result<()> {
        self.former.narrow_to(&next.index);
        if self.labels.is_empty() && self.former.0.is_empty() {
            next.state.parts.remove(&Part::Needs);
            return Ok(());
        }
        let bytes = serde_json::to_vec(&self).map_err(|cause| Error::failed(cause.to_string()))?;
        next.state.set(Part::Needs, bytes, blobs);
        Ok(())
    }

    /// All that any need has named, now or earlier.
    pub fn ever_named(&self) -> Result<NamedContent> {
        let mut named = self.former.clone();
        for need in self.labels.values() {
            for record in need.artifacts()? {
                named.add(&record);
            }
        }
        Ok(named)
    }

    /// Remembers that a need has named these records, which a rollback leaves behind. Only those count that the
    /// needs in `undone` have named.
    pub fn remember(&mut self, records: &[Artifact], undone: &Self) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let named = undone.ever_named()?;
        for record in records.iter().filter(|record| named.covers(record)) {
            self.former.add(record);
        }
        Ok(())
    }

    /// Takes in the needs of a store that is being imported.
    pub fn take_all(&mut self, other: &Self, warnings: &mut Vec<String>) -> Result<Vec<Taken>> {
        for (kind, names) in &other.former.0 {
            for (name, digests) in names {
                self.former.digests_of(*kind, name).extend(digests);
            }
        }
        let mut taken = Vec::new();
        for (label, need) in &other.labels {
            // The other store has kept its needs apart, so one of them must not replace another here.
            let replaceable = |own: &Need| other.labels.values().all(|theirs| theirs.claim != own.claim);
            taken.extend(self.take_under(label, need.clone(), &replaceable, warnings)?);
        }
        Ok(taken)
    }

    /// Takes a bundle's need in the place of its earlier editions, unless there is a later one.
    pub fn take(&mut self, new: Need, warnings: &mut Vec<String>) -> Result<Option<Taken>> {
        self.take_under(&new.claim.label.clone(), new, &|_| true, warnings)
    }

    /// Takes `new` in the place of its earlier editions, or else under a free label. Returns `None` if the
    /// store has this need already, or a later edition. Only the needs that `replaceable` accepts may be
    /// replaced.
    fn take_under(
        &mut self,
        wanted_label: &str,
        new: Need,
        replaceable: &dyn Fn(&Need) -> bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Taken>> {
        if self.labels.values().any(|old| old.claim == new.claim) {
            return Ok(None);
        }
        let records = new.artifacts()?;
        let editions = self.editions_of(&new, &records, replaceable)?;
        if let Some(label) = editions.iter().find(|label| self.labels[*label].claim.made > new.claim.made) {
            let old = &self.labels[label];
            warnings.push(format!(
                "the need `{label}` stays that of {}, from {}, since {} is from {}; to go back to it, run \
                 `stowage remove --label {label}` and import it again",
                old.bundle,
                old.claim.time(),
                new.bundle,
                new.claim.time()
            ));
            return Ok(None);
        }
        let mut before = None;
        for label in &editions {
            warnings.extend(replacement_warning(label, &self.labels[label], &new));
            before = before.max(Some(self.retire(label, &records)?));
        }
        let label =
            editions.into_iter().next().unwrap_or_else(|| self.free_label(wanted_label, &new, warnings));
        warnings.extend(self.conflicts_with(&label, &records)?);
        self.labels.insert(label.clone(), new);
        Ok(Some(Taken { label, artifacts: records.len(), before }))
    }

    /// The latest of the needs that `new` is another edition of.
    pub fn edition_of(&self, new: &Need) -> Result<Option<&Need>> {
        let labels = self.editions_of(new, &new.artifacts()?, &|_| true)?;
        Ok(labels.iter().map(|label| &self.labels[label]).max_by_key(|need| need.claim.made))
    }

    /// The labels of the needs that `new` is another edition of.
    fn editions_of(
        &self,
        new: &Need,
        records: &[Artifact],
        replaceable: &dyn Fn(&Need) -> bool,
    ) -> Result<Vec<String>> {
        let mut same_lists = Vec::new();
        let mut similar = Vec::new();
        for (label, old) in self.labels.iter().filter(|(_, old)| old.claim.label == new.claim.label) {
            if replaceable(old) && new.claim.is_edition_of(records, &old.claim, &old.artifacts()?) {
                let group = if new.claim.has_lists_of(&old.claim) { &mut same_lists } else { &mut similar };
                group.push(label.clone());
            }
        }
        // If several are only similar, it cannot be told which is meant.
        Ok(if same_lists.is_empty() && similar.len() == 1 { similar } else { same_lists })
    }

    /// A warning for each need that wants other content than `records` under one of their names.
    fn conflicts_with(&self, label: &str, records: &[Artifact]) -> Result<Vec<String>> {
        let current = records.iter().filter(|record| !record.superseded);
        let by_name = HashMap::<_, _>::from_iter(current.map(|record| ((record.kind, &record.name), record)));
        let mut warnings = Vec::new();
        for (other_label, other) in &self.labels {
            let theirs = other.artifacts()?;
            let differs = |theirs: &&Artifact| {
                let ours = by_name.get(&(theirs.kind, &theirs.name)).filter(|_| !theirs.superseded);
                ours.is_some_and(|ours| is_other_build(ours, theirs))
            };
            let names = Vec::from_iter(theirs.iter().filter(differs).map(|record| &record.name));
            if !names.is_empty() {
                warnings.push(format!(
                    "the needs `{label}` and `{other_label}` pin different builds of {}, and a name answers with one. \
                     Until their locks agree, `preflight --imported` and `gc` fail unless given --ignore",
                    some_of(&names, 5)
                ));
            }
        }
        Ok(warnings)
    }

    /// `wanted`, or if another need has that, `wanted.2` and so on.
    fn free_label(&self, wanted: &str, new: &Need, warnings: &mut Vec<String>) -> String {
        let Some(other) = self.labels.get(wanted) else { return wanted.into() };
        let mut numbered = (2..).map(|number| format!("{wanted}.{number}"));
        let label = numbered.find(|label| !self.labels.contains_key(label)).unwrap_or_default();
        warnings.push(format!(
            "{} is from other lists, or for other architectures, than the need `{wanted}` of {}. So that need stays, \
             and the new one is `{label}`; if it replaces that one, run `stowage remove --label {wanted}`. \
             `export --label` gives each set of lists a name of its own",
            new.bundle, other.bundle
        ));
        label
    }

    /// Drops a need, and remembers what it named unless `successors` name it too. Returns how many records it had.
    fn retire(&mut self, label: &str, successors: &[Artifact]) -> Result<usize> {
        let records = self.labels.remove(label).map(|need| need.artifacts()).transpose()?.unwrap_or_default();
        let still_named = HashSet::<Digest>::from_iter(successors.iter().map(Artifact::identity));
        for record in records.iter().filter(|record| !still_named.contains(&record.identity())) {
            self.former.add(record);
        }
        Ok(records.len())
    }
}

/// Whether two records of one name differ, for an image on some architecture that both have.
fn is_other_build(one: &Artifact, other: &Artifact) -> bool {
    let build =
        |record: &Artifact, arch| record.slot_for(arch).map_or(record.digest(), |slot| slot.manifest.digest);
    match one.slots.is_empty() {
        true => one.digest() != other.digest(),
        false => one.arches.intersection(&other.arches).any(|arch| build(one, *arch) != build(other, *arch)),
    }
}

/// What the user should know when `new` replaces `old`.
fn replacement_warning(label: &str, old: &Need, new: &Need) -> Option<String> {
    if !new.claim.has_arches_of(&old.claim) {
        let were = join(&old.claim.arches);
        return Some(format!(
            "the need `{label}` was for {were}, and is now for {} only",
            join(&new.claim.arches)
        ));
    }
    // Warn where the replacement was a guess. Older bundles do not say which lists they are from, and for
    // those a label that someone chose is trusted without a warning.
    let are_lists_unknown = old.claim.lists.is_none() || new.claim.lists.is_none();
    let why = match are_lists_unknown {
        true if new.claim.label == DEFAULT_LABEL => "which seems to be from the same lists",
        false if !new.claim.has_lists_of(&old.claim) => "which has its label but is from other lists",
        _ => return None,
    };
    Some(format!(
        "the need `{label}` of {} gives way to {}, {why}; if that is not meant, run `stowage import --rollback`",
        old.bundle, new.bundle
    ))
}

/// Forgets one label's need.
pub fn forget(store: &Store, label: &str, dry_run: bool, reporter: &dyn Reporter) -> Result<()> {
    let without_label = |committed: &Committed, blobs: &Store| {
        let mut imported = Imported::read(committed, blobs)?;
        if !imported.labels.contains_key(label) {
            return Err(Error::unknown("label", label, imported.labels.keys().map(String::as_str)));
        }
        imported.retire(label, &[])?;
        Ok(imported)
    };
    if dry_run {
        return without_label(&store.committed()?, store).map(drop);
    }
    let writer = Writer::open(store, reporter)?;
    writer.release_room();
    let mut cause = Cause::command(&format!("remove --label {label}"));
    writer.edit_all(&mut cause, |was, next, _| without_label(was, &writer)?.write(next, &*writer)).map(drop)
}
