//! `stowage upgrade`: what it moves, how it edits, and that it does all or nothing.

mod checksums;
mod edits;
mod whole;

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::*;

const LIST: &str = "requirements/app.yml";

/// The image that [`publish`] gives the name.
fn image(name: &str) -> Image {
    Image::multi(&["amd64", "arm64"], name)
}

fn publish(upstream: &Upstream, names: &[&str]) {
    for name in names {
        upstream.push(name, &image(name));
    }
}

/// Publishes a Helm repository of `(name, version)`, and gives its URL.
fn publish_charts(upstream: &Upstream, releases: &[(&str, &str)]) -> String {
    let mut entries = BTreeMap::<&str, Vec<_>>::new();
    for (name, version) in releases {
        let url = upstream.put(&format!("/repo/{name}-{version}.tgz"), chart(name, version, &[]));
        entries.entry(name).or_default().push(json!({"version": version, "urls": [url]}));
    }
    upstream.put("/repo/index.yaml", json!({"apiVersion": "v1", "entries": entries}).to_string());
    upstream.url("/repo")
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    digest(bytes)["sha256:".len()..].to_owned()
}

/// The bytes of each file in the folder of the lists.
fn files(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let paths = std::fs::read_dir(sandbox.path("requirements")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.display().to_string(), std::fs::read(path).unwrap())).collect()
}

/// The lists and the lock agree, and the store then has all that they ask for.
#[track_caller]
fn assert_downloads(sandbox: &Sandbox) {
    sandbox.run("download --locked").ok();
    sandbox.run("preflight --store store").ok();
}
