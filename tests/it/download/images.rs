//! What is taken from an index, and what a tag then answers with.

use serde_json::json;

use super::*;

#[test]
fn the_digest_is_what_we_compute_and_the_type_is_what_the_content_shows() {
    let mut image = sized(100).docker();
    image.json.as_object_mut().unwrap().remove("mediaType");
    for stated in [None, Some(digest("something else"))] {
        let (upstream, sandbox, name) = listing(&image);
        upstream.spoil("/manifests/", move |_, reply| {
            let reply = Reply::new(200, reply.body).with("content-type", "application/json; charset=utf-8");
            stated.iter().fold(reply, |reply, stated| reply.with("docker-content-digest", stated))
        });
        sandbox.run("download --arch arm64").ok();
        assert_eq!(sandbox.names()[&name], image.digest());
        assert_eq!(sandbox.serve("").get("/v2/app/manifests/1").headers()["content-type"], DOCKER_MANIFEST);
        let accept = upstream.requests("/manifests/")[0].header("accept").to_owned();
        assert!(
            [OCI_INDEX, OCI_MANIFEST, DOCKER_LIST, DOCKER_MANIFEST].iter().all(|kind| accept.contains(kind))
        );
    }
}

#[test]
fn arm64_is_found_with_or_without_its_variant_and_is_not_arm() {
    for (arch, code) in [("arm64", 0), ("arm64/v8", 0), ("arm/v7", 1)] {
        let (_upstream, sandbox, _) = listing(&Image::multi(&["amd64", arch], "app"));
        sandbox.run("download --arch aarch64").exits(code);
    }
}

#[test]
fn children_that_are_not_needed_may_be_gone() {
    let image = Image::multi(&["windows:amd64", "unknown:unknown", "amd64"], "app");
    let (upstream, sandbox, name) = listing(&image);
    for child in image.children[..2].iter() {
        upstream.remove(&child.digest());
    }
    sandbox.run("download --arch amd64").ok();
    assert_eq!(sandbox.serve("").pull(&name, "amd64"), image.children[2].digest());
    sandbox.run("download --arch amd64 --keep-digests").ok().says("cannot keep upstream's digest");
}

#[test]
fn schema_1_is_named_and_the_next_source_is_tried() {
    let (upstream, sandbox, name) = listing(&sized(100));
    upstream
        .put("/v2/old/manifests/1", json!({"schemaVersion": 1, "name": "old", "fsLayers": []}).to_string());
    let old = format!("{}/old:1", upstream.host());
    sandbox.list("images", &[&old]).run("download --arch arm64").exits(1).says("schema 1");
    sandbox
        .list("images", &[&format!("{{ref: '{old}', alternates: ['{name}']}}")])
        .run("download --arch arm64")
        .ok();
}

#[test]
fn a_config_must_say_the_architecture_that_its_index_claims() {
    let image = Image::index(vec![Image::single("amd64", "app").claiming("arm64")]);
    let (_upstream, sandbox, name) = listing(&image);
    sandbox
        .list("images", &[&format!("{{ref: '{name}', digest: '{}', allow_mismatch: true}}", image.digest())]);
    sandbox.run("download --arch arm64").exits(1).says("its index claims arm64, but its config says amd64");
    assert!(sandbox.names().is_empty());
}

#[test]
fn a_tag_answers_with_a_trimmed_index_until_all_of_upstreams_is_there() {
    let image = Image::multi(&["amd64", "arm64", "s390x"], "app");
    let (_upstream, sandbox, name) = listing(&image);
    sandbox.run("download --arch arm64").ok();
    let trimmed = sandbox.names()[&name].clone();
    let index: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.blob(&trimmed)).unwrap()).unwrap();
    assert_eq!(index["manifests"], json!([image.json["manifests"][1]]));
    assert!(!sandbox.blob(&image.children[0].layer()).exists());

    sandbox.run("download").ok();
    sandbox.run("download --arch all").ok().never_says("Nothing new");
    assert_eq!(sandbox.names()[&name], image.digest());
    sandbox.run("download --arch arm64").ok();
    assert_eq!(sandbox.names()[&name], image.digest());
    assert_eq!(sandbox.serve("").pull(&format!("app@{trimmed}"), "arm64"), image.children[1].digest());
}

#[test]
fn keep_digest_holds_the_other_manifests_without_their_layers() {
    let image = Image::multi(&BOTH, "app");
    let (upstream, sandbox, name) = listing(&image);
    sandbox.list("images", &[&format!("{name}@{}", image.digest())]).run("download --arch arm64").ok();
    assert!(upstream.requests(&image.children[0].layer()).is_empty());
    let server = sandbox.serve("");
    assert_eq!(server.body("/v2/app/manifests/1"), image.raw());
    assert_eq!(
        server.body(&format!("/v2/app/manifests/{}", image.children[0].digest())),
        image.children[0].raw()
    );
}

#[test]
fn per_architecture_tags_become_one_image() {
    let (upstream, sandbox, name) = listing(&Image::single("amd64", "flannel"));
    let arm64 = Image::single("arm64", "flannel");
    upstream.push("app:1-arm64", &arm64);
    sandbox.list("images", &[&format!("{{ref: '{name}', alternates: ['{name}-${{arch}}']}}")]);
    for arch in ["arm64", "amd64"] {
        sandbox.run(&format!("download --arch {arch}")).ok();
        assert!(
            String::from_utf8_lossy(&std::fs::read(sandbox.blob(&sandbox.names()[&name])).unwrap())
                .contains("manifests")
        );
    }
    let server = sandbox.serve("");
    assert_eq!(server.pull(&name, "arm64"), arm64.digest());
    server.pull(&name, "amd64");

    sandbox.run("download --locked --store at-once").ok();
    assert!(sandbox.read("at-once/index.json").contains(&sandbox.names()[&name]));
}

#[test]
fn an_architecture_that_the_pinned_index_lacks_comes_from_an_alternate() {
    let (upstream, sandbox, name) = listing(&Image::multi(&["amd64", "s390x"], "app"));
    sandbox.run("download --arch amd64").ok();
    let other = upstream.push("other:1", &Image::multi(&BOTH, "other"));
    sandbox
        .list("images", &[&format!("{{ref: '{name}', alternates: ['{other}']}}")])
        .run("download --arch arm64")
        .ok();
    upstream.forget_requests();
    sandbox.run("download --locked").ok();
    assert!(upstream.requests("/").is_empty());
    assert_eq!(sandbox.serve("").pull(&name, "amd64"), Image::single("amd64", "app").digest());
}

#[test]
fn a_shared_layer_is_fetched_once_and_a_dry_run_counts_it_once() {
    let base = noise(0, 50_000);
    let image = |seed| Image::of_layers("arm64", vec![base.clone(), noise(seed, 1000)]);
    let (upstream, sandbox, name) = listing(&image(1));
    sandbox.list("images", &[&name, &upstream.push("b:1", &image(2)), &upstream.push("c:1", &image(3))]);
    assert_eq!(sandbox.run("download --arch arm64 --dry-run --json").ok().json()["size"], 53_000);
    assert!(!sandbox.path("store").exists() && !sandbox.path("requirements/stowage.lock").exists());
    assert_eq!(sandbox.run("download --arch arm64 --json").ok().json()["size"], 53_000);
    assert_eq!(upstream.requests(&digest(&base)).len(), 1);
}

#[test]
fn tags_are_chosen_by_range_and_the_choice_is_pinned() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    for tag in ["v1.9.0", "v1.30.0", "v1.31.2", "v1.100.0", "v2.0.0-rc.1", "latest"] {
        upstream.push(&format!("app:{tag}"), &Image::single("arm64", tag));
    }
    let tags = || {
        Vec::from_iter(sandbox.names().into_keys().map(|name| name.rsplit(':').next().unwrap().to_owned()))
    };
    let choose =
        |tags: &str| sandbox.list("images", &[&format!("{{ref: '{}/app', tags: {tags}}}", upstream.host())]);
    choose("{semver: '>=1.30', latest: 2}").run("download --arch arm64").ok();
    upstream.push("app:v3.0.0", &Image::single("arm64", "v3"));
    sandbox.run("download --arch arm64 --locked").ok();
    assert_eq!(tags(), ["v1.100.0", "v1.31.2"]);
    sandbox.run("download --arch arm64 --update").ok();
    assert_eq!(tags(), ["v1.100.0", "v1.31.2", "v3.0.0"]);
    choose("{regex: '^nightly'}").run("download --arch arm64").exits(1).says("no tag matches");
    choose("{regex: '('}").run("download --arch arm64").exits(2).says("app.yml:4");
}

#[test]
fn a_sha1_pin_follows_the_same_rule_as_a_digest() {
    let (upstream, sandbox, name) = listing(&Image::single("arm64", "app"));
    let pin = |sha1: &str, more: &str| {
        sandbox.list("images", &[&format!("{{ref: '{name}', sha1: '{sha1}'{more}}}")])
    };
    let wrong = &digest("another tar")[7..47];
    pin(wrong, "").run("lock --arch arm64").ok();
    let refused = sandbox.run("download --arch arm64").exits(1).says(wrong);
    assert!(sandbox.names().is_empty());

    pin(wrong, ", allow_mismatch: true").run("download --arch arm64").ok().says("accepted");
    upstream.forget_requests();
    sandbox.run("download --arch arm64 --locked").ok();
    let found = &refused.stderr.split("found sha1:").nth(1).unwrap()[..40];
    pin(found, "").run("download --arch arm64").ok().never_says("warning");
    assert!(
        upstream.requests("/").is_empty() && !sandbox.read("requirements/stowage.lock").contains("accepted")
    );
}

#[test]
fn deep_refuses_an_arm64_image_that_holds_amd64_code() {
    let holding = |arch| {
        Image::configured("arm64", json!({"Entrypoint": ["/app"]}), vec![gzip(&tar(&[("app", &elf(arch))]))])
    };
    let (upstream, sandbox, name) = listing(&holding("amd64"));
    sandbox.run("download --arch arm64 --deep").exits(1).says("/app").says("amd64");
    assert!(sandbox.names().is_empty());
    let honest = upstream.push("honest:1", &holding("arm64"));
    sandbox
        .list("images", &[&format!("{{ref: '{name}', alternates: ['{honest}']}}")])
        .run("download --arch arm64 --deep")
        .ok();
    assert_eq!(sandbox.names()[&name], holding("arm64").digest());

    let archive = upstream.put("/tool.tar.gz", gzip(&tar(&[("bin/tool", &elf("amd64"))])));
    sandbox.list("files", &[&archive]).run("download --arch arm64 --deep").exits(1).says("bin/tool");
}

#[test]
fn an_index_that_repeats_its_children_at_every_level_is_read_once() {
    let repeat = |inner: Image, _| {
        let mut index = Image::index(vec![inner]);
        index.json["manifests"] = vec![index.json["manifests"][0].clone(); 300].into();
        index
    };
    let image = (0..4).fold(sized(100), repeat);
    let (_upstream, sandbox, name) = listing(&image);
    sandbox.run("download --arch arm64 --keep-digests").ok();
    assert_eq!(sandbox.names()[&name], image.digest());
}

#[test]
fn an_alternate_is_asked_for_the_same_build_before_its_own() {
    let image = Image::multi(&BOTH, "app");
    let (upstream, sandbox, name) = listing(&image);
    let other = Upstream::start();
    other.push_untagged("app", &image);
    let alternate = other.push("app:1", &Image::multi(&BOTH, "rebuilt"));
    upstream.spoil(&image.children[1].digest(), |_, reply| reply.flipped());
    sandbox
        .list("images", &[&format!("{{ref: '{name}', alternates: ['{alternate}']}}")])
        .run("download")
        .ok();
    assert_eq!(sandbox.names()[&name], image.digest());
}
