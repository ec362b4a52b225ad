//! Flux's resources.

mod doubts;
mod sources;

use super::*;

fn config(kind: &str, name: &str, data: &str) -> String {
    resource("v1", kind, name, &format!("data: {{{data}}}"))
}

#[test]
fn a_cluster_folder_leads_to_its_charts_and_their_images_and_says_why() {
    let site = Site::new();
    site.put("fleet/apps.yaml", &applying("apps", "./apps", ""))
        .put("apps/web.yaml", &release("values: {tag: 2}"));
    site.write("apps/deep/pod.yml", site.pod("3"));
    let run = site.with_tools("download --json").ok();
    assert!(run.stdout.contains("\"fetched\"") && !run.stdout.contains("\"present\""), "{}", run.stdout);
    site.run("list --why web:2").ok().says("Kustomization apps/apps -> HelmRelease apps/web -> 127.0.0.1");
    assert_eq!(site.run("list --why web --json").json()["why"].as_array().unwrap().len(), 3);
    let server = site.serve("");
    for check in ["--store store", "--upstream", &format!("--registry {}", server.url)] {
        let report = site.run(&format!("preflight --json {check}")).ok().json();
        assert_eq!([&report["checked"]["images"], &report["checked"]["charts"]], [2, 1]);
    }

    // An edit that changes no render needs neither Helm nor a new lock.
    site.write("apps/deep/pod.yml", format!("# Two lines\n# more.\n{}", site.pod("3")));
    site.run("preflight --store store").ok();
    site.run("download --locked").ok();
    site.write("apps/new.yaml", site.pod("4"))
        .run("preflight --store store")
        .exits(1)
        .says("apps/new.yaml:5");
    site.put("apps/new.yaml", "").put("apps/web.yaml", &release("values: {tag: 5}"));
    site.red_with("--store store", "HelmRelease apps/web: unresolved");
}

#[test]
fn without_helm_the_chart_is_fetched_with_a_warning_and_preflight_is_red() {
    let site = Site::new();
    site.put("fleet/web.yaml", &release(""))
        .run("download")
        .ok()
        .says("HelmRelease apps/web: its chart is not rendered");
    assert!(site.names().keys().any(|name| name.ends_with("/stable/web:1.0.0")));
    site.red_with("--store store", "unresolved");
    site.with_tools("download").ok();
    site.run("preflight --store store").ok();
}

#[test]
fn values_count_in_fluxs_order() {
    let maps = config("ConfigMap", "a", "values.yaml: 'tag: 2', other: 'tag: 3', bare: '5'")
        + &config("Secret", "b", "values.yaml: dGFnOiA0");
    for (more, tag) in [
        ("", "1"),
        (
            "valuesFrom: [{kind: ConfigMap, name: a}, {kind: Secret, name: b, valuesKey: gone, optional: true}]",
            "2",
        ),
        ("valuesFrom: [{kind: Secret, name: b}, {kind: ConfigMap, name: a, valuesKey: other}]", "3"),
        (
            "valuesFrom: [{kind: ConfigMap, name: a, valuesKey: bare, targetPath: tag}, {kind: Secret, name: b}]",
            "4",
        ),
        (
            "valuesFrom: [{kind: Secret, name: b}, {kind: ConfigMap, name: a, valuesKey: bare, targetPath: tag}]",
            "5",
        ),
        ("values: {tag: 6}, valuesFrom: [{kind: Secret, name: b}]", "6"),
    ] {
        assert_eq!(
            Site::new().put("fleet/web.yaml", &release(more)).put("fleet/values.yaml", &maps).tags(),
            tag,
            "{more}"
        );
    }
    let site = Site::new();
    assert_eq!(
        site.put(
            "fleet/web.yaml",
            &release("targetNamespace: shop").replace("version:", "valuesFiles: [six.yaml], version:")
        )
        .tags(),
        "6"
    );
    assert!(site.renders()[0].contains("-- shop-web "));
}

#[test]
fn each_cluster_of_a_repository_fills_in_its_own_variables() {
    let site = Site::new();
    for (cluster, tag) in [("east", "2"), ("west", "3")] {
        site.put(
            &format!("fleet/{cluster}/apps.yaml"),
            &applying("apps", "./base", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
        );
        site.put(
            &format!("fleet/{cluster}/vars.yaml"),
            &config("ConfigMap", "vars", &format!("TAG: '{tag}'")),
        );
    }
    site.put("fleet/base/web.yaml", &release("values: {tag: '${TAG}'}"))
        .write("fleet/base/pod.yaml", site.pod("${OTHER:=4}"));
    assert_eq!(site.tags(), "2 3 4");
}

#[test]
fn git_and_oci_sources_are_fetched_followed_and_pinned() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/team/addons");
    let files = |tag: &str| {
        [
            ("deploy/pod.yaml", site.pod(tag)),
            ("chart/Chart.yaml", "name: c".into()),
            ("chart/values.yaml", "tag: 3".into()),
            ("chart/templates/a.yaml", site.pod("@TAG@")),
        ]
    };
    repository.commit("main", &files("2"));
    let layer = gzip(&tar(&[("pod.yaml", site.pod("4").as_bytes())]));
    site.upstream.push(
        "bundle:1.2.0",
        &artifact(
            ("application/vnd.cncf.flux.config.v1+json", "{}"),
            ("application/vnd.cncf.flux.content.v1.tar+gzip", &layer),
        ),
    );
    site.upstream.push("charts/web:2.0.0", &oci_chart_of("web", "2.0.0", &site.chart("2.0.0", "5")));
    let all = [
        flux("GitRepository", "addons", "url: URL/team/addons, ref: {branch: main}"),
        flux("OCIRepository", "bundle", "url: 'oci://HOST/bundle', ref: {semver: '>=1'}"),
        flux("OCIRepository", "chart", "url: 'oci://HOST/charts/web', ref: {tag: 2.0.0}"),
        flux("Kustomization", "a", "sourceRef: {kind: GitRepository, name: addons}, path: deploy"),
        flux("Kustomization", "b", "sourceRef: {kind: OCIRepository, name: bundle}"),
        flux(
            "HelmRelease",
            "c",
            "chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: addons}}}",
        ),
        flux("HelmRelease", "d", "chartRef: {kind: OCIRepository, name: chart}"),
    ];
    assert_eq!(site.put("fleet/all.yaml", &all.concat()).tags(), "2 3 4 5");
    site.with_tools("lock").ok();
    repository.commit("main", &files("6"));
    site.run("download --locked").ok();
    site.run("gc --unlisted --yes").ok();
    let report = site.run("preflight --store store --json").ok().json();
    assert_eq!(["images", "charts", "git"].map(|kind| &report["checked"][kind]), [5, 1, 1]);
    assert!(!site.names().keys().any(|name| name.ends_with("web:6")));
    site.with_tools("download --update addons").ok();
    assert!(site.names().keys().any(|name| name.ends_with("web:6")));
}

#[test]
fn the_scanned_repository_stands_for_its_own_url_but_not_for_its_tags() {
    let site = Site::new();
    site.write(".git/config", "[remote \"origin\"]\n\turl = git@git.example:Team/fleet.git\n")
        .write("apps/pod.yaml", site.pod("2"));
    let source = |revision: &str| {
        flux("GitRepository", "ours", &format!("url: 'https://git.example/team/fleet', ref: {{{revision}}}"))
            + &flux("Kustomization", "apps", "sourceRef: {kind: GitRepository, name: ours}, path: ./apps")
    };
    assert_eq!(site.put("fleet/all.yaml", &source("branch: main")).tags(), "2");
    let report = site.put("fleet/all.yaml", &source("tag: v1")).run("scan fleet --json").ok().json();
    assert_eq!((&report["git"][0]["version"], &report["images"]), (&json!("refs/tags/v1"), &json!([])));
}

#[test]
fn a_generated_artifact_is_put_together_from_its_copies() {
    let site = Site::new();
    let spec = "spec: {sources: [{alias: repo, kind: GitRepository, name: flux-system}], \
                artifacts: [{name: apps, copy: [{from: '@repo/apps/**', to: '@artifact/all/', exclude: ['old.*']}]}]}";
    let generator = resource("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split", spec);
    site.put(
        "fleet/all.yaml",
        &(generator
            + &flux("Kustomization", "apps", "sourceRef: {kind: ExternalArtifact, name: apps}, path: ./all")),
    );
    site.write("apps/a/pod.yaml", site.pod("2")).write("apps/old.yaml", site.pod("3"));
    assert_eq!(site.tags(), "2");
}

#[test]
fn kustomize_is_given_fluxs_edits_and_is_not_needed_once_they_are_locked() {
    let site = Site::new();
    let script = format!(
        "#!/bin/sh\nwhile read -r line; do echo \"$line\"; done <\"$3/kustomization.yaml\" >\"$HOME/given\"\necho '{}'",
        site.pod("4")
    );
    site.put(
        "fleet/apps.yaml",
        &applying("apps", "./apps", "images: [{name: a, newTag: '4'}], targetNamespace: shop"),
    );
    site.write(
        "apps/kustomization.yaml",
        "resources: [../pod.yaml]\nimages: [{name: a, newTag: '2'}, {name: b}]",
    )
    .write("pod.yaml", site.pod("1"));
    site.red_with("", "neither `kustomize` nor `kubectl` is on PATH");
    site.program("kustomize", &script).with_tools("download").ok();
    let given: Value = serde_saphyr::from_str(&site.read("given")).unwrap();
    assert_eq!(
        given,
        json!({"resources": ["../pod.yaml"], "images": [{"name": "a", "newTag": "4"}, {"name": "b"}], "namespace": "shop"})
    );
    assert_eq!(Vec::from_iter(site.names().into_keys()), [format!("{}/web:4", site.upstream.host())]);
    site.run("preflight --store store").ok();
    site.write("pod.yaml", site.pod("2"));
    site.red_with("--store store", "unresolved");
}

#[test]
fn what_the_flag_led_to_stays_pinned_and_stored() {
    let site = Site::new();
    site.put("fleet/web.yaml", &release(""))
        .put("requirements/app.yml", "components: {app: {images: ['HOST/web:1']}}");
    site.with_tools("download --manifests fleet").ok();
    let lock = site.read(LOCK);
    site.run("download").ok();
    site.run("gc --unlisted --yes").ok();
    assert_eq!(site.read(LOCK), lock);
    site.red_with("--manifests fleet -r requirements --store store", "/stable/web 1.x: not-listed");
    site.run("preflight --manifests fleet --store store").ok();
}

#[test]
fn one_release_that_two_kustomizations_apply_takes_the_values_of_each() {
    let site = Site::new();
    site.put("fleet/all.yaml", &(applying("east", "./east", "") + &applying("west", "./west", "")));
    site.put("base/web.yaml", &release("valuesFrom: [{kind: ConfigMap, name: a}]"));
    for (cluster, tag) in [("east", 2), ("west", 3)] {
        site.write(&format!("{cluster}/kustomization.yaml"), "resources: [../base/web.yaml, a.yaml]");
        site.put(
            &format!("{cluster}/a.yaml"),
            &config("ConfigMap", "a", &format!("values.yaml: 'tag: {tag}'")),
        );
    }
    assert_eq!(site.tags(), "2 3");
}

#[test]
fn a_hidden_file_counts_if_it_has_a_resource() {
    let site = Site::new();
    site.put("fleet/a.yaml", &applying("a", "./apps", "")).put("apps/web.yaml", &release(""));
    site.write("apps/.sops.yaml", "creation_rules: [");
    site.with_tools("download").ok();
    site.run("preflight --store store").ok();
    site.write("apps/.pod.yaml", site.pod("2") + "metadata: {name: a}");
    site.red_with("--store store", "web:2");
}

#[test]
fn a_release_needs_what_its_chart_starts_on_an_upgrade_with_the_apis_that_it_asks_for_and_its_tests_if_they_run()
 {
    let site = Site::new();
    let asks = r#"# .Release.IsUpgrade .Capabilities.APIVersions.Has "a.io/v1/B" }} .Capabilities.APIVersions.Has "route.openshift.io/v1""#;
    let test = format!("{asks}\n{}metadata: {{annotations: {{helm.sh/hook: test}}}}\n", site.pod("2"));
    site.write("web/Chart.yaml", "name: web")
        .write("web/values.yaml", "")
        .write("web/templates/test.yaml", test);
    for runs in [false, true] {
        let chart = "chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}}";
        site.put(
            "fleet/web.yaml",
            &flux("HelmRelease", "web", &format!("{chart}, test: {{enable: {runs}}}")),
        );
        site.with_tools("download").ok();
        assert_eq!(site.run("list").stdout.contains("web:2"), runs);
        let renders = site.renders();
        assert!(
            matches!(&renders[..], [_, second, _, _] if second.contains("--api-versions=a.io/v1/B --is-upgrade --")),
            "{renders:?}"
        );
    }
}

#[test]
fn where_the_scanned_repository_is_mirrored_the_branch_that_flux_follows_must_be_listed() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/fleet");
    for branch in ["main", "old"] {
        repository.commit(branch, &[("a", branch)]);
    }
    site.put("fleet/a.yaml", &flux("GitRepository", "flux-system", "url: URL/fleet, ref: {branch: main}"));
    let list = |refs| {
        site.put(
            "requirements/git.yml",
            &format!("components: {{own: {{git: [{{url: URL/fleet, refs: [{refs}]}}]}}}}"),
        )
    };
    list("old").run("download").ok();
    site.red_with("--store store", "fleet refs/heads/main: not-listed");
    list("refs/heads/main").run("download").ok();
    site.run("preflight --store store").ok();
}
