//! Adds artifacts to an index so that nothing it had is lost.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::claims::Claims;
use super::git_refs::GitRefs;
use super::lineage::Lineages;
use super::sboms::Sboms;
use super::shadowed::Shadowed;
use super::{ALSO_PUSHED, Artifact, Index, Namespace, Role, Slot, Store, WITHOUT_LOGIN, WithoutLogin, names};
use crate::util::error::Result;
use crate::util::wording::join;

impl Store {
    /// Adds `artifacts` to `index` in memory, and returns what the user should be warned of.
    ///
    /// When a name moves to other content, the old content stays as a superseded artifact.
    /// A name that another record answered under is taken from it, but never by a push from what is mirrored.
    /// An image keeps each architecture that its new build does not bring.
    pub fn merge(&self, index: &mut Index, artifacts: Vec<Artifact>) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        // Note what the short names, such as `nginx:1.27` with no registry, stand for now, in order to warn
        // if that changes.
        let meanings = names::Meanings::of(&index.artifacts, &artifacts);
        let shadowed = Shadowed::of(&index.artifacts, &artifacts);
        let claims = Claims::of(&artifacts);
        let git_refs = GitRefs::of(&artifacts);
        let lineages = Lineages::affected_by(&index.artifacts, &artifacts);
        let sboms = Sboms::of(index.artifacts.iter().chain(&artifacts));
        let mut current = HashMap::new();
        let mut superseded = Vec::new();
        for artifact in std::mem::take(&mut index.artifacts) {
            if artifact.superseded {
                superseded.push(artifact);
            } else if let Some(twin) = current.insert((artifact.kind, artifact.name.clone()), artifact) {
                superseded.push(twin);
            }
        }
        for new in artifacts {
            let key = (new.kind, new.name.clone());
            if new.superseded {
                superseded.push(new);
            } else if let Some(mirrored) = current.get_mut(&key).filter(|old| new.pushed && !old.pushed) {
                // An import has brought another store's push, whose name is mirrored in this one.
                if mirrored.root == new.root {
                    mirrored.meta.mark(&ALSO_PUSHED);
                } else {
                    warnings.push(format!(
                        "{} is mirrored here, so the push of that name answers only as {}",
                        new.name, new.root.digest
                    ));
                    superseded.push(new);
                }
            } else if let Some(old) = current.remove(&key) {
                current.insert(key, self.join(&old, new, &mut warnings)?);
                superseded.push(old);
            } else {
                current.insert(key, new);
            }
        }
        let mut current = Vec::from_iter(current.into_values());
        warnings.extend(claims.enforce(&mut current));
        warnings.extend(git_refs.enforce(&mut current));
        superseded.extend(current.extract_if(.., |artifact| artifact.superseded));
        // Every replaced record was put into `superseded`. Drop those that only repeat another record's name
        // and content.
        let content = |a: &Artifact| {
            (a.kind, a.name.clone(), a.root.digest, a.tagged().digest, a.slots.first().map(|s| s.origin))
        };
        let mut seen: HashSet<_> =
            if superseded.is_empty() { HashSet::new() } else { current.iter().map(content).collect() };
        superseded.retain(|old| seen.insert(content(old)));
        mark_earlier_builds(&current, &mut superseded);
        index.artifacts = current;
        index.artifacts.extend(superseded.into_iter().map(|old| Artifact { superseded: true, ..old }));
        lineages.write_into(&mut index.artifacts);
        sboms.attach_to(&mut index.artifacts);
        index.artifacts.sort_by(|a, b| a.order().cmp(&b.order()));
        warnings.extend(meanings.changes(&index.artifacts));
        warnings.extend(shadowed.changes(&index.artifacts));
        Ok(warnings)
    }

    /// Makes the record that results when `new` takes the name of `old`. For an image, that has the platforms
    /// of `new`, and those of `old` that `new` does not replace.
    fn join(&self, old: &Artifact, mut new: Artifact, warnings: &mut Vec<String>) -> Result<Artifact> {
        new.components.extend(old.components.iter().cloned());
        new.aliases.extend(old.aliases.iter().cloned());
        // A URL or a chart version has one content, which is served to every architecture that lists it.
        if new.kind.role() == Role::Payload && new.kind.namespace() != Namespace::Distro {
            new.arches.extend(&old.arches);
        }
        if old.pushed && !new.pushed && old.root != new.root {
            warnings.push(format!(
                "{} was pushed here, and now names mirrored content; {} still answers",
                old.name, old.root.digest
            ));
        }
        // The mirrored record replaces an identical pushed one. The mark makes `gc` still keep it as a push.
        if old.pushed && !new.pushed && old.root == new.root {
            new.meta.mark(&ALSO_PUSHED);
        }
        // A slot is one platform of an image, and its origin is the upstream index that it came from, which
        // identifies the build. An old slot is replaced if `new` has its platform from another build.
        let origins: HashSet<_> = new.slots.iter().map(|slot| slot.origin).collect();
        let platform = |slot: &Slot| slot.manifest.platform.as_deref().map(ToString::to_string);
        let brought: HashSet<_> = new.slots.iter().map(|slot| (platform(slot), slot.origin)).collect();
        let platforms: HashSet<_> = new.slots.iter().map(platform).collect();
        let replaced = |slot: &Slot| match &slot.manifest.platform {
            Some(own) if own.os != "unknown" => {
                platforms.contains(&platform(slot)) && !brought.contains(&(platform(slot), slot.origin))
            }
            // An attestation goes with its build.
            _ => !origins.contains(&slot.origin),
        };
        // The old slots that stay. A push replaces the whole image, as it does in any registry, and a
        // mirrored image takes over no platform that was pushed.
        let is_mirrored = !new.pushed && !old.pushed;
        let carried: Vec<Slot> = if new.kind.role() == Role::Platforms && is_mirrored && !new.slots.is_empty()
        {
            old.slots.iter().filter(|slot| !replaced(slot)).cloned().collect()
        } else {
            Vec::new()
        };
        // Some of the old content stays, so what was noted about it stays too.
        if old.root == new.root || !carried.is_empty() {
            let same_build = old.root == new.root || old.slots.iter().all(|slot| !replaced(slot));
            new.source = if same_build { old.source.clone().or(new.source) } else { new.source };
            new.arches.extend(&old.arches);
            new.meta.inherit(&old.meta);
            // The notes of who signed a chart rely on the trusted root in its keeper.
            if new.slots.is_empty() && new.keeper.is_none() {
                new.keeper = old.keeper.clone().filter(|keeper| self.holds([keeper]));
            }
            if let Some(answer) = joint_answer(old, &new, &carried) {
                new.note_without_login(answer);
            }
            if new.accepted.is_empty() && new.slots.len() < old.slots.len() {
                new.accepted.clone_from(&old.accepted);
            }
        }
        if carried.is_empty() || (old.slots == new.slots && old.keeper == new.keeper) {
            return Ok(new);
        }
        // The platforms that stay on an older build while others move on. Images that never shared an index
        // are not expected to move together.
        let behind: BTreeSet<String> = carried
            .iter()
            .filter(|slot| {
                !origins.contains(&slot.origin) && slot.origin != slot.manifest.digest && !slot.per_arch
            })
            .filter(|_| old.slots.iter().any(replaced))
            .filter_map(platform)
            .collect();
        if !behind.is_empty() {
            warnings.push(format!(
                "{} has a new build, but keeps its old one for {}",
                new.name,
                join(behind)
            ));
        }
        let mut kept = self.kept(&new)?;
        // A keeper that `verify --repair` set aside holds nothing that could be carried over.
        kept.extend(self.kept(old).unwrap_or_default().into_iter().filter(|blob| self.has(blob)));
        let slots = new.slots.iter().cloned().chain(carried).collect();
        self.compose(new, slots, kept)
    }
}

/// Marks the superseded records of each name that upstream refuses without a login, unless upstream was asked
/// for them. They still answer by digest, and no download asks for them again.
fn mark_earlier_builds(current: &[Artifact], superseded: &mut [Artifact]) {
    let is_refused = |record: &&Artifact| record.meta.get(&WITHOUT_LOGIN) == Some(WithoutLogin::Refused);
    let refused = current.iter().filter(is_refused).map(|record| (record.kind, record.name.as_str()));
    let refused = HashSet::<_>::from_iter(refused);
    for old in superseded {
        let was_never_asked = !old.pushed && old.meta.get(&WITHOUT_LOGIN).is_none();
        if was_never_asked && refused.contains(&(old.kind, old.name.as_str())) {
            old.note_without_login(WithoutLogin::Refused);
        }
    }
}

/// Whether upstream gives a joined record's content without a login. The new record's answer holds for the builds
/// that it has, and the old record's for the platforms of other builds that are `carried` over.
fn joint_answer(old: &Artifact, new: &Artifact, carried: &[Slot]) -> Option<WithoutLogin> {
    let is_of_new_build = |slot: &Slot| new.slots.iter().any(|own| own.origin == slot.origin);
    let old_answer = old.meta.get(&WITHOUT_LOGIN).filter(|_| !carried.iter().all(is_of_new_build));
    new.meta.get(&WITHOUT_LOGIN).max(old_answer)
}
