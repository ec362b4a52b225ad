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
