//! Checks the state folder against the store at the start, and notes its keys there; see `jobs::server_keys`.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::state::App;
use super::{Log, Options};
use crate::crypto::tls::{CertificateOptions, PairSource};
use crate::jobs::server_keys::{ServerKeys, TrustedKey};
use crate::util::error::Result;
use crate::util::progress::Reporter;

/// How often the server looks whether it has made a key, or has got a store.
const INTERVAL: Duration = Duration::from_millis(500);
/// How long a start or a stop waits for the note. A `gc` may hold the store's lock for far longer.
const PATIENCE: Duration = Duration::from_secs(2);

/// Fails if the state folder has lost a key that this server would make anew. `None` without a state folder.
pub fn check(options: &Options, log: &Log) -> Result<Option<ServerKeys>> {
    let Some(state) = &options.state else { return Ok(None) };
    let no_names = CertificateOptions::default();
    let (names, used): (_, &[TrustedKey]) = match &options.tls {
        Some(PairSource::Auto(_, names)) => (names, &TrustedKey::ALL),
        Some(PairSource::Files { .. }) | None => (&no_names, &[TrustedKey::PackageKey]),
    };
    let keys = ServerKeys::new(&options.store, state, names);
    // A server that waits for its store starts even if the bucket cannot be reached yet.
    if options.store.existing().is_ok()
        && let Some(warning) = keys.check(used)?
    {
        Reporter::warn(log, &warning);
    }
    Ok(Some(keys))
}

/// A thread that notes the keys whenever there is a new one. The package key is made only on its first use.
pub struct KeyNoter {
    /// Takes a sender, which the thread drops after its next look.
    requests: Sender<Sender<()>>,
}

impl KeyNoter {
    pub fn start(keys: ServerKeys, app: Arc<App>) -> Self {
        let (requests, received) = mpsc::channel();
        std::thread::spawn(move || {
            let mut tried = Vec::new();
            loop {
                let request = received.recv_timeout(INTERVAL);
                if matches!(request, Err(RecvTimeoutError::Disconnected)) {
                    return;
                }
                note_if_new(&keys, &app, &mut tried);
            }
        });
        let noter = Self { requests };
        noter.catch_up();
        noter
    }

    /// Waits a short while for the keys that there are now to be noted.
    pub fn catch_up(&self) {
        let (done, waiting) = mpsc::channel();
        let _ = self.requests.send(done);
        let _ = waiting.recv_timeout(PATIENCE);
    }
}

fn note_if_new(keys: &ServerKeys, app: &App, tried: &mut Vec<TrustedKey>) {
    let present = keys.present();
    // A snapshot has no stamp while there is no store yet.
    if present == *tried || app.live.get().stamp.is_none() {
        return;
    }
    *tried = present;
    if let Err(error) = keys.note(&app.log) {
        app.log.warn(
            &error,
            "until `stowage cert note` has run, the store cannot tell that these keys are lost",
        );
    }
}
