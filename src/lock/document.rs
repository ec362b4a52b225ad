//! One lock file, `stowage.lock`: its sections, and how it is read and written.
//!
//! The lock holds *pins*. Each fixes the exact content that a name in the user's lists stands for, such as a
//! digest or a commit, so that a later download gets the same bytes. It also keeps what Kubernetes manifests
//! and Helm charts were found to need, so that checks can do without Helm and the network. It is sorted, so
//! that it reads well in a review.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::migration;
use super::pins::{LockSection, PinKey};
use super::sources::PinSources;
use super::waived::WaivedCauses;
use crate::discover::gitops::{Followed, Rendered};
use crate::kinds::chart::pin::ChartPin;
use crate::kinds::file::pin::{FilePin, ImageListPin};
use crate::kinds::git::refs::Ref;
use crate::kinds::image::pin::ImagePin;
use crate::kinds::package::pin::PackagePins;
use crate::plan::Plan;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::yaml::{self, Duplicates};

/// The version that is written. Every earlier one is read.
const FORMAT_VERSION: u32 = 3;
/// The last version that has its sources in comments.
const LAST_WITH_COMMENTS: u32 = 2;
const HEADER: &str = "# Written by stowage. Commit it; `stowage lock --update` moves its pins on.\n";
const MAX_SIZE: u64 = 256 << 20;

/// Defines [`Lock`] with one field for each section, and the methods that visit every section.
macro_rules! lock {
    ($($(#[$about:meta])* $section:ident: $pins:ty,)*) => {
        /// The content of a `stowage.lock`, or of several that were merged.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Lock {
            /// Always [`FORMAT_VERSION`], whichever version was read.
            version: u32,
            $($(#[$about])* #[serde(skip_serializing_if = "LockSection::is_blank")] pub $section: $pins,)*
            /// The listed sources that each pin was taken from.
            #[serde(skip_serializing_if = "PinSources::is_empty")]
            pub sources: PinSources,
        }

        impl Default for Lock {
            fn default() -> Self {
                Self { version: FORMAT_VERSION, $($section: Default::default(),)* sources: PinSources::default() }
            }
        }

        impl Lock {
            const SECTIONS: &[&str] = &[$(stringify!($section)),*];

            /// The key of every pin.
            pub fn keys(&self) -> Vec<PinKey> {
                let mut keys = Vec::new();
                $(for (name, arch) in self.$section.names() {
                    keys.push(PinKey::new(stringify!($section), name, arch));
                })*
                keys
            }

            /// Whether both locks pin `key` to the same content.
            pub fn agrees(&self, other: &Self, key: &PinKey) -> bool {
                $((key.section == stringify!($section) && self.$section.agrees(&other.$section, &key.name, key.arch)))||*
            }

            /// Whether both locks have the same pin for `key` in every detail, with the same sources.
            pub fn equals(&self, other: &Self, key: &PinKey) -> bool {
                let is_same_pin = $((key.section == stringify!($section) && self.$section.equals(&other.$section, &key.name, key.arch)))||*;
                is_same_pin && self.sources.0.get(key) == other.sources.0.get(key)
            }

            /// Drops each pin that is not `wanted`, with its sources.
            pub fn retain(&mut self, wanted: impl Fn(&PinKey) -> bool) {
                $(self.$section.keep(|name, arch| wanted(&PinKey::new(stringify!($section), name, arch)));)*
                self.drop_sources_without_pin();
            }

            /// Adds `other`'s pins and their sources. They replace those of the same names.
            pub fn overlay(&mut self, other: Self) {
                let replaced = HashSet::from_iter(other.keys());
                self.sources.0.retain(|key, _| !belongs_to(&replaced, key));
                self.sources.0.extend(other.sources.0);
                $(self.$section.overlay(other.$section);)*
            }
        }
    };
}

lock! {
    /// The tags that each image entry with `tags:` chose.
    tags: BTreeMap<String, Vec<String>>,
    /// By the image's fully qualified name.
    images: BTreeMap<String, ImagePin>,
    /// By the file's URL.
    files: BTreeMap<String, FilePin>,
    /// The images that each image list of k3s or RKE2 names, by the list's URL.
    image_lists: BTreeMap<String, ImageListPin>,
    /// By the chart's name and version, as listed.
    charts: BTreeMap<String, ChartPin>,
    /// By distro, architecture and entry.
    packages: PackagePins,
    /// By the repository's URL and the ref, as listed.
    git: BTreeMap<String, Ref>,
    /// The refs that each glob chose, by the repository's URL and the glob.
    git_globs: BTreeMap<String, Vec<String>>,
    /// Upstream's default branch, by the repository's URL. It is `HEAD` if that is on no branch.
    git_defaults: BTreeMap<String, String>,
    /// The images and sources that each rendered chart needs.
    renders: BTreeMap<String, Rendered>,
    /// What was found by following each group of manifests.
    deployments: BTreeMap<String, Followed>,
    /// The causes that each waiver was written for, by its pattern and its reason.
    waivers: BTreeMap<String, WaivedCauses>,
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

/// Whether a key of the lock's `sources` is about one of `pins`.
///
/// The two keys may differ. A pin for all architectures may have sources for each, and further notes
/// under the section `<section>/<topic>`.
fn belongs_to(pins: &HashSet<PinKey>, key: &PinKey) -> bool {
    if pins.contains(key) {
        return true;
    }
    let section = key.section_without_topic();
    pins.contains(&PinKey { section: section.to_owned().into(), name: key.name.clone(), arch: None })
}

impl Lock {
    pub(super) fn drop_sources_without_pin(&mut self) {
        let pins = HashSet::from_iter(self.keys());
        self.sources.0.retain(|key, _| belongs_to(&pins, key));
    }

    /// Fails for a misspelt section under `sources`, since its pins would pass whatever their entries list.
    fn check_source_sections(&self, file: &str) -> Result<()> {
        for key in self.sources.0.keys() {
            let section = key.section_without_topic();
            if !Self::SECTIONS.contains(&section) {
                return Err(Origin::new(file, 0)
                    .invalid(format!("`sources` has `{section}`, which is not a section of a lock"))
                    .hint(format!(
                        "restore the lock from version control, or write one of {}",
                        Self::SECTIONS.join(", ")
                    )));
            }
        }
        Ok(())
    }

    /// A copy that has only the pins with these keys.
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
        if let Some(newline) = text.find("\n<<<<<<< ") {
            let line = text[..=newline].lines().count() as u32 + 1;
            return Err(Origin::new(file, line)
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
                // A merge with a lock of an earlier version can bring such comments into any lock.
                for (key, taken_from) in migration::sources_in_comments(text, file)?.0 {
                    lock.sources.0.entry(key).or_insert(taken_from);
                }
                lock.check_source_sections(file)?;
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

    /// Like [`Lock::edit`], but leaves the writing to the caller. A lock of an earlier version is
    /// rewritten in the current one only if `change` changes it.
    pub fn draft(path: &Path, change: impl FnOnce(&mut Self)) -> Result<LockDraft<'_>> {
        let folder = crate::util::fs::parent(path);
        std::fs::create_dir_all(folder).doing("create", folder)?;
        let locked_folder = std::fs::File::open(folder).doing("read", folder)?;
        // NFS cannot lock a folder; there, two runs at once may cost one of them its new pins.
        let _ = locked_folder.lock();
        let before = Self::load(path)?;
        let mut lock = before.clone();
        change(&mut lock);
        lock.drop_sources_without_pin();
        if lock == before && path.exists() {
            return Ok(LockDraft { path, text: None, _locked_folder: locked_folder });
        }
        Ok(LockDraft { path, text: Some(lock.to_text()?), _locked_folder: locked_folder })
    }

    /// The content of its file.
    pub fn to_text(&self) -> Result<String> {
        Ok(format!("{HEADER}{}", yaml::to_string(self)?))
    }
}

/// A change to a lock file that is not written yet. Other runs wait until it is written or dropped.
pub struct LockDraft<'a> {
    path: &'a Path,
    /// `None` if the file stays as it is.
    text: Option<String>,
    /// Holds the file lock that keeps other runs waiting.
    _locked_folder: std::fs::File,
}

impl LockDraft<'_> {
    /// Returns whether the file changed.
    pub fn write(self) -> Result<bool> {
        let Some(text) = &self.text else { return Ok(false) };
        crate::util::fs::replace(self.path, text.as_bytes())
            .map_err(|error: Error| error.hint("name a writable place with --lock, or pass --locked"))?;
        Ok(true)
    }
}
