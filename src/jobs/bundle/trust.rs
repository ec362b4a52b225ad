//! The `trust` job: adds, lists and removes the keys whose bundles a store takes. `admission` enforces them.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;

use crate::crypto::cosign::PublicKey;
use crate::store::trust::{Trust, TrustedKey};
use crate::store::{Cause, Part, Store, Writer};
use crate::util::error::{Class, Error, Origin, Result};
use crate::util::progress::Reporter;
use crate::util::wording::join;

/// The fewest hex digits of a fingerprint that name a key.
const SHORTEST_FINGERPRINT: usize = 8;

/// What a store trusts, after the command.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether the store takes only bundles that one of `keys` signed.
    pub signed_only: bool,
    pub keys: Vec<TrustedKey>,
    pub changed: bool,
}

impl Report {
    fn of(trust: Option<Trust>, changed: bool) -> Self {
        Self { signed_only: trust.is_some(), keys: trust.unwrap_or_default().keys, changed }
    }
}

/// Reads each public key of a PEM file. Nothing else of the file is kept, since it may have a private key too.
pub fn read_keys(path: &Path) -> Result<Vec<TrustedKey>> {
    let text = crate::util::text::read(path, 1 << 20)?;
    let text = String::from_iter(text.lines().map(|line| format!("{}\n", line.trim())));
    let located =
        |error: Error| error.with_class(Class::Invalid).at(Origin::new(path.display().to_string(), 0));
    PublicKey::from_pem(&text).map_err(located)?;
    let name = path.file_name().unwrap_or_default().display().to_string();
    let mut keys = Vec::new();
    for der in SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()) {
        let der = der.map_err(|_| located(Error::invalid("one of its keys is damaged")))?;
        let pem = to_pem(&der);
        let fingerprint = PublicKey::from_pem(&pem).map_err(located)?.fingerprint;
        keys.push(TrustedKey { name: name.clone(), fingerprint, pem });
    }
    Ok(keys)
}

fn to_pem(der: &[u8]) -> String {
    // 48 bytes make one line of 64 characters.
    let lines = String::from_iter(der.chunks(48).map(|line| STANDARD.encode(line) + "\n"));
    format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n")
}

/// A key's name and fingerprint, for people.
pub fn describe(key: &TrustedKey) -> String {
    format!("{} ({})", key.name, key.fingerprint)
}

/// A store that does not exist trusts no key, and takes any source.
pub fn list(store: &Store) -> Result<Report> {
    let state = store.successor_of(&store.committed()?)?.state;
    Ok(Report::of(Trust::read(&state, store)?, false))
}

/// Makes the store, if need be, and has it trust `keys` beside those that it trusts already.
pub fn add(store: &Store, keys: &[TrustedKey], reporter: &dyn Reporter) -> Result<Report> {
    edit(store, reporter, |trust| {
        let trusted = &mut trust.get_or_insert_default().keys;
        let mut added = Vec::new();
        for key in keys {
            if trusted.iter().all(|other| other.fingerprint != key.fingerprint) {
                trusted.push(key.clone());
                added.push(describe(key));
            }
        }
        Ok(format!("trust add {}", join(added)))
    })
}

/// Drops the keys that `wanted` names: by their file, their name or their fingerprint. Without its last key,
/// the store takes nothing.
pub fn remove(store: &Store, wanted: &str, reporter: &dyn Reporter) -> Result<Report> {
    let path = Path::new(wanted);
    let in_file = (path.exists() && !path.is_dir()).then(|| read_keys(path)).transpose()?;
    edit(&store.existing()?, reporter, |trust| {
        let trusted = &mut trust.get_or_insert_default().keys;
        let is_meant = |key: &mut TrustedKey| match &in_file {
            Some(keys) => keys.iter().any(|other| other.fingerprint == key.fingerprint),
            None => is_named(key, wanted.trim()),
        };
        let removed = Vec::from_iter(trusted.extract_if(.., is_meant).map(|key| describe(&key)));
        if removed.is_empty() {
            let what = if in_file.is_some() { "the key in the file" } else { "a key named" };
            return Err(Error::failed(format!("{store} does not trust {what} {wanted}"))
                .hint("`stowage trust list` shows each key's fingerprint, which names it too"));
        }
        if removed.len() > 1 && in_file.is_none() {
            return Err(Error::invalid(format!("{wanted} names several keys: {}", join(removed)))
                .hint("give the fingerprint of one"));
        }
        Ok(format!("trust remove {}", join(removed)))
    })
}

fn is_named(key: &TrustedKey, wanted: &str) -> bool {
    let digits = wanted.trim_start_matches("sha256:").to_ascii_lowercase();
    key.name == wanted || (digits.len() >= SHORTEST_FINGERPRINT && key.fingerprint.hex().starts_with(&digits))
}

/// Forgets all keys, so that the store takes any source again.
pub fn switch_off(store: &Store, reporter: &dyn Reporter) -> Result<Report> {
    edit(&store.existing()?, reporter, |trust| {
        *trust = None;
        Ok("trust off".into())
    })
}

/// Commits what `change` makes of the store's trust. `change` returns the command for the history's line.
fn edit(
    store: &Store,
    reporter: &dyn Reporter,
    change: impl Fn(&mut Option<Trust>) -> Result<String>,
) -> Result<Report> {
    let writer = Writer::open(store, reporter)?;
    let (report, _) = writer.edit_all(&mut Cause::default(), |_, next, cause| {
        let before = next.state.clone();
        let mut trust = Trust::read(&before, &*writer)?;
        cause.command = change(&mut trust)?;
        match &trust {
            Some(trust) => trust.write(&mut next.state, &*writer)?,
            None => drop(next.state.parts.remove(&Part::Trust)),
        }
        Ok(Report::of(trust, next.state != before))
    })?;
    Ok(report)
}
