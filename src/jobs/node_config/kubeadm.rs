//! Plans the `node-config` files for kubeadm: its configuration, and a script that installs a node's programs
//! from the server.

use semver::Version;
use serde_json::json;

use super::facts::Stored;
use super::{Setup, Site, tools};
use crate::discover::kubeadm;
use crate::model::platform::Arch;
use crate::model::reference::{Reference, host_segment};
use crate::model::versions;
use crate::routes::description::{file_url, word};
use crate::util::error::{Error, Result};
use crate::util::wording::join;
use crate::util::yaml::to_string;

const CONFIG: &str = "/etc/kubernetes/stowage-kubeadm.yaml";
const SCRIPT: &str = "/etc/stowage/install.sh";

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

/// The Kubernetes version to set up: the one that `--kubernetes` names, or else the newest in the store.
struct ControlPlane<'a> {
    site: &'a Site<'a>,
    version: Version,
    registry: String,
    /// The kube-apiserver image, whose architectures are taken as those of the cluster.
    server: &'a Stored,
}

impl<'a> ControlPlane<'a> {
    /// Finds the version by the store's kube-apiserver images. `None` if there is no such image.
    fn of(site: &'a Site) -> Option<Self> {
        let servers = site.images().filter(|(name, _)| name.repository == kubeadm::OWN[0]).filter_map(
            |(name, server)| {
                Some(Self {
                    site,
                    version: Version::parse(name.tag?.strip_prefix('v')?).ok()?,
                    registry: name.registry,
                    server,
                })
            },
        );
        servers
            .filter(|plane| site.options.kubernetes.iter().all(|asked| *asked == plane.version))
            .max_by_key(|plane| (plane.version.clone(), plane.registry.clone()))
    }

    /// Whether an artifact was downloaded because a list has `kubeadm:` with this version.
    fn is_reason_for(&self, held: &Stored) -> bool {
        held.chains.contains(&kubeadm::reason(&self.version))
    }

    /// The tag that kubeadm uses for one of its images, if that is known for this version.
    fn tag(&self, repository: &str) -> Option<String> {
        match kubeadm::OTHERS.iter().position(|other| *other == repository) {
            Some(at) => kubeadm::known(&self.version).map(|tags| tags[at].into()),
            None => Some(format!("v{}", self.version)),
        }
    }

    /// The image that kubeadm will pull from `repository`, if the store has it.
    ///
    /// If stowage does not know its tag for this version, the newest is taken. Where `kubeadm:` in a list
    /// brought the API server, only the images that the same entry brought are candidates.
    fn image(&self, repository: &str) -> Option<(Reference, &'a Stored)> {
        let tag = self.tag(repository);
        let was_derived = self.is_reason_for(self.server);
        let alike = self.site.images().filter(|(name, held)| {
            !held.superseded && name.registry == self.registry && name.repository == repository
        });
        newest(alike.filter(|(name, held)| {
            if tag.is_some() { name.tag == tag } else { !was_derived || self.is_reason_for(held) }
        }))
    }

    /// The prefix under which the server has kubeadm's images.
    fn on_server(&self) -> String {
        format!("{}/{}", self.site.host, host_segment(&self.registry))
    }

    /// Fails if the store lacks one of kubeadm's images for an architecture of the cluster.
    fn check(&self) -> Result<()> {
        let mut lacking = Vec::new();
        for repository in kubeadm::OWN.into_iter().chain(kubeadm::OTHERS) {
            let held = self.image(repository);
            let arches = Vec::from_iter(
                self.server.arches.iter().filter(|arch| !held.iter().any(|(_, held)| held.suits(**arch))),
            );
            let tag = self.tag(repository).map(|tag| format!(":{tag}")).unwrap_or_default();
            lacking.extend(
                (!arches.is_empty())
                    .then(|| format!("{}/{repository}{tag} ({})", self.registry, join(arches))),
            );
        }
        let version = &self.version;
        if !lacking.is_empty() {
            return Err(Error::failed(format!(
                "the store lacks images that kubeadm v{version} needs: {}",
                join(lacking)
            ))
            .hint(how_to_get(version)));
        }
        if kubeadm::known(version).is_none() && !self.is_reason_for(self.server) {
            self.site.reporter.warn(&format!(
                "the store's pause, CoreDNS and etcd may not be those of kubeadm v{version}; `kubeadm: v{version}` in a list makes sure"
            ));
        }
        Ok(())
    }

    /// Fills in `install.sh` with the files of each architecture. Adds a note for each file that the store
    /// lacks.
    fn script(&self, notes: &mut Vec<String>) -> String {
        let mut cases = String::new();
        for arch in &self.server.arches {
            let mut lines = String::new();
            for (pattern, action) in FILES {
                match self.file(pattern, *arch) {
                    Some(held) => {
                        let url = file_url(&self.site.url, &held.name).unwrap_or_default();
                        lines += &format!("    {action} {} {}\n", word(&url), held.digest.hex());
                    }
                    None => {
                        notes.push(format!("the store has no {pattern} for {arch}, so install that yourself"))
                    }
                }
            }
            cases += &format!("  {})\n{lines}    ;;\n", arch.uname());
        }
        let other = "  *) echo \"the server has no Kubernetes for $(uname -m)\" >&2 && exit 1 ;;";
        include_str!("install.sh").replace("# FILES", &format!("case $(uname -m) in\n{cases}{other}\nesac"))
    }

    /// The stored file to install for `pattern`. Kubernetes' own programs must be of this version; for the
    /// others, the newest is taken.
    fn file(&self, pattern: &str, arch: Arch) -> Option<&'a Stored> {
        let glob = globset::Glob::new(&format!("*/{pattern}")).ok()?.compile_matcher();
        let own = format!("/v{}/", self.version);
        let files = self.site.facts.files.iter().filter(|held| {
            let is_its = held.name.contains(&own) || !kubeadm::BINARIES.contains(&pattern);
            held.suits(arch) && is_its && glob.is_match(&held.name)
        });
        // The version is in a step of the URL, as in `…/download/v1.2.3/…`.
        files.max_by_key(|held| {
            held.name.split('/').filter(|step| step.starts_with('v')).find_map(versions::parse)
        })
    }
}

fn how_to_get(version: &Version) -> String {
    format!("list `kubeadm: v{version}` in a component, and download it")
}

fn newest<'a>(images: impl Iterator<Item = (Reference, &'a Stored)>) -> Option<(Reference, &'a Stored)> {
    images
        .filter(|(name, _)| name.tag.is_some())
        .max_by_key(|(name, _)| name.tag.as_deref().and_then(versions::parse))
}

/// The pause image that a runtime starts each pod with: that of the chosen Kubernetes, or else the newest.
/// With `as_kubeadm`, it has the name that kubeadm's configuration gives it.
pub fn sandbox(site: &Site, as_kubeadm: bool) -> Option<String> {
    let plane = ControlPlane::of(site);
    match plane.as_ref().and_then(|plane| Some((plane, plane.image("pause")?.0))) {
        Some((plane, name)) if as_kubeadm => Some(format!("{}/pause:{}", plane.on_server(), name.tag?)),
        Some((_, name)) => Some(name.name()),
        None => {
            newest(site.images().filter(|(name, _)| name.repository == "pause")).map(|(name, _)| name.name())
        }
    }
}

/// Refuses a `--kubernetes` that the store lacks.
pub fn check_choice(site: &Site) -> Result<()> {
    match &site.options.kubernetes {
        Some(version) if ControlPlane::of(site).is_none() => {
            Err(Error::failed(format!("the store has no kube-apiserver:v{version}"))
                .hint(how_to_get(version)))
        }
        _ => Ok(()),
    }
}

/// Adds kubeadm's configuration to `setup`, and the install script if the store has the programs.
pub fn plan(site: &Site, setup: &mut Setup) -> Result<()> {
    let plane = ControlPlane::of(site).ok_or_else(|| {
        Error::failed("the store has no kube-apiserver image, so kubeadm could not use it")
            .hint("download it first, as with `stowage download --component kubernetes`")
    })?;
    plane.check()?;
    let repository = plane.on_server();
    // v1beta4 came with Kubernetes 1.31, and writes extra arguments as a list in place of a map.
    let is_new = plane.version.minor >= 31;
    let api = if is_new { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    let mut cluster = json!({
        "apiVersion": api,
        "kind": "ClusterConfiguration",
        // Without it, kubeadm asks the internet for the latest.
        "kubernetesVersion": format!("v{}", plane.version),
        "imageRepository": repository,
        "dns": {"imageRepository": format!("{repository}/coredns")},
    });
    for subnet in site.options.pod_subnet.iter() {
        cluster["networking"] = json!({"podSubnet": subnet});
    }
    let mut text = to_string(&cluster)?;
    if let Some(address) = site.options.advertise_address {
        let arguments =
            if is_new { json!([{"name": "node-ip", "value": address}]) } else { json!({"node-ip": address}) };
        let node = json!({
            "apiVersion": api,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address},
            "nodeRegistration": {"kubeletExtraArgs": arguments},
        });
        text += &format!("---\n{}", to_string(&node)?);
    } else {
        setup
            .notes
            .push("on a node with no default route, kubeadm stops unless you add --advertise-address".into());
    }
    setup.config(CONFIG, &text, false);
    tools::curl(site, setup);
    let has_programs = |arch: &Arch| kubeadm::BINARIES.iter().all(|name| plane.file(name, *arch).is_some());
    if plane.server.arches.iter().all(has_programs) {
        let script = plane.script(&mut setup.notes);
        setup.config(SCRIPT, &script, false);
        setup.notes.push(format!("`sh {SCRIPT}` installs a node's programs, and has their URLs"));
    } else {
        setup.notes.push(format!(
            "the store lacks kubeadm, kubelet or kubectl v{}, so install them yourself",
            plane.version
        ));
    }
    setup.notes.push(format!(
        "for Kubernetes v{}, run `kubeadm init --config {CONFIG}`; the runtime needs its own files too, from --for containerd or crio", plane.version
    ));
    Ok(())
}
