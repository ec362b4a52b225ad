//! The hook for files of registry logins, in which a credential helper can take the place of our login.

use std::path::Path;

use super::files::{self, refusal};
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

/// Where `podman login` keeps root's logins. Podman reads these first.
const PODMAN_LOGINS: [&str; 2] = ["/run/containers/0/auth.json", "/run/user/0/containers/auth.json"];

/// A program that reads logins in the format of Docker's `config.json`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Crio,
    Podman,
    Docker,
    Helm,
}

impl Reader {
    /// The file that `node-config` writes the login to.
    fn path(self) -> &'static str {
        match self {
            Self::Crio => "/etc/crio/auth.json",
            Self::Podman => "/root/.config/containers/auth.json",
            Self::Docker => "/root/.docker/config.json",
            Self::Helm => "/root/.config/helm/registry/config.json",
        }
    }
}

pub fn register(site: &Site, reader: Reader, setup: &mut Setup) {
    let Some(login) = site.basic() else { return };
    let host = site.host.clone();
    setup.hook(move |root| {
        check_helpers(root, reader, &host)?;
        for path in PODMAN_LOGINS.iter().filter(|_| reader == Reader::Podman) {
            if files::json(root, path)?["auths"][&host]["auth"].as_str().is_some_and(|other| other != login) {
                let effect = "has another login for the server, which Podman takes first";
                return Err(refusal(root, path, "auths", effect).hint(format!("run `podman logout {host}`")));
            }
        }
        Ok(Mending::default())
    });
}

fn check_helpers(root: &Path, reader: Reader, host: &str) -> Result<()> {
    let settings = files::json(root, reader.path())?;
    let has_store = settings["credsStore"].as_str().is_some_and(|store| !store.is_empty());
    let (key, hint) = match (settings["credHelpers"][host].as_str(), reader) {
        // For Docker, a helper with no name means the file itself.
        (Some(""), Reader::Docker) => return Ok(()),
        (Some(_), _) => ("credHelpers", format!("take {host} out of it")),
        (None, Reader::Docker) if has_store => {
            ("credsStore", format!("add \"credHelpers\": {{\"{host}\": \"\"}} beside it"))
        }
        (None, Reader::Helm) if has_store => {
            ("credsStore", "name the other registries under \"credHelpers\" in its place".into())
        }
        (None, _) => return Ok(()),
    };
    Err(refusal(
        root,
        reader.path(),
        key,
        "has a helper asked for the server's login, so ours would be ignored",
    )
    .hint(hint))
}
