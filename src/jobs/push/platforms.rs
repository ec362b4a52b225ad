//! Tells which manifests are builds for the same platform, and puts several builds into one index.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use crate::model::manifest::{DOCKER_LIST, Descriptor, MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::Platform;
use crate::store::{Artifact, Store};
use crate::util::error::Result;
use crate::util::wording::excerpt;

const OS_VERSION: &str = "os.version";

/// The name of the platform that a manifest is built for. Two manifests with one name are builds for
/// the same nodes. An attestation has no name, and neither has a manifest that states no platform.
pub fn name(manifest: &Descriptor) -> Option<String> {
    let platform = manifest.platform.as_deref().filter(|platform| is_stated(platform))?;
    // A Windows node needs an image of its own release. The fourth number is only the patch level.
    match platform.rest.get(OS_VERSION).and_then(Value::as_str) {
        Some(version) if platform.os == "windows" && !version.is_empty() => {
            let release: Vec<&str> = version.split('.').take(3).collect();
            Some(format!("{platform}:{}", excerpt(&release.join("."), 40)))
        }
        _ => Some(platform.to_string()),
    }
}

/// The names of the platforms that these manifests are built for.
pub fn names<'a>(manifests: impl IntoIterator<Item = &'a Descriptor>) -> BTreeSet<String> {
    manifests.into_iter().filter_map(name).collect()
}

fn is_stated(platform: &Platform) -> bool {
    platform.os != "unknown" && !matches!(platform.architecture.as_str(), "" | "unknown")
}

/// The platform that an image's config states, with the Windows release if it names one.
pub fn of_config(config: &[u8]) -> Option<Box<Platform>> {
    let mut platform = Platform::of_config(config).ok().filter(is_stated)?;
    let config: Value = serde_json::from_slice(config).ok()?;
    if let Some(version) = config.get(OS_VERSION) {
        platform.rest.insert(OS_VERSION.into(), version.clone());
    }
    Some(Box::new(platform))
}

/// The manifests that the store holds of an image, each with its platform.
pub fn of_image(store: &Store, image: &Artifact) -> Result<Vec<Descriptor>> {
    let mut manifests: Vec<Descriptor> = image.slots.iter().map(|slot| slot.manifest.clone()).collect();
    for entry in &mut manifests {
        // Where no index names the platform or the Windows release, the config does.
        let needs_config = match &entry.platform {
            Some(platform) => platform.os == "windows" && entry.digest == image.root.digest,
            None => entry.is_manifest(),
        };
        if !needs_config {
            continue;
        }
        let manifest = store.manifest(&entry.digest)?;
        if let Some(config) = manifest.config.as_ref().filter(|_| manifest.is_image())
            && let Some(platform) = of_config(&store.read_blob(&config.digest, MAX_CONFIG_SIZE)?)
        {
            entry.platform = Some(platform);
        }
    }
    Ok(manifests)
}

/// The manifests that an index lists, directly or through the nested indexes that the store holds.
pub fn listed_by(store: &Store, index: &Manifest) -> Vec<Descriptor> {
    let mut listed = Vec::new();
    let mut seen = HashSet::new();
    let mut to_visit: Vec<Descriptor> = index.manifests.iter().rev().cloned().collect();
    while let Some(child) = to_visit.pop() {
        if !child.is_index() {
            listed.push(child);
        } else if seen.insert(child.digest)
            && let Ok(nested) = store.manifest(&child.digest)
        {
            to_visit.extend(children(&nested, &child).rev());
        }
    }
    listed
}

/// The children of an index. One that states no platform gets the platform of `entry`, which lists the index.
pub fn children(index: &Manifest, entry: &Descriptor) -> impl DoubleEndedIterator<Item = Descriptor> {
    index.manifests.iter().map(|child| Descriptor {
        platform: child.platform.clone().or_else(|| entry.platform.clone()),
        ..child.clone()
    })
}

/// An index of manifests from several builds. Its order depends on the platforms and not on which push
/// brought them, so that a second push arrives at the same digest.
pub fn mixed_index(mut manifests: Vec<Descriptor>) -> Result<Manifest> {
    // Some clients take the first entry that fits, so the plainest variant leads and attestations come last.
    manifests.sort_by_cached_key(|manifest| {
        let name = name(manifest);
        let rank = manifest.platform.as_ref().map(|platform| platform.rank());
        (name.is_none(), rank, name, manifest.attests())
    });
    index_to_send(manifests)
}

/// An index of these manifests. Docker's lists have no annotations, and Google's registry refuses one
/// that does, so a Docker list goes without them.
pub fn index_to_send(mut manifests: Vec<Descriptor>) -> Result<Manifest> {
    let index = Manifest::index(manifests.clone())?;
    if index.descriptor.media_type != DOCKER_LIST {
        return Ok(index);
    }
    for manifest in &mut manifests {
        manifest.annotations = BTreeMap::new();
    }
    Manifest::index(manifests)
}
