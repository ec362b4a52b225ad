//! A tag that must keep upstream's digest.

use crate::support::{Image, Sandbox, Upstream};

#[test]
fn a_tag_whose_architectures_are_of_two_builds_fails_until_all_are_updated() {
    let upstream = Upstream::start();
    let site = Sandbox::new();
    let name = upstream.push("app:1", &Image::multi(&["amd64", "arm64"], "old"));
    let list = format!("components: {{app: {{images: [{{ref: '{name}', keep_digest: true}}]}}}}");
    site.write("requirements/app.yml", list);
    site.run("download").ok();
    upstream.push("app:1", &Image::multi(&["amd64", "arm64"], "new"));
    site.run("download --update --arch amd64").ok();
    site.run("preflight --store store").exits(1).says("digest-not-kept");
    site.run("download --update").ok();
    site.run("preflight --store store").ok();
}
