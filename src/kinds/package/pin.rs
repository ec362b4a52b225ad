//! The pins of deb and rpm packages: the builds that each entry stands for, and what each build needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::entry::{Package, PackageSpec};
use super::solver::closure::reach;
use crate::lock::pins::{LockSection, PinKey};
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::plan::want::Want;

/// The lock's `packages` section, by distro and architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PackagePins(BTreeMap<String, BTreeMap<Arch, DistroPins>>);

/// The pins of one distro for one architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DistroPins {
    /// The lists' entries, by [`key`].
    pub listed: BTreeMap<String, EntryPin>,
    /// The builds of those entries and of all that they need, by file name.
    pub builds: BTreeMap<String, Build>,
}

/// The builds that one entry of a list resolved to, and the options that it had then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EntryPin {
    /// Their file names, without the builds that they need.
    pub builds: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_deps: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recommends: bool,
    /// Set on reading if the lock lacks a build that the entry brings, as after a merge by hand.
    #[serde(skip)]
    pub incomplete: bool,
}

/// The pin of one deb or rpm file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    pub digest: Checksum,
    /// Its path below its repository, or a whole URL.
    pub path: String,
    /// No signature vouches for the digest, so the package's own must be checked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_signature: bool,
    /// The file names of the builds that it needs directly.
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

impl PackagePins {
    pub fn get(&self, distro: &str, arch: Arch) -> Option<&DistroPins> {
        self.0.get(distro)?.get(&arch)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Arch, &DistroPins)> {
        self.0.iter().flat_map(|(distro, by_arch)| {
            by_arch.iter().map(move |(arch, pinned)| (&**distro, *arch, pinned))
        })
    }

    /// Sets [`EntryPin::incomplete`] on each entry that names no build, or brings one that the lock lacks.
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
    pub fn edit(&mut self, distro: &str, arch: Arch, change: impl FnOnce(&mut DistroPins)) {
        let pinned = self.0.entry(distro.into()).or_default().entry(arch).or_default();
        change(pinned);
        pinned.prune();
        self.0.retain(|_, by_arch| {
            by_arch.retain(|_, pinned| !pinned.listed.is_empty());
            !by_arch.is_empty()
        });
    }
}

impl DistroPins {
    /// An entry's pin, unless the list now asks for something else or the lock lacks a part of it.
    pub fn entry(&self, package: &Package, recommends: bool) -> Option<&EntryPin> {
        let entry = self.listed.get(&key(package))?;
        let stated =
            if let PackageSpec::Url(_, digest) = package.spec { digest.map(Checksum::Sha256) } else { None };
        let digest = |file| self.builds.get(file).map(|build: &Build| build.digest);
        let has_same_options =
            entry.no_deps == package.no_deps && entry.recommends == (recommends && !package.no_deps);
        let has_stated_digest = |stated| entry.builds.iter().all(|file| digest(file) == Some(stated));
        (has_same_options && !entry.incomplete && stated.is_none_or(has_stated_digest)).then_some(entry)
    }

    /// The file names of all builds that these entries bring. Each maps to the build that needs it on the
    /// shortest way from an entry, or to `None` if no other build led to it.
    pub fn closure<'a>(
        &'a self,
        entries: impl IntoIterator<Item = &'a EntryPin>,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        let (without_deps, with_deps): (Vec<&EntryPin>, _) =
            entries.into_iter().partition(|entry| entry.no_deps);
        let roots = |entries: Vec<&'a EntryPin>| {
            entries.into_iter().flat_map(|entry| &entry.builds).map(String::as_str)
        };
        let needs =
            |file: &str| self.builds.get(file).into_iter().flat_map(|build| &build.needs).map(String::as_str);
        let mut brought = reach(roots(with_deps), needs);
        for file in roots(without_deps) {
            brought.entry(file).or_default();
        }
        brought
    }

    /// The keys of the entries that bring any of `files`, found in one walk upward from them.
    pub fn bringing<'a>(&'a self, files: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let files: BTreeSet<&str> = files.into_iter().collect();
        if files.is_empty() {
            return files;
        }
        let mut needed_by: HashMap<&str, Vec<&str>> = HashMap::new();
        for (file, build) in &self.builds {
            for need in &build.needs {
                needed_by.entry(need).or_default().push(file);
            }
        }
        let above = reach(files.iter().copied(), |file| needed_by.get(file).into_iter().flatten().copied());
        let brings = |entry: &EntryPin| {
            let mut roots = entry.builds.iter().map(String::as_str);
            roots.any(|root| if entry.no_deps { files.contains(root) } else { above.contains_key(root) })
        };
        self.listed.iter().filter(|(_, entry)| brings(entry)).map(|(key, _)| key.as_str()).collect()
    }

    /// [`DistroPins::closure`] of the entries that the lists call `packages`.
    pub fn closure_of<'a, 'p>(
        &'a self,
        packages: impl IntoIterator<Item = &'p Package>,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        self.closure(packages.into_iter().filter_map(|package| self.listed.get(&key(package))))
    }

    /// Adds `other`'s entries and builds. Its entries replace those of the same names. Where both have a
    /// build with the same digest, it gets the dependencies of both.
    pub fn adopt(&mut self, other: &Self) {
        self.listed.retain(|key, _| !other.listed.contains_key(key));
        self.prune();
        self.listed.extend(other.listed.clone());
        for (file, build) in &other.builds {
            match self.builds.get_mut(file).filter(|ours| ours.digest == build.digest) {
                Some(ours) => ours.needs.extend(build.needs.iter().cloned()),
                None => {
                    self.builds.insert(file.clone(), build.clone());
                }
            }
        }
    }

    /// Like [`DistroPins::adopt`], but where `other` gives a build's dependencies, they replace the old
    /// ones. Those may name builds that the `download` which made `other` has not fetched.
    pub fn replace(&mut self, other: &Self) {
        for (file, build) in &mut self.builds {
            let theirs = other.builds.get(file);
            if theirs.is_some_and(|theirs| theirs.digest == build.digest && !theirs.needs.is_empty()) {
                build.needs.clear();
            }
        }
        self.adopt(other);
    }

    /// Drops the builds that no entry brings, and the needs of those that only `no_deps` entries bring.
    pub fn prune(&mut self) {
        let with_deps = self.closure(self.listed.values().filter(|entry| !entry.no_deps));
        let without_deps = self.closure(self.listed.values().filter(|entry| entry.no_deps));
        // Both closures borrow the builds, so each build is looked up first, in the order that `retain` has.
        let look_up = |file: &String| (with_deps.contains_key(&**file), without_deps.contains_key(&**file));
        let mut answers = Vec::from_iter(self.builds.keys().map(look_up)).into_iter();
        self.builds.retain(|_, build| {
            let (is_brought_with_deps, is_brought_alone) = answers.next().unwrap_or_default();
            if !is_brought_with_deps {
                build.needs.clear();
            }
            is_brought_with_deps || is_brought_alone
        });
    }
}

/// The key of an entry's pin among all pins of a lock.
pub fn pin_key(want: &Want<Package>) -> PinKey {
    key_in(&want.distro, want.arch, &key(want))
}

/// Like [`pin_key`], for an entry that is known only by its [`key`].
pub fn key_in(distro: &str, arch: Arch, key: &str) -> PinKey {
    PinKey::new("packages", format!("{distro}/{key}"), Some(arch))
}

impl LockSection for PackagePins {
    fn is_blank(&self) -> bool {
        self.0.is_empty()
    }

    fn names(&self) -> Vec<(String, Option<Arch>)> {
        let names_in = |(distro, arch, pinned): (&str, Arch, &DistroPins)| {
            Vec::from_iter(pinned.listed.keys().map(|key| (format!("{distro}/{key}"), Some(arch))))
        };
        self.all().flat_map(names_in).collect()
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
        let digests_in = |section: &Self| {
            let (distro, key) = name.split_once('/')?;
            let pins = section.get(distro, arch?)?;
            let files = pins.closure([pins.listed.get(key)?]).into_keys();
            Some(Vec::from_iter(files.map(|file| pins.builds.get(file).map(|build| build.digest))))
        };
        digests_in(self).is_some_and(|ours| Some(ours) == digests_in(other))
    }

    fn equals(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool {
        let entry_in = |section: &Self| {
            let (distro, key) = name.split_once('/')?;
            section.get(distro, arch?)?.listed.get(key).cloned()
        };
        self.agrees(other, name, arch) && entry_in(self) == entry_in(other)
    }
}
