//! From one version number to a node's files.

use serde_json::Value;

use super::Site;
use crate::support::{Image, digest};

const LOCK: &str = "requirements/stowage.lock";
const NODE: &str = "node-config --url http://repo.example:5000 --root node --for";

/// Upstream has what this version needs, with these tags of pause, CoreDNS and etcd, and the list names it.
pub(super) fn site(version: &str, tags: [&str; 3]) -> Site {
    let site = Site::new();
    publish(&site, version, tags);
    site
}

pub(super) fn publish(site: &Site, version: &str, [pause, dns, etcd]: [&str; 3]) {
    let own = ["apiserver", "controller-manager", "scheduler", "proxy"]
        .map(|name| format!("kube-{name}:{version}"));
    for name in own.into_iter().chain([
        format!("pause:{pause}"),
        format!("coredns/coredns:{dns}"),
        format!("etcd:{etcd}"),
    ]) {
        site.upstream.push(&format!("registry.k8s.io/{name}"), &Image::multi(&["amd64", "arm64"], &name));
    }
    for (arch, name) in ["amd64", "arm64"]
        .into_iter()
        .flat_map(|arch| ["kubeadm", "kubelet", "kubectl"].map(|name| (arch, name)))
    {
        let path = format!("/files/dl.k8s.io/release/{version}/bin/linux/{arch}/{name}");
        site.upstream.put(&path, path.clone());
        site.upstream.put(&format!("{path}.sha256"), digest(&path)[7..].to_owned());
    }
    for name in ["kubelet/kubelet.service", "kubeadm/10-kubeadm.conf"] {
        site.upstream.put(
            &format!(
                "/files/raw.githubusercontent.com/kubernetes/release/v0.16.2/cmd/krel/templates/latest/{name}"
            ),
            name,
        );
    }
    site.write("requirements/app.yml", format!("components: {{k: {{kubeadm: {version}}}}}"));
}

#[test]
fn a_known_version_brings_its_images_and_its_checked_programs() {
    let site = site("v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    let report = site.run("preflight --store store --json").ok().json();
    assert_eq!([&report["checked"]["images"], &report["checked"]["files"]], [7, 8]);
    assert_eq!(
        (site.upstream.requests(".sha256").len(), site.upstream.requests("constants.go").len()),
        (6, 0)
    );
    site.run("list --why etcd:3.6.5-0").ok().says("kubeadm v1.34.3");
    site.write("requirements/app.yml", "components: {k: {kubeadm: ' 1.34.1'}}")
        .run("preflight --store store")
        .exits(1)
        .says("etcd:3.6.4-0");
    site.write("requirements/app.yml", "components:\n  k:\n    kubeadm: v1.34")
        .run("preflight")
        .exits(2)
        .says("app.yml:3")
        .says("three numbers");
}

#[test]
fn a_verify_rule_holds_for_its_images() {
    let site = site("v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    site.write("team.pub", rcgen::KeyPair::generate().unwrap().public_key_pem());
    site.write("requirements/verify.yml", "verify: [{match: registry.k8s.io/etcd, key: ../team.pub}]");
    let host = site.upstream.host();
    let download = format!("download --mirrors-only --mirror *={host} --mirror *=http://{host}/files");
    for command in ["preflight --store store", &download] {
        site.run(command).exits(1).says("etcd:3.6.5-0").says("it has no signature");
    }
}

#[test]
fn a_newer_versions_tags_come_from_its_source_and_are_locked() {
    let site = site("v1.99.0", ["4.1", "v9.0.1", "5.0.1-0"]);
    let path = "/files/raw.githubusercontent.com/kubernetes/kubernetes/v1.99.0/cmd/kubeadm/app/constants/constants.go";
    let host = site.upstream.host();
    let source = "const (\n\t// PauseVersion = \"0\"\n\tPauseVersion = \"4.1\"\n\tCoreDNSVersion  = \"v9.0.1\"\n\tDefaultEtcdVersion = \"5.0.2-0\"\n)\n\
        var (\n\tSupportedEtcdVersion = map[uint8]string{\n\t\t98: \"5.0.0-0\",\n\t\t99: \"5.0.1-0\",\n\t}\n)\n";
    site.upstream.put(path, source.replace("99:", "current:"));
    site.run(&format!("download --mirrors-only --mirror *={host} --mirror *=http://{host}/files"))
        .exits(1)
        .says("no `SupportedEtcdVersion` for v1.99.0");
    site.run("preflight --store store").exits(1).says("which tag kubeadm v1.99.0 needs");
    site.run(&format!("{NODE} kubeadm")).exits(1).says("registry.k8s.io/etcd (amd64, arm64)");

    site.upstream.put(path, source);
    site.download("");
    assert!(site.read(LOCK).contains("etcd kubeadm(v1.99.0)"));
    site.upstream.forget_requests();
    site.download("--locked");
    assert!(site.upstream.requests("/").is_empty());
    site.add_images(
        &[("registry.k8s.io/pause:5.0", &Image::multi(&["amd64", "arm64"], "other"))],
        "--lock other.lock",
    );
    site.run(&format!("{NODE} kubeadm,crio")).ok().never_says("warning");
    assert!(
        site.read("node/etc/crio/crio.conf.d/50-stowage.conf")
            .contains("pause_image = \"repo.example:5000/registry.k8s.io/pause:4.1\"")
    );
}

#[test]
fn a_control_plane_that_is_listed_by_hand_is_held_against_its_version() {
    let site = site("v1.33.6", ["3.10", "v1.12.0", "3.5.21-0"]);
    site.list(
        "images",
        &[
            "registry.k8s.io/kube-apiserver:v1.33.6",
            "registry.k8s.io/etcd:3.5.21-0",
            "registry.k8s.io/pause:3.10",
        ],
    );
    let report = site.run("preflight --arch arm64 --json").ok().json();
    let warned = Vec::from_iter(
        report["warnings"].as_array().unwrap().iter().map(|warning| warning["ref"].as_str().unwrap()),
    );
    assert_eq!(warned, ["registry.k8s.io/coredns/coredns:v1.12.0", "registry.k8s.io/etcd:3.5.24-0"]);
    site.download("");
    site.run(&format!("{NODE} kubeadm"))
        .exits(1)
        .says("etcd:3.5.24-0")
        .says("kube-proxy:v1.33.6")
        .never_says("pause");
}

#[test]
fn a_node_gets_the_newest_versions_programs_and_its_own_address() {
    let site = site("v1.33.2", ["3.10", "v1.12.0", "3.5.21-0"]);
    site.download("");
    publish(&site, "v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    site.run(&format!("{NODE} kubeadm"))
        .ok()
        .says("--advertise-address")
        .says("no containerd.service for arm64");
    site.run(&format!("{NODE} kubeadm --kubernetes 1.33.2")).ok().says("for Kubernetes v1.33.2");
    assert!(site.read("node/etc/stowage/install.sh").contains("v1.33.2/bin"));
    site.run(&format!("{NODE} crio --kubernetes 1.33.3")).exits(1).says("no kube-apiserver:v1.33.3");
    site.run(&format!("{NODE} kubeadm --pod-subnet 10.244.0.0")).exits(2).says("10.244.0.0/16");
    site.run(&format!("{NODE} kubeadm --pod-subnet 10.244.0.0/99")).exits(2).says("10.244.0.0/16");
    site.run("node-config --url https://repo --for kubeadm --advertise-address 10.0.0.7 --pod-subnet 10.244.0.0/16 --root node").ok();
    let config: Vec<Value> =
        serde_saphyr::from_multiple(&site.read("node/etc/kubernetes/stowage-kubeadm.yaml")).unwrap();
    assert_eq!(
        [
            &config[0]["kubernetesVersion"],
            &config[0]["dns"]["imageRepository"],
            &config[0]["networking"]["podSubnet"],
            &config[1]["localAPIEndpoint"]["advertiseAddress"]
        ],
        ["v1.34.3", "repo:443/registry.k8s.io/coredns", "10.244.0.0/16", "10.0.0.7"]
    );
    let script = site.read("node/etc/stowage/install.sh");
    let path = "/files/dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet";
    let (_, for_arm) = script.split_once("aarch64)").unwrap();
    assert!(
        for_arm.contains(&format!("/usr/bin/kubelet https://repo:443{path} {}\n", &digest(path)[7..])),
        "{script}"
    );
}

#[test]
fn the_subnets_follow_the_family_of_the_nodes_address() {
    let site = site("v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    let written = |flags: &str| -> Vec<Value> {
        site.run(&format!("{NODE} kubeadm {flags}")).ok();
        serde_saphyr::from_multiple(&site.read("node/etc/kubernetes/stowage-kubeadm.yaml")).unwrap()
    };
    let forwards_ipv6 = || site.read("node/etc/stowage/install.sh").contains("\nipv6=yes\n");

    assert!(written("--advertise-address 192.0.2.7")[0]["networking"].is_null() && !forwards_ipv6());
    assert_eq!(
        written("--advertise-address 2001:db8::7")[0]["networking"]["serviceSubnet"],
        "fd00:10:96::/112"
    );
    assert!(forwards_ipv6());

    let dual = written("--advertise-address 2001:db8::7,192.0.2.7 --pod-subnet 10.1.0.0/16,fd01::/56");
    assert_eq!(dual[0]["networking"]["podSubnet"], "fd01::/56,10.1.0.0/16");
    assert_eq!(dual[0]["networking"]["serviceSubnet"], "fd00:10:96::/112,10.96.0.0/12");
    assert_eq!(dual[1]["localAPIEndpoint"]["advertiseAddress"], "2001:db8::7");
    assert_eq!(dual[1]["nodeRegistration"]["kubeletExtraArgs"][0]["value"], "2001:db8::7,192.0.2.7");

    let flags = "--advertise-address 192.0.2.7 --pod-subnet 10.1.0.0/16,fd01::/56 --service-subnet fd02::/112,10.2.0.0/16";
    assert_eq!(written(flags)[0]["networking"]["serviceSubnet"], "10.2.0.0/16,fd02::/112");

    for (flags, words) in [
        ("--advertise-address 2001:db8::7 --pod-subnet 10.1.0.0/16", "--pod-subnet has no IPv6 subnet"),
        ("--advertise-address 192.0.2.7 --service-subnet fd02::/112", "--service-subnet has no IPv4 subnet"),
        ("--pod-subnet 10.1.0.0/16,10.2.0.0/16", "two of one family"),
        ("--advertise-address 192.0.2.7,192.0.2.8", "two of one family"),
    ] {
        site.run(&format!("node-config --url http://repo.example --for kubeadm {flags}"))
            .exits(2)
            .says(words);
    }
}

#[test]
fn no_images_name_has_the_servers_ipv6_address() {
    let site = site("v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    site.run("node-config --url http://[2001:db8::1]:5000 --for kubeadm,crio,kubespray")
        .ok()
        .says("imageRepository: registry.k8s.io\n")
        .says("pause_image = \"registry.k8s.io/pause:3.10.1\"")
        .says("http://[2001:db8::1]:5000/files/dl.k8s.io/")
        .never_says("_image_repo");
}

#[test]
fn containerds_own_configuration_gets_both_settings_where_its_version_has_them() {
    const CONFIG: &str = "node/etc/containerd/config.toml";
    let site = site("v1.34.3", ["3.10.1", "v1.12.1", "3.6.5-0"]);
    site.download("");
    site.run(&format!("{NODE} containerd"))
        .ok()
        .says("pinned_images.sandbox = \"registry.k8s.io/pause:3.10.1\"");
    assert!(
        !site.path(CONFIG).exists()
            && site.read("node/etc/containerd/stowage.toml").contains("sandbox_image")
    );
    for (theirs, plugin, image) in [
        (
            "\u{feff}version = 2 # ours\r\n[plugins.'io.containerd.grpc.v1.cri']\r\nsandbox_image = 'old'\r\n",
            "io.containerd.grpc.v1.cri",
            "/sandbox_image",
        ),
        ("version = 3 # ours\n", "io.containerd.cri.v1.images", "/pinned_images/sandbox"),
        ("root = '/a' # ours\n[plugins.cri]\n", "cri", "/sandbox_image"),
    ] {
        site.write(CONFIG, theirs).run(&format!("{NODE} containerd")).ok().says("restart containerd");
        let text = site.read(CONFIG);
        let again = site.run(&format!("{NODE} containerd"));
        let settings = toml_edit::de::from_str::<Value>(&text).unwrap()["plugins"][plugin].take();
        assert_eq!(
            [&settings["registry"]["config_path"], settings.pointer(image).unwrap()],
            ["/etc/containerd/certs.d", "registry.k8s.io/pause:3.10.1"]
        );
        assert!(text.contains("# ours") && !again.stdout.contains("wrote"), "{text}");
    }
    site.write(CONFIG, "disabled_plugins = ['cri']")
        .run(&format!("{NODE} containerd"))
        .ok()
        .says("`disabled_plugins` has `cri`")
        .says("SystemdCgroup");
    site.write(CONFIG, site.read("node/etc/containerd/stowage.toml"))
        .run(&format!("{NODE} containerd"))
        .ok()
        .never_says("mended");
    for (theirs, words) in [
        ("version = 2\n[broken", "config.toml:2"),
        ("version = 2\nplugins = 1", "not a table"),
        ("version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.a.rewrite]", "registry.mirrors"),
    ] {
        site.write(CONFIG, theirs)
            .run(&format!("{NODE} containerd"))
            .exits(2)
            .says(words)
            .says("nothing was written");
    }
}

#[test]
fn init_writes_only_what_is_asked_for() {
    let site = Site::new();
    site.run("init --kubernetes 1.34.3 --component flannel --distro ubuntu-24.04")
        .ok()
        .never_says("storage.yml")
        .never_says("addons.yml");
    let all = String::from_iter(
        ["kubernetes", "network", "packages", "runtime"]
            .map(|name| site.read(&format!("requirements/{name}.yml"))),
    );
    for (word, times) in [
        ("v1.34.3", 1),
        ("kube-flannel.yml", 1),
        ("ubuntu-24.04:", 2),
        ("debian", 0),
        ("calico:", 0),
        ("rook:", 0),
        ("Kubespray", 0),
        ("nerdctl", 0),
    ] {
        assert_eq!(all.matches(word).count(), times, "{word} in {all}");
    }
    assert_eq!(site.run("preflight --json").ok().json()["checked"]["images"], 9);
    assert_eq!(
        site.run("init b --distro debian-12 --json").ok().json()["files"],
        serde_json::json!(["b/packages.yml"])
    );
    site.run("init a --component calcio").exits(2).says("calico");
    site.run("init a --distro debian12").exits(2).says("debian-12");
    assert!(!site.path("a").exists());
    for component in "kubernetes etcd calico canal cilium flux argocd flannel containerd nerdctl helm rook node metrics-server cert-manager metallb haproxy registry".split(' ') {
        site.run(&format!("init {component} --component {component} --distro almalinux-9")).ok();
        let counts = |lists: &str| site.run(&format!("preflight --json {lists}")).ok().json()["checked"].take();
        assert_eq!(counts(&format!("-r {component}")), counts(&format!("--builtin --component {component},node --distro almalinux-9")));
    }
}
