//! `preflight` on packages, in each mode.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

/// Each finding of a failed check, as `ref reason`.
fn findings(world: &World, flags: &str) -> Vec<String> {
    lines(&world.sandbox.run(&format!("preflight --arch arm64 --json {flags}")).exits(1).json()["missing"])
}

fn lines(findings: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        format!("{} {}", finding["ref"].as_str().unwrap(), finding["reason"].as_str().unwrap())
    };
    findings.as_array().unwrap().iter().map(line).collect()
}

fn worlds() -> [(World, &'static str); 2] {
    [
        (World::deb(&["app 1; Depends: lib", "lib 1", "tool 1"]), "os/lib_1_arm64.deb"),
        (
            World::rpm(&["app 1-1; requires /opt/lib", "lib 1-1; file /opt/lib", "tool 1-1"]),
            "os/lib-1-1.aarch64.rpm",
        ),
    ]
}

#[test]
fn a_store_and_a_server_must_have_each_entry_with_all_that_it_needs() {
    for (world, lib) in worlds() {
        world.fresh("app").ok();
        let server = world.sandbox.serve("");
        let both = format!("--store store --registry {}", server.url);
        world.upstream.forget_requests();
        world.sandbox.write("empty.lock", "version: 1");
        for lock in ["", "--lock empty.lock"] {
            world.want("app").run(&format!("preflight --arch arm64 {both} {lock}")).ok();
            world.want("app, tool");
            assert_eq!(findings(&world, &format!("--store store {lock}")), ["os/tool not-stored"]);
            assert_eq!(
                findings(&world, &format!("--registry {} {lock}", server.url)),
                ["os/tool not-served"]
            );
        }
        world.want("app").run(&format!("preflight --arch amd64 {both}")).exits(1).says("os/app");
        assert_eq!(world.upstream.requests("/").len(), 0);

        let package = world.artifacts().into_iter().find(|artifact| artifact["name"] == lib).unwrap();
        std::fs::write(world.sandbox.blob(package["payload"]["digest"].as_str().unwrap()), "cut").unwrap();
        assert_eq!(findings(&world, "--store store"), [format!("{lib} corrupt")]);
        assert!(findings(&world, &format!("--registry {}", server.url))[0].starts_with(lib));

        assert_eq!(world.resolves("{name: app, no_deps: true}").matches('=').count(), 1);
        world
            .want("app")
            .run("preflight --arch arm64 --store store")
            .exits(1)
            .says("app -> ")
            .says("nothing provides it");
    }
}

#[test]
fn a_server_that_wants_a_password_is_signed_in_to() {
    let world = World::deb(&["app 1"]);
    world.fresh("app").ok();
    world.sandbox.write("users", format!("alice:{}\n", bcrypt::hash("secret", 4).unwrap()));
    let server = world.sandbox.serve("--htpasswd users");
    let check = format!("preflight --arch arm64 --registry {}", server.url);
    world.sandbox.run(&check).exits(1);
    let logins = serde_json::json!({"auths": {server.host(): {"auth": STANDARD.encode("alice:secret")}}});
    world.sandbox.write(".docker/config.json", logins.to_string()).run(&check).ok();
}

#[test]
fn a_store_that_is_behind_the_lock_fails() {
    let world = World::deb(&["app 1; Depends: lib", "lib 1"]);
    world.fresh("app").ok();
    world.publish_debs(&["app 1; Depends: lib", "lib 2"]);
    world.sandbox.run("lock --arch arm64 --update").ok();
    world
        .sandbox
        .run("preflight --arch arm64 --store store")
        .exits(1)
        .says("app -> lib: the pinned build lib_2_arm64.deb");
    world.publish_debs(&["app 1; Depends: lib", "lib 1; Rebuilt: yes"]);
    world.sandbox.run("lock --arch arm64 --update").ok();
    assert_eq!(findings(&world, "--store store"), ["os/app digest-mismatch"]);
}

#[test]
fn a_pin_by_sha512_is_held_against_a_store_and_named_as_unchecked_at_a_server() {
    let world = World::deb(&[]);
    let pin = |spec| {
        world.publish_by_sha512(spec);
        world.sandbox.run("lock --arch arm64 --update").ok();
    };
    // First the store has no SHA-512 on record, and then it has.
    for publish in
        [|world: &World| world.publish_debs(&["app 1"]), |world: &World| world.publish_by_sha512("app 1")]
    {
        publish(&world);
        world.fresh("app").ok();
        pin("app 1");
        world.sandbox.run("preflight --arch arm64 --store store").ok().never_says("SHA-512");
        pin("app 1; Rebuilt: yes");
        assert_eq!(findings(&world, "--store store"), ["os/app digest-mismatch"]);
    }
    let server = world.sandbox.serve("");
    let run = world.sandbox.run(&format!("preflight --arch arm64 --registry {}", server.url));
    run.ok().says("the served bytes of 1 package of os for arm64, pinned by SHA-512");
}

#[test]
fn a_pinned_build_fails_while_another_of_its_version_is_served_in_its_place() {
    let world = World::deb(&["data 1 all"]);
    let check = "preflight --arch arm64 --store store";
    world.want("data").run("download").ok();
    let first = world.sandbox.read("requirements/stowage.lock");
    world.publish_debs(&["data 1 all; Rebuilt: yes"]);
    world.sandbox.run(&format!("{DOWNLOAD} --update")).ok();
    world.sandbox.run(check).ok();
    world.sandbox.write("empty.lock", "version: 1").run(&format!("{check} --lock empty.lock")).ok();

    world.sandbox.write("requirements/stowage.lock", first);
    assert_eq!(findings(&world, "--store store"), ["os/data_1_all.deb digest-mismatch"]);
    let rebuild = format!("os/{}/data_1_all.deb", &sha256(apt::deb("data 1 all; Rebuilt: yes"))[..12]);
    world.sandbox.run(check).exits(1).says(&format!("`stowage remove {rebuild}`"));
    world.sandbox.run(&format!("remove {rebuild}")).ok();
    world.sandbox.run(check).ok();
    let index = text(&world.sandbox.serve(""), &format!("/deb/os/dists/os/{}", apt::INDEX));
    assert!(index.contains(&sha256(apt::deb("data 1 all"))), "{index}");
}

#[test]
fn damage_to_a_package_that_is_not_needed_leaves_the_repository_up() {
    let lose = |world: &World, digest: &Value| {
        std::fs::remove_file(world.sandbox.blob(digest.as_str().unwrap())).unwrap()
    };
    let rpm = World::rpm(&["app 1-1", "tool 1-1"]);
    rpm.fresh("app, tool").ok();
    let tool = rpm.artifacts().into_iter().find(|artifact| artifact["meta"]["name"] == "tool").unwrap();
    lose(&rpm, &tool["payload"]["digest"]);

    let deb = World::deb(&["app 1", "app 1 amd64"]);
    deb.want("app").run("download").ok();
    lose(&deb, &digest(deb.pool(&["app 1 amd64"]).strip_suffix(b"\n").unwrap()).into());

    for (world, top) in [(rpm, "/rpm/os/aarch64/repodata/repomd.xml"), (deb, "/deb/os/dists/os/Release")] {
        assert_eq!(world.want("app").serve("").get(top).status(), 200);
        world.sandbox.run("preflight --arch arm64 --store store").ok();
    }
}

#[test]
fn upstream_is_asked_for_every_build_and_sends_none() {
    for (world, lib) in worlds() {
        world.want("app").run("preflight --arch arm64 --upstream").ok();
        let asked = world.upstream.requests("lib");
        assert!(!asked.is_empty() && asked.iter().all(|request| request.method == "HEAD"));
        world.upstream.remove("/lib");
        world.want("app, absent");
        assert_eq!(
            findings(&world, "--upstream"),
            ["os/absent not-upstream".into(), format!("{lib} not-upstream")]
        );
    }
}

/// Each warning of a check of the store that passes, as `ref reason`.
fn warnings(world: &World) -> Vec<String> {
    lines(&world.sandbox.run("preflight --arch arm64 --store store --json").ok().json()["warnings"])
}

#[test]
fn an_rpm_that_no_served_key_signed_fails() {
    let world = World::rpm(&["app 1-1"]);
    for (name, key) in [("ours", Some(&world.key)), ("vendor", Some(&Key::new(2))), ("bare", None)] {
        world.upstream.put(&format!("/{name}.rpm"), dnf::Rpm::new(&format!("{name} 1-1")).bytes(key));
    }
    world.fresh("app, '$URL/ours.rpm', '$URL/vendor.rpm', '$URL/bare.rpm'").ok();
    let bare = "os/bare-1-1.aarch64.rpm unknown-signer";
    assert_eq!(findings(&world, "--store store"), [bare, "os/vendor-1-1.aarch64.rpm unknown-signer"]);
    world.sandbox.write("requirements/vendor.asc", Key::new(2).public());
    world.distro(&dnf::REPO.replace("key.asc", "key.asc, vendor.asc")).sandbox.run(DOWNLOAD).ok();
    assert_eq!(findings(&world, "--store store"), [bare]);
    world.sandbox.run("preflight --arch arm64 --store store --ignore os/bare-*").ok();
}

#[test]
fn an_rpm_that_an_older_or_a_newer_rpm_would_refuse_fails() {
    let world = World::rpm(&["rpm-libs 6.0.1-1"]);
    let ours = Some(&world.key);
    let stranger = Key::new(2);
    let packages = [
        ("both", ours, vec![ours, None]),
        ("new", None, vec![ours]),
        ("shared", ours, vec![ours, Some(&stranger)]),
    ];
    for (name, v4, v6) in packages {
        let bytes = dnf::Rpm::new(&format!("{name} 1-1")).bytes_with_v6(v4, &v6);
        world.upstream.put(&format!("/{name}.rpm"), bytes);
    }
    let urls = "'$URL/both.rpm', '$URL/new.rpm', '$URL/shared.rpm'";
    let shared = "os/shared-1-1.aarch64.rpm unknown-signer";
    world.fresh(urls).ok();
    assert_eq!(findings(&world, "--store store"), ["os/new-1-1.aarch64.rpm needs-rpm-6", shared]);
    world.fresh(&format!("rpm-libs, {urls}")).ok();
    assert_eq!(findings(&world, "--store store"), [shared]);
}

#[test]
fn a_deb_whose_dependency_apt_would_take_too_new_fails_until_the_older_one_is_listed() {
    let world = World::deb(&["app 1; Depends: lib (= 1)", "loose 1; Depends: lib (>= 1)", "lib 1", "lib 2"]);
    world.fresh("app, loose").ok();
    assert_eq!((world.held().as_str(), warnings(&world)), ("app=1 lib=1 loose=1", vec![]));
    world.want("app, loose, lib=2").run(DOWNLOAD).ok();
    assert_eq!(findings(&world, "--store store"), ["os/app newer-in-store"]);
    world.want("app, loose, lib=1, lib=2").run(DOWNLOAD).ok();
    assert_eq!(warnings(&world), ["os/app_1_arm64.deb newer-in-store"]);
    world.sandbox.run("preflight --arch arm64 --store store").says("`lib=1`");
}

#[test]
fn an_imported_need_fails_beside_a_newer_build_and_passes_beside_an_older_one() {
    let world = World::deb(&["lib 1", "lib 2", "lib 3"]);
    let bring = |version: u32| {
        world.fresh(&format!("lib={version}")).ok();
        world.sandbox.run(&format!("export --listed --arch arm64 --label team -o {version}.tar")).ok();
        world.sandbox.run(&format!("import --store far {version}.tar")).ok();
    };
    let check = "preflight --imported --store far --json";
    bring(1);
    bring(3);
    world.sandbox.run(check).ok();
    bring(2);
    assert_eq!(lines(&world.sandbox.run(check).json()["missing"]), ["os/lib_3_arm64.deb newer-in-store"]);
    world.sandbox.run("gc --store far --unlisted --imported --all --yes").ok();
    world.sandbox.run(check).ok();
}
