//! `push`: what arrives, and under which names.

use serde_json::{Value, json};

use super::fixture::*;
use super::registry::Registry;
use crate::support::{DEAD_HOST, Image, Reply, Upstream};

#[test]
fn images_and_charts_arrive_with_their_digests_and_a_second_push_sends_nothing() {
    let site = Site::new();
    let registry = Registry::start(true);
    registry.push(&site, "/mirror --dry-run").ok().says("Would push 3 names");
    assert!(registry.content.lock().unwrap().is_empty());
    registry.push(&site, "/mirror").ok().never_says("warning");
    let host = site.upstream.host().replace(':', "_");
    assert_eq!(registry.digest(&format!("mirror/{host}/team/app"), "v1"), Some(site.app.digest()));
    assert!(registry.manifest(&format!("mirror/{host}/pinned"), &site.pinned.digest()).is_some());
    assert!(registry.manifest("mirror/charts/demo", "1.0.0").is_some());

    registry.server.forget_requests();
    registry.push(&site, "/mirror").ok().says("3 up to date");
    assert!(registry.server.requests("").iter().all(|request| ["GET", "HEAD"].contains(&&*request.method)));
}

#[test]
fn a_shared_blob_is_sent_once_and_mounted_elsewhere() {
    let site = Site::new();
    let registry = Registry::start(true);
    let large = image(7, 4_300_000);
    let names = ["a:v1", "b:v1", "c:v1"].map(|name| site.upstream.push(name, &large));
    site.list("images", &names.each_ref().map(String::as_str)).run("download --store shared").ok();
    let report = registry.push(&site, " --store shared --name-style short --json").ok().json();
    assert_eq!((&report["blobs"]["uploaded"], &report["blobs"]["mounted"]), (&json!(4), &json!(8)));
    assert_eq!(registry.server.requests("/uploads/1").len(), 4);
    assert_eq!(registry.digest("b", "v1"), Some(large.digest()));
}

#[test]
fn one_architecture_goes_as_a_trimmed_index_unless_the_digest_had_to_be_kept() {
    let site = Site::new();
    let registry = Registry::start(true);
    let run = registry.push(&site, " --arch arm64 --name-style short").exits(1);
    let trimmed = registry.digest("team/app", "v1").unwrap();
    assert_ne!(trimmed, site.app.digest());
    run.says(&format!("trimmed index, {trimmed}, and not upstream's {}", site.app.digest()))
        .says(&format!("it must keep the digest {}", site.pinned.digest()))
        .says("--arch all");

    // Once the registry has the other platform, the tag need not be trimmed.
    registry.push(&site, " --arch amd64 --name-style short").ok().never_says("trimmed");
    assert_eq!(registry.digest("team/app", "v1"), Some(site.app.digest()));
}

#[test]
fn a_registry_that_takes_an_index_without_its_children_keeps_the_digest() {
    let site = Site::new();
    let registry = Registry::start(false);
    registry.push(&site, " --arch arm64 --name-style short --component base").ok();
    assert!(registry.manifest("pinned", &site.pinned.digest()).is_some());
}

#[test]
fn referrers_are_listed_under_the_fallback_tag() {
    let site = Site::new();
    let registry = Registry::start(true);
    let sbom = site.add_referrers();
    registry.push(&site, " --name-style short").ok();
    let tag = site.app.digest().replace(':', "-");
    assert!(registry.manifest("team/app", &format!("{tag}.sig")).is_some());
    let index: Value = serde_json::from_slice(&registry.manifest("team/app", &tag).unwrap()).unwrap();
    assert_eq!(index["manifests"][0]["digest"], sbom.digest());
    assert_eq!(index["manifests"][0]["artifactType"], "application/spdx+json");
}

#[test]
fn two_images_never_take_one_short_name() {
    let site = Site::new();
    let registry = Registry::start(true);
    let other = Upstream::start();
    let rival = other.push("team/app:v1", &Image::multi(&["amd64", "arm64"], "rival"));
    site.list("images", &[&rival]).run("download").ok();
    registry.push(&site, " --name-style short").exits(1).says("would get the same name").says("2 failed");
    assert_eq!(registry.digest("team/app", "v1"), None);
    registry.push(&site, "").ok();
}

#[test]
fn one_failure_does_not_stop_the_rest_and_a_lost_upload_starts_again() {
    let site = Site::new();
    let registry = Registry::start(true);
    registry.server.spoil("/team/app/", |_, _| Reply::error(403, "DENIED", "quota exceeded"));
    registry
        .server
        .spoil_first(1, "/pinned/blobs/uploads/1", |_, _| Reply::error(404, "BLOB_UPLOAD_UNKNOWN", "gone"));
    registry.push(&site, " --name-style short").exits(1).says("quota exceeded").says("1 failed");
    assert!(registry.manifest("pinned", &site.pinned.digest()).is_some());

    site.run(&format!("push {DEAD_HOST} --retries 0")).exits(1).says("cannot connect");
    site.run(&format!("push {DEAD_HOST}/Mirror:v1")).exits(2).says("REGISTRY[/PREFIX]");
    site.run(&format!("push me:secret@{DEAD_HOST}")).exits(2).never_says("secret");
}

#[test]
fn two_alternates_never_take_one_short_name() {
    let site = Site::new();
    let registry = Registry::start(true);
    let entries = [("one", 1), ("two", 2)].map(|(name, port)| {
        let name = site.upstream.push(&format!("{name}:v1"), &Image::multi(&["amd64", "arm64"], name));
        format!("{{ref: '{name}', alternates: ['127.0.0.1:{port}/old:v1']}}")
    });
    site.list("images", &entries.each_ref().map(String::as_str)).run("download --store pair").ok();
    registry.push(&site, " --store pair --name-style short").exits(1).says("would get the same name");
    assert_eq!(registry.digest("old", "v1"), None);
    assert!(registry.digest("one", "v1").is_some() && registry.digest("two", "v1").is_some());
}

#[test]
fn a_token_is_asked_for_with_every_scope_that_a_write_or_a_mount_needs() {
    let site = Site::new();
    let registry = Registry::start(true);
    site.list("images", &[&site.upstream.push("copy:v1", &site.app)]).run("download").ok();
    let challenge = format!(r#"Bearer realm="{}""#, registry.server.url("/token"));
    // The token is the scopes that were asked for, and only alice gets one.
    let alice = format!("Basic {}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, "alice:pw"));
    let password = alice.clone();
    registry.server.spoil("/", move |request, reply| {
        if request.path == "/token" && request.header("authorization") == password {
            return Reply::new(200, json!({"token": format!("for:{}", request.query)}).to_string());
        }
        let repository = request.path.split("/blobs/").flat_map(|path| path.split("/manifests/")).next();
        let own = repository.and_then(|path| path.strip_prefix("/v2/")).unwrap_or_default();
        let actions = if matches!(&*request.method, "GET" | "HEAD") { "pull" } else { "pull,push" };
        let from = request.query.split_once("from=").map(|(_, from)| format!("repository:{from}:pull"));
        let mut needed = from.into_iter().chain([format!("repository:{own}:{actions}")]);
        if needed.all(|scope| request.header("authorization").contains(&scope)) {
            return reply;
        }
        Reply::error(401, "UNAUTHORIZED", "sign in").with("www-authenticate", &challenge)
    });
    registry.push(&site, " --name-style short").exits(1).says("docker login");

    registry.content.lock().unwrap().clear();
    let auths = json!({"auths": {registry.server.host(): {"auth": alice["Basic ".len()..]}}});
    site.write(".docker/config.json", auths.to_string());
    registry.server.forget_requests();
    registry.push(&site, " --name-style short").ok();
    assert!(registry.server.requests("/uploads/").iter().any(|request| request.query.contains("mount=")));
    assert_eq!(registry.digest("copy", "v1"), Some(site.app.digest()));
}

#[test]
fn a_tag_keeps_the_platforms_of_its_build_and_a_warning_names_those_of_another() {
    let site = Site::new();
    let registry = Registry::start(true);
    let publish = |build| site.upstream.push("wide:v1", &Image::multi(&["amd64", "arm64", "s390x"], build));
    site.list("images", &[&publish("first")]).run("download --store wide").ok();
    let push =
        |arch: &str| registry.push(&site, &format!(" --store wide --name-style short --arch {arch}")).ok();
    push("amd64");
    push("arm64").never_says("old build");
    assert_eq!(
        registry.digest("wide", "v1").unwrap(),
        listed(&site, "wide")[&site.name("wide:v1")]["digest"]
    );
    push("arm64").says("1 up to date");

    let other = Image::multi(&["amd64", "arm64", "s390x"], "first").children[0].digest();
    registry.content.lock().unwrap().remove(&format!("/v2/wide/manifests/{other}"));
    push("arm64").never_says("old build");
    assert_eq!(registry.builds("wide", "v1"), [Image::single("arm64", "first").digest()]);
    push("amd64");

    publish("second");
    site.run("download --store wide --update").ok();
    push("arm64").says("keeps its old build for amd64,");
    let mut expected = vec![other, Image::single("arm64", "second").digest()];
    assert_eq!(registry.builds("wide", "v1"), expected);

    expected.push(Image::single("s390x", "alone").digest());
    for (arch, older) in [("s390x", "amd64, arm64"), ("amd64", "arm64, s390x")] {
        site.upstream.push("wide:v1", &Image::single(arch, "alone"));
        site.run(&format!("download --store {arch} --arch {arch} --lock {arch}.lock")).ok();
        let run = registry.push(&site, &format!(" --store {arch} --name-style short")).ok();
        run.says(&format!("keeps its old build for {older},"));
    }
    expected[0] = Image::single("amd64", "alone").digest();
    assert_eq!(registry.builds("wide", "v1"), expected);
}
