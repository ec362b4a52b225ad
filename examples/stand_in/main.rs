//! A stand-in for the internet and for a node, on loopback, for `scripts/demo` and `scripts/bench`.
//!
//! ```text
//! stand_in demo                  serve the demo's registries
//! stand_in mirror                serve 12 images for two architectures, near and far
//! stand_in many COUNT            serve that many tiny images
//! stand_in large MEGABYTES       serve one image with a layer of that size
//! stand_in pull REFERENCE ARCH   pull from a plain-HTTP registry with an independent client
//! ```
//!
//! A server prints its addresses on one line, and runs until it is killed.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "it is a test tool")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/image.rs"]
mod image;
mod node;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/upstream.rs"]
mod upstream;
mod workloads;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let servers = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["demo"] => workloads::demo(),
        ["mirror"] => workloads::mirror(),
        ["many", count] => workloads::many(count.parse()?),
        ["large", megabytes] => workloads::large(megabytes.parse()?),
        ["pull", reference, arch] => return node::pull(reference, arch),
        _ => return Err("see the top of examples/stand_in/main.rs for the arguments".into()),
    };
    println!("{}", Vec::from_iter(servers.iter().map(upstream::Upstream::host)).join(" "));
    loop {
        std::thread::park();
    }
}
