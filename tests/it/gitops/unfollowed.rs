//! What cannot be followed is a finding by name.

use super::*;

#[test]
fn each_is_a_warning_in_download_and_red_in_preflight_until_it_is_waived() {
    let encrypted =
        resource("v1", "Secret", "s", "stringData: {values.yaml: 'ENC[AES256_GCM,data:x]'}, sops: {}");
    let set = "spec: {generators: [{scmProvider: {}}], template: {}}";
    let cycle = applying("a", "./none", "dependsOn: [{name: b}]")
        + &applying("b", "./none", "dependsOn: [{name: c}]")
        + &applying("c", "./none", "dependsOn: [{name: a}]");
    let variables = applying("a", "./uses", "postBuild: {substituteFrom: [{kind: Secret, name: gone}]}");
    for (file, text, name, words) in [
        (
            "a.yaml",
            release("valuesFrom: [{kind: Secret, name: s}]") + &encrypted,
            "HelmRelease apps/web",
            "Secret apps/s is encrypted",
        ),
        (
            "a.yaml",
            release("valuesFrom: [{kind: ConfigMap, name: gone}]"),
            "HelmRelease apps/web",
            "ConfigMap apps/gone is in none of the files",
        ),
        (
            "a.yaml",
            release("valuesFrom: [{kind: Secret, name: s, optional: true}]")
                + &resource("external-secrets.io/v1", "ExternalSecret", "e", "spec: {target: {name: s}}"),
            "HelmRelease apps/web",
            "only the cluster can read what ExternalSecret apps/e holds",
        ),
        (
            "a.yaml",
            release("valuesFrom: [{kind: Secret, name: s, optional: true}]")
                + &resource("bitnami.com/v1alpha1", "SealedSecret", "s", "spec: {}"),
            "HelmRelease apps/web",
            "SealedSecret apps/s",
        ),
        (
            "a.yaml",
            applying("a", "./none", "").replace("flux-system", "gone"),
            "Kustomization apps/a",
            "GitRepository apps/gone is in none",
        ),
        (
            "a.yaml",
            flux("GitRepository", "flux-system", "url: URL/a, recurseSubmodules: true"),
            "GitRepository apps/flux-system",
            "submodules",
        ),
        (
            "a.yaml",
            resource("helm.cattle.io/v1", "HelmChartConfig", "rke2-canal", "spec: {}"),
            "HelmChartConfig apps/rke2-canal",
            "comes with the cluster",
        ),
        (
            "a.yaml",
            application(
                "a",
                "source: {repoURL: URL/stable, chart: web, helm: {valueFiles: [$ARGOCD_APP_REVISION.yaml]}}",
            ),
            "Application apps/a",
            "the value of $ARGOCD_APP_REVISION is not known",
        ),
        ("a.yaml", variables, "Kustomization apps/a", "the value of DOMAIN is not known"),
        ("a.yaml", applying("a", "./gone", ""), "render of Kustomization apps/a", "there is no ./gone"),
        (
            "a.yaml",
            cycle,
            "render of Kustomization apps/a",
            "Kustomization apps/a -> Kustomization apps/b -> Kustomization apps/c -> Kustomization apps/a",
        ),
        (
            "a.yaml",
            resource("argoproj.io/v1alpha1", "ApplicationSet", "all", set),
            "ApplicationSet apps/all",
            "its `scmProvider` generator is not followed",
        ),
        (
            "a.yaml",
            resource("fleet.cattle.io/v1alpha1", "GitRepo", "a", "spec: {}"),
            "GitRepo apps/a",
            "Fleet",
        ),
        (
            "a.yaml",
            resource("mirror.openshift.io/v2alpha1", "ImageSetConfiguration", "a", "mirror: {}"),
            "ImageSetConfiguration apps/a",
            "oc-mirror",
        ),
        ("fleet.yaml", "helm: {chart: a}".into(), "fleet/fleet.yaml", "Fleet"),
        (
            "helmfile.yaml.gotmpl",
            "{{ range .Values }}\nreleases: []\n{{ end }}".into(),
            "fleet/helmfile.yaml.gotmpl",
            "helmfile",
        ),
    ] {
        let site = Site::new();
        site.put(&format!("fleet/{file}"), &text)
            .write("fleet/pod.yaml", site.pod("1"))
            .write("none/README", "");
        site.put(
            "uses/a.yaml",
            &resource("v1", "Pod", "a", "spec: {containers: [{image: '${DOMAIN}/web:1'}]}"),
        );
        site.with_tools("download").ok().says(words);
        site.red_with("--store store", &format!("{name}: unresolved"));
        site.write(
            "requirements/waivers.yml",
            format!("waivers: [{{match: '{name}', reason: Listed by hand.}}]"),
        );
        site.run("preflight --store store").ok().says("waived");
    }
}

#[test]
fn a_fetched_source_cannot_lead_to_a_file_outside_itself() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/a");
    let outside = site.path("outside.yaml").display().to_string();
    site.write("outside.yaml", site.pod("2"));
    let all = flux("GitRepository", "a", "url: URL/a, ref: {branch: main}")
        + &flux("Kustomization", "a", "sourceRef: {kind: GitRepository, name: a}");
    for file in [
        ("link.yaml", format!("-> {outside}")),
        ("kustomization.yaml", format!("resources: [{}{outside}]", "../".repeat(20))),
    ] {
        repository.commit("main", &[file]);
        site.put("fleet/all.yaml", &all)
            .with_tools("scan --render fleet")
            .exits(1)
            .says("leads out of the source")
            .never_says("web:2");
    }
}

#[test]
fn a_source_that_is_gone_fails_the_download_once_unless_it_is_waived() {
    let site = Site::new();
    site.put("fleet/web.yaml", &release("")).write("fleet/pod.yaml", site.pod("1"));
    site.upstream.remove("/stable/");
    site.with_tools("download").exits(1).says("fleet/web.yaml");
    assert_eq!(site.upstream.requests("/stable/").len(), 1);
    site.write("requirements/waivers.yml", "waivers: [{match: '*/web*', reason: Not in use.}]");
    site.with_tools("download").ok();
}

#[test]
fn a_waiver_leaves_a_scanned_image_out_of_download() {
    let site = Site::new();
    site.write("fleet/a.yaml", site.pod("1"))
        .write("fleet/b.yaml", site.pod("1").replace("/web:", "/windows:"));
    site.run("download").exits(1);
    site.write("requirements/waivers.yml", "waivers: [{match: '*/windows', reason: No such nodes.}]");
    site.run("download").ok().says("waived, and left out");
    site.run("preflight --store store").ok();
}

#[test]
fn a_waiver_of_what_a_release_hides_does_not_cover_changed_values() {
    let site = Site::new();
    let put = |tag| {
        site.put(
            "fleet/web.yaml",
            &release(&format!("valuesFrom: [{{kind: Secret, name: gone}}], values: {{tag: {tag}}}")),
        )
    };
    site.write(
        "requirements/waivers.yml",
        "waivers: [{match: 'HelmRelease apps/*', reason: Only passwords.}]",
    );
    put(2).with_tools("download").ok();
    site.run("preflight --store store").ok().says("Secret apps/gone is in none");
    put(3).red_with("--store store", "render of HelmRelease apps/web: unresolved");
}

#[test]
fn what_a_render_met_is_still_a_finding_when_it_comes_from_the_lock() {
    for (file, text, words) in
        [(".gitmodules", "", "submodules"), ("web/more.yaml", "key: ENC[AES256_GCM,data:x]", "encrypted")]
    {
        let site = Site::new();
        let files = [
            ("web/Chart.yaml", "name: web".into()),
            ("web/values.yaml", "tag: 2".into()),
            ("web/templates/pod.yaml", site.pod("@TAG@")),
            (file, text.into()),
        ];
        Repository::at(&site.upstream, "/a").commit("main", &files);
        let spec = "source: {repoURL: URL/a, path: web, helm: {valueFiles: [more.yaml], ignoreMissingValueFiles: true}}";
        site.put("fleet/a.yaml", &application("a", spec)).with_tools("download").ok().says(words);
        site.write("fleet/other.yaml", site.pod("2"));
        site.red_with("--store store", words);
    }
}

#[test]
fn argo_cd_is_red_where_it_needs_git_lfs() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 1\n", 1);
    for (file, enabled, words) in [
        ("web/crds.yaml", "false", Some("crds.yaml is a Git LFS pointer")),
        ("logo.png", "true", Some("its repository has `enableLfs`")),
        ("logo.png", "false", None),
    ] {
        let site = Site::new();
        let files = [("web/pod.yaml", site.pod("2")), (file, pointer.clone())];
        Repository::at(&site.upstream, "/a").commit("main", &files);
        let secret = format!(
            "apiVersion: v1\nkind: Secret\n\
             metadata: {{name: a, labels: {{argocd.argoproj.io/secret-type: repository}}}}\n\
             stringData: {{url: 'URL/a.git', enableLfs: '{enabled}'}}\n"
        );
        site.put("fleet/secret.yaml", &secret);
        site.put("fleet/a.yaml", &application("a", "source: {repoURL: URL/a, path: web}"));
        site.with_tools("download").ok();
        if let Some(words) = words {
            site.red_with("--store store", words);
        } else {
            site.run("preflight --store store").ok();
        }
    }
}

#[test]
fn a_failed_render_does_not_show_a_secrets_value() {
    let site = Site::new();
    let secret = resource("v1", "Secret", "s", "stringData: {values.yaml: 'key: hunter2'}");
    site.program("helm", "#!/bin/sh\necho 'Error: hunter2 is too short' >&2; exit 1");
    site.put("fleet/web.yaml", &(release("valuesFrom: [{kind: Secret, name: s}]") + &secret));
    site.with_tools("download").exits(1).says("*** is too short").never_says("hunter2");
}
