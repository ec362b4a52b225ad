//! What the site needs, as the bundles of `export --listed` have said: the latest word under each label.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::unlisted;
use crate::model::platform::Arch;
use crate::store::{Artifact, Cause, Index, Store, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{join, timestamp};

const FORMAT_VERSION: u32 = 1;
/// The end of the year 9999, in milliseconds.
const LATEST: u64 = 253_402_300_799_999;

/// What a bundle says of itself: its artifacts are all that some lists need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub label: String,
    /// When it was exported, in milliseconds since 1970.
    pub made: u64,
    pub arches: Vec<Arch>,
}

impl Claim {
    pub fn new(label: String, arches: Vec<Arch>) -> Self {
        let made = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Self { label, made, arches }
    }

    pub fn time(&self) -> String {
        timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(self.made.min(LATEST))).to_string()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Need {
    pub claim: Claim,
    /// The name of the bundle that said so.
    pub bundle: String,
    index: Box<RawValue>,
}

impl Need {
    pub fn new(claim: Claim, bundle: String, artifacts: Vec<Artifact>) -> Result<Self> {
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Imported {
    /// The format's version.
    needs: u32,
    pub labels: BTreeMap<String, Need>,
}

impl Imported {
    pub fn read(store: &Store) -> Result<Self> {
        let Some(bytes) = store.needs()? else {
            return Ok(Self { needs: FORMAT_VERSION, labels: BTreeMap::new() });
        };
        serde_json::from_slice::<Self>(&bytes).ok().filter(|read| read.needs == FORMAT_VERSION).ok_or_else(
            || {
                Error::failed(format!(
                    "the imported needs of {store} are damaged, or a newer stowage wrote them"
                ))
                .hint("delete .stowage/needs.json in it, and import each label's latest bundle again")
            },
        )
    }

    /// For what has no meaning without any.
    pub fn read_some(store: &Store) -> Result<Self> {
        Some(Self::read(store)?).filter(|read| !read.labels.is_empty()).ok_or_else(|| {
            Error::invalid(format!("no bundle has told {store} what is needed"))
                .hint("import one that `stowage export --listed` made, or name the lists with -r")
        })
    }

    pub fn write(&self, writer: &Writer) -> Result<()> {
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::failed(cause.to_string()))?;
        writer.set_needs((!self.labels.is_empty()).then_some(&bytes))
    }

    /// Takes a need in, unless its label has a newer one.
    pub fn take(&mut self, new: Need, reporter: &dyn Reporter) -> Result<Option<Taken>> {
        let label = &new.claim.label;
        match self.labels.get(label) {
            Some(old) if old.claim == new.claim => return Ok(None),
            Some(old) if old.claim.made > new.claim.made => {
                reporter.warn(&format!(
                    "the need `{label}` stays that of {}, from {}, since {} is from {}; to go back to it, run \
                     `stowage remove --label {label}` and import it again",
                    old.bundle, old.claim.time(), new.bundle, new.claim.time()
                ));
                return Ok(None);
            }
            Some(old) if old.claim.arches.iter().any(|arch| !new.claim.arches.contains(arch)) => reporter
                .warn(&format!(
                    "the need `{label}` was for {}, and is now for {} only",
                    join(&old.claim.arches),
                    join(&new.claim.arches)
                )),
            _ => {}
        }
        let (label, artifacts) = (label.clone(), new.artifacts()?.len());
        let before = self.labels.insert(label.clone(), new).map(|old| old.artifacts()).transpose()?;
        Ok(Some(Taken { label, artifacts, before: before.map(|all| all.len()) }))
    }

    /// The records that no need rests on. What was pushed stays, and so does whatever has a needed name now.
    pub fn unneeded(&self, view: &View) -> Result<Vec<Artifact>> {
        let all = self.labels.values().map(Need::artifacts).collect::<Result<Vec<_>>>()?;
        let mut by_name = HashMap::<_, Vec<&Artifact>>::new();
        all.iter()
            .flatten()
            .for_each(|needed| by_name.entry((needed.kind, &needed.name)).or_default().push(needed));
        let stays = |held: &Artifact| {
            let is_meant = |needed: &&Artifact| {
                !(held.superseded || needed.superseded)
                    || needed.digest() == held.digest()
                    || needed.slots.iter().any(|slot| held.slots.contains(slot))
            };
            held.pushed
                || by_name.get(&(held.kind, &held.name)).is_some_and(|needed| needed.iter().any(is_meant))
        };
        Ok(unlisted::split(view, &Vec::from_iter(view.artifacts.iter().map(stays))).1)
    }
}

/// Forgets one label's need.
pub fn forget(store: &Store, label: &str, dry_run: bool, reporter: &dyn Reporter) -> Result<()> {
    let writer = (!dry_run).then(|| Writer::exclusive(store, reporter)).transpose()?;
    let mut imported = Imported::read(store)?;
    if imported.labels.remove(label).is_none() {
        return Err(Error::unknown("label", label, imported.labels.keys().map(String::as_str)));
    }
    let cause = Cause { always: true, ..Cause::command(&format!("remove --label {label}")) };
    writer.map_or(Ok(()), |writer| writer.edit_to_free(&cause, |_| imported.write(&writer)))
}
