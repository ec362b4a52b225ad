//! A store as one index has it, with lookups that are made on first use.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::names::Names;
use super::{Artifact, Kind, Store};
use crate::model::digest::Digest;
use crate::util::error::Result;
use crate::util::sync::Keyed;

/// A store with the artifacts of one commit.
pub struct View {
    pub store: Store,
    pub artifacts: Vec<Artifact>,
    derived: Keyed<TypeId, OnceLock<Arc<dyn Any + Send + Sync>>>,
    names: OnceLock<Names>,
    by_name: OnceLock<HashMap<(Kind, String), usize>>,
    by_subject: OnceLock<HashMap<Digest, Vec<usize>>>,
}

impl View {
    pub fn new(store: Store, artifacts: Vec<Artifact>) -> Self {
        Self {
            store,
            artifacts,
            derived: Default::default(),
            names: Default::default(),
            by_name: Default::default(),
            by_subject: Default::default(),
        }
    }

    /// A view of only some of this view's artifacts. The names that are mirrored here stay so there.
    #[must_use]
    pub fn part(&self, artifacts: Vec<Artifact>) -> Self {
        let names = Names::of_part(&artifacts, &self.artifacts);
        Self { names: names.into(), ..Self::new(self.store.clone(), artifacts) }
    }

    pub fn read(store: Store) -> Result<Self> {
        store.index().map(|index| Self::new(store, index.artifacts))
    }

    /// Takes up what a push has changed, in a time that does not depend on the store's size.
    pub fn amend(&mut self, records: Vec<(Option<usize>, Artifact)>) {
        (self.derived, self.by_name, self.by_subject) = Default::default();
        for (place, record) in records {
            if let Some(names) = self.names.get_mut() {
                names.amend(place.unwrap_or(self.artifacts.len()), &record, place.is_none());
            }
            match place {
                Some(at) => self.artifacts[at] = record,
                None => self.artifacts.push(record),
            }
        }
    }

    /// The artifacts that are not superseded.
    pub fn current(&self) -> impl Iterator<Item = &Artifact> + Clone {
        self.artifacts.iter().filter(|artifact| !artifact.superseded)
    }

    /// [`View::current`], with each one's position.
    pub fn positions(&self) -> impl Iterator<Item = (usize, &Artifact)> + Clone {
        self.artifacts.iter().enumerate().filter(|(_, artifact)| !artifact.superseded)
    }

    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::new(&self.artifacts))
    }

    /// The current record that has this as its own name.
    pub fn held(&self, kind: Kind, name: &str) -> Option<&Artifact> {
        let all = || self.positions().map(|(at, held)| ((held.kind, held.name.clone()), at)).collect();
        self.by_name.get_or_init(all).get(&(kind, name.to_owned())).map(|at| &self.artifacts[*at])
    }

    /// A manifest's mirrored referrers. One that a client has pushed is not served beside a mirrored image, and
    /// so says nothing about it.
    pub fn about(&self, subject: &Digest) -> impl Iterator<Item = &Artifact> + use<'_> {
        let by_subject = self.by_subject.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            let mirrored = self.positions().filter(|(_, held)| !held.pushed);
            for (at, subject) in mirrored.filter_map(|(at, held)| Some((at, held.subject?))) {
                all.entry(subject).or_default().push(at);
            }
            all
        });
        by_subject.get(subject).into_iter().flatten().map(|at| &self.artifacts[*at])
    }

    /// A value that is computed from this view once and then cached. There is one for each type.
    pub fn derived<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let cell = self.derived.get_or(TypeId::of::<T>(), OnceLock::new);
        let value = cell.get_or_init(|| Arc::new(make())).clone();
        value.downcast().unwrap_or_else(|_| unreachable!("each value is kept under its own type"))
    }
}

/// A clone keeps the table of names, and computes the other caches anew.
impl Clone for View {
    fn clone(&self) -> Self {
        Self { names: self.names.clone(), ..Self::new(self.store.clone(), self.artifacts.clone()) }
    }
}
