use reqwest::Method;
use serde_json::{Value, json};

use super::{Site, header, refusal};
use crate::support::{DOCKER_LIST, Image, digest, noise, wait_until};

#[test]
fn two_registries_with_one_name_each_get_their_own() {
    let site = Site::new();
    let [quay, ghcr] = ["quay", "ghcr"].map(|content| Image::multi(&["amd64", "arm64"], content));
    site.add_images(&[("quay.io/org/app:v1", &quay), ("ghcr.io/org/app:v1", &ghcr)], "");
    let server = site.serve("");

    for (registry, own, other) in [("quay.io", &quay, &ghcr), ("ghcr.io", &ghcr, &quay)] {
        assert_eq!(server.body(&format!("/v2/org/app/manifests/v1?ns={registry}")), own.raw());
        assert_eq!(server.pull(&format!("{registry}/org/app:v1"), "arm64"), own.children[1].digest());
        let manifest = server.get(&format!("/v2/org/app/manifests/{}?ns={registry}", other.digest()));
        refusal(manifest, 404, "MANIFEST_UNKNOWN");
        refusal(
            server.get(&format!("/v2/{registry}/org/app/blobs/{}", other.children[0].layer())),
            404,
            "BLOB_UNKNOWN",
        );
    }
    refusal(server.get("/v2/org/app/manifests/v1?ns=gcr.io"), 404, "MANIFEST_UNKNOWN");
    let short = refusal(server.get("/v2/org/app/manifests/v1"), 404, "MANIFEST_UNKNOWN");
    assert!(short.contains("ghcr.io/org/app:v1, quay.io/org/app:v1"), "{short}");
    assert_eq!(server.body(&format!("/v2/quay.io/org/app/manifests/v1?ns={}", server.host())), quay.raw());
}

#[test]
fn head_gives_the_true_length_and_digest_whatever_encoding_is_accepted() {
    let site = Site::new();
    let app = Image::multi(&["amd64", "arm64"], "app").docker();
    site.add_images(&[("docker.io/library/app:1", &app)], "");
    let server = site.serve("");
    let layer = app.children[0].blobs[1].to_vec();

    for (path, bytes, media_type) in [
        ("manifests/1".to_owned(), app.raw(), DOCKER_LIST),
        (format!("blobs/{}", digest(&layer)), layer, "application/octet-stream"),
    ] {
        for method in [Method::HEAD, Method::GET] {
            let request = server.request(method, &format!("/v2/app/{path}"));
            let response = request.header("accept-encoding", "gzip").send().unwrap();
            let said = ["content-length", "docker-content-digest", "content-type", "content-encoding"];
            let expected = [bytes.len().to_string(), digest(&bytes), media_type.into(), String::new()];
            assert_eq!(said.map(|name| header(&response, name)), expected);
        }
    }
}

#[test]
fn upstreams_index_resolves_by_digest_in_a_store_of_one_architecture() {
    let site = Site::new();
    let app = Image::multi(&["amd64", "arm64"], "app");
    site.add_images(&[("quay.io/org/app:1", &app)], "--arch arm64");
    let server = site.serve("");

    assert_eq!(server.pull(&format!("quay.io/org/app@{}", app.digest()), "arm64"), app.children[1].digest());
    let tagged: Value = server.get("/v2/org/app/manifests/1").json().unwrap();
    assert_eq!(tagged["manifests"], json!([app.json["manifests"][1]]));
    let other = server.get(&format!("/v2/org/app/manifests/{}", app.children[0].digest()));
    let message = refusal(other, 404, "MANIFEST_UNKNOWN");
    assert!(message.contains("for amd64, which is held only for arm64"), "{message}");
}

#[test]
fn ranges_and_validators_follow_the_http_standard() {
    let site = Site::new();
    let layer = noise(1, 700_000);
    site.add_images(
        &[("quay.io/org/big:1", &Image::of_layers("amd64", vec![layer.clone()]))],
        "--arch amd64",
    );
    let server = site.serve("");
    let path = format!("/v2/org/big/blobs/{}", digest(&layer));
    let etag = format!("\"{}\"", digest(&layer));
    let weak = format!("W/{etag}");
    let all = 0..700_000;

    for (headers, status, content_range, sent) in [
        (vec![("range", "bytes=100-")], 206, "bytes 100-699999/700000", 100..700_000),
        (vec![("range", "bytes=-10")], 206, "bytes 699990-699999/700000", 699_990..700_000),
        (vec![("range", "bytes=-900000")], 206, "bytes 0-699999/700000", all.clone()),
        (vec![("range", "bytes=5-5")], 206, "bytes 5-5/700000", 5..6),
        (vec![("range", "bytes=3-99999999999999999999999")], 206, "bytes 3-699999/700000", 3..700_000),
        (vec![("range", "bytes=700000-")], 416, "bytes */700000", 0..0),
        (vec![("range", "bytes=-0")], 416, "bytes */700000", 0..0),
        (vec![("range", "bytes=9-1")], 416, "bytes */700000", 0..0),
        (vec![("range", "bytes=0-1,5-6")], 200, "", all.clone()),
        (vec![("range", "lines=0-1")], 200, "", all.clone()),
        (vec![("range", "bytes=1-2"), ("if-range", &etag)], 206, "bytes 1-2/700000", 1..3),
        (vec![("range", "bytes=1-2"), ("if-range", &weak)], 200, "", all.clone()),
        (vec![("range", "bytes=1-2"), ("if-range", "Sat, 01 Jan 2000 00:00:00 GMT")], 200, "", all.clone()),
        (vec![("if-none-match", &weak)], 304, "", 0..0),
        (vec![("if-match", "\"other\"")], 412, "", 0..0),
    ] {
        let request = server.request(Method::GET, &path);
        let response = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = response.send().unwrap();
        let said = (response.status().as_u16(), header(&response, "content-range"));
        assert_eq!(said, (status, content_range.into()), "{headers:?}");
        assert!(response.bytes().unwrap() == layer[sent], "{headers:?}");
    }
}

#[test]
fn tags_and_the_catalog_come_in_pages() {
    let site = Site::new();
    let app = Image::multi(&["amd64", "arm64"], "app");
    let names = ["quay.io/a/tags:2", "quay.io/a/tags:1", "quay.io/a/tags:3", "ghcr.io/blobs/manifests:1"];
    site.add_images(&names.map(|name| (name, &app)), "");
    let server = site.serve("");
    let pages = |first: &str, key: &str| {
        let mut next = first.to_owned();
        let mut pages = Vec::new();
        while !next.is_empty() {
            let response = server.get(&next);
            next = header(&response, "link").split(['<', '>']).nth(1).unwrap_or_default().to_owned();
            pages.push(response.json::<Value>().unwrap()[key].take());
        }
        Value::from(pages)
    };
    assert_eq!(pages("/v2/a/tags/tags/list?n=2&ns=quay.io", "tags"), json!([["1", "2"], ["3"]]));
    assert_eq!(pages("/v2/a/tags/tags/list?n=0", "tags"), json!([[]]));
    assert_eq!(
        pages("/v2/_catalog?n=1", "repositories"),
        json!([["ghcr.io/blobs/manifests"], ["quay.io/a/tags"]])
    );
    server.pull("blobs/manifests:1", "amd64");
    refusal(server.get("/v2/a/tags/tags/list?n=-1"), 400, "PAGINATION_NUMBER_INVALID");
    refusal(server.get("/v2/none/tags/list"), 404, "NAME_UNKNOWN");
}

#[test]
fn a_miss_says_what_is_there_and_is_logged() {
    let (site, _) = Site::with_app();
    let server = site.serve("--quiet");
    server.body("/v2/");
    let message = refusal(server.get("/v2/org/app/manifests/2"), 404, "MANIFEST_UNKNOWN");
    assert_eq!(message, "no org/app:2: the store has quay.io/org/app:1 (amd64, arm64)");
    wait_until(|| {
        server.log().contains("GET /v2/org/app/manifests/2 404") && server.log().contains(&message)
    });
    assert_eq!(server.log().lines().count(), 1);

    refusal(server.get("/v2/org/app/blobs/sha256:..%2f..%2findex.json"), 404, "UNSUPPORTED");
    refusal(server.get("/v2/org/app/blobs/sha256:abc"), 400, "DIGEST_INVALID");
    refusal(server.get("/v2/Org/app/manifests/1"), 400, "NAME_INVALID");
    for (method, path) in
        [(Method::POST, "blobs/uploads/"), (Method::PUT, "manifests/1"), (Method::DELETE, "manifests/1")]
    {
        refusal(server.request(method, &format!("/v2/org/app/{path}")).send().unwrap(), 405, "UNSUPPORTED");
    }
}

#[test]
fn damage_is_an_error_until_it_is_mended() {
    let (site, app) = Site::with_app();
    let amd64 = &app.children[0];
    let arm64 = &app.children[1];
    let mut flipped = amd64.raw();
    flipped[30] ^= 1;
    std::fs::write(site.blob(&amd64.digest()), flipped).unwrap();
    std::fs::write(site.blob(&arm64.layer()), "short").unwrap();
    let server = site.serve("");

    let manifest = refusal(server.get(&format!("/v2/org/app/manifests/{}", amd64.digest())), 500, "UNKNOWN");
    assert!(manifest.contains("is corrupt") && manifest.contains("verify --repair"), "{manifest}");
    refusal(server.get(&format!("/v2/org/app/blobs/{}", arm64.layer())), 500, "UNKNOWN");

    std::fs::write(site.blob(&amd64.digest()), amd64.raw()).unwrap();
    assert_eq!(server.pull("org/app:1", "amd64"), amd64.digest());
}

#[test]
fn an_independent_client_pulls() {
    use oci_client::client::{Client, ClientConfig, ClientProtocol, linux_amd64_resolver};
    let (site, app) = Site::with_app();
    let server = site.serve("");
    let client = Client::try_from(ClientConfig {
        protocol: ClientProtocol::Http,
        platform_resolver: Some(Box::new(linux_amd64_resolver)),
        tls_certs_only: vec![any_root(&site)],
        // A proxy that applies to no host, in place of the machine's.
        http_proxy: Some(server.url.clone()),
        no_proxy: Some("127.0.0.1".into()),
        ..Default::default()
    })
    .unwrap();
    let name = format!("{}/quay.io/org/app:1", server.host()).parse().unwrap();
    let layers = vec!["application/vnd.oci.image.layer.v1.tar+gzip"];
    let pull = client.pull(&name, &oci_client::secrets::RegistryAuth::Anonymous, layers);
    let pulled = tokio::runtime::Runtime::new().unwrap().block_on(pull).unwrap();
    assert_eq!(pulled.digest, Some(app.children[0].digest()));
    assert_eq!(
        [&pulled.config.data, &pulled.layers[0].data],
        [&app.children[0].blobs[0], &app.children[0].blobs[1]]
    );
}

/// The client wants some root even for plain HTTP, and the machine may have none.
fn any_root(site: &Site) -> oci_client::client::Certificate {
    site.run("cert init --state state").ok();
    let encoding = oci_client::client::CertificateEncoding::Pem;
    oci_client::client::Certificate { encoding, data: site.read("state/ca.crt").into() }
}
