//! Asks a running `serve` for what a node must know, once the server has proved who it is.
//!
//! With `--ca-sha256` that takes two connections, as in `kubeadm join`. The first fetches the CA, checks
//! nothing, and sends no login. Anyone could answer it, since the CA is public. So each later connection must
//! show a certificate that this CA has signed for the server's name.

use std::path::Path;
use std::time::Duration;

use http::StatusCode;

use super::facts::{FACTS_PATH, Offer};
use crate::crypto::tls::trust::{self, Trust};
use crate::crypto::tls::{CA_PATH, Certificate};
use crate::model::digest::Digest;
use crate::net::failure::innermost;
use crate::util::error::{Error, Result};
use crate::util::runtime::Runner;
use crate::util::wording::{excerpt, size};

const MAX_ANSWER: u64 = 256 << 20;
const MAX_CA: u64 = 1 << 20;
/// How long the server may send nothing. It may have to make its package key first.
const PATIENCE: Duration = Duration::from_secs(60);
const CONNECT_TIME: Duration = Duration::from_secs(15);

/// A server, and how to trust it and sign in to it. Its methods block, so no async code may call them.
pub struct Server<'a> {
    /// `scheme://host[:port]`
    pub url: &'a str,
    /// The only CAs that are trusted, in PEM form. With none, the system's are.
    pub ca: Option<&'a str>,
    pub login: Option<&'a (String, String)>,
}

/// The status and body of an answer.
struct Reply {
    status: StatusCode,
    body: Vec<u8>,
}

impl Server<'_> {
    /// The body of `path`, or `None` if the server has no such thing.
    pub fn find(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let trust = match self.ca {
            Some(pem) => Trust::Only(Certificate::chain(pem, Path::new("the server's CA"))?),
            None => Trust::System,
        };
        let reply = self.ask(path, trust, MAX_ANSWER)?;
        let said = excerpt(String::from_utf8_lossy(&reply.body).trim(), 300);
        let refusal = Error::failed(format!("{}{path} answers {}: {said}", self.url, reply.status));
        match reply.status {
            StatusCode::OK => Ok(Some(reply.body)),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED => Err(refusal
                .hint("give a user of the server's htpasswd file, with --username and --password-stdin")),
            status if status.is_redirection() => Err(refusal.hint("give --url the server's own address")),
            _ => Err(refusal),
        }
    }

    /// The facts of what this login may read.
    pub fn offer(&self) -> Result<Offer> {
        let body = self.find(FACTS_PATH)?.ok_or_else(|| too_old(self.url, FACTS_PATH))?;
        Offer::parse(&body).map_err(|error| error.context(format!("{}{FACTS_PATH}", self.url)))
    }

    /// Sends one GET. It follows no redirect, so the login goes nowhere else.
    fn ask(&self, path: &str, trust: Trust, limit: u64) -> Result<Reply> {
        let client = reqwest::Client::builder()
            .use_preconfigured_tls(trust::config_for(trust)?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .read_timeout(PATIENCE)
            .user_agent(concat!("stowage/", env!("CARGO_PKG_VERSION")));
        let exchange = async {
            let mut request = client.build()?.get(format!("{}{path}", self.url));
            if let Some((user, password)) = self.login {
                request = request.basic_auth(user, Some(password));
            }
            let mut response = request.send().await?;
            let mut reply = Reply { status: response.status(), body: Vec::new() };
            while reply.body.len() as u64 <= limit
                && let Some(piece) = response.chunk().await?
            {
                reply.body.extend_from_slice(&piece);
            }
            Ok::<_, reqwest::Error>(reply)
        };
        let reply = Runner::on_this_thread()?.block_on(exchange);
        let reply = reply.map_err(|cause| self.explain(&cause))?;
        if reply.body.len() as u64 > limit {
            return Err(Error::failed(format!("{}{path} is larger than {}", self.url, size(limit))));
        }
        Ok(reply)
    }

    /// The error for a request that got no answer.
    fn explain(&self, cause: &reqwest::Error) -> Error {
        use rustls::CertificateError::{NotValidForName, NotValidForNameContext};
        use rustls::Error::{InvalidCertificate, InvalidMessage};
        let hint = match crate::net::http::tls_error(cause) {
            Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                "use a name that the certificate has, or run `stowage cert renew --san NAME` on the server"
            }
            Some(InvalidCertificate(_)) if self.ca.is_some() => {
                "no login was sent. Check this node's clock, and that the address is the server's. If the server \
                 has a new CA, give --ca-sha256 its hash"
            }
            Some(InvalidCertificate(_)) => {
                "add --ca-sha256 with the hash that `stowage cert show` prints on the server, or --ca-file"
            }
            Some(InvalidMessage(_)) => "it does not seem to speak TLS; for such a server, write http://",
            _ => {
                "check --url and its scheme, that `stowage serve` runs, and that NO_PROXY exempts it from any proxy"
            }
        };
        Error::failed(format!("cannot ask {}: {}", self.url, innermost(cause))).hint(hint)
    }
}

/// The CA of the server at `url` in PEM form, if it has this hash.
pub fn ca_with_hash(url: &str, hash: Digest) -> Result<String> {
    let unproven = Server { url, ca: None, login: None };
    let claimed = matching_ca(url, &unproven.ask(CA_PATH, Trust::Anyone, MAX_CA)?, hash)?;
    // The hash covers only the CA's key. So the copy that the node keeps comes over a checked connection.
    let pem = claimed.pem();
    let proven = Server { url, ca: Some(&pem), login: None };
    Ok(matching_ca(url, &proven.ask(CA_PATH, Trust::Only(vec![claimed]), MAX_CA)?, hash)?.pem())
}

fn matching_ca(url: &str, reply: &Reply, hash: Digest) -> Result<Certificate> {
    match reply.status {
        StatusCode::OK => {}
        StatusCode::NO_CONTENT => {
            return Err(Error::failed(format!(
                "the server at {url} does not have the CA of its certificate"
            ))
            .hint(
                "leave out --ca-sha256 if this node trusts that CA, and otherwise name it with --ca-file",
            ));
        }
        // An older server with passwords asks for one on every path.
        StatusCode::NOT_FOUND | StatusCode::UNAUTHORIZED => return Err(too_old(url, CA_PATH)),
        status => return Err(Error::failed(format!("{url}{CA_PATH} answers {status}"))),
    }
    let offered =
        Certificate::chain(&String::from_utf8_lossy(&reply.body), Path::new(&format!("{url}{CA_PATH}")))?;
    // The error does not show the hash that was found, since people would paste it.
    offered.into_iter().find(|ca| ca.public_key_hash() == hash || ca.fingerprint == hash).ok_or_else(|| {
        Error::failed(format!("the CA of {url} does not have the hash {hash}, so no login was sent"))
            .hint("take the hash from `stowage cert show` on the server; if it is the same, another machine answers")
    })
}

fn too_old(url: &str, path: &str) -> Error {
    Error::failed(format!("{url} has no {path}, so it is not a stowage of 0.3.0 or later"))
        .hint("upgrade the server, or run `node-config --store STORE --root DIR` there and apply that tree")
}
