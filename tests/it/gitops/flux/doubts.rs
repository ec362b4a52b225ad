//! An input that the files hide is a finding exactly where it can change an image or a source.

use super::*;

const FROM_SECRET: &str = "postBuild: {substituteFrom: [{kind: Secret, name: site}]}";

/// A site whose Kustomization applies `text`, with variables from the Secret `site`.
fn site_applying(text: &str) -> Site {
    let site = Site::new();
    site.put("fleet/apps.yaml", &applying("apps", "./apps", FROM_SECRET));
    site.put("apps/all.yaml", text).write("fleet/pod.yaml", site.pod("1"));
    site
}

fn pod(image: &str) -> String {
    resource("v1", "Pod", "p", &format!("spec: {{containers: [{{image: '{image}'}}]}}"))
}

/// A release of the chart in the folder `web`.
fn local_release(more: &str) -> String {
    let chart = "chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}}";
    flux("HelmRelease", "web", &format!("{chart}, {more}"))
}

impl Site {
    #[track_caller]
    fn is_green(&self, flags: &str) {
        self.with_tools(&format!("download {flags}")).ok().never_says("warning");
        self.run(&format!("preflight --store store {flags}")).ok();
    }

    #[track_caller]
    fn has_one_doubt(&self, words: &str) {
        self.with_tools("download").ok().never_says("unknown");
        self.red_with("--store store", words);
    }

    /// Writes the chart `web`, and a Helm that runs `script` with the value of `mode` in `$mode`. The script
    /// may call `pod TAG`.
    fn chart_with_mode(&self, template: &str, script: &str) {
        self.write("web/Chart.yaml", "name: web").write("web/templates/a.yaml", template);
        let read = r#"for word; do case $word in --values=*) while read -r key value; do
            [ "$key" = '"mode":' ] && mode=$value; done <"${word#*=}";; esac; done"#;
        let pod = format!("pod() {{ echo \"---\n{}\"; }}", self.pod("$1"));
        self.program("helm", &format!("#!/bin/sh\n{read}\n{pod}\npod 1\n{script}\nexit 0\n"));
    }
}

#[test]
fn a_variable_that_reaches_no_image_and_no_source_is_no_finding() {
    let hidden = [
        String::new(),
        resource("v1", "Secret", "site", "data: {DOMAIN: 'ENC[AES256_GCM,data:x]'}, sops: {}"),
        resource("bitnami.com/v1alpha1", "SealedSecret", "site", "spec: {encryptedData: {DOMAIN: x}}"),
        resource(
            "external-secrets.io/v1",
            "ExternalSecret",
            "site",
            "spec: {dataFrom: [{extract: {key: a}}]}",
        ),
    ];
    for secret in hidden {
        let nested = applying("inner", "./inner", "postBuild: {substitute: {NAME: 'www.${DOMAIN}'}}");
        let site =
            site_applying(&(nested + &resource("v1", "Service", "a", "spec: {externalName: '${DOMAIN}'}")));
        site.put("inner/web.yaml", &release("values: {tag: 2, host: '${NAME}'}"))
            .put("fleet/secret.yaml", &secret);
        site.is_green("");
        assert_eq!(site.tags(), "1 2");
        // After an edit, the locked render still serves.
        site.write("fleet/more.yaml", site.pod("2")).run("preflight --store store").ok();
    }
}

#[test]
fn a_variable_that_reaches_an_image_or_a_source_is_one_finding_until_it_is_set() {
    let nested = applying("inner", "./inner", "postBuild: {substitute: {INNER: '${TAG}'}}");
    for (text, value) in [
        (pod("HOST/web:${TAG}"), "2"),
        (pod("HOST/web:${TAG:=2}"), "3"),
        (pod("${TAG}"), "HOST/web:2"),
        (resource("a.example/v1", "Agent", "a", "spec: {sidecarImage: '${TAG}'}"), "HOST/web:2"),
        (resource("a.example/v1", "Database", "a", "spec: {version: '${TAG:=2}'}"), "3"),
        (release("values: {tag: '${TAG}'}"), "2"),
        (release("values: {tag: '${TAG:=2}'}") + &pod("HOST/web:${TAG}"), "3"),
        (release("").replace("1.x", "'${TAG}'"), "1.0.0"),
        (release("").replace("URL/stable", "'URL/${TAG}'"), "stable"),
        (applying("inner", "'./${TAG}'", "postBuild: {substitute: {INNER: '2'}}"), "inner"),
        (nested, "2"),
    ] {
        let site = site_applying(&text);
        site.put("inner/pod.yaml", &pod("HOST/web:${INNER}"));
        site.has_one_doubt("Secret apps/site is in none of the files, so the value of TAG is not known");
        site.write("fleet/more.yaml", site.pod("1"));
        site.red_with("--store store", "the value of TAG is not known");
        site.is_green(&format!("--set TAG={}", value.replace("HOST", &site.upstream.host())));
    }
}

#[test]
fn a_secret_that_shows_its_keys_can_set_no_other_variable() {
    for secret in [
        resource("v1", "Secret", "site", "stringData: {KEY: 'ENC[AES256_GCM,data:x]'}, sops: {}"),
        resource("bitnami.com/v1alpha1", "SealedSecret", "site", "spec: {encryptedData: {KEY: x}}"),
        resource("external-secrets.io/v1", "ExternalSecret", "site", "spec: {data: [{secretKey: KEY}]}"),
    ] {
        let site = site_applying(&pod("HOST/web:${TAG:=2}"));
        site.put("fleet/secret.yaml", &secret).is_green("");
        site.put("fleet/secret.yaml", &secret.replace("KEY", "TAG")).has_one_doubt("the value of TAG");
    }
}

#[test]
fn a_variable_that_decides_whether_an_image_is_used_is_a_finding() {
    for (value, template, script) in [
        ("${MODE}", "", r#"[ "$mode" = false ] && pod 2"#),
        ("${MODE:=false}", "", r#"[ "$mode" = false ] || pod 2"#),
        ("${MODE:=1}", "", r#"[ "$mode" = 3 ] && pod 2"#),
        ("${MODE}", r#"{{ if eq .Values.mode "cluster" }}"#, r#"[ "$mode" = cluster ] && pod 2"#),
    ] {
        let site = site_applying(&local_release(&format!("values: {{mode: '{value}'}}")));
        site.chart_with_mode(template, script);
        site.has_one_doubt("the value of MODE is not known");
    }
}

#[test]
fn a_chart_that_refuses_a_word_where_it_wants_a_number_still_renders() {
    let site = site_applying(&local_release("values: {mode: '${REPLICAS}'}"));
    site.chart_with_mode("", "case $mode in *[!0-9]*) exit 1;; esac; pod 2");
    site.is_green("");
    assert_eq!(site.tags(), "1 2");
}

#[test]
fn hidden_values_are_a_finding_unless_their_paths_lead_to_no_image() {
    let file =
        |key: &str| format!(r#"stringData: {{values.yaml: "{key}: 'ENC[AES256_GCM,data:x]'\nsops: {{}}"}}"#);
    let at = |path: &str| {
        format!("valuesFrom: [{{kind: Secret, name: gone, optional: true, targetPath: {path}}}]")
    };
    for key in ["password", "tag"] {
        for text in [
            release(&at(key)),
            release(&format!("values: {{{key}: 'ENC[AES256_GCM,data:x]'}}")),
            release("valuesFrom: [{kind: Secret, name: s}]") + &resource("v1", "Secret", "s", &file(key)),
        ] {
            let site = site_applying(&text);
            if key == "tag" { site.has_one_doubt("the value of tag is not known") } else { site.is_green("") }
        }
    }
    site_applying(&release("valuesFrom: [{kind: Secret, name: gone, optional: true}]"))
        .has_one_doubt("Secret apps/gone is in none of the files");
}

#[test]
fn a_render_that_fails_without_a_missing_secret_adds_no_finding() {
    site_applying(&release("valuesFrom: [{kind: Secret, name: gone}], values: {tag: fail}"))
        .has_one_doubt("Secret apps/gone is in none of the files");
}

#[test]
fn a_task_gives_up_only_after_those_that_may_apply_what_it_waits_for() {
    let site = Site::new();
    let optional = "postBuild: {substituteFrom: [{kind: ConfigMap, name: pins, optional: true}]}";
    site.put("fleet/all.yaml", &(applying("a", "./apps", optional) + &applying("b", "./base", FROM_SECRET)));
    site.put("base/c.yaml", &applying("c", "./pins", FROM_SECRET));
    site.put("pins/pins.yaml", &config("ConfigMap", "pins", "TAG: '3'"));
    site.put("apps/pod.yaml", &pod("HOST/web:${TAG:=2}"));
    assert_eq!(site.tags(), "3");
}
