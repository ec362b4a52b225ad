//! What `node-config` builds its files from: the server's address, CA and login, and the facts of its store.
//! They come from a store and a state folder, or else from the running server.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::Engine;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::facts::{Facts, Stored};
use super::server::{self, Server};
use crate::crypto::pgp::Signer;
use crate::crypto::tls::{Authority, Certificate, CertificateOptions};
use crate::jobs::server_keys::{ServerKeys, TrustedKey};
use crate::model::digest::Digest;
use crate::model::reference::{Reference, is_host, is_registry};
use crate::model::url::HttpUrl;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::progress::{Reporter, Silent};

/// The flags of `stowage node-config` that describe the server and the cluster.
#[derive(Default)]
pub struct Options {
    pub url: String,
    /// With none, the server is asked.
    pub store: Option<Store>,
    pub state: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// The hash by which the server's CA is trusted.
    pub ca_sha256: Option<Digest>,
    /// The URL that an earlier run on this node has noted, and the CA that it trusted there.
    pub noted_ca: Option<(String, String)>,
    /// Let apt and dnf use an index that nobody has signed.
    pub allow_unsigned: bool,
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
    source: Source,
    pub(super) options: Options,
    pub(super) reporter: &'a dyn Reporter,
}

/// Where the facts came from.
enum Source {
    Store,
    Server { withheld_git_hosts: BTreeSet<String> },
    Preview,
}

impl<'a> Site<'a> {
    /// A site at no real address, to find out what [`super::plan`] would choose or refuse. It reads nothing.
    pub fn preview(facts: Facts) -> Self {
        let host = "stowage.invalid".to_owned();
        Self {
            url: format!("http://{host}"),
            host,
            plain_http: true,
            ca: None,
            facts,
            source: Source::Preview,
            options: Options::default(),
            reporter: &Silent,
        }
    }

    /// Checks the options, and gets the CA and the facts.
    pub fn read(mut options: Options, reporter: &'a dyn Reporter) -> Result<Self> {
        let link = parse_url(&options.url)?;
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
        let store = options.store.as_ref().map(Store::existing).transpose()?;
        let mut host = link.authority();
        let plain_http = link.expose().scheme() == "http";
        // Add the port to a bare host such as `repo`, which in an image's name would mean a user of
        // docker.io.
        if !is_registry(&host) {
            host += if plain_http { ":80" } else { ":443" };
        }
        let url = format!("{}://{host}", link.expose().scheme());
        let ca = match options.ca_sha256 {
            Some(_) if plain_http => {
                return Err(Error::invalid(format!("--ca-sha256 cannot prove who answers at {url}"))
                    .hint("write https://, or leave the hash out for a server without TLS"));
            }
            Some(hash) => Some(server::ca_with_hash(&url, hash)?),
            None if plain_http => None,
            None => {
                let noted = options.noted_ca.clone().filter(|(noted, _)| store.is_none() && *noted == url);
                ca(&options, &link, reporter)?.or(noted.map(|(_, ca)| ca))
            }
        };
        let (facts, source) = match store {
            Some(store) => (Facts::of(&store, &store.index()?.artifacts)?, Source::Store),
            None => {
                let offer = Server { url: &url, ca: ca.as_deref(), login: options.login.as_ref() }.offer()?;
                options.all_registries |= offer.is_recorder;
                (offer.facts, Source::Server { withheld_git_hosts: offer.withheld_git_hosts })
            }
        };
        Ok(Self { url, host, plain_http, ca, facts, source, options, reporter })
    }

    fn server(&self) -> Server<'_> {
        Server { url: &self.url, ca: self.ca.as_deref(), login: self.options.login.as_ref() }
    }

    /// Fetches a path from the server, with its CA and the login. It blocks, so no async code may call it.
    pub(super) fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.server().find(path)?.ok_or_else(|| Error::failed(format!("{} has no {path}", self.url)))
    }

    /// The public key that the server signs its package indexes with. Without a state folder it has none.
    pub(super) fn package_key(&self) -> Result<Option<String>> {
        match self.source {
            Source::Store => {
                let Some(state) = &self.options.state else { return Ok(None) };
                let no_names = CertificateOptions::default();
                let keys = self.options.store.as_ref().map(|store| ServerKeys::new(store, state, &no_names));
                if let Some(keys) = keys {
                    keys.check(&[TrustedKey::PackageKey])?;
                }
                Signer::open(state)?.public_key().map(Some)
            }
            Source::Server { .. } => {
                let key = self.server().find("/keys/stowage.asc")?;
                key.map(|key| crate::util::text::decode(&key, "the server's package key")).transpose()
            }
            Source::Preview => Ok(Some(String::new())),
        }
    }

    /// Each mirrored image, under its name and under each alias.
    pub(super) fn images(&self) -> impl Iterator<Item = (Reference, &Stored)> {
        self.facts.named_images()
    }

    /// For each start of a URL that stored repositories name for a submodule or an LFS server: the server's URL
    /// that Git must use in its place.
    pub(super) fn git_rewrites(&self) -> BTreeMap<String, String> {
        if let Source::Server { withheld_git_hosts } = &self.source {
            for host in withheld_git_hosts {
                self.reporter.warn(&format!(
                    "a submodule's URL on {host} has a login in it, which the server does not tell, so Git is not \
                     sent to the mirror for that URL: make this node's tree with --store"
                ));
            }
        }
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
fn parse_url(url: &str) -> Result<HttpUrl> {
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
        (None, None) if options.store.is_none() => return Ok(None),
        (None, None) => {
            reporter
                .warn("no CA is included, so nodes must already trust the server: see --state and --ca-file");
            return Ok(None);
        }
    };
    let chain = Certificate::chain(&crate::util::text::read(&path, 16 << 20)?, &path)?;
    Ok(Some(chain.iter().map(Certificate::pem).collect()))
}
