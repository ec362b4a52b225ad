use super::{STORE, filled};
use crate::support::{client, noise, wait_until};

#[test]
fn a_replica_answers_503_in_an_outage_and_recovers() {
    let site = filled();
    let server = site.serve(STORE);
    let pulled = server.pull("team/app:v1", "arm64");
    let layer = site.app.children[1].layer();
    let file = format!("/files/{}", site.name("tool.bin"));
    let metrics = || String::from_utf8(server.body("/metrics")).unwrap();

    site.bucket().objects().failing = Some(String::new());
    for path in ["/v2/new/manifests/1", &format!("/v2/team/app/blobs/{layer}"), &file] {
        assert_eq!(server.get(path).status(), 503, "{path}");
    }
    wait_until(|| metrics().contains("stowage_store_up 0"));
    for (path, status) in
        [("/v2/team/app/manifests/v1", 200), ("/v2/new/manifests/1", 503), ("/healthz", 200)]
    {
        assert_eq!(server.get(path).status(), status, "{path}");
    }

    site.bucket().objects().failing = None;
    wait_until(|| metrics().contains("stowage_store_up 1"));
    assert_eq!(server.pull("team/app:v1", "arm64"), pulled);
    assert_eq!(server.body(&file), noise(9, 10_000));
    assert_eq!(server.get("/v2/new/manifests/1").status(), 404);
    let next = site.update();
    site.run(&format!("download {STORE}")).ok();
    wait_until(|| server.body("/v2/team/app/manifests/v1") == next.raw());
}

#[test]
fn a_range_is_read_as_one_and_a_manifest_only_once() {
    let site = filled();
    let server = site.serve(STORE);
    let layer = site.app.children[0].layer();
    site.bucket().upstream.forget_requests();
    let request = server.request(reqwest::Method::GET, &format!("/v2/team/app/blobs/{layer}"));
    let part = request.header("range", "bytes=1000-1999").send().unwrap();
    assert_eq!(part.status(), 206);
    assert_eq!(part.bytes().unwrap(), noise(2, 150_000)[1000..2000]);
    assert_eq!(
        site.bucket().upstream.requests(&layer[7..]).last().unwrap().header("range"),
        "bytes=1000-1999"
    );

    server.body("/v2/team/app/manifests/v1");
    site.bucket().upstream.forget_requests();
    server.body("/v2/team/app/manifests/v1");
    assert!(site.bucket().upstream.requests("/blobs/").is_empty());
}

#[test]
fn only_large_blobs_are_redirected() {
    let site = filled();
    let large = crate::bundle::fixture::image(4, 1 << 20);
    site.write("large.txt", site.upstream.push("large:1", &large));
    site.run(&format!("download -r large.txt {STORE}")).ok();
    let server = site.serve(&format!("{STORE} --redirect"));
    let direct = client().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let get = |repo: &str, layer: String| {
        direct.get(format!("{}/v2/{repo}/blobs/{layer}", server.url)).send().unwrap()
    };
    assert_eq!(get("team/app", site.app.children[0].layer()).status(), 200);
    assert_eq!(get("team/app", large.children[0].layer()).status(), 404);
    let answer = get("large", large.children[0].layer());
    let location = answer.headers()["location"].to_str().unwrap();
    assert_eq!(answer.status(), 307);
    assert!(location.starts_with(&site.bucket().upstream.url("/bucket/site/blobs/")), "{location}");
    assert!(location.contains("X-Amz-Signature=") && !location.contains("test-secret"), "{location}");
    server.pull("large:1", "amd64");

    site.run("serve --redirect --listen 127.0.0.1:0").exits(2).says("s3://");
}
