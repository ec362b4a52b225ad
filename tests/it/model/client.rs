//! The oracle: what plain clients get from `serve`, held against the lists and upstream's history.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::BOTH;
use super::install::{Build, Index, between};
use super::lists::{Entry, Folder, Kind};
use super::verdict::Verdict;
use super::world::{Format, REPOS, World, chart_path, machine, wheel_file};
use crate::packages::sha256;
use crate::support::*;

/// What a green verdict said that it cannot tell. Each doubt lifts one assertion, for the artifacts that it names.
/// `preflight --store` is allowed none.
#[derive(Default)]
pub struct Doubts {
    /// Each `repository:tag` that no lock pins, and that may thus be another image's former alternate.
    unpinned_images: Vec<String>,
    /// The URLs of the files that could not be held against their `checksum_url`.
    unchecked_files: Vec<String>,
    /// A chart may be from the other repository.
    chart_sources: bool,
    /// The formats whose entries may have no build from the listed repository.
    package_sources: Vec<Format>,
    /// The formats whose newest builds may be from the other repository.
    newest_package_sources: Vec<Format>,
}

impl Doubts {
    /// A server does not say where its content came from, so `--registry` can tell that only by a pin.
    pub fn of_registry(verdict: &Verdict, world: &World, locked_images: &[String]) -> Self {
        let mut doubts = Self::default();
        let images = "that the images that no lock pins are their own builds, and no alternates (--store)";
        if verdict.did_not_check(images) {
            let is_locked =
                |tagged: &String| locked_images.contains(&format!("{}/{tagged}", world.upstream.host()));
            doubts.unpinned_images =
                world.builds.keys().filter(|tagged| !is_locked(tagged)).cloned().collect();
        }
        for warning in verdict.warnings("not-checked", "file") {
            doubts.unchecked_files.push(warning["ref"].as_str().unwrap().into());
        }
        doubts.chart_sources = verdict
            .did_not_check("that the charts that no lock pins are from their listed sources (--store)");
        for format in Format::ALL {
            let distro = format.distro();
            let unpinned = format!(
                "that the packages of {distro} that no lock pins are from their listed sources (--store)"
            );
            let newest = format!("that the newest builds of {distro} are from listed repositories (--store)");
            if verdict.did_not_check(&unpinned) {
                doubts.package_sources.push(format);
            }
            if verdict.did_not_check(&newest) {
                doubts.newest_package_sources.push(format);
            }
        }
        doubts
    }
}

/// The plain clients of one server, and the lists that they install from.
pub struct Client<'a> {
    pub server: &'a Server,
    pub world: &'a World,
    /// Every folder that the store is filled from.
    pub all: Vec<&'a Folder>,
    /// The folders that were found green.
    pub folders: Vec<&'a Folder>,
    /// Every `digest:` that a list has given a `repository:tag`. A lock may keep one that is dropped.
    pub vouched: &'a BTreeMap<String, BTreeSet<String>>,
    pub doubts: Doubts,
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
            for format in Format::ALL {
                self.packages(format, arch);
            }
            for entry in self.entries(Kind::Wheel) {
                self.wheel(entry, arch);
            }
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
                self.doubts.unpinned_images.contains(other)
                    || self.is_build_of(other, &pulled)
                    || owners.any(|entry| self.pull(&entry.tagged()) == pulled),
                "image {other} is neither its own build nor that of an entry with this alternate"
            );
        }
    }

    fn assert_bytes(&self, entry: &Entry, body: Vec<u8>) {
        let path = entry.path();
        let sum = sha256(&body);
        let mut sources = vec![path.clone()];
        if entry.kind == Kind::Chart && self.doubts.chart_sources {
            sources.extend(REPOS.map(|repo| chart_path(repo, entry.name, entry.version)));
        }
        assert!(
            sources.iter().any(|source| self.world.history(source).contains(&body)),
            "{path} never had the bytes that are served"
        );
        assert!(entry.pin.iter().all(|pin| *pin == sum), "{path} does not have the listed sha256");
        // Entries of one URL are one, and its `sha256` wins over its `checksum_url`.
        let overruled =
            self.entries(entry.kind).any(|other| other.path() == path && other.pin.as_ref() == Some(&sum));
        let is_unchecked = self.doubts.unchecked_files.iter().any(|url| url.contains(&path));
        if let Some(sums) = entry.sums.as_ref().filter(|_| !overruled && !is_unchecked) {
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

    /// Installs a project by its version and hash, as pip does from a lock.
    fn wheel(&self, entry: &Entry, arch: &str) {
        let file = wheel_file(entry.name, entry.version, arch);
        let request = self.server.request(reqwest::Method::GET, &format!("/pypi/simple/{}/", entry.name));
        let page = request.header("accept", "application/vnd.pypi.simple.v1+json").send().unwrap();
        let page: Value = page.error_for_status().unwrap().json().unwrap();
        let link = page["files"].as_array().unwrap().iter().find(|link| link["filename"] == file);
        let link = link.unwrap_or_else(|| panic!("wheel {file} is not in the index"));
        let wheel =
            self.server.body(&format!("/pypi/simple/{}/{}", entry.name, link["url"].as_str().unwrap()));
        assert_eq!(link["hashes"]["sha256"], sha256(&wheel), "wheel {file} is not as indexed");
        assert_eq!(entry.wheel_hash(arch), sha256(&wheel), "wheel {file} does not have the hash in its lock");
        assert!(self.world.history(&format!("/pypi/{file}")).contains(&wheel), "{file} is another wheel");
    }

    /// The route of the served repository, and what it offers.
    fn package_index(&self, format: Format, arch: &str) -> (String, Index) {
        let distro = format.distro();
        let text = |route: &str| String::from_utf8(self.server.body(route)).unwrap();
        match format {
            Format::Deb => {
                let root = format!("/deb/{distro}");
                let index =
                    Index::of_debs(&text(&format!("{root}/dists/{distro}/main/binary-{arch}/Packages")));
                (root, index)
            }
            Format::Rpm => {
                let root = format!("/rpm/{distro}/{}", machine(arch));
                let repomd = text(&format!("{root}/repodata/repomd.xml"));
                let about_primary = between(&repomd, "type=\"primary\"", "</data>").unwrap();
                let path = between(about_primary, "href=\"", "\"").unwrap();
                let packed = self.server.body(&format!("{root}/{path}"));
                let primary = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
                (root, Index::of_rpms(&primary))
            }
        }
    }

    fn packages(&self, format: Format, arch: &str) {
        let (root, index) = self.package_index(format, arch);
        let offered = Vec::from_iter(index.0.iter().map(|build| format!("{} {}", build.name, build.version)));
        for entry in self.entries(Kind::Package(format)) {
            let name = entry.name;
            let asked = index.find(name, entry.pin.as_deref());
            let asked = asked.unwrap_or_else(|| panic!("package {name} is not among {offered:?}"));
            self.assert_source(format, entry, &index, asked);
            let builds = match format {
                Format::Deb => self.apt_install(&index, asked),
                Format::Rpm => index.dnf(vec![asked]).ok_or("no set of builds goes together".into()),
            };
            for build in
                builds.unwrap_or_else(|why| panic!("{name} does not install from {offered:?}: {why}"))
            {
                let bytes = self.server.body(&format!("{root}/{}", build.path));
                assert_eq!(sha256(bytes), build.sha256, "package {} is not as indexed", build.name);
            }
        }
    }

    /// The build that a node gets for an entry must be from a listed repository.
    fn assert_source(&self, format: Format, entry: &Entry, index: &Index, asked: &Build) {
        let name = entry.name;
        // Folders that are read together share their distro's repositories.
        let repos = self.folders.iter().map(|folder| folder.package_repo);
        let listed = Vec::from_iter(repos.flat_map(|repo| self.world.package_versions(repo, name)));
        if self.doubts.package_sources.contains(&format) {
            return;
        }
        if entry.pin.is_none() && self.doubts.newest_package_sources.contains(&format) {
            let has_listed_build = listed.iter().any(|version| index.find(name, Some(version)).is_some());
            return assert!(has_listed_build, "package {name} has no build from a listed repository");
        }
        assert!(listed.contains(&&*asked.version), "{name} {} is from no listed repository", asked.version);
    }

    /// A node asks for the entry alone, or else for it and for all the versions that the lists name. Where two
    /// folders name different versions of a package, the node goes by one of the folders.
    fn apt_install<'i>(&self, index: &'i Index, asked: &'i Build) -> Result<Vec<&'i Build>, String> {
        let entries = self.entries(Kind::Package(Format::Deb));
        let versions = Vec::from_iter(entries.filter_map(|entry| Some((entry.name, entry.pin.as_deref()?))));
        let last_folder_first = Vec::from_iter(versions.iter().rev().copied());
        let alone = index.apt(asked, &[]);
        alone.or_else(|_| index.apt(asked, &versions)).or_else(|_| index.apt(asked, &last_folder_first))
    }
}
