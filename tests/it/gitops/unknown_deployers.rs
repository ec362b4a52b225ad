//! A resource of an unknown kind that names a chart, or wraps a deployer's resource, is a finding.

use super::*;

fn custom(body: &str) -> String {
    resource("tool.example/v1", "Thing", "a", body)
}

#[test]
fn each_way_to_name_a_chart_or_to_wrap_a_deployer_is_red() {
    let inner = flux("HelmRelease", "web", "chart: {spec: {chart: web, version: 1.0.0}}").replace('\n', "");
    let artifact = flux("OCIRepository", "web", "ref: {tag: v2}").replace('\n', "");
    for (spec, words) in [
        ("chart: {name: web, version: 1.0.0}".to_owned(), "names the chart web 1.0.0, and"),
        ("addons: [{chartName: r/web, chartVersion: '2'}]".to_owned(), "the chart r/web 2"),
        ("helm_charts: [{name: web, version: '3'}]".to_owned(), "the chart web 3"),
        ("chart: web, repoURL: 'https://charts.example'".to_owned(), "the chart web,"),
        ("chart: web-4.tgz".to_owned(), "the chart web-4.tgz"),
        (format!("objects: [{inner}]"), "the HelmRelease web, the chart web 1.0.0"),
        (format!("manifest: {artifact}"), "the OCIRepository web v2"),
        (format!("template: '{{{{ if .on }}}} {inner}'"), "the HelmRelease in a text with the hash"),
    ] {
        let site = Site::new();
        site.write("fleet/a.yaml", custom(&format!("spec: {{{spec}}}")))
            .write("fleet/pod.yaml", site.pod("1"));
        site.run("download").ok();
        site.red_with("--store store", words);
    }
}

#[test]
fn a_resource_that_only_describes_or_refers_to_one_is_no_finding() {
    let site = Site::new();
    let named = "{chart: web, version: 1.0.0}";
    let all = [
        custom(&format!(
            "spec: {{podLabels: {named}, selector: {named}, template: {{metadata: {{labels: {named}}}}}}}"
        )),
        custom(&format!("spec: {{version: '1', chart: ''}}, status: {named}")),
        custom("spec: {panels: [{chart: pie, name: load}], name: web, version: '1'}"),
        custom("spec: {target: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, name: web}}"),
        custom(
            "spec: {rules: [{match: {kinds: [HelmRelease]}, pattern: {spec: {chart: {spec: {version: '?*'}}}}}]}",
        ),
        custom(&format!("spec: {{versions: [{{schema: {{default: {named}}}}}]}}")),
        resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", &format!("spec: {named}")),
        resource("v1", "ConfigMap", "a", &format!("data: {named}")),
    ];
    site.put("fleet/all.yaml", &all.concat()).write("fleet/pod.yaml", site.pod("1"));
    site.run("download").ok();
    site.run("preflight --store store").ok();
}
