//! Makes the store's record for an OCI manifest that a client, such as `docker push`, has pushed to the
//! server.
//!
//! A *record* is what the store's index says of an artifact: its kind, name and platforms. A download knows
//! those from the list. For a push they are read from the manifest and its config.

use crate::kinds::chart;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::Platform;
use crate::model::reference::Reference;
use crate::routes::Refusal;
use crate::store::{Artifact, Graph, Kind, Slot, Store};

/// Makes the artifact for a pushed manifest, which may be an image, a referrer or a chart. Refuses it
/// unless the store has every blob that it names.
pub fn describe(store: &Store, name: &Reference, manifest: &Manifest) -> Result<Artifact, Refusal> {
    let lacking = |why: String| Refusal::bad_request("MANIFEST_BLOB_UNKNOWN", why);
    let read = |wanted: &Descriptor| {
        if wanted.digest == manifest.digest() { Ok(manifest.clone()) } else { store.manifest(&wanted.digest) }
    };
    let blobs = Graph::walk([&manifest.descriptor], read).whole().map_err(|error| lacking(error.message))?;
    let below = blobs.iter().map(|blob| &blob.descriptor).filter(|blob| blob.digest != manifest.digest());
    // The walk gives each digest once, and the manifest may give one twice with two sizes.
    if let Some(blob) = below.clone().chain(manifest.blobs()).find(|blob| !store.has(blob)) {
        return Err(lacking(format!("blob {} of {} bytes has not been pushed", blob.digest, blob.size)));
    }

    let subject = manifest.subject.as_ref().map(|subject| subject.digest);
    let mut artifact = Artifact {
        pushed: true,
        subject,
        ..Artifact::new(Kind::Image, name.name(), manifest.descriptor.clone())
    };
    let config =
        manifest.config.as_ref().and_then(|config| store.read_blob(&config.digest, MAX_CONFIG_SIZE).ok());
    let config: serde_json::Value =
        config.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let field = |key: &str| config.get(key).and_then(|value| value.as_str()).map(str::to_owned);
    // A slot is the record's entry for one platform's manifest.
    let slot = |child: Descriptor| Slot { manifest: child, origin: manifest.digest(), per_arch: false };

    if subject.is_some() {
        artifact.kind = Kind::Referrer;
    } else if manifest.is_index() {
        let children = below.filter(|child| child.is_manifest() && !child.is_index());
        artifact.slots = children.cloned().map(slot).collect();
    } else if let Ok(Some(chart)) =
        chart::record::of_manifest(manifest, |config| store.read_blob(config, MAX_CONFIG_SIZE))
        && chart.name == artifact.name
    {
        artifact = Artifact { pushed: true, ..chart };
    } else {
        let stated = field("architecture").zip(field("os")).filter(|_| manifest.is_image());
        let platform = stated.map(|(architecture, os)| {
            Box::new(Platform { architecture, os, variant: field("variant"), ..Platform::default() })
        });
        artifact.slots = vec![slot(Descriptor { platform, ..manifest.descriptor.clone() })];
    }
    artifact.arches = artifact.slots.iter().filter_map(|slot| slot.manifest.arch()).collect();
    Ok(artifact)
}
