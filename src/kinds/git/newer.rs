//! What `outdated` asks of Git repositories. One list of a repository's refs answers all of it.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::Git;
use super::entry::GitRef;
use super::refs::{COMMITS, Id, Refs, TAGS, is_short_commit};
use super::remote::Remote;
use crate::lock::document::Lock;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, first_of};
use crate::plan::Plan;
use crate::plan::forms::Entry;
use crate::plan::list::Component;
use crate::plan::want::Want;
use crate::util::error::Result;
use crate::versions::{
    Choice, EntryText, Item, Lookup, Moved, Newer, Offered, Part, Shortfall, SingleEntry, Survey, Versions,
};

impl Versions for Git {
    /// Each of an entry's refs has a version of its own, and so counts as an entry.
    fn entries(&self, block: &Component) -> Vec<SingleEntry> {
        let mut entries = Vec::new();
        for entry in &block.git {
            let mut each = Vec::from_iter(entry.refs.chunks(1).map(<[_]>::to_vec));
            if each.is_empty() {
                each.push(Vec::new());
            }
            for refs in each {
                let mut alone: Entry<_> = entry.clone();
                alone.refs = refs;
                entries.push(SingleEntry::new(
                    entry.line(),
                    Component { git: vec![alone], ..Component::default() },
                ));
            }
        }
        entries
    }

    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>)) {
        for git in &mut entry.git {
            visit(EntryText { key: "url", part: None, text: &mut git.url });
            for asked in &mut git.refs {
                visit(EntryText { key: "refs", part: Some(Part::Whole), text: &mut asked.value });
            }
        }
    }

    fn items(&self, plan: &Plan, lock: &Lock) -> Vec<Item> {
        let item = |want: &Want<GitRef>| Item {
            name: want.repo(),
            ..Item::new("git", want.label(), choice(want, lock), want)
        };
        plan.git.iter().map(item).collect()
    }

    fn newer_pins<'a>(&self, _: &'a Survey<'a>, _: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        Box::pin(async { Vec::new() })
    }
}

fn choice(want: &GitRef, lock: &Lock) -> Choice {
    let asked = want.asked.strip_prefix(TAGS).unwrap_or(&want.asked);
    let has_operator = asked.contains([':', '*', ' ', '<', '>', '=', '~', '^', '|']) || asked.ends_with(".x");
    match lock.git.get(&want.label()) {
        _ if want.checkout.is_some() => Choice::Own,
        Some(pin) if pin.name.starts_with(COMMITS) => Choice::Content,
        Some(pin) => match pin.name.strip_prefix(TAGS) {
            Some(tag) if tag == asked => Choice::Exact(tag.into()),
            Some(tag) => Choice::Range(Some(tag.into())),
            // A branch goes by its full name, which has the shape of no tag.
            None => Choice::Exact(pin.name.clone()),
        },
        None if asked.parse::<Id>().is_ok() || is_short_commit(asked) => Choice::Content,
        None if has_operator => Choice::Range(None),
        None => Choice::Exact(asked.into()),
    }
}

impl Want<GitRef> {
    /// Its URL and its alternates, each with the mirrors before it.
    fn places(&self, survey: &Survey<'_>) -> Vec<Vec<HttpUrl>> {
        [&self.url].into_iter().chain(&self.alternates).map(|url| survey.job.mirrors.for_url(url)).collect()
    }
}

impl Lookup for Want<GitRef> {
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(offered(survey, self.places(survey)))
    }

    fn shortfalls<'a>(&'a self, survey: &'a Survey<'a>, _: &'a str) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        Box::pin(async move {
            if let Some(checkout) = &self.checkout {
                return match checkout.refs().map(|refs| refs.resolve(&self.asked)) {
                    Ok(found) => Vec::from_iter(found.err().map(|_| Shortfall::Lacks(self.label()))),
                    Err(error) => vec![Shortfall::Unknown(error)],
                };
            }
            let found =
                first_of(&self.places(survey).concat(), async |url| commit(survey, url, &self.asked).await)
                    .await;
            Vec::from_iter(found.err().map(|failure| Shortfall::of(self.label(), failure)))
        })
    }

    fn moved<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(async move {
            let pin = survey.job.lock.git.get(&self.label());
            let Some(pin) = pin.filter(|pin| self.checkout.is_none() && !pin.name.starts_with(COMMITS))
            else {
                return Ok(None);
            };
            let found =
                first_of(&self.places(survey).concat(), async |url| commit(survey, url, &pin.name).await)
                    .await;
            let now = found.map(|(_, now)| (now != pin.commit).then_some(now));
            Moved::judge(format!("{} {}", self.repo(), pin.short().unwrap_or(&pin.name)), pin.commit, now)
        })
    }

    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>> {
        let mut other = self.clone();
        other.item.asked = format!("{TAGS}{version}");
        Some(Rc::new(other))
    }
}

/// The tags of a repository. `places` has each of its URLs, with the mirrors before it.
pub async fn offered(survey: &Survey<'_>, places: Vec<Vec<HttpUrl>>) -> Offered {
    let tags = async |url: &HttpUrl| -> Result<Vec<String>, Fault> {
        let refs = refs(survey, url).await?;
        Ok(refs.all.keys().filter_map(|name| name.strip_prefix(TAGS)).map(str::to_owned).collect())
    };
    Offered::ask(places, tags).await
}

async fn refs(survey: &Survey<'_>, url: &HttpUrl) -> Result<Arc<Refs>, Fault> {
    let list = async { Ok(Remote::connect(&survey.job.client, url, None).await?.refs) };
    survey.once(&url.name(), list).await
}

async fn commit(survey: &Survey<'_>, url: &HttpUrl, asked: &str) -> Result<Id, Fault> {
    let found = refs(survey, url).await?.resolve(asked);
    found.map(|found| found.commit).map_err(|error| Fault::new(Cause::Status(404), error))
}
