//! Decides who a request is from, and what they may do.
//!
//! The router calls [`Access::admit`] ahead of every route. That checks the HTTP Basic sign-in with
//! `passwords`, looks the user up in the access file of `rights`, and gives a [`Caller`]. Routes then read a
//! snapshot that holds only what that caller may read.

mod caller;
mod passwords;
mod pattern;
mod rights;
mod watched;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use axum::response::Response;
use http::request::Parts;
use http::{StatusCode, header};

use super::{Log, Options, respond, urls};
use crate::model::endpoint::is_upload;
use crate::routes::{JSON, Refusal};
use crate::util::error::{Error, Origin, Result};
use caller::Grant;
use rights::{AccessFile, Readers};
use watched::Watched;

pub use caller::{Caller, Right};
pub use passwords::Passwords;

const CHALLENGE: &str = "Basic realm=\"stowage\"";
const TOKEN_PATH: &str = "/v2/_token";
const ANONYMOUS: &str = "anonymous";
/// How long the access file must stay the same before it counts. It is long, since a file that is cut off
/// ahead of `immutable:` is valid, and a tag that has moved meanwhile stays moved.
const SETTLING: Duration = Duration::from_secs(1);

/// The access rules of a server.
pub struct Access {
    pub passwords: Option<Passwords>,
    /// The access file, if there is one. `rights` is its latest version.
    file: Option<Watched>,
    rights: ArcSwapOption<AccessFile>,
    /// The users of `--writer`.
    writers: Vec<String>,
    readers: Readers,
    is_loopback: bool,
    tls: bool,
}

/// The outcome of checking a request's credentials.
pub enum Verdict {
    /// The request goes on to its route.
    Admitted(Caller),
    /// Send this response instead: a challenge, or the answer to a client's sign-in request.
    Answered(Box<Response>),
}

impl Verdict {
    /// Admits a request to a route that tells nothing of the store.
    pub fn without_rights() -> Self {
        Self::Admitted(Caller::nobody())
    }
}

impl Access {
    /// Reads the htpasswd file and the access file, and checks them against the other options.
    pub fn open(options: &Options, address: SocketAddr, log: &Log) -> Result<Self> {
        let readers = if options.anonymous_read { Readers::Anyone } else { Readers::SignedIn };
        let mut access = Self {
            passwords: options.htpasswd.as_deref().map(Passwords::open).transpose()?,
            file: None,
            rights: ArcSwapOption::empty(),
            writers: options.writers.iter().map(|name| name.trim().to_owned()).collect(),
            readers,
            is_loopback: address.ip().to_canonical().is_loopback(),
            tls: options.tls.is_some(),
        };
        if let Some(path) = &options.access {
            let (file, text) = Watched::open(path, SETTLING)?;
            access.rights.store(Some(Arc::new(AccessFile::parse(&text, &file.name(), readers))));
            access.file = Some(file);
        }
        access.check_file()?;
        let Some(passwords) = &access.passwords else {
            if options.allow_push && !access.is_loopback {
                return Err(Error::invalid(format!("--allow-push would let anyone who reaches {address} write"))
                    .hint("add --htpasswd FILE and --writer NAME, or listen on loopback with --listen 127.0.0.1:5000"));
            }
            if !access.writers.is_empty() {
                return Err(Error::invalid("--writer names a user, and nobody can sign in")
                    .hint("add --htpasswd FILE"));
            }
            return Ok(access);
        };
        access.check_users(passwords, options.allow_push, log)?;
        if !access.tls && !access.is_loopback {
            log.always(format_args!(
                "warning: without TLS, passwords cross the network in the clear; see --tls"
            ));
        }
        Ok(access)
    }

    /// Fails if the access file has a mistake.
    fn check_file(&self) -> Result<()> {
        let Some((file, rights)) = self.file.as_ref().zip(self.rights.load_full()) else { return Ok(()) };
        if let Some(mistake) = rights.mistakes.first() {
            return Err(mistake.clone());
        }
        if self.passwords.is_none() && !rights.users.is_empty() {
            let error = Origin::new(file.name(), 0).invalid("the file names users, and nobody can sign in");
            return Err(error.hint("add --htpasswd FILE"));
        }
        Ok(())
    }

    /// Warns of users who have rights and no password. Fails if nobody could push to a server that takes
    /// pushes.
    fn check_users(&self, passwords: &Passwords, takes_pushes: bool, log: &Log) -> Result<()> {
        let file = self.rights.load_full().unwrap_or_default();
        let listed = file.users.iter().map(|(name, rights)| (name, !rights.write.is_empty()));
        let all = self.writers.iter().map(|name| (name, true)).chain(listed);
        let (known, unknown): (Vec<_>, Vec<_>) = all.partition(|(name, _)| passwords.has(name));
        let unknown = Vec::from_iter(
            unknown.iter().map(|(name, _)| format!("{name:?} has rights, and is not in the htpasswd file")),
        );
        if takes_pushes && !known.iter().any(|(_, writes)| *writes) {
            let cause = unknown.first().map_or("a password only reads", String::as_str);
            return Err(Error::invalid(format!("with --allow-push, no user may write: {cause}"))
                .hint("add --writer NAME, or give a user `write:` in the file of --access"));
        }
        for problem in unknown {
            log.always(format_args!("warning: the user {problem}"));
        }
        Ok(())
    }

    /// Whether reading needs a sign-in too.
    pub fn guards_reads(&self) -> bool {
        self.passwords.is_some() && self.readers == Readers::SignedIn
    }

    /// Whether clients are refused what upstream gave only to a login.
    pub fn withholds(&self) -> bool {
        self.passwords.is_none() && !self.is_loopback && self.readers == Readers::SignedIn
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Takes up the access file if it has changed, and then returns how many users it has. Fails for as long
    /// as the file has a mistake, although its sound parts are in use.
    pub fn refresh_file(&self) -> Result<Option<usize>> {
        let Some(file) = &self.file else { return Ok(None) };
        let parse = |text: String| AccessFile::parse(&text, &file.name(), self.readers);
        let new = file.change().map(|read| read.map_or_else(AccessFile::unreadable, parse));
        let users = new.as_ref().map(|new| new.users.len());
        if let Some(new) = new {
            self.rights.store(Some(Arc::new(new)));
        }
        self.check_file().map(|()| users)
    }

    /// Checks one request. `only_reads` says that its method changes nothing.
    pub async fn admit(&self, request: &Parts, only_reads: bool) -> Verdict {
        let Some(passwords) = &self.passwords else { return Verdict::Admitted(self.anonymous()) };
        let path = request.uri.path();
        let reads = only_reads && !is_upload(&urls::path(request));
        // `open`: this request needs no password. `signs_in`: it is for one of the paths at which registry
        // clients find out how to sign in, or get their token.
        let open = reads && self.readers == Readers::Anyone;
        let signs_in = matches!(path, "/v2" | "/v2/" | TOKEN_PATH);
        // Docker sends its Docker Hub password to a mirror, so ignore credentials where reading is open to
        // all.
        if open && !signs_in {
            return Verdict::Admitted(self.anonymous());
        }
        let credentials = credentials(request);
        let user = match credentials {
            Some(encoded) => passwords.user(encoded, urls::peer(request)).await,
            None => None,
        };
        match (user, credentials) {
            // Wrong credentials are refused even where none are needed, so that `docker login` fails with
            // them.
            (None, Some(_)) => Verdict::Answered(challenge(path, "wrong user name or password", CHALLENGE)),
            _ if open => Verdict::Answered(self.greet(request, credentials)),
            (None, None) => Verdict::Answered(challenge(path, "sign in first", CHALLENGE)),
            (Some(user), _) => Verdict::Admitted(self.signed_in(user)),
        }
    }

    /// The caller of a request that needs no password.
    fn anonymous(&self) -> Caller {
        let grant = if self.withholds() {
            Grant::PublicReading
        } else if self.passwords.is_none() && self.is_loopback {
            Grant::Everything
        } else {
            Grant::Reading
        };
        Caller { user: None, grant, file: self.rights.load_full(), reads_all: false }
    }

    fn signed_in(&self, user: Arc<str>) -> Caller {
        let file = self.rights.load_full();
        let grant = match &file {
            _ if self.writers.iter().any(|writer| **writer == *user) => Grant::Everything,
            Some(file) => file.users.get(&*user).cloned().map_or(Grant::Nothing, Grant::Listed),
            None => Grant::Reading,
        };
        Caller { user: Some(user), grant, file, reads_all: self.readers == Readers::Anyone }
    }

    /// Answers `/v2/` and the token path when anyone may read, in a way that lets clients pull anonymously
    /// and still sign in to push.
    fn greet(&self, request: &Parts, credentials: Option<&str>) -> Box<Response> {
        let asked = |name| respond::header(&request.headers, &name);
        if request.uri.path() == TOKEN_PATH {
            // The token is the credentials themselves, so it is valid on every replica until the password
            // changes.
            let token = serde_json::json!({"token": credentials.unwrap_or(ANONYMOUS)});
            let mut response = respond::text(StatusCode::OK, JSON, token.to_string());
            respond::set(&mut response, header::CACHE_CONTROL, "no-store");
            return Box::new(response);
        }
        // Docker Engine signs in only if this request is refused, and after a Basic challenge it
        // will not pull without a password. A token service gives it both.
        let docker = asked(header::USER_AGENT).is_some_and(|agent| agent.starts_with("docker/"));
        if let Some(host) = urls::host(request).filter(|_| docker && asked(header::AUTHORIZATION).is_none()) {
            let realm = format!("{}://{host}{TOKEN_PATH}", urls::scheme(request, self.tls));
            return challenge(
                "/v2/",
                "get a token first",
                &format!("Bearer realm=\"{realm}\",service=\"stowage\""),
            );
        }
        // Podman and skopeo take their challenge from this answer, whatever its status.
        let mut response = respond::text(StatusCode::OK, JSON, "{}".into());
        respond::set(&mut response, header::WWW_AUTHENTICATE, CHALLENGE);
        Box::new(response)
    }
}

/// `user:password` in Base64, unless the client has none.
fn credentials(request: &Parts) -> Option<&str> {
    let (scheme, value) = respond::header(&request.headers, &header::AUTHORIZATION)?.split_once(' ')?;
    let ours = scheme.eq_ignore_ascii_case("basic") || scheme.eq_ignore_ascii_case("bearer");
    // Podman answers a challenge with a bare `:`, which is `Og==` in Base64, when it has no password.
    // `ANONYMOUS` is the token that `greet` gives to a client that has none.
    Some(value.trim()).filter(|value| ours && !matches!(*value, "Og==" | ANONYMOUS))
}

/// A 401 response with this `WWW-Authenticate` header.
fn challenge(path: &str, why: &str, challenge: &str) -> Box<Response> {
    let mut response = respond::refusal(path, Refusal::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", why));
    respond::set(&mut response, header::WWW_AUTHENTICATE, challenge);
    Box::new(response)
}
