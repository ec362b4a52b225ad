//! Remembers the latest misses: requests for something that the store does not have. `misses` presents them.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Log;
use crate::routes::Missed;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;
use crate::util::sync::Shared;
use crate::util::wording::excerpt;

/// The most misses that are kept. When there are more, the oldest tenth is forgotten.
const KEPT: usize = 1000;

/// A miss with a longer path is not kept, since no list would name it.
const LONGEST: usize = 2000;

/// The file in the server's state folder.
pub const FILE_NAME: &str = "misses.json";
const MAX_FILE: u64 = 16 << 20;

/// The recent misses, by what was asked for.
pub struct Misses {
    pub all: Shared<HashMap<Missed, Miss>>,
    /// The file that keeps the misses over a restart. It becomes `None` once a write fails.
    file: Shared<Option<PathBuf>>,
    changed: AtomicBool,
}

/// How often one thing was missed, and the details of the last time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Miss {
    pub count: u64,
    pub last: SystemTime,
    pub peer: IpAddr,
    pub why: String,
    /// The audience of the last caller: a word for what they may read.
    #[serde(default)]
    pub audience: String,
    /// How many of the latest requests in a row came from that audience.
    #[serde(default)]
    pub count_of_audience: u64,
}

/// Reads the file that [`Misses::save`] has written.
pub fn read_saved(file: &Path) -> Result<Vec<(Missed, Miss)>> {
    let bytes = fs::read(file, MAX_FILE)?;
    serde_json::from_slice(&bytes).map_err(|cause| Error::failed(format!("{}: {cause}", file.display())))
}

impl Misses {
    /// Loads the misses that an earlier run saved in the `state` folder.
    pub fn open(state: Option<&Path>, log: &Log) -> Self {
        let file = state.map(|state| state.join(FILE_NAME));
        let read = |file: &PathBuf| {
            let all = read_saved(file);
            all.inspect_err(|error| log.warn(error, "the list of misses starts empty")).unwrap_or_default()
        };
        // An empty list is saved too, so that `report` can tell it from a folder that no server uses.
        let is_new = file.as_ref().is_some_and(|file| !file.exists());
        let misses = Self { all: Shared::default(), file: Shared::default(), changed: is_new.into() };
        misses.all.get().extend(file.iter().filter(|file| file.exists()).flat_map(read));
        *misses.file.get() = file;
        misses
    }

    /// Writes the misses to their file, if they have changed.
    pub fn save(&self, log: &Log) {
        let mut file = self.file.get();
        let Some(path) = file.as_ref().filter(|_| self.changed.swap(false, Ordering::Relaxed)) else {
            return;
        };
        let all = Vec::from_iter(self.all.get().clone());
        let written = std::fs::create_dir_all(fs::parent(path)).doing("create", fs::parent(path));
        if let Err(error) =
            written.and_then(|()| fs::replace(path, &serde_json::to_vec(&all).unwrap_or_default()))
        {
            log.warn(&error, "the misses will not outlast a restart");
            *file = None;
        }
    }

    pub fn record(&self, wanted: Missed, peer: IpAddr, audience: &str, why: &str) {
        let length = match &wanted {
            Missed::File(path) | Missed::Path(path) => path.len(),
            Missed::Query { path, shown, .. } => path.len() + shown.len(),
            Missed::Image { .. } | Missed::Platform { .. } => 0,
        };
        if length > LONGEST {
            return;
        }
        let last = SystemTime::now();
        let why = excerpt(why, 400);
        let mut misses = self.all.get();
        let count = misses.get(&wanted).map_or(1, |miss| miss.count.saturating_add(1));
        if count == 1 && misses.len() >= KEPT {
            let mut ages: Vec<SystemTime> = misses.values().map(|miss| miss.last).collect();
            let oldest = *ages.select_nth_unstable(KEPT / 10).1;
            misses.retain(|_, miss| miss.last > oldest);
        }
        let of_audience = misses.get(&wanted).filter(|miss| miss.audience == audience);
        let count_of_audience = of_audience.map_or(1, |miss| miss.count_of_audience.saturating_add(1));
        misses.insert(wanted, Miss { count, last, peer, why, audience: audience.into(), count_of_audience });
        self.changed.store(true, Ordering::Relaxed);
    }
}
