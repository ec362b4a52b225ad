//! What `podman login`, `skopeo login`, `docker login` and `helm registry login` write.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use docker_credential::{CredentialRetrievalError as RetrievalError, DockerCredential};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Credential, Login, config_home, helm, home, load, variable};
use crate::model::reference::{DOCKER_HUB, canonical_registry};
use crate::util::error::Origin;
use crate::util::progress::Reporter;
use crate::util::sync::Keyed;

/// The name under which Docker keeps its login for Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// One file of registry logins, in the format of Docker's `config.json`.
pub struct AuthFile {
    name: String,
    config: DockerConfig,
    /// Credentials that were looked up already, by registry and key, so that a helper program runs once.
    found: Keyed<(String, String), OnceLock<Option<Credential>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, BTreeMap<String, Value>>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

/// Reads the login files that exist, in the order of containers-auth.json(5), and then Helm's.
pub fn read(reporter: &dyn Reporter) -> Vec<AuthFile> {
    let runtime = variable("XDG_RUNTIME_DIR").map_or_else(
        || PathBuf::from(format!("/run/containers/{}/auth.json", rustix::process::getuid().as_raw())),
        |folder| folder.join("containers/auth.json"),
    );
    let docker = variable("DOCKER_CONFIG").or_else(|| home(".docker"));
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        Some(runtime),
        config_home("containers/auth.json"),
        docker.as_ref().map(|folder| folder.join("config.json")),
        docker.map(|folder| folder.join("containers/auth.json")),
        home(".dockercfg"),
        variable("HELM_REGISTRY_CONFIG").or_else(|| helm::config("registry/config.json")),
    ];
    let read = |path: PathBuf| {
        load(&path, reporter, |text, name| {
            let config = match text.trim() {
                "" => Ok(DockerConfig::default()),
                _ if path.ends_with(".dockercfg") => {
                    serde_json::from_str(text).map(|auths| DockerConfig { auths, ..DockerConfig::default() })
                }
                _ => serde_json::from_str(text),
            };
            let config = config.map_err(|cause| {
                Origin::new(name, cause.line() as u32)
                    .invalid("this is not the JSON that a login writes")
                    .hint("mend it, or delete it and sign in again")
            })?;
            Ok(AuthFile { name: name.into(), config, found: Keyed::default() })
        })
    };
    paths.into_iter().flatten().filter_map(read).collect()
}

/// Normalises a key to `registry[/namespace]`. A key with a scheme is in Docker's style, where the path has
/// no meaning.
fn canonical(key: &str) -> String {
    let (host, path) = match key.split_once("://") {
        Some((_, rest)) => (rest.split('/').next().unwrap_or_default(), ""),
        None => key.split_at(key.find('/').unwrap_or(key.len())),
    };
    canonical_registry(host) + path.trim_end_matches('/')
}

impl AuthFile {
    /// Whether the file has an entry or a helper for this host. Docker leaves an entry for each login that the
    /// default helper holds.
    pub fn names(&self, host: &str) -> bool {
        let registry = canonical_registry(host);
        let entries = self.config.auths.iter().flat_map(BTreeMap::keys);
        let helpers = self.config.cred_helpers.iter().flat_map(BTreeMap::keys);
        entries.chain(helpers).any(|key| canonical(key).split('/').next() == Some(&registry))
    }

    /// Finds the login for a repository. It takes the registry's own credential helper, else the longest
    /// key that covers the repository, else the default helper.
    pub fn login(&self, host: &str, repository: &str, reporter: &dyn Reporter) -> Option<Login> {
        let registry = canonical_registry(host);
        let DockerConfig { auths, cred_helpers, creds_store } = &self.config;
        let helper =
            cred_helpers.iter().flatten().find(|(key, name)| canonical(key) == registry && !name.is_empty());
        let wanted = format!("{registry}/{repository}/");
        let filled = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        // Skip entries with no secret: Docker leaves an empty one for each login that a helper holds.
        let entries = auths.iter().flatten().filter(|(key, entry)| {
            wanted.starts_with(&(canonical(key) + "/"))
                && ["auth", "identitytoken", "password"]
                    .iter()
                    .filter_map(|field| entry.get(*field))
                    .any(filled)
        });
        let entry = entries.max_by_key(|(key, _)| (canonical(key).len(), !key.contains("://")));
        // The `docker_credential` crate would choose by its own rules, so it is given a configuration that
        // has only the chosen helper or entry.
        let (key, config) = match (helper, entry) {
            (Some((key, helper)), _) => (key.as_str(), json!({"credsStore": helper})),
            (None, Some((key, entry))) => {
                let fields = BTreeMap::from_iter(entry.iter().filter(|(_, value)| filled(value)));
                (key.as_str(), json!({"auths": {key: fields}}))
            }
            (None, None) => {
                let key = if registry == DOCKER_HUB { DOCKER_HUB_KEY } else { &registry };
                (key, json!({"credsStore": creds_store.as_ref().filter(|name| !name.is_empty())?}))
            }
        };
        let found = self.found.get_or((registry.clone(), key.to_owned()), OnceLock::new);
        let credential = found.get_or_init(|| self.retrieve(&config, key, reporter)).clone()?;
        Some(Login { credential, place: self.name.clone() })
    }

    /// Decodes the entry in `config`, or runs its helper program. Having no login is normal, and any other
    /// failure is a warning.
    fn retrieve(&self, config: &Value, key: &str, reporter: &dyn Reporter) -> Option<Credential> {
        let why = match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), key) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Some(Credential::Password(user, password));
            }
            Ok(DockerCredential::IdentityToken(token)) => return Some(Credential::Identity(token)),
            Err(RetrievalError::NoCredentialConfigured) => return None,
            Err(RetrievalError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
                return None;
            }
            // What a failed helper printed may be a secret.
            Err(RetrievalError::HelperFailure { helper, .. }) => {
                format!("the credential helper {helper} failed")
            }
            Err(error) => error.to_string(),
        };
        reporter.warn(&format!("{}: cannot get the login for {key}: {why}", self.name));
        None
    }
}
