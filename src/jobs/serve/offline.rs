//! Answers questions about *misses*, the requests for something that a store lacked, with no running server.
//! `report` reads those that a server has saved, and `export` asks whether the lists would meet them.

use std::path::Path;
use std::time::SystemTime;

use super::miss_log::{self, FILE_NAME};
use super::misses;
use crate::compat::epiphany::epirepo::Epirepo;
use crate::routes::{Asked, Missed, Routes};
use crate::store::View;
use crate::util::error::Result;
use crate::util::progress::Silent;

/// A miss without what is known of the client.
pub struct SavedMiss {
    pub wanted: Missed,
    pub count: u64,
    pub last: SystemTime,
}

/// The server's routes over some artifacts, with no port and no keys.
pub struct OfflineServer<'a> {
    view: &'a View,
    routes: Vec<Box<dyn Routes>>,
}

impl<'a> OfflineServer<'a> {
    pub fn of(view: &'a View) -> Result<Self> {
        let mut routes: Vec<Box<dyn Routes>> = vec![Box::new(Epirepo::start(None, None)?)];
        for kind in crate::kinds::ALL {
            routes.extend(kind.routes(view, None, &Silent)?);
        }
        Ok(Self { view, routes })
    }

    /// Whether a client would now get what it missed.
    pub fn has(&self, wanted: &Missed) -> bool {
        let is_answered = |asked: &Asked<'_>| {
            let first = asked.path.split('/').nth(1).unwrap_or_default();
            let routes = self.routes.iter().find(|routes| routes.roots().contains(&first));
            routes.is_some_and(|routes| routes.answer(self.view, asked).is_ok())
        };
        misses::is_held(self.view, "", &is_answered, wanted)
    }

    /// The misses in a server's `state` folder that the artifacts still do not meet.
    pub fn open_misses(&self, state: &Path) -> Result<Vec<SavedMiss>> {
        let mut saved = miss_log::read_saved(&state.join(FILE_NAME))?;
        saved.retain(|(wanted, _)| !self.has(wanted));
        let merged = misses::merge(self.view, saved).into_iter();
        Ok(merged.map(|(wanted, miss)| SavedMiss { wanted, count: miss.count, last: miss.last }).collect())
    }
}
