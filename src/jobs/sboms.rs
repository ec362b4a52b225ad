//! The last step of `download --sbom`: gives an SBOM to each image and program in the store that has none.
//!
//! It covers the whole store, since a site may still run a build that the lists have left behind. `contents`
//! says what a subject and an SBOM are.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::contents::syft::Syft;
use crate::contents::tally::{Gap, Tally};
use crate::contents::{Contents, Sbom, Subject};
use crate::kinds;
use crate::model::digest::Digest;
use crate::store::sboms::Sboms;
use crate::store::{Cause, Store, View, Writer, reach};
use crate::util::error::{Error, Result};
use crate::util::harmless::redact;
use crate::util::progress::Reporter;
use crate::util::sync::{self, Shared};
use crate::util::wording::{count, join, some_of};

/// The most runs of syft at once. Each may take a gigabyte of memory.
const MAX_RUNS: usize = 4;
/// How often new SBOMs are committed, so that a kill loses little.
const SAVE_EVERY: Duration = Duration::from_secs(30);

/// Where a subject's SBOM has come from.
enum Way {
    Present,
    Publisher,
    Made,
    /// It gets none: it is data, or syft cannot read it.
    Nowhere,
}

/// What became of one subject.
struct Looked {
    way: Way,
    /// What was not looked into, in sentences.
    unread: Vec<String>,
}

/// One run over a store.
struct Run<'a> {
    writer: &'a Writer,
    view: &'a View,
    syft: &'a Syft,
    /// Also make the SBOMs that the store has already.
    again: bool,
    reporter: &'a dyn Reporter,
    /// The SBOMs that are known to be sound, which each commit attaches.
    sound: Shared<Sboms>,
    last_save: Shared<Instant>,
}

/// Makes the SBOMs that the store lacks, or with `again` all. Also returns an error for each subject on which that
/// has failed.
pub fn complete(
    writer: &Writer,
    syft: &Syft,
    again: bool,
    reporter: &dyn Reporter,
) -> Result<(Tally, Vec<Error>)> {
    let view = View::read(Store::clone(writer))?;
    let last_save = Shared::new(Instant::now());
    let run = Run { writer, view: &view, syft, again, reporter, sound: Shared::default(), last_save };
    let subjects = distinct_subjects(&view);
    let results = sync::map(&subjects, sync::cores().min(MAX_RUNS), |subject| run.look_into(subject));
    run.save()?;

    let mut tally = Tally::default();
    let mut errors = Vec::new();
    for (subject, result) in subjects.iter().zip(results) {
        let Looked { way, unread } = result.unwrap_or_else(|error| {
            let unread = vec![error.message.clone()];
            // No list asks for a push or an earlier build, so neither fails a download.
            if !subject.record.pushed && !subject.record.superseded {
                errors.push(error.context(format!("no SBOM of {}", label(subject))));
            }
            Looked { way: Way::Nowhere, unread }
        });
        match way {
            Way::Present => tally.present += 1,
            Way::Publisher => tally.from_publishers += 1,
            Way::Made => tally.made += 1,
            Way::Nowhere => {}
        }
        if !unread.is_empty() {
            tally.not_looked_into.push(Gap {
                name: redact(&reach::label(subject.record)).into(),
                arches: subject.arches.clone(),
                digest: subject.digest,
                why: some_of(&unread, 5),
            });
        }
    }
    Ok((tally, errors))
}

/// Unlinks the SBOMs whose blobs are gone, as after `verify --repair`. Otherwise only a download that has syft
/// could make the store whole again.
pub fn forget_lost(writer: &Writer, reporter: &dyn Reporter) -> Result<()> {
    let index = writer.index()?;
    let manifests = Vec::from_iter(index.artifacts.iter().flat_map(|record| record.sboms.values()));
    let find_lost = || {
        let lost = sync::map(&manifests, writer.readers(), |manifest| {
            (!writer.holds([*manifest])).then_some(manifest.digest)
        });
        Result::<_>::Ok(HashSet::<Digest>::from_iter(lost.into_iter().flatten()))
    };
    let lost = writer.surely(find_lost)?;
    if lost.is_empty() {
        return Ok(());
    }
    writer.edit(&Cause::command("download"), |index| {
        for record in &mut index.artifacts {
            record.sboms.retain(|_, manifest| !lost.contains(&manifest.digest));
        }
        Ok(())
    })?;
    let lost = count(lost.len(), "damaged SBOM");
    reporter.warn(&format!("{lost} had to be dropped; `stowage download --sbom` makes what is lacking"));
    Ok(())
}

/// Each digest that syft may look into, once. A record that has its SBOM stands for it, or else a listed one.
fn distinct_subjects(view: &View) -> Vec<Subject<'_>> {
    let all = view.artifacts.iter().flat_map(kinds::subjects);
    let mut subjects = Vec::from_iter(all.filter(|subject| subject.scanned().is_some()));
    subjects.sort_by_key(|subject| {
        let record = subject.record;
        (!record.sboms.contains_key(&subject.digest), record.superseded || record.pushed)
    });
    let mut seen = HashSet::new();
    subjects.retain(|subject| seen.insert((subject.record.kind, subject.digest)));
    subjects.sort_by(|left, right| left.record.name.cmp(&right.record.name));
    subjects
}

fn label(subject: &Subject<'_>) -> String {
    let name = reach::label(subject.record);
    let arches =
        if subject.arches.is_empty() { String::new() } else { format!(" for {}", join(&subject.arches)) };
    format!("{}{arches}", redact(&name))
}

impl Run<'_> {
    fn look_into(&self, subject: &Subject<'_>) -> Result<Looked> {
        let store = &self.view.store;
        // An SBOM that cannot be read is made again.
        if !self.again
            && let Some(manifest) = subject.record.sboms.get(&subject.digest)
            && let Ok(sbom) = Sbom::read(store, manifest, &subject.digest)
        {
            self.sound.get().insert(subject.record.kind, subject.digest, manifest.clone());
            return Ok(Looked { way: Way::Present, unread: sbom.unread });
        }
        let Some(kind) = subject.scanned() else {
            return Ok(Looked { way: Way::Nowhere, unread: Vec::new() });
        };
        let (way, sbom) = match kind.without_syft(self.view, subject)? {
            Some(Contents::NoSoftware) => return Ok(Looked { way: Way::Nowhere, unread: Vec::new() }),
            Some(Contents::NotLookedInto(why)) => return Ok(Looked { way: Way::Nowhere, unread: vec![why] }),
            Some(Contents::Packages(sbom)) if sbom.unread.is_empty() => (Way::Publisher, sbom),
            Some(Contents::Packages(_)) | None => {
                self.reporter.note(&format!("looking into {}", label(subject)));
                // A failed request to a bucket must not be stored as a fault of the subject.
                (Way::Made, store.surely(|| kind.scan(store, subject, self.syft))?)
            }
        };
        let unread = sbom.unread.clone();
        let manifest = sbom.stage(store, subject.digest)?;
        self.sound.get().insert(subject.record.kind, subject.digest, manifest);
        self.save_if_due();
        Ok(Looked { way, unread })
    }

    /// A failure is ignored here: the last save meets it again, and reports it.
    fn save_if_due(&self) {
        if let Some(mut last_save) = self.last_save.try_get().filter(|time| time.elapsed() > SAVE_EVERY) {
            let _ = self.save();
            *last_save = Instant::now();
        }
    }

    fn save(&self) -> Result<()> {
        let sound = self.sound.get().clone();
        self.writer.edit(&Cause::command("download --sbom"), |index| {
            sound.attach_to(&mut index.artifacts);
            Ok(())
        })
    }
}
