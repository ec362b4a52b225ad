//! Fills in `install.sh`, the script that installs and upgrades a kubeadm node's programs from the server.

use std::collections::BTreeSet;

use semver::Version;

use super::Site;
use super::facts::Stored;
use crate::discover::kubeadm::BINARIES;
use crate::model::platform::Arch;
use crate::model::versions;
use crate::routes::description::{file_url, word};

/// The files that the script installs: a glob for the last segment of each URL, and the script's command for
/// it.
const FILES: [(&str, &str); 10] = [
    ("containerd-[0-9]*-linux-*.tar.gz", "unpack /usr/local"),
    ("containerd.service", "put 644 /etc/systemd/system/containerd.service"),
    ("runc.{amd64,arm64,armhf,ppc64le,riscv64,s390x}", "put 755 /usr/local/sbin/runc"),
    ("cni-plugins-linux-*.tgz", "unpack /opt/cni/bin"),
    ("crictl-*-linux-*.tar.gz", "unpack /usr/local/bin"),
    ("kubeadm", "put 755 /usr/bin/kubeadm"),
    ("kubelet", "put 755 /usr/bin/kubelet"),
    ("kubectl", "put 755 /usr/bin/kubectl"),
    ("kubelet.service", "put 644 /etc/systemd/system/kubelet.service"),
    ("10-kubeadm.conf", "put 644 /etc/systemd/system/kubelet.service.d/10-kubeadm.conf"),
];

/// What one script is made for.
pub struct InstallScript<'a> {
    pub site: &'a Site<'a>,
    /// The version of Kubernetes.
    pub version: &'a Version,
    pub arches: &'a BTreeSet<Arch>,
    /// Whether the node must forward IPv6.
    pub has_ipv6: bool,
}

impl InstallScript<'_> {
    /// Whether the store has kubeadm, the kubelet and kubectl for each architecture.
    pub fn has_kubernetes(&self) -> bool {
        self.arches.iter().all(|arch| BINARIES.iter().all(|name| self.file(name, *arch).is_some()))
    }

    /// The script, with the files of each architecture. Adds a note for each file that the store lacks.
    pub fn text(&self, notes: &mut Vec<String>) -> String {
        let mut cases = String::new();
        for arch in self.arches {
            cases += &format!("  {})\n{}    ;;\n", arch.uname(), self.commands(*arch, notes));
        }
        let other = "  *) echo \"the server has no Kubernetes for $(uname -m)\" >&2 && exit 1 ;;";
        let ipv6 = if self.has_ipv6 { "yes" } else { "no" };
        let settings = format!("version={}\nipv6={ipv6}", word(&format!("v{}", self.version)));
        super::with_fetch(include_str!("install.sh"))
            .replace("version=VERSION ipv6=IPV6", &settings)
            .replace("  : FILES", &format!("case $(uname -m) in\n{cases}{other}\nesac"))
    }

    fn commands(&self, arch: Arch, notes: &mut Vec<String>) -> String {
        let mut lines = String::new();
        for (pattern, action) in FILES {
            match self.file(pattern, arch) {
                Some(held) => {
                    let url = file_url(&self.site.url, &held.name).unwrap_or_default();
                    lines += &format!("    {action} {} {}\n", word(&url), held.digest.hex());
                }
                None => {
                    notes.push(format!("the store has no {pattern} for {arch}, so install that yourself"))
                }
            }
        }
        lines
    }

    /// The stored file to install for `pattern`. Kubernetes' own programs must be of this version; for the
    /// others, the newest is taken.
    fn file(&self, pattern: &str, arch: Arch) -> Option<&Stored> {
        let glob = globset::Glob::new(&format!("*/{pattern}")).ok()?.compile_matcher();
        let own = format!("/v{}/", self.version);
        let files = self.site.facts.files.iter().filter(|held| {
            let is_of_version = held.name.contains(&own) || !BINARIES.contains(&pattern);
            held.suits(arch) && is_of_version && glob.is_match(&held.name)
        });
        // The version is in a step of the URL, as in `…/download/v1.2.3/…`.
        files.max_by_key(|held| {
            held.name.split('/').filter(|step| step.starts_with('v')).find_map(versions::parse)
        })
    }
}
