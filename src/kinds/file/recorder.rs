//! Records the files that clients fetch from `/files/`.
//!
//! Under `stowage record`, a request for a file comes here first. The file is downloaded, pinned and added
//! to the recorded list, and the client gets its bytes while they arrive. A query that may hold a token
//! is not written down: a variable takes its place.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::{Either, LocalBoxFuture, select};
use serde_json::json;

use super::entry::File;
use super::{answer, routes};
use crate::fetch::login::start_of;
use crate::model::manifest::OCTET_STREAM;
use crate::model::platform::Arch;
use crate::model::query;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, first_of};
use crate::net::http::{self, Client};
use crate::plan::Plan;
use crate::plan::mirrors::{Mirrors, Tokens};
use crate::plan::want::Want;
use crate::recording::flights::{Flight, Flights};
use crate::recording::guess::Guess;
use crate::recording::relay::{Recording, Relayed, Request};
use crate::recording::{Known, NewEntry, Recorder, Session, any_had, is_by_hand, upstream_url, wants};
use crate::routes::{BodyPart, Content, Missed, Refusal};
use crate::store::NEEDS_LOGIN;
use crate::store::names::file_path;

/// The files' part of one `stowage record` session.
pub struct FileRecorder {
    session: Rc<dyn Session>,
    /// The downloads that are shared between requests: by URL, and by whether the file was already both
    /// listed and stored.
    fetches: Flights<(String, bool), ()>,
    /// The URLs that clients asked about with `HEAD`. Those that nobody then fetched are reported at the
    /// end.
    probed: RefCell<BTreeSet<HttpUrl>>,
}

/// The file that a request is for, and how to fetch it.
struct RequestedFile {
    /// The file, once for each architecture to fetch it for.
    wants: Vec<Want<File>>,
    /// The entries to add to the recorded list. Empty if the lists already have the file.
    entries: Vec<NewEntry>,
    client: Client,
}

impl RequestedFile {
    /// Returns whether the client has sent the file's own token. If so, it takes the place of a withheld one.
    fn take_query(&mut self, sent: Option<&str>) -> bool {
        let url = self.wants[0].url.with_query(sent);
        if !url.has_token() || url.is_withheld() || url.name() != self.wants[0].url.name() {
            return false;
        }
        for want in &mut self.wants {
            want.item.url = url.clone();
        }
        true
    }
}

impl FileRecorder {
    pub fn new(session: Rc<dyn Session>) -> Self {
        Self { session, fetches: Flights::default(), probed: RefCell::default() }
    }

    /// Handles one request. `Ok(None)` leaves it to the ordinary routes, which answer from the store.
    async fn get(&self, request: &Request) -> Relayed {
        let target = routes::below_root(request.uri.path_and_query().map_or("", |target| target.as_str()));
        if target.is_empty() {
            return Ok(None);
        }
        let known = self.session.known().await?;
        let (path, hash) = routes::requested(&request.path, request.uri.query());
        let listed = listed(&known, &path, hash.as_deref(), request.uri.query());
        let mut asked = match listed.first() {
            Some(want) => {
                let client = self.session.client(&known, &want.url.authority(), is_by_hand(want));
                RequestedFile { wants: listed, entries: Vec::new(), client }
            }
            None => self.unlisted(&known, upstream_url(&*self.session, &known, target).await?),
        };
        let mut mirrors = known.needs.plan.mirrors.clone();
        let has_brought_token = asked.take_query(request.uri.query());
        if has_brought_token && let Tokens::OnlyBrought(brought) = &mut mirrors.tokens {
            *brought = asked.wants[0].url.expose().query().map(str::to_owned);
        }
        let file = asked.wants[0].item.clone();
        let client = asked.client.clone();
        let is_held = answer::lookup(&known.view, &file.url.name()).is_some();
        let urls = [&file.url].into_iter().chain(file.alternates.iter().map(|(url, _)| url));
        let urls = Vec::from_iter(urls.flat_map(|url| mirrors.for_url(url)));
        let refuse =
            |failure| Refusal::from(failure).wanting(Missed::file(path.clone(), request.uri.query()));
        // A `HEAD` request neither fetches nor records the file, as long as its size can be found out
        // otherwise.
        if request.is_head && is_held {
            self.probed.borrow_mut().insert(file.url.clone());
            return self.stored(&client, &file.url, &urls, has_brought_token).await;
        }
        if request.is_head {
            let probe = async |url: &HttpUrl| client.probe(&http::Request::get(url.clone())).await;
            // Where the source does not say its size, only the file itself can.
            if let (_, Some(size)) = first_of(&urls, probe).await.map_err(refuse)? {
                self.probed.borrow_mut().insert(file.url);
                return Ok(Some(Content::parts(OCTET_STREAM, vec![BodyPart::Unsent(size)])));
            }
        }
        let fetch = self.fetch(&known, mirrors, asked, is_held);
        let is_this_file = |request: &http::Request| !is_held && urls.contains(&request.url);
        let arriving = client.arriving(is_this_file);
        // If bytes start to arrive before the job ends, stream them to the client. The stream completes
        // only if the job then succeeds.
        match select(fetch, Box::pin(arriving)).await {
            Either::Left((fetched, _)) => {
                fetched.map_err(refuse)?;
                self.stored(&client, &file.url, &urls, has_brought_token).await
            }
            Either::Right((arriving, fetch)) => {
                let (approve, approval) = tokio::sync::watch::channel(false);
                self.session.tasks().spawn_local(async move { approve.send_replace(fetch.await.is_ok()) });
                let part = BodyPart::Arriving(arriving.if_approved(approval));
                Ok(Some(Content::parts(OCTET_STREAM, vec![part])))
            }
        }
    }

    /// Answers for a file that the store has. The ordinary routes do that, but they refuse a file that needs a
    /// login to a client that has not signed in. Such a client gets it here if upstream takes its own token.
    async fn stored(
        &self,
        client: &Client,
        url: &HttpUrl,
        sources: &[HttpUrl],
        has_brought_token: bool,
    ) -> Relayed {
        if !(client.is_anonymous() && has_brought_token) {
            return Ok(None);
        }
        let known = self.session.known().await?;
        let marked = answer::lookup(&known.view, &url.name()).filter(|held| held.meta.has(&NEEDS_LOGIN));
        let Some(payload) = marked.and_then(|held| held.payload.as_ref()) else { return Ok(None) };
        let start = start_of(&known.view.store, payload).await.map_err(Failure::from)?;
        for source in sources {
            let request = http::Request::get(source.clone());
            if client.answers_with(&request, &start, Some(payload.size)).await.unwrap_or(false) {
                return Ok(Some(Content::blob(payload)));
            }
        }
        Ok(None)
    }

    /// Makes the wants and the list entries for a URL that no list has. If the URL names an architecture,
    /// the entries cover the lists' other architectures too.
    fn unlisted(&self, known: &Known, url: HttpUrl) -> RequestedFile {
        let Plan { arches, files, .. } = &known.needs.plan;
        let text = url.expose().as_str();
        let guess = Guess::of(text, arches);
        let has = |arch, text: String| {
            let name = text.parse::<HttpUrl>().ok().map(|url| url.name());
            files.iter().any(|want| want.arch == arch && Some(want.url.name()) == name)
        };
        let entries = match &guess {
            // The lists need not be for the architecture of the rehearsal.
            Some(guess) if arches.iter().all(|arch| has(*arch, guess.name_for(*arch))) => Vec::new(),
            _ if url.has_token() => entries_without_token(&url, guess.as_ref(), arches),
            Some(guess) => guess.entries("files", "url", arches),
            None => vec![NewEntry::new("files", text)],
        };
        // The client's own architecture is not known, and a program for it must not be refused.
        let arches = guess.map_or_else(|| [&arches[..], &Arch::DEFAULT].concat(), |guess| vec![guess.arch]);
        let client = self.session.client(known, &url.authority(), false);
        RequestedFile { wants: wants(&File::new(url), arches), entries, client }
    }

    /// Downloads the file and then adds its entries to the recorded list. If the store already has the
    /// file, a failed download is ignored.
    fn fetch(&self, known: &Known, mirrors: Mirrors, asked: RequestedFile, is_held: bool) -> Flight<()> {
        let session = self.session.clone();
        let name = asked.wants[0].url.name();
        let is_new = !asked.entries.is_empty();
        let plan = Plan { files: asked.wants, mirrors, ..known.needs.plan.blank() };
        let work = async move {
            any_had(&session.download(plan, asked.client).await?)
                .or_else(|failure| is_held.then_some(()).ok_or(failure))?;
            Ok(session.add(asked.entries).await?)
        };
        // A file that is both listed and stored is checked only once in a session. For any other, a request
        // shares the download that is running, or starts one.
        match is_held && !is_new {
            true => self.fetches.once(self.session.tasks(), (name, true), work),
            false => self.fetches.join(self.session.tasks(), (name, false), work),
        }
    }
}

/// The entries for a URL whose query may hold a token. A variable stands for the query.
fn entries_without_token(url: &HttpUrl, guess: Option<&Guess>, arches: &[Arch]) -> Vec<NewEntry> {
    let written = |text: &str| match text.split_once('?') {
        Some((start, query)) => format!("{start}?${{{}}}", query::variable(query)),
        None => text.to_owned(),
    };
    let text = written(url.expose().as_str());
    let mut entries = match (guess, Guess::of(&text, arches)) {
        (None, _) => vec![NewEntry::new("files", text)],
        (Some(guess), Some(by_path))
            if arches.iter().all(|arch| written(&guess.name_for(*arch)) == by_path.name_for(*arch)) =>
        {
            by_path.entries("files", "url", arches)
        }
        // The query names the architecture, so each has a query of its own.
        (Some(guess), _) => {
            let all = BTreeSet::from_iter(arches.iter().copied().chain([guess.arch]));
            let entry = |arch| json!({"url": written(&guess.name_for(arch)), "arch": [arch]});
            all.into_iter().map(|arch| NewEntry::new("files", entry(arch))).collect()
        }
    };
    for entry in &mut entries {
        let remarks =
            entry.comment.take().into_iter().chain(["its query may hold a token, and is withheld".into()]);
        entry.comment = Some(Vec::from_iter(remarks).join("; "));
    }
    entries
}

/// The wants of the listed entry that a request is for, or none.
///
/// Another query means another file. But a client may leave out the query of a hand-written entry, since
/// that is often a token.
fn listed(known: &Known, path: &str, hash: Option<&str>, query: Option<&str>) -> Vec<Want<File>> {
    let files = &known.needs.plan.files;
    // The lowest rank wins. A match of the query comes before an omitted query, and then an entry's own URL
    // before an alternate.
    let rank =
        |want: &Want<File>, url: &HttpUrl| match file_path(&url.name()).filter(|(own, _)| own == path)? {
            (_, own) if own.as_deref() == hash || own.as_deref() == query => Some(0),
            _ => (query.is_none() && is_by_hand(want)).then_some(2),
        };
    let ranked = files.iter().filter_map(|want| {
        let alternates = want.alternates.iter().filter_map(|(url, _)| Some(rank(want, url)? + 1));
        Some((alternates.chain(rank(want, &want.url)).min()?, &want.url))
    });
    let best = ranked.min().map(|(_, url)| url);
    files.iter().filter(|want| Some(&want.url) == best).cloned().collect()
}

impl Recorder for FileRecorder {
    fn root(&self) -> &'static str {
        "files"
    }

    fn answer(self: Rc<Self>, request: Request) -> LocalBoxFuture<'static, Relayed> {
        Box::pin(async move { self.get(&request).await })
    }

    fn add_doubtful(
        &self,
        known: &Known,
        recorded: &Plan,
        is_settled: &dyn Fn(String, Arch) -> bool,
        into: &mut Plan,
    ) {
        let is_doubtful = |want: &&Want<File>| {
            !known.needs.lock.files.contains_key(&want.url.name()) && !is_settled(want.url.name(), want.arch)
        };
        into.files.extend(recorded.files.iter().filter(is_doubtful).cloned());
    }

    fn remark(&self, known: &Known, recording: &mut Recording) {
        let listed = BTreeSet::from_iter(known.needs.plan.files.iter().map(|want| want.url.name()));
        let probed = Vec::from_iter(self.probed.borrow().iter().map(HttpUrl::name));
        recording.only_probed.extend(probed.into_iter().filter(|name| !listed.contains(name)));
    }
}
