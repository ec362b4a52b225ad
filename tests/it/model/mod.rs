//! Random years of a site: upstream moves on, two list folders are edited, and a near and a far store
//! are kept up. `STOWAGE_MODEL_SEEDS=0..1000` makes the run long, and `7..8` repeats one seed.

mod apt;
mod client;
mod lists;
mod site;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;
use site::Site;

const BOTH: [&str; 2] = ["amd64", "arm64"];

#[test]
fn green_means_that_clients_get_what_is_listed_and_gc_keeps_it_green() {
    years("0..12", "");
}

#[test]
fn the_same_holds_for_stores_in_a_bucket() {
    years("12..16", "s3://bucket/site/");
}

fn years(seeds: &str, place: &'static str) {
    let green = AtomicUsize::new(0);
    let red = AtomicUsize::new(0);
    for_each_seed("STOWAGE_MODEL_SEEDS", seeds, 2, |seed| {
        let mut site = Site::new(seed, place);
        if catch_unwind(AssertUnwindSafe(|| site.year())).is_err() {
            panic!("seed {seed} failed after these steps:\n{}", site.story());
        }
        green.fetch_add(site.green, Relaxed);
        red.fetch_add(site.red, Relaxed);
    });
    let green = green.into_inner();
    let red = red.into_inner();
    assert!(green > 0 && red > 0, "{green} verdicts were green and {red} red");
}
