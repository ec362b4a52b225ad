//! Argo CD's ApplicationSets: their generators, their templates and the clusters that they see.

use super::*;

const OURS: &str = "repoURL: 'https://git.example/fleet'";

/// A checkout with the folders `apps/1` to `apps/4`, each with a pod of that tag.
fn site() -> Site {
    let site = Site::new();
    site.write(".git/config", "[remote \"origin\"]\nurl = https://git.example/fleet\n");
    for tag in 1..=4 {
        site.write(&format!("apps/{tag}/pod.yaml"), site.pod(&tag.to_string()));
    }
    site
}

/// A set whose Applications deploy the folder `path`. `more` are further keys of its spec.
fn set(name: &str, generator: &str, path: &str, more: &str) -> String {
    let template = format!("{{metadata: {{name: web}}, spec: {{source: {{{OURS}, path: '{path}'}}}}}}");
    let spec = format!("spec: {{generators: [{generator}], template: {template}, {more}}}");
    resource("argoproj.io/v1alpha1", "ApplicationSet", name, &spec)
}

fn git(selection: &str) -> String {
    format!("{{git: {{{OURS}, revision: HEAD, {selection}}}}}")
}

fn cluster_secret(name: &str, labels: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: {{argocd.argoproj.io/secret-type: cluster, {labels}}}}}, \
         stringData: {{name: {name}, server: 'https://{name}.example'}}}}\n"
    )
}

/// Writes the lists, with these settings of Argo CD.
fn declare(site: &Site, settings: &str) {
    std::fs::remove_dir_all(site.path("requirements")).unwrap();
    site.write(
        "requirements/all.yml",
        format!("components: {{apps: {{manifests: [../fleet], argocd: {settings}}}}}"),
    );
}

/// Downloads, expects a green preflight, and returns the tags in the store.
#[track_caller]
fn downloaded(site: &Site) -> String {
    site.with_tools("download").ok();
    site.run("preflight --store store").ok();
    let names = site.run("list --kind image --format names").ok().stdout;
    Vec::from_iter(names.lines().map(|image| image.rsplit(':').next().unwrap())).join(" ")
}

#[test]
fn each_generator_gives_the_parameters_that_argo_cd_gives() {
    const GO: &str = "goTemplate: true";
    let folders = git("directories: [{path: 'apps/*'}, {path: 'apps/[34]', exclude: true}]");
    let prefixed =
        git("directories: [{path: apps/3}], pathParamPrefix: app, values: {to: '{{app.path[1]}}'}");
    let files = git("files: [{path: 'sites/*.json'}]");
    let pairs = |second: &str| format!("{{matrix: {{generators: [{files}, {second}]}}}}");
    let merge = "{merge: {mergeKeys: [id], generators: [{list: {elements: [{id: a, to: '1'}, {id: b, to: '2'}]}}, \
                 {list: {elements: [{id: b, to: '3'}, {id: c, to: '4'}]}}]}}";
    let selected = "{list: {elements: [{to: '1', on-call: {by: a}}, {to: '2', on-call: {by: b}}, {to: '3'}]}, \
                    selector: {matchExpressions: [{key: on-call.by, operator: NotIn, values: [a]}]}}";
    for (generator, path, more, tags) in [
        (folders.clone(), "{{ path }}", "", "1 2"),
        (folders, "{{ index .path.segments 0 }}/{{ .path.basename | normalize }}", GO, "1 2"),
        (prefixed, "apps/{{values.to}}", "", "3"),
        // As in `git ls-files`, the star reaches into `sites/.far/`.
        (files.clone(), "apps/{{app.folder}}", "", "1 2"),
        (git("files: [{path: sites}, {path: '*/b.json', exclude: true}]"), "apps/{{ .app.folder }}", GO, "1"),
        (pairs("{list: {elementsYaml: '{{ toYaml .more }}'}}"), "apps/{{ .to }}", GO, "3 4"),
        // The first generator of a matrix wins, and the second may use its parameters.
        (pairs("{list: {elements: [{app: {folder: '4'}}]}}"), "apps/{{ .app.folder }}", GO, "1 2"),
        (
            pairs(&git("directories: [{path: 'apps/{{app.folder}}'}], pathParamPrefix: in")),
            "{{in.path}}",
            "",
            "1 2",
        ),
        (merge.into(), "apps/{{to}}", "", "1 3"),
        (selected.into(), "apps/{{ .to }}", GO, "2 3"),
        (
            "{list: {elements: [{a: b}], template: {spec: {source: {path: apps/4}}}}}".into(),
            "apps/1",
            "",
            "4",
        ),
        (
            "{list: {elements: [{move: true}, {move: false}]}}".into(),
            "apps/1",
            "goTemplate: true, templatePatch: '{{ if .move }}spec: {source: {path: apps/3}}{{ end }}'",
            "1 3",
        ),
    ] {
        let site = site();
        site.write("apps/.hidden/pod.yaml", site.pod("5"));
        site.write("sites/a.json", r#"{"app": {"folder": 1}, "more": [{"to": "3"}]}"#);
        site.write("sites/.far/b.json", r#"[{"app": {"folder": "2"}, "more": [{"to": "4"}]}]"#);
        assert_eq!(
            site.put("fleet/set.yaml", &set("all", &generator, path, more)).tags(),
            tags,
            "{generator}"
        );
    }
}

#[test]
fn a_git_generator_reads_a_fetched_repository() {
    let site = site();
    Repository::at(&site.upstream, "/far").commit("main", &[("tags/2/README", String::new())]);
    let generator = "{git: {repoURL: URL/far, revision: main, directories: [{path: 'tags/*'}]}}";
    site.put("fleet/set.yaml", &set("all", generator, "apps/{{path.basename}}", ""));
    assert_eq!(downloaded(&site), "2");
}

#[test]
fn a_new_folder_or_file_for_a_generator_makes_the_lock_stale() {
    for (selection, first, second) in [
        ("directories: [{path: 'tags/*'}]", "tags/1/README", "tags/2/README"),
        ("files: [{path: 'tags/*/on'}]", "tags/1/on", "tags/.new/2/on"),
    ] {
        let site = site();
        site.put("fleet/chart.yaml", &release(""));
        site.put("fleet/set.yaml", &set("all", &git(selection), "apps/{{path.basename}}", ""))
            .write(first, "");
        assert_eq!(downloaded(&site), "1");
        site.write(second, "");
        assert!(site.red("--store store").iter().all(|finding| finding.contains("web:2")), "{selection}");
    }
}

#[test]
fn a_set_that_argo_cd_refuses_is_a_finding() {
    let list = "{list: {elements: [{to: '1'}]}}";
    let twice = "{list: {elements: [{to: '1'}, {to: '1'}]}}";
    for (generator, path, more, words) in [
        (format!("{{matrix: {{generators: [{list}]}}}}"), "apps/1", "", "must have two generators"),
        (
            format!("{{merge: {{mergeKeys: [to], generators: [{twice}, {list}]}}}}"),
            "apps/1",
            "",
            "same `to` twice",
        ),
        (
            format!("{{matrix: {{generators: [{list}, {}]}}}}", list.replace('1', "2")),
            "apps/1",
            "",
            "disagree about `to`",
        ),
        (
            list.into(),
            "apps/{{ .gone }}",
            "goTemplate: true, goTemplateOptions: [missingkey=error]",
            "`spec.source` cannot be filled in",
        ),
        ("{pullRequest: {}}".into(), "apps/1", "", "its `pullRequest` generator is not followed"),
    ] {
        let site = site();
        site.put("fleet/set.yaml", &set("all", &generator, path, more));
        site.red_with("", words);
    }
}

#[test]
fn with_no_known_cluster_a_source_that_is_the_same_for_all_is_followed() {
    for (path, more) in
        [("apps/{{values.to}}", ""), ("apps/{{ .values.to | replace \".\" \"\" }}", "goTemplate: true")]
    {
        let site = site();
        let name = if more.is_empty() { "{{name}}" } else { "{{ .name }}" };
        let text = set("all", &format!("{{clusters: {{values: {{to: '2', in: '{name}'}}}}}}"), path, more);
        site.put("fleet/set.yaml", &text.replace("name: web", &format!("name: 'web-{name}'")));
        assert_eq!(downloaded(&site), "2");
    }
}

#[test]
fn all_that_unknown_clusters_can_change_is_one_finding_which_the_lists_settle() {
    let staged = "{merge: {mergeKeys: [server], generators: [{clusters: {values: {to: '1'}}}, \
                  {clusters: {selector: {matchLabels: {stage: live}}, values: {to: '3'}}}]}}";
    let sets = [
        (set("a", "{clusters: {selector: {matchLabels: {stage: live}}}}", "apps/1", ""), "1"),
        (set("b", "{clusters: {}}", "apps/{{metadata.annotations.example.org/to}}", ""), "2"),
        (set("c", staged, "apps/{{values.to}}", ""), "3"),
        (
            set(
                "d",
                "{clusters: {}}",
                "apps/{{ if eq $.name \"north\" }}4{{ else }}1{{ end }}",
                "goTemplate: true",
            ),
            "4",
        ),
    ];
    let north = "{clusters: [{name: north, server: 'https://kubernetes.default.svc', labels: {stage: live}, \
                 annotations: {example.org/to: '2'}}]}";
    for (text, tag) in &sets {
        let site = site();
        site.put("fleet/set.yaml", text).with_tools("download");
        site.red_with("--store store", "Argo CD's clusters");
        declare(&site, north);
        assert_eq!(downloaded(&site), *tag);
    }
    let site = site();
    site.put("fleet/sets.yaml", &sets.map(|(text, _)| text).concat()).with_tools("download");
    site.red_with("--store store", "Argo CD's clusters");
    site.run("preflight").says(r#"labels: {stage: "live"}, annotations: {example.org/to: VALUE}"#);
    declare(&site, &north.replace("example.org/to", "other"));
    site.with_tools("download");
    site.red_with("--store store", "more of Argo CD's clusters");
}

#[test]
fn a_listed_cluster_has_no_labels_only_if_the_lists_say_so() {
    let site = site();
    site.write("fleet/pod.yaml", site.pod("1"));
    site.put("fleet/set.yaml", &set("all", "{clusters: {selector: {matchLabels: {a: b}}}}", "apps/2", ""));
    declare(&site, "{clusters: [{name: north, labels: {}}]}");
    assert_eq!(downloaded(&site), "1");
    declare(&site, "{clusters: [{name: north}]}");
    site.with_tools("download");
    site.red_with("--store store", "more of Argo CD's clusters");
}

#[test]
fn clusters_come_from_secrets_and_argo_cds_own_needs_none() {
    let site = site();
    site.put(
        "fleet/clusters.yaml",
        &(cluster_secret("north", "to: '1', live: 'yes'") + &cluster_secret("south", "to: '2'")),
    );
    let live = "{clusters: {selector: {matchExpressions: [{key: live, operator: Exists}]}}}";
    assert_eq!(site.put("fleet/set.yaml", &set("all", live, "apps/{{metadata.labels.to}}", "")).tags(), "1");
    let path = "apps/{{ if eq .name \"in-cluster\" }}4{{ else }}{{ .metadata.labels.to }}{{ end }}";
    assert_eq!(
        site.put("fleet/set.yaml", &set("all", "{clusters: {}}", path, "goTemplate: true")).tags(),
        "1 2 4"
    );
}

#[test]
fn a_sealed_cluster_has_labels_and_no_name() {
    let site = site();
    let labels = "labels: {argocd.argoproj.io/secret-type: cluster, to: '3'}";
    let sealed = format!("spec: {{template: {{metadata: {{{labels}}}}}}}");
    site.put("fleet/cluster.yaml", &resource("bitnami.com/v1alpha1", "SealedSecret", "far", &sealed));
    let generator = "{clusters: {selector: {matchLabels: {to: '3'}}}}";
    site.put("fleet/set.yaml", &set("all", generator, "apps/{{metadata.labels.to}}", ""));
    assert_eq!(downloaded(&site), "3");
    site.put("fleet/set.yaml", &set("all", generator, "apps/{{name}}", ""));
    site.red_with("--store store", "Argo CD's clusters");
    declare(&site, "{clusters: [{name: '3', labels: {to: '3'}}]}");
    assert_eq!(downloaded(&site), "3");
}

#[test]
fn a_cluster_that_a_generated_application_registers_is_not_missed() {
    let site = site();
    let generator = "{clusters: {selector: {matchExpressions: [{key: to, operator: Exists}]}}}";
    site.put(
        "fleet/all.yaml",
        &(cluster_secret("hub", "to: '1'") + &set("all", generator, "apps/{{metadata.labels.to}}", "")),
    );
    site.put("apps/1/spoke.yaml", &cluster_secret("spoke", "to: '2'")).with_tools("download");
    site.red_with("--store store", "registers a cluster");
    site.list("manifests", &["../fleet", "../apps/1/spoke.yaml"]);
    assert_eq!(downloaded(&site), "1 2");
}

#[test]
fn a_plugin_is_one_finding_until_it_is_declared() {
    let site = site();
    let text = set("all", &git("directories: [{path: 'apps/[12]'}]"), "{{path}}", "");
    site.put(
        "fleet/set.yaml",
        &text.replace("path: '{{path}}'", "path: '{{path}}', plugin: {name: with-helm}"),
    );
    for folder in ["apps/1", "apps/2"] {
        site.write(&format!("{folder}/kustomization.yaml"), "resources: [pod.yaml]");
        site.write(&format!("{folder}/unused.yaml"), site.pod("6"));
    }
    site.red_with("", "plugin with-helm");
    site.run("preflight").says("argocd: {plugins: {with-helm: kustomize}}");
    declare(&site, "{plugins: {with-helm: kustomize}}");
    assert_eq!(downloaded(&site), "1 2");
}

#[test]
fn node_config_patches_the_set_and_names_the_urls_that_come_from_elsewhere() {
    let site = site();
    let files = [
        ("app/pod.yaml", site.pod("2")),
        ("app.json", json!({"url": site.upstream.url("/far")}).to_string()),
    ];
    Repository::at(&site.upstream, "/far").commit("main", &files);
    let text = set("all", "{git: {repoURL: URL/far, files: [{path: app.json}]}}", "app", "");
    let configure = "node-config --for argocd --url https://repo.example --root out";
    for (url, paths, is_by_hand) in [
        ("URL/far", &["/spec/generators/0/git/repoURL", "/spec/template/spec/source/repoURL"][..], false),
        ("{{url}}", &["/spec/generators/0/git/repoURL"], true),
    ] {
        site.put("fleet/set.yaml", &text.replace("https://git.example/fleet", url));
        for folder in ["store", "out"] {
            let _ = std::fs::remove_dir_all(site.path(folder));
        }
        assert_eq!(downloaded(&site), "2");
        let run = site.run(configure).ok();
        assert_eq!((run.stdout + &run.stderr).contains("by hand"), is_by_hand, "{url}");
        let component =
            serde_saphyr::from_str::<Value>(&site.read("out/stowage-argocd/kustomization.yaml")).unwrap();
        let [patch] = &component["patches"].as_array().unwrap()[..] else { panic!("{component}") };
        assert_eq!([&patch["target"]["kind"], &patch["target"]["name"]], ["ApplicationSet", "all"]);
        let operations = serde_json::from_str::<Vec<Value>>(patch["patch"].as_str().unwrap()).unwrap();
        let replaced = operations.iter().filter(|operation| operation["op"] == "replace");
        assert_eq!(Vec::from_iter(replaced.map(|operation| operation["path"].as_str().unwrap())), paths);
    }
}

#[test]
fn a_folder_is_excluded_only_by_a_pattern_that_argo_cd_matches() {
    let folders = git(
        "directories: [{path: 'apps/*'}, {path: ./apps/2, exclude: true}, {path: 'apps/[!1]', exclude: true}, \
         {path: apps/4, exclude: true}]",
    );
    assert_eq!(site().put("fleet/set.yaml", &set("web", &folders, "{{path}}", "")).tags(), "1 2 3");
}

#[test]
fn a_missing_key_that_go_may_read_in_two_ways_and_a_strategic_patch_are_findings() {
    const ZERO: &str = "goTemplate: true, goTemplateOptions: [missingkey=zero]";
    let folders = git("directories: [{path: apps/1}], values: {a: b}");
    for (path, more, words) in [
        ("apps/1{{ .values.suffix }}", ZERO, "cannot be filled in"),
        ("apps/1", "goTemplate: true, templatePatch: 'spec: {source: {$patch: replace}}'", "has `$patch`"),
    ] {
        site().put("fleet/set.yaml", &set("web", &folders, path, more)).red_with("", words);
    }
    let with_default = set("web", &folders, r#"apps/1{{ .values.suffix | default "" }}"#, ZERO);
    assert_eq!(site().put("fleet/set.yaml", &with_default).tags(), "1");
}
