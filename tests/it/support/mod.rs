//! What the tests share: a folder to run the binary in, images, an upstream, a bucket, and a running server.

mod bucket;
mod front;
mod git;
mod image;
mod osv;
mod pushing;
mod sandbox;
mod seeds;
mod server;
mod sigstore;
mod syft;
mod upstream;

pub use bucket::Conditions;
pub use front::{Pki, socks};
pub use git::Repository;
pub use image::*;
pub use osv::*;
pub use pushing::*;
pub use sandbox::*;
pub use seeds::*;
pub use server::*;
pub use sigstore::*;
pub use syft::*;
pub use upstream::*;
