use reqwest::Method;

use super::Rehearsal;
use crate::support::{Image, Server, artifact, digest, oci_chart};

const BOTH: &[&str] = &["amd64", "arm64"];

fn as_runtime(server: &Server, method: Method, path: &str) -> reqwest::blocking::Response {
    server.request(method, path).header("user-agent", "containerd/1.7.0").send().unwrap()
}

#[test]
fn a_pull_on_one_architecture_gives_the_pinned_list_for_both() {
    let it = Rehearsal::new();
    let image = Image::multi(BOTH, "one");
    let name = it.upstream.push("team/app:1", &image);
    let server = it.record();
    assert_eq!(server.pull(&name, "amd64"), image.children[0].digest());
    assert!(!server.stop().contains("No build"));
    assert_eq!(it.entries(), ["HOST/team/app:1"]);
    assert!(it.upstream.requests(&image.children[1].layer()).is_empty());
    it.site.run("preflight --store store --arch amd64").ok();

    it.upstream.push("team/app:1", &Image::multi(BOTH, "moved on"));
    assert_eq!(it.travel("--locked").pull(&name, "arm64"), image.children[1].digest());
}

#[test]
fn a_second_architecture_is_served_after_the_first_is_stored_and_after_a_restart() {
    let it = Rehearsal::new();
    let image = Image::multi(BOTH, "one");
    let name = it.upstream.push("app:1", &image);
    for (arch, child) in BOTH.iter().zip(&image.children) {
        let server = it.record();
        assert_eq!(server.pull(&name, arch), child.digest());
        server.stop();
        it.upstream.push("app:1", &Image::multi(BOTH, "moved on"));
    }
    it.site.run("preflight --store store").ok();
    it.upstream.forget_requests();
    it.record().pull(&name, "amd64");
    assert_eq!((it.upstream.requests("/").len(), it.entries().len()), (0, 1));
}

#[test]
fn an_image_without_a_build_is_named_on_the_page_at_exit_and_by_preflight() {
    let it = Rehearsal::new();
    let single = it.upstream.push("single:1", &Image::single("amd64", "a"));
    let indexed = it.upstream.push("indexed:1", &Image::multi(&["amd64"], "b"));
    let server = it.record();
    for name in [&single, &indexed] {
        server.pull(name, "amd64");
    }
    crate::support::wait_until(|| server.get("/").text().unwrap().matches("no arm64 build").count() == 2);
    let summary = server.stop();
    let again = it.record().stop();
    let report = it.site.run("preflight --store store --arch arm64 --json").exits(1).json();
    for name in [single, indexed] {
        let line = format!("{name} for arm64: it has no arm64 image, only ");
        assert!(summary.contains(&line) && again.contains(&line), "{summary}{again}");
        assert!(
            report["missing"].as_array().unwrap().iter().any(|finding| finding["ref"] == name),
            "{report}"
        );
    }
}

#[test]
fn what_was_only_probed_or_is_not_there_is_no_entry() {
    let it = Rehearsal::new();
    let shared = b"base".to_vec();
    let [pulled, read] = ["1", "2"].map(|own| Image::of_layers("amd64", vec![shared.clone(), own.into()]));
    let name = it.upstream.push("app:1", &pulled);
    it.upstream.push("app:2", &read);
    it.upstream.push("app:latest", &pulled);
    let server = it.record();
    let repository = format!("/v2/{}/app", it.segment());
    server.body(&format!("{repository}/manifests/2"));
    for path in ["manifests/latest".into(), format!("blobs/{}", digest("2"))] {
        assert_eq!(
            server.request(Method::HEAD, &format!("{repository}/{path}")).send().unwrap().status(),
            200
        );
    }
    assert!(server.get(&format!("{repository}/tags/list")).text().unwrap().contains("latest"));
    server.pull(&name, "amd64");
    for absent in ["3".into(), format!("{}.sig", pulled.digest().replace(':', "-")), digest("none")] {
        assert_eq!(server.get(&format!("{repository}/manifests/{absent}")).status(), 404);
    }
    assert!(
        server
            .stop()
            .contains(&format!("the site needs:\n  {0}/app:2\n  {0}/app:latest\n\n", it.upstream.host()))
    );
    assert_eq!(it.entries(), ["HOST/app:1"]);
    assert_eq!(it.site.read("requirements/stowage.lock").matches("digest:").count(), 1);
}

#[test]
fn a_runtime_that_has_the_content_already_still_has_its_names_recorded() {
    let it = Rehearsal::new();
    let image = Image::multi(BOTH, "one");
    it.upstream.push("app:1", &image);
    let server = it.record();
    let ns = it.upstream.host();
    for selector in ["1", &image.digest()] {
        let head = as_runtime(&server, Method::HEAD, &format!("/v2/app/manifests/{selector}?ns={ns}"));
        assert_eq!(head.headers()["docker-content-digest"], image.digest());
    }
    let layer = image.children[1].layer();
    assert_eq!(
        digest(as_runtime(&server, Method::GET, &format!("/v2/app/blobs/{layer}?ns={ns}")).bytes().unwrap()),
        layer
    );
    server.stop();
    assert_eq!(it.entries(), ["HOST/app:1".into(), format!("HOST/app@{}", image.digest())]);
    it.travel("--locked").pull(&format!("{ns}/app@{}", image.digest()), "amd64");
}

#[test]
fn listed_images_come_by_their_entries_and_those_never_pulled_are_named() {
    let it = Rehearsal::new();
    let host = it.upstream.host();
    let image = Image::multi(BOTH, "one");
    it.upstream.push("copy:1", &image);
    let [own, idle, deployed] = ["own:1", "idle:1", "deployed:1"].map(|name| it.upstream.push(name, &image));
    it.site.write(
        "pod.yaml",
        format!("{{apiVersion: v1, kind: Pod, spec: {{containers: [{{image: '{deployed}'}}]}}}}"),
    );
    let images = format!("['{own}', '{idle}', {{ref: '{host}/gone:1', alternates: ['{host}/copy:1']}}]");
    it.site.write(
        "requirements/app.yml",
        format!("components: {{app: {{images: {images}, manifests: [../pod.yaml]}}}}"),
    );
    // A name that a person has listed needs no --allow.
    let server = it.site.record("--allow 127.0.0.1:1");
    for name in [format!("{host}/gone:1"), "own:1".into(), deployed].iter() {
        server.pull(name, "arm64");
    }
    assert!(server.stop().contains(&format!("Listed, and never pulled:\n  {idle}\n\n")));
    assert_eq!(it.entries(), [""; 0]);
}

#[test]
fn what_only_the_store_has_is_recorded_as_it_was_served() {
    let it = Rehearsal::new();
    let image = Image::multi(BOTH, "one");
    let name = it.upstream.push("app:1", &image);
    it.site.write("old.txt", &name).run("download -r old.txt --lock old.lock").ok();
    it.upstream.remove("/");
    let server = it.record();
    server.pull(&name, "amd64");
    server.stop();
    assert_eq!(it.entries(), ["HOST/app:1"]);
    it.site.run("download --locked").ok();
}

#[test]
fn a_listed_check_is_made_before_anything_is_served() {
    let it = Rehearsal::new();
    let name = it.upstream.push("app:1", &Image::multi(BOTH, "one"));
    it.site.list("images", &[&format!("{{ref: '{name}', sha1: {}}}", "a".repeat(40))]);
    let refused = it.record().get(&format!("/v2/{}/app/manifests/1", it.segment()));
    assert_eq!(refused.status(), 502);
    assert!(refused.text().unwrap().contains("sha1"));
}

#[test]
fn a_tag_that_names_an_architecture_is_a_guess_for_the_other() {
    let it = Rehearsal::new();
    let [both, one] = ["both", "one"]
        .map(|name| it.upstream.push(&format!("{name}:1-amd64"), &Image::single("amd64", name)));
    let twin = it.upstream.push("both:1-arm64", &Image::single("arm64", "both"));
    let server = it.record();
    for name in [&both, &one] {
        server.pull(name, "amd64");
    }
    let summary = server.stop();
    assert_eq!(
        it.entries(),
        ["both", "one"].map(|name| format!("HOST/{name}:1-${{arch}}  # guess: only amd64 was pulled"))
    );
    assert!(summary.lines().any(|line| line.contains(&twin) && line.ends_with("arm64 (guess)")), "{summary}");
    assert!(
        summary.contains(&format!("No build:\n  {} for arm64", one.replace("amd64", "arm64"))),
        "{summary}"
    );
    let failures = it.site.run("download --json").exits(1).json()["failures"].clone();
    assert_eq!(
        (failures.as_array().unwrap().len(), &failures[0]["ref"]),
        (1, &one.replace("amd64", "arm64").into())
    );
}

#[test]
fn a_signature_that_was_pulled_travels_with_its_image() {
    let it = Rehearsal::new();
    let image = Image::multi(BOTH, "one");
    let signature = artifact(("application/vnd.oci.image.config.v1+json", "{}"), ("text/plain", b"signed"));
    let name = it.upstream.push("app:1", &image);
    let tag = format!("{}.sig", image.digest().replace(':', "-"));
    it.upstream.push(&format!("app:{tag}"), &signature);
    let paths = [format!("manifests/{tag}"), format!("blobs/{}", signature.layer())]
        .map(|path| format!("/v2/{}/app/{path}", it.segment()));
    let server = it.record();
    server.pull(&name, "amd64");
    let bodies = paths.clone().map(|path| server.body(&path));
    server.stop();
    assert_eq!(it.entries(), [r#"{ref: "HOST/app:1", referrers: true}"#]);
    let far = it.travel("--locked");
    assert_eq!(paths.map(|path| far.body(&path)), bodies);
}

#[test]
fn a_chart_in_a_registry_is_a_chart_and_any_other_artifact_an_image() {
    let it = Rehearsal::new();
    let bundle =
        artifact(("application/vnd.cncf.flux.config.v1+json", "{}"), ("application/gzip", b"manifests"));
    let mut paths = Vec::new();
    for (repository, tag, pushed) in
        [("charts/web", "1.0.0", oci_chart("web", "1.0.0")), ("fleet", "v1", bundle)]
    {
        it.upstream.push(&format!("{repository}:{tag}"), &pushed);
        let tails = [format!("manifests/{tag}"), format!("blobs/{}", pushed.layer())];
        paths.extend(tails.map(|tail| format!("/v2/{}/{repository}/{tail}", it.segment())));
    }
    let server = it.record();
    let bodies = Vec::from_iter(paths.iter().map(|path| server.body(path)));
    server.stop();
    assert_eq!(it.entries(), [r#"{ref: "oci://HOST/charts/web", version: "1.0.0"}"#, "HOST/fleet:v1"]);
    let far = it.travel("--locked");
    assert_eq!(Vec::from_iter(paths.iter().map(|path| far.body(path))), bodies);
}

#[test]
fn an_image_that_is_listed_only_for_another_architecture_is_recorded_for_the_one_that_pulled_it() {
    let it = Rehearsal::new();
    let name = it.upstream.push("app:1", &Image::multi(BOTH, "one"));
    it.site.list("images", &[&format!("{{ref: '{name}', arch: [arm64]}}")]);
    let server = it.record();
    server.pull(&name, "arm64");
    assert_eq!(it.entries(), [""; 0]);
    std::fs::remove_file(it.site.path(super::LIST)).unwrap();
    server.pull(&name, "amd64");
    server.stop();
    it.travel("--locked").pull(&name, "amd64");
}
