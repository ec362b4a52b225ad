//! The oracle: what plain clients get from `serve`, held against the lists and upstream's history.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::BOTH;
use super::apt::Index;
use super::lists::{Entry, Folder, Kind};
use super::world::World;
use crate::packages::sha256;
use crate::support::*;

pub struct Client<'a> {
    pub server: &'a Server,
    pub world: &'a World,
    pub all: &'a [Folder],
    /// The folders that were found green.
    pub folders: Vec<&'a Folder>,
    /// Every `digest:` that a list has given a `repository:tag`. A lock may keep one that is dropped.
    pub vouched: &'a BTreeMap<String, BTreeSet<String>>,
    /// Only the server was found green, and preflight said that it cannot tell where unpinned content is from.
    pub unvouched: bool,
    /// It said so of the packages.
    pub unvouched_packages: bool,
}

impl Client<'_> {
    pub fn gets_all_that_is_listed(&self) {
        self.images();
        for entry in self.entries(Kind::File) {
            self.file(entry);
        }
        self.charts();
        for entry in self.entries(Kind::Git) {
            self.git(entry);
        }
        for arch in BOTH {
            self.packages(arch);
        }
    }

    fn entries(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.folders.iter().flat_map(move |folder| folder.of(kind))
    }

    /// The digest of upstream's index of the one build that both architectures get.
    fn pull(&self, tagged: &str) -> String {
        let name = format!("{}/{tagged}", self.world.upstream.host());
        let pulled = BOTH.map(|arch| self.server.pull(&name, arch));
        let mut builds = self.world.builds.values().flatten();
        let build = builds.find(|build| build.children.iter().map(Image::digest).eq(pulled.clone()));
        build.unwrap_or_else(|| panic!("image {tagged} is no build of upstream's")).digest()
    }

    fn is_build_of(&self, tagged: &str, digest: &str) -> bool {
        self.world.builds[tagged].iter().any(|build| build.digest() == digest)
            || self.vouched.get(tagged).is_some_and(|digests| digests.contains(digest))
    }

    fn images(&self) {
        for entry in self.entries(Kind::Image) {
            let tagged = entry.tagged();
            let pulled = self.pull(&entry.tagged());
            assert!(self.is_build_of(&tagged, &pulled), "image {tagged} is another name's build");
            assert!(entry.pin.iter().all(|pin| *pin == pulled), "image {tagged} is not the listed digest");
        }
        let alternates = self.entries(Kind::Image).flat_map(|entry| &entry.alternate);
        for other in alternates.chain(self.folders.iter().flat_map(|folder| &folder.pod)) {
            let pulled = self.pull(other);
            let mut owners =
                self.entries(Kind::Image).filter(|entry| entry.alternate.as_ref() == Some(other));
            assert!(
                self.unvouched
                    || self.is_build_of(other, &pulled)
                    || owners.any(|entry| self.pull(&entry.tagged()) == pulled),
                "image {other} is neither its own build nor that of an entry with this alternate"
            );
        }
    }

    fn assert_bytes(&self, entry: &Entry, body: Vec<u8>) {
        let path = entry.path();
        let sum = sha256(&body);
        let stated = self.unvouched && entry.pin.is_some();
        assert!(
            stated || self.world.history(&path).contains(&body),
            "{path} never had the bytes that are served"
        );
        assert!(entry.pin.iter().all(|pin| *pin == sum), "{path} does not have the listed sha256");
        // Entries of one URL are one, and its `sha256` wins over its `checksum_url`.
        let overruled =
            self.entries(entry.kind).any(|other| other.path() == path && other.pin.as_ref() == Some(&sum));
        if let Some(sums) = entry.sums.as_ref().filter(|_| !overruled) {
            assert!(self.world.history(sums).contains(&sum.into()), "{sums} never stated what is served");
        }
    }

    fn file(&self, entry: &Entry) {
        let route = format!("/files/{}{}", self.world.upstream.host(), entry.path());
        self.assert_bytes(entry, self.server.body(&format!("{route}{}", entry.query())));
        // A node does not know the token. Only two listed URLs with one path leave it in doubt.
        let alike = self.all.iter().flat_map(|folder| folder.of(Kind::File));
        if alike.filter(|other| other.path() == entry.path()).count() == 1 {
            let body = self.server.body(&route);
            assert!(self.world.history(&entry.path()).contains(&body), "{route} is another file");
        }
    }

    fn charts(&self) {
        for entry in self.entries(Kind::Chart) {
            // Where two repositories have one name and version, only their own paths tell them apart.
            let is_rival = |other: &Entry| {
                (other.name, other.version) == (entry.name, entry.version) && other.repo != entry.repo
            };
            let route = match !entry.by_url && self.entries(Kind::Chart).any(is_rival) {
                true => format!("/helm/{}/helm{}", self.world.upstream.host(), entry.repo),
                false => "/charts".into(),
            };
            let index: Value =
                serde_saphyr::from_slice(&self.server.body(&format!("{route}/index.yaml"))).unwrap();
            let name = entry.name;
            let version = format!("{}.0.0", entry.version);
            let mut releases = index["entries"][name].as_array().into_iter().flatten();
            let release = releases.find(|release| release["version"] == version);
            let release = release.unwrap_or_else(|| panic!("chart {name} {version} is not in the index"));
            let archive = self.server.body(&format!("{route}/{}", release["urls"][0].as_str().unwrap()));
            assert_eq!(release["digest"], sha256(&archive), "chart {name} {version} is not as indexed");
            // The path says the repository, the name and the version.
            self.assert_bytes(entry, archive);
        }
    }

    fn git(&self, entry: &Entry) {
        let path = entry.path();
        let branch = format!("v{}", entry.version);
        let asked = entry.pin.clone().unwrap_or(format!("refs/heads/{branch}"));
        let checkout = self.server.git_clone(&self.world.upstream.url(&path), &asked, None);
        let checkout = checkout.unwrap_or_else(|| panic!("{asked} of {path} cannot be cloned"));
        let was =
            entry.pin.is_some() || self.world.commits[&format!("{path} {branch}")].contains(&checkout.commit);
        assert!(
            was && checkout.files["origin"] == path.as_bytes(),
            "{asked} of {path} never was {checkout:?}"
        );
    }

    fn packages(&self, arch: &str) {
        let text = self.server.body(&format!("/deb/os/dists/os/main/binary-{arch}/Packages"));
        let text = String::from_utf8(text).unwrap();
        let index = Index::parse(&text);
        for entry in self.entries(Kind::Package) {
            let name = entry.name;
            // Folders that are read together share their distro's repositories.
            let listed =
                self.folders.iter().flat_map(|folder| self.world.deb_versions(folder.deb_repo, name));
            let mut listed = listed.filter(|version| entry.pin.iter().all(|pin| pin == version));
            assert!(
                self.unvouched_packages || listed.any(|version| index.find(name, Some(version)).is_some()),
                "package {name} has no build from the listed repository in:\n{text}"
            );
            // A node asks for the entry alone, or also for versions that other entries name.
            let told = Vec::from_iter(
                self.entries(Kind::Package).filter_map(|other| Some((other.name, other.pin.as_deref()?))),
            );
            let install = |chosen: u32| {
                let also =
                    told.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1).map(|(_, one)| *one);
                index.install(name, entry.pin.as_deref(), &Vec::from_iter(also))
            };
            let builds =
                (1..1 << told.len()).fold(install(0), |builds, chosen| builds.or_else(|_| install(chosen)));
            for build in builds.unwrap_or_else(|why| panic!("apt cannot install {name}: {why}, in:\n{text}"))
            {
                let deb = self.server.body(&format!("/deb/os/{}", build["Filename"]));
                assert_eq!(sha256(deb), build["SHA256"], "package {} is not as indexed", build["Package"]);
            }
        }
    }
}
