//! Charts, Git tags, releases on GitHub, and the places that are never edited.

use super::*;

#[test]
fn a_chart_is_found_in_an_index_or_a_registry() {
    let world = World::new();
    world.publish(&["v1.0.0", "v1.0.1", "v1.1.0", "v2.0.0-rc.1"]);
    world.app("charts: [{repo: 'http://HOST/charts', name: web, version: 1.0.0}]");
    assert_eq!(steps(&world.only("")), ["1.0.1", "1.1.0", "-"]);

    for version in ["1.0.0", "3.0.0"] {
        world.upstream.push(&format!("team/web:{version}"), &oci_chart("web", version));
    }
    world.app("charts: [{ref: 'oci://HOST/team/web:1.0.0'}]");
    world.run("lock").ok();
    let answer = world.only("");
    assert_eq!((steps(&answer), &answer["moved"]), (["-", "-", "3.0.0"], &json!([])));
}

#[test]
fn a_range_is_judged_from_its_pin() {
    let world = World::new();
    world.publish(&["1.0.0"]);
    world.push("web", &["1.0.0"], BOTH);
    world.app(
        "charts: [{repo: 'http://HOST/charts', name: web, version: '^1'}],
        images: [{ref: HOST/web, tags: {semver: '^1'}}]",
    );
    assert_eq!(Vec::from_iter(world.answers("", 0).iter().map(doubts)), [1, 1]);
    world.run("lock").ok();
    world.publish(&["1.0.0", "1.2.0", "2.0.0"]);
    world.push("web", &["1.2.0", "2.0.0"], BOTH);
    for kind in ["charts", "images"] {
        let answer = world.only(kind);
        assert_eq!((steps(&answer), &answer["not_editable"]), (["-", "1.2.0", "2.0.0"], &json!("range")));
    }
}

#[test]
fn a_git_tag_has_newer_ones_and_a_branch_moves() {
    let world = World::new();
    let repository = Repository::at(&world.upstream, "/fleet");
    let first = repository.commit("main", &[("a", "1")]);
    repository.tag("v1.0.0", &first);
    world.app("git: [{url: 'http://HOST/fleet', refs: [v1.0.0, main]}]");
    world.run("lock").ok();
    let second = repository.commit("main", &[("a", "2")]);
    for tag in ["v1.0.1", "v1.1.0-beta.1", "v2.0.0"] {
        repository.tag(tag, &second);
    }
    world.upstream.forget_requests();
    let [branch, tag] = &world.answers("", 0)[..] else { panic!("expected two answers") };
    assert_eq!((steps(tag), &tag["moved"]), (["v1.0.1", "-", "v2.0.0"], &json!([])));
    assert_eq!([&branch["moved"][0]["pinned"], &branch["moved"][0]["now"]], [&first, &second]);
    assert_eq!(world.upstream.requests("/info/refs").len(), 1);
}

#[test]
fn a_release_on_github_has_the_tags_of_its_repository() {
    let world = World::new();
    let repository = Repository::at(&world.upstream, "/team/tool");
    let commit = repository.commit("main", &[("a", "1")]);
    for (version, arches) in [("1.0.0", BOTH), ("1.0.1", BOTH), ("1.0.2", &["amd64"][..])] {
        repository.tag(&format!("v{version}"), &commit);
        for arch in arches {
            world
                .upstream
                .put(&format!("/team/tool/releases/download/v{version}/tool_{version}_{arch}"), "tool");
        }
    }
    world.app("files: ['https://github.com/team/tool/releases/download/v1.0.0/tool_1.0.0_${arch}']");
    let answer =
        world.only(&format!("--mirrors-only --mirror https://github.com={}", world.upstream.url("")));
    assert_eq!(steps(&answer), ["v1.0.1", "-", "-"]);
    assert_eq!(passed_over(&answer), ["v1.0.2 tool_1.0.2_arm64 arm64"]);
}

#[test]
fn another_tools_list_is_reported_and_not_edited() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    let list = "apiVersion: content.hauler.cattle.io/v1\nkind: Images\nmetadata: {name: app}\n";
    world.write("requirements/app.yml", &format!("{list}spec: {{images: [{{name: 'HOST/web:1.0.0'}}]}}\n"));
    let answer = world.only("");
    assert_eq!((steps(&answer), &answer["not_editable"]), (["1.0.1", "-", "-"], &json!("other-tool")));
}

#[test]
fn a_gitops_repository_is_told_what_is_newer() {
    let world = World::new();
    world.publish(&["1.0.0", "1.1.0"]);
    world.push("shop", &["2.0.0", "2.0.1"], BOTH);
    world.write(
        "fleet/apps.yaml",
        "apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: stable, namespace: apps}
spec: {url: 'http://HOST/charts'}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: apps}
spec: {chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: stable}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec: {containers: [{name: shop, image: 'HOST/shop:2.0.0'}]}
",
    );
    world.app("manifests: [../fleet]");
    for (kind, expected) in [("charts", ["-", "1.1.0", "-"]), ("images", ["2.0.1", "-", "-"])] {
        let answer = world.only(kind);
        assert_eq!((steps(&answer), &answer["not_editable"]), (expected, &json!("gitops")));
        assert!(answer["file"].as_str().unwrap().ends_with("fleet/apps.yaml"), "{answer}");
    }
    // The release has not been rendered, so it may deploy more.
    assert_eq!(doubts(&world.only("manifests")), 1);
}
