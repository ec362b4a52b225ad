//! A store in a bucket. The model test and the kill tests run on one too.

mod delete;
mod serve;
mod write;

use crate::bundle::fixture::Site;

const STORE: &str = "--store s3://bucket/site";

/// With all that `store/` has in the bucket too.
fn filled() -> Site {
    let site = Site::new();
    site.bucket();
    site.run(&format!("download {STORE}")).ok();
    site
}
