//! Behind the gap: charts under upstream's own paths, and the components that point at them.

use super::*;

fn host(site: &Site) -> String {
    site.upstream.host().replace(':', "_")
}

#[test]
fn two_repositories_may_hold_one_name_and_version() {
    let site = Site::new();
    site.publish("/other", &[("1.0.0", "2")]);
    let chart =
        |repository: &str| format!("{{charts: [{{repo: URL/{repository}, name: web, version: 1.0.0}}]}}");
    site.put(
        "requirements/app.yml",
        &format!("components: {{a: {}, b: {}}}", chart("stable"), chart("other")),
    );
    for command in [
        "download --component b",
        "download",
        "gc --unlisted --yes",
        "preflight --store store",
        "export -o b.tar",
        "import b.tar --store far",
    ] {
        site.run(command).ok();
    }
    let server = site.serve("--store far");
    site.run(&format!("preflight --registry {}", server.url)).ok();
    for (path, tag) in [
        (format!("/helm/{}/stable", host(&site)), "1"),
        (format!("/helm/{}/other", site.upstream.host()), "2"),
        ("/charts".into(), "1"),
    ] {
        let index: Value = serde_saphyr::from_slice(&server.body(&format!("{path}/index.yaml"))).unwrap();
        let file = index["entries"]["web"][0]["urls"][0].as_str().unwrap();
        assert_eq!(server.body(&format!("{path}/{file}")), site.chart("1.0.0", tag), "{path}");
    }
    assert_eq!(server.get("/helm/charts.example/index.yaml").status(), 404);
}

#[test]
fn a_chart_of_a_registry_answers_under_its_path_and_digest_and_leaves_an_images_short_name_alone() {
    let site = Site::new();
    let other = Upstream::start();
    let chart = oci_chart("web", "1.0.0");
    let name = other.push("team/web:1.0.0", &chart);
    let image = Image::multi(&["amd64", "arm64"], "app");
    let list = json!({"components": {"a": {"charts": [{"ref": format!("oci://{name}")}], "images": [site.upstream.push("team/web:1.0.0", &image)]}}});
    site.write("requirements/app.yml", list.to_string()).run("download").ok();
    let server = site.serve("");
    let path = format!("/v2/{}/team/web/manifests", other.host().replace(':', "_"));
    for path in [
        format!("{path}/1.0.0"),
        format!("{path}/{}", chart.digest()),
        format!("/v2/team/web/manifests/1.0.0?ns={}", other.host()),
    ] {
        assert_eq!(server.body(&path), chart.raw(), "{path}");
    }
    assert_eq!(server.body("/v2/team/web/manifests/1.0.0"), image.raw());
}

#[test]
fn a_range_that_a_client_would_meet_with_another_version_is_red() {
    let site = Site::new();
    site.put("fleet/web.yaml", &release("")).with_tools("download").ok();
    site.publish("/stable", &[("1.0.0", "1"), ("1.1.0", "2")]);
    site.put(
        "requirements/new.yml",
        "components: {new: {charts: [{repo: URL/stable, name: web, version: 1.1.0}]}}",
    )
    .run("download")
    .ok();
    site.red_with("--store store", "newer-in-store: pinned at 1.0.0, and a client takes the store's 1.1.0");
    let server = site.serve("");
    site.red_with(&format!("--registry {}", server.url), "digest-mismatch");
    site.with_tools("download --update charts").ok();
    site.run("preflight --store store").ok();
}

#[test]
fn the_components_patch_each_place_that_has_a_held_sources_url() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/team/values");
    repository.commit("main", &[("web.yaml", "tag: 2")]);
    let spec = "sources: [{repoURL: URL/team/values, ref: v}, {repoURL: URL/stable, chart: web, helm: {valueFiles: [$v/web.yaml]}}]";
    site.put("fleet/all.yaml", &(release("") + &application("shop", spec))).with_tools("download").ok();
    let mut command = site
        .command("node-config --for flux,argocd --url https://repo.example:5000 --username ann --root out");
    command.env("STOWAGE_PASSWORD", "hunter2");
    Run::of(command).ok();
    let patches = |tool: &str| {
        let text = site.read(&format!("out/stowage-{tool}/kustomization.yaml"));
        assert!(
            !text.contains("hunter2")
                && site.read(&format!("out/stowage-{tool}-secrets.yaml")).contains("hunter2")
        );
        let only = serde_saphyr::from_str::<Value>(&text).unwrap()["patches"][0].take();
        (
            only["target"]["name"].clone(),
            serde_json::from_str::<Value>(only["patch"].as_str().unwrap()).unwrap(),
        )
    };
    let [git, helm] = ["git/HOST/team/values", "helm/HOST/stable"]
        .map(|path| format!("https://repo.example:5000/{}", path.replace("HOST", &host(&site))));
    let (name, flux) = patches("flux");
    let (_, argo) = patches("argocd");
    assert_eq!(
        [&name, &flux["spec"]["url"], &flux["spec"]["secretRef"]["name"]],
        ["stable", &helm, "stowage-mirror"]
    );
    assert_eq!(argo[1], json!({"op": "replace", "path": "/spec/sources/0/repoURL", "value": git}));
    assert_eq!(argo[3], json!({"op": "replace", "path": "/spec/sources/1/repoURL", "value": helm}));
}

/// A site whose store has a Git repository and a chart in a registry, for resources that name them.
fn with_sources(resources: &[String]) -> Site {
    let site = Site::new();
    Repository::at(&site.upstream, "/team/addons").commit("main", &[("README", "x")]);
    site.upstream.push("charts/web:1.0.0", &oci_chart_of("web", "1.0.0", &site.chart("1.0.0", "1")));
    site.put("fleet/all.yaml", &resources.concat()).with_tools("download").ok();
    site
}

#[test]
fn a_flux_patch_takes_out_what_was_meant_for_upstream_and_sets_only_fields_of_its_kind() {
    let cloud = "provider: azure, serviceAccountName: reader, proxySecretRef: {name: proxy}";
    let chart =
        "chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}";
    let site = with_sources(&[
        flux("GitRepository", "addons", &format!("url: URL/team/addons, ref: {{branch: main}}, {cloud}")),
        flux(
            "OCIRepository",
            "web",
            &format!("url: 'oci://HOST/charts/web', ref: {{tag: 1.0.0}}, insecure: true, {cloud}"),
        ),
        flux(
            "HelmRepository",
            "charts",
            "url: 'oci://HOST/charts', type: oci, insecure: true, provider: aws",
        ),
        flux("HelmRelease", "one", chart),
        flux("HelmRelease", "two", "chartRef: {kind: OCIRepository, name: web}"),
    ]);
    for (scheme, insecure) in [("http", json!(true)), ("https", Value::Null)] {
        site.run(&format!("node-config --for flux --url {scheme}://repo.example --root {scheme}")).ok();
        let text = site.read(&format!("{scheme}/stowage-flux/kustomization.yaml"));
        let component: Value = serde_saphyr::from_str(&text).unwrap();
        let mut specs = json!({});
        for entry in component["patches"].as_array().unwrap() {
            let mut patch: Value = serde_json::from_str(entry["patch"].as_str().unwrap()).unwrap();
            patch["spec"].as_object_mut().unwrap().remove("url").unwrap();
            specs[entry["target"]["kind"].as_str().unwrap()] = patch["spec"].take();
        }
        let expected = json!({
            "GitRepository": {"provider": null, "secretRef": null, "serviceAccountName": null, "proxySecretRef": null},
            "HelmRepository": {"provider": null, "secretRef": null, "certSecretRef": null, "insecure": insecure},
            "OCIRepository": {
                "provider": null, "secretRef": null, "serviceAccountName": null, "proxySecretRef": null,
                "certSecretRef": null, "insecure": insecure,
            },
        });
        assert_eq!(specs, expected, "{scheme}");
    }
}

#[test]
fn an_address_that_argo_cd_would_misread_is_refused() {
    let chart = "source: {repoURL: 'HOST/charts', chart: web, targetRevision: 1.0.0}";
    let site = with_sources(&[application("shop", chart)]);
    let run = |url: &str| site.run(&format!("node-config --for argocd --root out --url {url}"));
    for url in ["https://192.0.2.1:5000", "http://[2001:db8::1]", "https://1st.example:5000"] {
        run(url).exits(1).says("DNS name");
    }
    assert!(!site.path("out").exists());
    run("https://192.0.2.1").ok();
    run("https://repo.example:5000").ok();
}

#[test]
fn argo_cd_takes_an_address_with_a_scheme_unless_it_needs_the_ca_of_an_ipv6_one() {
    let site = with_sources(&[application(
        "shop",
        "source: {repoURL: URL/stable, chart: web, targetRevision: 1.0.0}",
    )]);
    site.run("cert init --state state --san 192.0.2.1 --san 2001:db8::1").ok();
    let run = |url: &str| site.run(&format!("node-config --for argocd --state state --url {url}"));
    run("https://192.0.2.1:5000").ok().says("add-tls 192.0.2.1 --from");
    run("http://[2001:db8::1]:5000").ok().says("http://[2001:db8::1]:5000/helm/");
    run("https://[2001:db8::1]").exits(1).says("DNS name");
}
