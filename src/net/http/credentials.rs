//! Credentials from Docker's and Podman's config files and credential helpers.

use docker_credential::{CredentialRetrievalError as Lack, DockerCredential};

use crate::model::reference::{DOCKER_HUB, canonical_registry};
use crate::util::progress::Reporter;

#[derive(Clone)]
pub enum Credential {
    Password(String, String),
    /// An OAuth refresh token.
    Identity(String),
}

/// Blocks, since a credential helper is a program.
pub fn find(host: &str, reporter: &dyn Reporter) -> Option<Credential> {
    let registry = canonical_registry(host);
    let names: &[&str] =
        if registry == DOCKER_HUB { &["https://index.docker.io/v1/", DOCKER_HUB] } else { &[&registry] };
    let mut stores = [docker_credential::get_credential, docker_credential::get_podman_credential];
    if std::env::var_os("REGISTRY_AUTH_FILE").is_some() {
        stores.reverse();
    }
    for (store, name) in stores.iter().flat_map(|store| names.iter().map(move |name| (store, name))) {
        match store(name) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Some(Credential::Password(user, password));
            }
            Ok(DockerCredential::IdentityToken(token)) => return Some(Credential::Identity(token)),
            Err(Lack::NoCredentialConfigured | Lack::ConfigNotFound | Lack::ConfigReadError) => {}
            Err(Lack::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {}
            // What a failed helper printed may be a secret.
            Err(Lack::HelperFailure { helper, .. }) => {
                reporter.warn(&format!("the credential helper {helper} failed for {registry}"))
            }
            Err(lack) => reporter.warn(&format!("cannot get the credentials for {registry}: {lack}")),
        }
    }
    None
}
