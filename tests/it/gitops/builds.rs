//! The Kustomizations, charts and URLs under `manifests:` that no resource deploys, and the doubts in a render.

use super::*;

/// Stands in for `kustomize build`: it logs the folder's name, and prints the file `built` of the sandbox.
const KUSTOMIZE: &str = "#!/bin/sh\necho \"${3##*/}\" >>\"$HOME/builds\"\nwhile IFS= read -r line; do echo \"$line\"; done <\"$HOME/built\"";

/// The tags of `web` that the store has.
fn held(site: &Site) -> String {
    let prefix = format!("{}/web:", site.upstream.host());
    let names = site.names();
    Vec::from_iter(names.keys().filter_map(|name| name.strip_prefix(&prefix))).join(" ")
}

/// The folders that Kustomize has built since this was last asked.
fn built(site: &Site) -> BTreeSet<String> {
    let folders = site.read("builds").lines().map(str::to_owned).collect();
    site.write("builds", "");
    folders
}

fn local_chart(site: &Site, folder: &str, more: &str, template: &str) {
    site.put(&format!("{folder}/Chart.yaml"), &format!("name: top\nversion: 1.0.0\n{more}"));
    site.write(&format!("{folder}/values.yaml"), "tag: 2\nunused: {image: 'quay.io/a/never:1'}");
    site.put(&format!("{folder}/templates/a.yaml"), template);
}

#[test]
fn a_kustomization_is_built_and_later_runs_need_only_the_lock() {
    let site = Site::new();
    site.write(
        "fleet/kustomization.yaml",
        "resources: [pod.yaml]\nconfigMapGenerator: [{name: a, envs: [tag.env]}]",
    );
    site.write("fleet/pod.yaml", site.pod("1")).write("fleet/tag.env", "tag=2").write("built", site.pod("2"));
    site.run("scan fleet").ok().says("web:1").says("read and not built");
    site.red_with("", "neither `kustomize` nor `kubectl` is on PATH");

    site.program("kustomize", KUSTOMIZE).with_tools("download").ok().never_says("not built");
    assert_eq!(held(&site), "2");
    site.run("preflight --store store --fail-on warning").ok();
    site.run("download --locked").ok();
    site.run("gc --unlisted --yes").ok().never_says("keeping every image");
    site.run("export --listed -o bundle.tar").ok();
    site.run("import bundle.tar --store far").ok();
    site.run("preflight --store far").ok();

    site.write("fleet/tag.env", "tag=3").write("built", site.pod("3"));
    site.red_with("--store store", "unresolved");
    site.run("gc --unlisted --yes").exits(2).says("cannot be told");
    assert_eq!(held(&site), "2");
    site.with_tools("preflight --store store").exits(1).says("web:3");
    site.with_tools("download").ok();
    site.run("gc --unlisted --yes").ok();
    assert_eq!(held(&site), "3");
}

#[test]
fn of_bases_overlays_and_components_only_the_outermost_and_the_named_are_built() {
    let site = Site::new();
    site.program("kustomize", KUSTOMIZE).write("built", site.pod("2"));
    site.write("fleet/base/kustomization.yaml", "resources: [pod.yaml]\nnamePrefix: a");
    site.write("fleet/base/pod.yaml", site.pod("1"));
    site.write("fleet/part/kustomization.yaml", "kind: Component\npatches: [{path: patch.yaml}]");
    site.write("fleet/part/patch.yaml", site.pod("3"));
    site.write("fleet/east/kustomization.yaml", "resources: [../base]\ncomponents: [../part]");
    site.write("fleet/west/kustomization.yaml", "resources: [../base]");
    site.write("fleet/loose.yaml", site.pod("4"));
    site.with_tools("download").ok();
    assert_eq!(built(&site), ["east", "west"].map(str::to_owned).into());
    assert_eq!(held(&site), "2 4");

    site.list("manifests", &["../fleet/base", "../fleet/west"]);
    site.with_tools("download").ok();
    assert_eq!(built(&site), ["base", "west"].map(str::to_owned).into());
}

#[test]
fn a_chart_is_rendered_and_other_values_are_not_answered_from_the_lock() {
    let site = Site::new();
    local_chart(
        &site,
        "fleet/top",
        "dependencies: [{name: part, repository: 'file://../part'}]",
        &site.pod("@TAG@"),
    );
    site.write("fleet/part/Chart.yaml", "name: part").write("fleet/part/templates/a.yaml", site.pod("5"));
    site.write("fleet/library/Chart.yaml", "name: library\ntype: library");
    site.write("fleet/other.tgz", gzip(&tar(&[("notes", b"no chart")])));
    site.red_with("", "`helm` is not on PATH");
    site.with_tools("download").ok();
    assert_eq!((site.renders().len(), held(&site)), (1, "2 5".into()));
    site.run("preflight --store store --fail-on warning").ok();

    site.write("more.yaml", "tag: 3");
    site.red_with("--store store --values more.yaml", "unresolved");
    site.with_tools("preflight --store store --values more.yaml")
        .exits(1)
        .says("web:3")
        .never_says("meets no chart");
}

#[test]
fn a_chart_that_holds_its_own_lists_and_lock_does_not_outdate_that_lock() {
    let site = Site::new();
    local_chart(&site, "fleet", "", &site.pod("@TAG@"));
    site.write("fleet/lists/app.yml", "components: {app: {manifests: [..]}}");
    site.with_tools("download -r fleet/lists").ok();
    site.run("preflight -r fleet/lists --store store").ok();
}

#[test]
fn each_alias_gets_the_version_that_the_charts_lock_has_for_it() {
    let site = Site::new();
    site.publish("/stable", &[("1.0.0", "1"), ("1.1.0", "1"), ("2.0.0", "1"), ("2.1.0", "1")]);
    let items = |old: &str, new: &str| {
        let item = |version: &str| format!("{{name: web, repository: URL/stable, version: {version}}}");
        format!("dependencies: [{}, {}]", item(old), item(new))
    };
    let versions = || {
        let report = site.with_tools("scan --render fleet --json").ok().json();
        Vec::from_iter(report["charts"].as_array().unwrap().iter().map(|chart| chart["version"].clone()))
    };
    local_chart(&site, "fleet", &items("1.x, alias: old", "2.x, alias: new"), "");
    assert_eq!(versions(), ["1.x", "2.x"]);
    site.put("fleet/Chart.lock", &items("1.0.0", "2.0.0"));
    assert_eq!(versions(), ["1.0.0", "2.0.0"]);
    site.write("fleet/charts/any-name.tgz", site.chart("1.0.0", "1"));
    assert_eq!(versions(), ["2.0.0"]);
    site.put("fleet/Chart.lock", &items("1.0.0", "1.1.0"));
    site.with_tools("scan --render fleet").exits(1).says("lock is out of date for web");
}

#[test]
fn an_invalid_image_in_a_render_is_a_finding() {
    let with_variable = "{kind: Pod, spec: {containers: [{image: 'HOST/web:1', env: [{name: AGENT_IMAGE, value: 'a/agent:'}]}]}}";
    for (template, words) in [
        ("{kind: Pod, spec: {containers: [{image: '*:v2'}]}}", "*:v2"),
        ("{kind: Pod, spec: {containers: [{image: 'a/web:%!d'}]}}", "a/web:%!d"),
        (with_variable, "a/agent:"),
    ] {
        let site = Site::new();
        local_chart(&site, "fleet", "", template);
        site.with_tools("download").exits(1);
        site.red_with("--store store", words);
    }
}

#[test]
fn an_image_that_the_values_put_into_a_secret_is_needed_and_nothing_else_there_is_locked() {
    let site = Site::new();
    // The Base64 is that of `image: a/unasked:1`.
    let secret = "{kind: Secret, data: {file: aW1hZ2U6IGEvdW5hc2tlZDox}, \
                  stringData: {image: 'HOST/web:4', password: 'quay.io/hunter2:1.0'}}";
    local_chart(&site, "fleet", "", secret);
    site.put(
        "fleet/values.yaml",
        "worker: {image: {name: HOST/web, tag: 4}}\npassword: 'quay.io/hunter2:1.0'",
    );
    site.with_tools("download").ok();
    assert_eq!(held(&site), "4");
    assert!(!site.read(LOCK).contains("hunter2") && !site.read(LOCK).contains("unasked"));
}

#[test]
fn helms_own_version_of_kubernetes_is_a_finding_only_if_it_reaches_an_image() {
    let site = Site::new();
    let script = |tag: &str| {
        format!(
            "#!/bin/sh\ncase \"$*\" in *--kube-version=*) v=2 ;; *) v=1 ;; esac\necho \"{}# $v\"",
            site.pod(tag)
        )
    };
    local_chart(&site, "fleet", "", "{{ .Capabilities.KubeVersion }}");
    site.program("helm", &script("3")).with_tools("scan --render fleet").ok();
    site.program("helm", &script("$v")).with_tools("download").ok();
    site.red_with("--store store", "the version of Kubernetes decides the image");
    site.with_tools("download --kube-version 1.33.0").ok();
    site.run("preflight --store store --kube-version 1.33.0").ok();
}

#[test]
fn a_lookup_is_a_finding_only_if_it_is_called_and_reaches_an_image() {
    let site = Site::new();
    let template = |key: &str| format!("{key}: {{{{ (lookup \"v1\" \"Secret\" \"a\" \"b\").data.c }}}}");
    let runs_nothing = format!("#!/bin/sh\necho '{}'", site.pod("1"));
    // This stand-in gets to every `fail` in the template, and says its argument as Helm does.
    let runs_all = format!(
        "#!/bin/sh\nfor chart; do :; done\nread -r line <\"$chart/templates/a.yaml\"\n\
         case $line in *fail*) echo \"$line\" >&2; exit 1 ;; esac\necho '{}'",
        site.pod("1")
    );
    local_chart(&site, "fleet", "", &template("password"));
    site.program("helm", &runs_all).with_tools("scan --render fleet").ok();
    local_chart(&site, "fleet", "", &template("image"));
    site.program("helm", &runs_nothing).with_tools("scan --render fleet").ok();
    site.program("helm", &runs_all).with_tools("download").ok();
    site.red_with("--store store", "a `lookup` in templates/a.yaml can change an image");
}

#[test]
fn the_lock_answers_for_a_pinned_url_while_its_pin_and_the_variables_stay() {
    let site = Site::new();
    let url = site.upstream.put("/all.yaml", site.pod("${TAG:-2}").replace('\n', "\r\n"));
    site.put("other/images.txt", "HOST/web:6").run("download -r other --store other-store").ok();
    site.list("manifests", &[&url]).run("download").ok();
    site.upstream.forget_requests();
    site.run("preflight --fail-on warning").ok();
    site.run("preflight --store other-store").exits(1).says("web:2");
    site.run("preflight --fail-on warning --set TAG=3").exits(1).says("not checked");
    site.run("download --locked").ok();
    assert!(site.upstream.requests("/").is_empty());

    site.upstream.put("/all.yaml", site.pod("3"));
    site.run("download --update").ok();
    site.run("preflight --store other-store").exits(1).says("web:3").never_says("web:2");
}

#[test]
fn the_lock_answers_for_a_url_that_deploys_something() {
    let site = Site::new();
    site.put("release.yaml", &release("values: {tag: 3}"));
    for (path, content) in
        [("/release.yaml", site.read("release.yaml").into_bytes()), ("/web.tgz", site.chart("1.0.0", "4"))]
    {
        let url = site.upstream.put(path, content);
        site.write("fleet/pod.yaml", site.pod("1"));
        site.list("manifests", &[&url, "../fleet"]);
        site.with_tools("download").ok();
        site.run("preflight --fail-on warning").ok();
        site.write("fleet/pod.yaml", site.pod("1") + "# An edit.\n");
        site.red_with("", "what it deploys is not followed");
    }
    assert_eq!(held(&site), "1 3 4");
}
