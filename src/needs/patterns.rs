//! Finds the stored artifacts that a user means by the names on a command line, as in `stowage remove
//! nginx:1.27`.
//!
//! The store has each name in full, such as `docker.io/library/nginx:1.27`. So both the typed text and the
//! stored name are tried in each of their spellings.

use std::collections::{BTreeSet, HashSet};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::model::reference::{DOCKER_HUB, Reference};
use crate::model::url::HttpUrl;
use crate::store::reach;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};

/// Names as users type them: whole, short (`nginx:1.27`), by digest, or with `*` and `?`.
pub struct Patterns {
    typed: Vec<String>,
    globs: GlobSet,
    /// For each glob, the pattern that it came from.
    owners: Vec<usize>,
}

impl Patterns {
    pub fn new(typed: &[String]) -> Result<Self> {
        let bad = |cause: globset::Error| Error::invalid(format!("not a pattern: {cause}"));
        let mut globs = GlobSetBuilder::new();
        let mut owners = Vec::new();
        for (owner, pattern) in typed.iter().enumerate() {
            let pattern = pattern.trim();
            // What is typed may be a glob, or a literal name that has characters such as `?`. It may also be
            // a URL or a reference that the store spells more fully.
            let mut forms = vec![pattern.to_owned(), globset::escape(pattern)];
            forms.extend(pattern.parse::<HttpUrl>().ok().map(|url| globset::escape(&url.name())));
            // Without a tag or digest, it is a whole repository and not only `latest`.
            let exact = pattern.rsplit('/').next().is_some_and(|last| last.contains(':'));
            if let Some(reference) = pattern.parse::<Reference>().ok().filter(|_| exact) {
                forms.push(globset::escape(&reference.to_string()));
            }
            for form in forms {
                globs.add(GlobBuilder::new(&form).backslash_escape(true).build().map_err(bad)?);
                owners.push(owner);
            }
        }
        Ok(Self { typed: typed.to_vec(), globs: globs.build().map_err(bad)?, owners })
    }

    /// The patterns that stand for `artifact`.
    pub fn matching(&self, artifact: &Artifact) -> impl Iterator<Item = &str> {
        let mut digests = BTreeSet::from([artifact.digest()]);
        digests.extend(artifact.slots.iter().map(|slot| slot.origin));
        let mut names = vec![artifact.name.clone()];
        // A Git ref also goes by its repository.
        let repository =
            artifact.name.split_once("@refs/").map(|(url, _)| url).or(artifact.name.strip_suffix("@HEAD"));
        names.extend(repository.into_iter().flat_map(|url| [url.to_owned(), format!("{url}.git")]));
        let mut by_digest: Vec<String> = digests
            .iter()
            .flat_map(|digest| {
                [digest.to_string(), digest.hex(), digest.short(), format!("sha256:{}", digest.short())]
            })
            .collect();
        if let Some(reference) = artifact.reference() {
            names.push(reference.repo());
            for digest in digests {
                by_digest.push(reference.with_digest(digest).to_string());
                by_digest.push(Reference { digest: Some(digest), ..reference.clone() }.to_string());
            }
        }
        // The patterns that match any of `names`. A name on Docker Hub also matches without its `docker.io/`
        // and its `library/`.
        let owners_of = |names: &[String]| -> Vec<usize> {
            let on_hub = names.iter().filter_map(|name| name.strip_prefix(DOCKER_HUB)?.strip_prefix('/'));
            let short = on_hub.flat_map(|name| [name, name.strip_prefix("library/").unwrap_or(name)]);
            let all = names.iter().map(String::as_str).chain(short);
            all.flat_map(|name| self.globs.matches(name)).map(|glob| self.owners[glob]).collect()
        };
        // A wildcard is for names: `*:1*` must not meet a digest that happens to start with 1.
        let plain = |owner: &usize| !self.typed[*owner].contains(['*', '?', '[']);
        let mut owners = BTreeSet::from_iter(owners_of(&names));
        owners.extend(owners_of(&by_digest).into_iter().filter(plain));
        owners.into_iter().map(|owner| self.typed[owner].as_str())
    }

    /// Splits `artifacts` into those that match and the rest. A pattern that matches none is an error.
    pub fn split(&self, artifacts: Vec<Artifact>) -> Result<(Vec<Artifact>, Vec<Artifact>)> {
        let mut used = HashSet::new();
        let mut matched = Vec::new();
        let mut rest = Vec::new();
        for artifact in artifacts {
            let matching: Vec<&str> = self.matching(&artifact).collect();
            if matching.is_empty() { &mut rest } else { &mut matched }.push(artifact);
            used.extend(matching);
        }
        let Some(unused) = self.typed.iter().find(|pattern| !used.contains(pattern.as_str())) else {
            return Ok((matched, rest));
        };
        let names: Vec<&str> = rest.iter().map(|artifact| artifact.name.as_str()).collect();
        let hint = match crate::util::wording::nearest(unused, &names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`stowage list` shows the names; quote a pattern, as in '*/calico/*'".into(),
        };
        Err(Error::failed(format!("nothing in the store matches `{unused}`")).hint(hint))
    }

    /// The artifacts that match, with their referrers; all of them if there is no pattern.
    pub fn select(&self, store: &Store, artifacts: Vec<Artifact>) -> Result<Vec<Artifact>> {
        if self.typed.is_empty() {
            return Ok(artifacts);
        }
        let (mut matched, rest) = self.split(artifacts)?;
        let (referrers, _) = reach::referrers_of(store, &matched, rest);
        matched.extend(referrers);
        Ok(matched)
    }
}
