//! Asks registries which of the names that were found in an operator's program are real images.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. `stowage preflight` fails until the user's lists say which images those are. To help with
//! that, `download` searches the operator's executable for text that looks like an image's name. Each such
//! place is a [`Mention`].
//!
//! Go stores its strings with nothing between them, so it is often unclear where a name ends:
//! `quay.io/team/agentfailed` may mean `team/agentfailed`, `team/agent` and so on. Each of these candidate
//! repositories is a *reading* of the mention, and only the registry can tell which one exists.
//!
//! The names that a registry confirms are the [`Offers`]. They are noted in the lock file, and preflight
//! prints them as lines that the user can paste into a list. They are only suggestions, so the search has
//! limits on its questions and its time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::mentions::{Mention, Mentions};
use crate::lock::offers::Offers;
use crate::model::reference::{Reference, is_tag};
use crate::net::failure::{Cause, Fault};
use crate::net::http::Client;
use crate::net::registry::Repository;
use crate::plan::mirrors::Mirrors;
use crate::util::sync::Memo;

/// How many readings are tried for one operator, over all its mentions.
const MAX_QUESTIONS: usize = 400;
const MAX_TIME: Duration = Duration::from_secs(60);
const AT_ONCE: usize = 8;
/// How many pages of one list of tags are read.
const MAX_PAGES: usize = 20;
/// How many tags are asked for one by one, where a repository's list cannot be had.
const MAX_GUESSES: usize = 4;

/// What one reading of a mention turns out to be.
enum Answer {
    Image(Reference),
    /// The repository is there, but no tag of it fits.
    Repository(String),
    /// The registry has nothing under this reading, so the mention's next reading is worth a try.
    Absent,
    /// The registry gave no clear answer, as in an outage. The next `download` asks again.
    Unanswered,
}

/// What the questions about one operator share.
struct Asker<'a> {
    client: &'a Client,
    mirrors: &'a Mirrors,
    /// The operator's own image.
    operator: &'a Reference,
    /// The texts anywhere in the program that start with a version. One may be the tag of a mention that has
    /// none.
    versions: &'a BTreeSet<String>,
    /// The tags of each repository, by its name at a registry or mirror, so that they are listed only once.
    tag_lists: Memo<String, Result<Arc<BTreeSet<String>>, Fault>>,
}

/// Returns the images and repositories that registries confirm among `mentions`, which were found in the
/// image `operator`.
///
/// It works in rounds: it tries each mention's first reading, then the second of those that were absent, and
/// so on. So the budget goes to the likeliest names, and the result does not depend on which answers come
/// first.
pub async fn ask(client: &Client, mirrors: &Mirrors, operator: &Reference, mentions: &Mentions) -> Offers {
    let asker = Asker { client, mirrors, operator, versions: &mentions.versions, tag_lists: Memo::default() };
    let mut offers = Offers::default();
    let mut images = Vec::new();
    let rounds = async {
        let mut open = mentions.in_order();
        let mut budget = MAX_QUESTIONS;
        let mut round = 0;
        while !open.is_empty() {
            open.truncate(budget);
            budget -= open.len();
            let asker = &asker;
            let questions = std::mem::take(&mut open).into_iter().map(|mention| async move {
                (mention, asker.about(mention, &mention.repositories[round]).await)
            });
            let mut answers = stream::iter(questions).buffered(AT_ONCE);
            while let Some((mention, answer)) = answers.next().await {
                match answer {
                    Answer::Image(image) => images.push(image),
                    Answer::Repository(repository) => _ = offers.repositories.insert(repository),
                    Answer::Absent if round + 1 < mention.repositories.len() => open.push(mention),
                    Answer::Absent => {}
                    Answer::Unanswered => offers.is_unfinished = true,
                }
            }
            drop(answers);
            round += 1;
        }
    };
    let is_late = tokio::time::timeout(MAX_TIME, rounds).await.is_err();
    offers.is_unfinished |= is_late;
    // The operator's own image is known already. A repository with no tag is offered only if no image of it
    // was confirmed.
    offers.repositories.remove(&operator.repo());
    for image in images.iter().filter(|image| !image.same_name(operator)) {
        offers.repositories.remove(&image.repo());
        offers.images.insert(image.to_string());
    }
    offers
}

impl Asker<'_> {
    /// Tries one reading of a mention at each mirror, and then at the registry itself. It goes on until one
    /// has the image, since a mirror may have only some of a repository's tags.
    async fn about(&self, mention: &Mention, repository: &str) -> Answer {
        let name = Reference {
            registry: mention.registry.clone(),
            repository: repository.into(),
            tag: None,
            digest: None,
        };
        let mut answer = Answer::Unanswered;
        for source in self.mirrors.for_image(&name) {
            // The last source's failure to answer leaves the reading open, since that source may have the
            // image.
            answer = match (self.at_source(mention, &name, &source).await, answer) {
                (Ok(Answer::Image(image)), _) => return Answer::Image(image),
                (Err(fault), _) if !fault.is_absent() => Answer::Unanswered,
                (Ok(Answer::Repository(known)), _) | (_, Answer::Repository(known)) => {
                    Answer::Repository(known)
                }
                _ => Answer::Absent,
            };
        }
        answer
    }

    /// Asks one registry or mirror. `name` is the repository under which a result is offered, and `source` is
    /// that repository's name at the place that is asked.
    async fn at_source(
        &self,
        mention: &Mention,
        name: &Reference,
        source: &Reference,
    ) -> Result<Answer, Fault> {
        let repository = Repository::of(self.client, source).await?;
        if let Some(digest) = mention.digest {
            let tag = mention.tag_text.clone().filter(|tag| is_tag(tag));
            let is_there = has(&repository, &digest.to_string()).await?;
            let image = Reference { tag, ..name.with_digest(digest) };
            return Ok(if is_there { Answer::Image(image) } else { Answer::Absent });
        }
        let list = async { Ok(Arc::new(BTreeSet::from_iter(repository.tags_within(MAX_PAGES).await?))) };
        let tags = match self.tag_lists.once(source.repo(), list).await {
            Ok(tags) => tags,
            // The list is too long, or this source gives none.
            Err(Fault { cause: Cause::Unusable | Cause::TooLarge | Cause::Status(405 | 501), .. }) => {
                for tag in self.likely_tags(mention).into_iter().take(MAX_GUESSES) {
                    if has(&repository, &tag).await? {
                        return Ok(Answer::Image(name.with_tag(&tag)));
                    }
                }
                return Ok(Answer::Absent);
            }
            Err(fault) => return Err(fault),
        };
        if tags.is_empty() {
            return Ok(Answer::Absent);
        }
        let likely = self.likely_tags(mention).into_iter().find(|tag| tags.contains(tag));
        let tag = likely.or_else(|| self.only_version_in(&tags).filter(|_| mention.tag_text.is_none()));
        Ok(tag.map_or_else(|| Answer::Repository(name.repo()), |tag| Answer::Image(name.with_tag(&tag))))
    }

    /// The tags that a mention may mean, the likeliest first. If the mention has no tag, these are the
    /// operator's own tag with and without a `v`, since an operator and its helpers are often released
    /// together.
    fn likely_tags(&self, mention: &Mention) -> Vec<String> {
        match (&mention.tag_text, &self.operator.tag) {
            (Some(text), _) => tags_starting(text).map(str::to_owned).collect(),
            (None, Some(own)) => {
                let respelled = own.strip_prefix('v').map_or_else(|| format!("v{own}"), str::to_owned);
                vec![own.clone(), respelled]
            }
            (None, None) => Vec::new(),
        }
    }

    /// The one tag among `tags` that the program has elsewhere as a version. `None` if there are several,
    /// since a choice would be a guess.
    fn only_version_in(&self, tags: &BTreeSet<String>) -> Option<String> {
        let listed =
            self.versions.iter().filter_map(|text| tags_starting(text).find(|tag| tags.contains(*tag)));
        // Almost every program has a `1.0.0` of some library or format.
        let mut standing = BTreeSet::from_iter(listed.filter(|tag| !tag.ends_with(".0.0")));
        standing.pop_first().filter(|_| standing.is_empty()).map(str::to_owned)
    }
}

async fn has(repository: &Repository, selector: &str) -> Result<bool, Fault> {
    match repository.head(selector).await {
        Err(fault) if fault.is_absent() => Ok(false),
        answer => Ok(answer?.is_some()),
    }
}

/// Each tag that may start `text`, the longest first. None ends in the middle of a version: where a
/// registry lacks `1.25.3-alpine`, neither `1.25.3` nor `1.2` is meant.
fn tags_starting(text: &str) -> impl Iterator<Item = &str> {
    let ends_here = |end: &usize| {
        let (tag, rest) = text.as_bytes().split_at(*end);
        match (tag.last(), rest) {
            (Some(b'.' | b'-' | b'_'), _) => false,
            (Some(b'0'..=b'9'), [b'0'..=b'9', ..]) | (_, [b'.', b'0'..=b'9', ..]) => false,
            (_, [b'-', next, ..]) => !next.is_ascii_alphanumeric(),
            _ => true,
        }
    };
    (1..=text.len()).rev().filter(ends_here).map(|end| &text[..end]).filter(|tag| is_tag(tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_does_not_end_inside_a_version() {
        assert_eq!(
            Vec::from_iter(tags_starting("3.10.1Use")),
            ["3.10.1Use", "3.10.1Us", "3.10.1U", "3.10.1"]
        );
        assert_eq!(Vec::from_iter(tags_starting("1.25-rc")), ["1.25-rc", "1.25-r"]);
        assert_eq!(tags_starting("3.6--flag").last(), Some("3.6"));
    }
}
