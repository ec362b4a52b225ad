//! Marks the records of what upstream gives only to a login or a token, so that `serve` does not give it to all.
//!
//! A *secret* is a login, a client certificate, or a token in a URL. That a secret was sent says little, since
//! public images too are pulled with a Docker Hub login. So where there is a secret for a record's source, the
//! source is asked once more without it (`sample`). The record keeps the answer, and later downloads reuse it.

mod sample;

use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt, stream};

use crate::model::digest::Digest;
use crate::model::url::{HttpUrl, is_own_url};
use crate::net::http::Client;
use crate::plan::mirrors::Mirrors;
use crate::store::{Artifact, Kind, NEEDS_LOGIN, View, WITHOUT_LOGIN, WithoutLogin};
use crate::util::sync::{Memo, Shared};

pub use sample::{Sample, start_of};

/// What one download knows of its records' sources, and which of them it has yet to ask.
#[derive(Default)]
pub struct LoginCheck {
    /// The listed URLs that have a query, without their secrets, by their names in the store.
    listed: Shared<HashMap<String, HttpUrl>>,
    /// The samples that kinds have made themselves.
    own_samples: Shared<HashMap<(Kind, String), Sample>>,
    /// What to ask for each record that waits for the next save.
    questions: Shared<HashMap<(Kind, String), Vec<Sample>>>,
    /// The answers to greetings, by their URLs. The refs of one repository have the same.
    greeted: Memo<Vec<HttpUrl>, WithoutLogin>,
    /// The records of this run that are marked.
    marked: Shared<HashSet<(Kind, String)>>,
}

/// The parts of a download that the check reads.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub client: &'a Client,
    pub mirrors: &'a Mirrors,
    pub view: &'a View,
    /// Ask again for what was refused before.
    pub asks_again: bool,
}

/// What tells one current record from all others.
pub fn key(record: &Artifact) -> (Kind, String) {
    (record.kind, record.name.clone())
}

impl LoginCheck {
    /// Notes a URL of the lists. A record has its source without any secret, so only the URL can tell that there
    /// was one.
    pub fn note_listed(&self, context: Context<'_>, url: &HttpUrl) {
        for place in context.mirrors.for_url(url).iter().chain([url]).filter(|place| place.has_secret()) {
            context.client.note_secret(place);
        }
        if url.expose().query().is_some() {
            self.listed.get().insert(url.name(), url.without_secrets());
        }
    }

    /// Says how to ask for a record whose source is neither a registry nor the URL of its payload.
    pub fn ask_with(&self, record: &Artifact, sample: Sample) {
        self.own_samples.get().insert(key(record), sample);
    }

    /// Gives each record the answer that the store has for the same content, or else notes what to ask.
    pub fn prepare(&self, context: Context<'_>, records: &mut [Artifact]) {
        for record in records.iter_mut() {
            let held = context.view.held(record.kind, &record.name).filter(|held| has_all_of(held, record));
            let answer = held.and_then(|held| held.meta.get(&WITHOUT_LOGIN));
            if let Some(answer) = answer {
                record.note_without_login(answer);
            }
            let is_settled = match answer {
                Some(WithoutLogin::Given) => true,
                Some(WithoutLogin::Refused) => !context.asks_again,
                Some(WithoutLogin::Unknown) | None => false,
            };
            if is_settled || record.kind.follows_subject() {
                continue;
            }
            // What came from a path has no source to ask. A name that was marked stays marked.
            if record.source.as_deref().is_some_and(is_own_url) {
                if context.view.held(record.kind, &record.name).is_some_and(is_marked) {
                    record.note_without_login(WithoutLogin::Refused);
                }
                continue;
            }
            let own_sample = self.own_samples.get().remove(&key(record));
            let samples = match own_sample {
                Some(sample) => vec![sample],
                None => sample::of(record, context.mirrors, &self.listed.get()),
            };
            // New content under a marked name may have come out of the store, with no secret at hand. So may
            // marked content under a new name.
            let was_marked = context.view.held(record.kind, &record.name).is_some_and(is_marked)
                || has_marked_content(context.view, record);
            let has_secret = || samples.iter().any(|sample| sample.has_secret(context.client));
            if !samples.is_empty() && (was_marked || has_secret()) {
                self.questions.get().insert(key(record), samples);
            }
        }
        self.pass_on_to_referrers(records);
    }

    /// Whether the record's source has yet to be asked.
    pub fn is_open(&self, record: &Artifact) -> bool {
        let questions = self.questions.get();
        !questions.is_empty() && questions.contains_key(&key(record))
    }

    /// Asks the sources of those of these records that wait for it. Returns an item for each record.
    pub async fn ask(&self, context: Context<'_>, records: &[(Kind, String)]) -> Vec<Option<WithoutLogin>> {
        let questions =
            Vec::from_iter(records.iter().map(|record| self.questions.get().get(record).cloned()));
        let ask = |samples: Option<Vec<Sample>>| async move {
            let samples = samples?;
            let client = context.client.anonymous();
            let answer = Box::pin(sample::ask_all(&client, &context.view.store, &samples));
            Some(match &samples[..] {
                [Sample::Greeting(requests, _)] => {
                    self.greeted
                        .once(requests.iter().map(|request| request.url.clone()).collect(), answer)
                        .await
                }
                _ => answer.await,
            })
        };
        stream::iter(questions).map(ask).buffered(context.client.jobs()).collect().await
    }

    /// Notes the answers in `records`, and adds the store's referrers that must change with their images.
    pub fn settle(&self, view: &View, records: &mut Vec<Artifact>, answers: &[Option<WithoutLogin>]) {
        let mut repositories = HashSet::new();
        for (record, answer) in records.iter_mut().zip(answers) {
            let Some(answer) = *answer else { continue };
            record.note_without_login(answer);
            if answer != WithoutLogin::Given || view.held(record.kind, &record.name).is_some_and(is_marked) {
                repositories.extend(repository(record));
            }
        }
        if !repositories.is_empty() {
            let queued = HashSet::<(Kind, String)>::from_iter(records.iter().map(key));
            let is_affected = |held: &&Artifact| {
                held.kind.follows_subject()
                    && !held.pushed
                    && !queued.contains(&key(held))
                    && repository(held).is_some_and(|name| repositories.contains(&name))
            };
            records.extend(view.current().filter(is_affected).cloned());
        }
        self.pass_on_to_referrers(records);
    }

    /// Gives each referrer the answer of its repository's images, and notes which records are marked. A registry
    /// grants access by repository.
    fn pass_on_to_referrers(&self, records: &mut [Artifact]) {
        let mut answers = HashMap::new();
        // A chart is named by the store, so its referrers may lie in another repository.
        let mut by_manifest = HashMap::new();
        for record in records.iter().filter(|record| !record.kind.follows_subject()) {
            let Some(answer) = record.meta.get(&WITHOUT_LOGIN) else { continue };
            by_manifest.insert(record.root.digest, answer);
            if let Some(repository) = repository(record) {
                let worst = answers.entry(repository).or_insert(answer);
                *worst = answer.max(*worst);
            }
            match is_marked(record) {
                true => self.marked.get().insert(key(record)),
                false => self.marked.get().remove(&key(record)),
            };
        }
        for referrer in records.iter_mut().filter(|record| record.kind.follows_subject()) {
            let of_subject = || by_manifest.get(&referrer.subject?);
            if let Some(answer) = repository(referrer).and_then(|name| answers.get(&name)).or_else(of_subject)
            {
                referrer.note_without_login(*answer);
            }
        }
    }

    /// The names of this run's records that are marked, in order.
    pub fn marked(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.marked.get().iter().map(|(_, name)| name.clone()));
        names.sort();
        names
    }
}

fn is_marked(record: &Artifact) -> bool {
    record.meta.has(&NEEDS_LOGIN)
}

fn repository(record: &Artifact) -> Option<String> {
    record.reference().map(|reference| reference.repo())
}

/// Whether `held` has all the content of `record`. A run may be for only some of an image's platforms.
fn has_all_of(held: &Artifact, record: &Artifact) -> bool {
    let is_held = |origin: Digest| held.slots.iter().any(|slot| slot.origin == origin);
    held.root.digest == record.root.digest
        || (!record.slots.is_empty() && record.slots.iter().all(|slot| is_held(slot.origin)))
}

/// The digests that tell a record's content under any name: of its payload, its manifest and its platforms.
fn content(record: &Artifact) -> impl Iterator<Item = Digest> {
    let platforms = record.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
    platforms.chain([record.root.digest]).chain(record.payload.as_ref().map(|payload| payload.digest))
}

/// The [`content`] of all of a store's marked records.
struct MarkedContent(HashSet<Digest>);

/// Whether some marked record of the store has any of this record's content.
fn has_marked_content(view: &View, record: &Artifact) -> bool {
    let marked = view.artifacts.iter().filter(|held| is_marked(held));
    let marked = view.derived(|| MarkedContent(marked.flat_map(content).collect()));
    content(record).any(|digest| marked.0.contains(&digest))
}

/// The blobs of a store's records, each with whether any record that has it is free of the mark.
struct Openness(HashMap<Digest, bool>);

/// Whether a stored blob or manifest is part of a record that needs no login. `None` if no record has it.
pub fn is_open_to_all(view: &View, digest: &Digest) -> Option<bool> {
    let find = || {
        let mut blobs = HashMap::new();
        for is_open in [false, true] {
            let records = view.artifacts.iter().filter(|record| is_marked(record) != is_open);
            let graph = view.store.walk(records.flat_map(Artifact::roots));
            blobs.extend(graph.blobs.iter().map(|blob| (blob.descriptor.digest, is_open)));
        }
        Openness(blobs)
    };
    view.derived(find).0.get(digest).copied()
}

/// Whether `client` must get a blob from its source although the store has it. That holds for the anonymous
/// client and a blob that only marked records have, since any manifest can name any digest.
pub fn must_prove(client: &Client, view: &View, digest: &Digest) -> bool {
    client.is_anonymous()
        && view.artifacts.iter().any(is_marked)
        && is_open_to_all(view, digest) == Some(false)
}
