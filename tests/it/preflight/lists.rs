//! The lists against each other and against manifests, with no network.

use serde_json::json;

use super::{findings, missing, warnings};
use crate::scan::deployment;
use crate::support::*;

fn sides(amd64: &str, arm64: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("requirements/amd64/all.yml", format!("components:\n  {amd64}\n"));
    sandbox.write("requirements/arm64/all.yml", format!("components:\n  {arm64}\n"));
    sandbox
}

#[test]
fn rook_listed_for_amd64_and_not_for_arm64_fails_and_names_each_image() {
    let base = "base: {images: [registry.k8s.io/pause:3.10]}";
    let sandbox =
        sides(&format!("{base}\n  rook: {{images: [rook/ceph:v1.8.8, quay.io/ceph/ceph:v16.2.7]}}"), base);
    let proxy = Upstream::start();
    let mut command = sandbox.command("preflight");
    command.env("HTTPS_PROXY", proxy.url("")).env("HTTP_PROXY", proxy.url(""));
    let run = Run::of(command).exits(1);
    assert!(proxy.requests("").is_empty());
    insta::assert_snapshot!(run.stdout, @r"
    Missing for arm64:
      IMAGE                       REASON           WHERE                         DETAIL
      docker.io/rook/ceph:v1.8.8  other-arch-only  requirements/amd64/all.yml:3  listed for amd64 only
      quay.io/ceph/ceph:v16.2.7   other-arch-only  requirements/amd64/all.yml:3  listed for amd64 only

    hint: list it for arm64 too, or say `arch: [amd64]` if that is meant

    To add to the lists:

    components:
      rook:
        images:
          - docker.io/rook/ceph:v1.8.8
          - quay.io/ceph/ceph:v16.2.7

    preflight failed: 2 missing; checked 3 images for amd64, arm64 against lists
    ");
    assert_eq!(missing(&sandbox, "--arch arm64").len(), 2);
    sandbox.run("preflight --arch amd64").ok();
    sandbox.run("preflight --component base").ok();
}

#[test]
fn the_lines_to_add_mend_the_lists() {
    let sandbox = sides(
        "a: {images: [a/a:1-amd64], files: ['https://example.org/t_x86_64.tgz'],\n     \
         charts: [{repo: 'https://example.org/charts', name: web, version: '>=1.2 <2'}]}",
        "a: {}",
    );
    let report =
        sandbox.write("m.yaml", deployment("a/used:2")).run("preflight --manifests m.yaml").exits(1).stdout;
    let lines = &report[report.find("components:").unwrap()..report.find("preflight failed").unwrap()];
    assert!(lines.contains("t_aarch64.tgz") && lines.contains("a/a:1-arm64"), "{lines}");
    sandbox.write("requirements/more.yml", lines);
    assert_eq!(warnings(&sandbox, "--manifests m.yaml"), [""; 0]);
}

#[test]
fn architecture_words_fold_and_only_a_repository_without_a_common_tag_fails() {
    let sandbox = sides(
        "a: {images: [a/net:1-amd64, a/kube:1, a/kube:2, a/db:1, {ref: a/meant:1, arch: [amd64]}],\n     \
         files: ['https://example.org/x64/t_x86_64', 'https://example.org/only']}",
        "a: {images: [a/net:1-arm64, a/kube:2, a/db:2], files: ['https://example.org/arm64/t_aarch64']}",
    );
    let run = sandbox.run("preflight --json").exits(1);
    let expected = [
        "docker.io/a/db:2 amd64 other-arch-only",
        "docker.io/a/db:1 arm64 other-arch-only",
        "https://example.org/only arm64 other-arch-only",
    ];
    assert_eq!(findings(&run, "missing"), expected);
    assert_eq!(findings(&run, "warnings"), ["docker.io/a/kube:1 arm64 extra-tag"]);
}

#[test]
fn packages_on_one_side_are_one_warning_for_each_distro() {
    let sandbox =
        sides("a: {packages: {one: [x, y, z], two: [x], same: [x]}}", "a: {packages: {one: [x], same: [x]}}");
    let distro = "{type: deb, repos: [{url: 'https://example.org', trusted: true}]}";
    sandbox.write(
        "requirements/distros.yml",
        format!("distros: {{one: {distro}, two: {distro}, same: {distro}}}"),
    );
    assert_eq!(warnings(&sandbox, ""), ["one - other-arch-only", "two - other-arch-only"]);
    sandbox
        .run("preflight --fail-on warning")
        .exits(1)
        .says("arm64 lacks 2 packages (y, z)")
        .says("arm64 has no packages");
    sandbox.run("preflight --fail-on warning --arch amd64").ok();
}

#[test]
fn a_used_image_must_be_listed_for_the_clusters_architecture_whatever_the_hosts() {
    for (listed, lacking) in [("amd64", "arm64"), ("arm64", "amd64")] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("requirements/{listed}/images.txt"), "team/store:v1.8.8");
        sandbox.write("operator.yaml", deployment("team/store:v1.8.8"));
        let report = sandbox.run("preflight --manifests operator.yaml --json").exits(1).json();
        let expected = json!([{"kind": "image", "ref": "docker.io/team/store:v1.8.8", "arch": lacking,
            "reason": "not-listed", "found_in": [{"file": "operator.yaml", "line": 8}],
            "message": format!("listed for {listed} only")}]);
        assert_eq!((&report["ok"], &report["missing"]), (&json!(false), &expected));
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn an_image_meant_for_one_architecture_needs_a_workload_that_is_too() {
    let sandbox = Sandbox::new();
    sandbox.list("images", &["{ref: a/a:1, arch: [amd64]}"]).write("m.yaml", deployment("a/a:1"));
    sandbox.run("preflight --manifests m.yaml").exits(1).says("nodeSelector").never_says("To add");
    sandbox.write("m.yaml", deployment("a/a:1") + "      nodeSelector: {kubernetes.io/arch: amd64}\n");
    sandbox.run("preflight --manifests m.yaml").ok();
}

#[test]
fn names_are_matched_as_the_mirror_would_answer_them() {
    let sandbox = Sandbox::new();
    let pin = digest("pin");
    let other = digest("other");
    let pinned = format!("{{ref: a/pinned:1, digest: '{pin}'}}");
    let moved = "{ref: gcr.io/a/moved:1, alternates: [quay.io/a/moved:1]}";
    sandbox.list("images", &["quay.io/a/cni:1", "quay.io/a/twin:1", "ghcr.io/a/twin:1", moved, &pinned]);
    let check =
        |image: &str| sandbox.pipe("preflight --manifests - --strip-prefix vm:5000", deployment(image));
    for listed in
        ["quay.io/a/moved:1", "vm:5000/a/cni:1", "vm:5000/quay.io/a/twin:1", &format!("a/pinned@{pin}")]
    {
        check(listed).ok();
    }
    check("a/cni:1").exits(1).says("in no list");
    check("quay.io/a/cni:2").exits(1).says("the lists have only 1");
    check("vm:5000/a/twin:1").exits(1).says("ghcr.io/a/twin:1, quay.io/a/twin:1");
    check(&format!("a/pinned:1@{other}")).exits(1).says("digest-mismatch");
}

#[test]
fn an_unresolved_image_fails_and_so_does_one_that_an_operator_starts() {
    let sandbox = Sandbox::new();
    sandbox.list("images", &["a/operator:1"]).write("m/operator.yaml", deployment("a/operator:1"));
    sandbox.write("rules.yml", "operators: [{image: a/operator, starts: ['a/agent:${tag}']}]");
    let flags = "--manifests m --rules rules.yml --arch arm64";
    assert_eq!(missing(&sandbox, flags), ["docker.io/a/agent:1 arm64 not-listed"]);
    sandbox
        .write("m/agent.yaml", deployment("a/agent:${TAG}"))
        .list("images", &["a/operator:1", "a/agent:1"]);
    assert_eq!(missing(&sandbox, flags), ["a/agent:${TAG} arm64 not-listed"]);
    assert_eq!(warnings(&sandbox, &format!("{flags} --set TAG=1")), [""; 0]);
}

#[test]
fn waivers_are_shown_and_a_stale_one_warns() {
    let sandbox = sides("a: {images: [a/both:1, rook/ceph:v1, quay.io/a/b:1]}", "a: {images: [a/both:1]}");
    sandbox.write("requirements/w.yml", "waivers:\n  - {match: 'rook/*', reason: no storage on ARM}\n");
    assert_eq!(missing(&sandbox, ""), ["quay.io/a/b:1 arm64 other-arch-only"]);
    let passed = sandbox.run("preflight --ignore quay.io/a/b --fail-on warning").ok();
    passed
        .says("no storage on ARM (requirements/w.yml:2)")
        .says("waived: quay.io/a/b:1 for arm64")
        .says("2 waived");
    sandbox.write("requirements/w.yml", "waivers: [{match: 'rook/*', reason: r, arch: [amd64]}]");
    assert_eq!(findings(&sandbox.run("preflight --json").exits(1), "warnings"), ["rook/* - unused-waiver"]);
    sandbox.run("preflight --ignore [").exits(2).says("not a glob");
}

#[test]
fn nothing_to_check_is_an_error_and_a_pass_says_what_it_left_out() {
    let sandbox = Sandbox::new();
    sandbox.run("preflight").exits(2).says("no lists");
    sandbox
        .write("requirements/app.yml", "components: {}")
        .run("preflight")
        .exits(2)
        .says("nothing to check");
    sandbox.list("images", &["{ref: a/a:1, arch: [amd64]}"]).run("preflight --arch arm64").exits(2);
    sandbox.write("m/empty.yaml", "").run("preflight --manifests m").exits(2).says("no manifests");
    sandbox
        .run("preflight")
        .ok()
        .says("not checked:")
        .says("(--manifests)")
        .says("(--store)")
        .says("(--upstream)");
    sandbox.run("preflight --deep").exits(2).says("--store");
}

#[test]
fn the_images_of_a_components_manifests_are_compared_too() {
    let check = |amd64: &str, arm64: &str| {
        let sandbox = sides(&format!("rook: {{manifests: [../../m.yaml], {amd64}}}"), arm64);
        sandbox.write("m.yaml", deployment("team/store:v1")).run("preflight --json")
    };
    let lacking = findings(&check("", "rook: {}").exits(1), "missing");
    assert_eq!(lacking, ["docker.io/team/store:v1 arm64 other-arch-only"]);
    check("arch: [amd64]", "other: {}").ok();
    check("images: [{ref: 'team/store:v1', arch: [amd64]}]", "rook: {}").ok();
    check("", "rook: {images: [team/store:v1]}").ok();
}
