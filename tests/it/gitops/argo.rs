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

/// The Application `web` in the namespace that Argo CD usually runs in.
fn beside_argo_cd(spec: &str) -> String {
    application("web", spec).replace("namespace: apps", "namespace: argocd")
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
    assert_eq!(site().put("fleet/web.yaml", &beside_argo_cd(&spec)).tags(), "2");
}

#[test]
fn a_pattern_of_values_files_is_expanded_in_argo_cds_order() {
    for (files, tag) in [
        ("'$ours/env/?.yaml'", "4"),
        // A folder's own files come before those in its folders, hidden or not.
        ("'$ours/env/**/*.yaml'", "5"),
        // A file that is named by itself counts only there.
        ("$ours/env/z.yaml, '$ours/env/*.yaml'", "3"),
        ("$ours/env/a.yaml, $ours/env/z.yaml, $ours/./env/a.yaml", "4"),
        ("'s[a-z]x.yaml'", "6"),
    ] {
        let site = site();
        site.write("env/a.yaml", "tag: 3").write("env/z.yaml", "tag: 4").write("env/.more/b.yaml", "tag: 5");
        let spec = format!("sources: [{{{CHART}, helm: {{valueFiles: [{files}]}}}}, {{{OURS}, ref: ours}}]");
        assert_eq!(site.put("fleet/web.yaml", &application("web", &spec)).tags(), tag, "{files}");
    }
}

#[test]
fn a_new_file_that_a_pattern_matches_makes_the_lock_stale() {
    let site = site();
    let helm = "valueFiles: ['$ours/values/*.conf'], ignoreMissingValueFiles: true";
    let spec = format!("sources: [{{{CHART}, helm: {{{helm}}}}}, {{{OURS}, ref: ours}}]");
    site.put("fleet/web.yaml", &application("web", &spec)).with_tools("download").ok();
    site.run("preflight --store store").ok();
    site.write("values/.new.conf", "tag: 3");
    site.red_with("--store store", "Application apps/web: unresolved");
    site.put("fleet/web.yaml", &application("web", &spec.replace("true", "false").replace("conf", "gone")));
    site.red_with("--store store", "no values file matches `values/*.gone`");
}

#[test]
fn a_folder_gives_the_files_that_argo_cd_reads() {
    for (settings, tags) in [
        ("", "1"),
        ("recurse: true", "1 2 3"),
        ("recurse: true, include: '{top.yaml,in/*}'", "1 2"),
        // Two stars mean no more than one, so the slash must be there.
        ("recurse: true, exclude: '**/*.yaml'", "1"),
        ("disableExtensionFilter: true", "1 4"),
    ] {
        let site = site();
        for (file, tag) in [("top.yaml", "1"), ("in/deep/a.yaml", "2"), (".made/a.yaml", "3"), ("a.txt", "4")]
        {
            site.write(&format!("app/{file}"), site.pod(tag));
        }
        site.write("app/skipped.yaml", site.pod("5") + "# +argocd:skip-file-rendering");
        site.write("app/.ci.yml", format!("image: {}/web:6", site.upstream.host()))
            .write("app/notes.yaml", "a: [");
        let spec = format!("source: {{{OURS}, path: app, directory: {{{settings}}}}}");
        assert_eq!(site.put("fleet/web.yaml", &application("web", &spec)).tags(), tags, "{settings}");
    }
}

#[test]
fn files_in_the_folder_override_a_source() {
    let common = ("web/.argocd-source.yaml", "{path: other, helm: {parameters: [{name: tag, value: '3'}]}}");
    let own = ("web/.argocd-source-web.yaml", "helm: {parameters: null}");
    let foreign = ("web/.argocd-source-shop.yaml", "helm: {parameters: null}");
    for (overrides, tag) in [(&[common, foreign][..], "3"), (&[common, own], "2")] {
        let site = site();
        let mut files = vec![
            ("web/Chart.yaml", "name: web".to_owned()),
            ("web/values.yaml", "tag: 1".into()),
            ("web/templates/pod.yaml", site.pod("@TAG@")),
        ];
        files.extend(overrides.iter().map(|(name, text)| (*name, (*text).to_owned())));
        Repository::at(&site.upstream, "/far").commit("main", &files);
        for (name, text) in &files {
            site.write(name, text);
        }
        for repository in [OURS, "repoURL: URL/far"] {
            let spec = format!("source: {{{repository}, path: web, helm: {{values: 'tag: 2'}}}}");
            assert_eq!(site.put("fleet/web.yaml", &beside_argo_cd(&spec)).tags(), tag, "{repository}");
        }
    }
}

#[test]
fn settings_that_say_nothing_do_not_choose_the_tool() {
    let site = site();
    site.write("app/kustomization.yaml", "resources: [a.yaml]");
    site.write("app/a.yaml", site.pod("1")).write("app/b.yaml", site.pod("2"));
    for (settings, tags) in
        [("helm: {}, directory: {recurse: false}", "1"), ("directory: {include: b.yaml}", "2")]
    {
        let spec = format!("source: {{{OURS}, path: app, {settings}}}");
        assert_eq!(site.put("fleet/web.yaml", &application("web", &spec)).tags(), tags, "{settings}");
    }
}

#[test]
fn a_parameter_takes_a_file_or_variables() {
    for (helm, tag) in [
        ("fileParameters: [{name: tag, path: $ours/tag}], parameters: [{name: tag, value: '2'}]", "3"),
        ("parameters: [{name: tag, value: '${NOT_SET}4$NOR_THIS'}]", "4"),
    ] {
        let site = site();
        let spec = format!("sources: [{{{CHART}, helm: {{{helm}}}}}, {{{OURS}, ref: ours}}]");
        site.write("tag", "3");
        assert_eq!(site.put("fleet/web.yaml", &application("web", &spec)).tags(), tag, "{helm}");
    }
}

#[test]
fn an_unknown_commit_is_a_finding_only_where_it_gets_into_an_image() {
    let site = site();
    let put = |name: &str| {
        let helm = format!("parameters: [{{name: {name}, value: $ARGOCD_APP_REVISION_SHORT}}]");
        site.put("fleet/web.yaml", &application("web", &format!("source: {{{CHART}, helm: {{{helm}}}}}")))
    };
    put("note").with_tools("download").ok();
    site.run("preflight --store store").ok();
    put("tag").with_tools("download");
    site.red_with("--store store", "ARGOCD_APP_REVISION_SHORT");
    site.with_tools("download --set ARGOCD_APP_REVISION=2").ok();
    site.run("preflight --store store --set ARGOCD_APP_REVISION=2").ok();
}

#[test]
fn settings_that_are_not_followed_or_contradict_each_other_are_findings() {
    for (settings, words) in [
        ("kustomize: {kubeVersion: 1.30.0}", "`kustomize.kubeVersion` is not followed"),
        ("kustomize: {namespace: a}, directory: {recurse: true}", "both `kustomize` and `directory`"),
        ("plugin: {}", "a plugin with no name"),
    ] {
        let site = site();
        site.write("app/kustomization.yaml", "resources: []");
        site.put(
            "fleet/web.yaml",
            &application("web", &format!("source: {{{OURS}, path: app, {settings}}}")),
        );
        site.with_tools("download");
        site.red_with("--store store", words);
    }
}

#[test]
fn an_application_outside_argo_cds_namespace_has_that_in_its_name() {
    let by_variable = "valueFiles: [$ARGOCD_APP_NAME.yaml], ignoreMissingValueFiles: true";
    for (helm, file, text) in [
        ("", ".argocd-source-apps_web.yaml", "helm: {values: 'tag: 2'}"),
        (by_variable, "apps_web.yaml", "tag: 2"),
    ] {
        let site = site();
        site.write("web/Chart.yaml", "name: web").write("web/values.yaml", "tag: 1");
        site.write("web/templates/pod.yaml", site.pod("@TAG@")).write(&format!("web/{file}"), text);
        site.put(
            "fleet/web.yaml",
            &application("web", &format!("source: {{{OURS}, path: web, helm: {{{helm}}}}}")),
        );
        site.with_tools("download");
        site.red_with("--store store", "unless Argo CD runs in its namespace");
        for (namespace, image) in [("apps", "web:1"), ("argocd", "web:2")] {
            std::fs::remove_dir_all(site.path("requirements")).unwrap();
            let component = format!("{{manifests: [../fleet], argocd: {{namespace: {namespace}}}}}");
            site.write("requirements/all.yml", format!("components: {{apps: {component}}}"));
            site.with_tools("download").ok();
            site.run("preflight --store store").ok();
            assert!(site.read(LOCK).contains(image), "{file} {namespace}");
        }
    }
}

#[test]
fn common_labels_and_annotations_reach_kustomize() {
    let site = site();
    let script = "#!/bin/sh\nfor folder; do :; done\nwhile IFS= read -r line; do printf '%s\\n' \"$line\"; done \
                  <\"$folder/kustomization.yaml\" >\"$HOME/given\"\n";
    site.program("kustomize", script).write("app/pod.yaml", site.pod("1"));
    site.write(
        "app/kustomization.yaml",
        "resources: [pod.yaml]\nnamePrefix: a\ncommonAnnotations: {tag: old, other: kept}",
    );
    let settings = "commonAnnotations: {tag: $new}, commonLabels: {app: $ARGOCD_APP_NAME}";
    site.put(
        "fleet/web.yaml",
        &beside_argo_cd(&format!("source: {{{OURS}, path: app, kustomize: {{{settings}}}}}")),
    );
    site.with_tools("scan --render fleet");
    let given: Value = serde_saphyr::from_str(&site.read("given")).unwrap();
    assert_eq!(given["commonAnnotations"], json!({"tag": "$new", "other": "kept"}));
    assert_eq!(given["commonLabels"], json!({"app": "web"}));
}
