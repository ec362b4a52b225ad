//! `preflight --registry`

use super::{BOTH, Mirror, missing, warnings};
use crate::scan::deployment;
use crate::support::*;

#[test]
fn our_server_is_asked_for_each_kind_in_each_name_style() {
    let mirror = Mirror::downloaded("--arch arm64");
    let sandbox = &mirror.sandbox;
    let server = mirror.sandbox.serve("");
    for style in ["exact", "short", "mirror"] {
        let flags = format!("--registry {} --name-style {style}", server.host());
        assert_eq!(warnings(sandbox, &format!("{flags} --arch arm64")), [""; 0]);
        assert_eq!(missing(sandbox, &flags), ["quay.io/org/app:v1 amd64 not-served"]);
    }
    sandbox.write("empty/index.json", r#"{"schemaVersion":2,"manifests":[]}"#);
    let empty = sandbox.serve("--store empty");
    assert_eq!(missing(sandbox, &format!("--registry {} --arch arm64", empty.url)), mirror.all("not-served"));
    mirror.move_pins();
    assert_eq!(
        missing(sandbox, &format!("--registry {} --arch arm64", server.url)),
        mirror.all("digest-mismatch")
    );
}

#[test]
fn any_registry_is_asked_as_nodes_would_ask_and_no_layer_is_fetched() {
    let sandbox = Sandbox::new();
    let registry = Upstream::start();
    let image = Image::multi(&BOTH, "app");
    registry.push("org/app:v1", &image);
    registry.push("project/quay.io/org/app:v1", &image);
    let check = |image: &str, flags: &str| {
        sandbox.pipe(
            &format!("preflight --manifests - --registry {}{flags}", registry.url("")),
            deployment(image),
        )
    };
    check(Mirror::IMAGE, "").exits(1).says("not-served");
    check(Mirror::IMAGE, "/project").ok();
    check(Mirror::IMAGE, " --name-style short").ok();
    check("vm/org/app:v1", " --strip-prefix vm").ok();
    let layer = image.children[1].layer();
    let asked = registry.requests(&layer);
    assert!(!asked.is_empty() && asked.iter().all(|request| request.method == "HEAD"));
    registry.remove(&layer);
    check(Mirror::IMAGE, "/project --arch amd64").ok();
    check(Mirror::IMAGE, "/project --arch arm64").exits(1).says("not-served");
}

#[test]
fn an_index_that_lies_is_the_wrong_architecture() {
    let sandbox = Sandbox::new();
    let registry = Upstream::start();
    registry.push("org/app:v1", &Image::index(vec![Image::single("amd64", "app").claiming("arm64")]));
    let flags = format!("--registry {} --name-style short --arch arm64", registry.host());
    assert_eq!(
        missing(sandbox.list("images", &[Mirror::IMAGE]), &flags),
        ["quay.io/org/app:v1 arm64 wrong-arch"]
    );
}

#[test]
fn files_that_another_registry_cannot_serve_are_said_to_be_unchecked() {
    let sandbox = Sandbox::new();
    let registry = Upstream::start();
    registry.push("quay.io/org/app:v1", &Image::multi(&BOTH, "app"));
    sandbox.write("requirements/all.txt", "quay.io/org/app:v1\nhttps://example.org/tool");
    sandbox
        .run(&format!("preflight --registry {}", registry.host()))
        .ok()
        .says("warning: not checked: 1 file");
}

#[test]
fn a_registry_that_does_not_answer_fails_once() {
    let sandbox = Sandbox::new();
    let registry = Upstream::start();
    registry.spoil("/", |_, _| Reply::new(503, "down"));
    let flags = format!("preflight --retries 0 --registry {}", registry.url(""));
    sandbox.list("images", &[Mirror::IMAGE]).run(&flags).exits(1).says("does not answer");
}

#[test]
fn a_pushed_trimmed_index_is_known_by_the_upstream_index_that_it_names() {
    let mirror = Mirror::downloaded("--arch arm64");
    let sandbox = &mirror.sandbox;
    let registry = Upstream::start();
    // What `push` leaves: the tag's answer and its child, without upstream's index.
    let trimmed = sandbox.serve("").body("/v2/quay.io/org/app/manifests/v1");
    assert_ne!(digest(&trimmed), mirror.image.digest());
    registry.push_untagged("quay.io/org/app", &mirror.image.children[1]);
    registry.put("/v2/quay.io/org/app/manifests/v1", trimmed);
    let flags = format!("--registry {} --arch arm64", registry.host());
    sandbox.list("images", &[Mirror::IMAGE]);
    assert_eq!(warnings(sandbox, &flags), ["quay.io/org/app:v1 arm64 not-checked"]);
    sandbox.list("images", &[&format!("{{ref: '{}', digest: '{}'}}", Mirror::IMAGE, digest("another"))]);
    assert_eq!(missing(sandbox, &flags), ["quay.io/org/app:v1 arm64 digest-mismatch"]);
}
