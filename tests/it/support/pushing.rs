//! What a client sends to `serve --allow-push`.

use reqwest::Method;
use reqwest::blocking::Response;

use super::{Image, Server, digest};

pub fn send(server: &Server, method: Method, path: &str, body: &[u8]) -> Response {
    server.request(method, path).body(body.to_vec()).send().unwrap()
}

pub fn upload(server: &Server, repo: &str, blob: &[u8]) -> Response {
    send(server, Method::POST, &format!("/v2/{repo}/blobs/uploads/?digest={}", digest(blob)), blob)
}

/// Pushes all that is below an image, and gives the answer to its manifest.
pub fn push(server: &Server, repo: &str, selector: &str, image: &Image) -> Response {
    for child in &image.children {
        assert_eq!(push(server, repo, &child.digest(), child).status(), 201);
    }
    for blob in &image.blobs {
        assert_eq!(upload(server, repo, blob).status(), 201);
    }
    send(server, Method::PUT, &format!("/v2/{repo}/manifests/{selector}"), &image.raw())
}
