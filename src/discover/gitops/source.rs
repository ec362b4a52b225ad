//! A *source* is something other than an image that a cluster fetches in order to deploy: a Helm chart, an
//! OCI artifact, a Git revision or a file.
//!
//! Flux, Argo CD and Kustomize each spell these in their own way. This file brings them into one form, in
//! which they are mirrored and noted in the lock file.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// What kind of thing a [`Source`] is, which decides how its URL is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceType {
    /// The URL is the repository's URL, a slash and the chart's name.
    Chart,
    /// An OCI artifact. The URL ends in a tag or digest, unless the source's version is a range.
    Artifact,
    Git,
    File,
    /// A chart from a list. It has its label in place of a URL.
    Listed,
}

/// Something that a deployment fetches. It holds no secret, so a lock can keep it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub kind: SourceType,
    pub url: String,
    /// A version, a range of versions, or a Git revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A regular expression that the tags in a range must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Whether the cluster checks its signature.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub signed: bool,
    /// The media type of the layer that is read, if that is not an artifact's chart or first layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
}

impl Source {
    fn new(kind: SourceType, url: String, version: Option<&str>) -> Result<Self> {
        let source =
            Self { kind, url, version: version.map(str::to_owned), filter: None, signed: false, layer: None };
        filled(&source.to_string())?;
        Ok(source)
    }

    pub fn listed(label: String) -> Self {
        Self { kind: SourceType::Listed, url: label, version: None, filter: None, signed: false, layer: None }
    }

    /// A repository with no scheme is a registry, as Argo CD reads it.
    pub fn chart(repository: &str, name: &str, version: Option<&str>) -> Result<Self> {
        let url = format!("{}/{name}", repository.trim_end_matches('/'));
        let url = if url.starts_with("oci://") || !url.contains("://") { oci(&url)? } else { http(&url)? };
        Self::new(SourceType::Chart, url, version.filter(|version| *version != "*"))
    }

    /// `selector` is a tag, a digest or a range.
    pub fn artifact(url: &str, selector: &str) -> Result<Self> {
        let is_tag = crate::model::reference::is_tag(selector) && !selector.ends_with(".x");
        if is_tag || selector.starts_with("sha256:") {
            Self::exact_artifact(url, selector)
        } else {
            Self::range(url, selector)
        }
    }

    /// `selector` is a tag or a digest, and never a range.
    pub fn exact_artifact(url: &str, selector: &str) -> Result<Self> {
        let separator = if selector.contains(':') { '@' } else { ':' };
        Self::new(SourceType::Artifact, format!("{}{separator}{selector}", oci(url)?), None)
    }

    pub fn range(url: &str, range: &str) -> Result<Self> {
        crate::model::versions::Range::parse(range)?;
        Self::new(SourceType::Artifact, oci(url)?, Some(range))
    }

    /// An SSH URL is turned into an HTTPS one.
    pub fn git(url: &str, revision: &str) -> Result<Self> {
        Self::new(SourceType::Git, http(&as_https(url))?, Some(revision))
    }

    pub fn file(url: &str) -> Result<Self> {
        Self::new(SourceType::File, http(url)?, None)
    }

    /// A chart's repository and name.
    pub fn split(&self) -> (&str, &str) {
        self.url.rsplit_once('/').unwrap_or(("", &self.url))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url)?;
        if let Some(version) = &self.version {
            write!(formatter, " {version}")?;
        }
        Ok(())
    }
}

/// Fails if `text` still has a variable in it.
fn filled(text: &str) -> Result<&str> {
    if ["${", "{{", "%{"].iter().any(|mark| text.contains(mark)) {
        return Err(Error::failed(format!("`{}` has a variable in it", excerpt(text, 200))));
    }
    Ok(text)
}

fn http(text: &str) -> Result<String> {
    let url: HttpUrl = filled(text)?.parse()?;
    if url.expose().query().is_some() {
        return Err(Error::failed(format!("{url} has a query, which may be a secret")));
    }
    Ok(url.to_string().trim_end_matches('/').to_owned())
}

fn oci(text: &str) -> Result<String> {
    Ok(format!("oci://{}", filled(text)?.trim_end_matches('/').parse::<Reference>()?.repo()))
}

/// Turns `ssh://git@host:22/path`, `git@host:path` and `host/path` into `https://host/path`.
pub fn as_https(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    if !matches!(scheme, "" | "ssh" | "git") {
        return url.to_owned();
    }
    let rest = rest.split_once('@').filter(|(user, _)| !user.contains('/')).map_or(rest, |(_, rest)| rest);
    let (host, path) =
        rest.split_once(if scheme.is_empty() { &[':', '/'][..] } else { &['/'] }).unwrap_or((rest, ""));
    let host = host.split(':').next().unwrap_or(host);
    let path = path.trim_start_matches('/');
    // Some services have another host for SSH, and Azure DevOps has another path too.
    match (host, &Vec::from_iter(path.splitn(4, '/'))[..]) {
        ("ssh.dev.azure.com" | "vs-ssh.visualstudio.com", ["v3", organization, project, rest]) => {
            format!("https://dev.azure.com/{organization}/{project}/_git/{rest}")
        }
        ("ssh.github.com" | "altssh.gitlab.com" | "altssh.bitbucket.org", _) => {
            format!("https://{}/{path}", host.split_once('.').map_or(host, |(_, domain)| domain))
        }
        _ => format!("https://{host}/{path}"),
    }
}

/// Whether a revision looks like a commit, a tag, a version or a range of versions, and not like a branch.
pub fn is_fixed(revision: &str) -> bool {
    let commit = revision.len() >= 7 && revision.bytes().all(|digit| digit.is_ascii_hexdigit());
    commit || revision.starts_with("refs/tags/") || crate::model::versions::Range::parse(revision).is_ok()
}

/// Parses a Kustomization's remote resource into its source and the path inside that source.
pub fn of_resource(text: &str) -> Result<(Source, String)> {
    let text = text.strip_prefix("git::").unwrap_or(text);
    let (url, query) = text.split_once('?').unwrap_or((text, ""));
    let revision =
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "ref" || key == "version");
    let url = as_https(url);
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let marked = rest.split_once("//").or_else(|| rest.split_once(".git/"));
    if marked.is_none()
        && revision.is_none()
        && ([".yaml", ".yml", ".json"].iter().any(|end| rest.ends_with(end)) || rest.contains("/releases/"))
    {
        return Ok((Source::file(text)?, String::new()));
    }
    // With no mark, the repository is the host's first two segments, or what Azure puts after `_git`.
    let segments = rest.split('/').position(|segment| segment == "_git").map_or(3, |index| index + 2);
    let by_count = || {
        rest.match_indices('/')
            .nth(segments - 1)
            .map_or((rest, ""), |(index, _)| (&rest[..index], &rest[index + 1..]))
    };
    let (repository, path) = marked.unwrap_or_else(by_count);
    let revision = revision.as_ref().map_or("HEAD", |(_, revision)| revision);
    Ok((Source::git(&format!("{scheme}://{repository}"), revision)?, path.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_remote_resource_gives_its_repository_and_path() {
        for (written, source, path) in [
            ("https://git.example/a/b//c/d?ref=v1&timeout=9", "https://git.example/a/b v1", "c/d"),
            ("git.example/a/b/c?version=main", "https://git.example/a/b main", "c"),
            ("git@git.example:a/b.git/c", "https://git.example/a/b HEAD", "c"),
            ("git::ssh://git@git.example:22/a/b/c//d", "https://git.example/a/b/c HEAD", "d"),
            ("https://git.example/org/team/_git/b/c", "https://git.example/org/team/_git/b HEAD", "c"),
            ("git@ssh.dev.azure.com:v3/org/team/b//c", "https://dev.azure.com/org/team/_git/b HEAD", "c"),
            ("ssh://git@ssh.github.com:443/a/b/c", "https://github.com/a/b HEAD", "c"),
            ("https://me:secret@files.example/a/b/all.yaml", "https://files.example/a/b/all.yaml", ""),
        ] {
            let (found, inside) = of_resource(written).unwrap();
            assert_eq!((found.to_string().as_str(), inside.as_str()), (source, path), "{written}");
        }
    }
}
