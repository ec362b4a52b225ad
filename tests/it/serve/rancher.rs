//! `k3s:` and `rke2:`: from one tag to a full store, and on across the gap.

use super::Site;
use crate::support::{Image, digest};

const LIST: &str = "requirements/app.yml";
const LOCK: &str = "requirements/stowage.lock";
pub const K3S: &str = "v1.34.3+k3s1";
pub const RKE2: &str = "v1.34.3+rke2r1";
/// Stands in for both installers, and says how it was called.
const INSTALLER: &str = r#"echo "installer: $*"; env; ls "${INSTALL_RKE2_ARTIFACT_PATH:-.}""#;
const BOTH: [&str; 2] = ["amd64", "arm64"];

/// Publishes the images `docker.io/rancher/NAME`, and returns a list of them.
fn publish_images(site: &Site, names: &[&str], arches: &[&str]) -> String {
    let mut list = String::new();
    for name in names {
        site.upstream.push(&format!("docker.io/rancher/{name}"), &Image::multi(arches, name));
        list += &format!("docker.io/rancher/{name}\n");
    }
    list
}

/// Publishes files with a checksum file that has them all.
fn publish_files(site: &Site, folder: &str, arch: &str, files: &[(String, String)]) {
    let mut checksums = String::new();
    for (name, content) in files {
        site.upstream.put(&format!("{folder}/{name}"), content.clone());
        checksums += &format!("{}  {name}\n", &digest(content)[7..]);
    }
    site.upstream.put(&format!("{folder}/sha256sum-{arch}.txt"), checksums);
}

fn k3s_folder(tag: &str) -> String {
    format!("/files/github.com/k3s-io/k3s/releases/download/{tag}")
}

fn rke2_folder() -> String {
    format!("/files/github.com/rancher/rke2/releases/download/{RKE2}")
}

pub fn publish_k3s(site: &Site, tag: &str, helm_tag: &str) {
    let images = publish_images(site, &["mirrored-pause:3.6", &format!("klipper-helm:{helm_tag}")], &BOTH);
    site.upstream.put(&format!("{}/k3s-images.txt", k3s_folder(tag)), images);
    for (arch, program) in [("amd64", "k3s"), ("arm64", "k3s-arm64")] {
        let archive = (format!("k3s-airgap-images-{arch}.tar"), "never fetched".to_owned());
        publish_files(
            site,
            &k3s_folder(tag),
            arch,
            &[archive, (program.into(), format!("#!/bin/sh\necho k3s version {tag} {arch}"))],
        );
    }
    site.upstream.put(&format!("/files/raw.githubusercontent.com/k3s-io/k3s/{tag}/install.sh"), INSTALLER);
}

/// Its core has one more image on amd64, and only that architecture has the add-on `vsphere`.
pub fn publish_rke2(site: &Site) {
    for arch in BOTH {
        let mut core = publish_images(site, &["rke2-runtime:v1.34.3-rke2r1", "mirrored-pause:3.6"], &BOTH);
        let mut lists = Vec::new();
        if arch == "amd64" {
            core += &publish_images(site, &["only-on-amd64:1"], &[arch]);
            lists.push(("vsphere", publish_images(site, &["vsphere:1"], &[arch])));
        }
        lists.push(("core", core));
        for part in ["canal", "cilium", "multus", "traefik"] {
            lists.push((part, publish_images(site, &[&format!("{part}:1")], &BOTH)));
        }
        let mut files = vec![(format!("rke2.linux-{arch}.tar.gz"), format!("rke2 {arch}"))];
        files.extend(
            lists.into_iter().map(|(part, list)| (format!("rke2-images-{part}.linux-{arch}.txt"), list)),
        );
        publish_files(site, &rke2_folder(), arch, &files);
    }
    site.upstream.put(&format!("/files/raw.githubusercontent.com/rancher/rke2/{RKE2}/install.sh"), INSTALLER);
}

pub fn list(site: &Site, keys: &str) {
    site.write(LIST, format!("components:\n  edge:\n    {keys}\n"));
}

/// A site that lists k3s, and has not downloaded it yet.
pub fn k3s_site() -> Site {
    let site = Site::new();
    publish_k3s(&site, K3S, "v1");
    list(&site, &format!("k3s: {K3S}"));
    site
}

/// The flags that send every request to the site's upstream.
fn mirrors(site: &Site) -> String {
    let host = site.upstream.host();
    format!("--mirrors-only --mirror *={host} --mirror *=http://{host}/files")
}

fn has_image(site: &Site, name: &str) -> bool {
    site.names().contains_key(&format!("docker.io/rancher/{name}"))
}

#[test]
fn k3s_brings_its_images_and_files_and_later_runs_need_no_network() {
    let site = k3s_site();
    site.run(&format!("preflight --upstream {}", mirrors(&site))).ok();
    site.download("");
    site.upstream.forget_requests();
    site.download("--locked");
    let report = site.run("preflight --store store --fail-on warning --json").ok().json();
    assert_eq!([&report["checked"]["images"], &report["checked"]["files"]], [2, 6]);
    assert!(site.upstream.requests("/").is_empty());
    site.run("list --why klipper-helm:v1").ok().says("k3s v1.34.3+k3s1");

    let server = site.serve("");
    for tag in [K3S, "v1.34.3%2Bk3s1"] {
        assert!(server.body(&format!("{}/k3s-arm64", k3s_folder(tag))).ends_with(b"v1.34.3+k3s1 arm64"));
    }
}

#[test]
fn each_site_gets_the_images_of_its_own_release() {
    let site = k3s_site();
    let older = "v1.33.9+k3s1";
    publish_k3s(&site, older, "v0");
    site.write(LIST, format!("components: {{new: {{k3s: {K3S}}}, old: {{k3s: {older}}}}}"));
    site.write(
        "requirements/sites.yml",
        "sites: {north: {components: [new], arch: [amd64]}, south: {components: [old], arch: [arm64]}}",
    );
    site.run(&format!("download {}", mirrors(&site))).ok();
    site.run("gc --unlisted --yes --site north").ok();
    for (name, own, foreign) in [("north", "helm:v1", "helm:v0"), ("south", "helm:v0", "helm:v1")] {
        site.run(&format!("export --site {name} -o {name}.tar")).ok();
        site.run(&format!("list {name}.tar")).ok().says(own).never_says(foreign);
    }
}

#[test]
fn a_list_that_the_lock_does_not_know_is_red_and_keeps_every_image() {
    let site = k3s_site();
    site.download("");
    let lock = site.read(LOCK);
    let start = lock.find("image_lists:").unwrap();
    let end = lock.find("\nsources:").unwrap();
    let digest_start = start + lock[start..].find("sha256:").unwrap();
    let mut of_other_bytes = lock.clone();
    of_other_bytes.replace_range(digest_start..digest_start + 71, &digest("other"));
    let images_start = digest_start + lock[digest_start..].find("images:").unwrap();
    let emptied = format!("{}images: []{}", &lock[..images_start], &lock[end..]);
    for damaged in [format!("{}{}", &lock[..start], &lock[end..]), of_other_bytes, emptied] {
        site.write(LOCK, damaged);
        site.run("preflight --store store").exits(1).says("which images k3s-images.txt names");
        site.run("export --listed -o site.tar").exits(1);
        site.run(&format!("download --locked {}", mirrors(&site))).exits(1);
        site.run("gc --unlisted --yes");
        assert!(has_image(&site, "klipper-helm:v1"));
        site.download("");
        assert_eq!(site.read(LOCK), lock);
    }
}

#[test]
fn a_new_version_replaces_the_old_one_on_both_sides_of_the_gap() {
    let site = k3s_site();
    site.download("");
    site.run("export --listed -o old.tar").ok();
    publish_k3s(&site, "v1.35.0+k3s2", "v2");
    list(&site, "k3s: 1.35.0-K3S2");
    site.download("");
    assert!(!site.read(LOCK).contains("1.34.3") && !site.read(LOCK).contains("klipper-helm:v1"));
    site.run("gc --unlisted --yes").ok();
    assert!(!has_image(&site, "klipper-helm:v1") && has_image(&site, "klipper-helm:v2"));

    site.run("export --listed -o new.tar").ok();
    site.run("import old.tar --store far").ok();
    site.run("import new.tar --store far").ok();
    site.run("preflight --imported --store far").ok();
    site.run("remove docker.io/rancher/klipper-helm:v2 --store far").ok();
    site.run("preflight --imported --store far").exits(1).says("klipper-helm:v2");
}

#[test]
fn a_list_that_changes_upstream_counts_only_after_an_update() {
    let site = k3s_site();
    site.download("");
    publish_k3s(&site, K3S, "v2");
    site.download("");
    assert!(!has_image(&site, "klipper-helm:v2"));
    site.download("--update edge");
    assert!(has_image(&site, "klipper-helm:v2"));
    site.run("preflight --store store").ok();
}

#[test]
fn an_error_page_is_never_pinned_as_a_list_or_an_installer() {
    let list = format!("{}/k3s-images.txt", k3s_folder(K3S));
    let installer = format!("/files/raw.githubusercontent.com/k3s-io/k3s/{K3S}/install.sh");
    let page = "<!DOCTYPE html><html><body>Sign in</body></html>";
    for (path, content) in [(&list, ""), (&list, page), (&installer, page)] {
        let site = k3s_site();
        let download = format!("download {}", mirrors(&site));
        site.upstream.put(path, content);
        site.run(&download).exits(1);
        site.run("preflight --store store").exits(1);
        publish_k3s(&site, K3S, "v1");
        site.download("");

        let lock = site.read(LOCK);
        site.upstream.put(path, content);
        site.run(&format!("{download} --update edge")).exits(1);
        assert_eq!(site.read(LOCK), lock);
        site.run("preflight --store store").ok();
    }
}

#[test]
fn what_a_release_lacks_or_has_wrong_fails_by_name() {
    let site = k3s_site();
    let download = format!("download {}", mirrors(&site));
    site.run(&format!("{download} --arch s390x")).exits(1).says("no build of k3s v1.34.3+k3s1 for s390x");
    site.upstream.put(&format!("{}/k3s", k3s_folder(K3S)), "tampered");
    site.upstream.put(&format!("{}/k3s-images.txt", k3s_folder(K3S)), "Forbidden\n");
    site.run(&format!("{download} --lock other.lock --store other"))
        .exits(1)
        .says("line 1 is not an image")
        .says(&digest("tampered")[7..19]);

    publish_rke2(&site);
    list(&site, &format!("rke2: {{version: {RKE2}, addons: vsphere}}"));
    site.upstream.put(&format!("{}/rke2-images-canal.linux-amd64.txt", rke2_folder()), "a.example/b:1\n");
    site.run(&download)
        .exits(1)
        .says("has no rke2-images-vsphere.linux-arm64.txt")
        .says("rke2-images-canal.linux-amd64.txt has wrong bytes");
    assert!(site.upstream.requests("a.example").is_empty());

    for (keys, cause) in [
        ("k3s: v1.34.3", "as in v1.34.3+k3s1"),
        ("rke2: v1.34.3+k3s1", "not a release of rke2"),
        ("rke2: {cni: canal}", "not a release of rke2"),
        ("rke2: {version: v1.34.3+rke2r1, cni: cillium}", "cilium"),
        ("rke2: {version: v1.34.3+rke2r1, cni: multus}", "joins another CNI"),
        ("rke2: {version: v1.34.3+rke2r1, addons: ../x}", "not the name of an add-on"),
    ] {
        list(&site, keys);
        site.run("preflight").exits(2).says("app.yml:3").says(cause);
    }
}

#[test]
fn rke2_brings_the_chosen_cni_and_each_architectures_own_images() {
    let site = Site::new();
    publish_rke2(&site);
    list(&site, &format!("rke2: {RKE2}"));
    site.download("");
    site.run("preflight --store store --fail-on warning").ok();
    assert!(has_image(&site, "canal:1") && has_image(&site, "only-on-amd64:1"));
    assert!(!has_image(&site, "cilium:1"));
    let lock = site.read(LOCK);
    site.download("--arch arm64");
    assert_eq!(site.read(LOCK), lock);

    list(&site, &format!("rke2: {{version: {RKE2}, cni: 'multus, cilium', addons: [traefik]}}"));
    site.run("preflight --store store").exits(1).says("rke2-images-cilium.linux-arm64.txt");
    site.download("");
    site.run("gc --unlisted --yes").ok();
    let held = ["canal:1", "cilium:1", "multus:1", "traefik:1"].map(|name| has_image(&site, name));
    assert_eq!(held, [false, true, true, true]);
}

#[test]
fn a_release_in_one_architectures_folder_is_missed_in_the_other() {
    let site = Site::new();
    site.write("requirements/amd64/app.yml", format!("components: {{edge: {{k3s: {K3S}}}}}"));
    site.run("preflight").exits(1).says("install.sh").says("listed for amd64 only");
}
