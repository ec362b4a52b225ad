//! A store with something of most kinds in it, and ways to look at stores and bundles.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::support::{Image, Reply, Sandbox, Upstream, chart, digest, noise};

/// The internet side, with its store in `store/`. The far side's store is `far/`.
pub struct Site {
    pub sandbox: Sandbox,
    pub upstream: Upstream,
    pub app: Image,
    /// Listed only by its digest.
    pub pinned: Image,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// For amd64 and arm64, each with one layer of this size.
pub fn image(seed: u64, size: usize) -> Image {
    let one = |arch, seed| Image::of_layers(arch, vec![noise(seed, size)]);
    Image::index(vec![one("amd64", seed * 2), one("arm64", seed * 2 + 1)])
}

impl Site {
    /// `app` has an image, a file and a chart, and depends on `base`, which has the pinned image.
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        let upstream = Upstream::start();
        let site = Self { sandbox, upstream, app: image(1, 150_000), pinned: image(2, 2_000).docker() };
        let app = site.upstream.push("team/app:v1", &site.app);
        site.upstream.push_untagged("pinned", &site.pinned);
        let tool = site.upstream.put("/tool.bin", noise(9, 10_000));
        let archive = site.upstream.put("/demo-1.0.0.tgz", chart("demo", "1.0.0", &[]));
        let list = format!(
            "components:
  app:
    depends_on: [base]
    images: [\"{app}\"]
    files: [\"{tool}\"]
    charts: [{{url: \"{archive}\"}}]
  base:
    images: [\"{}\"]
",
            site.pinned_name()
        );
        site.write("requirements/app.yml", list).run("download").ok();
        site
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        self.sandbox.write(relative, content);
        self
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}/{name}", self.upstream.host())
    }

    pub fn pinned_name(&self) -> String {
        self.name(&format!("pinned@{}", self.pinned.digest()))
    }

    /// Moves the tag of `app` on, and downloads the new build.
    pub fn update(&self) -> Image {
        let next = image(3, 20_000);
        self.upstream.push("team/app:v1", &next);
        self.run("download --update").ok();
        next
    }

    /// Gives `app` a signature under cosign's tag and an SBOM by the referrers API, and downloads them.
    pub fn add_referrers(&self) -> Image {
        let tag = format!("team/app:{}.sig", self.app.digest().replace(':', "-"));
        self.upstream.push(&tag, &Image::single("unknown", "signature"));
        let mut sbom = Image::single("unknown", "sbom");
        sbom.json["subject"] = self.app.descriptor();
        sbom.json["artifactType"] = "application/spdx+json".into();
        self.upstream.push_untagged("team/app", &sbom);
        let listed = Reply::new(200, Image::index(vec![sbom.clone()]).raw());
        self.upstream.answer(&format!("/v2/team/app/referrers/{}", self.app.digest()), listed);
        self.run("download --referrers").ok();
        sbom
    }

    /// Downloads a list of these images in the folder `team`, and exports it as `bundle` with `--listed`.
    pub fn export_listed(&self, team: &str, images: &[&str], bundle: &str) -> &Self {
        let publish = |name: &&str| self.upstream.push(name, &Image::multi(&["amd64", "arm64"], name));
        self.write(&format!("{team}/images.txt"), Vec::from_iter(images.iter().map(publish)).join("\n"));
        self.run(&format!("download -r {team} --store near")).ok();
        self.run(&format!("export --listed -r {team} --store near -o {bundle}")).ok();
        self
    }

    /// The current names in a store, without upstream's host.
    pub fn held(&self, store: &str) -> Vec<String> {
        listed(self, store).keys().map(|name| name.replace(&self.name(""), "")).collect()
    }

    /// Makes `far/` a store that has one image of its own.
    pub fn seed_far(&self) -> &Self {
        self.write("own.txt", self.upstream.push("own:v1", &Image::multi(&["amd64", "arm64"], "own")));
        self.run("download -r own.txt --lock own.lock --store far").ok();
        self
    }

    /// The import must fail, say each of `words`, and leave `far/` as it was.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let before = snapshot(&self.path("far"));
        let run = self.run(&format!("import --store far {arguments}")).exits(1);
        words.iter().fold(run, |run, word| run.says(word));
        assert_eq!(snapshot(&self.path("far")), before);
    }
}

pub fn bytes(sandbox: &Sandbox, file: &str) -> Vec<u8> {
    std::fs::read(sandbox.path(file)).unwrap()
}

/// The digest of every file below a folder, but for the empty ones that are only locks.
pub fn snapshot(dir: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = entry.file_name().into_string().unwrap();
        if path.is_dir() {
            files.extend(snapshot(&path).into_iter().map(|(below, sum)| (format!("{name}/{below}"), sum)));
        } else if !name.ends_with(".lock") {
            files.insert(name, digest(std::fs::read(path).unwrap()));
        }
    }
    files
}

/// Does what `cp -r FROM/* TO` does: it leaves out hidden files, and deletes nothing.
pub fn copy_visible(sandbox: &Sandbox, from: &str, to: &str) {
    for name in snapshot(&sandbox.path(from)).keys().filter(|name| !name.starts_with('.')) {
        sandbox.write(&format!("{to}/{name}"), bytes(sandbox, &format!("{from}/{name}")));
    }
}

/// `list --json` of a store, as its current names with their entries.
pub fn listed(sandbox: &Sandbox, store: &str) -> BTreeMap<String, Value> {
    let listing = sandbox.run(&format!("list --json --store {store}")).ok().json();
    let current =
        listing["artifacts"].as_array().unwrap().iter().filter(|entry| entry["superseded"] == false);
    current.map(|entry| (entry["name"].as_str().unwrap().to_owned(), entry.clone())).collect()
}

/// The files in a tar, in order.
pub fn entries(tar: &[u8]) -> Vec<(String, Vec<u8>)> {
    let read = |entry: std::io::Result<tar::Entry<&[u8]>>| {
        let mut entry = entry.unwrap();
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.path().unwrap().display().to_string(), content)
    };
    tar::Archive::new(tar).entries().unwrap().map(read).collect()
}

/// A tar whose names are not checked.
pub fn pack(entries: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

/// The names of a bundle's parts, in order.
pub fn parts(sandbox: &Sandbox, base: &str) -> Vec<String> {
    (0..).map(|n| format!("{base}.{n:03}")).take_while(|name| sandbox.path(name).exists()).collect()
}

/// Where `blob` starts in `bundle`.
pub fn offset_of(bundle: &[u8], blob: &[u8]) -> usize {
    bundle.chunks(512).position(|block| block.starts_with(&blob[..blob.len().min(512)])).unwrap() * 512
}

pub fn flip(path: &Path, at: usize) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[at] ^= 4;
    std::fs::write(path, bytes).unwrap();
}

/// Writes a new `NAME.key` and `NAME.pub`.
pub fn make_key(sandbox: &Sandbox, name: &str, algorithm: &'static rcgen::SignatureAlgorithm) {
    let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
    sandbox
        .write(&format!("{name}.key"), key.serialize_pem())
        .write(&format!("{name}.pub"), key.public_key_pem());
}
