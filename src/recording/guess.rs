//! Guesses the names for other architectures from a tag or URL that names one: `…/amd64/kubeadm` suggests
//! `…/arm64/kubeadm`.

use std::collections::BTreeSet;

use serde_json::json;

use super::NewEntry;
use crate::model::arch_words::{replace, translate};
use crate::model::platform::Arch;

/// A name that has an architecture in it.
pub struct Guess {
    /// The architecture that was pulled.
    pub arch: Arch,
    /// The scheme and host, which stay as they are, and the rest.
    parts: (String, String),
}

impl Guess {
    /// Returns `None` if `name` has several architectures in it, or none of `arches`, amd64 and arm64.
    pub fn of(name: &str, arches: &[Arch]) -> Option<Self> {
        let host = name.find("://").map_or(0, |at| at + 3);
        let (head, rest) = name.split_at(host + name[host..].find('/')?);
        // `replace` is used here only to visit each word that names an architecture.
        let mut named = BTreeSet::new();
        replace(rest, |word, _| {
            named.extend(word.parse::<Arch>());
            String::new()
        });
        let arch = named.pop_first().filter(|_| named.is_empty())?;
        let counts = arches.contains(&arch) || Arch::DEFAULT.contains(&arch);
        counts.then(|| Self { arch, parts: (head.into(), rest.into()) })
    }

    pub fn name_for(&self, arch: Arch) -> String {
        let (head, rest) = &self.parts;
        format!("{head}{}", if arch == self.arch { rest.clone() } else { translate(rest, arch) })
    }

    /// The list entries for the name. They use an architecture variable if one yields the name that was
    /// pulled. Otherwise the pulled name gets an entry of its own.
    pub fn entries(&self, section: &'static str, key: &str, arches: &[Arch]) -> Vec<NewEntry> {
        let (head, rest) = &self.parts;
        let arch = self.arch;
        let variable =
            |word: &str| if matches!(word, "x86_64" | "aarch64") { "${machine}" } else { "${arch}" };
        let template = format!("{head}{}", replace(rest, |word, _| variable(word).into()));
        let comment = Some(format!("guess: only {arch} was pulled"));
        // The variables give the usual spellings. A name that spells its architecture in another way must be
        // listed as it was pulled, and the template then serves only the other architectures.
        if translate(rest, arch) == *rest {
            return vec![NewEntry { comment, ..NewEntry::new(section, template) }];
        }
        let others = Vec::from_iter(arches.iter().filter(|other| **other != arch));
        let own = NewEntry::new(section, json!({key: self.name_for(arch), "arch": [arch]}));
        let guessed = NewEntry { comment, ..NewEntry::new(section, json!({key: template, "arch": others})) };
        [own].into_iter().chain((!others.is_empty()).then_some(guessed)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(name: &str) -> Option<serde_json::Value> {
        let entries = Guess::of(name, &Arch::DEFAULT)?.entries("files", "url", &Arch::DEFAULT);
        Some(entries.into_iter().map(|entry| entry.value).collect())
    }

    #[test]
    fn only_a_name_with_one_architecture_is_guessed_at() {
        assert_eq!(
            values("https://amd64.io/arm64/a_aarch64"),
            Some(json!(["https://amd64.io/${arch}/a_${machine}"]))
        );
        assert_eq!(values("quay.io/app:1-amd64"), Some(json!(["quay.io/app:1-${arch}"])));
        assert_eq!(
            values("https://h.io/node-x64.tgz"),
            Some(json!([
                {"url": "https://h.io/node-x64.tgz", "arch": ["amd64"]},
                {"url": "https://h.io/node-${arch}.tgz", "arch": ["arm64"]},
            ]))
        );
        for name in
            ["https://amd64.io/a", "https://h.io/amd64-to-arm64", "h.io/azure/arm-templates:1", "h.io/alarm"]
        {
            assert_eq!(values(name), None, "{name}");
        }
    }
}
