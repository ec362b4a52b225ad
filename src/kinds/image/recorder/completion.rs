//! Completes pulled images in the store: fetches what their clients did not ask for, and commits their records.
//!
//! No client waits for this, and a commit rewrites the whole index, so several images are completed at once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use futures_util::future::join_all;

use super::by_name::listed;
use super::target::{Reach, ResolvedName};
use crate::fetch::outcome::{Outcome, Status};
use crate::kinds::image::entry::Image;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::want::Want;
use crate::recording::{Known, Session, wants};
use crate::util::error::Result;

/// An image that clients have pulled.
pub struct Pulled {
    pub target: Rc<ResolvedName>,
    pub arches: BTreeSet<Arch>,
    /// Whether one of its referrers was pulled.
    pub signed: bool,
}

impl Pulled {
    fn key(&self) -> (Reference, BTreeSet<Arch>, bool) {
        (self.target.image.clone(), self.arches.clone(), self.signed)
    }

    /// What to download, with the listed entry's options if there is one.
    fn wants(&self, known: &Known) -> Vec<Want<Image>> {
        let image = &self.target.image;
        let listed = listed(known, image, None);
        let item = listed.first().map_or_else(|| Image::new(image.clone()), |want| want.item.clone());
        let own_or_new =
            |new: Want<Image>| listed.iter().find(|want| want.arch == new.arch).cloned().unwrap_or(new);
        wants(&item, self.arches.iter().copied()).into_iter().map(own_or_new).collect()
    }
}

/// The images that wait to be completed, and those that have been.
#[derive(Default)]
pub struct Completions {
    waiting: RefCell<Vec<Pulled>>,
    /// All that is waiting, under way or done. A failure is taken out, so that the next pull tries again.
    begun: RefCell<HashSet<(Reference, BTreeSet<Arch>, bool)>>,
}

impl Completions {
    /// Has an image completed with the next batch. `known` serves if the lists are invalid by then.
    pub fn add(self: &Rc<Self>, session: &Rc<dyn Session>, known: Rc<Known>, pulled: Pulled) {
        if !self.begun.borrow_mut().insert(pulled.key()) {
            return;
        }
        self.waiting.borrow_mut().push(pulled);
        let completions = self.clone();
        let own_session = session.clone();
        session.tasks().spawn_local(async move {
            own_session.next_batch(&known).await;
            completions.complete_waiting(&*own_session, known).await;
        });
    }

    async fn complete_waiting(&self, session: &dyn Session, earlier: Rc<Known>) {
        // A download has one client, so the images are grouped by what theirs may reach.
        let mut groups = BTreeMap::<(String, Reach), Vec<Pulled>>::new();
        for pulled in self.waiting.take() {
            groups
                .entry((pulled.target.image.registry.clone(), pulled.target.reach))
                .or_default()
                .push(pulled);
        }
        if groups.is_empty() {
            return;
        }
        let known = session.last_read().await.unwrap_or(earlier);
        join_all(groups.values().map(|group| self.complete(session, &known, group))).await;
    }

    async fn complete(&self, session: &dyn Session, known: &Known, group: &[Pulled]) {
        let outcomes = download(session, known, group).await.unwrap_or_default();
        let succeeded = outcomes.iter().filter(|outcome| outcome.status != Status::Failed);
        let had = HashSet::<&String>::from_iter(succeeded.map(|outcome| &outcome.name));
        for pulled in group {
            if !pulled.wants(known).iter().any(|want| had.contains(&want.reference.name())) {
                self.begun.borrow_mut().remove(&pulled.key());
            }
        }
    }
}

async fn download(session: &dyn Session, known: &Known, group: &[Pulled]) -> Result<Vec<Outcome>> {
    let mut plan = known.needs.plan.blank();
    plan.images.extend(group.iter().flat_map(|pulled| pulled.wants(known)));
    plan.merge_equal()?;
    session.download(plan, group[0].target.client.clone()).await
}
