//! Says who must have signed an image or an OCI chart.
//!
//! A *demand* names one publisher: a public key, or an identity at an issuer. It comes from a *rule* under a
//! list's `verify:`, which holds for every name that its pattern matches, or from an image's own `verify:`.
//! All the demands on an artifact must be met. They are looked up by name when the artifact is fetched or
//! checked, so it does not matter how the artifact came into the plan.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};

use super::scope::Scope;
use super::trusted_root::RootSource;
use super::verify::{Verify, VerifyRule};
use super::want::{Location, extend_new};
use crate::crypto::sigstore::{Identity, Pattern};
use crate::model::reference::{DOCKER_HUB, Reference, canonical_registry, is_registry};
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::At;

/// Whose signature is demanded.
#[derive(Clone, Debug, PartialEq)]
pub enum Publisher {
    Key(Location),
    Keyless {
        identity: Identity,
        /// `None` stands for the lists' own root. [`SignatureRules::demands`] fills it in.
        root: Option<RootSource>,
    },
}

/// A signature that an artifact must have, and the line that says so.
#[derive(Clone, Debug, PartialEq)]
pub struct SignatureDemand {
    pub publisher: Publisher,
    pub origin: Origin,
}

impl SignatureDemand {
    /// The trusted root that a keyless signature is checked with.
    pub fn root(&self) -> Option<&RootSource> {
        match &self.publisher {
            Publisher::Key(_) => None,
            Publisher::Keyless { root, .. } => root.as_ref(),
        }
    }
}

impl Verify {
    /// Checks the keys and fills in their variables.
    pub fn read(&self, scope: &Scope<'_>, line: u32) -> Result<SignatureDemand> {
        let key = value(scope, "key", &self.key)?;
        let issuer = pattern(scope, "issuer", &self.issuer, &self.issuer_regexp)?;
        let identity = pattern(scope, "identity", &self.identity, &self.identity_regexp)?;
        let root = value(scope, "trusted_root", &self.trusted_root)?;
        let publisher = match (key, issuer, identity) {
            (Some(key), None, None) if root.is_none() => Publisher::Key(scope.location(&key)?),
            (Some(_), ..) => {
                return Err(Error::invalid("`verify:` has both `key:` and the keys of a keyless signature")
                    .hint("keep one or the other; to demand both signatures, write two rules"));
            }
            (None, Some(issuer), Some(identity)) => Publisher::Keyless {
                identity: Identity { issuer, identity },
                root: root.map(|root| RootSource::read(&root, scope.source)).transpose()?,
            },
            (None, None, Some(_)) => {
                return Err(Error::invalid("a keyless signature needs an issuer as well as an identity")
                    .hint("add `issuer:`, which is cosign's --certificate-oidc-issuer"));
            }
            (None, Some(_), None) => {
                return Err(Error::invalid("a keyless signature needs an identity as well as an issuer")
                    .hint("add `identity:` or `identity_regexp:`, since anyone can sign in at an issuer"));
            }
            (None, None, None) => {
                return Err(Error::invalid("`verify:` has no `key:`, and no `issuer:` and `identity:`"));
            }
        };
        Ok(SignatureDemand { publisher, origin: scope.source.at(line) })
    }
}

/// The value of one key with its variables filled in. It must not be empty.
fn value(scope: &Scope<'_>, key: &str, written: &Option<String>) -> Result<Option<String>> {
    match scope.fill(written)?.as_deref().map(str::trim) {
        Some("") => Err(Error::invalid(format!("`{key}:` under `verify:` is empty"))),
        text => Ok(text.map(str::to_owned)),
    }
}

/// Reads a key that may also be written as `KEY_regexp`.
fn pattern(
    scope: &Scope<'_>,
    key: &str,
    exact: &Option<String>,
    regexp: &Option<String>,
) -> Result<Option<Pattern>> {
    match (value(scope, key, exact)?, value(scope, &format!("{key}_regexp"), regexp)?) {
        (Some(_), Some(_)) => {
            Err(Error::invalid(format!("the {key} is given both exactly and as a regular expression"))
                .hint("keep one of them"))
        }
        (Some(exact), None) => Ok(Some(Pattern::exact(exact))),
        (None, regexp) => regexp.map(|regexp| Pattern::regexp(&regexp)).transpose(),
    }
}

/// One rule under a list's `verify:`.
#[derive(Clone, Debug)]
pub struct SignatureRule {
    /// Its `match:`.
    pub pattern: String,
    pub demand: SignatureDemand,
    repositories: GlobMatcher,
    tags: Option<GlobMatcher>,
}

impl SignatureRule {
    fn read(scope: &Scope<'_>, written: &At<VerifyRule>) -> Result<Self> {
        let VerifyRule { pattern, key, issuer, issuer_regexp, identity, identity_regexp, trusted_root } =
            written.value.clone();
        let pattern = scope.text(&pattern)?.trim().to_owned();
        if pattern.is_empty() {
            return Err(Error::invalid("this rule under `verify:` has no `match:`")
                .hint("name the images that it is for, as in `match: \"quay.io/team/*\"`"));
        }
        let name = pattern.trim_start_matches("oci://").trim_start_matches("docker://");
        if name.contains("://") || name.contains(|letter: char| letter == '@' || letter.is_whitespace()) {
            return Err(Error::invalid(format!(
                "`{pattern}` cannot match the name of an image or OCI chart"
            ))
            .hint("write one repository, with any `*` and tag, as in `quay.io/team/*` or `nginx:1.*`"));
        }
        let name = match name.split_once('/') {
            Some((host, path)) if is_registry(host) => format!("{}/{path}", canonical_registry(host)),
            _ => name.to_owned(),
        };
        // A colon before a slash is that of a port.
        let (repository, tag) = match name.rsplit_once(':') {
            Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
            _ => (name.as_str(), None),
        };
        let verify = Verify { key, issuer, issuer_regexp, identity, identity_regexp, trusted_root };
        Ok(Self {
            repositories: glob(repository)?,
            tags: tag.map(glob).transpose()?,
            demand: verify.read(scope, written.line)?,
            pattern,
        })
    }

    /// Whether the rule holds for a name. A name with a digest is pulled by that, whatever its tag says, so
    /// the rules for any tag of its repository hold for it.
    pub fn matches(&self, name: &Reference) -> bool {
        let tag = name.tag.as_ref().filter(|_| name.digest.is_none());
        self.tags.as_ref().zip(tag).is_none_or(|(tags, tag)| tags.is_match(tag))
            && self.matches_repository(name)
    }

    /// Whether the rule holds for some tag of the name's repository.
    pub fn matches_repository(&self, name: &Reference) -> bool {
        let mut spellings = vec![name.repo()];
        if name.registry == DOCKER_HUB {
            let short = name.repository.strip_prefix("library/").unwrap_or(&name.repository);
            spellings.extend([name.repository.clone(), short.to_owned(), format!("{DOCKER_HUB}/{short}")]);
        }
        spellings.iter().any(|spelling| self.repositories.is_match(spelling))
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).case_insensitive(true).build().map_err(|cause| {
        Error::invalid(format!("`{pattern}` is not a glob: {}", cause.kind()))
            .hint("`*` matches any text, slashes included, and `?` one character")
    })?;
    Ok(glob.compile_matcher())
}

/// All that the whole lists demand by name, whichever part of them a run is for.
#[derive(Clone, Debug, Default)]
pub struct SignatureRules {
    pub rules: Vec<SignatureRule>,
    /// The demands of the images' own `verify:`, by repository.
    of_entries: BTreeMap<String, Vec<SignatureDemand>>,
    default_root: RootSource,
}

impl SignatureRules {
    /// No demands yet. `default_root` is for those that name no trusted root.
    pub fn new(default_root: RootSource) -> Self {
        Self { default_root, ..Self::default() }
    }

    /// Adds the rules of the list that `scope` is in.
    pub fn add_rules(&mut self, scope: &Scope<'_>) -> Result<()> {
        for written in &scope.source.list.verify {
            let rule = SignatureRule::read(scope, written);
            let rule = rule.map_err(|error| error.at(scope.source.at(written.line)))?;
            if !self.rules.iter().any(|known| known.pattern == rule.pattern && known.demand == rule.demand) {
                self.rules.push(rule);
            }
        }
        Ok(())
    }

    /// Notes the demands of an entry that has this name, for the other tags of its repository.
    pub fn add_entry(&mut self, name: &Reference, demands: &[SignatureDemand]) {
        for demand in demands {
            let known = self.of_entries.entry(name.repo()).or_default();
            if known.iter().all(|known| known.publisher != demand.publisher) {
                known.push(demand.clone());
            }
        }
    }

    /// What the entries in the repositories of `names` demand.
    pub fn of_entries(&self, names: &[&Reference]) -> Vec<SignatureDemand> {
        if self.of_entries.is_empty() {
            return Vec::new();
        }
        names.iter().filter_map(|name| self.of_entries.get(&name.repo())).flatten().cloned().collect()
    }

    /// All the demands on an artifact that has these names: `own`, and those of each rule that matches.
    pub fn demands(&self, names: &[&Reference], own: Vec<SignatureDemand>) -> Vec<SignatureDemand> {
        let mut demands = own;
        let matching = self.rules.iter().filter(|rule| names.iter().any(|name| rule.matches(name)));
        extend_new(&mut demands, matching.map(|rule| rule.demand.clone()).collect());
        for demand in &mut demands {
            if let Publisher::Keyless { root, .. } = &mut demand.publisher {
                root.get_or_insert_with(|| self.default_root.clone());
            }
        }
        demands
    }
}
