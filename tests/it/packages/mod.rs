//! deb and rpm: from repositories that the tests build and sign, through the store, to `serve`.

pub mod apt;
mod checks;
mod deb_closure;
mod deb_repos;
pub mod dnf;
mod keys;
mod newer;
mod own;
mod pins;
mod rpm_closure;
mod rpm_repos;
mod rpm_sources;
mod serving;
mod signatures;
mod sites;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use serde_json::Value;

use crate::support::*;
use keys::Key;

const DOWNLOAD: &str = "download --arch arm64";

/// An upstream, the key that it signs with, and a folder that trusts this key as `key.asc`.
struct World {
    upstream: Upstream,
    sandbox: Sandbox,
    key: Key,
}

impl World {
    fn new() -> Self {
        let world = Self { upstream: Upstream::start(), sandbox: Sandbox::new(), key: Key::new(1) };
        world.sandbox.write("requirements/key.asc", world.key.public());
        world
    }

    /// Defines the distro `os`. `$URL` in `fields` stands for the upstream.
    fn distro(&self, fields: &str) -> &Self {
        let fields = fields.replace("$URL", &self.upstream.url(""));
        self.sandbox.write("requirements/os.yml", format!("distros:\n  os: {{{fields}}}\n"));
        self
    }

    /// Lists these packages of `os`, given as YAML.
    fn want(&self, packages: &str) -> &Sandbox {
        let packages = packages.replace("$URL", &self.upstream.url(""));
        self.sandbox.write(
            "requirements/app.yml",
            format!("components:\n  app:\n    packages:\n      os: [{packages}]\n"),
        )
    }

    /// What a first download of these packages puts into a new store.
    #[track_caller]
    fn resolves(&self, packages: &str) -> String {
        self.fresh(packages).ok();
        self.held()
    }

    fn fresh(&self, packages: &str) -> Run {
        self.lose_store();
        let _ = std::fs::remove_file(self.sandbox.path("requirements/stowage.lock"));
        self.want(packages).run(DOWNLOAD)
    }

    fn lose_store(&self) {
        let _ = std::fs::remove_dir_all(self.sandbox.path("store"));
    }

    fn artifacts(&self) -> Vec<Value> {
        let index: Value = serde_json::from_str(&self.sandbox.read("store/index.json")).unwrap();
        let record =
            |entry: &Value| serde_json::from_str(entry["annotations"]["io.stowage.artifact"].as_str()?).ok();
        index["manifests"].as_array().unwrap().iter().filter_map(record).collect()
    }

    /// The store's packages, as `name=version`.
    fn held(&self) -> String {
        let build = |meta: &Value| Some(format!("{}={}", meta["name"].as_str()?, meta["version"].as_str()?));
        let mut builds: Vec<String> =
            self.artifacts().iter().filter_map(|artifact| build(&artifact["meta"])).collect();
        builds.sort();
        builds.join(" ")
    }

    /// A download that must fail, and leave every file of the store and the lock as it was.
    #[track_caller]
    fn refuses(&self, packages: &str) -> Run {
        let files = || -> BTreeMap<_, _> {
            let folders = ["store", "store/blobs/sha256", "store/.stowage/ingest", "requirements"];
            let files =
                folders.iter().flat_map(|folder| std::fs::read_dir(self.sandbox.path(folder)).unwrap());
            files
                .map(|file| file.unwrap().path())
                .map(|path| (std::fs::read(&path).ok(), path))
                .map(|(b, p)| (p, b))
                .collect()
        };
        self.want(packages);
        let before = files();
        let run = self.sandbox.run(DOWNLOAD).exits(1);
        assert!(before == files(), "the store or the lock changed");
        run
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    digest(bytes.as_ref())["sha256:".len()..].to_owned()
}

fn pack(ending: &str, bytes: &[u8]) -> Vec<u8> {
    match ending {
        ".gz" => {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(bytes).unwrap();
            packer.finish().unwrap()
        }
        ".xz" => {
            let mut packer =
                lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
            packer.write_all(bytes).unwrap();
            packer.finish().unwrap()
        }
        ".bz2" => {
            let mut packer = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            packer.write_all(bytes).unwrap();
            packer.finish().unwrap()
        }
        ".zst" => zstd::encode_all(bytes, 1).unwrap(),
        _ => bytes.to_vec(),
    }
}

fn gunzip(bytes: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(bytes).read_to_string(&mut text).unwrap();
    text
}

fn text(server: &Server, path: &str) -> String {
    String::from_utf8(server.body(path)).unwrap()
}
