//! SIGKILL at random moments, in a folder and in a bucket. `STOWAGE_TEST_KILLS` says how many for each command.

use std::fmt::Debug;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::bundle::fixture::*;

/// A store in `store/` to start from, and lists that ask for much more.
fn site() -> Site {
    let site = Site::new();
    let images = (10..22).map(|n| site.upstream.push(&format!("more{n}:v1"), &image(n, 200_000)));
    site.write("requirements/more.txt", images.collect::<Vec<_>>().join("\n"));
    site
}

fn kill_at_random(site: &Site, command: &str) {
    let files = Vec::from_iter(
        snapshot(&site.path("store")).into_keys().map(|file| (bytes(site, &format!("store/{file}")), file)),
    );
    let lock = site.read("requirements/stowage.lock");
    let reset = || {
        let _ = std::fs::remove_dir_all(site.path("work"));
        for (bytes, file) in files.iter() {
            site.write(&format!("work/{file}"), bytes);
        }
        site.write("requirements/stowage.lock", &lock);
    };
    kill_in(site, command, "work", reset, || snapshot(&site.path("work/blobs")));

    let bucket = site.bucket();
    let reset = || {
        *bucket.objects() = Default::default();
        for (bytes, file) in files.iter() {
            bucket.put(&format!("work/{file}"), bytes.clone());
        }
        site.write("requirements/stowage.lock", &lock);
    };
    kill_in(site, command, "s3://bucket/work", reset, || bucket.below("work/blobs/"));
}

/// Kills `command` on fresh copies of `store/`. Each must verify, and end as an unbroken run does.
fn kill_in<B: PartialEq + Debug>(
    site: &Site,
    command: &str,
    store: &str,
    reset: impl Fn(),
    blobs: impl Fn() -> B,
) {
    let kills = std::env::var("STOWAGE_TEST_KILLS").map_or(4, |count| count.parse().unwrap());
    let command = format!("{command} --store {store}");
    let state = || {
        let mut listed = listed(site, store);
        for imported in listed.values_mut().filter_map(|entry| entry.get_mut("imported")) {
            imported["time"] = "".into();
        }
        (listed, blobs())
    };
    reset();
    let start = Instant::now();
    site.run(&command).ok();
    let mut span = start.elapsed();
    let expected = state();

    let mut random = fastrand::Rng::with_seed(3);
    let mut killed = 0;
    while killed < kills {
        reset();
        let mut child = site.command(&command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(span.mul_f64(random.f64()));
        child.kill().unwrap();
        if child.wait().unwrap().signal().is_none() {
            // It was over already, which does not count.
            span = span.mul_f64(0.9);
            continue;
        }
        killed += 1;
        // Else a writer would wait until no delete of a killed `gc` can arrive any more.
        site.bucket().objects().clock_ahead += Duration::from_secs(40);
        site.run(&format!("verify --store {store}")).ok();
        site.run(&command).ok();
        assert_eq!(state(), expected);
        site.run(&format!("history --check --store {store}")).ok();
    }
}

#[test]
fn a_killed_download_leaves_a_whole_store_and_a_second_run_completes() {
    kill_at_random(&site(), "download");
}

#[test]
fn a_killed_import_leaves_a_whole_store_and_a_second_run_completes() {
    let site = site();
    site.run("download --store full").ok();
    site.run("export --store full -o b --split 1M").ok();
    kill_at_random(&site, "import b");
}

#[test]
fn a_killed_gc_leaves_a_whole_store_and_a_second_run_completes() {
    let site = site();
    site.run("download").ok();
    std::fs::remove_file(site.path("requirements/more.txt")).unwrap();
    site.run("lock").ok();
    site.run("gc --unlisted --dry-run").ok().says("Would drop 12 artifacts");
    kill_at_random(&site, "gc --unlisted --yes");
}
