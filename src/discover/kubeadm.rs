//! The images and programs that each version of kubeadm needs, for `kubeadm: <version>` in a user's list.
//!
//! The tags of etcd, CoreDNS and pause are fixed in kubeadm's source code. A built-in table has them for the
//! known releases. For any other, `download` fetches kubeadm's `constants.go`, and this file reads them from
//! it.

use std::collections::BTreeMap;

use regex::Regex;
use semver::Version;

use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

pub const REGISTRY: &str = "registry.k8s.io";
/// The images whose tag is the version of Kubernetes.
pub const OWN: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
/// The images whose tag is set in kubeadm's source code.
pub const OTHERS: [&str; 3] = ["pause", "coredns/coredns", "etcd"];
pub const BINARIES: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
/// The systemd files that Kubernetes' manual installs, whatever the version.
pub const UNITS: [&str; 2] = [
    "https://raw.githubusercontent.com/kubernetes/release/v0.16.2/cmd/krel/templates/latest/kubelet/kubelet.service",
    "https://raw.githubusercontent.com/kubernetes/release/v0.16.2/cmd/krel/templates/latest/kubeadm/10-kubeadm.conf",
];

const TAG: &str = r#""(\w[\w.-]*)""#;

/// Each row has a minor version, a first and a last patch, and the tags of [`OTHERS`]. The tags change
/// between patches, so nothing is guessed for a patch that is in no row.
const KNOWN: [(u64, u64, u64, [&str; 3]); 11] = [
    (31, 0, 0, ["3.10", "v1.11.1", "3.5.15-0"]),
    (31, 1, 13, ["3.10", "v1.11.3", "3.5.15-0"]),
    (31, 14, 14, ["3.10", "v1.11.3", "3.5.24-0"]),
    (32, 0, 9, ["3.10", "v1.11.3", "3.5.16-0"]),
    (32, 10, 13, ["3.10", "v1.11.3", "3.5.24-0"]),
    (33, 0, 5, ["3.10", "v1.12.0", "3.5.21-0"]),
    (33, 6, 13, ["3.10", "v1.12.0", "3.5.24-0"]),
    (34, 0, 1, ["3.10.1", "v1.12.1", "3.6.4-0"]),
    (34, 2, 10, ["3.10.1", "v1.12.1", "3.6.5-0"]),
    (35, 0, 7, ["3.10.1", "v1.13.1", "3.6.6-0"]),
    (36, 0, 4, ["3.10.2", "v1.14.2", "3.6.8-0"]),
];

/// Parses a version of Kubernetes, with or without its `v`. Versions before 1.21 are refused, since CoreDNS
/// had another name in them.
pub fn version(text: &str) -> Result<Version> {
    let version = Version::parse(text.trim().trim_start_matches(['v', 'V'])).ok();
    version
        .filter(|version| version.major == 1 && version.minor >= 21 && version.build.is_empty())
        .ok_or_else(|| {
            Error::invalid(format!("`{}` is not a release of Kubernetes from 1.21 on", excerpt(text, 80)))
                .hint("give all three numbers, as in v1.34.3")
        })
}

/// The tags of [`OTHERS`], if this version is in the built-in table.
pub fn known(version: &Version) -> Option<[&'static str; 3]> {
    let row = KNOWN
        .iter()
        .find(|(minor, first, last, _)| *minor == version.minor && (*first..=*last).contains(&version.patch));
    row.filter(|_| version.pre.is_empty()).map(|row| row.3)
}

/// The reason that a store records for holding an image of this version.
pub fn reason(version: &Version) -> Vec<String> {
    vec![format!("kubeadm v{version}")]
}

pub fn constants_url(version: &Version) -> String {
    format!(
        "https://raw.githubusercontent.com/kubernetes/kubernetes/v{version}/cmd/kubeadm/app/constants/constants.go"
    )
}

/// Reads the tag of one of [`OTHERS`] from the text of kubeadm's `constants.go`.
pub fn tag_in(constants: &str, repository: &str, version: &Version) -> Result<String> {
    let (name, form) = match repository {
        "pause" => ("PauseVersion", TAG),
        "etcd" => ("SupportedEtcdVersion", r"map\[\w+\]string\s*\{([^}]*)\}"),
        _ => ("CoreDNSVersion", TAG),
    };
    let pattern = Regex::new(&format!(r"(?m)^\s*{name}\s*=\s*{form}")).ok();
    let value = pattern.and_then(|pattern| Some(pattern.captures(constants)?.get(1)?.as_str()));
    let tag = if repository == "etcd" { value.and_then(|table| etcd(table, version.minor)) } else { value };
    tag.map(Into::into).ok_or_else(|| {
        Error::failed(format!("it has no `{name}` for v{version} in a form that is known"))
            .hint("in place of `kubeadm:`, list what `kubeadm config images list` prints")
    })
}

/// Looks a minor version up in `SupportedEtcdVersion`, which kubeadm uses in preference to
/// `DefaultEtcdVersion`. For a version outside the table kubeadm takes the nearest row, so this gives up if
/// any row cannot be parsed.
fn etcd(table: &str, minor: u64) -> Option<&str> {
    let row = Regex::new(&format!(
        r"^(?:(\d+)|uint8\(getSkewedKubernetesVersion\((-?\d+)\)\.Minor\(\)\))\s*:\s*{TAG},"
    ))
    .ok()?;
    let mut rows = BTreeMap::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")) {
        let found = row.captures(line)?;
        let key = match found.get(1) {
            Some(key) => key.as_str().parse().ok()?,
            None => minor.checked_add_signed(found[2].parse().ok()?)?,
        };
        rows.insert(key, found.get(3)?.as_str());
    }
    rows.get(&minor.clamp(*rows.first_key_value()?.0, *rows.last_key_value()?.0)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcds_tag_is_the_one_that_kubeadm_would_take() {
        let skewed = "uint8(getSkewedKubernetesVersion(-1).Minor()): \"a\",\nuint8(getSkewedKubernetesVersion(0).Minor()):  \"b\",";
        for (table, tag) in [
            ("39: \"a\",\n// 40: \"c\",\n40: \"b\",\n41: \"c\",", Some("b")),
            ("38: \"a\",\n39: \"b\",", Some("b")),
            (skewed, Some("b")),
            ("39: \"a\",\n41: \"c\",", None),
            ("39: \"a\",\ncurrent: \"b\",", None),
            ("", None),
        ] {
            assert_eq!(etcd(table, 40), tag, "{table}");
        }
    }
}
