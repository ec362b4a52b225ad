//! `preflight --upstream`

use super::{BOTH, Mirror, missing, warnings};
use crate::scan::deployment;
use crate::support::*;

const FLAGS: &str = "--upstream --mirrors-only --arch arm64";

#[test]
fn sources_are_asked_without_fetching_and_nothing_is_written() {
    let mirror = Mirror::downloaded("");
    let Mirror { sandbox, upstream, image, .. } = &mirror;
    let lock = sandbox.read("requirements/stowage.lock");
    upstream.forget_requests();
    assert_eq!(warnings(sandbox, FLAGS), [""; 0]);
    for part in [&image.children[1].layer(), "/tool.txt", "/manifests/v1"] {
        let asked = upstream.requests(part);
        assert!(!asked.is_empty() && asked.iter().all(|request| request.method == "HEAD"), "{part}");
    }
    upstream.remove("/");
    assert_eq!(missing(sandbox, FLAGS), mirror.all("not-upstream"));
    assert_eq!(sandbox.read("requirements/stowage.lock"), lock);
}

#[test]
fn a_moved_tag_warns_while_its_pin_answers_and_fails_after() {
    let Mirror { sandbox, upstream, image, .. } = Mirror::downloaded("");
    upstream.push("org/app:v1", &Image::multi(&BOTH, "newer"));
    assert_eq!(warnings(&sandbox, FLAGS), ["quay.io/org/app:v1 - source-changed"]);
    sandbox.run(&format!("preflight {FLAGS}")).says("has moved from its pin");
    upstream.remove(&image.digest());
    assert_eq!(missing(&sandbox, FLAGS), ["quay.io/org/app:v1 arm64 digest-mismatch"]);
}

#[test]
fn an_image_that_only_an_alternate_has_warns_and_one_for_another_machine_fails() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let copy = upstream.push("copy:1", &Image::multi(&BOTH, "app"));
    sandbox.list("images", &[&format!("{{ref: '{}/gone:1', alternates: ['{copy}']}}", upstream.host())]);
    sandbox.run("preflight --upstream").ok().says("only answers at an alternate");
    let resizer = upstream.push("resizer:1", &Image::single("amd64", "resizer"));
    sandbox.write("m.yaml", deployment(&resizer));
    assert_eq!(missing(&sandbox, "--upstream --manifests m.yaml"), [format!("{resizer} arm64 wrong-arch")]);
}

#[test]
fn a_components_manifest_url_is_not_fetched_unless_upstream_is_asked() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let name = format!("{}/gone:1", upstream.host());
    let url = upstream.put("/app.yaml", deployment(&name));
    sandbox
        .list("manifests", &[&url])
        .write("requirements/more.txt", upstream.push("app:1", &Image::multi(&BOTH, "app")));
    assert_eq!(warnings(&sandbox, ""), [format!("{url} - not-checked")]);
    assert!(upstream.requests("").is_empty());
    assert_eq!(missing(&sandbox, "--upstream --arch arm64"), [format!("{name} arm64 not-upstream")]);
}
