//! Random years of a site: upstream moves on, two list folders are edited, and a near and a far store
//! are kept up. `STOWAGE_MODEL_SEEDS=0..1000` makes the run long, and `7..8` repeats one seed.

mod carry;
mod client;
mod gc;
mod install;
mod lists;
mod needs;
mod site;
mod verdict;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::support::*;
use site::Site;

const BOTH: [&str; 2] = ["amd64", "arm64"];

/// What a year can meet. A run counts these, since one that meets few of them proves little.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    /// A green `preflight --store` was held against the clients.
    StoreGreen,
    StoreRed,
    RegistryGreen,
    RegistryRed,
    ImportedGreen,
    ImportedRed,
    /// `gc --unlisted` dropped something by the lists.
    GcDropped,
    /// `gc --unlisted --imported` dropped something.
    GcImportedDropped,
    GcRefused,
    /// A bundle with patches was imported.
    Patched,
}

/// How often a run must meet each event for every 100 seeds. Each floor is about half of what is usual.
const FLOORS: [(Event, usize); 10] = [
    (Event::StoreGreen, 400),
    (Event::StoreRed, 200),
    (Event::RegistryGreen, 60),
    (Event::RegistryRed, 60),
    (Event::ImportedGreen, 120),
    (Event::ImportedRed, 45),
    (Event::GcDropped, 40),
    (Event::GcImportedDropped, 15),
    (Event::GcRefused, 25),
    (Event::Patched, 13),
];

/// The number of seeds in a default run. Fewer serve to repeat a failure, and are not held to [`FLOORS`].
const FULL_RUN: usize = 8;

#[test]
fn green_means_that_clients_get_what_is_listed_and_gc_keeps_just_that() {
    let years = Mutex::new(Vec::new());
    for_each_seed("STOWAGE_MODEL_SEEDS", &format!("0..{FULL_RUN}"), 2, |seed| {
        // One year in ten has its stores in a bucket, which takes several times as long.
        let place = if seed % 10 == 2 { "s3://bucket/site/" } else { "" };
        let mut site = Site::new(seed, place);
        if catch_unwind(AssertUnwindSafe(|| site.year())).is_err() {
            panic!("seed {seed} failed after these steps:\n{}", site.story());
        }
        years.lock().unwrap().push(site.events);
    });
    let years = years.into_inner().unwrap();
    let count = |event| years.iter().flatten().filter(|met| **met == event).count();
    println!("{} years met {:?}", years.len(), FLOORS.map(|(event, _)| (event, count(event))));
    assert!(!years.is_empty(), "the range of seeds is empty");
    if years.len() >= FULL_RUN {
        for (event, floor) in FLOORS {
            assert!(count(event) >= floor * years.len() / 100, "the run met {event:?} too seldom");
        }
    }
}
