//! Deleting from a bucket: late requests, and what differs among services.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{STORE, filled};
use crate::bundle::fixture::{Site, listed};
use crate::support::{Reply, Request, digest, noise, wait_until};

/// A store whose file has been removed, so that `gc` has its blobs to delete.
fn with_garbage() -> Site {
    let site = filled();
    site.run(&format!("remove *tool.bin {STORE}")).ok();
    site
}

fn tool() -> String {
    digest(noise(9, 10_000))[7..].into()
}

fn has_tool(site: &Site) -> bool {
    site.bucket().below("site/blobs/sha256/").contains_key(&tool())
}

#[test]
fn a_delete_that_arrives_after_a_writer_has_used_its_blob_again_is_refused() {
    let site = with_garbage();
    let bucket = site.bucket();
    // A proxy gives up on the first delete, and passes it on much later.
    let held_up = Arc::new(Mutex::new(None::<Request>));
    let noted = held_up.clone();
    bucket.upstream.spoil(&tool(), move |request, reply| {
        let mut noted = noted.lock().unwrap();
        if request.method != "DELETE" || noted.is_some() {
            return reply;
        }
        *noted = Some(request.clone());
        Reply::new(504, "")
    });
    site.run(&format!("gc {STORE}")).ok();
    let late = held_up.lock().unwrap().clone().unwrap();

    bucket.upstream.forget_requests();
    std::thread::scope(|scope| {
        let download = scope.spawn(|| site.run(&format!("download {STORE}")));
        wait_until(|| bucket.upstream.requests("/locks/deleting-").len() >= 10);
        assert!(!has_tool(&site), "the download did not wait");
        bucket.objects().clock_ahead = Duration::from_secs(27);
        download.join().unwrap().ok().says("finishing a gc");
    });
    assert_eq!(bucket.objects().answer(&late).status, 403);
    site.run(&format!("verify {STORE}")).ok();
    assert!(has_tool(&site));
}

#[test]
fn deadlines_go_by_the_services_clock_and_a_round_that_runs_out_is_followed_by_another() {
    let site = with_garbage();
    site.bucket().objects().clock_ahead = Duration::from_secs(600);
    site.bucket().before(|request, objects| {
        if request.method == "DELETE" && request.path.ends_with(&tool()) {
            objects.clock_ahead = Duration::from_secs(620);
        }
    });
    site.run(&format!("gc {STORE}")).ok().says("3 blobs");
    assert!(!has_tool(&site));
    site.run(&format!("download {STORE}")).ok().never_says("waiting");
}

#[test]
fn a_service_that_takes_a_request_after_its_time_is_not_swept() {
    let site = with_garbage();
    site.bucket().objects().ignores_deadlines = true;
    site.run(&format!("gc {STORE}")).exits(1).says("turn on its authentication");
    assert!(has_tool(&site));
}

#[test]
fn a_service_needs_no_bulk_delete_and_one_that_has_no_other_is_written_and_not_swept() {
    for (lacking, status) in [("POST", 0), ("DELETE", 1)] {
        let site = filled();
        site.bucket().objects().lacking_method = Some(lacking);
        site.run(&format!("remove *tool.bin {STORE}")).ok();
        let gc = site.run(&format!("gc {STORE}")).exits(status);
        assert_eq!(gc.stderr.contains("does not take the method DELETE"), lacking == "DELETE");
        assert_eq!(has_tool(&site), lacking == "DELETE");
        assert!(site.bucket().below("site/.stowage/locks/").is_empty());
    }
}

#[test]
fn only_gc_needs_presigned_urls() {
    let site = filled();
    site.bucket().upstream.spoil("/", |request, reply| {
        if request.query.contains("X-Amz-Signature") { Reply::new(403, "") } else { reply }
    });
    site.run(&format!("remove *tool.bin {STORE}")).ok();
    assert!(site.bucket().upstream.requests("").iter().all(|request| !request.query.contains("X-Amz")));
    site.run(&format!("gc {STORE}")).exits(1).says("presigned URL");
}

#[test]
fn an_index_that_another_tool_has_written_out_again_is_swept_and_stays_whole() {
    let site = with_garbage();
    let index: serde_json::Value =
        serde_json::from_slice(&site.bucket().below("site/")["index.json"]).unwrap();
    site.bucket().put("site/index.json", serde_json::to_vec_pretty(&index).unwrap());
    site.run(&format!("gc {STORE}")).ok();
    assert!(!has_tool(&site));
    site.run(&format!("verify {STORE}")).ok().says("3 artifacts");
    site.run(&format!("history --check {STORE}")).exits(1).says("by another tool");
}

#[test]
fn a_bucket_with_versioning_is_not_said_to_be_freed() {
    let site = with_garbage();
    site.bucket().objects().has_versioning = true;
    site.run(&format!("gc --dry-run {STORE}")).ok().says("Would free 0 B").says("lifecycle rule");
    let report = site.run(&format!("gc --json {STORE}")).ok().json();
    assert!(report["size"] == 0 && report["kept_as_versions"].as_u64().unwrap() > 10_000, "{report}");
}

#[test]
fn a_bad_blob_that_is_too_large_to_copy_is_mended_all_the_same() {
    let site = filled();
    let before = listed(&site, "s3://bucket/site");
    site.bucket().put(&format!("site/blobs/sha256/{}", tool()), vec![0; 10_000]);
    site.bucket()
        .upstream
        .spoil("/damaged/", |_, _| Reply::new(400, "<Error><Code>InvalidRequest</Code></Error>"));
    site.run(&format!("verify --repair {STORE}")).exits(1).says("set aside");
    site.run(&format!("download {STORE}")).ok();
    site.run(&format!("verify {STORE}")).ok();
    assert_eq!(listed(&site, "s3://bucket/site"), before);
}
