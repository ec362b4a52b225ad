use std::io::{Read, Write};

use reqwest::Method;

use super::{Site, header, text};
use crate::support::{chart, digest, noise, wait_until};

#[test]
fn a_file_answers_under_each_spelling_of_its_path_and_no_other_file_does() {
    let site = Site::new();
    site.add_file("dl.example/v1/a+b_1.0~rc1.html", b"content");
    let server = site.serve("");

    for path in [
        "dl.example/v1/a+b_1.0~rc1.html",
        "DL.example/v1/a%2bb_1.0%7erc1.html",
        "dl.example/v1/a+b_1.0~rc1.html?x=secret",
    ] {
        let response = server.get(&format!("/files/{path}"));
        assert_eq!(header(&response, "content-type"), "application/octet-stream");
        assert_eq!(response.text().unwrap(), "content");
    }
    let miss = server.get("/files/dl.example/v2/tool");
    assert_eq!(miss.status(), 404);
    assert!(miss.text().unwrap().contains("the store has dl.example/v1/a+b_1.0~rc1.html"));
    assert_eq!(server.request(Method::PUT, "/files/dl.example/v2/tool").send().unwrap().status(), 405);
    wait_until(|| server.log().contains("PUT"));
    assert!(!server.log().contains("secret"));

    for path in [
        "/files/../index.json",
        "/files/dl.example/%2e%2e/%2e%2e/index.json",
        "/charts/../index.json",
        "/files//etc/passwd",
    ] {
        let mut stream = std::net::TcpStream::connect(server.host()).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 404"), "{path}: {reply}");
    }
}

#[test]
fn files_that_differ_only_in_their_query_stay_apart() {
    let site = Site::new();
    site.upstream.put("/files/dl.example/get", "");
    site.upstream.put("/files/dl.example/one", "one");
    site.upstream.spoil("/get", |request, _| crate::support::Reply::new(200, request.query.clone()));
    let urls =
        ["get?v=1", "get?v=2", "one?token=t"].map(|path| format!("{{url: \"https://dl.example/{path}\"}}"));
    site.list("files", &urls.each_ref().map(String::as_str));
    site.download(&format!("--mirror https://dl.example={}", site.upstream.url("/files/dl.example")));
    let server = site.serve("");

    assert_eq!(
        ["get?v=1", "get?v=2", "one"].map(|path| text(&server, &format!("/files/dl.example/{path}"))),
        ["v=1", "v=2", "one"]
    );
    for path in ["get", "get?v=3"] {
        assert_eq!(server.get(&format!("/files/dl.example/{path}")).status(), 404);
    }
}

#[test]
fn a_file_with_a_flipped_bit_never_arrives_whole() {
    let site = Site::new();
    let mut content = noise(2, 900_000);
    site.add_file("dl.example/tool", &content);
    let server = site.serve("");
    let blob = site.blob(&digest(&content));
    assert!(server.body("/files/dl.example/tool") == content);

    content[5] ^= 1;
    site.write("flipped", &content);
    std::fs::rename(site.path("flipped"), &blob).unwrap();
    let first = server.request(Method::GET, "/files/dl.example/tool").send();
    assert!(first.and_then(|response| response.error_for_status()?.bytes()).is_err());
    let second = server.get("/files/dl.example/tool");
    assert_eq!(second.status(), 500);
    assert!(second.text().unwrap().contains("is corrupt"));
}

#[test]
fn charts_are_a_helm_repository_and_oci_artifacts() {
    let (site, archive) = (Site::new(), chart("app", "1.10.0+site", &[]));
    let index = format!(
        "entries:\n  app:\n    - {{name: app, version: 1.10.0+site, digest: \"{}\", urls: [app.tgz]}}\n",
        &digest(&archive)[7..]
    );
    site.upstream.put("/files/charts.example/index.yaml", index);
    site.upstream.put("/files/charts.example/app.tgz", archive.clone());
    site.list("charts", &["{repo: \"https://charts.example\", name: app, version: 1.10.0+site}"]);
    site.download("");
    let server = site.serve("");

    let index: serde_json::Value = serde_saphyr::from_str(&text(&server, "/charts/index.yaml")).unwrap();
    let entry = &index["entries"]["app"][0];
    assert_eq!(
        [&entry["version"], &entry["apiVersion"], &entry["digest"]],
        ["1.10.0+site", "v2", &digest(&archive)[7..]]
    );
    assert_eq!(server.body(&format!("/charts/{}", entry["urls"][0].as_str().unwrap())), archive);
    assert!(text(&server, "/v2/charts/app/manifests/1.10.0_site").contains(&digest(&archive)));
}
