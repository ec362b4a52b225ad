//! The probe for the runtimes that a kubelet uses: containerd, CRI-O, and the containerd of k3s and RKE2.

use super::finding::{Finding, Status};
use super::node::{Node, TIME_LIMIT};
use super::{cri, images, restart};
use crate::jobs::node_config::Program;
use crate::jobs::node_config::containerd::files;

/// RKE2 has its socket in the same place as k3s.
const RANCHER_SOCKET: &str = "/run/k3s/containerd/containerd.sock";

const CRIO_FILES: [&str; 2] =
    ["/etc/containers/registries.conf.d/50-stowage.conf", "/etc/crio/crio.conf.d/50-stowage.conf"];

const K3S_FILES: [&str; 2] =
    ["/etc/rancher/k3s/registries.yaml", "/etc/rancher/k3s/config.yaml.d/50-stowage.yaml"];
const RKE2_FILES: [&str; 2] =
    ["/etc/rancher/rke2/registries.yaml", "/etc/rancher/rke2/config.yaml.d/50-stowage.yaml"];

/// Where a runtime is found on a node.
struct Runtime {
    socket: String,
    /// The names that its process may have.
    processes: &'static [&'static str],
    /// The files that it reads only when it starts.
    files: Vec<String>,
}

impl Runtime {
    fn of(node: &Node, program: Program) -> Self {
        let fixed = |socket: &str, processes: &'static [&'static str], files: &[&str]| Self {
            socket: socket.into(),
            processes,
            files: files.iter().map(|file| (*file).to_owned()).collect(),
        };
        match program {
            Program::Crio => fixed("/run/crio/crio.sock", &["crio"], &CRIO_FILES),
            Program::K3s => fixed(RANCHER_SOCKET, &["k3s-server", "k3s-agent"], &K3S_FILES),
            Program::Rke2 => fixed(RANCHER_SOCKET, &["rke2"], &RKE2_FILES),
            _ => {
                // The comparison of the node's files has reported a configuration that cannot be read.
                let config = files::load(node.root).unwrap_or_default();
                let files = config.iter().map(|file| file.path.clone()).collect();
                Self { socket: files::socket(&config).into(), processes: &["containerd"], files }
            }
        }
    }
}

/// Has the runtime pull from the mirror through its CRI.
pub fn probe(node: &Node, program: Program) -> Vec<Finding> {
    let runtime = Runtime::of(node, program);
    let socket = node.path(&runtime.socket);
    let files = Vec::from_iter(runtime.files.iter().map(String::as_str));
    let stale = runtime.processes.iter().find_map(|process| restart::check(node, process, &files));
    let mut findings = Vec::from_iter(stale);
    match cri::greet(&socket, TIME_LIMIT) {
        Ok(()) => {
            let pull =
                |image: &str| cri::pull(&socket, image, TIME_LIMIT).map_err(|failure| failure.to_string());
            findings.extend(images::probe(node, &pull));
        }
        Err(cri::Failure::Silent(cause)) => {
            let finding =
                Finding::new(Status::NotAsked, format!("nothing answers at {}: {cause}", runtime.socket));
            findings.push(finding.hint("start the runtime, and run the check as root"));
        }
        Err(failure) => {
            let finding = Finding::new(Status::Failed, failure.to_string());
            findings.push(finding.hint("the runtime's log says why its CRI did not load"));
        }
    }
    findings
}
