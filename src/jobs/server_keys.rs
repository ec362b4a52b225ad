//! Keeps a server that has lost its state folder from making keys that no node trusts.
//!
//! Nodes trust two keys of a state folder: the CA, and the key that signs package indexes. The store has a *note*
//! of their fingerprints for each server, with the names that the server answers under and its *places*, which
//! are the paths of its store and its state folder. By those a rebuilt server is told from another site's, which
//! has a copy of the store.
//!
//! The note is a file beside the index, and no part of a commit. So serving upgrades no store's
//! format, and does not fork the history of a store that is kept up by copying.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::crypto::pgp::Signer;
use crate::crypto::tls::{Authority, Certificate, CertificateOptions};
use crate::store::{Store, Writer};
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

/// The file of the notes. It is not hidden, so that any copy of the store has it.
const SERVERS: &str = "stowage-servers.json";
const FORMAT_VERSION: u32 = 1;
const MAX_SIZE: u64 = 1 << 20;
/// The most names that are noted of one server. Each pod of a deployment has new ones.
const MOST_NAMES: usize = 100;
/// The file in a state folder that lists the fingerprints which `cert accept-loss` has given up.
const GIVEN_UP: &str = "lost-keys";

/// A key that nodes trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrustedKey {
    Ca,
    PackageKey,
}

impl TrustedKey {
    pub const ALL: [Self; 2] = [Self::Ca, Self::PackageKey];

    pub fn description(self) -> &'static str {
        match self {
            Self::Ca => "CA",
            Self::PackageKey => "package signing key",
        }
    }
}

/// The fingerprint of each key that a server has.
pub type Fingerprints = BTreeMap<TrustedKey, String>;

/// What a store knows of one server. None of it is secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct ServerNote {
    keys: Fingerprints,
    names: BTreeSet<String>,
    places: BTreeSet<String>,
}

impl ServerNote {
    fn shares_a_key(&self, keys: &Fingerprints) -> bool {
        keys.iter().any(|(key, fingerprint)| self.keys.get(key) == Some(fingerprint))
    }
}

/// The file [`SERVERS`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Notes {
    version: u32,
    servers: Vec<ServerNote>,
}

impl Notes {
    fn read(store: &Store) -> Result<Self> {
        let Some(bytes) = store.top_file(SERVERS, MAX_SIZE)? else {
            return Ok(Self { version: FORMAT_VERSION, servers: Vec::new() });
        };
        let notes = serde_json::from_slice::<Self>(&bytes).ok();
        notes.filter(|notes| notes.version == FORMAT_VERSION).ok_or_else(|| {
            Error::failed(format!("{SERVERS} in {store} is damaged, or a newer stowage wrote it"))
                .hint("delete it; each server notes its keys again when it starts")
        })
    }

    fn write(&self, store: &Store, reporter: &dyn Reporter) -> Result<()> {
        let bytes = serde_json::to_vec_pretty(self).map_err(|cause| Error::failed(cause.to_string()))?;
        Writer::open(store, reporter)?.replace_cache(SERVERS, &bytes)
    }

    /// Adds a server, or brings its note up to date.
    fn add(&mut self, new: ServerNote) {
        let Some(known) = self.servers.iter_mut().find(|known| known.shares_a_key(&new.keys)) else {
            return self.servers.push(new);
        };
        known.keys.extend(new.keys);
        known.places.extend(new.places);
        for name in new.names {
            if known.names.len() < MOST_NAMES {
                known.names.insert(name);
            }
        }
    }
}

/// Gives `store` the notes of `source`, a store that it has imported.
pub fn carry(source: &Store, store: &Store, reporter: &dyn Reporter) -> Result<()> {
    let brought = Notes::read(source)?.servers;
    if brought.is_empty() {
        return Ok(());
    }
    let mut notes = Notes::read(store)?;
    let before = notes.clone();
    for server in brought {
        notes.add(server);
    }
    if notes == before { Ok(()) } else { notes.write(store, reporter) }
}

/// A server's state folder, with the store that it serves.
#[derive(Clone)]
pub struct ServerKeys {
    store: Store,
    state: PathBuf,
    names: BTreeSet<String>,
}

impl ServerKeys {
    /// `options` has the names that the server answers under beside this host's own.
    pub fn new(store: &Store, state: &Path, options: &CertificateOptions) -> Self {
        Self { store: store.clone(), state: state.into(), names: options.public_names() }
    }

    /// Which keys the folder has. This reads none of them.
    pub fn present(&self) -> Vec<TrustedKey> {
        let is_present = |key: &TrustedKey| match key {
            TrustedKey::Ca => Authority::at(&self.state).ca_path().exists(),
            TrustedKey::PackageKey => Signer::path(&self.state).exists(),
        };
        TrustedKey::ALL.into_iter().filter(is_present).collect()
    }

    fn held(&self) -> Result<Fingerprints> {
        let mut held = Fingerprints::new();
        if self.present().contains(&TrustedKey::Ca) {
            let ca = Certificate::read(&Authority::at(&self.state).ca_path())?;
            held.insert(TrustedKey::Ca, ca.public_key_hash().to_string());
        }
        if let Some(signer) = Signer::existing(&self.state)? {
            held.insert(TrustedKey::PackageKey, signer.fingerprint());
        }
        Ok(held)
    }

    fn given_up(&self) -> Result<BTreeSet<String>> {
        let path = self.state.join(GIVEN_UP);
        if !path.exists() {
            return Ok(BTreeSet::new());
        }
        Ok(crate::util::text::read(&path, MAX_SIZE)?.split_whitespace().map(str::to_owned).collect())
    }

    /// The keys that this server had and its folder lacks, unless they were given up.
    fn lost(&self, notes: &Notes, held: &Fingerprints) -> Result<Vec<(TrustedKey, String)>> {
        let has_own_note = notes.servers.iter().any(|server| server.shares_a_key(held));
        let is_this_server = |server: &&ServerNote| {
            if has_own_note {
                return server.shares_a_key(held);
            }
            // A folder that has keys of its own, in a new place, is that of a second server on this store.
            let is_in_its_place = server.places.contains(&place(&self.state))
                || (held.is_empty() && server.places.contains(&self.store_place()));
            is_in_its_place && (server.names.is_empty() || !server.names.is_disjoint(&self.names))
        };
        let given_up = self.given_up()?;
        let noted = notes.servers.iter().filter(is_this_server).flat_map(|server| server.keys.clone());
        let is_lost =
            |(key, noted): &(TrustedKey, String)| held.get(key) != Some(noted) && !given_up.contains(noted);
        Ok(noted.filter(is_lost).collect())
    }

    fn store_place(&self) -> String {
        self.store.path().map_or_else(|| self.store.to_string(), place)
    }

    fn refusal(&self, key: TrustedKey, fingerprint: &str) -> Error {
        let state = self.state.display();
        let store = &self.store;
        let what = key.description();
        Error::failed(format!(
            "{state} lacks the {what} that {store} was served with, {fingerprint}, and no node would trust a new one"
        ))
        .hint(format!(
            "restore the folder from a backup, or name the right one with --state; to go on with new keys, run \
             `stowage cert accept-loss --state {state} --store {store}`, and then `stowage node-config` on every node"
        ))
    }

    /// Fails if the folder has lost one of the keys that are to be `used`. Returns a warning if it is to get new
    /// keys, and the store knows of a server elsewhere.
    pub fn check(&self, used: &[TrustedKey]) -> Result<Option<String>> {
        // The notes are read first, since a replica that shares the folder makes a key before it notes it.
        let notes = Notes::read(&self.store)?;
        let held = self.held()?;
        if let Some((key, fingerprint)) = self.lost(&notes, &held)?.iter().find(|(key, _)| used.contains(key))
        {
            return Err(self.refusal(*key, fingerprint));
        }
        let is_unknown = !notes.servers.iter().any(|server| server.shares_a_key(&held));
        let given_up = self.given_up()?;
        let others =
            notes.servers.iter().filter(|server| server.keys.values().any(|key| !given_up.contains(key)));
        let names = Vec::from_iter(BTreeSet::from_iter(others.flat_map(|server| &server.names)));
        Ok((is_unknown && !names.is_empty()).then(|| {
            format!(
                "{} was served as {} with other keys than {} has; if that server's nodes are to use this one, \
                 restore its state folder",
                self.store,
                some_of(&names, 3),
                self.state.display()
            )
        }))
    }

    /// Notes the folder's keys in the store, and returns them. A key that has taken the place of a lost one is
    /// refused, so that the store does not forget the one that nodes trust.
    pub fn note(&self, reporter: &dyn Reporter) -> Result<Fingerprints> {
        let mut notes = Notes::read(&self.store)?;
        let held = self.held()?;
        if held.is_empty() {
            return Ok(held);
        }
        if let Some((key, fingerprint)) = self.lost(&notes, &held)?.first() {
            return Err(self.refusal(*key, fingerprint));
        }
        let before = notes.clone();
        let given_up = self.given_up()?;
        for server in &mut notes.servers {
            server.keys.retain(|key, noted| !given_up.contains(noted) || held.get(key) == Some(&*noted));
        }
        notes.servers.retain(|server| !server.keys.is_empty());
        let places = [place(&self.state), self.store_place()].into();
        notes.add(ServerNote { keys: held.clone(), names: self.names.clone(), places });
        if notes != before {
            notes.write(&self.store, reporter)?;
        }
        Ok(held)
    }

    /// Gives up every noted key that the folder lacks, and returns those. It writes only to the folder, since
    /// the store may be read-only.
    pub fn accept_loss(&mut self) -> Result<Vec<(TrustedKey, String)>> {
        let notes = Notes::read(&self.store)?;
        // The server may have other names than the host on which this command runs.
        self.names.extend(notes.servers.iter().flat_map(|server| server.names.clone()));
        let lost = self.lost(&notes, &self.held()?)?;
        if lost.is_empty() {
            return Ok(lost);
        }
        let mut given_up = self.given_up()?;
        given_up.extend(lost.iter().map(|(_, fingerprint)| fingerprint.clone()));
        let text = String::from_iter(given_up.into_iter().map(|fingerprint| fingerprint + "\n"));
        Authority::at(&self.state).make_folder()?;
        let path = self.state.join(GIVEN_UP);
        std::fs::write(&path, text).doing("write", &path)?;
        Ok(lost)
    }
}

/// A folder's absolute path. Links are not followed, since a folder that is lost has none.
fn place(folder: &Path) -> String {
    let absolute = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    PathBuf::from_iter(absolute.components()).display().to_string()
}
