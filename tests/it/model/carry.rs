//! The steps that cross the gap: export, import and rollback.

use super::Event;
use super::needs::Need;
use super::site::{Scope, Site, TOGETHER};

impl Site {
    /// Takes the near store across the gap: all of it, or what one folder needs.
    pub fn carry(&mut self, scope: Scope) {
        let mut flags = String::new();
        if self.rng.u8(..5) > 0 {
            let inventory = self.run(&[], "list --inventory --store far").ok().stdout;
            self.sandbox.write("far.json", inventory);
            flags += if self.rng.u8(..4) > 0 { "--since far.json --patch" } else { "--since far.json" };
        }
        if scope != TOGETHER && self.rng.u8(..4) > 0 {
            self.carry_listed(scope, &flags);
        } else {
            self.carry_all(&flags);
        }
        self.check(scope, "far");
        self.check_imported();
    }

    fn carry_all(&mut self, flags: &str) {
        let near = self.held("near");
        let export = self.run(&[], &format!("export --store near -o bundle.tar --json {flags}"));
        if export.code != Some(0) {
            return assert!(near.is_empty(), "export failed, and the store is not empty");
        }
        self.import(&export.json());
        let far = self.held("far");
        for sent in near {
            assert!(far.iter().any(|held| held.content() == sent.content()), "{sent:?} did not arrive");
        }
    }

    fn carry_listed(&mut self, scope: Scope, flags: &str) {
        let folder = self.folders[scope[0]].clone();
        let listed = format!("export --store near --listed --label {}", folder.name);
        let near = self.preflight(scope, "--store near");
        let export = self.run(scope, &format!("{listed} -o bundle.tar --json {flags}"));
        assert_eq!(export.code == Some(0), near.is_green, "export --listed and preflight disagree");
        if !near.is_green {
            return;
        }
        self.import(&export.json());

        // A new store that gets the whole bundle shows what the need names.
        self.run(scope, &format!("{listed} -o whole.tar")).ok();
        self.clear_scratch();
        self.run(&[], "import whole.tar --store scratch").ok();
        let artifacts = self.held("scratch");
        self.needs.take(Need { folder, artifacts });
    }

    /// Imports the bundle that `export` is the report of.
    fn import(&mut self, export: &serde_json::Value) {
        let head_before = self.history_head();
        self.run(&[], "import bundle.tar --store far").ok();
        // An import that changes nothing leaves the earlier rollback in place.
        if self.history_head() != head_before {
            self.needs_before_import = self.needs.clone();
        }
        if export["patched"].as_u64().is_some_and(|patched| patched > 0) {
            self.events.push(Event::Patched);
            self.run(&[], "verify --store far").ok();
        }
    }

    fn history_head(&mut self) -> String {
        self.run(&[], "history --json --store far").ok().json()["head"].as_str().unwrap().into()
    }

    pub fn roll_back(&mut self, scope: Scope) {
        if self.run(&[], "import --rollback --store far").code == Some(0) {
            self.needs.roll_back_to(self.needs_before_import.clone());
            self.note_what_left_far();
        }
        self.check(scope, "far");
        self.check_imported();
    }

    /// Removes one artifact of a need from the far store, which `preflight --imported` must notice.
    pub fn lose_something_needed(&mut self) {
        let needed = Vec::from_iter(self.needs.latest.values().flat_map(|need| &need.artifacts));
        let Some(lost) = self.rng.choice(needed).map(|held| held.digest.clone()) else { return };
        self.run(&[], &format!("remove {lost} --store far"));
        assert!(!self.check_imported(), "preflight --imported is green without {lost}");
    }

    pub fn note_what_left_far(&mut self) {
        let held = self.held("far");
        self.needs.narrow_to(&held);
    }
}
