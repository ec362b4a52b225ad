//! `preflight --store`

use super::{BOTH, Mirror, missing, warnings};
use crate::scan::deployment;
use crate::support::*;

#[test]
fn a_store_must_hold_each_kind_for_each_architecture() {
    let mirror = Mirror::downloaded("--arch amd64");
    let Mirror { sandbox, upstream, .. } = &mirror;
    upstream.forget_requests();
    assert_eq!(warnings(sandbox, "--store store --arch amd64"), [""; 0]);
    assert_eq!(missing(sandbox, "--store store"), ["quay.io/org/app:v1 arm64 not-stored"]);
    sandbox.write("empty/index.json", r#"{"schemaVersion":2,"manifests":[]}"#);
    assert_eq!(missing(sandbox, "--store empty --arch arm64"), mirror.all("not-stored"));
    sandbox.run("preflight --store nowhere").exits(1).says("no store at nowhere");
    assert!(upstream.requests("").is_empty());
}

#[test]
fn a_missing_or_short_blob_is_corrupt_for_the_architecture_that_needs_it() {
    let Mirror { sandbox, image, url, .. } = Mirror::downloaded("");
    std::fs::remove_file(sandbox.blob(&image.children[1].layer())).unwrap();
    assert_eq!(missing(&sandbox, "--store store"), ["quay.io/org/app:v1 arm64 corrupt"]);
    std::fs::remove_file(sandbox.blob(&digest("tool"))).unwrap();
    std::fs::write(sandbox.blob(&digest("tool")), "to").unwrap();
    assert_eq!(missing(&sandbox, "--store store --arch amd64"), [format!("{url} amd64 corrupt")]);
}

#[test]
fn a_pin_that_the_store_does_not_meet_is_a_mismatch() {
    let mirror = Mirror::downloaded("");
    mirror.move_pins();
    assert_eq!(missing(&mirror.sandbox, "--store store --arch arm64"), mirror.all("digest-mismatch"));
    let pin = |digest: String| {
        let entry = format!("{{ref: '{}', digest: '{digest}'}}", Mirror::IMAGE);
        mirror.sandbox.list("images", &[&entry]).run("preflight --store store --arch arm64")
    };
    pin(mirror.image.digest()).ok();
    pin(mirror.image.children[1].digest()).ok();
    pin(mirror.image.children[0].digest()).exits(1).says("digest-mismatch");
}

#[test]
fn an_accepted_mismatch_is_a_warning_in_every_mode() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let name = upstream.push("registry:2.8.0", &Image::multi(&BOTH, "new"));
    let entry =
        |allow: bool| format!("{{ref: '{name}', digest: '{}', allow_mismatch: {allow}}}", digest("gone"));
    sandbox.list("images", &[&entry(true)]).run("download --arch arm64").ok();
    let server = sandbox.serve("");
    let expected = [format!("{name} arm64 accepted-mismatch")];
    let registry = format!("--registry {}", server.url);
    for mode in ["", "--store store", "--upstream", &registry] {
        assert_eq!(warnings(&sandbox, &format!("--arch arm64 {mode}")), expected, "{mode}");
    }
    std::fs::remove_file(sandbox.path("requirements/stowage.lock")).unwrap();
    assert_eq!(warnings(&sandbox, "--arch arm64 --store store"), expected);
    sandbox.list("images", &[&entry(false)]);
    assert_eq!(missing(&sandbox, "--arch arm64 --store store"), [format!("{name} arm64 digest-mismatch")]);
}

#[test]
fn without_lists_only_the_manifests_images_are_needed_as_they_are_written() {
    let Mirror { sandbox, image, .. } = Mirror::downloaded("--arch arm64");
    sandbox.list("images", &["a/never-downloaded:1"]);
    let check = |image: &str, arch: &str| {
        sandbox.pipe(
            &format!("preflight --store store --manifests - --strip-prefix vm --arch {arch}"),
            deployment(image),
        )
    };
    let by_index = format!("quay.io/org/app@{}", image.digest());
    for held in [Mirror::IMAGE, "vm/org/app:v1", &by_index] {
        check(held, "arm64").ok().says("the lists (-r)");
        check(held, "amd64").exits(1).says("not-stored");
    }
    check("org/app:v1", "arm64").exits(1).says("not-stored");
    check(&format!("quay.io/org/app@{}", image.children[1].digest()), "amd64").exits(1).says("wrong-arch");
    check(&format!("quay.io/org/app:v1@{}", digest("other")), "arm64").exits(1).says("digest-mismatch");
}

#[test]
fn chosen_tags_come_from_the_lock() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let repo = upstream.push("app:1.0.0", &Image::multi(&BOTH, "one")).replace(":1.0.0", "");
    upstream.answer("/v2/app/tags/list", Reply::new(200, r#"{"tags":["1.0.0"]}"#));
    sandbox
        .list("images", &[&format!("{{ref: '{repo}', tags: {{latest: 1}}}}")])
        .run("download --arch amd64")
        .ok();
    assert_eq!(missing(&sandbox, "--store store"), [format!("{repo}:1.0.0 arm64 not-stored")]);
    std::fs::remove_file(sandbox.path("requirements/stowage.lock")).unwrap();
    assert_eq!(missing(&sandbox, "--store store --arch amd64"), [format!("{repo} amd64 not-stored")]);
}

#[test]
fn a_listed_charts_values_and_a_components_manifests_are_read() {
    let Mirror { sandbox, .. } = Mirror::downloaded("");
    sandbox.write("values.yaml", "image: {tag: v2}");
    let flags = "--store store --arch arm64";
    assert_eq!(
        warnings(&sandbox, &format!("{flags} --values values.yaml")),
        ["quay.io/org/app:v2 arm64 chart-image"]
    );
    sandbox.write("deploy/app.yaml", deployment("a/new:1")).list("manifests", &["../deploy"]);
    sandbox.run("preflight").ok();
    assert_eq!(missing(&sandbox, flags), ["docker.io/a/new:1 arm64 not-stored"]);
}

#[test]
fn a_components_manifest_url_is_read_from_the_mirror_behind_the_gap() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let name = upstream.push("app:1", &Image::multi(&BOTH, "app"));
    let url = upstream.put("/app.yaml", deployment(&name));
    sandbox.list("manifests", &[&url]).run("download --arch amd64").ok();
    upstream.put("/app.yaml", deployment("a/changed:1"));
    assert_eq!(missing(&sandbox, "--upstream"), [format!("{url} - digest-mismatch")]);
    upstream.remove("/");
    let server = sandbox.serve("");
    assert_eq!(missing(&sandbox, "--store store"), [format!("{name} arm64 not-stored")]);
    assert_eq!(
        missing(&sandbox, &format!("--registry {}", server.url)),
        [format!("{name} arm64 not-served")]
    );
}

#[test]
fn a_switched_off_image_only_warns() {
    let sandbox = Sandbox::new();
    sandbox
        .write("m.yaml", "kind: App\nspec: {image: a/app:1, metrics: {enabled: false, image: a/metrics:1}}");
    let found = warnings(sandbox.list("images", &["a/app:1"]), "--manifests m.yaml --arch arm64");
    assert_eq!(found, ["docker.io/a/metrics:1 arm64 not-listed"]);
}

#[test]
fn a_pass_says_that_referrers_and_optional_images_were_not_looked_for() {
    let Mirror { sandbox, .. } = Mirror::downloaded("");
    let resource =
        format!("kind: App\nspec: {{image: {}, b: {{enabled: false, image: a/b:1}}}}", Mirror::IMAGE);
    sandbox.pipe("preflight --store store --manifests -", resource).ok().says("locally: docker.io/a/b:1");
    sandbox.list("images", &[&format!("{{ref: '{}', referrers: true}}", Mirror::IMAGE)]);
    sandbox.run("preflight").ok().says("referrers are mirrored");
}
