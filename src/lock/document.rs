//! The lock: what each name was first found to be. It is sorted, so that it reads well in a review.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::migration;
use super::pins::{PinKey, Section};
use super::sources::Sources;
use crate::discover::gitops::{Followed, Rendered};
use crate::kinds::chart::pin::ChartPin;
use crate::kinds::file::pin::FilePin;
use crate::kinds::git::refs::Ref;
use crate::kinds::image::pin::ImagePin;
use crate::kinds::package::pin::Pins;
use crate::plan::Plan;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::yaml::{self, Duplicates};

/// The version that is written. Every earlier one is read.
const FORMAT_VERSION: u32 = 3;
/// The last version that has its sources in comments.
const LAST_WITH_COMMENTS: u32 = 2;
const HEADER: &str = "# Written by stowage. Commit it; `stowage lock --update` moves its pins on.\n";
const MAX_SIZE: u64 = 256 << 20;

macro_rules! lock {
    ($($(#[$about:meta])* $section:ident: $pins:ty,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Lock {
            /// Always [`FORMAT_VERSION`], whichever version was read.
            version: u32,
            $($(#[$about])* #[serde(skip_serializing_if = "Section::is_blank")] pub $section: $pins,)*
            #[serde(skip_serializing_if = "Sources::is_empty")]
            pub sources: Sources,
        }

        impl Default for Lock {
            fn default() -> Self {
                Self { version: FORMAT_VERSION, $($section: Default::default(),)* sources: Sources::default() }
            }
        }

        impl Lock {
            const SECTIONS: &[&str] = &[$(stringify!($section)),*];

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

/// The sections of a plan that have no section of the same name in the lock.
const PINNED_ELSEWHERE: &[&str] = &[
    // The Python lock that a list names has their digests.
    "wheels",
    // What they lead to is pinned in `renders`, in `deployments` and in the kinds' sections.
    "manifests",
];

// A new kind does not compile until it is decided where its pins are kept.
const _: () = {
    let mut unchecked = Plan::SECTIONS;
    while let [section, rest @ ..] = unchecked {
        assert!(
            has_name(Lock::SECTIONS, section) || has_name(PINNED_ELSEWHERE, section),
            "a section of the plan is neither in `lock!` nor in `PINNED_ELSEWHERE`"
        );
        unchecked = rest;
    }
};

/// Stands in for `contains`, which a constant cannot call.
const fn has_name(names: &[&str], name: &str) -> bool {
    match names {
        [] => false,
        [first, rest @ ..] => first.eq_ignore_ascii_case(name) || has_name(rest, name),
    }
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

    /// Reads a lock whose pins are to be relied on. A file that does not exist is an empty lock.
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let file = path.display().to_string();
        let text = crate::util::text::read(path, MAX_SIZE)?;
        let (lock, version) = Self::parse(&text, &file)?;
        // Without its sources, a pin would pass for an entry that has been edited since.
        if version <= LAST_WITH_COMMENTS && migration::has_lost_comments(&text) && !lock.keys().is_empty() {
            return Err(Origin::new(file.as_str(), 0)
                .invalid(format!(
                    "the lock has lost its comments, in which version {version} says what each pin was taken from"
                ))
                .hint(format!(
                    "restore it from version control; or, if no entry's repository, alternate or `checksum_url` \
                     has changed since it was written, set `version: {FORMAT_VERSION}` in it and run `stowage lock`"
                )));
        }
        Ok(lock)
    }

    /// Reads a lock whose pins are only shown. Unlike [`Lock::load`], it takes one that has lost its sources.
    pub fn load_to_show(path: &Path) -> Result<Self> {
        let text = crate::util::text::read(path, MAX_SIZE)?;
        Self::parse(&text, &path.display().to_string()).map(|(lock, _)| lock)
    }

    /// Returns the lock, and the version that `text` has.
    pub fn parse(text: &str, file: &str) -> Result<(Self, u32)> {
        if let Some(before) = text.find("\n<<<<<<< ").map(|at| &text[..=at]) {
            return Err(Origin::new(file, before.lines().count() as u32 + 1)
                .invalid("the lock has a merge conflict")
                .hint("keep either side, then run `stowage lock`"));
        }
        let Some(document) = yaml::documents(text, file, Duplicates::Refuse).next().transpose()? else {
            return Ok((Self::default(), FORMAT_VERSION));
        };
        match document.text_at("version").map(|version| version.trim().parse::<u32>()) {
            Some(Ok(version @ 1..=FORMAT_VERSION)) => {
                let mut lock = Self { version: FORMAT_VERSION, ..yaml::from_node(&document, file)? };
                lock.packages.mark_incomplete();
                if version <= LAST_WITH_COMMENTS {
                    lock.sources.0.extend(migration::sources_in_comments(text, file)?.0);
                }
                Ok((lock, version))
            }
            Some(Ok(version)) if version > FORMAT_VERSION => Err(Origin::new(file, 0)
                .invalid(format!(
                    "the lock has format {version}, and this stowage reads up to {FORMAT_VERSION}"
                ))
                .hint("use a newer stowage")),
            _ => Err(Origin::new(file, 0)
                .invalid("this is not a lock: it has no `version`")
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
        let text = format!("{HEADER}{}", yaml::to_string(&lock)?);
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
