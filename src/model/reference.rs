//! Image references, parsed once and fully qualified.

use std::fmt;
use std::str::FromStr;

use super::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

pub const DOCKER_HUB: &str = "docker.io";

/// The registry name for artifacts that have no upstream registry: charts and pushed images.
pub const LOCAL: &str = "localhost";

/// `registry/repository[:tag][@digest]`, with a tag, a digest or both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    /// `registry/repository`
    pub fn repo(&self) -> String {
        [&self.registry, "/", &self.repository].concat()
    }

    /// The name in a store or lock: by tag where there is one, else by digest.
    pub fn name(&self) -> String {
        match &self.tag {
            Some(tag) => [&self.registry, "/", &self.repository, ":", tag].concat(),
            None => self.to_string(),
        }
    }

    /// Whether a pull of this may be a pull of `other`: by its digest if both have one, and otherwise by its tag.
    pub fn may_be(&self, other: &Self) -> bool {
        let is_same_version = match self.digest.zip(other.digest) {
            Some((own, others)) => own == others,
            None => self.tag == other.tag,
        };
        is_same_version && self.repository == other.repository && self.registry == other.registry
    }

    /// Whether their [`Reference::name`]s are equal.
    pub fn same_name(&self, other: &Self) -> bool {
        (&self.repository, &self.tag, &self.registry) == (&other.repository, &other.tag, &other.registry)
            && (self.tag.is_some() || self.digest == other.digest)
    }

    /// What to ask a registry for: the digest where there is one, else the tag.
    pub fn selector(&self) -> String {
        self.digest.map_or_else(|| self.tag.clone().unwrap_or_default(), |digest| digest.to_string())
    }

    /// The repository's exact path on a stowage server: `quay.io/calico/cni`, `host_5000/app`.
    pub fn exact_path(&self) -> String {
        format!("{}/{}", host_segment(&self.registry), self.repository)
    }

    #[must_use]
    pub fn with_tag(&self, tag: &str) -> Self {
        Self { tag: Some(tag.into()), digest: None, ..self.clone() }
    }

    #[must_use]
    pub fn with_digest(&self, digest: Digest) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }
}

/// A registry's host as one path segment. A segment may not hold a colon, so `host:5000` becomes
/// `host_5000`.
pub fn host_segment(registry: &str) -> String {
    registry.replace(':', "_").replace(['[', ']'], "")
}

/// `host:5000` for the segment `host_5000`.
pub fn with_port(segment: &str) -> String {
    match segment.rsplit_once('_') {
        Some((host, port)) if port.parse::<u16>().is_ok() => format!("{host}:{port}"),
        _ => segment.to_owned(),
    }
}

/// A registry's host in lower case, with Docker Hub's aliases replaced by `docker.io`.
pub fn canonical_registry(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    match host.as_str() {
        "index.docker.io" | "registry-1.docker.io" | "registry.hub.docker.com" => DOCKER_HUB.into(),
        _ => host,
    }
}

/// Whether a name's first segment is a registry, by Docker's rule.
pub fn is_registry(segment: &str) -> bool {
    segment.contains(['.', ':']) || segment == "localhost"
}

/// Whether `tag` fits the distribution spec's grammar for tags.
pub fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// Whether `path` fits the distribution spec's grammar for repositories.
pub fn is_repository(path: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    // Between letters and digits may stand one `.`, one or two `_`, or any number of `-`.
    let separator =
        |between: &str| matches!(between, "." | "_" | "__") || between.bytes().all(|byte| byte == b'-');
    path.len() <= 255
        && path.split('/').all(|segment| {
            segment.starts_with(plain) && segment.ends_with(plain) && segment.split(plain).all(separator)
        })
}

/// Whether `text` is `host[:port]`.
pub fn is_host(text: &str) -> bool {
    // The last colon of a bare `[::1]` is part of the address.
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    port.is_none_or(|port| !port.starts_with('+') && port.parse::<u16>().is_ok())
        && address.map_or_else(
            || host.split('.').all(label),
            |address| address.parse::<std::net::Ipv6Addr>().is_ok(),
        )
}

/// Takes what Docker takes, and a `docker://` or `oci://` prefix. No tag or digest means `latest`.
impl FromStr for Reference {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        let bad = |why: &str| {
            Error::invalid(format!("`{}` is not an image reference: {why}", excerpt(typed, 200)))
                .hint("write it as [registry/]repository[:tag][@sha256:digest]")
        };
        let text =
            ["docker://", "oci://"].iter().find_map(|prefix| typed.strip_prefix(prefix)).unwrap_or(typed);
        if text.contains("://") {
            return Err(bad("it is a URL"));
        }
        if text.contains(char::is_whitespace) {
            return Err(bad("it has a space in it"));
        }
        let (text, digest) = match text.split_once('@') {
            Some((text, digest)) => {
                let digest = digest.parse().map_err(|_| bad("`@` needs `sha256:` and 64 hex digits"))?;
                (text, Some(digest))
            }
            None => (text, None),
        };
        // A colon with a slash after it is that of the registry's port.
        let (name, tag) = match text.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (text, digest.is_none().then_some("latest")),
        };
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err(bad("a tag is 1 to 128 letters, digits, `_`, `.` and `-`"));
        }
        let (registry, path) = match name.split_once('/') {
            Some((host, path)) if is_registry(host) => (canonical_registry(host), path),
            _ => (DOCKER_HUB.to_owned(), name),
        };
        if !is_host(&registry) {
            return Err(bad("the registry is not a host name"));
        }
        if !is_repository(path) {
            return Err(bad("a repository is lower-case letters and digits, joined by `/`, `.`, `_` or `-`"));
        }
        // Docker Hub keeps its official images, such as `nginx`, below `library/`.
        let official = registry == DOCKER_HUB && !path.contains('/');
        let repository = if official { format!("library/{path}") } else { path.to_owned() };
        Ok(Self { registry, repository, tag: tag.map(str::to_owned), digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

impl serde::Serialize for Reference {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_become_fully_qualified() {
        for (typed, full) in [
            ("registry:2.8.0", "docker.io/library/registry:2.8.0"),
            (" docker://rook/ceph ", "docker.io/rook/ceph:latest"),
            ("index.docker.io/busybox:1.32", "docker.io/library/busybox:1.32"),
            ("Quay.IO/calico/cni:V3", "quay.io/calico/cni:V3"),
            ("localhost/app", "localhost/app:latest"),
            ("[::1]:5000/a/b:1", "[::1]:5000/a/b:1"),
        ] {
            assert_eq!(typed.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn what_is_no_reference_is_refused() {
        for typed in
            ["", "a b", "Rook/ceph", "a:", "a//b", "../a", "a@sha256:1", "https://a.io/b", "a.io:x/b"]
        {
            assert!(typed.parse::<Reference>().is_err(), "{typed}");
        }
        let error = "https://me:secret@a.io/b".parse::<Reference>().unwrap_err();
        assert!(!error.message.contains("secret"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_an_independent_parser(
            typed in "([a-z]{1,4}\\.io(:[1-9][0-9]{2})?/)?[a-z0-9]{1,4}([-_/][a-z0-9]{1,3}){0,3}(:[A-Za-z0-9_][a-z0-9.-]{0,6})?"
        ) {
            let theirs: oci_client::Reference = typed.parse().unwrap();
            prop_assert_eq!(typed.parse::<Reference>().unwrap().to_string(), theirs.whole());
        }

        #[test]
        fn what_parses_prints_as_itself(typed in "[a-bA0:/@._\\[\\]é -]{0,12}") {
            if let Ok(reference) = typed.parse::<Reference>() {
                prop_assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
            }
        }
    }
}
