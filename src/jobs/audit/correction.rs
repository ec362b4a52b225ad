//! Gives a Go program that does not know its own version the one that its list gives.
//!
//! Go writes a *pseudo-version*, such as `v0.0.0-20251211010905-653947db198f`, into a program that was not built
//! at a tag. That sorts before every release, so it matches advisories that were fixed long ago and misses new ones.
//! The *listed version* is the one in an image's tag or a file's URL. It says nothing of the helpers that lie
//! beside a program, so only a program that has the record's name takes it.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use crate::contents::Package;
use crate::model::versions;
use crate::store::Artifact;

const KUBERNETES: &str = "k8s.io/kubernetes";

#[allow(clippy::unwrap_used, reason = "the pattern is constant, and tested")]
static PSEUDO_VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[-.]\d{14}-[0-9a-f]{12}").unwrap());
#[allow(clippy::unwrap_used, reason = "the pattern is constant, and tested")]
static RELEASE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+\.\d+\.\d+(-(alpha|beta|rc)\.?\d+)?").unwrap());

/// The version to match by, for each of a subject's packages that needs another, by its position.
pub fn corrections(record: &Artifact, packages: &[Package]) -> HashMap<usize, String> {
    let listed = Listed::of(record);
    let mut corrected = HashMap::new();
    let go_modules = packages.iter().enumerate().filter(|(_, package)| package.purl_type() == Some("golang"));
    for (position, program) in go_modules.clone().filter(|(_, package)| package.is_main_module) {
        let mut version = versions::parse(&program.version).filter(|_| !is_made_up(&program.version));
        if let (None, Some(listed)) = (&version, &listed)
            && listed.is_about(program)
        {
            corrected.insert(position, format!("v{}", listed.version));
            version = Some(listed.version.clone());
        }
        // Kubernetes 1.N.P builds its libraries from its own tree, and publishes them as 0.N.P.
        let Some(version) = version.filter(|_| program.name == KUBERNETES) else { continue };
        for (position, library) in go_modules.clone().filter(|(_, package)| !package.is_main_module) {
            if library.location == program.location
                && library.name.starts_with("k8s.io/")
                && has_none(&library.version)
            {
                corrected.insert(position, format!("v0.{}.{}", version.minor, version.patch));
            }
        }
    }
    corrected
}

/// Whether a program's version does not tell which releases came before it.
pub fn is_before_all_releases(package: &Package) -> bool {
    let number = package.version.split(['-', '+']).next().unwrap_or_default();
    package.is_main_module && number.ends_with(".0.0") && is_made_up(&package.version)
}

fn is_made_up(version: &str) -> bool {
    has_none(version) || PSEUDO_VERSION.is_match(version) || version.starts_with("v0.0.0-")
}

fn has_none(version: &str) -> bool {
    !version.contains(|character: char| ('1'..='9').contains(&character))
}

/// What a record's name says of its program.
struct Listed {
    /// The last part of the repository or of the URL.
    name: String,
    version: Version,
}

impl Listed {
    /// `None` unless the name has exactly one version of three numbers.
    fn of(record: &Artifact) -> Option<Self> {
        let (path, versioned) = match record.name.split_once("://") {
            Some((_, url)) => {
                let (_, path) = url.split('?').next()?.split_once('/')?;
                (path, path)
            }
            None => record.name.split('@').next()?.rsplit('/').next()?.split_once(':')?,
        };
        let mut found = RELEASE.find_iter(versioned).map(|found| found.as_str());
        let first = found.next()?;
        if found.any(|other| other != first) {
            return None;
        }
        Some(Self { name: path.rsplit('/').next()?.to_lowercase(), version: Version::parse(first).ok()? })
    }

    /// Whether the record is named after the program or its project, and the version can be one of its module.
    fn is_about(&self, program: &Package) -> bool {
        let segments = Vec::from_iter(program.name.split('/'));
        let is_on_forge = ["github.com", "gitlab.com", "codeberg.org"].contains(&segments[0]);
        let project = segments.get(if is_on_forge { 2 } else { 1 }).copied();
        let file = program.location.as_deref().and_then(|path| path.rsplit('/').next());
        let has_name = [project, file].into_iter().flatten().any(|name| self.is_named_after(name));
        // A module's path ends in its major version from 2 on.
        let major = segments.last().and_then(|last| last.strip_prefix('v')?.parse::<u64>().ok());
        let fits_path = major.map_or(self.version.major < 2, |major| major == self.version.major);
        // A pseudo-version such as v1.2.4-0.2025… follows a release, and the program is no older than that.
        let is_older = versions::parse(&program.version).is_some_and(|own| self.version < own);
        has_name && fits_path && !is_older
    }

    /// `etcd-v3.6.5-linux-amd64.tar.gz` is named after `etcd`, and `etcd-backup` is not.
    fn is_named_after(&self, name: &str) -> bool {
        let Some(rest) = self.name.strip_prefix(&name.to_lowercase()) else { return false };
        let Some(rest) = rest.strip_prefix(['-', '_', '.']) else { return rest.is_empty() };
        rest.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
            || ["linux", "amd64", "arm", "x86", "aarch64", "tar", "tgz", "zip", "gz"]
                .iter()
                .any(|word| rest.starts_with(word))
    }
}
