use super::{Site, header, text};
use crate::support::{Image, wait_until};

#[test]
fn the_grid_shows_gaps_and_a_search_narrows_it() {
    let (site, app) = Site::with_app();
    site.add_images(&[("docker.io/rook/ceph:1", &Image::multi(&["amd64"], "ceph"))], "--arch amd64");
    ["amd64", "arm64"]
        .iter()
        .for_each(|arch| drop(site.upstream.put(&format!("/files/dl.example/{arch}/tool"), *arch)));
    site.list("files", &["{url: \"https://dl.example/${arch}/tool\"}"]);
    site.download("");
    let server = site.serve("");
    let rows = |query: &str| {
        let page = text(&server, &format!("/?{query}"));
        ["quay.io/org/app:1", "docker.io/rook/ceph:1", "https://dl.example/*/tool"]
            .map(|name| page.contains(name))
    };

    assert_eq!(rows(""), [true, true, true]);
    assert_eq!(rows("gaps=on"), [false, true, false]);
    assert_eq!(rows("kind=file&page=99999999999999999999"), [false, false, true]);
    assert_eq!(rows("q=QUAY+app"), [true, false, false]);
    assert_eq!(rows(&format!("q={}", app.children[1].digest())), [true, false, false]);

    let detail = text(&server, "/?kind=image&name=quay.io/org/app:1");
    for expected in
        [app.digest(), app.children[1].digest(), format!("docker pull {}/quay.io/org/app:1", server.host())]
    {
        assert!(detail.contains(&expected), "no {expected} in {detail}");
    }
    assert_eq!(server.get("/?kind=image&name=none").status(), 404);
}

#[test]
fn misses_become_a_list_that_download_fetches_and_then_they_are_gone() {
    let (site, app) = Site::with_app();
    site.add_images(&[("quay.io/org/half:1", &app)], "--arch amd64");
    let server = site.serve("");
    let wanted = [
        "/v2/org/new/manifests/1?ns=ghcr.io".to_owned(),
        "/v2/org/app/manifests/2".to_owned(),
        "/v2/busybox/manifests/1".to_owned(),
        format!("/v2/org/half/manifests/{}", app.children[1].digest()),
        "/files/dl.example/v1/tool".to_owned(),
    ];
    let probe = format!("/v2/org/app/manifests/{}.sig", app.digest().replace(':', "-"));
    wanted.iter().chain([&probe]).for_each(|path| assert_eq!(server.get(path).status(), 404));
    assert!(text(&server, "/").contains("ghcr.io/org/new:1"));
    wait_until(|| text(&server, "/metrics").contains("stowage_misses_total{route=\"manifests\"} 4"));

    for name in ["ghcr.io/org/new:1", "quay.io/org/app:2", "docker.io/library/busybox:1"] {
        site.upstream.push(name, &app);
    }
    site.upstream.put("/files/dl.example/v1/tool", "tool");
    site.write("misses.yml", text(&server, "/misses.yml"));
    site.download("-r misses.yml");
    wait_until(|| wanted.iter().all(|path| server.get(path).status() == 200));
    assert!(text(&server, "/").contains("Nothing that clients have asked for"));
}

#[test]
fn what_clients_send_stays_text_and_stays_bounded() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    let markup = "%22%3E%3Cimg%20src=x%3E%0A%20%20images:%20[evil]%24%7Bx%7D";
    for path in [
        format!("/files/dl.example/{markup}"),
        format!("/v2/a/manifests/1?ns={markup}"),
        format!("/charts/{markup}.tgz"),
    ] {
        assert_eq!(server.get(&path).status(), 404);
    }
    let page = server.get(&format!("/?q={markup}&kind={markup}"));
    assert!(header(&page, "content-security-policy").starts_with("default-src 'none'"));
    let page = page.text().unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    let list: serde_json::Value = serde_saphyr::from_str(&text(&server, "/misses.yml")).unwrap();
    let url = "https://dl.example/%22%3E%3Cimg%20src%3Dx%3E%0A%20%20images%3A%20%5Bevil%5D%24%7Bx%7D";
    assert_eq!(list["components"]["misses"], serde_json::json!({"images": [], "files": [{"url": url}]}));

    (0..1100).for_each(|n| drop(server.get(&format!("/v2/a/manifests/v{n}")).bytes()));
    let list = text(&server, "/misses.yml");
    assert!(list.contains("a:v1099\n") && !list.contains("a:v0\n"));
    let metrics = text(&server, "/metrics");
    assert!(
        metrics.lines().count() < 150 && metrics.contains("stowage_store_artifacts{kind=\"image\"} 1"),
        "{metrics}"
    );
}
