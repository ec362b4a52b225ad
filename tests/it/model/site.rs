//! The steps of a year, and what must hold after each.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::client::Client;
use super::lists::{Folder, Kind};
use super::world::World;
use crate::support::*;

/// The folders that a command reads.
type Scope = &'static [usize];

const ALONE: [Scope; 2] = [&[0], &[1]];
const TOGETHER: Scope = &[0, 1];

pub struct Site {
    rng: Rng,
    world: World,
    sandbox: Sandbox,
    /// What stands before the name of each store.
    place: &'static str,
    folders: [Folder; 2],
    /// See [`Client::vouched`].
    vouched: BTreeMap<String, BTreeSet<String>>,
    steps: Vec<String>,
    /// What the latest preflight said that it left out.
    not_checked: String,
    pub green: usize,
    pub red: usize,
}

impl Site {
    pub fn new(seed: u64, place: &'static str) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = World::new(&mut rng);
        let folders = ["a", "b"].map(|name| Folder::new(name, &mut rng, &world));
        let (vouched, steps, not_checked, green, red) = Default::default();
        let sandbox = Sandbox::new();
        if !place.is_empty() {
            sandbox.bucket();
        }
        Self { rng, world, sandbox, place, folders, vouched, steps, not_checked, green, red }
    }

    pub fn year(&mut self) {
        for (at, scope) in ALONE.into_iter().enumerate() {
            self.write(at);
            self.steps.push(format!("{} starts as {}", self.folders[at].name, self.list(at)));
            self.run(scope, "download --store near").ok();
        }
        self.run(&[], "import near --store far").ok();
        for _ in 0..self.rng.u8(4..=8) {
            self.round();
        }
    }

    /// The steps so far, and the lists as they are now.
    pub fn story(&self) -> String {
        format!("{}\n\na: {}\n\nb: {}", self.steps.join("\n"), self.list(0), self.list(1))
    }

    fn list(&self, at: usize) -> String {
        format!("{}, pod {:?}", self.folders[at].files(&self.world)[0].1, self.folders[at].pod)
    }

    /// Upstream moves on, one folder is edited and fetched, and then a store is looked after.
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

        let store = if self.rng.u8(..3) == 0 { "far" } else { "near" };
        match self.rng.u8(..10) {
            0 | 1 => self.carry(scope),
            2 => {
                self.run(&[], "import --rollback --store far");
                self.check(scope, "far");
            }
            3 => {
                let kind = self.rng.choice(Kind::ALL).unwrap();
                let name = self.rng.choice(kind.names()).unwrap();
                self.run(&[], &format!("remove *{name}* --store {store}"));
                self.check(scope, store);
            }
            4 | 5 => {
                // The store still has the old name.
                if self.rng.bool() {
                    let edit = self.folders[at].rename();
                    self.steps.push(format!("edit {}: {edit}", self.folders[at].name));
                    self.write(at);
                }
                self.gc(scope, store);
            }
            6 => drop(self.check(ALONE[1 - at], store)),
            7 => self.gc(TOGETHER, store),
            _ => {}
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
    fn run(&mut self, scope: Scope, command: &str) -> Run {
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
        let reasons = self.check(scope, "near");
        if code == Some(0) && scope != TOGETHER {
            let excused = reasons.iter().all(|reason| reason == "newer-in-store");
            assert!(excused, "preflight is red after a download that succeeded: {reasons:?}");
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

    /// Takes the near store across the gap.
    fn carry(&mut self, scope: Scope) {
        let delta = self.rng.u8(..4) > 0;
        if delta {
            let inventory = self.run(&[], "list --inventory --store far").ok().stdout;
            self.sandbox.write("far.json", inventory);
        }
        let since = if delta { "--since far.json" } else { "" };
        if self.run(&[], &format!("export --store near -o bundle.tar {since}")).code != Some(0) {
            let held = self.run(&[], "list --format names --store near").stdout;
            return assert!(held.is_empty(), "export failed, and the store is not empty");
        }
        self.run(&[], "import bundle.tar --store far").ok();
        self.check(scope, "far");
    }

    fn gc(&mut self, scope: Scope, store: &str) {
        let mut scopes = if scope == TOGETHER { vec![ALONE[0], ALONE[1], scope] } else { vec![scope] };
        scopes.retain(|scope| self.preflight(scope, &format!("--store {store}")).is_empty());
        self.run(scope, &format!("gc --unlisted --yes --store {store}"));
        for scope in scopes {
            let reasons = self.check(scope, store);
            assert!(reasons.is_empty(), "gc turned preflight red: {reasons:?}");
        }
    }

    /// The reasons why it is red. There are none if it is green.
    fn preflight(&mut self, scope: Scope, against: &str) -> Vec<String> {
        let run = self.run(scope, &format!("preflight --json {against}"));
        if run.code == Some(2) {
            return vec!["invalid lists".into()];
        }
        let report = run.json();
        self.not_checked = report["not_checked"].to_string();
        let missing = report["missing"].as_array().unwrap();
        assert_eq!(run.code == Some(0), missing.is_empty(), "{report}");
        *if missing.is_empty() { &mut self.green } else { &mut self.red } += 1;
        for finding in missing.iter().filter(|finding| finding["arch"] != "amd64") {
            self.steps.push(format!("    {} {} {}", finding["ref"], finding["reason"], finding["message"]));
        }
        // What it says that it could not check is not vouched for.
        let unchecked =
            report["warnings"].as_array().unwrap().iter().filter(|one| one["reason"] == "not-checked");
        missing.iter().chain(unchecked).map(|finding| finding["reason"].as_str().unwrap().into()).collect()
    }

    /// Holds a green verdict against the clients, and gives the reasons of `preflight --store`.
    fn check(&mut self, scope: Scope, store: &str) -> Vec<String> {
        let reasons = self.preflight(scope, &format!("--store {store}"));
        let ask_registry = self.rng.u8(..6) == 0;
        if !reasons.is_empty() && !ask_registry {
            return reasons;
        }
        // A new server has the store as it is now, where a running one would lag.
        let server = self.sandbox.serve(&format!("--store {}{store} --quiet", self.place));
        let served = ask_registry && self.preflight(scope, &format!("--registry {}", server.url)).is_empty();
        if reasons.is_empty() || served {
            let folders = scope.iter().map(|at| &self.folders[*at]).collect();
            Client {
                server: &server,
                world: &self.world,
                all: &self.folders,
                folders,
                vouched: &self.vouched,
                unvouched: !reasons.is_empty() && self.not_checked.contains("no lock pins"),
                unvouched_packages: !reasons.is_empty()
                    && self.not_checked.contains("packages of os that no lock pins"),
            }
            .gets_all_that_is_listed();
        }
        reasons
    }
}
