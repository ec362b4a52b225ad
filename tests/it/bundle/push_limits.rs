//! `push`, to registries that have rules of their own, and over links that are slow or break.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::fixture::*;
use super::registry::Registry;
use crate::support::{Image, Pace, Reply, noise};

/// A site whose store `big` has only `app:1`, with one layer of this size.
fn with_layer(size: usize) -> (Site, Image) {
    let site = Site::new();
    let image = Image::of_layers("arm64", vec![noise(1, size)]);
    site.list("images", &[&site.upstream.push("app:1", &image)])
        .run("download --arch arm64 --store big")
        .ok();
    (site, image)
}

fn patched(registry: &Registry) -> Vec<usize> {
    registry
        .server
        .requests("/uploads/")
        .iter()
        .filter(|request| request.method == "PATCH")
        .map(|request| request.body.len())
        .collect()
}

#[test]
fn a_413_turns_to_chunks_that_fit_and_a_lost_answer_is_resumed() {
    let (site, image) = with_layer(1_200_000);
    let registry = Registry::behind(|request| (request.body.len() > 300_000).then(|| Reply::new(413, "")));
    let chunks = AtomicUsize::new(0);
    registry.server.spoil("/uploads/", move |request, reply| {
        match request.method == "PATCH" && reply.status == 202 && chunks.fetch_add(1, SeqCst) == 1 {
            true => Reply::new(502, ""),
            false => reply,
        }
    });
    registry.push(&site, " --store big --name-style short --retries 0").ok();
    assert_eq!(registry.digest("app", "1"), Some(image.digest()));
    assert_eq!(
        patched(&registry),
        [1 << 20, 1 << 19, 1 << 18, 1 << 18, 1 << 18, 1 << 18, 1_200_000 - (1 << 20)]
    );

    let tiny = Registry::behind(|request| (request.body.len() > 1000).then(|| Reply::new(413, "")));
    tiny.push(&site, " --store big").exits(1).says("raise the limit on request bodies");
}

#[test]
fn an_upload_outlasts_the_timeout_while_the_registry_takes_it_in() {
    let (site, _) = with_layer(500_000);
    let registry = Registry::start(true);
    registry.server.spoil("/uploads/", |request, reply| {
        std::thread::sleep(std::time::Duration::from_micros(8 * request.body.len() as u64));
        reply
    });
    registry.push(&site, " --store big --timeout 2 --retries 0").ok();

    let hung = Registry::start(true);
    hung.server.spoil("/uploads/1", |_, reply| reply.paced(Pace::Silent));
    hung.push(&site, " --store big --timeout 0.1").exits(1).says("--timeout");
}

#[test]
fn flat_names_have_one_level_and_preflight_finds_them() {
    let site = Site::new();
    let registry = Registry::start(true);
    registry.push(&site, "/site --name-style flat").ok();
    let host = site.upstream.host().replace(':', "_");
    assert_eq!(registry.digest(&format!("site/{host}-team-app"), "v1"), Some(site.app.digest()));
    assert!(registry.manifest("site/charts-demo", "1.0.0").is_some());
    let check = format!("preflight --registry {}/site", registry.server.host());
    site.run(&format!("{check} --name-style flat")).ok();
    site.run(&check).exits(1);
}

#[test]
fn an_image_without_a_tag_gets_one_that_is_not_its_referrers() {
    let site = Site::new();
    let registry = Registry::start(true);
    registry.push(&site, " --name-style short").ok().says(&format!("/pinned@{}", site.pinned.digest()));
    let hex = &site.pinned.digest()[7..];
    assert_eq!(registry.digest("pinned", &format!("digest-{hex}")), Some(site.pinned.digest()));
    assert_eq!(registry.digest("pinned", &format!("sha256-{hex}")), None);
}

#[test]
fn a_trimmed_docker_list_has_no_annotations_and_a_405_is_a_refusal() {
    let site = Site::new();
    let image = Image::multi(&["amd64", "arm64"], "docker").docker();
    site.list("images", &[&site.upstream.push("app:1", &image)])
        .run("download --arch arm64 --store part")
        .ok();
    let registry = Registry::start(true);
    registry.push(&site, " --store part --name-style short").ok();
    let list: Value = serde_json::from_slice(&registry.manifest("app", "1").unwrap()).unwrap();
    assert_eq!((list["manifests"].as_array().unwrap().len(), &list["annotations"]), (1, &Value::Null));
    registry.push(&site, " --store part --name-style short").ok().says("1 up to date");
    site.run(&format!("preflight --arch arm64 --name-style short --registry {}", registry.server.host()))
        .ok();

    let picky = Registry::behind(|request| {
        (request.method == "PUT" && request.path.contains("/manifests/"))
            .then(|| Reply::error(405, "UNSUPPORTED", "invalid parameter"))
    });
    picky
        .push(&site, " --store part")
        .exits(1)
        .says("the registry refuses this manifest")
        .never_says("read-only");
}

#[test]
fn repositories_that_must_be_created_first_are_listed() {
    let site = Site::new();
    let registry = Registry::behind(|request| {
        (!request.path.contains("/team/app/")).then(|| Reply::error(404, "NAME_UNKNOWN", "it does not exist"))
    });
    registry
        .push(&site, " --name-style short")
        .exits(1)
        .says("Create these repositories in the registry, and push again:\n  charts/demo\n  pinned\n");
    let report = registry.push(&site, " --name-style short --json").exits(1).json();
    assert_eq!(report["missing_repositories"], json!(["charts/demo", "pinned"]));
}
