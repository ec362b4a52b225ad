//! An image's own tag.

use super::*;

#[test]
fn each_step_has_its_newest_version_that_every_architecture_has() {
    let world = World::new();
    world.push("web", &["1.2.3", "1.2.4", "1.2.9", "1.2.10", "1.3.0", "1.10.0", "2.0.0"], BOTH);
    world.push("web", &["1.2.11", "3.0.0"], &["amd64"]);
    world.app("images: ['HOST/web:1.2.3']");
    let answer = world.only("");
    assert_eq!(steps(&answer), ["1.2.10", "1.10.0", "2.0.0"]);
    assert_eq!(passed_over(&answer), ["1.2.11 web:1.2.11 arm64", "3.0.0 web:3.0.0 arm64"]);
    assert_eq!((&answer["file"], &answer["line"]), (&json!("requirements/app.yml"), &json!(2)));

    let requests = world.upstream.requests("/manifests/");
    assert_eq!(requests.iter().filter(|request| request.method == "GET").count(), 5);
    assert_eq!(world.upstream.requests("/tags/list").len(), 1);
    assert!(world.upstream.requests("/blobs/").is_empty());
    assert!(
        !world.sandbox.path("store").exists() && !world.sandbox.path("requirements/stowage.lock").exists()
    );
    world.run("outdated --exit-code").exits(1).says("web:1.2.11 (arm64)").says("1 with a newer version");

    assert_eq!(steps(&world.only("--arch amd64")), ["1.2.11", "1.10.0", "3.0.0"]);
    world.app("images: [{ref: 'HOST/web:1.2.3', arch: [amd64]}]");
    assert_eq!(steps(&world.only("")), ["1.2.11", "1.10.0", "3.0.0"]);
}

#[test]
fn a_tag_keeps_its_shape() {
    let world = World::new();
    let tags = [
        "v1.2.3",
        "v1.2.4",
        "v1.2.5-rc.1",
        "1.2.9",
        "1.2.3-alpine",
        "1.2.6-alpine",
        "1.2.7-rc1-alpine",
        "1.2",
        "1.4",
        "16",
        "17",
        "20240101",
        "1234abc",
        "1.2.3-r9",
        "1.2.3-r10",
        "release-1.2.3",
        "release-2.0.0",
        "latest",
    ];
    world.push("web", &tags, BOTH);
    world.push("web", &["v1.2.4-rc.2"], BOTH);
    for (tag, expected) in [
        ("v1.2.3", ["v1.2.4", "-", "-"]),
        ("1.2.3-alpine", ["1.2.6-alpine", "-", "-"]),
        ("1.2", ["-", "1.4", "-"]),
        ("16", ["-", "-", "17"]),
        ("1.2.3-r9", ["1.2.3-r10", "-", "-"]),
        ("release-1.2.3", ["-", "-", "release-2.0.0"]),
        ("v1.2.4-rc.2", ["v1.2.4", "-", "-"]),
    ] {
        world.app(&format!("images: ['HOST/web:{tag}']"));
        let answer = world.only("");
        assert_eq!((steps(&answer), doubts(&answer)), (expected, 0), "{tag}");
    }
}

#[test]
fn what_cannot_be_compared_is_named_and_not_up_to_date() {
    let world = World::new();
    world.push("web", &["latest", "1.0-alpine3.19", "1.1-alpine3.21", "2.0.0"], BOTH);
    let by_digest = format!("HOST/web@{}", Image::multi(BOTH, "web:latest").digest());
    for name in ["HOST/web:latest", "HOST/web:1.0-alpine3.19", "HOST/gone:1.0.0", &by_digest] {
        world.app(&format!("images: ['{name}']"));
        let answer = world.only("");
        assert_eq!((&answer["up_to_date"], doubts(&answer)), (&json!(false), 1), "{name}");
    }
    world.app("images: ['HOST/web:2.0.0']");
    assert_eq!(world.only("--exit-code")["up_to_date"], true);
}

#[test]
fn a_failed_request_is_neither_a_gap_nor_up_to_date() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    world.app("images: ['HOST/web:1.0.0']");
    for (part, status) in
        [("/tags/list", 500), ("/tags/list", 401), ("/manifests/1.0.1", 403), ("/manifests/sha", 500)]
    {
        world.upstream.mend();
        world.upstream.spoil(part, move |_, _| Reply::error(status, "DENIED", "no"));
        let answer = &world.answers("", 1)[0];
        assert_eq!((steps(answer), passed_over(answer).len()), (["-"; 3], 0), "{part}");
        assert_eq!(
            (&answer["up_to_date"], &answer["not_judged"][0]["failed"]),
            (&json!(false), &json!(true))
        );
    }
}

#[test]
fn a_mirror_that_lists_only_what_it_has_cached_hides_nothing() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    world.push("cache/web", &["1.0.0"], BOTH);
    world.app("images: ['HOST/web:1.0.0']");
    let mirror = "--mirror HOST=HOST/cache".replace("HOST", &world.upstream.host());
    assert_eq!(steps(&world.only(&mirror)), ["1.0.1", "-", "-"]);
    world.upstream.spoil("/v2/web/tags/list", |_, _| Reply::error(500, "DOWN", "no"));
    assert_eq!(world.answers(&mirror, 1)[0]["up_to_date"], false);
}

#[test]
fn a_moved_tag_is_noted_and_an_old_digest_is_no_gap() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    let pinned = Image::multi(BOTH, "web:1.0.0").digest();
    let rebuilt = Image::multi(BOTH, "rebuilt");
    world.app("images: ['HOST/web:1.0.0']");
    world.run("lock").ok();
    assert_eq!(world.only("")["moved"], json!([]));
    world.upstream.push("web:1.0.0", &rebuilt);
    for name in ["HOST/web:1.0.0".to_owned(), format!("HOST/web:1.0.0@{pinned}")] {
        world.app(&format!("images: ['{name}']"));
        let answer = world.only("");
        assert_eq!([&answer["moved"][0]["pinned"], &answer["moved"][0]["now"]], [&pinned, &rebuilt.digest()]);
        assert_eq!(steps(&answer), ["1.0.1", "-", "-"]);
    }
}

#[test]
fn an_alternate_counts_only_if_it_moves_along() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], &["amd64"]);
    world.push("port", &["1.0.0", "1.0.1", "stable"], &["arm64"]);
    world.app("images: [{ref: 'HOST/web:1.0.0', alternates: ['HOST/port:1.0.0']}]");
    assert_eq!(steps(&world.only("")), ["1.0.1", "-", "-"]);
    world.app("images: [{ref: 'HOST/web:1.0.0', alternates: ['HOST/port:stable']}]");
    assert_eq!(passed_over(&world.only("")), ["1.0.1 web:1.0.1 arm64"]);
}

#[test]
fn a_build_that_its_index_names_must_be_there() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    world.upstream.remove(&Image::multi(BOTH, "web:1.0.1").children[1].digest());
    world.app("images: ['HOST/web:1.0.0']");
    assert_eq!(passed_over(&world.only("")), ["1.0.1 web:1.0.1 arm64"]);
}

#[test]
fn a_word_spends_no_request_on_the_rest_and_must_name_something() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    world.app("images: ['HOST/web:1.0.0', 'HOST/other:1.0.0']");
    assert_eq!(steps(&world.only("web")), ["1.0.1", "-", "-"]);
    assert!(world.upstream.requests("/other/").is_empty());
    world.run("outdated wbe").exits(2).says("`wbe`");
}

#[test]
fn a_long_run_of_gaps_ends_in_a_doubt() {
    let world = World::new();
    for patch in 1..40 {
        world.push("web", &[&format!("1.0.{patch}")], &["amd64"]);
    }
    world.app("images: ['HOST/web:1.0.0']");
    let answer = world.only("");
    assert_eq!((passed_over(&answer).len(), doubts(&answer)), (30, 1));
}

#[test]
fn a_newer_version_that_is_written_otherwise_is_never_up_to_date() {
    for (own, newer) in [
        ("1.2.3-alpine3.19", "1.2.3-alpine3.21"),
        ("v3.5.1-k3s1-build20240101", "v3.5.1-k3s2-build20240301"),
        ("1.9.0", "v1.10.0"),
    ] {
        let world = World::new();
        world.push("web", &[own, newer], BOTH);
        world.app(&format!("images: ['HOST/web:{own}']"));
        world.run("outdated").ok().says(&format!("{newer} is newer than {own}")).says("0 up to date");
        world.app(&format!("images: ['HOST/web:{newer}']"));
        assert_eq!(world.only("")["up_to_date"], true, "{newer}");
    }
    let world = World::new();
    world.publish(&["1.0.0", "1.0.1+mended"]);
    world.app("charts: [{repo: 'http://HOST/charts', name: web, version: 1.0.0}]");
    world.run("outdated").ok().says("1.0.1+mended is newer than 1.0.0").says("0 up to date");
}

#[test]
fn a_held_image_is_reported_and_stays_with_its_variable() {
    let world = World::new();
    for name in ["web", "helper", "free"] {
        world.push(name, &["1.0.0", "1.0.1"], BOTH);
    }
    let held = "vars: {version: 1.0.0}, images: [{ref: 'HOST/web:1.0.0', hold: true},
        {ref: 'HOST/helper:${version}', hold: true}";
    world.app(&format!("{held}, 'HOST/free:1.0.0']"));
    let moves = world.run("upgrade --json").ok().json()["moves"].clone();
    assert_eq!(moves.as_array().unwrap().len(), 1);
    assert_eq!(world.only("free")["current"], "1.0.1");
    for name in ["web", "helper"] {
        let answer = world.only(name);
        assert_eq!((steps(&answer), &answer["not_editable"]), (["1.0.1", "-", "-"], &json!("held")));
    }
}
