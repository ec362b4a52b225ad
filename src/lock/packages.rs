//! The pins of deb and rpm packages: the builds that each entry stands for, and what each build needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::closure::reach;
use crate::digest::Checksum;
use crate::lists::plan::{Package, PackageSpec};
use crate::platform::Arch;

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
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, distro: &str, arch: Arch) -> Option<&Pinned> {
        self.0.get(distro)?.get(&arch)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Arch, &Pinned)> {
        self.0
            .iter()
            .flat_map(|(distro, all)| all.iter().map(move |(arch, pinned)| (&**distro, *arch, pinned)))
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
        let stands = (entry.no_deps, entry.recommends) == (package.no_deps, recommends && !package.no_deps)
            && !entry.builds.is_empty()
            && self.closure([entry]).keys().all(|file| self.builds.contains_key(*file))
            && stated.is_none_or(|stated| entry.builds.iter().all(|file| self.builds[file].digest == stated));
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

    pub fn prune(&mut self) {
        let files = |all: bool| -> BTreeSet<String> {
            self.closure(self.listed.values().filter(|entry| all || !entry.no_deps))
                .into_keys()
                .map(Into::into)
                .collect()
        };
        let (kept, followed) = (files(true), files(false));
        self.builds.retain(|file, build| {
            build.needs.retain(|_| followed.contains(file));
            kept.contains(file)
        });
    }
}
