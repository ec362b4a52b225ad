//! A list folder, and the edits that people make to it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::BOTH;
use super::world::*;

/// What a list can have entries of.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Image,
    File,
    Chart,
    Package(Format),
    Git,
    Wheel,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Image,
        Self::File,
        Self::Chart,
        Self::Package(Format::Deb),
        Self::Package(Format::Rpm),
        Self::Git,
        Self::Wheel,
    ];

    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Image => &IMAGES,
            Self::File => &FILES,
            Self::Chart => &CHARTS,
            Self::Package(format) => format.packages(),
            Self::Wheel => &WHEELS,
            Self::Git => &GITS,
        }
    }
}

/// An entry of any kind. Each kind uses some of the fields.
#[derive(Clone)]
pub struct Entry {
    pub kind: Kind,
    pub name: &'static str,
    pub version: u32,
    /// An image's digest, a file's or chart's SHA-256, a package's version, or a commit.
    /// A wheel always has one: the SHA-256 for each architecture, with a space between them.
    pub pin: Option<String>,
    /// The path of a file's `checksum_url`.
    pub sums: Option<String>,
    /// An image's other `repository:tag`.
    pub alternate: Option<String>,
    /// A file has its copy as an alternate.
    copy: bool,
    token: Option<u8>,
    /// A chart's repository, or which fork.
    pub repo: usize,
    pub by_url: bool,
}

impl Entry {
    pub fn tagged(&self) -> String {
        format!("{}:{}", self.name, self.version)
    }

    /// Where upstream has a file, chart, Git repository or the wheel for amd64.
    pub fn path(&self) -> String {
        match self.kind {
            Kind::Chart => chart_path(self.repo, self.name, self.version),
            Kind::Git => git_path(self.repo, self.name),
            Kind::Wheel => self.wheel_path(BOTH[0]),
            _ => file_path(self.name, self.version),
        }
    }

    fn wheel_path(&self, arch: &str) -> String {
        format!("/pypi/{}", wheel_file(self.name, self.version, arch))
    }

    pub fn wheel_hash(&self, arch: &str) -> &str {
        let (amd64, arm64) = self.pin.as_ref().unwrap().split_once(' ').unwrap();
        // A wheel for all machines has one hash, even if the entry was another project's before.
        if self.wheel_path(arch) == self.wheel_path("amd64") { amd64 } else { arm64 }
    }

    /// A wheel's table in `pylock.toml`.
    fn pylock_table(&self, world: &World) -> String {
        let wheel = |arch| {
            let url = world.upstream.url(&self.wheel_path(arch));
            format!("{{url = '{url}', hashes = {{sha256 = '{}'}}}}", self.wheel_hash(arch))
        };
        let mut wheels = Vec::from(BOTH.map(wheel));
        wheels.dedup();
        let wheels = wheels.join(", ");
        format!("[[packages]]\nname = '{}'\nversion = '{}'\nwheels = [{wheels}]\n", self.name, self.version)
    }

    /// Whether a store has this entry under `name`. The name of a package does not tell, since it has a version.
    pub fn is_stored_as(&self, name: &str) -> bool {
        match self.kind {
            Kind::Image => {
                let mut tags = [self.tagged()].into_iter().chain(self.alternate.clone());
                tags.any(|tagged| name.ends_with(&format!("/{tagged}")))
            }
            Kind::File => name.contains(&self.path()),
            Kind::Chart => name.ends_with(&format!("/{}:{}.0.0", self.name, self.version)),
            Kind::Git => name.ends_with(&format!("{}@refs/heads/v{}", self.path(), self.version)),
            Kind::Wheel => BOTH.iter().any(|arch| name == wheel_file(self.name, self.version, arch)),
            Kind::Package(_) => false,
        }
    }

    pub fn query(&self) -> String {
        self.token.map(|token| format!("?token={token}")).unwrap_or_default()
    }

    /// The pin of what upstream has now.
    fn current(&self, world: &World, package_repo: usize) -> String {
        match self.kind {
            Kind::Image => world.builds[&self.tagged()].last().unwrap().digest(),
            Kind::File | Kind::Chart => world.sum(&self.path()),
            Kind::Git => world.commits[&format!("{} v{}", self.path(), self.version)].last().unwrap().clone(),
            Kind::Wheel => BOTH.map(|arch| world.sum(&self.wheel_path(arch))).join(" "),
            Kind::Package(_) => world.package_versions(package_repo, self.name).pop().unwrap().into(),
        }
    }

    /// Brings the checksum that it has, if any, up to date.
    fn refresh(&mut self, world: &World, package_repo: usize) {
        self.pin = self.pin.as_ref().map(|_| self.current(world, package_repo));
        self.sums = self.sums.as_ref().and_then(|_| {
            let right =
                |sums: &String| *world.history(sums).last().unwrap() == world.sum(&self.path()).as_bytes();
            SUMS.map(|ending| self.path() + ending).into_iter().find(right)
        });
    }

    fn json(&self, world: &World) -> Value {
        let url = |path: &str| world.upstream.url(path);
        let image = |tagged: &String| format!("{}/{tagged}", world.upstream.host());
        let mut entry = match self.kind {
            Kind::Image => json!({"ref": image(&self.tagged()), "digest": self.pin,
                                  "alternates": self.alternate.as_ref().map(|other| [image(other)])}),
            Kind::File => json!({"url": url(&self.path()) + &self.query(), "sha256": self.pin,
                                 "checksum_url": self.sums.as_deref().map(url),
                                 "alternates": self.copy.then(|| [url("/copy") + &self.path()])}),
            Kind::Git => {
                json!({"url": url(&self.path()), "refs": [self.pin.clone().unwrap_or(format!("v{}", self.version))]})
            }
            Kind::Chart if self.by_url => json!({"url": url(&self.path()), "sha256": self.pin}),
            Kind::Chart => json!({"repo": url(&format!("/helm{}", self.repo)), "name": self.name,
                                  "version": format!("{}.0.0", self.version), "sha256": self.pin}),
            Kind::Package(format) => {
                let separator = if format == Format::Deb { "=" } else { "-" };
                let version = self.pin.as_ref().map(|pin| format!("{separator}{pin}"));
                return format!("{}{}", self.name, version.unwrap_or_default()).into();
            }
            Kind::Wheel => return self.pylock_table(world).into(),
        };
        entry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        entry
    }
}

/// One component and two distros. It has an entry of each kind, and no name twice.
#[derive(Clone)]
pub struct Folder {
    pub name: &'static str,
    pub entries: Vec<Entry>,
    /// The image of the pod in its `manifests:`.
    pub pod: Option<String>,
    /// Which repository both distros have.
    pub package_repo: usize,
    /// The name of the entry that was edited last.
    pub edited: Option<&'static str>,
    component: u8,
}

/// An image's `repository:tag`, from few enough that lists often share one.
fn some_image(rng: &mut Rng) -> String {
    format!("{}:{}", rng.choice(IMAGES).unwrap(), rng.u8(1..=2))
}

impl Folder {
    pub fn new(name: &'static str, rng: &mut Rng, world: &World) -> Self {
        let pod = rng.bool().then(|| some_image(rng));
        let mut folder =
            Self { name, entries: Vec::new(), pod, package_repo: 0, edited: None, component: rng.u8(..3) };
        for kind in Kind::ALL {
            folder.add(kind, rng, world);
        }
        folder
    }

    /// Makes one edit, and says what it was.
    pub fn edit(&mut self, rng: &mut Rng, world: &World) -> String {
        loop {
            let before = self.files(world);
            let edit =
                if rng.u8(..3) == 0 { self.edit_whole(rng, world) } else { self.edit_entry(rng, world) };
            if self.files(world) != before {
                return edit;
            }
        }
    }

    pub fn rename(&mut self) -> String {
        self.component += 1;
        format!("the component is app{}", self.component)
    }

    /// What someone does after a failed download.
    pub fn mend(&mut self, world: &World) {
        for entry in self.entries.iter_mut() {
            entry.refresh(world, self.package_repo);
        }
    }

    /// The paths in the folder, and their text.
    pub fn files(&self, world: &World) -> [(&'static str, String); 3] {
        let of = |kind| Value::from_iter(self.of(kind).map(|entry| entry.json(world)));
        let mut component = json!({
            "images": of(Kind::Image), "files": of(Kind::File), "charts": of(Kind::Chart),
            "git": of(Kind::Git), "wheels": [{"lock": "pylock.toml", "python": ["3.12"]}],
            "manifests": Vec::from_iter(self.pod.as_ref().map(|_| "deploy/pod.yaml"))});
        let mut distros = json!({});
        for (format, spelled) in Format::ALL.into_iter().zip(["deb", "rpm"]) {
            let repo = json!({"url": world.upstream.url(&format.root(self.package_repo)), "trusted": true});
            distros[format.distro()] = json!({"type": spelled, "repos": [repo]});
            component["packages"][format.distro()] = of(Kind::Package(format));
        }
        let list = json!({"components": {format!("app{}", self.component): component}, "distros": distros});
        let tables = String::from_iter(self.of(Kind::Wheel).map(|entry| entry.pylock_table(world)));
        let pylock = format!("lock-version = '1.0'\n{tables}");
        let image = self.pod.as_ref().map(|tagged| format!("{}/{tagged}", world.upstream.host()));
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"},
                         "spec": {"containers": [{"name": "app", "image": image}]}});
        [("list.yml", list.to_string()), ("deploy/pod.yaml", pod.to_string()), ("pylock.toml", pylock)]
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    fn unused_name(&self, kind: Kind, rng: &mut Rng) -> Option<&'static str> {
        let unused = kind.names().iter().filter(|name| self.of(kind).all(|entry| entry.name != **name));
        rng.choice(Vec::from_iter(unused)).copied()
    }

    fn add(&mut self, kind: Kind, rng: &mut Rng, world: &World) -> Option<&'static str> {
        let name = self.unused_name(kind, rng)?;
        let version = rng.u32(1..=2);
        let repo = rng.usize(..REPOS.len());
        let by_url = rng.u8(..4) == 0;
        let token = (rng.u8(..3) == 0).then(|| rng.u8(..));
        let mut entry = Entry {
            kind,
            name,
            version,
            pin: None,
            sums: None,
            alternate: None,
            copy: false,
            token,
            repo,
            by_url,
        };
        entry.pin = (kind == Kind::Wheel || rng.bool()).then(|| entry.current(world, self.package_repo));
        self.entries.push(entry);
        Some(name)
    }

    fn edit_whole(&mut self, rng: &mut Rng, world: &World) -> String {
        match rng.u8(..8) {
            0 => self.rename(),
            1 => {
                self.pod = (rng.u8(..4) > 0).then(|| some_image(rng));
                format!("the pod uses {:?}", self.pod)
            }
            2 | 3 => {
                self.package_repo = 1 - self.package_repo;
                if rng.bool() {
                    self.mend(world);
                }
                format!("packages come from repository {}", self.package_repo)
            }
            4 => {
                let at = rng.usize(..self.entries.len());
                let spare = self.of(self.entries[at].kind).count() > 1;
                format!("{:?} is dropped", spare.then(|| self.entries.remove(at).name))
            }
            _ => format!("{:?} is added", self.add(rng.choice(Kind::ALL).unwrap(), rng, world)),
        }
    }

    fn edit_entry(&mut self, rng: &mut Rng, world: &World) -> String {
        let at = rng.usize(..self.entries.len());
        let mut entry = self.entries[at].clone();
        let was = entry.path();
        match (rng.u8(..10), entry.kind) {
            (0, kind) => {
                entry.name = self.unused_name(kind, rng).unwrap_or(entry.name);
                entry.version = entry.version.min(2);
            }
            (1..=3, Kind::Package(_)) => {
                entry.pin = rng.choice(world.package_versions(self.package_repo, entry.name)).map(Into::into);
            }
            (1..=3, _) => entry.version = rng.u32(1..=world.newest[entry.name]),
            (4..=6, Kind::Wheel) => entry.refresh(world, self.package_repo),
            (7.., Kind::Wheel) => entry.version = world.newest[entry.name],
            (4, _) => {
                entry.pin = rng.bool().then(|| entry.current(world, self.package_repo));
                entry.sums = None;
            }
            (5.., Kind::Image) => {
                let free = |other: &String| self.entries.iter().all(|e| e.alternate.as_ref() != Some(other));
                entry.alternate = Some(some_image(rng)).filter(free);
            }
            (5 | 6, Kind::File) => {
                entry.sums = (rng.u8(..4) > 0).then(|| entry.path() + rng.choice(SUMS).unwrap());
                entry.pin = None;
            }
            (7, Kind::File) => entry.copy ^= true,
            (8.., Kind::File) => entry.token = (rng.u8(..4) > 0).then(|| rng.u8(..)),
            (5..=7, Kind::Chart) | (5.., Kind::Git) => entry.repo = 1 - entry.repo,
            (8.., Kind::Chart) => entry.by_url ^= true,
            (_, Kind::Package(_)) => entry.pin = None,
        }
        // Half of those who move an entry forget its checksum.
        if entry.path() != was && rng.bool() {
            entry.refresh(world, self.package_repo);
        }
        let own = entry.tagged();
        entry.alternate.take_if(|other| *other == own);
        let edit = format!("{} is {}", self.entries[at].name, entry.json(world));
        self.edited = Some(self.entries[at].name);
        self.entries[at] = entry;
        edit
    }
}
