//! The page's search: the words that a visitor typed, and the text by which they find an artifact.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

use super::imports::Imports;
use crate::kinds;
use crate::model::platform::Arch;
use crate::model::reference::host_segment;
use crate::routes::description::Address;
use crate::store::Artifact;

/// The most words of a search that count.
const WORDS: usize = 10;
/// A shorter run of hex digits occurs in many digests, so a shorter word is not matched against them.
const SHORTEST_DIGEST: usize = 8;

/// The words of a search, each of which an artifact must match.
#[derive(Clone, PartialEq, Eq)]
pub struct Search(Vec<String>);

impl Search {
    /// From a pasted URL or image name of this mirror, the mirror's own prefix is removed.
    pub fn new(query: &str, address: &Address) -> Self {
        let query = query.to_lowercase();
        let own = [address.registry(), address.host.into()].map(|host| format!("{}/", host.to_lowercase()));
        let plain = |word: &str| {
            let Some((_, path)) = own.iter().find_map(|host| word.split_once(host)) else {
                return fold(word);
            };
            let mut prefixes = kinds::ALL.into_iter().filter_map(|kind| kind.url_prefix());
            fold(prefixes.find_map(|prefix| path.strip_prefix(prefix)).unwrap_or(path))
        };
        Self(words(&query).flat_map(|word| word.split('@')).take(WORDS).map(plain).collect())
    }

    /// A search with only the last segment of each URL, for what is held under its file's name alone.
    pub fn by_file_name(query: &str) -> Option<Self> {
        let file_name = |word: &str| match word.contains("://") {
            true => fold(
                word.split('?')
                    .next()
                    .unwrap_or(word)
                    .trim_end_matches('/')
                    .rsplit('/')
                    .next()
                    .unwrap_or(word),
            ),
            false => fold(word),
        };
        query.contains("://").then(|| Self(words(query).take(WORDS).map(file_name).collect()))
    }

    /// The search without the words that name an architecture, if any others are left.
    pub fn on_any_arch(&self) -> Option<Self> {
        let is_arch = |word: &&String| word.replace('-', "_").parse::<Arch>().is_ok();
        let names = Vec::from_iter(self.0.iter().filter(|word| !is_arch(word)).cloned());
        (!names.is_empty()).then_some(Self(names))
    }

    pub fn finds(&self, terms: &Terms) -> bool {
        self.0.iter().all(|word| terms.has(word))
    }
}

/// The words of a query, without the quotes of a pasted command and without a URL's fragment.
fn words(query: &str) -> impl Iterator<Item = &str> {
    query.split_whitespace().map(|word| {
        let word = word.trim_matches(['\'', '"']);
        word.split_once('#').filter(|(url, _)| url.contains("://")).map_or(word, |(url, _)| url)
    })
}

/// The text by which a search finds one artifact.
pub struct Terms {
    /// Its names, components, architectures and bundles. Any part of one finds it.
    names: String,
    digests: String,
    /// Only a URL is matched against this, since many artifacts share a mirror's name.
    source: String,
    /// The words for its kind, which must be typed whole.
    kind: [&'static str; 3],
}

impl Terms {
    /// `label` is that of the artifact's row.
    pub fn of(held: &Artifact, label: &str, imports: &Imports) -> Self {
        let kind = kinds::of(held.kind);
        let description = kind.describe(held, &Address::default());

        let mut digests = BTreeSet::from([held.digest(), held.root.digest].map(|digest| digest.to_string()));
        for slot in &held.slots {
            digests.extend([slot.origin.to_string(), slot.manifest.digest.to_string()]);
        }
        digests.extend(held.accepted.iter().map(|mismatch| mismatch.pinned.clone()));
        digests.extend(description.checked.map(|checksum| checksum.to_string()));
        digests.extend(imports.history.of(held).map(|imported| imported.source.digest.to_string()));

        let mut names = BTreeSet::from([label.to_owned()]);
        for name in held.aliases.iter().chain([&held.name]) {
            names.insert(name.clone());
            names.extend(on_mirror(name));
        }
        names.extend(description.commands.into_iter().filter_map(|command| command.gets));
        names.extend(held.components.iter().cloned());
        names.extend(held.arches.iter().flat_map(|arch| [arch.go_name(), arch.uname()]).map(str::to_owned));
        names.extend(imports.bundles(held));

        Self {
            names: fold(&Vec::from_iter(names).join(" ")),
            digests: fold(&Vec::from_iter(digests).join(" ")),
            source: fold(held.source.as_deref().unwrap_or_default()),
            kind: [held.kind.name(), kind.words().noun, kind.words().section],
        }
    }

    fn has(&self, word: &str) -> bool {
        self.names.contains(word)
            || self.kind.contains(&word)
            || (word.len() >= SHORTEST_DIGEST && self.digests.contains(word))
            || (word.contains("://") && self.source.contains(word))
    }
}

/// A name whose host has a port, as the mirror spells it: `host_5000/app` for `host:5000/app`.
fn on_mirror(name: &str) -> Option<String> {
    let (host, path) = name.rsplit("://").next()?.split_once('/')?;
    host.contains(':').then(|| format!("{}/{path}", host_segment(host)))
}

/// Normalises text for searching, so that `a-b==1` and `a-b=1` find a file named `a_b-1`.
fn fold(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().to_lowercase().replace("==", "-").replace(['_', '='], "-")
}
