//! Which revision of a source Flux takes, and which of its files.

use super::*;

/// A Kustomization of the folder `apps` in the repository at `/addons`, which has more keys in its spec.
fn addons(more: &str) -> String {
    flux("GitRepository", "addons", &format!("url: URL/addons, {more}"))
        + &flux("Kustomization", "a", "sourceRef: {kind: GitRepository, name: addons}, path: apps")
}

fn named_pod(site: &Site, tag: &str) -> String {
    site.pod(tag) + "metadata: {name: a}\n"
}

#[test]
fn a_branch_a_tag_a_range_and_a_short_commit_each_mean_only_that() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/addons");
    let commit = |branch, tag| repository.commit(branch, &[("apps/pod.yaml", site.pod(tag))]);
    let old = commit("main", "1");
    repository.tag("stable", &commit("main", "2"));
    repository.tag("v1.2.0", &commit("main", "3"));
    commit("stable", "4");
    commit("1.x", "5");
    for (reference, tag) in [
        (format!("commit: '{}', branch: main", &old[..8]), "1"),
        ("tag: stable, semver: 1.x".into(), "2"),
        ("semver: 1.x".into(), "3"),
        ("branch: stable".into(), "4"),
        ("name: refs/heads/1.x".into(), "5"),
    ] {
        assert_eq!(site.put("fleet/all.yaml", &addons(&format!("ref: {{{reference}}}"))).tags(), tag);
        site.run("download").ok();
        site.run("preflight --store store").ok();
    }
    site.put("fleet/all.yaml", &addons("ref: {tag: v1.2}"))
        .run("download")
        .exits(1)
        .says("no ref `refs/tags/v1.2`");
    site.put("fleet/all.yaml", &addons("ref: {commit: abcdef0}"))
        .run("download")
        .exits(1)
        .says("no ref or commit");
}

#[test]
fn the_checkout_stands_for_its_default_branch_and_its_own_and_any_other_is_fetched() {
    let commit = "1".repeat(40);
    let packed = format!("{commit} refs/remotes/origin/live\n");
    for (files, tag) in [
        (vec![("HEAD", "ref: refs/heads/main\n")], "3"),
        (vec![("HEAD", "ref: refs/heads/live\n")], "2"),
        (
            vec![
                ("HEAD", "ref: refs/heads/fix\n"),
                ("refs/remotes/origin/HEAD", "ref: refs/remotes/origin/live\n"),
            ],
            "2",
        ),
        (vec![("HEAD", &commit)], "3"),
        (vec![("HEAD", &commit), ("packed-refs", &packed)], "2"),
    ] {
        let site = Site::new();
        Repository::at(&site.upstream, "/addons").commit("live", &[("apps/pod.yaml", site.pod("3"))]);
        site.put(".git/config", "[remote \"origin\"]\nurl = URL/addons\n")
            .write("apps/pod.yaml", site.pod("2"));
        for (name, text) in &files {
            site.write(&format!(".git/{name}"), text);
        }
        assert_eq!(site.put("fleet/all.yaml", &addons("ref: {branch: live}")).tags(), tag, "{files:?}");
    }
}

#[test]
fn a_pull_requests_checkout_stands_for_the_branch_that_it_is_to_be_merged_into() {
    let site = Site::new();
    site.put(".git/config", "[remote \"origin\"]\nurl = URL/addons\n").write(".git/HEAD", "1".repeat(40));
    site.put("fleet/all.yaml", &addons("ref: {branch: live}")).write("apps/pod.yaml", site.pod("2"));
    let mut command = site.command("scan fleet");
    command.env("GITHUB_BASE_REF", "live");
    Run::of(command).ok().says("web:2");
}

#[test]
fn ignore_rules_and_a_sparse_checkout_leave_files_out() {
    for (rules, more, tags) in [
        (None, "", "1 2 3"),
        (Some((".sourceignore", "old/")), "", "1 3 4"),
        (Some(("apps/old/.sourceignore", "*.yaml")), "", "1 3 4"),
        (Some(("elsewhere/.sourceignore", "*")), "", "1 2 3 4"),
        (Some((".sourceignore", "old/")), r#"ignore: "/*\n!/apps/old/""#, "2"),
        (None, "sparseCheckout: [./apps/old]", "2"),
    ] {
        let site = Site::new();
        let pods = [
            ("apps/a.yaml", "1"),
            ("apps/old/a.yaml", "2"),
            ("apps/.made/a.yaml", "3"),
            ("apps/.github/a.yaml", "4"),
        ];
        let mut files = Vec::from_iter(pods.map(|(path, tag)| (path, named_pod(&site, tag))));
        files.extend(rules.map(|(path, text)| (path, text.to_owned())));
        Repository::at(&site.upstream, "/addons").commit("master", &files);
        assert_eq!(site.put("fleet/all.yaml", &addons(more)).tags(), tags, "{rules:?} {more}");
    }
}

#[test]
fn the_lock_notices_a_new_hidden_folder_and_a_change_of_ignore_rules() {
    let site = Site::new();
    site.put("fleet/a.yaml", &applying("a", "./apps", "")).put("apps/web.yaml", &release(""));
    site.with_tools("download").ok();
    site.put("apps/.made/pod.yaml", &named_pod(&site, "2")).red_with("--store store", "web:2");
    site.put(".sourceignore", ".made").with_tools("download").ok();
    site.run("preflight --store store").ok();
    site.put(".sourceignore", "").red_with("--store store", "web:2");
}

#[test]
fn a_missing_component_is_left_out_only_if_the_kustomization_says_so() {
    let site = Site::new();
    site.write("apps/pod.yaml", site.pod("2"));
    let put =
        |more| site.put("fleet/a.yaml", &applying("a", "./apps", &format!("components: [../gone], {more}")));
    assert_eq!(put("ignoreMissingComponents: true").tags(), "2");
    put("").with_tools("scan --render fleet").exits(1).says("../gone");
}

#[test]
fn an_artifacts_layer_is_chosen_by_its_media_type() {
    let site = Site::new();
    let layer = |tag| gzip(&tar(&[("pod.yaml", site.pod(tag).as_bytes())]));
    let config = ("application/vnd.cncf.flux.config.v1+json", "{}");
    let mut both = artifact(config, ("application/first", &layer("2")));
    let second = artifact(config, ("application/second", &layer("3")));
    both.json["layers"].as_array_mut().unwrap().push(second.json["layers"][0].clone());
    both.blobs.push(second.blobs[1].clone());
    site.upstream.push("bundle:1.x", &both);
    for (more, tag) in [("", "2"), ("layerSelector: {mediaType: application/second}", "3")] {
        let all =
            flux("OCIRepository", "bundle", &format!("url: 'oci://HOST/bundle', ref: {{tag: 1.x}}, {more}"))
                + &flux("Kustomization", "a", "sourceRef: {kind: OCIRepository, name: bundle}");
        assert_eq!(site.put("fleet/all.yaml", &all).tags(), tag);
    }
}

#[test]
fn a_target_path_beats_the_inline_values_and_both_count_where_flux_may_not_let_it() {
    let site = Site::new();
    let pins = config("ConfigMap", "pins", "tag: '5'");
    let put = |path: &str, values: &str| {
        let from =
            format!("valuesFrom: [{{kind: ConfigMap, name: pins, valuesKey: tag, targetPath: {path}}}]");
        site.put("fleet/web.yaml", &(release(&format!("{from}, values: {values}")) + &pins));
    };
    put("tag", "{tag: 2}");
    assert_eq!(site.tags(), "2 5");
    let last = r#"for word; do case $word in --values=*) read -r line <"${word#*=}";; esac; done"#;
    let script = format!("#!/bin/sh\n{last}\nline=${{line##*: }}\necho \"{}\"", site.pod("${line%%,*}"));
    site.program("helm", &script);
    put("image.tag", "{image: {tag: 2}}");
    assert_eq!(site.tags(), "5");
}

#[test]
fn a_post_renderer_does_not_change_hooks_if_the_release_says_so() {
    let site = Site::new();
    let hook = site.pod("2") + "metadata: {annotations: {helm.sh/hook: pre-install}}\n";
    site.write("web/Chart.yaml", "name: web")
        .write("web/values.yaml", "")
        .write("web/templates/hook.yaml", hook);
    site.write("web/templates/pod.yaml", site.pod("1"));
    site.program("kustomize", &format!("#!/bin/sh\necho '{}'", site.pod("3")));
    let spec = "chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}}, \
                postRenderers: [{kustomize: {images: [{name: HOST/web, newTag: '3'}]}}]";
    for (strategy, tags) in [("combined", "3"), ("nohooks", "2 3")] {
        let release = flux("HelmRelease", "web", &format!("{spec}, postRenderStrategy: {strategy}"));
        assert_eq!(site.put("fleet/web.yaml", &release).tags(), tags);
    }
}
