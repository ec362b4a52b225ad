//! What Helm is given for a chart: the answers about its cluster, its files, its dependencies and its values.

use std::os::unix::fs::symlink;

use super::*;

const OWN_CHART: &str = "chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}}";

fn folder_chart(site: &Site, folder: &str, metadata: &str, template: &str) {
    site.put(&format!("{folder}/Chart.yaml"), metadata);
    site.write(&format!("{folder}/values.yaml"), "tag: 1\n");
    site.write(&format!("{folder}/templates/a.yaml"), template);
}

/// A HelmRelease of the folder `web`, whose template has a Pod and a comment.
fn released(dependencies: &str, comment: &str) -> Site {
    let site = Site::new();
    let metadata = format!("name: top\nversion: 1.0.0\ndependencies: [{dependencies}]");
    folder_chart(&site, "web", &metadata, &format!("# {comment}\n{}", site.pod("@TAG@")));
    site.put("fleet/web.yaml", &flux("HelmRelease", "web", OWN_CHART));
    site
}

/// Makes the stand-in for Helm run a command before it prints, with the chart's folder in `$chart`.
fn before_printing(site: &Site, command: &str) {
    site.program(
        "helm",
        &include_str!("helm.sh").replace("case $tag in", &format!("{command}\ncase $tag in")),
    );
}

#[test]
fn an_add_on_that_another_hides_is_tried_alone() {
    let asks = r#"{{ if .Capabilities.APIVersions.Has "a-a.io/v1" }}{{ else if has "b.io/v1" .Capabilities.APIVersions }}"#;
    let site = released("", asks);
    before_printing(&site, "case $* in *=a-a.io/v1*) tag=2 ;; *=b.io/v1*) tag=3 ;; esac");
    assert_eq!(site.tags(), "1 2 3");
    assert_eq!(site.renders().len(), 4);
}

#[test]
fn an_upgrade_that_fails_is_a_finding_only_if_it_may_decide_an_image() {
    let site = released("", "");
    before_printing(&site, "case $* in *--is-upgrade*) tag=fail ;; esac");
    site.write("web/templates/secret.yaml", "# {{ if .Release.IsUpgrade }}");
    site.with_tools("download").ok();
    site.run("preflight --store store").ok();
    site.write("web/templates/job.yaml", format!("# {{{{ if not .Release.IsInstall }}}}\n{}", site.pod("1")));
    site.with_tools("download").ok();
    site.red_with(
        "--store store",
        "does not render as an upgrade, which may need other images in templates/job.yaml",
    );
}

#[test]
fn a_hidden_file_of_a_chart_counts_unless_helm_ignores_it() {
    let site = released("", "");
    before_printing(&site, r#"take "$chart/.extra/tag""#);
    site.write("web/.extra/tag", "tag: 2\n").write("web/.helmignore", ".idea/\n");
    assert_eq!(site.tags(), "2");
    site.with_tools("download").ok();
    site.write("web/.idea/state", "a").write("web/templates/.a.swp", "a").write("web/.git/HEAD", "a");
    site.run("preflight --store store").ok();
    site.write("web/.helmignore", ".idea/\na.yaml\n");
    site.red_with("--store store", "unresolved");
    site.write("web/.helmignore", ".idea/\n").write("web/.extra/tag", "tag: 3\n");
    site.red_with("--store store", "unresolved");
}

#[test]
fn each_link_to_a_folder_counts_and_a_cycle_ends() {
    let site = Site::new();
    folder_chart(&site, "fleet", "name: web\nversion: 1.0.0", &site.pod("@TAG@"));
    before_printing(&site, r#"[ -f "$chart/one/tag" ] && take "$chart/two/tag""#);
    site.write("shared/tag", "tag: 2\n");
    for link in ["fleet/one", "fleet/two", "shared/again"] {
        symlink(site.path("shared"), site.path(link)).unwrap();
    }
    assert_eq!(site.tags(), "2");
}

#[test]
fn flux_keeps_a_copy_of_another_version() {
    let site = released(
        "{name: a, version: 2.0.0, repository: 'file://../a'}, {name: b, repository: 'file://../b'}",
        "",
    );
    folder_chart(&site, "web/charts/a", "name: a\nversion: 1.0.0", &site.pod("2"));
    folder_chart(&site, "a", "name: a\nversion: 2.0.0", &site.pod("3"));
    folder_chart(&site, "b", "name: b\nversion: 1.0.0", &site.pod("4"));
    assert_eq!(site.tags(), "1 2 4");
}

#[test]
fn flux_fetches_an_alias_although_there_is_a_copy_unless_the_number_of_copies_is_right() {
    let aliased = "{name: web, alias: other, version: 1.0.0, repository: URL/stable}";
    for (more, fetches) in [("", false), (", {name: b, repository: 'file://../b'}", true)] {
        let site = released(&format!("{aliased}{more}"), "");
        folder_chart(&site, "web/charts/web", "name: web\nversion: 1.0.0", "");
        folder_chart(&site, "b", "name: b\nversion: 1.0.0", "");
        site.with_tools("download").ok();
        assert_eq!(site.read(LOCK).contains("/stable"), fetches);
    }
}

/// A Kustomization with one item of `helmCharts`. The stand-in for Kustomize prints the chart's render.
fn inflating(more: &str) -> Site {
    let site = Site::new();
    let print = r#"#!/bin/sh
while read -r key path; do
  path=${path#*\"} path=${path%%\"*}
  case $path in *render.yaml) while IFS= read -r line; do echo "$line"; done <"$3/$path" ;; esac
done <"$3/kustomization.yaml""#;
    site.program("kustomize", print);
    let item = format!("{{name: web, repo: URL/stable, version: 1.0.0, {more}}}");
    site.put("fleet/kustomization.yaml", &format!("helmCharts: [{item}]"));
    site
}

#[test]
fn kustomize_may_let_the_charts_own_values_win() {
    assert_eq!(inflating("valuesInline: {tag: 2}").tags(), "2");
    assert_eq!(inflating("valuesInline: {tag: 2}, valuesMerge: merge").tags(), "1");
    assert_eq!(inflating("valuesInline: {tag: null}").tags(), "1");
}

#[test]
fn kustomize_takes_a_copy_of_a_chart_that_is_in_the_repository() {
    let site = inflating("");
    folder_chart(&site, "fleet/charts/web-1.0.0/web", "name: web\nversion: 1.0.0", &site.pod("5"));
    assert_eq!(site.tags(), "5");
    site.write("fleet/.gitignore", "charts/\n");
    assert!(site.tags().starts_with('1'));
}

#[test]
fn a_test_hook_is_needed_if_helm_does_not_deploy_it() {
    let site = Site::new();
    site.put("fleet/a.yaml", &applying("a", "./apps", ""));
    site.write("apps/pod.yaml", site.pod("2") + "metadata: {annotations: {helm.sh/hook: test}}\n");
    site.run("download").ok();
    site.run("list").ok().says("web:2");
}

#[test]
fn a_selector_sees_the_labels_that_are_added_without_a_build() {
    let operator = "fluxcd.controlplane.io/v1";
    let pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{image: 'HOST/web:<< inputs.tag >>'}]}}";
    let spec = format!("spec: {{inputsFrom: [{{selector: {{matchLabels: {{a: b}}}}}}], resources: [{pod}]}}");
    let provider = "spec: {type: Static, defaultValues: {tag: 2}}";
    for (deployer, outer) in [
        ("commonMetadata: {labels: {a: b}}", ""),
        ("", "labels: [{pairs: {a: b}}]"),
        ("", "commonLabels: {a: b}"),
    ] {
        let site = Site::new();
        site.put(
            "fleet/a.yaml",
            &(applying("a", "./apps", deployer) + &resource(operator, "ResourceSet", "s", &spec)),
        );
        site.write("apps/kustomization.yaml", format!("resources: [base]\n{outer}"));
        site.write("apps/base/kustomization.yaml", "resources: [p.yaml]\ncommonLabels: {a: inner}");
        site.put("apps/base/p.yaml", &resource(operator, "ResourceSetInputProvider", "p", provider));
        assert_eq!(site.tags(), "2", "{deployer}{outer}");
    }
}
