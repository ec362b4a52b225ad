//! The hook for Docker's daemon, which does not start if a flag and `daemon.json` give the same setting.

use std::path::Path;

use super::files::{self, refusal};
use super::proxy::{self, Server};
use super::units::{Given, Service};
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

const DAEMON: &str = "/etc/docker/daemon.json";

pub fn register(site: &Site, setup: &mut Setup) {
    let server = Server::of(site);
    // Each flag, with the key that `node-config` writes for the same setting.
    let mut clashes = vec![("--registry-mirror", "registry-mirrors")];
    if site.plain_http {
        clashes.push(("--insecure-registry", "insecure-registries"));
    }
    setup.hook(move |root| {
        let service = Service::read(root, "docker")?;
        for (flag, key) in &clashes {
            if let Some(given) = flag_value(&service, flag) {
                let effect = format!("would keep Docker from starting, once {DAEMON} has {key}");
                let hint = format!("move the flag's value to \"{key}\" in {DAEMON}");
                return Err(refusal(root, &given.file, flag, &effect).hint(hint));
            }
        }
        if let Some(other) = flag_value(&service, "--config-file").filter(|given| given.value != DAEMON) {
            let hint = format!("move {} to {DAEMON}, and take the flag out", other.value);
            return Err(refusal(
                root,
                &other.file,
                "--config-file",
                &format!("makes Docker ignore {DAEMON}"),
            )
            .hint(hint));
        }
        check_proxy(root, &server, &service)?;
        Ok(Mending::default())
    });
}

/// The value of `--flag=value` or `--flag value` in the service's command.
fn flag_value(service: &Service, flag: &str) -> Option<Given> {
    let at = service.command.iter().position(|word| word.value.split('=').next() == Some(flag))?;
    let word = &service.command[at];
    let next = service.command.get(at + 1).map_or("", |next| &next.value);
    let value = word.value.split_once('=').map_or(next, |(_, value)| value);
    Some(Given { value: value.into(), file: word.file.clone() })
}

/// Docker's flags and `daemon.json` override the proxies of its environment.
fn check_proxy(root: &Path, server: &Server, service: &Service) -> Result<()> {
    let daemon = files::json(root, DAEMON)?;
    let mut environment = service.environment.clone();
    for key in ["http-proxy", "https-proxy", "no-proxy"] {
        let in_file =
            daemon["proxies"][key].as_str().map(|value| Given { value: value.into(), file: DAEMON.into() });
        if let Some(given) = in_file.or_else(|| flag_value(service, &format!("--{key}"))) {
            environment.insert(key.replace('-', "_").to_uppercase(), given);
        }
    }
    proxy::check(root, server, &environment)
}
