//! `outdated` and `upgrade` on packages. tests/it/versions/seeded has random deb repositories.

use super::*;

const LOCK: &str = "requirements/stowage.lock";

impl World {
    /// The files that the lock pins, for all architectures.
    fn pinned_files(&self) -> String {
        let lock = self.sandbox.read(LOCK);
        let keys = lock.lines().filter_map(|line| line.trim().strip_suffix(':'));
        Vec::from_iter(keys.filter(|key| key.ends_with(".deb") || key.ends_with(".rpm"))).join(" ")
    }
}

#[test]
fn a_needed_package_gets_its_fix_and_a_range_is_kept() {
    let world = World::deb(&["app 1.7.1-1; Depends: ssl", "ssl 1:3.0.1-1~deb12u1"]);
    world.want("'app=1.7.*'").run("lock --arch arm64").ok();
    world.publish_debs(&[
        "app 1.7.2-1; Depends: ssl",
        "app 1.7.3~rc1-1; Depends: ssl",
        "app 1.8.0-1; Depends: ssl",
        "ssl 1:3.0.1-1~deb12u2",
        "ssl 1:3.1.0-1",
    ]);
    world.sandbox.run("outdated --arch arm64").says("3.0.1-1~deb12u2").says("3.1.0-1").says("1.8.0-1");
    world.sandbox.run("upgrade --arch arm64").ok();
    assert_eq!(world.pinned_files(), "app_1.7.2-1_arm64.deb ssl_3.0.1-1~deb12u2_arm64.deb");
    world.sandbox.run("upgrade --arch arm64 --to major").ok();
    assert_eq!(world.pinned_files(), "app_1.7.2-1_arm64.deb ssl_3.1.0-1_arm64.deb");
}

#[test]
fn a_rebuild_for_one_architecture_is_no_gap_and_a_missing_build_is() {
    let old = ["app 1.0-1 amd64", "app 1.0-1 arm64"];
    let world = World::deb(&old);
    world.want("app").run("lock").ok();
    world.publish_debs(&[old[0], old[1], "app 1.0-2+b1 amd64", "app 1.0-2 arm64", "app 1.0-3 amd64"]);
    world.sandbox.run("outdated").says("1.0-3").says("arm64");
    world.sandbox.write("requirements/top.yml", "architectures: [amd64, arm64]");
    world.sandbox.run("upgrade --arch amd64").ok();
    assert_eq!(world.pinned_files(), "app_1.0-2+b1_amd64.deb app_1.0-2_arm64.deb");
}

#[test]
fn a_library_does_not_move_without_the_program_that_needs_its_version() {
    let old = ["tool 1.0.0; Depends: lib (= 1.0.0)", "lib 1.0.0"];
    let world = World::deb(&old);
    world.want("tool").run("lock --arch arm64").ok();
    world.publish_debs(&[old[0], old[1], "tool 1.0.1; Depends: lib (= 1.0.1)", "lib 1.0.1"]);
    world.sandbox.run("upgrade lib --arch arm64").ok().says("builds that go with lib 1.0.1");
    let replace = "--update os/lib_1.0.0_arm64.deb=lib_1.0.1_arm64.deb";
    world
        .sandbox
        .run(&format!("lock --dry-run --arch arm64 {replace}"))
        .exits(1)
        .says("does not install with");
    assert_eq!(world.pinned_files(), "lib_1.0.0_arm64.deb tool_1.0.0_arm64.deb");
    world.sandbox.run("upgrade tool --arch arm64").ok();
    assert_eq!(world.pinned_files(), "lib_1.0.1_arm64.deb tool_1.0.1_arm64.deb");
}

#[test]
fn rpms_of_kubernetes_skip_no_minor_version_whether_the_list_or_the_lock_has_it() {
    let old = ["kubelet 1.33.1-1", "kubeadm 1.33.1-1"];
    let world = World::rpm(&old);
    world.sandbox.write("requirements/top.yml", "architectures: [arm64]");
    world.want("kubelet, kubeadm-1.33.1").run("lock --arch arm64").ok();
    let new = ["kubelet 1.34.2-1", "kubeadm 1.34.2-1", "kubelet 1.35.0-1", "kubeadm 1.35.0-1"];
    world.repodata(".gz", &world.rpms(&[&old[..], &new[..]].concat()));
    world.sandbox.run("upgrade --arch arm64 --to major").ok();
    assert_eq!(world.pinned_files(), "kubeadm-1.34.2-1.aarch64.rpm kubelet-1.34.2-1.aarch64.rpm");
    assert!(world.sandbox.read("requirements/app.yml").contains("[kubelet, kubeadm-1.34.2]"));
}

#[test]
fn a_package_that_cannot_be_judged_is_named() {
    let world = World::deb(&["open 1.0-1", "exact 2.0-1ubuntu1", "exact 2.0-1ubuntu2"]);
    let sandbox = world.want("open, exact=2.0-1ubuntu1");
    sandbox.run("outdated --arch arm64").says("run `stowage lock`").says("2.0-1ubuntu2");
    sandbox.run("lock --arch arm64").ok();
    world.upstream.spoil("InRelease", |_, reply| Reply::new(200, reply.body.slice(..40)));
    sandbox.run("outdated open --arch arm64").exits(1).says("os/open");
}
