//! The right that each request to the registry needs, and the refusals for a caller who lacks it.

use std::sync::Arc;

use http::{Method, StatusCode};

use crate::jobs::serve::access::{Caller, Right};
use crate::jobs::serve::push::record;
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::model::digest::Digest;
use crate::model::endpoint::Endpoint;
use crate::routes::Refusal;
use crate::store::NEEDS_LOGIN;
use crate::store::names::Lookup;

/// The right that a request needs. The match has no wildcard, so the compiler asks about a new endpoint.
pub fn needed(endpoint: Endpoint<'_>, method: &Method) -> Right {
    match endpoint {
        // Asking for an upload's progress and giving it up belong to the push.
        Endpoint::Upload(_) => Right::Write,
        Endpoint::Manifest(_) | Endpoint::Blob(_) | Endpoint::Referrers(_) | Endpoint::Tags => {
            match *method {
                Method::GET | Method::HEAD => Right::Read,
                Method::DELETE => Right::Delete,
                _ => Right::Write,
            }
        }
    }
}

/// Refuses a write or delete in the repository `name` unless the caller has that right.
pub fn check_change(caller: &Caller, right: Right, name: &str) -> Result<(), Refusal> {
    let repository = record::repository(name)?;
    if caller.may(right, repository) {
        return Ok(());
    }
    let verb = if right == Right::Delete { "delete from" } else { "write to" };
    Err(Refusal::new(StatusCode::FORBIDDEN, "DENIED", caller.denial(&format!("{verb} {repository}"))))
}

/// Refuses a request for what upstream gave only to a login, so that the client learns why, and so that a
/// short name does not get another registry's image in its place.
pub async fn refuse_withheld(
    app: &App,
    caller: &Caller,
    (name, ns): (&str, Option<&str>),
    endpoint: Endpoint<'_>,
) -> Result<(), Refusal> {
    let sight = app.sight_of(caller).await?;
    let Some(whole) = &sight.with_withheld else { return Ok(()) };
    let is_withheld = match endpoint {
        Endpoint::Manifest(tag) if !tag.contains(':') => {
            let digest_in =
                |snapshot: &Snapshot| match snapshot.names().tag(&snapshot.artifacts, name, ns, tag) {
                    Lookup::Found(at) => Some(snapshot.artifacts[at].tagged().digest),
                    Lookup::Ambiguous(_) | Lookup::Missing => None,
                };
            digest_in(whole) != digest_in(&sight.seen)
        }
        Endpoint::Manifest(digest) | Endpoint::Blob(digest) => match digest.parse() {
            Ok(digest) if has_withheld(whole, (name, ns)) => {
                holds(app, whole, (name, ns), digest).await?
                    && !holds(app, &sight.seen, (name, ns), digest).await?
            }
            _ => false,
        },
        Endpoint::Tags => {
            let is_mirrored = whole.names().is_mirrored(name, ns);
            let seen = sight.seen.names().candidates(name, ns);
            has_withheld(whole, (name, ns)) && !seen.iter().any(|repo| repo.is_mirrored == is_mirrored)
        }
        Endpoint::Referrers(_) | Endpoint::Upload(_) => false,
    };
    if is_withheld { Err(app.refuse_withheld()) } else { Ok(()) }
}

/// Whether a repository that the name may stand for has an artifact that needs a login.
fn has_withheld(whole: &Snapshot, (name, ns): (&str, Option<&str>)) -> bool {
    let mut members = whole.names().candidates(name, ns).into_iter().flat_map(|repo| &repo.members);
    members.any(|at| whole.artifacts[*at].meta.has(&NEEDS_LOGIN))
}

async fn holds(
    app: &App,
    snapshot: &Arc<Snapshot>,
    (name, ns): (&str, Option<&str>),
    digest: Digest,
) -> Result<bool, Refusal> {
    let repos = snapshot.names().candidates(name, ns);
    Ok(app.digest_cache.find(snapshot, &repos, digest).await?.is_some())
}
