//! The probes for Helm, Git and curl. Each is run the way that the server's page shows.

use std::process::Command;

use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::finding::{Finding, Status};
use super::node::{Node, Output, Workspace};
use crate::routes::description::{CURL_CONFIG, GIT_CONFIG, file_url};
use crate::util::error::{Error, Result};

/// A row of `helm repo list` or `helm search repo`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HelmRow {
    name: String,
    url: String,
    version: String,
}

fn run_helm(work: &Workspace, arguments: &[&str]) -> Result<Output> {
    let cache = work.folder("helm")?;
    let caches = ["HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE"];
    work.run(Command::new("helm").args(arguments).envs(caches.map(|name| (name, &cache))))
}

pub fn helm(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let rows = |output: Output| serde_json::from_str::<Vec<HelmRow>>(&output.stdout).unwrap_or_default();
    let url = format!("{}/charts", node.site.url);
    let repositories = rows(run_helm(work, &["repo", "list", "--output=json"])?);
    if !repositories.iter().any(|row| row.name == "stowage" && row.url == url) {
        let file = run_helm(work, &["env", "HELM_REPOSITORY_CONFIG"])?.stdout;
        let finding = Finding::new(Status::Failed, format!("Helm has no repository `stowage` at {url}"));
        return Ok(vec![finding.at(file.trim(), "repositories")]);
    }
    let update = run_helm(work, &["repo", "update", "stowage"])?;
    if !std::path::Path::new(&work.path("helm/stowage-index.yaml")).exists() {
        let said = Output { stderr: update.stdout.clone() + &update.stderr, ..update };
        return Ok(vec![node.failure(format!("Helm got no index from the mirror: {}", said.complaint()))]);
    }
    let charts = rows(run_helm(work, &["search", "repo", "stowage/", "--devel", "--output=json"])?);
    let Some(chart) = charts.iter().find(|chart| chart.name.starts_with("stowage/")) else {
        return Ok(vec![Finding::new(Status::Ok, "it fetched the mirror's index, which has no chart")]);
    };
    let pull = run_helm(work, &["pull", &chart.name, &format!("--version={}", chart.version)])?;
    Ok(vec![match pull.succeeded {
        true => Finding::new(Status::Ok, format!("it fetched {} {}", chart.name, chart.version)),
        false => node.failure(format!("Helm could not fetch {}: {}", chart.name, pull.complaint())),
    }])
}

fn run_git(work: &Workspace, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new("git");
    command.args(["-c", &format!("include.path={GIT_CONFIG}")]).args(arguments);
    work.run(command.env("GIT_TERMINAL_PROMPT", "0"))
}

pub fn git(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let path = node.site.facts.samples.repository.as_ref();
    let path = path.ok_or_else(|| Error::failed("the store has no Git repository to ask for"))?;
    let url = format!("{}/git/{}", node.site.url, utf8_percent_encode(path, crate::routes::PATH));
    let rewritten = run_git(work, &["ls-remote", "--get-url", &url])?;
    if rewritten.succeeded && rewritten.stdout.trim() != url {
        let target = rewritten.stdout.trim();
        let finding = Finding::new(Status::InTheWay, format!("Git asks {target} in place of the mirror"));
        let is_cause = |start: &str| url.starts_with(start);
        return Ok(vec![with_git_setting(work, finding, r"^url\..*\.insteadof$", &is_cause)?]);
    }
    let refs = run_git(work, &["ls-remote", &url])?;
    if refs.succeeded {
        return Ok(vec![Finding::new(Status::Ok, format!("it listed the refs of {path}"))]);
    }
    let finding = node.failure(format!("Git could not read {url}: {}", refs.complaint()));
    Ok(vec![with_git_setting(work, finding, r"^http\.(.*\.)?proxy$", &|proxy| !proxy.is_empty())?])
}

/// Names in `finding` the last of Git's settings whose key matches `pattern` and whose value `is_cause`.
fn with_git_setting(
    work: &Workspace,
    finding: Finding,
    pattern: &str,
    is_cause: &dyn Fn(&str) -> bool,
) -> Result<Finding> {
    let settings = run_git(work, &["config", "--show-origin", "--get-regexp", pattern])?.stdout;
    for line in settings.lines().rev() {
        if let Some((origin, setting)) = line.split_once('\t')
            && let Some((key, value)) = setting.split_once(' ')
            && is_cause(value)
        {
            return Ok(finding.at(origin.trim_start_matches("file:"), key));
        }
    }
    Ok(finding)
}

/// Asks for the start of the largest file, since `serve --redirect` sends only large ones to its bucket.
pub fn curl(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let file = node.site.facts.samples.file.as_ref().and_then(|name| file_url(&node.site.url, name));
    let url = file.unwrap_or_else(|| format!("{}/v2/", node.site.url));
    let mut command = Command::new("curl");
    command.args([
        "--config",
        CURL_CONFIG,
        "--globoff",
        "--fail",
        "--silent",
        "--show-error",
        "--range",
        "0-1023",
    ]);
    command.args([
        "--connect-timeout",
        "10",
        "--write-out",
        "%{http_code}",
        "--output",
        &work.path("file"),
        &url,
    ]);
    let output = work.run(&mut command)?;
    Ok(vec![match (output.succeeded, output.stdout.trim()) {
        (true, "200" | "206") => Finding::new(Status::Ok, format!("it read {url}")),
        (true, status) => Finding::new(Status::Failed, format!("it stopped at status {status} for {url}"))
            .at(CURL_CONFIG, "location"),
        (false, _) => node.failure(format!("curl could not fetch {url}: {}", output.complaint())),
    }])
}
