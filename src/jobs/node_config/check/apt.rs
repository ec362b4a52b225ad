//! The probe for apt. It runs with the node's own settings, but keeps its lists and cache in a private folder.

use std::path::Path;
use std::process::Command;

use super::finding::{Finding, Status};
use super::node::{Node, Output, Workspace};
use crate::jobs::node_config::own::files;
use crate::util::error::Result;
use crate::util::wording::some_of;
use crate::util::{fs, text};

const OUR_SOURCE: &str = "/etc/apt/sources.list.d/stowage.list";
const MAX_INDEX: u64 = 1 << 30;
/// How many names one command is given.
const NAMES_AT_ONCE: usize = 2000;

/// apt, with private folders.
struct Apt<'a> {
    work: &'a Workspace,
    /// The file of settings that names those folders.
    settings: String,
    lists: String,
}

/// A package that the mirror offers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    size: u64,
    /// `name:architecture`
    name: String,
    version: String,
}

impl<'a> Apt<'a> {
    /// `more` has further settings.
    fn new(work: &'a Workspace, name: &str, more: &str) -> Result<Self> {
        work.folder(&format!("{name}/lists/partial"))?;
        work.folder(&format!("{name}/cache/archives/partial"))?;
        let folder = work.path(name);
        // The node's hooks are cleared, since they would change the node.
        let settings = format!(
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n\
             #clear APT::Update::Post-Invoke-Success;\n#clear APT::Update::Post-Invoke-Stats;\n\
             Dir::State::lists \"{folder}/lists\";\nDir::Cache \"{folder}/cache\";\n\
             Dir::Cache::archives \"archives\";\nDir::Cache::pkgcache \"pkgcache.bin\";\n\
             Dir::Cache::srcpkgcache \"srcpkgcache.bin\";\nAcquire::GzipIndexes \"false\";\n\
             Acquire::Languages \"none\";\nAcquire::Retries \"0\";\nAcquire::http::No-Cache \"true\";\n\
             Acquire::http::Timeout \"10\";\nAcquire::https::Timeout \"10\";\n{more}"
        );
        let settings = work.file(&format!("{name}/apt.conf"), &settings)?;
        Ok(Self { work, settings, lists: format!("{folder}/lists") })
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<Output> {
        self.work.run(Command::new(program).args(["-c", &self.settings]).args(arguments))
    }

    /// The packages in the fetched lists, the smallest first.
    fn offers(&self) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for list in fs::children(Path::new(&self.lists))? {
            if list.to_string_lossy().ends_with("_Packages") {
                offers.extend(text::read(&list, MAX_INDEX)?.split("\n\n").filter_map(offer));
            }
        }
        offers.sort();
        Ok(offers)
    }
}

fn offer(paragraph: &str) -> Option<Offer> {
    let field = |start: &str| paragraph.lines().find_map(|line| line.strip_prefix(start));
    let name = format!("{}:{}", field("Package: ")?, field("Architecture: ")?);
    Some(Offer { size: field("Size: ")?.parse().ok()?, name, version: field("Version: ")?.to_owned() })
}

pub fn probe(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    if !node.path(OUR_SOURCE).exists() {
        return Ok(vec![Finding::new(Status::Failed, "apt has no source for the mirror").at(OUR_SOURCE, "")]);
    }
    let only_ours = format!("Dir::Etc::sourcelist \"{OUR_SOURCE}\";\nDir::Etc::sourceparts \"-\";\n");
    let apt = Apt::new(work, "ours", &only_ours)?;
    let update = apt.run("apt-get", &["update"])?;
    let offers = apt.offers()?;
    let Some(smallest) = offers.first().filter(|_| update.succeeded) else {
        return Ok(vec![
            node.failure(format!("apt got no list of packages from the mirror: {}", update.complaint())),
        ]);
    };
    let mut findings = pinned_away(node, &apt, &offers)?;
    if findings.is_empty() {
        findings.push(fetch(node, &apt, smallest)?);
        findings.extend(with_all_sources(node, work, &smallest.name)?);
    }
    Ok(findings)
}

/// Finds the mirror's packages that a pin keeps apt from installing.
fn pinned_away(node: &Node, apt: &Apt, offers: &[Offer]) -> Result<Vec<Finding>> {
    let mut barred = Vec::new();
    for chunk in offers.chunks(NAMES_AT_ONCE) {
        let names = chunk.iter().map(|offer| offer.name.as_str());
        let policy = apt.run("apt-cache", &Vec::from_iter(["policy", "--"].into_iter().chain(names)))?;
        let mut package = "";
        for line in policy.stdout.lines() {
            if !line.starts_with(' ') {
                package = line.trim_end_matches(':');
            } else if line.trim() == "Candidate: (none)" {
                barred.push(package.to_owned());
            }
        }
    }
    if barred.is_empty() {
        return Ok(Vec::new());
    }
    let finding =
        Finding::new(Status::InTheWay, format!("a pin keeps apt from installing {}", some_of(&barred, 5)));
    let mut pinning = Vec::new();
    for path in file_and_parts(node, "/etc/apt/preferences")? {
        let pins = files::read(node.root, &path)?.unwrap_or_default().to_lowercase();
        let mut priorities = text::lines(&pins).filter_map(|(_, line)| line.strip_prefix("pin-priority:"));
        if priorities.any(|priority| priority.trim().starts_with(['-', 'n'])) {
            pinning.push(path);
        }
    }
    Ok(vec![finding.at(pinning.join(", "), "Pin-Priority").hint("take the pin out, or narrow it")])
}

fn fetch(node: &Node, apt: &Apt, offer: &Offer) -> Result<Finding> {
    let package = &offer.name;
    let exact = format!("{package}={}", offer.version);
    // What is installed is hidden, since apt would prefer that, and has no source to fetch it from.
    let nothing_installed = "-oDir::State::status=/dev/null";
    let source = apt.run("apt-get", &[nothing_installed, "download", "--print-uris", "--", &exact])?;
    let download = apt.run("apt-get", &[nothing_installed, "download", "--", &exact])?;
    Ok(match download.succeeded {
        true if is_from_mirror(node, &source.stdout) => {
            Finding::new(Status::Ok, format!("it fetched {package}"))
        }
        true => Finding::new(Status::Failed, format!("it fetched {package} from another server"))
            .at(OUR_SOURCE, ""),
        false => node.failure(format!("apt could not fetch {package}: {}", download.complaint())),
    })
}

/// Whether the output of `--print-uris` names the server.
fn is_from_mirror(node: &Node, uris: &str) -> bool {
    uris.starts_with(&format!("'{}/", node.site.url))
}

/// Updates from all the node's sources. Finds those that cannot be reached, and whether apt still knows the mirror.
fn with_all_sources(node: &Node, work: &Workspace, package: &str) -> Result<Vec<Finding>> {
    let apt = Apt::new(work, "all", "")?;
    let update = match apt.run("apt-get", &["update"]) {
        Ok(update) => update,
        Err(error) => {
            let finding = Finding::new(Status::InTheWay, format!("with the node's other sources, {error}"));
            return Ok(vec![finding.at("/etc/apt/sources.list and sources.list.d", "")]);
        }
    };
    let mut findings = Vec::new();
    for line in update.stdout.lines().filter(|line| line.starts_with("Err:")) {
        let url = line.split(' ').nth(1).unwrap_or_default();
        let file = source_file(node, url)?;
        if !findings.iter().any(|known: &Finding| known.key.as_deref() == Some(url)) {
            let finding =
                Finding::new(Status::InTheWay, "`apt-get update` fails for this source").at(file, url);
            findings.push(finding.hint("take the source out, or comment it out"));
        }
    }
    if findings.is_empty() && !update.succeeded {
        findings.push(Finding::new(Status::Failed, format!("`apt-get update` says: {}", update.complaint())));
    }
    let versions = apt.run("apt-cache", &["madison", "--", package])?;
    if findings.is_empty() && !versions.stdout.contains(&format!(" {}/", node.site.url)) {
        let finding = Finding::new(Status::InTheWay, format!("apt does not read {OUR_SOURCE}"));
        findings.push(finding.at("/etc/apt/apt.conf.d", "Dir::Etc::sourceparts"));
    }
    Ok(findings)
}

/// The files that name the source `url`.
fn source_file(node: &Node, url: &str) -> Result<String> {
    // apt prints the URL without its login.
    let place = url.split_once("://").map_or(url, |(_, place)| place);
    let mut naming = Vec::new();
    for path in file_and_parts(node, "/etc/apt/sources.list")? {
        let is_read = path.ends_with(".list") || path.ends_with(".sources");
        let sources =
            if is_read { files::read(node.root, &path)?.unwrap_or_default() } else { String::new() };
        if text::lines(&sources).any(|(_, line)| line.contains(place)) {
            naming.push(path);
        }
    }
    Ok(naming.join(", "))
}

/// `path`, and the files in the folder `path.d`.
fn file_and_parts(node: &Node, path: &str) -> Result<Vec<String>> {
    Ok([vec![path.to_owned()], files::list(node.root, &format!("{path}.d"))?].concat())
}
