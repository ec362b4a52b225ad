//! For `export --patch`: lists the new blobs, and the bases that their names suggest.
//!
//! A base is a blob against which another is patched. Those here are blobs that the far side (the store that will
//! import the bundle) has of other versions in the same family, such as other tags of one image. `similar` adds more.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::patch::MAX_BASES;
use crate::store::{Artifact, Store};

/// A patch for a smaller blob saves less than its entries in the bundle cost.
pub const MIN_SIZE: u64 = 4 << 10;
/// How many earlier versions are looked at.
const VERSIONS: usize = 3;
/// In a large family, a name is compared with only this many builds on each side of it in sort order.
const NEIGHBOURS: usize = 50;

/// A new blob, and its possible bases, the likeliest first.
pub struct Candidate {
    pub blob: Descriptor,
    pub bases: Vec<Descriptor>,
    /// Those of `bases` that may serve a patch in the token form. `similar` sets this.
    pub token_bases: Vec<Descriptor>,
    /// How much of the blob its earlier versions lack. `similar` sets this.
    pub changed_thousandths: usize,
    /// A number that the blobs of one family share.
    pub family: usize,
}

/// For each platform of an artifact: its architecture, its manifest, and its leaf blobs (all but manifests).
fn builds(store: &Store, artifact: &Artifact) -> Vec<(Option<Arch>, Digest, Vec<Descriptor>)> {
    let leaves = |root| {
        Vec::from_iter(
            store.walk([root]).blobs.into_iter().filter(|blob| !blob.walked).map(|blob| blob.descriptor),
        )
    };
    match &artifact.slots[..] {
        [] => vec![(None, artifact.root.digest, leaves(&artifact.root))],
        slots => slots
            .iter()
            .map(|slot| (slot.manifest.arch(), slot.manifest.digest, leaves(&slot.manifest)))
            .collect(),
    }
}

/// Lists the blobs of `new` that the far side lacks, with their possible bases.
///
/// `held` is every artifact of this store, and `far` is every blob of the far side.
pub fn choose(store: &Store, new: &[Artifact], held: &[Artifact], far: &HashSet<Digest>) -> Vec<Candidate> {
    // For each family: its new artifacts, and all of its artifacts in this store.
    let mut families = BTreeMap::<_, (Vec<&Artifact>, Vec<&Artifact>)>::new();
    for artifact in new.iter() {
        families.entry(artifact.family()).or_default().0.push(artifact);
    }
    for artifact in held.iter() {
        if let Some((_, all)) = families.get_mut(&artifact.family()) {
            all.push(artifact);
        }
    }
    let mut seen = HashSet::new();
    let of_family = |(family, (new, all)): (usize, (Vec<&Artifact>, Vec<&Artifact>))| {
        let is_base =
            |blob: &Descriptor| far.contains(&blob.digest) && blob.size >= MIN_SIZE / 2 && store.has(blob);
        let mut earlier = Vec::new();
        for artifact in all {
            for (arch, manifest, mut blobs) in builds(store, artifact) {
                blobs.retain(is_base);
                // A build that only shares a layer with the far side is a poorer guess at the earlier
                // version.
                let is_whole = far.contains(&manifest);
                earlier.extend((!blobs.is_empty()).then_some(Build { artifact, arch, blobs, is_whole }));
            }
        }
        let mut candidates = Vec::new();
        for artifact in new {
            for (arch, _, blobs) in builds(store, artifact) {
                let versions = nearest(&earlier, artifact, arch);
                let lacking = blobs.iter().filter(|blob| {
                    blob.size >= MIN_SIZE && !far.contains(&blob.digest) && seen.insert(blob.digest)
                });
                candidates.extend(lacking.map(|blob| Candidate {
                    blob: blob.bare(),
                    bases: bases(blob, &blobs, &versions),
                    token_bases: Vec::new(),
                    changed_thousandths: 1000,
                    family,
                }));
            }
        }
        candidates
    };
    families.into_values().enumerate().flat_map(of_family).collect()
}

/// One build of an artifact, with those of its blobs that the far side has.
struct Build<'a> {
    artifact: &'a Artifact,
    arch: Option<Arch>,
    blobs: Vec<Descriptor>,
    /// Whether the far side has the build's manifest, and so the build itself.
    is_whole: bool,
}

/// Picks the builds for `arch` whose names are most like `new`'s, best first. `earlier` must be sorted by
/// name.
fn nearest<'a>(earlier: &'a [Build<'a>], new: &Artifact, arch: Option<Arch>) -> Vec<&'a Build<'a>> {
    let at = earlier.partition_point(|build| build.artifact.name < new.name);
    let mut near =
        Vec::from_iter(&earlier[at.saturating_sub(NEIGHBOURS)..earlier.len().min(at + NEIGHBOURS)]);
    near.retain(|build| build.arch == arch);
    // Among equally similar names, prefer the last in sort order, which is most likely the latest version.
    near.reverse();
    near.sort_by_cached_key(|build| {
        let is_foreign = build.artifact.arches.is_disjoint(&new.arches);
        (is_foreign, !build.is_whole, strsim::levenshtein(&build.artifact.name, &new.name))
    });
    near.truncate(VERSIONS);
    near
}

/// Picks the blobs of `versions` that `blob` most likely replaces. `build` is all the blobs of its own build.
///
/// A blob that the new build no longer has ranks first, then one of a similar size. The bases add up to about
/// three times the size of `blob` at most, since each has to be read in full.
fn bases(blob: &Descriptor, build: &[Descriptor], versions: &[&Build<'_>]) -> Vec<Descriptor> {
    let mut ranks = HashMap::new();
    for (age, version) in versions.iter().enumerate() {
        for base in &version.blobs {
            let is_kept = build.iter().any(|own| own.digest == base.digest);
            let size_ratio = base.size.max(blob.size) / base.size.min(blob.size);
            ranks.entry(base.digest).or_insert((
                (is_kept, size_ratio.ilog2(), age, base.size.abs_diff(blob.size), base.digest),
                base,
            ));
        }
    }
    let mut ranked = Vec::from_iter(ranks.into_values());
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut room = blob.size.saturating_mul(3).saturating_add(1 << 20);
    let fitting =
        ranked.into_iter().filter(|(_, base)| room.checked_sub(base.size).map(|left| room = left).is_some());
    fitting.take(MAX_BASES).map(|(_, base)| base.bare()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Kind;

    #[test]
    fn versions_of_one_thing_are_one_family() {
        let of = |kind, name: &str| Artifact::new(kind, name, Descriptor::of("", b"")).family();
        for (kind, old, new, other) in [
            (Kind::Image, "quay.io/a/b:v1", "quay.io/a/b:stable", "quay.io/a/c:v1"),
            (
                Kind::File,
                "https://h.io/v1.9.0/amd64/kubelet",
                "https://h.io/v1.10.0-rc.1/amd64/kubelet",
                "https://h.io/v1.9.0/amd64/kubeadm",
            ),
            (
                Kind::Deb,
                "debian/curl_7.88-10_arm64.deb",
                "debian/curl_1%3a7.88-10+deb12u5_arm64.deb",
                "debian/git_7.88-10_arm64.deb",
            ),
            (
                Kind::Rpm,
                "el/bash-5.1-9.el9.x86_64.rpm",
                "el/bash-5.1-9.el9_4.x86_64.rpm",
                "el/sed-5.1-9.el9.x86_64.rpm",
            ),
        ] {
            assert_eq!(of(kind, old), of(kind, new));
            assert_ne!(of(kind, old), of(kind, other));
        }
    }
}
