//! An entry under `operators:`, in a user's list, a `--rules` file or the built-in table.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. The entry says which images those are for some versions of the operator, so that they are
//! mirrored too.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{fields, placeholders};
use crate::model::reference::Reference;
use crate::model::versions::{self, Range};
use crate::util::error::{Error, Result};

/// An operator, and the images that it starts although no manifest names them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    /// The operator's own image. With a tag or a digest, the entry is for that version alone.
    pub image: Vec<String>,
    /// Limits the entry to the operator's tags in a range of versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub semver: Option<String>,
    /// The images that it starts. `${tag}` is its own tag. `[]` says that it starts only what manifests name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts: Option<Vec<String>>,
    /// Like `starts`, for images that it starts unless a setting in the operator's own file names another tag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub defaults: Vec<String>,
    /// The value of `${version}`, or of several names, for each tag of the operator or range of tags.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, Versions>,
    /// The images that it starts for each custom resource of some kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceRule>,
    /// Variables and flags of the operator that change what it starts. One that is set leaves it unresolved.
    /// A name may have one `*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubt_if_set: Vec<String>,
}

/// The versions of the images that one release of an operator starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a version, or `name: version` lines")]
pub enum Versions {
    One(String),
    Named(BTreeMap<String, String>),
}

/// What an operator starts for each custom resource of some kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceRule {
    /// `Pooler`, or with its API group `Pooler.postgresql.cnpg.io`.
    pub kind: Vec<String>,
    /// Only for the resource of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Only if each of these holds: `spec.backup` is set and not switched off, or `spec.mode=sidecar`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<String>,
    /// Only if none of these holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unless: Vec<String>,
    /// The images. `${spec.version|version}` is the first of these that has a value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<String>,
    /// Why the images of such a resource cannot be told. It leaves the operator unresolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

impl Operator {
    /// Fails if the entry could never be used.
    pub fn check(&self) -> Result<()> {
        if self.image.is_empty() {
            return Err(Error::invalid("an operator needs `image:`"));
        }
        if self.starts.is_none() && !self.starts_anything() {
            return Err(Error::invalid("this entry does not say what the operator starts")
                .hint("list the images under `starts:`, or write `starts: []` if there are none"));
        }
        for image in &self.image {
            image.parse::<Reference>()?;
        }
        for range in self.semver.iter().chain(self.versions.keys().filter(|key| is_range(key))) {
            Range::parse(range)?;
        }
        let of_resources = self.resources.iter().flat_map(|rule| &rule.starts);
        for pattern in self.starts.iter().flatten().chain(&self.defaults).chain(of_resources) {
            placeholders::check(pattern)?;
        }
        for rule in &self.resources {
            if rule.kind.is_empty() {
                return Err(Error::invalid("an entry under `resources:` needs `kind:`"));
            }
            let is_word = |part: &str| {
                !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            };
            if let Some(wrong) = rule.kind.iter().find(|kind| !kind.split('.').all(is_word)) {
                return Err(Error::invalid(format!("`{wrong}` is not a kind"))
                    .hint("write it like `Pooler` or `Pooler.postgresql.cnpg.io`"));
            }
            if let Some(wrong) = rule.when.iter().chain(&rule.unless).find(|path| !path.starts_with("spec."))
            {
                return Err(Error::invalid(format!("`{wrong}` is not the path of a field"))
                    .hint("write it like `spec.backup.enabled` or `spec.mode=sidecar`"));
            }
            let conditions = rule.when.iter().chain(&rule.unless).map(String::as_str);
            let unanswerable = conditions.filter(|condition| !fields::can_answer(condition));
            let read = rule.starts.iter().flat_map(|pattern| placeholders::fields_in(pattern));
            if let Some(wrong) =
                unanswerable.chain(read.filter(|path| !fields::may_choose_an_image(path))).next()
            {
                return Err(Error::invalid(format!("`{wrong}` reads a field that is not kept, since it may be secret"))
                    .hint("use a switch, or a field whose name ends in `image`, `version`, `tag` or `mode`; or list the image under `starts:`"));
            }
        }
        Ok(())
    }

    /// The repositories of the operator's own images.
    pub fn repositories(&self) -> impl Iterator<Item = String> {
        self.image.iter().filter_map(|image| Some(image.parse::<Reference>().ok()?.repo()))
    }

    /// Whether the entry is for this very version of an image.
    pub fn fits(&self, image: &Reference) -> bool {
        let in_range = self.semver.as_ref().is_none_or(|range| is_in(range, image));
        in_range && self.image.iter().any(|own| names(own, image))
    }

    pub fn starts_anything(&self) -> bool {
        !(self.starts.as_ref().is_none_or(Vec::is_empty)
            && self.defaults.is_empty()
            && self.resources.is_empty())
    }

    /// The value that `versions` gives `name` for this version of the operator.
    pub fn version(&self, name: &str, image: &Reference) -> Option<&str> {
        let tag = image.tag.as_deref()?;
        let own_release = release(tag);
        let is_same_release = |key: &str| own_release.is_some() && release(key) == own_release;
        let exact = self.versions.get(tag);
        let alike = self.versions.iter().filter(|(key, _)| is_same_release(key));
        let ranges = self.versions.iter().filter(|(key, _)| is_range(key) && is_in(key, image));
        let mut fitting = exact.into_iter().chain(alike.chain(ranges).map(|(_, versions)| versions));
        fitting.find_map(|versions| match versions {
            Versions::One(version) => (name == "version").then_some(version.as_str()),
            Versions::Named(versions) => versions.get(name).map(String::as_str),
        })
    }
}

/// Whether `written`, which may have a tag or a digest, stands for `image`.
fn names(written: &str, image: &Reference) -> bool {
    let Ok(own) = written.parse::<Reference>() else { return false };
    // A name without a tag is parsed as `latest`, so the text must tell whether it has one.
    let has_version = written.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    let is_same_version = match own.digest {
        Some(digest) => image.digest == Some(digest),
        None => own.tag == image.tag,
    };
    own.repo() == image.repo() && (!has_version || is_same_version)
}

fn is_range(key: &str) -> bool {
    key.starts_with(['<', '>', '=', '^', '~'])
}

fn is_in(range: &str, image: &Reference) -> bool {
    let release = image.tag.as_deref().and_then(release);
    release.is_some_and(|release| Range::parse(range).is_ok_and(|range| range.matches(&release)))
}

/// The release that a tag is a build of, such as `1.2.0` for `v1.2.0-distroless`.
fn release(tag: &str) -> Option<String> {
    // A commit's id or a date is no version, although it may be all digits.
    let version = versions::parse(tag).filter(|_| tag.contains('.') || tag.len() < 5)?;
    Some(format!("{}.{}.{}", version.major, version.minor, version.patch))
}
