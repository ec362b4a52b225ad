//! The public keys whose bundles a store takes.
//!
//! A store without this part of its state takes any source. A store with it takes only what one of the keys
//! signed, and so nothing if no key is left. Wherever the keys may have been lost, the store gets the empty
//! list, so that damage never opens it.

use serde::{Deserialize, Serialize};

use super::Store;
use super::committed::Committed;
use super::state::{Part, State, StateBlobs};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::sync;

const FORMAT_VERSION: u32 = 1;
/// How each blob of trusted keys starts, by which it is found when no index names it.
const START: &[u8] = br#"{"trusted_keys":"#;
/// The most that the keys of one store may add up to.
const MAX_SIZE: u64 = 64 << 10;

/// One key that `stowage trust add` was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrustedKey {
    /// The name of its file.
    pub name: String,
    /// The SHA-256 of the key in DER.
    pub fingerprint: Digest,
    pub pem: String,
}

/// The keys of a store that takes only signed bundles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trust {
    /// The format's version.
    trusted_keys: u32,
    pub keys: Vec<TrustedKey>,
}

impl Default for Trust {
    fn default() -> Self {
        Self { trusted_keys: FORMAT_VERSION, keys: Vec::new() }
    }
}

impl Trust {
    /// `None` if the store takes any source.
    pub fn read(state: &State, blobs: &dyn StateBlobs) -> Result<Option<Self>> {
        const HINT: &str = "run `stowage verify --repair`, then `stowage trust add` for each key";
        let Some(bytes) = state.read(Part::Trust, blobs).map_err(|error| error.hint(HINT))? else {
            return Ok(None);
        };
        let trust = serde_json::from_slice::<Self>(&bytes).ok();
        let trust = trust.filter(|trust| trust.trusted_keys == FORMAT_VERSION);
        let newer = || Error::failed("a newer stowage wrote the trusted keys").hint("use that one");
        trust.map(Some).ok_or_else(newer)
    }

    pub fn write(&self, state: &mut State, blobs: &dyn StateBlobs) -> Result<()> {
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::failed(cause.to_string()))?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Error::invalid("the trusted keys would be larger than the limit of 64 KiB")
                .hint("drop those that are out of use with `stowage trust remove`"));
        }
        state.set(Part::Trust, bytes, blobs);
        Ok(())
    }
}

impl Store {
    /// The state as `index.json` has it. That is quick to read, and does not notice an index that was put back.
    pub fn stated(&self) -> Result<State> {
        Ok(Committed::parse_without_artifacts(&self.index_bytes()?)?.state)
    }

    /// The start of the commit that follows `base`: a copy, which trusts no key if `base` has lost commits
    /// that may have changed the keys.
    pub fn successor_of(&self, base: &Committed) -> Result<Committed> {
        let mut next = base.clone();
        if !base.abandoned.is_empty() {
            self.distrust_if_keys_were_lost(&mut next.state)?;
        }
        Ok(next)
    }

    /// For a state that may lack some commits: empties its keys if the store has a blob of other keys.
    pub(super) fn distrust_if_keys_were_lost(&self, state: &mut State) -> Result<()> {
        let own = state.parts.get(&Part::Trust).map(|link| link.digest);
        let mut blobs = Vec::from_iter(self.list_blobs(&own.into_iter().collect())?);
        blobs.retain(|(_, size)| *size <= MAX_SIZE);
        let holds_keys = |(digest, size): &(Digest, u64)| {
            self.read_blob(digest, *size).is_ok_and(|bytes| bytes.starts_with(START))
        };
        let found = self.surely(|| Result::<_>::Ok(sync::map(&blobs, self.readers(), holds_keys)))?;
        if found.contains(&true) {
            Trust::default().write(state, self)?;
        }
        Ok(())
    }
}
