//! Argo CD's and k3s's resources.

use super::*;

const CHART: &str = "repoURL: URL/stable, chart: web, targetRevision: 1.0.0";
const OURS: &str = "repoURL: 'https://git.example/fleet.git'";

fn site() -> Site {
    let site = Site::new();
    site.write(".git/config", "[remote \"origin\"]\nurl = https://git.example/fleet\n")
        .write("values/web.yaml", "tag: 2");
    site
}

#[test]
fn values_count_in_argo_cds_order() {
    for (helm, tag) in [
        ("valueFiles: [six.yaml, $ours/values/web.yaml]", "2"),
        ("valueFiles: [$ours/values/web.yaml, six.yaml, gone.yaml], ignoreMissingValueFiles: true", "6"),
        ("values: 'tag: 3', valueFiles: [six.yaml]", "3"),
        ("values: 'tag: 3', valuesObject: {other: 1}", "1"),
        ("parameters: [{name: tag, value: '5'}], valuesObject: {tag: 4}", "5"),
    ] {
        let spec = format!("sources: [{{{CHART}, helm: {{{helm}}}}}, {{{OURS}, ref: ours}}]");
        assert_eq!(site().put("fleet/web.yaml", &application("web", &spec)).tags(), tag, "{helm}");
    }
}

#[test]
fn an_app_of_apps_ends_although_it_applies_itself() {
    let site = site();
    site.put(
        "fleet/root.yaml",
        &application(
            "root",
            &format!("source: {{{OURS}, path: fleet, directory: {{recurse: true, exclude: 'old/*'}}}}"),
        ),
    );
    site.put("fleet/more/apps.yaml", &application("apps", &format!("source: {{{OURS}, path: chart}}")));
    site.put(
        "chart/templates/app.yaml",
        &application("web", &format!("source: {{{CHART}, helm: {{valuesObject: {{tag: @TAG@}}}}}}")),
    );
    site.write("chart/Chart.yaml", "name: apps").write("chart/values.yaml", "tag: 3");
    site.with_tools("download").ok();
    assert_eq!(site.renders().len(), 2);
    site.run("list --why web:3")
        .ok()
        .says("Application apps/root -> Application apps/apps -> Application apps/web");
    site.run("preflight --store store").ok();
    site.write("chart/values.yaml", "tag: 4");
    site.red_with("--store store", "Application apps/apps: unresolved");
}

#[test]
fn a_list_generator_makes_an_application_of_each_element() {
    for (switch, name) in [("", "{{tag}}"), ("goTemplate: true,", "{{ .tag }}")] {
        let spec = format!(
            "spec: {{{switch} generators: [{{list: {{elements: [{{tag: '2'}}, {{tag: '3'}}]}}}}], template: {{metadata: {{name: 'web-{name}'}}, \
             spec: {{source: {{{CHART}, helm: {{parameters: [{{name: tag, value: '{name}'}}]}}}}}}}}}}"
        );
        assert_eq!(
            site()
                .put("fleet/set.yaml", &resource("argoproj.io/v1alpha1", "ApplicationSet", "web", &spec))
                .tags(),
            "2 3"
        );
    }
}

#[test]
fn values_count_in_k3ss_order() {
    let config = resource("helm.cattle.io/v1", "HelmChartConfig", "web", "spec: {valuesContent: 'tag: 3'}");
    for (spec, more, tag) in [
        ("repo: URL/stable, chart: web, valuesContent: 'tag: 2'", "", "2"),
        ("repo: URL/stable, chart: web, valuesContent: 'tag: 2'", &config, "3"),
        ("chart: URL/stable/web-1.0.0.tgz, set: {tag: 4}", &config, "4"),
    ] {
        let chart = resource("helm.cattle.io/v1", "HelmChart", "web", &format!("spec: {{{spec}}}"));
        assert_eq!(site().put("fleet/web.yaml", &(chart + more)).tags(), tag, "{spec}");
    }
}

#[test]
fn argo_cds_own_variables_are_filled_in() {
    let helm = "valueFiles: [$ours/values/$ARGOCD_APP_NAME.yaml], ignoreMissingValueFiles: true";
    let spec = format!("sources: [{{{CHART}, helm: {{{helm}}}}}, {{{OURS}, ref: ours}}]");
    assert_eq!(site().put("fleet/web.yaml", &application("web", &spec)).tags(), "2");
}
