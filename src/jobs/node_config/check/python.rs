//! The probes for pip and uv. Each one that is installed is asked, with no cache.

use std::process::Command;

use super::finding::{Finding, Status};
use super::node::{Node, Workspace, is_installed};
use crate::util::error::{Error, Result};
use crate::util::text;

const CA: &str = "/etc/stowage/ca.crt";
/// The variables that override the indexes in pip's files.
const PIP_VARIABLES: [&str; 5] =
    ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_CONFIG_FILE"];
/// The variables that override the indexes in uv's files.
const UV_VARIABLES: [&str; 7] = [
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONFIG_FILE",
    "UV_NO_CONFIG",
];

/// The parts of a wheel's file name.
struct WheelName<'a> {
    project: &'a str,
    version: &'a str,
    python: &'a str,
    abi: &'a str,
    platform: &'a str,
}

impl<'a> WheelName<'a> {
    fn parse(file: &'a str) -> Option<Self> {
        // A tag may be several, with dots between them.
        let last = |tags: &'a str| tags.rsplit('.').next();
        match Vec::from_iter(file.strip_suffix(".whl")?.split('-'))[..] {
            [project, version, .., python, abi, platform] => Some(Self {
                project,
                version,
                python: last(python)?,
                abi: last(abi)?,
                platform: last(platform)?,
            }),
            _ => None,
        }
    }

    fn requirement(&self) -> String {
        format!("{}=={}", self.project, self.version)
    }
}

pub fn probe(node: &Node, work: &Workspace) -> Result<Vec<Finding>> {
    let wheel = node.site.facts.samples.wheel.as_deref().and_then(WheelName::parse);
    let wheel = wheel.ok_or_else(|| Error::failed("the store has no wheel to ask for"))?;
    let mut findings = Vec::new();
    if let Some(program) = ["pip3", "pip"].into_iter().find(|program| is_installed(program)) {
        findings.push(pip(node, work, program, &wheel)?);
    }
    if is_installed("uv") {
        findings.push(uv(node, work, &wheel)?);
    }
    if findings.is_empty() {
        return Err(Error::failed("neither pip nor uv is installed"));
    }
    Ok(findings)
}

fn pip(node: &Node, work: &Workspace, program: &str, wheel: &WheelName) -> Result<Finding> {
    let mut command = Command::new(program);
    command.args(["download", "--no-deps", "--no-cache-dir", "--no-input", "--disable-pip-version-check"]);
    command.args(["--retries=0", "--timeout=10", "--ignore-requires-python", "--only-binary=:all:"]);
    // The wheel may be for another Python than the node's.
    let (implementation, version) = wheel.python.split_at_checked(2).unwrap_or(("py", "3"));
    command.arg(format!("--implementation={implementation}")).arg(format!("--python-version={version}"));
    command.arg(format!("--abi={}", wheel.abi)).arg(format!("--platform={}", wheel.platform));
    // The log has what pip prints, even if a setting makes it quiet.
    let log = work.file("pip.log", "")?;
    command.args(["--log", &log, "--dest", &work.folder("wheels")?, "--", &wheel.requirement()]);
    let output = work.run(&mut command)?;
    let log = text::read(log.as_ref(), 64 << 20)?;
    let lists = log.lines().filter_map(|line| line.split_once("Looking in ")?.1.split_once(": "));
    let places = Vec::from_iter(lists.flat_map(|(_, places)| places.split(", ")));
    let others = Vec::from_iter(places.iter().copied().filter(|place| !is_mirror(node, place)));
    Ok(if places.is_empty() {
        elsewhere("pip does not look at the mirror".into(), &PIP_VARIABLES)
    } else if !others.is_empty() {
        elsewhere(format!("pip looks at {}", others.join(", ")), &PIP_VARIABLES)
    } else if output.succeeded {
        Finding::new(Status::Ok, format!("pip fetched {}", wheel.requirement()))
    } else {
        node.failure(format!("pip could not fetch {}: {}", wheel.requirement(), output.complaint()))
    })
}

fn uv(node: &Node, work: &Workspace, wheel: &WheelName) -> Result<Finding> {
    let mut command = Command::new("uv");
    command.args(["pip", "compile", "--no-cache", "--no-deps", "--universal", "--no-python-downloads"]);
    command.args(["--only-binary=:all:", "--no-header", "--emit-index-annotation"]);
    command.arg(work.file("requirements.in", &wheel.requirement())?).env("UV_HTTP_RETRIES", "0");
    // uv has no setting for a CA, so its users give it this variable.
    let needs_ca = node.site.ca.is_some() && text::variable("SSL_CERT_FILE").is_none();
    let with = if needs_ca { format!(", with SSL_CERT_FILE={CA}") } else { String::new() };
    if needs_ca {
        command.env("SSL_CERT_FILE", CA);
    }
    let output = work.run(&mut command)?;
    let index = output.stdout.lines().find_map(|line| line.trim().strip_prefix("# from "));
    Ok(match index {
        Some(index) if output.succeeded && is_mirror(node, index) => {
            Finding::new(Status::Ok, format!("uv found {}{with}", wheel.requirement()))
        }
        _ if output.succeeded => {
            elsewhere(format!("uv looks at {}", index.unwrap_or("no index")), &UV_VARIABLES)
        }
        _ if UV_VARIABLES.iter().any(|name| text::variable(name).is_some()) => elsewhere(
            format!("uv could not find {}: {}", wheel.requirement(), output.complaint()),
            &UV_VARIABLES,
        ),
        _ => node.failure(format!("uv could not find {}: {}", wheel.requirement(), output.complaint())),
    })
}

fn is_mirror(node: &Node, index: &str) -> bool {
    crate::jobs::node_config::own::proxy::Server::of(node.site).serves(index)
}

/// A finding that a program looks somewhere else. It names the first of `variables` that is set.
fn elsewhere(message: String, variables: &[&str]) -> Finding {
    match variables.iter().find(|name| text::variable(name).is_some()) {
        Some(name) => Finding::new(Status::InTheWay, message).at("", *name).hint("unset this variable"),
        None => Finding::new(Status::Failed, message),
    }
}
