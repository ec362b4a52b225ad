//! What a store holds, and the model's own account of the needs that bundles have brought to the far store.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::lists::Folder;

/// One artifact, as `list --json` shows it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Held {
    pub kind: String,
    pub name: String,
    pub digest: String,
    pub aliases: Vec<String>,
    pub superseded: bool,
}

impl Held {
    /// The names under which clients get it. Superseded content has none.
    pub fn current_names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases).filter(|_| !self.superseded)
    }

    /// Its name and its digest.
    pub fn content(&self) -> (String, String) {
        (self.name.clone(), self.digest.clone())
    }
}

/// What one bundle of `export --listed` said is needed.
#[derive(Clone)]
pub struct Need {
    /// The lists as they were at the export.
    pub folder: Folder,
    pub artifacts: Vec<Held>,
}

/// The needs of the far store.
#[derive(Clone, Default)]
pub struct Needs {
    /// The latest need under each label.
    pub latest: BTreeMap<&'static str, Need>,
    /// The [`Held::content`] that a need has named, and that has not left the store since.
    pub named_and_held: BTreeSet<(String, String)>,
    /// The [`Held::content`] that any need has ever named.
    pub ever_named: BTreeSet<(String, String)>,
}

impl Needs {
    pub fn take(&mut self, need: Need) {
        self.named_and_held.extend(need.artifacts.iter().map(Held::content));
        self.ever_named.extend(need.artifacts.iter().map(Held::content));
        self.latest.insert(need.folder.name, need);
    }

    /// Notes that the store now has only `held`.
    pub fn narrow_to(&mut self, held: &[Held]) {
        self.named_and_held.retain(|content| held.iter().any(|one| one.content() == *content));
    }

    pub fn roll_back_to(&mut self, earlier: Self) {
        self.latest = earlier.latest;
        self.named_and_held.retain(|content| earlier.named_and_held.contains(content));
    }

    /// Whether a need has this content, or a name under which it answers.
    pub fn include(&self, held: &Held) -> bool {
        let shares_a_name =
            |needed: &Held| needed.current_names().any(|name| held.current_names().any(|own| own == name));
        let mut needed = self.latest.values().flat_map(|need| &need.artifacts);
        needed.any(|needed| needed.content() == held.content() || shares_a_name(needed))
    }
}
