//! What the simulated site is given. The same few layers are in all of it, so that garbage is often used again.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;

use super::files::{Record, sha256};
use super::oracle::Bundle;
use crate::jobs::bundle::{export, import, importer};
use crate::model::digest::Digest;
use crate::model::manifest::{OCI_CONFIG, OCI_MANIFEST};
use crate::model::platform::Arch;
use crate::needs::claim::{Claim, DEFAULT_LABEL};
use crate::store::{LAYOUT_FILE, REF_NAME, Store};
use crate::util::progress::Silent;

pub const LAYERS: usize = 8;
const EDITIONS: usize = 3;
pub const CONFIG: &[u8] = br#"{"architecture":"arm64","os":"linux"}"#;

/// The first is too large to wait in memory.
pub fn layer(number: usize) -> Vec<u8> {
    format!("layer {number}\n").repeat(if number == 0 { 1000 } else { 1 }).into()
}

/// The manifest of the image that has only this layer.
pub fn manifest(number: usize) -> Vec<u8> {
    let blob = |kind, bytes: &[u8]| json!({"mediaType": kind, "digest": sha256(bytes), "size": bytes.len()});
    let layers = [blob("application/vnd.oci.image.layer.v1.tar", &layer(number))];
    let config = blob(OCI_CONFIG, CONFIG);
    json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers})
        .to_string()
        .into()
}

/// A layer as a file on a server on loopback.
pub fn file(number: usize) -> Record {
    static SERVER: LazyLock<String> = LazyLock::new(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let Some(path) = request.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                let body = layer(path[1..].parse().unwrap());
                let head =
                    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        url
    });
    (format!("{}/{number}", *SERVER), sha256(&layer(number)))
}

/// The bundles that the simulated hosts import, made once for all seeds.
pub struct Content {
    pub folder: PathBuf,
    pub bundles: Vec<Bundle>,
}

impl Content {
    /// Two teams' bundles in several editions, none with a label of its own, and two hotfixes with no need.
    pub fn make(folder: &Path) -> Self {
        let mut content = Self { folder: folder.into(), bundles: Vec::new() };
        for (team, offset) in [("north", 0), ("south", 2)] {
            for edition in 0..EDITIONS {
                let images = [
                    (format!("quay.io/{team}/app:v{edition}"), offset + edition),
                    (format!("quay.io/{team}/db:stable"), offset + edition + 3),
                    ("quay.io/shared/base:1".into(), 7),
                ];
                let file = format!("{team}-{edition}.tar");
                let layout = content.add_layout(&file, &images, true);
                let lists = Some(Digest::of(team.as_bytes()));
                let claim = Claim {
                    label: DEFAULT_LABEL.into(),
                    made: edition as u64,
                    arches: vec![Arch::Arm64],
                    lists,
                    site_in: None,
                    waived: Default::default(),
                };
                export_listed(&layout, claim, folder.join(file));
            }
        }
        content.add_layout("hotfix", &[("quay.io/north/app:hotfix".into(), 6)], false);
        content.add_layout("overwrite", &[("quay.io/north/app:v0".into(), 5)], false);
        content
    }

    /// Writes an OCI layout of images, each given by its name and layer.
    fn add_layout(&mut self, file: &str, images: &[(String, usize)], has_need: bool) -> PathBuf {
        let layout = self.folder.join(file.trim_end_matches(".tar"));
        std::fs::create_dir_all(layout.join("blobs/sha256")).unwrap();
        let mut entries = Vec::new();
        let mut records = Vec::new();
        for (name, number) in images {
            let manifest = manifest(*number);
            for blob in [CONFIG, &layer(*number), &manifest] {
                std::fs::write(layout.join("blobs/sha256").join(&sha256(blob)[7..]), blob).unwrap();
            }
            let digest = sha256(&manifest);
            let annotations = json!({REF_NAME: name});
            entries.push(json!({"mediaType": OCI_MANIFEST, "digest": digest, "size": manifest.len(), "annotations": annotations}));
            records.push((name.clone(), digest));
        }
        std::fs::write(layout.join("oci-layout"), LAYOUT_FILE).unwrap();
        let index = json!({"schemaVersion": 2, "manifests": entries});
        std::fs::write(layout.join("index.json"), index.to_string()).unwrap();
        self.bundles.push(Bundle { file: file.into(), records, has_need });
        layout
    }
}

/// The hosts import the editions in any order, and the oracle expects each import to succeed.
pub fn no_keys() -> importer::Options {
    importer::Options { keys: Vec::new(), name: None, allow_older: true }
}

fn export_listed(layout: &Path, claim: Claim, output: PathBuf) {
    let near = Store::at(&layout.join("near"));
    import::import(&near, &[layout.into()], &no_keys(), &Silent).unwrap();
    let options = export::Options {
        output,
        patterns: Vec::new(),
        selection: Default::default(),
        kinds: Vec::new(),
        pushed: false,
        no_sbom: false,
        split: None,
        since: Vec::new(),
        key: None,
        patch: None,
        listed: Some((near.index().unwrap().artifacts, claim)),
        dry_run: false,
    };
    export::export(&near, &options, &Silent).unwrap();
}
