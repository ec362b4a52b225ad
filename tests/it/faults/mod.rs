//! Several commands on one store, while everything around them goes wrong.

mod crowd;
mod seeded;
mod weather;

use crate::support::*;

const BOTH: [&str; 2] = ["amd64", "arm64"];

/// Downloads `names` into a store of its own, and gives that store's bundle.
fn bundle_of(names: &[String]) -> Vec<u8> {
    let far = Sandbox::new();
    far.write("list.txt", names.join("\n")).run("download -r list.txt").ok();
    far.run("export -o bundle.tar").ok();
    std::fs::read(far.path("bundle.tar")).unwrap()
}
