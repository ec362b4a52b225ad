//! The latest requests that the store had no answer for.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::SystemTime;

use crate::kinds::common::routes::Missed;
use crate::util::sync::Shared;
use crate::util::wording::excerpt;

const KEPT: usize = 1000;

/// A longer path is nothing that a list would name.
const LONGEST: usize = 2000;

#[derive(Default)]
pub struct Misses(pub Shared<HashMap<Missed, Miss>>);

#[derive(Clone)]
pub struct Miss {
    pub count: u64,
    pub last: SystemTime,
    pub peer: IpAddr,
    pub why: String,
}

impl Misses {
    pub fn record(&self, wanted: Missed, peer: IpAddr, why: &str) {
        if matches!(&wanted, Missed::File(path) | Missed::Path(path) if path.len() > LONGEST) {
            return;
        }
        let (last, why) = (SystemTime::now(), excerpt(why, 400));
        let mut misses = self.0.get();
        let count = misses.get(&wanted).map_or(1, |miss| miss.count + 1);
        if count == 1 && misses.len() >= KEPT {
            let mut ages: Vec<SystemTime> = misses.values().map(|miss| miss.last).collect();
            let oldest = *ages.select_nth_unstable(KEPT / 10).1;
            misses.retain(|_, miss| miss.last > oldest);
        }
        misses.insert(wanted, Miss { count, last, peer, why });
    }
}
