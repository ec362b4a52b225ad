//! The pins of deb and rpm packages: the builds that each entry stands for, and what each build needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::entry::{Package, PackageSpec};
use super::solver::closure::reach;
use crate::lock::pins::{PinKey, Section};
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::plan::want::Want;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pins(BTreeMap<String, BTreeMap<Arch, Pinned>>);

/// The pins of one distro for one architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pinned {
    /// By [`key`].
    pub listed: BTreeMap<String, Entry>,
    /// By file name.
    pub builds: BTreeMap<String, Build>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub builds: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_deps: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recommends: bool,
    /// The lock lacks a build that it brings, as after a merge by hand.
    #[serde(skip)]
    pub incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    pub digest: Checksum,
    /// Below its repository, or a whole URL.
    pub path: String,
    /// No signature vouches for the digest, so the package's own must be checked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_signature: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
}

/// What a list's entry is called in the lock.
pub fn key(package: &Package) -> String {
    match &package.spec {
        PackageSpec::Named(pattern) => pattern.clone(),
        PackageSpec::Url(url, _) => url.name(),
    }
}

impl Pins {
    pub fn get(&self, distro: &str, arch: Arch) -> Option<&Pinned> {
        self.0.get(distro)?.get(&arch)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Arch, &Pinned)> {
        self.0
            .iter()
            .flat_map(|(distro, all)| all.iter().map(move |(arch, pinned)| (&**distro, *arch, pinned)))
    }

    pub fn mark_incomplete(&mut self) {
        for pinned in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            let roots = pinned.listed.values().flat_map(|entry| &entry.builds);
            let named = roots.chain(pinned.builds.values().flat_map(|build| &build.needs));
            let absent = named.filter(|file| !pinned.builds.contains_key(*file)).map(String::as_str);
            let incomplete: BTreeSet<String> = pinned.bringing(absent).into_iter().map(Into::into).collect();
            for (key, entry) in &mut pinned.listed {
                entry.incomplete = entry.builds.is_empty() || incomplete.contains(key);
            }
        }
    }

    /// Changes one distro's pins for one architecture, and drops the builds that nothing needs then.
    pub fn edit(&mut self, distro: &str, arch: Arch, change: impl FnOnce(&mut Pinned)) {
        let pinned = self.0.entry(distro.into()).or_default().entry(arch).or_default();
        change(pinned);
        pinned.prune();
        self.0.retain(|_, all| {
            all.retain(|_, pinned| !pinned.listed.is_empty());
            !all.is_empty()
        });
    }
}

impl Pinned {
    /// An entry's pin, unless the list now asks for something else or the lock lacks a part of it.
    pub fn entry(&self, package: &Package, recommends: bool) -> Option<&Entry> {
        let entry = self.listed.get(&key(package))?;
        let stated =
            if let PackageSpec::Url(_, digest) = package.spec { digest.map(Checksum::Sha256) } else { None };
        let digest = |file| self.builds.get(file).map(|build: &Build| build.digest);
        let stands = (entry.no_deps, entry.recommends) == (package.no_deps, recommends && !package.no_deps)
            && !entry.incomplete
            && stated.is_none_or(|stated| entry.builds.iter().all(|file| digest(file) == Some(stated)));
        stands.then_some(entry)
    }

    /// The builds that these entries bring, each with the one that brings it by the shortest way.
    pub fn closure<'a>(
        &'a self,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        let (bare, whole): (Vec<&Entry>, _) = entries.into_iter().partition(|entry| entry.no_deps);
        let roots =
            |entries: Vec<&'a Entry>| entries.into_iter().flat_map(|entry| &entry.builds).map(String::as_str);
        let needs =
            |file: &str| self.builds.get(file).into_iter().flat_map(|build| &build.needs).map(String::as_str);
        let mut all = reach(roots(whole), needs);
        for file in roots(bare) {
            all.entry(file).or_default();
        }
        all
    }

    /// The keys of the entries that bring any of `files`, found in one walk upward from them.
    pub fn bringing<'a>(&'a self, files: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let files: BTreeSet<&str> = files.into_iter().collect();
        if files.is_empty() {
            return files;
        }
        let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
        for (file, build) in &self.builds {
            for need in build.needs.iter() {
                users.entry(need).or_default().push(file);
            }
        }
        let above = reach(files.iter().copied(), |file| users.get(file).into_iter().flatten().copied());
        let brings = |entry: &Entry| {
            let mut roots = entry.builds.iter().map(String::as_str);
            roots.any(|root| if entry.no_deps { files.contains(root) } else { above.contains_key(root) })
        };
        self.listed.iter().filter(|(_, entry)| brings(entry)).map(|(key, _)| key.as_str()).collect()
    }

    /// [`Pinned::closure`] of the entries that the lists call `packages`.
    pub fn closure_of<'a, 'p>(
        &'a self,
        packages: impl IntoIterator<Item = &'p Package>,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        self.closure(packages.into_iter().filter_map(|package| self.listed.get(&key(package))))
    }

    /// Takes `other`'s entries in place of those of the same names.
    pub fn adopt(&mut self, other: &Self) {
        self.listed.retain(|key, _| !other.listed.contains_key(key));
        self.prune();
        self.listed.extend(other.listed.clone());
        for (file, build) in &other.builds {
            match self.builds.get_mut(file).filter(|ours| ours.digest == build.digest) {
                Some(ours) => ours.needs.extend(build.needs.iter().cloned()),
                None => drop(self.builds.insert(file.clone(), build.clone())),
            }
        }
    }

    /// Like [`Pinned::adopt`], but a build then needs only what `other` found it to need. What other
    /// entries once added to that has not been fetched with these.
    pub fn replace(&mut self, other: &Self) {
        for (file, build) in &mut self.builds {
            if other
                .builds
                .get(file)
                .is_some_and(|theirs| theirs.digest == build.digest && !theirs.needs.is_empty())
            {
                build.needs.clear();
            }
        }
        self.adopt(other);
    }

    pub fn prune(&mut self) {
        let followed = self.closure(self.listed.values().filter(|entry| !entry.no_deps));
        let bare = self.closure(self.listed.values().filter(|entry| entry.no_deps));
        let fate = |file: &String| (followed.contains_key(&**file), bare.contains_key(&**file));
        let mut fates = Vec::from_iter(self.builds.keys().map(fate)).into_iter();
        self.builds.retain(|_, build| {
            let (followed, bare) = fates.next().unwrap_or_default();
            build.needs.retain(|_| followed);
            followed || bare
        });
    }
}

/// What the entry's pin is called among those of all distros.
pub fn pin_key(want: &Want<Package>) -> PinKey {
    key_in(&want.distro, want.arch, &key(want))
}

pub fn key_in(distro: &str, arch: Arch, key: &str) -> PinKey {
    PinKey::new("packages", format!("{distro}/{key}"), Some(arch))
}

impl Section for Pins {
    fn is_blank(&self) -> bool {
        self.0.is_empty()
    }

    fn names(&self) -> Vec<(String, Option<Arch>)> {
        let of = |(distro, arch, pinned): (&str, Arch, &Pinned)| {
            Vec::from_iter(pinned.listed.keys().map(|key| (format!("{distro}/{key}"), Some(arch))))
        };
        self.all().flat_map(of).collect()
    }

    fn keep(&mut self, wanted: impl Fn(&str, Option<Arch>) -> bool) {
        for (distro, arch) in Vec::from_iter(self.all().map(|(distro, arch, _)| (distro.to_owned(), arch))) {
            self.edit(&distro, arch, |pins| {
                pins.listed.retain(|key, _| wanted(&format!("{distro}/{key}"), Some(arch)))
            });
        }
    }

    fn overlay(&mut self, other: Self) {
        for (distro, arch, theirs) in other.all() {
            self.edit(distro, arch, |pins| pins.adopt(theirs));
        }
    }

    fn agrees(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool {
        let builds = |all: &Self| {
            let (distro, key) = name.split_once('/')?;
            let pins = all.get(distro, arch?)?;
            let files = pins.closure([pins.listed.get(key)?]).into_keys();
            Some(Vec::from_iter(files.map(|file| pins.builds.get(file).map(|build| build.digest))))
        };
        builds(self).is_some_and(|ours| Some(ours) == builds(other))
    }

    fn equals(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool {
        let entry = |all: &Self| {
            name.split_once('/').and_then(|(distro, key)| all.get(distro, arch?)?.listed.get(key).cloned())
        };
        self.agrees(other, name, arch) && entry(self) == entry(other)
    }
}
