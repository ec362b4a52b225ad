//! Cuts a snapshot down to what a caller may read. Routes get only that, so no name, index, explanation or
//! digest can lead to the rest.
//!
//! Callers who may read the same are one *audience*, and share one such snapshot with all its caches. An
//! artifact is *withheld* if upstream gave it only to a login, and the server has no way to ask for one.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use http::StatusCode;

use super::access::Caller;
use super::snapshot::{Extent, Snapshot};
use super::state::App;
use crate::model::digest::Digest;
use crate::routes::Refusal;
use crate::store::{Artifact, NEEDS_LOGIN};
use crate::util::error::Result;
use crate::util::fs::blocking;
use crate::util::sync::Keyed;
use crate::util::wording::{count, some_of};

/// One audience's part of a snapshot. It is `None` if that is all of it.
type Part = OnceLock<Option<Arc<Snapshot>>>;

/// The snapshot that a caller reads, and the one that it was cut from.
#[derive(Clone)]
pub struct Sight {
    pub seen: Arc<Snapshot>,
    /// The whole store, if it has artifacts that are withheld. It is only for telling a client so.
    pub with_withheld: Option<Arc<Snapshot>>,
}

impl App {
    /// The newest snapshot, with only what the caller may read.
    pub async fn seen_by(&self, caller: &Caller) -> Result<Arc<Snapshot>> {
        Ok(self.sight_of(caller).await?.seen)
    }

    pub async fn sight_of(&self, caller: &Caller) -> Result<Sight> {
        let whole = self.live.get();
        if caller.reads_everything() {
            return Ok(Sight { seen: whole, with_withheld: None });
        }
        let cell = whole.derived(Keyed::<String, Part>::default).get_or(caller.audience().into(), Part::new);
        let part = match cell.get().cloned() {
            Some(part) => part,
            None => {
                let whole = whole.clone();
                let caller = caller.clone();
                blocking(move || Ok(cell.get_or_init(|| cut(&whole, &caller)).clone())).await?
            }
        };
        Ok(match part {
            Some(seen) => Sight { seen, with_withheld: caller.lacks_only_login().then_some(whole) },
            None => Sight { seen: whole, with_withheld: None },
        })
    }

    /// Whether the caller may read a blob or manifest through some repository. For a caller who may read
    /// everything, it does not look whether the store has it.
    pub async fn may_read_digest(&self, caller: &Caller, digest: Digest) -> Result<bool> {
        if caller.reads_everything() {
            return Ok(true);
        }
        let snapshot = self.seen_by(caller).await?;
        let repos = Vec::from_iter(snapshot.names().repos().values());
        Ok(self.digest_cache.find(&snapshot, &repos, digest).await?.is_some())
    }

    /// The answer to a request for a withheld artifact.
    pub fn refuse_withheld(&self) -> Refusal {
        let message =
            format!("upstream gave this only to a login, and this server asks for none; {}", self.way_out());
        Refusal::new(StatusCode::FORBIDDEN, "DENIED", message)
    }

    /// Warns of the withheld artifacts, unless their number is as it was.
    pub fn announce_withheld(&self) {
        if !self.access.withholds() {
            return;
        }
        let snapshot = self.live.get();
        let withheld = snapshot.current().filter(|artifact| artifact.meta.has(&NEEDS_LOGIN));
        let names = Vec::from_iter(withheld.map(|artifact| &artifact.name));
        if self.withheld.swap(names.len(), Ordering::Relaxed) != names.len() && !names.is_empty() {
            self.log.always(format_args!(
                "warning: clients are refused {} that upstream gave only to a login ({}); {}",
                count(names.len(), "artifact"),
                some_of(&names, 3),
                self.way_out()
            ));
        }
    }

    fn way_out(&self) -> &'static str {
        match self.relay {
            Some(_) => "start `record` with --htpasswd FILE, or on loopback",
            None => "start `serve` with --htpasswd FILE, or with --anonymous-read to give it to anyone",
        }
    }
}

/// The part of `whole` that the caller may read, or `None` if nothing needs to be kept from them.
fn cut(whole: &Snapshot, caller: &Caller) -> Option<Arc<Snapshot>> {
    let extent = if caller.lacks_only_login() { Extent::Public } else { Extent::Matched };
    if extent == Extent::Public && whole.artifacts.iter().all(|artifact| caller.may_read(artifact)) {
        return None;
    }
    let without_other_aliases = |artifact: &Artifact| {
        let mut copy = artifact.clone();
        copy.aliases.retain(|alias| caller.may_read_as(artifact, alias));
        copy
    };
    let readable = whole.artifacts.iter().filter(|artifact| caller.may_read(artifact));
    Some(Arc::new(whole.part(readable.map(without_other_aliases).collect(), extent)))
}

/// Adds to a 404 that the caller may read only a part of the store. It says the same whether or not the rest
/// has what was asked for.
pub fn explain(mut refusal: Refusal, caller: &Caller) -> Refusal {
    let is_limited = refusal.status == StatusCode::NOT_FOUND && !caller.reads_everything();
    if is_limited && caller.name().is_some() {
        refusal.message.push_str(" (only what this user may read was searched)");
    }
    refusal
}
