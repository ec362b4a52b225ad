//! Packages in the lock, and in a store over time.

use super::apt::INDEX;
use super::*;

const LOCK: &str = "requirements/stowage.lock";
const OLD: [&str; 4] = ["app 1; Depends: lib", "lib 1", "tool 1; Depends: lib", "data 1 all"];
const NEW: [&str; 3] = ["app 2; Depends: lib", "lib 2", "tool 2; Depends: lib"];

#[test]
fn a_run_that_changes_nothing_makes_no_request() {
    let rpm = World::rpm(&["app 1-1; requires lib", "lib 1-1 noarch"]);
    rpm.upstream.put("/key", rpm.key.public());
    rpm.distro(&dnf::REPO.replace("key.asc", "'$URL/key'"));
    for world in [World::deb(&OLD), rpm] {
        world.fresh("app").ok();
        let before = ["store/index.json", LOCK].map(|file| world.sandbox.read(file));
        world.upstream.forget_requests();
        for command in [DOWNLOAD, "lock --arch arm64", "download --arch arm64 --dry-run"] {
            world.sandbox.run(command).ok();
        }
        assert_eq!(world.upstream.requests("/").len(), 0);
        assert_eq!(["store/index.json", LOCK].map(|file| world.sandbox.read(file)), before);
    }
}

#[test]
fn a_lock_gives_an_empty_store_exactly_the_pinned_builds() {
    let world = World::deb(&OLD);
    world.want("app").run("lock --arch arm64").ok();
    assert!(world.upstream.requests("/pool/").is_empty() && !world.sandbox.path("store").exists());
    world.publish_debs(&[&OLD[..], &NEW].concat());
    world.sandbox.run(&format!("{DOWNLOAD} --locked")).ok();
    assert_eq!(world.held(), "app=1 lib=1");
    world.want("app, tool").run(&format!("{DOWNLOAD} --locked")).exits(1).says("os/tool").says("--locked");
}

#[test]
fn a_dropped_build_is_taken_while_its_file_lasts_and_then_points_to_update() {
    let world = World::deb(&OLD);
    world.want("app").run("lock --arch arm64").ok();
    world.publish_debs(&NEW);
    world.sandbox.run(DOWNLOAD).ok();
    assert_eq!(world.held(), "app=1 lib=1");
    world.lose_store();
    world.upstream.remove("lib_1");
    world.sandbox.run(DOWNLOAD).exits(1).says("app -> lib: upstream has dropped").says("--update packages");
    assert_eq!(world.held(), "", "an entry comes whole or not at all");
    world.sandbox.run(&format!("{DOWNLOAD} --update packages")).ok();
    assert_eq!(world.held(), "app=2 lib=2");
}

#[test]
fn a_new_entry_leaves_the_pins_alone_and_an_update_moves_only_what_it_names() {
    let world = World::deb(&OLD);
    world.fresh("app").ok();
    world.publish_debs(&[&OLD[..1], &NEW].concat());
    world.want("app, tool").run(DOWNLOAD).ok();
    assert_eq!(world.held(), "app=1 lib=1 tool=2");
    world.sandbox.run(&format!("{DOWNLOAD} --update lib")).ok();
    assert_eq!(world.held(), "app=1 lib=1 lib=2 tool=2");
    assert!(!world.sandbox.read(LOCK).contains("lib_1"));
}

#[test]
fn pins_of_entries_that_left_the_list_are_dropped() {
    let world = World::deb(&OLD);
    world.sandbox.write("requirements/arch.yml", "architectures: [arm64]");
    world.fresh("app, data").ok();
    world.want("data").run(DOWNLOAD).ok();
    let lock = world.sandbox.read(LOCK);
    assert!(lock.contains("data_1_all.deb") && !lock.contains("lib_1"), "{lock}");
    assert_eq!(world.held(), "app=1 data=1 lib=1");
}

#[test]
fn a_package_for_all_architectures_is_fetched_once_and_keeps_its_components() {
    let world = World::deb(&OLD);
    let list = "components: {a: {packages: {os: [data]}}, b: {arch: [amd64], packages: {os: [data]}}}";
    world.sandbox.write("requirements/app.yml", list).run("download").ok();
    assert_eq!(world.upstream.requests("/pool/").len(), 1);
    let artifact = &world.artifacts()[0];
    assert_eq!(
        (&artifact["arches"], &artifact["components"]),
        (&["amd64", "arm64"].into(), &["a", "b"].into())
    );
}

#[test]
fn lost_blobs_are_fetched_again() {
    let world = World::rpm(&["app 1-1"]);
    world.fresh("app").ok();
    for blob in std::fs::read_dir(world.sandbox.path("store/blobs/sha256")).unwrap().collect::<Vec<_>>() {
        let path = blob.unwrap().path();
        std::fs::remove_file(&path).unwrap();
        world.sandbox.run(DOWNLOAD).ok();
        assert!(path.exists());
    }
}

#[test]
fn an_index_with_only_sha512_is_pinned_by_that() {
    let world = World::deb(&[]);
    world.publish_by_sha512("app 1");
    assert_eq!(world.resolves("app"), "app=1");
    world.upstream.forget_requests();
    world.sandbox.run(&format!("{DOWNLOAD} --locked")).ok();
    assert_eq!(world.upstream.requests("/").len(), 0);
    let index = String::from_utf8(world.pool(&["app 1"])).unwrap();
    world.suite("stable", "", &[(INDEX, index.replace("SHA256:", "MD5sum:").as_bytes())]);
    world.fresh("app").exits(1).says("no SHA-256 or SHA-512 checksum of app 1");
}

#[test]
fn gc_keeps_what_listed_packages_need() {
    let world = World::rpm(&["app 1-1; requires /opt/lib", "lib 1-1; file /opt/lib", "tool 1-1"]);
    world.fresh("app, tool").ok();
    std::fs::remove_file(world.sandbox.path(LOCK)).unwrap();
    world.want("app").run("gc --unlisted --yes").ok();
    assert_eq!((world.held().as_str(), world.artifacts().len()), ("app=1-1 lib=1-1", 3));
}

#[test]
fn a_bundle_of_one_component_carries_its_closure_and_upstreams_keys() {
    let world = World::rpm(&["app 1-1; requires lib", "lib 1-1", "tool 1-1"]);
    let list = "components: {a: {packages: {os: [app]}}, b: {packages: {os: [tool]}}}";
    world.sandbox.write("requirements/app.yml", list).run(DOWNLOAD).ok();
    world.sandbox.run("export -o bundle --component a --arch arm64").ok();
    world.lose_store();
    world.sandbox.run("import bundle").ok();
    assert_eq!(world.held(), "app=1-1 lib=1-1");
    world.sandbox.run("preflight --arch arm64 --component a --store store").ok();
}

#[test]
fn an_architecture_that_is_added_later_gets_the_pinned_versions_or_a_warning() {
    let old = ["app 1 all; Depends: lib", "lib 1 all"];
    let new = ["app 2 all; Depends: lib", "lib 2 all"];
    for (offered, held) in [([old, new].concat(), "app=1 lib=1"), (new.into(), "app=1 app=2 lib=1 lib=2")] {
        let world = World::deb(&old);
        world.fresh("app").ok();
        world.publish_debs(&offered);
        let run = world.sandbox.run("download --arch amd64 --update images").ok();
        assert_eq!(
            (world.held().as_str(), run.stderr.contains("gets app_2, and another")),
            (held, offered == new)
        );
    }
}

#[test]
fn an_entry_whose_pins_were_partly_lost_in_a_merge_is_resolved_anew() {
    let world = World::deb(&OLD);
    world.fresh("app").ok();
    let whole = world.sandbox.read(LOCK);
    let cut = whole.rfind("lib_1_arm64.deb:").unwrap();
    world.sandbox.write(LOCK, whole[..cut].trim_end());
    world.sandbox.run(&format!("{DOWNLOAD} --locked")).exits(1).says("os/app");
    world.sandbox.write("requirements/more.yml", "components: {more: {packages: {os: [data]}}}");
    world.sandbox.run(&format!("{DOWNLOAD} --component more")).ok();
    world.publish_debs(&[&OLD[..], &NEW].concat());
    world.sandbox.run(DOWNLOAD).ok();
    assert_eq!(world.held(), "app=1 data=1 lib=1 lib=2");
}
