//! Packages that a list names with `path:`.

use super::*;

const CHECK: &str = "preflight --arch arm64 --store store";

#[test]
fn a_deb_on_disk_gets_its_dependencies_and_each_rebuild_is_taken() {
    let world = World::deb(&["lib 1", "extra 1", "app 1; Depends: tool"]);
    let sandbox = &world.sandbox;
    sandbox.write("tool.deb", apt::deb("tool 1; Depends: lib"));
    world.want("{path: ../tool.deb}, app").run("lock --arch arm64").ok();
    sandbox.run("download --arch arm64 --locked").ok();
    assert_eq!(world.held(), "app=1 lib=1 tool=1");
    for spec in ["tool 1; Depends: lib, extra", "tool 1; Depends: extra", "tool 1; Depends: lib", "tool 2"] {
        sandbox.write("tool.deb", apt::deb(spec));
        sandbox.run(CHECK).exits(1);
        sandbox.run("download --arch arm64 --locked").exits(1).says("--locked");
        sandbox.run(DOWNLOAD).ok();
        sandbox.run(CHECK).ok();
        let index = text(&sandbox.serve(""), "/deb/os/dists/os/main/binary-arm64/Packages");
        assert!(index.contains(&sha256(apt::deb(spec))), "{spec}");
        let _ = std::fs::remove_dir_all(sandbox.path("fresh"));
        sandbox.run("download --arch arm64 --locked --store fresh").ok();
    }
    assert!(world.upstream.requests("tool").is_empty());

    std::fs::remove_file(sandbox.path("tool.deb")).unwrap();
    sandbox.run(CHECK).exits(1).says("cannot read");
    sandbox.run(DOWNLOAD).exits(1).says("cannot read");
    sandbox.run("gc --unlisted");
    assert!(world.held().contains("tool=2"));
}

#[test]
fn a_package_for_another_architecture_or_with_an_unmet_need_is_refused() {
    let world = World::deb(&["lib 1"]);
    world.sandbox.write("a/tool.deb", apt::deb("tool 1 amd64"));
    world.sandbox.write("b/tool.deb", apt::deb("tool 1; Depends: nothing"));
    world.fresh("{path: ../a/tool.deb}").exits(1).says("built for amd64");
    world.fresh("{path: ../b/tool.deb}").exits(1).says("nothing");
    world.fresh("{path: ../a/tool.deb}, {path: ../b/tool.deb}").exits(2).says("under one name");
}

#[test]
fn an_unsigned_rpm_on_disk_is_green_and_alone_in_a_repository_of_its_own() {
    let world = World::rpm(&["lib 1-1"]);
    world.sandbox.write("tool.rpm", dnf::Rpm::new("tool 1-1; requires lib").bytes(None));
    assert_eq!(world.resolves("{path: ../tool.rpm}"), "lib=1-1 tool=1-1");
    world.sandbox.run(&format!("{CHECK} --fail-on warning")).ok();
    let server = world.sandbox.serve("");
    assert_eq!(server.get("/rpm/os/aarch64/own/repodata/repomd.xml").status(), 200);
    assert_eq!(server.get("/rpm/os/aarch64/own/Packages/tool-1-1.aarch64.rpm").status(), 200);
    assert_eq!(server.get("/rpm/os/aarch64/own/Packages/lib-1-1.aarch64.rpm").status(), 404);
    assert_eq!(server.get("/rpm/os/aarch64/Packages/lib-1-1.aarch64.rpm").status(), 200);
}
