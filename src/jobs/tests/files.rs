//! Reads a store's files by what `docs/store.md` says of them. It uses none of the product's code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;
use sha2::Digest;

pub const INDEX: &str = "index.json";
pub const JOURNAL: &str = "stowage-pushes.jsonl";
pub const BLOBS: &str = "blobs/sha256";

/// A store's files as the oracle reads them, with no fault and without the store's own code.
pub trait Files {
    fn read(&self, name: &str) -> Option<Vec<u8>>;

    /// The names of the files in a folder.
    fn names(&self, folder: &str) -> BTreeSet<String>;
}

/// The files below a folder.
pub struct OnDisk(pub PathBuf);

impl Files for OnDisk {
    fn read(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.0.join(name)).ok()
    }

    fn names(&self, folder: &str) -> BTreeSet<String> {
        let entries = std::fs::read_dir(self.0.join(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(sha2::Sha256::digest(bytes)))
}

/// A name and the digest of its content.
pub type Record = (String, String);

/// What clients and `gc` can tell of a store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings {
    /// With whether its name answers with it. Else it is superseded.
    pub records: BTreeMap<Record, bool>,
    /// The file name of each bundle whose need is in force.
    pub needs: BTreeSet<String>,
    /// By the cluster's name.
    pub clusters: BTreeMap<String, Note>,
}

/// What a cluster ran when it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Note {
    /// When the newest read began.
    pub time: u64,
    /// Each tag with a build of it.
    pub running: BTreeSet<Record>,
}

impl Holdings {
    fn running(&self) -> impl Iterator<Item = &Record> {
        self.clusters.values().flat_map(|note| &note.running)
    }

    /// Whether a note names a record's tag or its content. Such a record may be kept.
    pub fn may_run(&self, record: &Record) -> bool {
        self.running().any(|(name, build)| *name == record.0 || *build == record.1)
    }

    /// Whether `after` still has each build that a note names, and still answers under each tag.
    pub fn can_still_run_in(&self, after: &Self) -> bool {
        let keeps_build =
            |record: &Record| !self.records.contains_key(record) || after.records.contains_key(record);
        let keeps_tag =
            |name: &String| !self.current().contains_key(name) || after.current().contains_key(name);
        self.running().all(|record| keeps_build(record) && keeps_tag(&record.0))
    }

    pub fn current(&self) -> BTreeMap<String, String> {
        self.records.iter().filter(|(_, is_current)| **is_current).map(|(record, _)| record.clone()).collect()
    }
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub holdings: Holdings,
    /// Like `holdings`, without the journal's pushes.
    pub in_index: Holdings,
    pub history: Vec<String>,
    pub has_rollback: bool,
    /// The file name of each blob that must be there.
    pub reached: BTreeSet<String>,
    /// The digests of the state's blobs, and of those that other tools find from the index's entries.
    of_state: BTreeSet<String>,
    kept_for_tools: BTreeSet<String>,
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn parse(bytes: impl AsRef<[u8]>) -> Result<Value, String> {
    serde_json::from_slice(bytes.as_ref()).map_err(|cause| cause.to_string())
}

fn read_note(note: &Value) -> Note {
    let mut running = BTreeSet::new();
    for image in items(&note["usage"]["images"]) {
        running.extend(items(&image["builds"]).iter().map(|build| (text(&image["name"]), text(build))));
    }
    Note { time: note["times"]["newest"].as_u64().unwrap_or_default(), running }
}

impl Snapshot {
    pub fn read(files: &dyn Files) -> Result<Self, String> {
        let mut snapshot = Self::default();
        let Some(index) = files.read(INDEX) else { return Ok(snapshot) };
        let index = parse(index)?;
        let annotations = &index["annotations"];
        if let Some(newest) = annotations["io.stowage.history"].as_str() {
            snapshot.history = snapshot.read_history(files, newest)?;
        }
        let state = annotations["io.stowage.state"].as_str().map(parse).transpose()?.unwrap_or_default();
        if let Some(digest) = state["parts"]["needs"]["digest"].as_str() {
            let needs = parse(snapshot.state_blob(files, digest)?)?;
            let labels = needs["labels"].as_object().ok_or("the needs have no labels")?;
            snapshot.holdings.needs = labels.values().map(|need| text(&need["bundle"])).collect();
        }
        if let Some(digest) = state["parts"]["clusters"]["digest"].as_str() {
            let document = parse(snapshot.state_blob(files, digest)?)?;
            for (name, note) in document["notes"].as_object().ok_or("the clusters have no notes")? {
                snapshot.holdings.clusters.insert(name.clone(), read_note(note));
            }
        }
        if let Some(digest) = state["parts"]["rollback"]["digest"].as_str() {
            let note = parse(snapshot.state_blob(files, digest)?)?;
            // Once the last import is undone, the note has only the other labels' ways back.
            snapshot.has_rollback = note.get("before").is_some();
            for entry in items(&note["before"]["manifests"]) {
                if parse(text(&entry["annotations"]["io.stowage.artifact"]))?["pushed"] != true {
                    snapshot.reach_manifest(files, entry)?;
                }
            }
        }
        snapshot.take_records(files, &index)?;
        if !snapshot.of_state.is_subset(&snapshot.kept_for_tools) {
            return Err("another tool would take some of the state for garbage".into());
        }
        snapshot.in_index = snapshot.holdings.clone();

        let head = snapshot.history.last().map(|line| sha256(line.as_bytes()));
        let journal = String::from_utf8(files.read(JOURNAL).unwrap_or_default()).unwrap();
        for line in journal.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let push = &parse(line)?["push"];
            if push["extends"].as_str() == head.as_deref() {
                snapshot.take_records(files, &parse(text(&push["records"]))?)?;
            }
        }
        Ok(snapshot)
    }

    fn blob(&mut self, files: &dyn Files, digest: &str) -> Result<Vec<u8>, String> {
        self.reached.insert(digest[7..].into());
        let bytes = files.read(&format!("{BLOBS}/{}", &digest[7..])).filter(|bytes| sha256(bytes) == digest);
        bytes.ok_or_else(|| format!("the index needs {digest}, which is gone or wrong"))
    }

    fn state_blob(&mut self, files: &dyn Files, digest: &str) -> Result<Vec<u8>, String> {
        self.of_state.insert(digest.into());
        self.blob(files, digest)
    }

    fn reach_manifest(&mut self, files: &dyn Files, entry: &Value) -> Result<(), String> {
        let manifest = parse(self.blob(files, &text(&entry["digest"]))?)?;
        for blob in items(&manifest["layers"]).iter().chain([&manifest["config"]]) {
            self.blob(files, &text(&blob["digest"]))?;
        }
        Ok(())
    }

    /// Goes down from an entry of the state as any OCI tool would.
    fn reach_state(&mut self, files: &dyn Files, entry: &Value) -> Result<(), String> {
        let bytes = self.blob(files, &text(&entry["digest"]))?;
        self.kept_for_tools.insert(text(&entry["digest"]));
        if text(&entry["mediaType"]).contains("oci.image.index") {
            for child in items(&parse(bytes)?["manifests"]) {
                self.reach_state(files, child)?;
            }
        }
        Ok(())
    }

    fn take_records(&mut self, files: &dyn Files, index: &Value) -> Result<(), String> {
        for entry in items(&index["manifests"]) {
            if entry["annotations"]["io.stowage.keeps"] == "(state)" {
                self.reach_state(files, entry)?;
                continue;
            }
            self.reach_manifest(files, entry)?;
            let record = parse(text(&entry["annotations"]["io.stowage.artifact"]))?;
            let content = text(&record.get("payload").unwrap_or(entry)["digest"]);
            self.holdings.records.insert((text(&record["name"]), content), record["superseded"] != true);
        }
        Ok(())
    }

    fn read_history(&mut self, files: &dyn Files, segment: &str) -> Result<Vec<String>, String> {
        let mut lines = segment.lines();
        let header = parse(lines.next().unwrap_or_default())?;
        let mut history = match header["earlier"]["digest"].as_str() {
            Some(digest) => {
                let earlier = String::from_utf8(self.state_blob(files, digest)?).unwrap();
                self.read_history(files, &earlier)?
            }
            None => Vec::new(),
        };
        history.extend(lines.map(str::to_owned));
        Ok(history)
    }
}
