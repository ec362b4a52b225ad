//! The `node-config` job: makes the files that point a node's programs at `serve`.
//!
//! `site` gathers what is known of the server, with the `facts` of its store. [`plan`] calls a function for each program, which adds its
//! files to a [`Setup`], and `output` writes them.

pub mod check;
mod clusters;
mod containerd;
mod disk;
pub mod facts;
mod flux_roots;
mod gitops;
mod hook;
mod install_script;
mod kubeadm;
mod merge;
mod merge_text;
mod network;
pub mod news;
pub mod noted;
mod output;
mod own;
mod packages;
mod rancher;
mod runtimes;
mod server;
mod site;
mod tools;
pub mod tree;

use crate::discover::rancher::Distribution;
use crate::util::error::Result;

pub use output::Setup;
pub use site::{Options, Site};

/// A program that `--for` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Containerd,
    Crio,
    Podman,
    Docker,
    K3s,
    Rke2,
    Kubeadm,
    Kubespray,
    Apt,
    Dnf,
    Helm,
    Pip,
    Curl,
    Git,
    Flux,
    Argocd,
}

impl Program {
    /// Each program with its name on the command line.
    pub const NAMES: [(&str, Self); 16] = [
        ("containerd", Self::Containerd),
        ("crio", Self::Crio),
        ("podman", Self::Podman),
        ("docker", Self::Docker),
        ("k3s", Self::K3s),
        ("rke2", Self::Rke2),
        ("kubeadm", Self::Kubeadm),
        ("kubespray", Self::Kubespray),
        ("apt", Self::Apt),
        ("dnf", Self::Dnf),
        ("helm", Self::Helm),
        ("pip", Self::Pip),
        ("curl", Self::Curl),
        ("git", Self::Git),
        ("flux", Self::Flux),
        ("argocd", Self::Argocd),
    ];

    /// Whether the program's files go on a node. Those of the others go into an inventory or a Git
    /// repository.
    pub fn is_on_nodes(self) -> bool {
        !matches!(self, Self::Kubespray | Self::Flux | Self::Argocd)
    }
}

/// Works out the files and notes for `programs`. Nothing is written yet.
pub fn plan(site: &Site, programs: &[Program]) -> Result<Setup> {
    plan_among(site, programs, programs)
}

/// Like [`plan`], for the `wanted` ones among all of a node's `programs`.
fn plan_among(site: &Site, wanted: &[Program], programs: &[Program]) -> Result<Setup> {
    if !rancher::has_chosen_version(site, programs) {
        kubeadm::check_choice(site)?;
    }
    let mut setup = Setup::at(&site.url);
    let sandbox = || kubeadm::sandbox(site, programs.contains(&Program::Kubeadm));
    for program in wanted {
        match program {
            Program::Containerd => containerd::plan(site, sandbox(), &mut setup),
            Program::Crio => runtimes::crio(site, sandbox(), &mut setup),
            Program::Podman => runtimes::podman(site, &mut setup),
            Program::Docker => runtimes::docker(site, &mut setup),
            Program::K3s => rancher::plan(site, Distribution::K3s, programs, &mut setup)?,
            Program::Rke2 => rancher::plan(site, Distribution::Rke2, programs, &mut setup)?,
            Program::Kubeadm => kubeadm::plan(site, &mut setup)?,
            Program::Kubespray => clusters::kubespray(site, &mut setup),
            Program::Helm => tools::helm(site, &mut setup),
            Program::Pip => tools::pip(site, &mut setup),
            Program::Curl => tools::curl(site, &mut setup),
            Program::Git => tools::git(site, &mut setup),
            Program::Flux => gitops::flux(site, &mut setup)?,
            Program::Argocd => gitops::argocd(site, &mut setup)?,
            Program::Apt => packages::apt(site, &mut setup)?,
            Program::Dnf => packages::dnf(site, &mut setup)?,
        }
        own::register(site, *program, &mut setup);
    }
    Ok(setup)
}

/// `text` in double quotes, as JSON, TOML and YAML all read them.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Puts the functions that the install scripts share in the place of the line that includes them, so that a node gets one file.
fn with_fetch(script: &str) -> String {
    script.replace(". ./fetch.sh\n", include_str!("fetch.sh"))
}
