//! The lock: what each name was first found to be. It is sorted, so that it reads well in a review.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::pins::{PinKey, Section, Sources};
use crate::discover::gitops::{Followed, Rendered};
use crate::kinds::chart::pin::ChartPin;
use crate::kinds::file::pin::FilePin;
use crate::kinds::git::refs::Ref;
use crate::kinds::image::pin::ImagePin;
use crate::kinds::package::pin::Pins;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::yaml::{self, Duplicates};

const FORMAT_VERSION: u32 = 2;
const HEADER: &str = "# Written by stowage. Commit it; `stowage lock --update` moves its pins on.\n";
const MAX_SIZE: u64 = 256 << 20;

macro_rules! lock {
    ($($(#[$about:meta])* $section:ident: $pins:ty,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Lock {
            /// It is 1 until the lock is written.
            version: u32,
            $($(#[$about])* #[serde(skip_serializing_if = "Section::is_blank")] pub $section: $pins,)*
            #[serde(skip)]
            pub sources: Sources,
        }

        impl Default for Lock {
            fn default() -> Self {
                Self { version: 1, $($section: Default::default(),)* sources: Sources::default() }
            }
        }

        impl Lock {
            pub fn keys(&self) -> Vec<PinKey> {
                let mut keys = Vec::new();
                $(for (name, arch) in self.$section.names() {
                    keys.push(PinKey::new(stringify!($section), name, arch));
                })*
                keys
            }

            /// Whether both locks pin this to the same content.
            pub fn agrees(&self, other: &Self, key: &PinKey) -> bool {
                $((key.section == stringify!($section) && self.$section.agrees(&other.$section, &key.name, key.arch)))||*
            }

            /// Whether both locks say the very same of this.
            pub fn equals(&self, other: &Self, key: &PinKey) -> bool {
                let pin = $((key.section == stringify!($section) && self.$section.equals(&other.$section, &key.name, key.arch)))||*;
                pin && self.sources.0.get(key) == other.sources.0.get(key)
            }

            pub fn retain(&mut self, wanted: impl Fn(&PinKey) -> bool) {
                $(self.$section.keep(|name, arch| wanted(&PinKey::new(stringify!($section), name, arch)));)*
                self.drop_idle_sources();
            }

            /// Takes `other`'s pins, in place of those of the same names.
            pub fn overlay(&mut self, other: Self) {
                let replaced = HashSet::from_iter(other.keys());
                self.sources.0.retain(|key, _| !is_among(&replaced, key));
                self.sources.0.extend(other.sources.0);
                $(self.$section.overlay(other.$section);)*
            }
        }
    };
}

lock! {
    /// The tags that each `tags:` chose.
    tags: BTreeMap<String, Vec<String>>,
    /// By fully qualified name.
    images: BTreeMap<String, ImagePin>,
    /// By URL.
    files: BTreeMap<String, FilePin>,
    /// By name and version as listed.
    charts: BTreeMap<String, ChartPin>,
    packages: Pins,
    /// By URL and ref as listed.
    git: BTreeMap<String, Ref>,
    /// What Helm made of each chart and its values.
    renders: BTreeMap<String, Rendered>,
    /// What each group of manifests led to.
    deployments: BTreeMap<String, Followed>,
}

/// A pin of all architectures may have sources for each, and further notes under `<section>/<topic>`.
fn is_among(pins: &HashSet<PinKey>, key: &PinKey) -> bool {
    let section = || key.section.split('/').next().unwrap_or_default().to_owned().into();
    pins.contains(key) || pins.contains(&PinKey { section: section(), name: key.name.clone(), arch: None })
}

impl Lock {
    fn drop_idle_sources(&mut self) {
        let pins = HashSet::from_iter(self.keys());
        self.sources.0.retain(|key, _| is_among(&pins, key));
    }

    /// Only the pins with these keys.
    pub fn only(&self, keys: &HashSet<PinKey>) -> Self {
        let mut part = self.clone();
        part.retain(|key| keys.contains(key));
        part
    }

    /// A file that does not exist is an empty lock.
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::parse(&crate::util::text::read(path, MAX_SIZE)?, &path.display().to_string())
    }

    pub fn parse(text: &str, file: &str) -> Result<Self> {
        if let Some(before) = text.find("\n<<<<<<< ").map(|at| &text[..=at]) {
            return Err(Origin::new(file, before.lines().count() as u32 + 1)
                .invalid("the lock has a merge conflict")
                .hint("keep either side, then run `stowage lock`"));
        }
        let Some(document) = yaml::documents(text, file, Duplicates::Refuse).next().transpose()? else {
            return Ok(Self::default());
        };
        match document.text_at("version").map(|version| version.trim().parse::<u32>()) {
            Some(Ok(1..=FORMAT_VERSION)) => {
                let mut lock = Self { version: 1, ..yaml::from_node(&document, file)? };
                lock.packages.mark_incomplete();
                lock.sources = Sources::parse(text, file)?;
                Ok(lock)
            }
            Some(Ok(version)) if version > FORMAT_VERSION => Err(Origin::new(file, 0)
                .invalid(format!(
                    "the lock has format {version}, and this stowage reads up to {FORMAT_VERSION}"
                ))
                .hint("use a newer stowage")),
            _ => Err(Origin::new(file, 0)
                .invalid("this is not a lock: it has no `version: 1`")
                .hint("check --lock")),
        }
    }

    /// Changes the file in one step, on top of whatever another run has written meanwhile.
    /// Returns whether it changed.
    pub fn edit(path: &Path, change: impl FnOnce(&mut Self)) -> Result<bool> {
        Self::draft(path, change)?.write()
    }

    /// The first half of [`Lock::edit`].
    pub fn draft(path: &Path, change: impl FnOnce(&mut Self)) -> Result<Draft<'_>> {
        let folder = crate::util::fs::parent(path);
        std::fs::create_dir_all(folder).doing("create", folder)?;
        let alone = std::fs::File::open(folder).doing("read", folder)?;
        // NFS cannot lock a folder; there, two runs at once may cost one of them its new pins.
        let _ = alone.lock();
        let before = Self::load(path)?;
        let mut lock = before.clone();
        change(&mut lock);
        lock.drop_idle_sources();
        if lock == before && path.exists() {
            return Ok(Draft { path, text: None, _alone: alone });
        }
        // The lowest that holds it, so that an older stowage reads it if it can.
        lock.version =
            if lock.git.is_empty() && lock.renders.is_empty() && lock.deployments.is_empty() { 1 } else { 2 };
        let text = format!("{HEADER}{}{}", yaml::to_string(&lock)?, lock.sources.render());
        Ok(Draft { path, text: Some(text), _alone: alone })
    }
}

/// A lock's next text, if it is to change. Other runs wait until it is written or dropped.
pub struct Draft<'a> {
    path: &'a Path,
    text: Option<String>,
    _alone: std::fs::File,
}

impl Draft<'_> {
    pub fn write(self) -> Result<bool> {
        let Some(text) = &self.text else { return Ok(false) };
        crate::util::fs::replace(self.path, text.as_bytes())
            .map_err(|error: Error| error.hint("name a writable place with --lock, or pass --locked"))?;
        Ok(true)
    }
}
