//! What is inside an image. Each platform's manifest is one subject, whose packages come from its publisher's
//! SBOM, or else from syft.

use std::collections::{BTreeMap, BTreeSet};

use super::Images;
use crate::contents::publisher::{self, ImageDigests};
use crate::contents::syft::{Form, Syft, Workspace, open_verified, write_file};
use crate::contents::{Author, Contents, Package, Sbom, Scanned, Subject};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::platform::Arch;
use crate::store::{Artifact, Kind, LAYOUT_FILE, Store, View};
use crate::util::error::Result;
use crate::util::wording::excerpt;

/// Words in the media types of layers that hold data: charts, Flux's manifests, signatures, scanners' databases.
const DATA_WORDS: [&str; 8] =
    ["cncf.helm", "cncf.flux", "cosign", "sigstore", "aquasec.trivy", "json", "yaml", "text/"];

/// The types of purl that distros' packages have.
const DISTRO_PURL_TYPES: [&str; 6] = ["deb", "rpm", "apk", "alpm", "ebuild", "nix"];

/// syft needs room for the layers, and for what they unpack to.
const ROOM_PER_BYTE: u64 = 4;

impl Scanned for Images {
    fn parts(&self, record: &Artifact) -> Vec<(Digest, BTreeSet<Arch>)> {
        let mut parts = BTreeMap::<Digest, BTreeSet<Arch>>::new();
        for slot in record.slots.iter().filter(|slot| slot.manifest.attests().is_none()) {
            parts.entry(slot.manifest.digest).or_default().extend(slot.manifest.arch());
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by(|(_, left), (_, right)| left.cmp(right));
        parts
    }

    fn without_syft(&self, view: &View, subject: &Subject<'_>) -> Result<Option<Contents>> {
        // A client may push anything as a referrer, so only its layers tell what that is.
        if subject.record.kind == Kind::Referrer && !subject.record.pushed {
            return Ok(Some(Contents::NoSoftware));
        }
        let manifest = view.store.manifest(&subject.digest)?;
        let is_data = |layer: &Descriptor| DATA_WORDS.iter().any(|word| layer.media_type.contains(word));
        if !manifest.is_index() && manifest.layers.iter().all(is_data) {
            return Ok(Some(Contents::NoSoftware));
        }
        let published = of_publisher(view, subject, &manifest);
        if published.as_ref().is_none_or(|sbom| !sbom.unread.is_empty())
            && let Some(why) = why_syft_cannot_read(&view.store, &manifest)
        {
            return Ok(Some(Contents::NotLookedInto(why)));
        }
        Ok(published.map(Contents::Packages))
    }

    fn scan(&self, store: &Store, subject: &Subject<'_>, syft: &Syft) -> Result<Sbom> {
        let manifest = store.manifest(&subject.digest)?;
        let blobs =
            Vec::from_iter(manifest.config.iter().chain(&manifest.layers).chain([&manifest.descriptor]));
        let size = blobs.iter().map(|blob| blob.size).fold(0, u64::saturating_add);
        let workspace = Workspace::with_room(size.saturating_mul(ROOM_PER_BYTE))?;
        let layout = workspace.input();
        for blob in blobs {
            let path = layout.join("blobs/sha256").join(blob.digest.hex());
            write_file(&path, open_verified(store, &blob.digest)?)?;
        }
        write_file(&layout.join("oci-layout"), LAYOUT_FILE.as_bytes())?;
        write_file(&layout.join("index.json"), &Manifest::index(vec![manifest.descriptor.bare()])?.raw[..])?;
        let mut sbom = syft.scan(&workspace, Form::Image)?;
        sbom.unread.extend(passed_over(&sbom));
        Ok(sbom)
    }
}

/// Says so if syft has seen nothing, or nothing of the image's distro, as when its database of packages was deleted.
fn passed_over(sbom: &Sbom) -> Option<String> {
    if sbom.packages.is_empty() {
        return Some("syft knows no package in it".into());
    }
    // syft names BusyBox as the distro of an image that has none.
    let distro = sbom.distro.as_ref().filter(|distro| !distro.starts_with("busybox"))?;
    let has_own_packages = sbom.packages.iter().any(is_of_distro);
    (!has_own_packages).then(|| {
        format!("it is built on {}, and has no list of that distro's packages", excerpt(distro, 100))
    })
}

fn is_of_distro(package: &Package) -> bool {
    package.purl_type().is_some_and(|purl_type| DISTRO_PURL_TYPES.contains(&purl_type))
}

/// Says so if a publisher's list may hide a vulnerable package. A build tool lists only its application, and most
/// distros file advisories under source packages, which many tools leave out of their purls.
fn doubt_about_publisher(packages: &[Package]) -> Option<String> {
    let of_distro = Vec::from_iter(packages.iter().filter(|package| is_of_distro(package)));
    let mut purls = of_distro.iter().filter_map(|package| package.purl.as_deref());
    let lack = if of_distro.is_empty() {
        "package of a base image"
    } else if !purls.any(|purl| purl.contains("upstream=")) {
        "source packages"
    } else {
        return None;
    };
    Some(format!("its publisher's SBOM names no {lack}, so it needs `stowage download --sbom`"))
}

fn why_syft_cannot_read(store: &Store, manifest: &Manifest) -> Option<String> {
    let is_tar =
        |layer: &&Descriptor| layer.media_type.contains("tar") && !layer.media_type.contains("encrypted");
    if manifest.is_index() {
        return Some("it is an index with no image".into());
    }
    let foreign_type = manifest.layers.iter().find(|layer| !is_tar(layer));
    if let Some(blob) = foreign_type.or(manifest.config.as_ref().filter(|_| !manifest.is_image())) {
        return Some(format!("it is no container image, but has {}", excerpt(&blob.media_type, 100)));
    }
    let lacking = manifest.foreign_layers().any(|layer| !store.has(layer));
    lacking.then(|| "some of its layers are kept outside its registry, and are not in the store".into())
}

/// The packages in all of the publisher's SBOMs that are of this platform: BuildKit's, and the referrers.
fn of_publisher(view: &View, subject: &Subject<'_>, manifest: &Manifest) -> Option<Sbom> {
    let slots = &subject.record.slots;
    let own_slots = slots.iter().filter(|slot| slot.manifest.digest == subject.digest);
    let config = manifest.config.iter().map(|config| config.digest);
    let others = own_slots.map(|slot| slot.origin).chain(config).collect();
    let image = ImageDigests { manifest: subject.digest, others };

    let children = slots.iter().map(|slot| &slot.manifest);
    let attestations = children.filter(|child| child.attests() == Some(subject.digest));
    let referrers = view.about(&subject.digest).map(|referrer| &referrer.root);
    let mut whole = Sbom::new(Author::Publisher, Vec::new());
    for carrier in attestations.chain(referrers) {
        // One that cannot be read may have held a part of the list.
        let carrier = view.store.manifest(&carrier.digest).ok()?;
        for layer in carrier.layers.iter().filter(|layer| may_be_sbom(&carrier, layer)) {
            let bytes = view.store.read_blob(&layer.digest, publisher::MAX_SIZE).ok()?;
            if let Some(sbom) = publisher::read(&bytes, &image) {
                whole.packages.extend(sbom.packages);
                whole.distro = whole.distro.or(sbom.distro);
            }
        }
    }
    whole.packages.sort();
    whole.packages.dedup();
    whole.unread.extend(doubt_about_publisher(&whole.packages));
    (!whole.packages.is_empty()).then_some(whole)
}

/// `oras attach` gives the type to the manifest, and leaves the layer with a general one.
fn may_be_sbom(carrier: &Manifest, layer: &Descriptor) -> bool {
    carrier.artifact_type.iter().chain([&layer.media_type]).any(|name| publisher::may_be_sbom(name))
}
