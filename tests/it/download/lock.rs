//! What the lock pins, and when it changes.

use super::*;

const LOCK: &str = "requirements/stowage.lock";

#[test]
fn the_lock_reads_well_and_a_run_that_changes_nothing_makes_no_request() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.push("zebra/app:3.20", &Image::multi(&["amd64", "arm64", "s390x"], "app"));
    upstream.push("library/old:1", &Image::single("amd64", "old"));
    upstream.put("/tool", "tool");
    sandbox.write(
        "requirements/app.yml",
        "components:
  app:
    vars: {version: 3.20}
    images: ['zebra/app:${version}', {ref: 'old:1', arch: amd64}]
    files: [https://files.example/tool]",
    );
    let flags = format!(
        "--mirrors-only --mirror docker.io={} --mirror https://files.example={}",
        upstream.host(),
        upstream.url("")
    );
    sandbox.run(&format!("lock {flags}")).ok();
    assert!(
        upstream.requests(&Image::single("arm64", "app").layer()).is_empty()
            && !sandbox.path("store").exists()
    );
    insta::assert_snapshot!("lock", sandbox.read(LOCK).replace(&upstream.host(), "MIRROR"));

    let summary = sandbox.run(&format!("download --locked {flags}")).ok().stdout;
    insta::assert_snapshot!(
        "summary",
        regex::Regex::new(r" in .*/s\)").unwrap().replace(&summary, " in TIME (RATE)")
    );
    let before = (sandbox.read(LOCK), sandbox.read("store/index.json"));
    upstream.forget_requests();
    for command in ["download", "download --arch arm64", "download --dry-run", "lock --store elsewhere"] {
        sandbox.run(&format!("{command} {flags}")).ok();
    }
    assert!(upstream.requests("/").is_empty());
    assert_eq!((sandbox.read(LOCK), sandbox.read("store/index.json")), before);
}

#[test]
fn an_architecture_added_later_is_of_the_same_build_until_an_update() {
    let old = Image::multi(&BOTH, "old");
    let new = Image::multi(&BOTH, "new");
    let (upstream, sandbox, name) = listing(&old);
    sandbox.run("download --arch amd64").ok();
    upstream.push("app:1", &new);
    sandbox.run("download --arch arm64 --locked").ok();
    assert_eq!(sandbox.names()[&name], old.digest());

    sandbox.run("download --arch arm64 --update").ok().says("keeps its old one for amd64");
    let server = sandbox.serve("");
    assert_eq!(server.pull(&name, "amd64"), old.children[0].digest());
    assert_eq!(server.pull(&name, "arm64"), new.children[1].digest());
    assert_eq!(server.pull(&format!("app@{}", old.digest()), "arm64"), old.children[1].digest());
    sandbox.run("download --locked").ok();
    assert_eq!(sandbox.names()[&name], new.digest());
}

#[test]
fn an_update_moves_only_what_it_names() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let publish = |build: &str| {
        upstream.put("/tool", format!("tool {build}"));
        ["a", "b"]
            .map(|name| upstream.push(&format!("{name}:1"), &Image::multi(&BOTH, &format!("{name} {build}"))))
    };
    let [a, b] = publish("old");
    let list = format!(
        "components:\n  one: {{images: ['{a}']}}\n  two: {{images: ['{b}'], files: ['{}']}}",
        upstream.url("/tool")
    );
    sandbox.write("requirements/app.yml", list).run("lock").ok();
    publish("new");
    let pins =
        [Image::multi(&BOTH, "a new").digest(), digest("tool new"), Image::multi(&BOTH, "b new").digest()];
    for (moved, word) in ["one", "files", &format!("{}/b", upstream.host())].iter().enumerate() {
        sandbox.run(&format!("lock --update {word}")).ok();
        assert_eq!(
            pins.clone().map(|pin| sandbox.read(LOCK).contains(&pin)),
            [0, 1, 2].map(|at| at <= moved)
        );
    }
    sandbox.run("lock --update imagse").exits(2).says("did you mean `images`");
}

#[test]
fn locked_fails_on_any_change_and_makes_none() {
    let (upstream, sandbox, name) = listing(&Image::multi(&BOTH, "app"));
    sandbox.run("download --locked").exits(1).says("there is no lock");
    let more = upstream.push("more:1", &Image::multi(&BOTH, "more"));
    sandbox.run("lock").ok();
    let first = sandbox.read(LOCK);
    sandbox.list("images", &[&name, &more]).run("download --locked").exits(1).says("more:1");
    assert_eq!((sandbox.read(LOCK), sandbox.names().len()), (first.clone(), 1));

    sandbox.run("lock").ok();
    sandbox.list("images", &[&name]).run("lock --locked").exits(1).says("would have to change");
    sandbox.run("lock --arch arm64").ok();
    assert!(sandbox.read(LOCK).contains("more:1"), "a part of the lists cannot tell what is stale");
    sandbox.run("lock").ok();
    assert_eq!(sandbox.read(LOCK), first);
}

#[test]
fn a_lock_that_cannot_be_read_is_named_and_left_alone() {
    let (_upstream, sandbox, _) = listing(&sized(100));
    for (text, words) in [
        ("version: 99\nfuture: true\n", "use a newer stowage"),
        ("version: 1\n<<<<<<< ours\n", "stowage.lock:2: the lock has a merge conflict"),
        ("version: 1\nimages:\n  a: {digest: nonsense}\n", "stowage.lock:3"),
    ] {
        sandbox.write(LOCK, text).run("download").exits(2).says(words);
        assert_eq!(sandbox.read(LOCK), text);
    }
}

#[test]
fn a_run_for_one_architecture_never_moves_another_to_an_alternate() {
    let official = Image::multi(&["amd64", "s390x"], "official");
    let (upstream, sandbox, name) = listing(&official);
    let other = upstream.push("other:1", &Image::multi(&BOTH, "old"));
    sandbox.list("images", &[&format!("{{ref: '{name}', alternates: ['{other}']}}")]).run("download").ok();
    let rebuilt = Image::multi(&BOTH, "new");
    upstream.push("other:1", &rebuilt);
    sandbox.run("download --arch arm64 --update").ok();
    sandbox.run("download --locked").ok();
    let server = sandbox.serve("");
    assert_eq!(server.pull(&name, "amd64"), official.children[0].digest());
    assert_eq!(server.pull(&name, "arm64"), rebuilt.children[1].digest());
}

#[test]
fn no_mismatch_is_accepted_while_a_source_is_only_having_a_bad_moment() {
    let old = Image::multi(&BOTH, "old");
    let mirror = Upstream::start();
    let (upstream, sandbox, name) = listing(&old);
    upstream.push("app:1", &Image::multi(&BOTH, "new"));
    upstream.spoil(&old.digest(), |_, _| Reply::new(503, ""));
    sandbox
        .list("images", &[&format!("{{ref: '{name}', digest: '{}', allow_mismatch: true}}", old.digest())]);
    let download = format!("download --retries 0 --mirror *={}", mirror.host());
    sandbox.run(&download).exits(1).says("503");
    upstream.mend();
    sandbox.run(&download).ok();
    assert_eq!(sandbox.names()[&name], old.digest());
}

#[test]
fn every_platform_of_an_image_without_an_index_is_pinned_once() {
    let (upstream, sandbox, _) = listing(&Image::single("amd64", "app"));
    sandbox.run("download --arch all").ok();
    upstream.forget_requests();
    sandbox.run("download --arch all --locked").ok();
    assert!(upstream.requests("/").is_empty());
}

#[test]
fn through_another_stowage_the_pin_is_still_upstreams_index() {
    let image = Image::multi(&BOTH, "app");
    let (_upstream, mirror, name) = listing(&image);
    mirror.run("download --arch amd64").ok();
    let server = mirror.serve("");
    let sandbox = Sandbox::new();
    let download = format!("download --mirror *={}", server.host());
    sandbox.list("images", &[&name]).run(&format!("{download} --arch amd64 --mirrors-only")).ok();
    assert_eq!(sandbox.names(), mirror.names());
    sandbox.run(&format!("{download} --locked")).ok();
    assert_eq!(sandbox.names()[&name], image.digest());
}

#[test]
fn an_architecture_that_an_update_cannot_bring_keeps_its_pin() {
    let (upstream, sandbox, _) = listing(&Image::multi(&BOTH, "old"));
    sandbox.run("download").ok();
    upstream.push("app:1", &Image::multi(&["amd64"], "new"));
    sandbox.run("download --update").exits(1).says("no arm64 image");
    sandbox.run("download --locked").ok();
    sandbox.run("preflight --store store").ok();
}

#[test]
fn one_architecture_moves_to_another_build_while_the_other_stays() {
    let old = Image::multi(&BOTH, "old");
    let new = Image::multi(&BOTH, "new");
    let (upstream, sandbox, name) = listing(&old);
    upstream.push_untagged("app", &new);
    for build in [&old, &new, &old] {
        let digests = format!("{{amd64: '{}', arm64: '{}'}}", old.digest(), build.digest());
        sandbox.list("images", &[&format!("{{ref: '{name}', digest: {digests}}}")]).run("download").ok();
        let served: serde_json::Value = sandbox.serve("").get("/v2/app/manifests/1").json().unwrap();
        assert_eq!(
            served["manifests"],
            serde_json::json!([old.json["manifests"][0], build.json["manifests"][1]])
        );
    }
}

#[test]
fn a_dry_run_of_lock_shows_only_what_would_move_and_writes_nothing() {
    let old = Image::multi(&BOTH, "old");
    let new = Image::multi(&BOTH, "new");
    let (upstream, sandbox, moving) = listing(&old);
    let staying = upstream.push("stays:1", &old);
    let leaving = upstream.push("leaves:1", &old);
    sandbox.list("images", &[&moving, &staying, &leaving]);
    sandbox.run("lock --dry-run").ok().says("3 would be added");
    assert!(!sandbox.path(LOCK).exists());
    sandbox.run("lock").ok();
    let before = sandbox.read(LOCK);

    upstream.push("app:1", &new);
    assert_eq!(sandbox.run("lock --dry-run").ok().stdout, "No pin would move.\n");
    let coming = upstream.push("comes:1", &old);
    sandbox
        .list("images", &[&moving, &staying, &format!("{{ref: '{}/comes', tags: {{}}}}", upstream.host())]);
    sandbox.run("lock --dry-run --update").ok().says("would differ: tags").never_says(&staying);
    let preview = sandbox.run("lock --dry-run --update --json").ok().json();
    let preview = &preview["would_change"][0];
    assert_eq!(preview["added"][0]["name"], coming);
    assert_eq!(preview["removed"][0]["name"], leaving);
    assert_eq!(preview["changed"][0]["to"]["digest"], new.digest());
    assert_eq!(sandbox.read(LOCK), before);
    assert!(!sandbox.path("store").exists());

    sandbox.write("before.lock", before).run("lock --update").ok();
    let moved = sandbox.run(&format!("diff before.lock {LOCK} --json")).ok().json();
    for key in ["added", "changed", "removed", "unchanged"] {
        assert_eq!(preview[key], moved[key], "{key}");
    }
    upstream.remove("/app/");
    sandbox.run("lock --dry-run --update").exits(1).says("more may move").never_says("No pin would move");
}
