//! The failures that the product exists for. The one that preflight catches is among its tests.

use super::*;

#[test]
fn a_moved_tag_whose_pin_is_gone_fails_unless_a_mismatch_is_allowed() {
    let hub = Upstream::start();
    let sandbox = Sandbox::new();
    let old = Image::multi(&BOTH, "old");
    let new = Image::multi(&BOTH, "new");
    hub.push("library/registry:2.8.0", &new);
    let download = format!("download --mirrors-only --mirror docker.io={}", hub.host());

    sandbox.list("images", &[&format!("{{ref: 'registry:2.8.0', digest: '{}'}}", old.digest())]);
    sandbox
        .run(&download)
        .exits(1)
        .says(&format!("pinned {}, found {}", old.digest(), new.digest()))
        .says("allow_mismatch");
    assert!(sandbox.names().is_empty());

    sandbox.list(
        "images",
        &[&format!("{{ref: 'registry:2.8.0', digest: '{}', allow_mismatch: true}}", old.digest())],
    );
    sandbox
        .run(&download)
        .ok()
        .says("warning: docker.io/library/registry:2.8.0")
        .says(&old.digest())
        .says(&new.digest());
    assert_eq!(sandbox.names()["docker.io/library/registry:2.8.0"], new.digest());
    for record in ["requirements/stowage.lock", "store/index.json"] {
        assert!(sandbox.read(record).contains(&old.digest()), "{record}");
    }

    // What was accepted is now the pin.
    hub.push("library/registry:2.8.0", &Image::multi(&BOTH, "newer"));
    sandbox.run(&format!("{download} --locked --store second")).ok();
    assert_eq!(sandbox.entries("second"), sandbox.entries("store"));
    hub.remove(&new.digest());
    sandbox.run(&format!("{download} --locked --store third")).exits(1).says("--locked");
}

#[test]
fn a_deleted_project_comes_from_its_alternate_and_is_served_under_both_names() {
    let gcr = Upstream::start();
    let quay = Upstream::start();
    let sandbox = Sandbox::new();
    gcr.spoil("/k8scsi/", |_, _| Reply::error(403, "DENIED", "Project not found or deleted"));
    let image = Image::multi(&BOTH, "resizer");
    quay.push("k8scsi/csi-resizer:v1.0.0", &image);
    sandbox.list(
        "images",
        &["{ref: 'gcr.io/k8scsi/csi-resizer:v1.0.0', alternates: ['quay.io/k8scsi/csi-resizer:v1.0.0']}"],
    );

    let mirrors = format!("--mirrors-only --mirror gcr.io={} --mirror quay.io={}", gcr.host(), quay.host());
    sandbox.run(&format!("download --arch arm64 {mirrors}")).ok().says("is taken from an alternate");
    assert!(sandbox.read("requirements/stowage.lock").contains(&quay.host()));

    let server = sandbox.serve("");
    for registry in ["gcr.io/", "quay.io/", ""] {
        assert_eq!(
            server.pull(&format!("{registry}k8scsi/csi-resizer:v1.0.0"), "arm64"),
            image.children[1].digest()
        );
    }
}

#[test]
fn an_image_that_is_amd64_whatever_is_asked_is_refused_for_arm64() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let name = upstream.push("addon-resizer:1.8.11", &Image::single("amd64", "resizer").docker());
    sandbox.list("images", &[&name, &upstream.push("pause:3", &Image::multi(&BOTH, "pause"))]);
    sandbox
        .run("download --arch arm64")
        .exits(1)
        .says("it has no arm64 image, only amd64")
        .says("`arch: [amd64]`");
    assert!(!sandbox.names().contains_key(&name));

    sandbox.list(
        "images",
        &[&format!("{{ref: '{name}', arch: [amd64]}}"), &format!("{}/pause:3", upstream.host())],
    );
    sandbox.run("download --arch arm64").ok();
    assert!(!sandbox.names().contains_key(&name));
    sandbox.run("download").ok();
    assert!(sandbox.names().contains_key(&name));
}

#[test]
fn a_component_brings_what_it_depends_on_and_a_cycle_is_printed_whole() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let [calico, runtime, rook] = ["calico", "runtime", "rook"]
        .map(|name| upstream.push(&format!("{name}:1"), &Image::multi(&BOTH, name)));
    sandbox.write(
        "requirements/cluster.yml",
        format!(
            "components:
  calico: {{depends_on: [kubernetes], images: ['{calico}']}}
  kubernetes: {{depends_on: [runtime]}}
  runtime: {{images: ['{runtime}']}}
  rook: {{depends_on: [calico], images: ['{rook}']}}"
        ),
    );
    sandbox.run("download --component calico").ok();
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), [calico, runtime]);

    sandbox.write("requirements/more.yml", "components:\n  runtime:\n    depends_on: [calico]\n");
    sandbox.run("download").exits(2).says("more.yml:3").says("calico -> kubernetes -> runtime -> calico");
}
