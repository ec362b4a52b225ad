//! Git's part of `stowage record`, which learns what a test cluster fetches by standing between it and the
//! internet, and writes that down as a list.
//!
//! A client of `/git/` is shown all of upstream's branches and tags. When it asks for some, they are fetched
//! into the store, *pinned* (their commits are noted in the lock file) and added to the recorded list. Then
//! the server's ordinary routes answer from the store.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use gix_hash::ObjectId;
use serde_json::json;

use super::entry::{GitRef, LeftOut};
use super::objects::Objects;
use super::parts::note::Note;
use super::record::{self, Repositories};
use super::refs::{HEAD, Ref, Refs, SERVICE};
use super::remote::Remote;
use super::{answer, routes};
use crate::fetch::outcome::Status;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, first_of};
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::recording::flights::Flights;
use crate::recording::relay::{Recording, Relayed, Request};
use crate::recording::{Known, NewEntry, Recorder, Session, any_had, is_by_hand, upstream_url, wants};
use crate::routes::{Missed, Refusal};
use crate::store::names::requested_file_path;
use crate::util::fs::blocking;

/// Git's part of one `stowage record` session.
pub struct GitRecorder {
    session: Rc<dyn Session>,
    /// The refs that clients were last shown, by repository.
    advertised: RefCell<HashMap<String, Rc<Refs>>>,
    /// The requests to upstream for its refs that are under way, by repository.
    listings: Flights<String, Rc<Refs>>,
    /// The fetches that are under way, by repository and wanted objects.
    pulls: Flights<(String, Vec<ObjectId>), ()>,
    /// The repositories whose whole history some client has fetched.
    cloned: RefCell<HashSet<String>>,
}

/// The repository that a request is about.
struct RequestedRepository {
    known: Rc<Known>,
    /// Its path below `/git/`.
    path: String,
    url: HttpUrl,
    /// The refs of it that the lists already have.
    listed: Vec<Want<GitRef>>,
    client: Client,
}

impl GitRecorder {
    pub fn new(session: Rc<dyn Session>) -> Self {
        Self {
            session,
            advertised: RefCell::default(),
            listings: Flights::default(),
            pulls: Flights::default(),
            cloned: RefCell::default(),
        }
    }

    /// Handles one request. A listing of refs is answered here. For a pack, this fills the store and
    /// returns `Ok(None)`, which leaves the answer to the ordinary routes.
    async fn get(&self, request: &Request) -> Relayed {
        let (_, rest) = routes::split(&request.path);
        let is_listing = routes::asks_for_refs(&request.path, request.uri.query());
        if !is_listing && rest != SERVICE {
            return Ok(None);
        }
        let asked = Rc::new(RequestedRepository::new(&*self.session, request).await?);
        let path = asked.path.clone();
        let refuse =
            |failure| Refusal::from(failure).wanting(Missed::Path(format!("/git/{path}{}", routes::LISTING)));

        let advertised = self.advertised.borrow().get(&path).cloned().filter(|_| !is_listing);
        let refs = match advertised {
            Some(refs) => refs,
            None => self
                .listings
                .join(self.session.tasks(), path.clone(), asked.clone().refs())
                .await
                .map_err(refuse)?,
        };
        self.advertised.borrow_mut().insert(path.clone(), refs.clone());
        if !is_listing {
            let wanted = routes::read_request(&request.body)?;
            self.pull(asked, &refs, wanted.wants).await.map_err(refuse)?;
            self.cloned.borrow_mut().extend(wanted.depth.is_none().then(|| path.clone()));
        }
        // A client with the whole history does not ask for a ref whose commit it already has. It may use
        // any such ref unseen, so all of them are recorded.
        if self.cloned.borrow().contains(&path) {
            let asked = Rc::new(RequestedRepository::new(&*self.session, request).await?);
            let within = asked.within_history(&refs).await?;
            self.pull(asked, &refs, within).await.map_err(refuse)?;
        }
        Ok(is_listing.then(|| routes::advertise(refs.all.clone())))
    }

    /// Fetches and records the refs that point at `ids`. Equal requests at the same time share the work.
    async fn pull(
        &self,
        asked: Rc<RequestedRepository>,
        refs: &Rc<Refs>,
        ids: Vec<ObjectId>,
    ) -> Result<(), Failure> {
        let session = self.session.clone();
        let refs = refs.clone();
        let key = (asked.path.clone(), ids.clone());
        let work =
            async move { if ids.is_empty() { Ok(()) } else { asked.pull(&*session, &refs, &ids).await } };
        self.pulls.join(self.session.tasks(), key, work).await
    }
}

impl RequestedRepository {
    async fn new(session: &dyn Session, request: &Request) -> Result<Self, Refusal> {
        let path = record::bare(&requested_file_path(routes::split(&request.path).0, None).0).to_owned();
        let known = session.known().await?;
        let listed = Vec::from_iter(
            known.needs.plan.git.iter().filter(|want| record::path(&want.repo()) == path).cloned(),
        );
        let url = match listed.first() {
            Some(want) => want.url.clone(),
            None => {
                upstream_url(session, &known, routes::split(request.uri.path()).0.trim_end_matches('/'))
                    .await?
            }
        };
        let client = session.client(&known, &url.authority(), listed.iter().any(is_by_hand));
        Ok(Self { known, path, url, listed, client })
    }

    /// The tips of the refs that are not pinned, and whose commits the store has.
    async fn within_history(&self, refs: &Refs) -> Result<Vec<ObjectId>, Refusal> {
        let pinned =
            HashSet::<&String>::from_iter(self.listed.iter().filter_map(|want| Some(&self.pin(want)?.name)));
        let others =
            Vec::from_iter(refs.all.values().filter(|target| !pinned.contains(&target.name)).cloned());
        let held = Repositories::of(&self.known.view)
            .0
            .get(&self.path)
            .filter(|_| !others.is_empty())
            .map(|held| held.held.clone());
        let store = self.known.view.store.clone();
        let find = move || {
            let objects = Objects::open(&store, &held.unwrap_or_default())?;
            Ok(others.iter().filter(|target| objects.place(&target.commit.0).is_ok()).map(Ref::tip).collect())
        };
        Ok(blocking(find).await?)
    }

    /// Whether the store has marked any ref of the repository as needing a login.
    fn needs_login(&self) -> bool {
        let view = &self.known.view;
        Repositories::of(view).0.get(&self.path).is_some_and(|held| held.needs_login(view))
    }

    /// Whether any of its refs in the store, as that is now, has submodules.
    async fn has_submodules(&self, session: &dyn Session) -> bool {
        let Ok(known) = session.known().await else { return true };
        let repositories = Repositories::of(&known.view);
        let positions = repositories.0.get(&self.path).into_iter().flat_map(|held| held.records.values());
        let mut notes = positions.filter_map(|position| Note::of(&known.view.artifacts[*position]));
        notes.any(|note| !note.submodules.is_empty())
    }

    fn pin(&self, want: &GitRef) -> Option<&Ref> {
        answer::standing(&self.known.needs.lock, want).ok().flatten()
    }

    /// The refs to show a client: upstream's branches and tags, or the store's if no source answers. A
    /// pinned ref is shown at its pin.
    async fn refs(self: Rc<Self>) -> Result<Rc<Refs>, Failure> {
        let urls = [&self.url].into_iter().chain(self.listed.iter().flat_map(|want| &want.alternates));
        let urls = Vec::from_iter(urls.flat_map(|url| self.known.needs.plan.mirrors.for_url(url)));
        let mut refs = match first_of(&urls, async |url| Remote::connect(&self.client, url, None).await).await
        {
            Ok((_, remote)) => remote.refs,
            Err(failure) if self.client.is_anonymous() && self.needs_login() => return Err(failure),
            Err(failure) => Repositories::of(&self.known.view).0.get(&self.path).ok_or(failure)?.refs.clone(),
        };
        refs.all.retain(|name, target| name == HEAD || target.short().is_some());
        for (want, pin) in self.listed.iter().filter_map(|want| Some((want, self.pin(want)?))) {
            refs.all.extend(record::served_as(&want.asked, pin).map(|name| (name.to_owned(), pin.clone())));
        }
        if let Some(head) = refs.all.get(HEAD).and_then(|head| refs.all.get(&head.name)).cloned() {
            refs.all.insert(HEAD.into(), head);
        }
        Ok(Rc::new(refs))
    }

    /// Fetches and records every ref that points at one of `ids`, since a request names objects and not
    /// refs. An id that no ref points at is recorded as a commit.
    async fn pull(&self, session: &dyn Session, refs: &Refs, ids: &[ObjectId]) -> Result<(), Failure> {
        let ids = HashSet::<&ObjectId>::from_iter(ids);
        let tips = HashSet::<ObjectId>::from_iter(refs.all.values().map(Ref::tip));
        let named = refs.all.iter().filter(|(name, target)| {
            (ids.contains(&target.tip()) || ids.contains(&target.commit.0)) && !name.contains("${")
        });
        // A ref is recorded by its short name, unless that means another ref, as when a branch and a tag
        // share it.
        let named = named.map(|(name, target)| {
            let is_clear =
                |short: &&str| name != HEAD && refs.resolve(short).is_ok_and(|meant| meant == *target);
            target.short().filter(is_clear).unwrap_or(name).to_owned()
        });
        let commits = ids.iter().filter(|id| !tips.contains(**id)).map(ToString::to_string);
        let mut plan = self.known.needs.plan.blank();
        let mut new = Vec::new();
        let listed = Vec::from_iter(self.listed.iter().filter_map(|want| {
            Some((want, self.pin(want).cloned().or_else(|| refs.resolve(&want.asked).ok())?))
        }));
        for word in BTreeSet::from_iter(named.chain(commits)) {
            let meant = refs.resolve(&word)?;
            let name = if word == HEAD { HEAD } else { &meant.name };
            let serving = listed
                .iter()
                .filter(|(want, pin)| record::served_as(&want.asked, pin).any(|own| own == name));
            let mut found = Vec::from_iter(serving.map(|(want, _)| (*want).clone()));
            if found.is_empty() {
                // A client that wants the submodules asks for them itself, and so only where the guard lets it.
                let left_out = LeftOut { submodules: true, lfs: false };
                let item = GitRef {
                    url: self.url.clone(),
                    asked: word,
                    alternates: Vec::new(),
                    checkout: None,
                    left_out,
                    is_derived: false,
                };
                found = wants(&item, plan.arches.iter().copied());
                new.push((answer::records(&self.known.view, &item, &meant).is_ok(), item));
            }
            plan.git.extend(found);
        }
        plan.merge_equal()?;
        let outcomes = session.download(plan, self.client.clone()).await?;
        let had = outcomes.iter().filter(|outcome| outcome.status != Status::Failed);
        let had = HashSet::<&String>::from_iter(had.map(|outcome| &outcome.name));
        new.retain(|(is_held, item)| *is_held || had.contains(&item.label()));
        let has_submodules = !new.is_empty() && self.has_submodules(session).await;
        let entries = new.iter().map(|(_, item)| {
            let mut entry = json!({"url": item.url.to_string(), "refs": [item.asked]});
            if has_submodules {
                entry["submodules"] = false.into();
            }
            NewEntry::new("git", entry)
        });
        session.add(entries.collect()).await?;
        if new.is_empty() && !outcomes.is_empty() { any_had(&outcomes) } else { Ok(()) }
    }
}

impl Recorder for GitRecorder {
    fn root(&self) -> &'static str {
        "git"
    }

    fn answer(self: Rc<Self>, request: Request) -> LocalBoxFuture<'static, Relayed> {
        Box::pin(async move { self.get(&request).await })
    }

    /// One repository serves every architecture.
    fn add_doubtful(&self, _: &Known, _: &Plan, _: &dyn Fn(String, Arch) -> bool, _: &mut Plan) {}

    fn remark(&self, _: &Known, _: &mut Recording) {}
}
