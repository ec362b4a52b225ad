//! Module streams (EL 8): which builds they hide, and which `modules.yaml` entries a build needs.
//!
//! A module has several streams, such as `nodejs:18` and `nodejs:20`, and each stream lists its builds.
//! Unless a node chooses otherwise, dnf sees only the builds of the default stream.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::kinds::package::records::Record;
use crate::kinds::package::solver::closure::reach;
use crate::util::error::Result;
use crate::util::yaml::{self, Duplicates, Node};

/// One document of `modules.yaml`: a build of a stream, or a module's defaults.
#[derive(Clone, Debug)]
pub struct ModuleEntry {
    module: String,
    /// For defaults, the default stream or nothing.
    stream: String,
    /// `None` for defaults.
    version: Option<u64>,
    context: String,
    /// The modules that it needs, each with the streams that will do. An empty list allows any stream.
    requires: Vec<(String, Vec<String>)>,
    /// Its builds, as `name-epoch:version-release.arch`.
    artifacts: Vec<String>,
    /// The document itself, to be served as it is.
    pub text: String,
}

impl ModuleEntry {
    /// Its file name in the store. A later edition of this entry gets the same name, and no other entry of
    /// its architecture does.
    pub fn file_name(&self) -> String {
        let Self { module, stream, context, .. } = self;
        let name = match self.version {
            Some(version) => format!("{module}-{stream}-{version}-{context}.yaml"),
            None => format!("{module}-defaults.yaml"),
        };
        name.replace(|character: char| !character.is_ascii_alphanumeric() && !"+-.".contains(character), "_")
    }
}

/// Reads a `modules.yaml`. It is split into documents by its lines first, so that each entry keeps its own
/// text.
pub fn parse(text: &str) -> Result<Vec<ModuleEntry>> {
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

/// Reads one document. `None` if it is malformed or of another type.
fn entry(node: &Node, text: &str) -> Option<ModuleEntry> {
    let data = node.get("data")?;
    let (module, version) = match node.text_at("document")? {
        "modulemd" => (data.text_at("name")?, Some(data.text_at("version")?.parse().ok()?)),
        "modulemd-defaults" => (data.text_at("module")?, None),
        _ => return None,
    };
    let texts = |list: &Node| list.items().iter().filter_map(Node::text).map(str::to_owned).collect();
    let dependencies = data.get("dependencies").map(Node::items).unwrap_or_default();
    let requires = dependencies.iter().filter_map(|set| set.get("requires")).flat_map(Node::entries);
    Some(ModuleEntry {
        module: module.into(),
        stream: data.text_at("stream").unwrap_or_default().into(),
        version,
        context: data.text_at("context").unwrap_or_default().into(),
        requires: requires.map(|(module, streams)| (module.value.clone(), texts(streams))).collect(),
        artifacts: data.get("artifacts").and_then(|all| all.get("rpms")).map(texts).unwrap_or_default(),
        text: format!("---\n{text}...\n"),
    })
}

/// The module entries of a catalogue, with tables to look them up.
#[derive(Debug, Default)]
pub struct Modules {
    entries: Vec<ModuleEntry>,
    /// Positions in `entries`, by the module's name.
    by_module: HashMap<String, Vec<usize>>,
    /// Positions in `entries`, by each build that they list.
    by_build: HashMap<String, Vec<usize>>,
    /// The entries of the streams that are on unless a node says otherwise.
    active: HashSet<usize>,
    /// The names of the packages in those streams. A build of such a name that is in no module is hidden.
    taken: HashSet<String>,
}

impl Modules {
    pub fn new(entries: Vec<ModuleEntry>) -> Self {
        let mut all = Self::default();
        for (position, entry) in entries.iter().enumerate() {
            all.by_module.entry(entry.module.clone()).or_default().push(position);
            for build in &entry.artifacts {
                all.by_build.entry(build.clone()).or_default().push(position);
            }
        }
        // The default stream of each module.
        let defaults: HashMap<&String, &String> = entries
            .iter()
            .filter(|entry| entry.version.is_none())
            .map(|other| (&other.module, &other.stream))
            .collect();
        for (position, entry) in entries.iter().enumerate() {
            // A stream has one entry for each stream of the modules that it needs. The active entry is the
            // one that goes with the default streams of those modules.
            let fits = |(module, streams): &(String, Vec<String>)| {
                defaults.get(module).is_none_or(|default| default.is_empty() || allows(streams, default))
            };
            if defaults.get(&entry.module) == Some(&&entry.stream) && entry.requires.iter().all(fits) {
                all.active.insert(position);
                // A build is written `name-epoch:version-release.arch`, so its name ends at the last `-` but
                // one.
                let binaries = entry.artifacts.iter().filter(|build| !build.ends_with(".src"));
                all.taken
                    .extend(binaries.filter_map(|build| build.rsplitn(3, '-').nth(2)).map(str::to_owned));
            }
        }
        Self { entries, ..all }
    }

    /// The positions of the entries that list this build.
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
            entries => !entries.iter().any(|position| self.active.contains(position)),
        }
    }

    /// Whether `other` is in the stream of `owner`, or in one that this stream names.
    pub fn goes_with(&self, owner: &Record, other: &Record) -> bool {
        self.of(owner).iter().map(|position| &self.entries[*position]).any(|ours| {
            self.of(other).iter().map(|position| &self.entries[*position]).any(|theirs| {
                let named = |(module, streams): &(String, Vec<String>)| {
                    *module == theirs.module && streams.contains(&theirs.stream)
                };
                (&ours.module, &ours.stream) == (&theirs.module, &theirs.stream)
                    || ours.requires.iter().any(named)
            })
        })
    }

    /// The entries without which dnf cannot use a build: its own, what they need, and their defaults.
    pub fn needed_by(&self, record: &Record) -> Vec<&ModuleEntry> {
        let named = |module: &str| {
            self.by_module
                .get(module)
                .into_iter()
                .flatten()
                .map(|position| (*position, &self.entries[*position]))
        };
        // An entry leads to its own module's defaults, and to the newest entries of each stream that it
        // allows of the modules that it needs.
        let next = |position: usize| {
            let entry = &self.entries[position];
            let mut next: BTreeSet<usize> = named(&entry.module)
                .filter(|(_, other)| other.version.is_none())
                .map(|(position, _)| position)
                .collect();
            for (module, streams) in &entry.requires {
                let mut newest: HashMap<&str, Option<u64>> = HashMap::new();
                for (_, other) in named(module) {
                    let version = newest.entry(&other.stream).or_default();
                    *version = other.version.max(*version);
                }
                let fitting = named(module).filter(|(_, other)| {
                    allows(streams, &other.stream) && other.version == newest[&*other.stream]
                });
                next.extend(fitting.map(|(position, _)| position));
            }
            next
        };
        reach(self.of(record).iter().copied(), next)
            .into_keys()
            .map(|position| &self.entries[position])
            .collect()
    }
}

/// Whether a list of streams allows `stream`. The list names those that will do, or with `-` those that
/// will not.
fn allows(streams: &[String], stream: &str) -> bool {
    streams.iter().any(|named| named == stream)
        || streams.iter().all(|named| named.strip_prefix('-').is_some_and(|barred| barred != stream))
}
