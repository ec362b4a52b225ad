//! `import` says when nodes' files must change.

use super::*;
use crate::packages::dnf::Rpm;
use crate::support::Image;

fn cross(site: &Site, flags: &str) -> Run {
    let _ = std::fs::remove_file(site.path("site.tar"));
    site.run("export -o site.tar").ok();
    site.run(&format!("import site.tar --store far {flags}")).ok()
}

#[test]
fn import_names_what_is_new_to_nodes_and_nothing_else() {
    let site = site();
    cross(&site, "").never_says("node-config");
    let image = Image::multi(&["amd64", "arm64"], "new");
    site.add_images(&[("quay.io/org/other:2", &image), ("registry.k8s.io/pause:3.8", &image)], "");
    cross(&site, "").never_says("node-config");

    site.add_images(&[("ghcr.io/org/new:1", &image), ("registry.k8s.io/pause:3.11", &image)], "");
    cross(&site, "")
        .says("the registry ghcr.io is new")
        .says("pause image is now registry.k8s.io/pause:3.11");
    site.run("import --rollback --store far").ok().says("pause image is now registry.k8s.io/pause:3.10");
    let changes = json!([
        {"reason": "registry", "name": "ghcr.io"},
        {"reason": "pause_image", "name": "registry.k8s.io/pause:3.11"},
    ]);
    assert_eq!(cross(&site, "--json").json()["node_changes"], changes);

    site.add_images(&[("registry.k8s.io/kube-apiserver:v1.34.3", &image)], "");
    cross(&site, "").says("the newest Kubernetes is now v1.34.3");

    let add_rpm = |entry: Value| {
        let components = json!({"tools": {"packages": {"el": [entry]}}});
        let list =
            json!({"architectures": ["amd64"], "distros": {"el": {"type": "rpm"}}, "components": components});
        site.write("rpms/rpms.yml", list.to_string());
        site.run("download -r rpms").ok();
    };
    add_rpm(json!({"url": site.upstream.put("/tool.rpm", Rpm::new("tool 1-1 x86_64").bytes(None))}));
    cross(&site, "").says("the distro el is new");
    site.write("rpms/own.rpm", Rpm::new("own 1-1 x86_64").bytes(None));
    add_rpm(json!({"path": "own.rpm"}));
    cross(&site, "").says("el has its first rpm").never_says("is new");
}
