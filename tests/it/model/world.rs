//! Upstream, and a record of all that it has ever published.

use std::collections::BTreeMap;
use std::io::Write;

use fastrand::Rng;
use serde_json::json;

use super::BOTH;
use crate::packages::dnf::Rpm;
use crate::packages::{apt, sha256};
use crate::support::*;

pub const IMAGES: [&str; 3] = ["web", "cache", "edge"];
pub const FILES: [&str; 2] = ["tool", "agent"];
pub const CHARTS: [&str; 2] = ["ingress", "metrics"];
/// Each version of one is a branch.
pub const GITS: [&str; 2] = ["fleet", "addons"];
/// The first has one wheel for all machines, and the second has one for each architecture.
pub const WHEELS: [&str; 2] = ["ansible", "markupsafe"];
/// The endings of a file's two checksum files.
pub const SUMS: [&str; 2] = [".sha256", ".sum"];
/// There are two repositories of charts, two of each package format, and two forks of each Git repository.
pub const REPOS: [usize; 2] = [0, 1];

/// A package format. The lists have one distro of each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Deb,
    Rpm,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Deb, Self::Rpm];

    pub fn distro(self) -> &'static str {
        match self {
            Self::Deb => "debian",
            Self::Rpm => "alma",
        }
    }

    /// A daemon, a tool, and a library that the other two need.
    pub fn packages(self) -> &'static [&'static str; 3] {
        match self {
            Self::Deb => &["kubelet", "kubeadm", "cni"],
            Self::Rpm => &["crio", "podman", "crun"],
        }
    }

    /// The path of one of its repositories.
    pub fn root(self, repo: usize) -> String {
        format!("/{}/v1.{}", self.distro(), 35 + repo)
    }

    /// A dependency or a conflict, as the builder of this format takes it.
    fn relation(self, is_conflict: bool, name: &str, range: Option<(&str, &str)>) -> String {
        let field = match (self, is_conflict) {
            (Self::Deb, false) => "Depends:",
            (Self::Deb, true) => "Breaks:",
            (Self::Rpm, false) => "requires",
            (Self::Rpm, true) => "conflicts",
        };
        match (self, range) {
            (_, None) => format!("; {field} {name}"),
            (Self::Deb, Some((operator, version))) => format!("; {field} {name} ({operator} {version})"),
            (Self::Rpm, Some((operator, version))) => {
                format!("; {field} {name} {} {version}", operator.replace("<<", "<"))
            }
        }
    }
}

/// One build of a package that upstream has published.
struct Package {
    format: Format,
    repo: usize,
    name: &'static str,
    version: String,
    /// What `apt::deb` or `Rpm::new` builds it from.
    spec: String,
}

pub fn machine(arch: &str) -> &'static str {
    if arch == "amd64" { "x86_64" } else { "aarch64" }
}

pub fn wheel_file(name: &str, version: u32, arch: &str) -> String {
    match name == WHEELS[0] {
        true => format!("{name}-{version}-py3-none-any.whl"),
        false => format!("{name}-{version}-cp312-cp312-manylinux_2_28_{}.whl", machine(arch)),
    }
}

/// `content`, and then enough bytes that all builds share for a patch to be worth making.
fn padded(content: &str) -> Vec<u8> {
    [content.as_bytes(), &noise(1, 5000)].concat()
}

pub fn file_path(name: &str, version: u32) -> String {
    format!("/dl/v{version}/{name}")
}

pub fn chart_path(repo: usize, name: &str, version: u32) -> String {
    format!("/helm{repo}/{name}-{version}.0.0.tgz")
}

pub fn git_path(repo: usize, name: &str) -> String {
    format!("/git{repo}/{name}")
}

/// The upstream server, and all that it has published.
pub struct World {
    pub upstream: Upstream,
    /// Each image, file, chart, wheel and Git repository has every version from 1 to this.
    pub newest: BTreeMap<&'static str, u32>,
    /// What each `repository:tag` has been, the latest last.
    pub builds: BTreeMap<String, Vec<Image>>,
    /// What each path has given, the latest last.
    bodies: BTreeMap<String, Vec<Vec<u8>>>,
    /// The latest is last.
    packages: Vec<Package>,
    /// By the digest of each image, file, chart, package and wheel: the blobs that belong to it alone.
    pub blobs: BTreeMap<String, Vec<String>>,
    gits: BTreeMap<String, Repository>,
    /// The commits that each `path branch` has had, the latest last.
    pub commits: BTreeMap<String, Vec<String>>,
    /// Makes each build differ from all others.
    serial: u32,
}

impl World {
    pub fn new(rng: &mut Rng) -> Self {
        let mut world = Self {
            upstream: Upstream::start(),
            newest: BTreeMap::new(),
            builds: BTreeMap::new(),
            bodies: BTreeMap::new(),
            packages: Vec::new(),
            blobs: BTreeMap::new(),
            gits: BTreeMap::new(),
            commits: BTreeMap::new(),
            serial: 0,
        };
        for name in [&IMAGES[..], &FILES, &CHARTS, &GITS, &WHEELS].concat() {
            world.publish(rng, name, 1);
            world.publish(rng, name, 2);
        }
        for repo in REPOS {
            for format in Format::ALL {
                world.publish_packages(rng, format, repo);
            }
        }
        world
    }

    /// Publishes something, and says what.
    pub fn change(&mut self, rng: &mut Rng) -> String {
        if rng.u8(..3) == 0 {
            let repo = rng.usize(..REPOS.len());
            let format = rng.choice(Format::ALL).unwrap();
            return format!("{} gets {:?}", format.root(repo), self.publish_packages(rng, format, repo));
        }
        let (&name, &newest) = rng.choice(&self.newest).unwrap();
        let version = if rng.u8(..3) == 0 { newest + 1 } else { rng.u32(1..=newest) };
        self.publish(rng, name, version);
        format!("{name} {version} is {}", if version > newest { "released" } else { "built again" })
    }

    pub fn history(&self, path: &str) -> &[Vec<u8>] {
        self.bodies.get(path).map_or(&[], Vec::as_slice)
    }

    /// The SHA-256 of what `path` gives now.
    pub fn sum(&self, path: &str) -> String {
        sha256(self.history(path).last().unwrap())
    }

    /// The versions of a package that a repository has, the latest last.
    pub fn package_versions(&self, repo: usize, name: &str) -> Vec<&str> {
        let builds = self.packages.iter().filter(|build| build.repo == repo && build.name == name);
        builds.map(|build| build.version.as_str()).collect()
    }

    fn put(&mut self, path: &str, body: impl Into<Vec<u8>>) {
        let body = body.into();
        self.upstream.put(path, body.clone());
        self.note_blob(&body);
        self.bodies.entry(path.into()).or_default().push(body);
    }

    /// Records content that a store keeps as one blob.
    fn note_blob(&mut self, bytes: &[u8]) {
        self.blobs.insert(digest(bytes), vec![digest(bytes)]);
    }

    fn publish(&mut self, rng: &mut Rng, name: &'static str, version: u32) {
        self.serial += 1;
        let content = format!("{name} {version} build {}", self.serial);
        let newest = self.newest.entry(name).or_default();
        *newest = version.max(*newest);
        if IMAGES.contains(&name) {
            let tagged = format!("{name}:{version}");
            let layer = |arch| gzip(&tar(&[("content", &padded(&format!("{content} {arch}"))[..])]));
            let image = Image::index(BOTH.map(|arch| Image::of_layers(arch, vec![layer(arch)])).into());
            let blobs = image.children.iter().flat_map(|child| &child.blobs);
            self.blobs.insert(image.digest(), blobs.map(digest).collect());
            self.upstream.push(&tagged, &image);
            self.builds.entry(tagged).or_default().push(image);
        } else if FILES.contains(&name) {
            self.publish_file(rng, &file_path(name, version), &padded(&content));
        } else if WHEELS.contains(&name) {
            for arch in BOTH {
                self.publish_wheel(name, version, arch, &content);
            }
        } else if GITS.contains(&name) {
            for path in REPOS.map(|repo| git_path(repo, name)) {
                let repository =
                    self.gits.entry(path.clone()).or_insert_with(|| Repository::at(&self.upstream, &path));
                let commit =
                    repository.commit(&format!("v{version}"), &[("content", &content), ("origin", &path)]);
                self.commits.entry(format!("{path} v{version}")).or_default().push(commit);
            }
        } else {
            for repo in REPOS {
                let values = format!("# {content} of repository {repo}\n");
                let archive = chart(name, &format!("{version}.0.0"), &[("values.yaml", &values)]);
                self.put(&chart_path(repo, name, version), archive);
                self.index_charts(repo);
            }
        }
    }

    /// The copy keeps the first bytes. A checksum file is now and then of other bytes than are served.
    fn publish_file(&mut self, rng: &mut Rng, path: &str, content: &[u8]) {
        if self.history(path).is_empty() {
            self.put(&format!("/copy{path}"), content);
        }
        self.put(path, content);
        for ending in SUMS {
            let stated = sha256(if rng.u8(..3) == 0 { "other bytes".as_bytes() } else { content });
            self.put(&format!("{path}{ending}"), stated);
        }
    }

    fn publish_wheel(&mut self, name: &str, version: u32, arch: &str, content: &str) {
        let file = wheel_file(name, version, arch);
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default();
        for (member, text) in [("WHEEL", "Wheel-Version: 1.0\n"), ("RECORD", "")] {
            zip.start_file(format!("{name}-{version}.dist-info/{member}"), options).unwrap();
            write!(zip, "{text}").unwrap();
        }
        zip.start_file(format!("{name}-{version}.dist-info/METADATA"), options).unwrap();
        write!(zip, "Name: {name}\nVersion: {version}\n\n{content} in {file}").unwrap();
        self.put(&format!("/pypi/{file}"), zip.finish().unwrap().into_inner());
    }

    fn index_charts(&self, repo: usize) {
        let mut entries = json!({});
        for name in CHARTS {
            let release = |version| {
                let path = chart_path(repo, name, version);
                json!({"name": name, "version": format!("{version}.0.0"),
                       "urls": [self.upstream.url(&path)], "digest": self.sum(&path)})
            };
            entries[name] = (1..=self.newest.get(name).copied().unwrap_or(0)).map(release).collect();
        }
        let index = json!({"apiVersion": "v1", "entries": entries});
        self.upstream.put(&format!("/helm{repo}/index.yaml"), index.to_string());
    }

    /// Adds builds to a repository, and gives their specs.
    fn publish_packages(&mut self, rng: &mut Rng, format: Format, repo: usize) -> Vec<String> {
        self.serial += 1;
        let version = format!("{}.{}", 35 + repo, self.serial);
        let [daemon, _, library] = *format.packages();
        let any = format.relation(false, library, None);
        let exact = format.relation(false, library, Some(("=", &version)));
        let least = format.relation(false, library, Some((">=", &version)));
        let needs_daemon = format.relation(false, daemon, None);
        let breaks = format.relation(true, daemon, Some(("<<", &version)));
        // The first release has every package. `None` leaves a package out of a later one.
        let is_first = self.package_versions(repo, library).is_empty();
        let relations = match rng.u8(..if is_first { 4 } else { 6 }) {
            0 => [Some(&*any), Some(&*needs_daemon), Some("")],
            1 => [Some(&*exact), Some(&*any), Some("")],
            2 | 3 => [Some(&*any), Some(&*least), Some(&*breaks)],
            4 => [None, Some(&*least), Some("")],
            _ => [Some(&*any), None, None],
        };
        let mut new = Vec::new();
        for (&name, relations) in format.packages().iter().zip(relations) {
            let Some(relations) = relations else { continue };
            let spec = match format {
                Format::Deb => format!("{name} {version} all{relations}"),
                Format::Rpm => format!("{name} {version}-1 noarch; provides {name} = {version}-1{relations}"),
            };
            let bytes = match format {
                Format::Deb => apt::deb(&spec),
                Format::Rpm => Rpm::new(&spec).bytes(None),
            };
            self.note_blob(&bytes);
            new.push(spec.clone());
            self.packages.push(Package { format, repo, name, version: version.clone(), spec });
        }

        let builds = self.packages.iter().filter(|build| build.format == format && build.repo == repo);
        let specs = Vec::from_iter(builds.map(|build| build.spec.as_str()));
        match format {
            Format::Deb => self.serve_debs(&format.root(repo), &specs),
            Format::Rpm => self.serve_rpms(&format.root(repo), &specs),
        }
        new
    }

    /// Serves a flat repository.
    fn serve_debs(&self, root: &str, specs: &[&str]) {
        let index = apt::pool(&self.upstream, root, specs);
        self.upstream.put(&format!("{root}/Release"), apt::release("", &[("Packages", &index)]));
        self.upstream.put(&format!("{root}/Packages"), index);
    }

    fn serve_rpms(&self, root: &str, specs: &[&str]) {
        let mut records = String::new();
        for spec in specs {
            let rpm = Rpm::new(spec);
            let bytes = rpm.bytes(None);
            records += &rpm.record(&bytes);
            self.upstream.put(&format!("{root}/{}", rpm.path()), bytes);
        }
        let primary = format!("<metadata>{records}</metadata>");
        let checksum = format!(r#"<checksum type="sha256">{}</checksum>"#, sha256(&primary));
        let location = r#"<location href="repodata/primary.xml"/>"#;
        let repomd = format!(r#"<repomd><data type="primary">{checksum}{location}</data></repomd>"#);
        self.upstream.put(&format!("{root}/repodata/primary.xml"), primary);
        self.upstream.put(&format!("{root}/repodata/repomd.xml"), repomd);
    }
}
