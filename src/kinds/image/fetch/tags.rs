//! Chooses the tags for each image entry that has `tags:`, and notes the choice in the lock file.
//!
//! Such an entry names a repository and a filter, such as `{semver: ">=1.30", latest: 3}`, in place of one
//! tag. Before a download fetches anything, the entry is replaced by one for each matching tag. Later runs
//! take the choice from the lock, so a new tag upstream changes nothing until `--update`.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::join_all;

use crate::discover::kubeadm;
use crate::fetch::job::Job;
use crate::fetch::outcome::Outcome;
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::tags_key;
use crate::kinds::image::schema::Tags;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::versions::{self, Range};
use crate::net::failure::{Cause, Failure, Fault, first};
use crate::net::registry::Repository;
use crate::plan::Plan;
use crate::plan::want::{Location, Want};
use crate::store::Kind;
use crate::util::error::{Error, Result};

/// Replaces each entry that has `tags:` with one for each chosen tag. A choice in the lock holds unless
/// `--update` moves it. Returns the lock's keys of all the plan's choices.
pub async fn expand(job: &Job, plan: &mut Plan) -> Result<HashSet<PinKey>> {
    let ranges: BTreeMap<String, &Want<Image>> =
        plan.images.iter().filter_map(|want| Some((tags_key(want)?, want))).collect();
    let mut choosing = Vec::new();
    for (key, want) in &ranges {
        let filter = TagFilter::new(&want.tags.clone().unwrap_or_default())
            .map_err(|error| error.at(want.origin.clone()))?;
        choosing.push(async move {
            match job.lock.tags.get(key).filter(|_| !want.is_moved_by(&job.options.update)) {
                Some(pinned) => Ok(pinned.clone()),
                None => choose(job, want, &filter).await,
            }
        });
    }
    let mut chosen = Lock::default();
    let mut failures = BTreeMap::new();
    for (key, result) in ranges.keys().zip(join_all(choosing).await) {
        match result {
            Ok(tags) => drop(chosen.tags.insert(key.clone(), tags)),
            Err(failure) => drop(failures.insert(key.clone(), failure)),
        }
    }
    let keys = ranges.into_keys().map(|key| PinKey::new("tags", key, None)).collect();
    for want in chosen.expand_tags(plan)? {
        let failure = tags_key(&want).and_then(|key| failures.get(&key).cloned()).unwrap_or_default();
        job.record(Outcome::failed(Kind::Image, &want.reference.repo(), &want, failure));
    }
    if chosen.tags.iter().any(|(key, tags)| job.lock.tags.get(key) != Some(tags)) {
        job.repin(move |lock| lock.tags.extend(chosen.tags.clone()));
    }
    Ok(keys)
}

/// Chooses an entry's tags anew: from kubeadm's source code if `kubeadm:` asked for it, and else from the
/// tags of the first source that has a match.
async fn choose(job: &Job, want: &Want<Image>, filter: &TagFilter) -> Result<Vec<String>, Failure> {
    job.may_pin()?;
    if let Some(version) = want.kubeadm.first() {
        let url = kubeadm::constants_url(version);
        let constants =
            crate::util::text::decode(&job.small_file(&Location::Url(url.parse()?)).await?, &url)?;
        return Ok(vec![
            kubeadm::tag_in(&constants, &want.reference.repository, version)
                .map_err(|error| error.context(url))?,
        ]);
    }
    first(super::sources::sources(&job.mirrors, want), async |source| {
        let listed = async { Repository::of(&job.client, &source.reference).await?.tags().await };
        listed
            .await
            .and_then(|tags| filter.apply(tags))
            .map_err(|fault| Failure::of(source.reference.repo(), fault))
    })
    .await
}

/// An entry's `tags:`, parsed.
struct TagFilter {
    range: Option<Range>,
    pattern: Option<regex::Regex>,
    latest: Option<u32>,
}

impl TagFilter {
    fn new(tags: &Tags) -> Result<Self> {
        let pattern = tags.regex.as_deref().map(regex::Regex::new).transpose();
        if tags.latest == Some(0) {
            return Err(
                Error::invalid("`latest: 0` chooses no tag").hint("leave it out to take all that match")
            );
        }
        Ok(Self {
            range: tags.semver.as_deref().map(Range::parse).transpose()?,
            pattern: pattern.map_err(|cause| Error::invalid(format!("not a regular expression: {cause}")))?,
            latest: tags.latest,
        })
    }

    /// The matching tags, the highest version first. Fails if there is none.
    fn apply(&self, mut tags: Vec<String>) -> Result<Vec<String>, Fault> {
        // cosign's tags are no images; `referrers: true` brings them along.
        tags.retain(|tag| !tag.starts_with("sha256-"));
        versions::sort(&mut tags);
        tags.dedup();
        let has = crate::util::wording::some_of(&tags, 5);
        tags.retain(|tag| {
            self.range.as_ref().is_none_or(|range| range.matches_tag(tag))
                && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(tag))
        });
        tags.truncate(self.latest.map_or(usize::MAX, |latest| latest as usize));
        if tags.is_empty() {
            return Err(Fault::said(Cause::Status(404), format!("no tag matches; it has: {has}"))
                .hint("widen `tags:`"));
        }
        Ok(tags)
    }
}
