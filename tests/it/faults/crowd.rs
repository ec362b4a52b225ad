//! A whole cluster pulls while an import lands.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

const NODES: usize = 200;

#[test]
fn two_hundred_nodes_pull_through_an_import_with_no_failed_request() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let build =
        |seed| Image::index(Vec::from(BOTH.map(|arch| Image::of_layers(arch, vec![noise(seed, 50_000)]))));
    let old = build(1);
    let new = build(2);
    let name = upstream.push("app:1", &old);
    sandbox.list("images", &[&name]).run("download").ok();
    sandbox.write("bundle.tar", bundle_of(&[upstream.push("app:1", &new)]));

    let server = sandbox.serve("");
    let pulling = Barrier::new(NODES + 1);
    let moved_on = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for node in 0..NODES {
            let server = &server;
            let name = &name;
            let pulling = &pulling;
            let moved_on = &moved_on;
            let [old, new] = [&old, &new].map(|image| image.children[node % 2].digest());
            scope.spawn(move || {
                pulling.wait();
                wait_until(|| {
                    let pulled = server.pull(name, BOTH[node % 2]);
                    assert!(pulled == old || pulled == new);
                    pulled == new
                });
                moved_on.fetch_add(1, SeqCst);
            });
        }
        pulling.wait();
        wait_until(|| server.log().contains("/blobs/"));
        sandbox.run("import bundle.tar").ok();
    });
    assert_eq!(moved_on.into_inner(), NODES);
}
