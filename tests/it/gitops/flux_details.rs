//! Corners of Flux in which a likely reading of the files is not what the cluster does.

use super::*;

const FROM_SECRET: &str = "postBuild: {substituteFrom: [{kind: Secret, name: site}]}";
const UNKNOWN: &str = "the value of X is not known";

/// A site whose Kustomization applies `text`, with variables from the Secret `site`.
fn site_applying(text: &str) -> Site {
    let site = Site::new();
    site.put("fleet/apps.yaml", &applying("apps", "./apps", FROM_SECRET));
    site.put("apps/all.yaml", text).write("fleet/pod.yaml", site.pod("1"));
    site
}

fn pod(tag: &str, more: &str) -> String {
    resource("v1", "Pod", "p", &format!("spec: {{containers: [{{image: \"HOST/web:{tag}\"}}], {more}}}"))
}

/// A release of the chart in the folder `web`, with more keys in the chart's spec and in its own.
fn local_release(chart: &str, more: &str) -> String {
    let source = "sourceRef: {kind: GitRepository, name: flux-system}";
    flux("HelmRelease", "web", &format!("chart: {{spec: {{chart: web, {source}, {chart}}}}}, {more}"))
}

fn write_chart(site: &Site, template: &str) {
    site.write("web/Chart.yaml", "name: web\nversion: 1.0.0\n").write("web/values.yaml", "tag: 1\n");
    site.write("web/templates/pod.yaml", template);
}

fn resource_set(inputs: &str, template: &str) -> String {
    let spec = format!("spec: {{inputs: [{inputs}], resourcesTemplate: '{}'}}", template.trim());
    resource("fluxcd.controlplane.io/v1", "ResourceSet", "set", &spec)
}

#[track_caller]
fn assert_one_finding(site: &Site, words: &str) {
    site.with_tools("download").ok();
    site.red_with("--store store", words);
}

#[track_caller]
fn assert_green(site: &Site) {
    site.with_tools("download").ok().never_says("warning");
    site.run("preflight --store store").ok();
}

#[test]
fn variables_that_multiply_each_other_stop_at_a_limit() {
    let site = Site::new();
    let nested = "${A//x/".repeat(6) + "x" + &"}".repeat(6);
    let variables = format!("postBuild: {{substitute: {{A: {}}}}}", "x".repeat(60));
    site.put("fleet/apps.yaml", &applying("apps", "./apps", &variables));
    site.put("apps/pod.yaml", &pod("1", &format!("hostname: '{nested}'")));
    assert_one_finding(&site, "the limit of 4 MiB");
}

#[test]
fn a_secret_that_a_parent_substitutes_is_hidden_in_the_error_of_its_child() {
    let site = site_applying(&resource_set("{word: '${WORD}'}", "<< fail inputs.word >>"));
    site.put("fleet/secret.yaml", &resource("v1", "Secret", "site", "stringData: {WORD: swordfish}"));
    site.with_tools("download").says("***").never_says("swordfish");
}

#[test]
fn a_secret_that_is_substituted_into_a_missing_path_stays_out_of_the_lock() {
    for value in ["swordfish".to_owned(), "swordfish".repeat(40)] {
        let site = site_applying(&applying("child", "'./${WORD}'", ""));
        site.put(
            "fleet/secret.yaml",
            &resource("v1", "Secret", "site", &format!("stringData: {{WORD: {value}}}")),
        );
        site.with_tools("download").never_says("swordfish");
        site.run("preflight --store store").exits(1).never_says("swordfish");
        assert!(!site.read(LOCK).contains("swordfish"), "{}", site.read(LOCK));
    }
}

#[test]
fn a_hook_counts_in_both_forms_if_the_release_names_no_strategy() {
    let site = Site::new();
    write_chart(&site, &(site.pod("2") + "metadata: {annotations: {helm.sh/hook: pre-install}}\n"));
    site.program("kustomize", &format!("#!/bin/sh\necho '{}'", site.pod("3")));
    let renderers = "postRenderers: [{kustomize: {images: [{name: HOST/web, newTag: '3'}]}}]";
    assert_eq!(site.put("fleet/web.yaml", &local_release("", renderers)).tags(), "2 3");
}

#[test]
fn a_hidden_variable_in_a_condition_is_a_finding_and_its_default_is_fetched() {
    let template = pod(r#"<< if eq inputs.env "prod" >>2<< else >>3<< end >>"#, "");
    let site = site_applying(&resource_set("{env: '${X:=prod}'}", &template));
    assert_one_finding(&site, UNKNOWN);
    site.run("list --why web:2").ok().says("ResourceSet");

    let printed = pod("2", "hostname: << inputs.env | quote >>");
    assert_green(&site_applying(&resource_set("{env: '${X}'}", &printed)));
}

#[test]
fn a_hidden_variable_in_the_condition_of_an_application_set_is_a_finding() {
    let path = r#"{{ if eq .env "prod" }}two{{ else }}gone{{ end }}"#;
    let source = format!("{{repoURL: 'https://git.example/fleet', path: '{path}'}}");
    let spec = format!(
        "spec: {{goTemplate: true, generators: [{{list: {{elements: [{{env: '${{X:=prod}}', note: '${{Y}}'}}]}}}}], \
         template: {{metadata: {{name: web}}, spec: {{source: {source}}}}}}}"
    );
    let site = site_applying(&resource("argoproj.io/v1alpha1", "ApplicationSet", "set", &spec));
    site.write(".git/config", "[remote \"origin\"]\nurl = https://git.example/fleet\n");
    site.write("two/pod.yaml", site.pod("2"));
    site.with_tools("download").ok().says(UNKNOWN).never_says("gone").never_says("value of Y");
}

#[test]
fn a_hidden_variable_that_is_a_whole_list_is_a_finding() {
    for text in [
        pod("1", "initContainers: '${X:=[]}'"),
        release("postRenderers: '${X:=[]}'"),
        release("valuesFrom: '${X}'"),
        applying("inner", "./inner", "images: '${X:=[]}'"),
        local_release("", "values: {tag: '${X}'}"),
    ] {
        let site = site_applying(&text);
        site.write("inner/pod.yaml", site.pod("1"));
        write_chart(&site, &(site.pod("1") + "  initContainers: @TAG@\n"));
        site.with_tools("download").ok().says(UNKNOWN);
        assert!(site.red("--store store").iter().any(|finding| finding.contains(UNKNOWN)), "{text}");
    }
    assert_green(&site_applying(&pod("1", "tolerations: '${X:=[]}'")));
}

#[test]
fn the_tests_of_a_chart_are_needed_if_a_hidden_variable_may_switch_them_on() {
    let site = site_applying(&local_release("", "test: {enable: '${X:=true}'}"));
    write_chart(&site, &(site.pod("2") + "metadata: {annotations: {helm.sh/hook: test}}\n"));
    assert_green(&site);
    assert_eq!(site.run("preflight --store store --json").ok().json()["checked"]["images"], 2);
}

#[test]
fn a_generator_copies_as_cp_does() {
    let all = "{from: '@repo/base/**', to: '@artifact/'}";
    for (copies, tags) in [
        ("{from: '@repo/base/*', to: '@artifact/'}".to_owned(), "1 2"),
        (format!("{all}, {{from: '@repo/prod/**', to: '@artifact/', exclude: ['sub/**']}}"), "2 3"),
        (format!("{all}, {{from: '@repo/prod/**', to: '@artifact/', exclude: [sub]}}"), "2 3"),
        (format!("{all}, {{from: '@repo/prod/sub/b.yaml', to: '@artifact/sub'}}"), "1 4"),
    ] {
        let site = Site::new();
        for (path, tag) in [("base/a", "1"), ("base/sub/b", "2"), ("prod/a", "3"), ("prod/sub/b", "4")] {
            site.write(&format!("{path}.yaml"), site.pod(tag));
        }
        let sources = "sources: [{alias: repo, kind: GitRepository, name: flux-system}]";
        let spec = format!("spec: {{{sources}, artifacts: [{{name: apps, copy: [{copies}]}}]}}");
        let generator = resource("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "a", &spec);
        let user = flux("Kustomization", "apps", "sourceRef: {kind: ExternalArtifact, name: apps}");
        assert_eq!(site.put("fleet/all.yaml", &(generator + &user)).tags(), tags, "{copies}");
    }
}

#[test]
fn a_value_with_a_target_path_may_set_more_keys_and_keeps_its_place_in_the_order() {
    let item = |key: &str, more: &str| format!("{{kind: ConfigMap, name: pins, valuesKey: {key}, {more}}}");
    let pins = resource("v1", "ConfigMap", "pins", "data: {two: 'x,tag=2', list: '{a}', file: 'tag: 3'}");
    for (items, tags) in [
        (item("two", "targetPath: note"), "2"),
        (item("two", "targetPath: note, literal: true"), "1"),
        (item("list", "targetPath: tag") + ", " + &item("file", ""), "3"),
        (item("list", "targetPath: 'tag[0].a'") + ", " + &item("file", ""), "3"),
    ] {
        let site = Site::new();
        site.put("fleet/web.yaml", &(release(&format!("valuesFrom: [{items}]")) + &pins));
        assert_eq!(site.tags(), tags, "{items}");
        assert!(site.renders().iter().all(|line| !line.contains("--set")));
    }
}

#[test]
fn a_symbolic_link_is_in_no_artifact() {
    let site = Site::new();
    site.put("fleet/apps.yaml", &applying("apps", "./apps", ""));
    site.write("apps/a.yaml", site.pod("1")).write("apps/b.yaml", site.pod("2"));
    site.write("common/list.yaml", "resources: [a.yaml]").write("common/c.yaml", site.pod("3"));
    std::os::unix::fs::symlink("../common/list.yaml", site.path("apps/kustomization.yaml")).unwrap();
    std::os::unix::fs::symlink("../common/c.yaml", site.path("apps/c.yaml")).unwrap();
    assert_eq!(site.tags(), "1 2");
}

#[test]
fn the_single_values_file_of_older_apis_comes_first() {
    let site = Site::new();
    let text = release("").replace("version:", "valuesFile: values.yaml, valuesFiles: [six.yaml], version:");
    assert_eq!(site.put("fleet/web.yaml", &text).tags(), "6");
}

#[test]
fn the_suffix_of_a_charts_version_is_a_finding_if_it_changes_an_image() {
    for (strategy, tag, is_finding) in
        [("Revision", "2", true), ("Revision", "1", false), ("ChartVersion", "2", false)]
    {
        let site = Site::new();
        write_chart(&site, "{{ .Chart.Version }}");
        let read = format!(
            r#"for chart; do :; done; tag=1
            while read -r line; do case $line in *+*) tag={tag};; esac; done <"$chart/Chart.yaml""#
        );
        site.program("helm", &format!("#!/bin/sh\n{read}\necho \"{}\"", site.pod("$tag")));
        site.put("fleet/web.yaml", &local_release(&format!("reconcileStrategy: {strategy}"), ""));
        if is_finding { assert_one_finding(&site, "Flux adds a suffix") } else { assert_green(&site) }
    }
}
