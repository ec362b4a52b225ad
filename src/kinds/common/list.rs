//! A list as it is written. Every reader yields this, and the JSON Schema is made from it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{Entry, PerArch, Short};
use crate::util::yaml::At;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct whose keys are all optional, and are left out when they have no value.
macro_rules! keys {
    ($(#[$about:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$meta])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
        }
    };
}

keys! {
    /// A stowage requirements list.
    List {
        /// The architectures to fetch when `--arch` is not given.
        architectures: Vec<At<String>>,
        /// Places to try first, by the prefix of an image or URL; `*` matches all.
        mirrors: BTreeMap<String, Vec<At<String>>>,
        /// Values for `${name}` in every component.
        vars: BTreeMap<String, At<String>>,
        /// What to fetch, in named groups. Components of one name merge.
        components: BTreeMap<String, Component>,
        /// The repositories that packages come from.
        distros: BTreeMap<String, At<Distro>>,
        /// Findings that preflight shows but does not fail on.
        waivers: Vec<At<Waiver>>,
    }
}

keys! {
    /// A group of artifacts that are installed together.
    Component {
        /// Components that `--component` brings along with this one.
        depends_on: Vec<At<String>>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Values for `${name}` in this component.
        vars: BTreeMap<String, At<String>>,
        images: Vec<Entry<Image>>,
        files: Vec<Entry<File>>,
        charts: Vec<At<Chart>>,
        /// Packages, by the name of their distro.
        packages: BTreeMap<String, Vec<Entry<Package>>>,
        /// Paths or URLs of manifests whose images are needed too.
        manifests: Vec<At<String>>,
    }
}

keys! {
    /// A container image.
    Image {
        /// `[registry/]repository[:tag][@sha256:digest]`
        #[serde(rename = "ref")]
        reference: String,
        /// Takes the repository's tags that match, in place of one tag.
        tags: Option<Tags>,
        /// Other references to try in order. The image is also served under these names.
        alternates: Vec<At<String>>,
        /// The digest of the index or of a manifest.
        digest: PerArch,
        /// The SHA-1 of the tar that `crane pull --format=tarball` writes.
        sha1: PerArch,
        /// The SHA-1 of crane's legacy tar, which cannot be checked and is reported so.
        legacy_sha1: PerArch,
        /// When no source has the pinned bytes, take what the tag gives now, with a warning.
        allow_mismatch: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Also fetch the other platforms' manifests, so that the tag keeps upstream's digest.
        keep_digest: bool,
        /// Also fetch signatures, attestations and SBOMs.
        referrers: bool,
        verify: Option<Verify>,
    }
}

keys! {
    /// A choice among a repository's tags. With no key, it is every tag.
    Tags {
        /// A version range, such as `>=1.30`.
        semver: Option<String>,
        /// A regular expression that a tag must contain a match of.
        regex: Option<String>,
        /// Only this many, the highest versions first.
        latest: Option<u32>,
    }
}

keys! {
    /// Makes `download` check the image's cosign signature.
    Verify {
        /// The path or URL of the public key.
        key: String,
    }
}

keys! {
    /// A file, served under its URL.
    File {
        url: String,
        /// Other URLs to try in order.
        alternates: Vec<Entry<Alternate>>,
        sha256: PerArch,
        sha512: PerArch,
        /// A file that has the checksum, alone or as `sha256sum` prints it.
        checksum_url: Option<String>,
        /// The checksum is of this member of the archive, and not of the archive.
        checksum_of: Option<String>,
        /// When no source has the pinned bytes, take what the URL gives now, with a warning.
        allow_mismatch: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Its path under `/epirepo/`, if that is not `files/<basename>`.
        epirepo: Option<String>,
    }
}

keys! {
    /// Another place to get a file.
    Alternate {
        url: String,
        /// For a copy whose bytes differ from the original's.
        sha256: PerArch,
    }
}

keys! {
    /// A Helm chart: `repo` and `name`, `ref`, or `url`.
    Chart {
        /// The URL of a Helm repository.
        repo: Option<String>,
        name: Option<String>,
        /// `oci://registry/path/name`
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// The URL of a chart's archive.
        url: Option<String>,
        /// A version or a range. Without it, the highest release is pinned.
        version: Option<String>,
        /// Other values of `repo`, `ref` or `url` to try in order.
        alternates: Vec<At<String>>,
        /// The checksum of the chart's archive.
        sha256: Option<String>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

keys! {
    /// A deb or rpm package: `name`, or `url` with its checksum.
    Package {
        /// A name, with a version pattern as apt or dnf spells it.
        name: Option<String>,
        url: Option<String>,
        sha256: PerArch,
        /// Leave out what it depends on.
        no_deps: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DistroType {
    Deb,
    Rpm,
}

keys! {
    /// A distribution's repositories. Distros of one name merge.
    Distro {
        #[serde(rename = "type")]
        kind: Option<DistroType>,
        /// Also fetch recommended packages and weak dependencies.
        recommends: bool,
        repos: Vec<At<Repo>>,
    }
}

keys! {
    /// A deb or rpm repository.
    Repo {
        url: String,
        /// Other URLs to try in order.
        alternates: Vec<At<String>>,
        /// Only for these architectures.
        arch: Vec<At<String>>,
        /// deb: the suites; none, or one that ends in `/`, for a flat repository.
        suites: Vec<String>,
        /// deb: the components; `main` by default.
        components: Vec<String>,
        /// Paths or URLs of the OpenPGP keys that sign it.
        keys: Vec<At<String>>,
        /// Use it without checking a signature.
        trusted: bool,
        /// rpm: its packages are not hidden by modules of the same name.
        module_hotfixes: bool,
    }
}

keys! {
    /// A finding to let pass.
    Waiver {
        /// A glob over the finding's name.
        #[serde(rename = "match")]
        pattern: String,
        /// Why it is acceptable.
        reason: String,
        /// Only for these architectures.
        arch: Vec<At<String>>,
    }
}

impl Short for Image {
    fn from_short(reference: &str) -> Self {
        Self { reference: reference.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.reference
    }
}

impl Short for File {
    fn from_short(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.url
    }
}

impl Short for Alternate {
    fn from_short(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.url
    }
}

impl Short for Package {
    fn from_short(name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    fn short(&self) -> &str {
        self.name.as_deref().unwrap_or("")
    }
}
