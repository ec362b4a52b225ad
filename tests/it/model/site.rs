//! The steps of a year, and what must hold after each.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::Event;
use super::client::{Client, Doubts};
use super::lists::{Folder, Kind};
use super::needs::{Held, Need, Needs};
use super::verdict::Verdict;
use super::world::World;
use crate::support::*;

/// The folders that a command reads.
pub type Scope = &'static [usize];

pub const ALONE: [Scope; 2] = [&[0], &[1]];
pub const TOGETHER: Scope = &[0, 1];

/// One upstream, two list folders and two stores, with what the model knows of them.
pub struct Site {
    pub rng: Rng,
    pub world: World,
    pub sandbox: Sandbox,
    /// What stands before the name of each store.
    pub place: &'static str,
    pub folders: [Folder; 2],
    /// See [`Client::vouched`].
    vouched: BTreeMap<String, BTreeSet<String>>,
    pub needs: Needs,
    /// The needs that a rollback brings back.
    pub needs_before_import: Needs,
    /// For each label that has a way back: its need before its last import, if it had one.
    pub ways_back: BTreeMap<&'static str, Option<Need>>,
    /// The label whose need the last import has set.
    pub last_label: Option<&'static str>,
    /// What has happened so far, for the message of a failure.
    pub steps: Vec<String>,
    pub events: Vec<Event>,
}

impl Site {
    pub fn new(seed: u64, place: &'static str) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = World::new(&mut rng);
        let folders = ["a", "b"].map(|name| Folder::new(name, &mut rng, &world));
        let sandbox = Sandbox::new();
        if !place.is_empty() {
            sandbox.bucket();
        }
        Self {
            rng,
            world,
            sandbox,
            place,
            folders,
            vouched: BTreeMap::new(),
            needs: Needs::default(),
            needs_before_import: Needs::default(),
            ways_back: BTreeMap::new(),
            last_label: None,
            steps: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn year(&mut self) {
        for (at, scope) in ALONE.into_iter().enumerate() {
            self.write(at);
            self.steps.push(format!("{} starts as {}", self.folders[at].name, self.list(at)));
            self.run(scope, "download --store near").ok();
        }
        self.run(&[], "import near --store far").ok();
        for _ in 0..self.rng.u8(4..=7) {
            self.round();
        }
        self.lose_something_needed();
    }

    /// The steps so far, and the lists as they are now.
    pub fn story(&self) -> String {
        format!("{}\n\na: {}\n\nb: {}", self.steps.join("\n"), self.list(0), self.list(1))
    }

    fn list(&self, at: usize) -> String {
        let folder = &self.folders[at];
        let [(_, list), _, (_, pylock)] = folder.files(&self.world);
        format!("{list}, pod {:?}, pylock {pylock:?}", folder.pod)
    }

    /// Upstream moves on, one folder is edited and fetched, and then the stores are looked after.
    fn round(&mut self) {
        for _ in 0..self.rng.u8(..4) {
            let change = self.world.change(&mut self.rng);
            self.steps.push(format!("upstream: {change}"));
        }
        let at = self.rng.usize(..2);
        let scope = if self.rng.u8(..5) == 0 { TOGETHER } else { ALONE[at] };
        for _ in 0..self.rng.u8(1..=4) {
            let edit = self.folders[at].edit(&mut self.rng, &self.world);
            self.steps.push(format!("edit {}: {edit}", self.folders[at].name));
        }
        self.write(at);
        // Some clear the old version away first.
        if let Some(name) = self.folders[at].edited.take().filter(|_| self.rng.u8(..5) == 0) {
            self.run(&[], &format!("remove *{name}* --store near"));
        }
        let update = if self.rng.u8(..4) == 0 { "--update" } else { "" };
        match self.rng.u8(..8) {
            0 => drop(self.check(scope, "near")),
            1 => {
                self.run(scope, &format!("lock {update}"));
                self.check(scope, "near");
            }
            _ => self.download(scope, update),
        }

        if self.rng.bool() {
            self.carry(scope);
        }
        self.look_after(at, scope);
    }

    /// Does one job of upkeep, after the folder `at` was edited.
    fn look_after(&mut self, at: usize, scope: Scope) {
        let store = if self.rng.u8(..3) == 0 { "far" } else { "near" };
        match self.rng.u8(..11) {
            0 => self.roll_back(scope),
            1 => {
                let kind = self.rng.choice(Kind::ALL).unwrap();
                let name = self.rng.choice(kind.names()).unwrap();
                self.run(&[], &format!("remove *{name}* --store {store}"));
                self.check(scope, store);
                if store == "far" {
                    self.note_what_left_far();
                    self.check_imported();
                }
            }
            2..=4 => {
                // The store still has the old name.
                if self.rng.bool() {
                    let edit = self.folders[at].rename();
                    self.steps.push(format!("edit {}: {edit}", self.folders[at].name));
                    self.write(at);
                }
                self.gc(scope, store);
            }
            5 => drop(self.check(ALONE[1 - at], store)),
            6 => self.gc(TOGETHER, store),
            _ => self.gc_imported(),
        }
    }

    fn write(&mut self, at: usize) {
        let folder = &self.folders[at];
        for (path, text) in folder.files(&self.world) {
            self.sandbox.write(&format!("{}/{path}", folder.name), text);
        }
        for entry in folder.of(Kind::Image) {
            self.vouched.entry(entry.tagged()).or_default().extend(entry.pin.clone());
        }
    }

    /// Runs a command, which may fail but not crash. Only two folders can make an invalid list.
    /// The words `near` and `far` stand for the two stores.
    pub fn run(&mut self, scope: Scope, command: &str) -> Run {
        let lists: String = scope.iter().map(|at| format!(" -r {}", self.folders[*at].name)).collect();
        let placed =
            |word: &str| format!("{}{word} ", if matches!(word, "near" | "far") { self.place } else { "" });
        let command = String::from_iter(command.split_whitespace().map(placed)) + lists.trim_start();
        let run = self.sandbox.run(&command);
        self.steps.push(format!("$ stowage {command}: exit {}", run.code.unwrap_or(-1)));
        if run.code != Some(0) {
            self.steps.extend(run.stderr.lines().take(8).map(|line| format!("    {line}")));
        }
        assert!(matches!(run.code, Some(0 | 1)) || (run.code == Some(2) && scope == TOGETHER), "{run:?}");
        run
    }

    fn download(&mut self, scope: Scope, flags: &str) {
        let code = self.run(scope, &format!("download --store near {flags}")).code;
        let verdict = self.check(scope, "near");
        if code == Some(0) && scope != TOGETHER {
            // A download only adds, so it cannot take away a newer package that gets in the way.
            let other = verdict.missing().iter().find(|finding| finding["reason"] != "newer-in-store");
            assert_eq!(other, None, "preflight is red after a download that succeeded");
        }
        // Most people mend their lists, or the year would stay red.
        if code == Some(1) && self.rng.u8(..4) > 0 {
            for &at in scope {
                self.folders[at].mend(&self.world);
                self.write(at);
            }
            self.steps.push("the checksums are brought up to date".into());
            self.download(scope, "--update");
        }
    }

    pub fn held(&mut self, store: &str) -> Vec<Held> {
        let mut listing = self.run(&[], &format!("list --json --store {store}")).ok().json();
        serde_json::from_value(listing["artifacts"].take()).unwrap()
    }

    /// Deletes the store `scratch`, in which the oracles try things out.
    pub fn clear_scratch(&self) {
        let _ = std::fs::remove_dir_all(self.sandbox.path("scratch"));
    }

    pub fn lock_text(&self, folder: &Folder) -> String {
        self.sandbox.read(&format!("{}/stowage.lock", folder.name))
    }

    /// The names of the images that a folder's lock pins.
    pub fn locked_images(&self, folder: &Folder) -> Vec<String> {
        let lock: serde_json::Value = serde_saphyr::from_str(&self.lock_text(folder)).unwrap();
        lock["images"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect()
    }

    pub fn preflight(&mut self, scope: Scope, against: &str) -> Verdict {
        let verdict = Verdict::of(&self.run(scope, &format!("preflight --json {against}")));
        for finding in verdict.missing().iter().filter(|finding| finding["arch"] != "amd64") {
            self.steps.push(format!("    {} {} {}", finding["ref"], finding["reason"], finding["message"]));
        }
        verdict
    }

    pub fn preflight_imported(&mut self) -> Verdict {
        self.preflight(&[], "--imported --store far")
    }

    /// A new server has the store as it is now, where a running one would lag.
    fn serve(&self, store: &str) -> Server {
        self.sandbox.serve(&format!("--store {}{store} --quiet", self.place))
    }

    /// Runs `preflight --store`, and now and then `--registry`. Holds each green verdict against the clients.
    pub fn check(&mut self, scope: Scope, store: &str) -> Verdict {
        let stored = self.preflight(scope, &format!("--store {store}"));
        self.events.push(if stored.is_green { Event::StoreGreen } else { Event::StoreRed });
        // A false green of the registry is likeliest where the store is red.
        let asks_registry = self.rng.u8(..if stored.is_green { 8 } else { 3 }) == 0;
        if !stored.is_green && !asks_registry {
            return stored;
        }
        let server = self.serve(store);
        let mut doubts = stored.is_green.then(Doubts::default);
        if asks_registry {
            let served = self.preflight(scope, &format!("--registry {}", server.url));
            self.events.push(if served.is_green { Event::RegistryGreen } else { Event::RegistryRed });
            if served.is_green && !stored.is_green {
                let locked = scope.iter().flat_map(|at| self.locked_images(&self.folders[*at]));
                doubts = Some(Doubts::of_registry(&served, &self.world, &Vec::from_iter(locked)));
            }
        }
        if let Some(doubts) = doubts {
            let client = Client {
                server: &server,
                world: &self.world,
                all: self.folders.iter().collect(),
                folders: scope.iter().map(|at| &self.folders[*at]).collect(),
                vouched: &self.vouched,
                doubts,
            };
            client.gets_all_that_is_listed();
        }
        stored
    }

    /// Runs `preflight --imported`, and tells whether it is green. If it is, clients must get all that each folder
    /// listed when its need was exported.
    pub fn check_imported(&mut self) -> bool {
        if self.needs.latest.is_empty() {
            self.sandbox.run(&format!("preflight --imported --store {}far", self.place)).exits(2);
            return false;
        }
        let verdict = self.preflight_imported();
        self.events.push(if verdict.is_green { Event::ImportedGreen } else { Event::ImportedRed });
        if verdict.is_green {
            let server = self.serve("far");
            for need in self.needs.latest.values() {
                let client = Client {
                    server: &server,
                    world: &self.world,
                    all: self.needs.latest.values().map(|need| &need.folder).collect(),
                    folders: vec![&need.folder],
                    vouched: &self.vouched,
                    doubts: Doubts::default(),
                };
                client.gets_all_that_is_listed();
            }
        }
        verdict.is_green
    }
}
