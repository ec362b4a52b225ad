//! SHA-256 on one core with each library that is at hand: `cargo bench --bench hashing`.

#![allow(clippy::print_stdout, reason = "it reports to whoever runs it")]

use std::hint::black_box;
use std::time::Instant;

use sha2::Digest;

fn main() {
    let data = vec![7u8; 256 << 20];
    let measure = |name: &str, hash: &dyn Fn(&[u8])| {
        let time = |_| {
            let start = Instant::now();
            hash(black_box(&data));
            start.elapsed()
        };
        let best = (0..5).map(time).min().unwrap_or_default();
        println!("{name}: {:.0} MB/s", data.len() as f64 / 1e6 / best.as_secs_f64());
    };
    measure("ring", &|data| _ = black_box(ring::digest::digest(&ring::digest::SHA256, data)));
    measure("sha2", &|data| _ = black_box(sha2::Sha256::digest(data)));
}
