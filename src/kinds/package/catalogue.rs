//! The builds that one distro has for one architecture: upstream's, a store's or a server's.
//!
//! A build is one version of one package for one architecture, and a [`Record`] describes it. The solver
//! works on a [`Catalogue`], and knows each build by its position there.

use std::collections::HashSet;
use std::sync::Arc;

use super::Format;
use super::records::{Expr, Record};
use super::rpm::modules::Modules;
use super::rpm::primary;
use super::rpm::repomd::MetadataFile;
use crate::crypto::pgp::Keyring;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;

/// One suite of a deb repository, or one rpm repository.
#[derive(Clone, Debug, Default)]
pub struct Section {
    /// The repository's URL, then its alternates.
    pub urls: Vec<HttpUrl>,
    /// What the lock and the store call it; see [`super::entry::Repo::sources`].
    pub listed: Vec<String>,
    /// What `name/suite` may call it.
    pub suites: Vec<String>,
    /// Its builds are taken only when no other will do.
    pub reluctant: bool,
    /// Its packages are not hidden by modules that have packages of the same name.
    pub module_hotfixes: bool,
    /// Its metadata is not signed, so one of these keys must have signed each package.
    pub package_keys: Option<Arc<Keyring>>,
    /// Some of its records state only SHA-1, so those packages have to be read before they can be pinned.
    pub has_sha1: bool,
    /// One of these keys must have signed each package whose record states only SHA-1.
    pub sha1_keys: Option<Arc<Keyring>>,
    /// rpm: the metadata that lists every package's files, which is read only if a needed path is in no
    /// record.
    pub filelists: Option<MetadataFile>,
}

/// All builds that can be chosen from, with the sections that they came from.
pub struct Catalogue {
    pub format: Format,
    pub arch: Arch,
    pub records: Vec<Record>,
    /// The first section is a placeholder, for builds that come from no repository.
    pub sections: Vec<Section>,
    /// rpm: the module streams, which hide some builds.
    pub modules: Modules,
}

impl Catalogue {
    pub fn new(format: Format, arch: Arch) -> Self {
        Self {
            format,
            arch,
            records: Vec::new(),
            sections: vec![Section::default()],
            modules: Modules::default(),
        }
    }

    /// Adds a section and its builds.
    pub fn add(&mut self, section: Section, records: Vec<Record>) {
        let position = self.sections.len();
        self.sections.push(section);
        self.records.extend(records.into_iter().map(|record| Record { section: position, ..record }));
    }

    /// The keys of which one must have signed a package, where nothing else vouches for it.
    pub fn keys_for(&self, record: &Record) -> Option<&Arc<Keyring>> {
        let section = &self.sections[record.section];
        section
            .package_keys
            .as_ref()
            .or_else(|| section.sha1_keys.as_ref().filter(|_| primary::sha1(record).is_some()))
    }

    /// Whether a node's package manager passes over a build unless it is told otherwise.
    pub fn is_hidden(&self, record: &Record) -> bool {
        let section = &self.sections[record.section];
        section.reluctant || (!section.module_hotfixes && self.modules.hides(record))
    }

    /// Every path that a package needs or recommends.
    pub fn needed_paths(&self) -> HashSet<String> {
        let mut paths = HashSet::new();
        for record in &self.records {
            let all = self.format.relations(record, self.arch);
            let named = all.requires.iter().chain(&all.recommends).flat_map(Expr::relations);
            paths.extend(named.filter(|need| need.name.starts_with('/')).map(|need| need.name.clone()));
        }
        paths
    }
}
