//! The files that point a node's programs at `serve`.

mod clusters;
mod gitops;
mod output;
mod packages;
mod runtimes;
mod site;

use crate::util::error::Result;

pub use output::Setup;
pub use site::{Options, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Containerd,
    Crio,
    Podman,
    Docker,
    K3s,
    Kubeadm,
    Kubespray,
    Apt,
    Dnf,
    Helm,
    Flux,
    Argocd,
}

impl Program {
    pub const NAMES: [(&str, Self); 12] = [
        ("containerd", Self::Containerd),
        ("crio", Self::Crio),
        ("podman", Self::Podman),
        ("docker", Self::Docker),
        ("k3s", Self::K3s),
        ("kubeadm", Self::Kubeadm),
        ("kubespray", Self::Kubespray),
        ("apt", Self::Apt),
        ("dnf", Self::Dnf),
        ("helm", Self::Helm),
        ("flux", Self::Flux),
        ("argocd", Self::Argocd),
    ];
}

pub fn plan(site: &Site, programs: &[Program]) -> Result<Setup> {
    let mut setup = Setup::default();
    for program in programs {
        match program {
            Program::Containerd => runtimes::containerd(site, &mut setup),
            Program::Crio => runtimes::crio(site, &mut setup),
            Program::Podman => runtimes::podman(site, &mut setup),
            Program::Docker => runtimes::docker(site, &mut setup),
            Program::K3s => clusters::k3s(site, &mut setup)?,
            Program::Kubeadm => clusters::kubeadm(site, &mut setup)?,
            Program::Kubespray => clusters::kubespray(site, &mut setup),
            Program::Helm => clusters::helm(site, &mut setup),
            Program::Flux => gitops::flux(site, &mut setup)?,
            Program::Argocd => gitops::argocd(site, &mut setup)?,
            Program::Apt => packages::apt(site, &mut setup)?,
            Program::Dnf => packages::dnf(site, &mut setup)?,
        }
    }
    Ok(setup)
}

/// `text` in double quotes, as JSON, TOML and YAML all read them.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
