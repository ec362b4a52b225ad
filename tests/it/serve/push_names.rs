//! A push never changes what a client gets for a mirrored name, whichever of the two came first.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Site, refusal, text};
use crate::support::{Image, Server, artifact, chart, digest, oci_chart, push, send};

fn tags(server: &Server, repository: &str) -> Value {
    server.get(&format!("/v2/{repository}/tags/list")).json::<Value>().unwrap()["tags"].clone()
}

/// The versions of a chart in `/charts/index.yaml`.
fn versions(server: &Server, name: &str) -> Vec<String> {
    let index: Value = serde_saphyr::from_str(&text(server, "/charts/index.yaml")).unwrap();
    let entries = index["entries"][name].as_array().unwrap();
    entries.iter().map(|entry| entry["version"].as_str().unwrap().to_owned()).collect()
}

/// Lists the chart `web` 1.0.0 of a Helm repository, and gives its archive.
fn list_web(site: &Site) -> Vec<u8> {
    let archive = chart("web", "1.0.0", &[("README.md", "upstream")]);
    let entry =
        json!({"name": "web", "version": "1.0.0", "digest": digest(&archive)[7..], "urls": ["web.tgz"]});
    site.upstream.put("/files/charts.example/index.yaml", json!({"entries": {"web": [entry]}}).to_string());
    site.upstream.put("/files/charts.example/web.tgz", archive.clone());
    site.list("charts", &["{repo: \"https://charts.example\", name: web, version: 1.0.0}"]);
    archive
}

#[test]
fn no_spelling_of_a_mirrored_repository_takes_a_push_also_in_a_burst() {
    let site = Site::new();
    let image = Image::multi(&["amd64", "arm64"], "mirrored");
    for name in ["docker.io/library/nginx:1", "registry.k8s.io/coredns/coredns:1", "quay.io/org/app:1"] {
        site.upstream.push(name, &image);
    }
    let app = "{ref: \"quay.io/org/app:1\", alternates: [\"ghcr.io/other/twin:1\"]}";
    site.list("images", &["nginx:1", "registry.k8s.io/coredns/coredns:1", app]);
    site.download("");
    let server = site.serve("--allow-push");
    let own = Image::single("amd64", "own");
    assert_eq!(push(&server, "site/app", "0", &own).status(), 201);
    let put = |repository: &str, tag: usize| {
        send(&server, Method::PUT, &format!("/v2/{repository}/manifests/t{tag}"), &own.raw())
    };
    // From 100 artifacts on, pushes go through the journal, which looks only at the records that bear on them.
    for tag in 0..115 {
        assert_eq!(put("site/app", tag).status(), 201);
        if !(2..100).contains(&tag) {
            for name in ["nginx", "library/nginx", "coredns", "coredns/coredns", "org/app", "other/twin"] {
                assert!(refusal(put(name, tag), 403, "DENIED").contains("mirrored"), "{name}");
            }
        }
    }
    // A client that pushes the mirrored image itself again, platforms first, is not refused.
    assert_eq!(push(&server, "org/app", "1", &image).status(), 201);
    assert!(!site.names().keys().any(|name| name.starts_with("localhost/org/")));
}

#[test]
fn a_name_that_is_mirrored_later_drops_the_pushed_tags_and_referrers_and_loses_none() {
    for by_import in [false, true] {
        let site = Site::new();
        let mirrored = Image::multi(&["amd64", "arm64"], "mirrored");
        let own = Image::single("amd64", "own");
        let mut note = artifact(("application/vnd.oci.empty.v1+json", "{}"), ("text/plain", b"note"));
        note.json["subject"] = mirrored.descriptor();
        let server = site.serve("--allow-push");
        for tag in ["1", "latest"] {
            assert_eq!(push(&server, "coredns", tag, &own).status(), 201);
        }
        assert_eq!(push(&server, "coredns", &note.digest(), &note).status(), 201);
        drop(server);

        site.upstream.push("registry.k8s.io/coredns/coredns:1", &mirrored);
        site.list("images", &["registry.k8s.io/coredns/coredns:1"]);
        let added = if by_import {
            site.download("--store near");
            site.run("export --store near -o 1.tar").ok();
            site.run("import 1.tar").ok()
        } else {
            site.download("")
        };
        added.says("kept as localhost/coredns:1, localhost/coredns:latest");
        site.download("").never_says("kept as");
        site.run("gc --unlisted --yes").ok();

        let server = site.serve("--allow-push");
        let referrers = |name: &str| text(&server, &format!("/v2/{name}/referrers/{}", mirrored.digest()));
        assert_eq!(server.body("/v2/coredns/manifests/1"), mirrored.raw());
        refusal(server.get("/v2/coredns/manifests/latest"), 404, "MANIFEST_UNKNOWN");
        assert_eq!(tags(&server, "coredns"), json!(["1"]));
        assert!(!referrers("coredns").contains(&note.digest()));
        assert!(referrers("localhost/coredns").contains(&note.digest()));
        assert_eq!(server.pull("localhost/coredns:latest", "amd64"), own.digest());
        assert_eq!(server.pull(&format!("coredns@{}", own.digest()), "amd64"), own.digest());

        assert_eq!(send(&server, Method::DELETE, "/v2/coredns/manifests/1", b"").status(), 202);
        assert_eq!(server.body("/v2/coredns/manifests/1"), mirrored.raw());
        site.run("remove registry.k8s.io/coredns/coredns:1").ok();
        assert_eq!(site.serve("").pull("coredns:latest", "amd64"), own.digest());
    }
}

#[test]
fn a_range_never_takes_a_pushed_version_of_a_mirrored_chart() {
    let site = Site::new();
    let newer = oci_chart("web", "1.9.0");
    let server = site.serve("--allow-push");
    assert_eq!(push(&server, "charts/web", "1.9.0", &newer).status(), 201);
    assert_eq!(push(&server, "charts/own", "1.0.0", &oci_chart("own", "1.0.0")).status(), 201);
    assert_eq!(versions(&server, "web"), ["1.9.0"]);
    drop(server);

    list_web(&site);
    site.download("").says(&format!("kept as localhost/charts/web@{}", newer.digest()));
    let server = site.serve("--allow-push");
    refusal(push(&server, "charts/web", "1.8.0", &oci_chart("web", "1.8.0")), 403, "DENIED");
    assert_eq!(versions(&server, "web"), ["1.0.0"]);
    assert_eq!(versions(&server, "own"), ["1.0.0"]);
    for name in ["charts/web", "localhost/charts/web"] {
        assert_eq!(tags(&server, name), json!(["1.0.0"]));
    }
    assert_eq!(server.get("/charts/web-1.9.0.tgz").status(), 404);
    assert_eq!(server.body(&format!("/v2/charts/web/manifests/{}", newer.digest())), newer.raw());
}

#[test]
fn a_push_that_a_bundle_brings_does_not_replace_a_mirrored_chart() {
    let site = Site::new();
    let pushed = oci_chart("web", "1.0.0");
    assert_eq!(push(&site.serve("--allow-push --store near"), "charts/web", "1.0.0", &pushed).status(), 201);
    site.run("export --store near -o 1.tar").ok();
    let archive = list_web(&site);
    site.download("");
    site.run("import 1.tar").ok().says("is mirrored here");

    let server = site.serve("");
    assert_eq!(server.body("/charts/web-1.0.0.tgz"), archive);
    assert!(text(&server, "/v2/charts/web/manifests/1.0.0").contains(&digest(&archive)));
    assert_eq!(server.body(&format!("/v2/charts/web/manifests/{}", pushed.digest())), pushed.raw());
}

#[test]
fn a_mirrored_image_takes_over_no_platform_of_a_push_of_its_name() {
    let site = Site::new();
    let own = Image::multi(&["arm64"], "own");
    assert_eq!(push(&site.serve("--allow-push"), "site/app", "1", &own).status(), 201);
    site.add_images(&[("localhost/site/app:1", &Image::multi(&["amd64"], "mirrored"))], "--arch amd64");

    let server = site.serve("");
    assert!(!text(&server, "/v2/site/app/manifests/1").contains(&own.children[0].digest()));
    assert_eq!(server.pull(&format!("site/app@{}", own.digest()), "arm64"), own.children[0].digest());
}
