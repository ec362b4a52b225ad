//! The lock file's notes on where each pin was taken from.
//!
//! A *pin* fixes the content that a listed name stands for. If a user then changes the entry's source, such
//! as a chart's repository, the old pin says nothing about the new source. These notes make such a pin lapse,
//! so that `preflight` fails until `download` has pinned the entry again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pins::PinKey;
use crate::model::platform::Arch;
use crate::util::error::Error;

/// The lock's `sources`: for each pin, the repositories, alternates or `checksum_url` that it was taken from.
///
/// A pin that is not here holds whatever sources its entry lists. A kind may keep other notes about a
/// pin here too, under the section `<the pin's section>/<topic>`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BySectionAndName", into = "BySectionAndName")]
pub struct PinSources(pub BTreeMap<PinKey, BTreeSet<String>>);

impl PinSources {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says why a pin no longer holds, or returns `None` if it does.
    ///
    /// `listed` are the sources that its entry has now. `required` is one that the pin must have been taken from.
    pub fn change(&self, key: &PinKey, listed: &[String], required: Option<&String>) -> Option<Error> {
        let taken_from = self.0.get(key)?;
        let no_longer_listed = taken_from.iter().find(|source| !listed.contains(source));
        let message = match (no_longer_listed, required) {
            (Some(gone), _) => format!("its pin was taken from {gone}, which it no longer lists"),
            (None, Some(new)) if !taken_from.contains(new) => format!("its pin was not taken from {new}"),
            _ => return None,
        };
        Some(Error::failed(message).hint("run `stowage download`, and commit the lock"))
    }
}

/// [`PinSources`] as the file has them.
type BySectionAndName = BTreeMap<String, BTreeMap<String, SourcesOfName>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourcesOfName {
    /// For all architectures. An empty set says that the pin depends on no listed source.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    arch: BTreeMap<Arch, BTreeSet<String>>,
}

impl From<PinSources> for BySectionAndName {
    fn from(sources: PinSources) -> Self {
        let mut sections = Self::new();
        for (key, taken_from) in sources.0 {
            let of_name = sections.entry(key.section.into_owned()).or_default().entry(key.name).or_default();
            if let Some(arch) = key.arch {
                of_name.arch.insert(arch, taken_from);
            } else {
                of_name.from = Some(taken_from);
            }
        }
        sections
    }
}

impl From<BySectionAndName> for PinSources {
    fn from(sections: BySectionAndName) -> Self {
        let mut sources = BTreeMap::new();
        for (section, names) in sections {
            for (name, of_name) in names {
                let key = |arch| PinKey { section: section.clone().into(), name: name.clone(), arch };
                if let Some(taken_from) = of_name.from {
                    sources.insert(key(None), taken_from);
                }
                for (arch, taken_from) in of_name.arch {
                    sources.insert(key(Some(arch)), taken_from);
                }
            }
        }
        Self(sources)
    }
}
