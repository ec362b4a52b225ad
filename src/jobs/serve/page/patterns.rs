//! Makes one name of those that differ only in their architecture, so that they can share a row of the page.

use crate::discover::rancher::{Distribution, Release};
use crate::model::platform::Arch;
use crate::store::Artifact;

/// An artifact's name with its architecture replaced by `*`, if it has exactly one architecture.
pub fn without_arch(held: &Artifact) -> String {
    match held.arches.first() {
        Some(arch) if held.arches.len() == 1 => replace_arch(&held.name, *arch),
        _ => held.name.clone(),
    }
}

/// `name` with each word for `arch` replaced by `*`.
pub fn replace_arch(name: &str, arch: Arch) -> String {
    // The program of k3s has no such word for amd64.
    if let Some(release) = Release::of_url(Distribution::K3s, name)
        && name == release.program_url(arch)
    {
        return release.url("k3s*");
    }
    let short = (arch == Arch::Amd64).then_some("x64");
    let words = [arch.machine(), arch.deb_name(), arch.go_name()].into_iter().chain(short);
    words.fold(name.to_owned(), |name, word| name.replace(word, "*"))
}
