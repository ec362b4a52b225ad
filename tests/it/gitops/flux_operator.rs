//! The Flux Operator's `FluxInstance` and `ResourceSet`.

use super::*;

const API: &str = "fluxcd.controlplane.io/v1";

/// Publishes the operator's artifact. The source controller of each release has the next tag, from `1`.
fn publish_releases(site: &Site, name: &str, releases: &[&str], more: &[(&str, &str)]) {
    let mut files = Vec::from_iter(more.iter().map(|(path, text)| (path.to_string(), text.to_string())));
    for (index, release) in releases.iter().enumerate() {
        let tag = (index + 1).to_string();
        let pod =
            format!("{{spec: {{containers: [{{name: manager, image: 'fluxcd/source-controller:{tag}'}}]}}}}");
        let deployment =
            resource("apps/v1", "Deployment", "source-controller", &format!("spec: {{template: {pod}}}"));
        files.push((format!("flux/{release}/source-controller.yaml"), deployment));
        site.upstream.push(&format!("source-controller:{tag}"), &Image::multi(&["amd64", "arm64"], &tag));
    }
    let files = Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), text.as_bytes())));
    let config = ("application/vnd.cncf.flux.config.v1+json", "{}");
    let layer = gzip(&tar(&files));
    site.upstream.push(name, &artifact(config, ("application/vnd.cncf.flux.content.v1.tar+gzip", &layer)));
}

fn instance(distribution: &str, more: &str) -> String {
    let spec = format!(
        "distribution: {{registry: 'HOST', {distribution}}}, components: [source-controller], {more}"
    );
    resource(API, "FluxInstance", "flux", &format!("spec: {{{spec}}}"))
}

fn set(spec: &str) -> String {
    resource(API, "ResourceSet", "set", &format!("spec: {{{spec}}}"))
}

fn provider(name: &str, spec: &str) -> String {
    resource(
        API,
        "ResourceSetInputProvider",
        &format!("{name}, labels: {{team: a}}"),
        &format!("spec: {{{spec}}}"),
    )
}

fn pod(name: &str, tag: &str, annotations: &str) -> String {
    let metadata = format!("metadata: {{name: '{name}', annotations: {{{annotations}}}}}");
    format!("{{apiVersion: v1, kind: Pod, {metadata}, spec: {{containers: [{{image: 'HOST/web:{tag}'}}]}}}}")
}

#[test]
fn an_instance_needs_its_artifact_its_controllers_and_what_it_syncs() {
    let site = Site::new();
    publish_releases(&site, "manifests:latest", &["v2.6.9", "v2.6.10", "v2.7.0"], &[]);
    Repository::at(&site.upstream, "/a").commit("main", &[("deploy/pod.yaml", site.pod("5"))]);
    let sync = "sync: {kind: GitRepository, url: URL/a, ref: refs/heads/main, path: deploy}";
    site.put("fleet/flux.yaml", &instance("version: 2.6.x, artifact: 'oci://HOST/manifests'", sync));
    site.run("download").ok();
    site.run("preflight --store store").ok();
    let names = site.names();
    let images = names.keys().filter_map(|name| name.strip_prefix(&format!("{}/", site.upstream.host())));
    assert_eq!(Vec::from_iter(images), ["manifests:latest", "source-controller:2", "web:5"]);
}

#[test]
fn a_variant_pins_its_controllers_by_digest() {
    let site = Site::new();
    let digest = digest("rebuilt");
    let pins = format!("images: [{{name: any/source-controller, newTag: rebuilt, digest: '{digest}'}}]");
    publish_releases(
        &site,
        "manifests:v1",
        &["v2.7.0"],
        &[("flux-images/v2.7.0/enterprise-alpine.yaml", &pins)],
    );
    let distribution = "version: 2.x, variant: enterprise-alpine, artifact: 'oci://HOST/manifests:v1'";
    site.put("fleet/flux.yaml", &instance(distribution, ""));
    site.run("scan --render fleet").ok().says(&format!("/source-controller:rebuilt@{digest}"));
}

#[test]
fn a_version_that_depends_on_the_operator_is_a_doubt_and_the_sync_is_still_followed() {
    for (distribution, words) in [
        (
            "version: 2.x, artifact: 'oci://HOST/manifests'",
            "gives Flux v2.7.0 only if the operator is new enough",
        ),
        ("version: 2.8.x, artifact: 'oci://HOST/manifests'", "has no Flux `2.8.x`"),
        ("version: 2.7.x", "it has no `artifact`"),
        ("version: 2.7.0, variant: enterprise-alpine", "it has no `artifact`"),
    ] {
        let site = Site::new();
        publish_releases(&site, "manifests:latest", &["v2.6.0", "v2.7.0"], &[]);
        Repository::at(&site.upstream, "/a").commit("main", &[("pod.yaml", site.pod("5"))]);
        let sync = "sync: {kind: GitRepository, url: URL/a, ref: refs/heads/main, path: ./}";
        site.put("fleet/flux.yaml", &instance(distribution, sync)).run("download").ok();
        site.red_with("--store store", words);
        assert!(site.names().keys().any(|name| name.ends_with("web:5")));
    }
}

#[test]
fn one_release_with_no_artifact_is_read_from_the_published_one() {
    let site = Site::new();
    publish_releases(
        &site,
        "controlplaneio-fluxcd/flux-operator-manifests:latest",
        &["v2.6.0", "v2.7.0"],
        &[],
    );
    site.put("fleet/flux.yaml", &instance("version: v2.6.0", ""));
    let mirror = format!("--mirrors-only --mirror ghcr.io={}", site.upstream.host());
    site.run(&format!("scan --render fleet {mirror}")).ok().says("/source-controller:1");
}

#[test]
fn kustomize_gets_only_the_patches_that_may_change_a_controller() {
    let site = Site::new();
    publish_releases(&site, "manifests:latest", &["v2.7.0"], &[]);
    let patches = "kustomize: {patches: [{target: {kind: NetworkPolicy}, patch: other}, \
        {patch: '{kind: Deployment, metadata: {name: source-controller}}'}]}";
    site.put("fleet/flux.yaml", &instance("version: 2.x, artifact: 'oci://HOST/manifests'", patches));
    site.run("scan --render fleet").exits(1).says("neither `kustomize` nor `kubectl`");
    let script = format!(
        "#!/bin/sh\nfor folder; do :; done\n/bin/cat \"$folder/kustomization.yaml\" >'{}'\necho '{}'\n",
        site.path("given").display(),
        site.pod("6")
    );
    assert_eq!(site.program("kustomize", &script).tags().split(' ').next_back(), Some("6"));
    let given: Value = serde_saphyr::from_str(&site.read("given")).unwrap();
    let targets = Vec::from_iter(given["patches"].as_array().unwrap().iter().map(|patch| &patch["target"]));
    assert_eq!(targets, [&json!({"kind": "Deployment", "name": "source-controller"})]);
}

#[test]
fn a_resource_set_fills_its_templates_in_for_each_static_input() {
    let each = pod("p<< inputs.tag >>", "<< inputs.tag >>", "");
    let first = provider("first-one", "type: Static, defaultValues: {tag: 3}");
    let providers = first + &provider("second", "type: Static, defaultValues: {tag: 4}");
    let switched =
        pod("p<< inputs.tag >>", "<< inputs.tag >>", "fluxcd.controlplane.io/reconcile: '<< inputs.mode >>'");
    let sum = pod("p<< inputs.id >>", "<< add inputs.set.tag inputs.first_one.tag >>", "");
    for (spec, tags) in [
        (format!("resources: [{}]", pod("p", "1", "")), "1"),
        (format!("inputs: [{{tag: 1}}, {{tag: 20260101}}], resources: [{each}]"), "1 20260101"),
        (
            format!(
                "inputs: [{{tag: 1}}], inputsFrom: [{{name: second}}], steps: [{{name: a, resources: [{each}]}}]"
            ),
            "1 4",
        ),
        (
            format!(
                "inputsFrom: [{{selector: {{matchLabels: {{team: a}}}}}}], resourcesTemplate: \"{each}\""
            ),
            "3 4",
        ),
        (
            format!("inputs: [{{tag: 1}}, {{tag: 2}}], resources: [{}]", pod("same", "<< inputs.tag >>", "")),
            "1",
        ),
        (
            format!(
                "inputs: [{{tag: 1, mode: disabled}}, {{tag: 2, mode: enabled}}], resources: [{switched}]"
            ),
            "2",
        ),
        (
            format!(
                "inputStrategy: {{name: Permute}}, inputs: [{{tag: 1}}, {{tag: 2}}], inputsFrom: [{{name: first-one}}], resources: [{sum}]"
            ),
            "4 5",
        ),
        (
            format!("inputs: [{{tag: 'A  b/C'}}], resources: [{}]", pod("p", "<< slugify inputs.tag >>", "")),
            "a-b-c",
        ),
    ] {
        assert_eq!(Site::new().put("fleet/all.yaml", &(set(&spec) + &providers)).tags(), tags, "{spec}");
    }
}

#[test]
fn a_release_in_a_resource_set_is_rendered_with_a_copied_config_map() {
    let site = Site::new();
    let copy = resource(
        "v1",
        "ConfigMap",
        "copy, annotations: {fluxcd.controlplane.io/copyFrom: apps/original}",
        "",
    );
    let resources = (release("valuesFrom: [{kind: ConfigMap, name: copy}]") + &copy).replace('\n', ",");
    site.put("fleet/set.yaml", &set(&format!("resources: [{resources}]")));
    site.with_tools("scan --render fleet").exits(1).says("ConfigMap apps/copy is in none of the files");
    site.put(
        "fleet/original.yaml",
        &resource("v1", "ConfigMap", "original", "data: {values.yaml: 'tag: 4'}"),
    );
    assert_eq!(site.tags(), "4");
}

#[test]
fn inputs_that_the_files_do_not_have_are_one_finding() {
    let providers = provider("pulls", "type: GitHubPullRequest") + &provider("fixed", "type: Static");
    for (from, tag, words) in [
        (
            "{name: pulls}",
            "<< inputs.sha >>",
            "ResourceSetInputProvider apps/pulls gives, whose type is GitHubPullRequest",
        ),
        ("{name: gone}", "<< inputs.sha >>", "ResourceSetInputProvider apps/gone is in none of the files"),
        ("{selector: {matchLabels: {team: b}}}", "<< inputs.sha >>", "its selector matches no"),
        ("{name: fixed}", "<< inputs.lacking >>", "its templates cannot be filled in"),
    ] {
        let site = Site::new();
        let spec = format!("inputsFrom: [{from}], resources: [{}]", pod("p", tag, ""));
        site.put("fleet/all.yaml", &(set(&spec) + &providers)).write("fleet/pod.yaml", site.pod("1"));
        site.run("download").ok();
        site.red_with("--store store", words);
    }
    let site = Site::new();
    let spec = format!("inputsFrom: [{{name: fixed}}], resources: [{}]", pod("p", "<< inputs.id >>", ""));
    site.put("fleet/all.yaml", &(set(&spec) + &providers));
    site.run("scan --render fleet").exits(1).says("a static provider's `id`");
}
