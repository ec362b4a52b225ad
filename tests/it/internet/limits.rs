//! Rate limits, quotas and hosts that take their time.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::*;

fn many(count: usize) -> (Upstream, Sandbox) {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let push = |n| upstream.push(&format!("app{n}:1"), &Image::multi(&["amd64", "arm64"], &format!("{n}")));
    let names = Vec::from_iter((0..count).map(push));
    sandbox.list("images", &Vec::from_iter(names.iter().map(String::as_str)));
    (upstream, sandbox)
}

fn too_many() -> Reply {
    Reply::error(429, "TOOMANYREQUESTS", "over the limit")
}

#[test]
fn a_host_with_a_rate_limit_is_paced_for_as_long_as_it_delivers() {
    let (upstream, sandbox) = many(12);
    let last = Mutex::new(None::<Instant>);
    upstream.spoil("/manifests/", move |_, reply| {
        let mut last = last.lock().unwrap();
        if last.is_some_and(|last| last.elapsed() < Duration::from_millis(100)) {
            return too_many();
        }
        *last = Some(Instant::now());
        reply
    });
    sandbox.run("download --retries 1").ok().never_says("warning");
    let asked = manifest_gets(&upstream).len();
    assert!(asked < 36 * 3, "{asked} requests for 36 manifests");
}

#[test]
fn each_run_spends_a_quota_on_manifests_that_no_run_has_had() {
    let (upstream, sandbox) = many(10);
    let left = Arc::new(AtomicI32::new(0));
    let given = Arc::new(Mutex::new(Vec::new()));
    let quota = left.clone();
    let log = given.clone();
    upstream.spoil("/manifests/", move |request, reply| {
        if request.method == "GET" && quota.fetch_sub(1, SeqCst) <= 0 {
            return too_many().with("ratelimit-remaining", "0;w=21600");
        }
        log.lock().unwrap().extend((request.method == "GET").then(|| request.path.clone()));
        reply
    });
    for code in [1, 1, 0] {
        left.store(10, SeqCst);
        let run = sandbox.run("download --jobs 2").exits(code);
        if code == 1 {
            run.says("rate limit reached")
                .says("run again in 360 minutes")
                .says("giving up on manifests from");
            assert!(!sandbox.names().is_empty(), "started images are finished, layers and all");
        }
    }
    let given = given.lock().unwrap();
    assert_eq!((given.len(), given.iter().collect::<HashSet<_>>().len()), (30, 30));
}

#[test]
fn a_host_that_only_refuses_is_given_up_and_nothing_is_accepted_in_its_place() {
    let (upstream, sandbox) = many(3);
    upstream.spoil("/manifests/", |_, _| too_many());
    let run = sandbox
        .run("download --timeout 1.5")
        .exits(1)
        .says("it has taken no request for")
        .says("run again in an hour");
    assert_eq!(run.stderr.matches("giving up on").count(), 1);

    let other = Upstream::start();
    let pinned = Image::single("arm64", "old").digest();
    let alternate = other.push("app:1", &Image::single("arm64", "new"));
    let entry = format!(
        "{{ref: '{}/app0:1', digest: '{pinned}', allow_mismatch: true, alternates: ['{alternate}']}}",
        upstream.host()
    );
    upstream.spoil("/manifests/", |_, reply| reply.with("retry-after", "4000000000"));
    sandbox.list("images", &[&entry]).run(DOWNLOAD).exits(1).says("no mismatch is accepted");
}

#[test]
fn signatures_and_updates_cost_no_get_for_what_is_not_there_or_not_new_and_a_dry_run_counts() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let image = Image::multi(&["amd64", "arm64", "s390x", "ppc64le"], "app");
    sandbox.list("images", &[&upstream.push("app:1", &image)]);
    let dry = sandbox.run("download --referrers --dry-run --json").ok().json();
    assert_eq!((&dry["manifest_requests"][upstream.host()], manifest_gets(&upstream).len()), (&json!(5), 3));
    sandbox.run("download --referrers --dry-run").ok().says("5 manifest requests at");

    upstream.forget_requests();
    sandbox.run("download --referrers").ok();
    assert_eq!(manifest_gets(&upstream).len(), 5);
    sandbox.run("download --referrers --update").ok();
    assert_eq!(manifest_gets(&upstream).len(), 5);
    let moved = Image::multi(&["amd64", "arm64"], "new");
    let name = upstream.push("app:1", &moved);
    sandbox.run("download --update").ok();
    assert_eq!(sandbox.names()[&name], moved.digest());
}

#[test]
fn a_host_that_has_answered_may_take_many_timeouts_for_a_first_byte() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let image = Image::single("arm64", "app");
    sandbox.list("images", &[&upstream.push("app:1", &image)]);
    upstream.spoil(&image.layer(), |_, reply| {
        std::thread::sleep(Duration::from_secs(4));
        reply
    });
    fresh(&sandbox, "--timeout 2 --retries 0", &[]).ok();
    upstream.spoil("/", |_, reply| reply.paced(Pace::Silent));
    fresh(&sandbox, "--timeout 0.2 --retries 0", &[]).exits(1).says("timed out").says("raise --timeout");
}

#[test]
fn a_name_that_is_always_refused_takes_no_other_down_with_it() {
    let (upstream, sandbox) = many(12);
    for name in ["/app0/manifests/sha256", "/app1/manifests/sha256"] {
        upstream.spoil(name, |_, _| too_many());
    }
    sandbox.run("download --timeout 3").exits(1).says("rate limit reached");
    assert_eq!(sandbox.names().len(), 10);
}
