//! What the requests for one repository share while it is being served: its index, which objects a client may
//! ask for, and the choice of objects for requests that are equal.
//!
//! A stored pack may hold objects of refs that are not served here. A client can name only what a served ref
//! reaches, so it never gets those.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use gix_hash::{ObjectId, oid};

use super::objects::{Ids, ObjectSet, Objects};
use super::record::Repository;
use super::refs::Ref;
use crate::model::digest::Digest;
use crate::store::View;
use crate::util::error::Result;
use crate::util::sync::{Keyed, Lazy, Shared};

/// One repository, open for serving.
pub struct ServedRepository {
    pub objects: Objects,
    /// The annotated tags.
    pub tags: Vec<Ref>,
    /// The commits that refs point at.
    tip_commits: Vec<ObjectId>,
    /// Those commits, and the objects of the annotated tags.
    tips: Ids,
    /// Every commit in the history of some ref.
    history: Lazy<Ids>,
    /// The objects that are being sent, by the digest of the request.
    choices: Keyed<Digest, Shared<Weak<ObjectSet>>>,
}

/// The repositories of one view that are open. One stays open while requests use it. So does the one that was
/// asked for last, since a client's requests come one after another.
#[derive(Default)]
struct OpenRepositories {
    by_path: Keyed<String, Shared<Weak<ServedRepository>>>,
    last: Shared<Option<Arc<ServedRepository>>>,
}

/// The value that `slot` refers to, which is made first if nobody uses it any more.
fn share<T>(slot: &Shared<Weak<T>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut slot = slot.get();
    let value = slot.upgrade().map_or_else(|| make().map(Arc::new), Ok)?;
    *slot = Arc::downgrade(&value);
    Ok(value)
}

impl ServedRepository {
    /// The repository at `path`, which is opened unless it is open already.
    pub fn of(view: &View, path: &str, repository: &Repository) -> Result<Arc<Self>> {
        let open = view.derived(OpenRepositories::default);
        let slot = open.by_path.get_or(path.to_owned(), Shared::default);
        let before = slot.get().upgrade();
        if before
            .is_some_and(|served| served.objects.packs().iter().any(|pack| pack.is_replaced(&view.store)))
        {
            *slot.get() = Weak::new();
        }
        let served = share(&*slot, || Self::open(view, repository))?;
        *open.last.get() = Some(served.clone());
        Ok(served)
    }

    fn open(view: &View, repository: &Repository) -> Result<Self> {
        let refs = || repository.refs.all.values();
        let tip_commits = HashSet::<ObjectId>::from_iter(refs().map(|target| target.commit.0));
        Ok(Self {
            objects: Objects::open(&view.store, &repository.held)?,
            tags: refs().filter(|target| target.tag.is_some()).cloned().collect(),
            tips: refs().flat_map(|target| [target.tip(), target.commit.0]).collect(),
            tip_commits: tip_commits.into_iter().collect(),
            history: Lazy::default(),
            choices: Keyed::default(),
        })
    }

    /// Whether a ref points at this object, or has it as a commit of its history.
    pub fn offers(&self, id: &oid) -> Result<bool> {
        if self.tips.contains(id) {
            return Ok(true);
        }
        if self.objects.place(id).is_err() {
            return Ok(false);
        }
        let walk = || -> Result<Ids> {
            let commits = self.objects.reader().history(&self.tip_commits, |_| false)?;
            Ok(commits.iter().map(|commit| commit.id).collect())
        };
        Ok(self.history.get_or_try(walk)?.contains(id))
    }

    /// The objects to send for a request. Equal requests that overlap in time run `choose` once.
    pub fn choice(
        &self,
        request: Digest,
        choose: impl FnOnce() -> Result<ObjectSet>,
    ) -> Result<Arc<ObjectSet>> {
        let slot = self.choices.get_or(request, Shared::default);
        let choice = share(&*slot, choose);
        self.choices.retain(|slot| slot.try_get().is_none_or(|choice| choice.strong_count() > 0));
        choice
    }
}
