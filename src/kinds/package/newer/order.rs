//! How far apart two versions of a package are. Which is the newer one is for [`Format::compare`] to say.
//!
//! A version is `[epoch:]upstream[-revision]`, in both formats.

use crate::kinds::package::Format;
use crate::kinds::package::rpm::version::split;
use crate::versions::Step;

/// A first number from here on is a date, as in `tzdata 2025b`.
const FIRST_DATE: u64 = 1000;

/// Whether a package's version is that of a cluster's Kubernetes.
pub fn is_kubernetes(name: &str) -> bool {
    ["kubeadm", "kubelet", "kubectl"].contains(&name)
}

/// The numbers that the upstream version starts with.
pub fn numbers(version: &str) -> Vec<u64> {
    let upstream = split(version).1;
    let end =
        upstream.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(upstream.len());
    upstream[..end].split('.').map_while(|number| number.parse().ok()).collect()
}

/// The step from one version to a newer one. Dates have no steps, so a later one counts as a patch.
pub fn step(from: &str, to: &str) -> Step {
    let from = numbers(from);
    let to = numbers(to);
    if from.first().is_some_and(|first| *first >= FIRST_DATE) {
        Step::Patch
    } else if from.first() != to.first() {
        Step::Major
    } else if from.get(1).unwrap_or(&0) != to.get(1).unwrap_or(&0) {
        Step::Minor
    } else {
        Step::Patch
    }
}

/// Whether `to` lies beyond the minor version that follows that of `from`.
pub fn skips_a_minor(from: &str, to: &str) -> bool {
    let minor = |version| numbers(version).get(1).copied().unwrap_or(0);
    step(from, to) == Step::Major || minor(to) > minor(from).saturating_add(1)
}

/// Whether the version says that it is not a release yet, as `1.2.0~rc1-1` does.
pub fn is_pre_release(version: &str) -> bool {
    let version = version.to_ascii_lowercase();
    ["~alpha", "~beta", "~rc", "~pre", "~dev"].iter().any(|mark| version.contains(mark))
}

/// A version without the `+b1` by which Debian counts the rebuilds of each architecture apart.
pub fn without_rebuild(format: Format, version: &str) -> &str {
    match version.rsplit_once("+b") {
        Some((source, count)) if format == Format::Deb && count.parse::<u32>().is_ok() => source,
        _ => version,
    }
}

pub fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

/// The version in a [`Format::file_name`], which has no epoch.
pub fn version_in(format: Format, file: &str) -> &str {
    let file = file.rsplit('/').next().unwrap_or(file);
    let rest = file.get(format.name_of(file).len() + 1..).unwrap_or_default();
    let cut = match format {
        Format::Deb => rest.rsplit_once('_'),
        Format::Rpm => rest.trim_end_matches(".rpm").rsplit_once('.'),
    };
    cut.map_or(rest, |(version, _)| version)
}
