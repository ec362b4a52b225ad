//! The oracle for `gc`: it works when all needs are met, keeps them met, and leaves nothing else behind.

use std::collections::BTreeSet;

use super::Event;
use super::needs::Held;
use super::site::{ALONE, Scope, Site, TOGETHER};
use crate::support::*;

/// A store's artifacts and the digests of its blobs.
#[derive(Debug, PartialEq)]
struct Contents {
    artifacts: Vec<Held>,
    blobs: BTreeSet<String>,
}

impl Site {
    /// Runs `gc --unlisted` with the lists of `scope`.
    pub fn gc(&mut self, scope: Scope, store: &str) {
        let mut green = if scope == TOGETHER { vec![ALONE[0], ALONE[1], scope] } else { vec![scope] };
        green.retain(|scope| self.preflight(scope, &format!("--store {store}")).is_green);
        let has_needs = store == "far" && !self.needs.latest.is_empty();
        let is_met = green.contains(&scope) && (!has_needs || self.preflight_imported().is_green);
        let Some((before, after)) = self.collect(scope, store, "", is_met) else { return };

        if after.len() < before.len() {
            self.events.push(Event::GcDropped);
            // Nothing may go while a need is not met, unless its going is what meets the need.
            if !green.contains(&scope) {
                green.push(scope);
            }
        }
        for scope in green {
            assert!(self.check(scope, store).is_green, "preflight is red after gc");
        }
        if has_needs && (is_met || after.len() < before.len()) {
            assert!(self.check_imported(), "preflight --imported is red after gc");
        }

        let is_imported = |held: &Held| has_needs && self.needs.include(held);
        let spare = after.iter().filter(|held| !self.is_listed_or_pinned(scope, held) && !is_imported(held));
        let (packages, others): (Vec<&Held>, Vec<&Held>) =
            spare.partition(|held| matches!(held.kind.as_str(), "deb" | "rpm"));
        assert!(others.is_empty(), "gc left what nothing needs: {others:#?}");
        if !packages.is_empty() {
            self.assert_needed(scope, store, &packages);
        }
    }

    /// Runs `gc --unlisted --imported` on the far store, with or without `--all`.
    pub fn gc_imported(&mut self) {
        if self.needs.latest.is_empty() {
            return;
        }
        let all = self.rng.bool();
        let flags = if all { "--imported --all" } else { "--imported" };
        let is_met = self.preflight_imported().is_green;
        let Some((before, after)) = self.collect(&[], "far", flags, is_met) else { return };

        if after.len() < before.len() {
            self.events.push(Event::GcImportedDropped);
        }
        if is_met || after.len() < before.len() {
            assert!(self.check_imported(), "preflight --imported is red after gc");
        }
        for held in after.iter().filter(|held| !self.needs.include(held)) {
            let was_named = self.needs.named_and_held.contains(&held.content());
            assert!(!all && !was_named, "gc left what no need names now: {held:?}");
        }
        for held in before.iter().filter(|held| !all && !after.contains(held)) {
            assert!(
                self.needs.ever_named.contains(&held.content()),
                "gc dropped what no need named: {held:?}"
            );
        }
    }

    /// Runs `gc`, and checks what holds for all its forms. Gives the artifacts before and after, unless it refused.
    fn collect(
        &mut self,
        scope: Scope,
        store: &str,
        flags: &str,
        is_met: bool,
    ) -> Option<(Vec<Held>, Vec<Held>)> {
        let before = self.contents(store);
        let run = self.run(scope, &format!("gc --unlisted {flags} --yes --json --store {store}"));
        let after = self.contents(store);
        if run.code != Some(0) {
            assert!(!is_met, "gc failed although every need is met");
            assert_eq!(before, after, "gc failed and yet changed the store");
            self.events.push(Event::GcRefused);
            return None;
        }
        let reported: Vec<Held> = serde_json::from_value(run.json()["removed"].take()).unwrap();
        self.steps.extend(reported.iter().map(|held| format!("    dropped {} {}", held.name, held.digest)));
        assert_eq!(reported.len() + after.artifacts.len(), before.artifacts.len(), "gc's report is wrong");
        self.run(&[], &format!("verify --store {store}")).ok();

        for (owner, blobs) in &self.world.blobs {
            let is_held = after.artifacts.iter().any(|held| held.digest == *owner);
            let left = blobs.iter().find(|blob| !is_held && after.blobs.contains(*blob));
            assert_eq!(left, None, "gc left a blob of {owner}, which the store no longer lists");
        }
        if store == "far" {
            self.needs.narrow_to(&after.artifacts);
        }
        Some((before.artifacts, after.artifacts))
    }

    fn contents(&mut self, store: &str) -> Contents {
        let folder = format!("{store}/blobs/sha256/");
        let files: Vec<String> = match self.place.strip_prefix("s3://bucket/") {
            Some(prefix) => self.sandbox.bucket().below(&format!("{prefix}{folder}")).into_keys().collect(),
            None => {
                let files = std::fs::read_dir(self.sandbox.path(&folder)).unwrap();
                files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
            }
        };
        let blobs = files.iter().map(|hex| format!("sha256:{hex}")).collect();
        Contents { artifacts: self.held(store), blobs }
    }

    /// Whether the lists of `scope` or their locks give `gc` a reason to keep an artifact.
    fn is_listed_or_pinned(&self, scope: Scope, held: &Held) -> bool {
        scope.iter().map(|at| &self.folders[*at]).any(|folder| {
            let lock = self.lock_text(folder);
            let pins =
                Vec::from_iter(folder.entries.iter().filter_map(|entry| entry.pin.as_deref())).join(" ");
            let is_pinned = |hash: &str| lock.contains(hash) || pins.contains(hash);
            let has_pinned_content = match held.name.rsplit_once('@').filter(|_| held.kind == "git") {
                // The digest of a Git ref is that of one line, with its commit and its name.
                Some((_, name)) => {
                    let mut commits = self.world.commits.values().flatten();
                    commits.any(|commit| {
                        is_pinned(commit) && held.digest == digest(format!("{commit} {name}\n"))
                    })
                }
                None => is_pinned(held.digest.trim_start_matches("sha256:")),
            };
            let locked_images = self.locked_images(folder);
            let is_wanted = |name: &String| {
                folder.entries.iter().any(|entry| entry.is_stored_as(name))
                    || folder.pod.as_ref().is_some_and(|pod| name.ends_with(&format!("/{pod}")))
                    || locked_images.contains(name)
            };
            // Without a lock, any image may be one that the manifests use.
            let may_be_deployed = held.kind == "image" && folder.pod.is_some() && locked_images.is_empty();
            has_pinned_content || held.current_names().any(is_wanted) || may_be_deployed
        })
    }

    /// Packages that no lock pins may stay only if the lists cannot do without them.
    fn assert_needed(&mut self, scope: Scope, store: &str, packages: &[&Held]) {
        let names = Vec::from_iter(packages.iter().map(|held| held.name.as_str())).join(" ");
        self.clear_scratch();
        self.run(&[], &format!("import {store} --store scratch")).ok();
        self.run(&[], &format!("remove {names} --store scratch")).ok();
        assert!(!self.preflight(scope, "--store scratch").is_green, "gc left what nothing needs: {names}");
    }
}
