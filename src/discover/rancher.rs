//! The files that a release of k3s or RKE2 publishes, for `k3s:` and `rke2:` in a user's list.
//!
//! Both are *distributions* of Kubernetes by Rancher. A *release* is one tag of one of them, such as
//! `v1.34.3+k3s1`. It has a program and a checksum file for each architecture, and *image lists*, which are text
//! files that name the images that its nodes pull. RKE2 has one list for its core, and one for each *add-on*, such
//! as a CNI.

use std::fmt;

use semver::Version;

use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::util::error::{Error, Result};
use crate::util::text;
use crate::util::wording::excerpt;

/// The values of RKE2's `cni` setting that have an image list.
pub const CNIS: [&str; 5] = ["calico", "canal", "cilium", "flannel", "multus"];
pub const DEFAULT_CNI: &str = "canal";
/// The value of `cni` with which RKE2 installs none.
pub const NO_CNI: &str = "none";
/// The name of the image list that every RKE2 cluster needs.
pub const CORE: &str = "core";

/// One of Rancher's distributions of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    K3s,
    Rke2,
}

impl Distribution {
    /// Its key in a list, which is also the name of its program and of its folders.
    pub fn name(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        }
    }

    /// Its repository on GitHub.
    fn repository(self) -> &'static str {
        match self {
            Self::K3s => "k3s-io/k3s",
            Self::Rke2 => "rancher/rke2",
        }
    }

    /// What stands in a tag between the `+` and the release's number.
    fn mark(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2r",
        }
    }

    /// The start of the URL of every file that its releases publish.
    fn downloads(self) -> String {
        format!("https://github.com/{}/releases/download/", self.repository())
    }

    /// The name of the file that has the program for an architecture.
    pub fn program(self, arch: Arch) -> String {
        match (self, arch) {
            (Self::K3s, Arch::Amd64) => "k3s".into(),
            (Self::K3s, Arch::ArmV7) => "k3s-armhf".into(),
            (Self::K3s, _) => format!("k3s-{}", arch.go_name()),
            (Self::Rke2, _) => format!("rke2.linux-{}.tar.gz", arch.go_name()),
        }
    }

    /// The name of an image list. k3s has one list for everything, so only RKE2 heeds `part` and `arch`.
    pub fn image_list(self, part: &str, arch: Arch) -> String {
        match self {
            Self::K3s => "k3s-images.txt".into(),
            Self::Rke2 => format!("rke2-images-{part}.linux-{}.txt", arch.go_name()),
        }
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// One tagged release of k3s or RKE2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub distribution: Distribution,
    /// The version of Kubernetes, with the distribution's own number as its build.
    pub version: Version,
}

impl Release {
    /// Parses a tag, with or without its `v`. The `+` may be written as in a URL or in an image's tag.
    pub fn parse(distribution: Distribution, text: &str) -> Result<Self> {
        let mark = distribution.mark();
        let lower = text.trim().to_ascii_lowercase();
        let tag = lower.replace("%2b", "+").replace(&format!("-{mark}"), &format!("+{mark}"));
        let is_release = |version: &Version| {
            let number = version.build.strip_prefix(mark).unwrap_or_default();
            version.major == 1 && !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
        };
        match Version::parse(tag.trim_start_matches('v')) {
            Ok(version) if is_release(&version) => Ok(Self { distribution, version }),
            _ => Err(Error::invalid(format!("`{}` is not a release of {distribution}", excerpt(text, 80)))
                .hint(format!("give its whole tag, as in v1.34.3+{mark}1"))),
        }
    }

    /// The release that has published the file at `url`.
    pub fn of_url(distribution: Distribution, url: &str) -> Option<Self> {
        let (tag, _) = url.strip_prefix(&distribution.downloads())?.split_once('/')?;
        Self::parse(distribution, tag).ok()
    }

    /// Its tag, which is also the version that its API server reports.
    pub fn tag(&self) -> String {
        format!("v{}", self.version)
    }

    /// The URL of one of its published files.
    pub fn url(&self, name: &str) -> String {
        format!("{}{}/{name}", self.distribution.downloads(), self.tag_in_url())
    }

    pub fn program_url(&self, arch: Arch) -> String {
        self.url(&self.distribution.program(arch))
    }

    pub fn checksums_url(&self, arch: Arch) -> String {
        self.url(&format!("sha256sum-{}.txt", arch.go_name()))
    }

    /// The URL of the install script as it was at this tag.
    pub fn installer_url(&self) -> String {
        let repository = self.distribution.repository();
        format!("https://raw.githubusercontent.com/{repository}/{}/install.sh", self.tag_in_url())
    }

    /// A mirror in object storage would read a bare `+` as a space.
    fn tag_in_url(&self) -> String {
        self.tag().replace('+', "%2B")
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.distribution, self.tag())
    }
}

/// Whether `url` is that of a release's install script.
pub fn is_installer(url: &str) -> bool {
    let Some(tag) = url.rsplit('/').nth(1) else { return false };
    let releases =
        [Distribution::K3s, Distribution::Rke2].map(|distribution| Release::parse(distribution, tag));
    releases.into_iter().flatten().any(|release| release.installer_url() == url)
}

/// The images that an image list names, sorted. Fails unless it has some, and nothing else.
pub fn images_in(list: &str) -> Result<Vec<String>> {
    let mut images = Vec::new();
    for (number, line) in text::lines(list) {
        // A single word is a valid name too, but here it is more likely a server's error message.
        let is_full_name = line.contains('/') && line.contains(':');
        let Some(image) = line.parse::<Reference>().ok().filter(|_| is_full_name) else {
            return Err(Error::failed(format!("line {number} is not an image: `{}`", excerpt(line, 80))));
        };
        images.push(image.to_string());
    }
    if images.is_empty() {
        return Err(Error::failed("it names no image"));
    }
    images.sort();
    images.dedup();
    Ok(images)
}
