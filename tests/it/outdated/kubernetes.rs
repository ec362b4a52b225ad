//! `kubeadm:` and `k3s:`. Their hosts are all mirrored on the test's server, and no other source is asked.

use super::*;

fn mirrors(world: &World) -> String {
    let host = world.upstream.host();
    let mut flags = format!("--mirrors-only --mirror registry.k8s.io={host} --mirror docker.io={host}");
    for upstream in ["dl.k8s.io", "github.com", "raw.githubusercontent.com"] {
        flags.push_str(&format!(" --mirror https://{upstream}=http://{host}"));
    }
    flags
}

#[test]
fn kubeadm_moves_by_one_minor_version_with_all_its_images_and_programs() {
    let world = World::new();
    for version in ["v1.33.4", "v1.33.5", "v1.33.6", "v1.34.2", "v1.34.3", "v1.35.0", "v1.34.4-rc.0"] {
        for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"] {
            world.push(name, &[version], BOTH);
        }
        for program in ["kubeadm", "kubelet", "kubectl"] {
            for arch in BOTH {
                let path = format!("/release/{version}/bin/linux/{arch}/{program}");
                world.upstream.put(&path, "program");
                world.upstream.put(&format!("{path}.sha256"), digest("program")[7..].to_owned());
            }
        }
    }
    world.push("pause", &["3.10", "3.10.1"], BOTH);
    world.push("coredns/coredns", &["v1.12.0", "v1.12.1"], BOTH);
    world.push("etcd", &["3.5.21-0", "3.6.5-0"], BOTH);
    world.push("etcd", &["3.5.24-0"], &["amd64"]);
    world.upstream.remove("/v1.34.3/bin/linux/arm64/kubelet");
    for keys in ["kubeadm: v1.33.4", "vars: {version: v1.33.4}, kubeadm: '${version}'"] {
        world.app(keys);
        let answer = world.only(&format!("kubernetes {}", mirrors(&world)));
        assert_eq!((steps(&answer), &answer["later"]), (["v1.33.5", "v1.34.2", "-"], &json!("v1.35.0")));
        assert_eq!(passed_over(&answer), ["v1.33.6 etcd:3.5.24-0 arm64", "v1.34.3 kubelet arm64"]);
        assert_eq!(world.answers(&mirrors(&world), 0).len(), 1);
    }
}

#[test]
fn a_release_of_k3s_needs_its_files_and_the_images_that_it_lists() {
    let world = World::new();
    let repository = Repository::at(&world.upstream, "/k3s-io/k3s");
    let commit = repository.commit("main", &[("a", "1")]);
    for (tag, pause) in
        [("v1.33.5+k3s1", "1"), ("v1.33.5+k3s2", "1"), ("v1.33.6+k3s1", "2"), ("v1.34.1+k3s1", "1")]
    {
        repository.tag(tag, &commit);
        for spelled in [tag.to_owned(), tag.replace('+', "%2B")] {
            let release = format!("/k3s-io/k3s/releases/download/{spelled}");
            world.upstream.put(&format!("/k3s-io/k3s/{spelled}/install.sh"), "#!/bin/sh");
            world
                .upstream
                .put(&format!("{release}/k3s-images.txt"), format!("docker.io/rancher/pause:{pause}\n"));
            for (arch, program) in [("amd64", "k3s"), ("arm64", "k3s-arm64")] {
                world.upstream.put(&format!("{release}/{program}"), "program");
                let line = format!("{}  {program}\n", &digest("program")[7..]);
                world.upstream.put(&format!("{release}/sha256sum-{arch}.txt"), line);
            }
        }
    }
    repository.tag("v1.34.2-rc1+k3s1", &commit);
    world.push("rancher/pause", &["1"], BOTH);
    world.push("rancher/pause", &["2"], &["amd64"]);
    world.app("k3s: v1.33.5+k3s1");
    let answer = world.only(&mirrors(&world));
    assert_eq!(steps(&answer), ["v1.33.5+k3s2", "v1.34.1+k3s1", "-"]);
    assert_eq!(passed_over(&answer), ["v1.33.6+k3s1 pause:2 arm64"]);
}

#[test]
fn the_images_that_upgrade_nodes_skip_no_minor_version() {
    for (name, mark) in [("rancher/k3s-upgrade", "k3s1"), ("rancher/rke2-upgrade", "rke2r1")] {
        let world = World::new();
        let [own, next, later] = [32, 33, 34].map(|minor| format!("v1.{minor}.1-{mark}"));
        world.push(name, &[&own, &next, &later], BOTH);
        world.app(&format!("images: ['HOST/{name}:{own}']"));
        let answer = world.only("");
        assert_eq!((steps(&answer), &answer["later"]), (["-", next.as_str(), "-"], &json!(later)));
    }
}
