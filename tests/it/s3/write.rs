use std::time::{Duration, SystemTime};

use super::{STORE, filled};
use crate::bundle::fixture::{Site, image, listed, snapshot};
use crate::support::{Conditions, Pace, Reply, Run, digest, wait_until};

#[test]
fn a_copy_either_way_is_a_working_store() {
    let site = filled();
    for (name, bytes) in site.bucket().below("site/") {
        site.write(&format!("copy/{name}"), bytes);
    }
    assert_eq!(snapshot(&site.path("copy/blobs")), snapshot(&site.path("store/blobs")));
    for name in snapshot(&site.path("store")).keys() {
        site.bucket().put(&format!("copy/{name}"), std::fs::read(site.path("store").join(name)).unwrap());
    }
    for store in ["copy", "s3://bucket/copy/"] {
        for command in ["verify", "preflight", "gc", "download --locked", "history --check"] {
            site.run(&format!("{command} --store {store}")).ok();
        }
        site.run(&format!("diff store {store}")).ok();
        assert!(listed(&site, store).keys().eq(listed(&site, "store").keys()));
    }
    assert!(!site.path("s3:").exists());
}

#[test]
fn wrong_settings_are_named_and_no_secret_is() {
    let site = filled();
    for (name, value, says) in [
        ("AWS_ACCESS_KEY_ID", "wrong", "check AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:1", "not an http:// or https:// URL"),
        ("AWS_ENDPOINT_URL", "http://me:test-secret@127.0.0.1:1", "not an http:// or https:// URL"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1", "check that the service is up"),
    ] {
        for verb in ["list", "preflight", "download", "serve --listen 127.0.0.1:0"] {
            let mut command = site.command(&format!("{verb} {STORE}"));
            command.env(name, value);
            let run = Run::of(command).says(says).never_says("test-secret");
            assert_ne!(run.code, Some(0));
        }
    }
    site.run("list --store s3://other/site").exits(1).says("check the bucket's name");
    site.run("list --store s3://bucket/other").exits(1).says("there is no store at s3://bucket/other");
}

#[test]
fn a_service_that_ignores_conditions_is_only_read() {
    let site = filled();
    site.bucket().objects().conditions = Conditions::Ignored;
    let before = site.bucket().below("");
    for command in ["download", "gc", "remove *", "serve --allow-push --listen 127.0.0.1:0"] {
        site.run(&format!("{command} {STORE}")).exits(1).says("ignores the conditions");
    }
    site.bucket().objects().conditions = Conditions::NotImplemented;
    site.run(&format!("download {STORE}")).exits(1).says("it has no conditional PUT");
    site.run(&format!("preflight {STORE}")).ok();
    assert_eq!(site.bucket().below(""), before);

    site.bucket().objects().conditions = Conditions::Unquoted;
    site.run(&format!("remove * {STORE}")).ok();
    assert!(listed(&site, "s3://bucket/site").is_empty());
}

#[test]
fn a_commit_that_conflicts_is_made_again() {
    let site = filled();
    let bucket = site.bucket();
    let next = site.update();
    let refused = std::sync::atomic::AtomicBool::new(false);
    bucket.before(move |request, objects| {
        let is_commit = request.method == "PUT" && request.path.ends_with("/index.json");
        if is_commit && !refused.swap(true, std::sync::atomic::Ordering::Relaxed) {
            let (index, _) = objects.files.get_mut("site/index.json").unwrap();
            *index = String::from_utf8_lossy(index).replace("/tool.bin", "/theirs.bin").into();
        }
    });
    site.run(&format!("download {STORE}")).ok();
    let held = listed(&site, "s3://bucket/site");
    assert_eq!(held[&site.name("team/app:v1")]["digest"], next.digest());
    assert!(held.keys().any(|name| name.ends_with("/theirs.bin")), "{held:?}");
}

#[test]
fn a_commit_whose_answer_is_lost_is_made_once() {
    let site = filled();
    let upstream = &site.bucket().upstream;
    upstream.spoil("/site/", |request, reply| match reply.status {
        // As MinIO does.
        412 => reply.with("connection", "close").paced(Pace::Cut(1)),
        _ if request.method == "PUT" && request.path.ends_with("/index.json") => reply.paced(Pace::Reset),
        _ => reply,
    });
    site.run(&format!("remove *tool.bin {STORE}")).ok().says("Removed 1 artifact");
    site.run(&format!("history --check {STORE}")).ok().says("2 changes");
    let files = site.bucket().below("site/");
    assert_eq!(files[".stowage/index.last.json"], files["index.json"]);
    let head = site.run(&format!("history --json {STORE}")).json()["head"].as_str().unwrap()[7..].to_owned();
    assert_eq!(Vec::from_iter(site.bucket().below("site/stowage-head/").into_keys()), [head]);
}

#[test]
fn a_bucket_in_another_region_is_named_as_such() {
    let site = filled();
    let malformed = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>";
    for (reply, says) in
        [(Reply::new(301, ""), "another region"), (Reply::new(400, malformed), "AWS_REGION=eu-north-1")]
    {
        site.bucket().upstream.spoil("/", move |_, _| reply.clone());
        site.run(&format!("list {STORE}")).exits(1).says(says).never_says("the service is up");
    }
}

#[test]
fn what_a_commit_sends_does_not_grow_with_the_history() {
    let sent_after = |lines: usize| {
        let site = Site::new();
        let history = site.run("history --lines").ok().stdout.repeat(lines);
        let bucket = site.bucket();
        bucket.put("site/index.json", r#"{"schemaVersion":2,"manifests":[]}"#);
        bucket.put("site/.stowage/history.jsonl", history);
        site.run(&format!("download {STORE}")).ok();
        bucket.upstream.forget_requests();
        site.run(&format!("remove *tool.bin {STORE}")).ok();
        bucket.upstream.requests("").iter().map(|request| request.body.len()).sum::<usize>()
    };
    let short = sent_after(10);
    assert!(sent_after(5_000) < short + 100, "{short}");
}

#[test]
fn a_wrong_blob_never_gets_a_name_and_a_large_one_goes_in_parts() {
    let site = Site::new();
    let large = image(7, 9 << 20);
    let bucket = site.bucket();
    let layer = large.children[1].layer();
    site.write("large.txt", site.upstream.push("large:1", &large));
    site.upstream.spoil(&layer, |_, reply| reply.flipped());
    let download = format!("download -r large.txt --arch arm64 {STORE}");
    site.run(&download).exits(1);
    assert!(bucket.upstream.requests(&layer[7..]).iter().all(|request| request.method == "HEAD"));

    site.upstream.mend();
    site.run(&download).ok();
    assert_eq!(digest(&bucket.below("site/blobs/sha256/")[&layer[7..]]), layer);
    assert!(
        bucket.upstream.requests(&layer[7..]).iter().any(|request| request.query.contains("partNumber=2"))
    );
}

#[test]
fn gc_clears_its_own_abandoned_uploads_and_a_dead_writers_lock() {
    let site = filled();
    for (id, prefix) in [("ours", "site"), ("theirs", "site2")] {
        let upload = (format!("{prefix}/blobs/sha256/{}", &digest(id)[7..]), [(1, "part".into())].into());
        site.bucket().objects().uploads.insert(id.into(), upload);
    }
    site.bucket().objects().lists_uploads_by_key = true;
    let lease = "site/.stowage/locks/adding-1";
    // It seems alive until the test says otherwise.
    let written = |time| site.bucket().objects().files.insert(lease.into(), ("".into(), time));
    written(SystemTime::now() + Duration::from_secs(3600));
    site.bucket().upstream.forget_requests();
    std::thread::scope(|scope| {
        let gc = scope.spawn(|| site.run(&format!("gc {STORE}")));
        wait_until(|| site.bucket().upstream.requests("/locks/deleting-").len() >= 3);
        assert_eq!(site.bucket().objects().uploads.len(), 2);
        written(SystemTime::now() - Duration::from_secs(60));
        gc.join().unwrap().ok().says("waiting for another stowage");
    });
    assert_eq!(Vec::from_iter(site.bucket().objects().uploads.keys()), ["theirs"]);
    assert!(site.bucket().below("site/.stowage/locks/").is_empty());
    site.run(&format!("history --check {STORE}")).ok();
}

#[test]
fn a_writer_that_lost_its_lock_commits_nothing() {
    let site = filled();
    let before = listed(&site, "s3://bucket/site");
    let next = site.update();
    let layer = next.children[0].layer();
    site.bucket().before(move |request, objects| {
        if request.method == "PUT" && request.path.ends_with(&layer[7..]) {
            objects.files.retain(|key, _| !key.contains("/locks/adding-"));
        }
    });
    site.run(&format!("download {STORE}")).exits(1).says("lost its lock");
    assert_eq!(listed(&site, "s3://bucket/site"), before);
}

#[test]
fn a_blob_that_cannot_be_read_is_not_called_missing_or_deleted() {
    let site = filled();
    let before = site.bucket().below("site/blobs/");
    for blob in [site.app.digest(), site.app.children[0].digest()] {
        site.bucket().upstream.mend();
        site.bucket().upstream.spoil(&blob[7..], |_, _| Reply::new(403, ""));
        for command in ["preflight --json", "verify --repair", "gc --unlisted --yes", "export -o out.tar"] {
            let run = site.run(&format!("{command} {STORE}")).says("it answered 403").never_says("--repair");
            assert_ne!(run.code, Some(0), "{command}");
        }
    }
    assert_eq!(site.bucket().below("site/blobs/"), before);
    assert!(!site.path("out.tar").exists());
}
