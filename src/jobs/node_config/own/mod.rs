//! Reads a node's *own* settings as its programs do, to find those that would cancel ours.
//!
//! Each file here has a hook for one program. It mends where nothing is lost by that, and otherwise refuses by name.
//! The hooks for the files of containerd, k3s and RKE2 are beside their planners.

mod containerd;
mod containers;
mod crio;
mod docker;
pub mod files;
mod logins;
mod packages;
pub mod proxy;
mod python;
mod units;

use super::{Program, Setup, Site};

/// Adds the hooks for `program`, whose files `setup` must have already.
pub fn register(site: &Site, program: Program, setup: &mut Setup) {
    match program {
        Program::Containerd => {
            containerd::register(setup);
            proxy::register(site, &["containerd"], "", setup);
        }
        Program::K3s => proxy::register(site, &["k3s", "k3s-agent"], "CONTAINERD_", setup),
        Program::Rke2 => proxy::register(site, &["rke2-server", "rke2-agent"], "CONTAINERD_", setup),
        Program::Crio => {
            containers::register(site, setup);
            crio::register(site, setup);
            logins::register(site, logins::Reader::Crio, setup);
            proxy::register(site, &["crio"], "", setup);
        }
        Program::Podman => {
            containers::register(site, setup);
            logins::register(site, logins::Reader::Podman, setup);
        }
        Program::Docker => {
            docker::register(site, setup);
            logins::register(site, logins::Reader::Docker, setup);
        }
        Program::Helm => logins::register(site, logins::Reader::Helm, setup),
        Program::Apt => packages::register_apt(site, setup),
        Program::Dnf => packages::register_dnf(site, setup),
        Program::Pip => python::register(site, setup),
        Program::Kubeadm
        | Program::Kubespray
        | Program::Curl
        | Program::Git
        | Program::Flux
        | Program::Argocd => {}
    }
}
