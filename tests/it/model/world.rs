//! Upstream, and a record of all that it has ever published.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::BOTH;
use crate::packages::{apt, sha256};
use crate::support::*;

pub const IMAGES: [&str; 3] = ["web", "cache", "edge"];
pub const FILES: [&str; 2] = ["tool", "agent"];
pub const CHARTS: [&str; 2] = ["ingress", "metrics"];
/// Each version of one is a branch.
pub const GITS: [&str; 2] = ["fleet", "addons"];
/// The first two need the last.
pub const PACKAGES: [&str; 3] = ["kubelet", "kubeadm", "cni"];
/// The endings of a file's two checksum files.
pub const SUMS: [&str; 2] = [".sha256", ".sum"];
/// There are two repositories of charts, two of packages, and two forks of each Git repository.
pub const REPOS: [usize; 2] = [0, 1];

pub fn file_path(name: &str, version: u32) -> String {
    format!("/dl/v{version}/{name}")
}

pub fn chart_path(repo: usize, name: &str, version: u32) -> String {
    format!("/helm{repo}/{name}-{version}.0.0.tgz")
}

pub fn git_path(repo: usize, name: &str) -> String {
    format!("/git{repo}/{name}")
}

pub fn deb_root(repo: usize) -> String {
    format!("/deb/v1.{}", 35 + repo)
}

pub struct World {
    pub upstream: Upstream,
    /// Each image, file, chart and Git repository has every version from 1 to this.
    pub newest: BTreeMap<&'static str, u32>,
    /// What each `repository:tag` has been, the latest last.
    pub builds: BTreeMap<String, Vec<Image>>,
    /// What each path has given, the latest last.
    bodies: BTreeMap<String, Vec<Vec<u8>>>,
    /// Each repository's packages, as `apt::deb` takes them.
    pub debs: [Vec<String>; 2],
    gits: BTreeMap<String, Repository>,
    /// The commits that each `path branch` has had, the latest last.
    pub commits: BTreeMap<String, Vec<String>>,
    /// Makes each build differ from all others.
    serial: u32,
}

impl World {
    pub fn new(rng: &mut Rng) -> Self {
        let (newest, builds, bodies, debs, gits, commits) = Default::default();
        let mut world =
            Self { upstream: Upstream::start(), newest, builds, bodies, debs, gits, commits, serial: 0 };
        for name in [&IMAGES[..], &FILES, &CHARTS, &GITS].concat() {
            world.publish(rng, name, 1);
            world.publish(rng, name, 2);
        }
        for repo in REPOS {
            world.publish_debs(rng, repo);
        }
        world
    }

    /// Publishes something, and says what.
    pub fn change(&mut self, rng: &mut Rng) -> String {
        if rng.u8(..3) == 0 {
            let repo = rng.usize(..REPOS.len());
            return format!("{} gets {:?}", deb_root(repo), self.publish_debs(rng, repo));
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
    pub fn deb_versions(&self, repo: usize, name: &str) -> Vec<&str> {
        let rests = self.debs[repo].iter().filter_map(|spec| spec.strip_prefix(name));
        rests.filter_map(|rest| rest.split_whitespace().next()).collect()
    }

    fn put(&mut self, path: &str, body: impl Into<Vec<u8>>) {
        let body = body.into();
        self.upstream.put(path, body.clone());
        self.bodies.entry(path.into()).or_default().push(body);
    }

    fn publish(&mut self, rng: &mut Rng, name: &'static str, version: u32) {
        self.serial += 1;
        let content = format!("{name} {version} build {}", self.serial);
        let newest = self.newest.entry(name).or_default();
        *newest = version.max(*newest);
        if IMAGES.contains(&name) {
            let tagged = format!("{name}:{version}");
            let image = Image::multi(&BOTH, &content);
            self.upstream.push(&tagged, &image);
            self.builds.entry(tagged).or_default().push(image);
        } else if FILES.contains(&name) {
            self.publish_file(rng, &file_path(name, version), &content);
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
    fn publish_file(&mut self, rng: &mut Rng, path: &str, content: &str) {
        if self.history(path).is_empty() {
            self.put(&format!("/copy{path}"), content);
        }
        self.put(path, content);
        for ending in SUMS {
            let stated = sha256(if rng.u8(..3) == 0 { "other bytes" } else { content });
            self.put(&format!("{path}{ending}"), stated);
        }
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

    /// Adds builds to a flat repository, and gives them.
    fn publish_debs(&mut self, rng: &mut Rng, repo: usize) -> Vec<String> {
        self.serial += 1;
        let version = format!("{}.{}", 35 + repo, self.serial);
        let [any, exact, least] = ["cni", &format!("cni (= {version})"), &format!("cni (>= {version})")]
            .map(|needed| format!("; Depends: {needed}"));
        let breaks = format!("; Breaks: kubelet (<< {version})");
        let fields = match rng.u8(..if self.debs[repo].is_empty() { 4 } else { 6 }) {
            0 => [Some(&*any), Some("; Depends: kubelet"), Some("")],
            1 => [Some(&*exact), Some(&*any), Some("")],
            2 | 3 => [Some(&*any), Some(&*least), Some(&*breaks)],
            4 => [None, Some(&*least), Some("")],
            _ => [Some(&*any), None, None],
        };
        let spec = |(name, fields): (&str, Option<&str>)| Some(format!("{name} {version} all{}", fields?));
        let new: Vec<String> = PACKAGES.into_iter().zip(fields).filter_map(spec).collect();
        self.debs[repo].extend(new.clone());

        let root = deb_root(repo);
        let specs = Vec::from_iter(self.debs[repo].iter().map(String::as_str));
        let index = apt::pool(&self.upstream, &root, &specs);
        self.upstream.put(&format!("{root}/Release"), apt::release("", &[("Packages", &index)]));
        self.upstream.put(&format!("{root}/Packages"), index);
        new
    }
}
