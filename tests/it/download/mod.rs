//! `stowage download` and `stowage lock`

mod charts;
mod entrypoints;
mod files;
mod images;
mod incidents;
mod init;
mod keyless;
mod lists;
mod lock;
mod manifests;
mod own;
mod referrers;
mod referrers_api;
mod rules;
mod sboms;
mod sign_in;
mod store;
mod transport;

use crate::support::*;

const BOTH: [&str; 2] = ["amd64", "arm64"];

/// An upstream with `image` as `app:1`, a sandbox that lists it, and its full name.
fn listing(image: &Image) -> (Upstream, Sandbox, String) {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let name = upstream.push("app:1", image);
    sandbox.list("images", &[&name]);
    (upstream, sandbox, name)
}

/// An arm64 image with one layer of this many bytes.
fn sized(bytes: usize) -> Image {
    Image::of_layers("arm64", vec![noise(bytes as u64, bytes)])
}

/// Fails unless the store's file for this blob has the right bytes.
#[track_caller]
fn assert_stored(sandbox: &Sandbox, blob: &str) {
    assert_eq!(digest(std::fs::read(sandbox.blob(blob)).unwrap()), blob);
}

/// The `Range` of each request for a path with `part` in it.
fn ranges(upstream: &Upstream, part: &str) -> Vec<String> {
    upstream.requests(part).iter().map(|request| request.header("range").to_owned()).collect()
}
