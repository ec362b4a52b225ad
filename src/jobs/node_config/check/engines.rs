//! The probes for Podman and Docker, which are asked through their own commands.

use std::process::Command;

use super::finding::{Finding, Status};
use super::images;
use super::node::{Node, Workspace};
use crate::model::reference::{DOCKER_HUB, host_segment};
use crate::util::error::{Error, Result};

pub fn podman(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let info = work.run(Command::new("podman").arg("info"))?;
    if !info.succeeded {
        return Err(Error::failed(format!("`podman info` says: {}", info.complaint())));
    }
    let mut findings = images::probe(node, &|image| pull(work, "podman", image));
    // Podman has no daemon, so it takes its proxy from this environment.
    for finding in findings.iter_mut().filter(|finding| finding.status == Status::Failed) {
        let proxied = node.failure(finding.message.clone());
        if proxied.key.is_some() {
            *finding = proxied;
        }
    }
    Ok(findings)
}

pub fn docker(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let info =
        work.run(Command::new("docker").args(["info", "--format", "{{json .RegistryConfig.Mirrors}}"]))?;
    if !info.succeeded {
        return Err(Error::failed(format!("`docker info` says: {}", info.complaint())));
    }
    let mirrors: Vec<String> = serde_json::from_str(&info.stdout).unwrap_or_default();
    if !mirrors.iter().any(|mirror| mirror.trim_end_matches('/') == node.site.url) {
        let finding =
            Finding::new(Status::NotRestarted, "the running daemon does not have the server as a mirror");
        let finding = finding.at("/etc/docker/daemon.json", "registry-mirrors");
        return Ok(vec![finding.hint("once the file has it, run `systemctl restart docker`")]);
    }
    Ok(images::probe(node, &|image| pull(work, "docker", &name_for_docker(node, image))))
}

/// The name by which Docker's users pull `image`. Docker mirrors only docker.io, and only without a login.
fn name_for_docker(node: &Node, image: &str) -> String {
    match image.split_once('/') {
        Some((registry, rest)) if registry != DOCKER_HUB || node.site.basic().is_some() => {
            format!("{}/{}/{rest}", node.site.host, host_segment(registry))
        }
        _ => image.to_owned(),
    }
}

fn pull(work: &Workspace, program: &str, image: &str) -> Result<(), String> {
    match work.run(Command::new(program).args(["pull", "--quiet", "--", image])) {
        Ok(output) if output.succeeded => Ok(()),
        Ok(output) => Err(output.complaint()),
        Err(error) => Err(error.to_string()),
    }
}
