//! Which record has a name that clients ask for, when several claim it: the one that came last.

use std::collections::{HashMap, HashSet};

use super::names::file_path;
use super::{ANSWERS_BARE, Artifact, Kind, LAYOUT_PATH, Namespace, Role};
use crate::model::platform::Arch;

/// How a record comes to answer under a name.
enum Claim {
    Own,
    Alias(String),
    /// See [`ANSWERS_BARE`].
    Bare,
    /// See [`LAYOUT_PATH`].
    Layout(Arch),
}

/// The two forms in which clients of the mirror ask for a URL: without its scheme, and also without its
/// query.
pub fn served_url(name: &str) -> (String, String) {
    let (path, query) = file_path(name).unwrap_or_default();
    (query.map_or_else(|| path.clone(), |query| format!("{path}?{query}")), path)
}

/// The names of a record that another could have too.
fn claims(artifact: &Artifact) -> Vec<((Kind, String), Claim)> {
    // Only a current, mirrored record takes part, and only with a tag or a URL. A name with a digest can
    // stand for only one content.
    let served = |name: &String| match artifact.kind.namespace() {
        _ if artifact.pushed || artifact.superseded || artifact.kind.role() == Role::Referrer => None,
        Namespace::Registry if !name.contains('@') => Some(name.clone()),
        Namespace::Url => Some(served_url(name).0),
        _ => None,
    };
    let mut all = Vec::from_iter(served(&artifact.name).map(|name| (name, Claim::Own)));
    all.extend(
        artifact.aliases.iter().filter_map(|alias| Some((served(alias)?, Claim::Alias(alias.clone())))),
    );
    if !artifact.superseded && artifact.meta.get(&ANSWERS_BARE) == Some(true) {
        all.push((served_url(&artifact.name).1, Claim::Bare));
    }
    let paths = artifact
        .arches
        .iter()
        .filter(|_| !artifact.superseded)
        .filter_map(|arch| Some((*arch, artifact.layout_path(*arch)?)));
    all.extend(paths.map(|(arch, path)| (format!("/{arch}/{path}"), Claim::Layout(arch))));
    all.into_iter().map(|(name, claim)| ((artifact.kind, name), claim)).collect()
}

/// For each claimed name, the records that claim it, by their own names.
pub struct Claims(HashMap<(Kind, String), Vec<String>>);

impl Claims {
    pub fn of(artifacts: &[Artifact]) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for artifact in artifacts {
            for (name, _) in claims(artifact) {
                all.entry(name).or_default().push(artifact.name.clone());
            }
        }
        Self(all)
    }

    /// The records that share a name with another.
    pub fn contested(self) -> HashSet<String> {
        self.0.into_values().filter(|names| names.iter().any(|name| *name != names[0])).flatten().collect()
    }

    /// Takes these names from every other record. Returns a warning for each record that loses its own name.
    pub(super) fn enforce(&self, artifacts: &mut [Artifact]) -> Vec<String> {
        // Each claim that loses: the record's position, how it claimed the name, and the new owner.
        let mut lost = Vec::new();
        for (at, artifact) in artifacts.iter().enumerate() {
            for (name, claim) in claims(artifact) {
                let owners = self.0.get(&name).filter(|owners| !owners.contains(&artifact.name));
                lost.extend(owners.map(|owners| (at, claim, &owners[0])));
            }
        }
        let current = artifacts.iter().filter(|artifact| !lost.is_empty() && !artifact.superseded);
        let contents: HashMap<_, _> =
            current.map(|held| ((held.kind, held.name.clone()), held.digest())).collect();
        let mut warnings = Vec::new();
        for (at, claim, owner) in lost {
            let loser = &mut artifacts[at];
            match claim {
                Claim::Alias(alias) => drop(loser.aliases.remove(&alias)),
                Claim::Bare => loser.meta.set(&ANSWERS_BARE, false),
                Claim::Layout(arch) => loser.meta.set(&LAYOUT_PATH.about(arch), String::new()),
                // The new owner has the same bytes, so clients notice nothing, and the record can stay
                // current.
                Claim::Own if contents.get(&(loser.kind, owner.clone())) == Some(&loser.digest()) => {}
                Claim::Own => {
                    loser.superseded = true;
                    warnings.push(format!("{} now answers with the content of {owner}", loser.name));
                }
            }
        }
        warnings
    }
}
