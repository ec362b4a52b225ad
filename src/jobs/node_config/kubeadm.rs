//! Plans the `node-config` files for kubeadm: its configuration, and a script that installs a node's programs
//! from the server.

use semver::Version;
use serde_json::json;

use super::facts::Stored;
use super::install_script::InstallScript;
use super::network::Network;
use super::{Setup, Site, tools};
use crate::discover::kubeadm;
use crate::model::reference::{Reference, host_segment};
use crate::model::versions;
use crate::util::error::{Error, Result};
use crate::util::wording::join;
use crate::util::yaml::to_string;

const CONFIG: &str = "/etc/kubernetes/stowage-kubeadm.yaml";
const SCRIPT: &str = "/etc/stowage/install.sh";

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

    /// The prefix of the names by which kubeadm pulls its images. It names the server, unless that has an IPv6
    /// address, which older runtimes cannot parse in an image's name.
    fn image_repository(&self) -> String {
        if self.site.has_ipv6_address() {
            return self.registry.clone();
        }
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
        Some((plane, name)) if as_kubeadm => {
            Some(format!("{}/pause:{}", plane.image_repository(), name.tag?))
        }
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
    let network = Network::of(&site.options)?;
    setup.config(CONFIG, &configuration(&plane, &network)?, false);
    if network.first_address().is_none() {
        let needs_it = if network.has_ipv6() || site.has_ipv6_address() {
            "on a node that uses IPv6 or has no default route"
        } else {
            "on a node with no default route"
        };
        setup.notes.push(format!("{needs_it}, kubeadm stops unless you add --advertise-address"));
    }
    if site.has_ipv6_address() {
        setup.notes.push("the server has an IPv6 address, so kubeadm's images keep upstream's names".into());
    }
    tools::curl(site, setup);
    let script = InstallScript {
        site,
        version: &plane.version,
        arches: &plane.server.arches,
        has_ipv6: network.has_ipv6(),
    };
    if script.has_kubernetes() {
        let text = script.text(&mut setup.notes);
        setup.config(SCRIPT, &text, false);
        setup.notes.push(format!(
            "`sh {SCRIPT}` installs a new node's programs; to upgrade a node, start with `sh {SCRIPT} kubeadm`"
        ));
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

/// The text of the file for `kubeadm init --config`.
fn configuration(plane: &ControlPlane, network: &Network) -> Result<String> {
    let repository = plane.image_repository();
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
    for (key, subnets) in network.subnets() {
        cluster["networking"][key] = subnets.into();
    }
    let mut text = to_string(&cluster)?;
    if let Some(address) = network.first_address() {
        let node_ip = network.node_ip();
        let arguments =
            if is_new { json!([{"name": "node-ip", "value": node_ip}]) } else { json!({"node-ip": node_ip}) };
        let node = json!({
            "apiVersion": api,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address},
            "nodeRegistration": {"kubeletExtraArgs": arguments},
        });
        text += &format!("---\n{}", to_string(&node)?);
    }
    Ok(text)
}
