//! Makes `download` refuse an image or an OCI chart that lacks a demanded signature, and notes in the record
//! who signed the others.
//!
//! A run that fills a store fetches all the artifact's *referrers*, which are its signatures, attestations
//! and SBOMs, and verifies the stored ones. Any other run reads only the signatures, into memory.

use std::collections::BTreeSet;

use super::referrers::{ReferrerFetch, Subject};
use crate::check::signatures::{LoadedDemand, Verifier, found, key_name, meet_all};
use crate::fetch::job::Job;
use crate::model::digest::Digest;
use crate::net::failure::{Failure, Fault};
use crate::net::registry::{Finder, Repository};
use crate::plan::signatures::{Publisher, SignatureDemand};
use crate::store::Artifact;
use crate::store::signed::{TRUSTED_ROOT_TYPE, Verified};
use crate::util::error::{Code, Error, Result};
use crate::util::text;

/// One build whose referrers are wanted, and who must have signed it.
pub struct SignedBuild<'a> {
    pub subject: Subject<'a>,
    /// The manifests of which a signature counts for this build.
    pub signable: BTreeSet<Digest>,
    pub demands: Vec<SignatureDemand>,
}

/// Brings the referrers of the builds of `record` into the store, and returns their records. Fails unless
/// every demand is met.
///
/// Referrers are asked for once, and again at each `--update` or if the stored ones do not meet a demand.
pub async fn bring(
    job: &Job,
    finder: &Finder<'_>,
    record: &mut Artifact,
    builds: &[SignedBuild<'_>],
) -> Result<Vec<Artifact>, Failure> {
    let mut fetch = ReferrerFetch::new(job, finder);
    for SignedBuild { subject, signable, demands } in builds {
        let demands = load(job, demands).await?;
        let is_held = fetch.has_all(record, subject);
        let verified = match is_held.then(|| meet_stored(job, &demands, signable)) {
            Some(Ok(verified)) => verified,
            _ => {
                let referrers = fetch.bring(record, subject).await?.into_iter();
                let signing = referrers.filter(|one| one.subject.is_some_and(|of| signable.contains(&of)));
                meet_all(&demands, &found::in_referrers(&job.view.store, signing)).map_err(refusal)?
            }
        };
        if !demands.is_empty() {
            record.note_verified(subject.build, &verified);
            keep_roots(job, record, &demands)?;
        }
    }
    Ok(fetch.into_records())
}

/// Like [`bring`], for a run that stores nothing.
pub async fn probe(job: &Job, builds: &[SignedBuild<'_>]) -> Result<(), Failure> {
    for SignedBuild { subject, signable, demands } in builds {
        let demands = load(job, demands).await?;
        if demands.is_empty() || (!subject.is_updated && meet_stored(job, &demands, signable).is_ok()) {
            continue;
        }
        let mut failure = Failure::default();
        let mut has_answered = false;
        let signatures = failure.try_each(subject.sources, async |source| {
            let read =
                async { found::in_registry(&Repository::of(&job.client, source).await?, signable).await };
            let signatures = Box::pin(read).await.map_err(|fault| Failure::of(source.repo(), fault))?;
            has_answered = true;
            // An empty failure moves on to the next source, which may have some.
            if signatures.is_empty() { Err(Failure::default()) } else { Ok(signatures) }
        });
        let signatures = signatures.await?.or(has_answered.then(Vec::new)).ok_or(failure)?;
        meet_all(&demands, &signatures).map_err(refusal)?;
    }
    Ok(())
}

fn meet_stored(job: &Job, demands: &[LoadedDemand], signable: &BTreeSet<Digest>) -> Result<Vec<Verified>> {
    if demands.is_empty() {
        return Ok(Vec::new());
    }
    meet_all(demands, &found::in_store(&job.view, signable))
}

/// The failure for an artifact that does not meet a demand.
pub fn refusal(error: Error) -> Failure {
    Fault::unusable(error.with_code(Code::NotSigned)).into()
}

/// Reads the key or the trusted root of each demand.
async fn load(job: &Job, demands: &[SignatureDemand]) -> Result<Vec<LoadedDemand>> {
    let mut loaded = Vec::new();
    for SignatureDemand { publisher, origin } in demands {
        let verifier = match publisher {
            Publisher::Key(location) => {
                let pem = text::decode(&job.small_file(location).await?, &location.to_string())?;
                Verifier::of_key(key_name(location), &pem).map_err(|error| error.context(location))?
            }
            Publisher::Keyless { identity, root } => {
                let root = root.clone().unwrap_or_default().load(job).await?;
                Verifier::Keyless { identity: identity.clone(), root }
            }
        };
        loaded.push(LoadedDemand { verifier, origin: origin.clone() });
    }
    Ok(loaded)
}

/// Makes the trusted roots a part of the record. So its signatures can be verified wherever it goes, also
/// after the lists have moved on to another root.
fn keep_roots(job: &Job, record: &mut Artifact, demands: &[LoadedDemand]) -> Result<()> {
    for demand in demands {
        if let Verifier::Keyless { root, .. } = &demand.verifier {
            let store = &job.view.store;
            store.keep_beside(record, store.stage(TRUSTED_ROOT_TYPE, root.bytes().to_vec()))?;
        }
    }
    Ok(())
}
