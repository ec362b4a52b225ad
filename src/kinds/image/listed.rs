//! Matches the images that were found in Kubernetes manifests with the image entries of the user's lists.
//!
//! `preflight` uses this to report the images that no list has, and `download` to add them to what it
//! fetches. A *scan* is the result of reading some manifests, and a *use* is one place where they name an
//! image. A *want* is what one entry of the user's lists asks for on one architecture.
//!
//! The matching uses the server's own name rules, so an image counts as listed if a mirror that was filled
//! from the lists would answer its pull.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::Image;
use crate::discover::scan::{Scan, Use};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::names::{Lookup, Names};
use crate::store::{Artifact, Kind};
use crate::util::error::Result;

/// The images that lists ask for on one architecture, under the names that a mirror would give them.
pub struct Listed<'a> {
    wants: Vec<&'a Want<Image>>,
    /// One for each want, as the store would record it.
    artifacts: Vec<Artifact>,
    names: Names,
    /// The position in `wants` for each repository and pinned digest.
    by_digest: HashMap<(String, Digest), usize>,
}

impl<'a> Listed<'a> {
    /// `pins` gives the digests that a want is known by.
    pub fn new(wants: &'a [Want<Image>], arch: Arch, pins: impl Fn(&Want<Image>) -> Vec<Digest>) -> Self {
        let wants: Vec<_> = wants.iter().filter(|want| want.arch == arch && want.tags.is_none()).collect();
        let mut artifacts = Vec::new();
        let mut by_digest = HashMap::new();
        for (position, want) in wants.iter().enumerate() {
            let name = want.reference.name();
            let pins = pins(want);
            // Two images with no pin must count as different.
            let content = pins.first().copied().unwrap_or_else(|| Digest::of(name.as_bytes()));
            let mut artifact = Artifact::new(Kind::Image, name, Descriptor::new("", content, 0));
            artifact.aliases = want.alternates.iter().map(Reference::name).collect();
            artifacts.push(artifact);
            for name in want.alternates.iter().chain([&want.reference]) {
                by_digest.extend(pins.iter().map(|pin| ((name.repo(), *pin), position)));
            }
        }
        Self { names: Names::new(&artifacts), wants, artifacts, by_digest }
    }

    /// The entry that would answer a node's pull of `image`. The error has the names that an ambiguous
    /// short name could mean, and is empty if nothing matches.
    ///
    /// `written` is the repository as a node asks the mirror for it, if that is not `image`'s own.
    pub fn find(&self, image: &Reference, written: Option<&str>) -> Result<&'a Want<Image>, Vec<String>> {
        let (path, ns) = Self::asked(image, written);
        let position = match (image.digest, &image.tag) {
            (Some(digest), _) => {
                let repos = self.names.candidates(path, ns);
                repos.iter().find_map(|repo| self.by_digest.get(&(repo.name.repo(), digest)).copied())
            }
            (None, tag) => {
                match self.names.tag(&self.artifacts, path, ns, tag.as_deref().unwrap_or_default()) {
                    Lookup::Found(position) => Some(position),
                    Lookup::Ambiguous(names) => return Err(names),
                    Lookup::Missing => None,
                }
            }
        };
        position.map(|position| self.wants[position]).ok_or_else(Vec::new)
    }

    /// Up to 100 tags that are listed in an image's repository, to suggest in a message.
    pub fn tags(&self, image: &Reference, written: Option<&str>) -> Vec<&str> {
        let (path, ns) = Self::asked(image, written);
        self.names
            .candidates(path, ns)
            .iter()
            .flat_map(|repo| repo.tags.keys())
            .take(100)
            .map(String::as_str)
            .collect()
    }

    /// The repository and registry that a node asks the mirror for.
    pub fn asked<'n>(image: &'n Reference, written: Option<&'n str>) -> (&'n str, Option<&'n str>) {
        written.map_or((&image.repository, Some(&image.registry)), |path| (path, None))
    }
}

/// Adds the images that some scans found to the plan, each for those of its scan's architectures that its
/// workload runs on.
///
/// An image that the plan already has is merged with that entry, and optional images are left out. Each
/// call goes over the whole plan, so pass all scans at once.
pub fn add_all(plan: &mut Plan, scans: &[(&Scan, &[Arch])], components: &BTreeSet<String>) -> Result<()> {
    // A rewritten name comes last, since it may stand for an image that another use names in full.
    for rewritten in [false, true] {
        let mut by_arch: BTreeMap<Arch, Vec<&Use>> = BTreeMap::new();
        for (scan, arches) in scans {
            for used in scan.uses.iter().filter(|used| !used.optional && used.written.is_some() == rewritten)
            {
                for &arch in arches.iter().filter(|arch| used.runs_on(**arch)) {
                    by_arch.entry(arch).or_default().push(used);
                }
            }
        }
        for (arch, uses) in by_arch {
            let more = wants(&plan.images, arch, &uses, components);
            plan.images.extend(more);
        }
        plan.merge_equal()?;
    }
    Ok(())
}

/// A want for each use on one architecture: a copy of the `known` entry that answers it, or else a new one.
fn wants(
    known: &[Want<Image>],
    arch: Arch,
    uses: &[&Use],
    components: &BTreeSet<String>,
) -> Vec<Want<Image>> {
    let listed = Listed::new(known, arch, |want| Vec::from_iter(want.digest));
    let mut pinned: HashMap<String, Digest> =
        listed.wants.iter().filter_map(|want| Some((want.reference.name(), want.digest?))).collect();
    let mut wants = Vec::new();
    for Use { image, origin, arches, written, .. } in uses.iter().copied() {
        let (item, only) = match (listed.find(image, written.as_deref()), image.digest) {
            (Ok(want), _) => (want.item.clone(), &want.only),
            // A node pulls by the digest, whatever else its tag stands for.
            (_, Some(digest)) if *pinned.entry(image.name()).or_insert(digest) != digest => {
                (Image::new(image.with_digest(digest)), arches)
            }
            _ => (Image::new(image.clone()), arches),
        };
        wants.push(Want {
            item,
            arch,
            components: components.clone(),
            origin: origin.clone(),
            only: only.clone(),
        });
    }
    wants
}
