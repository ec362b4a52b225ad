//! One simulated store, and the processes that reach it through faults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::files::{Files, OnDisk};
use super::oracle::Oracle;
use super::scheduler::{Scheduler, Time};
use super::service::Service;

/// What happens to one call to the backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Works,
    /// The call fails, and has no effect.
    RequestLost,
    /// The call has its effect, and fails.
    AnswerLost,
    /// The call fails, and has its effect this much later.
    Late(Time),
    /// The call has its effect, and is the last of its process.
    KilledAfter,
}

/// How many of 1,000 calls go wrong.
#[derive(Clone, Copy, Default)]
pub struct Weather {
    pub any_call: u32,
    /// For commits and deletes, which are few and matter most.
    pub delicate_call: u32,
}

/// All that the hosts of one seed share.
pub struct World {
    pub scheduler: Scheduler,
    pub folder: PathBuf,
    /// Set if the store is in a bucket. Else it is `store/` in the folder.
    pub bucket: Option<Mutex<Service>>,
    pub oracle: Mutex<Oracle>,
    pub weather: Mutex<Weather>,
    random: Mutex<Rng>,
    /// By its path, until when a slow client is reading a blob. As in MinIO, a delete waits for that.
    pub being_read: Mutex<BTreeMap<String, Time>>,
    /// How often each thing of note has happened.
    pub tally: Mutex<BTreeMap<&'static str, usize>>,
}

impl World {
    pub fn new(folder: &Path, in_bucket: bool, random: Rng) -> Self {
        Self {
            scheduler: Scheduler::default(),
            folder: folder.into(),
            bucket: in_bucket.then(Mutex::default),
            oracle: Mutex::default(),
            weather: Mutex::default(),
            random: Mutex::new(random),
            being_read: Mutex::default(),
            tally: Mutex::default(),
        }
    }

    /// A random time below `limit`.
    pub fn some_time(&self, limit: Time) -> Time {
        self.random.lock().unwrap().u64(..limit)
    }

    pub fn count(&self, what: &'static str) {
        *self.tally.lock().unwrap().entry(what).or_default() += 1;
    }

    pub fn oracle(&self) -> MutexGuard<'_, Oracle> {
        self.oracle.lock().unwrap()
    }

    /// Looks at the store's files as they are now, with no fault and in no time.
    pub fn with_files<T>(&self, look: impl FnOnce(&dyn Files) -> T) -> T {
        match &self.bucket {
            Some(service) => look(&*service.lock().unwrap()),
            None => look(&OnDisk(self.folder.join("store"))),
        }
    }

    /// Has the oracle judge what a call of the command `run` has done.
    pub fn judge(&self, run: usize) {
        self.with_files(|files| self.oracle().observe(run, files));
    }
}

/// One run of stowage on one host.
pub struct Process {
    pub world: Arc<World>,
    pub host: usize,
    /// The oracle's number for the command that it is carrying out.
    pub run: AtomicUsize,
    pub is_killed: AtomicBool,
    /// Until then, no request gets through.
    cut_off_until: AtomicU64,
    /// A command may have several threads, and they take turns.
    pub calling: Mutex<()>,
}

impl Process {
    pub fn start(world: &Arc<World>, host: usize) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            host,
            run: AtomicUsize::default(),
            is_killed: AtomicBool::default(),
            cut_off_until: AtomicU64::default(),
            calling: Mutex::default(),
        })
    }

    /// A killed process is a thread that runs to its end in no time, and whose calls all fail.
    pub fn wait(&self, time: Time) {
        if !self.is_killed.load(Relaxed) {
            self.world.scheduler.wait(self.host, time);
        }
    }

    pub fn kill(&self) {
        self.is_killed.store(true, Relaxed);
        self.world.count("kills");
    }

    /// Lets time pass ahead of a call, and says what becomes of that call.
    pub fn before_call(&self, is_delicate: bool) -> Fate {
        if self.is_killed.load(Relaxed) {
            return Fate::RequestLost;
        }
        let world = &self.world;
        let mut random = world.random.lock().unwrap().fork();
        let weather = *world.weather.lock().unwrap();
        let long_time = match random.u32(..3) {
            0 => random.u64(..3_000),
            1 => random.u64(10_000..45_000),
            _ => random.u64(30_000..150_000),
        };
        self.wait(random.u64(1..20));
        if world.scheduler.now() < self.cut_off_until.load(Relaxed) {
            self.wait(5_000);
            return Fate::RequestLost;
        }
        if random.u32(..1000) >= if is_delicate { weather.delicate_call } else { weather.any_call } {
            return Fate::Works;
        }
        let has_network = world.bucket.is_some();
        match random.u32(..if has_network { 14 } else { 9 }) {
            0 => {
                self.kill();
                Fate::RequestLost
            }
            1 => Fate::KilledAfter,
            2..=5 => {
                world.count("pauses");
                self.wait(long_time);
                Fate::Works
            }
            6 => Fate::RequestLost,
            7 | 8 => {
                world.count("lost answers");
                Fate::AnswerLost
            }
            9 | 10 => {
                // The link fails with this request on its way.
                self.cut_off_until.store(world.scheduler.now() + long_time, Relaxed);
                if random.bool() { Fate::AnswerLost } else { Fate::Late(long_time) }
            }
            _ => Fate::Late(long_time),
        }
    }
}
