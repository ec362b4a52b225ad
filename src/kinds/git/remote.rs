//! A Git client for smart HTTP, in version 0 of the protocol, which every server speaks.
//!
//! `download` uses it to list a repository's refs and to fetch packs of objects. `preflight --registry` uses
//! it to ask whether a running stowage would send a commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use gix_hash::ObjectId;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};

use super::lines;
use super::objects::Objects;
use super::own::Checkout;
use super::pack;
use super::refs::{Id, Ref, Refs, SERVICE, commit_starting_with, is_short_commit};
use super::spool::Spool;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Body, Client, Request};
use crate::store::Writer;
use crate::util::error::Result;
use crate::util::fs::blocking;

const MAX_REFS_SIZE: u64 = 256 << 20;
const AGENT: &str = concat!("stowage/", env!("CARGO_PKG_VERSION"));

/// A repository on a server, whose refs have been read.
pub struct Remote {
    client: Client,
    /// The URL that requests for packs go to, after any redirect of the first request.
    service: HttpUrl,
    /// Set if requests sign in as they do to a registry.
    scope: Option<String>,
    /// Set if this answers in place of a server.
    checkout: Option<Checkout>,
    pub refs: Refs,
}

/// A request with Git's `User-Agent`, since some hosts speak Git only to clients that call themselves Git.
fn request(method: Method, url: HttpUrl, scope: &Option<String>) -> Request {
    Request { scope: scope.clone(), ..Request::new(method, url) }
        .header(USER_AGENT, &format!("git/2.0 ({AGENT})"))
}

/// The request for a repository's refs.
pub fn listing(url: &HttpUrl, scope: &Option<String>) -> Request {
    let url = url.child("info/refs").with_query(Some(&format!("service={SERVICE}")));
    request(Method::GET, url, scope)
}

/// How the answer to [`listing`] starts.
pub fn greeting() -> Bytes {
    let mut out = lines::Writer::default();
    out.text(&format!("# service={SERVICE}"));
    out.0.into()
}

impl Remote {
    /// Reads the repository's refs. With a `scope`, it signs in as to a registry, which a stowage server
    /// needs.
    pub async fn connect(client: &Client, url: &HttpUrl, scope: Option<String>) -> Result<Self, Fault> {
        let (found, bytes) = client.read_following(&listing(url, &scope), MAX_REFS_SIZE).await?;
        let refs = blocking(move || Refs::parse(&bytes)).await.map_err(Fault::unusable)?;
        let service = found.join(&format!("../{SERVICE}")).map_err(Fault::unusable)?;
        Ok(Self { client: client.clone(), service, scope, checkout: None, refs })
    }

    /// Reads the refs of a checkout, which goes by the made-up `url`.
    pub async fn of_checkout(client: &Client, url: &HttpUrl, checkout: &Checkout) -> Result<Self, Fault> {
        let read = checkout.clone();
        let refs = blocking(move || read.refs().cloned()).await.map_err(Fault::unusable)?;
        Ok(Self {
            client: client.clone(),
            service: url.clone(),
            scope: None,
            checkout: Some(checkout.clone()),
            refs,
        })
    }

    /// Starts a request with its `want` lines. The first line also names those of `capabilities` that the
    /// server offers.
    fn wanting(&self, wants: &[ObjectId], capabilities: &[&str]) -> lines::Writer {
        let mut out = lines::Writer::default();
        let offered = capabilities.iter().filter(|word| self.refs.offers(word));
        let mut first = Some(offered.map(|word| format!(" {word}")).collect::<String>());
        for id in wants.iter() {
            out.text(&format!("want {id}{}", first.take().unwrap_or_default()));
        }
        out
    }

    fn post_request(&self, lines: lines::Writer) -> Request {
        Request {
            body: Body::Bytes(lines.0.into()),
            ..request(Method::POST, self.service.clone(), &self.scope)
        }
        .header(CONTENT_TYPE, &format!("application/x-{SERVICE}-request"))
        .header(ACCEPT, &format!("application/x-{SERVICE}-result"))
    }

    async fn post(&self, lines: lines::Writer, limit: u64) -> Result<Bytes, Fault> {
        if let Some(checkout) = self.checkout.clone() {
            let upload = move || {
                let mut answer = Vec::new();
                checkout.upload(&lines.0, |piece| {
                    answer.extend_from_slice(piece);
                    Ok(())
                })?;
                Ok(answer.into())
            };
            return blocking(upload).await.map_err(Fault::unusable);
        }
        Ok(self.client.read(&self.post_request(lines), limit).await?.1)
    }

    /// Checks that the server would send an object. The request only begins a shallow fetch, so no pack is
    /// sent.
    pub async fn probe(&self, id: ObjectId) -> Result<(), Fault> {
        let mut out = self.wanting(&[id], &["multi_ack_detailed", "shallow"]);
        out.text("deepen 1");
        out.flush();
        let answer = self.post(out, MAX_REFS_SIZE).await?;
        let first = lines::read(&answer).next();
        first.unwrap_or_else(|| Err(pack::damaged("the answer is empty"))).map(drop).map_err(Fault::unusable)
    }

    /// The ref that `asked` means. A short commit id that no ref points at is looked for in the history of all
    /// branches and tags, which is fetched for that and not kept.
    pub async fn resolve(&self, asked: &str) -> Result<Ref, Fault> {
        let absent = |error| Fault::new(Cause::Status(404), error);
        let tips = self.refs.all.values().filter(|target| target.short().is_some());
        let tips = Vec::from_iter(BTreeSet::from_iter(tips.map(|target| target.commit.0)));
        match self.refs.resolve(asked) {
            Err(_) if is_short_commit(asked) && !tips.is_empty() => {}
            resolved => return resolved.map_err(absent),
        }
        let spool = self.pack(&tips, &[], None).await?;
        let history = move || {
            let objects = Objects::of(vec![Arc::new(spool.verify()?)]);
            objects.reader().history(&tips, |_| false)
        };
        let commits = blocking(history).await.map_err(Fault::unusable)?;
        commit_starting_with(asked, commits.iter().map(|commit| Id(commit.id))).map_err(absent)
    }

    /// Fetches a pack of the objects that are reachable from `wants` and not from `haves`. The pack is not
    /// thin: each delta's base is in it. It can be stored only if there is a `writer`.
    pub async fn pack(
        &self,
        wants: &[ObjectId],
        haves: &[ObjectId],
        writer: Option<&Writer>,
    ) -> Result<Spool, Fault> {
        let mut out =
            self.wanting(wants, &["multi_ack_detailed", "side-band-64k", "ofs-delta", "no-progress"]);
        out.flush();
        for id in haves.iter() {
            out.text(&format!("have {id}"));
        }
        out.text("done");
        if let Some(checkout) = self.checkout.clone() {
            let mut spool = Spool::new(writer)?;
            let upload = move || Ok(checkout.upload(&out.0, |piece| spool.take(piece)).map(|()| spool));
            return blocking(upload).await.map_err(Fault::local)?;
        }
        self.client
            .read_chunks(&self.post_request(out), pack::MAX_SIZE, || Spool::new(writer), Spool::take)
            .await
    }
}
