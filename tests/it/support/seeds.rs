//! Runs a seeded test over a range of seeds.

use std::sync::Mutex;

/// Runs the seeds `FIRST..END` that `variable` names, or else `default`, and fails at the end if any did.
pub fn for_each_seed(variable: &str, default: &str, threads: usize, run: impl Fn(u64) + Sync) {
    let seeds = std::env::var(variable).unwrap_or_else(|_| default.into());
    let (first, end) = seeds.split_once("..").unwrap_or_else(|| panic!("{variable} is FIRST..END"));
    let seeds = Mutex::new(first.parse().unwrap()..end.parse::<u64>().unwrap());
    let failed = Mutex::new(Vec::new());
    let next = || seeds.lock().unwrap().next();
    let run = &run;
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let thread = std::thread::Builder::new().name(format!("seed {seed}"));
                    if thread.spawn_scoped(scope, move || run(seed)).unwrap().join().is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0u64; 0], "these seeds failed");
}
