//! Reproduces, byte for byte, the tar that `crane pull --format=tarball` writes for an image. It is made from
//! the store's blobs as it is read, and is never kept.
//!
//! crane is a registry client. Epiphany, a Kubernetes installer whose lists stowage reads, pins an image by
//! the SHA-1 of crane's tar, and its nodes load that tar. So stowage needs the same bytes both to check such
//! a pin and to serve those nodes.

use std::collections::HashSet;
use std::io::Read;

use crate::model::manifest::{Descriptor, Manifest};
use crate::model::reference::{DOCKER_HUB, Reference};
use crate::store::Store;
use crate::util::error::{Error, Result};

const BLOCK: u64 = 512;
/// The largest size that a header's 11 octal digits can state.
const MAX_PLAIN_SIZE: u64 = (1 << 33) - 1;

/// One piece of a tar, so that it can be streamed without being built.
pub enum Segment {
    /// Headers, padding, or the listing at the end.
    Bytes(Vec<u8>),
    /// A config or a layer in the store.
    Blob(Descriptor),
}

/// The tar of one platform's `manifest`. `typed` is the reference as the list spells it.
pub fn parts(manifest: &Manifest, typed: &str) -> Result<Vec<Segment>> {
    let config = manifest.config.as_ref().ok_or_else(|| Error::failed("an index has no tar"))?;
    let layers = manifest.layers.iter().map(|layer| (format!("{}.tar.gz", layer.digest.hex()), layer));
    let mut parts = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = Vec::new();
    for (name, blob) in std::iter::once((config.digest.to_string(), config)).chain(layers.clone()) {
        if seen.insert(name.clone()) {
            parts.extend([
                Segment::Bytes([pending, headers(&name, blob.size)].concat()),
                Segment::Blob(blob.bare()),
            ]);
            pending = padding(blob.size);
        }
    }
    let listing = serde_json::json!([{
        "Config": config.digest,
        "RepoTags": [repo_tag(typed)?],
        "Layers": layers.map(|(name, _)| name).collect::<Vec<_>>(),
    }]);
    let listing = listing.to_string().into_bytes();
    let size = listing.len() as u64;
    let end = vec![0; 2 * BLOCK as usize];
    parts.push(Segment::Bytes(
        [pending, headers("manifest.json", size), listing, padding(size), end].concat(),
    ));
    Ok(parts)
}

/// The SHA-1 of the tar that [`parts`] describes.
pub fn sha1(store: &Store, manifest: &Manifest, typed: &str) -> Result<[u8; 20]> {
    let mut hasher = ring::digest::Context::new(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY);
    let mut buffer = vec![0; 256 << 10];
    for part in parts(manifest, typed)? {
        match part {
            Segment::Bytes(bytes) => hasher.update(&bytes),
            Segment::Blob(blob) if !store.has(&blob) => {
                return Err(Error::failed(format!("the store lacks blob {} of {typed}", blob.digest)));
            }
            Segment::Blob(blob) => {
                let mut reader = store.open_blob(&blob.digest)?;
                loop {
                    match reader.read(&mut buffer).map_err(|cause| store.unreadable(&blob.digest, cause))? {
                        0 => break,
                        count => hasher.update(&buffer[..count]),
                    }
                }
            }
        }
    }
    let mut sum = [0; 20];
    sum.copy_from_slice(hasher.finish().as_ref());
    Ok(sum)
}

/// What crane puts in `RepoTags`.
fn repo_tag(typed: &str) -> Result<String> {
    let reference: Reference = typed.parse()?;
    if reference.digest.is_some() {
        let registry = if reference.registry == DOCKER_HUB { "index.docker.io" } else { &reference.registry };
        return Ok(format!("{registry}/{}:i-was-a-digest", reference.repository));
    }
    let tagged = typed.rsplit('/').next().is_some_and(|last| last.contains(':'));
    Ok(if tagged { typed.to_owned() } else { format!("{typed}:latest") })
}

/// The zeros that fill up the last block of a file of this size.
fn padding(size: u64) -> Vec<u8> {
    vec![0; (size.wrapping_neg() % BLOCK) as usize]
}

/// What Go's `archive/tar` writes ahead of a file: one header, with a PAX header before it if the size
/// needs one. The `tar` crate writes the checksum in another form, so it cannot be used.
fn headers(name: &str, size: u64) -> Vec<u8> {
    if size <= MAX_PLAIN_SIZE {
        return header(name, size, b'0');
    }
    // A record starts with its own length, which has two digits for any size.
    let record = format!(" size={size}\n");
    let record = format!("{}{record}", record.len() + 2).into_bytes();
    let length = record.len() as u64;
    [header(&format!("PaxHeaders.0/{name}"), length, b'x'), record, padding(length), header(name, 0, b'0')]
        .concat()
}

/// One ustar header. `kind` is its type flag: `0` for a file, or `x` for a PAX header.
fn header(name: &str, size: u64, kind: u8) -> Vec<u8> {
    let (mode, device) = if kind == b'x' { (0, "") } else { (0o644, "0000000\x000000000") };
    let mut block = vec![0; BLOCK as usize];
    let put = |block: &mut [u8], offset: usize, text: &str| {
        block[offset..offset + text.len()].copy_from_slice(text.as_bytes())
    };
    put(&mut block, 0, name);
    put(&mut block, 100, &format!("{mode:07o}\0{0:07o}\0{0:07o}\0{size:011o}\0{0:011o}\0{1:8}", 0, ""));
    block[156] = kind;
    put(&mut block, 257, "ustar\x0000");
    put(&mut block, 329, device);
    let sum: u32 = block.iter().copied().map(u32::from).sum();
    put(&mut block, 148, &format!("{sum:06o}\0 "));
    block
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::digest::Digest;
    use crate::model::manifest::OCI_CONFIG;
    use crate::model::manifest::OCTET_STREAM;

    /// An image whose first layer stands twice, and whose second fills its blocks exactly.
    fn image() -> (Store, Manifest) {
        let store = Store::empty();
        let put = |kind: &str, bytes: &[u8]| store.stage(kind, bytes.to_vec());
        let layers = [&b"one"[..], &[7; 1024], b"one"].map(|bytes| put(OCTET_STREAM, bytes));
        let manifest = Manifest::artifact(None, put(OCI_CONFIG, b"{}"), layers.into()).unwrap();
        (store, manifest)
    }

    #[test]
    fn the_tar_has_the_config_each_layer_once_and_the_listing() {
        let (store, manifest) = image();
        let read = |part| match part {
            Segment::Bytes(bytes) => bytes,
            Segment::Blob(blob) => store.read_blob(&blob.digest, blob.size).unwrap().to_vec(),
        };
        let whole: Vec<u8> = parts(&manifest, "app:1").unwrap().into_iter().flat_map(read).collect();
        let mut archive = tar::Archive::new(&whole[..]);
        let members = archive.entries().unwrap().map(Result::unwrap);
        let members: Vec<(String, String)> = members
            .map(|member| {
                (member.path().unwrap().display().to_string(), std::io::read_to_string(member).unwrap())
            })
            .collect();
        let config = Digest::of(b"{}").to_string();
        let [one, two] = [&b"one"[..], &[7; 1024]].map(|bytes| format!("{}.tar.gz", Digest::of(bytes).hex()));
        let listing =
            format!(r#"[{{"Config":"{config}","RepoTags":["app:1"],"Layers":["{one}","{two}","{one}"]}}]"#);
        let expected = [(config, "{}".into()), (one, "one".into()), (two, "\x07".repeat(1024))];
        assert_eq!(members[..3], expected);
        assert_eq!(members[3..], [("manifest.json".to_owned(), listing)]);
        let sum = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &whole);
        assert_eq!(sha1(&store, &manifest, "app:1").unwrap(), sum.as_ref());
    }

    #[test]
    fn a_blob_that_is_cut_short_is_an_error() {
        let (store, manifest) = image();
        let mut json: serde_json::Value = serde_json::from_slice(&manifest.raw).unwrap();
        json["layers"][1]["size"] = (manifest.layers[1].size + 1).into();
        let manifest = Manifest::parse(json.to_string()).unwrap();
        assert!(sha1(&store, &manifest, "app:1").unwrap_err().message.contains("lacks blob"));
    }

    #[test]
    fn a_reference_without_a_tag_gets_the_one_that_crane_gives_it() {
        assert_eq!(repo_tag("host:5000/app").unwrap(), "host:5000/app:latest");
        let pinned = format!("app:1@{}", Digest::of(b""));
        assert_eq!(repo_tag(&pinned).unwrap(), "index.docker.io/library/app:i-was-a-digest");
    }

    #[test]
    fn a_layer_of_eight_gibibytes_states_its_size() {
        for size in [MAX_PLAIN_SIZE, MAX_PLAIN_SIZE + 1] {
            let start = headers("layer", size);
            assert_eq!(
                tar::Archive::new(&start[..]).entries().unwrap().next().unwrap().unwrap().size(),
                size
            );
        }
    }
}
