//! The probe for dnf. It runs with the node's own settings, but keeps its cache, state and logs in a private folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use super::finding::{Finding, Status};
use super::node::{Node, Output, Workspace};
use crate::jobs::node_config::own::files::{self, IniSetting};
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::wording::some_of;

const OUR_FILE: &str = "/etc/yum.repos.d/stowage.repo";
const OUR_ID: &str = "stowage";
const ONLY_OURS: &str = "--repo=stowage";
/// How many packages are tried, since `install` takes only one whose dependencies are all there.
const TRIES: usize = 5;

fn dnf(work: &Workspace, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new("dnf");
    for folder in ["cachedir", "system_cachedir", "persistdir", "logdir"] {
        command.arg(format!("--setopt={folder}={}", work.folder(folder)?));
    }
    for setting in ["timeout=10", "retries=1", "*.skip_if_unavailable=0"] {
        command.arg(format!("--setopt={setting}"));
    }
    work.run(command.args(["-y", "-q"]).args(arguments))
}

pub fn probe(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let settings = settings(node)?;
    let enabled = enabled_repositories(work)?;
    if !enabled.iter().any(|id| id == OUR_ID) {
        return Ok(vec![match last_of(&settings, &["enabled"]) {
            Some(setting) => Finding::new(Status::InTheWay, "the mirror's repository is disabled")
                .at(&setting.file, "enabled"),
            None => Finding::new(Status::Failed, "dnf has no repository for the mirror").at(OUR_FILE, ""),
        }]);
    }
    let mut findings = ask_mirror(node, work, &settings)?;
    for id in enabled.iter().filter(|id| *id != OUR_ID) {
        let problem = match dnf(work, &[&format!("--repo={id}"), "makecache"]) {
            Ok(output) if output.succeeded => continue,
            Ok(output) => output.complaint(),
            Err(error) => error.to_string(),
        };
        let file = settings.iter().find(|setting| setting.section == *id).map_or("", |setting| &setting.file);
        let finding = Finding::new(Status::InTheWay, format!("dnf cannot read this repository: {problem}"));
        findings.push(finding.at(file, format!("[{id}]")).hint("give it `enabled=0`"));
    }
    Ok(findings)
}

/// The settings of dnf and its repositories, in the order in which they override each other.
fn settings(node: &Node) -> Result<Vec<IniSetting>> {
    let mut settings = files::ini(node.root, "/etc/dnf/dnf.conf")?;
    for folder in ["/etc/yum.repos.d", "/etc/distro.repos.d", "/etc/dnf/repos.override.d"] {
        for path in files::list(node.root, folder)?.iter().filter(|path| path.ends_with(".repo")) {
            settings.extend(files::ini(node.root, path)?);
        }
    }
    Ok(settings)
}

/// The last setting with one of `keys` that applies to the mirror's repository.
fn last_of<'a>(settings: &'a [IniSetting], keys: &[&str]) -> Option<&'a IniSetting> {
    settings
        .iter()
        .rfind(|setting| ["main", "*", OUR_ID].contains(&&*setting.section) && keys.contains(&&*setting.key))
}

fn enabled_repositories(work: &Workspace) -> Result<Vec<String>> {
    let output = dnf(work, &["repolist", "--enabled"])?;
    if !output.succeeded {
        return Err(Error::failed(format!("`dnf repolist` says: {}", output.complaint())));
    }
    let rows = output.stdout.lines().skip_while(|line| !line.starts_with("repo id")).skip(1);
    Ok(rows.filter_map(|row| row.split_whitespace().next()).map(String::from).collect())
}

fn ask_mirror(node: &Node, work: &Workspace, settings: &[IniSetting]) -> Result<Vec<Finding>> {
    let start = format!("{}/", node.site.url);
    if let Some(other) = last_of(settings, &["baseurl"]).filter(|setting| !setting.value.starts_with(&start))
    {
        return Ok(vec![Finding::new(Status::Failed, "it names another server").at(&other.file, "baseurl")]);
    }
    let index = dnf(work, &[ONLY_OURS, "makecache"])?;
    if !index.succeeded {
        let finding = node.failure(format!("dnf got no index from the mirror: {}", index.complaint()));
        let proxy = last_of(settings, &["proxy"]).filter(|proxy| !["", "_none_"].contains(&&*proxy.value));
        return Ok(vec![match proxy {
            Some(proxy) => finding.at(&proxy.file, "proxy"),
            None => finding,
        }]);
    }
    let offered = packages(work, &[])?;
    // dnf 4 takes `all`, and dnf 5 takes `*`.
    let held = packages(work, &["--setopt=disable_excludes=all,*"])?;
    let excluded = BTreeSet::from_iter(held.difference(&offered).map(|(_, name)| name));
    if !excluded.is_empty() {
        let message = format!("it hides the mirror's {}", some_of(&Vec::from_iter(excluded), 5));
        let finding = Finding::new(Status::InTheWay, message);
        return Ok(vec![match last_of(settings, &["exclude", "excludepkgs", "includepkgs"]) {
            Some(setting) => finding.at(&setting.file, &setting.key),
            None => finding.at("", "exclude"),
        }]);
    }
    Ok(vec![fetch(node, work, &offered)?])
}

/// The size and name of each package that the mirror's repository offers.
fn packages(work: &Workspace, flags: &[&str]) -> Result<BTreeSet<(u64, String)>> {
    let query = [ONLY_OURS, "repoquery", "--queryformat", "%{downloadsize} %{name}\\n"];
    let output = dnf(work, &[flags, &query].concat())?;
    if !output.succeeded {
        return Err(Error::failed(format!("`dnf repoquery` says: {}", output.complaint())));
    }
    let rows = output.stdout.lines().filter_map(|line| line.split_once(' '));
    let rows = rows.filter(|(_, name)| !name.starts_with('-'));
    Ok(rows.filter_map(|(size, name)| Some((size.parse().ok()?, name.to_owned()))).collect())
}

/// Fetches one of the smallest packages. `download` is a plugin in dnf 4, so other commands are tried too.
fn fetch(node: &Node, work: &Workspace, offered: &BTreeSet<(u64, String)>) -> Result<Finding> {
    let folder = work.folder("fetched")?;
    let destination = format!("--destdir={folder}");
    let commands: [&[&str]; 3] =
        [&["download"], &["reinstall", "--downloadonly"], &["install", "--downloadonly"]];
    let mut problem = "the repository has none for this node".to_owned();
    for (_, name) in offered.iter().take(TRIES) {
        for command in commands {
            // To check a package's signature, dnf would add keys to the node's rpm database.
            let mut arguments = vec![ONLY_OURS, "--nogpgcheck"];
            arguments.extend(command);
            arguments.extend([destination.as_str(), name.as_str()]);
            let output = dnf(work, &arguments)?;
            if output.succeeded && !fs::children(Path::new(&folder))?.is_empty() {
                return Ok(Finding::new(Status::Ok, format!("it fetched {name}")));
            }
            problem = output.complaint();
        }
    }
    Ok(node.failure(format!("dnf could not fetch a package: {problem}")))
}
