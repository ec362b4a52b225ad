//! Passwords and certificates, from the places where other tools keep them. No list holds a secret.

mod auth_files;
mod certificates;
mod helm;
mod netrc;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::model::url::HttpUrl;
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::sync::{Keyed, Shared};

use crate::crypto::tls::Identity;
pub use certificates::TlsFiles;

const MAX_FILE_SIZE: u64 = 16 << 20;

/// A secret to sign in with. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Credential {
    /// A user name and a password.
    Password(String, String),
    /// An OAuth refresh token.
    Identity(String),
}

/// A credential, and where it was found.
#[derive(Clone)]
pub struct Login {
    pub credential: Credential,
    /// The file that it came from, for messages.
    pub place: String,
}

/// Finds the logins and certificates for a URL. Each file is read when it is first needed.
pub struct Credentials {
    reporter: Arc<dyn Reporter>,
    /// Set if no login and no client certificate is to be found, but only the CAs to trust.
    is_anonymous: bool,
    /// The client certificate for every host that has none of its own.
    identity: Option<Identity>,
    /// The client certificates that lists name, each with the base URL that it applies to.
    listed: Shared<Vec<(HttpUrl, Identity)>>,
    by_host: Keyed<String, TlsFiles>,
    auth_files: OnceLock<Vec<auth_files::AuthFile>>,
    helm: OnceLock<Vec<helm::HelmRepository>>,
    netrc: OnceLock<Option<netrc::Netrc>>,
}

impl Credentials {
    pub fn new(identity: Option<Identity>, reporter: Arc<dyn Reporter>) -> Self {
        Self {
            reporter,
            is_anonymous: false,
            identity,
            listed: Shared::default(),
            by_host: Keyed::default(),
            auth_files: OnceLock::new(),
            helm: OnceLock::new(),
            netrc: OnceLock::new(),
        }
    }

    /// Finds no login and no client certificate.
    pub fn anonymous(reporter: Arc<dyn Reporter>) -> Self {
        Self { is_anonymous: true, ..Self::new(None, reporter) }
    }

    pub fn is_anonymous(&self) -> bool {
        self.is_anonymous
    }

    /// Whether any file has a login or a client certificate for this URL's host. It runs no credential helper.
    pub fn has_any_for(&self, url: &HttpUrl) -> bool {
        if self.is_anonymous {
            return false;
        }
        let files = self.auth_files.get_or_init(|| auth_files::read(&*self.reporter));
        files.iter().any(|file| file.names(&url.authority()))
            || self.helm(url).iter().any(|repo| repo.login.is_some())
            || self.netrc(url).is_some()
            || (url.expose().scheme() == "https" && self.tls(url, url).identity.is_some())
    }

    /// The logins that are configured for this URL. They are sent without waiting for a challenge.
    pub fn for_url(&self, url: &HttpUrl) -> Vec<Login> {
        if self.is_anonymous {
            return Vec::new();
        }
        let helm = self.helm(url).into_iter().filter(|repo| url.is_below(&repo.url));
        helm.filter_map(|repo| repo.login.clone()).chain(self.netrc(url)).collect()
    }

    /// Every login to try when a host asks for one, best first. `repository` is given if the host is a
    /// registry. This blocks, since it may run a credential helper.
    pub fn for_host(&self, url: &HttpUrl, repository: Option<&str>) -> Vec<Login> {
        if self.is_anonymous {
            return Vec::new();
        }
        let files = self.auth_files.get_or_init(|| auth_files::read(&*self.reporter));
        let host = url.authority();
        let path = repository.unwrap_or_default();
        // Registry logins must not leak over plain HTTP. A registry itself is asked that way only on
        // loopback or with `--plain-http`.
        let is_safe = repository.is_some() || url.expose().scheme() == "https" || url.is_loopback();
        let registries =
            files.iter().filter(|_| is_safe).filter_map(|file| file.login(&host, path, &*self.reporter));
        let others = self.helm(url).into_iter().filter_map(|repo| repo.login.clone()).chain(self.netrc(url));
        let mut all: Vec<Login> = match repository {
            Some(_) => registries.chain(others).collect(),
            None => self.for_url(url).into_iter().chain(others).chain(registries).collect(),
        };
        let mut seen = std::collections::HashSet::new();
        all.retain(|login| seen.insert(login.credential.clone()));
        all
    }

    /// Uses `identity` as the client certificate for every URL below `base`.
    pub fn present(&self, base: &HttpUrl, identity: &Identity) {
        self.listed.get().push((base.clone(), identity.clone()));
    }

    /// The CAs to trust and the client certificate to present at `url`.
    ///
    /// `asked` is the URL that led to `url`, as by a redirect. The CAs for `asked` are trusted here too,
    /// but its client certificate is presented only on its own origin.
    pub fn tls(&self, url: &HttpUrl, asked: &HttpUrl) -> TlsFiles {
        let mut files = self.own_tls(url);
        if url != asked {
            let first = self.own_tls(asked);
            files.roots.extend(first.roots);
            files.identity = first.identity.filter(|_| url.same_origin(asked)).or(files.identity);
        }
        files.identity = files.identity.or_else(|| self.identity.clone().filter(|_| url.same_origin(asked)));
        files.identity = files.identity.filter(|_| !self.is_anonymous);
        files
    }

    /// The files that are configured for this URL itself. A client certificate from the lists comes before
    /// Helm's, and that before the one in `certs.d`.
    fn own_tls(&self, url: &HttpUrl) -> TlsFiles {
        let host = url.authority();
        let of_host = self.by_host.get_or(host.clone(), || certificates::of_host(&host, &*self.reporter));
        let all = self.listed.get();
        let listed = all
            .iter()
            .filter(|(base, _)| url.is_below(base))
            .max_by_key(|(base, _)| base.expose().path().len());
        let helm = self.helm(url).first().map(|repo| repo.tls.clone()).unwrap_or_default();
        TlsFiles {
            roots: of_host.roots.iter().cloned().chain(helm.roots).collect(),
            identity: listed
                .map(|(_, identity)| identity.clone())
                .or(helm.identity)
                .or_else(|| of_host.identity.clone()),
        }
    }

    /// Helm's repositories on this origin, the nearest first.
    fn helm(&self, url: &HttpUrl) -> Vec<&helm::HelmRepository> {
        let all = self.helm.get_or_init(|| helm::repositories(&*self.reporter));
        let mut here = Vec::from_iter(all.iter().filter(|repo| repo.url.same_origin(url)));
        here.sort_by_key(|repo| std::cmp::Reverse((url.is_below(&repo.url), repo.url.expose().path().len())));
        here
    }

    fn netrc(&self, url: &HttpUrl) -> Option<Login> {
        self.netrc.get_or_init(|| netrc::Netrc::read(&*self.reporter)).as_ref()?.login(url)
    }
}

/// The path in a variable, unless that is empty.
fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn home(below: &str) -> Option<PathBuf> {
    Some(variable("HOME")?.join(below))
}

fn config_home(below: &str) -> Option<PathBuf> {
    Some(variable("XDG_CONFIG_HOME").or_else(|| home(".config"))?.join(below))
}

/// Reads and parses a file, if it exists. A file that cannot be read is only a warning, since the run may
/// not need it. Errors from `parse` must not quote the file, which holds secrets.
fn load<T>(path: &Path, reporter: &dyn Reporter, parse: impl FnOnce(&str, &str) -> Result<T>) -> Option<T> {
    let name = path.display().to_string();
    let text = match std::fs::File::open(path) {
        Err(_) if !path.exists() => return None,
        Err(cause) => Err(crate::util::error::Error::io("read", path, &cause)),
        Ok(file) => crate::util::text::read_secret(file, &name, MAX_FILE_SIZE),
    };
    let warn = |error: &crate::util::error::Error| {
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        reporter.warn(&format!("{error}, so its logins are not used{hint}"));
    };
    text.and_then(|text| parse(&text, &name)).inspect_err(warn).ok()
}
