//! A part of a store, chosen by name, architecture, component and distro.

use std::collections::{BTreeSet, HashSet};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::reach;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::lists::Selection;
use crate::platform::Arch;
use crate::reference::{DOCKER_HUB, Reference};
use crate::store::{Artifact, Kind, Slot, Store};

/// How BuildKit says which platform an attestation in an index belongs to.
const ATTESTS: &str = "vnd.docker.reference.digest";

/// The distro that a package, or a file beside packages, belongs to.
pub fn distro(artifact: &Artifact) -> Option<&str> {
    let packaged = matches!(artifact.kind, Kind::Deb | Kind::Rpm | Kind::Metadata);
    artifact.name.split('/').next().filter(|_| packaged)
}

/// Whether users rely on an image's tag having upstream's digest.
pub fn keeps_digest(image: &Artifact) -> bool {
    image.answer.is_some() || image.name.contains('@') || image.meta.contains_key("keep_digest")
}

/// The artifacts that `selection` chooses, as they are.
pub fn filter(store: &Store, artifacts: Vec<Artifact>, selection: &Selection) -> Result<Vec<Artifact>> {
    pick(store, artifacts, selection, Ok)
}

/// The artifacts that `selection` chooses, with images cut down to its architectures.
pub fn choose(store: &Store, artifacts: Vec<Artifact>, selection: &Selection) -> Result<Vec<Artifact>> {
    let signed: HashSet<Digest> = artifacts.iter().filter_map(|artifact| artifact.subject).collect();
    pick(store, artifacts, selection, |artifact| narrow(store, artifact, &selection.arches, &signed))
}

fn pick(
    store: &Store,
    artifacts: Vec<Artifact>,
    selection: &Selection,
    shape: impl Fn(Artifact) -> Result<Artifact>,
) -> Result<Vec<Artifact>> {
    known("component", &selection.components, artifacts.iter().flat_map(|a| &a.components).map(|c| &**c))?;
    known("distro", &selection.distros, artifacts.iter().filter_map(distro))?;
    if selection.arches.is_empty() && selection.components.is_empty() && selection.distros.is_empty() {
        return Ok(artifacts);
    }
    let (mut chosen, mut referrers, mut metadata) = (Vec::new(), Vec::new(), Vec::new());
    for artifact in artifacts {
        let wanted = |names: &[String], has: &dyn Fn(&str) -> bool| {
            names.is_empty() || names.iter().any(|name| has(name))
        };
        if !wanted(&selection.distros, &|name| distro(&artifact).is_none_or(|own| own == name)) {
            continue;
        }
        let listed = wanted(&selection.components, &|name| artifact.components.contains(name));
        let suits = selection.arches.is_empty() || selection.arches.iter().any(|arch| artifact.suits(*arch));
        match artifact.kind {
            Kind::Referrer if listed || artifact.components.is_empty() => referrers.push(artifact),
            Kind::Metadata if suits => metadata.push(shape(artifact)?),
            _ if listed && suits => chosen.push(shape(artifact)?),
            _ => {}
        }
    }
    let distros: HashSet<&str> = chosen.iter().filter_map(distro).collect();
    metadata.retain(|file| distro(file).is_some_and(|name| distros.contains(name)));
    let (referrers, _) = reach::referrers_of(store, &chosen, referrers);
    chosen.extend(metadata.into_iter().chain(referrers));
    Ok(chosen)
}

fn known<'a>(what: &str, asked: &[String], held: impl Iterator<Item = &'a str>) -> Result<()> {
    let held: BTreeSet<&str> = held.collect();
    match asked.iter().find(|name| !held.contains(name.as_str())) {
        Some(name) => Err(Error::unknown(what, name, held)),
        None => Ok(()),
    }
}

/// The artifact as a download for only `arches` would have made it.
fn narrow(
    store: &Store,
    mut artifact: Artifact,
    arches: &[Arch],
    signed: &HashSet<Digest>,
) -> Result<Artifact> {
    if arches.is_empty() {
        return Ok(artifact);
    }
    let runs = |slot: &Slot| {
        slot.manifest.platform.is_none() || slot.manifest.arch().is_some_and(|arch| arches.contains(&arch))
    };
    let running: HashSet<String> = artifact
        .slots
        .iter()
        .filter(|slot| runs(slot))
        .map(|slot| slot.manifest.digest.to_string())
        .collect();
    let (slots, dropped): (Vec<Slot>, Vec<Slot>) = artifact.slots.iter().cloned().partition(|slot| {
        runs(slot) || slot.manifest.annotations.get(ATTESTS).is_some_and(|about| running.contains(about))
    });
    if dropped.is_empty() {
        artifact.arches.retain(|arch| arches.contains(arch));
        return Ok(artifact);
    }
    let mut kept = store.kept(&artifact)?;
    if keeps_digest(&artifact) || signed.contains(&artifact.tagged().digest) {
        for slot in dropped {
            kept.extend(store.manifest(&slot.manifest.digest)?.config);
            kept.push(slot.manifest);
        }
    }
    store.compose(artifact, slots, kept)
}

/// Names as users type them: whole, short (`nginx:1.27`), by digest, or with `*` and `?`.
pub struct Patterns {
    typed: Vec<String>,
    globs: GlobSet,
    /// For each glob, the pattern that it came from.
    owners: Vec<usize>,
}

impl Patterns {
    pub fn new(typed: &[String]) -> Result<Self> {
        let bad = |cause: globset::Error| Error::invalid(format!("not a pattern: {cause}"));
        let (mut globs, mut owners) = (GlobSetBuilder::new(), Vec::new());
        for (owner, pattern) in typed.iter().enumerate() {
            let pattern = pattern.trim();
            let mut forms = vec![pattern.to_owned(), globset::escape(pattern)];
            forms.extend(pattern.parse::<Link>().ok().map(|url| globset::escape(&url.name())));
            // Without a tag or digest, it is a whole repository and not only `latest`.
            let exact = pattern.rsplit('/').next().is_some_and(|last| last.contains(':'));
            if let Some(reference) = pattern.parse::<Reference>().ok().filter(|_| exact) {
                forms.push(globset::escape(&reference.to_string()));
            }
            for form in forms {
                globs.add(GlobBuilder::new(&form).backslash_escape(true).build().map_err(bad)?);
                owners.push(owner);
            }
        }
        Ok(Self { typed: typed.to_vec(), globs: globs.build().map_err(bad)?, owners })
    }

    /// The patterns that stand for `artifact`.
    pub fn matching(&self, artifact: &Artifact) -> impl Iterator<Item = &str> {
        let mut digests = BTreeSet::from([artifact.digest()]);
        digests.extend(artifact.slots.iter().map(|slot| slot.origin));
        let mut names = vec![artifact.name.clone()];
        let mut by_digest: Vec<String> = digests
            .iter()
            .flat_map(|d| [d.to_string(), d.hex(), d.short(), format!("sha256:{}", d.short())])
            .collect();
        if let Some(reference) = artifact.reference() {
            names.push(reference.repo());
            for digest in digests {
                by_digest.push(reference.with_digest(digest).to_string());
                by_digest.push(Reference { digest: Some(digest), ..reference.clone() }.to_string());
            }
        }
        let owners_of = |names: &[String]| -> Vec<usize> {
            let on_hub = names.iter().filter_map(|name| name.strip_prefix(DOCKER_HUB)?.strip_prefix('/'));
            let short = on_hub.flat_map(|name| [name, name.strip_prefix("library/").unwrap_or(name)]);
            let all = names.iter().map(String::as_str).chain(short);
            all.flat_map(|name| self.globs.matches(name)).map(|glob| self.owners[glob]).collect()
        };
        // A wildcard is for names: `*:1*` must not meet a digest that happens to start with 1.
        let plain = |owner: &usize| !self.typed[*owner].contains(['*', '?', '[']);
        let mut owners = BTreeSet::from_iter(owners_of(&names));
        owners.extend(owners_of(&by_digest).into_iter().filter(plain));
        owners.into_iter().map(|owner| self.typed[owner].as_str())
    }

    /// Splits `artifacts` into those that match and the rest. A pattern that matches none is an error.
    pub fn split(&self, artifacts: Vec<Artifact>) -> Result<(Vec<Artifact>, Vec<Artifact>)> {
        let mut used = HashSet::new();
        let (mut matched, mut rest) = (Vec::new(), Vec::new());
        for artifact in artifacts {
            let matching: Vec<&str> = self.matching(&artifact).collect();
            if matching.is_empty() { &mut rest } else { &mut matched }.push(artifact);
            used.extend(matching);
        }
        let Some(unused) = self.typed.iter().find(|pattern| !used.contains(pattern.as_str())) else {
            return Ok((matched, rest));
        };
        let names: Vec<&str> = rest.iter().map(|artifact| artifact.name.as_str()).collect();
        let hint = match crate::text::nearest(unused, &names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`stowage list` shows the names; quote a pattern, as in '*/calico/*'".into(),
        };
        Err(Error::failed(format!("nothing in the store matches `{unused}`")).hint(hint))
    }

    /// The artifacts that match, with their referrers; all of them if there is no pattern.
    pub fn select(&self, store: &Store, artifacts: Vec<Artifact>) -> Result<Vec<Artifact>> {
        if self.typed.is_empty() {
            return Ok(artifacts);
        }
        let (mut matched, rest) = self.split(artifacts)?;
        let (referrers, _) = reach::referrers_of(store, &matched, rest);
        matched.extend(referrers);
        Ok(matched)
    }
}
