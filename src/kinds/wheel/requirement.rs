//! A *requirement* is one dependency of a Python package (PEP 508), such as `lib[socks] >=2; os_name == "posix"`.

use std::str::FromStr;
use std::sync::LazyLock;

use pep440_rs::{Version, VersionSpecifier};
use regex::Regex;

use super::pylock::normalize;
use super::target;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// One dependency of a package, or of its build.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub project: String,
    /// The optional parts of the project that it asks for, by their normalized names.
    pub extras: Vec<String>,
    specifiers: Vec<VersionSpecifier>,
    /// Set for `name @ URL`, which a client fetches from that URL and never from an index.
    pub is_by_url: bool,
    /// The condition under which it applies.
    pub marker: Option<String>,
    /// How messages show it. It has no URL, which may hold a token.
    pub shown: String,
}

impl Requirement {
    /// Whether a version meets it.
    pub fn admits(&self, version: &Version) -> bool {
        self.specifiers.iter().all(|specifier| target::admits(specifier, version))
    }

    /// Whether every client would choose a pre-release for it, if no pin told it to.
    pub fn takes_pre_releases(&self) -> bool {
        self.specifiers.is_empty() || self.specifiers.iter().any(VersionSpecifier::any_prerelease)
    }
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text.trim()).ok_or_else(|| {
            Error::failed(format!("`{}` is not a requirement (PEP 508)", excerpt(text.trim(), 200)))
        })
    }
}

fn parse(text: &str) -> Option<Requirement> {
    // A URL may hold a `;`, so the marker after a URL needs a space before it.
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?s)^(?<name>[A-Za-z0-9][A-Za-z0-9._-]*)\s*(?:\[(?<extras>[A-Za-z0-9._,\s-]*)\])?\s*",
            r"(?:(?<url>@\s*\S+)\s*|(?<versions>[^;@]*))(?:;(?<marker>.*))?$"
        ))
        .ok()
    });
    let parts = FORM.as_ref()?.captures(text)?;
    let part = |name: &str| parts.name(name).map(|found| found.as_str().trim());
    let marker = part("marker");
    if !marker.is_none_or(target::is_marker) {
        return None;
    }
    let versions = part("versions").unwrap_or_default();
    let versions = versions.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(versions);
    let specifiers = items(versions).map(|item| item.parse().ok()).collect::<Option<_>>()?;
    let project = normalize(part("name")?);
    let extras = Vec::from_iter(items(part("extras").unwrap_or_default()).map(normalize));
    let brackets = if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
    Some(Requirement {
        shown: excerpt(&format!("{project}{brackets}{versions}"), 200),
        project,
        extras,
        specifiers,
        is_by_url: part("url").is_some(),
        marker: marker.map(str::to_owned),
    })
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
