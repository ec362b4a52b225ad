//! `node-config --check`: finds out whether a node really uses the mirror. It changes no configuration.
//!
//! For each program, it first compares the node's files with what `node-config` would write now. Then it runs
//! the program's *probe*, which has that program fetch something from the mirror.

mod apt;
mod containerd;
mod cri;
mod dnf;
mod engines;
mod finding;
mod images;
mod node;
mod python;
mod restart;
mod tools;

use std::path::Path;

use super::output::{Change, State};
use super::{Program, Setup, Site, hook};
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;
pub use finding::Report;
use finding::{Finding, Status};
use node::{Node, Workspace};

/// Checks `programs` on the node whose files are below `root`.
pub fn run(site: &Site, programs: &[Program], root: &Path) -> Result<Report> {
    if let Some(program) = programs.iter().find(|program| !program.is_on_nodes()) {
        return Err(Error::invalid(format!(
            "--check is for a node, and the files for {} go on none",
            name(*program)
        ))
        .hint("leave it out of --for"));
    }
    let node = Node { site, root };
    let mut report = Report::default();
    for program in programs {
        report.add(name(*program), compare_files(&node, *program, programs));
        report.add(name(*program), probe(&node, *program));
    }
    Ok(report)
}

fn name(program: Program) -> &'static str {
    Program::NAMES.iter().find(|(_, named)| *named == program).map_or("", |(name, _)| name)
}

fn probe(node: &Node, program: Program) -> Vec<Finding> {
    match program {
        Program::Containerd | Program::Crio | Program::K3s | Program::Rke2 => {
            containerd::probe(node, program)
        }
        Program::Podman => run_probe(node, engines::podman),
        Program::Docker => run_probe(node, engines::docker),
        Program::Apt => run_probe(node, apt::probe),
        Program::Dnf => run_probe(node, dnf::probe),
        Program::Helm => run_probe(node, tools::helm),
        Program::Pip => run_probe(node, python::probe),
        Program::Curl => run_probe(node, tools::curl),
        Program::Git => run_probe(node, tools::git),
        // kubeadm pulls through the runtime, and the others are on no node.
        Program::Kubeadm | Program::Kubespray | Program::Flux | Program::Argocd => Vec::new(),
    }
}

/// Runs a probe that starts a program. Such a program reads this machine's files, whatever the root.
fn run_probe(node: &Node, probe: fn(&Node, &Workspace) -> Result<Vec<Finding>>) -> Vec<Finding> {
    if crate::util::fs::real(node.root) != Path::new("/") {
        let message = format!("it does not read the files below {}", node.root.display());
        return vec![Finding::new(Status::NotAsked, message).hint("run --check on the node, with no --root")];
    }
    let findings = Workspace::new().and_then(|work| probe(node, &work));
    findings.unwrap_or_else(|error| vec![Finding::new(Status::NotAsked, error.to_string())])
}

/// Finds what `node-config` would change for `program`, or why it would refuse.
fn compare_files(node: &Node, program: Program, all: &[Program]) -> Vec<Finding> {
    let setup = match super::plan_among(node.site, &[program], all) {
        Ok(setup) => setup,
        Err(error) => return vec![from_error(Status::Failed, error)],
    };
    let public = public_texts(&setup);
    match setup.changes(node.root) {
        Ok(changes) if changes.is_empty() => vec![Finding::new(Status::Ok, "its files are up to date")],
        Ok(changes) => changes.into_iter().map(|change| from_change(node, change, &public)).collect(),
        Err(error) if error.origin.is_some() => vec![from_error(Status::InTheWay, error)],
        Err(error) => vec![from_error(Status::NotAsked, error)],
    }
}

/// The path and text of each planned file that has no password.
fn public_texts(setup: &Setup) -> Vec<(String, String)> {
    let public = setup.files.iter().filter(|file| !file.secret);
    public.map(|file| (file.path.clone(), file.content.clone())).collect()
}

fn from_change(node: &Node, change: Change, public: &[(String, String)]) -> Finding {
    let status = if change.state == State::InTheWay { Status::InTheWay } else { Status::OutOfDate };
    let key = named_key(&change.reason).to_owned();
    let planned = public.iter().find(|(path, _)| *path == change.path && change.state == State::OutOfDate);
    let message = planned.and_then(|(path, text)| difference(node, path, text)).unwrap_or(change.reason);
    Finding::new(status, message).at(change.path, key).hint("run `stowage node-config --root /`")
}

/// Says what the node's file at `path` lacks of the `planned` text.
fn difference(node: &Node, path: &str, planned: &str) -> Option<String> {
    if planned.starts_with("-----BEGIN") {
        return Some("the server has another key or certificate now".into());
    }
    let present = hook::read(node.root, path).ok()??;
    let lacking = planned.lines().map(str::trim).find(|line| !present.contains(line))?;
    Some(format!("it lacks the line {}", excerpt(lacking, 200)))
}

fn from_error(status: Status, error: Error) -> Finding {
    let file = error.origin.map(|origin| origin.file.to_string()).unwrap_or_default();
    let key = if file.is_empty() { "" } else { named_key(&error.message) };
    Finding { hint: error.hint, ..Finding::new(status, &error.message).at(file, key) }
}

/// The key that a hook's reason names, which is the first that it has in backticks.
fn named_key(reason: &str) -> &str {
    reason.split('`').nth(1).unwrap_or_default()
}
