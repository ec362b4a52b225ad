//! Checks passwords against the htpasswd file. bcrypt is slow on purpose, so its results are cached.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::watched::Watched;
use crate::jobs::serve::turns::Turns;
use crate::model::digest::{Digest, Hasher};
use crate::util::error::{Error, Origin, Result};
use crate::util::fs::blocking;
use crate::util::sync::Shared;

/// How many checked credentials are cached before the cache is emptied.
const REMEMBERED: usize = 4096;
const SETTLING: Duration = Duration::from_millis(100);

/// The users of a server that has `--htpasswd`.
pub struct Passwords {
    file: Watched,
    users: ArcSwap<Users>,
    /// Salts the cache's keys, so that the cache holds no plain hash of a password.
    salt: [u8; 32],
    /// Runs one bcrypt check at a time, so that guessing takes one core at most, and many clients with the
    /// same password cause one check.
    hashing: Turns,
}

/// One version of the htpasswd file, and the credentials that have been checked against it.
#[derive(Default)]
struct Users {
    hashes: HashMap<String, String>,
    /// The first thing that is wrong with the file.
    mistake: Option<Error>,
    accepted: Shared<HashMap<Digest, Arc<str>>>,
    refused: Shared<HashSet<Digest>>,
}

impl Users {
    /// Takes the sound lines. A user who has a bad line, or two lines, cannot sign in.
    fn parse(text: &str, file: &str) -> Self {
        let mut users = Self::default();
        let mut named = HashSet::new();
        for (at, line) in text.lines().map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let mut fields = line.split(':');
            let user = fields.next().unwrap_or_default();
            let is_first = named.insert(user);
            let why = match fields.next().filter(|_| !user.is_empty()) {
                None => "the line is not `user:hash`",
                Some(hash) if !hash.is_ascii() || hash.parse::<bcrypt::HashParts>().is_err() => {
                    "the password is not hashed with bcrypt"
                }
                Some(_) if !is_first => "this user stands twice",
                Some(hash) => {
                    users.hashes.insert(user.to_owned(), hash.to_owned());
                    continue;
                }
            };
            users.hashes.remove(user);
            let mistake = Origin::new(file, at as u32 + 1).invalid(why);
            users.mistake.get_or_insert(mistake.hint("make each line with `htpasswd -B FILE USER`"));
        }
        if named.is_empty() {
            let empty = Origin::new(file, 0).invalid("the file has no users");
            users.mistake = Some(empty.hint("add one with `htpasswd -B FILE USER`"));
        }
        users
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

impl Passwords {
    /// Fails if the file has any mistake.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, text) = Watched::open(path, SETTLING)?;
        let users = Users::parse(&text, &file.name());
        if let Some(mistake) = users.mistake {
            return Err(mistake);
        }
        let users = ArcSwap::from_pointee(users);
        Ok(Self { file, users, salt: rand::random(), hashing: Turns::default() })
    }

    pub fn has(&self, user: &str) -> bool {
        self.users.load().hashes.contains_key(user)
    }

    /// Takes up the file if it has changed, and then returns how many users it has. Fails for as long as the
    /// file has a mistake, although its sound lines are in use.
    pub fn refresh(&self) -> Result<Option<usize>> {
        let change = self.file.change();
        let has_changed = change.is_some();
        match change {
            Some(Ok(text)) => self.users.store(Arc::new(Users::parse(&text, &self.file.name()))),
            Some(Err(error)) => {
                self.users.store(Arc::new(Users { mistake: Some(error), ..Users::default() }))
            }
            None => {}
        }
        let users = self.users.load();
        users.mistake.clone().map_or(Ok(has_changed.then_some(users.hashes.len())), Err)
    }

    /// The user whom these Base64 credentials prove, if any.
    pub async fn user(&self, encoded: &str, peer: IpAddr) -> Option<Arc<str>> {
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
