//! An upstream with repositories of every kind, and a folder that lists from it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use super::*;

/// An item, and what a list says of it.
pub type Entry = (Item, Value);

pub struct Site {
    pub upstream: Upstream,
    sandbox: Sandbox,
    /// The rows of each repository's index, by path.
    indexes: RefCell<BTreeMap<[&'static str; 2], BTreeMap<String, String>>>,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    pub fn new() -> Self {
        Self { upstream: Upstream::start(), sandbox: Sandbox::new(), indexes: RefCell::default() }
    }

    /// Publishes, lists and downloads these, and gives their digests.
    #[track_caller]
    pub fn holding<const N: usize>(items: [Item; N]) -> (Self, [String; N]) {
        let site = Self::new();
        let digests = items.map(|item| site.publish(item, "first"));
        site.want(&items).run("download").ok();
        (site, digests)
    }

    /// Sets an item's row in its repository's index, and gives all rows.
    pub fn enter(&self, item: Item, row: String) -> Vec<String> {
        let mut indexes = self.indexes.borrow_mut();
        let rows = indexes.entry([item.kind.word(), item.source]).or_default();
        rows.insert(item.path(), row);
        rows.values().cloned().collect()
    }

    pub fn plain(&self, item: Item) -> Entry {
        self.entry(item, json!({}))
    }

    /// Lists just these in `requirements`.
    pub fn want(&self, items: &[Item]) -> &Self {
        self.lists(&Vec::from_iter(items.iter().map(|item| self.plain(*item))))
    }

    pub fn lists(&self, entries: &[Entry]) -> &Self {
        self.lists_in("requirements", entries)
    }

    /// Writes `app.yml`: a component named like its folder, and a distro `os` with the packages' sources.
    pub fn lists_in(&self, folder: &str, entries: &[Entry]) -> &Self {
        let mut list = json!({});
        let mut sources = BTreeSet::new();
        for (item, entry) in entries {
            let mut place = &mut list["components"][folder][format!("{}s", item.kind.word())];
            if item.kind.word() == "package" {
                place = &mut place["os"];
                sources.insert(item.source);
            }
            *place = place.as_array().into_iter().flatten().chain([entry]).cloned().collect();
        }
        if !sources.is_empty() {
            let repo = |source| json!({"url": self.upstream.url(&format!("/{source}/")), "trusted": true});
            list["distros"]["os"] =
                json!({"type": "deb", "repos": Vec::from_iter(sources.into_iter().map(repo))});
        }
        self.write(&format!("{folder}/app.yml"), list.to_string());
        self
    }

    /// What a client gets from a new server of `store`.
    #[track_caller]
    pub fn served(&self, item: Item) -> Option<String> {
        self.get(&self.serve(""), item)
    }

    /// The `missing` of a preflight that must fail.
    #[track_caller]
    pub fn red(&self, flags: &str) -> Value {
        self.run(&format!("preflight --json {flags}")).exits(1).json()["missing"].take()
    }

    /// The store, and then a server of it, must fail preflight.
    #[track_caller]
    pub fn both_red(&self, flags: &str) -> [Value; 2] {
        let of_store = self.red(&format!("--store store {flags}"));
        let server = self.serve("");
        [of_store, self.red(&format!("--registry {} {flags}", server.url))]
    }

    #[track_caller]
    pub fn both_green(&self, flags: &str) {
        self.run(&format!("preflight --store store {flags}")).ok();
        let server = self.serve("");
        self.run(&format!("preflight --registry {} {flags}", server.url)).ok();
    }

    /// A further download asks for nothing, and leaves the index and the lock as they are.
    #[track_caller]
    pub fn assert_settled(&self, flags: &str) {
        let state = || ["store/index.json", LOCK].map(|file| self.read(file));
        let before = state();
        self.upstream.forget_requests();
        self.run(&format!("download {flags}")).ok();
        assert_eq!(state(), before);
        assert_eq!(Vec::from_iter(self.upstream.requests("/").into_iter().map(|one| one.path)), [""; 0]);
    }

    /// Exports `store`, and imports that into the store `far`.
    #[track_caller]
    pub fn carry_to(&self, far: &str) {
        let _ = std::fs::remove_file(self.path("bundle.tar"));
        self.run("export -o bundle.tar").ok();
        self.run(&format!("import bundle.tar --store {far}")).ok();
    }
}

/// The body of a whole answer with status 200.
pub fn fetch(server: &Server, path: &str) -> Option<Vec<u8>> {
    let answer = server.get(path);
    (answer.status() == 200).then(|| answer.bytes().ok()).flatten().map(Vec::from)
}

/// Where `serve` has the manifest of `host/repository:tag`.
pub fn registry_path(name: &str) -> String {
    let (repository, tag) = name.rsplit_once(':').unwrap();
    format!("/v2/{}/manifests/{tag}", repository.replace(':', "_"))
}
