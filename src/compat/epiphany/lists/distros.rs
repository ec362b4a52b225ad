//! The package repositories that Epiphany's lists do not name. Its tool finds them on the machine that it
//! runs on, or adds them in its code, so stowage has to know them.

use crate::kinds::package::schema::{DistroType, Repo};
use crate::model::platform::Arch;
use crate::util::yaml::At;

/// The `8` of `almalinux-8`.
pub fn release(distro: &str) -> &str {
    distro.rsplit('-').next().unwrap_or_default()
}

/// Whether an rpm, such as `repmgr13`, comes from 2ndQuadrant's repository. Epiphany sets that repository up
/// by running a script, so no list has its URL.
pub fn is_from_script(package: &str) -> bool {
    package.strip_prefix("repmgr").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The public repositories of a distro, and whether they include its base repositories. RHEL's base
/// repositories need a subscription.
pub fn repositories(distro: &str, kind: DistroType, arch: Arch) -> (Vec<Repo>, bool) {
    let release = release(distro);
    match (kind, distro.split('-').next(), release) {
        (DistroType::Deb, Some("ubuntu"), "20.04") => (vec![ubuntu("focal", arch)], true),
        (DistroType::Deb, Some("ubuntu"), "22.04") => (vec![ubuntu("jammy", arch)], true),
        (DistroType::Deb, Some("ubuntu"), "24.04") => (vec![ubuntu("noble", arch)], true),
        (DistroType::Rpm, Some("almalinux"), "8" | "9") => {
            ([almalinux(release), added(release)].concat(), true)
        }
        (DistroType::Rpm, Some("rhel"), "8" | "9") => (added(release), false),
        _ => (Vec::new(), false),
    }
}

fn signed(url: String, key: String) -> Repo {
    Repo { url, keys: vec![At::new(0, key)], ..Repo::default() }
}

fn ubuntu(name: &str, arch: Arch) -> Repo {
    let main = "https://archive.ubuntu.com/ubuntu";
    let url = if arch == Arch::Amd64 { main } else { "https://ports.ubuntu.com/ubuntu-ports" };
    Repo {
        suites: ["", "-updates", "-security"].map(|pocket| format!("{name}{pocket}")).into(),
        components: ["main", "restricted", "universe", "multiverse"].map(str::to_owned).into(),
        ..signed(url.into(), format!("{main}/project/ubuntu-archive-keyring.gpg"))
    }
}

fn almalinux(release: &str) -> Vec<Repo> {
    let base = "https://repo.almalinux.org/almalinux";
    let key = if release == "8" { String::new() } else { format!("-{release}") };
    let repo = |name| {
        signed(
            format!("{base}/{release}/{name}/${{machine}}/os"),
            format!("{base}/RPM-GPG-KEY-AlmaLinux{key}"),
        )
    };
    ["BaseOS", "AppStream", "extras"].map(repo).into()
}

/// The repositories of EPEL and Docker, which Epiphany's tool adds to every rpm distro.
fn added(release: &str) -> Vec<Repo> {
    let epel = "https://dl.fedoraproject.org/pub/epel";
    let docker = "https://download.docker.com/linux/centos";
    vec![
        signed(
            format!("{epel}/{release}/Everything/${{machine}}"),
            format!("{epel}/RPM-GPG-KEY-EPEL-{release}"),
        ),
        signed(format!("{docker}/{release}/${{machine}}/stable"), format!("{docker}/gpg")),
    ]
}
