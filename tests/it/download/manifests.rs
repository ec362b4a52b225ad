//! Images that come from manifests, with no second list.

use super::*;

fn pod(image: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n    - {{name: app, image: '{image}'}}\n")
}

#[test]
fn a_components_manifests_bring_their_images_and_a_url_is_pinned_and_served() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let [local, remote] =
        ["local", "remote"].map(|name| upstream.push(&format!("{name}:1"), &Image::multi(&BOTH, name)));
    let url = upstream.put("/install.yaml", pod(&remote));
    sandbox
        .write("deploy/pod.yaml", pod(&local))
        .list("manifests", &["../deploy", &url])
        .run("download")
        .ok();
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), [local.clone(), remote.clone()]);
    assert_eq!(
        sandbox.serve("").body(&format!("/files/{}/install.yaml", upstream.host())),
        pod(&remote).as_bytes()
    );

    upstream.put("/install.yaml", pod(&local));
    upstream.forget_requests();
    sandbox.run("download --locked").ok();
    assert!(upstream.requests("/").is_empty());
    sandbox.run("download --store second").exits(1).says("wrong bytes").says("--update");
}

#[test]
fn manifests_alone_need_no_list_and_an_unresolved_image_fails_the_run() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let [known, other] =
        ["known", "other"].map(|name| upstream.push(&format!("{name}:1"), &Image::multi(&BOTH, name)));
    let manifests = format!("{}---\n{}", pod(&known), pod("${OTHER}"));
    sandbox
        .pipe("download --manifests -", manifests.clone())
        .exits(1)
        .says("${OTHER}")
        .never_says("catalogue");
    assert_eq!(sandbox.names().len(), 1);
    sandbox.pipe(&format!("download --manifests - --set OTHER={other}"), manifests).ok();
    assert_eq!(sandbox.names().len(), 2);
}

#[test]
fn a_run_without_the_manifests_keeps_their_pins() {
    let (upstream, sandbox, name) = listing(&Image::multi(&BOTH, "app"));
    let used = upstream.push("used:1", &Image::multi(&BOTH, "used"));
    sandbox.write("pod.yaml", pod(&used)).run("lock --manifests pod.yaml").ok();
    sandbox.run("download --locked").ok();
    sandbox.run("download --manifests pod.yaml --locked").ok();
    sandbox.write("pod.yaml", pod(&name)).run("lock --manifests pod.yaml").ok().says("no longer listed");
    assert!(!sandbox.read("requirements/stowage.lock").contains(&used));
}
