//! Works out which of a node's programs this server is of use to, so that the page offers no setup that fails
//! or leads nowhere.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::jobs::node_config::facts::Facts;
use crate::jobs::node_config::{self, Program, Site};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::kinds;
use crate::routes::description::Address;
use crate::store::Kind;
use crate::util::error::Result;
use crate::util::sync::Lazy;

/// What one snapshot holds for nodes' programs.
#[derive(Default)]
pub struct Offer {
    /// The programs that fetch some artifact of the snapshot.
    clients: BTreeSet<&'static str>,
    /// Each package manager with each distro that has packages for it.
    distros: BTreeSet<(&'static str, String)>,
    /// Why `node-config --for kubeadm` would refuse.
    kubeadm_refusal: Option<String>,
}

impl Offer {
    /// Made once for each snapshot. It may block.
    pub fn of(snapshot: &Snapshot) -> Arc<Self> {
        let cached = snapshot
            .derived(Lazy::<Self>::default)
            .get_or_try(|| -> Result<Self> { Ok(Self::new(snapshot, kubeadm_refusal(snapshot)?)) });
        cached.unwrap_or_else(|error| Arc::new(Self::new(snapshot, Some(error.to_string()))))
    }

    fn new(snapshot: &Snapshot, kubeadm_refusal: Option<String>) -> Self {
        let mut offer = Self { kubeadm_refusal, ..Self::default() };
        // On a server with TLS, each command names the program that must be set up for it.
        let guarded = Address { scheme: "https", ..Address::default() };
        for kind in Kind::ALL.into_iter().filter(|kind| kinds::rules(*kind).is_listed) {
            let held = snapshot.current().filter(|held| held.kind == kind);
            let mut commands = held.clone().map(|held| kinds::of(kind).describe(held, &guarded).commands);
            let commands = commands.find(|commands| !commands.is_empty()).unwrap_or_default();
            offer.clients.extend(commands.iter().filter_map(|command| command.after));
            if let Some(manager) = kinds::rules(kind).package_manager {
                offer.distros.extend(held.filter_map(|held| Some((manager, held.distro()?.to_owned()))));
            }
        }
        offer
    }

    /// The distros that a program can be set up for. Only a package manager has any.
    pub fn distros(&self, name: &str) -> Vec<&str> {
        self.distros
            .iter()
            .filter(|(manager, _)| *manager == name)
            .map(|(_, distro)| distro.as_str())
            .collect()
    }

    /// Whether the snapshot has anything that the program of this name could fetch.
    pub fn has_content_for(&self, name: &str, program: Program) -> bool {
        self.clients.contains(if pulls_images(program) { "containerd" } else { name })
    }

    /// Why the program of this name is not offered, if it is not.
    pub fn why_not(&self, app: &App, name: &str, program: Program) -> Option<String> {
        let is_recording = app.relay.is_some();
        let takes_pushes = app.pushes.is_some();
        // `is_coming` says that the server can get such things while it runs.
        let (things, is_coming) = match program {
            Program::Containerd
            | Program::Crio
            | Program::Podman
            | Program::Docker
            | Program::K3s
            | Program::Rke2 => ("images", is_recording || takes_pushes),
            Program::Helm => ("charts", is_recording || takes_pushes),
            Program::Curl => ("files", is_recording),
            Program::Git => ("Git repositories", is_recording),
            Program::Pip => ("Python packages", false),
            Program::Apt => ("deb packages", false),
            Program::Dnf => ("rpm packages", false),
            Program::Kubeadm => return self.kubeadm_refusal.clone(),
            Program::Kubespray | Program::Flux | Program::Argocd => {
                return Some("it is not set up on a node".into());
            }
        };
        if !is_coming && !self.has_content_for(name, program) {
            return Some(format!("the store has no {things}"));
        }
        let is_unsigned = matches!(program, Program::Apt | Program::Dnf) && app.state.is_none();
        is_unsigned.then(|| {
            "this server has no key to sign its package index with; start it with --state DIR".into()
        })
    }
}

fn pulls_images(program: Program) -> bool {
    use Program::{Containerd, Crio, Docker, K3s, Kubeadm, Podman, Rke2};
    matches!(program, Containerd | Crio | Podman | Docker | K3s | Rke2 | Kubeadm)
}

fn kubeadm_refusal(snapshot: &Snapshot) -> Result<Option<String>> {
    let site = Site::preview(Facts::of(&snapshot.store, &snapshot.artifacts)?);
    Ok(node_config::plan(&site, &[Program::Kubeadm]).err().map(|error| error.to_string()))
}
