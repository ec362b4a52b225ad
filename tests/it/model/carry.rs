//! The steps that cross the gap: export, import and rollback.

use std::collections::BTreeSet;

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
        self.ways_back.insert(folder.name, self.needs.latest.get(folder.name).cloned());
        self.last_label = Some(folder.name);
        self.needs.take(Need { folder, artifacts });
    }

    /// Imports the bundle that `export` is the report of.
    fn import(&mut self, export: &serde_json::Value) {
        let head_before = self.history_head();
        self.run(&[], "import bundle.tar --store far").ok();
        // An import that changes nothing leaves the earlier rollback in place.
        if self.history_head() != head_before {
            self.needs_before_import = self.needs.clone();
            self.last_label = None;
        }
        if export["patched"].as_u64().is_some_and(|patched| patched > 0) {
            self.events.push(Event::Patched);
            self.run(&[], "verify --store far").ok();
        }
    }

    fn history_head(&mut self) -> String {
        self.run(&[], "history --json --store far").ok().json()["head"].as_str().unwrap().into()
    }

    /// Undoes the last import, or the last one of a folder's label.
    pub fn roll_back(&mut self, scope: Scope) {
        // The choice does not draw on the seed, so that a seed's other steps stay the same.
        if self.steps.len().is_multiple_of(2) {
            self.roll_back_label(self.folders[scope[0]].name);
        } else if self.run(&[], "import --rollback --store far").code == Some(0) {
            self.needs.roll_back_to(self.needs_before_import.clone());
            if let Some(label) = self.last_label.take() {
                self.ways_back.remove(label);
            }
        }
        self.note_what_left_far();
        self.check(scope, "far");
        self.check_imported();
    }

    /// The label gets its earlier need, and the other label misses nothing that it did not miss before.
    fn roll_back_label(&mut self, label: &'static str) {
        let missing_before = self.missing_for_others(label);
        let run = self.run(&[], &format!("import --rollback --label {label} --store far"));
        assert!(self.missing_for_others(label).is_subset(&missing_before), "the rollback broke another need");
        if run.code != Some(0) {
            return;
        }
        let earlier = self.ways_back.remove(label).expect("a label with no import was rolled back");
        for needs in [&mut self.needs, &mut self.needs_before_import] {
            needs.latest.remove(label);
            needs.latest.extend(earlier.clone().map(|need| (label, need)));
        }
        self.needs.named_and_held.retain(|content| self.needs_before_import.named_and_held.contains(content));
        self.last_label.take_if(|last| *last == label);
    }

    /// What `preflight --imported` misses for the needs of the other labels.
    fn missing_for_others(&mut self, label: &str) -> BTreeSet<String> {
        let report = self.run(&[], "preflight --imported --json --store far").json();
        let others =
            Vec::from_iter(self.folders.iter().map(|folder| folder.name).filter(|name| *name != label));
        let is_of_other = |finding: &&serde_json::Value| {
            others.iter().any(|other| finding.to_string().contains(&format!("<the need `{other}`")))
        };
        let findings = report["missing"].as_array().into_iter().flatten().filter(is_of_other);
        findings.map(|finding| format!("{} {}", finding["ref"], finding["arch"])).collect()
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
