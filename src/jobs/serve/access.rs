//! Decides who may read from and write to the server, by HTTP Basic sign-in against an htpasswd file.
//!
//! The router calls [`Access::admit`] ahead of every route. bcrypt is slow on purpose, so its results are
//! cached.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::request::Parts;
use http::{StatusCode, header};

use super::turns::Turns;
use super::{respond, urls};
use crate::model::digest::{Digest, Hasher};
use crate::model::endpoint::is_upload;
use crate::routes::{JSON, Refusal};
use crate::util::error::{Origin, Result};
use crate::util::fs::blocking;
use crate::util::sync::Shared;

const MAX_FILE: u64 = 16 << 20;
/// How many checked credentials are cached before the cache is emptied.
const REMEMBERED: usize = 4096;
const CHALLENGE: &str = "Basic realm=\"stowage\"";
const TOKEN_PATH: &str = "/v2/_token";
const ANONYMOUS: &str = "anonymous";

/// The access rules of a server that has `--htpasswd`.
pub struct Access {
    path: PathBuf,
    users: ArcSwap<Users>,
    anonymous_read: bool,
    tls: bool,
    /// Salts the cache's keys, so that the cache holds no plain hash of a password.
    salt: [u8; 32],
    /// Runs one bcrypt check at a time, so that guessing takes one core at most, and many clients with the
    /// same password cause one check.
    hashing: Turns,
}

/// One version of the htpasswd file, and the credentials that have been checked against it.
struct Users {
    text: String,
    hashes: HashMap<String, String>,
    accepted: Shared<HashMap<Digest, Arc<str>>>,
    refused: Shared<std::collections::HashSet<Digest>>,
}

impl Users {
    fn parse(text: String, path: &Path) -> Result<Self> {
        let mut hashes = HashMap::new();
        for (at, line) in text.lines().map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let bad = |why: &str| {
                let origin = Origin::new(path.display().to_string(), at as u32 + 1);
                origin.invalid(why).hint("make each line with `htpasswd -B FILE USER`")
            };
            let mut fields = line.split(':');
            let (Some(user), Some(hash)) = (fields.next().filter(|user| !user.is_empty()), fields.next())
            else {
                return Err(bad("the line is not `user:hash`"));
            };
            if !hash.is_ascii() || hash.parse::<bcrypt::HashParts>().is_err() {
                return Err(bad("the password is not hashed with bcrypt"));
            }
            if hashes.insert(user.to_owned(), hash.to_owned()).is_some() {
                return Err(bad("this user stands twice"));
            }
        }
        Ok(Self { text, hashes, accepted: Shared::default(), refused: Shared::default() })
    }

    /// The cached result for `key`: the user's name, or `Some(None)` if refused. `None` if it is not cached.
    fn known(&self, key: &Digest) -> Option<Option<Arc<str>>> {
        let accepted = self.accepted.get().get(key).cloned();
        if accepted.is_some() { Some(accepted) } else { self.refused.get().contains(key).then_some(None) }
    }

    /// Checks `user:password` with bcrypt, and caches the result. Returns the user's name if the password is
    /// right.
    fn verify(&self, key: Digest, credentials: &[u8]) -> Option<Arc<str>> {
        let colon = credentials.iter().position(|byte| *byte == b':')?;
        let user = String::from_utf8_lossy(&credentials[..colon]);
        let password = &credentials[colon + 1..];
        // An unknown user costs as much time as a known one.
        let hash = self.hashes.get(&*user).or_else(|| self.hashes.values().next())?;
        let right = bcrypt::verify(password, hash).unwrap_or(false) && self.hashes.contains_key(&*user);
        let mut accepted = self.accepted.get();
        let mut refused = self.refused.get();
        if accepted.len() >= REMEMBERED + self.hashes.len() {
            accepted.clear();
        }
        if refused.len() >= REMEMBERED {
            refused.clear();
        }
        if !right {
            refused.insert(key);
            return None;
        }
        Some(accepted.entry(key).or_insert_with(|| user.into()).clone())
    }
}

/// The outcome of checking a request's credentials.
pub enum Verdict {
    /// The request goes on to its route. Holds the user's name if the request was signed in.
    Admitted(Option<Arc<str>>),
    /// Send this response instead: a challenge, or the answer to a client's sign-in request.
    Answered(Box<Response>),
}

impl Access {
    pub fn open(path: &Path, anonymous_read: bool, tls: bool) -> Result<Self> {
        let users = Users::parse(crate::util::text::read(path, MAX_FILE)?, path)?;
        if users.hashes.is_empty() {
            let empty = Origin::new(path.display().to_string(), 0).invalid("the file has no users");
            return Err(empty.hint("add one with `htpasswd -B FILE USER`"));
        }
        let users = ArcSwap::from_pointee(users);
        let hashing = Turns::default();
        Ok(Self { path: path.into(), users, anonymous_read, tls, salt: rand::random(), hashing })
    }

    /// Whether reading needs a sign-in too.
    pub fn guards_reads(&self) -> bool {
        !self.anonymous_read
    }

    /// Reloads the file if it has changed, and then returns how many users it has.
    pub fn refresh(&self) -> Result<Option<usize>> {
        let read = || crate::util::text::read(&self.path, MAX_FILE);
        let text = read()?;
        if text == self.users.load().text {
            return Ok(None);
        }
        // `htpasswd` empties the file before writing it. Wait until it is stable, or users would be locked
        // out.
        std::thread::sleep(std::time::Duration::from_millis(100));
        if read()? != text {
            return Ok(None);
        }
        self.users.store(Arc::new(Users::parse(text, &self.path)?));
        Ok(Some(self.users.load().hashes.len()))
    }

    /// Checks one request. `only_reads` says that its method changes nothing. Health probes are always
    /// admitted.
    pub async fn admit(&self, request: &Parts, only_reads: bool) -> Verdict {
        let path = request.uri.path();
        if matches!(path, "/healthz" | "/readyz") {
            return Verdict::Admitted(None);
        }
        let reads = only_reads && !is_upload(&urls::path(request));
        // `open`: this request needs no password. `signs_in`: it is for one of the paths at which registry
        // clients find out how to sign in, or get their token.
        let open = reads && self.anonymous_read;
        let signs_in = matches!(path, "/v2" | "/v2/" | TOKEN_PATH);
        // Docker sends its Docker Hub password to a mirror, so ignore credentials where reading is open to
        // all.
        if open && !signs_in {
            return Verdict::Admitted(None);
        }
        let credentials = credentials(request);
        let user = match credentials {
            Some(encoded) => self.user(encoded, urls::peer(request)).await,
            None => None,
        };
        // Wrong credentials are refused even where none are needed, so that `docker login` fails with them.
        if user.is_none() && (credentials.is_some() || !open) {
            let why = if credentials.is_some() { "wrong user name or password" } else { "sign in first" };
            return Verdict::Answered(challenge(path, why, CHALLENGE));
        }
        if !(open && signs_in) {
            return Verdict::Admitted(user);
        }
        Verdict::Answered(self.greet(request, credentials))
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

    /// The user whom these Base64 credentials prove, if any.
    async fn user(&self, encoded: &str, peer: IpAddr) -> Option<Arc<str>> {
        let mut key = Hasher::default();
        key.update(&self.salt);
        key.update(encoded.as_bytes());
        let key = key.finish();
        let users = self.users.load_full();
        if let Some(known) = users.known(&key) {
            return known;
        }
        let credentials = STANDARD.decode(encoded).ok()?;
        let turn = self.hashing.take(peer).await;
        let verify = move || {
            let _turn = turn;
            Ok(users.known(&key).unwrap_or_else(|| users.verify(key, &credentials)))
        };
        blocking(verify).await.ok()?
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
