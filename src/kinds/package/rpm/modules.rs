//! Module streams (EL 8): which builds they hide, and which `modules.yaml` entries a build needs.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::kinds::package::records::Record;
use crate::kinds::package::solver::closure::reach;
use crate::util::error::Result;
use crate::util::yaml::{self, Duplicates, Node};

/// One document of `modules.yaml`: a build of a stream, or a module's defaults.
#[derive(Clone, Debug)]
pub struct Entry {
    module: String,
    /// For defaults, the default stream or nothing.
    stream: String,
    /// `None` for defaults.
    version: Option<u64>,
    context: String,
    /// The modules that it needs, each with the streams that will do; none stands for any.
    requires: Vec<(String, Vec<String>)>,
    /// Its builds, as `name-epoch:version-release.arch`.
    artifacts: Vec<String>,
    pub text: String,
}

impl Entry {
    /// The same for a later edition of this entry, and for no other entry of its architecture.
    pub fn file_name(&self) -> String {
        let Self { module, stream, context, .. } = self;
        let name = match self.version {
            Some(version) => format!("{module}-{stream}-{version}-{context}.yaml"),
            None => format!("{module}-defaults.yaml"),
        };
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c), "_")
    }
}

pub fn parse(text: &str) -> Result<Vec<Entry>> {
    let mut documents = vec![String::new()];
    for line in text.lines().filter(|line| line.trim_end() != "...") {
        match documents.last_mut() {
            Some(document) if line.trim_end() != "---" => document.extend([line, "\n"]),
            _ => documents.push(String::new()),
        }
    }
    let mut entries = Vec::new();
    for document in documents {
        for node in yaml::documents(&document, "modules.yaml", Duplicates::Keep) {
            entries.extend(entry(&node?, &document));
        }
    }
    Ok(entries)
}

fn entry(node: &Node, text: &str) -> Option<Entry> {
    let data = node.get("data")?;
    let (module, version) = match node.text_at("document")? {
        "modulemd" => (data.text_at("name")?, Some(data.text_at("version")?.parse().ok()?)),
        "modulemd-defaults" => (data.text_at("module")?, None),
        _ => return None,
    };
    let texts = |list: &Node| list.items().iter().filter_map(Node::text).map(str::to_owned).collect();
    let dependencies = data.get("dependencies").map(Node::items).unwrap_or_default();
    let requires = dependencies.iter().filter_map(|set| set.get("requires")).flat_map(Node::entries);
    Some(Entry {
        module: module.into(),
        stream: data.text_at("stream").unwrap_or_default().into(),
        version,
        context: data.text_at("context").unwrap_or_default().into(),
        requires: requires.map(|(module, streams)| (module.value.clone(), texts(streams))).collect(),
        artifacts: data.get("artifacts").and_then(|all| all.get("rpms")).map(texts).unwrap_or_default(),
        text: format!("---\n{text}...\n"),
    })
}

#[derive(Debug, Default)]
pub struct Modules {
    entries: Vec<Entry>,
    by_module: HashMap<String, Vec<usize>>,
    by_build: HashMap<String, Vec<usize>>,
    /// The entries of the streams that are on unless a node says otherwise.
    active: HashSet<usize>,
    /// The package names that those streams take over.
    taken: HashSet<String>,
}

impl Modules {
    pub fn new(entries: Vec<Entry>) -> Self {
        let mut all = Self::default();
        for (at, entry) in entries.iter().enumerate() {
            all.by_module.entry(entry.module.clone()).or_default().push(at);
            for build in &entry.artifacts {
                all.by_build.entry(build.clone()).or_default().push(at);
            }
        }
        let defaults: HashMap<&String, &String> =
            entries.iter().filter(|entry| entry.version.is_none()).map(|e| (&e.module, &e.stream)).collect();
        for (at, entry) in entries.iter().enumerate() {
            // A stream is built once for each stream of what it needs.
            let fits = |(module, streams): &(String, Vec<String>)| {
                defaults.get(module).is_none_or(|default| default.is_empty() || allows(streams, default))
            };
            if defaults.get(&entry.module) == Some(&&entry.stream) && entry.requires.iter().all(fits) {
                all.active.insert(at);
                let binaries = entry.artifacts.iter().filter(|build| !build.ends_with(".src"));
                all.taken
                    .extend(binaries.filter_map(|build| build.rsplitn(3, '-').nth(2)).map(str::to_owned));
            }
        }
        Self { entries, ..all }
    }

    fn of(&self, record: &Record) -> &[usize] {
        if self.by_build.is_empty() {
            return &[];
        }
        let epoch = if record.version.contains(':') { "" } else { "0:" };
        let build = format!("{}-{epoch}{}.{}", record.name, record.version, record.arch);
        self.by_build.get(&build).map_or(&[], Vec::as_slice)
    }

    /// Whether dnf hides a build from a node that has chosen no stream.
    pub fn hides(&self, record: &Record) -> bool {
        match self.of(record) {
            [] => self.taken.contains(&record.name),
            entries => !entries.iter().any(|at| self.active.contains(at)),
        }
    }

    /// Whether `other` is in the stream of `owner`, or in one that this stream names.
    pub fn goes_with(&self, owner: &Record, other: &Record) -> bool {
        self.of(owner).iter().map(|at| &self.entries[*at]).any(|ours| {
            self.of(other).iter().map(|at| &self.entries[*at]).any(|theirs| {
                let named = |(module, streams): &(String, Vec<String>)| {
                    *module == theirs.module && streams.contains(&theirs.stream)
                };
                (&ours.module, &ours.stream) == (&theirs.module, &theirs.stream)
                    || ours.requires.iter().any(named)
            })
        })
    }

    /// The entries without which dnf cannot use a build: its own, what they need, and their defaults.
    pub fn needed_by(&self, record: &Record) -> Vec<&Entry> {
        let named = |module: &str| {
            self.by_module.get(module).into_iter().flatten().map(|at| (*at, &self.entries[*at]))
        };
        let next = |at: usize| {
            let entry = &self.entries[at];
            let mut next: BTreeSet<usize> =
                named(&entry.module).filter(|(_, e)| e.version.is_none()).map(|(at, _)| at).collect();
            for (module, streams) in &entry.requires {
                let mut newest: HashMap<&str, Option<u64>> = HashMap::new();
                for (_, other) in named(module) {
                    let version = newest.entry(&other.stream).or_default();
                    *version = other.version.max(*version);
                }
                let fitting = named(module)
                    .filter(|(_, e)| allows(streams, &e.stream) && e.version == newest[&*e.stream]);
                next.extend(fitting.map(|(at, _)| at));
            }
            next
        };
        reach(self.of(record).iter().copied(), next).into_keys().map(|at| &self.entries[at]).collect()
    }
}

/// A list names the streams that will do, or with `-` those that will not.
fn allows(streams: &[String], stream: &str) -> bool {
    streams.iter().any(|named| named == stream)
        || streams.iter().all(|named| named.strip_prefix('-').is_some_and(|barred| barred != stream))
}
