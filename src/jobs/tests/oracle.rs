//! Judges every change of the store's files by the command that made it. It uses none of the product's code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::files::{BLOBS, Files, Holdings, INDEX, JOURNAL, Note, Record, Snapshot, items, sha256, text};

/// A file that can be imported.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// `TEAM-EDITION.tar` if it has a need.
    pub file: String,
    pub records: Vec<Record>,
    pub has_need: bool,
}

/// What a host is told to do.
#[derive(Clone, Debug)]
pub enum Command {
    Import(Bundle),
    Download(Record),
    Push(Record),
    /// Deletes the pushed manifest with this digest.
    Delete(String),
    Remove(String),
    /// Notes a read of a cluster.
    Sync {
        cluster: String,
        read: Note,
        is_whole: bool,
    },
    Forget(String),
    Rollback,
    Gc {
        drop_rollback: bool,
    },
    /// `gc --unlisted --imported`
    Prune {
        all: bool,
    },
    /// Copies the visible files over an earlier copy, and deletes none of that one's.
    Copy,
    /// Imports the store into a new one.
    Restore,
}

impl Command {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Import(_) => "import",
            Self::Download(_) => "download",
            Self::Push(_) | Self::Delete(_) => "serve --allow-push",
            Self::Remove(_) => "remove",
            Self::Sync { .. } => "cluster sync",
            Self::Forget(_) => "cluster forget",
            Self::Rollback => "import --rollback",
            Self::Gc { .. } => "gc",
            Self::Prune { .. } => "gc --unlisted --imported",
            Self::Copy => "a copy",
            Self::Restore => "a restore",
        }
    }
}

/// A command that has begun.
struct Run {
    command: Command,
    has_changed: bool,
    /// All that the store has held since it began.
    seen: Vec<Holdings>,
    is_over: bool,
}

/// Judges each change of the store's files against the command that made it.
#[derive(Default)]
pub struct Oracle {
    pub now: Snapshot,
    /// The index and the journal that `now` was read from.
    read_from: [Option<Vec<u8>>; 2],
    blobs: BTreeSet<String>,
    runs: Vec<Run>,
    /// The records of each bundle with a need that was ever given to `import`.
    bundles: BTreeMap<String, Vec<Record>>,
    /// All that has ever been part of a need in force. Nothing else may go without `--all`.
    ever_needed: BTreeSet<Record>,
    /// What has been in the store ever since it was needed. All of that must go once it no longer is.
    held_since_needed: BTreeSet<Record>,
    /// The holdings and `held_since_needed` before the last import that changed something.
    way_back: Option<(Holdings, BTreeSet<Record>)>,
    pub log: Vec<String>,
    pub violations: Vec<String>,
}

fn add(holdings: &mut Holdings, record: &Record) {
    for (held, is_current) in &mut holdings.records {
        *is_current &= held.0 != record.0;
    }
    holdings.records.insert(record.clone(), true);
}

/// A command as the history gives it, without the name of the cluster that it is about.
fn without_cluster_name(command: &str) -> &str {
    ["cluster sync", "cluster forget"].into_iter().find(|start| command.starts_with(start)).unwrap_or(command)
}

fn is_pushed(record: &Record) -> bool {
    record.0.starts_with("localhost/")
}

fn is_downloaded(record: &Record) -> bool {
    record.0.starts_with("http://")
}

/// What a command makes of `before`, for those that nothing else bears on.
fn effect(command: &Command, before: &Holdings) -> Option<Holdings> {
    let mut after = before.clone();
    match command {
        Command::Import(bundle) => {
            for record in &bundle.records {
                add(&mut after, record);
            }
            let team = bundle.file.split('-').next().unwrap();
            let own = before.needs.iter().find(|file| file.starts_with(team));
            if bundle.has_need && own.is_none_or(|own| *own < bundle.file) {
                after.needs.retain(|file| Some(file) != own);
                after.needs.insert(bundle.file.clone());
            }
        }
        Command::Download(record) | Command::Push(record) => add(&mut after, record),
        Command::Delete(digest) => after.records.retain(|held, _| !(is_pushed(held) && held.1 == *digest)),
        Command::Remove(name) => after.records.retain(|held, _| held.0 != *name),
        Command::Sync { cluster, read, is_whole } => {
            let note = after.clusters.entry(cluster.clone()).or_default();
            if *is_whole && read.time >= note.time {
                note.running.clear();
            }
            note.running.extend(read.running.clone());
            note.time = note.time.max(read.time);
        }
        Command::Forget(cluster) => drop(after.clusters.remove(cluster)),
        _ => return None,
    }
    Some(after)
}

/// Whether a rollback has led to `earlier`, but for what it has kept for the clusters.
fn is_back_at(earlier: &Holdings, after: &Holdings) -> bool {
    let mut expected = earlier.clone();
    let extra = after.records.iter().filter(|(record, _)| !earlier.records.contains_key(record));
    for (record, is_current) in extra.filter(|(record, _)| earlier.may_run(record)) {
        expected.records.insert(record.clone(), *is_current);
    }
    expected == *after
}

impl Oracle {
    /// Returns the run's number.
    pub fn begin(&mut self, command: &Command) -> usize {
        if let Command::Import(bundle) = command {
            self.bundles.insert(bundle.file.clone(), bundle.records.clone());
        }
        self.log.push(format!("run {} begins: {command:?}", self.runs.len()));
        let seen = vec![self.now.holdings.clone()];
        self.runs.push(Run { command: command.clone(), has_changed: false, seen, is_over: false });
        self.runs.len() - 1
    }

    /// A command that reports success must have had its effect. One that has had it may only fail by a fault.
    pub fn end(&mut self, run: usize, error: Option<(&str, bool)>) {
        self.log.push(format!("run {run} ends: {error:?}"));
        self.runs[run].is_over = true;
        let Run { command, has_changed, seen, .. } = &self.runs[run];
        let was_done = |state: &Holdings| effect(command, state).is_none_or(|after| after == *state);
        let is_true = match error {
            None => *has_changed || (seen.iter().any(was_done) && !matches!(command, Command::Rollback)),
            Some((_, is_by_fault)) => is_by_fault || !has_changed,
        };
        self.require(is_true, || format!("run {run} reports what did not happen"));
    }

    pub fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            let violation = violation();
            self.log.push(format!("VIOLATION: {violation}"));
            self.violations.push(violation);
        }
    }

    /// A copy must be whole, and hold what the store held at one moment of the run that made it.
    pub fn check_copy(&mut self, run: usize, copy: &Result<Snapshot, String>) {
        let holdings = copy.as_ref().map(|copy| &copy.holdings);
        let was_held = holdings.is_ok_and(|holdings| self.runs[run].seen.contains(holdings));
        self.require(was_held, || format!("the copy of run {run} holds {holdings:?}"));
    }

    fn needed(&self, holdings: &Holdings) -> BTreeSet<Record> {
        holdings.needs.iter().flat_map(|file| self.bundles[file].clone()).collect()
    }

    fn is_met(&self, holdings: &Holdings) -> bool {
        self.needed(holdings).iter().all(|record| holdings.records.get(record) == Some(&true))
    }

    /// What `gc --unlisted --imported` has to drop now.
    pub fn overdue(&self) -> Vec<Record> {
        let needed = self.needed(&self.now.holdings);
        let unneeded = self.held_since_needed.difference(&needed);
        unneeded.filter(|record| !self.now.holdings.may_run(record)).cloned().collect()
    }

    /// Looks at the files just after a call of `run` has been carried out.
    pub fn observe(&mut self, run: usize, files: &dyn Files) {
        let blobs = files.names(BLOBS);
        if !self.blobs.is_subset(&blobs) {
            let is_gc = |run: &Run| matches!(run.command, Command::Gc { .. } | Command::Prune { .. });
            // In a bucket, any writer may have to finish the deletes of a `gc` that was stopped.
            let finishes_gc =
                files.read(INDEX).is_some_and(|index| String::from_utf8_lossy(&index).contains("until"));
            let is_gc = is_gc(&self.runs[run]) || (finishes_gc && self.runs.iter().any(is_gc));
            self.require(is_gc && self.is_met(&self.now.holdings), || {
                format!("run {run} may not delete a blob")
            });
            let lost = self.now.reached.difference(&blobs).next().cloned();
            self.require(lost.is_none(), || format!("run {run} has deleted {lost:?}, which is in use"));
        }
        self.blobs = blobs;
        let read_from = [INDEX, JOURNAL].map(|name| files.read(name));
        if read_from == self.read_from {
            return;
        }
        self.read_from = read_from;
        match Snapshot::read(files) {
            Err(violation) => self.require(false, || format!("after a call of run {run}, {violation}")),
            Ok(after) => {
                self.check_history(run, &after);
                self.check_change(run, &after);
                self.now = after;
            }
        }
    }

    fn check_change(&mut self, run: usize, after: &Snapshot) {
        let before = self.now.holdings.clone();
        let gives_up_rollback = self.now.has_rollback && !after.has_rollback;
        if after.holdings == before && !gives_up_rollback {
            return;
        }
        self.log.push(format!("run {run} leaves {:?}", after.holdings));
        let command = self.runs[run].command.clone();
        let is_right = match &command {
            Command::Rollback => {
                self.take_way_back(&before).is_some_and(|earlier| is_back_at(&earlier, &after.holdings))
            }
            Command::Gc { drop_rollback } => {
                *drop_rollback && self.is_met(&before) && after.holdings == before
            }
            Command::Prune { all } => self.may_prune(&before, &after.holdings, *all),
            _ => effect(&command, &before).as_ref() == Some(&after.holdings) && !gives_up_rollback,
        };
        let is_first = !std::mem::replace(&mut self.runs[run].has_changed, true);
        self.require(is_right && is_first, || format!("run {run} may not make that of {before:?}"));
        // Only a client that deletes its own push may take away what a cluster runs.
        let can_still_run = matches!(command, Command::Delete(_)) || before.can_still_run_in(&after.holdings);
        self.require(can_still_run, || format!("run {run} has dropped what a cluster runs, from {before:?}"));
        if let Command::Import(_) = command {
            self.way_back = Some((before, self.held_since_needed.clone()));
        }
        self.way_back.take_if(|_| gives_up_rollback);
        self.require(self.way_back.is_some() == after.has_rollback, || "the rollback is amiss".into());

        let needed = self.needed(&after.holdings);
        self.ever_needed.extend(needed.clone());
        self.held_since_needed.extend(needed);
        self.held_since_needed.retain(|record| after.holdings.records.contains_key(record));
        for running in self.runs.iter_mut().filter(|running| !running.is_over) {
            running.seen.push(after.holdings.clone());
        }
    }

    /// All is as it was before the last import, but that pushes and notes are as they are, and later downloads stay.
    fn take_way_back(&mut self, now: &Holdings) -> Option<Holdings> {
        let (mut earlier, held_since_needed) = self.way_back.clone()?;
        self.held_since_needed.retain(|record| held_since_needed.contains(record));
        earlier.clusters = now.clusters.clone();
        earlier.records.retain(|record, _| !is_pushed(record));
        let staying = now.records.iter().filter(|(record, _)| is_pushed(record) || is_downloaded(record));
        earlier.records.extend(staying.map(|(record, is_current)| (record.clone(), *is_current)));
        Some(earlier)
    }

    fn may_prune(&self, before: &Holdings, after: &Holdings, all: bool) -> bool {
        let needed = self.needed(before);
        let may_go = |record: &Record| {
            !needed.contains(record) && !is_pushed(record) && (all || self.ever_needed.contains(record))
        };
        let mut expected = before.clone();
        expected.records.retain(|record, _| !may_go(record) || after.records.contains_key(record));
        self.is_met(before) && !before.needs.is_empty() && expected == *after
    }

    /// The history only grows, and its new line tells what has happened to the index, and by which command.
    fn check_history(&mut self, run: usize, after: &Snapshot) {
        let before = &self.now;
        let is_true = match after.history.strip_prefix(&before.history[..]) {
            Some([]) => after.in_index == before.in_index,
            Some([line]) => {
                let line: Value = serde_json::from_str(line).unwrap();
                let mut names = before.in_index.current();
                let own = |key: &str| items(&line[key]).iter().filter(|named| named["superseded"] != true);
                for named in own("added").chain(own("changed")) {
                    names.insert(text(&named["name"]), text(&named["digest"]));
                }
                for named in own("removed") {
                    names.remove(&text(&named["name"]));
                }
                let folds = before.holdings != before.in_index || line.get("journal").is_some();
                let command = if folds { "serve --allow-push" } else { self.runs[run].command.name() };
                let sets_need = command == "import" && after.in_index.needs != before.in_index.needs;
                line["previous"].as_str()
                    == before.history.last().map(|last| sha256(last.as_bytes())).as_deref()
                    && names == after.in_index.current()
                    && without_cluster_name(text(&line["command"]).trim_end()) == command
                    && line["sources"][0]["label"].is_string() == sets_need
            }
            _ => false,
        };
        self.require(is_true, || format!("run {run} has left a false history: {:?}", after.history.last()));
    }
}
