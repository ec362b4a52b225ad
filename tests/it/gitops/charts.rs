//! `render:` and `values:` on a listed chart.

use super::*;

fn listing(more: &str) -> Site {
    let site = Site::new();
    site.put(
        "requirements/app.yml",
        &format!("components:\n  app:\n    charts:\n      - {{repo: URL/stable, name: web, {more}}}\n"),
    );
    site
}

fn held(site: &Site) -> Vec<String> {
    site.names()
        .into_keys()
        .filter_map(|name| {
            Some(name.split_once("/web:").filter(|_| !name.starts_with("localhost"))?.1.into())
        })
        .collect()
}

#[test]
fn the_render_is_locked_so_that_no_later_run_needs_helm() {
    let site = listing("values: [../site.yaml], release: shop, namespace: sales");
    site.write("site.yaml", "tag: 2\n");
    site.with_tools("lock").ok();
    let renders = site.renders();
    assert!(
        matches!(&renders[..], [one] if one.contains("--namespace=sales") && one.contains("-- shop ")),
        "{renders:?}"
    );
    assert!(!site.path("store").exists());
    site.run("download --locked").ok();
    site.run("gc --unlisted --yes").ok();
    assert_eq!(held(&site), ["2"]);
    site.write("site.yaml", "\u{feff}tag: 2\r\n").run("preflight --store store").ok();
    site.upstream.forget_requests();
    site.with_tools("download").ok().says("Nothing new");
    assert!(site.renders().is_empty() && site.upstream.requests("/").is_empty());

    site.write("site.yaml", "tag: 3\n");
    site.red_with("--store store", "web: unresolved");
    site.run("gc --unlisted --yes").ok();
    assert_eq!(held(&site), ["2"]);
    site.with_tools("download --locked").exits(1).says("--locked forbids");
    site.with_tools("download").ok();
    site.run("gc --unlisted --yes").ok();
    site.run("preflight --store store").ok();
    assert_eq!(held(&site), ["3"]);
}

#[test]
fn another_chart_or_kubernetes_is_rendered_anew() {
    let site = listing("render: true");
    site.with_tools("download").ok();
    site.publish("/stable", &[("1.0.0", "1"), ("1.1.0", "4")]);
    site.with_tools("download --update images").ok();
    assert_eq!(site.renders().len(), 1);
    site.with_tools("download --update charts").ok();
    assert_eq!((site.renders().len(), held(&site)), (1, vec!["1".into(), "4".into()]));

    site.upstream.push("kube-apiserver:v1.33.2", &Image::multi(&["amd64", "arm64"], "api"));
    site.put("requirements/k8s.yml", "components: {kubernetes: {images: ['HOST/kube-apiserver:v1.33.2']}}");
    site.red_with("--component app", "unresolved");
    site.with_tools("download --component app").ok();
    assert!(site.renders()[0].contains("--kube-version=v1.33.2"));
    site.run("preflight").ok();
}

#[test]
fn a_chart_is_rendered_for_the_version_that_k3s_reports() {
    let site = listing("render: true");
    site.put("requirements/k8s.yml", "components: {edge: {k3s: [v1.33.9+k3s1, v1.34.3+k3s2]}}");
    site.with_tools("download --component app").ok();
    assert!(site.renders()[0].contains("--kube-version=v1.34.3+k3s2"));
}

#[test]
fn values_count_in_order_and_may_differ_by_architecture() {
    let site = listing("values: [{tag: 5}, '../${arch}.yaml']");
    site.write("amd64.yaml", "tag: 2").write("arm64.yaml", "other: 1");
    site.with_tools("download").ok();
    let listed = site.run("list --json --kind image").json();
    let arches = listed["artifacts"].as_array().unwrap().iter().map(|image| image["arches"].clone());
    assert_eq!(
        (held(&site), Vec::from_iter(arches)),
        (vec!["2".into(), "5".into()], vec![json!(["amd64"]), json!(["arm64"])])
    );
}

#[test]
fn hooks_count_and_tests_do_not() {
    let site = listing("render: true");
    let hook = |kind: &str, tag: &str| {
        site.pod(tag) + &format!("metadata: {{annotations: {{helm.sh/hook: '{kind}'}}}}\n")
    };
    let files = [
        ("values.yaml", ""),
        ("templates/a.yaml", &hook("pre-install,test", "2")),
        ("templates/b.yaml", &hook("test", "3")),
    ];
    site.upstream.put("/stable/web-1.0.0.tgz", chart("web", "1.0.0", &files));
    site.with_tools("download").ok();
    assert_eq!(held(&site), ["2"]);
    site.run("preflight --store store").ok().says("web:3 is not listed");
}

#[test]
fn a_failed_render_has_helms_words_and_the_entrys_line() {
    let site = listing("values: {tag: fail, password: hunter2}");
    site.with_tools("download").exits(1).says("app.yml:4").says("(web/templates/pod.yaml:3:9): no such tag");
    assert!(!site.read(LOCK).contains("hunter2"));
    site.red_with("--store store", "unresolved");
    site.run("download").exits(1).says("app.yml:4").says("`helm` is not on PATH");
    listing("values: {tag: hang}")
        .with_tools("download --render-timeout 0.2")
        .exits(1)
        .says("took longer than the limit");
    listing("values: [gone.yaml]")
        .with_tools("download")
        .exits(1)
        .says("app.yml:4")
        .says("there is no gone.yaml");
    listing("values: [[a]]").run("download").exits(2).says("each of `values:` is a file");
}

#[test]
fn scan_renders_a_folder_with_its_dependencies_and_says_when_values_meet_no_chart() {
    let site = Site::new();
    site.put(
        "fleet/Chart.yaml",
        "name: top\nversion: 1.0.0\ndependencies: [{name: web, version: 1.x, repository: URL/stable}]",
    );
    site.write("fleet/values.yaml", "tag: 2\nunused: {image: 'quay.io/a/never:1'}")
        .write("more.yaml", "tag: 3")
        .write("pod.yaml", site.pod("1"));
    assert_eq!(site.tags(), "2");
    let report = site
        .with_tools("scan --render fleet --values more.yaml --json")
        .ok()
        .never_says("not a full render")
        .json();
    assert!(report["images"][0]["ref"].as_str().unwrap().ends_with(":3"));
    assert_eq!(report["charts"][0]["url"], site.upstream.url("/stable/web"));
    site.run("scan pod.yaml --values more.yaml").ok().says("--values meets no chart");
    site.run("scan --render fleet").exits(1).says("`helm` is not on PATH");
}

#[test]
fn a_render_from_before_operators_were_looked_for_is_red_if_its_chart_may_have_one() {
    let site = Site::new();
    let rights = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}";
    let files = [
        ("values.yaml", "tag: 1\n"),
        ("templates/pod.yaml", &site.pod("1")),
        ("templates/rights.yaml", rights),
    ];
    site.upstream.put("/stable/web-1.0.0.tgz", chart("web", "1.0.0", &files));
    site.put("fleet/web.yaml", &release("")).with_tools("download").ok();
    let examined = site.read(LOCK);
    let old = examined.replace("    examined: true\n", "");
    site.write(LOCK, &old);
    site.with_tools("download --locked").ok();
    site.run("preflight").ok().says("did not look for operators");
    site.red_with("--store store", "render of HelmRelease apps/web: unresolved: an earlier release");
    site.with_tools("download").ok();
    assert_eq!(site.read(LOCK), examined);
    site.run("preflight --store store --fail-on warning").ok();
}

#[test]
fn a_charts_command_is_checked_from_the_lock_which_has_only_its_programs() {
    let site = Site::new();
    let layer = gzip(&tar(&[("tool", &elf("amd64"))]));
    site.upstream.push("web:7", &Image::configured("arm64", json!({}), vec![layer]));
    let command = "      command: [sh, -c, 'KEY=hunter2 /tool hunter2']\n";
    site.write("fleet/Chart.yaml", "name: web").write("fleet/values.yaml", "tag: 7");
    site.write("fleet/templates/pod.yaml", site.pod("@TAG@") + command);
    site.with_tools("download --arch arm64").exits(1).says("the command /tool is built for amd64");
    site.with_tools("download --arch arm64 --no-deep").ok();
    assert!(!site.read(LOCK).contains("hunter2"));
    site.red_with("--arch arm64 --store store", "the command /tool is built for amd64");
    site.run("download --arch arm64 --locked").exits(1).says("the command /tool is built for amd64");
}
