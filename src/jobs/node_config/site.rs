//! The facts that `node-config` builds its files from: the server's address, CA and login, and what the store
//! holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::Engine;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::facts::{Facts, Stored};
use crate::crypto::tls::{Authority, Certificate};
use crate::model::reference::{Reference, is_host, is_registry};
use crate::model::url::HttpUrl;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// The flags of `stowage node-config` that describe the server and the cluster.
pub struct Options {
    pub url: String,
    pub store: Store,
    pub state: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// The hash by which the server's CA is trusted.
    pub ca_sha256: Option<String>,
    /// A user's name and password.
    pub login: Option<(String, String)>,
    pub distro: Option<String>,
    /// Redirect every registry to the server, and not only those of the stored images.
    pub all_registries: bool,
    pub advertise_address: Vec<std::net::IpAddr>,
    pub pod_subnet: Option<String>,
    pub service_subnet: Option<String>,
    pub kubernetes: Option<semver::Version>,
}

/// The server as nodes will see it.
pub struct Site<'a> {
    /// `scheme://host[:port]`
    pub(super) url: String,
    /// `host[:port]`
    pub(super) host: String,
    pub(super) plain_http: bool,
    /// The certificates that nodes are to trust, in PEM form.
    pub(super) ca: Option<String>,
    pub(super) facts: Facts,
    pub(super) options: Options,
    pub(super) reporter: &'a dyn Reporter,
}

impl<'a> Site<'a> {
    /// Checks the options, and reads the store's index and the CA.
    pub fn read(options: Options, reporter: &'a dyn Reporter) -> Result<Self> {
        let link = server(&options.url)?;
        if let Some((user, password)) = &options.login
            && (user.is_empty()
                || password.is_empty()
                || user.contains(':')
                || format!("{user}{password}").contains(char::is_control))
        {
            return Err(Error::invalid(
                "a user name and a password are each one line of text, and the name has no `:`",
            ));
        }
        if let Some(state) = options.state.as_ref().filter(|state| !state.is_dir()) {
            return Err(Error::invalid(format!("--state: there is no folder {}", state.display()))
                .hint("name the one that `serve` has, or make it with `stowage cert init`"));
        }
        let store = options.store.existing()?;
        let mut host = link.authority();
        let plain_http = link.expose().scheme() == "http";
        // Add the port to a bare host such as `repo`, which in an image's name would mean a user of
        // docker.io.
        if !is_registry(&host) {
            host += if plain_http { ":80" } else { ":443" };
        }
        let ca = if plain_http { None } else { ca(&options, &link, reporter)? };
        let url = format!("{}://{host}", link.expose().scheme());
        let facts = Facts::of(&store, &store.index()?.artifacts)?;
        Ok(Self { url, host, plain_http, ca, facts, options, reporter })
    }

    /// Each mirrored image, under its name and under each alias.
    pub(super) fn images(&self) -> impl Iterator<Item = (Reference, &Stored)> {
        self.facts.named_images()
    }

    /// For each start of a URL that stored repositories name for a submodule or an LFS server: the server's URL
    /// that Git must use in its place.
    pub(super) fn git_rewrites(&self) -> BTreeMap<String, String> {
        let is_foreign = |(start, _): &(String, String)| !start.starts_with(&format!("{}/", self.url));
        let foreign = self.facts.git_rewrites.clone().into_iter().filter(is_foreign);
        foreign.map(|(start, path)| (start, format!("{}/git/{path}", self.url))).collect()
    }

    /// The upstream registries of the stored images, which nodes must be redirected from.
    pub(super) fn registries(&self) -> BTreeSet<String> {
        let registries = self.held_registries();
        if registries.is_empty() {
            self.reporter.warn("the store holds no mirrored image, so no upstream registry is redirected");
        }
        registries
    }

    /// Like [`Site::registries`], plus the program's wildcard `others` if all registries are to be
    /// redirected.
    pub(super) fn registries_and(&self, others: &str) -> Vec<String> {
        match self.options.all_registries {
            true => self.held_registries().into_iter().chain([others.to_owned()]).collect(),
            false => Vec::from_iter(self.registries()),
        }
    }

    fn held_registries(&self) -> BTreeSet<String> {
        self.images().map(|(name, _)| name.registry).filter(|host| *host != self.host).collect()
    }

    /// The server's URL with the login in it, for programs that take a password in no other way.
    pub(super) fn url_with_login(&self) -> String {
        let Some((user, password)) = &self.options.login else { return self.url.clone() };
        let [user, password] = [user, password].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        self.url.replacen("://", &format!("://{user}:{password}@"), 1)
    }

    /// `user:password` in Base64.
    pub(super) fn basic(&self) -> Option<String> {
        let (user, password) = self.options.login.as_ref()?;
        Some(base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
    }
}

/// Parses `--url`, which must be just a scheme, a host that nodes can reach, and a port.
fn server(url: &str) -> Result<HttpUrl> {
    let link: HttpUrl =
        url.parse().map_err(|error: Error| error.context("--url").hint("write it as https://host:5000"))?;
    let parts = link.expose();
    let (why, hint) = if !parts.username().is_empty() || parts.password().is_some() {
        ("has a password in it", "give that with --username and --password-stdin")
    } else if parts.path() != "/" || parts.query().is_some() || !is_host(&link.authority()) {
        ("is not just a host and port", "write it as https://host:5000")
    } else if matches!(parts.host_str(), Some("0.0.0.0" | "[::]")) {
        ("is an address to listen on", "give the name or address that nodes reach the server by")
    } else {
        return Ok(link);
    };
    Err(Error::invalid(format!("--url {link} {why}")).hint(hint))
}

/// The certificates that nodes are to trust. They are encoded anew, so that a private key in the same file is
/// never copied.
fn ca(options: &Options, link: &HttpUrl, reporter: &dyn Reporter) -> Result<Option<String>> {
    let authority = options.state.as_deref().map(Authority::at).filter(|ours| ours.ca_path().exists());
    let path = match (&options.ca_file, authority) {
        (Some(path), _) => path.clone(),
        (None, Some(authority)) => {
            let host = link.expose().host_str().unwrap_or_default();
            if Certificate::read(&authority.certificate_path()).is_ok_and(|ours| !ours.covers(host)) {
                reporter.warn(&format!(
                    "the server's certificate is not for {host}: run `stowage cert renew --san {host}`"
                ));
            }
            authority.ca_path()
        }
        (None, None) => {
            reporter
                .warn("no CA is included, so nodes must already trust the server: see --state and --ca-file");
            return Ok(None);
        }
    };
    let chain = Certificate::chain(&crate::util::text::read(&path, 16 << 20)?, &path)?;
    Ok(Some(chain.iter().map(Certificate::pem).collect()))
}
